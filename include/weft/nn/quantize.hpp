// A model's weights in blocks of 8 or 4 bits.
#pragma once

#include "weft/nn/key_patterns.hpp"
#include "weft/nn/quantized_weight.hpp"
#include "weft/nn/state.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct QuantizeOptions {
  int bits = 8;                                ///< or 4
  detail::Several<detail::OptionText> skip{};  ///< patterns of keys, as in `io::LoadOptions`, that stay as they are
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

// Which of a model's weights are quantized, and how. A layer's description offers its weights in `weft_offer`.
template <class D>
class QuantizationPlan : public Visitor {
 public:
  template <IsBuilt Model>
  QuantizationPlan(const char* its_op, const Model& model, const QuantizeOptions& options)
      : Visitor{its_op}, options_(options) {
    if (!check_option(op, "bits", options.bits, options.bits == 8 || options.bits == 4, "8 or 4")) return;
    for (const OptionText& pattern : options.skip) {
      if (!skip(pattern, [&](const NodeVisitor& visitor) { visit_nodes(model, visitor); })) return;
    }
    visit_modules(*this, nullptr, model);
    if (!has_layers_)
      fail(ErrorCode::invalid_argument, op, ": the model has no linear, convolution, recurrent or embedding layer");
  }

  explicit operator bool() const { return !errors_.failed(); }

  // Null for a tensor that stays as it is.
  const Quantized* find(const Handle& node) const {
    const Index at = chosen_.find(node);
    return at >= 0 ? &forms_[at] : nullptr;
  }

  bool is_adapter(const Handle& node) const { return adapters_.find(node) >= 0; }

  template <class Twin>
  void module(const Path* /*path*/, const Twin& each) {
    using Description = typename Twin::WeftDescription;
    if constexpr (requires { Description::weft_offer(each, *this); }) Description::weft_offer(each, *this);
  }

  void add_matrix(const auto& weight, bool is_transposed = false) { add<Layer::linear>(weight, is_transposed); }
  void add_filters(const auto& weight) { add<Layer::convolution>(weight); }
  void add_cell(const auto&... weights) { (add<Layer::recurrent>(weights), ...); }
  void add_adapter(const auto& weight) {
    if (weight.valid()) adapters_.insert(op, handle_of(weight));
  }

 private:
  // A pattern that names nothing is a slip, which would otherwise quantize the very weight that was to be spared.
  bool skip(std::string_view pattern, const auto& walk) {
    count_wildcards(pattern);
    bool is_used = false;
    if (!*this) return false;
    walk([&](const Path* path, Role /*role*/, const Handle& node) {
      if (Match found; !match(pattern, key_of(path), found)) return;
      skipped_.insert(op, node);
      is_used = true;
    });
    return is_used || fail(ErrorCode::invalid_argument, op, ": no key of the model starts with \"", pattern, "\"");
  }

  template <Layer Kind, IsTensor X>
  void add(const X& weight, bool is_transposed = false) {
    add(handle_of(weight), sizeof(ElementOf<X>), quantized_ops<Kind, D>(), is_transposed);
  }

  WEFT_NOINLINE void add(const Handle& node, Index element_size, const QuantizedOps& ops, bool is_transposed) {
    has_layers_ = true;
    if (!node || node->layout.count() == 0 || skipped_.find(node) >= 0) return;
    const Index rows = node->layout.extents[is_transposed ? 1 : 0];
    const kernels::BlockShape shape{rows, node->layout.count() / rows, options_.bits};
    if (4 * shape.words() >= element_size * node->layout.count()) return;
    if (const Index at = chosen_.find(node); at >= 0) {
      if (ops.recur != nullptr) forms_[at].ops = &ops;
    } else if (forms_.make_room(op, node->device) && chosen_.insert(op, node)) {
      forms_.push({{}, &ops, shape, is_transposed});
    }
  }

  const QuantizeOptions& options_;
  ErrorWatch errors_;
  NodeSet skipped_, adapters_, chosen_;
  List<Quantized> forms_;
  bool has_layers_ = false;
};

// Makes a twin's fields from another twin's, as a plan says.
template <class D>
struct Quantizer : Copier<D> {
  using Copier<D>::op;
  const QuantizationPlan<D>& plan;

  template <class T, class S>
  Handle tensor(const Tensor<S, T, D>& source, Role role) {
    const Handle& given = handle_of(source);
    if (const Quantized* form = plan.find(given); form != nullptr && this->sources.find(given) < 0)
      return this->remember(given, quantized<T>(given, *form));
    Handle node = this->template copy<T, T, D>(given);
    if (node && role == Role::parameter && !plan.is_adapter(given)) node->frozen = true, node->trainable = false;
    return node;
  }

  template <class T>
  WEFT_NOINLINE Handle quantized(const Handle& source, const Quantized& form) const {
    if (const Quantized* before = quantized_of(source.get())) {
      if (before->shape.bits == form.shape.bits) return before->ops->copy(op, *source, source->device);
      return fail(ErrorCode::invalid_argument, op, ": the weight ", source->layout.extents, " has ", before->shape.bits,
                  " bits already: start from the plain model");
    }
    const Any<T, D> whole = from_handle<T, D>(source);
    const Any<T, D> matrix = form.is_transposed ? transpose(whole, 0, 1) : whole;
    Handle node = allocate_quantized(op, source->device, *source, form);
    for (const bool measures : {true, false}) {
      if (measures && !form.shape.has_columns()) continue;
      for (Index first = 0, step = form.shape.panel_rows(); node && first < form.shape.rows; first += step) {
        const Any<T, D> panel = raw_window(op, matrix, {0, first, smaller(step, form.shape.rows - first)});
        const Handle rows = panel.valid() ? copied_node<float, T, D>(op, *node_of(panel), {}) : Handle();
        if (!rows || !fill_blocks<D>(op, *node, *rows, first, measures)) return {};
      }
    }
    return node;
  }
};

template <class D>
struct Dequantizer : Copier<D> {
  template <class T, class S>
  Handle tensor(const Tensor<S, T, D>& source, Role /*role*/) {
    const Handle& given = handle_of(source);
    const Quantized* quantized = quantized_of(given.get());
    if (quantized == nullptr || this->sources.find(given) >= 0) return this->template copy<T, T, D>(given);
    const Handle values = quantized->ops->rows(this->op, *given, Handle::absent());
    Handle node = allocate_field(this->op, given->device, given->layout.extents, sizeof(T), recipe_of(*given), false);
    if (!values || !node || !copy_node<T, float, D>(this->op, *node, *values)) return {};
    node->frozen = true;
    return this->remember(given, std::move(node));
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// A copy of the model, of the same type, whose linear, convolution, recurrent and embedding layers keep their weights
/// in blocks of 32 with a scale each. A weight that would not become smaller stays as it is. All parameters are frozen
/// but the adapters of `nn::LoRA`, and gradients still pass through to the inputs.
template <detail::IsBuilt Model>
Model quantize(const Model& model, const QuantizeOptions& options = {}) {
  using D = detail::DeviceOf<Model>;
  const NoGrad pause;
  const detail::QuantizationPlan<D> plan("quantize", model, options);
  if (!plan) return {};
  detail::Quantizer<D> maker{{"quantize", nullptr}, plan};
  return detail::Field<typename Model::WeftDescription>::template make<detail::ElementOf<Model>, D>(model, maker);
}

/// The values that a quantized weight stands for, as a new tensor. Any other tensor comes back as it is.
template <class S, class T, class D>
Tensor<S, T, D> dequantize(const Tensor<S, T, D>& weight) {
  const detail::Quantized* quantized = detail::quantized_of(detail::node_of(weight));
  if (quantized == nullptr) return weight;
  return detail::shaped<S>(detail::from_quantized<T, D>(
      quantized->ops->rows("dequantize", *detail::node_of(weight), detail::Handle::absent())));
}

/// A copy of the model with plain weights in place of the quantized ones. They are still frozen.
template <detail::IsBuilt Model>
Model dequantize(const Model& model) {
  detail::Dequantizer<detail::DeviceOf<Model>> maker{{"dequantize", nullptr}};
  return detail::Field<typename Model::WeftDescription>::template make<detail::ElementOf<Model>,
                                                                       detail::DeviceOf<Model>>(model, maker);
}

}}  // namespace weft::WEFT_CONFIG
