// Elementwise functions, activations and reductions.
#include "case.hpp"
#include "weft/ops/activation.hpp"
#include "weft/ops/dropout.hpp"
#include "weft/ops/max.hpp"
#include "weft/ops/softmax.hpp"

#define UNARY(op) rows[#op] = [](Case<T>& c) { c.answer(op(c.in(0))); }
#define BINARY(op) rows[#op] = [](Case<T>& c) { c.answer(op(c.in(0), c.in(1))); }
#define PAIR(op) rows[#op] = [](Case<T>& c) { c.with_pair([&](const auto& a, const auto& b) { c.answer(op(a, b)); }); }
#define REDUCTION(op) rows[#op] = [](Case<T>& c) { c.answer(op(c.in(0), c.list("dim"), c.flag("keepdim"))); }
#define TRUTH(op)                                                                            \
  rows[#op] = [](Case<T>& c) {                                                               \
    c.answer(op(c.is_mask(0) ? c.mask(0) : c.in(0) != 0, c.list("dim"), c.flag("keepdim"))); \
  }
#define EXTREME(op)                                                                                           \
  rows[#op] = [](Case<T>& c) {                                                                                \
    if (c.count() > 1) return c.answer(op(c.in(0), c.in(1)));                                                 \
    c.has("dim") ? c.answer(op(c.in(0), c.integer("dim"), c.flag("keepdim")).values) : c.answer(op(c.in(0))); \
  }
#define ALONG_AXIS(op) rows[#op] = [](Case<T>& c) { c.answer(op(c.in(0), c.integer("dim", -1))); }

namespace conformance { namespace {

using namespace weft;

template <class T>
void function_rows(Table<T>& rows) {
  UNARY(abs);
  UNARY(sign);
  UNARY(square);
  UNARY(floor);
  UNARY(ceil);
  UNARY(round);
  UNARY(sqrt);
  UNARY(rsqrt);
  UNARY(reciprocal);
  UNARY(exp);
  UNARY(expm1);
  UNARY(log);
  UNARY(log1p);
  UNARY(erf);
  UNARY(sin);
  UNARY(cos);
  UNARY(tanh);
  UNARY(trunc);
  UNARY(log2);
  UNARY(log10);
  UNARY(tan);
  UNARY(asin);
  UNARY(acos);
  UNARY(atan);
  UNARY(sinh);
  UNARY(cosh);
  UNARY(asinh);
  UNARY(acosh);
  UNARY(atanh);
  UNARY(isnan);
  UNARY(isinf);
  UNARY(isfinite);
  PAIR(minimum);
  PAIR(maximum);
  PAIR(floor_divide);
  PAIR(remainder);
  PAIR(fmod);
  BINARY(atan2);
  BINARY(logaddexp);
  rows["nan_to_num"] = [](Case<T>& c) {
    const NanToNumOptions usual;
    c.answer(
        nan_to_num(c.in(0), {c.number("nan"), c.number("posinf", usual.posinf), c.number("neginf", usual.neginf)}));
  };
  rows["isclose"] = [](Case<T>& c) {
    c.answer(isclose(c.in(0), c.in(1), {c.number("rtol", 1e-5), c.number("atol", 1e-8), c.flag("equal_nan")}));
  };
  rows["lerp"] = [](Case<T>& c) {
    c.answer(c.count() > 2 ? lerp(c.in(0), c.in(1), c.in(2)) : lerp(c.in(0), c.in(1), c.number("weight")));
  };
  rows["pow"] = [](Case<T>& c) {
    c.answer(c.count() > 1 ? pow(c.in(0), c.in(1)) : pow(c.in(0), c.number("exponent")));
  };
  rows["clamp"] = rows["clamp_min"] = [](Case<T>& c) {
    if (c.count() > 1) return c.answer(c.count() > 2 ? clamp(c.in(0), c.in(1), c.in(2)) : clamp_min(c.in(0), c.in(1)));
    if (!c.has("max")) return c.answer(clamp_min(c.in(0), c.number("min")));
    c.answer(c.has("min") ? clamp(c.in(0), c.number("min"), c.number("max")) : clamp_max(c.in(0), c.number("max")));
  };
  rows["clamp_max"] = [](Case<T>& c) {
    c.answer(c.count() > 1 ? clamp_max(c.in(0), c.in(1)) : clamp_max(c.in(0), c.number("max")));
  };
  rows["masked_fill"] = [](Case<T>& c) { c.answer(masked_fill(c.in(0), c.mask(1), c.number("value"))); };
}

template <class T>
void activation_rows(Table<T>& rows) {
  UNARY(sigmoid);
  UNARY(logsigmoid);
  UNARY(relu);
  UNARY(relu6);
  UNARY(silu);
  UNARY(mish);
  UNARY(selu);
  UNARY(softsign);
  UNARY(hardsigmoid);
  UNARY(hardswish);
  UNARY(tanhshrink);
  BINARY(prelu);
  ALONG_AXIS(glu);
  rows["gelu"] = [](Case<T>& c) {
    c.answer(gelu(c.in(0), c.is_word("approximate", "tanh", "none") ? Approximate::tanh : Approximate::none));
  };
  rows["leaky_relu"] = [](Case<T>& c) { c.answer(leaky_relu(c.in(0), c.number("negative_slope", 0.01))); };
  rows["hardshrink"] = [](Case<T>& c) { c.answer(hardshrink(c.in(0), c.number("lambd", 0.5))); };
  rows["softshrink"] = [](Case<T>& c) { c.answer(softshrink(c.in(0), c.number("lambd", 0.5))); };
  rows["threshold"] = [](Case<T>& c) { c.answer(threshold(c.in(0), c.number("threshold"), c.number("value"))); };
  rows["dropout"] = [](Case<T>& c) { c.answer(dropout(c.in(0), c.number("p", 0.5), c.flag("training", true))); };
  rows["elu"] = [](Case<T>& c) { c.answer(elu(c.in(0), c.number("alpha", 1))); };
  rows["celu"] = [](Case<T>& c) { c.answer(celu(c.in(0), c.number("alpha", 1))); };
  rows["softplus"] = [](Case<T>& c) { c.answer(softplus(c.in(0), {c.number("beta", 1), c.number("threshold", 20)})); };
  rows["hardtanh"] = [](Case<T>& c) { c.answer(hardtanh(c.in(0), c.number("min_val", -1), c.number("max_val", 1))); };
}

VarianceOptions variance_options(const Arguments& c) { return {c.number("correction", c.number("unbiased", 1))}; }

template <class T>
void reduction_rows(Table<T>& rows) {
  REDUCTION(amax);
  REDUCTION(amin);
  REDUCTION(argmax);
  REDUCTION(argmin);
  REDUCTION(prod);
  REDUCTION(logsumexp);
  EXTREME(max);
  EXTREME(min);
  TRUTH(any);
  TRUTH(all);
  ALONG_AXIS(softmax);
  ALONG_AXIS(log_softmax);
  ALONG_AXIS(cumsum);
  rows["var"] = [](Case<T>& c) { c.answer(var(c.in(0), c.list("dim"), c.flag("keepdim"), variance_options(c))); };
  rows["std"] = [](Case<T>& c) { c.answer(stddev(c.in(0), c.list("dim"), c.flag("keepdim"), variance_options(c))); };
  rows["normalize"] = [](Case<T>& c) {
    c.answer(normalize(c.in(0), {c.number("p", 2), c.integer("dim", 1), c.number("eps", 1e-12)}));
  };
  rows["norm"] = [](Case<T>& c) {
    c.answer(vector_norm(c.in(0), c.list("dim"), c.flag("keepdim"), {c.number("p", 2)}));
  };
}

CONFORMANCE_ROWS(function_rows);
CONFORMANCE_ROWS(activation_rows);
CONFORMANCE_ROWS(reduction_rows);

}}  // namespace conformance
