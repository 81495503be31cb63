// Muon, which steps a matrix by the orthogonal part of its momentum.
#pragma once

#include "weft/ops/math.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/optim/optimizer.hpp"

namespace weft::optim { inline namespace WEFT_CONFIG {

/// How the rate grows with a matrix's extents.
enum class MuonScaling { original, match_rms_adamw };

struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  std::array<double, 3> ns_coefficients = {3.4445, -4.775, 2.0315};
  double eps = 1e-7;
  Index ns_steps = 5;
  MuonScaling adjust_lr_fn = MuonScaling::original;
};

}}  // namespace weft::optim::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

struct MuonRule {
  using Options = optim::MuonOptions;
  static constexpr const char* name = "Muon";
  static constexpr const char* state[] = {"momentum_buffer"};

  static bool check(const Options& o) {
    return check_option(name, "weight_decay", o.weight_decay) && check_option(name, "momentum", o.momentum, true) &&
           check_option(name, "eps", o.eps) &&
           check_option(name, "ns_steps", o.ns_steps, o.ns_steps >= 0 && o.ns_steps < 100, "from 0 to 99");
  }

  // Newton and Schulz's iteration brings each singular value near 1.
  static void update(auto& u, const Options& o) {
    const Extents extents = shape_of(u.parameter);
    if (extents.size() != 2)
      return static_cast<void>(fail(ErrorCode::shape_mismatch, name, ": it takes only matrices, so give the parameter ",
                                    extents, " to another optimizer"));
    u.state[0] = lerp(u.gradient, u.state[0], o.momentum);
    const bool is_tall = extents[0] > extents[1];
    auto x = o.nesterov ? lerp(u.gradient, u.state[0], o.momentum) : u.state[0];
    x = (is_tall ? transpose(x, 0, 1) : x) / clamp_min(vector_norm(x), o.eps);
    const auto [a, b, c] = o.ns_coefficients;
    for (Index step = 0; step < o.ns_steps; ++step) {
      const auto gram = matmul(x, transpose(x, 0, 1));
      x = a * x + matmul(b * gram + c * matmul(gram, gram), x);
    }
    const auto rows = static_cast<double>(extents[0]), columns = static_cast<double>(larger<Index>(extents[1], 1));
    const double scale = o.adjust_lr_fn == optim::MuonScaling::original ? WEFT_LIBC(sqrt)(larger(rows / columns, 1.0))
                                                                        : 0.2 * WEFT_LIBC(sqrt)(larger(rows, columns));
    u.parameter = u.parameter * (1 - u.lr * o.weight_decay) - u.lr * scale * (is_tall ? transpose(x, 0, 1) : x);
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::optim { inline namespace WEFT_CONFIG {

/// For the weight matrices of hidden layers, with `MuonOptions`. Give all other parameters to `AdamW`.
WEFT_OPTIMIZER(Muon, detail::MuonRule);

}}  // namespace weft::optim::WEFT_CONFIG
