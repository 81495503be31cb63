# NAME_fuzz.cpp becomes the target fuzz_NAME and the quick, seeded test fuzz.NAME. `run` builds it for libFuzzer.
add_library(fuzz_main OBJECT main.cpp)
file(GLOB fuzz_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_fuzz.cpp)
foreach(source IN LISTS fuzz_sources)
  string(REPLACE "_fuzz.cpp" "" name ${source})
  weft_test_program(fuzz_${name} ${source} $<TARGET_OBJECTS:fuzz_main>)
  add_test(NAME fuzz.${name} COMMAND fuzz_${name})
endforeach()
