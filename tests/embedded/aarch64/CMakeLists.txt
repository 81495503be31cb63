cmake_minimum_required(VERSION 3.25)
project(aarch64 LANGUAGES CXX)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
include(${root}/examples/embedded/board/no_heap.cmake)

add_executable(no_heap ${root}/tests/api/no_heap.cpp)
target_include_directories(no_heap PRIVATE ${root}/include)
target_compile_options(no_heap PRIVATE -std=c++20 -fno-exceptions -fno-rtti -DWEFT_FREESTANDING
  -Wall -Wextra -Wpedantic -Wshadow -Werror)
target_link_options(no_heap PRIVATE ${NO_HEAP_LINK_OPTIONS})
add_custom_target(run_no_heap COMMAND no_heap)
