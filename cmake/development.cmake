# How Weft's own targets are built. Nothing here reaches a project that uses Weft.

# Options in GCC's spelling. MSVC gets none, and clang-cl gets them through its /clang: prefix.
function(weft_gnu_options target)
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE ${ARGN})
  elseif(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    list(TRANSFORM ARGN PREPEND /clang:)
    target_compile_options(${target} PRIVATE ${ARGN})
  endif()
endfunction()

if(PROJECT_IS_TOP_LEVEL)
  get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(NOT multi_config AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Debug, RelWithDebInfo or MinSizeRel" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

  find_program(WEFT_CCACHE ccache)
  if(WEFT_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
    # With a base folder, copies of the checkout share the cache. The package tests build one.
    # The sloppiness is what ccache asks of a build with a precompiled header.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${WEFT_CCACHE})
  endif()

  # Dozens of test programs are linked, and the default linker is the slowest.
  if(LINUX AND NOT CMAKE_CROSSCOMPILING)
    include(CheckLinkerFlag)
    check_linker_flag(CXX -fuse-ld=gold WEFT_HAS_GOLD)
  endif()
  if(WEFT_HAS_GOLD)
    add_link_options(-fuse-ld=gold)
  endif()

  if(NOT MSVC)
    set(WEFT_WARNINGS -Wall -Wextra -Wpedantic -Wshadow)
    add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${WEFT_WARNINGS}>")
  endif()
endif()

if(NOT CMAKE_CXX_STANDARD GREATER 20 OR CMAKE_CXX_STANDARD EQUAL 98)
  set(CMAKE_CXX_STANDARD 20)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(WEFT_SANITIZE STREQUAL thread)
  add_compile_options(-fsanitize=thread -g1)
  add_link_options(-fsanitize=thread)
elseif(WEFT_SANITIZE)
  set(WEFT_WITH_ASAN ON)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizers}>")
  add_link_options(-fsanitize=address,undefined)
endif()

# find_package, with an error that says what to install or which option to turn off.
macro(weft_require package debian_package option)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "${package} was not found. Install it (Debian: ${debian_package}), or pass -D${option}=OFF.")
  endif()
endmacro()

# For a program whose arithmetic is all in the precompiled kernels: optimizing it would only lengthen the build.
function(weft_build_quickly target)
  weft_gnu_options(${target} -O0)
  if(WEFT_WITH_ASAN)
    # These checks take a third of the time to compile such code. weft::weft and its kernels keep them.
    target_compile_options(${target} PRIVATE -fno-sanitize=null,alignment,vptr,pointer-overflow)
  endif()
endfunction()

# Writes `name`.cpp from these sources, which then take half the time to compile.
function(weft_join_sources name)
  add_custom_command(OUTPUT ${name}.cpp COMMAND ${PROJECT_SOURCE_DIR}/scripts/join-sources ${name}.cpp ${ARGN}
    DEPENDS ${PROJECT_SOURCE_DIR}/scripts/join-sources ${ARGN} VERBATIM)
endfunction()

# Makes `target` depend on all that a plain build makes in `folder` and below it, except in benches/.
function(weft_add_all_but_benchmarks target folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(each IN LISTS targets)
    get_target_property(type ${each} TYPE)
    get_target_property(is_excluded ${each} EXCLUDE_FROM_ALL)
    if(NOT type MATCHES "UTILITY|INTERFACE" AND NOT is_excluded)
      add_dependencies(${target} ${each})
    endif()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  list(REMOVE_ITEM folders ${PROJECT_SOURCE_DIR}/benches)
  foreach(each IN LISTS folders)
    weft_add_all_but_benchmarks(${target} ${each})
  endforeach()
endfunction()
