// Tensors to and from other libraries through DLPack, with no copy. It needs <dlpack/dlpack.h>, 0.6 or later.
#pragma once

#include "weft/core/macros_off.hpp"

#include <dlpack/dlpack.h>

#include "weft/core/fast_math_off.hpp"

#include "weft/tensor/wrap.hpp"

namespace weft { inline namespace WEFT_CONFIG {

struct FromDLPackOptions {
  /// Promises that nobody writes the memory while the tensor lives. Weft then never writes or copies it.
  bool read_only = false;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class T>
constexpr DLDataType dlpack_type() {
  constexpr int boolean = 6;  // kDLBool, which headers before 0.8 lack
  const int code = std::is_same_v<T, bool>       ? boolean
                   : std::is_same_v<T, bfloat16> ? int{kDLBfloat}
                   : is_floating<T>              ? int{kDLFloat}
                   : std::is_signed_v<T>         ? int{kDLInt}
                                                 : int{kDLUInt};
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * sizeof(T)), 1};
}

// What a consumer's managed tensor points into. It lies in the device's host memory.
template <class Managed>
struct DLPackExport {
  Handle node;
  Managed managed{};
  std::int64_t shape[max_rank]{};
  std::int64_t strides[max_rank]{};

  static void destroy(Managed* managed) {
    auto* self = static_cast<DLPackExport*>(managed->manager_ctx);
    const Handle last = std::move(self->node);  // keeps the device alive until the block is back
    self->~DLPackExport();
    last->device->host.release(self, sizeof(DLPackExport));
  }
};

template <class Managed>
WEFT_NOINLINE Managed* export_dlpack(const Handle& node, DLDataType type) {
  void* memory = allocate_host("to_dlpack", node->device, sizeof(DLPackExport<Managed>));
  if (memory == nullptr) return nullptr;
  auto* self = new (memory) DLPackExport<Managed>{node};
  const Layout& layout = node->layout;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    self->shape[axis] = layout.extents[axis];
    self->strides[axis] = layout.strides[axis];
  }
  self->managed.dl_tensor = {node->data, {kDLCPU, 0}, layout.rank(), type, self->shape, self->strides, 0};
  self->managed.manager_ctx = self;
  self->managed.deleter = DLPackExport<Managed>::destroy;
  return &self->managed;
}

inline bool check_dlpack(const char* op, const DLTensor& given, DLDataType type, const char* type_name) {
  if (given.device.device_type != kDLCPU) {
    return fail(ErrorCode::unsupported, op, ": the tensor is on DLPack device type ",
                static_cast<int>(given.device.device_type), ", not on the CPU");
  }
  if (given.dtype.code != type.code || given.dtype.bits != type.bits || given.dtype.lanes != 1) {
    return fail(ErrorCode::invalid_argument, op, ": elements with type code ", int{given.dtype.code}, ", ",
                int{given.dtype.bits}, " bits and ", int{given.dtype.lanes}, " lanes are not ", type_name);
  }
  if (given.ndim < 0 || given.ndim > max_rank || (given.ndim > 0 && given.shape == nullptr)) {
    return fail(ErrorCode::shape_mismatch, op, ": the rank is ", given.ndim, ", and must be 0 to 8, with a shape");
  }
  return (reinterpret_cast<std::uintptr_t>(given.data) + given.byte_offset) % (type.bits / 8U) == 0 ||
         fail(ErrorCode::invalid_argument, op, ": the elements are not aligned for ", type_name);
}

// `wanted` is null if any shape will do. The loan starts only once nothing can fail.
template <class Managed>
WEFT_NOINLINE Handle import_dlpack(DeviceState* device, Managed* managed, DLDataType type, const char* type_name,
                                   const Extents* wanted, Storage storage) {
  const char* op = "from_dlpack";
  if (managed == nullptr) return fail(ErrorCode::invalid_argument, op, ": the pointer is null");
#ifdef DLPACK_MAJOR_VERSION
  if constexpr (std::is_same_v<Managed, DLManagedTensorVersioned>) {
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
      return fail(ErrorCode::unsupported, op, ": the tensor is of DLPack ", managed->version.major,
                  ", and the header of DLPack ", DLPACK_MAJOR_VERSION);
    }
    if ((managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0) storage = Storage::read_only;
  }
#endif
  const DLTensor& given = managed->dl_tensor;
  if (!check_dlpack(op, given, type, type_name)) return {};
  Layout layout;
  for (int axis = 0; axis < given.ndim; ++axis) {
    layout.extents.push_back(Integer(given.shape[axis]).value);
    if (given.strides == nullptr) continue;
    layout.strides.push_back(given.shape[axis] > 1 ? Integer(given.strides[axis]).value : 1);
  }
  const void* data = given.data != nullptr ? static_cast<std::byte*>(given.data) + given.byte_offset : nullptr;
  Handle wrapped = wrap_node(op, device, data, dyn, layout, type.bits / 8U, storage);
  if (wanted != nullptr) wrapped = with_extents(op, std::move(wrapped), *wanted);
  if (!wrapped) return {};
  Handle node = make_node(op, device, wrapped->layout, wrapped->data, sizeof(Loan));
  if (!node) return {};
  node->storage = storage;
  node->unseen_size = wrapped->unseen_size;
  node->owned_bytes = std::exchange(wrapped->owned_bytes, 0);  // an empty tensor has an element of its own
  const auto give_back = [](void* lender) {
    auto* lent = static_cast<Managed*>(lender);
    if (lent->deleter != nullptr) lent->deleter(lent);
  };
  new (node.get() + 1) Loan{give_back, managed};
  node->borrowed = true;
  return node;
}

template <class A, class B, class Managed>
auto tensor_of_dlpack(const Cpu& device, Managed* managed, const FromDLPackOptions& options) {
  using S = typename Request<A, B, AnyShape, float>::S;
  using T = typename Request<A, B, AnyShape, float>::T;
  return from_handle<T, Cpu, S>(import_dlpack(state_of(device), managed, dlpack_type<T>(), dtype_name<T>(),
                                              std::is_same_v<S, AnyShape> ? nullptr : &extents_of<S>,
                                              options.read_only ? Storage::read_only : Storage::exposed));
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// The elements of `x`, with its shape and strides. They stay alive until the consumer calls the result's `deleter`.
/// A consumer may write, so this hands the memory out as `mutable_data` does: clone a const or expanded tensor first.
template <class S, class T>
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor<S, T, Cpu>& x) {
  if (detail::expose("to_dlpack", detail::node_of(x), sizeof(T)) == nullptr) return nullptr;
  return detail::export_dlpack<DLManagedTensor>(detail::handle_of(x), detail::dlpack_type<T>());
}

#ifdef DLPACK_MAJOR_VERSION
struct ToDLPackOptions {
  /// Tells the consumer not to write. Any tensor can be exported so, a const or an expanded one too.
  bool read_only = false;
};

/// As `to_dlpack`, in the versioned struct of DLPack 1.0 and later, which can say that the elements are read-only.
template <class S, class T>
[[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned(const Tensor<S, T, Cpu>& x,
                                                            const ToDLPackOptions& options = {}) {
  const char* op = "to_dlpack_versioned";
  detail::Node* node = detail::node_of(x);
  if ((options.read_only ? detail::lend(op, node) : detail::expose(op, node, sizeof(T))) == nullptr) return nullptr;
  auto* managed = detail::export_dlpack<DLManagedTensorVersioned>(detail::handle_of(x), detail::dlpack_type<T>());
  if (managed == nullptr) return nullptr;
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = options.read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}
#endif

/// `from_dlpack<Shape<dyn, 3>, float>(dev, managed)`: a tensor over the same elements. It takes `managed` over, and
/// calls its `deleter` when the last view dies. After an error, the caller still owns it.
template <class A = void, class B = void>
auto from_dlpack(const Cpu& device, DLManagedTensor* managed, const FromDLPackOptions& options = {}) {
  return detail::tensor_of_dlpack<A, B>(device, managed, options);
}

#ifdef DLPACK_MAJOR_VERSION
/// A versioned tensor that is flagged read-only is taken as with `read_only`.
template <class A = void, class B = void, std::same_as<DLManagedTensorVersioned> Managed>
auto from_dlpack(const Cpu& device, Managed* managed, const FromDLPackOptions& options = {}) {
  return detail::tensor_of_dlpack<A, B>(device, managed, options);
}
#endif

template <class A = void, class B = void, class Pointer>
  requires std::is_pointer_v<Pointer> || std::is_null_pointer_v<Pointer>
auto from_dlpack(Pointer managed, const FromDLPackOptions& options = {}) {
  return from_dlpack<A, B>(default_device(), managed, options);
}

}}  // namespace weft::WEFT_CONFIG

#include "weft/core/fast_math_on.hpp"
#include "weft/core/macros_on.hpp"
