# The manual: its links are checked, and every C++ block in it is compiled. extract_samples says how.

set(top ${PROJECT_SOURCE_DIR})
file(GLOB pages CONFIGURE_DEPENDS RELATIVE ${top} ${top}/README.md ${top}/docs/*.md ${top}/examples/README.md
  ${top}/examples/*/README.md ${top}/benches/*/README.md ${top}/tests/*/README.md)
# The tutorial's programs are run, in tests/project, and the reference's blocks are declarations.
file(GLOB other_pages CONFIGURE_DEPENDS RELATIVE ${top} ${top}/CONTRIBUTING.md ${top}/docs/tutorial/*.md ${top}/docs/reference/README.md)
add_test(NAME docs.links COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_links ${pages} ${other_pages} WORKING_DIRECTORY ${top})

if(WEFT_QUICK_TESTS)
  return()
endif()

function(weft_samples name)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  file(GLOB contexts CONFIGURE_DEPENDS context/*.hpp)
  list(TRANSFORM ARGN PREPEND ${top}/ OUTPUT_VARIABLE paths)
  add_custom_command(OUTPUT ${source} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/extract_samples ${source} ${ARGN}
    DEPENDS extract_samples ${paths} ${contexts} WORKING_DIRECTORY ${top} VERBATIM)
  add_library(${name} OBJECT ${source})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -Wno-unused -Wno-shadow -Wno-return-type -Werror=unused-result)
  weft_build_quickly(${name})
endfunction()

weft_samples(docs_bare_metal docs/bare-metal.md)
target_link_libraries(docs_bare_metal PRIVATE weft::headers)
target_compile_options(docs_bare_metal PRIVATE -fno-exceptions -fno-rtti -DWEFT_FREESTANDING)

# All the other pages share one translation unit, and so the time to instantiate the library.
list(REMOVE_ITEM pages docs/bare-metal.md)
if(NOT TARGET weft::distributed)
  list(REMOVE_ITEM pages docs/distributed.md)
endif()
weft_samples(docs_samples ${pages})
target_link_libraries(docs_samples PRIVATE
  weft::onnx $<TARGET_NAME_IF_EXISTS:weft::distributed> Eigen3::Eigen dlpack::dlpack)
target_include_directories(docs_samples PRIVATE ${top}/src)
target_compile_definitions(docs_samples PRIVATE WEFT_HAS_CUDA)
