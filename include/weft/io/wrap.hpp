// Models and tensors over a safetensors file that stays where it is: in flash, or mapped into memory.
#pragma once

#include "weft/io/weights.hpp"
#include "weft/tensor/wrap.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// A file in memory.
class Image {
 public:
  Catalog catalog;

  // `source` must outlive it.
  template <class = void>
  WEFT_NOINLINE bool open(const io::Source& source) {
    first_ = source.weft_input.memory;
    if (!catalog.open(source)) return false;
    constexpr Index size_bytes = 8;
    if (first_[size_bytes] == std::byte{'{'} && first_[size_bytes - 1] == std::byte{0}) return true;
    return fail(ErrorCode::unsupported, "only safetensors can be wrapped: weft_weights_to_header converts to it");
  }

  // Null after an error.
  WEFT_NOINLINE void* elements_of(const Entry& entry) const {
    const std::byte* elements = first_ + entry.offset;
    if (reinterpret_cast<std::uintptr_t>(elements) % static_cast<std::size_t>(entry.type->bytes()) == 0) {
      return const_cast<std::byte*>(elements);
    }
    fail(ErrorCode::invalid_argument, in_quotes(entry.name), " is not aligned: align the bytes to 8, ",
         "or write them with weft_weights_to_header");
    return nullptr;
  }

 private:
  const std::byte* first_ = nullptr;
};

// Every element of a parameter that has no place yet.
alignas(8) inline constexpr std::byte no_elements[8] = {};

WEFT_NOINLINE inline Handle hollow_field(DeviceState* device, const Extents& extents, const Extents& wanted,
                                         const Recipe& recipe, std::size_t element_size) {
  if (!check_extents("wrap_model", extents, element_size)) return {};
  Handle node = make_node("wrap_model", device, {extents, repeated(extents.size(), 0)},
                          const_cast<std::byte*>(no_elements), sizeof(Recipe));
  if (!node) return {};
  new (node.get() + 1) Recipe(recipe);
  node->storage = Storage::settled;
  node->frozen = true;
  return with_extents("wrap_model", std::move(node), wanted);
}

// Makes a twin whose parameters have no elements, and runs no `initialize`.
struct HollowBuilder {
  DeviceState* device;

  template <class T, class S>
  Handle tensor(const TensorDescription<S>& source, Role role) const {
    if (role != Role::parameter || !source.present) return Builder<Cpu>{device}.tensor<T>(source, role);
    const Extents& wanted = std::is_same_v<S, AnyShape> ? source.extents : extents_of<S>;
    return hollow_field(device, source.extents, wanted, Access::state(source.initializer), sizeof(T));
  }

  static void finish(const auto& /*description*/, auto& /*module*/) {}
};

struct InitializeVisitor : Visitor {
  static void module(const Path* /*path*/, auto& each) {
    if (!failing()) run_initialize(each);
  }
};

// Points a hollow parameter into the file or, where the options let the file lack it or convert it, builds it as usual.
// One that can have neither stays hollow, and the load that follows says why.
template <class T>
WEFT_NOINLINE void place_parameter(Image& image, Keys& keys, const io::LoadOptions& options, Node& node) {
  const bool is_wanted = keys.translate();
  const Entry* entry = is_wanted ? image.catalog.find(keys.stored) : nullptr;
  if (failing()) return;
  if (entry != nullptr && entry->type == stored_type<T>()) {
    Layout layout = row_major_slot(entry->type, nullptr, entry->shape).layout;
    keys.orient(layout);
    if (!fills(layout.extents, node.layout.extents)) return;
    if (void* elements = image.elements_of(*entry)) {
      if (node.layout.rank() > 0) node.layout = layout;
      node.data = elements;
    }
  } else if (entry != nullptr ? options.convert_dtype : !is_wanted || !options.strict) {
    if (!own_elements("wrap_model", node, sizeof(T))) return;
    node.layout.strides = dense_strides(node.layout.extents, row_major_order(node.layout.rank()));
    node.frozen = false;
    node.trainable = true;
    follow_recipe<T, Cpu>("wrap_model", node, *recipe_of(node));
  }
}

template <class T>
WEFT_NOINLINE void place_parameters(const io::Source& from, const io::LoadOptions& options,
                                    Callback<void(const NodeVisitor&)> walk, Callback<void()> initialize) {
  const KeyRules rules{options.prefix, options.rename, options.transpose, options.skip};
  Image image;
  Keys keys{.rules = rules};
  if (!rules.check() || !image.open(from)) return;
  const auto place = [&](const Path* path, Role /*role*/, const Handle& node) {
    if (failing() || node->data != no_elements || node->owner != node.get()) return;
    keys.key = key_of(path);
    place_parameter<T>(image, keys, options, *node);
  };
  walk(place);
  initialize();
  walk(place);  // A weight that is now tied may stand in the file under its new name alone.
  walk([](const Path* /*path*/, Role /*role*/, const Handle& node) {
    if (node && node->owner->storage == Storage::settled) node->owner->storage = Storage::read_only;
  });
}

template <class = void>
WEFT_NOINLINE Handle wrap_entry(DeviceState* device, const io::Source& from, std::string_view key,
                                const ElementType* type) {
  Image image;
  if (!image.open(from) || (image.catalog.is_checkpoint() && !image.catalog.verify())) return {};
  const Entry* entry = image.catalog.find(key);
  if (entry == nullptr) return fail(ErrorCode::bad_format, "it has no key ", in_quotes(key));
  if (entry->type != type) {
    return fail(ErrorCode::bad_format, in_quotes(key), " is ", entry->type->name, " in the file, and should be ",
                type->name);
  }
  const Slot slot = row_major_slot(type, image.elements_of(*entry), entry->shape);
  if (slot.data == nullptr) return {};
  if (type->kind == 'b' && !transfer(image.catalog, *entry, slot, nullptr, Transfer::check)) return {};
  return wrap_node("wrap_tensor", device, slot.data, dyn, slot.layout, static_cast<std::size_t>(type->bytes()),
                   Storage::read_only);
}

// Bytes that outlive the call: anything but a temporary that owns them.
template <class Memory>
concept LastingBytes =
    ByteMemory<Memory> && (std::is_lvalue_reference_v<Memory> || requires { typename Memory::element_type; });

}}  // namespace weft::detail::files::WEFT_CONFIG

namespace weft::io { inline namespace WEFT_CONFIG {

/// `build` and `load` in one, but the parameters are frozen and lie in `file`, the bytes of a safetensors file, which
/// must stay as they are while the model lives. `nn::unfreeze` copies a part to the device, to be trained.
///
/// Buffers are copied. A parameter that the options skip, convert or let the file lack is built as usual. A module's
/// `initialize` may tie weights, but its writes to the file's are skipped, and their `mutable_data()` is null.
template <class T = float, class Description, detail::files::LastingBytes Memory>
Result<Built<Description, T>> wrap_model(const Cpu& device, const Description& description, Memory&& file,
                                         const LoadOptions& options = {}) {
  namespace files = detail::files;
  static_assert(detail::IsDescription<Description>, "wrap_model: this is no module: it needs WEFT_MODULE");
  const Source from(std::as_const(file));
  Built<Description, T> model{};
  Status status = files::guarded({}, [&] {
    const NoGrad pause;
    const files::HollowBuilder builder{detail::state_of(device)};
    model = detail::Field<Description>::template make<T, Cpu>(description, builder);
    if (files::failing()) return;
    files::place_parameters<T>(
        from, options, [&](const detail::NodeVisitor& visitor) { detail::visit_nodes(model, visitor); },
        [&] { detail::visit_modules(files::InitializeVisitor{{"wrap_model"}}, nullptr, model); });
  });
  if (status.ok()) status = load(from, model, options);
  if (!status.ok()) return status;
  return model;
}

/// The tensor under `key`, read-only, where it lies in `file`, the bytes of a safetensors file.
template <class T = float, detail::files::LastingBytes Memory>
Result<Tensor<AnyShape, T>> wrap_tensor(const Cpu& device, Memory&& file, std::string_view key) {
  detail::Handle node;
  const Status status = detail::files::guarded({}, [&] {
    node =
        detail::files::wrap_entry(detail::state_of(device), std::as_const(file), key, detail::files::stored_type<T>());
  });
  if (!status.ok()) return status;
  return detail::from_handle<T, Cpu>(std::move(node));
}

}}  // namespace weft::io::WEFT_CONFIG
