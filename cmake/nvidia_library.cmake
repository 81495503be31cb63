# Finds a library that comes apart from the CUDA toolkit. Its Python package has no unversioned link.

include(FindPackageHandleStandardArgs)

macro(weft_find_nvidia_library package name NAME version)
  set(_weft_hints ${${NAME}_ROOT} $ENV{${NAME}_ROOT} ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  find_path(WEFT_${NAME}_INCLUDE_DIR ${name}.h HINTS ${_weft_hints} PATH_SUFFIXES include)
  find_library(WEFT_${NAME}_LIBRARY NAMES lib${name}.so.${version} ${name} NAMES_PER_DIR HINTS ${_weft_hints}
    PATH_SUFFIXES lib lib64 lib/x64)
  find_package_handle_standard_args(${package} REQUIRED_VARS WEFT_${NAME}_LIBRARY WEFT_${NAME}_INCLUDE_DIR)

  if(${package}_FOUND AND NOT TARGET ${package}::${name})
    add_library(${package}::${name} UNKNOWN IMPORTED)
    set_target_properties(${package}::${name} PROPERTIES
      IMPORTED_LOCATION ${WEFT_${NAME}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${WEFT_${NAME}_INCLUDE_DIR})
  endif()
endmacro()
