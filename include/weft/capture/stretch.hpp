// The launches that a captured call has held back since its kernels last ran, and the memory that they use.
#pragma once

#include "weft/capture/address_index.hpp"
#include "weft/kernels/cpu/parallel.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

// A pointer field of a launch that is about to be held.
struct HeldOperand {
  std::size_t place;
  Node* owner;  // null for the device's random stream
  std::size_t offset;
  bool writes;
};

// Two stretches whose `key`s are equal do the same work, on whatever memory each has.
//
// The step allocates and frees as it does when it is plain. A tensor that was made and has died within the stretch is
// a temporary, for which the replay has a place of its own. Any other that dies leaves its memory to the stretch.
class Stretch {
 public:
  struct Use {
    Node* owner;  // null once it has died
    DeviceState* device;
    std::byte* memory;
    std::size_t bytes;
    std::uintptr_t address;  // its stand-in
    std::uint64_t weight;    // the id of one that is seldom written, or 0
    std::uint32_t version;
    bool is_stream;
    bool is_new;  // its first kernel is held, and wrote it
    bool is_written;

    bool has_died() const { return owner == nullptr && !is_stream; }
    Home home() const { return !is_new ? Home::external : has_died() ? Home::temporary : Home::result; }
  };

  explicit Stretch(Holder& holder) : holder_(holder) {}

  bool empty() const { return launch_count_ == 0; }
  DeviceState* device() const { return device_; }
  std::uint64_t float_mode() const { return float_mode_; }
  const Row<Use>& uses() const { return uses_; }

  // -1 for a node that no launch uses.
  Index find(const Node& owner) const {
    const Index number = numbers_.find(&owner);
    return number >= 0 && uses_[number].owner == &owner ? number : -1;
  }

  // Whether the launch can run in one replay with the others.
  bool suits(const LaunchCall& call) const {
    return empty() || (call.device == device_ && kernels::FloatMode::get() == float_mode_ &&
                       launch_count_ < most_recorded_launches && next_address_ < highest<std::uintptr_t> / 4);
  }

  void add(const LaunchCall& call, const Row<HeldOperand>& operands) {
    if (launch_count_++ == 0) {
      device_ = call.device;
      float_mode_ = kernels::FloatMode::get();
    }
    put(Header{call.type, call.run, call.op, call.module});
    const Index start = key_.count();
    const auto* bytes = static_cast<const std::byte*>(call.kernel);
    key_.append(bytes, bytes + call.type->size);
    std::byte* arguments = key_.data() + start;
    call.type->clear_padding(arguments);
    const Index known = uses_.count();
    for (const HeldOperand& operand : operands) {
      const Index number = operand.owner != nullptr ? number_of(*operand.owner) : number_of_stream();
      Use& use = uses_[number];
      if (number >= known && !operand.writes) use.is_new = false;
      if (operand.writes && !std::exchange(use.is_written, true) && use.owner != nullptr)
        use.owner->watch.writer.set(&holder_);
      set_word(arguments + operand.place, use.address + operand.offset);
    }
  }

  // The node is dying.
  void drop(Node& owner) {
    const Index number = find(owner);
    if (number < 0) return;
    if (!uses_[number].is_new) owner.owned_bytes = 0;
    let_go(uses_[number]);
  }

  // Call it once, when the launches are about to run.
  const Row<std::byte>& key() {
    for (const Use& use : uses_) {
      const std::uint64_t words[] = {use.bytes, use.weight, static_cast<std::uint64_t>(use.home())};
      put(words);
    }
    put(address_of(device_));
    return key_;
  }

  WEFT_COLD Graph graph() const {
    Graph graph;
    graph.device = device_;
    for (const Use& use : uses_) {
      Buffer& buffer = graph.buffers[graph.add_buffer(use.home(), use.bytes)];
      buffer.memory = use.home() != Home::temporary ? use.memory : nullptr;
      buffer.steady = use.weight != 0 && !use.is_new;
    }
    const std::byte* next = key_.data();
    for (Index i = 0; i < launch_count_; ++i) {
      Header header;
      WEFT_LIBC(memcpy)(&header, next, sizeof header);
      const std::byte* arguments = next + sizeof header;
      next = arguments + header.type->size;
      Launch& launch = graph.launches.emplace_back(Launch{header.type, header.run, header.op, {arguments, next}});
      launch.module = header.module;
      graph.find_operands(launch);
    }
    return graph;
  }

  // Call it once the launches have run.
  void clear() noexcept {
    for (Use& use : uses_) {
      if (use.is_stream) {
        device_->drawer.set(nullptr);
      } else if (use.owner != nullptr) {
        let_go(use);
      } else if (!use.is_new) {
        use.device->kind.release_elements(*use.device, use.memory, use.bytes);
      }
    }
    key_.clear();
    uses_.clear();
    numbers_.clear();
    launch_count_ = 0;
    stream_ = -1;
    next_address_ = Graph::first_address;
  }

 private:
  struct Header {
    const KernelType* type;
    RunKernel run;
    const char* op;
    ModuleTag module;
  };

  template <class T>
  void put(const T& value) {
    const auto* bytes = reinterpret_cast<const std::byte*>(&value);
    key_.append(bytes, bytes + sizeof value);
  }

  Use& add_use(DeviceState* device, void* memory, std::size_t bytes) {
    const std::uintptr_t address = std::exchange(next_address_, Graph::address_after(next_address_, bytes));
    return uses_.emplace_back(Use{nullptr, device, static_cast<std::byte*>(memory), bytes, address, 0, 0, {}, {}, {}});
  }

  Index number_of(Node& owner) {
    if (const Index number = find(owner); number >= 0) return number;
    numbers_.add(&owner, uses_.count());
    Use& use = add_use(owner.device, owner.data, owner.owned_bytes);
    use.owner = &owner;
    use.is_new = owner.watch.stretch.get() == holder_.stretch.get();
    // A parameter that a tape uses is about to change, though perhaps in a later stretch.
    if (is_weight(owner) && !use.is_new && !(owner.trainable && thread_tapes.innermost != nullptr)) {
      use.weight = identify(owner);
      use.version = owner.version.get();
    }
    owner.watch.holds.increment();
    return uses_.count() - 1;
  }

  Index number_of_stream() {
    if (stream_ >= 0) return stream_;
    add_use(device_, device_->random, sizeof(RandomStream)).is_stream = true;
    device_->drawer.set(&holder_);
    return stream_ = uses_.count() - 1;
  }

  // Another thread may free the node once it is not held.
  static void let_go(Use& use) {
    Node& owner = *std::exchange(use.owner, nullptr);
    if (use.is_written) owner.watch.writer.set(nullptr);
    owner.watch.holds.decrement();
  }

  Holder& holder_;
  Row<std::byte> key_;  // each launch's header and arguments, whose pointers are stand-ins
  Row<Use> uses_;
  AddressIndex numbers_;
  DeviceState* device_ = nullptr;
  std::uint64_t float_mode_ = 0;
  std::uintptr_t next_address_ = Graph::first_address;
  Index launch_count_ = 0;
  Index stream_ = -1;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
