// Checks of a weft::Status.
#pragma once

#include <gmock/gmock.h>

#define EXPECT_OK(...) EXPECT_STREQ((__VA_ARGS__).message(), "")
#define EXPECT_REFUSED(words, ...) EXPECT_THAT((__VA_ARGS__).message(), testing::HasSubstr(words))

// For a test that is compiled with WEFT_LIBRARIES.
#define NEEDS(library) \
  if (std::string_view(WEFT_LIBRARIES).find(library) == std::string_view::npos) GTEST_SKIP() << "no " library
