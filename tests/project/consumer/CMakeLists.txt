# A user's project. It fetches Weft from WEFT_URL where that is given, and otherwise finds an installed copy.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

add_compile_options(${WARNINGS})

if(WEFT_URL)
  include(FetchContent)
  FetchContent_Declare(weft GIT_REPOSITORY ${WEFT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(weft)
  foreach(folder tests benches examples)
    if(EXISTS ${weft_BINARY_DIR}/${folder})
      message(FATAL_ERROR "As a subproject, Weft configured its ${folder}")
    endif()
  endforeach()
else()
  find_package(weft 0.1 REQUIRED COMPONENTS ${COMPONENT})
endif()

foreach(property COMPILE_OPTIONS LINK_OPTIONS)
  get_target_property(flags weft::${COMPONENT} INTERFACE_${property})
  if(flags)
    message(FATAL_ERROR "weft::${COMPONENT} exports ${flags}")
  endif()
endforeach()

add_executable(train train.cpp)
target_link_libraries(train PRIVATE weft::${COMPONENT})
target_compile_options(train PRIVATE -O0)
