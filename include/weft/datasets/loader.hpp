// Batches of a dataset's samples, on a device.
#pragma once

#include "weft/datasets/batcher.hpp"
#include "weft/datasets/dataset.hpp"
#include "weft/ops/cast.hpp"

namespace weft::detail::loading::inline WEFT_CONFIG {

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

}  // namespace weft::detail::loading::inline WEFT_CONFIG

namespace weft::datasets::inline WEFT_CONFIG {

/// `for (auto [x, y] : loader)` gives the batches that remain in the current epoch, and then moves to the next epoch.
/// Each tensor has a sample's axes after one for the batch. The batches never depend on the number of workers.
///
/// A sample that fails throws from the loop. Without exceptions it ends the loop, and `take_error` has the cause.
/// The loader then stays at that batch.
template <detail::Device D, class... Tensors>
class DataLoader {
  using Batcher = detail::loading::Batcher<sizeof...(Tensors)>;

 public:
  using Batch = std::tuple<detail::loading::Batched<Tensors, D>...>;

  DataLoader(const D& device, const Dataset<Tensors...>& dataset, const DataLoaderOptions& options = {})
      : device_(device), dataset_(dataset), state_(new Batcher(detail::Access::state(dataset), fields, options)) {}

  DataLoader(DataLoader&&) noexcept = default;
  DataLoader& operator=(DataLoader&&) noexcept = default;

  /// The number of batches in an epoch, which is the same on every rank.
  Index size() const { return state_->batches; }

  /// The current epoch, from 0.
  Index epoch() const { return state_->epoch; }

  /// How many batches of this epoch have been handed out, that of a running loop's body included.
  Index position() const { return state_->position; }

  /// The samples over all ranks in the batch that was handed out last in this epoch, or 0 before the first.
  Index global_batch_size() const { return position() > 0 ? state_->samples_in(position() - 1) : 0; }

  /// Goes to the first batch of an epoch.
  void set_epoch(Index epoch) {
    if (epoch >= 0) return state_->move_to(epoch, 0);
    detail::fail(ErrorCode::invalid_argument, "DataLoader: set_epoch was given ", epoch);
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
    if (position() == size()) state_->move_to(epoch() + 1, 0);
    take(state_, device_, batch, std::index_sequence_for<Tensors...>{});
    return batch;
  }

  /// One pass over an epoch. When it dies the workers rest, so a loop may be left at any time.
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = Index;

    Iterator(Iterator&&) noexcept = default;
    Iterator& operator=(Iterator&&) noexcept = default;
    ~Iterator() {
      if (state_) state_->stop();
    }

    Batch& operator*() const { return batch_; }
    bool operator==(detail::loading::EndOfEpoch /*end*/) const { return ended_; }
    void operator++(int) { ++*this; }

    Iterator& operator++() {
      batch_ = Batch();
      ended_ = state_->position == state_->batches;
      if (ended_) {
        state_->move_to(state_->epoch + 1, 0);
      } else {
        ended_ = !take(state_, device_, batch_, std::index_sequence_for<Tensors...>{});
      }
      return *this;
    }

   private:
    friend DataLoader;
    explicit Iterator(const DataLoader& loader) : device_(loader.device_), state_(loader.state_) {}

    D device_;
    detail::Ref<Batcher> state_;
    mutable Batch batch_;
    bool ended_ = false;
  };

  /// Takes the first batch that remains.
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
    state_->move_to(static_cast<Index>(saved_epoch), static_cast<Index>(saved_position));
    state_->options.seed = settings.seed;
  }

 private:
  static constexpr std::array<detail::loading::Field, sizeof...(Tensors)> fields{detail::loading::Field{
      sizeof(detail::ElementOf<Tensors>), detail::loading::copy_part<detail::ElementOf<Tensors>>}...};

  template <std::size_t... Places>
  static bool take(const detail::Ref<Batcher>& state, const D& device, Batch& batch,
                   std::index_sequence<Places...> /*places*/) {
    typename Batcher::Batch gathered;
    if (!state->fetch(gathered)) return false;
    Batch moved{detail::shaped<detail::ShapeOf<detail::loading::Batched<Tensors, D>>>(
        to(device, detail::from_handle<detail::ElementOf<Tensors>, Cpu>(std::move(gathered[Places]))))...};
    if (!detail::loading::all_valid(moved)) return false;
    batch = std::move(moved);
    ++state->position;
    return true;
  }

  D device_;
  Dataset<Tensors...> dataset_;
  detail::Ref<Batcher> state_;
};

}  // namespace weft::datasets::inline WEFT_CONFIG
