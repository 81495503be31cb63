cmake_minimum_required(VERSION 3.25)
project(audio_effect LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(NOT TARGET weft::weft)
  find_package(weft REQUIRED COMPONENTS weft)
endif()

add_library(audio_effect_core STATIC effect.cpp)
target_link_libraries(audio_effect_core PUBLIC weft::weft)
set_target_properties(audio_effect_core PROPERTIES POSITION_INDEPENDENT_CODE ON)  # a plug-in is a shared library

find_library(SNDFILE_LIBRARY sndfile)
find_path(SNDFILE_INCLUDE_DIR sndfile.hh)
if(SNDFILE_LIBRARY AND SNDFILE_INCLUDE_DIR)
  add_executable(audio_effect main.cpp)
  add_executable(train_audio_effect train.cpp)
  foreach(program audio_effect train_audio_effect)
    target_include_directories(${program} SYSTEM PRIVATE ${SNDFILE_INCLUDE_DIR})
    target_link_libraries(${program} PRIVATE audio_effect_core ${SNDFILE_LIBRARY})
  endforeach()
else()
  message(STATUS "The audio_effect programs are left out: they need libsndfile (Debian: libsndfile1-dev)")
endif()
