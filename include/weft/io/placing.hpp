// Builds a model for a file to fill. Its parameters start hollow, with no elements, so no random numbers are drawn for
// those that the file has. Each then gets a place: in the file's own bytes, or on the device.
#pragma once

#include "weft/io/weights.hpp"
#include "weft/nn/quantize.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

inline bool is_safetensors_at(const std::byte* first) { return first[8] == std::byte{'{'} && first[7] == std::byte{0}; }

inline bool is_aligned(const std::byte* elements, const ElementType& type) {
  return reinterpret_cast<std::uintptr_t>(elements) % static_cast<std::size_t>(type.bytes()) == 0;
}

// All its elements are the one at `zero`.
WEFT_NOINLINE inline Handle hollow_node(const char* op, DeviceState* device, const Extents& extents,
                                        const Recipe& recipe, std::size_t element_size, const void* zero,
                                        unsigned char room = sizeof(Recipe)) {
  if (!check_extents(op, extents, element_size)) return {};
  Handle node = make_node(op, device, {extents, repeated(extents.size(), 0)}, const_cast<void*>(zero), room);
  if (!node) return {};
  new (recipe_of(*node)) Recipe(recipe);
  node->storage = Storage::settled;
  return node;
}

struct Initializer : Visitor {
  static void module(const Path* /*path*/, auto& each) {
    if (!failing()) run_initialize(each);
  }
};

// What `wrap_model` and `load_model` share. `Keeper` says where the parameters that the file has go:
//
//   void prepare(Node&)     sets the flags of a new hollow parameter
//   bool take(const Entry&, const ElementType&, Node&, const Keys&, bool is_last)
//                           gives it its place, at the latest when `is_last`. False if it is to be built as usual
template <class D, class Keeper>
class Placement : public Visitor {
 public:
  // `zero` is one element on the device, which every hollow parameter reads as. `bits` is 0 if nothing is quantized.
  Placement(const char* its_op, DeviceState* its_device, const void* zero, Keeper& keeper, Catalog& catalog,
            const io::LoadOptions& options, int bits)
      : Visitor{its_op},
        device_(its_device),
        zero_(zero),
        keeper_(keeper),
        catalog_(catalog),
        options_(options),
        bits_(bits) {}

  // `plan(model)` gives its QuantizationPlan, or None.
  template <class T, class Description>
  Built<Description, T, D> build(const Description& description, const auto& plan) {
    const NoGrad pause;
    const KeyRules rules{options_.prefix, options_.rename, options_.transpose, options_.skip};
    if (!rules.check()) return {};
    keys_.rules = rules;
    const Maker maker{*this};
    Built<Description, T, D> model = Field<Description>::template make<T, D>(description, maker);
    visit_modules(*this, nullptr, model);
    visit_modules(Initializer{{op}}, nullptr, model);
    if (failing()) return model;

    // A weight that is now tied may stand in the file under its new name alone.
    is_last_ = true;
    if constexpr (!std::is_same_v<decltype(plan(model)), None>) quantize(model, plan(model));
    visit_modules(*this, nullptr, model);
    return model;
  }

  template <Role Kind, class X>
  void tensor(const Path* path, const X& x) {
    if (is_hollow(handle_of(x))) place<ElementOf<X>>(path, *node_of(x), Kind);
  }

 private:
  struct Maker {
    const Placement& placement;

    template <class T, class S>
    Handle tensor(const TensorDescription<S>& source, Role role) const {
      if (role != Role::parameter || !source.present)
        return Builder<D>{placement.device_}.template tensor<T>(source, role);
      const Extents& wanted = std::is_same_v<S, AnyShape> ? source.extents : extents_of<S>;
      return with_extents(placement.op, placement.hollow(source.extents, Access::state(source.initializer), sizeof(T)),
                          wanted);
    }

    template <class T, class S, class Pinned>
      requires(!Keeper::lends)
    Handle tensor(const nn::Buffer<S, const Pinned>& source, Role /*role*/) const {
      return tensor<T>(static_cast<const TensorDescription<S>&>(source), Role::parameter);
    }

    static void finish(const auto& /*description*/, auto& /*module*/) {}
  };

  WEFT_NOINLINE Handle hollow(const Extents& extents, const Recipe& recipe, std::size_t element_size) const {
    const unsigned char room = bits_ != 0 || Keeper::lends ? quantized_room : sizeof(Recipe);
    Handle node = hollow_node(op, device_, extents, recipe, element_size, zero_, room);
    if (node) keeper_.prepare(*node);
    return node;
  }

  bool is_hollow(const Handle& node) const {
    return !failing() && node && node->data == zero_ && node->owner == node.get();
  }

  // Null if the file lacks the key, and if the options skip it.
  const Entry* find(const Path* path, const kernels::BlockShape* blocks, bool& is_wanted) {
    keys_.key = key_of(path);
    if (blocks != nullptr) add_segments(keys_.key, blocks_segment(*blocks));
    is_wanted = keys_.translate();
    return is_wanted ? catalog_.find(keys_.stored) : nullptr;
  }

  bool has_blocks(const Path* path, const Layout& layout) {
    if (bits_ == 0 || is_last_ || layout.rank() < 2 || layout.count() == 0) return false;
    const kernels::BlockShape shape{layout.extents[0], product(layout.extents, 1), bits_};
    bool is_wanted = false;
    return find(path, &shape, is_wanted) != nullptr;
  }

  // One that can have no place stays hollow, and the load that follows says why.
  template <class T>
  WEFT_NOINLINE void place(const Path* path, Node& node, Role role) {
    if (has_blocks(path, node.layout)) return;
    bool is_wanted = false;
    const Entry* entry = find(path, nullptr, is_wanted);
    if (failing() || (entry != nullptr ? keeper_.take(*entry, *stored_type<T>(), node, keys_, is_last_)
                                       : is_wanted && options_.strict))
      return;
    if (!own_elements(op, node, sizeof(T))) return;
    node.frozen = false;
    node.trainable = role == Role::parameter;
    follow_recipe<T, D>(op, node, *recipe_of(node));
  }

  void quantize(const auto& model, const QuantizationPlan<D>& plan) {
    visit_nodes(model, [&](const Path* path, Role /*role*/, const Handle& node) {
      if (!is_hollow(node) || plan.is_adapter(node)) return;
      node->frozen = true;
      node->trainable = false;
      const Quantized* form = plan.find(node);
      if (form == nullptr) return;
      const Handle blocks = hollow(form->shape.words(), {}, sizeof(std::int32_t));
      if (!blocks) return;
      blocks->trainable = false;
      bool is_wanted = false;
      if (const Entry* entry = find(path, &form->shape, is_wanted))
        keeper_.take(*entry, *stored_type<std::int32_t>(), *blocks, keys_, true);
      if (blocks->data == zero_ && !own_elements(op, *blocks, sizeof(std::int32_t))) return;
      if (blocks->storage == Storage::settled) blocks->storage = Storage::read_only;
      set_blocks(*node, *form, blocks);
    });
  }

  DeviceState* device_;
  const void* zero_;
  Keeper& keeper_;
  Catalog& catalog_;
  const io::LoadOptions& options_;
  int bits_;
  Keys keys_{};
  bool is_last_ = false;
};

// For `Placement::build`, with no QuantizeOptions or with one.
template <class D>
auto planner([[maybe_unused]] const char* op, const auto&... quantization) {
  static_assert(sizeof...(quantization) <= 1);
  if constexpr (sizeof...(quantization) == 0) {
    return [](const auto& /*model*/) { return None{}; };
  } else {
    return [op, &quantization...](const auto& model) { return QuantizationPlan<D>(op, model, quantization...); };
  }
}

}}  // namespace weft::detail::files::WEFT_CONFIG
