// A recorded step that can be replayed on other inputs.
#pragma once

#include "weft/capture/device_graph.hpp"
#include "weft/capture/optimize.hpp"
#include "weft/capture/recorder.hpp"

namespace weft::detail::capturing::inline WEFT_CONFIG {

// It points into the step's conditions, which must outlive it.
class Plan {
 public:
  WEFT_COLD explicit Plan(RecordedStep& step) : device_(step.graph.device), outputs_(std::move(step.outputs)) {
    Graph& graph = step.graph;
    const bool on_gpu = device_ != nullptr && device_->kind.graphs != nullptr;
    on_gpu ? drop_dead_work(graph) : optimize(graph);
    const Row<Index> writers = graph.writer_counts();
    Row<Transfer> transfers = list_transfers(step, writers);
    if (on_gpu) stage(graph, transfers);
    const MemoryPlan memory(graph, on_gpu ? gpu_alignment : 64);
    main_ = Program(graph, memory, false);
    setup_ = Program(graph, memory, true);
    block_bytes = memory.block_bytes;
    kept_bytes = memory.kept_bytes;
    live_bytes = memory.live_bytes;
    kept_ = Block(device_);
    for (Transfer& transfer : transfers) {
      if (!on_gpu) transfer.region = memory.places[transfer.buffer].region;
      if (memory.places[transfer.buffer].region >= 0) transfers_.push_back(transfer);
    }
    for (Index at = 0; at < graph.buffers.count(); ++at) {
      if (graph.buffers[at].home == Home::external)
        add_external(graph.buffers[at], memory.places[at].region, writers[at] != 0);
    }
  }

  // Does now what would make a replay ask the system for memory. What there is no room for, the replay reports.
  WEFT_COLD void warm_up(Block& block) {
    Row<Block> spares;  // for a result, and for the last one, which the caller may still hold
    for (const ResultBuffer& result : result_buffers_) {
      for (int copy = 0; copy < 2; ++copy) spares.emplace_back(result.device).try_reserve(result.bytes);
    }
    owners_.reserve(result_buffers_.count());
    if (block.try_reserve(block_bytes) && kept_.try_reserve(kept_bytes)) refresh_constants();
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
    if (!block.reserve(op, block_bytes) || !refresh_constants() || !make_results(signature, results)) return false;
    for (Node* owner : written_) count_write(*owner);
    for (const Index input : written_inputs_) count_write(*signature.inputs[input].node->owner);
    main_.bind(MemoryPlan::block, block.data());
    for (Transfer& transfer : transfers_) {
      transfer.memory =
          transfer.is_input ? signature.inputs[transfer.number].node->data : result_buffers_[transfer.number].memory;
      if (transfer.region >= 0) main_.bind(transfer.region, transfer.memory);
    }
    if (main_.launch_count() == 0) return true;
    if (device_->kind.graphs != nullptr) return device_graph_.run(*device_, main_, block.data(), transfers_);
    return main_.run_on(*device_, block.data());
  }

  DeviceState* device() const { return device_; }
  Index output_count() const { return outputs_.count(); }
  Index launch_count() const { return main_.launch_count(); }

  std::size_t block_bytes = 0;
  std::size_t kept_bytes = 0;
  std::size_t live_bytes = 0;

 private:
  static constexpr const char* op = "capture";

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

  struct Weight {
    const Node* owner;
    std::uint32_t version;
  };

  // Whoever writes a tensor has it to itself, so this need not be one atomic step.
  static void count_write(Node& owner) { owner.version.set(owner.version.get() + 1); }

  Row<Transfer> list_transfers(const RecordedStep& step, const Row<Index>& writers) {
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

  void add_external(const Buffer& buffer, Index region, bool is_written) {
    externals_.push_back({buffer.memory, buffer.bytes});
    has_wrapped_ = has_wrapped_ || (buffer.owner != nullptr && buffer.owner->owned_bytes == 0);
    if (region < 0) return;
    main_.bind(region, buffer.memory);
    setup_.bind(region, buffer.memory);
    if (is_written && buffer.owner != nullptr) written_.push_back(buffer.owner);
    if (setup_.uses(region)) weights_.push_back({buffer.owner, 0});
  }

  bool refresh_constants() {
    for (Weight& weight : weights_) {
      const std::uint32_t version = weight.owner->version.get();
      has_constants_ = std::exchange(weight.version, version) == version && has_constants_;
    }
    if (has_constants_ || setup_.launch_count() == 0) return true;
    if (!kept_.reserve(op, kept_bytes)) return false;
    main_.bind(MemoryPlan::kept, kept_.data());
    setup_.bind(MemoryPlan::kept, kept_.data());
    return has_constants_ = setup_.run_on(*device_, nullptr);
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

  DeviceState* device_;
  Program main_;
  Program setup_;  // runs when a weight has changed
  Block kept_;
  DeviceGraph device_graph_;
  Row<Output> outputs_;
  Row<ResultBuffer> result_buffers_;
  Row<Handle> owners_;
  Row<Transfer> transfers_;
  Row<External> externals_;
  Row<Node*> written_;
  Row<Index> written_inputs_;
  Row<Weight> weights_;
  bool has_constants_ = false;
  bool has_wrapped_ = false;
};

}  // namespace weft::detail::capturing::inline WEFT_CONFIG
