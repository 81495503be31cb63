// An op as a tape or a tracer is told of it, with its types erased.
#pragma once

#include <span>

#include "weft/core/dtype.hpp"
#include "weft/tensor/thread_tapes.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

class Call;
struct GradientRules;
struct Step;

// One operand of an op. Where it has no node, it is absent if it has no type, and otherwise invalid.
struct Variable {
  Node* node = nullptr;
  const GradientRules* rules = nullptr;  // an operand that can get a gradient has them
  DType type = DType::none;
};

// A number among an op's options, as the bytes of the type that the op computes in.
struct Scalar {
  std::uint64_t bits = 0;

  template <class T>
  static Scalar of(T value) {
    Scalar scalar;
    WEFT_LIBC(memcpy)(&scalar.bits, &value, sizeof value);
    return scalar;
  }

  template <class T>
  T as() const {
    T value;
    WEFT_LIBC(memcpy)(static_cast<void*>(&value), &bits, sizeof value);
    return value;
  }
};

// The struct that declares an op, for one element type and device.
struct OpType {
  std::size_t size;
  void (*backward)(const void* op, Step& step) = nullptr;
  void (*record)(Call& call) = nullptr;                // puts it on the tapes, with nothing saved
  void (*copy)(void* to, const void* from) = nullptr;  // null where the bytes can be copied
  void (*destroy)(void* op) = nullptr;                 // likewise
  bool is_opaque = false;
  DType result = DType::none;
#ifndef WEFT_FREESTANDING
  const char* name = nullptr;
#endif
};

struct AppliedOp {
  const char* op;  // the function that the program called, which may be made of several ops
  const OpType* type;
  const void* declaration;
  std::span<const Variable> inputs;
  std::span<Node* const> results{};
  DType result_type = DType::none;

  // For a tracer. Equal options have equal bytes.
  std::span<const std::byte> options() const {
    return {static_cast<const std::byte*>(declaration), type->is_opaque ? 0 : type->size};
  }
};

// Is told of each op that its thread applies, but not of those that another op is made of.
class Tracer {
 public:
  virtual void applied(const AppliedOp& op) = 0;

#ifndef WEFT_FREESTANDING
  // The program reads an extent of a traced tensor or, for -1, all of them.
  virtual void extent_read(const Node& /*node*/, int /*axis*/) {}

  // A tracer that runs no kernels makes up how many of `most` things an op selects by the values of `operand`.
  virtual Index made_up_count(const Node& /*operand*/, Index /*most*/) { return dyn; }
#endif

 protected:
  ~Tracer() = default;
};

// While it lives, this thread has another tracer, or none.
class Tracing {
 public:
  explicit Tracing(Tracer* tracer) : outer(std::exchange(thread_tapes.tracer, tracer)) {}
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;
  ~Tracing() { thread_tapes.tracer = outer; }

  Tracer* const outer;
};

}}  // namespace weft::detail::WEFT_CONFIG
