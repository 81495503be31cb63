// Products, convolutions, attention and recurrences on the GPU against the CPU, on random shapes and strides.
#include <cstdlib>
#include <random>
#include <string_view>

#include "cuda/libraries/library.hpp"
#include "cuda/mirror.hpp"
#include "cuda/simulator/libraries.hpp"
#include "weft/kernels/attention.hpp"
#include "weft/kernels/convolution.hpp"
#include "weft/kernels/cpu/matmul.hpp"  // integers are not precompiled
#include "weft/kernels/recurrent.hpp"

namespace {

using namespace weft;
using namespace weft::detail;
using gpu::LibraryCounts;
using gpu::LibraryJob;
using gpu::LibraryLimits;
using test::launch_on_both;
using test::Mirror;
using test::On;

// Small tensors then go to the libraries, are padded, and are cut into parts.
constexpr LibraryLimits lowered{.most_plain_rounds = 0,
                                .least_padded_side = 9,
                                .least_padded_work = 0,
                                .most_matrices = 4,
                                .most_rows = 16,
                                .most_elements = 600,
                                .most_scores = 1,
                                .most_streamed_bytes = 0,
                                .most_plans = 100};

class Libraries : public testing::Test {
 protected:
  void TearDown() override {
    attachment<LibraryLimits>() = {};
    attachment<LibraryCounts>() = {};
    simulator::libraries_decline = false;
  }

  template <class T>
  T& attachment() {
    static T* found = nullptr;
    const auto find = [](const void* /*kernel*/, gpu::Context& context) {
      found = &context.attachment<T>();
      return gpu::Outcome{};
    };
    std::size_t scratch_bytes = 0;
    EXPECT_TRUE(
        gpu::dispatch(test::state_of(gpu_).runtime, {nullptr, find, "test", nullptr, false, false}, scratch_bytes)
            .ok());
    return *found;
  }

  Index run(LibraryJob job) { return attachment<LibraryCounts>().run[static_cast<int>(job)]; }
  Index declined(LibraryJob job) { return attachment<LibraryCounts>().declined[static_cast<int>(job)]; }

  // Calls `body` with the usual limits and with the lowered ones, by turns.
  template <class Body>
  void repeat(int turns, const Body& body) {
    for (int turn = 0; turn < turns && !HasFailure(); ++turn) {
      SCOPED_TRACE(turn);
      attachment<LibraryLimits>() = turn % 2 == 0 ? LibraryLimits{} : lowered;
      body();
    }
  }

  Index between(Index least, Index most) { return least + static_cast<Index>(random_() % (most - least + 1)); }
  bool one_in(Index count) { return between(1, count) == 1; }

  Extents any_batch() {
    Extents batch;
    for (Index axes = between(0, 3); axes > 0; --axes) batch.push_back(between(1, 3));
    return batch;
  }

  // In any order, with gaps of `unit` elements or fewer. What is only read may be broadcast.
  Layout any_layout(const Extents& extents, bool is_read, bool has_rows = false, Index unit = 1) {
    Extents order = row_major_order(extents.size());
    for (int at = extents.size() - (has_rows ? 2 : 1); at > 0; --at) {
      if (one_in(2)) std::swap(order[at], order[between(0, at)]);
    }
    Extents strides = extents;
    Index stride = !has_rows && one_in(8) ? 2 : 1;
    for (int at = extents.size() - 1; at >= 0; --at) {
      strides[order[at]] = stride;
      stride = stride * larger<Index>(extents[order[at]], 1) + (one_in(5) ? unit : 0);
      if (is_read && one_in(12)) strides[order[at]] = 0;
    }
    return {extents, strides};
  }

  template <class T>
  Mirror<T> numbers(Index count, bool may_shift = true, double bound = 1) {
    std::vector<double> values(static_cast<std::size_t>(count));
    for (double& value : values) {
      value = is_floating<T> ? bound * static_cast<double>(between(-9999, 9999)) / 9999 : between(0, 99);
    }
    return {gpu_, values, may_shift && one_in(4) ? between(1, 3) : 0};
  }

  template <class T>
  void check_product(double tolerance = test::mirror_tolerance<T>) {
    const Extents batch = any_batch();
    const auto extent = [&](Index most) { return one_in(25) ? 0 : one_in(8) ? 1 : between(2, most); };
    const Index m = extent(36), n = extent(36), k = extent(one_in(4) ? 400 : 36);
    const Layout a = any_layout(joined(batch, {m, k}), true), b = any_layout(joined(batch, {k, n}), true);
    const Mirror<T> left = numbers<T>(span_of(a)), right = numbers<T>(span_of(b));
    const Mirror<T> bias = one_in(2) ? numbers<T>(n) : Mirror<T>(), result = numbers<T>(product(batch) * m * n, false);
    const int rank = batch.size();
    launch_on_both(gpu_, captures_, [&]<class Side>(Side side) {
      return kernels::Matmul<On<T, Side>>{left.on(side),
                                          right.on(side),
                                          bias.on(side),
                                          result.on(side),
                                          m,
                                          n,
                                          k,
                                          a.strides[rank],
                                          a.strides[rank + 1],
                                          b.strides[rank],
                                          b.strides[rank + 1],
                                          batch,
                                          part(a.strides, 0, rank),
                                          part(b.strides, 0, rank)};
    });
    EXPECT_TRUE(result.agrees(tolerance)) << dtype_name<T>() << ": " << m << " x " << k << " x " << n;
  }

  // The far side is padded as the near one, or by one more, or has inputs to spare as after an output_padding.
  kernels::ConvolutionAxis any_axis() {
    kernels::ConvolutionAxis axis{0, between(1, 5), between(1, 3), between(1, 2), between(0, 2), between(1, 2)};
    const Index reach = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
    axis.input = reach - 2 * axis.padding + (one_in(5) ? -1 : between(0, larger(axis.stride, axis.dilation) - 1));
    return axis.input > 0 ? axis : any_axis();
  }

  template <class T>
  void check_convolution() {
    kernels::ConvolutionShape shape{one_in(15) ? 0 : between(1, 3), between(1, 2), between(1, 4), between(1, 4), {}};
    for (Index axis = between(0, 2); axis < 3; ++axis) shape.axes[axis] = any_axis();
    const auto& [depth, height, width] = shape.axes;
    const Extents in{shape.batch, shape.groups * shape.in_channels, depth.input, height.input, width.input};
    const Extents out{shape.batch, shape.groups * shape.out_channels, depth.output, height.output, width.output};
    const auto image = [&](const Extents& extents, kernels::ImageStrides& steps) {
      const Layout layout =
          one_in(2) ? any_layout(extents, true) : Layout{extents, dense_strides(extents, channels_last_order(5))};
      steps = {layout.strides[1], {layout.strides[0], layout.strides[2], layout.strides[3], layout.strides[4]}};
      return numbers<T>(span_of(layout));
    };
    kernels::ImageStrides x_steps{}, y_steps{};
    const Index weights = out[1] * shape.in_channels * depth.kernel * height.kernel * width.kernel;
    const Mirror<T> x = image(in, x_steps), y = image(out, y_steps), w = numbers<T>(weights);
    const auto bias = [&](Index count) { return one_in(2) ? numbers<T>(count) : Mirror<T>(); };
    const Mirror<T> x_bias = bias(in[1]), y_bias = bias(out[1]), for_bias = bias(out[1]);
    const Mirror<T> to_x = numbers<T>(product(in), false), to_y = numbers<T>(product(out), false);
    const Mirror<T> to_w = numbers<T>(weights, false);
    launch_on_both(gpu_, captures_, [&]<class Side>(Side at) {
      return kernels::Convolution<On<T, Side>>{x.on(at), w.on(at), y_bias.on(at), to_y.on(at), shape, x_steps};
    });
    launch_on_both(gpu_, captures_, [&]<class Side>(Side at) {
      return kernels::ConvolutionInputGradient<On<T, Side>>{y.on(at),    w.on(at), x_bias.on(at),
                                                            to_x.on(at), shape,    y_steps};
    });
    launch_on_both(gpu_, captures_, [&]<class Side>(Side at) {
      return kernels::ConvolutionWeightGradient<On<T, Side>>{x.on(at), y.on(at), to_w.on(at), for_bias.on(at),
                                                             shape,    x_steps,  y_steps};
    });
    SCOPED_TRACE(dtype_name<T>());
    EXPECT_TRUE(to_y.agrees());
    EXPECT_TRUE(to_x.agrees());
    EXPECT_TRUE(to_w.agrees());
    EXPECT_TRUE(for_bias.agrees());
  }

  template <class T>
  struct HeadArray {
    Mirror<T> values;
    Extents strides;

    template <class Side>
    kernels::Heads<On<T, Side>> written(Side side) const {
      return {values.on(side), strides};
    }

    template <class Side>
    kernels::Heads<const On<T, Side>> read(Side side) const {
      return {values.on(side), strides};
    }
  };

  // Some queries see no key.
  template <class T>
  HeadArray<T> any_mask(const Extents& extents, double hidden) {
    const Layout layout = any_layout(extents, true);
    std::vector<double> values(static_cast<std::size_t>(span_of(layout)));
    for (double& value : values) value = one_in(4) ? hidden : static_cast<double>(between(1, 16)) / 8;
    for (Index key = 0; key < extents.back(); ++key) values[key * layout.strides.back()] = hidden;
    return {{gpu_, values}, layout.strides};
  }

  // A `fusable` one has `keys` keys, or else any number.
  template <class T>
  void check_attention(bool fusable, Index keys = 0) {
    const Extents batch = keys == 0 ? any_batch() : Extents{2, 2};
    const bool causal = one_in(2);
    if (keys == 0) keys = between(fusable ? 2 : 1, one_in(6) && !fusable ? 150 : 40);
    const Index queries = fusable && causal ? keys : one_in(4) ? 1 : between(1, 70);
    const auto any_depth = [&] { return fusable ? 8 * between(1, 3) : between(1, 12); };
    const Index depth = any_depth(), value_depth = fusable ? depth : any_depth();
    const auto array = [&](Index rows, Index columns, bool is_read) {
      const bool is_tidy = fusable && !one_in(5);
      // With all its keys alike, the query's gradient is 0, and a fused pass shows only the rounding of the result.
      Layout layout;
      do {
        layout = any_layout(joined(batch, {rows, columns}), is_read, is_tidy || !is_read, is_tidy ? 8 : 1);
      } while (fusable && layout.strides[batch.size()] == 0);
      return HeadArray<T>{numbers<T>(span_of(layout), !is_tidy), layout.strides};
    };
    const auto gradient = [&](Index rows, Index columns) {
      return one_in(5) ? HeadArray<T>{} : array(rows, columns, false);
    };
    const HeadArray<T> q = array(queries, depth, true), k = array(keys, depth, true),
                       v = array(keys, value_depth, true);
    const HeadArray<T> out = array(queries, value_depth, false), given = array(queries, value_depth, true);
    const HeadArray<T> for_q = gradient(queries, depth), for_k = gradient(keys, depth),
                       for_v = gradient(keys, value_depth);

    const Extents square = joined(batch, {queries, keys});
    const Index mask = between(0, 2);
    const HeadArray<T> bias = mask == 1 ? any_mask<T>(square, -infinity<double>) : HeadArray<T>{};
    const HeadArray<bool> allowed = mask == 2 ? any_mask<bool>(square, 0) : HeadArray<bool>{};
    HeadArray<T> for_bias;
    if (mask == 1 && !fusable)
      for_bias = {{gpu_, std::vector<double>(product(square))}, dense_strides(square, row_major_order(square.size()))};
    const float dropout = one_in(2) ? 0 : !fusable && one_in(8) ? 1 : 0.25F;
    const Mirror<std::int64_t> seed =
        dropout > 0 ? Mirror<std::int64_t>(gpu_, {0x1p40 + between(0, 99)}) : Mirror<std::int64_t>();
    const Mirror<Wide<T>> statistics = numbers<Wide<T>>(2 * product(batch) * queries, false);

    const auto forward = [&]<class Side>(Side at) {
      return kernels::Attention<On<T, Side>>{
          batch,         queries,          keys,   depth, value_depth, q.read(at),  k.read(at),      v.read(at),
          bias.read(at), allowed.read(at), causal, 0.75F, dropout,     seed.on(at), out.written(at), statistics.on(at)};
    };
    launch_on_both(gpu_, captures_, forward);
    launch_on_both(gpu_, captures_, [&]<class Side>(Side at) {
      return kernels::AttentionGradient<On<T, Side>>{forward(at),       given.read(at),    for_q.written(at),
                                                     for_k.written(at), for_v.written(at), for_bias.written(at)};
    });
    SCOPED_TRACE(testing::Message() << dtype_name<T>() << ": " << queries << " queries, " << keys << " keys");
    for (const HeadArray<T>* result : {&out, &for_q, &for_k, &for_v, &std::as_const(for_bias)})
      EXPECT_TRUE(result->values.agrees());
  }

  template <class T>
  void check_recurrence(const kernels::Sequence& sequence) {
    const Index slot = sequence.batch * sequence.hidden, width = sequence.width();
    const Index all = sequence.steps * sequence.batch * width;
    const bool keeps = !one_in(4), is_gru = sequence.kind == kernels::CellKind::gru;
    const auto maybe = [&](bool present, Index count) { return present ? numbers<T>(count) : Mirror<T>(); };
    const Mirror<T> weight = numbers<T>(width * sequence.hidden, true, 1 / std::sqrt(sequence.hidden));
    const Mirror<T> bias = maybe(is_gru && one_in(2), width), gates = numbers<T>(all);
    const Mirror<T> states = numbers<T>((sequence.steps + 1) * slot);
    const Mirror<T> memory = maybe(width > sequence.hidden, (keeps ? sequence.steps + 1 : 1) * slot);
    launch_on_both(gpu_, captures_, [&]<class Side>(Side at) {
      return kernels::Recurrence<On<T, Side>>{sequence,      weight.on(at), bias.on(at), gates.on(at),
                                              states.on(at), memory.on(at), keeps};
    });
    SCOPED_TRACE(testing::Message() << dtype_name<T>() << ": cell " << static_cast<int>(sequence.kind));
    EXPECT_TRUE(states.agrees());
    EXPECT_TRUE((is_gru && !keeps) || memory.agrees());
    if (!keeps) return;

    const Mirror<T> given = maybe(!one_in(4), sequence.steps * slot), for_state = numbers<T>(slot);
    const Mirror<T> for_cell = maybe(sequence.kind == kernels::CellKind::lstm, slot), for_projection = numbers<T>(all);
    const Mirror<T> for_product = is_gru ? numbers<T>(all) : for_projection;
    launch_on_both(gpu_, captures_, [&]<class Side>(Side at) {
      return kernels::RecurrenceGradient<On<T, Side>>{
          sequence,     weight.on(at),    gates.on(at),    states.on(at),         memory.on(at),
          given.on(at), for_state.on(at), for_cell.on(at), for_projection.on(at), for_product.on(at)};
    });
    for (const Mirror<T>* result : {&for_state, &for_cell, &for_projection, &for_product})
      EXPECT_TRUE(result->agrees());
  }

  Cuda gpu_;
  bool captures_ = false;
  std::mt19937 random_{4};
};

TEST_F(Libraries, MultiplyFloats) {
  repeat(60, [&] {
    check_product<float>();
    check_product<double>();
    check_product<float16>();
    check_product<bfloat16>();
  });
  EXPECT_GT(run(LibraryJob::product), 100);
}

TEST_F(Libraries, MultiplyInTf32WhenAsked) {
  gpu_ = Cuda({.tf32 = true});
  repeat(30, [&] { check_product<float>(test::mirror_tolerance<float16>); });
}

TEST_F(Libraries, MultiplyIntegers) {
  repeat(10, [&] {
    check_product<std::int64_t>();
    check_product<std::int32_t>();
    check_product<std::uint8_t>();
  });
}

TEST_F(Libraries, Convolve) {
  repeat(24, [&] {
    check_convolution<float>();
    check_convolution<double>();
    check_convolution<float16>();
    check_convolution<bfloat16>();
  });
  EXPECT_GT(run(LibraryJob::convolution), 150);
}

TEST_F(Libraries, TimeAConvolutionsPlans) {
  attachment<LibraryLimits>().least_timed_work = 0;
  random_.seed(7);  // for shapes that have no plan yet
  check_convolution<float>();
  check_convolution<bfloat16>();
  EXPECT_GT(run(LibraryJob::convolution), 0);
}

TEST_F(Libraries, AttendWithMasksAndDropout) {
  repeat(14, [&] {
    check_attention<float>(false);
    check_attention<double>(false);
    check_attention<float16>(false);
    check_attention<bfloat16>(false);
  });
}

TEST_F(Libraries, FuseAttentionAndItsGradient) {
  repeat(2, [&] {
    check_attention<float16>(true, 128);
    check_attention<bfloat16>(true, 256);
  });
  EXPECT_EQ(run(LibraryJob::attention), 8);
  repeat(4, [&] {
    check_attention<float16>(true);
    check_attention<bfloat16>(true);
  });
  EXPECT_EQ(run(LibraryJob::attention), 8 + 16);
  EXPECT_EQ(declined(LibraryJob::attention), 0);
}

TEST_F(Libraries, PadTheLengthsOfAttentionsGradientOnceThereAreMany) {
  random_.seed(11);
  repeat(5, [&] {
    attachment<LibraryLimits>().most_exact_shapes = 0;
    check_attention<float16>(true, between(41, 140));
    check_attention<bfloat16>(true, between(41, 140));
  });
  EXPECT_EQ(run(LibraryJob::attention), 20);
}

TEST_F(Libraries, LeaveAttentionsGradientUnfusedWhenDeterministic) {
  gpu_ = Cuda({.deterministic = true});
  check_attention<bfloat16>(true, 128);
  EXPECT_EQ(run(LibraryJob::attention), 1);
}

TEST_F(Libraries, Recur) {
  repeat(40, [&] {
    const kernels::Sequence sequence{static_cast<kernels::CellKind>(between(0, 3)), one_in(2), between(0, 5),
                                     between(one_in(9) ? 0 : 1, 4), between(1, 40)};
    check_recurrence<float>(sequence);
    check_recurrence<double>(sequence);
  });
  attachment<LibraryLimits>().most_streamed_bytes = 8 << 20;
  check_recurrence<float>({kernels::CellKind::lstm, false, 2, 2, 300});  // more columns than a block has threads
  check_recurrence<float>({kernels::CellKind::gru, true, 2, 2, 300});
}

TEST_F(Libraries, NeitherWaitNorAllocateOnceWarm) {
  const char* cache = std::getenv("WEFT_CUDA_CACHE");
  if (cache != nullptr && *cache == '0') GTEST_SKIP() << "with no cache, all scratch memory is allocated";
  for (int round = 0; round < 3; ++round) {
    captures_ = round == 2;
    random_.seed(6);
    repeat(4, [&] {
      attachment<LibraryLimits>().most_plans = LibraryLimits{}.most_plans;
      check_product<bfloat16>();
      check_convolution<float>();
      check_attention<bfloat16>(true);
      check_attention<float>(false);
      check_recurrence<float>({kernels::CellKind::gru, false, 3, 2, 8});
    });
  }
}

TEST_F(Libraries, AreDoneWithoutWhereTheyDecline) {
  if (!std::string_view(gpu_.name()).starts_with("simulated")) GTEST_SKIP() << "only the stand-ins decline on demand";
  simulator::libraries_decline = true;
  random_.seed(5);  // for shapes that have no plan yet
  repeat(8, [&] {
    check_product<float>();
    check_convolution<float>();
    check_convolution<bfloat16>();
    check_attention<float16>(true);
  });
  for (const LibraryJob job : {LibraryJob::product, LibraryJob::convolution, LibraryJob::attention}) {
    EXPECT_GT(declined(job), 0);
  }
}

}  // namespace
