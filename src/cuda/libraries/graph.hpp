// Describes a computation to cuDNN's backend, and asks it for plans.
#pragma once

#include <cudnn.h>

#include <functional>
#include <utility>
#include <vector>

#include "weft/core/dtype.hpp"
#include "weft/core/layout.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

template <class T>
inline constexpr cudnnDataType_t cudnn_type = std::is_same_v<T, float>     ? CUDNN_DATA_FLOAT
                                              : std::is_same_v<T, double>  ? CUDNN_DATA_DOUBLE
                                              : std::is_same_v<T, float16> ? CUDNN_DATA_HALF
                                                                           : CUDNN_DATA_BFLOAT16;

// Whether cuDNN declines the graph or its shapes. Any other failure is an error: of the installation, or of Weft's.
constexpr bool is_refusal(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED &&
         status != CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER &&
         status != CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART &&
         status != CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH &&
         status != CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING &&
         status != CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
}

// Owns a backend descriptor. It keeps its first failure, or that of a descriptor that it is given, and then does
// nothing.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) : status_(cudnnBackendCreateDescriptor(type, &raw_)) {}
  Descriptor(Descriptor&& other) noexcept
      : raw_(std::exchange(other.raw_, nullptr)), status_(other.status_), is_final_(other.is_final_) {}
  ~Descriptor() {
    if (raw_ != nullptr) cudnnBackendDestroyDescriptor(raw_);
  }

  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index count, const void* values);
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& other);
  Descriptor& set(cudnnBackendAttributeName_t name, const Extents& numbers);
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnDataType_t type);
  Descriptor& finalize();

  // Gives the number of values, or 0 after a failure.
  Index get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index room, void* values);

  void inherit_failure(const Descriptor& other) { status_ = ok() ? other.status_ : status_; }
  bool is_final() const { return is_final_; }
  bool ok() const { return status_ == CUDNN_STATUS_SUCCESS; }
  cudnnStatus_t status() const { return status_; }
  cudnnBackendDescriptor_t raw() const { return raw_; }

 private:
  cudnnBackendDescriptor_t raw_ = nullptr;
  cudnnStatus_t status_;
  bool is_final_ = false;
};

// A bit for each numerical note of the configuration's engine, and all of them if the engine cannot be had.
unsigned notes_of(Descriptor& configuration);

// The GPU that plans are for: a handle, or else a description of the device, with which planning needs no GPU.
struct PlanTarget {
  cudnnHandle_t handle = nullptr;
  const Descriptor* properties = nullptr;

  // If given, the compiled kernels of graphs that differ only in their extents and strides. The first such graph
  // finalizes it.
  Descriptor* kernels = nullptr;
};

// Which of cuDNN's engines may serve.
struct EngineRules {
  // A bit for each cudnnBackendNumericalNote_t. Every sum is in float.
  unsigned forbidden_notes = 1U << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
  Index most_workspace = Index{1} << 30;
};

struct GraphPlan {
  Descriptor configuration, plan;
  Index workspace = 0;  // in bytes
};

class CudnnGraph {
 public:
  struct Value {
    std::size_t place;  // among the descriptors
    Layout layout;
    cudnnDataType_t type;
  };

  // A tensor in the GPU's memory, whose address is the `slot`th of an execution's pointers.
  Value tensor(int slot, const Layout& layout, cudnnDataType_t type, int alignment = 16);
  // A float in the host's memory, likewise. It is read when the execution is queued.
  Value scalar(int slot);
  // A tensor that only passes between operations.
  Value inner(const Layout& layout, cudnnDataType_t type = CUDNN_DATA_FLOAT);

  // Each of these returns `result`.
  Value matmul(const Value& a, const Value& b, const Value& result);
  Value reduce(cudnnReduceTensorOp_t kind, const Value& x, const Value& result);
  Value pointwise(cudnnPointwiseMode_t mode, std::initializer_list<Value> operands, const Value& result,
                  cudnnDataType_t precision = CUDNN_DATA_FLOAT, int axis = -1);

  // Floats that lie as the first operand does.
  Value pointwise(cudnnPointwiseMode_t mode, std::initializer_list<Value> operands);
  // Swaps the last two axes.
  Value transposed(const Value& x, cudnnDataType_t type);

  // For an operation of another kind: the graph keeps `settings` alive, and finalizes both.
  void add(Descriptor& operation, cudnnBackendAttributeName_t settings_name, Descriptor& settings);
  const Descriptor& operator[](const Value& value) const { return descriptors_[value.place]; }

  // Ends the description. A failure means that cuDNN did not accept it.
  cudnnStatus_t finish(const PlanTarget& target);

  // The configurations of engines that support the finished graph and that the rules allow, the likeliest to be fast
  // first. Nothing is compiled yet. A failure that is no refusal goes to `error`.
  std::vector<Descriptor> engines(const PlanTarget& target, const EngineRules& rules, cudnnStatus_t& error,
                                  cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A) const;

  // Offers a plan for each of them to `take`, until it returns false. The graph must outlive the plans. The result is
  // the last failure on the way that was no refusal, if there was one.
  cudnnStatus_t offer_plans(const PlanTarget& target, const EngineRules& rules,
                            const std::function<bool(GraphPlan&)>& take) const;

  cudnnStatus_t execute(cudnnHandle_t handle, const GraphPlan& plan, const void* const* pointers,
                        void* workspace) const;

  static constexpr int most_slots = 20;

 private:
  Value declare(Index id, const Layout& layout, cudnnDataType_t type, int alignment,
                const cudnnBackendAttributeName_t* flag);
  void add(Descriptor& operation);

  std::vector<Descriptor> descriptors_;
  std::vector<cudnnBackendDescriptor_t> operations_;
  std::vector<std::int64_t> ids_;  // of the slots in use: each is its slot plus 1
};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
