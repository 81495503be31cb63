# Finds NCCL 2, first under NCCL_ROOT, and defines WeftNccl::nccl.
include(${CMAKE_CURRENT_LIST_DIR}/nvidia_library.cmake)
weft_find_nvidia_library(WeftNccl nccl NCCL 2 14)
