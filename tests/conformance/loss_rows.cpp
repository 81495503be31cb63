// The losses and the learning-rate schedules.
#include "case.hpp"
#include "weft/ops/cross_entropy.hpp"
#include "weft/ops/similarity.hpp"
#include "weft/optim/rules.hpp"
#include "weft/optim/schedules.hpp"

namespace conformance { namespace {

using namespace weft;

Reduction reduction_of(const Arguments& c) {
  const std::map<std::string, Reduction> names{{"mean", Reduction::mean},
                                               {"sum", Reduction::sum},
                                               {"none", Reduction::none},
                                               {"batchmean", Reduction::batchmean}};
  return names.at(c.text("reduction", "mean"));
}

// `loss(weight...)` gets the call's third tensor, if there is one.
template <class T>
void answer_weighted(Case<T>& c, auto loss) {
  c.answer(c.count() > 2 ? loss(c.in(2)) : loss());
}

template <class T>
void loss_rows(Table<T>& rows) {
  rows["mse_loss"] = [](Case<T>& c) { c.answer(mse_loss(c.in(0), c.in(1), {reduction_of(c)})); };
  rows["l1_loss"] = [](Case<T>& c) { c.answer(l1_loss(c.in(0), c.in(1), {reduction_of(c)})); };
  rows["huber_loss"] = [](Case<T>& c) {
    c.answer(huber_loss(c.in(0), c.in(1), {reduction_of(c), c.number("delta", 1)}));
  };
  rows["smooth_l1_loss"] = [](Case<T>& c) {
    c.answer(smooth_l1_loss(c.in(0), c.in(1), {reduction_of(c), c.number("beta", 1)}));
  };
  rows["kl_div"] = [](Case<T>& c) { c.answer(kl_div(c.in(0), c.in(1), {reduction_of(c), c.flag("log_target")})); };
  rows["binary_cross_entropy"] = [](Case<T>& c) {
    const LossOptions options{reduction_of(c)};
    answer_weighted(c, [&](auto... weight) { return binary_cross_entropy(c.in(0), c.in(1), weight..., options); });
  };
  rows["binary_cross_entropy_with_logits"] = [](Case<T>& c) {
    const LossOptions options{reduction_of(c)};
    if (c.count() > 3) return c.answer(binary_cross_entropy_with_logits(c.in(0), c.in(1), c.in(2), c.in(3), options));
    answer_weighted(
        c, [&](auto... weight) { return binary_cross_entropy_with_logits(c.in(0), c.in(1), weight..., options); });
  };
  rows["cross_entropy"] = [](Case<T>& c) {
    const CrossEntropyOptions options{c.integer("ignore_index", -100), reduction_of(c), c.number("label_smoothing")};
    answer_weighted(c, [&](auto... weight) {
      return c.is_indices(1) ? cross_entropy(c.in(0), c.indices(1), weight..., options)
                             : cross_entropy(c.in(0), c.in(1), weight..., options);
    });
  };
  rows["nll_loss"] = [](Case<T>& c) {
    const NLLLossOptions options{c.integer("ignore_index", -100), reduction_of(c)};
    answer_weighted(c, [&](auto... weight) { return nll_loss(c.in(0), c.indices(1), weight..., options); });
  };
  rows["cosine_similarity"] = [](Case<T>& c) {
    c.answer(cosine_similarity(c.in(0), c.in(1), {c.integer("dim", 1), c.number("eps", 1e-8)}));
  };
}

template <class Schedule, class T, class Options>
void answer_rates(Case<T>& c, const Options& options) {
  optim::SGD optimizer(zeros<Shape<1>, T>(c.device()), {.lr = c.number("lr")});
  Schedule schedule(optimizer, options);
  std::vector<T> rates(static_cast<std::size_t>(c.integer("steps")));
  for (T& rate : rates) {
    rate = static_cast<T>(optimizer.lr());
    schedule.step();
  }
  c.answer(tensor<AnyShape>(c.device(), rates));
}

template <class T>
void schedule_rows(Table<T>& rows) {
  using namespace optim;
  rows["StepLR"] = [](Case<T>& c) {
    answer_rates<StepLR>(c, StepLROptions{c.integer("step_size"), c.number("gamma", 0.1)});
  };
  rows["MultiStepLR"] = [](Case<T>& c) {
    std::vector<Index> milestones;
    for (const double step : c.numbers("milestones")) milestones.push_back(static_cast<Index>(step));
    answer_rates<MultiStepLR>(c, MultiStepLROptions{milestones, c.number("gamma", 0.1)});
  };
  rows["ExponentialLR"] = [](Case<T>& c) { answer_rates<ExponentialLR>(c, ExponentialLROptions{c.number("gamma")}); };
  rows["LinearLR"] = [](Case<T>& c) {
    answer_rates<LinearLR>(
        c, LinearLROptions{c.number("start_factor", 1.0 / 3), c.number("end_factor", 1), c.integer("total_iters", 5)});
  };
  rows["CosineAnnealingLR"] = [](Case<T>& c) {
    answer_rates<CosineAnnealingLR>(c, CosineAnnealingLROptions{c.integer("T_max"), c.number("eta_min")});
  };
  rows["OneCycleLR"] = [](Case<T>& c) {
    OneCycleLROptions options{c.number("max_lr"), c.integer("total_steps"), c.number("pct_start", 0.3)};
    if (c.is_word("anneal_strategy", "linear", "cos")) options.anneal_strategy = AnnealStrategy::linear;
    options.cycle_momentum = c.flag("cycle_momentum", true);
    options.base_momentum = c.number("base_momentum", options.base_momentum);
    options.max_momentum = c.number("max_momentum", options.max_momentum);
    options.div_factor = c.number("div_factor", options.div_factor);
    options.final_div_factor = c.number("final_div_factor", options.final_div_factor);
    options.three_phase = c.flag("three_phase");
    answer_rates<OneCycleLR>(c, options);
  };
}

CONFORMANCE_ROWS(loss_rows);
CONFORMANCE_ROWS(schedule_rows);

}}  // namespace conformance
