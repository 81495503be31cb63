#include "onnx/site.hpp"

namespace weft::detail::onnx {
namespace {

constexpr const char* cannot_follow =
    "one of its options depends on a free axis in a way that cannot be followed: fix that axis with the option `axes`";

const Forms& all_forms() {
  static const Forms forms = [] {
    Forms all;
    for (const auto add : {add_elementwise_forms, add_shape_forms, add_reduction_forms, add_layer_forms,
                           add_image_forms, add_numeric_forms})
      add(all);
    return all;
  }();
  return forms;
}

}  // namespace

void Site::refuse(std::string_view cause) const {
  throw Error(failure(ErrorCode::unsupported, op_.place.describe(names_), ": ", cause));
}

Size Site::size(const Index& field) const {
  const std::optional<Size> found = try_size(field);
  if (!found) refuse(cannot_follow);
  return *found;
}

Sizes Site::sizes(const Extents& field) const {
  Sizes all;
  for (const Index& each : field) all.push_back(size(each));
  return all;
}

Quantity Site::quantity(const void* field, DType type, bool exactly) const {
  const std::optional<Quantity> found = claims_.follow(option(field, type), exactly);
  if (!found) refuse(cannot_follow);
  return *found;
}

std::int64_t Site::fixed(const Size& size, const char* what) const {
  const std::optional<std::int64_t> known = size.constant();
  if (!known)
    refuse(std::string("ONNX cannot let ") + what + " depend on a free axis: fix that axis with the option `axes`");
  return *known;
}

void lower(Builder& builder, const tracing::Graph& graph, tracing::Claims& claims, const tracing::Names& names) {
  for (Index value = 0; value < std::ssize(graph.values); ++value) {
    if (builder.values[static_cast<std::size_t>(value)]) claims.offer(value);
  }
  for (std::size_t at = 0; at < graph.ops.size(); ++at) {
    const tracing::Op& op = graph.ops[at];
    Site site(builder, graph, claims, names, at);
    const auto form = all_forms().find(op.name);
    if (form == all_forms().end()) site.refuse("the op has no ONNX form");
    builder.scope = names.modules.key(op.place.module);
    const Term first = form->second(site);
    for (std::size_t i = 0; i < op.results.size(); ++i) {
      builder.values[static_cast<std::size_t>(op.results[i])] =
          cast(i == 0 ? first : site.more_results[i - 1], site.result_type());
      claims.offer(op.results[i]);
    }
  }
}

}  // namespace weft::detail::onnx
