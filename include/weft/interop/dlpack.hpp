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

// What a consumer's DLManagedTensor points into. It lies in the device's host memory.
struct DLPackExport {
  Handle node;
  DLManagedTensor managed{};
  std::int64_t shape[max_rank]{};
  std::int64_t strides[max_rank]{};

  static void destroy(DLManagedTensor* managed) {
    auto* self = static_cast<DLPackExport*>(managed->manager_ctx);
    const Handle last = std::move(self->node);  // keeps the device alive until the block is back
    self->~DLPackExport();
    last->device->host.release(self, sizeof(DLPackExport));
  }
};

WEFT_NOINLINE inline DLManagedTensor* export_dlpack(const Handle& node, DLDataType type) {
  const char* op = "to_dlpack";
  if (expose(op, node.get(), type.bits / 8U) == nullptr) return nullptr;
  void* memory = allocate_host(op, node->device, sizeof(DLPackExport));
  if (memory == nullptr) return nullptr;
  auto* self = new (memory) DLPackExport{node};
  const Layout& layout = node->layout;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    self->shape[axis] = layout.extents[axis];
    self->strides[axis] = layout.strides[axis];
  }
  self->managed = {
      {node->data, {kDLCPU, 0}, layout.rank(), type, self->shape, self->strides, 0}, self, DLPackExport::destroy};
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
WEFT_NOINLINE inline Handle import_dlpack(DeviceState* device, DLManagedTensor* managed, DLDataType type,
                                          const char* type_name, const Extents* wanted, Storage storage) {
  const char* op = "from_dlpack";
  if (managed == nullptr) return fail(ErrorCode::invalid_argument, op, ": the pointer is null");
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
    auto* lent = static_cast<DLManagedTensor*>(lender);
    if (lent->deleter != nullptr) lent->deleter(lent);
  };
  new (node.get() + 1) Loan{give_back, managed};
  node->borrowed = true;
  return node;
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// The elements of `x`, with its shape and strides. They stay alive until the consumer calls the result's `deleter`.
/// A consumer may write, so this hands the memory out as `mutable_data` does: clone a const or expanded tensor first.
template <class S, class T>
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor<S, T, Cpu>& x) {
  return detail::export_dlpack(detail::handle_of(x), detail::dlpack_type<T>());
}

/// `from_dlpack<Shape<dyn, 3>, float>(dev, managed)`: a tensor over the same elements. It takes `managed` over, and
/// calls its `deleter` when the last view dies. After an error, the caller still owns it.
template <class A = void, class B = void>
auto from_dlpack(const Cpu& device, DLManagedTensor* managed, const FromDLPackOptions& options = {}) {
  using S = typename detail::Request<A, B, AnyShape, float>::S;
  using T = typename detail::Request<A, B, AnyShape, float>::T;
  return detail::from_handle<T, Cpu, S>(
      detail::import_dlpack(detail::state_of(device), managed, detail::dlpack_type<T>(), detail::dtype_name<T>(),
                            std::is_same_v<S, AnyShape> ? nullptr : &detail::extents_of<S>,
                            options.read_only ? detail::Storage::read_only : detail::Storage::exposed));
}

template <class A = void, class B = void>
auto from_dlpack(DLManagedTensor* managed, const FromDLPackOptions& options = {}) {
  return from_dlpack<A, B>(default_device(), managed, options);
}

}}  // namespace weft::WEFT_CONFIG

#include "weft/core/fast_math_on.hpp"
#include "weft/core/macros_on.hpp"
