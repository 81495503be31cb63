// What `fit` does with a `DataParallel` among its extras.
#pragma once

#include "weft/distributed/data_parallel.hpp"
#include "weft/training/extras.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class Parallel>
struct ManyRanks {
  Loop<>::Ranks ranks() const { return {parallel.group().rank(), parallel.group().size()}; }

  void sum(const char* topic, std::span<double> values) const {
    exchange_values("fit", topic, parallel.group(), values, Operation::sum);
  }

  void sum(const IsTensor auto& x) const { exchange_tensor("fit", "guard", parallel.group(), x, Operation::sum); }

  void take_first(std::span<std::uint64_t> words) const {
    exchange_values("fit", "loader", parallel.group(), words, Operation::broadcast);
  }

  // Gives every rank the words of all, in the ranks' order.
  void join(std::vector<std::uint64_t>& words) const {
    const auto own = static_cast<std::size_t>(ranks().own);
    std::vector<std::uint64_t> ends(static_cast<std::size_t>(ranks().size));
    for (std::size_t rank = own; rank < ends.size(); ++rank) ends[rank] = words.size();
    if (!exchange_values<std::uint64_t>("fit", "sizes", parallel.group(), ends, Operation::sum)) return;
    words.insert(words.begin(), static_cast<std::size_t>(ends[own]) - words.size(), 0);
    words.resize(static_cast<std::size_t>(ends.back()));
    exchange_values<std::uint64_t>("fit", "streams", parallel.group(), words, Operation::sum);
  }

  Status first_failure(const Status& own) const { return detail::first_failure("fit", parallel.group(), own); }

  // By each parameter's sum of magnitudes, and not by its bits, since the ranks' instruction sets may differ.
  Status compare(const auto& model) const {
    constexpr double tolerance = 1e-5;
    std::vector<std::string> keys;
    std::vector<double> own;
    nn::for_each_parameter(model, [&]<class X>(std::string_view key, const X& parameter) {
      if (quantized_of(node_of(parameter)) != nullptr) return;
      keys.emplace_back(key);
      own.push_back(weft::sum(abs(cast<Wide<ElementOf<X>>>(erased(parameter)))).item());
    });
    std::vector<double> first = own;
    if (!exchange_values<double>("fit", "parameters", parallel.group(), first, Operation::broadcast))
      return take_error();
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (own[i] == first[i] || WEFT_LIBC(fabs)(own[i] - first[i]) <= tolerance * first[i]) continue;
      return failure(ErrorCode::communication, "fit: the parameter \"", keys[i], "\" has drifted from rank 0's: ",
                     "the DataParallel must hold it, and all ranks need the same options and learning rates");
    }
    return {};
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

}}  // namespace weft::detail::WEFT_CONFIG
