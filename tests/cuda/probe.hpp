// Runs one generic program on the CPU and on a GPU from one seed, and compares all that it keeps.
#pragma once

#include <cmath>
#include <random>
#include <sstream>

#include "support.hpp"
#include "weft/weft.hpp"

namespace weft::test {

struct Kept {
  std::string label;
  std::vector<double> values;
  double tolerance;  // as a share of the value, plus as much of the tensor's root mean square
};

template <class T>
inline constexpr double tolerance_of = std::is_same_v<T, bfloat16>  ? 1.0 / 64
                                       : std::is_same_v<T, float16> ? 1.0 / 512
                                       : std::is_same_v<T, float>   ? 2e-5
                                       : std::is_same_v<T, double>  ? 1e-12
                                                                    : 0;

template <class T, class D>
class Probe {
 public:
  using Element = T;
  using X = Tensor<AnyShape, T, D>;

  D device{{.seed = 11}};
  std::vector<Kept> kept;

  Index pick(std::initializer_list<Index> choices) { return choices.begin()[chance_() % choices.size()]; }

  // Names what is kept from here on.
  template <class... Parts>
  void about(const Parts&... parts) {
    std::ostringstream text;
    (describe(text, parts), ...);
    label_ = text.str();
  }

  // Multiples of 1/32 from -4 to 4, which every floating-point type holds exactly. An integer has its numerator.
  X dense(const Extents& extents) {
    const auto whole = randint(device, -128, 128, extents);
    if constexpr (detail::is_floating<T>) return cast<T>(cast<float>(whole) / 32);
    return cast<T>(whole);
  }

  // The same, one element past an aligned address.
  X shifted(const Extents& extents) {
    const Index count = detail::product(extents);
    return reshape(narrow(dense({count + 1}), 0, 1, count), extents);
  }

  X transposed(const Extents& extents, Index a, Index b) {
    Extents swapped = extents;
    std::swap(swapped[a], swapped[b]);
    return transpose(dense(swapped), a, b);
  }

  X channels_last(const Extents& extents) {
    Extents axes{0, extents.size() - 1};
    for (int axis = 1; axis + 1 < extents.size(); ++axis) axes.push_back(axis);
    return permute(dense(detail::joined(detail::without(extents, 1), extents[1])), axes);
  }

  X in_any_layout(const Extents& extents) {
    switch (pick({0, 0, 0, 1, 2, 3})) {
      case 0: return dense(extents);
      case 1: return shifted(extents);
      case 2: return transposed(extents, 0, extents.size() - 1);
      default:
        return narrow(dense(detail::replaced(extents, extents.size() - 1, extents.back() + 8)), -1, 8, extents.back());
    }
  }

  template <class S, class U>
  void keep(const Tensor<S, U, D>& x, double tolerance = tolerance_of<U>) {
    kept.push_back({label_, values(x), tolerance});
  }

  // Keeps the result, and the gradients of its product with random numbers.
  template <class Function, class... Inputs>
  void differentiate(Function function, const Inputs&... inputs) {
    Tape tape;
    (tape.watch(inputs), ...);
    finish(tape, function(inputs...), {inputs...});
  }

 private:
  void finish(Tape& tape, const X& y, std::initializer_list<X> inputs) {
    keep(y);
    const Gradients gradients = tape.backward(sum(y * dense(y.shape())));
    for (const X& input : inputs) keep(gradients[input]);
  }

  static void describe(std::ostream& text, const Extents& extents) {
    for (const Index extent : extents) text << extent << ' ';
    text << "| ";
  }
  static void describe(std::ostream& text, const char* words) { text << words << ' '; }

  std::mt19937 chance_{5};
  std::string label_;
};

inline void expect_alike(const std::vector<Kept>& got, const std::vector<Kept>& wanted) {
  ASSERT_EQ(got.size(), wanted.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    const auto& [label, expected, tolerance] = wanted[i];
    ASSERT_EQ(got[i].values.size(), expected.size()) << label;
    double squares = 0;
    for (const double value : expected) squares += std::isfinite(value) ? value * value : 0;
    const double typical = std::sqrt(squares / static_cast<double>(expected.size()));
    for (std::size_t at = 0; at < expected.size(); ++at) {
      const double a = got[i].values[at];
      const double b = expected[at];
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      if (std::isfinite(b) && std::abs(a - b) <= tolerance * (std::abs(b) + typical)) continue;
      ADD_FAILURE() << label << "tensor " << i << ", element " << at << ": " << a << " on the GPU, and " << b;
      break;
    }
  }
}

template <class... T, class Program>
void expect_as_on_cpu(Program program) {
  const auto compare = [&]<class U>(U /*type*/) {
    SCOPED_TRACE(detail::dtype_name<U>());
    Probe<U, Cpu> cpu;
    Probe<U, Cuda> gpu;
    program(cpu);
    program(gpu);
    expect_alike(gpu.kept, cpu.kept);
  };
  (compare(T{}), ...);
}

}  // namespace weft::test
