// Trades time for memory: a block keeps only its inputs, and runs again in the backward pass.
#pragma once

#include "weft/ops/custom.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// While it lives, tapes note a block's ops, to learn which variables it uses, but save nothing that it makes.
class HollowBlock {
 public:
  explicit HollowBlock(DeviceState* device) {
    for_each_recording([&](Recording& tape) {
      if (!marks_.make_room("recompute", device)) return;
      marks_.push({&tape, tape.last, tape.hollow_from});
      if (tape.hollow_from < 0) tape.hollow_from = tape.slots.size();
    });
  }

  HollowBlock(const HollowBlock&) = delete;
  HollowBlock& operator=(const HollowBlock&) = delete;
  ~HollowBlock() { end(); }

  // Records `op`, whose result is a new variable with the values of `made`, as depending on all that the block used.
  WEFT_NOINLINE void close(const AppliedOp& op, std::span<const Save> saves, Node& made) {
    end();
    for (const Mark& mark : marks_) {
      Recording& tape = *mark.tape;
      if (tape.stopped || !tape.follows(made)) continue;
      KeyIndex met;  // slots that the block made, or that are in `used` already
      List<Index> used;
      const auto meet = [&](Index slot, bool is_input) {
        const auto key = static_cast<std::uint64_t>(slot);
        if (slot < 0 || met.find(key) >= 0) return;
        if (!met.make_room(op.op, made.device) || !used.make_room(op.op, made.device)) return;
        met.add(key);
        if (is_input) used.push(slot);
      };
      for (Entry* entry = mark.last != nullptr ? mark.last->next : tape.first; entry != nullptr; entry = entry->next) {
        for (const Index slot : entry->inputs()) meet(slot, true);
        for (int i = 0; i < entry->result_count; ++i) meet(entry->first_result + i, false);
      }
      if (!tape.enrol_input(op.op, {&made})) return;
      meet(tape.enrol(op.op, made), true);  // the block may give one of its inputs back
      tape.append(op, saves, {used.begin(), used.end()});
    }
  }

 private:
  struct Mark {
    Recording* tape;
    Entry* last;
    Index hollow_from;
  };

  void end() {
    for (const Mark& mark : marks_) mark.tape->hollow_from = mark.hollow_from;
  }

  List<Mark> marks_;
};

// While it lives, each op leaves in its result a hash of the op, its numbers and its inputs. A tensor from outside
// counts by who it is and by its version, so two runs that compute the same function give the same hash.
class Hashing final : Tracer {
 public:
  static std::uint32_t of(Node& node) {
    const std::uint64_t name = node.origin.trace != 0 ? node.origin.trace : identify(node);
    return mix(mix(1, name), version_of(node));
  }

 private:
  static std::uint32_t mix(std::size_t hash, std::uint64_t word) {
    hash =
        kernels::mixed(kernels::mixed(hash, static_cast<std::uint32_t>(word)), static_cast<std::size_t>(word >> 32U));
    return static_cast<std::uint32_t>(hash) | 1U;
  }

  // An op that gives an operand back, as a write does, leaves its hash alone.
  void applied(const AppliedOp& op) override {
    const std::span<const std::byte> options = op.options();
    std::uint32_t hash = kernels::checksum(options.data(), {options.size(), 1}, 1);
    hash = mix(hash, reinterpret_cast<std::uintptr_t>(op.type));
    for (const Variable& input : op.inputs) hash = mix(hash, input.node != nullptr ? of(*input.node) : 0);
    for (Node* result : op.results) {
      if (result != op.inputs[0].node) result->origin.trace = hash = mix(hash, 0);
    }
  }

  Tracing tracing_{this};
};

// The hash knows nothing of values that the host made, so on the CPU the bits of the two runs' results are compared
// too.
template <bool Checks, IsTensor Y>
bool launch_checksum([[maybe_unused]] const Y& y, [[maybe_unused]] const Node& sum) {
  if constexpr (shares_host_memory<DeviceOf<Y>>) {
    const auto* bytes = reinterpret_cast<const std::byte*>(data_of(y));
    const kernels::Checksum<Checks> kernel{bytes, layout_of(y), sizeof(ElementOf<Y>), elements_of<std::uint32_t>(sum)};
    return launch(y, "recompute", kernel);
  }
  return true;
}

// Both runs get the same tensor, so memory that a tape would copy is copied first.
template <IsTensor X>
X steady_input(const X& x) {
  if (!x.valid() || node_of(x)->owner->storage != Storage::exposed) return x;
  return shaped<ShapeOf<X>>(copy_any<ElementOf<X>>("recompute", erased(x)));
}

// A kernel does this, so that a captured step repeats it, and a GPU is not waited for.
template <class D>
bool copy_stream(const Node& beside, void* to, const void* from) {
  using Word = std::int64_t;
  await_draws(*beside.device);
  const kernels::Walk<2> walk{sizeof(RandomStream) / sizeof(Word), {1, 1}};
  return launch(device_of<D>(beside), "recompute",
                kernels::Copy<Word, Word>{static_cast<Word*>(to), static_cast<const Word*>(from), 0, walk});
}

// Where the random stream of the node's device stands. Invalid after an error.
template <class D>
Handle saved_stream(const Node& beside) {
  Handle saved = allocate_node("recompute", beside.device, {}, {}, sizeof(RandomStream));
  if (!saved || !copy_stream<D>(beside, elements_of<RandomStream>(*saved), beside.device->random)) return {};
  return saved;
}

template <class D>
bool restore_stream(const Node& saved) {
  return copy_stream<D>(saved, saved.device->random, elements_of<RandomStream>(saved));
}

// While it lives, the device repeats the random numbers of a block's first run. False after an error.
template <class D>
class SecondRun {
 public:
  explicit SecondRun(const Node& first) : stream_(saved_stream<D>(first)) {
    if (stream_ && !restore_stream<D>(first)) stream_ = {};
    nested_ = std::exchange(thread_tapes.recomputing, first.device);
  }

  SecondRun(const SecondRun&) = delete;
  SecondRun& operator=(const SecondRun&) = delete;

  ~SecondRun() {
    thread_tapes.recomputing = nested_;
#if WEFT_EXCEPTIONS
    try {
      if (stream_) restore_stream<D>(*stream_);
    } catch (const Error&) {  // only a device that is lost fails here, and its next launch says so
    }
#else
    if (stream_) restore_stream<D>(*stream_);
#endif
  }

  explicit operator bool() const { return static_cast<bool>(stream_); }

 private:
  Handle stream_;
  const DeviceState* nested_ = nullptr;
};

// Has `tape` follow the variables whose gradients `step` wants. False if the block's weights have changed since.
WEFT_NOINLINE inline bool prepare_second_run(const Step& step, Recording& tape, Selection& selection) {
  for (Entry* entry = step.entry.previous; entry != nullptr && entry->hollow; entry = entry->previous) {
    if (!check_saved(*entry)) return false;
  }
  DeviceState* device = step.tape.slots.device();
  for (const Index slot : step.entry.inputs()) {
    const std::uint64_t id = step.tape.followed.key(slot);
    if (tape.enrol("recompute", device, id, false) < 0 || !selection.ids.make_room("recompute", device)) return false;
    if (step.tape.slots[slot].needed) selection.ids.push(id);
  }
  return true;
}

WEFT_NOINLINE inline void give_all(Step& step, Gradients gradients) {
  const GradientTable& table = Access::state(gradients);
  step.failed = table.failed;
  for (int i = 0; const Index slot : step.entry.inputs()) {
    const Index at = table.ids.find(step.tape.followed.key(slot));
    if (at >= 0) step.give(i, std::move(table.gradients[at].value), *table.gradients[at].rules);
    ++i;
  }
}

// `Block` is a function object, or a pointer to a built module.
template <class Block, class Y, class... Inputs>
struct RecomputeOp {
  static constexpr const char* name = "recompute";
  static constexpr bool opaque = true;
  Block block;
  Handle stream;
  Handle checksum;
  std::uint32_t trace = 0;

  void backward(Pass<ElementOf<Y>, DeviceOf<Y>>& pass) const { run(pass, std::index_sequence_for<Inputs...>{}); }

  template <std::size_t... I>
  void run(Pass<ElementOf<Y>, DeviceOf<Y>>& pass, std::index_sequence<I...> /*numbers*/) const {
    Tape tape;
    Selection selection;
    if (!prepare_second_run(pass.step(), Access::state(tape), selection)) return;
    Y y;
    {
      const SecondRun<DeviceOf<Y>> again(*stream);
      if (!again) return;
      const Hashing hashing;
      if constexpr (std::is_pointer_v<Block>) {
        y = (*block)(restored<Inputs>(pass, I)...);
      } else {
        y = block(restored<Inputs>(pass, I)...);
      }
    }
    if (!usable("recompute", y)) return;
    if (Hashing::of(*node_of(y)) != trace) {
      fail(ErrorCode::autodiff, "recompute: what the block reads has changed since its first run: pass that as an ",
           "input, or capture a copy of it by value");
      return;
    }
    if (launch_checksum<true>(y, *checksum)) give_all(pass.step(), tape.backward(y, pass.gradient(), selection));
  }
};

template <class Y, class Block, class First, class... Rest>
Y first_run(const Block& block, const First& first, const Rest&... rest) {
  using D = DeviceOf<Y>;
  const auto held = [&] {
    if constexpr (IsBuilt<Block> || std::is_function_v<Block>) {
      return &block;
    } else {
      return block;
    }
  };
  using Recorded = RecomputeOp<decltype(held()), Y, First, Rest...>;
  if (!usable("recompute", first)) return Y();
  DeviceState* device = node_of(first)->device;
  Recorded recorded{held(), saved_stream<D>(*node_of(first)),
                    allocate_node("recompute", device, {}, {}, sizeof(std::uint32_t))};
  if (!recorded.stream || !recorded.checksum) return Y();
  HollowBlock hollow(device);
  const Hashing hashing;
  const Y made = block(first, rest...);
  Y y = detach(made);
  if (!y.valid() || !launch_checksum<false>(y, *recorded.checksum)) return Y();
  recorded.trace = Hashing::of(*node_of(made));
  note_derived(*node_of(y), *node_of(made));
  Node* const result = node_of(y);
  const Save saves[] = {first, rest...};
  hollow.close({"recompute", &op_type<Recorded, ElementOf<Y>, D>, &recorded, {}, {&result, 1}}, saves, *node_of(made));
  return y;
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// `block(inputs...)`, with the same result and gradients, but the tape keeps only the inputs, and the backward
/// pass runs the block again. That run draws the same random numbers, and leaves modules' buffers as they are.
/// It is an error if the block draws on another device than that of `first`, or if what it reads has changed by then.
///
/// `block` is a built module, which must outlive the pass, or a function object, which is copied. It gives one tensor.
template <class Block, detail::IsTensor First, detail::IsTensor... Rest>
auto recompute(const Block& block, const First& first, const Rest&... rest) {
  using Y = std::remove_cvref_t<decltype(block(first, rest...))>;
  static_assert(detail::IsTensor<Y>, "recompute: the block must give one tensor");
  if (!detail::is_recording() || !first.valid()) return Y(block(first, rest...));
  return detail::first_run<Y>(block, detail::steady_input(first), detail::steady_input(rest)...);
}

}}  // namespace weft::WEFT_CONFIG
