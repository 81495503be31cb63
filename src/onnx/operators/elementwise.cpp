// Arithmetic, comparisons, activations and casts.
#include "onnx/operators/common.hpp"

namespace weft::detail::onnx::reading {
namespace {

template <Function F>
Array unary(Call& call) {
  return map(F, call[0]);
}

template <Function F>
Array folded(Call& call) {
  Array result = call[0];
  for (int i = 1; i < call.count(); ++i) result = map(F, result, call[i]);
  return result;
}

template <Function F>
Array swapped(Call& call) {
  return map(F, call[1], call[0]);
}

Array rounded(Function function, In x) { return x.is_floating() ? map(function, x) : x; }

Array power(Call& call) {
  const Array base = call[0];
  const Array exponent = call[1];
  if (exponent.is_known && exponent.count() == 1 && exponent.rank() <= base.rank()) {
    const double value = call.real_input(1, 0);
    if (value == 2 || value == 3) return times_any(map(Function::Square, base), value == 3 ? base : Array());
    if (value == 0.5 && base.is_floating()) return map(Function::Sqrt, base);
  }
  const DType type = base.is_floating() || !exponent.is_floating() ? base.type : DType::float64;
  const Array result = map(Function::Pow, cast(base, type), cast(exponent, type));
  return type == base.type ? result : result + map(Function::Sign, result) * 1e-9;  // 8 must not be cut from 7.99...
}

Array clip(Call& call) {
  const Array x = call[0];
  const auto bound = [&](int input, const char* name) {
    return call.has(name) ? number(call.real(name, 0), x.type) : call[input];
  };
  const Array low = bound(1, "min");
  const Array high = bound(2, "max");
  if (low && high) return map(Function::Clamp, x, low, high);
  return low ? map(Function::Maximum, x, low) : high ? map(Function::Minimum, x, high) : x;
}

Array is_infinite_operator(Call& call) {
  const auto is = [&](const char* wanted, double value) {
    return equal(call[0], call.flag(wanted, true) ? value : not_a_number<double>);
  };
  return map(Function::LogicalOr, is("detect_positive", infinity<double>), is("detect_negative", -infinity<double>));
}

Array shrink(Call& call) {
  const Array x = cast(call[0], call[0].is_floating() ? call[0].type : DType::float64);
  const double limit = call.real("lambd", 0.5);
  const double bias = call.real("bias", 0);
  return where(x < -limit, x + bias, where(limit < x, x - bias, 0));
}

Array converted(Call& call, DType type) {
  call.type = type;
  return cast(call[0], type);
}

Array noise(Call& call, const Extents& extents, bool is_normal) {
  if (call.has("dtype")) call.type = type_of_code(call.whole("dtype"));
  const Array drawn = dynamic::random_like(at_home(filled(extents, 0, dynamic::widened(call.type))), is_normal);
  const double low = call.real("low", 0);
  return is_normal ? drawn * call.real("scale", 1) + call.real("mean", 0) : drawn * (call.real("high", 1) - low) + low;
}

template <bool IsNormal>
Array shaped_noise(Call& call) {
  call.type = DType::float32;
  return noise(call, extents_from(call.attribute("shape").wholes), IsNormal);
}

Array dropout(Call& call) {
  const Array x = call[0];
  const bool drops = call.run.state.training || call.whole_input(2, 0) != 0;
  const double ratio = drops ? call.real_input(1, call.real("ratio", 0.5)) : 0;
  require(ratio >= 0 && ratio < 1, "the ratio is ", ratio, ", and must be from 0 to under 1");
  const Array kept = ratio > 0       ? ratio <= noise(call, x.shape(), false)
                     : call.wants(1) ? filled(x.shape(), 1, DType::boolean)
                                     : Array();
  if (call.wants(1)) call.add(call.opset() < 10 ? cast(kept, x.type) : kept);
  return ratio > 0 ? where(kept, x * (1 / (1 - ratio)), 0) : x;
}

}  // namespace

void add_elementwise_operators(Operators& all) {
  using enum Function;
  const std::pair<const char*, Array (*)(Call&)> plain[] = {{"Abs", unary<Abs>},
                                                            {"Acos", unary<Acos>},
                                                            {"Acosh", unary<Acosh>},
                                                            {"Asin", unary<Asin>},
                                                            {"Asinh", unary<Asinh>},
                                                            {"Atan", unary<Atan>},
                                                            {"Atanh", unary<Atanh>},
                                                            {"Cos", unary<Cos>},
                                                            {"Cosh", unary<Cosh>},
                                                            {"Erf", unary<Erf>},
                                                            {"Exp", unary<Exp>},
                                                            {"HardSwish", unary<Hardswish>},
                                                            {"IsNaN", unary<IsNan>},
                                                            {"Log", unary<Log>},
                                                            {"Mish", unary<Mish>},
                                                            {"Neg", unary<Neg>},
                                                            {"Reciprocal", unary<Reciprocal>},
                                                            {"Relu", unary<Relu>},
                                                            {"Sigmoid", unary<Sigmoid>},
                                                            {"Sign", unary<Sign>},
                                                            {"Sin", unary<Sin>},
                                                            {"Sinh", unary<Sinh>},
                                                            {"Softsign", unary<Softsign>},
                                                            {"Sqrt", unary<Sqrt>},
                                                            {"Tan", unary<Tan>},
                                                            {"Tanh", unary<Tanh>}};
  for (const auto& [name, run] : plain) all[name] = {run};
  all["Ceil"] = {[](Call& call) { return rounded(Ceil, call[0]); }, "", "-"};
  all["Floor"] = {[](Call& call) { return rounded(Floor, call[0]); }, "", "-"};
  all["Round"] = {[](Call& call) { return rounded(Round, call[0]); }, "", "-"};

  // A constant that is subtracted or divided by is a mean or a spread, as where a model normalizes its input.
  all["Add"] = {folded<Add>, "", "dd"};
  all["Sub"] = {folded<Sub>, "", "d-"};
  all["Mul"] = {folded<Mul>, "", "dd"};
  all["Div"] = {[](Call& call) { return call[0] / call[1]; }, "", "d-"};
  all["Pow"] = {power, "", "d-"};
  all["Mod"] = {[](Call& call) { return map(call.flag("fmod") ? Fmod : Remainder, call[0], call[1]); }, "fmod=0|1",
                "d-"};
  all["Max"] = {folded<Maximum>, "", "d*"};
  all["Min"] = {folded<Minimum>, "", "d*"};
  all["Sum"] = {folded<Add>, "", "d*"};
  all["Mean"] = {[](Call& call) { return folded<Add>(call) / call.count(); }, "", "d*"};
  all["Clip"] = {clip, "min max", "d?--"};

  all["Equal"] = {folded<Equal>, "", "--"};
  all["Less"] = {folded<Less>, "", "--"};
  all["LessOrEqual"] = {folded<LessEqual>, "", "--"};
  all["Greater"] = {swapped<Less>, "", "--"};
  all["GreaterOrEqual"] = {swapped<LessEqual>, "", "--"};
  all["And"] = {folded<LogicalAnd>, "", "--"};
  all["Or"] = {folded<LogicalOr>, "", "--"};
  all["Xor"] = {folded<LogicalXor>, "", "--"};
  all["Not"] = {[](Call& call) { return map(LogicalXor, call[0], 1); }, "", "-"};
  all["IsInf"] = {is_infinite_operator, "detect_negative detect_positive", "-"};
  all["Where"] = {[](Call& call) { return call.type = call.stored(1).type, where(call[0], call[1], call[2]); }, "",
                  "-dd"};

  all["LeakyRelu"] = {[](Call& call) { return map(LeakyRelu, call[0], call.real("alpha", 0.01)); }, "alpha"};
  all["PRelu"] = {[](Call& call) {
                    return call[0].is_floating() ? map(LeakyRelu, call[0], call[1])
                                                 : where(call[0] < 0, call[0] * call[1], call[0]);
                  },
                  "", "dw"};
  all["Elu"] = {[](Call& call) { return map(Elu, call[0], call.real("alpha", 1)); }, "alpha"};
  all["Celu"] = {[](Call& call) { return map(Celu, call[0], call.real("alpha", 1)); }, "alpha"};
  all["Selu"] = {[](Call& call) {
                   return map(Elu, call[0], call.real("alpha", 1.6732632423543772)) *
                          call.real("gamma", 1.0507009873554805);
                 },
                 "alpha gamma"};
  all["HardSigmoid"] = {
      [](Call& call) { return map(Clamp, call[0] * call.real("alpha", 0.2) + call.real("beta", 0.5), 0, 1); },
      "alpha beta"};
  all["ThresholdedRelu"] = {[](Call& call) { return where(call.real("alpha", 1) < call[0], call[0], 0); }, "alpha"};
  all["Swish"] = {[](Call& call) { return call[0] * map(Sigmoid, call[0] * call.real("alpha", 1)); }, "alpha"};
  all["Softplus"] = {[](Call& call) { return map(Softplus, call[0], 1, 40); }};
  all["Gelu"] = {[](Call& call) { return map(call.word("approximate", "none") == "tanh" ? GeluTanh : Gelu, call[0]); },
                 "approximate=none|tanh"};
  all["Shrink"] = {shrink, "bias lambd"};

  all["Identity"] = {[](Call& call) { return call.more = {call.any(0)}, Array(); }, "", "="};
  all["Cast"] = {[](Call& call) { return converted(call, type_of_code(call.whole("to"))); }, "to saturate round_mode",
                 "="};
  all["CastLike"] = {[](Call& call) { return converted(call, call.stored(1).type); }, "saturate round_mode", "=-"};

  // The numbers come from the device's stream, whatever `seed` says.
  all["Dropout"] = {dropout, "ratio seed", "d?--", 2};
  all["RandomNormal"] = {shaped_noise<true>, "dtype mean scale seed shape", "?-"};
  all["RandomUniform"] = {shaped_noise<false>, "dtype high low seed shape", "?-"};
  all["RandomNormalLike"] = {[](Call& call) { return noise(call, call[0].shape(), true); }, "dtype mean scale seed",
                             "-"};
  all["RandomUniformLike"] = {[](Call& call) { return noise(call, call[0].shape(), false); }, "dtype high low seed",
                              "-"};
}

}  // namespace weft::detail::onnx::reading
