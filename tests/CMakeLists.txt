weft_require(GTest "libgtest-dev libgmock-dev" WEFT_BUILD_TESTS)
get_target_property(instruction_sets weft WEFT_INSTRUCTION_SETS)

function(weft_test_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE weft::weft)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  weft_build_quickly(${name})
endfunction()

# FOLDER/NAME_test.cpp becomes the target and the test FOLDER_NAME_test.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
foreach(source IN LISTS test_sources)
  string(REGEX REPLACE "\\.cpp$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  weft_test_program(${name} ${source})
  target_link_libraries(${name} PRIVATE GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
  if(source MATCHES "large_test")
    target_compile_options(${name} PRIVATE -O1)
  endif()

  # The plain run takes the widest instruction set that the processor has, and WEFT_ISA lowers it.
  if(source MATCHES "^(kernels|ops)/" AND "avx2" IN_LIST instruction_sets)
    foreach(isa baseline avx2)
      add_test(NAME ${name}.${isa} COMMAND ${name})
      set_tests_properties(${name}.${isa} PROPERTIES ENVIRONMENT WEFT_ISA=${isa})
    endforeach()
  endif()
endforeach()

file(GLOB conformance_sources CONFIGURE_DEPENDS conformance/*.cpp)
list(FILTER conformance_sources EXCLUDE REGEX "_test\\.cpp$")
if(conformance_sources)
  weft_test_program(weft_conformance ${conformance_sources})
endif()

add_subdirectory(project)
