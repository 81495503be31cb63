# Each program is every source file of one folder. One with no main gets Google Benchmark's.

weft_require(benchmark libbenchmark-dev WEFT_BUILD_BENCHMARKS)

function(weft_benchmark_program name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(${name} ${sources})
    target_link_libraries(${name} PRIVATE weft::weft benchmark::benchmark_main)
    target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O2>)
  endif()
endfunction()

weft_benchmark_program(weft_bench ${CMAKE_CURRENT_SOURCE_DIR})
if(TARGET weft::cuda)
  target_link_libraries(weft_bench PRIVATE weft::cuda)
endif()
weft_benchmark_program(weft_bench_low_precision low_precision)
weft_benchmark_program(weft_calibrate calibrate)
target_include_directories(weft_calibrate PRIVATE ${PROJECT_SOURCE_DIR}/tests)

# The conformance runner, optimized, for peers/sweep.py.
file(GLOB rows CONFIGURE_DEPENDS ../tests/conformance/*.cpp)
list(FILTER rows EXCLUDE REGEX "_test\\.cpp$")
add_executable(weft_sweep EXCLUDE_FROM_ALL ${rows})
target_link_libraries(weft_sweep PRIVATE weft::weft)
target_compile_options(weft_sweep PRIVATE $<$<CONFIG:Release>:-O2>)
set_target_properties(weft_sweep PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Eigen picks its instruction set when it is compiled, so a fair comparison needs this machine's.
find_package(Eigen3 QUIET NO_MODULE)
if(Eigen3_FOUND)
  weft_benchmark_program(weft_bench_matmul matmul)
  target_link_libraries(weft_bench_matmul PRIVATE Eigen3::Eigen)
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-march=native WEFT_HAS_MARCH_NATIVE)
  # GCC 12 warns about its own AVX-512 intrinsics where Eigen inlines them.
  set(for_eigen $<$<BOOL:${WEFT_HAS_MARCH_NATIVE}>:-march=native> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  target_compile_options(weft_bench_matmul PRIVATE ${for_eigen})

  weft_benchmark_program(weft_bench_audio audio)
  target_link_libraries(weft_bench_audio PRIVATE Eigen3::Eigen)
  set_source_files_properties(audio/by_hand.cpp PROPERTIES COMPILE_OPTIONS "${for_eigen};$<$<CONFIG:Release>:-O3>")
endif()

if(TARGET gpt2_files)
  weft_benchmark_program(weft_published published)
  target_link_libraries(weft_published PRIVATE gpt2_files)
  weft_build_quickly(weft_published)
  if(TARGET weft::onnx)
    weft_benchmark_program(weft_accuracy accuracy)
    target_link_libraries(weft_accuracy PRIVATE gpt2_files weft::onnx)
    weft_build_quickly(weft_accuracy)
  endif()
endif()

if(TARGET weft::distributed)
  weft_benchmark_program(weft_bench_distributed distributed)
  target_link_libraries(weft_bench_distributed PRIVATE weft::distributed)
endif()
