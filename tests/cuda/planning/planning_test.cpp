// The real cuDNN must have engines on an H100 for the graphs that Weft describes. Nothing is run.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <random>

#include "cuda/libraries/attention_graph.hpp"
#include "cuda/libraries/convolution_graph.hpp"
#include "cuda/libraries/strided.hpp"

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
    cudnnStatus_t error = request.graph.finish(target_);
    const std::size_t count =
        error == CUDNN_STATUS_SUCCESS ? request.graph.engines(target_, request.rules, error).size() : 0;
    EXPECT_TRUE(error == CUDNN_STATUS_SUCCESS || is_refusal(error)) << cudnnGetErrorString(error);
    return count;
  }

  // The numerical notes of the engine that Weft would try first.
  unsigned first_notes(GraphRequest request) const {
    cudnnStatus_t error = request.graph.finish(target_);
    return notes_of(request.graph.engines(target_, request.rules, error).at(0));
  }

  // Whether the kernels of the first engine are in the cache, so that its plan would compile nothing.
  bool is_compiled(GraphRequest request, Descriptor& kernels) const {
    const PlanTarget target{nullptr, target_.properties, &kernels};
    cudnnStatus_t error = request.graph.finish(target);
    const std::vector<Descriptor> all = request.graph.engines(target, request.rules, error);
    cudnnBackendDescriptor_t first = all.at(0).raw();
    return kernels.get(CUDNN_ATTR_KERNEL_CACHE_IS_ENGINECFG_KERNEL_CACHED, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &first) >
           0;
  }

  // This goes further than the engines, and compiles a fused attention's kernels.
  bool has_plan(GraphRequest request, Descriptor* kernels = nullptr) const {
    bool found = false;
    const PlanTarget target{nullptr, target_.properties, kernels};
    cudnnStatus_t error = request.graph.finish(target);
    if (error == CUDNN_STATUS_SUCCESS) {
      error = request.graph.offer_plans(target, request.rules, [&](const GraphPlan&) { return !(found = true); });
    }
    EXPECT_TRUE(found || error == CUDNN_STATUS_SUCCESS || is_refusal(error)) << cudnnGetErrorString(error);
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

AttentionGraph masked(AttentionGraph graph, const Extents& added, bool drops) {
  using enum AttentionGraph::Slot;
  const Extents scores = replaced(graph.layouts[query].extents, 3, graph.layouts[key].extents[2]);
  graph.layouts[bias] = row_major_layout(added);
  if (drops) graph.layouts[kept] = row_major_layout(scores);
  return graph;
}

TEST_F(CudnnOnH100, CompilesEachFormOfAttention) {
  const auto compiles = [&](const AttentionGraph& graph) {
    Descriptor kernels(CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR);
    return has_plan(graph.describe(), graph.describe().family ? &kernels : nullptr);
  };
  for (int pass = 0; pass < 3; ++pass) {
    SCOPED_TRACE(pass);
    const auto half = CUDNN_DATA_HALF, brain = CUDNN_DATA_BFLOAT16;
    EXPECT_TRUE(compiles(attention(brain, true, pass, {16, 12, 1024, 64}, 1024)));
    EXPECT_TRUE(compiles(attention(half, true, pass, {1, 1, 37, 8}, 37)));
    EXPECT_TRUE(compiles(attention(half, false, pass, {8, 12, 197, pass < 2 ? 256 : 128}, 77)));
    EXPECT_TRUE(compiles(masked(attention(half, false, pass, {2, 4, 1, 64}, 77), {2, 1, 1, 77}, false)));
    EXPECT_TRUE(compiles(masked(attention(brain, false, pass, {2, 4, 50, 32}, 77), {}, true)));
    EXPECT_TRUE(compiles(masked(attention(brain, true, pass, {2, 4, 77, 64}, 77), {2, 1, 77, 77}, true)));
    EXPECT_TRUE(compiles(masked(attention(half, false, pass, {2, 4, 128, 64}, 256), {1, 1, 1, 256}, false)));
    EXPECT_TRUE(compiles(masked(attention(half, false, pass, {2, 4, 9, 16}, 11), {1, 4, 9, 11}, true)));
  }
}

TEST_F(CudnnOnH100, CompilesNothingForANewLength) {
  Descriptor kernels(CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR);
  const auto graph = [](Index length) { return attention(CUDNN_DATA_BFLOAT16, true, 1, {2, 4, length, 64}, length); };
  EXPECT_FALSE(is_compiled(graph(77).describe(), kernels));
  ASSERT_TRUE(has_plan(graph(77).describe(), &kernels));
  for (const Index length : {78, 200, 300}) {
    EXPECT_EQ(graph(length).family().bytes(), graph(77).family().bytes());
    EXPECT_TRUE(is_compiled(graph(length).describe(), kernels)) << length;
  }
}

TEST_F(CudnnOnH100, SumsInFloat) {
  constexpr unsigned reduced = 1U << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
  int excluded = 0;
  for (const ConvolutionRole role : roles) {
    const ConvolutionGraph stem{square(256, 1, 3, 64, axis(224, 7, 2, 3)), role, CUDNN_DATA_HALF};
    EXPECT_EQ(first_notes(stem.describe(false, false, 0)) & reduced, 0U);
    GraphRequest lax = stem.describe(false, false, 0);
    lax.rules.forbidden_notes &= ~reduced;
    excluded += engines(std::move(lax)) > engines(stem.describe(false, false, 0)) ? 1 : 0;
  }
  EXPECT_GT(excluded, 0) << "cuDNN has no such engine for this shape, so the test needs another";
}

// `has_plan` fails the test if cuDNN answers with an error.
TEST_F(CudnnOnH100, PlansOrRefusesAnyConvolution) {
  std::mt19937 random(1);
  const auto between = [&](Index least, Index most) { return std::uniform_int_distribution(least, most)(random); };
  const auto any_axis = [&] {
    return axis(between(13, 40), between(1, 5), between(1, 4), between(0, 5), between(1, 3));
  };
  constexpr cudnnDataType_t types[] = {CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE, CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16};
  int planned = 0;
  for (int turn = 0; turn < 120; ++turn) {
    ConvolutionShape shape{between(1, 9), between(1, 3), between(1, 17), between(1, 17), {}};
    for (Index at = between(0, 2); at < 3; ++at) shape.axes[at] = any_axis();
    const ConvolutionGraph graph{shape, roles[turn % 3], types[turn % 4]};
    planned += has_plan(graph.describe(between(0, 1) == 0, between(0, 1) == 0, 0)) ? 1 : 0;
  }
  EXPECT_GE(planned, 100);
}

TEST_F(CudnnOnH100, HasNoEngineForAttentionOfAnOddDepth) {
  EXPECT_EQ(engines(attention(CUDNN_DATA_HALF, false, 1, {2, 3, 64, 13}, 64).describe()), 0U);
}

#else

TEST(CudnnOnH100, NeedsANewerCudnn) { GTEST_SKIP() << "planning with no GPU is tested from cuDNN 9.12"; }

#endif

}  // namespace
