// A recorded step that can be replayed on other inputs.
#pragma once

#include "weft/capture/recorder.hpp"
#include "weft/capture/replay.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// It points into the step's conditions, which must outlive it.
class Plan {
 public:
  WEFT_COLD explicit Plan(RecordedStep& step)
      : outputs_(std::move(step.outputs)), replay_(step.graph, take_buffers(step)) {}

  // Does now what would make a replay ask the system for memory. What there is no room for, the replay reports.
  WEFT_COLD void warm_up(Block& block) {
    Row<Block> spares;  // for a result, and for the last one, which the caller may still hold
    for (const ResultBuffer& result : result_buffers_) {
      for (int copy = 0; copy < 2; ++copy) spares.emplace_back(result.device).try_reserve(result.bytes);
    }
    owners_.reserve(result_buffers_.count());
    if (replay_.try_reserve(block)) refresh_constants();
  }

  // False if an input shares memory with a tensor that the step reaches by another way.
  bool suits(const Signature& signature) const {
    bool is_close = has_wrapped_;
    for (const Input& input : signature.inputs) {
      if (!input.is_data()) continue;
      const Node& owner = *input.node->owner;
      is_close = is_close || owner.watch.pins.get() != 0 || owner.owned_bytes == 0;
    }
    for (Index at = 0; is_close && at < externals_.count(); ++at) {
      if (signature.overlaps(externals_[at].memory, externals_[at].bytes)) return false;
    }
    return true;
  }

  // Appends the result's tensors to `results`. False after an error.
  WEFT_NOINLINE bool replay(const Signature& signature, Block& block, Row<Handle>& results) {
    if (is_observed()) await_holders(signature);
    if (!block.reserve(op, replay_.block_bytes) || !refresh_constants() || !make_results(signature, results))
      return false;
    for (Node* owner : written_) count_write(*owner);
    for (const Index input : written_inputs_) count_write(*signature.inputs[input].node->owner);
    for (Transfer& transfer : replay_.transfers) {
      transfer.memory =
          transfer.is_input ? signature.inputs[transfer.number].node->data : result_buffers_[transfer.number].memory;
    }
    return replay_.run(block);
  }

  const Replay& kernels() const { return replay_; }
  DeviceState* device() const { return replay_.device(); }
  Index output_count() const { return outputs_.count(); }

 private:
  static constexpr const char* op = Replay::op;

  struct ResultBuffer {
    Layout layout;
    DeviceState* device;
    std::size_t bytes;
    void* memory = nullptr;  // in this call
  };

  struct External {
    const std::byte* memory;
    std::size_t bytes;
  };

  // Whoever writes a tensor has it to itself, so this need not be one atomic step.
  static void count_write(Node& owner) { owner.version.set(owner.version.get() + 1); }

  // Notes where each buffer that is not temporary comes from, and returns those that move.
  Row<Transfer> take_buffers(const RecordedStep& step) {
    const Row<Index> writers = step.graph.writer_counts();
    for (const Buffer& buffer : step.graph.buffers) {
      const bool is_written = writers[buffer_owners_.count()] != 0;
      buffer_owners_.push_back(buffer.owner);
      if (buffer.home != Home::external) continue;
      externals_.push_back({buffer.memory, buffer.bytes});
      has_wrapped_ = has_wrapped_ || (buffer.owner != nullptr && buffer.owner->owned_bytes == 0);
      if (is_written && buffer.owner != nullptr) written_.push_back(buffer.owner);
    }
    Row<Transfer> transfers;
    for (Index input = 0; input < step.input_buffers.count(); ++input) {
      const Index buffer = step.input_buffers[input].buffer;
      if (buffer < 0) continue;
      if (step.input_buffers[input].leads) transfers.push_back({buffer, input, true, writers[buffer] != 0});
      if (writers[buffer] != 0) written_inputs_.push_back(input);
    }
    Row<Index> number_of(step.graph.buffers.count(), -1);
    for (Output& output : outputs_) {
      if (output.source != Output::Source::buffer) continue;
      if (number_of[output.number] < 0) {
        number_of[output.number] = result_buffers_.count();
        transfers.push_back({output.number, result_buffers_.count(), false, true});
        result_buffers_.push_back({output.owner_layout, output.device, step.graph.buffers[output.number].bytes});
      }
      output.number = number_of[output.number];
    }
    return transfers;
  }

  bool refresh_constants() {
    return replay_.refresh_constants([&](Index buffer) { return buffer_owners_[buffer]->version.get(); });
  }

  // A captured call on another thread may have yet to run its kernels on the same tensors.
  WEFT_COLD void await_holders(const Signature& signature) const {
    for (const Node* owner : buffer_owners_) {
      if (owner != nullptr) await_writes(*owner);
    }
    for (const Input& input : signature.inputs) {
      if (input.node != nullptr) await_writes(*input.node->owner);
    }
    for (Node* owner : written_) await_uses(*owner);
    for (const Index input : written_inputs_) await_uses(*signature.inputs[input].node->owner);
    if (device() != nullptr) await_draws(*device());
  }

  // Each result has new memory from the device's cache, as a plain one has, so it lasts as long as it is held.
  bool make_results(const Signature& signature, Row<Handle>& results) {
    using Source = Output::Source;
    owners_.clear();
    for (ResultBuffer& result : result_buffers_) {
      Handle& owner = owners_.emplace_back(make_node(op, result.device, result.layout, nullptr));
      if (!owner) return false;
      result.memory = owner->data = result.device->kind.allocate_elements(*result.device, result.bytes);
      if (result.memory == nullptr) return fail_to_allocate_elements(op, *result.device, result.bytes);
      owner->owned_bytes = result.bytes;
    }
    for (const Output& output : outputs_) {
      Node* source = output.node;
      if (output.source == Source::output) source = results[output.number].get();
      if (output.source == Source::input) source = signature.inputs[output.number].node;
      if (output.source == Source::buffer) source = owners_[output.number].get();
      if (!output.is_view) {
        results.push_back(output.source == Source::absent ? Handle::absent() : Handle::share(source));
      } else if (!results.emplace_back(view_node(op, *source, output.layout, output.offset))) {
        return false;
      }
    }
    owners_.clear();
    return true;
  }

  Row<Output> outputs_;
  Row<ResultBuffer> result_buffers_;
  Row<Handle> owners_;
  Row<Node*> buffer_owners_;  // null for a buffer that is no external tensor
  Row<External> externals_;
  Row<Node*> written_;
  Row<Index> written_inputs_;
  bool has_wrapped_ = false;
  Replay replay_;  // last, since making it fills in the others
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
