// Finds the random streams that a run draws from, for its checkpoints.
#pragma once

#include <cstring>
#include <vector>

#include "weft/device/default_device.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// The loader's device is a part of its own, and this is the part for all others. The default device and the model's
// are known from the start. Any other is known only once it is drawn on, so a resume restores it then. It is
// recognized by its seed, and by how many devices were made between the loader's and it.
template <class = void>
class RunStreams final : StreamWatcher {
 public:
  static constexpr const char* part_name = "fit_random";

  RunStreams(int rank, DeviceState* loader, DeviceState* model)
      : rank_(static_cast<std::uint64_t>(rank)), loader_(loader), default_(state_of(default_device())) {
    if (default_.get() != loader) add(*default_.get(), Role::fallback);
    if (model != nullptr && model != loader && model != default_.get()) add(*model, Role::model);
    for (Known& known : known_) known.record.stream = read(*known.device.get());
  }

  // Forgets the devices that the program has let go of.
  void end_step() {
    std::erase_if(known_, [](const Known& known) { return known.device->references.get() == 1; });
    ++step_;
  }

  // Before a save. The caller joins the ranks' words.
  std::vector<std::uint64_t>& collect() {
    std::vector<Record> records = waiting_;
    for (Known& known : known_) {
      const RandomStream now = read(*known.device.get());
      // Another thread's draws show only in the stream.
      const bool is_watched = known.record.role == Role::fallback || known.record.role == Role::model;
      known.lasts = known.lasts || (is_watched && !same(now, known.record.stream));
      known.record.stream = now;
      if (known.lasts && known.device->references.get() > 1) records.push_back(known.record);
    }
    words_.resize(records.size() * record_words);
    if (!records.empty()) std::memcpy(words_.data(), records.data(), records.size() * sizeof(Record));
    return words_;
  }

  // A checkpoint from Weft 0.1 has no such key.
  template <class Visitor>
  void visit_state(Visitor& visit) {
    if constexpr (std::remove_reference_t<decltype(visit.weft_pass)>::loads) {
      if (visit.weft_pass.find() == nullptr) return;
    }
    visit.weft_visit(words_);
    if (visit.loaded()) restore();
  }

 private:
  // One that is `late` was made during the run.
  enum class Role : std::uint64_t { fallback, model, early, late };

  struct Record {
    std::uint64_t rank;
    Role role;
    std::uint64_t seed;
    std::uint64_t distance;  // from the loader's device, in the order of their making
    std::uint64_t span;      // likewise to the run's start, or 0 if the device is older than the loader's
    RandomStream stream;
  };

  static constexpr std::size_t record_words = sizeof(Record) / sizeof(std::uint64_t);

  struct Known {
    DeviceRef device;
    Record record;
    std::int64_t first_step;
    bool lasts = false;  // it belongs in a checkpoint, which a device that is made for one step does not
  };

  static bool same(const RandomStream& a, const RandomStream& b) { return a.seed == b.seed && a.draws == b.draws; }

  static RandomStream read(DeviceState& device) {
    const Uncaptured now;
    return read_stream(device);
  }

  static void restore(Known& known, Record saved) {
    known.lasts = true;
    const Uncaptured now;
    write_stream(*known.device.get(), saved.stream);
  }

  // The default device is made at its first use, so it does not count.
  std::uint64_t number_of(const DeviceState& device) const {
    return device.serial - (device.serial > default_->serial ? 1 : 0);
  }

  Known& add(DeviceState& device, Role role) {
    const std::uint64_t distance = role == Role::early ? number_of(device) - number_of(*loader_.get()) : 0;
    const std::uint64_t span = role == Role::early && device.serial > loader_->serial ? span_ : 0;
    const Record record{rank_, role, role < Role::early ? 0 : device.seed, distance, span, {}};
    return known_.emplace_back(Known{DeviceRef(&device), record, step_});
  }

  void restore() {
    for (std::size_t at = 0; at + record_words <= words_.size(); at += record_words) {
      const std::uint64_t* word = &words_[at];
      const Record saved{word[0], static_cast<Role>(word[1]), word[2], word[3], word[4], {word[5], word[6]}};
      if (saved.rank != rank_) continue;
      if (saved.role >= Role::early) waiting_.push_back(saved);
      for (Known& known : known_) {
        if (saved.role < Role::early && known.record.role == saved.role) restore(known, saved);
      }
    }
  }

  bool meet(const char* op, DeviceState& device) override {
    if (!tell_outer(op, device)) return false;
    if (&device == loader_.get()) return true;
    for (Known& known : known_) {
      if (known.device.get() != &device) continue;
      known.lasts = known.lasts || known.record.role != Role::late || known.first_step != step_;
      return true;
    }
    Known& known = add(device, is_new(device) ? Role::late : Role::early);
    known.lasts = known.record.role == Role::early;
    return (waiting_.empty() && guessed_.empty()) || match(op, known);
  }

  // Gives a device its saved stream, if it has one. False after an error.
  bool match(const char* op, Known& known) {
    const Record& own = known.record;
    const RandomStream now = own.role == Role::early ? read(*known.device.get()) : RandomStream{};
    const auto likeness = [&](const Record& saved) {
      if (saved.role != own.role) return 0;
      if (own.role == Role::late) return saved.seed == own.seed ? sure : 0;
      if (same(saved.stream, now)) return sure + 1;  // another part has restored it
      if (own.span != 0 && saved.span == own.span && saved.distance != own.distance)
        return 0;  // no distance has changed
      return (saved.seed == own.seed ? 2 : 0) + (saved.distance == own.distance ? 1 : 0);
    };
    auto best = waiting_.end();
    int most = 0;
    bool is_tied = false;
    for (auto saved = waiting_.begin(); saved != waiting_.end(); ++saved) {
      const int alike = likeness(*saved);
      is_tied = alike == most ? most > 0 : is_tied && alike < most;
      if (alike > most) best = saved;
      most = larger(most, alike);
    }
    bool is_taken = false;
    for (const Record& saved : guessed_) is_taken = is_taken || likeness(saved) == sure;
    if (most < sure && (is_tied || is_taken)) {
      return fail(
          ErrorCode::invalid_argument, "fit: ", op, " uses a device with the seed ", own.seed,
          ", and the checkpoint cannot tell it from another: make the devices with the same seeds, and in the ",
          "same order, as before. A run that gives each to fit, as io::named(\"noise\", device), needs neither");
    }
    if (most == 0) return true;
    if (most < sure) guessed_.push_back(*best);
    restore(known, *best);
    waiting_.erase(best);
    return true;
  }

  static constexpr int sure = 3;

  std::uint64_t rank_;
  DeviceRef loader_;
  DeviceRef default_;
  std::uint64_t span_ = devices_made.get() - number_of(*loader_.get());
  std::int64_t step_ = 0;
  std::vector<Known> known_;
  std::vector<Record> waiting_;  // loaded, for a device that has not been met yet
  std::vector<Record> guessed_;  // given to a device that had only the seed or the distance
  std::vector<std::uint64_t> words_;
};

}}  // namespace weft::detail::WEFT_CONFIG
