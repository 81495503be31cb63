// One epoch's progress: a bar that redraws itself on a terminal, and a few plain lines anywhere else.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>

class Progress {
 public:
  Progress(int epoch, int epochs, std::size_t images) : epoch_(epoch), epochs_(epochs), images_(images) {}

  // Counts a batch and its mean loss.
  void add(std::size_t images, double loss) {
    done_ += images;
    total_loss_ += loss * static_cast<double>(images);
    const std::size_t mark = done_ * (terminal_ ? 100 : 4) / images_;
    if (mark == shown_mark_) return;
    shown_mark_ = mark;

    std::string bar(done_ * bar_width / images_, '#');
    bar.resize(bar_width, '.');
    const auto done = static_cast<double>(done_);
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    std::printf("%sepoch %d/%d [%s] %3zu%%  loss %.4f %6.0f images/s%s", terminal_ ? "\r" : "", epoch_, epochs_,
                bar.c_str(), done_ * 100 / images_, total_loss_ / done, done / seconds,
                terminal_ && done_ < images_ ? "" : "\n");
    std::fflush(stdout);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t bar_width = 24;

  int epoch_;
  int epochs_;
  std::size_t images_;
  std::size_t done_ = 0;
  std::size_t shown_mark_ = 0;
  double total_loss_ = 0;
  bool terminal_ = isatty(STDOUT_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
};
