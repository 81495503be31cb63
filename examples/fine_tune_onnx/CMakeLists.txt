cmake_minimum_required(VERSION 3.25)
project(fine_tune_onnx LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(NOT TARGET weft::onnx)
  find_package(weft REQUIRED COMPONENTS onnx)
endif()

add_executable(fine_tune_onnx main.cpp)
target_link_libraries(fine_tune_onnx PRIVATE weft::onnx)
