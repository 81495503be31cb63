// Finds a library's plan again by the numbers that decided it.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "weft/core/extents.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

class PlanKey {
 public:
  template <class... Parts>
  explicit PlanKey(const Parts&... parts) {
    add(parts...);
  }

  template <class... Parts>
  void add(const Parts&... parts) {
    (append(parts), ...);
  }

  std::string_view bytes() const { return {reinterpret_cast<const char*>(words_), size_ * sizeof(Index)}; }

 private:
  template <class Number>
  void append(Number number) {
    words_[size_++] = static_cast<Index>(number);
  }

  void append(const Extents& list) {
    append(list.size());
    for (const Index number : list) append(number);
  }

  Index words_[96];
  std::size_t size_ = 0;
};

struct PlanHash : std::hash<std::string_view> {
  using is_transparent = void;  // so that a lookup allocates nothing
};

template <class Plan>
using PlanCache = std::unordered_map<std::string, Plan, PlanHash, std::equal_to<>>;

// The largest power of two, up to `most`, that divides the address.
inline int alignment_of(const void* pointer, int most) {
  const auto bits = reinterpret_cast<std::uintptr_t>(pointer) | static_cast<unsigned>(most);
  return static_cast<int>(bits & (~bits + 1));
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
