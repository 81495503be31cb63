// One model on every rank, each with its share of a batch.
#pragma once

#include "weft/autodiff/tape.hpp"
#include "weft/distributed/buckets.hpp"
#include "weft/distributed/collectives.hpp"
#include "weft/distributed/rank_streams.hpp"
#include "weft/io/weights.hpp"
#include "weft/nn/parameters.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The tensors of some models.
class Inventory {
 public:
  struct Item {
    Handle node;
    void (*broadcast)(const distributed::ProcessGroup& group, const Handle& node);
  };

  template <class Holder>
  explicit Inventory(const Holder& holder) {
    add_all(holder, "");
  }

  // Every rank gets the same error, which names the first tensor that differs from rank 0's.
  bool check_alike(const char* op, const distributed::ProcessGroup& group) const {
    std::string first = description_;
    if (errors_.failed() || !broadcast_text(op, group, first, 0)) return false;
    Status own;
    if (first != description_) {
      std::size_t line = 0;
      for (std::size_t i = 0; first[i] == description_[i]; ++i) line = first[i] == '\n' ? i + 1 : line;
      own = failure(ErrorCode::shape_mismatch, op, ": the ranks have different models: where rank 0 has ",
                    line_at(first, line), ", there is ", line_at(description_, line));
    }
    const Status status = first_failure(op, group, own);
    status.check();
    return status.ok();
  }

  std::vector<NamedParameter> parameters;
  std::vector<Item> parameter_items, buffer_items;

 private:
  static std::string line_at(const std::string& text, std::size_t start) {
    return start < text.size() ? text.substr(start, text.find('\n', start) - start) : "nothing more";
  }

  template <class X>
  void add_all(const X& holder, const std::string& prefix) {
    if constexpr (IsTensor<X>) {
      if (!handle_of(holder).is_absent())
        add<Wide<ElementOf<X>>>(prefix.substr(0, prefix.rfind('.')), erased(holder), true);
    } else if constexpr (IsBuilt<X>) {
      nn::for_each_parameter(holder, [&](std::string_view key, const auto& x) {
        add<Wide<ElementOf<X>>>(prefix + Text(key), erased(x), true);
      });
      nn::for_each_buffer(holder, [&](std::string_view key, const auto& x) {
        add<Wide<ElementOf<X>>>(prefix + Text(key), erased(x), false);
      });
    } else {
      int index = 0;
      const auto add_next = [&](const auto& part) { add_all(part, prefix + std::to_string(index++) + "."); };
      if constexpr (IsTuple<X>) {
        std::apply([&](const auto&... parts) { (add_next(parts), ...); }, holder);
      } else {
        for (const auto& part : holder) add_next(part);
      }
    }
  }

  template <class W, class T, class D>
  WEFT_NOINLINE void add(const std::string& key, const Any<T, D>& x, bool is_parameter) {
    if (const Quantized* quantized = quantized_of(node_of(x)))
      return add<W>(key, from_handle<std::int32_t, D>(Handle::share(&quantized->blocks())), true);
    if (!seen_.insert("DataParallel", handle_of(x))) return;
    append(description_,
           {node_of(x)->frozen ? "the frozen \"" : "\"", key, "\" ", x.shape(), " of ", dtype_name<T>(), "\n"});
    if (is_parameter) parameters.push_back({key, handle_of(x), precision_of<T, W, D>()});
    (is_parameter ? parameter_items : buffer_items)
        .push_back({handle_of(x), [](const distributed::ProcessGroup& group, const Handle& node) {
                      broadcast_any(group, from_handle<T, D>(node), 0);
                    }});
  }

  NodeSet seen_;
  ErrorWatch errors_;
  std::string description_;  // a line for each tensor
};

// Each rank has checked its file against its parts, and has changed nothing yet.
inline Status agree_to_load(const char* op, const distributed::ProcessGroup& group, const files::Catalog& catalog) {
  std::uint32_t checksum = 0;
  const auto read = [&] { catalog.read(*catalog.find(files::checksum_key), 0, files::room_at(&checksum, 4)); };
  if (Status status = first_failure(op, group, files::guarded({}, read)); !status.ok()) return status;
  std::uint32_t first[] = {checksum};
  if (!exchange_values<std::uint32_t>(op, "checksum", group, first, Operation::broadcast)) return take_error();
  return first_failure(op, group,
                       first[0] == checksum ? Status() : failure(ErrorCode::io, op, ": this is not rank 0's file"));
}

// Loads on every rank or on none.
WEFT_NOINLINE inline Status read_checkpoint_together(const distributed::ProcessGroup& group, const std::string& path,
                                                     std::span<files::PartName> names,
                                                     files::Callback<void(files::Loading&)> walk) {
  const char* op = "load_checkpoint";
  Status agreed;
  const Status own = files::read_checkpoint(path, names, [&](files::Loading& pass) {
    if (pass.is_writing()) agreed = files::guarded({}, [&] { agree_to_load(op, group, pass.catalog).check(); });
    if (agreed.ok()) walk(pass);
  });
  // A rank that did not get as far as writing meets the others' `agree_to_load` here.
  return agreed.ok() ? first_failure(op, group, own) : agreed;
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::distributed { inline namespace WEFT_CONFIG {

struct DataParallelOptions {
  /// Gradients are sent in buckets of up to this size, the first of up to 1 MiB. A larger gradient goes alone.
  Index bucket_bytes = 25 << 20;
};

/// Keeps a model the same on every rank of a group. Give it to `training::fit` after the options, or take a
/// hand-written loop's gradients from it. Every rank must make each call.
template <class T = float, class D = Cpu>
class DataParallel {
 public:
  /// Checks that the ranks' models are alike, and gives all of them rank 0's parameters and buffers. `model` is
  /// whatever an optimizer takes, and this keeps handles to its tensors.
  template <detail::HoldsTensors Holder>
  DataParallel(const ProcessGroup& group, const Holder& model, const DataParallelOptions& options = {})
      : group_(group), inventory_(model), buckets_(group, inventory_.parameters, options.bucket_bytes) {
    static_assert(detail::is_floating<T> && detail::holds_only<Holder, T, D>(),
                  "DataParallel: the parameters must have one floating-point element type, and one kind of device");
    if (options.bucket_bytes < 1) {
      detail::fail(ErrorCode::invalid_argument, op, ": bucket_bytes is ", options.bucket_bytes,
                   ", and must be above 0");
    } else if (inventory_.check_alike(op, group)) {
      is_ready_ = broadcast_all(inventory_.parameter_items) && broadcast_all(inventory_.buffer_items);
    }
  }

  const ProcessGroup& group() const { return group_; }

  /// `tape.backward(loss)`, with the model's gradients averaged over the ranks while the pass runs. Each rank counts
  /// by its `weight`: for a mean loss, the number of samples that it has, which may be 0.
  template <detail::IsTensor Y>
  Gradients backward(Tape& tape, const Y& loss, double weight = 1) {
    Gradients gradients;
    if (begin(gradients, weight)) {
      const detail::ObservedPass scope(detail::Access::state(tape), buckets_);
      gradients = tape.backward(loss);
      buckets_.end(detail::Access::state(gradients));
    }
    return gradients;
  }

  /// Likewise for gradients that are already there, such as the sum of several passes that exchanged nothing.
  void average(Gradients& gradients, double weight = 1) {
    detail::GradientTable& table = detail::Access::state(gradients);
    if (table.overflowed) {  // only the ranks that overflowed would skip the step
      table.failed = true;
      detail::fail(ErrorCode::autodiff, op, ": average the gradients before a GradScaler unscales them");
    } else if (begin(gradients, weight)) {
      buckets_.end(table);
    }
  }

  /// Gives every rank the buffers of rank 0, such as running statistics, which each rank updates from its own data.
  void broadcast_buffers() { broadcast_all(inventory_.buffer_items); }

  /// `io::save_checkpoint` on rank 0, after `broadcast_buffers`. Every rank gets its status. The file has each rank's
  /// own random stream for each device among the parts, and its own seed for each loader that is not sharded.
  template <class... Parts>
  Status save_checkpoint(const std::string& path, const Parts&... parts) {
    detail::RankStreams streams(group_, parts...);
    if (!broadcast_all(inventory_.buffer_items) || !streams.gather()) return take_error();
    const Status own = group_.rank() == 0 ? io::save_checkpoint(path, parts..., streams) : Status();
    return detail::first_failure("save_checkpoint", group_, own);
  }

  /// `io::load_checkpoint` on every rank, which all must see the file. It may be from any number of ranks, or from a
  /// program with none; a rank that it has no random stream for keeps its own. If one rank fails, all get its
  /// status, and none has changed.
  template <class... Parts>
  Status load_checkpoint(const std::string& path, Parts&&... parts) {
    detail::RankStreams streams(group_, parts...);
    detail::files::PartName names[] = {detail::files::name_of(parts)...};
    Status status = detail::read_checkpoint_together(group_, path, names, [&](detail::files::Loading& pass) {
      detail::files::walk_parts(pass, names, parts...);
      streams.read(pass);
    });
    if (status.ok() && group_.rank() > 0) streams.restore(parts...);
    return status;
  }

 private:
  static constexpr const char* op = "DataParallel";

  bool begin(Gradients& gradients, double weight) {
    const bool begun = is_ready_
                           ? buckets_.begin(weight)
                           : static_cast<bool>(detail::fail(ErrorCode::invalid_argument, op, ": it could not be made"));
    if (!begun) detail::Access::state(gradients).failed = true;
    return begun;
  }

  bool broadcast_all(const std::vector<detail::Inventory::Item>& items) const {
    const NoGrad pause;
    const detail::ErrorWatch errors;
    for (const auto& item : items) {
      if (!errors.failed()) item.broadcast(group_, item.node);
    }
    return !errors.failed();
  }

  ProcessGroup group_;
  detail::Inventory inventory_;
  detail::Buckets<T, D> buckets_;
  bool is_ready_ = false;
};

template <detail::HoldsTensors Holder>
DataParallel(const ProcessGroup&, const Holder&, const DataParallelOptions& = {})
    -> DataParallel<detail::ElementOf<detail::FirstHolder<Holder>>, detail::DeviceOf<detail::FirstHolder<Holder>>>;

}}  // namespace weft::distributed::WEFT_CONFIG
