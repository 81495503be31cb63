#include "weft/device/runtime.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string_view>

#if WEFT_EXTENSIONS && defined(__x86_64__)
#include <cpuid.h>
#endif

namespace weft::detail { inline namespace WEFT_RELEASE {
namespace {

using kernels::Isa;

Isa best_isa() {
#if WEFT_EXTENSIONS && defined(__x86_64__)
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

kernels::Extensions chosen_extensions() noexcept {
#if WEFT_EXTENSIONS && defined(__x86_64__)
  if (!variable("WEFT_ISA").empty() || best_isa() == Isa::baseline) return {};
  // Intel's cores take longer over a pair of bfloat16 than over two floats.
  if (best_isa() == Isa::avx512)
    return {__builtin_cpu_supports("avx512vnni") != 0, __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")};
  static const bool has_vnni = [] {
    unsigned flags = 0, last = 0, unused = 0;
    return __get_cpuid_count(7, 0, &last, &unused, &unused, &unused) != 0 && last >= 1 &&
           __get_cpuid_count(7, 1, &flags, &unused, &unused, &unused) != 0 && (flags >> 4 & 1U) != 0;
  }();
  return {has_vnni, false};
#else
  return {};
#endif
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
