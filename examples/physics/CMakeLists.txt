cmake_minimum_required(VERSION 3.25)
project(physics LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(NOT TARGET weft::weft)
  find_package(weft REQUIRED COMPONENTS weft)
endif()

add_executable(physics main.cpp)
target_link_libraries(physics PRIVATE weft::weft)
