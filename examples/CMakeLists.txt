# Their arithmetic is in the precompiled kernels, so more optimization would only double the time to build them.
add_compile_options($<$<CONFIG:Release>:-O1>)

add_subdirectory(embedded/prepare)
foreach(example fashion_mnist csv_regression char_gpt denoiser cart_pole control physics fine_tune audio_effect)
  add_subdirectory(${example})
endforeach()

if(TARGET weft::onnx)
  add_subdirectory(fine_tune_onnx)
endif()

find_package(nlohmann_json 3 QUIET)
find_path(PCRE2_INCLUDE_DIR pcre2.h)
if(nlohmann_json_FOUND AND PCRE2_INCLUDE_DIR)
  add_subdirectory(gpt2)
  add_subdirectory(llama)
else()
  message(STATUS "The gpt2 and llama examples are left out: they need PCRE2 and nlohmann's JSON (Debian: libpcre2-dev nlohmann-json3-dev)")
endif()
