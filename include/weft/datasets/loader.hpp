// Batches of a dataset's samples, on a device.
#pragma once

#include "weft/datasets/batcher.hpp"
#include "weft/datasets/dataset.hpp"
#include "weft/ops/cast.hpp"

namespace weft::detail::loading { inline namespace WEFT_CONFIG {

template <class S>
struct BatchShape {
  using Type = AnyShape;
};
template <Index... Sizes>
struct BatchShape<Shape<Sizes...>> {
  using Type = Shape<dyn, Sizes...>;
};

template <class X, class D>
using Batched = Tensor<typename BatchShape<ShapeOf<X>>::Type, ElementOf<X>, D>;

struct EndOfEpoch {};

}}  // namespace weft::detail::loading::WEFT_CONFIG

namespace weft::datasets { inline namespace WEFT_CONFIG {

/// `for (auto [x, y] : loader)` gives a whole epoch, and each loop has a new one, however the last was left. Only the
/// first loop after a checkpoint is loaded goes on where that was saved. A loop inside another has an order of its own,
/// and does not move the loader.
///
/// Each tensor has a sample's axes after one for the batch. The batches never depend on the number of workers.
///
/// A sample that fails throws from the loop. Without exceptions it ends the loop, and `take_error` has the cause.
/// `next` then tries that batch again.
template <detail::Device D, class... Tensors>
class DataLoader {
  using Batcher = detail::loading::Batcher<sizeof...(Tensors)>;
  using Place = detail::loading::Place;

 public:
  using Batch = std::tuple<detail::loading::Batched<Tensors, D>...>;

  DataLoader(const D& device, const Dataset<Tensors...>& dataset, const DataLoaderOptions& options = {})
      : device_(device), dataset_(dataset), state_(new Batcher(detail::Access::state(dataset), fields, options)) {}

  DataLoader(DataLoader&&) noexcept = default;
  DataLoader& operator=(DataLoader&&) noexcept = default;

  /// The number of batches in an epoch, which is the same on every rank.
  Index size() const { return state_->batches; }

  /// The current epoch, from 0.
  Index epoch() const { return state_->place.epoch; }

  /// How many batches of this epoch have been handed out, that of a running loop's body included.
  Index position() const { return state_->place.position; }

  /// The samples over all ranks in the batch that was handed out last in this epoch, or 0 before the first.
  Index global_batch_size() const { return state_->latest; }

  /// Goes to the first batch of an epoch. A loop that is running still finishes its own.
  void set_epoch(Index epoch) {
    if (epoch < 0) {
      detail::fail(ErrorCode::invalid_argument, "DataLoader: set_epoch was given ", epoch);
      return;
    }
    state_->stop();
    state_->end_turn();
    state_->set_place({epoch});
  }

  const D& device() const { return device_; }
  const Dataset<Tensors...>& dataset() const { return dataset_; }
  const DataLoaderOptions& options() const { return state_->options; }

  /// The next batch, which is the first of the next epoch if this one has no more.
  Batch next() {
    Batch batch;
    if (size() == 0) {
      detail::fail(ErrorCode::out_of_range, "DataLoader: ", state_->samples, " samples make no batch of ",
                   options().batch_size);
      return batch;
    }
    if (position() == size()) state_->start_epoch();
    take(*state_.get(), state_->place, device_, batch, std::index_sequence_for<Tensors...>{});
    return batch;
  }

  /// One pass over an epoch. When it dies the workers rest, so a loop may be left at any time.
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = Index;

    Iterator(Iterator&&) noexcept = default;

    Iterator& operator=(Iterator other) noexcept {
      std::swap(device_, other.device_);
      std::swap(state_, other.state_);
      std::swap(pass_, other.pass_);
      return *this;
    }

    ~Iterator() {
      if (state_) leave();
    }

    Batch& operator*() const { return pass_.batch; }
    void operator++(int) { ++*this; }

    // A loop asks this, and an iterator that is kept after a look at one batch does not.
    bool operator==(detail::loading::EndOfEpoch /*end*/) const {
      if (leads()) state_->in_loop = true;
      return pass_.ended;
    }

    Iterator& operator++() {
      pass_.batch = Batch();
      Place& at = leads() ? state_->place : pass_.place;
      pass_.ended = at.position == state_->batches ||
                    !take(*state_.get(), at, device_, pass_.batch, std::index_sequence_for<Tensors...>{});
      pass_.place = at;
      if (!pass_.ended) return *this;
      if (leads()) state_->resumes = false;
      leave();
      return *this;
    }

   private:
    friend DataLoader;

    struct Pass {
      Place place;
      std::uint64_t turn = 0;
      Batch batch{};
      bool ended = false;
    };

    explicit Iterator(const DataLoader& loader) : device_(loader.device_), state_(loader.state_) {
      if (state_->in_loop) {
        pass_.place = state_->branch_off();
        return;
      }
      if (!state_->resumes) state_->start_epoch();
      pass_.turn = ++state_->turn;
    }

    // Whether it moves the loader's own place.
    bool leads() const { return pass_.turn == state_->turn; }

    // An epoch is over once its last batch has been handed out, even if the loop is left in that batch's body.
    void leave() {
      state_->stop();
      state_->note_latest(state_->place);
      if (!leads()) return;
      state_->end_turn();
      if (state_->place.position == state_->batches && !state_->resumes) state_->set_place({state_->place.epoch + 1});
    }

    D device_;
    detail::Ref<Batcher> state_;
    mutable Pass pass_;
  };

  /// Starts a pass, and takes its first batch.
  Iterator begin() {
    Iterator first(*this);
    ++first;
    return first;
  }
  detail::loading::EndOfEpoch end() const { return {}; }

  /// The name of a loader in a checkpoint.
  static constexpr const char* part_name = "loader";

  /// Lets a checkpoint hold the seed, the epoch and the position. It loads only into a loader that cuts the same
  /// batches, but the workers and the ranks may differ.
  template <class Visitor>
  void visit_state(Visitor& visit) {
    DataLoaderOptions settings = options();
    std::int64_t samples = state_->samples;
    std::int64_t batch_size = settings.batch_size;
    std::int64_t saved_epoch = epoch();
    std::int64_t saved_position = position();
    visit.expect("samples", samples);
    visit.expect("batch_size", batch_size);
    visit.expect("shuffle", settings.shuffle);
    visit.expect("drop_last", settings.drop_last);
    visit("seed", settings.seed);
    visit("epoch", saved_epoch, [](std::int64_t saved) { return saved >= 0 && saved < detail::highest<Index>; });
    visit("position", saved_position, [&](std::int64_t saved) { return saved >= 0 && saved <= size(); });
    if (!visit.loaded()) return;
    state_->set_seed(settings.seed);
    state_->set_place({static_cast<Index>(saved_epoch), static_cast<Index>(saved_position)});
    state_->resumes = true;
  }

 private:
  friend struct detail::Access;

  static constexpr std::array<detail::loading::Field, sizeof...(Tensors)> fields{detail::loading::Field{
      sizeof(detail::ElementOf<Tensors>), detail::loading::copy_part<detail::ElementOf<Tensors>>}...};

  template <std::size_t... Places>
  static bool take(Batcher& state, Place& at, const D& device, Batch& batch,
                   std::index_sequence<Places...> /*places*/) {
    typename Batcher::Batch gathered;
    if (!state.fetch(at, gathered)) return false;
    Batch moved{detail::shaped<detail::ShapeOf<detail::loading::Batched<Tensors, D>>>(
        to(device, detail::from_handle<detail::ElementOf<Tensors>, Cpu>(std::move(gathered[Places]))))...};
    if (!detail::loading::all_valid(moved)) return false;
    batch = std::move(moved);
    state.count_taken(at);
    return true;
  }

  D device_;
  Dataset<Tensors...> dataset_;
  detail::Ref<Batcher> state_;
};

}}  // namespace weft::datasets::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class X>
inline constexpr bool is_loader = false;
template <class D, class... Tensors>
inline constexpr bool is_loader<datasets::DataLoader<D, Tensors...>> = true;

}}  // namespace weft::detail::WEFT_CONFIG
