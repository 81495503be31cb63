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
weft_benchmark_program(weft_calibrate calibrate)
