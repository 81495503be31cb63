// The work behind `Prepared`: a reader that never waits, and a publisher that hands it new weights.
#pragma once

#include <optional>

#include "weft/capture/entries.hpp"
#include "weft/capture/optimize.hpp"
#include "weft/capture/rehearsal.hpp"
#include "weft/capture/variant.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// Three banks: the thread that takes has one and the thread that gives another, and each swaps its own for the third.
class Banks {
 public:
  explicit Banks(DeviceState* device) : blocks_{Block(device), Block(device), Block(device)} {}

  const Block& newest() {
    if (has_news()) {
      front_ = middle_.exchange(front_, std::memory_order_acq_rel) & ~fresh;
    }
    return blocks_[front_];
  }

  bool has_news() const { return (middle_.load(std::memory_order_relaxed) & fresh) != 0; }
  std::span<Block> all() { return blocks_; }
  Block& back() { return blocks_[back_]; }
  void hand_over() { back_ = middle_.exchange(back_ | fresh, std::memory_order_acq_rel) & ~fresh; }

 private:
  static constexpr int fresh = 4;

  Block blocks_[3];
  int front_ = 0;
  std::atomic<int> middle_{1};
  int back_ = 2;
};

class RealTime {
 public:
  explicit RealTime(Boxed rehearsal) : rehearsal_(std::move(rehearsal)) {}

  // False after an error.
  WEFT_COLD bool prepare() {
    Rehearsal& rehearsal = *rehearsal_.get<Rehearsal>();
    if (!check_not_capturing(op)) return false;
    longest_ = larger<Index>(rehearsal.longest, 1);
    shortest_ = rehearsal.shortest;
    variant_of_.resize(longest_ + 1);
    for (const Example& example : rehearsal.examples) {
      if (example.axis >= 0 && varying_ < 0) {
        varying_ = types_.count();
        step_bytes_ = static_cast<std::size_t>(product(example.extents(1))) * example.element_size();
      }
      types_.push_back(example.type);
    }
    input_count_ = types_.count();
    for (Index length = longest_; length >= shortest_; --length) {
      if (!add_length(length)) return false;
    }
    return lay_out() && publish() && measure_scratch();
  }

  // On the reader's thread.
  ErrorCode run(const HostArray* arrays, Index count) noexcept {
    if (count != types_.count()) return ErrorCode::invalid_argument;
    bool is_empty = true;
    for (Index at = 0; at < count; ++at) {
      if (arrays[at].type != types_[at] || (at >= input_count_ && !arrays[at].writable))
        return ErrorCode::invalid_argument;
      is_empty = is_empty && (arrays[at].bytes == 0 || (at < input_count_ && at != varying_));
    }
    if (varying_ >= 0 && arrays[varying_].bytes != last_bytes_) {
      if (is_empty) return ErrorCode::ok;
      const auto length = static_cast<Index>(arrays[varying_].bytes / step_bytes_);
      if (length < shortest_ || length > longest_) return ErrorCode::shape_mismatch;
      select(length);
    }
    const Program& program = bound();
    for (Index at = 0; at < count; ++at) {
      if (static_cast<std::size_t>(program.port(at).bytes) != arrays[at].bytes) return ErrorCode::shape_mismatch;
    }
    for (Index at = 0; at < input_count_; ++at) copy(program.port(at).data, arrays[at].data, arrays[at].bytes);
    room_->move_to(scratch_.data(), scratch_.bytes());
    if (!program.run_lent(context_)) return std::exchange(context_.fault, {}).code;
    for (Index at = input_count_; at < count; ++at) copy(arrays[at].data, program.port(at).data, arrays[at].bytes);
    return ErrorCode::ok;
  }

  // On the reader's thread.
  void reset() noexcept { copy(state_.data(), first_state_.data(), state_.bytes()); }

  // On the reader's thread.
  void share() noexcept {
    copy(shared_.get<Banks>()->back().data(), state_.data(), state_.bytes());
    shared_.get<Banks>()->hand_over();
  }

  // On a thread that may write the function's tensors. False if nothing new was shared, and after an error.
  WEFT_NOINLINE bool collect() {
    const Lock lock(publishing_);
    if (!shared_.get<Banks>()->has_news() || !find_sources("collect")) return false;
    const NoGrad pause;
    for (const Slot& slot : slots_) {
      if (slot.is_state && slot.owner != nullptr && !begin_write("collect", slot.owner)) return false;
    }
    const std::byte* const newest = shared_.get<Banks>()->newest().data();
    for (const Slot& slot : slots_) {
      if (slot.is_state && slot.owner != nullptr)
        copy(const_cast<std::byte*>(slot.memory), newest + slot.offset, slot.bytes);
    }
    return true;
  }

  // On a thread that may read the weights. False after an error, and the reader then keeps the weights that it has.
  WEFT_NOINLINE bool publish() {
    const Lock lock(publishing_);
    if (!find_sources("publish")) return false;
    Block& bank = banks_.get<Banks>()->back();
    if (!bank.reserve("publish", bank_bytes_)) return false;
    for (const Slot& slot : slots_) {
      if (!slot.is_state) copy(bank.data() + slot.offset, slot.memory, slot.bytes);
    }
    for (Variant& variant : variants_) {
      bind(variant, variant.setup, bank.data());
      kernels::Context context = lending_context();
      if (!variant.setup.succeeded(variant.setup.run(context, nullptr), context)) return false;
    }
    banks_.get<Banks>()->hand_over();
    return true;
  }

 private:
  static constexpr const char* op = "prepare";
  static constexpr std::size_t most_program_bytes = std::size_t{128} << 20;

  // A tensor from outside. One that the step writes is state, and any other is a weight.
  struct Slot {
    const std::byte* memory;
    Node* owner;  // null for a random stream
    std::size_t bytes;
    bool is_literal;
    bool is_state = false;
    std::size_t offset = 0;
  };

  // A recording that was the first to meet some slots. It keeps them alive.
  struct Source {
    Index length;
    Conditions conditions;
    Row<Index> slots;  // of its external buffers, in order
  };

  static void copy(void* to, const void* from, std::size_t bytes) {
    if (bytes == sizeof(float)) return static_cast<void>(WEFT_LIBC(memcpy)(to, from, sizeof(float)));  // with no call
    if (bytes != 0) WEFT_LIBC(memcpy)(to, from, bytes);
  }

  // One thread, Weft's own products, and scratch space from the device.
  kernels::Context lending_context() const {
    kernels::Context context = static_cast<CpuState*>(device_.get())->context;
    context.executor = nullptr;
    context.threads = 1;
    context.blas = nullptr;
    return context;
  }

  // The longest length runs for real, so that what a first run makes for good has its values.
  bool record(Index length, RecordedStep& step) {
    Rehearsal& rehearsal = *rehearsal_.get<Rehearsal>();
    const Run run = variants_.empty() ? Run::undone : Run::dry;
    step = rehearse(rehearsal, length, run);
    if (step.trust == Trust::doubtful || (step.trust == Trust::not_yet && run == Run::undone)) {
      const RecordedStep first = std::exchange(step, rehearse(rehearsal, length, run));
      if (step.trust == Trust::doubtful && first.conditions.has_nodes_of(step.conditions)) step.trust = Trust::full;
    }
    if (step.trust == Trust::failed)
      return fail(ErrorCode::invalid_argument, op, ": the function failed at length ", length);
    if (step.trust != Trust::full) return fail(ErrorCode::unsupported, op, ": ", step.complaint);
    if (step.graph.tangled)
      return fail(ErrorCode::unsupported, op, ": the step writes a tensor that shares memory with a wrapped one");
    return step.graph.device != nullptr ||
           fail(ErrorCode::invalid_argument, op, ": the function takes, gives and writes no tensor");
  }

  Index slot_of(const Buffer& buffer) {
    if (const Index known = slot_numbers_.find(buffer.memory); known >= 0 && slots_[known].bytes == buffer.bytes)
      return known;
    // A braced list is made anew in each recording.
    const bool is_literal = buffer.owner != nullptr && buffer.owner->holders() == 0;
    for (Index at = 0; is_literal && at < slots_.count(); ++at) {
      const Slot& slot = slots_[at];
      if (slot.is_literal && slot.bytes == buffer.bytes &&
          WEFT_LIBC(memcmp)(slot.memory, buffer.memory, slot.bytes) == 0)
        return at;
    }
    if (slot_numbers_.find(buffer.memory) < 0) slot_numbers_.add(buffer.memory, slots_.count());
    slots_.push_back({buffer.memory, buffer.owner, buffer.bytes, is_literal});
    return slots_.count() - 1;
  }

  bool add_length(Index length) {
    RecordedStep step;
    if (!record(length, step)) return false;
    Graph& graph = step.graph;
    const Row<DType>& result_types = rehearsal_.get<Rehearsal>()->result_types;
    if (variants_.empty()) {
      device_ = DeviceRef(graph.device);
      types_.append(result_types.begin(), result_types.end());
    } else if (result_types.count() != types_.count() - input_count_) {
      return fail(ErrorCode::shape_mismatch, op, ": the function returns another number of tensors at length ", length);
    }

    const Index known_slots = slots_.count();
    Source source{length, std::move(step.conditions), {}};
    Row<Index> slot_numbers(graph.buffers.count());
    for (Index at = 0; at < graph.buffers.count(); ++at) {
      graph.buffers[at].steady = graph.buffers[at].home == Home::external;
      if (graph.buffers[at].steady) source.slots.push_back(slot_numbers[at] = slot_of(graph.buffers[at]));
    }
    if (variants_.empty() || slots_.count() > known_slots) sources_.push_back(std::move(source));

    graph.device = device_.get();
    for (Launch& launch : graph.launches) launch.device = nullptr;
    // A small constant may depend on the length.
    optimize(graph, longest_ == shortest_ ? small_constant_bytes : 0);
    Row<Index> slots;
    Row<char> is_listed(graph.buffers.count());
    for (Launch& launch : graph.launches) {
      if (launch.type->uses_heap)
        return fail(ErrorCode::unsupported, op, ": ", launch.op, " takes memory from the heap for a matrix this large");
      launch.scratch_bytes = 0;
      for (const Operand& operand : launch.operands) {
        if (graph.buffers[operand.buffer].home != Home::external) continue;
        slots_[slot_numbers[operand.buffer]].is_state |= operand.writes;
        if (std::exchange(is_listed[operand.buffer], 1) == 0) slots.push_back(slot_numbers[operand.buffer]);
      }
    }

    constexpr Index most_tried = 4;
    for (Index at = variants_.count() - 1; at >= larger<Index>(variants_.count() - most_tried, 0); --at) {
      variant_of_[length] = at;
      if (variants_[at].absorb(graph, slots, length)) return true;
    }
    if (variants_.count() >= most_tried) variants_[variants_.count() - most_tried].seal();
    variant_of_[length] = variants_.count();
    MemoryPlan memory(graph);
    const Variant& added = variants_.emplace_back(std::move(graph), std::move(memory), std::move(slots), length);
    if ((program_bytes_ += added.main.image().size()) <= most_program_bytes) return true;
    return fail(ErrorCode::unsupported, op,
                ": the function launches other kernels for each length, and their plans pass ",
                most_program_bytes >> 20, " MiB: use a layer in place of a loop over the steps, or fewer lengths");
  }

  bool lay_out() {
    std::size_t state_bytes = 0;
    std::size_t block_bytes = 0;
    for (Slot& slot : slots_) {
      std::size_t& end = slot.is_state ? state_bytes : bank_bytes_;
      slot.offset = std::exchange(end, end + aligned(slot.bytes));
    }
    for (Variant& variant : variants_) {
      variant.seal();
      variant.kept_offset = std::exchange(bank_bytes_, bank_bytes_ + variant.kept_bytes);
      block_bytes = larger(block_bytes, variant.block_bytes);
      for (Index at = 0; at < variant.slots.count(); ++at) {
        if (!slots_[variant.slots[at]].is_state || !variant.setup.uses(MemoryPlan::first_outside + at)) continue;
        return fail(ErrorCode::unsupported, op, ": the function writes a weight at some lengths only");
      }
    }
    bank_bytes_ = larger<std::size_t>(bank_bytes_, 1);
    banks_ = Boxed(new Banks(device_.get()));
    shared_ = Boxed(new Banks(device_.get()));
    for (Block& bank : shared_.get<Banks>()->all()) {
      if (!clear(bank, state_bytes)) return false;
    }
    if (!clear(block_, block_bytes) || !clear(state_, state_bytes) || !clear(first_state_, state_bytes)) return false;
    for (const Slot& slot : slots_) {
      if (slot.is_state) copy(first_state_.data() + slot.offset, slot.memory, slot.bytes);
    }
    context_ = lending_context();
    context_.allocate = nullptr;
    room_.emplace(context_);
    return true;
  }

  // Writing the memory now spares the reader its page faults.
  bool clear(Block& block, std::size_t bytes) const {
    block = Block(device_.get());
    if (!block.reserve(op, bytes)) return false;
    if (bytes != 0) WEFT_LIBC(memset)(block.data(), 0, bytes);
    return true;
  }

  // A kernel tells how much it needs only by running, and running every length would take quadratic time. So it runs
  // the short ones and a ladder of the rest. Between two rungs the need can grow no more than the length does.
  bool measure_scratch() {
    constexpr Index always_run = 32;
    const Rehearsal& rehearsal = *rehearsal_.get<Rehearsal>();
    kernels::Context context = lending_context();
    const ScratchMeter meter(context);
    for (const Variant& variant : variants_) {
      for (Index rung = longest_; const Index length : variant.lengths) {
        if (length > larger(rung, always_run) && length != variant.lengths.back()) continue;
        rung = length * 4 / 5;
        select(length);
        const Program& program = bound();
        for (Index at = 0; at < input_count_; ++at) {
          const Handle values = rehearsal.examples[at].make(length, true);
          if (!values) return false;
          copy(program.port(at).data, values->data, static_cast<std::size_t>(program.port(at).bytes));
        }
        reset();
        if (!program.succeeded(program.run(context, block_.data()), context)) return false;
      }
    }
    reset();
    return clear(scratch_, longest_ > always_run ? 2 * meter.peak() : meter.peak());
  }

  bool find_sources(const char* caller) {
    if (!check_not_capturing(caller)) return false;
    for (Source& source : sources_) {
      if (source.conditions.check() == Fit::never && !find_again(source)) return false;
    }
    return true;
  }

  // A variable that the function reads may have been rebound, so it is asked where its weights are now.
  WEFT_COLD bool find_again(Source& source) {
    RecordedStep step;
    {
      const RecordedModes modes(source.conditions);
      if (!record(source.length, step)) return false;
    }
    Row<const Buffer*> found;
    for (const Buffer& buffer : step.graph.buffers) {
      if (buffer.home == Home::external) found.push_back(&buffer);
    }
    bool alike = found.count() == source.slots.count() && step.conditions.has_layouts_of(source.conditions);
    for (Index at = 0; alike && at < found.count(); ++at) alike = found[at]->bytes == slots_[source.slots[at]].bytes;
    if (!alike) {
      return fail(ErrorCode::unsupported,
                  "publish: the function now uses tensors of another number, shape or layout: prepare it again");
    }
    for (Index at = 0; at < found.count(); ++at) {
      Slot& slot = slots_[source.slots[at]];
      slot.memory = found[at]->memory, slot.owner = found[at]->owner;
    }
    source.conditions = std::move(step.conditions);
    return true;
  }

  void bind(const Variant& variant, Program& program, const std::byte* bank) const {
    program.bind(MemoryPlan::block, block_.data());
    program.bind(MemoryPlan::kept, bank + variant.kept_offset);
    for (Index at = 0; at < variant.slots.count(); ++at) {
      const Slot& slot = slots_[variant.slots[at]];
      program.bind(MemoryPlan::first_outside + at, (slot.is_state ? state_.data() : bank) + slot.offset);
    }
  }

  void select(Index length) {
    current_ = &variants_[variant_of_[length]];
    current_->set_length(length);
    last_bytes_ = static_cast<std::size_t>(length) * step_bytes_;
  }

  const Program& bound() {
    const std::byte* bank = banks_.get<Banks>()->newest().data();
    if (std::exchange(current_->bank, bank) != bank) bind(*current_, current_->main, bank);
    return current_->main;
  }

  // Fixed once it is prepared.
  DeviceRef device_;
  Row<DType> types_;  // of the inputs' and then the results' element types
  Index input_count_ = 0;
  Index varying_ = -1;          // the first input that does
  std::size_t step_bytes_ = 0;  // of that input at length 1
  Index shortest_ = 1;
  Index longest_ = 1;
  Row<Variant> variants_;
  Row<Index> variant_of_;  // by length
  Row<Slot> slots_;
  AddressIndex slot_numbers_;
  std::size_t program_bytes_ = 0;
  std::size_t bank_bytes_ = 0;
  Block first_state_;
  Boxed banks_;   // of weights, for the reader
  Boxed shared_;  // of state, from it

  // The reader's.
  kernels::Context context_{};
  std::optional<ScratchRoom> room_;
  Variant* current_ = nullptr;
  std::size_t last_bytes_ = 0;
  Block block_;
  Block scratch_;
  Block state_;

  // The publisher's.
  Mutex publishing_;
  Boxed rehearsal_;
  Row<Source> sources_;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
