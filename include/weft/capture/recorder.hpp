// Watches one run of a step, and makes a graph of it.
#pragma once

#include "weft/capture/address_index.hpp"
#include "weft/capture/conditions.hpp"
#include "weft/capture/memory.hpp"
#include "weft/capture/signature.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// How to make one tensor of the result again.
struct Output {
  enum class Source { invalid, absent, output, input, external, buffer };

  Source source;
  Index number = 0;      // of that output, input or buffer
  Node* node = nullptr;  // the external one
  bool is_view = false;  // of the source, or else the source itself
  Layout layout{};
  Index offset = 0;       // in bytes
  Layout owner_layout{};  // of a buffer
  DeviceState* device = nullptr;
};

enum class Trust {
  full,
  doubtful,  // it put a tensor from outside into a variable, which may outlive it: a second run must look the same
  not_yet,   // it changed something that lasts, as a first run may
  never,
  failed,  // and the error has been reported
};

struct InputBuffer {
  Index buffer = -1;   // for an input that is no data
  bool leads = false;  // the buffer starts where this input does
};

struct RecordedStep {
  Trust trust = Trust::full;
  Text complaint{};  // unless the trust is full
  Graph graph{};
  Conditions conditions{};
  Row<Output> outputs{};
  Row<InputBuffer> input_buffers{};
};

enum class Run {
  real,
  undone,  // what the kernels write to external buffers is put back afterwards
  dry,     // no kernel runs
};

// It holds no reference to what the step makes, so the step reuses and frees memory just as it does unwatched.
class Recorder final : public CaptureHooks {
 public:
  explicit Recorder(Run run) : run_(run) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  ~Recorder() {
    for (; !undos_.empty(); undos_.pop_back()) {
      WEFT_LIBC(memcpy)(undos_.back().memory, undos_.back().bytes.data(), undos_.back().bytes.size());
    }
    for (const Made& made : made_) {
      if (made.node == nullptr) continue;
      made.node->watch.maker = nullptr;
      // A tensor that outlives a dry run was never written.
      if (run_ == Run::dry && made.node->device->shares_host_memory())
        WEFT_LIBC(memset)(made.node->data, 0, made.node->owned_bytes);
    }
  }

  // What the step gets in place of each input: a variable of its own, so that the recording can tell an argument from
  // the same tensor reached by another way. False after an error.
  bool add_inputs(const char* op, const Signature& signature, Row<Handle>& stand_ins) {
    signature_ = &signature;
    for (const Input& input : signature.inputs) {
      const bool leads = input.led_bytes != 0;
      step_.input_buffers.push_back({leads ? add_buffer(Home::input, input.node->data, input.led_bytes) : -1, leads});
    }
    for (const Input& input : signature.inputs) {
      if (input.node != nullptr) keep(input.node->device);
      if (input.is_variable()) watch(*input.node, false);
      if (!input.is_data() || input.same >= 0) {
        stand_ins.push_back(input.same >= 0 ? stand_ins[input.same] : Handle::share(input.node));
        continue;
      }
      Handle view = view_node(op, *input.node, input.node->layout, 0);
      if (!view) return false;
      const Index number = stand_ins.count();
      adopt(*view, step_.input_buffers[number].buffer = step_.input_buffers[input.leader].buffer, number);
      stand_ins.push_back(std::move(view));
    }
    return true;
  }

  // Call it once the step has returned, and nothing but its result holds the stand-ins.
  RecordedStep finish(const Row<const Handle*>& results) {
    if (errors_.failed()) distrust(Trust::failed, {});
    if (strayed_.get())
      distrust(Trust::never, {"another thread used a tensor of the step, which only its own can record"});
    if (step_.graph.overflowed)
      distrust(Trust::never, {"the step's tensors are too large for this machine's addresses"});
    Row<Index> made_uses(made_.count());
    Row<Index> passing_uses(step_.conditions.nodes.count());
    const auto count_use = [&](const Node& node) {
      const Index condition = watched_.find(&node);
      if (node.watch.maker == this) ++made_uses[node.watch.number];
      if (condition >= 0) ++passing_uses[condition];
    };
    for (const Handle* result : results) {
      const bool is_new = *result && made_here(**result) && made_uses[(*result)->watch.number] == 0;
      if (is_new && (*result)->owner != result->get()) count_use(*(*result)->owner);
      if (*result) count_use(**result);
      step_.outputs.push_back(describe(*result));
    }
    find_what_lasts(made_uses, passing_uses);
    find_overlaps();
    return std::move(step_);
  }

  bool launch(const LaunchCall& call, kernels::Context& context) override {
    const bool is_noted = step_.trust < Trust::never && note(call);
    if (run_ == Run::dry) return true;
    if (!is_noted && run_ == Run::undone) return true;
    const Trust before = std::exchange(step_.trust, Trust::failed);  // in case it throws
    const ScratchMeter meter(context);
    run_profiled(call, context);
    if (context.fault.code == ErrorCode::ok) step_.trust = before;
    if (is_noted) step_.graph.launches.back().scratch_bytes = meter.used_on(*call.device, context);
    return true;
  }

  void made(Node& node, const Node* source) override {
    if (source == nullptr) {
      adopt(node, add_buffer(Home::temporary, node.data, node.owned_bytes), -1);
      contents_.back() = node.layout.count() == 0 ? Contents::written : Contents::unset;
      return;
    }
    if (made_here(*source)) return adopt(node, made_[source->watch.number].buffer, made_[source->watch.number].input);
    watch(*source, false);
    adopt(node, -1, -1);
  }

  void dropped(const Node& node) override {
    const Lock lock(mutex_);
    Made& made = made_[node.watch.number];
    made.node = nullptr;
    if (node.owned_bytes != 0) step_.graph.buffers[made.buffer].memory = nullptr;
  }

  void met(const Node& node, std::size_t element_size) override {
    watch(node, false);
    Index buffer = made_here(node) ? made_[node.watch.number].buffer : -1;
    if (buffer < 0) {
      Node& owner = *node.owner;
      buffer = external(&owner, owner.data,
                        static_cast<std::size_t>(larger<Index>(span_of(owner.layout), 1)) * element_size);
      step_.graph.buffers[buffer].owner = &owner;
      step_.graph.buffers[buffer].steady = is_weight(owner);
    }
    met_.push_back(buffer);
  }

  void watch(const Node& node, bool fixed) override {
    if (made_here(node)) return;
    Row<NodeCondition>& nodes = step_.conditions.nodes;
    if (const Index known = watched_.find(&node); known >= 0) {
      if (!fixed && !is_literal_[known]) nodes[known].fixed = false;
      return;
    }
    add_condition(node, fixed, fixed);
    if (watched_.find(node.owner) < 0) add_condition(*node.owner, true, false);
  }

  void assigned(Node* before, const Node* after) override {
    if (after != nullptr && !made_here(*after)) {
      watch(*after, false);
      distrust(Trust::doubtful,
               {"on every run, the step rebinds a variable that outlives it, which a replay cannot do: ",
                "write in place, as assign(h, next), or pass the tensor in and return it"});
    }
    if (before != nullptr && before->watch.pins.get() != 0) overwritten_.emplace_back(*before);
  }

  void watch_mode(ModeCell& cell) override {
    if (watched_.find(&cell) >= 0) return;
    watched_.add(&cell, 0);
    step_.conditions.modes.emplace_back(cell);
  }

  void spoil(bool by_another_thread) override { by_another_thread ? strayed_.set(true) : distrust(Trust::failed, {}); }

  void refuse(const char* op, const char* advice) override {
    spoil(false);
    fail(ErrorCode::unsupported, op, ": capture_unchanging and prepare repeat only kernels, and cannot do this: ",
         advice != nullptr ? advice : "do it outside the step, and pass tensors in or return them");
  }

 private:
  struct Made {
    Node* node;    // null once it has died
    Index buffer;  // -1 for a view of an external tensor
    Index input;   // that it is a view of, or -1
    Index output;  // its first place in the result, or -1
  };

  enum class Contents : char { unset, as_found, written };

  struct Undo {
    void* memory;
    Row<std::byte> bytes;
  };

  bool made_here(const Node& node) const { return node.watch.maker == this; }

  void distrust(Trust trust, std::initializer_list<Piece> complaint) {
    if (trust <= step_.trust) return;
    step_.trust = trust;
    step_.complaint.clear();
    append(step_.complaint, complaint);
  }

  void keep(DeviceState* device) {
    for (const DeviceRef& known : step_.conditions.devices) {
      if (known.get() == device) return;
    }
    step_.conditions.devices.emplace_back(device);
  }

  void adopt(Node& node, Index buffer, Index input) {
    const Lock lock(mutex_);
    made_.push_back({&node, buffer, input, -1});
    node.watch.maker = this;
    node.watch.number = static_cast<std::int32_t>(made_.count() - 1);
    keep(node.device);
  }

  void add_condition(const Node& node, bool fixed, bool is_literal) {
    watched_.add(&node, step_.conditions.nodes.count());
    is_literal_.push_back(is_literal);
    step_.conditions.nodes.push_back({Pin(node), flags_of(node), fixed});
  }

  Index add_buffer(Home home, void* memory, std::size_t bytes) {
    const Lock lock(mutex_);
    const Index buffer = step_.graph.add_buffer(home, bytes);
    contents_.push_back(Contents::as_found);
    step_.graph.buffers[buffer].memory = static_cast<std::byte*>(memory);
    return buffer;
  }

  Index external(const void* identity, void* memory, std::size_t bytes) {
    if (externals_.find(identity) < 0) externals_.add(identity, add_buffer(Home::external, memory, bytes));
    return externals_.find(identity);
  }

  // An op takes its pointers just before it launches, so the search is short.
  Index buffer_holding(std::uintptr_t pointer, DeviceState& device) {
    if (pointer == address_of(device.random)) return external(device.random, device.random, sizeof(RandomStream));
    for (Index at = met_.count() - 1; at >= 0; --at) {
      const Buffer& buffer = step_.graph.buffers[met_[at]];
      if (buffer.memory != nullptr && pointer - address_of(buffer.memory) < buffer.bytes) return met_[at];
    }
    return -1;
  }

  // The host may have filled it, as a loader fills a batch, and a replay would not.
  void check_set(const char* reader, Index buffer) {
    if (contents_[buffer] != Contents::unset) return;
    distrust(Trust::never,
             {reader, " gets a tensor that no kernel has written: make the data outside the step, and pass it in"});
  }

  bool note(const LaunchCall& call) {
    Graph& graph = step_.graph;
    keep(call.device);
    if (graph.device == nullptr) {
      DeviceState* first = step_.conditions.devices[0].get();
      graph.device = queue_of(*first) == queue_of(*call.device) ? first : call.device;
    }
    if (queue_of(*graph.device) != queue_of(*call.device) || (run_ != Run::real && queue_of(*call.device) != nullptr)) {
      distrust(Trust::never,
               {call.op, run_ == Run::real ? ": a step runs on the CPU or on one GPU, and this one uses more"
                                           : ": real-time use is on the Cpu"});
      return false;
    }
    if (graph.launches.count() == most_recorded_launches) {
      distrust(Trust::never,
               {"the step launches more than ", most_recorded_launches, " kernels: capture a part of it"});
      return false;
    }
    const auto* bytes = static_cast<const std::byte*>(call.kernel);
    Launch launch{call.type, call.run, call.op, {bytes, bytes + call.type->size}};
    launch.module = call.module;
    if (call.device != graph.device) launch.device = call.device;
    for_each_pointer(launch, [&](std::size_t place, std::uintptr_t pointer, bool writes) {
      const Index buffer = buffer_holding(pointer, *call.device);
      if (buffer < 0) return distrust(Trust::never, {call.op, " uses memory that is no tensor's"});
      if (!writes) check_set(call.op, buffer);
      launch.operands.push_back({place, buffer, pointer - address_of(graph.buffers[buffer].memory), writes});
    });
    if (step_.trust == Trust::never) return false;
    for (const Operand& operand : launch.operands) {
      const Buffer& buffer = graph.buffers[operand.buffer];
      set_word(launch.arguments.data() + operand.place, buffer.address + operand.offset);
      if (!operand.writes || std::exchange(contents_[operand.buffer], Contents::written) != Contents::as_found)
        continue;
      if (run_ != Run::undone) continue;
      undos_.push_back({buffer.memory, {buffer.memory, buffer.memory + buffer.bytes}});
    }
    graph.launches.push_back(std::move(launch));
    return true;
  }

  Output describe(const Handle& result) {
    using Source = Output::Source;
    if (!result) return {result.is_absent() ? Source::absent : Source::invalid};
    if (!made_here(*result)) return {Source::external, 0, result.get()};
    Made& made = made_[result->watch.number];
    if (made.output >= 0) return {Source::output, made.output};
    made.output = step_.outputs.count();
    Output output{Source::external, 0, result->owner, result->owner != result.get(), result->layout};
    const Node* source = result->owner;
    if (made.input >= 0) {
      output.source = Source::input;
      output.number = made.input;
      source = signature_->inputs[made.input].node;
    } else if (made.buffer >= 0) {
      check_set("the caller", made.buffer);
      output.source = Source::buffer;
      output.number = made.buffer;
      output.owner_layout = source->layout;
      output.device = source->device;
      step_.graph.buffers[made.buffer].home = Home::result;
    }
    output.offset = static_cast<Index>(address_of(result->data) - address_of(source->data));
    return output;
  }

  // A replay changes elements and modes, and nothing else. `passing_uses` are holders that only this call has.
  void find_what_lasts(const Row<Index>& made_uses, const Row<Index>& passing_uses) {
    const char* advice =
        ", which a replay cannot do: write in place, as assign(h, next), or pass the tensor in and return it";
    for (Index at = 0; at < made_.count(); ++at) {
      const Node* node = made_[at].node;
      if (node == nullptr || node->references.get() == made_uses[at]) continue;
      distrust(Trust::not_yet, {"on every run, the step keeps a tensor ", node->layout.extents,
                                " in a variable that outlives it", advice});
    }
    for (Index at = 0; at < step_.conditions.nodes.count(); ++at) {
      NodeCondition& condition = step_.conditions.nodes[at];
      const Node& node = *condition.node;
      condition.holders = node.holders() - passing_uses[at];
      if (condition.fixed) continue;
      condition.node->watch.holders.set(static_cast<std::int32_t>(condition.holders));
      if (condition.holders <= 0) {
        distrust(Trust::not_yet,
                 {"on every run, the step lets go of a tensor ", node.layout.extents, " from outside", advice});
      } else if (flags_of(node) != condition.flags) {
        distrust(Trust::not_yet, {"on every run, the step leaves a tensor ", node.layout.extents,
                                  " frozen or unfrozen, which a replay cannot do: do that between calls"});
      }
    }
    if (step_.trust > Trust::doubtful) {
      for (const Pin& node : overwritten_) note_changed(&*node);
    }
    for (NodeCondition& condition : step_.conditions.nodes) condition.changes = condition.node->watch.changes.get();

    Row<ModeCondition> modes;
    for (ModeCondition& mode : step_.conditions.modes) {
      if (mode.cell().gone.get()) continue;  // a module that the step made for itself
      mode.after = mode.cell().training;
      step_.conditions.sets_modes = step_.conditions.sets_modes || mode.after != mode.before;
      modes.push_back(std::move(mode));
    }
    step_.conditions.modes = std::move(modes);
  }

  void find_overlaps() {
    Row<const Buffer*> outside;
    const Row<Index> writers = step_.graph.writer_counts();
    for (const Buffer& buffer : step_.graph.buffers) {
      if (buffer.home != Home::external) continue;
      outside.push_back(&buffer);
      // A pointer into both could be either's, so this run says nothing about a call with other inputs.
      if (signature_ != nullptr && signature_->overlaps(buffer.memory, buffer.bytes)) distrust(Trust::failed, {});
    }
    sort_row(outside, [](const Buffer* a, const Buffer* b) { return address_of(a->memory) < address_of(b->memory); });
    std::uintptr_t end = 0;
    std::uintptr_t written_end = 0;
    for (const Buffer* buffer : outside) {
      const bool is_written = writers[buffer - step_.graph.buffers.data()] != 0;
      const std::uintptr_t first = address_of(buffer->memory);
      step_.graph.tangled = step_.graph.tangled || first < (is_written ? end : written_end);
      end = larger<std::uintptr_t>(end, first + buffer->bytes);
      if (is_written) written_end = larger<std::uintptr_t>(written_end, first + buffer->bytes);
    }
  }

  Run run_;
  RecordedStep step_;
  const Signature* signature_ = nullptr;
  ErrorWatch errors_;
  Shared<bool> strayed_;
  Mutex mutex_;  // a tensor may die on another thread
  Row<Made> made_;
  Row<Index> met_;          // buffers, as kernels were given them
  AddressIndex watched_;    // nodes and mode cells, to their conditions
  AddressIndex externals_;  // owners and random streams, to their buffers
  Row<char> is_literal_;    // for each node that is watched
  Row<Pin> overwritten_;
  Row<Undo> undos_;
  Row<Contents> contents_;  // of each buffer
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
