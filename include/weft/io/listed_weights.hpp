// A weight file with a list of its tensors, as `weft generate` writes it. A program that wraps it links no reader of
// files.
#pragma once

#include "weft/io/wrap.hpp"

namespace weft::io { inline namespace WEFT_CONFIG {

/// The bytes of a safetensors file. It stands wherever such bytes do.
struct ListedWeights {
  struct Item {
    const char* key;
    const char* dtype;  ///< PyTorch's name
    Extents shape;
    Index offset;  ///< from the file's first byte
  };

  std::span<const unsigned char> bytes;
  std::span<const Item> items;

  constexpr const unsigned char* data() const { return bytes.data(); }
  constexpr std::size_t size() const { return bytes.size(); }
};

}}  // namespace weft::io::WEFT_CONFIG

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// Makes a model's tensors hollow, and then visits them to give each its place.
struct ListedPlacement : Visitor {
  DeviceState* device;
  const io::ListedWeights& file;
  std::size_t placed = 0;

  template <class T, class S>
  Handle tensor(const TensorDescription<S>& source, Role role) const {
    return make(source, std::is_same_v<S, AnyShape> ? source.extents : extents_of<S>, sizeof(T),
                role == Role::parameter);
  }

  template <class T, class S, class Pinned>
  Handle tensor(const nn::Buffer<S, const Pinned>& source, Role /*role*/) const {
    return tensor<T>(static_cast<const TensorDescription<S>&>(source), Role::parameter);
  }

  static void finish(const auto& /*description*/, auto& /*module*/) {}

  template <Role Kind, class X>
  void tensor(const Path* path, const X& x) {
    if (x.valid() && !failing()) place(path, *node_of(x), *stored_type<ElementOf<X>>());
  }

 private:
  WEFT_NOINLINE Handle make(const ShapelessDescription& source, const Extents& wanted, std::size_t element_size,
                            bool stays) const {
    if (!source.present) return Handle::absent();
    Handle node = hollow_node(op, device, source.extents, Access::state(source.initializer), element_size, no_elements);
    if (node) node->frozen = stays;
    return with_extents(op, std::move(node), wanted);
  }

  WEFT_NOINLINE void place(const Path* path, Node& node, const ElementType& type) {
    const Text key = key_of(path);
    for (const io::ListedWeights::Item& item : file.items) {
      if (std::string_view(key) != item.key || std::string_view(type.name) != item.dtype ||
          item.shape != node.layout.extents)
        continue;
      node.layout.strides = row_major_slot(&type, nullptr, item.shape).layout.strides;
      node.data = const_cast<unsigned char*>(file.data() + item.offset);
      if (!node.frozen) bring_from_file(op, node, static_cast<std::size_t>(type.bytes()));
      ++placed;
      return;
    }
    fail(ErrorCode::bad_format, op, ": the weights have no \"", key, "\" of ", type.name, " ", node.layout.extents);
  }
};

}}  // namespace weft::detail::files::WEFT_CONFIG

namespace weft::io { inline namespace WEFT_CONFIG {

/// With no options, the list takes the place of the file's header, which saves 20 KB of flash.
template <class T = float, class Description>
Result<Built<Description, T>> wrap_model(const Cpu& device, const Description& description, const ListedWeights& file) {
  static_assert(detail::IsDescription<Description>, "wrap_model: this is no module: it needs WEFT_MODULE");
  Built<Description, T> model{};
  const Status status = detail::files::guarded({}, [&] {
    const NoGrad pause;
    detail::files::ListedPlacement placement{{"wrap_model"}, detail::state_of(device), file};
    model = detail::Field<Description>::template make<T, Cpu>(description, std::as_const(placement));
    detail::visit_modules(placement, nullptr, model);
    if (!detail::files::failing() && placement.placed != file.items.size())
      detail::fail(ErrorCode::bad_format, "wrap_model: the model lacks some of the weights' keys");
    detail::visit_modules(detail::files::Initializer{{placement.op}}, nullptr, model);
    detail::files::seal(model);
  });
  if (!status.ok()) return status;
  return model;
}

}}  // namespace weft::io::WEFT_CONFIG
