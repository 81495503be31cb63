# The tokenizer, which the llama example uses too.
include_guard(GLOBAL)

find_package(nlohmann_json 3 REQUIRED GLOBAL)  # Debian: nlohmann-json3-dev
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)  # Debian: libpcre2-dev
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)

add_library(byte_pairs STATIC ${CMAKE_CURRENT_LIST_DIR}/tokenizer.cpp)
target_compile_features(byte_pairs PUBLIC cxx_std_20)
target_include_directories(byte_pairs PRIVATE ${PCRE2_INCLUDE_DIR})
target_link_libraries(byte_pairs PUBLIC nlohmann_json::nlohmann_json PRIVATE ${PCRE2_LIBRARY})
