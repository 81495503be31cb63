# Each NAME_test.cpp is compiled once and linked twice: cuda_NAME_test runs on a GPU, and is skipped without one, and
# cuda_NAME_test.simulated runs on the simulator. One whose name starts with simulated_ has only the second.

add_subdirectory(planning)
add_subdirectory(simulator)
add_test(NAME cuda_configure COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_configure ${PROJECT_SOURCE_DIR} -DCUDNN_ROOT=${CUDNN_ROOT})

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

target_link_libraries(cuda_onnx_test_objects PUBLIC weft::onnx)
target_include_directories(cuda_onnx_test_objects SYSTEM PRIVATE ${WEFT_PROTOZERO_INCLUDE_DIR})

# The conformance rows again, for Cuda.
weft_join_sources(cuda_rows ${conformance_rows})
add_library(conformance_on_cuda OBJECT ../conformance/case.cpp cuda_rows.cpp)
target_link_libraries(conformance_on_cuda PRIVATE weft::weft)
target_compile_definitions(conformance_on_cuda PRIVATE WEFT_HAS_CUDA)
# Lint reads the rows as the CPU's build has them.
set_target_properties(conformance_on_cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
weft_build_quickly(conformance_on_cuda)
target_link_libraries(weft_conformance PRIVATE conformance_on_cuda weft::cuda)
add_dependencies(gpu_tests conformance_recorded_test)

add_test(NAME cuda_conformance_test COMMAND conformance_recorded_test)
set_tests_properties(cuda_conformance_test PROPERTIES LABELS gpu SKIP_REGULAR_EXPRESSION "SKIPPED"
  ENVIRONMENT CUDA_RUNNER=$<TARGET_FILE:weft_conformance>)

if(TARGET weft_cuda_simulated)
  add_executable(weft_conformance_simulated)
  target_link_libraries(weft_conformance_simulated PRIVATE conformance_main conformance_on_cuda weft_cuda_simulated)
  # With no cache, each tensor ends at a guard page.
  add_test(NAME cuda_conformance_test.simulated COMMAND conformance_recorded_test)
  set_tests_properties(cuda_conformance_test.simulated PROPERTIES LABELS simulated FAIL_REGULAR_EXPRESSION "SKIPPED"
    ENVIRONMENT "CUDA_RUNNER=$<TARGET_FILE:weft_conformance_simulated>;WEFT_CUDA_CACHE=0")
endif()
