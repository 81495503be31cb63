// A recorded step: launches in order, and the buffers that they touch.
#pragma once

#include "weft/capture/row.hpp"
#include "weft/device/launch.hpp"
#include "weft/tensor/node.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

constexpr std::size_t aligned(std::size_t bytes, std::size_t unit = 64) { return (bytes + unit - 1) / unit * unit; }

inline std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

// Pointer fields are read and patched as words.
inline std::uintptr_t word_at(const void* place) {
  std::uintptr_t word = 0;
  WEFT_LIBC(memcpy)(&word, place, sizeof word);
  return word;
}

inline void set_word(void* place, std::uintptr_t word) { WEFT_LIBC(memcpy)(place, &word, sizeof word); }

inline constexpr Index most_recorded_launches = 1 << 18;

// Whether an owner is a parameter or a module's buffer, whose version counts every write.
inline bool is_weight(const Node& owner) {
  return (owner.trainable || owner.frozen || owner.trailing_bytes != 0) && owner.storage == Storage::versioned;
}

enum class Home : unsigned char {
  temporary,  // lives within the step, so the plan places it
  input,
  result,
  external,  // was there before the step: a parameter, an optimizer's state, a random stream
};

// One allocation.
struct Buffer {
  Home home;
  std::size_t bytes;
  std::uintptr_t address;       // a stand-in, in a range that no other buffer has
  std::byte* memory = nullptr;  // where it lay during the recording
  Node* owner = nullptr;        // of an external one, unless that is a random stream
  bool steady = false;          // it is seldom written, and then its owner's version changes
};

// A pointer field that is not null.
struct Operand {
  std::size_t place;  // among the launch's arguments
  Index buffer;
  std::size_t offset;
  bool writes;  // and perhaps reads
};

struct Launch {
  const KernelType* type;
  RunKernel run;
  const char* op;
  Row<std::byte> arguments;  // the kernel's struct, whose pointers are stand-ins
  Row<Operand> operands{};
  std::size_t scratch_bytes = 0;
  bool packs = false;             // it rearranges weights, so it is worth keeping its result between steps
  bool once = false;              // it runs only when a steady buffer has changed
  DeviceState* device = nullptr;  // null for the graph's own
  ModuleTag module{};

  template <class Kernel>
  bool is() const {
    return type->identity == &type_tag<Kernel>;
  }
};

// Calls `action(place, pointer, writes)` for each pointer of the launch that is not null.
template <class Action>
void for_each_pointer(const Launch& launch, const Action& action) {
  struct Visitor final : kernels::BufferVisitor {
    Visitor(const std::byte* given_first, const Action& given) : first(given_first), next(given) {}

    void visit(const void* field, Index /*bytes*/, bool writes) override {
      const std::uintptr_t pointer = word_at(field);
      if (pointer != 0) next(address_of(field) - address_of(first), pointer, writes);
    }

    const std::byte* first;
    const Action& next;
  } visitor(launch.arguments.data(), action);
  launch.type->buffers(launch.arguments.data(), visitor);
}

// No work: a place that is filled from outside before the step, or read after it.
struct Port {
  static constexpr const char* name = "port";
  static constexpr bool checks = true;  // so that it is never dropped

  std::byte* data;
  Index bytes;
  Index is_input;

  constexpr Index operations() const { return 0; }
  void buffers(kernels::BufferVisitor& visit) const { visit.writes_if(is_input != 0, data, bytes); }
  static void run(const void* /*kernel*/, DeviceState& /*device*/, kernels::Context& /*context*/) {}
};

struct Graph {
  Row<Buffer> buffers;
  Row<Launch> launches;
  DeviceState* device = nullptr;  // null if there are no launches
  bool tangled = false;           // external buffers overlap, so launches must stay as they are
  bool overflowed = false;        // the stand-in addresses ran out

  static constexpr std::uintptr_t first_address = 4096;

  static std::uintptr_t address_after(std::uintptr_t address, std::size_t bytes) {
    return aligned(address + bytes + 1, first_address);
  }

  Index add_buffer(Home home, std::size_t bytes) {
    const std::uintptr_t address =
        buffers.empty() ? first_address : address_after(buffers.back().address, buffers.back().bytes);
    overflowed = overflowed || address + bytes + 2 * first_address < address;
    buffers.push_back({home, bytes, address});
    return buffers.count() - 1;
  }

  template <class T>
  T* add_temporary(Index count) {
    return pointer_to<T>(add_buffer(Home::temporary, static_cast<std::size_t>(count) * sizeof(T)));
  }

  template <class T>
  T* pointer_to(Index buffer) const {
    return reinterpret_cast<T*>(buffers[buffer].address);  // NOLINT(performance-no-int-to-ptr)
  }

  // The buffer of a stand-in.
  Index buffer_at(std::uintptr_t address) const {
    Index low = 0;
    for (Index high = buffers.count(); high - low > 1;) {
      const Index middle = (low + high) / 2;
      (buffers[middle].address <= address ? low : high) = middle;
    }
    return low;
  }

  Index buffer_at(const void* pointer) const { return buffer_at(address_of(pointer)); }

  void find_operands(Launch& launch) const {
    launch.operands.clear();
    for_each_pointer(launch, [&](std::size_t place, std::uintptr_t pointer, bool writes) {
      const Index buffer = buffer_at(pointer);
      launch.operands.push_back({place, buffer, pointer - buffers[buffer].address, writes});
    });
  }

  // A launch whose pointers are stand-ins.
  template <class Kernel>
  Launch make_launch(const char* op, const Kernel& kernel, RunKernel run) const {
    const auto* bytes = reinterpret_cast<const std::byte*>(&kernel);
    Launch launch{&kernel_type<Kernel>, run, op, {bytes, bytes + sizeof kernel}};
    find_operands(launch);
    return launch;
  }

  template <class Kernel>
  Launch make_launch(const char* op, const Kernel& kernel) const {
    return make_launch(op, kernel, run_on_cpu<Kernel>);
  }

  // How many launches write each buffer.
  Row<Index> writer_counts() const {
    Row<Index> counts(buffers.count());
    Row<const Launch*> last(buffers.count());
    for (const Launch& launch : launches) {
      for (const Operand& operand : launch.operands) {
        if (operand.writes && std::exchange(last[operand.buffer], &launch) != &launch) ++counts[operand.buffer];
      }
    }
    return counts;
  }
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
