# Finds cuDNN 9.5 or a later 9, first under CUDNN_ROOT, and defines WeftCudnn::cudnn.
include(${CMAKE_CURRENT_LIST_DIR}/nvidia_library.cmake)
weft_find_nvidia_library(WeftCudnn cudnn CUDNN 9 5)
