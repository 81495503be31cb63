// Linear algebra, derivatives of functions, and distributions. numerics.py has what each row must answer.
#include "case.hpp"
#include "weft/distributions/continuous.hpp"
#include "weft/distributions/multivariate_normal.hpp"
#include "weft/ops/decomposition.hpp"
#include "weft/ops/jacobian.hpp"

namespace conformance { namespace {

using namespace weft;

template <class X>
X symmetric(const X& a) {
  return (a + transpose(a, -2, -1)) / 2;
}

template <class T>
void algebra_rows(Table<T>& rows) {
  ANSWER("solve", solve(c.in(0), c.in(1)));
  ANSWER("solve_triangular",
         solve_triangular(c.in(0), c.in(1), {c.flag("upper"), c.flag("left", true), c.flag("unitriangular")}));
  ANSWER("cholesky", cholesky(c.in(0), {c.flag("upper")}));
  ANSWER("cholesky_solve", cholesky_solve(c.in(0), tril(c.in(1))));
  ANSWER("inv", inv(c.in(0)));
  ANSWER("det", det(c.in(0)));
  ANSWER("cross", cross(c.in(0), c.in(1), c.integer("dim")));
  ANSWER("trace", trace(c.in(0)));
  ANSWER("pinv", pinv(c.in(0), {.rtol = c.number("rtol", -1)}));
  ANSWER("lstsq", lstsq(c.in(0), c.in(1)));
  ANSWER("matrix_exp", matrix_exp(c.in(0)));
  rows["slogdet"] = [](Case<T>& c) {
    const auto [sign, size] = slogdet(c.in(0));
    c.answer(c.joined({sign, size}));
  };
  rows["residual"] = [](Case<T>& c) { c.answer(matmul(c.in(0), solve(c.in(0), c.in(1)))); };

  // Signs are arbitrary, so the factors are squared, or multiplied back together.
  rows["qr"] = [](Case<T>& c) {
    const auto [q, r] = qr(c.in(0), {c.is_word("mode", "complete", "reduced")});
    c.answer(c.flag("parts") ? c.joined({square(q), square(r)})
                             : c.joined({matmul(q, r), matmul(transpose(q, -2, -1), q)}));
  };
  rows["svd"] = [](Case<T>& c) {
    const auto [u, s, vh] = svd(c.in(0), {c.flag("full_matrices")});
    if (c.flag("parts")) return c.answer(c.joined({square(u), s, square(vh)}));
    const Index k = s.size(-1);
    c.answer(c.joined({s, matmul(narrow(u, -1, 0, k) * unsqueeze(s, -2), narrow(vh, -2, 0, k)),
                       matmul(transpose(u, -2, -1), u), matmul(vh, transpose(vh, -2, -1))}));
  };
  rows["eigh"] = [](Case<T>& c) {
    const auto [values, vectors] = eigh(symmetric(c.in(0)));
    const auto flipped = transpose(vectors, -2, -1);
    c.answer(c.flag("parts")
                 ? c.joined({values, square(vectors)})
                 : c.joined({values, matmul(vectors * unsqueeze(values, -2), flipped), matmul(flipped, vectors)}));
  };
  ANSWER("spectral_sum", sum(exp(eigh(symmetric(c.in(0))).eigenvalues), -1));
  ANSWER("nuclear_norm", sum(svd(c.in(0)).S, -1));
}

// Each is of a small network whose weights are the second input, so the gradients are derivatives of derivatives.
template <class T>
void derivative_rows(Table<T>& rows) {
  using X = typename Case<T>::template Of<T>;
  static constexpr auto network = [](Case<T>& c) {
    return [weight = c.in(1)](const X& x) -> X { return softmax(tanh(linear(x, weight)) * sum(sin(x), -1, true), -1); };
  };
  static constexpr auto energy = [](Case<T>& c) {
    return [net = network(c)](const X& x) -> X { return sum(square(net(x)), -1); };
  };
  ANSWER("jacobian", jacobian(network(c), c.in(0)));
  ANSWER("batch_jacobian", batch_jacobian(network(c), c.in(0)));
  ANSWER("hessian", hessian(energy(c), c.in(0)));
  ANSWER("batch_hessian", batch_hessian(energy(c), c.in(0)));
  ANSWER("jvp", jvp(network(c), c.in(0), c.in(2)).product);
  ANSWER("vjp", vjp(network(c), c.in(0), c.in(2)).product);
}

template <class T>
void compare(Case<T>& c, const auto& p, const auto& q, const auto& value) {
  c.answer(c.joined({p.log_prob(value), p.entropy(), kl_divergence(p, q)}));
}

template <template <class, class, class> class Kind, class T>
void of_two(Case<T>& c) {
  using Own = Kind<AnyShape, T, Device>;
  compare(c, Own(c.in(0), c.in(1)), Own(c.in(2), c.in(3)), c.in(4));
}

template <template <class, class, class> class Kind, class T>
void of_chances(Case<T>& c, const auto& value) {
  using Own = Kind<AnyShape, T, Device>;
  compare(c, Own(c.in(0), distributions::from_logits), Own(c.in(1)), value);
}

template <class T>
void distribution_rows(Table<T>& rows) {
  rows["normal_distribution"] = of_two<distributions::Normal>;
  rows["uniform_distribution"] = of_two<distributions::Uniform>;
  rows["beta_distribution"] = of_two<distributions::Beta>;
  rows["multivariate_distribution"] = of_two<distributions::MultivariateNormal>;
  rows["categorical_distribution"] = [](Case<T>& c) { of_chances<distributions::Categorical>(c, c.indices(2)); };
  rows["bernoulli_distribution"] = [](Case<T>& c) { of_chances<distributions::Bernoulli>(c, c.in(2)); };
  rows["tanh_distribution"] = [](Case<T>& c) {
    const distributions::TanhNormal p(c.in(0), c.in(1)), q(c.in(2), c.in(3));
    c.answer(c.joined({p.log_prob(c.in(4)), kl_divergence(p, q)}));
  };
}

CONFORMANCE_ROWS(algebra_rows);
CONFORMANCE_ROWS(derivative_rows);
CONFORMANCE_ROWS(distribution_rows);

}}  // namespace conformance
