# weft_cuda_simulated: src/cuda built by the host compiler against the toolkit's headers, with this folder in place of
# the toolkit's libraries. A test links it in place of weft::cuda.

# A misaligned access traps, as it would on a GPU.
set(device_options -Og -fsanitize=alignment -fsanitize-undefined-trap-on-error -Wno-unknown-pragmas)
set_source_files_properties(../simulated_kernel_test.cpp DIRECTORY .. PROPERTIES COMPILE_OPTIONS "${device_options}")

# Its fibers are written for one processor, and the sanitizers cannot follow them.
if(NOT WEFT_X86_64 OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR WEFT_SANITIZE)
  return()
endif()

file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cuda/*.cpp)
file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cuda/*.cu)
file(GLOB stand_ins CONFIGURE_DEPENDS *.cpp)

set_source_files_properties(${device_sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-include;${CMAKE_CURRENT_SOURCE_DIR}/device_code.hpp;${device_options}")

add_library(weft_cuda_simulated STATIC ${host_sources} ${device_sources} ${stand_ins})
target_link_libraries(weft_cuda_simulated PUBLIC weft::weft)
target_compile_definitions(weft_cuda_simulated PUBLIC WEFT_HAS_CUDA WEFT_SIMULATED_CUDA)
target_compile_options(weft_cuda_simulated PRIVATE -O1 -fno-strict-aliasing -ffp-contract=off)
target_include_directories(weft_cuda_simulated PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/cuda)
target_include_directories(weft_cuda_simulated SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${WEFT_CUDNN_INCLUDE_DIR})

# A test that exchanges tensors brings its own stand-in for NCCL.
if(WeftNccl_FOUND)
  target_include_directories(weft_cuda_simulated SYSTEM PUBLIC ${WEFT_NCCL_INCLUDE_DIR})
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/cuda/collective.cpp PROPERTY COMPILE_DEFINITIONS WEFT_HAS_NCCL)
endif()
target_sources(weft_cuda_simulated PRIVATE $<TARGET_OBJECTS:weft_onnx_on_cuda>)
