weft_require(ZLIB zlib1g-dev WEFT_BUILD_EXAMPLES)
add_subdirectory(embedded/prepare)
add_subdirectory(fashion_mnist)
