// The keys of optimizers and schedules in a checkpoint. As in PyTorch, a parameter is known by its number.
#pragma once

#include "weft/core/plain_struct.hpp"
#include "weft/io/keys.hpp"
#include "weft/optim/plateau.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

template <class X>
concept IsScalar = Number<X> || std::is_enum_v<X>;

template <class X>
concept IsArray =
    IsScalar<std::remove_cvref_t<decltype(*std::data(std::declval<X&>()))>> && requires(X& x) { std::size(x); };

template <class X>
concept IsOptionalScalar = IsScalar<typename X::value_type> && requires(X& x) {
  x.has_value();
  x.reset();
};

template <class Rule, class T, class D>
void accept_optimizer(const optim::Optimizer<Rule, T, D>& optimizer);

template <class X>
concept IsOptimizer = requires(const X& x) { files::accept_optimizer(x); };

template <class X>
concept IsSchedule = requires(X& x) {
  x.state().last_epoch;
  x.set_state(x.state());
};

template <class Visitor, class Schedule>
void visit_schedule(Visitor& visit, Schedule& schedule) {
  const auto is_count = [](std::int64_t saved) { return saved >= 0 && saved < highest<std::int64_t> / 2; };
  auto state = schedule.state();
  visit("last_epoch", state.last_epoch, is_count);
  if constexpr (std::is_same_v<decltype(state), optim::PlateauState>) {
    visit("best", state.best);
    visit("num_bad_epochs", state.num_bad_epochs, is_count);
    visit("cooldown_counter", state.cooldown_counter, is_count);
  }
  if (visit.loaded()) schedule.set_state(state);
}

// The numbers inside a user's option, each by its place. Version 0.1 did not save them, so a file may lack them.
template <class Visitor, class Option>
void visit_inner_numbers(Visitor& visit, Option& option) {
  auto& pass = visit.weft_pass;
  std::size_t place = 0;
  [[maybe_unused]] const auto inner = [&](auto& field) {
    const KeyScope scope(pass.key, place++);
    files::visit_inner_numbers(visit, field);
  };
  if constexpr (std::is_const_v<Option> || std::is_union_v<Option>) {
    return;
  } else if constexpr (IsScalar<Option> || IsArray<Option>) {
    if constexpr (std::remove_reference_t<decltype(pass)>::loads) {
      if (pass.find() == nullptr) return;
    }
    if constexpr (!requires { option.remove_prefix(0); }) visit.weft_visit(option);  // a string_view is a constant
  } else if constexpr (IsOptionalScalar<Option>) {
    bool is_set = option.has_value();
    inner(is_set);
    if (!is_set) return option.reset();
    inner(option.has_value() ? *option : option.emplace());
  } else if constexpr (IsTuple<Option>) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      (inner(get<I>(option)), ...);
    }(std::make_index_sequence<std::tuple_size<Option>::value>{});
  } else if constexpr (std::is_class_v<Option> && !IsRange<Option>) {
    if constexpr (PlainStruct<Option>) with_fields(option, [&](auto&... fields) { (inner(fields), ...); });
  }
}

// The library's options go by name. A user's go by their place in the struct, unless it has `visit_state`.
template <class Rule, class Visitor, class Options>
void visit_options(Visitor& visit, Options& options) {
  if constexpr (requires { options.visit_state(visit); }) {
    visit("lr", options.lr);
    visit("options", options);
  } else if constexpr (IsFused<Rule>) {
#define WEFT_OPTION(unused, field) \
  if constexpr (requires { options.field; }) visit(#field, options.field);
    WEFT_EACH(WEFT_OPTION, , lr, betas, alpha, eps, momentum, dampening, lr_decay, weight_decay,
              initial_accumulator_value, nesterov, amsgrad, centered)
#undef WEFT_OPTION
    // It is saved only where it is set, so a file that lacks it minimizes.
    const KeyScope scope(visit.weft_pass.key, "maximize");
    if constexpr (std::remove_reference_t<decltype(visit.weft_pass)>::loads)
      options.maximize = visit.weft_pass.find() != nullptr;
    if (options.maximize) visit.weft_visit(options.maximize);
  } else if constexpr (!PlainStruct<Options>) {
    static_assert(PlainStruct<Options>, "checkpoint: give this rule's Options a member visit_state");
  } else {
    visit("lr", options.lr);
    const KeyScope scope(visit.weft_pass.key, "options");
    std::size_t place = 0;
    const auto visit_numbers = [&]<class Field>(Field& field) {
      const KeyScope item(visit.weft_pass.key, place++);
      if constexpr (!std::is_const_v<Field> && (IsScalar<Field> || IsArray<Field>)) {
        if (static_cast<const void*>(&field) != &options.lr) visit.weft_visit(field);
      } else {
        visit_inner_numbers(visit, field);
      }
    };
    with_fields(options, [&](auto&... fields) { (visit_numbers(fields), ...); });
  }
}

struct OptimizerState {
  template <class Visitor, class Rule, class T, class D>
  static void visit(Visitor& visit, const optim::Optimizer<Rule, T, D>& optimizer) {
    Text& key = visit.weft_pass.key;
    if (optimizer.group_count() == 0) {
      fail(ErrorCode::invalid_argument, "the optimizer could not be made, or was moved from");
      return;
    }
    visit.expect("rule", rule_name<Rule>());
    for (std::size_t number = 0; auto& group : optimizer.groups()) {
      const KeyScope groups(key, "param_groups");
      const KeyScope own(key, number++);
      visit_group<Rule>(visit, group);
    }
    const KeyScope state(key, "state");
    for (std::size_t number = 0; auto& member : optimizer.members_) {
      const KeyScope own(key, number++);
      visit_member(visit, member);
    }
  }

 private:
  template <class Rule, class Visitor, class Group>
  static void visit_group(Visitor& visit, Group& group) {
    auto options = group.options;
    auto& pass = visit.weft_pass;
    if constexpr (std::remove_reference_t<decltype(pass)>::loads) {
      const bool before = std::exchange(pass.on_copies, true);
      visit_options<Rule>(visit, options);
      pass.on_copies = before;
      if (pass.is_checking() && check_option(rule_name<Rule>(), "lr", options.lr)) {
        if constexpr (requires { Rule::check(options); }) Rule::check(options);
      }
      if (visit.loaded()) group.set(options);
    } else {
      visit_options<Rule>(visit, options);
    }
    visit("initial_lr", group.initial_lr);
    visit("step", std::as_const(group.steps));
  }

  // State is made when it is first needed, and starts as zeros. So a frozen parameter may have none, in the file or
  // in the program, and none is the same as zeros.
  template <class Visitor, class Rule, class T, class D>
  static void visit_member(Visitor& visit, Member<Rule, T, D>& member) {
    if constexpr (state_count<Rule>() > 0) {
      for (int i = 0; Any<Wide<T>, D> & values : member.state)
        visit_values(visit, Rule::state[i++], values, *member.parameter);
    }
    // A master of zeros does not round to its parameter, so the next step starts from that.
    if (member.has_master()) visit_values(visit, "weft_master", member.master, *member.parameter);
  }

  template <class Visitor, class W, class D>
  WEFT_NOINLINE static void visit_values(Visitor& visit, const char* name, Any<W, D>& values,
                                         [[maybe_unused]] const Node& parameter) {
    auto& pass = visit.weft_pass;
    const KeyScope scope(pass.key, name);
    if constexpr (std::remove_reference_t<decltype(pass)>::loads) {
      if (pass.find() == nullptr) {
        if (visit.loaded() && values.valid()) fill_elements("load", values, 0);
        return;
      }
      if (!values.valid()) {
        handle_of(values) = visit.weft_load_new(stored_type<W>(), parameter.device, parameter.layout.extents,
                                                memory_order(parameter.layout));
        return;
      }
    }
    if (values.valid()) visit.weft_visit(std::as_const(values));
  }
};

}}  // namespace weft::detail::files::WEFT_CONFIG
