// A function, with examples of its inputs that can be cut to any length.
#pragma once

#include "weft/capture/graph.hpp"
#include "weft/capture/values.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// An example of an input at its longest.
template <class X>
struct UpTo {
  X longest;
  Index axis;
  Index shortest;
};

template <class X>
inline constexpr bool is_example = is_tensor<X>;
template <class X>
inline constexpr bool is_example<UpTo<X>> = true;

template <class X>
struct ExampleTensor {
  using Type = X;
};
template <class X>
struct ExampleTensor<UpTo<X>> {
  using Type = X;
};

struct Example {
  Handle tensor;  // a copy that nothing else holds
  int axis;       // that varies, or -1
  DType type;
  bool (*copy)(const char* op, const Node& to, const Node& from);

  std::size_t element_size() const { return static_cast<std::size_t>(element_type(type).bytes()); }

  Extents extents(Index length) const {
    return axis < 0 ? tensor->layout.extents : replaced(tensor->layout.extents, axis, length);
  }

  // Row-major. Invalid after an error.
  Handle make(Index length, bool with_values) const {
    Handle made = allocate_node(op, tensor->device, extents(length), {}, element_size());
    if (!made || !with_values) return made;
    const Handle start = view_node(op, *tensor, {extents(length), tensor->layout.strides}, 0);
    return start && copy(op, *made, *start) ? made : Handle();
  }

  static constexpr const char* op = "prepare";
};

class Rehearsal {
 public:
  Row<Example> examples;
  Row<DType> result_types;
  Index longest = -1;  // until an input varies
  Index shortest = 1;

  Rehearsal() = default;
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  virtual ~Rehearsal() = default;

  // False after an error.
  template <class S, class T, class D>
  bool add(const Tensor<S, T, D>& x, int axis = -1) {
    static_assert(std::is_same_v<D, Cpu>, "prepare: real-time use is on the Cpu; on a GPU, use capture");
    if (!usable(op, x)) return false;
    examples.push_back({copied_node<T, T, D>(op, *node_of(x), {}), axis, dtype_of<T>, copy_node<T, T, D>});
    return static_cast<bool>(examples.back().tensor);
  }

  template <class X>
  bool add(const UpTo<X>& x) {
    if (!usable(op, x.longest)) return false;
    const Extents& extents = x.longest.shape();
    const int axis = wrap_axis(x.axis, extents.size());
    if (axis < 0) return fail(ErrorCode::out_of_range, "up_to: ", extents, " has no axis ", x.axis);
    if (!std::is_same_v<ShapeOf<X>, AnyShape> && extents_of<ShapeOf<X>>[axis] != dyn) {
      return fail(ErrorCode::shape_mismatch, "up_to: axis ", axis, " of ", extents,
                  " must be dyn in the tensor's type");
    }
    if (x.shortest < 1 || x.shortest > extents[axis] || product(extents) == 0) {
      return fail(ErrorCode::invalid_argument, "up_to: ", extents, " must not be empty, and the shortest length, ",
                  x.shortest, ", must be from 1 to its extent along axis ", axis);
    }
    if (longest >= 0 && longest != extents[axis]) {
      return fail(ErrorCode::shape_mismatch, "prepare: inputs that vary have one length, and these go up to ", longest,
                  " and ", extents[axis]);
    }
    longest = extents[axis];
    shortest = larger(shortest, x.shortest);
    return add(x.longest, axis);
  }

  // Calls the function, and `add_result` for each tensor that it returns.
  virtual void call(const Row<Handle>& inputs) = 0;

  static void add_port(const Node& node, std::size_t element_size, bool is_input) {
    note_elements(node, element_size);
    const Port port{static_cast<std::byte*>(node.data), node.layout.count() * static_cast<Index>(element_size),
                    is_input ? 1 : 0};
    kernels::Context context{};
    run_observed({&kernel_type<Port>, Port::run, op, &port, node.device}, context);
  }

 protected:
  static constexpr const char* op = "prepare";

  template <class S, class T, class D>
  void add_result(const Tensor<S, T, D>& result) {
    static_assert(std::is_same_v<D, Cpu>, "prepare: real-time use is on the Cpu; on a GPU, use capture");
    if (handle_of(result).is_absent() || !usable(op, result)) return;
    const Any<T, D> dense = row_major(op, erased(result));
    if (dense.valid()) add_port(*node_of(dense), sizeof(T), false);
    result_types.push_back(dtype_of<T>);
  }
};

template <class Function, class... Inputs>
class RehearsalOf final : public Rehearsal {
 public:
  explicit RehearsalOf(Function function) : function_(std::move(function)) {}

 private:
  void call(const Row<Handle>& inputs) override { call(inputs, std::index_sequence_for<Inputs...>{}); }

  template <std::size_t... I>
  void call([[maybe_unused]] const Row<Handle>& inputs, std::index_sequence<I...> /*numbers*/) {
    const auto value = call_for_value(function_, from_handle<ElementOf<Inputs>, Cpu, ShapeOf<Inputs>>(inputs[I])...);
    for_each_tensor(value, [&](const auto& result) { add_result(result); });
  }

  Function function_;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
