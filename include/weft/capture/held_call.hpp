// Holds back the kernels of a captured call for as long as nothing could tell, and then runs them.
#pragma once

#include "weft/capture/stretch_plans.hpp"
#include "weft/capture/trial.hpp"
#include "weft/core/clock.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// It serves each call of one function in turn. Another thread takes a device's `holders_mutex` and then this one's
// `mutex_`, so nothing here takes them the other way round.
class HeldCall final : public Holder {
 public:
  explicit HeldCall(Index most_plans) : plans(most_plans) {}
  HeldCall(const HeldCall&) = delete;
  HeldCall& operator=(const HeldCall&) = delete;
  ~HeldCall() = default;

  void start() {
    started_at_ = trial_.is_timed() ? nanoseconds_now() : 0;
    if (!trial_.holds()) return;
    launch_count_ = 0;
    is_queued_ = false;
    plans.start_call();
    stretch.set(new_id());
    stretch_count_ = 0;
    has_given_up_ = false;
    observer_count.increment();
    thread_holder = this;
  }

  // Call it once the function has returned or thrown. False after an error.
  bool finish() {
    bool has_run = true;
    if (trial_.holds()) {
      const Leaving leaving{*this};
      has_run = run_held();
    }
    trial_.finish_call(trial_.is_timed() ? nanoseconds_now() - started_at_ : 0, is_queued_ ? 0 : launch_count_);
    return has_run;
  }

  Answer hold(const LaunchCall& call) override {
    ++launch_count_;
    is_queued_ = is_queued_ || call.device->queues_work();
    if (has_given_up_) return Answer::run_it_now;
    const bool can_wait = find_operands(call);
    const Lock lock(mutex_);
    if ((!can_wait || !held_.suits(call)) && !run_for_itself()) return Answer::failed;
    if (!can_wait || has_given_up_) {
      plans.count_launch();
      return Answer::run_it_now;
    }
    held_.add(call, operands_);
    return Answer::held;
  }

  void met(const Node& node, std::size_t element_size) override {
    if (has_given_up_) return;
    Node* owner = node.owner;
    // The program may read or write other memory at any time, and no kernel on it can wait.
    if (owner != nullptr && owner->owned_bytes != 0 && owner->storage != Storage::exposed) {
      met_.push_back({address_of(owner->data), owner->owned_bytes, owner});
    } else {
      const auto span = static_cast<std::size_t>(larger<Index>(span_of(node.layout), 1));
      met_.push_back({address_of(node.data), span * element_size, nullptr});
    }
  }

  void dropped(Node& owner) override {
    const Lock lock(mutex_);
    held_.drop(owner);
  }

  bool run_held() override {
    met_.clear();
    const Lock lock(mutex_);
    return run_for_itself();
  }

  bool holds(const Node& owner) override {
    const Lock lock(mutex_);
    return held_.find(owner) >= 0;
  }

  void give_way(const Node* owner) noexcept override {
    const Lock lock(mutex_);
    if (owner != nullptr && held_.find(*owner) < 0) return;
#if WEFT_EXCEPTIONS
    try {
      run_stretch();
    } catch (const Error& error) {
      failure_ = Status(error.code(), error.what());
    } catch (const std::bad_alloc&) {
      failure_ = Status(ErrorCode::out_of_memory, "capture: out of memory");
    }
#else
    if (!run_stretch()) failure_ = first_error;
#endif
  }

  StretchPlans plans;

 private:
  // Stretches so short gain nothing, and the rest of the call runs plain.
  static constexpr Index most_stretches = 64;
  static constexpr Index most_devices = 8;

  struct Met {
    std::uintptr_t first;
    std::size_t bytes;
    Node* owner;  // null where a kernel cannot wait
  };

  struct Visit {
    DeviceRef device;
    HolderLink link;
  };

  struct Leaving {
    HeldCall& call;

    ~Leaving() {
      thread_holder = nullptr;
      observer_count.decrement();
      while (call.visit_count_ > 0) leave(call.visits_[--call.visit_count_]);
      call.plans.finish_call();
    }
  };

  // While it lives, the thread rounds as it did when it launched the kernels, and nothing more is held.
  class Running {
   public:
    explicit Running(Stretch& held) : held_(held) {
      if (mode_ != held.float_mode()) kernels::FloatMode::set(held.float_mode());
    }
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;

    ~Running() {
      if (mode_ != held_.float_mode()) kernels::FloatMode::set(mode_);
      held_.clear();
    }

   private:
    Stretch& held_;
    std::uint64_t mode_ = kernels::FloatMode::get();
    Unheld unheld_;
  };

  bool run_stretch() {
    stretch.set(new_id());
    if (held_.empty()) return true;
    ++stretch_count_;
    const Running running(held_);
    return plans.run(held_);
  }

  bool run_for_itself() {
    const bool has_run = run_stretch();
    has_given_up_ = stretch_count_ >= most_stretches;
    if (failure_.ok()) return has_run;
    std::exchange(failure_, {}).check();
    return false;
  }

  // Lets other threads find this call by the device. False if its kernels cannot wait: an arena's memory is counted
  // for the plain step, and may end within the call.
  bool enter(DeviceState& device) {
    for (Index at = 0; at < visit_count_; ++at) {
      if (visits_[at].device.get() == &device) return true;
    }
    if (visit_count_ == most_devices || device.host.is_arena() || !device.outlasts_calls) return false;
    Visit& visit = visits_[visit_count_++];
    visit.device = DeviceRef(&device);
    const Lock lock(device.holders_mutex);
    visit.link = {this, std::exchange(device.holders, &visit.link)};
    return true;
  }

  static void leave(Visit& visit) {
    const DeviceRef device = std::move(visit.device);
    const Lock lock(device->holders_mutex);
    HolderLink** link = &device->holders;
    while (*link != &visit.link) link = &(*link)->next;
    *link = visit.link.next;
  }

  // An op takes its pointers just before it launches, so the search is short. Of the tensors that have lain at an
  // address, the one that is there now was met last.
  bool add_operand(const LaunchCall& call, const void* field, bool writes) {
    const std::uintptr_t pointer = word_at(field);
    if (pointer == 0) return true;
    const std::size_t place = address_of(field) - address_of(call.kernel);
    if (pointer == address_of(call.device->random)) return operands_.push_back({place, nullptr, 0, writes}), true;
    for (Index at = met_.count() - 1; at >= 0; --at) {
      const auto [first, bytes, owner] = met_[at];
      if (pointer - first >= bytes) continue;
      if (owner == nullptr || (writes && owner->watch.lent.get())) return false;
      operands_.push_back({place, owner, pointer - first, writes});
      return owner->device == call.device || enter(*owner->device);
    }
    return false;
  }

  // Whether the values that the kernel checks are good, and no held kernel has yet to write them.
  bool is_sure_to_pass(const LaunchCall& call) const {
    if (call.type->accepts == nullptr) return false;
    const std::uintptr_t values = address_of(call.type->checked_values(call.kernel));
    for (const HeldOperand& operand : operands_) {
      if (operand.owner == nullptr || address_of(operand.owner->data) + operand.offset != values) continue;
      return operand.owner->watch.writer.get() == nullptr && call.type->accepts(call.kernel);
    }
    return false;
  }

  // False if the kernel must run now. On the CPU, one that refuses its values does so where the function called it.
  bool find_operands(const LaunchCall& call) {
    if (call.type->stays_on_caller || !enter(*call.device)) return false;
    struct Finder final : kernels::BufferVisitor {
      Finder(HeldCall& given_holder, const LaunchCall& given) : holder(given_holder), launch(given) {}

      void visit(const void* field, Index /*bytes*/, bool writes) override {
        can_wait = can_wait && holder.add_operand(launch, field, writes);
      }

      HeldCall& holder;
      const LaunchCall& launch;
      bool can_wait = true;
    } finder(*this, call);
    operands_.clear();
    call.type->buffers(call.kernel, finder);
    const bool reports_now = call.type->checks && !call.device->queues_work();
    return finder.can_wait && (!reports_now || is_sure_to_pass(call));
  }

  // Only its own thread touches these.
  Row<Met> met_;
  Row<HeldOperand> operands_;
  Visit visits_[most_devices];
  Index visit_count_ = 0;
  bool has_given_up_ = false;
  Trial trial_;
  std::int64_t started_at_ = 0;
  Index launch_count_ = 0;
  bool is_queued_ = false;

  Mutex mutex_;
  Stretch held_{*this};
  Index stretch_count_ = 0;
  Status failure_;  // of kernels that another thread ran
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
