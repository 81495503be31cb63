cmake_minimum_required(VERSION 3.25)
project(fashion_mnist LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(NOT TARGET weft::weft)
  find_package(weft REQUIRED COMPONENTS weft OPTIONAL_COMPONENTS cuda distributed)
endif()

add_executable(fashion_mnist main.cpp)
target_link_libraries(fashion_mnist PRIVATE weft::weft $<TARGET_NAME_IF_EXISTS:weft::cuda>)

if(TARGET weft::distributed)
  add_executable(fashion_mnist_distributed distributed.cpp)
  target_link_libraries(fashion_mnist_distributed PRIVATE weft::distributed $<TARGET_NAME_IF_EXISTS:weft::cuda>)
endif()
