include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weft)

install(DIRECTORY include/weft TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(TARGETS weft_weights_to_header)

# Each component has its own export, so that it needs only its own dependencies.
install(TARGETS weft_headers EXPORT weft-headers-targets)
install(TARGETS weft EXPORT weft-weft-targets)
set(components headers weft)
if(TARGET weft_onnx)
  list(APPEND components onnx)
  install(TARGETS weft_program)
  install(TARGETS weft_onnx EXPORT weft-onnx-targets)
endif()
if(TARGET weft_cuda)
  list(APPEND components cuda)
  install(TARGETS weft_cuda EXPORT weft-cuda-targets)
  install(FILES cmake/FindWeftCudnn.cmake cmake/FindWeftNccl.cmake cmake/nvidia_library.cmake
    DESTINATION ${package_folder})
  if(WeftNccl_FOUND)
    set(weft_nccl_dependency WeftNccl)
  endif()
endif()
if(TARGET weft_distributed)
  list(APPEND components distributed)
  install(TARGETS weft_distributed EXPORT weft-distributed-targets)
endif()
foreach(component IN LISTS components)
  install(EXPORT weft-${component}-targets NAMESPACE weft:: DESTINATION ${package_folder})
endforeach()

get_target_property(weft_dependencies weft WEFT_DEPENDENCIES)
configure_file(cmake/weft-config.cmake.in weft-config.cmake @ONLY)
# The headers also serve a 32-bit board.
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/weft-config.cmake ${PROJECT_BINARY_DIR}/weft-config-version.cmake
  DESTINATION ${package_folder})
