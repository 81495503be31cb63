// What all optimizers share: handles to parameters, in groups with options of their own.
#pragma once

#include "weft/nn/parameters.hpp"
#include "weft/optim/step.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {
struct OptimizerMover;
struct TrainedParameters;
struct Unfilled {};

// Naming its `Type` gives one short error, at the line that made the optimizer.
template <class Description>
struct RefuseUnbuilt {
  static_assert(!IsDescription<Description>, "an optimizer takes a built model: build(device, description)");
  using Type = float;
};
}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::detail::files { inline namespace WEFT_CONFIG {
struct OptimizerState;
}}  // namespace weft::detail::files::WEFT_CONFIG

namespace weft::optim { inline namespace WEFT_CONFIG {

/// Trains parameters of type T by a rule. `SGD`, `Adam` and the others derive from it, and a user's rule is:
///
///     struct Lion {
///       struct Options { double lr = 1e-4; double beta = 0.9; };
///       static constexpr const char* state[] = {"momentum"};
///       static void update(auto& u, const Options& options) {
///         u.state[0] = lerp(u.gradient, u.state[0], options.beta);
///         u.parameter -= u.lr * sign(u.state[0]);
///       }
///     };
///     optim::Optimizer<Lion> optimizer(model, {.lr = 3e-4});
///
/// For 16-bit parameters, the state and the arithmetic are float, and the state holds a float copy of each, so that
/// steps that are too small for the parameter's type add up.
template <class Rule, class T = float, class D = Cpu>
class Optimizer {
  using Groups = detail::Groups<Rule, detail::Wide<T>, D>;
  using Group = detail::Group<Rule, detail::Wide<T>, D>;
  using Member = detail::Member<Rule, T, D>;
  static constexpr const char* name = detail::rule_name<Rule>();

 public:
  using Options = typename Rule::Options;

  /// `parameters` is a built model, a tensor, or a container or tuple of those, as in `std::tie(encoder, decoder)`.
  /// The optimizer keeps handles to them. Bare tensors become trainable.
  template <detail::HoldsTensors Holder>
  explicit Optimizer(const Holder& parameters, const Options& options = {}) {
    add_group(parameters, options);
  }

  template <detail::IsDescription Description>
  explicit Optimizer(const Description& /*unbuilt*/, const Options& /*options*/ = {}) {
    static_cast<void>(detail::RefuseUnbuilt<Description>{});
  }

  // For `to`, which fills it in.
  explicit Optimizer(detail::Unfilled /*tag*/) {}

  /// Adds parameters with options of their own. Groups are numbered from 0, and no parameter may be in two.
  template <detail::HoldsTensors Holder>
  void add_group(const Holder& parameters, const Options& options = {}) {
    static_assert(detail::is_floating<T>, "an optimizer's parameters must be floating-point");
    static_assert(detail::holds_only<Holder, T, D>(),
                  "the parameters must have the optimizer's element type and device");
    const auto walk = [](const void* holder, const detail::NodeVisitor& visitor) {
      detail::visit_nodes(*static_cast<const Holder*>(holder), visitor);
    };
    add_parameters(&parameters, walk, options);
  }

  /// Updates every parameter that is not frozen. If it fails, the parameters and the state are as they were.
  WEFT_NOINLINE void step(const Gradients& gradients) {
    if (!gradients.valid() || group_count() == 0) {
      detail::fail(ErrorCode::invalid_argument, name, ": ",
                   gradients.valid() ? "it has no parameters" : "the backward pass failed");
      return;
    }
    const NoGrad pause;
    detail::OptimizerStep<Rule, T, D> pending(groups());
    if (!pending.make_room(members_.size()) || !pending.take_conditions(detail::Access::state(gradients))) return;
    detail::note_dependence(*detail::node_of(groups()[0].settings));
    for (Member& member : members_) {
      detail::note_dependence(*member.parameter);
      if (!member.parameter->trainable) continue;
      const detail::Gradient* gradient = detail::Access::state(gradients).find(member.parameter.get());
      if (gradient == nullptr && allow_missing_) continue;
      if (gradient == nullptr) return static_cast<void>(fail_on_missing(member));
      detail::Handle slope = gradient->value;
      if constexpr (detail::IsFused<Rule>) {
        if (groups()[member.group].options.maximize && !(slope = gradient->rules->scale(slope, -1))) return;
      }
      if (!pending.prepare(member, slope)) return;
    }
    pending.commit();
  }

  /// By default, a trainable parameter with no gradient is an error. With this, a step leaves it as it is.
  void allow_missing_gradients(bool allow = true) {
    if (allow != allow_missing_) note_changed();
    allow_missing_ = allow;
  }

  /// How many groups of parameters there are.
  Index group_count() const { return state_ ? groups().size() : 0; }

  /// A group's options, with the rate that any schedule has given it.
  Options options(Index group = 0) const {
    return detail::check_between_steps(name) && has_group(group) ? groups()[group].options : Options{};
  }

  /// Replaces a group's options, from the next step on.
  void set_options(const Options& options, Index group = 0) {
    if (has_group(group)) groups()[group].set(options);
  }

  /// A group's learning rate.
  double lr(Index group = 0) const { return options(group).lr; }

  /// Sets the learning rate of one group.
  void set_lr(double rate, Index group) {
    if (!has_group(group)) return;
    Options changed = groups()[group].options;
    changed.lr = rate;
    set_options(changed, group);
  }

  /// Sets the learning rate of every group.
  void set_lr(double rate) {
    for (Index group = 0; group < group_count(); ++group) set_lr(rate, group);
  }

 private:
  friend struct detail::Access;
  friend struct detail::files::OptimizerState;
  friend struct detail::OptimizerMover;
  friend struct detail::TrainedParameters;

  detail::List<Group>& groups() const { return static_cast<Groups*>(state_.get())->list; }

  // Makes captured steps record again.
  void note_changed() const {
    if (!detail::freestanding && group_count() > 0) detail::note_changed(detail::node_of(groups()[0].settings));
  }

  bool has_group(Index group) const {
    return (group >= 0 && group < group_count()) ||
           detail::fail(ErrorCode::out_of_range, name, ": there is no group ", group, " among ", group_count());
  }

  WEFT_COLD bool fail_on_missing(const Member& member) const {
#ifdef WEFT_FREESTANDING
    const Index key = member.place;
#else
    const std::string& key = member.key;
#endif
    return detail::fail(ErrorCode::autodiff, name, ": the parameter \"", key, "\" ", member.parameter->layout.extents,
                        " has no gradient: freeze it, or call allow_missing_gradients()");
  }

  WEFT_NOINLINE void add_parameters(const void* holder, void (*walk)(const void*, const detail::NodeVisitor&),
                                    const Options& options) {
    detail::List<Member> added;
    detail::NodeSet seen;
    const detail::ErrorWatch errors;
    walk(holder, [&](const detail::Path* path, detail::Role role, const detail::Handle& node,
                     const detail::Precision* precision) {
      if (role != detail::Role::buffer && seen.insert(name, node)) enlist(added, path, node, precision);
    });
    if (errors.failed() || !adopt(added, seen, options)) return;
    walk(holder, [](const detail::Path*, detail::Role role, const detail::Handle& node) {
      if (role != detail::Role::buffer && !node->frozen) node->trainable = true;
    });
  }

  WEFT_NOINLINE void enlist(detail::List<Member>& added, [[maybe_unused]] const detail::Path* path,
                            const detail::Handle& node, const detail::Precision* precision) const {
    if (!added.make_room(name, node->device)) return;
    [[maybe_unused]] Member& member = added.emplace(node, group_count(), added.size(), precision);
#ifndef WEFT_FREESTANDING
    member.key = detail::key_of(path);
#endif
  }

  WEFT_NOINLINE bool adopt(detail::List<Member>& added, const detail::NodeSet& nodes, const Options& options) {
    if (added.size() == 0) return detail::fail(ErrorCode::invalid_argument, name, ": there are no parameters");
    for (const Member& member : members_) {
      if (nodes.find(member.parameter) < 0) continue;
      return detail::fail(ErrorCode::invalid_argument, name, ": the parameter ", member.parameter->layout.extents,
                          " is already in group ", member.group);
    }
    const auto first = detail::from_handle<T, D>(added[0].parameter);
    Group group{options, detail::allocate<detail::Wide<T>>(name, first, Group::setting_count),
                detail::filled<std::int64_t>(name, first, added.size(), 0)};
    if (!group.settings.valid() || !group.steps.valid() || !group.set(options)) return false;
    // The state is made now, so that a model that does not fit fails at once, and an arena is not fragmented.
    for (Member& member : added) {
      if (!member.parameter->frozen && !member.make_state(options)) return false;
    }
    if (!state_) state_ = Groups::make(added.device());
    if (!state_ || !groups().make_room(name, added.device()) ||
        !members_.make_room(name, added.device(), added.size())) {
      return false;
    }
    note_changed();
    groups().push(std::move(group));
    members_.push_all(added);
    return true;
  }

  detail::GroupsRef state_;  // shared with its schedules
  detail::List<Member> members_;
  bool allow_missing_ = false;
};

}}  // namespace weft::optim::WEFT_CONFIG

/// `WEFT_OPTIMIZER(Name, Rule);` declares the class template `Name<T, D>`, whose arguments are deduced from the
/// parameters: `Name optimizer(model, {.lr = 0.1})`.
#define WEFT_OPTIMIZER(Name, Rule)                                           \
  template <class T = float, class D = ::weft::Cpu>                          \
  class Name : public ::weft::optim::Optimizer<Rule, T, D> {                 \
   public:                                                                   \
    using ::weft::optim::Optimizer<Rule, T, D>::Optimizer;                   \
  };                                                                         \
  template <::weft::detail::IsDescription Description>                       \
  Name(const Description&, const Rule::Options& = {})                        \
      -> Name<typename ::weft::detail::RefuseUnbuilt<Description>::Type>;    \
  template <::weft::detail::HoldsTensors Holder>                             \
  Name(const Holder&, const Rule::Options& = {})                             \
      ->Name<::weft::detail::ElementOf<::weft::detail::FirstHolder<Holder>>, \
             ::weft::detail::DeviceOf<::weft::detail::FirstHolder<Holder>>>
