// Elementwise functions, activations and reductions.
#include "case.hpp"
#include "weft/ops/activation.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/ops/softmax.hpp"

#define UNARY(op) rows[#op] = [](Case<T>& c) { c.answer(op(c.in(0))); }
#define BINARY(op) rows[#op] = [](Case<T>& c) { c.answer(op(c.in(0), c.in(1))); }
#define REDUCTION(op) rows[#op] = [](Case<T>& c) { c.answer(op(c.in(0), c.list("dim"), c.flag("keepdim"))); }
#define ALONG_AXIS(op) rows[#op] = [](Case<T>& c) { c.answer(op(c.in(0), c.integer("dim", -1))); }

namespace conformance {
namespace {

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
  UNARY(nan_to_num);
  BINARY(minimum);
  BINARY(maximum);
  BINARY(atan2);
  rows["pow"] = [](Case<T>& c) {
    c.answer(c.count() > 1 ? pow(c.in(0), c.in(1)) : pow(c.in(0), c.number("exponent")));
  };
  rows["clamp"] = [](Case<T>& c) { c.answer(clamp(c.in(0), c.number("min"), c.number("max"))); };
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
  BINARY(prelu);
  ALONG_AXIS(glu);
  rows["gelu"] = [](Case<T>& c) {
    c.answer(gelu(c.in(0), c.text("approximate") == "tanh" ? Approximate::tanh : Approximate::none));
  };
  rows["leaky_relu"] = [](Case<T>& c) { c.answer(leaky_relu(c.in(0), c.number("negative_slope", 0.01))); };
  rows["elu"] = [](Case<T>& c) { c.answer(elu(c.in(0), c.number("alpha", 1))); };
  rows["celu"] = [](Case<T>& c) { c.answer(celu(c.in(0), c.number("alpha", 1))); };
  rows["softplus"] = [](Case<T>& c) { c.answer(softplus(c.in(0), {c.number("beta", 1), c.number("threshold", 20)})); };
  rows["hardtanh"] = [](Case<T>& c) { c.answer(hardtanh(c.in(0), c.number("min_val", -1), c.number("max_val", 1))); };
}

template <class T>
void reduction_rows(Table<T>& rows) {
  REDUCTION(amax);
  REDUCTION(amin);
  REDUCTION(argmax);
  REDUCTION(argmin);
  REDUCTION(prod);
  REDUCTION(logsumexp);
  ALONG_AXIS(softmax);
  ALONG_AXIS(log_softmax);
  ALONG_AXIS(cumsum);
  rows["var"] = [](Case<T>& c) {
    c.answer(var(c.in(0), c.list("dim"), c.flag("keepdim"), {c.number("correction", 1)}));
  };
  rows["std"] = [](Case<T>& c) {
    c.answer(stddev(c.in(0), c.list("dim"), c.flag("keepdim"), {c.number("correction", 1)}));
  };
  rows["normalize"] = [](Case<T>& c) { c.answer(normalize(c.in(0), {.dim = c.integer("dim", 1)})); };
}

CONFORMANCE_ROWS(function_rows);
CONFORMANCE_ROWS(activation_rows);
CONFORMANCE_ROWS(reduction_rows);

}  // namespace
}  // namespace conformance
