// Models and tensors over a safetensors file that stays where it is: in flash, or mapped into memory.
#pragma once

#include "weft/io/placing.hpp"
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
    if (is_safetensors_at(first_)) return true;
    return fail(ErrorCode::unsupported, "only safetensors can be wrapped: weft_weights_to_header converts to it");
  }

  // Null after an error.
  WEFT_NOINLINE void* elements_of(const Entry& entry) const {
    const std::byte* elements = first_ + entry.offset;
    if (is_aligned(elements, *entry.type)) {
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

// Leaves a parameter in the file, unless it must be converted.
struct InImage : Image {
  static constexpr bool lends = false;
  bool converts = false;

  static void prepare(Node& node) { node.frozen = true; }

  bool take(const Entry& entry, const ElementType& type, Node& node, const Keys& keys, bool /*is_last*/) const {
    if (entry.type != &type) return !converts;
    Layout layout = row_major_slot(entry.type, nullptr, entry.shape).layout;
    keys.orient(layout);
    void* elements = fills(layout.extents, node.layout.extents) ? elements_of(entry) : nullptr;
    if (elements == nullptr) return true;
    if (node.layout.rank() > 0) node.layout = layout;
    node.data = elements;
    return true;
  }
};

// From now on, a write to what lies in the file is an error.
void seal(const auto& model) {
  visit_nodes(model, [](const Path* /*path*/, Role /*role*/, const Handle& node) {
    if (node && node->owner->storage == Storage::settled) node->owner->storage = Storage::read_only;
  });
}

template <class T, class Description>
Result<Built<Description, T>> wrap_file(const Cpu& device, const Description& description, const io::Source& from,
                                        const io::LoadOptions& options, const auto&... quantization) {
  static_assert(IsDescription<Description>, "wrap_model: this is no module: it needs WEFT_MODULE");
  const char* op = "wrap_model";
  Built<Description, T> model{};
  Status status = guarded({}, [&] {
    InImage image;
    image.converts = options.convert_dtype;
    if (!image.open(from)) return;
    Placement<Cpu, InImage> placement(op, state_of(device), no_elements, image, image.catalog, options,
                                      (0 + ... + quantization.bits));
    model = placement.template build<T>(description, planner<Cpu>(op, quantization...));
    seal(model);
  });
  if (status.ok()) status = io::load(from, model, options);
  if (!status.ok()) return status;
  return model;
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
  return detail::files::wrap_file<T>(device, description, std::as_const(file), options);
}

/// The same for a file that holds `quantize(model, quantization)`.
template <class T = float, class Description, detail::files::LastingBytes Memory>
Result<Built<Description, T>> wrap_model(const Cpu& device, const Description& description, Memory&& file,
                                         const LoadOptions& options, const QuantizeOptions& quantization) {
  return detail::files::wrap_file<T>(device, description, std::as_const(file), options, quantization);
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
