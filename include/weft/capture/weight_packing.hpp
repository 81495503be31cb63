// Gives weights a packed copy where that saves packing them again: they serve several launches of a step, or the step
// leaves them alone, so that the copy outlives it.
#pragma once

#include "weft/capture/fused.hpp"
#include "weft/capture/memory.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

class WeightPacking {
 public:
  explicit WeightPacking(Graph& graph) : graph_(graph), copy_of_(graph.launches.count(), -1) {
    const Row<Index> writers = graph.writer_counts();
    Row<Index> latest(graph.buffers.count(), -1);  // the last copy of each buffer's present values
    for (Index at = 0; at < graph.launches.count(); ++at) {
      const Launch& launch = graph.launches[at];
      if (Launch packer = packer_for(launch); packer.type != nullptr) {
        const Index buffer = packer.operands[0].buffer;
        Index& found = copy_of_[at] = find(latest[buffer], packer);
        if (found < 0) {
          const bool lasts = graph.buffers[buffer].steady && writers[buffer] == 0;
          copies_.push_back({std::move(packer), std::exchange(latest[buffer], copies_.count()), lasts});
          found = latest[buffer];
        } else {
          copies_[found].pays = true;
        }
      }
      for (const Operand& operand : launch.operands)
        latest[operand.buffer] = operand.writes ? -1 : latest[operand.buffer];
    }
  }

  // Where launch `at` finds its packed weights, or null. Before their first use, it calls `add` with their packer.
  template <class Add>
  const std::byte* packed_for(Index at, const Add& add) {
    if (copy_of_[at] < 0 || !copies_[copy_of_[at]].pays) return nullptr;
    Copy& copy = copies_[copy_of_[at]];
    if (copy.packed == nullptr) {
      auto& packer = *reinterpret_cast<Packer*>(copy.packer.arguments.data());
      copy.packed = packer.packed = graph_.add_temporary<std::byte>(packer.bytes);
      graph_.find_operands(copy.packer);
      add(std::move(copy.packer));
    }
    return copy.packed;
  }

 private:
  struct Copy {
    Launch packer;
    Index previous;  // of the same buffer
    bool pays;
    const std::byte* packed = nullptr;
  };

  // One buffer may hold many weights, so the search is bounded.
  Index find(Index number, const Launch& packer) const {
    for (int tries = 0; number >= 0 && tries < 16; ++tries, number = copies_[number].previous) {
      if (copies_[number].packer.arguments == packer.arguments) return number;
    }
    return -1;
  }

  // Launches that differ in batch or length pack by the same bytes. It has no type where the kernel would not use a
  // packed copy.
  Launch packer_for(const Launch& launch) const {
    if (launch.type->keep_weights == nullptr || launch.device != nullptr) return {};
    Launch bare{launch.type, launch.run, launch.op, Row<std::byte>(static_cast<Index>(launch.type->size))};
    launch.type->keep_weights(launch.arguments.data(), bare.arguments.data());
    graph_.find_operands(bare);
    if (bare.operands.empty() || graph_.buffers[bare.operands[0].buffer].home != Home::external) return {};
    return measured_packer(launch, bare);
  }

  Launch measured_packer(const Launch& launch, const Launch& bare) const {
    kernels::Context context = static_cast<CpuState*>(graph_.device)->context;
    kernels::Fusion fusion{.packing = kernels::Packing::measure};
    context.fusion = &fusion;
    launch.run(launch.arguments.data(), *graph_.device, context);
    if (fusion.packed_bytes == 0 || context.fault.code != ErrorCode::ok) return {};

    const Index bytes = std::exchange(fusion.packed_bytes, 0);
    const ScratchMeter meter(context);
    fusion.packing = kernels::Packing::rehearse;
    bare.run(bare.arguments.data(), *graph_.device, context);
    if (fusion.packed_bytes != bytes || context.fault.code != ErrorCode::ok) return {};

    Launch packer{&kernel_type<Packer>, Packer::run, launch.op, Row<std::byte>(sizeof(Packer))};
    const Packer header{nullptr, bytes, fusion.winograd ? 1 : 0, append_link(packer.arguments, bare)};
    WEFT_LIBC(memcpy)(packer.arguments.data(), &header, sizeof header);
    packer.scratch_bytes = meter.peak();
    packer.packs = true;
    packer.module = launch.module;
    graph_.find_operands(packer);
    return packer;
  }

  Graph& graph_;
  Row<Index> copy_of_;  // for each launch
  Row<Copy> copies_;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
