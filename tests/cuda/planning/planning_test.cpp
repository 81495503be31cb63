// The real cuDNN must have engines on an H100 for the graphs that Weft describes. Nothing is run.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include "cuda/libraries/attention_graph.hpp"
#include "cuda/libraries/convolution_graph.hpp"

namespace {

using namespace weft;
using namespace weft::detail;
using namespace weft::detail::gpu;
using kernels::ConvolutionAxis;
using kernels::ConvolutionShape;

#if CUDNN_VERSION >= 91200

constexpr char h100[] = R"({
  "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0,
  "isTccDriver": 0, "multiProcessorCount": 132, "warpSize": 32, "supportCoopLaunch": 1,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
  "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024,
  "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
  "totalGlobalMem": 85029158912, "l2CacheSize": 52428800, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000})";

class CudnnOnH100 : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(dlopen(WEFT_CUDA_DRIVER, RTLD_NOW), nullptr);
    properties_.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, sizeof h100, h100).finalize();
    if (!properties_.ok()) GTEST_SKIP() << "cuDNN " << cudnnGetVersion() << " describes a GPU in other terms";
  }

  std::size_t engines(GraphRequest request) const {
    return request.graph.finish(target_) == CUDNN_STATUS_SUCCESS ? request.graph.engines(target_, request.rules).size()
                                                                 : 0;
  }

  // This goes further than the engines, but would compile a fused attention's kernels and load them.
  bool has_plan(GraphRequest request) const {
    bool found = false;
    if (request.graph.finish(target_) != CUDNN_STATUS_SUCCESS) return false;
    request.graph.offer_plans(target_, request.rules, [&](const GraphPlan& /*plan*/) { return !(found = true); });
    return found;
  }

 private:
  Descriptor properties_{CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR};
  PlanTarget target_{nullptr, &properties_};
};

ConvolutionAxis axis(Index input, Index kernel, Index stride, Index padding, Index dilation = 1) {
  return {input, (input + 2 * padding - (kernel - 1) * dilation - 1) / stride + 1, kernel, stride, padding, dilation};
}

ConvolutionShape square(Index batch, Index groups, Index in, Index out, const ConvolutionAxis& side) {
  return {batch, groups, in, out, {{}, side, side}};
}

constexpr ConvolutionRole roles[] = {ConvolutionRole::input, ConvolutionRole::weight, ConvolutionRole::output};

TEST_F(CudnnOnH100, HasTensorCoreEnginesForAllOfResNet18) {
  std::vector shapes{square(256, 1, 3, 64, axis(224, 7, 2, 3))};
  for (Index width = 64, side = 56; width <= 512; width *= 2, side /= 2) {
    shapes.push_back(square(256, 1, width, width, axis(side, 3, 1, 1)));
    if (width == 512) break;
    shapes.push_back(square(256, 1, width, 2 * width, axis(side, 3, 2, 1)));
    shapes.push_back(square(256, 1, width, 2 * width, axis(side, 1, 2, 0)));
  }
  for (const ConvolutionShape& shape : shapes) {
    for (const ConvolutionRole role : roles) {
      const ConvolutionGraph graph{shape, role, CUDNN_DATA_BFLOAT16};
      GraphRequest request = graph.describe(false, false, 0);
      const std::size_t all = engines(graph.describe(false, false, 0));
      request.rules.forbidden_notes |= 1U << CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
      EXPECT_LT(engines(std::move(request)), all) << shape.in_channels << " to " << shape.out_channels;
      EXPECT_TRUE(has_plan(graph.describe(false, false, 0)));
    }
  }
}

TEST_F(CudnnOnH100, PlansEachKindOfConvolutionUnderTheStrictestRules) {
  const ConvolutionAxis dilated = axis(9, 3, 2, 1, 2);
  const ConvolutionShape shapes[] = {square(64, 1, 1, 32, axis(28, 3, 1, 1)),
                                     square(8, 32, 1, 1, axis(14, 3, 1, 1)),
                                     square(1, 1, 3, 5, axis(9, 3, 1, 3)),
                                     {2, 2, 3, 5, {{}, {}, dilated}},
                                     {2, 2, 3, 5, {dilated, dilated, dilated}}};
  for (const ConvolutionShape& shape : shapes) {
    for (const cudnnDataType_t type : {CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE, CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16}) {
      for (const ConvolutionRole role : roles) {
        const bool accumulates = role == ConvolutionRole::weight && shape.batch > 2;
        EXPECT_TRUE(has_plan(ConvolutionGraph{shape, role, type, accumulates}.describe(true, false, 0)))
            << "shape " << &shape - shapes << ", type " << type << ", role " << static_cast<int>(role);
      }
    }
  }
}

// The query, the key and the value are thirds of one projection, as in GPT-2.
AttentionGraph attention(cudnnDataType_t type, bool causal, int pass, const Extents& extents, Index keys) {
  AttentionGraph graph{type, causal, pass == 2, pass != 0};
  using enum AttentionGraph::Slot;
  for (int slot = 0; slot <= (graph.backward ? value_gradient : out); ++slot) {
    const bool has_keys = slot == key || slot == value || slot == key_gradient || slot == value_gradient;
    const Index rows = has_keys ? keys : extents[2];
    const bool is_third = slot <= value;
    const Index pitch = extents[1] * extents[3] * (is_third ? 3 : 1);
    graph.layouts[slot] = {replaced(extents, 2, rows), {rows * pitch, extents[3], pitch, 1}};
  }
  return graph;
}

TEST_F(CudnnOnH100, FusesAttentionAndItsGradient) {
  for (int pass = 0; pass < 3; ++pass) {
    SCOPED_TRACE(pass);
    EXPECT_GT(engines(attention(CUDNN_DATA_BFLOAT16, true, pass, {16, 12, 1024, 64}, 1024).describe()), 0U);
    EXPECT_GT(engines(attention(CUDNN_DATA_HALF, true, pass, {1, 1, 37, 8}, 37).describe()), 0U);
    EXPECT_GT(engines(attention(CUDNN_DATA_HALF, false, pass, {8, 12, 197, 128}, 77).describe()), 0U);
  }
}

TEST_F(CudnnOnH100, HasNoEngineForAttentionOfAnOddDepth) {
  EXPECT_EQ(engines(attention(CUDNN_DATA_HALF, false, 1, {2, 3, 64, 13}, 64).describe()), 0U);
}

#else

TEST(CudnnOnH100, NeedsANewerCudnn) { GTEST_SKIP() << "planning with no GPU is tested from cuDNN 9.12"; }

#endif

}  // namespace
