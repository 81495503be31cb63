// The loader without its types: which samples a batch has, who gathers them, and how far the run has come.
#pragma once

#include <array>

#include "weft/autodiff/no_grad.hpp"
#include "weft/datasets/compiled.hpp"
#include "weft/datasets/permutation.hpp"
#include "weft/datasets/source.hpp"

namespace weft::datasets::inline WEFT_CONFIG {

struct DataLoaderOptions {
  /// The samples in a batch, over all ranks.
  Index batch_size = 1;

  /// Whether each epoch has a random order of its own.
  bool shuffle = false;

  /// Threads that prepare batches ahead. With 0, or with the headers alone, the caller's thread prepares each.
  int num_workers = 0;

  /// Whether to leave out a last batch that is short.
  bool drop_last = false;

  /// Decides the order and the random transforms.
  std::uint64_t seed = 0;

  /// How many batches are prepared ahead for each worker.
  int prefetch_factor = 2;

  /// This loader gives slice `rank` of `world_size` slices of each batch. Their lengths differ by 1 at most, and
  /// may be 0.
  int rank = 0;
  int world_size = 1;
};

}  // namespace weft::datasets::inline WEFT_CONFIG

namespace weft::detail::loading::inline WEFT_CONFIG {

// The element type of one tensor of a sample.
struct Field {
  std::size_t element_size;
  bool (*copy)(const char* op, const Part& part, void* to);
};

inline bool check_options(const datasets::DataLoaderOptions& options) {
  const auto within = [](const char* name, Index value, Index least, Index most) -> bool {
    if (value >= least && value <= most) return true;
    return fail(ErrorCode::invalid_argument, "DataLoader: ", name, " is ", value, ", and must be ", least, " to ",
                most);
  };
  return within("batch_size", options.batch_size, 1, highest<Index>) &&
         within("num_workers", options.num_workers, 0, most_threads) &&
         within("prefetch_factor", options.prefetch_factor, 1, 1024) &&
         within("world_size", options.world_size, 1, highest<int>) &&
         within("rank", options.rank, 0, options.world_size - 1);
}

// A batch is a pure function of the seed, the epoch and its number, so workers need no order among themselves, and
// what they have prepared is no part of the state.
template <std::size_t Count>
class Batcher final : public Counted {
 public:
  using Batch = std::array<Handle, Count>;

  Batcher(Ref<const Source> source, const std::array<Field, Count>& fields, const datasets::DataLoaderOptions& given)
      : options(given), source_(std::move(source)), fields_(fields) {
    if (!check_options(options) || !source_) return;
    samples = source_->size;
    batches = samples / options.batch_size + (samples % options.batch_size != 0 && !options.drop_last ? 1 : 0);
  }

#ifdef WEFT_PRECOMPILED
  ~Batcher() override {
    stop();
    destroy_prefetcher(prefetcher_);
  }
#endif

  Index samples_in(Index batch) const { return smaller(options.batch_size, samples - batch * options.batch_size); }

  // The batch at `position`, which the caller moves on. False after an error.
  bool fetch(Batch& batch) {
#ifdef WEFT_PRECOMPILED
    if (options.num_workers > 0) return receive(batch);
#endif
    if (devices_.empty()) devices_.emplace_back(CpuOptions{.threads = 1});
    return gather(devices_[0], position, batch);
  }

  // Waits for the workers, and forgets what they have prepared. Call it before the seed or the epoch changes.
  void stop() {
#ifdef WEFT_PRECOMPILED
    if (std::exchange(expected_, -1) < 0) return;
    stopping_.set(true);
    stop_jobs(*prefetcher_);
    stopping_.set(false);
    for (Slot& slot : slots_) slot = {};
#endif
  }

  void move_to(Index new_epoch, Index new_position) {
    stop();
    epoch = new_epoch;
    position = new_position;
  }

  datasets::DataLoaderOptions options;
  Index samples = 0;
  Index batches = 0;
  Index epoch = 0;
  Index position = 0;

 private:
  bool gather(const Cpu& device, Index number, Batch& batch) const {
    const NoGrad pause;
    const Index all = samples_in(number);
    const Index longer = all % options.world_size;  // so many ranks get one more
    const Index count = all / options.world_size + (options.rank < longer ? 1 : 0);
    const Index before = all / options.world_size * options.rank + smaller<Index>(options.rank, longer);
    const auto round = static_cast<std::uint64_t>(epoch);
    const Permutation order(samples, derive_key(options.seed, Purpose::shuffle, round));

    // An empty slice takes its extents from the first sample of the whole batch.
    const Index first = number * options.batch_size + (count > 0 ? before : 0);
    Extents shapes[Count];
    Index model = 0;
    for (Index row = 0; row < larger<Index>(count, 1); ++row) {
      if (stopping_.get()) return false;
      const Index index = options.shuffle ? order(first + row) : first + row;
      device.manual_seed(derive_key(options.seed, Purpose::sample, round, static_cast<std::uint64_t>(index)));
      Part parts[Count];
      if (!source_->sample(index, device, parts)) return false;
      for (std::size_t i = 0; i < Count; ++i) {
        const Extents& shape = parts[i].shape();
        if (row == 0) {
          model = index;
          shapes[i] = shape;
          batch[i] = allocate_node("DataLoader", state_of(device), joined(count, shape), {}, fields_[i].element_size);
          if (!batch[i]) return false;
        } else if (shape != shapes[i]) {
          return fail(ErrorCode::shape_mismatch, "DataLoader: tensor ", i, " is ", shapes[i], " in sample ", model,
                      " and ", shape, " in sample ", index, ": resize, crop or pad the samples to one shape");
        }
        const std::size_t offset = static_cast<std::size_t>(row * product(shape)) * fields_[i].element_size;
        void* to = static_cast<std::byte*>(batch[i]->data) + offset;
        if (count > 0 && !fields_[i].copy("DataLoader", parts[i], to)) return false;
      }
    }
    return true;
  }

#ifdef WEFT_PRECOMPILED
  struct Slot {
    Batch batch;
#if WEFT_EXCEPTIONS
    std::exception_ptr error;
#else
    Status error;
#endif
  };

  Slot& slot_of(Index number) { return slots_[static_cast<std::size_t>(number) % slots_.size()]; }

  static void work(void* state, int worker, Index number) noexcept {
    auto& self = *static_cast<Batcher*>(state);
    const Cpu& device = self.devices_[static_cast<std::size_t>(worker)];
    Slot& slot = self.slot_of(number);
#if WEFT_EXCEPTIONS
    try {
      self.gather(device, number, slot.batch);
    } catch (...) {
      slot.error = std::current_exception();
    }
#else
    self.gather(device, number, slot.batch);
    slot.error = take_error();
#endif
  }

  bool hire() {
    const Index ahead = static_cast<Index>(options.num_workers) * options.prefetch_factor;
    slots_.resize(static_cast<std::size_t>(ahead) + 1);
    while (static_cast<int>(devices_.size()) < options.num_workers) devices_.emplace_back(CpuOptions{.threads = 1});
    prefetcher_ = make_prefetcher(options.num_workers, ahead, work, this);
    if (prefetcher_ != nullptr) return true;
    return fail(ErrorCode::out_of_memory, "DataLoader: cannot start ", options.num_workers, " threads");
  }

  bool receive(Batch& batch) {
    if (prefetcher_ == nullptr && !hire()) return false;
    if (expected_ != position) {
      stop();
      start_jobs(*prefetcher_, position, batches);
    }
    wait_for_job(*prefetcher_, position);
    expected_ = position + 1;
    Slot slot = std::exchange(slot_of(position), {});
    batch = std::move(slot.batch);
#if WEFT_EXCEPTIONS
    if (!slot.error) return true;
    stop();
    std::rethrow_exception(slot.error);
#else
    if (slot.error.ok()) return true;
    stop();
    slot.error.check();
    return false;
#endif
  }

  Prefetcher* prefetcher_ = nullptr;
  std::vector<Slot> slots_;
  Index expected_ = -1;  // the batch that the workers will hand over next, or -1 if they rest
#endif

  Ref<const Source> source_;
  std::array<Field, Count> fields_;
  std::vector<Cpu> devices_;  // one for each worker, since each sample starts the random stream afresh
  Shared<bool> stopping_;
};

}  // namespace weft::detail::loading::inline WEFT_CONFIG
