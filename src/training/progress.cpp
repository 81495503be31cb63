#include "weft/training/progress.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "terminal.hpp"
#include "text.hpp"

namespace weft::training { inline namespace WEFT_RELEASE {
namespace {

constexpr double redraw_seconds = 0.1;
constexpr std::size_t bar_width = 16;

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

// 7s, 3m07s or 2h03m
std::string duration(double seconds) {
  const auto whole = std::llround(std::min(seconds, 1e9));
  const auto two_digits = [](long long count) { return std::to_string(100 + count).substr(1); };
  if (whole < 60) return std::to_string(whole) + "s";
  if (whole < 3600) return std::to_string(whole / 60) + "m" + two_digits(whole % 60) + "s";
  return std::to_string(whole / 3600) + "h" + two_digits(whole / 60 % 60) + "m";
}

// A line that wraps cannot be redrawn.
void cut_to_terminal(std::string& line, std::FILE* stream) {
  const std::size_t columns = detail::terminal_columns(stream);
  if (columns > 0 && line.size() >= columns) line = detail::printable(line.substr(0, columns - 1));
}

}  // namespace

Progress::Progress(std::string_view label, std::int64_t total, const ProgressOptions& options)
    : label_(label),
      total_(total),
      options_(options),
      done_(options.done),
      started_(now()),
      terminal_(options.redraw && options.stream != nullptr && detail::can_redraw(options.stream)) {}

Progress::~Progress() {
  if (line_open_) std::fputc('\n', options_.stream);
}

double Progress::seconds() const { return (paused_at_ < 0 ? now() : paused_at_) - started_; }

void Progress::pause() {
  if (paused_at_ < 0) paused_at_ = now();
}

void Progress::resume() {
  if (paused_at_ >= 0) started_ += now() - paused_at_;
  paused_at_ = -1;
}

bool Progress::advance(std::int64_t count) {
  resume();
  done_ += count;
  return options_.stream != nullptr && seconds() - shown_at_ >= (terminal_ ? redraw_seconds : options_.line_seconds);
}

std::string Progress::line(std::string_view note) const {
  const double share = total_ > 0 ? std::clamp(static_cast<double>(done_) / static_cast<double>(total_), 0.0, 1.0) : 1;
  std::string bar(static_cast<std::size_t>(share * bar_width), '#');
  bar.resize(bar_width, '.');
  const double elapsed = seconds();
  const double rate = static_cast<double>(done_ - options_.done) / std::max(elapsed, 1e-9);

  std::string text = label_ + " [" + bar + "] " + std::to_string(static_cast<int>(share * 100)) + "%  ";
  text += detail::fixed_digits(rate, rate < 100 ? 1 : 0) + " " + options_.unit + "/s";
  if (done_ >= total_) {
    text += "  took " + duration(elapsed);
  } else if (rate > 0) {
    text += "  " + duration(static_cast<double>(total_ - done_) / rate) + " left";
  }
  if (!note.empty()) text.append("  ").append(note);
  return detail::printable(text);
}

void Progress::show(std::string_view note) {
  if (!terminal_) return finish(note);
  std::string text = line(note);
  cut_to_terminal(text, options_.stream);
  std::fprintf(options_.stream, "\r%s\033[K", text.c_str());
  std::fflush(options_.stream);
  shown_at_ = seconds();
  line_open_ = true;
}

void Progress::finish(std::string_view note) {
  if (options_.stream == nullptr) return;
  std::fprintf(options_.stream, "%s%s\n", terminal_ ? "\r\033[K" : "", line(note).c_str());
  std::fflush(options_.stream);
  shown_at_ = seconds();
  line_open_ = false;
}

}}  // namespace weft::training::WEFT_RELEASE
