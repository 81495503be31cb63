# Installed programs find shared libraries beside them, wherever the folder is moved.
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
if(BUILD_SHARED_LIBS)
  set(CMAKE_INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${to_libraries})
endif()

add_executable(weft_weights_to_header weights_to_header.cpp)
target_link_libraries(weft_weights_to_header PRIVATE weft::weft)
weft_build_quickly(weft_weights_to_header)

if(TARGET weft::onnx)
  add_executable(weft_program weft/main.cpp weft/models.cpp weft/generate.cpp)
  set_target_properties(weft_program PROPERTIES OUTPUT_NAME weft RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_link_libraries(weft_program PRIVATE weft::onnx)
  target_include_directories(weft_program PRIVATE ${PROJECT_SOURCE_DIR}/src)
  weft_gnu_options(weft_program -O1)
endif()
