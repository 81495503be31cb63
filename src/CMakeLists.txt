# weft::weft: cpu/ once, and cpu/kernels/ once for each instruction set.

set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# A project that adds Weft as a subdirectory keeps its -ffast-math, or any part of it, to itself.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:$<IF:$<BOOL:${MSVC}>,/fp:precise,-fno-fast-math>>
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-allow-store-data-races>)
string(REGEX REPLACE "--?use_fast_math" "" CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS}")

# A DLL would have its own copy of the headers' variables, such as the thread's tape, so Windows gets static libraries.
if(WIN32 OR EMSCRIPTEN)
  set(BUILD_SHARED_LIBS OFF)
endif()

# A component that follows BUILD_SHARED_LIBS. Inline namespaces name the release, so each release has its own soname.
function(weft_add_component name)
  add_library(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX SOVERSION ${PROJECT_VERSION}
    INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
endfunction()

file(GLOB runtime_sources CONFIGURE_DEPENDS cpu/*.cpp cpu/*.hpp cpu/ops/*.cpp)
weft_add_component(weft ${runtime_sources})
add_library(weft::weft ALIAS weft)
target_link_libraries(weft PUBLIC weft_headers)
target_compile_definitions(weft PUBLIC WEFT_PRECOMPILED)
target_include_directories(weft PRIVATE .)
# Programs that have exceptions call these objects' ops, whatever the rest of the build was given.
weft_gnu_options(weft -O2 -fexceptions -ffunction-sections)

# Links `target` of `package`, and has the installed package look for it too.
function(weft_depend package target)
  target_link_libraries(weft PRIVATE ${target})
  set_property(TARGET weft APPEND PROPERTY WEFT_DEPENDENCIES ${package})
endfunction()

find_package(Threads REQUIRED)
weft_depend(Threads Threads::Threads)

if(WEFT_USE_TBB)
  find_package(TBB 2021 QUIET)
endif()
if(WEFT_USE_TBB AND TBB_FOUND)
  weft_depend(TBB TBB::tbb)
  target_sources(weft PRIVATE cpu/executors/tbb.cpp)
  if(WEFT_SANITIZE STREQUAL thread)
    set_source_files_properties(cpu/executors/tbb.cpp PROPERTIES
      COMPILE_OPTIONS -fno-sanitize=thread COMPILE_DEFINITIONS WEFT_TELLS_THREAD_SANITIZER)
  endif()
else()
  target_sources(weft PRIVATE cpu/executors/standard.cpp)
endif()

if(WEFT_USE_OPENBLAS)
  target_link_libraries(weft PRIVATE ${CMAKE_DL_LIBS})
  set_property(SOURCE cpu/openblas.cpp APPEND PROPERTY COMPILE_DEFINITIONS WEFT_HAS_OPENBLAS)
endif()

add_subdirectory(io)
add_subdirectory(training)

# Each set's flags also undo any wider -march or -m flag that the whole build was given.
set(instruction_sets baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" WEFT_X86_64)
if(WEFT_NATIVE)
  set(baseline_flags -march=native)
elseif(WEFT_X86_64 AND NOT WEFT_STANDARD_CPP)
  list(APPEND instruction_sets avx2 avx512)
  set(baseline_flags -march=x86-64 -mno-sse3)
  set(avx2_flags -march=x86-64 -mavx2 -mfma -mf16c -mno-avx512f)
  set(avx512_flags -march=x86-64 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma -mprefer-vector-width=512)
endif()
if(instruction_sets STREQUAL baseline)
  target_compile_definitions(weft PUBLIC WEFT_ONE_INSTRUCTION_SET)
endif()
set_target_properties(weft PROPERTIES WEFT_INSTRUCTION_SETS "${instruction_sets}")

file(GLOB kernel_sources CONFIGURE_DEPENDS cpu/kernels/*.cpp)
foreach(isa IN LISTS instruction_sets)
  add_library(weft_${isa} OBJECT cpu/entry.hpp ${kernel_sources})
  set_target_properties(weft_${isa} PROPERTIES LINKER_LANGUAGE CXX INTERPROCEDURAL_OPTIMIZATION OFF)
  target_link_libraries(weft_${isa} PRIVATE weft_headers)
  target_include_directories(weft_${isa} PRIVATE . cpu)
  target_compile_definitions(weft_${isa} PRIVATE WEFT_PRECOMPILED WEFT_COMPILING_ISA=${isa})
  weft_gnu_options(weft_${isa} ${${isa}_flags} -O2 -ffp-contract=off -fno-math-errno)
  if(WEFT_SANITIZE)
    # Checking a virtual call would define the executor's type information here, as a shared weak symbol.
    target_compile_options(weft_${isa} PRIVATE -fno-sanitize=vptr)
    # Instrumented code builds twice as fast at -O1. Tracking scopes would keep a register tile's vectors in memory.
    target_compile_options(weft_${isa} PRIVATE -O1 -fno-sanitize-address-use-after-scope
      $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  endif()
  target_sources(weft PRIVATE $<TARGET_OBJECTS:weft_${isa}>)
endforeach()

weft_optional_library(EIGEN HEADER Eigen/Dense PACKAGE libeigen3-dev FOR "qr, svd, eigh, lstsq and pinv")
if(WEFT_USE_EIGEN AND WEFT_EIGEN_INCLUDE_DIR)
  # GCC 12 warns about its own AVX-512 intrinsics where Eigen inlines them. Eigen 3.4 leaves its plane rotations to
  # the compiler, which at -O2 would not vectorize them.
  set(for_eigen -DWEFT_HAS_EIGEN)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    list(APPEND for_eigen -Wno-uninitialized -Wno-maybe-uninitialized -fvect-cost-model=dynamic)
  endif()
  foreach(isa IN LISTS instruction_sets)
    target_include_directories(weft_${isa} SYSTEM PRIVATE ${WEFT_EIGEN_INCLUDE_DIR})
  endforeach()
  if(WEFT_SANITIZE)
    list(APPEND for_eigen -fno-sanitize=all -g0)
  endif()
  set_property(SOURCE cpu/kernels/decomposition.cpp PROPERTY COMPILE_OPTIONS ${for_eigen})
endif()

add_subdirectory(datasets)
add_subdirectory(onnx)

if(WEFT_CUDA_FOUND)
  add_subdirectory(cuda)
endif()
if(WEFT_USE_MPI AND TARGET MPI::MPI_CXX)
  add_subdirectory(distributed)
endif()
