// The scalar kernels against plain loops, on random shapes and layouts. The values are small whole numbers, so the
// order of a sum does not matter and the results must be equal.
#include "expect.hpp"

using namespace weft;

namespace {

using Floats = Tensor<AnyShape>;

alignas(8) std::byte memory[3 << 20];

Index pick(Index low, Index high) {
  static std::uint32_t state = 1;
  state = state * 1664525 + 1013904223;
  return low + static_cast<Index>(state >> 8) % (high - low + 1);
}

float& at(const Floats& x, const Extents& place) {
  Index offset = 0;
  for (int axis = 0; axis < x.rank(); ++axis) offset += place[axis] * x.strides()[axis];
  return const_cast<float*>(x.data())[offset];
}

void for_each_place(const Extents& extents, const auto& body) {
  Extents place = detail::repeated(extents.size(), 0);
  for (Index left = detail::product(extents); left > 0; --left) {
    body(place);
    for (int axis = extents.size() - 1; axis >= 0 && ++place[axis] == extents[axis]; --axis) place[axis] = 0;
  }
}

// Row-major, with two axes swapped, or with gaps.
Floats random_values(Extents extents) {
  const Index layout = pick(0, 2);
  const Index axis = pick(0, extents.size() - 1);
  Extents stored = extents;
  if (layout == 1) std::swap(stored[axis], stored[extents.size() - 1]);
  if (layout == 2) stored[axis] += 2;
  Floats x = empty(stored);
  for_each_place(stored, [&](const Extents& place) { at(x, place) = static_cast<float>(pick(-3, 3)); });
  return layout == 1 ? Floats(transpose(x, axis, -1)) : Floats(narrow(x, axis, layout / 2, extents[axis]));
}

bool same(const Floats& a, const Floats& b) {
  const auto agree = [](float x, float y) { return x == y || (__builtin_isnan(x) && __builtin_isnan(y)); };
  bool equal = a.valid() && b.valid() && a.shape() == b.shape();
  if (equal)
    for_each_place(a.shape(), [&](const Extents& place) { equal = equal && agree(at(a, place), at(b, place)); });
  return equal;
}

// Now and then, makes one element infinite.
void spoil(const Floats& x) {
  if (pick(0, 5) != 0) return;
  Extents place;
  for (const Index extent : x.shape()) place.push_back(pick(0, extent - 1));
  at(x, place) = detail::infinity<float>;
}

void check_product() {
  const auto extent = [] { return pick(0, 3) == 0 ? pick(30, 70) : pick(0, 9); };
  const Index batch = pick(1, 2), m = extent(), n = extent(), k = pick(0, 7) == 0 ? pick(120, 140) : extent();
  const Floats a = random_values({batch, m, k}), b = random_values({batch, k, n}), bias = random_values(n);
  const Floats product = zeros({batch, m, n});
  for_each_place(product.shape(), [&](const Extents& p) {
    const float* left = &at(a, {p[0], p[1], 0});
    const float* right = &at(b, {p[0], 0, p[2]});
    float sum = 0;
    for (Index d = 0; d < k; ++d) sum += left[d * a.strides()[2]] * right[d * b.strides()[1]];
    at(product, p) = sum;
  });
  expect(same(matmul(a, b), product), "matmul");
  expect(same(cast<float>(matmul(cast<int>(a), cast<int>(b))), product), "matmul of integers");
  expect(same(linear(select(a, 0, 0), transpose(select(b, 0, 0), 0, 1), bias), select(product, 0, 0) + bias), "linear");
}

void check_convolution() {
  const Index groups = pick(0, 2) == 0 ? pick(2, 3) : 1, ins = pick(1, 5), outs = pick(1, 7), batch = pick(1, 2);
  Extents x_shape{batch, groups * ins}, w_shape{groups * outs, ins}, stride, padding, dilation, rest;
  const Index rank = pick(1, 3);
  for (int axis = 0; axis < 3; ++axis) {
    const bool used = axis >= 3 - rank;
    w_shape.push_back(used ? pick(1, rank == 3 ? 2 : 4) : 1);
    stride.push_back(used && pick(0, 1) == 0 ? pick(2, 4) : 1);
    dilation.push_back(used && pick(0, 2) == 0 ? pick(2, 3) : 1);
    padding.push_back(used ? pick(0, 4 - rank) : 0);
    const Index reach = (w_shape.back() - 1) * dilation.back() + 1 - 2 * padding.back();
    x_shape.push_back(used ? detail::larger<Index>(reach, 1) + pick(0, rank == 1 ? 80 : 12 / rank - 1) : 1);
    rest.push_back((x_shape.back() - reach) % stride.back());
  }
  const Floats x = random_values(x_shape), w = random_values(w_shape), bias = random_values(groups * outs);
  spoil(x);
  spoil(w);
  Tape tape;
  tape.watch(x, w, bias);
  const Floats y = conv3d(x, w, bias, {stride, padding, dilation, groups});
  const Floats dy = random_values(y.shape());
  spoil(dy);
  const Gradients gradients = tape.backward(y, dy);

  const Floats wanted = zeros(y.shape()), dx = zeros(x_shape), dw = zeros(w_shape), db = zeros(bias.shape());
  for_each_place(y.shape(), [&](const Extents& out) {
    const float slope = at(dy, out);
    float sum = at(bias, out[1]);
    at(db, out[1]) += slope;
    for_each_place(detail::replaced(w_shape, 0, 1), [&](Extents tap) {
      Extents in = out;
      in[1] = out[1] / outs * ins + tap[1];
      for (int i = 2; i < 5; ++i) {
        in[i] = out[i] * stride[i - 2] - padding[i - 2] + tap[i] * dilation[i - 2];
        if (in[i] < 0 || in[i] >= x_shape[i]) return;
      }
      tap[0] = out[1];
      sum += at(x, in) * at(w, tap);
      at(dx, in) += slope * at(w, tap);
      at(dw, tap) += slope * at(x, in);
    });
    at(wanted, out) = sum;
  });
  expect(same(y, wanted), "convolution");
  expect(same(gradients[x], dx), "a convolution's input gradient");
  expect(same(gradients[w], dw), "a convolution's weight gradient");
  expect(same(gradients[bias], db), "a convolution's bias gradient");
  const Floats shift = random_values(groups * ins);
  expect(same(conv_transpose3d(dy, w, shift, {stride, padding, rest, groups, dilation}),
              dx + reshape(shift, {-1, 1, 1, 1})),
         "a transposed convolution");
}

// Attention and the recurrent step reach the tile by another way than `matmul` does.
void check_sequences() {
  const auto agree = [](const Floats& x, const Floats& got, const Floats& wanted, Tape& tape) {
    const Floats seed = randn(got.shape());
    const Floats slope = tape.gradients(sum(got * seed))[x], wanted_slope = tape.backward(sum(wanted * seed))[x];
    return allclose(got, wanted, {.atol = 1e-4}) && allclose(slope, wanted_slope, {.atol = 1e-4});
  };
  const Index batch = pick(1, 6), width = pick(1, 21);
  const Floats x = randn({2, batch * 3, width});
  Tape attending;
  attending.watch(x);
  const Floats scores = matmul(x, transpose(x, 1, 2)) / __builtin_sqrtf(static_cast<float>(width));
  expect(agree(x, scaled_dot_product_attention(x, x, x), matmul(softmax(scores, -1), x), attending), "attention");

  const auto layer = build(nn::RNN(width, pick(1, 21)));
  const auto& weights = layer.all_weights[0];
  const Floats steps = narrow(x, 1, 0, batch);
  Tape recurring;
  recurring.watch(steps);
  const auto input = [&](Index t) { return linear(select(steps, 0, t), weights.weight_ih, weights.bias_ih); };
  const Floats state = tanh(input(1) + linear(tanh(input(0) + weights.bias_hh), weights.weight_hh, weights.bias_hh));
  expect(agree(steps, select(layer(steps).output, 0, 1), state, recurring), "a recurrent layer");
}

void check_elementwise() {
  const Extents extents{pick(0, 4), pick(1, 5), pick(1, 11)};
  const Index spread = pick(0, 2);
  const Floats a = random_values(extents), b = random_values(detail::replaced(extents, spread, 1));
  Tape tape;
  tape.watch(a);
  const Floats y = where(a > b, a * b, 2 - a);
  const Floats slope = tape.backward(sum(y))[a];
  const Floats wanted = zeros(extents), wanted_slope = zeros(extents);
  for_each_place(extents, [&](const Extents& place) {
    const float left = at(a, place), right = at(b, detail::replaced(place, spread, 0));
    at(wanted, place) = left > right ? left * right : 2 - left;
    at(wanted_slope, place) = left > right ? right : -1;
  });
  expect(same(y, wanted) && same(slope, wanted_slope), "elementwise ops");
  expect_ok(take_error());
  static_cast<void>(remainder(ones<int>({2}), 0));
  expect(take_error().code() == ErrorCode::invalid_argument, "an integer is not divided by 0");
}

}  // namespace

int main() {
  set_default_device(Cpu({.arena = memory}));
  for (int round = 0; round < 200 && failures == 0; ++round) {
    check_product();
    check_convolution();
    check_elementwise();
    if (round % 4 == 0) check_sequences();
  }
  return outcome();
}
