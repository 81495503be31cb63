// The primitives that work on each element by itself.
#include <mutex>

#include "functors.hpp"
#include "graph/primitives/typed.hpp"
#include "weft/ops/activation.hpp"
#include "weft/tensor/random.hpp"

namespace weft::detail::dynamic {
namespace {

template <class F, class T>
constexpr bool takes =
    std::is_same_v<F, kernels::LogicalAnd> || std::is_same_v<F, kernels::LogicalOr> ||
            std::is_same_v<F, kernels::LogicalXor>
        ? std::is_same_v<T, bool>
    : std::is_same_v<T, bool> ? std::is_same_v<F, kernels::Where> || std::is_same_v<F, kernels::Equal>
                              : is_floating<T> || std::is_base_of_v<kernels::AnyNumber, F>;

template <class F, class T>
Array apply_functor(const MapOperand<T, Device>* operands) {
  if constexpr (!takes<F, T>) {
    refuse_with(ErrorCode::unsupported, "it does not take elements of ", dtype_name<T>());
  } else if constexpr (kernels::arity<F> == 1) {
    return untyped(map_any<F, T, Device>({operands[0]}));
  } else if constexpr (kernels::arity<F> == 2) {
    return untyped(map_any<F, T, Device>({operands[0], operands[1]}));
  } else {
    return untyped(map_any<F, T, Device>({operands[0], operands[1], operands[2]}));
  }
}

template <class T>
Array map_as(Function function, In a, In b, In c, const Scalar* numbers) {
#define WEFT_BODY(Functor) apply_functor<kernels::Functor, T>,
  static constexpr Array (*bodies[])(const MapOperand<T, Device>*) = {WEFT_DYNAMIC_FUNCTIONS(WEFT_BODY)};
#undef WEFT_BODY
  const bool chooses = function == Function::Where;
  const Of<bool> condition = typed<bool>(chooses ? a : Array());
  const Of<T> tensors[] = {typed<T>(chooses ? Array() : a), typed<T>(b), typed<T>(c)};
  MapOperand<T, Device> operands[3];
  for (int i = 0; i < 3; ++i) operands[i] = tensors[i].valid() ? MapOperand<T, Device>(tensors[i]) : numbers[i].as<T>();
  if (chooses) operands[0] = condition;
  return bodies[static_cast<int>(function)](operands);
}

template <class... Narrow>
Array cast_within(In x, DType type) {
  using Broad = std::conditional_t<(is_floating<Narrow> && ...), float, std::int64_t>;
  if (type == dtype_of<Broad>) return on<Narrow...>(x, [](const auto& y) { return weft::cast<Broad>(y); });
  return for_type<Narrow...>(type, [&]<class T>(T /*element*/) { return untyped(weft::cast<T>(typed<Broad>(x))); });
}

Array cast_body(In x, DType type) {
  if (widened(type) == type && widened(x.type) == x.type) {
    return for_type<float, double, std::int64_t, bool>(
        type, [&]<class T>(T /*element*/) { return on_all(x, [](const auto& y) { return weft::cast<T>(y); }); });
  }
  if (x.is_floating()) return cast_within<float16, bfloat16>(x, type);
  return cast_within<std::int8_t, std::int16_t, std::int32_t, std::uint8_t, std::uint16_t, std::uint32_t,
                     std::uint64_t>(x, type);
}

Array transfer_body(In known, DeviceState* device) {
  const auto size = static_cast<std::size_t>(element_type(known.type).bytes());
  const Handle to = allocate_node("to", device, known.node->layout.extents, {}, size);
  return for_type<float, double, std::int64_t, bool, std::uint8_t, std::int32_t>(
      known.type, [&]<class T>(T /*element*/) {
        transfer_node<T, Device, Cpu>("to", *to, *known.node);
        return Array{to, known.type};
      });
}

}  // namespace

#ifdef WEFT_HAS_CUDA
inline namespace on_cuda {
#else
inline namespace on_cpu {
#endif

void install_elementwise() {
  map_with_numbers.bodies[kind] = [](Function function, DType type, In a, In b, In c, const Scalar* numbers) {
    return for_type<float, double, std::int64_t, bool>(
        type, [&]<class T>(T /*element*/) { return map_as<T>(function, a, b, c, numbers); });
  };
  cast_directly.bodies[kind] = cast_body;
  copy.bodies[kind] = [](In x) { return on_all(x, [](const auto& y) { return clone(y); }); };
  random_like.bodies[kind] = [](In x, bool is_normal) {
    return on_floats(x, [&](const auto& y) { return is_normal ? randn_like(y) : rand_like(y); });
  };
  read_wholes.bodies[kind] = [](In x) -> Wholes {
    const auto values = typed<std::int64_t>(x).to_vector();
    return {values.begin(), values.end()};
  };
  read_reals.bodies[kind] = [](In x) { return typed<double>(x).to_vector(); };
  transfers[kind] = transfer_body;
}

}  // namespace on_cuda or on_cpu

inline namespace WEFT_CONFIG {

template <>
void install_primitives<Device>() {
  static std::once_flag once;
  std::call_once(once, [] {
    install_elementwise();
    install_movement();
    install_layers();
    install_numerics();
  });
}

}  // namespace WEFT_CONFIG
}  // namespace weft::detail::dynamic
