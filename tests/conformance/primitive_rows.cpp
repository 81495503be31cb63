// Arithmetic, comparisons, views, sums, matrix products and the optimizers.
#include "case.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/optim/rules.hpp"

namespace conformance {
namespace {

using namespace weft;

template <class T>
void arithmetic_rows(Table<T>& rows) {
  rows["add"] = [](Case<T>& c) {
    c.is_indices(0) ? c.answer(c.indices(0) + c.indices(1)) : c.answer(c.in(0) + c.in(1));
  };
  rows["sub"] = [](Case<T>& c) { c.answer(c.in(0) - c.in(1)); };
  rows["mul"] = [](Case<T>& c) { c.answer(c.in(0) * c.in(1)); };
  rows["div"] = [](Case<T>& c) { c.answer(c.in(0) / c.in(1)); };
  rows["neg"] = [](Case<T>& c) { c.answer(-c.in(0)); };
  rows["eq"] = [](Case<T>& c) { c.answer(c.in(0) == c.in(1)); };
  rows["ne"] = [](Case<T>& c) { c.answer(c.in(0) != c.in(1)); };
  rows["lt"] = [](Case<T>& c) { c.answer(c.in(0) < c.in(1)); };
  rows["le"] = [](Case<T>& c) { c.answer(c.in(0) <= c.in(1)); };
  rows["gt"] = [](Case<T>& c) { c.answer(c.in(0) > c.in(1)); };
  rows["ge"] = [](Case<T>& c) { c.answer(c.in(0) >= c.in(1)); };
  rows["logical_and"] = [](Case<T>& c) { c.answer(c.mask(0) & c.mask(1)); };
  rows["logical_or"] = [](Case<T>& c) { c.answer(c.mask(0) | c.mask(1)); };
  rows["logical_xor"] = [](Case<T>& c) { c.answer(c.mask(0) ^ c.mask(1)); };
  rows["logical_not"] = [](Case<T>& c) { c.answer(~c.mask(0)); };
  rows["where"] = [](Case<T>& c) { c.answer(where(c.mask(0), c.in(1), c.in(2))); };
  rows["sum"] = [](Case<T>& c) { c.answer(sum(c.in(0), c.list("dim"), c.flag("keepdim"))); };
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
  rows["slice"] = [](Case<T>& c) {
    const Index end = c.integer("end", std::numeric_limits<Index>::max());
    c.answer(slice(c.in(0), c.integer("dim"), c.integer("start"), end, c.integer("step", 1)));
  };
}

// `fields` are the options that the optimizer has besides the rate and the weight decay.
template <template <class, class> class Optimizer, class T>
void optimize(Case<T>& c, auto fields) {
  typename Optimizer<T, Cpu>::Options options;
  options.lr = c.number("lr", options.lr);
  options.weight_decay = c.number("weight_decay", options.weight_decay);
  fields(options);
  const auto parameter = c.in(0);
  Optimizer<T, Cpu> optimizer(parameter, options);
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

}  // namespace
}  // namespace conformance
