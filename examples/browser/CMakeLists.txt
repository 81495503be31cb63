cmake_minimum_required(VERSION 3.25)
project(browser LANGUAGES CXX)

if(NOT EMSCRIPTEN)
  message(FATAL_ERROR "Configure this example with emcmake")
endif()

set(WEFT_SOURCE ${PROJECT_SOURCE_DIR}/../.. CACHE PATH "Weft's checkout")
option(BROWSER_SIMD "Use WebAssembly's 128-bit vectors" ON)

add_compile_options(-fwasm-exceptions $<$<BOOL:${BROWSER_SIMD}>:-msimd128>)
foreach(option USE_TBB USE_OPENBLAS)
  option(WEFT_${option} "" OFF)
endforeach()
add_subdirectory(${WEFT_SOURCE} weft)

add_executable(model model.cpp)
target_link_libraries(model PRIVATE weft::onnx)
target_compile_options(model PRIVATE -O2)
target_link_options(model PRIVATE -fwasm-exceptions --bind -sMODULARIZE -sEXPORT_NAME=loadModel -sENVIRONMENT=web
  -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=1MB)

configure_file(index.html . COPYONLY)
configure_file(page.js . COPYONLY)
