// Working memory that a kernel borrows from its device.
#pragma once

#include "weft/kernels/cpu/parallel.hpp"

namespace weft::detail::kernels { inline namespace WEFT_ISA {

// `count` uninitialized elements for each of `copies` workers. Make it on the caller's thread, before anything
// is written, and return from the kernel if it is false: the launch then reports the lack of memory.
template <class T>
class Scratch {
 public:
  Scratch(Context& context, Index count, Index copies = 1) : context_(context) {
    if (count <= 0 || copies <= 0) return;
    constexpr Index cache_line = 64;
    const bool fits = count <= highest<Index> / 2 / static_cast<Index>(sizeof(T)) / copies;
    if (fits) {
      pitch_ = copies == 1 ? count : round_up(count, divide_up(cache_line, sizeof(T)));
      bytes_ = static_cast<std::size_t>(pitch_ * copies) * sizeof(T);
      data_ = static_cast<T*>(context.allocate(context.owner, bytes_));
    }
    failed_ = data_ == nullptr;
    if (failed_) context.fault = {ErrorCode::out_of_memory, fits ? static_cast<Index>(bytes_) : highest<Index>, 0};
  }

  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  ~Scratch() {
    if (data_ != nullptr) context_.release(context_.owner, data_, bytes_);
  }

  explicit operator bool() const { return !failed_; }
  T* data(Index copy = 0) const { return data_ + copy * pitch_; }

 private:
  Context& context_;
  T* data_ = nullptr;
  Index pitch_ = 0;
  std::size_t bytes_ = 0;
  bool failed_ = false;
};

// For a kernel that learns only by its work that it must refuse. `body(item, worker)` gives -1, or the place of what it
// refuses. The least of those is reported, with the kernel's fault `reason`.
template <class Body>
void for_each_until_refused(Context& context, Team team, Index items, int reason, const Body& body) {
  const Scratch<Index> firsts(context, team.workers);
  if (!firsts) return;
  for (int worker = 0; worker < team.workers; ++worker) firsts.data()[worker] = highest<Index>;
  for_each_range(context, team, Cap::scan_rows, items, 1, [&](Index begin, Index end, int worker) {
    Index refused = -1;
    for (Index item = begin; item < end && refused < 0; ++item) refused = body(item, worker);
    if (refused >= 0) firsts.data()[worker] = smaller(firsts.data()[worker], refused);
  });
  Index first = highest<Index>;
  for (int worker = 0; worker < team.workers; ++worker) first = smaller(first, firsts.data()[worker]);
  if (first != highest<Index>) context.fault = {ErrorCode::invalid_argument, first, reason};
}

}}  // namespace weft::detail::kernels::WEFT_ISA
