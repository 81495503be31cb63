# The compiled library on another platform, with programs that need no test framework. scripts/check-platforms builds it.
cmake_minimum_required(VERSION 3.25)
project(platforms LANGUAGES CXX)
enable_testing()

foreach(option USE_CUDA USE_MPI USE_TBB USE_OPENBLAS)
  option(WEFT_${option} "" OFF)
endforeach()
add_subdirectory(../.. weft)

foreach(source ../api/modules ../api/capture ../api/resume ../api/low_precision ../api/numerics ../api/onnx_round_trip system)
  get_filename_component(name ${source} NAME)
  add_executable(${name} ${source}.cpp)
  target_link_libraries(${name} PRIVATE weft::onnx)
  add_test(NAME ${name} COMMAND ${name} $<$<STREQUAL:${name},system>:$<TARGET_FILE:plugin>> COMMAND_EXPAND_LISTS)
endforeach()
add_dependencies(system weft_program)

add_library(plugin SHARED plugin.cpp)
target_link_libraries(plugin PRIVATE weft::weft)
target_link_libraries(system PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(system plugin)

foreach(isa baseline avx2)
  add_test(NAME modules.${isa} COMMAND modules)
  set_tests_properties(modules.${isa} PROPERTIES ENVIRONMENT WEFT_ISA=${isa})
endforeach()
