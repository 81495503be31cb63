// One step of an optimizer, which either happens whole or not at all.
#pragma once

#include "weft/kernels/update.hpp"
#include "weft/ops/primitives.hpp"
#include "weft/optim/groups.hpp"

namespace weft::optim { inline namespace WEFT_CONFIG {

/// What a user's rule is handed for one parameter. It writes `parameter` and `state`, in place or by rebinding.
template <class T, class D, int States>
struct Update {
  Tensor<AnyShape, T, D> parameter;
  Tensor<AnyShape, T, D> gradient;
  std::array<Tensor<AnyShape, T, D>, detail::as_size(States)>
      state;  ///< each starts as zeros, with the parameter's shape
  Tensor<Shape<>, T, D> lr;
  Tensor<Shape<>, T, D> step;  ///< 1 the first time
};

}}  // namespace weft::optim::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

template <class Rule>
constexpr int state_count() {
  if constexpr (requires { Rule::state; }) {
    return static_cast<int>(std::size(Rule::state));
  } else {
    return 0;
  }
}

template <class Rule>
bool needs_state([[maybe_unused]] const typename Rule::Options& options, [[maybe_unused]] int number) {
  if constexpr (IsFused<Rule>) {
    return (Rule::needs(options) >> number & 1U) != 0;
  } else {
    return true;
  }
}

// A parameter in an optimizer.
template <class Rule, class T, class D>
struct Member {
  Handle parameter;
  Index group;
  Index place;                 // in its group
  const Precision* precision;  // null if it is a Wide<T>
  Any<Wide<T>, D> master{};    // a 16-bit parameter before rounding, so that small steps add up
  std::array<Any<Wide<T>, D>, state_count<Rule>()> state{};  // made when first needed, and laid as the parameter is
#ifdef WEFT_FREESTANDING
  static constexpr bool moves_as_bytes = true;
#else
  std::string key{};
#endif

  bool has_master() const { return precision != nullptr && precision->bytes == 2; }

  bool make_state(const typename Rule::Options& options) {
    for (int i = 0; auto& values : state) {
      if (needs_state<Rule>(options, i++) && !make(values)) return false;
    }
    return !has_master() || make(master);
  }

  WEFT_NOINLINE bool make(Any<Wide<T>, D>& values) const {
    if (values.valid()) return true;
    const Uncaptured once;
    const Layout& layout = parameter->layout;
    values = filled<Wide<T>>(rule_name<Rule>(), from_handle<T, D>(parameter), layout.extents, 0, memory_order(layout));
    return values.valid();
  }

  // What a step starts from.
  Handle values() const {
    return precision != nullptr ? precision->start(rule_name<Rule>(), handle_of(master), parameter) : parameter;
  }
};

// `prepare` does all that can fail, and changes nothing that can be seen. `commit` allocates nothing.
template <class Rule, class T, class D>
class OptimizerStep {
  using W = Wide<T>;
  using Values = Any<W, D>;
  static constexpr const char* name = rule_name<Rule>();
  static constexpr int states = state_count<Rule>();

 public:
  explicit OptimizerStep(const List<Group<Rule, W, D>>& groups) : groups_(groups) {}

  bool make_room(Index members) { return works_.make_room(name, groups_.device(), members); }

  // Finds what can stop the step on the device, with no read: an overflow of scaled gradients, and a GPU's fault, which
  // the library's kernels look for themselves. False after an error.
  bool take_conditions([[maybe_unused]] const GradientTable& gradients) {
#ifndef WEFT_FREESTANDING
    if (gradients.overflowed) skip_ = from_handle<bool, D>(gradients.overflowed);
    if constexpr (!IsFused<Rule> && queues_work<D>) {
      const Node& home = *node_of(groups_[0].settings);
      Handle flag = make_node(name, home.device, {}, const_cast<std::int32_t*>(D::WeftState::fault_flag(*home.device)));
      if (flag) note_fixed(*flag);
      const Any<bool, D> faulty = from_handle<std::int32_t, D>(std::move(flag)) != 0;
      skip_ = skip_.valid() ? skip_ | faulty : faulty;
      return skip_.valid();
    }
#endif
    return true;
  }

  // The members of a group must come in a row.
  bool prepare(Member<Rule, T, D>& member, const Handle& gradient) {
    if (!check_writable(name, *member.parameter) || !member.make_state(groups_[member.group].options)) return false;
    const Layout& layout = member.parameter->layout;
    if constexpr (takes_doubles) {
      if (member.precision != nullptr && member.precision->type == DType::float64)
        return prepare_double(member, gradient);
    }
    Work& work = works_.push({&member, working(member.values(), layout),
                              working(handle_of(as_working<W, D>(member.precision, gradient)), layout)});
    if (!work.parameter.valid() || !work.gradient.valid()) return false;
    if constexpr (!IsFused<Rule>) return follow_rule(work);
    return true;
  }

  void commit() const {
    if constexpr (IsFused<Rule>) launch_updates();
    if constexpr (takes_doubles) commit_doubles();
    for (Work& work : works_) {
      const Node& parameter = *work.member->parameter;
      parameter.owner->version.increment();
      if (const Precision* precision = work.member->precision) {
        precision->finish(name, handle_of(work.member->master), parameter, *node_of(work.parameter));
      } else if (node_of(work.parameter) != &parameter) {
        copy_node<W, W, D>(name, parameter, *node_of(work.parameter));
      }
      if constexpr (!IsFused<Rule>) {
        for (std::size_t i = 0; i < work.state.size(); ++i) copy_elements(name, work.member->state[i], work.state[i]);
        copy_elements(name, work.steps, work.next_steps);
      }
    }
  }

 private:
  // One parameter's part in a step. `parameter` is the member's own unless the step needs a copy.
  struct Work {
    static constexpr bool moves_as_bytes = true;

    Member<Rule, T, D>* member;
    Values parameter;
    Values gradient;
    std::array<Values, IsFused<Rule> ? 0 : as_size(states)> state{};
    Any<std::int64_t, D> steps{};
    Any<std::int64_t, D> next_steps{};
  };

  // A parameter that pins double in a model of floats is updated in double. Only its state is rounded.
  static constexpr bool takes_doubles = !freestanding && IsFused<Rule> && std::is_same_v<W, float>;

  struct DoubleWork {
    Member<Rule, T, D>* member;
    Any<double, D> settings, parameter, gradient;
    std::array<Any<double, D>, as_size(states)> state{};
  };

  bool prepare_double(Member<Rule, T, D>& member, const Handle& gradient)
    requires takes_doubles
  {
    const Extents order = memory_order(member.parameter->layout);
    const auto copy = [&]<class U>(const Any<U, D>& x) {
      return from_handle<double, D>(
          copied_node<double, U, D>(name, *node_of(x), x.rank() == order.size() ? order : Extents()));
    };
    if (!doubles_.make_room(name, groups_.device())) return false;
    DoubleWork& work =
        doubles_.push({&member, copy(groups_[member.group].settings), copy(from_handle<double, D>(member.parameter)),
                       copy(from_handle<double, D>(gradient))});
    for (int i = 0; i < states; ++i) {
      if (needs_state<Rule>(groups_[member.group].options, i) &&
          !(work.state[as_size(i)] = copy(member.state[as_size(i)])).valid())
        return false;
    }
    return work.settings.valid() && work.parameter.valid() && work.gradient.valid();
  }

  void commit_doubles() const
    requires takes_doubles
  {
    for (const DoubleWork& work : doubles_) {
      const Member<Rule, T, D>& member = *work.member;
      kernels::Update<typename Rule::Kernel, double> kernel{data_of(work.settings), 1, {}, data_of(skip_)};
      kernel.items[0] = {data_of(work.parameter),
                         data_of(work.gradient),
                         {},
                         data_of(groups_[member.group].steps) + member.place,
                         work.parameter.numel()};
      for (int i = 0; i < states; ++i) kernel.items[0].states[i] = data_of(work.state[as_size(i)]);
      launch(work.settings, name, kernel);
      member.parameter->owner->version.increment();
      copy_elements(name, from_handle<double, D>(member.parameter), work.parameter);
      for (int i = 0; i < states; ++i) copy_elements(name, member.state[as_size(i)], work.state[as_size(i)]);
    }
  }

  // `node` lying as `like` does, with no gaps. A user's rule, which may fail halfway, always gets a copy.
  static Values working(const Handle& node, const Layout& like) {
    if (!node || (IsFused<Rule> && same_places(node->layout, like) && is_dense(like))) return from_handle<W, D>(node);
    return from_handle<W, D>(copied_node<W, W, D>(name, *node, memory_order(like)));
  }

  bool follow_rule(Work& work) const {
    const auto& group = groups_[work.member->group];
    const ErrorWatch errors;
    work.steps = select(group.steps, 0, work.member->place);
    work.next_steps = work.steps + 1;
    optim::Update<W, D, states> update{
        work.parameter, work.gradient, {}, clone(select(group.settings, 0, 0)), cast<W>(work.next_steps)};
    for (std::size_t i = 0; i < update.state.size(); ++i) update.state[i] = clone(work.member->state[i]);
    Rule::update(update, group.options);
    const auto accept = [&](Values& to, const Values& from) {
      to = from_handle<W, D>(with_extents(name, handle_of(from), work.gradient.shape()));
      return usable(name, to);
    };
    for (std::size_t i = 0; i < update.state.size(); ++i) {
      if (!accept(work.state[i], update.state[i])) return false;
    }
    if (!accept(work.parameter, update.parameter)) return false;
    if constexpr (!freestanding) keep_if_skipped(work);
    return !errors.failed();
  }

  void keep_if_skipped(Work& work) const {
    if (!skip_.valid()) return;
    work.parameter = where(skip_, from_handle<W, D>(work.member->values()), work.parameter);
    for (std::size_t i = 0; i < work.state.size(); ++i)
      work.state[i] = where(skip_, work.member->state[i], work.state[i]);
    work.next_steps = where(skip_, work.steps, work.next_steps);
  }

  void launch_updates() const {
    using Kernel = std::conditional_t<freestanding, kernels::Update<typename Rule::Kernel, W, 4>,
                                      kernels::Update<typename Rule::Kernel, W>>;
    for (Index next = 0; next < works_.size();) {
      const Index number = works_[next].member->group;
      const auto& group = groups_[number];
      Kernel kernel{};
      kernel.settings = data_of(group.settings);
      if constexpr (!freestanding) kernel.skip = data_of(skip_);
      while (next < works_.size() && works_[next].member->group == number && kernel.item_count < Kernel::batch) {
        const Work& work = works_[next++];
        auto& item = kernel.items[kernel.item_count++];
        item = {data_of(work.parameter),
                data_of(work.gradient),
                {},
                data_of(group.steps) + work.member->place,
                work.parameter.numel()};
        for (int i = 0; const Values& state : work.member->state) {
          item.states[i] = needs_state<Rule>(group.options, i) ? data_of(state) : nullptr;
          ++i;
        }
      }
      launch(group.settings, name, kernel);
    }
  }

  const List<Group<Rule, W, D>>& groups_;
  List<Work> works_;
  WEFT_NO_UNIQUE_ADDRESS std::conditional_t<takes_doubles, List<DoubleWork>, None> doubles_;
  Any<bool, D> skip_;  // invalid where nothing can stop the step
};

}}  // namespace weft::detail::WEFT_CONFIG
