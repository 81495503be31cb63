# The real cuDNN plans for a GPU that it is only told about. Its fused engines want a driver to load their kernels into.
# Each function that driver.cpp lacks fails, as in the toolkit's stub.
if(NOT TARGET CUDA::cuda_driver)
  return()
endif()
execute_process(COMMAND ${CMAKE_NM} -D --defined-only ${CUDA_cuda_driver_LIBRARY} OUTPUT_VARIABLE symbols)
string(REGEX MATCHALL " T cu[A-Za-z0-9_]+" symbols "${symbols}")
list(TRANSFORM symbols REPLACE " T (.+)" "FAILS(\\1)\n")
string(JOIN "" symbols ${symbols})
file(CONFIGURE OUTPUT failing.cpp CONTENT
  "#define FAILS(name) extern \"C\" [[gnu::weak]] int name() { return 34; }\n@symbols@" @ONLY)
add_library(cuda_planning_driver SHARED driver.cpp ${CMAKE_CURRENT_BINARY_DIR}/failing.cpp)
set_target_properties(cuda_planning_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/driver)

set(libraries ${PROJECT_SOURCE_DIR}/src/cuda/libraries)
weft_test_program(cuda_planning_test planning_test.cpp
  ${libraries}/attention_graph.cpp ${libraries}/convolution_graph.cpp ${libraries}/graph.cpp)
target_include_directories(cuda_planning_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(cuda_planning_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(cuda_planning_test PRIVATE WEFT_CUDA_DRIVER="$<TARGET_FILE:cuda_planning_driver>")
add_dependencies(cuda_planning_test cuda_planning_driver)
target_link_libraries(cuda_planning_test PRIVATE GTest::gtest_main WeftCudnn::cudnn ${CMAKE_DL_LIBS})
add_test(NAME cuda_planning_test COMMAND cuda_planning_test)
