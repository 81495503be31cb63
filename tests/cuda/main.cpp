// Runs a program's tests where there is a GPU, and otherwise names each one as skipped.
#include <gtest/gtest.h>

#include <cstdio>

#include "weft/device/cuda.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (weft::Cuda::device_count() > 0) {
    std::printf("On %s\n", weft::Cuda().name());
    return RUN_ALL_TESTS();
  }
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  for (int i = 0; i < all.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *all.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) {
      std::printf("[  SKIPPED ] %s.%s: there is no GPU\n", suite.name(), suite.GetTestInfo(j)->name());
    }
  }
  return 77;  // which ctest shows as skipped
}
