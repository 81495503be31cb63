// A replay on a device that queues its work: one graph of the device's own. Its addresses are fixed, so inputs are
// copied in and results are copied out.
#pragma once

#include "weft/capture/program.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// A buffer that lies elsewhere in each call.
struct Transfer {
  Index buffer;
  Index number;  // of the input, or of the result's buffer
  bool is_input;
  bool is_written;
  Index region = -1;  // on the CPU, whose kernels use it where it lies
  Index port_in = -1, port_out = -1;
  void* memory = nullptr;  // in this call
};

// Makes temporaries of the buffers that move, with ports to fill and read them. Drops those that no launch touches.
inline void stage(Graph& graph, Row<Transfer>& transfers, std::size_t alignment) {
  // An input lies as far from a boundary as it did, so that the libraries choose the kernels that they have ready.
  Row<std::size_t> skews(graph.buffers.count());
  Row<char> is_used(graph.buffers.count());
  for (const Transfer& transfer : transfers) {
    if (transfer.is_input) skews[transfer.buffer] = address_of(graph.buffers[transfer.buffer].memory) % alignment;
  }
  for (Launch& launch : graph.launches) {
    for (Operand& operand : launch.operands) {
      operand.offset += skews[operand.buffer];
      is_used[operand.buffer] = 1;
    }
  }
  Index ports = 0;
  for (Transfer& transfer : transfers) {
    if (is_used[transfer.buffer] == 0) continue;
    Buffer& buffer = graph.buffers[transfer.buffer];
    const auto add_port = [&](bool is_input) {
      const Port port{graph.pointer_to<std::byte>(transfer.buffer), static_cast<Index>(buffer.bytes), is_input ? 1 : 0};
      graph.launches.emplace_back(graph.make_launch("capture", port, Port::run)).operands[0].offset =
          skews[transfer.buffer];
      return ports++;
    };
    if (transfer.is_input) transfer.port_in = add_port(true);
    if (transfer.is_written) transfer.port_out = add_port(false);
    buffer.home = Home::temporary;
    buffer.bytes += skews[transfer.buffer];
  }
}

class DeviceGraph {
 public:
  DeviceGraph() = default;
  DeviceGraph(const DeviceGraph&) = delete;
  DeviceGraph& operator=(const DeviceGraph&) = delete;
  ~DeviceGraph() { destroy(); }

  // Queues the step. False after an error.
  WEFT_NOINLINE bool run(DeviceState& device, const Program& program, std::byte* block,
                         const Row<Transfer>& transfers) {
    const DeviceQueue& calls = *device.kind.queue;
    for (const Transfer& transfer : transfers) {
      if (transfer.port_in < 0) continue;
      const Port& port = program.port(transfer.port_in);
      if (!calls.copy(device, port.data, transfer.memory, static_cast<std::size_t>(port.bytes))) return false;
    }
    if (!launch(device, program, block)) return false;
    for (const Transfer& transfer : transfers) {
      if (transfer.port_out < 0) continue;
      const Port& port = program.port(transfer.port_out);
      if (!calls.copy(device, transfer.memory, port.data, static_cast<std::size_t>(port.bytes))) return false;
    }
    return true;
  }

 private:
  bool launch(DeviceState& device, const Program& program, std::byte* block) {
    const DeviceQueue& calls = *device.kind.queue;
    bool one_by_one = is_observed() && thread_observers.profiler != nullptr;
    for (Index at = 0; graph_ == nullptr && at < program.launch_count(); ++at)
      one_by_one = one_by_one || program.launch(at).type->by_host;
    if (one_by_one) {
      std::size_t scratch_used = 0;
      for (Index at = 0; at < program.launch_count(); ++at) {
        if (!calls.run(program.launch(at), scratch_used)) return false;
      }
      return true;
    }
    if (graph_ == nullptr || block != block_) {
      destroy();
      device_ = DeviceRef(&device);
      block_ = block;
      Row<PlacedLaunch> launches;
      for (Index at = 0; at < program.launch_count(); ++at) launches.push_back(program.placed(at, block));
      graph_ = calls.make(device, launches.data(), launches.count());
      if (graph_ == nullptr) return false;
    }
    return calls.launch(device, graph_);
  }

  void destroy() {
    if (graph_ != nullptr) device_->kind.queue->destroy(*device_.get(), std::exchange(graph_, nullptr));
  }

  DeviceRef device_;
  void* graph_ = nullptr;
  const std::byte* block_ = nullptr;  // that the graph's addresses are in
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
