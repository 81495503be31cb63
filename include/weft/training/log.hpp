// Writes a history to files: a plot, a table, and events for TensorBoard.
#pragma once

#include "weft/io/file.hpp"
#include "weft/training/history.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

// Makes the folder and those above it. Returns 0, or an errno.
int create_folders(const char* path) noexcept;

}}  // namespace weft::detail::WEFT_RELEASE

namespace weft::detail { inline namespace WEFT_CONFIG {

inline constexpr std::string_view log_header = "step,name,value\n";

inline Status make_folder(const std::string& path) {
  return files::guarded(path, [&] {
    errno = create_folders(path.c_str());
    if (errno != 0) files::fail_on_file("create the folder");
  });
}

inline Status write_text(const std::string& path, std::string_view text) {
  const Bytes pieces[] = {std::as_bytes(std::span(text))};
  return write_file(path, pieces);
}

inline Status append_text(const std::string& path, std::string_view text) {
  return files::guarded(path, [&] {
    const files::OpenFile file(files::open_file(path, "ab"));
    if (file.get() == nullptr || std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() ||
        std::fflush(file.get()) != 0) {
      files::fail_on_file("write");
    }
  });
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::training { inline namespace WEFT_CONFIG {

struct PlotOptions {
  std::string title = {};
};

/// Plots every curve against its steps.
template <class = void>
Status write_svg(const std::string& path, const History& history, const PlotOptions& options = {}) {
  const std::string plot = detail::curves_as_svg(detail::curves_of(history), options.title);
  const detail::Bytes pieces[] = {std::as_bytes(std::span(plot))};
  return detail::write_file(path, pieces, &detail::files::svg_format);
}

/// Keeps `curves.svg`, `log.csv` and an event file for TensorBoard in a folder, which it makes if need be.
/// The history must outlive it. To resume, load the history first: what an earlier run wrote after that is replaced.
class Log {
 public:
  template <class = void>
  Log(std::string folder, const History& history) : folder_(std::move(folder)), history_(history) {
    for (const detail::Curve& curve : detail::curves_of(history)) mark_written(curve);
  }
  Log(std::string folder, const History&& history) = delete;

  /// Brings the files up to date. After a failure, the next call writes them anew.
  template <class = void>
  Status write() {
    std::vector<detail::Curve> all = detail::curves_of(history_);
    if (!extends_written(all)) start_again();
    Status status = write_curves(all);
    written_.clear();
    for (const detail::Curve& curve : all) mark_written(curve);
    if (!status.ok()) start_again();
    return status;
  }

 private:
  struct Written {
    std::size_t count;
    std::int64_t last_step;
  };

  template <class = void>
  void mark_written(const detail::Curve& curve) {
    written_.push_back({curve.points.size(), curve.points.empty() ? 0 : curve.points.back().step});
  }

  // False once an earlier history has been loaded in place of the one that was written.
  bool extends_written(std::span<const detail::Curve> all) const {
    for (std::size_t i = 0; i < written_.size(); ++i) {
      const auto [count, last_step] = written_[i];
      if (i >= all.size() || all[i].points.size() < count) return false;
      if (count > 0 && all[i].points[count - 1].step != last_step) return false;
    }
    return true;
  }

  template <class = void>
  void start_again() {
    written_.clear();
    events_.clear();
  }

  template <class = void>
  Status write_curves(const std::vector<detail::Curve>& all) {
    std::vector<detail::Curve> fresh = all;
    std::int64_t first_step = 0;
    for (std::size_t i = 0; i < written_.size(); ++i) {
      fresh[i].points = fresh[i].points.subspan(written_[i].count);
      first_step = detail::larger(first_step, written_[i].last_step + 1);
    }

    const std::string table = folder_ + "/log.csv";
    std::string events = detail::curves_as_events(fresh);
    Status status;
    if (events_.empty()) {
      events_ = folder_ + "/" + detail::event_file_name();
      events.insert(0, detail::event_file_start(first_step));
      status = detail::make_folder(folder_);
      if (status.ok()) status = detail::write_text(table, std::string(detail::log_header) + detail::curves_as_csv(all));
    } else {
      status = detail::append_text(table, detail::curves_as_csv(fresh));
    }
    if (status.ok()) status = detail::append_text(events_, events);
    return status.ok() ? write_svg(folder_ + "/curves.svg", history_) : status;
  }

  std::string folder_;
  const History& history_;
  std::vector<Written> written_;  // for each curve
  std::string events_;            // empty until the first write
};

}}  // namespace weft::training::WEFT_CONFIG
