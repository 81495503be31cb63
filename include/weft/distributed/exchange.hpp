// How tensors and text are handed to a group's channel.
#pragma once

#include <string>

#include "weft/distributed/group.hpp"
#include "weft/tensor/erased.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

using Operation = kernels::Exchange::Operation;
using Phase = kernels::Collective::Phase;

// FNV-1a of what the ranks must agree on.
class Agreement {
 public:
  explicit Agreement(std::string_view text) { add(text); }

  Agreement& add(std::string_view text) {
    for (const char letter : text) add(letter);
    return *this;
  }

  Agreement& add(std::int64_t number) {
    for (unsigned shift = 0; shift < 64; shift += 8) {
      hash_ = (hash_ ^ (static_cast<std::uint64_t>(number) >> shift & 0xFFU)) * 0x100000001B3U;
    }
    return *this;
  }

  std::uint64_t signature() const { return hash_ | 1U; }

 private:
  std::uint64_t hash_ = 0xCBF29CE484222325U;
};

// Null after an error.
inline kernels::Channel* channel_of(const char* op, const distributed::ProcessGroup& group) {
  if (group.valid()) return Access::state(group)->channel;
  return fail(ErrorCode::invalid_argument, op, ": the ProcessGroup is not valid");
}

template <class T>
kernels::Exchange describe_exchange(Agreement agreement, Operation operation, T* data, Index count, int root = 0) {
  agreement.add(dtype_name<T>()).add(static_cast<int>(operation)).add(count).add(root);
  return {agreement.signature(),   operation,   count > 0 ? reinterpret_cast<std::byte*>(data) : nullptr,
          static_cast<int>(count), dtype_of<T>, root};
}

// One phase of an exchange of `x`, which has no gaps. False after an error.
template <class T, class D>
bool launch_exchange(const char* op, const distributed::ProcessGroup& group, Phase phase, const Any<T, D>& x,
                     Operation operation, Agreement agreement, int root = 0) {
  kernels::Channel* channel = channel_of(op, group);
  if (channel == nullptr || !x.valid()) return false;
  const Index count = x.numel() / (operation == Operation::gather ? group.size() : 1);
  if (count > highest<int>) {
    return fail(ErrorCode::unsupported, op, ": ", x.shape(), " has more than MPI's ", highest<int>, " elements");
  }
  for (int axis = 0; axis < x.rank(); ++axis) agreement.add(x.size(axis));
  return launch(x, op,
                kernels::Collective{channel, phase, describe_exchange(agreement, operation, data_of(x), count, root)});
}

// Waits for what a step that failed has left on its way. Its outcome no longer matters.
inline void abandon_exchanges(const distributed::ProcessGroup& group) noexcept {
  if (!group.valid()) return;
  kernels::Channel& channel = *Access::state(group)->channel;
  channel.finish();
  if (channel.wait_for_gpu != nullptr) channel.wait_for_gpu(channel.gpu_state);
}

// `x` is row-major. `op` names the call in an error, and `topic` sets it apart from the op's others.
template <class T, class D>
WEFT_NOINLINE bool exchange_tensor(const char* op, const char* topic, const distributed::ProcessGroup& group,
                                   const Any<T, D>& x, Operation operation, int root = 0) {
  return launch_exchange(op, group, Phase::start, x, operation, Agreement(op).add(topic), root) &&
         launch_exchange(op, group, Phase::finish, x, operation, Agreement(op).add(topic), root);
}

// Values of the host's, now.
template <class T>
bool exchange_values(const char* op, const char* topic, const distributed::ProcessGroup& group, std::span<T> values,
                     Operation operation, int root = 0) {
  kernels::Channel* channel = channel_of(op, group);
  if (channel == nullptr || !check_not_capturing(op)) return false;
  const Index count = std::ssize(values) / (operation == Operation::gather ? group.size() : 1);
  channel->start(describe_exchange(Agreement(op).add(topic), operation, values.data(), count, root));
  const kernels::Fault fault = channel->finish();
  return fault.code == ErrorCode::ok ||
         fail(fault.code, op, ": ", kernels::Collective::faults[fault.bound], fault.value);
}

inline bool broadcast_text(const char* op, const distributed::ProcessGroup& group, std::string& text, int root) {
  std::int64_t size[] = {std::ssize(text)};
  if (!exchange_values<std::int64_t>(op, "size", group, size, Operation::broadcast, root)) return false;
  text.resize(static_cast<std::size_t>(size[0]));
  return exchange_values<char>(op, "text", group, text, Operation::broadcast, root);
}

// On every rank, the failure of the first rank that has one.
WEFT_NOINLINE inline Status first_failure(const char* op, const distributed::ProcessGroup& group, const Status& own) {
  // The least of these is the first rank's, and holds its code too.
  constexpr std::int64_t codes = 256;
  std::int64_t first[] = {own.ok() ? highest<std::int64_t> : group.rank() * codes + static_cast<int>(own.code())};
  if (!exchange_values<std::int64_t>(op, "outcome", group, first, Operation::min)) return take_error();
  if (first[0] == highest<std::int64_t>) return {};
  const auto rank = static_cast<int>(first[0] / codes);
  std::string message = own.message();
  if (!broadcast_text(op, group, message, rank)) return take_error();
  if (rank != 0) append(message, {" (on rank ", rank, ")"});
  return {static_cast<ErrorCode>(first[0] % codes), message};
}

}}  // namespace weft::detail::WEFT_CONFIG
