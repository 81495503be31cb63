// What `fit` does with a `DataParallel` among its extras.
#pragma once

#include "weft/distributed/data_parallel.hpp"
#include "weft/training/extras.hpp"

namespace weft::detail::inline WEFT_CONFIG {

template <class Parallel>
struct ManyRanks {
  Loop::Ranks ranks() const { return {parallel.group().rank(), parallel.group().size()}; }

  void sum(const char* topic, std::span<double> values) const {
    exchange_values("fit", topic, parallel.group(), values, Operation::sum);
  }

  void share_buffers() const { parallel.broadcast_buffers(); }

  Gradients backward(Tape& tape, const auto& loss, Index samples) const {
    return parallel.backward(tape, loss, static_cast<double>(samples));
  }

  Status save(const std::string& path, auto&... parts) const { return parallel.save_checkpoint(path, parts...); }
  Status load(const std::string& path, auto&... parts) const { return parallel.load_checkpoint(path, parts...); }

  Parallel& parallel;
};

template <class T, class D>
struct Extra<distributed::DataParallel<T, D>> {
  using Parallel = distributed::DataParallel<T, D>;

  static ManyRanks<Parallel> team(Parallel& parallel) { return {parallel}; }
  static auto parts(Parallel& /*parallel*/) { return std::tuple(); }
  static void notify(Parallel& /*parallel*/, const Notice& /*notice*/) {}
};

}  // namespace weft::detail::inline WEFT_CONFIG
