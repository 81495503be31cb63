cmake_minimum_required(VERSION 3.25)

include(cmake/version.cmake)
project(weft VERSION ${WEFT_VERSION} DESCRIPTION "Neural networks inside C++ programs" LANGUAGES CXX)

option(WEFT_BUILD_TESTS "Build the tests (needs GoogleTest)" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_BUILD_BENCHMARKS "Build the benchmarks (needs Google Benchmark)" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_INSTALL "Install the library and its CMake package" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_USE_TBB "Run weft::weft on oneTBB's threads if it is found, and not on its own" ON)
option(WEFT_USE_OPENBLAS "Let a program that chooses OpenBLAS load it at run time" ${UNIX})
option(WEFT_USE_CUDA "Build weft::cuda, if the CUDA toolkit and cuDNN are found" ON)
option(WEFT_USE_MPI "Build weft::distributed, if MPI is found" ON)
option(WEFT_NATIVE "Compile the kernels once, for this machine's processor alone" OFF)
option(WEFT_STANDARD_CPP "Use no extension of GCC's or Clang's, as with MSVC" OFF)
option(WEFT_QUICK_TESTS "Leave out the tests that need a compiler, an emulator or a package of their own" OFF)
set(WEFT_SANITIZE OFF CACHE STRING "For Weft's own targets: ON for AddressSanitizer and UBSan, or thread")

include(GNUInstallDirs)
include(cmake/development.cmake)
include(cmake/cuda.cmake)

add_library(weft_headers INTERFACE)
add_library(weft::headers ALIAS weft_headers)
set_target_properties(weft_headers PROPERTIES EXPORT_NAME headers)
target_compile_features(weft_headers INTERFACE cxx_std_20)
target_include_directories(weft_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
if(WEFT_STANDARD_CPP)
  target_compile_definitions(weft_headers INTERFACE WEFT_STANDARD_CPP)
endif()
if(WIN32)
  # MSVC needs these to read the headers. GCC aligns Windows' stack to 16 bytes, and then spills wider vectors as if
  # it had aligned it further.
  target_compile_options(weft_headers INTERFACE "$<$<CXX_COMPILER_ID:MSVC>:/Zc:preprocessor;/utf-8;/bigobj>"
    "$<$<CXX_COMPILER_ID:GNU>:-Wa,-mbig-obj,-muse-unaligned-vector-move>")
endif()

# With no operating system there are only the headers.
if(CMAKE_SYSTEM_NAME STREQUAL Generic)
  return()
endif()

if(WEFT_USE_MPI AND NOT CMAKE_CROSSCOMPILING)
  find_package(MPI 3 QUIET COMPONENTS CXX)
  if(NOT MPI_CXX_FOUND)
    message(STATUS "MPI (Debian: libopenmpi-dev) was not found, so there is no weft::distributed")
  endif()
endif()

# In another project, weft::weft is built only if something links it.
if(PROJECT_IS_TOP_LEVEL OR WEFT_INSTALL)
  add_subdirectory(src)
  add_subdirectory(tools)
else()
  add_subdirectory(src EXCLUDE_FROM_ALL)
  add_subdirectory(tools EXCLUDE_FROM_ALL)
endif()

if(WEFT_INSTALL)
  include(cmake/install.cmake)
endif()
if(WEFT_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(WEFT_BUILD_BENCHMARKS)
  add_subdirectory(benches)
endif()
if(WEFT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_custom_target(tested)
  weft_add_all_but_benchmarks(tested ${PROJECT_SOURCE_DIR})
endif()
