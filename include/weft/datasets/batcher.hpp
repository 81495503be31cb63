// The loader without its types: which samples a batch has, who gathers them, and how far the run has come.
#pragma once

#include <array>
#include <optional>

#include "weft/autodiff/no_grad.hpp"
#include "weft/datasets/compiled.hpp"
#include "weft/datasets/permutation.hpp"
#include "weft/datasets/source.hpp"

namespace weft::datasets { inline namespace WEFT_CONFIG {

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

}}  // namespace weft::datasets::WEFT_CONFIG

namespace weft::detail::loading { inline namespace WEFT_CONFIG {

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

// Where a pass over the samples stands.
struct Place {
  Index epoch = 0;
  Index position = 0;
  std::uint64_t branch = 0;  // changes the seed, for a loop inside another

  friend bool operator==(const Place&, const Place&) = default;
};

// A batch is a pure function of the seed and its place, so workers need no order among themselves, and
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
    if (workers_ == nullptr) return;
    destroy_prefetcher(workers_->threads);
    delete workers_;
  }
#endif

  Index samples_in(Index batch) const { return smaller(options.batch_size, samples - batch * options.batch_size); }

  // The batch at a place, which the caller then passes to `count_taken`. False after an error.
  bool fetch(const Place& at, Batch& batch) {
#ifdef WEFT_PRECOMPILED
    if (options.num_workers > 0) return receive(at, batch);
#endif
    if (!device_) device_.emplace(CpuOptions{.threads = 1});
    const SampleScope scope(*device_, false);
    return gather(*device_, at, batch);
  }

  void count_taken(Place& at) {
    ++at.position;
    if (&at == &place) set_place(at);
    note_latest(at);
  }

  // Waits for the workers, and forgets what they have prepared.
  void stop() {
#ifdef WEFT_PRECOMPILED
    if (!has_workers() || std::exchange(workers_->expected, -1) < 0) return;
    stopping_.set(true);
    stop_jobs(*workers_->threads);
    stopping_.set(false);
    for (Slot& slot : workers_->slots) slot = {};
#endif
  }

  void set_seed(std::uint64_t seed) {
    stop();
    options.seed = seed;
  }

  void set_place(const Place& at) {
    note_latest(place = at);
    resumes = false;
    branches_ = 0;
  }

  void note_latest(const Place& at) { latest = at.position > 0 ? samples_in(at.position - 1) : 0; }

  // Takes the loader's place from the iterator that moves it, which goes on from a copy.
  void end_turn() {
    ++turn;
    in_loop = false;
  }

  // So that the next batch is the first of an epoch that has not been begun.
  void start_epoch() { set_place({place.epoch + (place.position > 0 ? 1 : 0)}); }

  // The start of a loop inside the running one. Its order is new, and is the same after a resume.
  Place branch_off() {
    const std::uint64_t here = derive_key(0, Purpose::nested, static_cast<std::uint64_t>(place.epoch),
                                          static_cast<std::uint64_t>(place.position));
    return {place.epoch, 0, derive_key(here, Purpose::nested, 0, ++branches_)};
  }

  datasets::DataLoaderOptions options;
  Index samples = 0;
  Index batches = 0;
  Place place;             // the loader's own, which a checkpoint holds
  Index latest = 0;        // the samples of the batch that was handed out last
  std::uint64_t turn = 1;  // the iterator that has this number moves `place`
  bool in_loop = false;    // a loop is moving `place`, so another one branches off
  bool resumes = false;    // `place` has just been loaded, so a loop goes on from there

 private:
  bool gather(const Cpu& device, const Place& at, Batch& batch) const {
    const Index number = at.position;
    const std::uint64_t seed = options.seed ^ at.branch;
    const NoGrad pause;
    const Index all = samples_in(number);
    const Index longer = all % options.world_size;  // so many ranks get one more
    const Index count = all / options.world_size + (options.rank < longer ? 1 : 0);
    const Index before = all / options.world_size * options.rank + smaller<Index>(options.rank, longer);
    const auto round = static_cast<std::uint64_t>(at.epoch);
    const Permutation order(samples, derive_key(seed, Purpose::shuffle, round));

    // An empty slice takes its extents from the first sample of the whole batch.
    const Index first = number * options.batch_size + (count > 0 ? before : 0);
    Extents shapes[Count];
    Index model = 0;
    for (Index row = 0; row < larger<Index>(count, 1); ++row) {
      if (stopping_.get()) return false;
      const Index index = options.shuffle ? order(first + row) : first + row;
      device.manual_seed(derive_key(seed, Purpose::sample, round, static_cast<std::uint64_t>(index)));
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

  // The threads, and all that they write.
  struct Workers {
    Prefetcher* threads = nullptr;
    std::vector<Cpu> devices;  // one for each, since each sample starts the random stream afresh
    std::vector<Slot> slots;
    Place first;          // where they began
    Index expected = -1;  // the batch that they will hand over next, or -1 if they rest

    Slot& slot_of(Index number) { return slots[static_cast<std::size_t>(number) % slots.size()]; }
  };

  static void work(void* state, int worker, Index number) noexcept {
    const auto& self = *static_cast<const Batcher*>(state);
    Workers& workers = *self.workers_;
    const Cpu& device = workers.devices[static_cast<std::size_t>(worker)];
    const Place at{workers.first.epoch, number, workers.first.branch};
    Slot& slot = workers.slot_of(number);
    const SampleScope scope(device, true);
#if WEFT_EXCEPTIONS
    try {
      self.gather(device, at, slot.batch);
    } catch (...) {
      slot.error = std::current_exception();
    }
#else
    self.gather(device, at, slot.batch);
    slot.error = take_error();
#endif
  }

  // A forked child leaves its parent's workers as they were, and hires its own.
  bool has_workers() {
    if (workers_ != nullptr && is_orphaned(*workers_->threads)) {
      abandon_prefetcher(*workers_->threads, workers_);
      workers_ = nullptr;
      stopping_.set(false);
    }
    return workers_ != nullptr;
  }

  bool hire() {
    const Index ahead = static_cast<Index>(options.num_workers) * options.prefetch_factor;
    Workers hired;
    hired.slots.resize(static_cast<std::size_t>(ahead) + 1);
    while (std::ssize(hired.devices) < options.num_workers) hired.devices.emplace_back(CpuOptions{.threads = 1});
    auto* workers = new Workers(std::move(hired));
    workers->threads = make_prefetcher(options.num_workers, ahead, work, this);
    if (workers->threads == nullptr) {
      delete workers;
      return fail(ErrorCode::out_of_memory, "DataLoader: cannot start ", options.num_workers, " threads");
    }
    workers_ = workers;
    return true;
  }

  bool receive(const Place& at, Batch& batch) {
    if (!has_workers() && !hire()) return false;
    Workers& workers = *workers_;
    if (at != Place{workers.first.epoch, workers.expected, workers.first.branch}) {
      stop();
      workers.first = at;
      start_jobs(*workers.threads, at.position, batches);
    }
    wait_for_job(*workers.threads, at.position);
    workers.expected = at.position + 1;
    Slot slot = std::exchange(workers.slot_of(at.position), {});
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

  Workers* workers_ = nullptr;
#endif

  Ref<const Source> source_;
  std::array<Field, Count> fields_;
  std::optional<Cpu> device_;   // for samples that the caller's thread makes
  std::uint64_t branches_ = 0;  // since `place` last moved
  Shared<bool> stopping_;
};

}}  // namespace weft::detail::loading::WEFT_CONFIG
