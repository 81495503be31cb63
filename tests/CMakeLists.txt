weft_require(GTest "libgtest-dev libgmock-dev" WEFT_BUILD_TESTS)
weft_require(Eigen3 libeigen3-dev WEFT_BUILD_TESTS)
weft_require(dlpack libdlpack-dev WEFT_BUILD_TESTS)
get_target_property(instruction_sets weft WEFT_INSTRUCTION_SETS)

function(weft_test_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE weft::weft)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  weft_build_quickly(${name})
endfunction()

# FOLDER/NAME_test.cpp becomes the target and the test FOLDER_NAME_test.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
if(NOT WEFT_BUILD_EXAMPLES)
  list(FILTER test_sources EXCLUDE REGEX "^examples/")
endif()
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
  if(source MATCHES "^(kernels|ops|conformance)/" AND "avx2" IN_LIST instruction_sets)
    foreach(isa baseline avx2)
      add_test(NAME ${name}.${isa} COMMAND ${name})
      set_tests_properties(${name}.${isa} PROPERTIES ENVIRONMENT WEFT_ISA=${isa})
    endforeach()
  endif()
endforeach()

target_link_libraries(interop_eigen_test PRIVATE Eigen3::Eigen)
target_link_libraries(interop_dlpack_test PRIVATE dlpack::dlpack)

file(GLOB conformance_sources CONFIGURE_DEPENDS conformance/*.cpp)
list(FILTER conformance_sources EXCLUDE REGEX "_test\\.cpp$")
weft_test_program(weft_conformance ${conformance_sources})

set(recorded ${CMAKE_CURRENT_BINARY_DIR}/recorded)
file(ARCHIVE_EXTRACT INPUT ${CMAKE_CURRENT_SOURCE_DIR}/conformance/recorded.tar.xz DESTINATION ${recorded})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS conformance/recorded.tar.xz)
target_compile_definitions(conformance_recorded_test PRIVATE
  WEFT_CONFORMANCE="$<TARGET_FILE:weft_conformance>" WEFT_RECORDED="${recorded}")
add_dependencies(conformance_recorded_test weft_conformance)

if(WEFT_BUILD_EXAMPLES)
  find_package(ZLIB REQUIRED)
  target_link_libraries(examples_fashion_mnist_test PRIVATE ZLIB::ZLIB)
  target_compile_definitions(examples_fashion_mnist_test PRIVATE WEFT_FASHION_MNIST="$<TARGET_FILE:fashion_mnist>")
  add_dependencies(examples_fashion_mnist_test fashion_mnist)
endif()

add_subdirectory(project)
