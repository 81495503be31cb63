cmake_minimum_required(VERSION 3.25)
project(embedded_prepare LANGUAGES CXX)

if(NOT TARGET weft::weft)
  find_package(weft REQUIRED COMPONENTS weft)
endif()

add_executable(embedded_prepare main.cpp)
target_link_libraries(embedded_prepare PRIVATE weft::weft)
