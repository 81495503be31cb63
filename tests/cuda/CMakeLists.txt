# Each NAME_test.cpp is compiled once and linked twice: cuda_NAME_test runs on a GPU, and is skipped without one, and
# cuda_NAME_test.simulated runs on the simulator. One whose name starts with simulated_ has only the second.

add_subdirectory(planning)
add_subdirectory(simulator)

add_library(cuda_test_main OBJECT main.cpp)
target_link_libraries(cuda_test_main PUBLIC weft::weft GTest::gmock)
target_compile_definitions(cuda_test_main PUBLIC WEFT_HAS_CUDA)
target_include_directories(cuda_test_main PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
target_include_directories(cuda_test_main SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
weft_build_quickly(cuda_test_main)

# Builds all that needs a GPU, and nothing else.
add_custom_target(gpu_tests)

function(weft_cuda_test name)
  if(NOT name MATCHES "^cuda_simulated_")
    add_executable(${name})
    target_link_libraries(${name} PRIVATE ${ARGN} cuda_test_main weft::cuda)
    add_dependencies(gpu_tests ${name})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
  endif()
  if(TARGET weft_cuda_simulated)
    add_executable(${name}_simulated)
    target_link_libraries(${name}_simulated PRIVATE ${ARGN} cuda_test_main weft_cuda_simulated)
    add_test(NAME ${name}.simulated COMMAND ${name}_simulated)
    set_tests_properties(${name}.simulated PROPERTIES LABELS simulated)
  endif()
endfunction()

file(GLOB cuda_tests CONFIGURE_DEPENDS *_test.cpp)
foreach(source IN LISTS cuda_tests)
  get_filename_component(name ${source} NAME_WE)
  add_library(cuda_${name}_objects OBJECT ${source})
  target_link_libraries(cuda_${name}_objects PRIVATE cuda_test_main)
  weft_build_quickly(cuda_${name}_objects)
  weft_cuda_test(cuda_${name} cuda_${name}_objects)
endforeach()
