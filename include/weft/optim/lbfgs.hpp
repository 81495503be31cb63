// Limited-memory BFGS, for a loss that is the same in every call. It reads numbers on the host, so no plan repeats it.
#pragma once

#include "weft/nn/vector.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/matrix.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/optim/line_search.hpp"

namespace weft::optim { inline namespace WEFT_CONFIG {

/// How `LBFGS` chooses the length of a step.
enum class LineSearch { strong_wolfe, none };

struct LBFGSOptions {
  double lr = 1;
  Index max_iter = 20;  ///< in one `step`
  Index max_eval = -1;  ///< calls of the function in one `step`, and 1.25 * max_iter if it is negative
  double tolerance_grad = 1e-7;
  double tolerance_change = 1e-9;
  Index history_size = 100;
  LineSearch line_search_fn = LineSearch::strong_wolfe;
};

/// `optimizer.step([&] { return loss(model); })`. It keeps two vectors of all the parameters for each of `history_size`
/// steps.
template <class T = float, class D = Cpu>
class LBFGS {
  using Vector = detail::Any<T, D>;
  static constexpr const char* name = "LBFGS";

 public:
  static constexpr const char* part_name = "optimizer";

  /// Takes what the other optimizers do, but for the parameters that are frozen now.
  template <detail::HoldsTensors Holder>
  explicit LBFGS(const Holder& parameters, const LBFGSOptions& options = {}) : options_(options) {
    static_assert(detail::is_real<T>, "LBFGS: the parameters must be float or double");
    if (!detail::check_option(name, "lr", options.lr, options.lr > 0 && detail::is_finite(options.lr), "above 0") ||
        !detail::check_option(name, "history_size", options.history_size, options.history_size > 0, "above 0"))
      return;
    parameters_ = detail::listed_parameters(name, parameters, false);
    Index count = 0;
    for (const Vector& x : parameters_) count += x.numel(), detail::node_of(x)->trainable = true;
    if (parameters_.size() == 0) return;
    pairs_ = detail::filled<T>(name, parameters_[0], {options.history_size, 2, count}, 0);
    inverses_ = detail::filled<T>(name, pairs_, options.history_size, 0);
  }

  /// Calls `function()` several times, each under a tape of its own, and gives its first loss. The function returns one
  /// number. If it fails, the parameters are left at the last point that was accepted.
  template <class Function>
  Tensor<Shape<>, T, D> step(const Function& function) {
    if (!detail::usable(name, inverses_) || !detail::check_not_capturing(name, "it decides by values on the host"))
      return {};
    const NoGrad pause;
    Vector place = detail::end_to_end(name, parameters_, [](const Vector& x) { return x; });
    const auto restore = [&] { detail::write_end_to_end(name, place, parameters_); };
#if WEFT_EXCEPTIONS
    try {
      const double first = descend(function, place);
      return restore(), full<Shape<>, T>(place.device(), first);
    } catch (...) {
      restore();
      throw;
    }
#else
    const detail::ErrorWatch errors;
    const double first = descend(function, place);
    restore();
    return errors.failed() ? Tensor<Shape<>, T, D>() : full<Shape<>, T>(place.device(), first);
#endif
  }

  template <class Visitor>
  void visit_state(Visitor& visit) {
    visit.expect("rule", name);
    visit("pairs", pairs_);
    visit("inverses", inverses_);
    visit("count", count_, [](Index saved) { return saved >= 0; });
    visit("scale", scale_);
  }

 private:
  struct Trial {
    double step, loss, slope;
    Vector gradient;
  };

  static double number(const Vector& x) { return static_cast<double>(x.item()); }

  Trial evaluate(const auto& function) const {
    Tape tape;
    const auto loss = function();
    const Gradients gradients = tape.backward(loss);
    return {0, static_cast<double>(loss.item()), 0,
            detail::end_to_end(name, parameters_, [&](const Vector& x) { return gradients[x]; })};
  }

  // Moves `place`, and gives the loss where it started.
  double descend(const auto& function, Vector& place) {
    const detail::ErrorWatch errors;
    Trial here = evaluate(function);
    const double first = here.loss;
    if (!errors.failed() && !detail::is_finite(first + number(sum(abs(here.gradient)))))
      detail::fail(ErrorCode::not_finite, name, ": the loss or its gradient is not finite");
    const Index most = options_.max_eval >= 0 ? options_.max_eval : options_.max_iter * 5 / 4;
    for (Index turn = 0, calls = 1; turn < options_.max_iter && (turn == 0 || calls < most) && !errors.failed();
         ++turn) {
      if (number(amax(abs(here.gradient))) <= options_.tolerance_grad) break;
      const Vector way = direction(here.gradient);
      here.step = 0, here.slope = number(dot(here.gradient, way));
      if (here.slope > -options_.tolerance_change) break;
      const auto at = [&](double step) {
        detail::write_end_to_end<T, D>(name, place + step * way, parameters_);
        Trial trial = evaluate(function);
        trial.step = step, trial.slope = number(dot(trial.gradient, way)), ++calls;
        return trial;
      };
      const double guess = options_.lr * (count_ > 0 ? 1 : detail::smaller(1.0, 1 / number(sum(abs(here.gradient)))));
      const double resolution = options_.tolerance_change / number(amax(abs(way)));
      const Trial next = options_.line_search_fn == LineSearch::none
                             ? at(guess)
                             : detail::search_line(here, guess, resolution, 25, at);
      if (errors.failed()) break;
      if (!detail::is_finite(next.loss + next.slope))
        return detail::fail(ErrorCode::not_finite, name, ": the loss or its gradient is not finite"), first;
      place = place + next.step * way;
      remember(next.step * way, next.gradient - here.gradient);
      const double gain = here.loss - next.loss;
      if (next.step <= resolution || detail::larger(gain, -gain) < options_.tolerance_change) break;
      here = next;
    }
    return first;
  }

  // A pair that shows no curvature would spoil the estimate.
  void remember(const Vector& move, const Vector& change) {
    const double curvature = number(dot(move, change));
    if (!(curvature > 1e-10)) return;
    const Index slot = count_++ % options_.history_size;
    assign(select(pairs_, 0, slot), stack<0>(move, change));
    assign(select(inverses_, 0, slot), 1 / curvature);
    scale_ = curvature / number(dot(change, change));
  }

  // Minus the gradient, times the estimate of the inverse Hessian.
  Vector direction(const Vector& gradient) const {
    const Index first = detail::larger<Index>(count_ - options_.history_size, 0);
    const auto part = [&](Index at, Index which) {
      return select(select(pairs_, 0, at % options_.history_size), 0, which);
    };
    const auto share = [&](Index at, Index which, const Vector& x) -> Vector {
      return dot(part(at, which), x) * select(inverses_, 0, at % options_.history_size);
    };
    detail::List<Vector> shares;
    if (!shares.make_room(name, detail::node_of(pairs_)->device, count_ - first)) return {};
    Vector way = -gradient;
    for (Index at = count_ - 1; at >= first; --at) way = way - shares.push(share(at, 0, way)) * part(at, 1);
    way = way * scale_;
    for (Index at = first; at < count_; ++at) way = way + (shares[count_ - 1 - at] - share(at, 1, way)) * part(at, 0);
    return way;
  }

  LBFGSOptions options_;
  detail::List<Vector> parameters_;
  Vector pairs_;     // a ring of [move, change of the gradient]
  Vector inverses_;  // of each pair's product
  Index count_ = 0;  // of the pairs so far
  double scale_ = 1;
};

template <detail::HoldsTensors Holder>
LBFGS(const Holder&, const LBFGSOptions& = {})
    -> LBFGS<detail::ElementOf<detail::FirstHolder<Holder>>, detail::DeviceOf<detail::FirstHolder<Holder>>>;

}}  // namespace weft::optim::WEFT_CONFIG
