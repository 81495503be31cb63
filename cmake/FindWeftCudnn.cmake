# Finds cuDNN 9, first under CUDNN_ROOT, and defines WeftCudnn::cudnn. Its Python package has no unversioned library.

set(_weft_cudnn_hints ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_INCLUDE_DIRS})
find_path(WEFT_CUDNN_INCLUDE_DIR cudnn.h HINTS ${_weft_cudnn_hints} PATH_SUFFIXES include)
find_library(WEFT_CUDNN_LIBRARY NAMES libcudnn.so.9 cudnn NAMES_PER_DIR HINTS ${_weft_cudnn_hints}
  PATH_SUFFIXES lib lib64 lib/x64)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(WeftCudnn REQUIRED_VARS WEFT_CUDNN_LIBRARY WEFT_CUDNN_INCLUDE_DIR)

if(WeftCudnn_FOUND AND NOT TARGET WeftCudnn::cudnn)
  add_library(WeftCudnn::cudnn UNKNOWN IMPORTED)
  set_target_properties(WeftCudnn::cudnn PROPERTIES
    IMPORTED_LOCATION ${WEFT_CUDNN_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${WEFT_CUDNN_INCLUDE_DIR})
endif()
