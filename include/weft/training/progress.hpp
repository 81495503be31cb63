// A progress bar.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "weft/core/config.hpp"

namespace weft::training { inline namespace WEFT_RELEASE {

struct ProgressOptions {
  std::string unit = "samples";  ///< what is counted
  std::int64_t done = 0;         ///< counted before this bar was made, and so left out of the rate
  std::FILE* stream = stdout;    ///< null prints nothing
  double line_seconds = 10;      ///< the time between plain lines
  bool redraw = true;            ///< false prints plain lines on a terminal too
};

/// Shows a count, its rate and the time left. On a terminal it redraws one line, and elsewhere it prints plain lines.
///
///     Progress bar("epoch 1", dataset.size());
///     if (bar.advance(64)) bar.show("loss " + std::to_string(loss.item()));
///     bar.finish("loss 0.31");
class Progress {
 public:
  Progress(std::string_view label, std::int64_t total, const ProgressOptions& options = {});
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Adds to the count. True when it is time to call `show`, so that a note is made only when it will be seen.
  [[nodiscard]] bool advance(std::int64_t count = 1);

  /// Draws the bar, with a note after it.
  void show(std::string_view note = {});

  /// Prints a line that stays. The bar may go on below it.
  void finish(std::string_view note = {});

  /// Stops the clock until the next `advance` or `resume`, for work that is not counted, such as validation.
  void pause();
  void resume();

 private:
  double seconds() const;
  std::string line(std::string_view note) const;

  std::string label_;
  std::int64_t total_;
  ProgressOptions options_;
  std::int64_t done_;
  double started_;
  double paused_at_ = -1;
  double shown_at_ = 0;
  bool terminal_;
  bool line_open_ = false;
};

}}  // namespace weft::training::WEFT_RELEASE
