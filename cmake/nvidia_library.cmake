# Finds a library that comes apart from the CUDA toolkit. Its Python package has no unversioned link.

include(FindPackageHandleStandardArgs)

macro(weft_find_nvidia_library package name NAME version least_minor)
  set(_weft_hints ${${NAME}_ROOT} $ENV{${NAME}_ROOT} ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  find_path(WEFT_${NAME}_INCLUDE_DIR ${name}.h HINTS ${_weft_hints} PATH_SUFFIXES include)
  find_library(WEFT_${NAME}_LIBRARY NAMES lib${name}.so.${version} ${name} NAMES_PER_DIR HINTS ${_weft_hints}
    PATH_SUFFIXES lib lib64 lib/x64)
  set(${package}_VERSION "")
  foreach(_weft_header ${name}.h ${name}_version.h)
    if(EXISTS "${WEFT_${NAME}_INCLUDE_DIR}/${_weft_header}")
      file(STRINGS "${WEFT_${NAME}_INCLUDE_DIR}/${_weft_header}" _weft_lines REGEX "define ${NAME}_M(AJ|IN)OR +[0-9]")
      if(_weft_lines MATCHES "MAJOR +([0-9]+).*MINOR +([0-9]+)")
        set(${package}_VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2})
      endif()
    endif()
  endforeach()
  set(_weft_usable FALSE)
  if(${package}_VERSION MATCHES "^${version}[.]" AND ${package}_VERSION VERSION_GREATER_EQUAL ${version}.${least_minor})
    set(_weft_usable TRUE)
  endif()
  find_package_handle_standard_args(${package} REQUIRED_VARS WEFT_${NAME}_LIBRARY WEFT_${NAME}_INCLUDE_DIR _weft_usable)

  if(${package}_FOUND AND NOT TARGET ${package}::${name})
    add_library(${package}::${name} UNKNOWN IMPORTED)
    set_target_properties(${package}::${name} PROPERTIES
      IMPORTED_LOCATION ${WEFT_${NAME}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${WEFT_${NAME}_INCLUDE_DIR})
  endif()
endmacro()
