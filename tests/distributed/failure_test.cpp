// Starts jobs of three ranks, of which one fails.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "temporary_folder.hpp"

namespace weft::test { namespace {

class FailingRank : public testing::Test {
 protected:
  bool succeeds(const std::string& failure, const std::string& run, const std::string& options = "") const {
    const std::string command = environment_ + " FAILURE=" + failure + " FOLDER='" + folder_ / run + "' " WEFT_JOB +
                                " --gtest_filter=Doomed.Job " + options + " >'" + folder_ / "output" + "' 2>&1";
    return std::system(command.c_str()) == 0;
  }

  std::string read(const std::string& name) const {
    return (std::ostringstream() << std::ifstream(folder_ / name).rdbuf()).str();
  }

  void expect_end(const std::string& failure, const std::string& message, const std::string& options = "") const {
    EXPECT_FALSE(succeeds(failure, "run", options));
    EXPECT_THAT(read("output"), testing::ContainsRegex(message));
  }

  TemporaryFolder folder_;
  std::string environment_;
};

TEST_F(FailingRank, ThatIsKilledEndsTheJobAndLeavesTheCheckpointWhole) {
  expect_end("killed", "signal 9|Killed");
  const std::string stopped = read("run/latest.safetensors");
  ASSERT_FALSE(stopped.empty());
  ASSERT_TRUE(succeeds("none", "run")) << read("output");
  ASSERT_TRUE(succeeds("none", "unharmed")) << read("output");
  EXPECT_FALSE(read("run/latest.safetensors") == stopped);
  EXPECT_TRUE(read("run/latest.safetensors") == read("unharmed/latest.safetensors"));
}

TEST_F(FailingRank, ThatThrowsEndsTheJob) { expect_end("throws", "the simulation has diverged"); }

TEST_F(FailingRank, ThatEndsTheApplicationsOwnMpiIsNamed) {
  expect_end("throws", "failed or left the group: rank 1", "--start-mpi");
}

TEST_F(FailingRank, ThatExitsAsIfAllWereWellIsNamed) { expect_end("exits", "failed or left the group: rank 1"); }

TEST_F(FailingRank, ThatIsStuckEndsTheJobAtTheTimeout) { expect_end("stuck", "another rank is stuck"); }

TEST_F(FailingRank, ThatNeverJoinsEndsTheJobAtTheTimeout) {
  expect_end("stuck", "another rank is stuck", "--gtest_filter=Doomed.Start --start-mpi");
}

// Open MPI 4.1's mpirun can hang if a job fails while a rank waits at the barrier in MPI_Finalize.
TEST_F(FailingRank, ThatEndsMpiIsKeptFromItsLastBarrierWhileOthersRun) {
  expect_end("none", "failed or left the group: rank 1", "--gtest_filter=Doomed.End --start-mpi");
  EXPECT_THAT(read("output"), testing::Not(testing::HasSubstr("past the farewell")));
}

// Weft never runs on this rank and cannot keep it back, so the job has the setting that docs/distributed.md gives.
TEST_F(FailingRank, ThatEndsMpiWithoutJoiningEndsTheJobAtTheTimeout) {
  environment_ = "OMPI_MCA_async_mpi_finalize=1";
  expect_end("none", "another rank is stuck", "--gtest_filter=Doomed.Start --start-mpi");
}

}}  // namespace weft::test
