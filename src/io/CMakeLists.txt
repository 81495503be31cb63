# The file formats that weft::weft adds, and the way to depend on a library that may be missing.

# weft_optional_library(NAME HEADER file [LIBRARY name] PACKAGE debian-package FOR "what needs it")
#
# Adds the option WEFT_USE_NAME. If that is on and the library is found, weft's sources get the definition
# WEFT_HAS_NAME. Without it they must still compile, and a call that needs the library returns
# ErrorCode::unsupported with its name. It looks for the files themselves, since some of these libraries have no
# CMake package, and Debian's package for libzip fails to load.
function(weft_optional_library name)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "HEADER;LIBRARY;PACKAGE;FOR" "")
  option(WEFT_USE_${name} "Use ${the_PACKAGE} for ${the_FOR}, if it is found" ON)
  if(NOT WEFT_USE_${name})
    return()
  endif()
  find_path(WEFT_${name}_INCLUDE_DIR ${the_HEADER} PATH_SUFFIXES eigen3)
  if(the_LIBRARY)
    find_library(WEFT_${name}_LIBRARY ${the_LIBRARY})
  endif()
  mark_as_advanced(WEFT_${name}_INCLUDE_DIR WEFT_${name}_LIBRARY)
  if(NOT WEFT_${name}_INCLUDE_DIR OR (the_LIBRARY AND NOT WEFT_${name}_LIBRARY))
    message(STATUS "${the_HEADER} (Debian: ${the_PACKAGE}) was not found, so weft::weft is built without ${the_FOR}")
    return()
  endif()
  target_include_directories(weft SYSTEM PRIVATE ${WEFT_${name}_INCLUDE_DIR})
  if(the_LIBRARY)
    # The installed package looks for the library again, where it is used.
    target_link_libraries(weft PRIVATE
      $<BUILD_INTERFACE:${WEFT_${name}_LIBRARY}> $<INSTALL_INTERFACE:weft::lib${the_LIBRARY}>)
    set_property(TARGET weft APPEND PROPERTY WEFT_DEPENDENCIES lib${the_LIBRARY})
  endif()
  # Only this folder's sources see it, so that finding a library does not rebuild the ops.
  file(GLOB sources ${CMAKE_CURRENT_SOURCE_DIR}/*.cpp)
  set_property(SOURCE ${sources} TARGET_DIRECTORY weft APPEND PROPERTY COMPILE_DEFINITIONS WEFT_HAS_${name})
  set_property(TARGET weft APPEND PROPERTY WEFT_LIBRARIES ${name})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(weft PRIVATE ${sources})

weft_optional_library(LIBZIP HEADER zip.h LIBRARY zip PACKAGE libzip-dev FOR ".npz files")
weft_optional_library(JSON HEADER nlohmann/json.hpp PACKAGE nlohmann-json3-dev FOR "the index of sharded weights")
