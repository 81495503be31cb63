#include "weft/device/runtime.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string_view>

namespace weft::detail { inline namespace WEFT_RELEASE {
namespace {

using kernels::Isa;

Isa best_isa() {
#ifdef __x86_64__
  __builtin_cpu_init();  // a device may be made by a static constructor that runs before the runtime's
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::baseline;
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  return wide ? Isa::avx512 : Isa::avx2;
#else
  return Isa::baseline;
#endif
}

std::string_view variable(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? text : "";
}

}  // namespace

Setting<Isa> chosen_isa() noexcept {
  const std::string_view text = variable("WEFT_ISA");
  if (text == "baseline") return {Isa::baseline, nullptr};
  if (text == "avx2") return {std::min(best_isa(), Isa::avx2), nullptr};
  return {best_isa(), text.empty() || text == "avx512" ? nullptr : text.data()};
}

Setting<int> default_threads() noexcept {
  const std::string_view text = variable("WEFT_NUM_THREADS");
  if (text.empty()) return {available_cores(), nullptr};
  int threads = 1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), threads);
  if (error != std::errc{} || *end != '\0' || threads < 1 || threads > most_threads) return {1, text.data()};
  return {threads, nullptr};
}

}}  // namespace weft::detail::WEFT_RELEASE
