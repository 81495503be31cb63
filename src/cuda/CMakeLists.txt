# weft::cuda: the runtime here, Weft's own kernels in kernels/, and the calls to cuBLASLt and cuDNN in libraries/.

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS *.cpp *.cu)
set_property(GLOBAL PROPERTY WEFT_CUDA_SOURCES ${cuda_sources})

add_library(weft_cuda STATIC ${cuda_sources})
add_library(weft::cuda ALIAS weft_cuda)
set_target_properties(weft_cuda PROPERTIES EXPORT_NAME cuda LINKER_LANGUAGE CXX CUDA_STANDARD 20
  CUDA_RUNTIME_LIBRARY None)
if(WEFT_CUDA_ARCHITECTURES)
  set_target_properties(weft_cuda PROPERTIES CUDA_ARCHITECTURES "${WEFT_CUDA_ARCHITECTURES}")
endif()
target_compile_definitions(weft_cuda PUBLIC WEFT_HAS_CUDA)
target_include_directories(weft_cuda PRIVATE ..)
# None of these needs the driver until it is called, so a program starts on a machine that has none.
target_link_libraries(weft_cuda PUBLIC weft PRIVATE CUDA::cudart CUDA::cublasLt WeftCudnn::cudnn)
target_compile_options(weft_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-O2;-fexceptions>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xcompiler=-Wall,-Wextra>")

# As on the CPU, Weft's own kernels spell out each fused multiply-add.
list(FILTER cuda_sources INCLUDE REGEX "/kernels/[a-z_]+\\.cu$")
set_source_files_properties(${cuda_sources} PROPERTIES COMPILE_OPTIONS --fmad=false)

if(WeftNccl_FOUND)
  target_link_libraries(weft_cuda PRIVATE WeftNccl::nccl)
  set_property(SOURCE collective.cpp PROPERTY COMPILE_DEFINITIONS WEFT_HAS_NCCL)
endif()
target_sources(weft_cuda PRIVATE $<$<TARGET_EXISTS:weft_onnx_on_cuda>:$<TARGET_OBJECTS:weft_onnx_on_cuda>>)
