// A model or a function with examples of its inputs, as the compiled code that traces it sees them.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "weft/capture/values.hpp"
#include "weft/io/bytes.hpp"
#include "weft/onnx/home.hpp"
#include "weft/profile/module_names.hpp"

namespace weft::detail::tracing { inline namespace WEFT_CONFIG {

// A tensor with none of its type left.
struct Untyped {
  Handle node{};
  DType type = DType::none;
};

struct Example : Untyped {
  unsigned dyn_axes;  // a bit for each that is dyn in its type
};

// The keys of a model's tensors and modules.
struct Names {
  Names() = default;

  template <HoldsTensors Holder>
  Names(const Holder& holder) {
    visit_nodes(holder,
                [&](const Path* path, Role /*role*/, const Handle& node) { tensors.emplace_back(node, key_of(path)); });
    if constexpr (IsBuilt<Holder>) modules.add(holder, nullptr);
  }

  std::vector<std::pair<Handle, std::string>> tensors;
  ModuleNames modules;
};

struct Subject {
  std::vector<Example> examples;
  const Names& names;

  // Calls the function with these in place of the examples, and gives the tensors of its result.
  files::Callback<std::vector<Untyped>(const std::vector<Handle>&)> call{};
};

// Calls `action(handle, type, dyn_axes)` for each tensor in `value` that holds something.
template <class X, class Action>
void for_each_held(X& value, const Action& action) {
  const auto meet = [&]<class Held>(Held& x) {
    if (!x.valid()) return;
    if constexpr (is_any_tensor<std::remove_const_t<Held>>) {
      action(Access::state(x).node, Access::state(x).type, ~0U);
    } else {
      unsigned dyn_axes = ~0U;
      for (int axis = 0; axis < ShapeOf<Held>::rank; ++axis)
        dyn_axes -= extents_of<ShapeOf<Held>>[axis] != dyn ? 1U << axis : 0;
      action(handle_of(x), dtype_of<ElementOf<Held>>, dyn_axes);
    }
  };
  capturing::for_each_part(value, meet, [](std::uint64_t /*bits*/) {});
}

// Returns `use(subject)`.
template <class Function, class... Arguments>
auto with_subject(const Names& names, const auto& use, Function& function, const Arguments&... arguments) {
  const std::tuple<Arguments...> given(arguments...);
  const auto call = [&](const std::vector<Handle>& inputs) {
    std::tuple<Arguments...> own = given;
    auto next = inputs.begin();
    for_each_held(own, [&](Handle& node, DType /*type*/, unsigned /*dyn_axes*/) { node = *next++; });
    const auto value = std::apply(function, own);
    std::vector<Untyped> results;
    for_each_held(value,
                  [&](const Handle& node, DType type, unsigned /*dyn_axes*/) { results.push_back({node, type}); });
    return results;
  };
  Subject subject{{}, names, call};
  for_each_held(given, [&](const Handle& node, DType type, unsigned dyn_axes) {
    subject.examples.push_back({{node, type}, dyn_axes});
  });
  return use(subject);
}

}}  // namespace weft::detail::tracing::WEFT_CONFIG
