// Arithmetic, comparisons, views, sums, matrix products and the optimizers.
#include "case.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/optim/lbfgs.hpp"
#include "weft/optim/muon.hpp"
#include "weft/optim/rules.hpp"

namespace conformance { namespace {

using namespace weft;

#define PAIR(op) rows[#op] = [](Case<T>& c) { c.with_pair([&](const auto& a, const auto& b) { c.answer(op(a, b)); }); }

template <class T>
void arithmetic_rows(Table<T>& rows) {
  PAIR(add);
  PAIR(sub);
  PAIR(mul);
  PAIR(eq);
  PAIR(ne);
  PAIR(lt);
  PAIR(le);
  PAIR(gt);
  PAIR(ge);
  rows["div"] = [](Case<T>& c) { c.answer(c.has("other") ? c.in(0) / c.number("other") : c.in(0) / c.in(1)); };
  rows["neg"] = [](Case<T>& c) { c.with_numbers([&](const auto& x) { c.answer(-x); }); };
  rows["logical_and"] = [](Case<T>& c) { c.answer(c.mask(0) & c.mask(1)); };
  rows["logical_or"] = [](Case<T>& c) { c.answer(c.mask(0) | c.mask(1)); };
  rows["logical_xor"] = [](Case<T>& c) { c.answer(c.mask(0) ^ c.mask(1)); };
  rows["logical_not"] = [](Case<T>& c) { c.answer(~c.mask(0)); };
  rows["where"] = [](Case<T>& c) { c.answer(where(c.mask(0), c.in(1), c.in(2))); };
  rows["sum"] = [](Case<T>& c) {
    const auto row = [&](const auto& x) { c.answer(sum(x, c.list("dim"), c.flag("keepdim"))); };
    c.is_mask(0) ? row(c.mask(0)) : c.with_numbers(row);
  };
  rows["mean"] = [](Case<T>& c) { c.answer(mean(c.in(0), c.list("dim"), c.flag("keepdim"))); };
  rows["matmul"] = [](Case<T>& c) { c.answer(matmul(c.in(0), c.in(1))); };
  rows["linear"] = [](Case<T>& c) {
    c.answer(c.count() > 2 ? linear(c.in(0), c.in(1), c.in(2)) : linear(c.in(0), c.in(1)));
  };
}

template <class T>
void view_rows(Table<T>& rows) {
  rows["reshape"] = [](Case<T>& c) { c.answer(reshape(c.in(0), c.list("shape"))); };
  rows["permute"] = [](Case<T>& c) { c.answer(permute(c.in(0), c.list("dims"))); };
  rows["expand"] = [](Case<T>& c) { c.answer(expand(c.in(0), c.list("size"))); };
  rows["select"] = [](Case<T>& c) { c.answer(select(c.in(0), c.integer("dim"), c.integer("index"))); };
  rows["transpose"] = [](Case<T>& c) { c.answer(transpose(c.in(0), c.integer("dim0"), c.integer("dim1"))); };
  rows["flatten"] = [](Case<T>& c) { c.answer(flatten(c.in(0), c.integer("start_dim"), c.integer("end_dim", -1))); };
  rows["unflatten"] = [](Case<T>& c) { c.answer(unflatten(c.in(0), c.integer("dim"), c.list("sizes"))); };
  rows["squeeze"] = [](Case<T>& c) { c.answer(squeeze(c.in(0), c.list("dim"))); };
  rows["unsqueeze"] = [](Case<T>& c) { c.answer(unsqueeze(c.in(0), c.integer("dim"))); };
  rows["narrow"] = [](Case<T>& c) {
    c.answer(narrow(c.in(0), c.integer("dim"), c.integer("start"), c.integer("length")));
  };
  rows["chunk"] = [](Case<T>& c) { c.answer(chunk(c.in(0), c.integer("chunks"), c.integer("dim"))[0]); };
  rows["unbind"] = [](Case<T>& c) { c.answer(unbind(c.in(0), c.integer("dim"))[0]); };
  rows["slice"] = [](Case<T>& c) {
    const Index end = c.integer("end", std::numeric_limits<Index>::max());
    c.answer(slice(c.in(0), c.integer("dim"), c.integer("start"), end, c.integer("step", 1)));
  };
}

// `fields` are the options that the optimizer has besides the rate and the weight decay.
template <template <class, class> class Optimizer, class T>
void optimize(Case<T>& c, auto fields) {
  typename Optimizer<T, Device>::Options options;
  options.lr = c.number("lr", options.lr);
  options.weight_decay = c.number("weight_decay", options.weight_decay);
  if constexpr (requires { options.maximize; }) options.maximize = c.flag("maximize");
  fields(options);
  const auto parameter = c.in(0);
  Optimizer<T, Device> optimizer(parameter, options);
  for (const auto& row : unbind(c.in(1))) {
    Gradients gradients;
    gradients.set(parameter, row);
    optimizer.step(gradients);
  }
  c.answer(parameter);
}

template <template <class, class> class Optimizer, class T>
void adam(Case<T>& c) {
  optimize<Optimizer>(c, [&](auto& o) {
    if (c.has("betas")) o.betas = {c.numbers("betas").at(0), c.numbers("betas").at(1)};
    o.eps = c.number("eps", o.eps);
    o.amsgrad = c.flag("amsgrad");
  });
}

template <class T>
void optimizer_rows(Table<T>& rows) {
  rows["Adam"] = adam<optim::Adam>;
  rows["AdamW"] = adam<optim::AdamW>;
  rows["SGD"] = [](Case<T>& c) {
    optimize<optim::SGD>(c, [&](auto& o) {
      o.momentum = c.number("momentum");
      o.dampening = c.number("dampening");
      o.nesterov = c.flag("nesterov");
    });
  };
  rows["Muon"] = [](Case<T>& c) {
    optimize<optim::Muon>(c, [&](auto& o) {
      o.momentum = c.number("momentum", o.momentum);
      o.nesterov = c.flag("nesterov", true);
      if (c.is_word("adjust_lr_fn", "match_rms_adamw", "original"))
        o.adjust_lr_fn = optim::MuonScaling::match_rms_adamw;
    });
  };
  rows["LBFGS"] = [](Case<T>& c) {
    const auto x = c.in(0);
    const auto search = c.has("line_search_fn") && c.is_word("line_search_fn", "strong_wolfe", "")
                            ? optim::LineSearch::strong_wolfe
                            : optim::LineSearch::none;
    optim::LBFGS optimizer(x, {.lr = c.number("lr"),
                               .max_iter = c.integer("max_iter"),
                               .history_size = c.integer("history_size"),
                               .line_search_fn = search});
    for (int step = 0; step < 2; ++step)
      optimizer.step([&] { return sum(square(matmul(c.in(1), x) - 1)) + sum(square(square(x))); });
    c.answer(x);
  };
  rows["RMSprop"] = [](Case<T>& c) {
    optimize<optim::RMSprop>(c, [&](auto& o) {
      o.alpha = c.number("alpha", o.alpha);
      o.eps = c.number("eps", o.eps);
      o.momentum = c.number("momentum");
      o.centered = c.flag("centered");
    });
  };
  rows["Adagrad"] = [](Case<T>& c) {
    optimize<optim::Adagrad>(c, [&](auto& o) {
      o.lr_decay = c.number("lr_decay");
      o.initial_accumulator_value = c.number("initial_accumulator_value");
      o.eps = c.number("eps", o.eps);
    });
  };
}

CONFORMANCE_ROWS(arithmetic_rows);
CONFORMANCE_ROWS(view_rows);
CONFORMANCE_ROWS(optimizer_rows);

}}  // namespace conformance
