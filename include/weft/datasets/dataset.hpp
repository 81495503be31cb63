// Datasets: numbered samples of one or more tensors, from memory, from a function, or from another dataset.
#pragma once

#include <array>
#include <tuple>

#include "weft/autodiff/no_grad.hpp"
#include "weft/datasets/permutation.hpp"
#include "weft/datasets/source.hpp"

namespace weft::detail::loading { inline namespace WEFT_CONFIG {

// The tensors are on `device`, and invalid after an error.
template <class... Tensors>
std::tuple<Tensors...> sample_of(const Ref<const Source>& source, Index index, const Cpu& device) {
  Part parts[sizeof...(Tensors)];
  if (!source->sample(index, device, parts)) return {};
  const auto take = [&]<std::size_t... Places>(std::index_sequence<Places...> /*places*/) {
    return std::tuple<Tensors...>{
        shaped<ShapeOf<Tensors>>(take_part<ElementOf<Tensors>>("Dataset", parts[Places], device))...};
  };
  return take(std::index_sequence_for<Tensors...>{});
}

}}  // namespace weft::detail::loading::WEFT_CONFIG

namespace weft::datasets { inline namespace WEFT_CONFIG {

/// A handle to numbered samples. `Tensors` are the types of one sample's tensors, which are on the CPU:
/// `Dataset<Tensor<Shape<1, 28, 28>>, Tensor<Shape<>, std::int64_t>>` has images and their labels.
template <class... Tensors>
class Dataset {
  static_assert(sizeof...(Tensors) > 0 && (detail::IsTensor<Tensors> && ...),
                "Dataset: a sample is one or more tensors");
  static_assert((std::is_same_v<detail::DeviceOf<Tensors>, Cpu> && ...),
                "Dataset: samples are on the CPU, and the loader moves each batch to its device");

 public:
  using Sample = std::tuple<Tensors...>;

  /// No samples.
  Dataset() = default;

  Index size() const { return state_ ? state_->size : 0; }

  /// A copy of one sample. Its random transforms are those of a loader with seed 0 in its first epoch.
  Sample operator[](Index index) const {
    if (index < 0 || index >= size()) {
      detail::fail(ErrorCode::out_of_range, "Dataset: there is no sample ", index, " among ", size());
      return {};
    }
    const NoGrad pause;
    const std::uint64_t key = derive_key(0, detail::loading::Purpose::sample, 0, static_cast<std::uint64_t>(index));
    const Cpu device({.seed = key, .threads = 1});
    const detail::loading::SampleScope scope(device, false);
    return detail::loading::sample_of<Tensors...>(state_, index, device);
  }

 private:
  friend struct detail::Access;
  explicit Dataset(detail::Ref<const detail::loading::Source> source) : state_(std::move(source)) {}

  detail::Ref<const detail::loading::Source> state_;
};

}}  // namespace weft::datasets::WEFT_CONFIG

namespace weft::detail::loading { inline namespace WEFT_CONFIG {

// The caller vouches for the types.
template <class Set>
Set dataset_of(const Source* source) {
  return Access::make<Set>(Ref<const Source>(source));
}

template <class S>
struct RowShape {
  static_assert(std::is_same_v<S, AnyShape>, "from_tensors: a tensor needs a first axis, along which its samples lie");
  using Type = AnyShape;
};
template <Index First, Index... Rest>
struct RowShape<Shape<First, Rest...>> {
  using Type = Shape<Rest...>;
};

// What a user's function returned, as a tuple of tensors.
template <class X>
auto as_tensors(const Cpu& device, X&& x) {
  using Plain = std::remove_cvref_t<X>;
  if constexpr (IsTensor<Plain>) {
    return std::tuple<Plain>(std::forward<X>(x));
  } else if constexpr (Number<Plain>) {
    using T = std::conditional_t<is_floating<Plain> || std::is_same_v<Plain, bool>, Plain, std::int64_t>;
    Any<T, Cpu> number = allocate_on<T>("Dataset", device, {});
    if (number.valid()) *data_of(number) = static_cast<T>(x);
    return std::tuple<Tensor<Shape<>, T>>(shaped<Shape<>>(std::move(number)));
  } else {
    static_assert(
        requires { std::tuple_size<Plain>::value; },
        "a sample is a tensor, a number, or a std::tuple or std::pair of them");
    const auto each = [&](auto&&... items) {
      return std::tuple_cat(as_tensors(device, std::forward<decltype(items)>(items))...);
    };
    return std::apply(each, std::forward<X>(x));
  }
}

template <class... Tensors>
bool all_valid(const std::tuple<Tensors...>& sample) {
  return std::apply([](const auto&... tensors) { return (tensors.valid() && ...); }, sample);
}

// Samples that `make(index, device)` gives as a tuple of tensors.
template <class Make, class Sample = std::invoke_result_t<const Make&, Index, const Cpu&>>
class Computed;

template <class Make, class... Tensors>
class Computed<Make, std::tuple<Tensors...>> final : public Source {
 public:
  using Set = datasets::Dataset<Tensors...>;

  Computed(Index samples, Make make) : Source(samples), make_(std::move(make)) {}

  bool sample(Index index, const Cpu& device, Part* parts) const override {
    const ErrorWatch watch;
    std::tuple<Tensors...> made = make_(index, device);
    if (watch.failed()) return false;
    if (!all_valid(made)) return fail(ErrorCode::invalid_argument, "Dataset: a tensor of sample ", index, " is unset");
    std::apply([&](auto&... tensors) { (((parts++)->own = handle_of(std::move(tensors))), ...); }, made);
    return true;
  }

 private:
  Make make_;
};

template <class Make>
auto computed(Index size, Make make) {
  return dataset_of<typename Computed<Make>::Set>(new Computed<Make>(size, std::move(make)));
}

template <class Set, class Choose>
Set selection(const Set& whole, Index size, Choose choose) {
  return dataset_of<Set>(new Selection<Choose>(Access::state(whole), size, std::move(choose)));
}

// One entry of a braced list of fractions or of counts.
struct Share {
  double value;

  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr Share(T number) : value(static_cast<double>(number)) {}
};

// Turns shares of `size` into counts, and hands out what fractions leave over as PyTorch does. False after an error.
inline bool count_shares(const Share* shares, Index* counts, Index parts, Index size) {
  double total = 0;
  bool whole = true;
  for (Index i = 0; i < parts; ++i) {
    const double share = shares[i].value;
    if (!(share >= 0)) return fail(ErrorCode::invalid_argument, "random_split: a length is ", share);
    whole = whole && share == static_cast<double>(convert<Index>(share));
    total += share;
  }
  const bool fractions = total > 1 - 1e-6 && total < 1 + 1e-6;
  if (!fractions && !(whole && total == static_cast<double>(size))) {
    return fail(ErrorCode::invalid_argument, "random_split: the lengths add up to ", total,
                ": give fractions that add up to 1, or counts that add up to ", size);
  }
  Index rest = size;
  for (Index i = 0; i < parts; ++i) {
    counts[i] = smaller(rest, static_cast<Index>(shares[i].value * static_cast<double>(fractions ? size : 1)));
    rest -= counts[i];
  }
  for (Index i = 0; rest > 0; i = (i + 1) % parts) {
    if (shares[i].value == 0) continue;
    ++counts[i];
    --rest;
  }
  return true;
}

}}  // namespace weft::detail::loading::WEFT_CONFIG

namespace weft::datasets { inline namespace WEFT_CONFIG {

/// Sample i is row i of each tensor: [n, 3] and [n] give n samples of [3] and []. Contiguous tensors on the CPU are
/// shared, so later writes to them show. Others are copied.
template <detail::IsTensor First, detail::IsTensor... Rest>
auto from_tensors(const First& first, const Rest&... rest) {
  using namespace detail;
  using Set = Dataset<Tensor<typename loading::RowShape<ShapeOf<First>>::Type, ElementOf<First>>,
                      Tensor<typename loading::RowShape<ShapeOf<Rest>>::Type, ElementOf<Rest>>...>;
  if (!usable("from_tensors", first, rest...)) return Set();
  auto* rows = new loading::Rows(first.rank() > 0 ? first.size(0) : 0);
  const Set set = loading::dataset_of<Set>(rows);
  const auto add = [&](const auto& x) -> bool {
    if (x.rank() == 0 || x.size(0) != rows->size) {
      return fail(ErrorCode::shape_mismatch, "from_tensors: ", first.shape(), " and ", x.shape(),
                  " must have first axes of one length");
    }
    return rows->add("from_tensors", erased(x), part(x.shape(), 1), 0, product(x.shape(), 1));
  };
  return (add(first) && ... && add(rest)) ? set : Set();
}

/// Sample i is `function(i)` or `function(i, device)`: a tensor, a number, or a std::tuple or std::pair of them.
/// Integers become int64. `device` is a `Cpu` whose random stream depends on the loader's seed, the epoch and the
/// sample alone, and it is the default device during the call. A loader's workers call the function at the same time.
template <class Function>
auto from_function(Index size, Function function) {
  if (size < 0) detail::fail(ErrorCode::invalid_argument, "from_function: the size is ", size);
  return detail::loading::computed(detail::larger<Index>(size, 0),
                                   [call = std::move(function)](Index index, const Cpu& device) {
                                     if constexpr (std::is_invocable_v<const Function&, Index, const Cpu&>) {
                                       return detail::loading::as_tensors(device, call(index, device));
                                     } else {
                                       return detail::loading::as_tensors(device, call(index));
                                     }
                                   });
}

/// Each sample is `function(tensors...)` of the same sample of `dataset`, worked out whenever it is asked for. The
/// tensors are copies on the device that `from_function` describes, so `randn_like` and random transforms repeat.
template <class... Tensors, class Function>
auto map(const Dataset<Tensors...>& dataset, Function function) {
  return detail::loading::computed(dataset.size(), [dataset, call = std::move(function)](Index index,
                                                                                         const Cpu& device) {
    auto sample = detail::loading::sample_of<Tensors...>(detail::Access::state(dataset), index, device);
    using Made = decltype(detail::loading::as_tensors(device, std::apply(call, sample)));
    return detail::loading::all_valid(sample) ? detail::loading::as_tensors(device, std::apply(call, sample)) : Made();
  });
}

/// `map` for the first tensor of each sample. The others stay as they are.
template <class First, class... Rest, class Function>
auto transform(const Dataset<First, Rest...>& dataset, Function function) {
  return datasets::map(dataset, [call = std::move(function)](First& first, Rest&... rest) {
    return std::make_tuple(call(first), std::move(rest)...);
  });
}

/// The samples from `first` up to but not including `last`.
template <class... Tensors>
Dataset<Tensors...> subset(const Dataset<Tensors...>& dataset, Index first, Index last) {
  if (first < 0 || first > last || last > dataset.size()) {
    detail::fail(ErrorCode::out_of_range, "subset: from ", first, " up to ", last, " is no range of ", dataset.size(),
                 " samples");
    return {};
  }
  return detail::loading::selection(dataset, last - first, [first](Index index) { return first + index; });
}

/// The samples that a braced list or a container of integers names, in its order. One may be named many times.
template <class... Tensors, detail::IntegerList List = std::initializer_list<Index>>
Dataset<Tensors...> subset(const Dataset<Tensors...>& dataset, const List& indices) {
  std::vector<detail::Integer> chosen;
  for (const auto index : indices) {
    if (const Index at = chosen.emplace_back(index).value; at < 0 || at >= dataset.size()) {
      detail::fail(ErrorCode::out_of_range, "subset: there is no sample ", index, " among ", dataset.size());
      return {};
    }
  }
  const auto size = static_cast<Index>(chosen.size());
  return detail::loading::selection(
      dataset, size, [list = std::move(chosen)](Index index) { return list[static_cast<std::size_t>(index)].value; });
}

/// Random parts with no sample in common: `auto [train, test] = random_split(all, {0.8, 0.2})`. The lengths are
/// fractions that add up to 1, or counts that add up to the size.
template <class... Tensors, std::size_t Count>
std::array<Dataset<Tensors...>, Count> random_split(const Dataset<Tensors...>& dataset,
                                                    const detail::loading::Share (&lengths)[Count],
                                                    std::uint64_t seed = 0) {
  std::array<Dataset<Tensors...>, Count> parts;
  Index counts[Count];
  if (!count_shares(lengths, counts, Count, dataset.size())) return parts;
  const detail::loading::Permutation order(dataset.size(), derive_key(seed, detail::loading::Purpose::split, 0));
  Index first = 0;
  for (std::size_t i = 0; i < Count; first += counts[i++]) {
    parts[i] =
        detail::loading::selection(dataset, counts[i], [order, first](Index index) { return order(first + index); });
  }
  return parts;
}

}}  // namespace weft::datasets::WEFT_CONFIG
