// The options of an optimizer's parameter groups. They lie in the device's host memory behind a counted handle, so
// that a schedule still reaches them after the optimizer has moved.
#pragma once

#include <array>

#include "weft/device/list.hpp"
#include "weft/tensor/erased.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// One of the library's rules, which has a fused kernel in place of `update`.
template <class Rule>
concept IsFused = requires { typename Rule::Kernel; };

template <class Rule>
constexpr const char* rule_name() {
  if constexpr (requires { Rule::name; }) {
    return Rule::name;
  } else {
    return "Optimizer";
  }
}

inline bool check_option(const char* op, const char* name, double value, bool below_one = false) {
  if (is_finite(value) && value >= 0 && (!below_one || value < 1)) return true;
  return fail(ErrorCode::invalid_argument, op, ": ", name, " is ", value, ", and must be at least 0 and ",
              below_one ? "below 1" : "finite");
}

inline bool check_between_steps(const char* op) {
  return check_not_capturing(op, "read and set an optimizer's rate and options, and step its schedule, between calls");
}

// What a schedule may change in one group.
struct Dials {
  double lr = 0;
  double initial_lr = -1;  // the rate when a schedule first met the group, and negative until then
  double momentum = 0;     // or betas[0]
};

// The groups with their types erased, so that a schedule's type does not depend on its optimizer's.
struct AnyGroups {
  struct Kind {
    Index (*count)(const AnyGroups& groups);
    Dials (*read)(const AnyGroups& groups, Index group);
    bool (*write)(AnyGroups& groups, Index group, const Dials& dials);
    void (*destroy)(AnyGroups& groups);
    bool has_momentum;
  };

  const Kind& kind;
  DeviceRef device;
  Shared<Index> references{};

  static void drop(AnyGroups& groups) {
    if (groups.references.decrement() == 0) groups.kind.destroy(groups);
  }

  Index count() const { return kind.count(*this); }
  Dials read(Index group) const { return kind.read(*this, group); }
  bool write(Index group, const Dials& dials) { return kind.write(*this, group, dials); }
};

using GroupsRef = Ref<AnyGroups>;

// W is the type of the rule's arithmetic.
template <class Rule, class W, class D>
struct Group {
  using Options = typename Rule::Options;

  static constexpr Index setting_count = [] {
    if constexpr (IsFused<Rule>) {
      return Index{Rule::Kernel::settings};
    } else {
      return 1;
    }
  }();

  Options options;
  Any<W, D> settings;          // the options as the device reads them, the rate first
  Any<std::int64_t, D> steps;  // one for each member
  double initial_lr = Dials{}.initial_lr;

  // False after an error, and then nothing has changed.
  bool set(const Options& changed) {
    if (!check_between_steps(rule_name<Rule>()) || !check_option(rule_name<Rule>(), "lr", changed.lr)) return false;
    if constexpr (requires { Rule::check(changed); }) {
      if (!Rule::check(changed)) return false;
    }
    std::array<double, as_size(setting_count)> numbers{changed.lr};
    if constexpr (IsFused<Rule>) numbers = Rule::settings(changed);
    const auto store = [&](W* stored) {
      for (const double number : numbers) *stored++ = static_cast<W>(number);
    };
    if (!write_from_host(*node_of(settings)->device, data_of(settings), numbers.size() * sizeof(W), store)) {
      return false;
    }
    if (!freestanding && changes_kernels(changed)) note_changed(node_of(settings));
    options = changed;
    return true;
  }

  // A replay reads the settings, but not which states they need, nor the other options of a user's rule.
  bool changes_kernels(const Options& changed) const {
    if constexpr (IsFused<Rule>) {
      return Rule::needs(options) != Rule::needs(changed) || options.maximize != changed.maximize;
    } else if constexpr (std::is_trivially_copyable_v<Options>) {
      Options alike = options;
      WEFT_LIBC(memcpy)(&alike, &options, sizeof alike);  // with its padding
      alike.lr = changed.lr;
      return WEFT_LIBC(memcmp)(&alike, &changed, sizeof alike) != 0;
    } else {
      return true;
    }
  }
};

template <class Rule, class W, class D>
struct Groups : AnyGroups {
  using Options = typename Rule::Options;

  List<Group<Rule, W, D>> list{};

  // Empty after an error.
  static GroupsRef make(DeviceState* home) {
    void* memory = allocate_host(rule_name<Rule>(), home, sizeof(Groups));
    return GroupsRef(memory != nullptr ? new (memory) Groups{{own_kind, DeviceRef(home)}} : nullptr);
  }

 private:
  static constexpr bool has_betas = requires(Options options) { options.betas[0]; };
  static constexpr bool has_momentum = has_betas || requires(Options options) { options.momentum; };

  static auto& momentum_of(auto& options) {
    if constexpr (has_betas) {
      return options.betas[0];
    } else {
      return options.momentum;
    }
  }

  static const auto& list_of(const AnyGroups& groups) { return static_cast<const Groups&>(groups).list; }

  static Index count_groups(const AnyGroups& groups) { return list_of(groups).size(); }

  static Dials read_dials(const AnyGroups& groups, Index number) {
    const auto& group = list_of(groups)[number];
    Dials dials{group.options.lr, group.initial_lr};
    if constexpr (has_momentum) dials.momentum = momentum_of(group.options);
    return dials;
  }

  static bool write_dials(AnyGroups& groups, Index number, const Dials& dials) {
    auto& group = list_of(groups)[number];
    Options changed = group.options;
    changed.lr = dials.lr;
    if constexpr (has_momentum) momentum_of(changed) = dials.momentum;
    if (!group.set(changed)) return false;
    group.initial_lr = dials.initial_lr;
    return true;
  }

  static void destroy_groups(AnyGroups& groups) {
    const DeviceRef home = groups.device;
    auto* whole = static_cast<Groups*>(&groups);
    whole->~Groups();
    home->host.release(whole, sizeof(Groups));
  }

  static constexpr Kind own_kind{count_groups, read_dials, write_dials, destroy_groups, has_momentum};
};

}}  // namespace weft::detail::WEFT_CONFIG
