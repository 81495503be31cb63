// Under `using namespace weft`, a program's own global names must not become ambiguous.
#pragma GCC diagnostic ignored "-Wshadow"  // parameters everywhere have the names of the globals below

#include <gtest/gtest.h>

#include <cstdlib>
#include <weft/weft.hpp>

using namespace weft;

// NOLINTBEGIN(readability-identifier-naming)
struct half {
  int bits;
};
// NOLINTEND(readability-identifier-naming)

namespace data {
constexpr int rows = 2;
}

namespace dist {
constexpr int rank = 3;
}

int train() { return data::rows + dist::rank; }

// A variable or a type is ambiguous with any name of Weft's, where a function would only overload it.
constexpr int batch = 1, config = 1, device = 1, epoch = 1, eval = 1, fit = 1, grad = 1, init = 1, input = 1, label = 1,
              load = 1, loss = 1, model = 1, optimizer = 1, output = 1, rank = 1, save = 1, seed = 1, shape = 1,
              size = 1, state = 1, step = 1, test = 1, weight = 1;

struct Buffer {};
struct Config {};
struct Dataset {};
struct Device {};
struct Image {};
struct Layer {};
struct Mode {};
struct Model {};
struct Module {};
struct Node {};
struct Options {};
struct State {};

namespace {

template <class... Types>
constexpr bool are_empty = (std::is_empty_v<Types> && ...);

TEST(OwnNames, StayTheProgramsOwn) {
  EXPECT_EQ(half{train()}.bits, 5);
  EXPECT_EQ(batch + config + device + epoch + eval + fit + grad + init + input + label + load + loss + model +
                optimizer + output + rank + save + seed + shape + size + state + step + test + weight,
            24);
  static_assert(are_empty<Buffer, Config, Dataset, Device, Image, Layer, Mode, Model, Module, Node, Options, State>);
}

TEST(OwnNames, TheCLibrarysFunctionsAreStillFound) {
  static_assert(std::is_same_v<decltype(rand()), int>);
  EXPECT_EQ(abs(-2) + div(7, 2).rem, 3);
}

}  // namespace
