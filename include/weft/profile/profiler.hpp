// Times each kernel that a thread launches, plain or replayed.
#pragma once

#ifndef WEFT_FREESTANDING

#include "weft/capture/values.hpp"
#include "weft/io/json.hpp"
#include "weft/io/places.hpp"
#include "weft/profile/module_names.hpp"
#include "weft/profile/samples.hpp"

namespace weft { inline namespace WEFT_RELEASE {

/// What each row of a `Profiler`'s table stands for.
enum class ProfileBy { kernel, op, module };

/// The totals of one kernel, op or module.
struct ProfileRow {
  std::string name;
  Index calls = 0;
  double seconds = 0;
  double operations = 0;  ///< a multiply-add is two
  double bytes = 0;       ///< read and written, with each element of an operand counted once in a launch
};

}}  // namespace weft::WEFT_RELEASE

namespace weft::detail::profiling { inline namespace WEFT_CONFIG {

// The slowest first.
WEFT_COLD inline Row<ProfileRow> sum_up(const Samples& samples, const ModuleNames& names, ProfileBy by) {
  Row<ProfileRow> all;
  for (const Tally& tally : samples.tallies) {
    all.push_back({tally.titled(by == ProfileBy::module ? names.of(tally.module, tally.op)
                                : by == ProfileBy::op   ? tally.op
                                                        : tally.kernel),
                   tally.calls, static_cast<double>(tally.nanoseconds) * 1e-9, tally.operations, tally.bytes});
  }
  sort_row(all, [](const ProfileRow& a, const ProfileRow& b) { return a.name < b.name; });
  Row<ProfileRow> rows;
  for (const ProfileRow& part : all) {
    ProfileRow& row = !rows.empty() && rows.back().name == part.name ? rows.back() : rows.emplace_back();
    row = {part.name, row.calls + part.calls, row.seconds + part.seconds, row.operations + part.operations,
           row.bytes + part.bytes};
  }
  sort_row(rows, [](const ProfileRow& a, const ProfileRow& b) {
    return a.seconds != b.seconds ? a.seconds > b.seconds : a.name < b.name;
  });
  return rows;
}

inline Text fixed_text(double value, int decimals) {
  char digits[64];
  return {digits, std::to_chars(digits, digits + sizeof digits, value, std::chars_format::fixed, decimals).ptr};
}

WEFT_COLD inline Text table_of(Row<ProfileRow> rows, ProfileBy by) {
  ProfileRow total{"total"};
  std::size_t width = 6;
  for (const ProfileRow& row : rows) {
    total = {total.name, total.calls + row.calls, total.seconds + row.seconds, total.operations + row.operations,
             total.bytes + row.bytes};
    width = larger(width, row.name.size());
  }
  rows.push_back(total);
  Text text;
  const auto add_line = [&](const Text& name, std::initializer_list<Text> cells) {
    constexpr std::size_t cell_width = 10;
    text.append(name).append(width - name.size(), ' ');
    for (const Text& cell : cells) text.append(cell_width - smaller(cell.size(), cell_width - 1), ' ').append(cell);
    text += '\n';
  };
  const auto ratio = [](double part, double whole) { return fixed_text(whole > 0 ? part / whole : 0, 1); };
  add_line(by == ProfileBy::module ? "module"
           : by == ProfileBy::op   ? "op"
                                   : "kernel",
           {"calls", "ms", "%", "GFLOP/s", "MB", "GB/s"});
  for (const ProfileRow& row : rows) {
    add_line(row.name, {fixed_text(static_cast<double>(row.calls), 0), fixed_text(row.seconds * 1e3, 3),
                        ratio(100 * row.seconds, total.seconds), ratio(row.operations * 1e-9, row.seconds),
                        fixed_text(row.bytes * 1e-6, 2), ratio(row.bytes * 1e-9, row.seconds)});
  }
  return text;
}

// Chrome's trace events, whose times are in microseconds.
WEFT_COLD inline void put_trace(files::Output& output, const Samples& samples, const ModuleNames& names) {
  Row<Text> modules;
  for (const Tally& tally : samples.tallies) modules.push_back(names.of(tally.module, tally.op));
  output.put(R"({"displayTimeUnit":"ns","traceEvents":[)");
  for (const Event& event : samples.events) {
    const Tally& tally = samples.tallies[event.tally];
    output.put(&event != samples.events.begin() ? ",\n" : "\n");
    output.put(R"({"ph":"X","pid":1,"tid":1,"cat":"kernel","name":)");
    files::put_string(output, tally.titled(tally.kernel));
    output.put(R"(,"ts":)");
    output.put(fixed_text(static_cast<double>(event.start) / 1000, 3));
    output.put(R"(,"dur":)");
    output.put(fixed_text(static_cast<double>(event.duration) / 1000, 3));
    output.put(R"(,"args":{"op":)");
    files::put_string(output, tally.op);
    output.put(R"(,"module":)");
    files::put_string(output, modules[event.tally]);
    output.put(R"(,"operations":)");
    output.put_number(event.operations);
    output.put(R"(,"bytes":)");
    output.put_number(event.bytes);
    output.put("}}");
  }
  output.put("\n]}\n");
}

}}  // namespace weft::detail::profiling::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Times the kernels that this thread launches, plain or replayed, from when it is made until `stop` or its end.
/// A thread has one at a time. A backward pass is charged to the module whose forward pass recorded it.
class Profiler {
 public:
  /// The modules of `models` go by their keys, and any other by its type. With several, a key starts with the model's
  /// number.
  template <detail::IsBuilt... Models>
  [[nodiscard]] explicit Profiler(const Models&... models) {
    [[maybe_unused]] detail::Path root{nullptr, nullptr, 0};
    ((names_.add(models, sizeof...(Models) > 1 ? &root : nullptr), ++root.index), ...);
    if (detail::thread_observers.profiler != nullptr) {
      detail::fail(ErrorCode::invalid_argument, "Profiler: this thread has one already: stop it first");
      return;
    }
    detail::run_held();
    observing_ = detail::capturing::Boxed(
        new detail::Observing<detail::ProfileHooks>(detail::thread_observers.profiler, samples_));
  }

  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler() = default;

  /// Ends the timing. The rows stay.
  void stop() {
    detail::run_held();
    observing_ = {};
  }

  /// A `std::vector<ProfileRow>`, the slowest first. A module's row leaves out the modules inside it.
  template <class Rows = std::vector<ProfileRow>>
  Rows rows(ProfileBy by = ProfileBy::kernel) const {
    detail::run_held();
    const auto all = detail::profiling::sum_up(samples_, names_, by);
    return Rows(all.begin(), all.end());
  }

  /// Those rows and their total, as lines of text.
  std::string table(ProfileBy by = ProfileBy::kernel) const {
    detail::run_held();
    return detail::profiling::table_of(detail::profiling::sum_up(samples_, names_, by), by);
  }

  /// Writes the first 1,048,576 launches as JSON that Perfetto opens. `to` is a path, or what else `io::save` takes.
  Status save_trace(const io::Destination& to) const {
    detail::run_held();
    const auto put = [&](detail::files::Output& output) { detail::profiling::put_trace(output, samples_, names_); };
    return detail::files::guarded(to.weft_path, [&] {
      if (!detail::files::check_extension(to.weft_path, detail::files::json_format)) return;
      detail::files::Output counter;
      put(counter);
      if (!detail::files::failing()) detail::files::deliver(to, counter.size, put);
    });
  }

 private:
  detail::profiling::Samples samples_;
  detail::ModuleNames names_;
  detail::capturing::Boxed observing_;
};

}}  // namespace weft::WEFT_CONFIG

#endif
