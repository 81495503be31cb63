cmake_minimum_required(VERSION 3.25)
project(gpt2 LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(NOT TARGET weft::weft)
  find_package(weft REQUIRED COMPONENTS weft)
endif()

find_package(nlohmann_json 3 REQUIRED)  # Debian: nlohmann-json3-dev
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)  # Debian: libpcre2-dev
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)

add_library(gpt2_files STATIC folder.cpp tokenizer.cpp)
target_include_directories(gpt2_files PRIVATE ${PCRE2_INCLUDE_DIR})
target_link_libraries(gpt2_files PUBLIC weft::weft PRIVATE nlohmann_json::nlohmann_json ${PCRE2_LIBRARY})

add_executable(gpt2 main.cpp)
target_link_libraries(gpt2 PRIVATE gpt2_files)
