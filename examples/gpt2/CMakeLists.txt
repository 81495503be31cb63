cmake_minimum_required(VERSION 3.25)
project(gpt2 LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(NOT TARGET weft::weft)
  find_package(weft REQUIRED COMPONENTS weft)
endif()

include(tokenizer.cmake)

add_library(gpt2_files STATIC folder.cpp)
target_link_libraries(gpt2_files PUBLIC weft::weft byte_pairs)

add_executable(gpt2 main.cpp)
target_link_libraries(gpt2 PRIVATE gpt2_files)
