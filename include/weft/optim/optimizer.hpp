// What all optimizers share: handles to parameters, groups, state, and a step that either happens whole or not at all.
#pragma once

#include "weft/kernels/update.hpp"
#include "weft/nn/parameters.hpp"
#include "weft/ops/primitives.hpp"

namespace weft::detail::inline WEFT_CONFIG {

// One of the library's rules, which has a fused kernel in place of `update`.
template <class Rule>
concept IsFused = requires {
  typename Rule::Kernel;
};

template <class Rule>
constexpr int state_count() {
  if constexpr (requires { Rule::state; }) {
    return static_cast<int>(std::size(Rule::state));
  } else {
    return 0;
  }
}

// For a rule's `check`.
inline bool check_option(const char* op, const char* name, double value, bool below_one = false) {
  if (value >= 0 && value < (below_one ? 1 : infinity<double>)) return true;
  return fail(ErrorCode::invalid_argument, op, ": ", name, " is ", value, ", and must be at least 0 and ",
              below_one ? "below 1" : "finite");
}

}  // namespace weft::detail::inline WEFT_CONFIG

namespace weft::optim::inline WEFT_CONFIG {

/// What a user's rule is handed for one parameter. It writes `parameter` and `state`, in place or by rebinding.
template <class T, class D, int States>
struct Update {
  Tensor<AnyShape, T, D> parameter;
  Tensor<AnyShape, T, D> gradient;
  std::array<Tensor<AnyShape, T, D>, States> state;  ///< each starts as zeros, with the parameter's shape
  Tensor<Shape<>, T, D> lr;
  Tensor<Shape<>, T, D> step;  ///< 1 the first time
};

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
/// For 16-bit parameters, the state and the arithmetic are float.
template <class Rule, class T = float, class D = Cpu>
class Optimizer {
  using W = detail::Wide<T>;
  using Values = detail::Any<W, D>;
  static constexpr int states = detail::state_count<Rule>();

 public:
  using Options = typename Rule::Options;

  /// `parameters` is a built model, a tensor, or a container or tuple of those, as in `std::tie(encoder, decoder)`.
  /// The optimizer keeps handles to them. Bare tensors become trainable.
  template <detail::HoldsTensors Holder>
  explicit Optimizer(const Holder& parameters, const Options& options = {}) {
    add_group(parameters, options);
  }

  /// Adds parameters with options of their own. Groups are numbered from 0, and no parameter may be in two.
  template <detail::HoldsTensors Holder>
  void add_group(const Holder& parameters, const Options& options = {}) {
    static_assert(detail::is_floating<T>, "an optimizer's parameters must be floating-point");
    static_assert(detail::holds_only<Holder, T, D>(),
                  "the parameters must have the optimizer's element type and device");
    add_parameters([&](const detail::NodeVisitor& visitor) { detail::visit_nodes(parameters, visitor); }, options);
  }

  /// Updates every parameter that is not frozen. If it fails, the parameters and the state are as they were.
  WEFT_NOINLINE void step(const Gradients& gradients) {
    if (!gradients.valid() || groups_.size() == 0) {
      detail::fail(ErrorCode::invalid_argument, name(), ": ",
                   gradients.valid() ? "it has no parameters" : "the backward pass failed");
      return;
    }
    const NoGrad pause;
    detail::List<Work> works;
    if (!works.make_room(name(), members_.device(), members_.size())) return;
    for (Member& member : members_) {
      if (!member.parameter->trainable) continue;
      const detail::Gradient* gradient = detail::Access::state(gradients).find(member.parameter.get());
      if (gradient == nullptr && allow_missing_) continue;
      if (gradient == nullptr) return static_cast<void>(fail_on_missing(member));
      if (!prepare(works.push({&member}), gradient->value)) return;
    }
    commit(works);  // allocates nothing
  }

  /// By default, a trainable parameter with no gradient is an error. With this, a step leaves it as it is.
  void allow_missing_gradients(bool allow = true) { allow_missing_ = allow; }

  Index group_count() const { return groups_.size(); }

  Options options(Index group = 0) const { return has_group(group) ? groups_[group].options : Options{}; }

  void set_options(const Options& options, Index group = 0) {
    if (has_group(group) && store_settings(groups_[group].settings, options)) groups_[group].options = options;
  }

  double lr(Index group = 0) const { return options(group).lr; }

  /// Sets the learning rate of one group.
  void set_lr(double rate, Index group) {
    if (!has_group(group)) return;
    Options changed = groups_[group].options;
    changed.lr = rate;
    set_options(changed, group);
  }

  /// Sets the learning rate of every group.
  void set_lr(double rate) {
    for (Index group = 0; group < group_count(); ++group) set_lr(rate, group);
  }

 private:
  struct Group {
    Options options;
    Values settings;                     // the rate first
    detail::Any<std::int64_t, D> steps;  // one for each member
  };

  struct Member {
    detail::Handle parameter;
    Index group;
    Index place;                         // in its group
    std::array<Values, states> state{};  // made when first needed, and laid as the parameter is
#ifndef WEFT_FREESTANDING
    std::string key{};
#endif
  };

  // One parameter's part in a step. `parameter` is the member's own unless the step needs a copy.
  struct Work {
    Member* member;
    Values parameter{};
    Values gradient{};
    std::array<Values, detail::IsFused<Rule> ? 0 : states> state{};
    detail::Any<std::int64_t, D> steps{};
  };

  static constexpr const char* name() {
    if constexpr (requires { Rule::name; }) {
      return Rule::name;
    } else {
      return "Optimizer";
    }
  }

  bool has_group(Index group) const {
    return (group >= 0 && group < group_count()) ||
           detail::fail(ErrorCode::out_of_range, name(), ": there is no group ", group, " among ", group_count());
  }

  WEFT_COLD bool fail_on_missing(const Member& member) const {
#ifdef WEFT_FREESTANDING
    const Index key = member.place;
#else
    const std::string& key = member.key;
#endif
    return detail::fail(ErrorCode::autodiff, name(), ": the parameter \"", key, "\" ", member.parameter->layout.extents,
                        " has no gradient: freeze it, or call allow_missing_gradients()");
  }

  static constexpr Index setting_count() {
    if constexpr (detail::IsFused<Rule>) {
      return Rule::Kernel::settings;
    } else {
      return 1;
    }
  }

  static bool store_settings(const Values& settings, const Options& options) {
    if (!detail::check_option(name(), "lr", options.lr)) return false;
    std::array<double, setting_count()> numbers{options.lr};
    if constexpr (detail::IsFused<Rule>) {
      if (!Rule::check(options)) return false;
      numbers = Rule::settings(options);
    }
    auto& device = detail::device_of<D>(*detail::node_of(settings));
    return detail::write_from_host(device, detail::data_of(settings), numbers.size() * sizeof(W), [&](W* stored) {
      for (const double number : numbers) *stored++ = static_cast<W>(number);
    });
  }

  template <class Walk>
  void add_parameters(const Walk& walk, const Options& options) {
    detail::List<Member> added;
    detail::NodeSet seen;
    const detail::ErrorWatch errors;
    walk([&](const detail::Path* path, detail::Role role, const detail::Handle& node) {
      if (role != detail::Role::buffer && seen.insert(name(), node)) enlist(added, path, node);
    });
    if (errors.failed() || !adopt(added, seen, options)) return;
    walk([](const detail::Path*, detail::Role role, const detail::Handle& node) {
      if (role != detail::Role::buffer && !node->frozen) node->trainable = true;
    });
  }

  WEFT_NOINLINE void enlist(detail::List<Member>& added, [[maybe_unused]] const detail::Path* path,
                            const detail::Handle& node) const {
    if (!added.make_room(name(), node->device)) return;
    [[maybe_unused]] Member& member = added.push({node, group_count(), added.size()});
#ifndef WEFT_FREESTANDING
    member.key = detail::key_of(path);
#endif
  }

  WEFT_NOINLINE bool adopt(detail::List<Member>& added, const detail::NodeSet& nodes, const Options& options) {
    if (added.size() == 0) return detail::fail(ErrorCode::invalid_argument, name(), ": there are no parameters");
    for (const Member& member : members_) {
      if (nodes.find(member.parameter) < 0) continue;
      return detail::fail(ErrorCode::invalid_argument, name(), ": the parameter ", member.parameter->layout.extents,
                          " is already in group ", member.group);
    }
    const auto first = detail::from_handle<T, D>(added[0].parameter);
    Group group{options, detail::allocate<W>(name(), first, setting_count()),
                detail::filled<std::int64_t>(name(), first, added.size(), 0)};
    if (!group.settings.valid() || !group.steps.valid() || !store_settings(group.settings, options)) return false;
    // The state is made now, so that a model that does not fit fails at once, and an arena is not fragmented.
    for (Member& member : added) {
      if (!member.parameter->frozen && !make_state(member, options)) return false;
    }
    if (!groups_.make_room(name(), added.device()) || !members_.make_room(name(), added.device(), added.size()))
      return false;
    groups_.push(std::move(group));
    for (Member& member : added) members_.push(std::move(member));
    return true;
  }

  static bool needs_state([[maybe_unused]] const Options& options, [[maybe_unused]] int number) {
    if constexpr (detail::IsFused<Rule>) {
      return (Rule::needs(options) >> number & 1U) != 0;
    } else {
      return true;
    }
  }

  static bool make_state(Member& member, const Options& options) {
    const detail::Layout& layout = member.parameter->layout;
    for (int i = 0; Values & state : member.state) {
      if (!needs_state(options, i++) || state.valid()) continue;
      state = detail::filled<W>(name(), detail::from_handle<T, D>(member.parameter), layout.extents, 0,
                                detail::memory_order(layout));
      if (!state.valid()) return false;
    }
    return true;
  }

  // `node` as W, lying as `like` does with no gaps: itself if it does and `shared` allows, and otherwise a copy.
  static Values working(const detail::Handle& node, const detail::Layout& like, bool shared) {
    if (shared && std::is_same_v<T, W> && detail::same_places(node->layout, like) && detail::is_dense(like)) {
      return detail::from_handle<W, D>(node);
    }
    return detail::from_handle<W, D>(detail::copied_node<W, T, D>(name(), *node, detail::memory_order(like)));
  }

  // Does all that can fail, and changes nothing that can be seen.
  bool prepare(Work& work, const detail::Handle& gradient) {
    Member& member = *work.member;
    const Group& group = groups_[member.group];
    if (!detail::check_writable(name(), *member.parameter) || !make_state(member, group.options)) return false;
    work.parameter = working(member.parameter, member.parameter->layout, detail::IsFused<Rule>);
    work.gradient = working(gradient, member.parameter->layout, detail::IsFused<Rule>);
    if (!work.parameter.valid() || !work.gradient.valid()) return false;
    if constexpr (!detail::IsFused<Rule>) {
      const detail::ErrorWatch errors;
      work.steps = select(group.steps, 0, member.place);
      Update<W, D, states> update{
          work.parameter, work.gradient, {}, select(group.settings, 0, 0), cast<W>(work.steps + 1)};
      for (std::size_t i = 0; i < update.state.size(); ++i) update.state[i] = clone(member.state[i]);
      Rule::update(update, group.options);
      const auto accept = [&](Values& to, const Values& from) {
        to = detail::from_handle<W, D>(detail::with_extents(name(), detail::handle_of(from), work.gradient.shape()));
        return detail::usable(name(), to);
      };
      for (std::size_t i = 0; i < update.state.size(); ++i) {
        if (!accept(work.state[i], update.state[i])) return false;
      }
      return accept(work.parameter, update.parameter) && !errors.failed();
    }
    return true;
  }

  void commit(const detail::List<Work>& works) {
    if constexpr (detail::IsFused<Rule>) launch_updates(works);
    for (Work& work : works) {
      const detail::Node& parameter = *work.member->parameter;
      parameter.owner->version.increment();
      if (detail::node_of(work.parameter) != &parameter)
        detail::copy_node<T, W, D>(name(), parameter, *detail::node_of(work.parameter));
      if constexpr (!detail::IsFused<Rule>) {
        for (std::size_t i = 0; i < work.state.size(); ++i)
          detail::copy_elements(name(), work.member->state[i], work.state[i]);
        detail::launch_map<detail::kernels::Add, std::int64_t, D>(name(), {{detail::node_of(work.steps)}, {0, 1}},
                                                                  detail::handle_of(work.steps));
      }
    }
  }

  void launch_updates(const detail::List<Work>& works) const {
    using Kernel = std::conditional_t<detail::freestanding, detail::kernels::Update<typename Rule::Kernel, W, 4>,
                                      detail::kernels::Update<typename Rule::Kernel, W>>;
    for (Index next = 0; next < works.size();) {
      const Index number = works[next].member->group;
      const Group& group = groups_[number];
      Kernel kernel;
      kernel.settings = group.settings.data();
      kernel.item_count = 0;
      for (; next < works.size() && works[next].member->group == number && kernel.item_count < Kernel::batch; ++next) {
        const Work& work = works[next];
        auto& item = kernel.items[kernel.item_count++];
        item = {detail::data_of(work.parameter),
                work.gradient.data(),
                {},
                detail::data_of(group.steps) + work.member->place,
                work.parameter.numel()};
        for (int i = 0; const Values& state : work.member->state) {
          item.states[i] = needs_state(group.options, i) ? detail::data_of(state) : nullptr;
          ++i;
        }
      }
      detail::launch(group.settings, name(), kernel);
    }
  }

  detail::List<Group> groups_;
  detail::List<Member> members_;
  bool allow_missing_ = false;
};

}  // namespace weft::optim::inline WEFT_CONFIG

/// `WEFT_OPTIMIZER(Name, Rule);` declares the class template `Name<T, D>`, whose arguments are deduced from the
/// parameters: `Name optimizer(model, {.lr = 0.1})`.
#define WEFT_OPTIMIZER(Name, Rule)                                           \
  template <class T = float, class D = ::weft::Cpu>                          \
  class Name : public ::weft::optim::Optimizer<Rule, T, D> {                 \
   public:                                                                   \
    using ::weft::optim::Optimizer<Rule, T, D>::Optimizer;                   \
  };                                                                         \
  template <::weft::detail::HoldsTensors Holder>                             \
  Name(const Holder&, const Rule::Options& = {})                             \
      ->Name<::weft::detail::ElementOf<::weft::detail::FirstHolder<Holder>>, \
             ::weft::detail::DeviceOf<::weft::detail::FirstHolder<Holder>>>
