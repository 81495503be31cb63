// A graph made ready to run: its kernels' arguments in a row, with real pointers in them.
#pragma once

#include "weft/capture/crew.hpp"
#include "weft/capture/memory.hpp"
#include "weft/capture/memory_plan.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

class Program {
 public:
  Program() = default;

  // Takes the launches that run `once`, or the others. Until it is bound, a pointer holds its offset in its region.
  Program(const Graph& graph, const MemoryPlan& plan, bool once)
      : regions_(MemoryPlan::first_outside + plan.outside.count()) {
    for (Index at = 0; at < graph.launches.count(); ++at) {
      const Launch& launch = graph.launches[at];
      if (launch.once != once) continue;
      const std::size_t start = image_.size();
      image_.append(launch.arguments.begin(), launch.arguments.end());
      image_.resize(round_up(image_.count(), alignof(std::max_align_t)));
      for (const Operand& operand : launch.operands) {
        const MemoryPlan::Place& place = plan.places[operand.buffer];
        set_word(image_.data() + start + operand.place, place.offset + operand.offset);
        regions_[place.region].pointers.push_back(start + operand.place);
      }
      if (launch.is<Port>()) {
        ports_.push_back(start);
      } else {
        calls_.push_back({launch.run, start, plan.scratch[at], once ? 0 : launch.scratch_bytes, launch.type, launch.op,
                          launch.device != nullptr ? launch.device : graph.device, launch.module});
        large_launches_ += may_split(this->launch(calls_.count() - 1), launch.arguments.data()) ? 1 : 0;
        stays_on_caller_ = stays_on_caller_ || launch.type->stays_on_caller;
      }
    }
  }

  void bind(Index region, const void* memory) {
    Region& bound = regions_[region];
    const std::uintptr_t shift = address_of(memory) - std::exchange(bound.address, address_of(memory));
    if (shift == 0) return;
    for (const std::size_t place : bound.pointers) add(place, shift);
  }

  // Adds to a word of the arguments.
  void add(std::size_t place, std::uintptr_t change) {
    set_word(image_.data() + place, word_at(image_.data() + place) + change);
  }

  // Runs on the CPU, and stops at a fault. Returns the number of that launch, or -1.
  Index run(kernels::Context& context, std::byte* block, ProfileHooks* profiler = nullptr) const {
    ScratchRoom room(context);
    const std::byte* image = image_.data();
    for (const Call& call : calls_) {
      room.move_to(block + call.scratch_offset, call.scratch_bytes);
      if (profiler != nullptr) [[unlikely]] {
        run_profiled(launch(&call - calls_.data()), context);
      } else {
        call.run(image + call.start, *call.device, context);
      }
      if (context.fault.code != ErrorCode::ok) [[unlikely]]
        return &call - calls_.data();
    }
    return -1;
  }

  // As `run`, where the context lends all the scratch space. False after a fault.
  bool run_lent(kernels::Context& context) const {
    for (const std::byte* image = image_.data(); const Call& call : calls_) {
      call.run(image + call.start, *call.device, context);
      if (context.fault.code != ErrorCode::ok) [[unlikely]]
        return false;
    }
    return true;
  }

  // As `run`, on the device's own threads. False after an error.
  bool run_on(DeviceState& device, std::byte* block) const {
    kernels::Context context = static_cast<CpuState&>(device).context;
    ProfileHooks* const profiler = is_observed() ? thread_observers.profiler : nullptr;
    // A profile belongs to this thread, and OpenBLAS needs the cores for threads of its own.
    const bool keeps_threads = large_launches_ > 1 && context.threads > 1 && context.threads <= Crew::most_threads &&
                               profiler == nullptr && context.blas == nullptr && !stays_on_caller_;
    if (!keeps_threads) return succeeded(run(context, block, profiler), context);
    Index stopped_at = -1;
    Crew::lead(context, [&] { stopped_at = run(context, block); });
    return succeeded(stopped_at, context);
  }

  // Reports what `run` returned as the plain launch would have.
  bool succeeded(Index stopped_at, const kernels::Context& context) const {
    if (stopped_at < 0) return true;
    const Call& call = calls_[stopped_at];
    return report_fault(call.op, *call.device, context.fault, call.type->faults);
  }

  Index launch_count() const { return calls_.count(); }

  LaunchCall launch(Index number) const {
    const Call& call = calls_[number];
    return {call.type, call.run, call.op, image_.data() + call.start, call.device, call.module};
  }

  PlacedLaunch placed(Index number, std::byte* block) const {
    return {launch(number), block + calls_[number].scratch_offset, calls_[number].scratch_bytes};
  }

  const Port& port(Index number) const { return *reinterpret_cast<const Port*>(image_.data() + ports_[number]); }

  bool uses(Index region) const { return !regions_[region].pointers.empty(); }
  const Row<std::byte>& image() const { return image_; }

 private:
  struct Call {
    RunKernel run;
    std::size_t start;  // in the image
    std::size_t scratch_offset;
    std::size_t scratch_bytes;
    const KernelType* type;
    const char* op;
    DeviceState* device;
    ModuleTag module;
  };

  struct Region {
    std::uintptr_t address = 0;
    Row<std::size_t> pointers;  // their places in the image
  };

  // About where the gates lie.
  static bool may_split(LaunchCall call, const void* arguments) {
    call.kernel = arguments;
    return call.operations() >= 2 * calibrated_work(Gate::convolution) ||
           call.bytes() >= 8 * calibrated_work(Gate::elementwise);
  }

  Index large_launches_ = 0;
  bool stays_on_caller_ = false;
  Row<std::byte> image_;
  Row<Call> calls_;
  Row<std::size_t> ports_;
  Row<Region> regions_;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
