# The real cuDNN plans for a GPU that it is only told about. Its fused engines want the driver's library to be there,
# and the toolkit's stub of it will do.
if(NOT TARGET CUDA::cuda_driver)
  return()
endif()

set(libraries ${PROJECT_SOURCE_DIR}/src/cuda/libraries)
weft_test_program(cuda_planning_test planning_test.cpp
  ${libraries}/attention_graph.cpp ${libraries}/convolution_graph.cpp ${libraries}/graph.cpp)
target_include_directories(cuda_planning_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(cuda_planning_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(cuda_planning_test PRIVATE WEFT_CUDA_DRIVER="$<TARGET_FILE:CUDA::cuda_driver>")
target_link_libraries(cuda_planning_test PRIVATE GTest::gtest_main WeftCudnn::cudnn ${CMAKE_DL_LIBS})
add_test(NAME cuda_planning_test COMMAND cuda_planning_test)
