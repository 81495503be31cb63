# Programs for cores with no operating system, run in QEMU. Each test builds its own program, so that a plain build
# needs no cross compiler. One whose tools are missing is listed as not run.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(example ${PROJECT_SOURCE_DIR}/examples/embedded)

target_compile_definitions(io_wrap_test PRIVATE WEFT_WEIGHTS_TO_HEADER="$<TARGET_FILE:weft_weights_to_header>")
add_dependencies(io_wrap_test weft_weights_to_header)

if(WEFT_QUICK_TESTS)
  return()
endif()

find_program(WEFT_ARM_CXX arm-none-eabi-g++)
find_program(WEFT_ARM_QEMU qemu-system-arm)
find_program(WEFT_AARCH64_CXX aarch64-linux-gnu-g++)
find_program(WEFT_AARCH64_QEMU qemu-system-aarch64)
find_program(WEFT_AARCH64_USER_QEMU qemu-aarch64)
find_file(WEFT_AARCH64_PICOLIBC picolibcpp.specs /usr/lib/picolibc/aarch64-linux-gnu)
find_path(WEFT_GOOGLETEST_SOURCES src/gtest-all.cc /usr/src/googletest/googletest)
find_path(WEFT_FASHION_MNIST_FOLDER train-images-idx3-ubyte.gz /usr/share/datasets/fashion-mnist)

# embedded_test(NAME NEEDS variable... [AFTER test] [IN folder] COMMAND argument...)
function(embedded_test name)
  cmake_parse_arguments(PARSE_ARGV 1 its "" "AFTER;IN" "NEEDS;COMMAND")
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${its_IN})
  file(MAKE_DIRECTORY ${folder})
  add_test(NAME embedded.${name} COMMAND ${its_COMMAND} WORKING_DIRECTORY ${folder})
  set_tests_properties(embedded.${name} PROPERTIES FIXTURES_SETUP ${name} FIXTURES_REQUIRED "${its_AFTER}")
  foreach(need IN LISTS its_NEEDS)
    if(NOT WEFT_${need})
      set_tests_properties(embedded.${name} PROPERTIES DISABLED ON)
    endif()
  endforeach()
endfunction()

set(arm ARM_CXX ARM_QEMU)
set(generator -G ${CMAKE_GENERATOR})

# Builds PROGRAM for BOARD in the folder PROGRAM.BOARD, and runs it there. More arguments go to embedded_test.
function(board_test program board)
  embedded_test(${program}.${board} IN ${program}.${board} NEEDS ${arm} ${ARGN} COMMAND ${here}/run_firmware
    ${here}/firmware ${program} ${generator} --toolchain ${example}/board/toolchain.cmake -DBOARD=${board})
endfunction()

board_test(no_heap cortex-m0)
foreach(program no_heap every_op scalar_kernels integer_kernels numerics tiny failures)
  board_test(${program} cortex-m4)
endforeach()
set_tests_properties(embedded.every_op.cortex-m4 embedded.failures.cortex-m4 PROPERTIES COST 50)

embedded_test(no_heap.aarch64 IN no_heap.aarch64 NEEDS ARM_CXX AARCH64_CXX AARCH64_QEMU AARCH64_PICOLIBC COMMAND
  ${here}/run_firmware ${here}/aarch64 no_heap ${generator} --toolchain ${here}/aarch64/toolchain.cmake)
embedded_test(guards.cortex-m4 IN guards NEEDS ${arm} COMMAND ${here}/check_guards
  ${here}/firmware ${generator} --toolchain ${example}/board/toolchain.cmake)

add_subdirectory(firmware)
embedded_test(fashion_cnn.data IN fashion_cnn.cortex-m4 NEEDS FASHION_MNIST_FOLDER COMMAND
  ${here}/unpack_fashion_mnist ${WEFT_FASHION_MNIST_FOLDER})
embedded_test(fashion_cnn.desktop IN fashion_cnn.cortex-m4 NEEDS FASHION_MNIST_FOLDER AFTER fashion_cnn.data
  COMMAND fashion_cnn)
board_test(fashion_cnn cortex-m4 FASHION_MNIST_FOLDER AFTER fashion_cnn.desktop)

weft_test_program(embedded_state state.cpp ${example}/board/desktop.cpp)
target_include_directories(embedded_state PRIVATE ${example}/board)
embedded_test(state.start IN state.cortex-m4 NEEDS ${arm} COMMAND embedded_state start)
board_test(state cortex-m4 AFTER state.start)
embedded_test(state.finish IN state.cortex-m4 NEEDS ${arm} AFTER state.cortex-m4 COMMAND embedded_state finish)

weft_test_program(embedded_onnx_models onnx_models.cpp)
target_link_libraries(embedded_onnx_models PRIVATE weft::onnx)
embedded_test(generated.models IN generated.cortex-m4 COMMAND embedded_onnx_models)
embedded_test(generated.headers IN generated.cortex-m4 AFTER generated.models COMMAND
  ${here}/generate_headers $<TARGET_FILE:weft_program> $<TARGET_FILE:weft_weights_to_header>)
board_test(generated cortex-m4 AFTER generated.headers)
embedded_test(keywords.cortex-m4 IN generated.cortex-m4 NEEDS ${arm} AFTER generated.cortex-m4 COMMAND ${here}/run_firmware
  ${here}/firmware keywords)

embedded_test(example.checkout IN example NEEDS ${arm} COMMAND ${here}/check_example ${example} cortex-m7 ${generator})
if(WEFT_INSTALL)
  embedded_test(example.installed IN installed NEEDS ${arm} COMMAND
    ${here}/check_example --installed ${PROJECT_BINARY_DIR} ${example} cortex-m4 ${generator})
endif()
if(WEFT_BUILD_EXAMPLES)
  embedded_test(example.prepare IN prepare NEEDS FASHION_MNIST_FOLDER COMMAND
    ${here}/check_prepare $<TARGET_FILE:embedded_prepare> ${WEFT_FASHION_MNIST_FOLDER} ${example}/data)
endif()

# The kernels' tests on NEON. That of the split is left out, since it needs weft::weft's threads.
set(neon AARCH64_CXX AARCH64_USER_QEMU GOOGLETEST_SOURCES)
embedded_test(neon.googletest IN neon NEEDS ${neon} COMMAND ${here}/run_on_neon ${WEFT_GOOGLETEST_SOURCES})
foreach(kernel convolution low_precision math matmul normalization pooling upsampling)
  embedded_test(neon.${kernel} IN neon NEEDS ${neon} AFTER neon.googletest COMMAND
    ${here}/run_on_neon ${WEFT_GOOGLETEST_SOURCES} ${PROJECT_SOURCE_DIR} ${kernel}_test)
endforeach()
embedded_test(neon.dot_products IN neon NEEDS ${neon} AFTER neon.googletest COMMAND
  ${here}/run_on_neon ${WEFT_GOOGLETEST_SOURCES} ${PROJECT_SOURCE_DIR} low_precision_test cortex-a76)
