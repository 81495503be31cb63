weft_test_program(capture_publishing publishing.cpp)
add_test(NAME capture.publishing COMMAND capture_publishing)

# The host replaces glibc's allocator, as the sanitizers do.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__GLIBC__ cstdlib WEFT_HAS_GLIBC)
if(WEFT_SANITIZE OR NOT WEFT_HAS_GLIBC)
  return()
endif()

add_library(capture_plugin MODULE real_time_plugin.cpp)
target_link_libraries(capture_plugin PRIVATE weft::weft)
target_include_directories(capture_plugin PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(capture_plugin PRIVATE -fvisibility=hidden -fvisibility-inlines-hidden)
weft_build_quickly(capture_plugin)

find_package(Threads REQUIRED)
add_executable(capture_host real_time_host.cpp)
target_link_libraries(capture_host PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_features(capture_host PRIVATE cxx_std_20)
target_compile_definitions(capture_host PRIVATE WEFT_PLUGIN="$<TARGET_FILE:capture_plugin>")
set_target_properties(capture_host PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(capture_host capture_plugin)
add_test(NAME capture.real_time COMMAND capture_host)
