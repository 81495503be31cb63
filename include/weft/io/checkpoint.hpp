// Checkpoints: any number of parts of a program's state in one safetensors file, with a version and a checksum.
#pragma once

#include "weft/io/visitor.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// A part's name is `stem`, with a number after it for all but the first unnamed part of a kind.
struct PartName {
  std::string_view stem;
  bool is_given = false;
  int number = 0;

  WEFT_NOINLINE void write(Text& key) const {
    key.resize(0);
    append(key, {stem});
    if (number > 0) append(key, {"_", number});
  }
};

template <class X>
PartName name_of([[maybe_unused]] const X& part) {
  if constexpr (is_named<X>) {
    return {part.name, true};
  } else if constexpr (requires { X::part_name; }) {
    return {X::part_name};
  } else {
    return {IsBuilt<X>       ? "model"
            : IsOptimizer<X> ? "optimizer"
            : IsSchedule<X>  ? "schedule"
            : Device<X>      ? "random"
                             : "state"};
  }
}

// Whether `key` belongs to one of the parts.
WEFT_NOINLINE inline bool is_in_parts(std::span<const PartName> names, std::string_view key) {
  Text text;
  for (const PartName& name : names) {
    name.write(text);
    if (take_segments(key, text)) return true;
  }
  return false;
}

WEFT_NOINLINE inline bool settle_names(std::span<PartName> names) {
  for (PartName& name : names) {
    for (const PartName* other = names.data(); other != &name && !name.is_given; ++other) {
      if (!other->is_given && other->stem == name.stem) ++name.number;
    }
  }
  Text text;
  for (std::size_t i = 0; i < names.size(); ++i) {
    names[i].write(text);
    if (text.size() == 0) return fail(ErrorCode::invalid_argument, "a part's name is empty");
    if (is_in_parts(names.first(i), text) || is_in_parts(names.subspan(i + 1), text)) {
      return fail(ErrorCode::invalid_argument, "the name ", in_quotes(text), " is another part's, or lies within it");
    }
  }
  return true;
}

// A part, out of any `named` around it.
template <class X>
auto& unnamed(X& part) {
  if constexpr (is_named<std::remove_const_t<X>>) {
    return unnamed(part.part);
  } else {
    return part;
  }
}

template <class Pass, class... Parts>
void walk_parts(Pass& pass, const PartName* name, Parts&... parts) {
  StateVisitor<Pass> visit(pass);
  const auto each = [&]<class X>(X& part) {
    name++->write(pass.key);
    if constexpr (is_named<std::remove_const_t<X>>) {
      visit.weft_visit(part.part);
    } else {
      visit.weft_visit(part);
    }
  };
  (each(parts), ...);
}

// With no destination it only measures.
template <class = void>
WEFT_NOINLINE Status write_checkpoint(const io::Destination* to, Index& size, std::span<PartName> names,
                                      Callback<void(Saving&)> walk) {
  return guarded(to != nullptr ? std::string_view(to->weft_path) : "", [&] {
    if (!settle_names(names)) return;
    const auto slots = [&](Saving::Take take) {
      Saving pass{{}, take};
      walk(pass);
    };
    SafetensorsWriter writer(slots, {}, true);
    if (to != nullptr) return writer.write(*to);
    size = writer.measure();
  });
}

template <class... Parts>
Status write_parts(const io::Destination* to, Index& size, const Parts&... parts) {
  static_assert(sizeof...(Parts) > 0, "a checkpoint needs at least one part");
  PartName names[] = {name_of(parts)...};
  return write_checkpoint(to, size, names, [&](Saving& pass) { walk_parts(pass, names, parts...); });
}

template <class = void>
WEFT_NOINLINE Status read_checkpoint(const io::Source& from, std::span<PartName> names, Callback<void(Loading&)> walk) {
  return guarded(from.weft_path, [&] {
    Loading pass;
    if (!settle_names(names) || !pass.catalog.open(from)) return;
    if (!pass.catalog.is_checkpoint()) {
      fail(ErrorCode::bad_format, "it is not a checkpoint, since it has no ", version_key, ": io::load reads weights");
      return;
    }
    pass.run([&] { walk(pass); }, [&](std::string_view key) { return is_in_parts(names, key); });
  });
}

WEFT_PRECOMPILE_FILES(Status write_checkpoint(const io::Destination*, Index&, std::span<PartName>,
                                              Callback<void(Saving&)>))
WEFT_PRECOMPILE_FILES(Status read_checkpoint(const io::Source&, std::span<PartName>, Callback<void(Loading&)>))

}}  // namespace weft::detail::files::WEFT_CONFIG

namespace weft::io { inline namespace WEFT_CONFIG {

/// Saves any of: models, optimizers, schedules, devices (their random streams), loaders, tensors, numbers, arrays
/// of numbers, containers of those, and types with a member `visit_state`. `named(name, part)` names a part; the
/// others are named by their kind. A file is replaced whole or not at all.
///
/// A type of your own has `template <class Visitor> void visit_state(Visitor& visit)`, which may be called several
/// times and must visit the same fields each time. Its kind is its `static constexpr const char* part_name`, if any.
///
///     visit("name", field);             // saves or loads any part
///     visit("name", number, accepts);   // a load is refused unless accepts(the saved value)
///     visit.expect("name", value);      // a load is refused unless the file has this number or word
///     visit.loaded();                   // whether the fields now have their values from the file
template <class... Parts>
Status save_checkpoint(const Destination& to, const Parts&... parts) {
  Index size = 0;
  return detail::files::write_parts(&to, size, parts...);
}

/// How many bytes `save_checkpoint` would write.
template <class... Parts>
Result<std::size_t> checkpoint_size(const Parts&... parts) {
  Index size = 0;
  if (Status status = detail::files::write_parts(nullptr, size, parts...); !status.ok()) return status;
  return static_cast<std::size_t>(size);
}

/// Loads any of a checkpoint's parts, in place and in any order. If it fails, all are as they were.
template <class... Parts>
Status load_checkpoint(const Source& from, Parts&&... parts) {
  static_assert(sizeof...(Parts) > 0, "load_checkpoint: give at least one part");
  detail::files::PartName names[] = {detail::files::name_of(parts)...};
  return detail::files::read_checkpoint(
      from, names, [&](detail::files::Loading& pass) { detail::files::walk_parts(pass, names, parts...); });
}

}}  // namespace weft::io::WEFT_CONFIG
