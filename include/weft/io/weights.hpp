// Saves and loads tensors and models under PyTorch's keys: safetensors, sharded or not, and NumPy's formats.
#pragma once

#include "weft/io/visitor.hpp"
#include "weft/io/writers.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

template <class = void>
WEFT_NOINLINE Status save_weights(const io::Destination& to, const io::SaveOptions& options, bool is_bare,
                                  Callback<void(Saving&)> walk) {
  return guarded(to.weft_path, [&] {
    const KeyRules rules{options.prefix, options.rename, options.transpose, options.skip};
    const auto slots = [&](Saving::Take take) {
      Saving pass{{.rules = rules}, take};
      if (is_bare && options.prefix.empty()) append(pass.key, {bare_key});
      walk(pass);
    };
    if (rules.check()) write_weights(to, slots, options);
  });
}

// The catalog of `pass` is open. A bare tensor is the one under `key` or the prefix or, with neither, the only one.
template <class = void>
WEFT_NOINLINE void load_opened(Loading& pass, const io::LoadOptions& options, bool is_bare, std::string_view key,
                               Callback<void(Loading&)> walk) {
  const KeyRules rules{options.prefix, options.rename, options.transpose, options.skip};
  if (!rules.check()) return;
  pass.rules = rules;
  pass.strict = options.strict;
  pass.converts_tensors = pass.converts_tensors || options.convert_dtype;
#ifndef WEFT_FREESTANDING
  pass.report = options.report;
#endif
  append(pass.key, {key});
  if (is_bare && key.empty() && options.prefix.empty()) {
    Index count = 0;
    pass.catalog.for_each([&](const Entry& entry) {
      if (std::string_view(entry.name) != checksum_key && count++ == 0) pass.key = entry.name;
    });
    if (count != 1) fail(ErrorCode::invalid_argument, "it has ", count, " tensors: give the key of the one to load");
  }
  if (!failing()) pass.run([&] { walk(pass); }, [&](std::string_view name) { return !is_bare && rules.claims(name); });
}

template <class = void>
WEFT_NOINLINE Status load_weights(const io::Source& from, const io::LoadOptions& options, bool is_bare,
                                  std::string_view key, Callback<void(Loading&)> walk) {
  return guarded(from.weft_path, [&] {
#ifndef WEFT_FREESTANDING
    if (options.report != nullptr) *options.report = {};
#endif
    Loading pass;
    if (pass.catalog.open(from)) load_opened(pass, options, is_bare, key, walk);
  });
}

template <class X>
concept IsBare = IsTensor<X> || is_any_tensor<X> || IsScalar<X> || IsArray<X>;

template <class X>
concept TakesAnyTensors = IsMap<X> && is_any_tensor<typename X::mapped_type>;

// Fills an empty map with all the tensors that the options ask for.
template <TakesAnyTensors Map>
Status load_all(const io::Source& from, Map& map, const io::LoadOptions& options) {
  if (options.rename.begin() != options.rename.end()) {
    return failure(ErrorCode::invalid_argument, "load: `rename` maps keys that the program has, and the map is empty");
  }
  Map all;
  bool is_listed = false;
  const Status status = load_weights(from, options, false, "", [&](Loading& pass) {
    const KeyRules rules{options.prefix, options.rename, options.transpose, options.skip};
    const auto list = [&](const Entry& entry) {
      std::string_view key = entry.name;
      if (key != checksum_key && rules.claims(key) && take_segments(key, rules.prefix))
        all[typename Map::key_type(key)];
    };
    if (!std::exchange(is_listed, true)) pass.catalog.for_each(list);
    if (all.empty() && !rules.prefix.empty())
      fail(ErrorCode::bad_format, "it has no key under ", in_quotes(rules.prefix));
    StateVisitor(pass).weft_visit(all);
  });
  if (status.ok()) map = std::move(all);
  return status;
}

WEFT_PRECOMPILE_FILES(Status save_weights(const io::Destination&, const io::SaveOptions&, bool,
                                          Callback<void(Saving&)>))
WEFT_PRECOMPILE_FILES(void load_opened(Loading&, const io::LoadOptions&, bool, std::string_view,
                                       Callback<void(Loading&)>))
WEFT_PRECOMPILE_FILES(Status load_weights(const io::Source&, const io::LoadOptions&, bool, std::string_view,
                                          Callback<void(Loading&)>))

}}  // namespace weft::detail::files::WEFT_CONFIG

namespace weft::io { inline namespace WEFT_CONFIG {

/// Saves a model, a tensor, a map from names to those, or a tuple of `named` ones. A path that ends in .npy, .npz or
/// .index.json names its format, that of any other known format is refused, and all else is safetensors. A tied weight
/// is saved under each of its names.
template <class X>
Status save(const Destination& to, const X& weights, const SaveOptions& options = {}) {
  return detail::files::save_weights(to, options, detail::files::IsBare<X>, [&](detail::files::Saving& pass) {
    detail::files::StateVisitor(pass).weft_visit(weights);
  });
}

/// Loads what `save` takes, in place, from any of its formats. A tensor that is unset takes the file's shape, and
/// an empty map from names to `AnyTensor` takes all that the file holds. If it fails, the message lists the keys at
/// fault, and nothing has changed.
template <class X>
Status load(const Source& from, X&& weights, const LoadOptions& options = {}) {
  if constexpr (detail::files::TakesAnyTensors<std::remove_reference_t<X>>) {
    if (weights.empty()) return detail::files::load_all(from, weights, options);
  }
  constexpr bool is_bare = detail::files::IsBare<std::remove_cvref_t<X>>;
  return detail::files::load_weights(from, options, is_bare, "", [&](detail::files::Loading& pass) {
    detail::files::StateVisitor(pass).weft_visit(weights);
  });
}

/// A new tensor on `device`: the one under `key`, or the file's only one.
template <class T = float, detail::Device D>
Result<Tensor<AnyShape, T, D>> load_tensor(const D& device, const Source& from, std::string_view key = "",
                                           const LoadOptions& options = {}) {
  Tensor<AnyShape, T, D> x;
  Status status = detail::files::load_weights(from, options, true, key, [&](detail::files::Loading& pass) {
    pass.device = detail::state_of(device);
    detail::files::StateVisitor(pass).weft_visit(x);
  });
  if (!status.ok()) return status;
  return x;
}

#ifndef WEFT_FREESTANDING

/// One tensor of a file.
struct TensorInfo {
  std::string key;
  std::string dtype;  ///< PyTorch's name: "float32", "int64", "bool"; or "str", "object" and so on in a .npz
  Extents shape;
};

/// What a file holds, in its own order.
struct Contents {
  std::vector<TensorInfo> tensors;
  std::vector<std::pair<std::string, std::string>> metadata;
};

/// Lists a file's tensors, and reads only its header.
template <class = void>
Result<Contents> inspect(const Source& from) {
  Contents contents;
  const Status status = detail::files::guarded(from.weft_path, [&] {
    detail::files::Catalog catalog;
    if (!catalog.open(from)) return;
    for (const auto& entry : catalog.entries) contents.tensors.push_back({entry.name, entry.type->name, entry.shape});
    for (const auto& [name, value] : catalog.metadata) contents.metadata.emplace_back(name, value);
  });
  if (!status.ok()) return status;
  return contents;
}

WEFT_PRECOMPILE_FILES(Result<Contents> inspect(const Source&))

#endif

}}  // namespace weft::io::WEFT_CONFIG
