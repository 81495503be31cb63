# weft::onnx: the graph of a function's ops in graph/, and here all that knows the format.

find_path(WEFT_PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp)
mark_as_advanced(WEFT_PROTOZERO_INCLUDE_DIR)
if(NOT WEFT_PROTOZERO_INCLUDE_DIR)
  message(STATUS "protozero (Debian: libprotozero-dev) was not found, so there is no weft::onnx")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp ../graph/*.cpp)
add_library(weft_onnx STATIC ${sources})
add_library(weft::onnx ALIAS weft_onnx)
set_target_properties(weft_onnx PROPERTIES EXPORT_NAME onnx)
target_compile_definitions(weft_onnx PUBLIC WEFT_HAS_ONNX)
target_link_libraries(weft_onnx PUBLIC weft)
target_include_directories(weft_onnx PRIVATE ..)
target_include_directories(weft_onnx SYSTEM PRIVATE ${WEFT_PROTOZERO_INCLUDE_DIR})
target_compile_options(weft_onnx PRIVATE -O1 -fexceptions -ffunction-sections)
