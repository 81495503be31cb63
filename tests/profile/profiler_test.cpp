#include <map>
#include <thread>
#include <weft/weft.hpp>

#include "support.hpp"
#include "system.hpp"

namespace weft::test { namespace {

using testing::HasSubstr;

struct Net {
  nn::Sequential<nn::Linear<8, 16>, nn::Tanh> body;
  nn::Linear<16, 4> head{{.bias = false}};
  WEFT_MODULE(Net, body, head);

  static auto forward(auto& self, const auto& x) { return softmax(self.head(self.body(x)), 1); }
};

std::map<std::string, ProfileRow> by_name(const Profiler& profiler, ProfileBy by) {
  std::map<std::string, ProfileRow> all;
  for (const ProfileRow& row : profiler.rows(by)) all[row.name] = row;
  return all;
}

const std::string thousandths = A_DIGIT "+\\." A_DIGIT A_DIGIT A_DIGIT;

TEST(Profiler, ChargesBothPassesToTheirModulePlainAndReplayed) {
  const Cpu dev;
  auto model = build(dev, Net{});
  optim::SGD optimizer(model);
  const auto plain = [&](const Floats& x) {
    Tape tape;
    optimizer.step(tape.backward(var(model(x))));
  };
  const auto captured = capture(plain);
  const Floats x = randn(dev, {5, 8});
  captured(x);

  for (const bool replays : {false, true}) {
    Profiler profiler(model);
    for (int i = 0; i < 2; ++i) replays ? captured(x) : plain(x);
    profiler.stop();
    plain(x);

    // The head has three products, and the first layer two, since x needs no gradient.
    auto kernels = by_name(profiler, ProfileBy::kernel);
    EXPECT_EQ(kernels["matmul"].calls, 2 * 5);
    EXPECT_EQ(kernels["SGD"].calls, 2);
    auto modules = by_name(profiler, ProfileBy::module);
    EXPECT_EQ(modules["Net"].calls, 2 * 2);
    EXPECT_EQ(modules["[SGD]"].calls, 2);
    EXPECT_EQ(modules["body.0 (Linear)"].calls, 2 * 3);
    EXPECT_EQ(modules["head (Linear)"].calls, 2 * 3);
    if (!replays) {
      EXPECT_EQ(modules["head (Linear)"].operations, 2 * 3 * (2 * 5 * 16 * 4));
      EXPECT_EQ(modules["head (Linear)"].bytes, 2 * 3 * (5 * 16 + 16 * 4 + 5 * 4) * sizeof(float));
    }
    EXPECT_THAT(profiler.table(ProfileBy::module),
                testing::ContainsRegex("\nhead \\(Linear\\) +6 +" + thousandths + " "));
  }
  EXPECT_EQ(captured.stats().replays, 2);
}

TEST(Profiler, BelongsToOneThread) {
  const Cpu dev;
  const auto first = build(dev, nn::Linear<2, 2>{});
  const auto second = build(dev, nn::Sequential<nn::Linear<2, 2>>{});
  const Floats x = ones(dev, {1, 2});
  const Profiler profiler(first, second);
  EXPECT_FAILS("has one already", static_cast<void>(Profiler()));
  std::thread([&] { exp(x); }).join();
  EXPECT_TRUE(profiler.rows().empty());
  EXPECT_THAT(profiler.table(), HasSubstr("total"));
  second(first(x));
  EXPECT_THAT(by_name(profiler, ProfileBy::module),
              testing::ElementsAre(testing::Key("0 (Linear)"), testing::Key("1.0 (Linear)")));
}

TEST(Profiler, WritesATraceInWhichNamesStayText) {
  const Floats x = ones({3});
  const Profiler profiler;
  detail::fill_elements("say \"hi\"\\\n", x, 2);
  exp(x);
  std::vector<std::byte> bytes;
  ASSERT_TRUE(profiler.save_trace(bytes).ok());
  const std::string trace(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  EXPECT_THAT(trace, testing::StartsWith(R"({"displayTimeUnit":"ns","traceEvents":[)"));
  EXPECT_THAT(trace, HasSubstr(R"("op":"say \"hi\"\\\u000a")"));
  EXPECT_THAT(trace, testing::ContainsRegex(R"("name":"exp","ts":)" + thousandths + R"(,"dur":)" + thousandths + ","));
  EXPECT_THAT(trace, testing::EndsWith("\"operations\":3,\"bytes\":24}}\n]}\n"));
  EXPECT_EQ(profiler.save_trace("no such folder/trace.json").code(), ErrorCode::io);
  EXPECT_EQ(profiler.save_trace("no such folder/trace.csv").code(), ErrorCode::unsupported);
}

}}  // namespace weft::test
