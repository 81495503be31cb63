// What stands behind a dataset, with no shapes or element types in its type.
#pragma once

#ifdef WEFT_FREESTANDING
#error "Datasets need a heap"
#endif

#include <vector>

#include "weft/tensor/creation.hpp"

namespace weft::detail::loading { inline namespace WEFT_CONFIG {

// The base of what a Ref counts on the heap.
struct Counted {
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  virtual ~Counted() = default;

  WEFT_NOINLINE static void drop(const Counted& object) {
    if (object.references.decrement() == 0) delete &object;
  }

  mutable Shared<Index> references;
};

// One tensor of a sample: a tensor of its own, or else row-major elements that the source keeps.
struct Part {
  Handle own;
  const void* elements = nullptr;
  const Extents* extents = nullptr;

  const Extents& shape() const { return own ? own->layout.extents : *extents; }
};

class Source : public Counted {
 public:
  explicit Source(Index samples) : size(samples) {}

  // Sets each part of a sample. Threads may call it at once, each with a device of its own. False after an error.
  virtual bool sample(Index index, const Cpu& device, Part* parts) const = 0;

  const Index size;
};

// While it lives, the samples' device is the thread's default one, so that `randn({3})` repeats as `randn_like` does.
class SampleScope final : StreamWatcher {
 public:
  SampleScope(const Cpu& device, bool on_worker) : own_(state_of(device)), on_worker_(on_worker) {
    thread_streams.sample = own_;
  }

 private:
  bool meet(const char* op, DeviceState& device) override {
    if (&device == own_ || is_new(device)) return true;
    if (!on_worker_) return tell_outer(op, device);
    return fail(ErrorCode::invalid_argument, op, ": a loader's workers cannot share a device's random stream: ",
                "name no device, or use the sample's own, as randn_like(x) and from_function's f(i, device) do");
  }

  DeviceState* own_;
  bool on_worker_;
};

// Writes a part's elements, row-major. False after an error.
template <class T>
bool copy_part(const char* op, const Part& part, void* to) {
  const auto count = static_cast<std::size_t>(product(part.shape()));
  if (part.own && !is_row_major(part.own->layout)) {
    return read_elements<T, Cpu>(op, part.own.get(), static_cast<T*>(to), count);
  }
  if (!run_held()) return false;
  WEFT_LIBC(memcpy)(to, part.own ? part.own->data : part.elements, count * sizeof(T));
  return true;
}

// A part as a tensor on `device` that shares nothing with the dataset, so that a transform may write to it.
template <class T>
Any<T, Cpu> take_part(const char* op, Part& part, const Cpu& device) {
  if (part.own && part.own->device == state_of(device) && part.own->references.get() == 1 &&
      part.own->owner->references.get() == 1 && part.own->owner->storage == Storage::versioned) {
    return from_handle<T, Cpu>(std::move(part.own));
  }
  Any<T, Cpu> x = allocate_on<T>(op, device, part.shape());
  if (!x.valid() || !copy_part<T>(op, part, data_of(x))) return {};
  return x;
}

// Samples that lie at even steps in the host's memory.
class Rows final : public Source {
 public:
  using Source::Source;

  // Adds a part of `extents`, whose samples begin at `first` and are `step` apart, both in elements of `x`.
  template <class T, class D>
  bool add(const char* op, const Any<T, D>& x, const Extents& extents, Index first, Index step) {
    Handle kept = handle_of(x);
    if (!shares_host_memory<D> || !x.is_contiguous()) {
      kept = handle_of(allocate_on<T>(op, default_device(), x.shape()));
      const auto count = static_cast<std::size_t>(x.numel());
      if (!kept || !read_elements<T, D>(op, node_of(x), static_cast<T*>(kept->data), count)) return false;
    }
    constexpr auto bytes = static_cast<Index>(sizeof(T));
    columns_.push_back({std::move(kept), extents, first * bytes, step * bytes});
    return true;
  }

  bool sample(Index index, const Cpu& /*device*/, Part* parts) const override {
    for (const Column& column : columns_) {
      parts->elements = static_cast<const std::byte*>(column.kept->data) + column.first + index * column.step;
      (parts++)->extents = &column.extents;
    }
    return true;
  }

 private:
  struct Column {
    Handle kept;
    Extents extents;
    Index first;
    Index step;
  };

  std::vector<Column> columns_;
};

// The samples of another source that `choose(index)` names.
template <class Choose>
class Selection final : public Source {
 public:
  Selection(Ref<const Source> whole, Index samples, Choose choose)
      : Source(samples), whole_(std::move(whole)), choose_(std::move(choose)) {}

  bool sample(Index index, const Cpu& device, Part* parts) const override {
    return whole_->sample(choose_(index), device, parts);
  }

 private:
  Ref<const Source> whole_;
  Choose choose_;
};

}}  // namespace weft::detail::loading::WEFT_CONFIG
