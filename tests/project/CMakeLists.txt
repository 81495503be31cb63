# Tests of the project as a whole: its structure, and how other programs build against it.

set(here ${CMAKE_CURRENT_SOURCE_DIR})

add_test(NAME project.layers COMMAND ${here}/check_layers ${PROJECT_SOURCE_DIR}/include/weft)

add_test(NAME project.extensions COMMAND ${here}/check_extensions ${PROJECT_SOURCE_DIR}/include/weft)

add_test(NAME project.macros COMMAND ${here}/check_macros ${PROJECT_SOURCE_DIR}/include ${CMAKE_CXX_COMPILER}
  "-I$<JOIN:$<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
  "-I$<JOIN:$<TARGET_PROPERTY:dlpack::dlpack,INTERFACE_INCLUDE_DIRECTORIES>,;-I>" COMMAND_EXPAND_LISTS)

set(object_lists "")
foreach(isa IN LISTS instruction_sets)
  list(APPEND object_lists "$<JOIN:$<TARGET_OBJECTS:weft_${isa}>,|>")
endforeach()
if(NOT WEFT_STANDARD_CPP) # which has one instruction set, and cannot force a function inline
  add_test(NAME project.weak_symbols COMMAND ${here}/check_weak_symbols ${CMAKE_NM} ${object_lists})
endif()

# The programs of tests/api, which specify the interface.
set(api ${PROJECT_SOURCE_DIR}/tests/api)
set(no_heap_flags -fno-exceptions -fno-rtti -DWEFT_FREESTANDING)

function(weft_program_test name source library)
  string(REPLACE "." "_" target ${name})
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE ${library})
  target_compile_options(${target} PRIVATE ${ARGN})
  weft_build_quickly(${target})
  add_test(NAME ${name} COMMAND ${target})
endfunction()

weft_program_test(api.capture.precompiled ${api}/capture.cpp weft::weft)
weft_program_test(api.low_precision.precompiled ${api}/low_precision.cpp weft::weft)
weft_program_test(api.modules.precompiled ${api}/modules.cpp weft::weft)
weft_program_test(api.numerics.precompiled ${api}/numerics.cpp weft::weft)
weft_program_test(api.onnx_round_trip ${api}/onnx_round_trip.cpp weft::onnx)
weft_program_test(project.no_exceptions no_exceptions.cpp weft::weft -fno-exceptions)
weft_program_test(project.out_of_memory out_of_memory.cpp weft::weft)
weft_program_test(project.beside_macros beside_macros.cpp weft::weft)

# Runs the first C++ block of a page.
function(weft_page_test name page library)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${page})
  file(READ ${PROJECT_SOURCE_DIR}/${page} text)
  string(FIND "${text}" "```cpp\n" start)
  math(EXPR start "${start} + 7")
  string(SUBSTRING "${text}" ${start} -1 text)
  string(FIND "${text}" "```" length)
  string(SUBSTRING "${text}" 0 ${length} program)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "@program@" @ONLY)
  weft_program_test(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp ${library} ${ARGN})
endfunction()

weft_page_test(project.readme README.md weft::weft)
set_tests_properties(project.readme PROPERTIES PASS_REGULAR_EXPRESSION "step 500: loss 0\\.0")

add_library(project_own_plugin MODULE ../platforms/plugin.cpp)
target_link_libraries(project_own_plugin PRIVATE weft::weft)
weft_test_program(project_system ../platforms/system.cpp)
target_link_libraries(project_system PRIVATE weft::onnx ${CMAKE_DL_LIBS})
add_dependencies(project_system project_own_plugin)
weft_build_quickly(project_own_plugin)
add_test(NAME project.system COMMAND project_system $<TARGET_FILE:project_own_plugin>)

# The rest needs a plug-in to share its host's variables, or a compiler for this system.
if(WIN32)
  return()
endif()

add_library(project_plugin MODULE plugin.cpp)
target_link_libraries(project_plugin PRIVATE weft::weft)
target_compile_options(project_plugin PRIVATE -fvisibility=hidden -fvisibility-inlines-hidden)
weft_build_quickly(project_plugin)
function(weft_plugin_host name exports)
  weft_program_test(project.${name} plugin_host.cpp weft::weft -fvisibility=hidden -fvisibility-inlines-hidden)
  target_compile_definitions(project_${name} PRIVATE
    WEFT_PLUGIN="$<TARGET_FILE:project_plugin>" $<$<BOOL:${exports}>:WEFT_EXPORTS>)
  target_link_libraries(project_${name} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(project_${name} PROPERTIES ENABLE_EXPORTS ${exports})
  add_dependencies(project_${name} project_plugin)
endfunction()
weft_plugin_host(plugin_host ON)
weft_plugin_host(closed_plugin_host OFF)
if(WEFT_HAS_GOLD) # which exports inline variables unasked
  target_link_options(project_closed_plugin_host PRIVATE -fuse-ld=bfd)
endif()

if(WEFT_QUICK_TESTS)
  return()
endif()

foreach(program tensors modules agent capture no_heap resume)
  weft_program_test(api.${program} ${api}/${program}.cpp weft::headers ${${program}_flags})
endforeach()
weft_program_test(api.resume.precompiled ${api}/resume.cpp weft::weft -fno-exceptions)
# The library's vectors are not laid out as these programs' are.
weft_program_test(api.resume.debug_containers ${api}/resume.cpp weft::weft -D_GLIBCXX_DEBUG)
weft_program_test(api.capture.debug_containers ${api}/capture.cpp weft::weft -D_GLIBCXX_DEBUG)
# Its builds write files of the same names, and may run at once.
foreach(name api.resume api.resume.precompiled api.resume.debug_containers)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set_tests_properties(${name} PROPERTIES WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
endforeach()
weft_program_test(datasets.no_exceptions ../datasets/without_exceptions.cpp weft::weft -fno-exceptions)
weft_program_test(datasets.headers ../datasets/without_exceptions.cpp weft::headers -fno-exceptions)
weft_program_test(project.no_exceptions.headers no_exceptions.cpp weft::headers -fno-exceptions)
weft_program_test(project.out_of_memory.no_exceptions out_of_memory.cpp weft::weft -fno-exceptions)
weft_program_test(project.out_of_memory.no_heap out_of_memory.cpp weft::headers ${no_heap_flags})

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/tutorial)
foreach(chapter 1-tensors 2-training 3-modules 4-onnx 5-small 6-real-time)
  weft_page_test(tutorial.${chapter} docs/tutorial/${chapter}.md weft::onnx)
  set_tests_properties(tutorial.${chapter} PROPERTIES WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/tutorial)
endforeach()
weft_page_test(tutorial.7-microcontroller docs/tutorial/7-microcontroller.md weft::headers ${no_heap_flags})

find_program(WEFT_GCC g++)
find_program(WEFT_CLANG clang++)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(other CLANG)
else()
  set(other GCC)
endif()

# A test that needs a missing compiler is listed as not run.
function(weft_compiler_test name compiler)
  add_test(NAME ${name} COMMAND ${ARGN})
  if(NOT compiler)
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

string(TOLOWER ${other} other_name)
foreach(program tensors modules agent capture no_heap resume)
  weft_compiler_test(api.${program}.${other_name} ${WEFT_${other}}
    ${here}/build_and_run ${api}/${program}.cpp ${WEFT_${other}}
    -std=c++20 -I ${PROJECT_SOURCE_DIR}/include ${WEFT_WARNINGS} -Werror ${${program}_flags})
endforeach()

add_executable(project_strict_math fast_math.cpp)
target_link_libraries(project_strict_math PRIVATE weft::weft)
weft_build_quickly(project_strict_math)

function(weft_fast_math_test name compiler)
  weft_compiler_test(fast_math.${name} ${compiler} ${here}/check_fast_math $<TARGET_FILE:project_strict_math>
    ${here}/build_and_run ${here}/fast_math.cpp ${compiler}
    -std=c++20 -I ${PROJECT_SOURCE_DIR}/include ${WEFT_WARNINGS} -Werror ${ARGN})
endfunction()

weft_fast_math_test(gcc ${WEFT_GCC} -O2 -ffast-math)
weft_fast_math_test(clang ${WEFT_CLANG} -O2 -ffast-math)
# Clang defines no macro for these.
weft_fast_math_test(clang.parts ${WEFT_CLANG} -O2 -march=native -funsafe-math-optimizations -fno-honor-nans)

function(weft_diagnostic_test name)
  weft_compiler_test(diagnostic.${name} ${WEFT_GCC}
    ${here}/check_diagnostic ${WEFT_GCC} ${PROJECT_SOURCE_DIR}/include ${api}/modules.cpp ${ARGN})
endfunction()

weft_diagnostic_test(shape "/^using Mlp/s/Linear<32, 1>/Linear<37, 1>/" 32 37)
weft_diagnostic_test(element_type "s/learns<float>(cpu, Mlp{})/build(cpu, Mlp{})(zeros<Shape<4, 5>, double>(cpu)).rank()/"
  float double)
# Any type will do as a second kind of device.
weft_diagnostic_test(device "s/learns<float>(cpu, Mlp{})/build(cpu, Mlp{})(Tensor<Shape<4, 5>, float, Gated>()).rank()/"
  device Cpu Gated)
weft_diagnostic_test(cpu_and_cuda
  "1i#define WEFT_HAS_CUDA\ns/learns<float>(cpu, Mlp{})/build(Cuda(), Mlp{})(zeros<Shape<4, 5>>(cpu)).rank()/" device Cpu Cuda)
weft_diagnostic_test(broadcast
  "s/learns<float>(cpu, Mlp{})/build(cpu, nn::Residual<nn::Linear<5, 7>>{})(zeros<Shape<4, 5>>(cpu)).rank()/" add 5 7)
weft_diagnostic_test(cat_element_type "s/learns<float>(cpu, Mlp{})/cat<0>(zeros({2}), zeros<double>({2})).rank()/"
  float double)
weft_diagnostic_test(built_twice "s/learns<float>(cpu, Mlp{})/build(cpu, build(cpu, Mlp{})).training()/" built)
weft_diagnostic_test(hidden_module
  "s/learns<float>(cpu, Mlp{})/build(cpu, nn::Residual<std::pair<Mlp, int>>{}).training()/" hides WEFT_MODULE)
weft_diagnostic_test(unbuilt_optimizer "s/learns<float>(cpu, Mlp{})/optim::Adam(Mlp{}).group_count()/" built)

weft_diagnostic_test(recurrent_in_sequential
  "s/learns<float>(cpu, Mlp{})/build(cpu, nn::Sequential<nn::GRU<4, 8>, nn::Linear<8, 1>>{})(zeros({3, 4})).rank()/" GRU output)
weft_diagnostic_test(integer_mask
  "s/learns<float>(cpu, Mlp{})/scaled_dot_product_attention(eye(4), eye(4), eye(4), eye<int>(4)).rank()/" mask bool)
weft_compiler_test(diagnostic.misspellings ${WEFT_GCC} ${here}/check_misspellings ${WEFT_GCC} ${PROJECT_SOURCE_DIR}/include)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_test(NAME project.old_strings_do_not_link COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -DWEFT_PRECOMPILED
    -D_GLIBCXX_USE_CXX11_ABI=0 -I ${PROJECT_SOURCE_DIR}/include project.readme.cpp $<TARGET_FILE:weft> -o old_strings)
  set_tests_properties(project.old_strings_do_not_link PROPERTIES PASS_REGULAR_EXPRESSION "_old_string_abi::chosen_isa")
endif()
weft_compiler_test(project.march ${WEFT_GCC} ${here}/check_march ${WEFT_GCC} ${PROJECT_SOURCE_DIR})

foreach(compiler GCC CLANG)
  weft_compiler_test(project.conversions.${compiler} ${WEFT_${compiler}} ${here}/check_conversions ${WEFT_${compiler}}
    ${PROJECT_SOURCE_DIR})
endforeach()

if(WEFT_INSTALL)
  set(ways installed)
endif()
string(REPLACE ";" "$<SEMICOLON>" warnings "${WEFT_WARNINGS}")
foreach(way ${ways} fetched)
  add_test(NAME package.${way} COMMAND ${here}/check_package ${way} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
    -G ${CMAKE_GENERATOR} -DCMAKE_BUILD_TYPE=$<CONFIG> -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
    -DCMAKE_CXX_COMPILER_LAUNCHER=$<$<BOOL:${WEFT_CCACHE}>:${WEFT_CCACHE}> -DWARNINGS=${warnings}
    -DCUDNN_ROOT=${CUDNN_ROOT} -DNCCL_ROOT=${NCCL_ROOT})
  set_tests_properties(package.${way} PROPERTIES COST 100)
endforeach()
