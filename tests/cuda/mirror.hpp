// Runs one kernel on the CPU and on a GPU, over the same numbers, and compares all the memory that it was given.
#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "weft/device/cuda_launch.hpp"
#include "weft/kernels/cuda.hpp"

namespace weft::test {

template <class D>
typename D::WeftState& state_of(const D& device) {
  return *static_cast<typename D::WeftState*>(detail::state_of(device));
}

// The CPU computes the expected floats in double.
template <class T>
using Exact = std::conditional_t<detail::is_floating<T>, double, T>;

// Relative to an array's largest element. TF32 would miss float's by a factor of ten or more.
template <class T>
inline constexpr double mirror_tolerance = std::is_same_v<T, double>     ? 1e-12
                                           : std::is_same_v<T, float>    ? 1e-5
                                           : std::is_same_v<T, float16>  ? 3e-3
                                           : std::is_same_v<T, bfloat16> ? 2.4e-2
                                                                         : 0;

// The same elements on both devices. It is absent if it was made of none.
template <class T>
class Mirror {
 public:
  Mirror() = default;

  // On the GPU, the elements start `shift` places into an allocation.
  Mirror(const Cuda& gpu, const std::vector<double>& values, Index shift = 0)
      : runtime_(&state_of(gpu).runtime), count_(values.size()), host_(new Exact<T>[count_]) {
    const std::unique_ptr<T[]> own(new T[count_]);
    for (std::size_t i = 0; i < count_; ++i) host_[i] = own[i] = detail::convert<T>(values[i]);
    const std::size_t bytes = std::max<std::size_t>(count_ + shift, 1) * sizeof(T);
    block_.reset(detail::gpu::allocate(*runtime_, bytes),
                 [at = runtime_](void* block) { detail::gpu::release(*at, block); });
    device_ = static_cast<T*>(block_.get()) + shift;
    EXPECT_TRUE(count_ == 0 || detail::gpu::upload(*runtime_, device_, own.get(), count_ * sizeof(T)).ok());
  }

  Exact<T>* on(std::false_type /*gpu*/) const { return host_.get(); }
  T* on(std::true_type /*gpu*/) const { return device_; }

  std::vector<double> read() const {
    const std::unique_ptr<T[]> own(new T[count_]);
    detail::gpu::Fault fault{};
    EXPECT_TRUE(count_ == 0 || detail::gpu::download(*runtime_, own.get(), device_, count_ * sizeof(T), fault).ok());
    return {own.get(), own.get() + count_};
  }

  testing::AssertionResult agrees(double tolerance = mirror_tolerance<T>) const {
    const std::vector<double> got = read();
    double largest = 0;
    for (std::size_t i = 0; i < count_; ++i) largest = std::max(largest, std::abs(static_cast<double>(host_[i])));
    for (std::size_t i = 0; i < count_; ++i) {
      if (std::abs(got[i] - static_cast<double>(host_[i])) <= tolerance * std::max(largest, 0.25)) continue;
      return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", and " << +host_[i]
                                         << " on the CPU";
    }
    return testing::AssertionSuccess();
  }

 private:
  detail::gpu::Runtime* runtime_ = nullptr;
  std::size_t count_ = 0;
  std::shared_ptr<Exact<T>[]> host_;
  std::shared_ptr<void> block_;
  T* device_ = nullptr;
};

// The element type of a kernel for one side.
template <class T, class Side>
using On = std::conditional_t<Side::value, T, Exact<T>>;

// `make(side)` gives the kernel for the CPU or, with a true side, for the GPU. With `captures`, the GPU's goes through
// a CUDA graph, which fails if the launch waits or allocates.
template <class Make>
void launch_on_both(const Cuda& gpu, bool captures, const Make& make) {
  static const Cpu cpu({.threads = 1});
  detail::launch(state_of(cpu), "test", make(std::false_type{}));
  const auto launch = [&] { detail::launch(state_of(gpu), "test", make(std::true_type{})); };
  if (!captures) return launch();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(gpu.stream(), cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_NO_THROW(launch());
  ASSERT_EQ(cudaStreamEndCapture(gpu.stream(), &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&runnable, graph, 0), cudaSuccess);
  EXPECT_EQ(cudaGraphLaunch(runnable, gpu.stream()), cudaSuccess);
  gpu.synchronize();
  cudaGraphExecDestroy(runnable);
  cudaGraphDestroy(graph);
}

}  // namespace weft::test
