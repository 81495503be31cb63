cmake_minimum_required(VERSION 3.25)
project(llama LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(NOT TARGET weft::weft)
  find_package(weft REQUIRED COMPONENTS weft)
endif()

include(../gpt2/tokenizer.cmake)

add_executable(llama main.cpp config.cpp)
target_link_libraries(llama PRIVATE weft::weft byte_pairs)
