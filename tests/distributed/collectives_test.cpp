#include "weft/distributed/collectives.hpp"

#include "support.hpp"
#include "weft/autodiff/tape.hpp"
#include "weft/ops/ranges.hpp"

namespace weft::test { namespace {

using namespace distributed;
using testing::ElementsAre;

class Collectives : public testing::Test {
 protected:
  const ProcessGroup group_;
  const Cpu dev_{{.threads = 1}};
  const int rank_ = group_.rank();
  const int size_ = group_.size();
};

TEST_F(Collectives, ReduceInPlaceInAView) {
  const auto reduced = [&](ReduceOp op) {
    const Floats x = scattered(Floats(tensor<Shape<2, 1>>(dev_, {1, -2}) * (rank_ + 1)));
    all_reduce(group_, x, op);
    return values(x);
  };
  const double n = size_;
  const double factorial = std::tgamma(n + 1);
  EXPECT_THAT(reduced(ReduceOp::sum), near({n * (n + 1) / 2, -n * (n + 1)}));
  EXPECT_THAT(reduced(ReduceOp::mean), near({(n + 1) / 2, -(n + 1)}));
  EXPECT_THAT(reduced(ReduceOp::product), near({factorial, std::pow(-2, n) * factorial}));
  EXPECT_THAT(reduced(ReduceOp::min), near({1, -2 * n}));
  EXPECT_THAT(reduced(ReduceOp::max), near({n, -2}));
}

TEST_F(Collectives, AnyRanksNanIsTheLeastAndTheGreatest) {
  for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
    const auto x = ones(dev_, {size_ + 1});
    assign(select(x, 0, rank_), detail::not_a_number<float>);
    all_reduce(group_, x, op);
    EXPECT_EQ(sum(isnan(x)).item(), size_);
    EXPECT_EQ(values(x).back(), 1);
  }
}

TEST_F(Collectives, ReduceOtherElementTypes) {
  const auto large = full<std::int64_t>(dev_, {1}, -(std::int64_t{1} << 60) + rank_);
  all_reduce(group_, large, ReduceOp::max);
  EXPECT_EQ(large.item(), -(std::int64_t{1} << 60) + size_ - 1);
  EXPECT_FAILS("a mean needs floating point", all_reduce(group_, large, ReduceOp::mean));

  const auto half = full<float16>(dev_, {1}, 60000);  // the sum would overflow it
  all_reduce(group_, half, ReduceOp::mean);
  EXPECT_THAT(values(half), ElementsAre(60000));
  all_reduce(group_, zeros(dev_, {0, 3}));
}

TEST_F(Collectives, BroadcastFromAnyRank) {
  const auto x = full(dev_, {100000}, rank_);
  broadcast(group_, x, size_ - 1);
  EXPECT_THAT(values(x), testing::Each(size_ - 1));
  EXPECT_FAILS("there is no rank", broadcast(group_, x, size_));
}

TEST_F(Collectives, GatherInTheOrderOfRanks) {
  const Tensor<Shape<dyn, 2>> all = all_gather(group_, tensor<Shape<2>>(dev_, {0, 1}) + 2 * rank_);
  EXPECT_THAT(values(all), near(values(arange<float>(dev_, 2 * size_))));
}

TEST_F(Collectives, AreNotDifferentiable) {
  const auto x = ones(dev_, {2});
  Tape tape;
  tape.watch(x);
  EXPECT_FAILS("all_reduce: ", all_reduce(group_, x));
  EXPECT_FAILS("all_gather: ", all_gather(group_, x));
}

TEST_F(Collectives, DifferentCallsAreAnErrorOnEveryRankAndChangeNothing) {
  if (size_ == 1) GTEST_SKIP();
  const bool is_odd_one = rank_ == size_ - 1;
  const std::string words = "rank 0 differs from rank " + std::to_string(size_ - 1);
  const auto x = is_odd_one ? ones(dev_, {2, 3}) : ones(dev_, {3, 2});
  EXPECT_FAILS(words, all_reduce(group_, x));
  EXPECT_THAT(values(x), testing::Each(1));
  const auto y = ones(dev_, {2});
  EXPECT_FAILS(words, all_reduce(group_, y, is_odd_one ? ReduceOp::mean : ReduceOp::sum));
  EXPECT_FAILS(words, is_odd_one ? barrier(group_) : broadcast(group_, y));
  all_reduce(group_, y);
  EXPECT_THAT(values(y), testing::Each(size_));
}

TEST_F(Collectives, AdoptACommunicator) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank_ % 2, rank_, &half);
  const ProcessGroup own(half);
  MPI_Comm_free(&half);
  EXPECT_EQ(own.rank(), rank_ / 2);
  EXPECT_EQ(own.local_size(), own.size());
  const auto x = ones(dev_, {1});
  all_reduce(own, x);
  EXPECT_EQ(x.item(), (size_ + 1 - rank_ % 2) / 2);
  EXPECT_FAILS("MPI_COMM_NULL", ProcessGroup{MPI_COMM_NULL});
  EXPECT_FAILS("timeout_seconds is 0", ProcessGroup({.timeout_seconds = 0}));
}

TEST_F(Collectives, ARankThatLeavesIsAnErrorOnTheOthers) {
  {
    const ProcessGroup own(MPI_COMM_WORLD, {.timeout_seconds = 60});
    for (int call = 0; call < 2 && rank_ > 0; ++call) EXPECT_FAILS("left the group: rank 0", barrier(own));
  }
  EXPECT_THAT(values(all_gather(group_, ones(dev_, {1}))), testing::SizeIs(size_));
}

}}  // namespace weft::test
