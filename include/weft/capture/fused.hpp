// The launches that the fusion passes make. Each holds the arguments of recorded launches, and runs their own code.
#pragma once

#include "weft/capture/graph.hpp"
#include "weft/kernels/fusion.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// A kernel, and the elementwise ones that follow it through its result. Their arguments lie after this struct.
struct Chain {
  static constexpr const char* name = "elementwise";
  static constexpr Index most_links = 12;

  struct Link {
    const KernelType* type;
    RunKernel run;
    std::size_t start;
  };

  const std::byte* packed;    // the first kernel's weights, or null
  std::size_t fetched_place;  // of the pointer that is the follower's `input`, or 0
  Index count;
  Link links[most_links];
  unsigned norms = 0;      // a bit for each link after the first that is one
  Index ending_links = 0;  // after the first, which it may do as an Ending
  float low = -infinity<float>, high = infinity<float>;

  const std::byte* at(std::size_t place) const { return reinterpret_cast<const std::byte*>(this) + place; }

  // It goes by the name of its first kernel, unless that is elementwise too.
  const char* label() const {
    const KernelType& first = *links[0].type;
    const kernels::Fusing how = first.fusing != nullptr ? first.fusing(at(links[0].start)) : kernels::Fusing();
    return how.elementwise && how.part != kernels::Fusing::Part::norm ? name : first.name;
  }

  Index operations() const {
    Index sum = 0;
    for (Index i = 0; i < count; ++i) sum += links[i].type->operations(at(links[i].start));
    return sum;
  }

  void buffers(kernels::BufferVisitor& visit) const {
    visit(packed, 0);
    for (Index i = 0; i < count; ++i) links[i].type->buffers(at(links[i].start), visit);
  }

  // Where a kernel cannot take the rest as its follower, the next one is asked.
  static void run(const void* arguments, DeviceState& device, kernels::Context& context) {
    const Chain& chain = *static_cast<const Chain*>(arguments);
    kernels::Ending ending = chain.prepare_norms(device);
    const Rest after_ending{chain, device, 1 + chain.ending_links};
    for (Rest rest{chain, device, 1}; rest.first <= chain.count; ++rest.first) {
      kernels::Fusion fusion;
      if (rest.first < chain.count) fusion.follower = {Rest::follow, &rest, nullptr};
      if (rest.first == 1 && chain.fetched_place != 0)
        WEFT_LIBC(memcpy)(&fusion.follower.input, chain.at(chain.fetched_place), sizeof(void*));
      if (rest.first == 1 && chain.ending_links > 0) {
        if (after_ending.first < chain.count) ending.then = {Rest::follow, &after_ending, fusion.follower.input};
        fusion.ending = &ending;
      }
      if (rest.first == 1 && chain.packed != nullptr) {
        fusion.packing = kernels::Packing::use;
        fusion.packed = const_cast<std::byte*>(chain.packed);
      }
      context.fusion = &fusion;
      chain.run_link(rest.first - 1, device, context);
      context.fusion = nullptr;
      if (fusion.follower.run == nullptr || context.fault.code != ErrorCode::ok) return;
    }
  }

 private:
  void run_link(Index number, DeviceState& device, kernels::Context& context) const {
    links[number].run(at(links[number].start), device, context);
  }

  kernels::Ending prepare_norms(DeviceState& device) const {
    kernels::Ending ending;
    for (Index i = 1; norms >> i != 0; ++i) {
      if ((norms >> i & 1U) == 0) continue;
      kernels::Ending unused;
      kernels::Fusion fusion{.prepared = i == 1 ? &ending : &unused};
      kernels::Context context{};
      context.fusion = &fusion;
      run_link(i, device, context);
    }
    ending.low = low, ending.high = high;
    return ending;
  }

  // The links from `first` on.
  struct Rest {
    const Chain& chain;
    DeviceState& device;
    Index first;

    static void follow(const void* state, const kernels::Region& region) {
      const Rest& rest = *static_cast<const Rest*>(state);
      kernels::Region block = region;
      kernels::Fusion fusion;
      fusion.region = &block;
      kernels::Context context{};
      context.fusion = &fusion;
      if (rest.first + 1 == rest.chain.count) return rest.chain.run_link(rest.first, rest.device, context);
      const Index rows = larger<Index>(kernels::followed_block / region.length, 1);
      for (Index row = 0; row < region.rows; row += rows) {
        for (Index done = 0; done < region.length; done += kernels::followed_block) {
          block = {region.first + row * region.pitch + done, smaller(kernels::followed_block, region.length - done),
                   smaller(rows, region.rows - row), region.pitch};
          for (Index i = rest.first; i < rest.chain.count; ++i) rest.chain.run_link(i, rest.device, context);
        }
      }
    }
  };
};

// Packs the weights of the kernel whose arguments lie after this struct. They hold no other pointer.
struct Packer {
  static constexpr const char* name = "pack";

  std::byte* packed;
  Index bytes;
  Index winograd;
  Chain::Link kernel;

  const std::byte* arguments() const { return reinterpret_cast<const std::byte*>(this) + kernel.start; }

  static constexpr Index operations() { return 0; }

  void buffers(kernels::BufferVisitor& visit) const {
    visit(packed, bytes);
    kernel.type->buffers(arguments(), visit);
  }

  static void run(const void* arguments, DeviceState& device, kernels::Context& context) {
    const Packer& packer = *static_cast<const Packer*>(arguments);
    kernels::Fusion fusion{
        .packing = kernels::Packing::fill, .packed = packer.packed, .winograd = packer.winograd != 0};
    context.fusion = &fusion;
    packer.kernel.run(packer.arguments(), device, context);
    context.fusion = nullptr;
  }
};

// Adds a kernel's arguments to those of a chain or a packer.
inline Chain::Link append_link(Row<std::byte>& arguments, const Launch& launch) {
  arguments.resize(round_up(arguments.count(), alignof(std::max_align_t)));
  const Chain::Link link{launch.type, launch.run, arguments.size()};
  arguments.append(launch.arguments.begin(), launch.arguments.end());
  return link;
}

}}  // namespace weft::detail::capturing::WEFT_CONFIG
