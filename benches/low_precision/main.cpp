// Times rows through frozen linear layers that are too large for the cache, in each type, in turns and on one thread.
//   weft_bench_low_precision [ROWS [IN OUT]]
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <weft/weft.hpp>

using namespace weft;

namespace {

constexpr Index weights = Index{128} << 20;

struct Layers {
  std::vector<nn::Linear<>> all;
  WEFT_MODULE(Layers, all);

  static void forward(auto& self, const auto& x) {
    for (const auto& layer : self.all) layer(x);
  }
};

double seconds(const std::function<void()>& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void compare(const Cpu& dev, Index rows, Index in, Index out) {
  const auto plain = build(dev, Layers{std::vector(weights / in / out + 1, nn::Linear(in, out))});
  const auto brain = cast<bfloat16>(plain);
  const auto half = cast<float16>(plain);
  const auto eight = quantize(plain, {.bits = 8}), four = quantize(plain, {.bits = 4});
  const auto x = randn(dev, {rows, in});
  const std::function<void()> calls[] = {[&] { brain(cast<bfloat16>(x)); }, [&] { half(cast<float16>(x)); },
                                         [&] { eight(x); }, [&] { four(x); }};
  std::printf("%5td x %5td %8.1f", in, out, 1e3 * seconds([&] { plain(x); }));
  for (const auto& call : calls) {
    std::array<double, 7> ratios{};
    for (double& ratio : ratios) ratio = seconds([&] { plain(x); }) / seconds(call);
    std::ranges::sort(ratios);
    std::printf(" %7.2fx", ratios[ratios.size() / 2]);
  }
  std::printf("\n");
}

}  // namespace

int main(int count, char** words) {
  const Cpu dev({.threads = 1});
  const auto number = [&](int at) { return std::max<Index>(std::strtol(words[at], nullptr, 10), 1); };
  const Index rows = count > 1 ? number(1) : 1;
  std::puts("   in x   out  ms, f32 bfloat16  float16    8-bit    4-bit");
  if (count > 3) return compare(dev, rows, number(2), number(3)), 0;
  for (const auto& [in, out] : {std::pair{4096, 4096}, {768, 3072}, {576, 192}, {1000, 333}, {100, 2000}, {5003, 77}})
    compare(dev, rows, in, out);
}
