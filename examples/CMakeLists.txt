weft_require(ZLIB zlib1g-dev WEFT_BUILD_EXAMPLES)
add_subdirectory(fashion_mnist)
