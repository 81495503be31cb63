// Moves an optimizer to another device, together with the parameters that it holds handles to.
#pragma once

#include "weft/nn/state.hpp"
#include "weft/optim/optimizer.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The type of `Optimizer` on the device D.
template <class Optimizer, class D>
struct MovedOptimizer {};
template <class Rule, class T, class From, class D>
struct MovedOptimizer<optim::Optimizer<Rule, T, From>, D> {
  using Type = optim::Optimizer<Rule, T, D>;
};
template <template <class, class> class Named, class T, Device From, class D>
struct MovedOptimizer<Named<T, From>, D> {
  using Type = Named<T, D>;
};

struct OptimizerMover {
  // `copier` has copied the parameters. After an error, `to` has no groups.
  template <class Rule, class T, class To, class From>
  WEFT_NOINLINE static void move(optim::Optimizer<Rule, T, To>& to, const optim::Optimizer<Rule, T, From>& from,
                                 const Copier<To>& copier, const auto& model) {
    const char* op = copier.op;
    const ErrorWatch errors;
    const To device = Access::make<To>(copier.device);
    const auto moved = [&]<class U>(const Any<U, From>& x) {
      const Any<U, To> y = allocate_on<U>(op, device, x.shape());
      return y.valid() && transfer_node<U, To, From>(op, *node_of(y), *node_of(x)) ? y : Any<U, To>();
    };

    optim::Optimizer<Rule, T, To> result(Unfilled{});
    result.allow_missing_ = from.allow_missing_;
    result.state_ = Groups<Rule, Wide<T>, To>::make(copier.device);
    if (!result.state_ || !result.groups().make_room(op, copier.device, from.group_count()) ||
        !result.members_.make_room(op, copier.device, from.members_.size())) {
      return;
    }
    for (Index number = 0; number < from.group_count(); ++number) {
      const auto& group = from.groups()[number];
      result.groups().push({group.options, moved(group.settings), moved(group.steps), group.initial_lr});
    }
    List<const Precision*> precisions;
    NodeSet variables;
    for_each_variable(op, model, [&](const Path*, const Handle& node, const Precision* precision) {
      if (precisions.make_room(op, copier.device) && variables.insert(op, node)) precisions.push(precision);
    });
    for (const auto& member : from.members_) {
      const Index source = copier.sources.find(member.parameter);
      const Index at = source >= 0 ? variables.find(copier.copies[source]) : -1;
      if (at < 0) {
        fail(ErrorCode::invalid_argument, op, ": the optimizer has a parameter ", member.parameter->layout.extents,
             " that is not the model's");
        return;
      }
      auto& copy = result.members_.push({copier.copies[source], member.group, member.place, precisions[at]});
      if (member.master.valid()) copy.master = moved(member.master);
      for (std::size_t i = 0; i < copy.state.size(); ++i) {
        if (member.state[i].valid()) copy.state[i] = moved(member.state[i]);
      }
#ifndef WEFT_FREESTANDING
      copy.key = member.key;
#endif
    }
    if (!errors.failed()) to = std::move(result);
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Copies of a model, or of a bare tensor, and of its optimizer, which trains the copy from where the first stood:
/// `auto [gpu_model, gpu_optimizer] = to(Cuda{}, model, optimizer);`. A schedule stays with the first optimizer.
template <detail::Device D, class Model, class Optimizer,
          class Moved = typename detail::MovedOptimizer<Optimizer, D>::Type>
  requires detail::IsBuilt<Model> || detail::IsTensor<Model>
auto to(const D& device, const Model& model, const Optimizer& optimizer) {
  using T = detail::ElementOf<Model>;
  const NoGrad pause;
  detail::Copier<D> copier{"to", detail::state_of(device)};
  const auto copy = [&] {
    if constexpr (detail::IsTensor<Model>) {
      return detail::from_handle<T, D, detail::ShapeOf<Model>>(copier.template tensor<T>(model, detail::Role::bare));
    } else {
      return detail::Field<typename Model::WeftDescription>::template make<T, D>(model, copier);
    }
  };
  std::pair result{copy(), Moved(detail::Unfilled{})};
  detail::OptimizerMover::move(result.second, optimizer, copier, result.first);
  return result;
}

}}  // namespace weft::WEFT_CONFIG
