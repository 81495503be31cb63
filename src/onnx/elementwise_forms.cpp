// The ONNX forms of the elementwise functors, by their names.
#include <numbers>

#include "onnx/site.hpp"
#include "weft/ops/map.hpp"

namespace weft::detail::onnx {
namespace {

struct Operands {
  Term a, b, c;
  std::optional<double> known[3];  // of an operand that is a number, and the same at all extents
  bool is_number[3];
};

Term unary(const char* type, const Term& x) { return node(type, {x}); }
Term negated(const Term& x) { return x.is_floating() ? unary("Neg", x) : 0 - x; }
Term absolute(const Term& x) { return unary("Abs", x); }
Term truth(const Term& x) { return cast(x, DType::boolean); }
Term ordered(const Term& x) { return x.type == DType::boolean ? cast(x, DType::int32) : x; }
Term rounded(const char* type, const Term& x) { return x.is_floating() ? unary(type, x) : x; }
Term softplus(const Term& x) { return unary("Softplus", x); }

// Both keep their digits near 0.
Term exp_minus_one(const Term& x) { return unary("Tanh", x * 0.5) * (unary("Exp", x) + 1); }

Term log_one_plus(const Term& x) {
  const Term sum = x + 1;
  const Term added = sum - 1;
  return where(equal(added, 0), x, unary("Log", sum) * where(equal(added, x), 1, x / added));
}

Term not_a_number(const Term& x) { return unary("Not", equal(x, x)); }
Term is_infinite_term(const Term& x) {
  return x.is_floating() ? equal(absolute(x), infinity<double>) : not_a_number(x);
}

Term remainder_of(const Term& a, const Term& b) {
  if (!a.is_floating()) return node("Mod", {a, b});
  const Term rest = node("Mod", {a, b}, {{"fmod", 1}});
  return where(unary("Sign", rest) * b < 0, rest + b, rest);
}

Term clamped(const Operands& x) {
  return x.is_number[1] && x.is_number[2] ? node("Clip", {x.a, x.b, x.c}) : minimum(maximum(x.a, x.b), x.c);
}

Term huber(const Operands& x) {
  const Term error = absolute(x.a - x.b);
  return where(error < x.c, 0.5 * error * error, x.c * (error - 0.5 * x.c));
}

Term gelu(const Term& x, bool by_tanh) {
  if (x.builder->opset >= 20) return node("Gelu", {x}, {{"approximate", by_tanh ? "tanh" : "none"}});
  if (!by_tanh) return x * (unary("Erf", x / std::numbers::sqrt2) + 1) * 0.5;
  const Term inner = (x + binary("Pow", x, 3) * 0.044715) * (std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return x * 0.5 * (unary("Tanh", inner) + 1);
}

Term angle(const Term& up, const Term& across) {
  const Term half_turn = where(up < 0, up.builder->number(-std::numbers::pi, up.type), std::numbers::pi);
  const Term slope = unary("Atan", up / across);
  return where(equal(across, 0), unary("Sign", up) * (std::numbers::pi / 2),
               where(across < 0, slope + half_turn, slope));
}

// Those that ONNX has, with the same operands.
const std::map<std::string_view, const char*> direct_forms{{"add", "Add"},
                                                           {"sub", "Sub"},
                                                           {"mul", "Mul"},
                                                           {"div", "Div"},
                                                           {"abs", "Abs"},
                                                           {"sign", "Sign"},
                                                           {"pow", "Pow"},
                                                           {"maximum", "Max"},
                                                           {"minimum", "Min"},
                                                           {"clamp_min", "Max"},
                                                           {"clamp_max", "Min"},
                                                           {"sqrt", "Sqrt"},
                                                           {"reciprocal", "Reciprocal"},
                                                           {"exp", "Exp"},
                                                           {"log", "Log"},
                                                           {"erf", "Erf"},
                                                           {"sin", "Sin"},
                                                           {"cos", "Cos"},
                                                           {"tan", "Tan"},
                                                           {"asin", "Asin"},
                                                           {"acos", "Acos"},
                                                           {"atan", "Atan"},
                                                           {"sinh", "Sinh"},
                                                           {"cosh", "Cosh"},
                                                           {"tanh", "Tanh"},
                                                           {"asinh", "Asinh"},
                                                           {"acosh", "Acosh"},
                                                           {"atanh", "Atanh"},
                                                           {"sigmoid", "Sigmoid"},
                                                           {"selu", "Selu"},
                                                           {"softsign", "Softsign"},
                                                           {"hardswish", "HardSwish"}};

#define WEFT_FORM(name, ...) {name, [](const Operands& x) -> Term { return __VA_ARGS__; }}

const std::map<std::string_view, Term (*)(const Operands&)> composed_forms{
    WEFT_FORM("where", where(x.a, x.b, x.c)),
    WEFT_FORM("eq", equal(x.a, x.b)),
    WEFT_FORM("ne", unary("Not", equal(x.a, x.b))),
    WEFT_FORM("lt", ordered(x.a) < ordered(x.b)),
    WEFT_FORM("le", ordered(x.a) <= ordered(x.b)),
    WEFT_FORM("gt", ordered(x.b) < ordered(x.a)),
    WEFT_FORM("ge", ordered(x.b) <= ordered(x.a)),
    WEFT_FORM("logical_and", binary("And", truth(x.a), truth(x.b))),
    WEFT_FORM("logical_or", binary("Or", truth(x.a), truth(x.b))),
    WEFT_FORM("logical_xor", binary("Xor", truth(x.a), truth(x.b))),
    WEFT_FORM("isnan", not_a_number(x.a)),
    WEFT_FORM("isinf", is_infinite_term(x.a)),
    WEFT_FORM("isfinite", x.a.is_floating() ? absolute(x.a) < infinity<double> : equal(x.a, x.a)),

    WEFT_FORM("neg", negated(x.a)),
    WEFT_FORM("square", x.a* x.a),
    WEFT_FORM("floor", rounded("Floor", x.a)),
    WEFT_FORM("ceil", rounded("Ceil", x.a)),
    WEFT_FORM("round", rounded("Round", x.a)),
    WEFT_FORM("trunc", x.a.is_floating() ? where(x.a < 0, unary("Ceil", x.a), unary("Floor", x.a)) : x.a),
    WEFT_FORM("fmod", x.a.is_floating() ? node("Mod", {x.a, x.b}, {{"fmod", 1}}) : x.a - x.a / x.b * x.b),
    WEFT_FORM("remainder", remainder_of(x.a, x.b)),
    WEFT_FORM("floor_divide",
              x.a.is_floating() ? where(equal(x.b, 0), x.a / x.b, unary("Round", (x.a - remainder_of(x.a, x.b)) / x.b))
                                : (x.a - remainder_of(x.a, x.b)) / x.b),
    WEFT_FORM("clamp", clamped(x)),
    WEFT_FORM("lerp", where(absolute(x.c) < 0.5, x.a + x.c * (x.b - x.a), x.b + (x.c - 1) * (x.b - x.a))),
    WEFT_FORM("rsqrt", unary("Reciprocal", unary("Sqrt", x.a))),
    WEFT_FORM("expm1", exp_minus_one(x.a)),
    WEFT_FORM("log1p", log_one_plus(x.a)),
    WEFT_FORM("log2", unary("Log", x.a) * std::numbers::log2e),
    WEFT_FORM("log10", unary("Log", x.a) * std::numbers::log10e),
    WEFT_FORM("logaddexp", maximum(x.a, x.b) + softplus(where(equal(x.a, x.b), 0, negated(absolute(x.a - x.b))))),
    WEFT_FORM("ndtr", (unary("Erf", x.a / std::numbers::sqrt2) + 1) * 0.5),
    WEFT_FORM("atan2", angle(x.a, x.b)),
    WEFT_FORM("hypot", node("Sqrt", {x.a * x.a + x.b * x.b})),

    WEFT_FORM("relu", x.a.is_floating() ? unary("Relu", x.a) : maximum(x.a, 0)),
    WEFT_FORM("leaky_relu", x.known[1] ? node("LeakyRelu", {x.a}, {Attribute::real("alpha", *x.known[1])})
                                       : node("PRelu", {x.a, x.b})),
    WEFT_FORM("elu", x.known[1] ? node("Elu", {x.a}, {Attribute::real("alpha", *x.known[1])})
                                : where(0 < x.a, x.a, x.b* exp_minus_one(x.a))),
    WEFT_FORM("celu", where(0 < x.a, x.a, x.b* exp_minus_one(x.a / x.b))),
    WEFT_FORM("silu", x.a* unary("Sigmoid", x.a)),
    WEFT_FORM("mish", x.a.builder->opset >= 18 ? unary("Mish", x.a) : x.a * unary("Tanh", softplus(x.a))),
    WEFT_FORM("gelu", gelu(x.a, false)),
    WEFT_FORM("gelu_tanh", gelu(x.a, true)),
    WEFT_FORM("logsigmoid", negated(softplus(negated(x.a)))),
    WEFT_FORM("softplus", x.known[1] == 1 && x.known[2] >= 20 ? softplus(x.a)
                                                              : where(x.c < x.a * x.b, x.a, softplus(x.a* x.b) / x.b)),
    WEFT_FORM("hardtanh", clamped(x)),
    WEFT_FORM("hardsigmoid", node("HardSigmoid", {x.a}, {Attribute::real("alpha", 1.0 / 6)})),
    WEFT_FORM("hardshrink", where(absolute(x.a) <= x.b, 0, x.a)),
    WEFT_FORM("softshrink", x.a - node("Clip", {x.a, negated(x.b), x.b})),
    WEFT_FORM("threshold", where(x.a <= x.b, x.c, x.a)),

    WEFT_FORM("mse_loss", binary("Pow", x.a - x.b, 2)),
    WEFT_FORM("l1_loss", absolute(x.a - x.b)),
    WEFT_FORM("huber_loss", huber(x)),
    WEFT_FORM("smooth_l1_loss", huber(x) / x.c),
    WEFT_FORM("binary_cross_entropy",
              (x.b - 1) * maximum(log_one_plus(negated(x.a)), -100) - x.b * maximum(unary("Log", x.a), -100)),
    WEFT_FORM("binary_cross_entropy_with_logits", (1 - x.b) * softplus(x.a) + x.c * x.b * softplus(negated(x.a))),
    WEFT_FORM("kl_div", where(equal(x.b, 0), 0, x.b* unary("Log", x.b)) - x.b * x.a)};

#undef WEFT_FORM

Term map_form(Site& op) {
  const auto& map = op.options<MapOp<float, Cpu>>();
  const bool chooses = op.function() == "where";
  const DType type = Site::widened(chooses ? op.result_type() : op.stored(op.has(0) ? 0 : op.has(1) ? 1 : 2).type);
  Operands x{};
  std::vector<Term> all;
  for (int i = 0; i < map.functor->arity; ++i) {
    x.is_number[i] = !op.has(i);
    if (op.has(i)) {
      all.push_back(op[i]);
      continue;
    }
    // A comparison would turn an error in the last bit into another answer.
    const Quantity number = op.quantity(&map.scalars[i], type, op.result_type() == DType::boolean);
    x.known[i] = number.constant();
    all.push_back(op.builder.number(number, type));
  }
  if (const auto direct = direct_forms.find(op.function()); direct != direct_forms.end())
    return node(direct->second, all);
  const auto composed = composed_forms.find(op.function());
  if (composed == composed_forms.end()) op.refuse("the op has no ONNX form");
  all.resize(3);
  x.a = all[0];
  x.b = all[1];
  x.c = all[2];
  return composed->second(x);
}

}  // namespace

void add_elementwise_forms(Forms& forms) {
  forms["map"] = map_form;
  forms["copy"] = [](Site& op) { return op.stored(0); };
}

}  // namespace weft::detail::onnx
