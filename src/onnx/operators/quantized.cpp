// The quantized operators as the specification defines them, for any operands. Where their scales and weights are
// constants, reading/lowering.cpp puts the operators of integer.cpp in their place.
#include "onnx/operators/windows.hpp"

namespace weft::detail::onnx::reading {
namespace {

// A scale or a zero point, as one that broadcasts over `x`: for the whole, along an axis, or in blocks along it.
Array spread_over(In x, In given, Index axis, Index block = 0) {
  if (!given || (given.count() == 1 && block == 0)) return given ? reshape(given, {}) : given;
  const int at = x.axis(axis);
  if (block == 0) {
    require(given.rank() == 1 && given.count() == x.size(at), "a scale or a zero point ", given.shape(),
            " does not fit axis ", axis, " of ", x.shape());
    return laid_along(given, at, x.rank());
  }
  require(block > 0 && given.shape() == replaced(x.shape(), at, divide_up(x.size(at), block)), given.shape(),
          " does not fit ", x.shape(), " in blocks of ", block);
  return index_select(given, at, map(Function::FloorDivide, count_up(x.size(at)), static_cast<double>(block)));
}

Array parameter_of(const Call& call, In x, int input) {
  return spread_over(x, call[input], call.whole("axis", 1), call.whole("block_size", 0));
}

// Of numbers in the result's steps.
Array rounded_to(Call& call, DType type, In steps, In zero) {
  const ElementType& element = element_type(call.type = type);
  if ((element.kind != 'i' && element.kind != 'u') || element.bits > 16)
    refuse_with(ErrorCode::unsupported, "Weft does not quantize to ", element.name);
  const double least = element.kind == 'i' ? -(1 << (element.bits - 1)) : 0;
  return map(Function::Clamp, plus_any(map(Function::Round, steps), cast(zero, steps.type)), least,
             least + (1 << element.bits) - 1);
}

Array quantize_linear(Call& call) {
  const Array x = cast(call[0], DType::float32);
  const DType type = call.has(2)                          ? call.stored(2).type
                     : call.whole("output_dtype", 0) != 0 ? type_of_code(call.whole("output_dtype"))
                                                          : DType::uint8;
  const DType precision = call.whole("precision", 0) != 0 ? type_of_code(call.whole("precision")) : call.stored(1).type;
  const Array steps = x / cast(parameter_of(call, x, 1), DType::float32);
  return rounded_to(call, type,
                    element_type(precision).kind == 'f' ? cast(cast(steps, precision), DType::float32) : steps,
                    parameter_of(call, x, 2));
}

Array centered(In x, In zero) { return zero ? x - zero : x; }

Array dequantize_linear(Call& call) {
  call.type = call.whole("output_dtype", 0) != 0 ? type_of_code(call.whole("output_dtype")) : call.stored(1).type;
  const Array x = call[0];
  const Array scale = parameter_of(call, x, 1);
  return cast(centered(x, parameter_of(call, x, 2)), scale.type) * scale;
}

Array dynamic_quantize_linear(Call& call) {
  const Arrays results = dynamic::measure_and_quantize(call[0]);
  for (const Array& result : results) call.add(result, result.type);
  return {};
}

// One value for each row of a matrix, as one that broadcasts over its columns.
Array for_rows(In given) { return given && given.rank() == 1 && given.count() > 1 ? unsqueeze(given, 1) : given; }
Array for_columns(In given) { return given && given.count() == 1 ? reshape(given, {}) : given; }

// These sums are exact, as doubles.
Array product_sums(In a, In a_zero, In b, In b_zero) {
  return matmul(cast(centered(a, for_columns(for_rows(a_zero))), DType::float64),
                cast(centered(b, for_columns(b_zero)), DType::float64));
}

Array convolution_sums(const Call& call, In x, In x_zero, In weight, In weight_zero) {
  require(!x_zero || x_zero.count() == 1, "the input must have one zero point");
  return convolved_as(call, cast(centered(x, for_columns(x_zero)), DType::float64),
                      cast(centered(weight, spread_over(weight, weight_zero, 0)), DType::float64), {});
}

Array linear_product(Call& call) {
  const Array sums = product_sums(call[0], call[2], call[3], call[5]);
  const Array factor = for_columns(for_rows(call[1])) * for_columns(call[4]) / for_columns(call[6]);
  return rounded_to(call, call.stored(7).type, cast(sums, factor.type) * factor, for_columns(call[7]));
}

Array linear_convolution(Call& call) {
  const Array sums = convolution_sums(call, call[0], call[2], call[3], call[5]);
  const Array factor = for_columns(call[1]) * spread_over(sums, call[4], 1) / for_columns(call[6]);
  const Array biased = plus_any(sums, cast(spread_over(sums, call[8], 1), sums.type));
  return rounded_to(call, call.stored(7).type, cast(biased, factor.type) * factor, for_columns(call[7]));
}

}  // namespace

void add_quantized_operators(Operators& all) {
  all["QuantizeLinear"] = {quantize_linear, "axis block_size output_dtype precision saturate", "--?-"};
  all["DequantizeLinear"] = {dequantize_linear, "axis block_size output_dtype", "--?-"};
  all["DynamicQuantizeLinear"] = {dynamic_quantize_linear, "", "-", 3};
  all["MatMulInteger"] = {
      [](Call& call) { return call.type = DType::int32, product_sums(call[0], call[2], call[1], call[3]); }, "",
      "--?--"};
  all["ConvInteger"] = {
      [](Call& call) { return call.type = DType::int32, convolution_sums(call, call[0], call[2], call[1], call[3]); },
      WEFT_WINDOWS "group", "--?--"};
  all["QLinearMatMul"] = {linear_product, "", "--------"};
  all["QLinearConv"] = {linear_convolution, WEFT_WINDOWS "group", "--------?-"};

  // ONNX Runtime's own. They never run, since reading/expansion.cpp writes each as standard operators.
  all["com.microsoft.QLinearAdd"] = all["com.microsoft.QLinearMul"] = {nullptr, "", "--------"};
  all["com.microsoft.QLinearSigmoid"] = {nullptr, "", "-----"};
  all["com.microsoft.QLinearLeakyRelu"] = {nullptr, "alpha", "-----"};
  all["com.microsoft.QLinearSoftmax"] = {nullptr, "axis opset", "-----"};
  all["com.microsoft.QLinearGlobalAveragePool"] = {nullptr, "channels_last=0", "-----"};
  all["com.microsoft.QLinearAveragePool"] = {nullptr, WEFT_WINDOWS "ceil_mode channels_last=0 count_include_pad",
                                             "-----"};
  all["com.microsoft.QLinearConcat"] = {nullptr, "axis", "-----*"};
  all["com.microsoft.QLinearWhere"] = {nullptr, "", "---------"};
  all["com.microsoft.QGemm"] = {nullptr, "alpha transA transB", "------?---"};
}

}  // namespace weft::detail::onnx::reading
