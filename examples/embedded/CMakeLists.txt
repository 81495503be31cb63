cmake_minimum_required(VERSION 3.25)
project(embedded LANGUAGES CXX)

# Weft is a checkout if WEFT_CHECKOUT names one, and else an installed package. Its tool runs on the desktop.
set(WEFT_CHECKOUT ${CMAKE_CURRENT_SOURCE_DIR}/../.. CACHE PATH "Weft's sources")
if(EXISTS ${WEFT_CHECKOUT}/tools/weights_to_header.cpp)
  add_subdirectory(${WEFT_CHECKOUT} weft)
  find_program(DESKTOP_CXX NAMES c++ g++ clang++ REQUIRED)
  set(WEIGHTS_TO_HEADER ${CMAKE_CURRENT_BINARY_DIR}/weft_weights_to_header)
  add_custom_command(OUTPUT ${WEIGHTS_TO_HEADER} DEPENDS ${WEFT_CHECKOUT}/tools/weights_to_header.cpp VERBATIM
    COMMAND ${DESKTOP_CXX} -std=c++20 -I ${WEFT_CHECKOUT}/include ${WEFT_CHECKOUT}/tools/weights_to_header.cpp
      -o ${WEIGHTS_TO_HEADER})
else()
  find_package(weft REQUIRED COMPONENTS headers)
  find_program(WEIGHTS_TO_HEADER weft_weights_to_header REQUIRED)
endif()

add_subdirectory(board)
add_firmware(adapt main.cpp RAM 72K)
target_link_libraries(adapt PRIVATE weft::headers)
include(embed.cmake)
embed_weights(adapt ${WEIGHTS_TO_HEADER} data/pretrained.safetensors data/samples.safetensors)
