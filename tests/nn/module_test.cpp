#include <any>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <variant>

#include "support.hpp"
#include "temporary_folder.hpp"
#include "weft/weft.hpp"

namespace {

using namespace weft;
using namespace weft::test;
using testing::ElementsAre;

struct Tied {
  nn::Linear<3, 3> first;
  nn::Linear<3, 3> second{{.bias = false}};
  nn::Buffer<Shape<>, std::int64_t> count{nn::init::constant(7)};
  nn::Buffer<Shape<2>, nn::AtLeastFloat> average{nn::init::normal()};
  WEFT_MODULE(Tied, first, second, count, average);

  static void initialize(auto& self) { nn::tie(self.second.weight, self.first.weight); }
  static auto forward(auto& self, const auto& x) { return self.second(self.first(x)); }
};

struct Lists {
  std::vector<nn::Linear<>> grown{nn::Linear(2, 2)};
  nn::Linear<2, 2> pair[2];
  std::optional<nn::Linear<2, 2>> maybe;
  std::array<nn::Param<Shape<2>>, 1> gains{nn::init::ones()};
  std::vector<int> plain{4};
  WEFT_MODULE(Lists, grown, pair, maybe, gains, plain);

  struct CallOptions {
    double scale = 1;
  };

  static auto forward(auto& self, const auto& x, const CallOptions& options) {
    return x * self.gains[0] * options.scale * self.plain[0];
  }
};

std::vector<std::string> keys(const auto& model) {
  std::vector<std::string> all;
  nn::for_each_parameter(model, [&](std::string_view key, const auto&) { all.emplace_back(key); });
  return all;
}

static_assert(!std::is_copy_constructible_v<Built<Tied>> && std::is_nothrow_move_constructible_v<Built<Tied>>);
static_assert(std::is_same_v<decltype(Built<Tied, float16>::average), Tensor<Shape<2>, float>>);
static_assert(std::is_same_v<decltype(Built<Tied, double>::average), Tensor<Shape<2>, double>>);

TEST(Module, NamesItsFieldsAsPyTorchDoes) {
  const auto nested = build(nn::Sequential{nn::Sequential{nn::Sequential{nn::Dropout{}, nn::Linear(2, 2)}}});
  EXPECT_THAT(keys(nested), ElementsAre("0.0.1.weight", "0.0.1.bias"));
  EXPECT_THAT(keys(build(Lists{})), ElementsAre("grown.0.weight", "grown.0.bias", "pair.0.weight", "pair.0.bias",
                                                "pair.1.weight", "pair.1.bias", "gains.0"));
  EXPECT_THAT(keys(build(Tied{})), ElementsAre("first.weight", "first.bias"));
}

TEST(Module, TakesCallOptionsAndCopiesPlainValues) {
  const auto model = build(Lists{});
  const Lists::CallOptions twice{2};
  EXPECT_THAT(values(model(ones({2}))), ElementsAre(4, 4));
  EXPECT_THAT(values(model(ones({2}), {.scale = 3})), ElementsAre(12, 12));
  EXPECT_THAT(values(model(ones({2}), twice)), ElementsAre(8, 8));
}

TEST(Module, PassesItsModeDown) {
  auto model = build(nn::Sequential{nn::Residual{nn::Dropout(1)}, [](const auto& x) { return x * 3; }, nn::Identity{}});
  EXPECT_EQ(model(ones({1})).item(), 3);
  model.eval();
  EXPECT_FALSE(nn::get<0>(model).body.training());
  EXPECT_EQ(clone(model)(ones({1})).item(), 6);
}

TEST(Module, RepeatsABlockWithParametersOfItsOwn) {
  const auto model = build<double>(nn::Repeated(nn::Residual{nn::Linear(2, 2)}, 3));
  EXPECT_EQ(nn::parameter_count(model), 18);
  EXPECT_NE(values(model.layers[0].body.weight), values(model.layers[1].body.weight));
  const auto x = randn<double>({3, 2});
  EXPECT_GRADIENTS(2, [&] { return model(x); }, model, x);
  EXPECT_FAILS("build: [2, -1]: an extent is negative", build(nn::Linear(-1, 2)));
}

TEST(Module, ATiedWeightIsOneParameterWithOneGradientAndOneUpdate) {
  const auto original = build<double>(Tied{});
  const auto model = clone(original);
  const auto x = randn<double>({2, 3});
  EXPECT_EQ(nn::parameter_count(model), 12);
  EXPECT_EQ(model.first.weight.data(), model.second.weight.data());
  EXPECT_GRADIENTS(1, [&] { return model(x); }, model);
  optim::SGD optimizer(model, {.lr = 0.5});
  Tape tape;
  const Gradients gradients = tape.backward(sum(model(x)));
  optimizer.step(gradients);
  EXPECT_THAT(values(model.second.weight),
              near(values(original.first.weight - 0.5 * gradients[model.first.weight]), 1e-12));
}

TEST(Module, CopiesKeepFrozenFlagsAndPinnedTypes) {
  const auto model = build(Tied{});
  nn::freeze(model.first.bias);
  const Cpu other;
  const auto moved = to(other, cast<double>(model));
  EXPECT_TRUE(moved.second.weight.device() == other);
  EXPECT_EQ(values(moved.second.weight), values(model.first.weight));
  EXPECT_EQ(moved.count.item(), 7);
  EXPECT_FALSE(nn::is_trainable(moved.first.bias));
  Tape tape;
  EXPECT_EQ(tape.backward(sum(moved(ones<double>(other, {3})))).size(), 1);
}

TEST(Module, StateChangesInPlaceAndTouchesATiedWeightOnce) {
  auto model = build(Tied{});
  const auto other = build(Tied{});
  const auto before = clone(model);
  const float* place = model.first.weight.data();
  assign(other.count, 9);
  nn::lerp_state(model, other, 0.25);
  EXPECT_THAT(values(model.second.weight), near(values(0.75 * before.first.weight + 0.25 * other.first.weight)));
  EXPECT_THAT(values(model.average), near(values(0.75 * before.average + 0.25 * other.average)));
  EXPECT_EQ(model.count.item(), 9);
  nn::copy_state(model, cast<double>(other));
  EXPECT_EQ(values(model.average), values(other.average));
  nn::reset_parameters(model);
  EXPECT_NE(values(model.first.weight), values(other.first.weight));
  EXPECT_EQ(model.count.item(), 7);
  EXPECT_EQ(model.second.weight.data(), place);
}

TEST(Module, ResetDrawsWhatBuildDraws) {
  const Cpu dev({.seed = 8});
  auto model = build(dev, Tied{});
  const auto first = clone(model);
  assign(model.first.weight, 0);
  dev.manual_seed(8);
  nn::reset_parameters(model);
  EXPECT_EQ(values(model.first.weight), values(first.first.weight));
  EXPECT_EQ(values(model.first.bias), values(first.first.bias));
}

TEST(Module, TwoModelsThatDifferAreRefusedBeforeAnyChange) {
  const auto model = build(nn::Sequential{nn::Linear(2, 2), nn::Linear(2, 2)});
  const auto before = values(nn::get<0>(model).weight);
  EXPECT_FAILS("copy_state: the two models differ at \"1.weight\"",
               nn::copy_state(model, build(nn::Sequential{nn::Linear(2, 2), nn::Linear(2, 3)})));
  EXPECT_FAILS("differ at \"1.bias\"",
               nn::copy_state(model, build(nn::Sequential{nn::Linear(2, 2), nn::Linear(2, 2, {.bias = false})})));
  EXPECT_EQ(values(nn::get<0>(model).weight), before);
}

TEST(Module, PrintsItsTreeWithParameterCounts) {
  const auto model = build(nn::Sequential{Tied{}, nn::Flatten{}});
  nn::freeze(nn::get<0>(model).first.bias);
  EXPECT_EQ(to_string(model),
            "Sequential, 12 parameters\n"
            "  0: Tied, 12 parameters\n"
            "    0.first: Linear, 12 parameters\n"
            "      0.first.weight: [3, 3]\n"
            "      0.first.bias: [3] frozen\n"
            "    0.second: Linear, 9 parameters\n"
            "      0.second.weight: [3, 3] tied\n"
            "    0.count: [] buffer\n"
            "    0.average: [2] buffer\n"
            "  1: Flatten");
}

struct Heads {
  enum class Task { first, second = 12 };

  struct Settings {
    int gain = 1;
    std::optional<double> shift;
  };

  std::vector<std::variant<nn::Linear<>, nn::Dropout>> body{nn::Linear(2, 2), nn::Dropout(1)};
  std::map<std::string, nn::Linear<>, std::less<>> named{{"value", nn::Linear(2, 1)}, {"policy", nn::Linear(2, 3)}};
  std::unordered_map<Task, std::variant<std::monostate, nn::Param<Shape<1>>>> numbered{
      {Task::first, nn::Param<Shape<1>>{}}, {Task::second, nn::Param<Shape<1>>{}}, {Task{3}, {}}};
  std::map<int, Settings> plain{{1, Settings{2, {}}}};
  WEFT_MODULE(Heads, body, named, numbered, plain);

  static Floats forward(auto& self, Floats x, const char* name) {
    for (const auto& layer : self.body) x = std::visit([&](const auto& each) -> Floats { return each(x); }, layer);
    return self.named.at(name)(x) * self.plain.at(1).gain;
  }
};

TEST(Module, BuildsMapsAndVariants) {
  auto model = build(Heads{});
  EXPECT_THAT(keys(model), ElementsAre("body.0.weight", "body.0.bias", "named.policy.weight", "named.policy.bias",
                                       "named.value.weight", "named.value.bias", "numbered.0", "numbered.12"));
  EXPECT_THAT(to_string(cast<double>(model)), testing::HasSubstr("\n  named.value: Linear, 3 parameters\n"));
  EXPECT_EQ(values(model(ones({2}), "value")), values(2 * model.named.at("value").bias));
  model.eval();
  EXPECT_FALSE(std::get<1>(model.body[1]).training());
  const auto y = values(model(ones({2}), "policy"));
  EXPECT_EQ(values(clone(model)(ones({2}), "policy")), y);

  const TemporaryFolder folder;
  auto other = build(Heads{});
  other.eval();
  io::save(folder / "heads.safetensors", model).check();
  io::load(folder / "heads.safetensors", other).check();
  EXPECT_EQ(values(other(ones({2}), "policy")), y);

  EXPECT_EQ(nn::parameter_count(std::tie(model.body, model.numbered)), 8);
  nn::freeze(model.named);
  optim::SGD optimizer(model.body, {.lr = 0.5});
  Tape tape;
  const Gradients gradients = tape.backward(sum(model(ones({2}), "value")));
  EXPECT_EQ(gradients.size(), 2);
  optimizer.step(gradients);
  EXPECT_NE(values(model(ones({2}), "policy")), y);
}

TEST(Module, RefusesMapsAndVariantsThatDoNotFit) {
  const auto model = build(Heads{});
  Heads other;
  other.body[1] = nn::Linear(2, 2);
  EXPECT_FAILS("differ at \"body.1\"", nn::copy_state(model, build(other)));
  other = {};
  other.named.erase("value");
  other.named.emplace("worth", nn::Linear(2, 1));
  EXPECT_FAILS("differ at \"named.value\"", nn::copy_state(model, build(other)));
  other.named.emplace("a.b", nn::Linear(2, 1));
  EXPECT_FAILS("\"a.b\" has a dot", build(other));
}

template <class X>
struct Behind {
  std::string name;
  Extents sizes;
  int numbers[3];
  std::optional<int> count;
  X last;
  float after;
};

struct Tree {
  std::vector<Tree> children;
  Tree* parent;
};

struct Derived : Behind<nn::ReLU> {};
struct Gain : nn::Param<Shape<2>> {};

template <class... X>
constexpr int hiders = (detail::hides_description<X>() + ...);

template <class X>
constexpr int hiders_around =
    hiders<std::pair<int, X>, std::tuple<X>, std::unique_ptr<X[]>, std::shared_ptr<const X>, const X*, std::deque<X>,
           std::multimap<int, X>, std::map<double, X>, Behind<X>, Behind<std::optional<X>>, Behind<X[2]>,
           std::array<Behind<std::vector<std::pair<X, int>>>, 2>>;

static_assert(hiders_around<nn::Linear<>> == 12 && hiders_around<nn::Param<Shape<2>>> == 12);
static_assert(hiders_around<nn::ReLU> == 12 && hiders_around<nn::Dropout> == 12 && hiders<Derived, Gain> == 2);
static_assert(hiders<Behind<Behind<nn::Dropout>>> == 1 && hiders<Behind<Behind<int>>> == 0);
static_assert(hiders_around<double> == 0 && hiders_around<Tree> == 0 && hiders_around<Floats> == 0);
static_assert(hiders<Behind<std::any>, Behind<std::function<void(nn::ReLU)>>, std::shared_ptr<Built<Tied>>,
                     std::shared_ptr<struct Incomplete>, Behind<char[500]>, void (*)(nn::ReLU)> == 0);

struct Doubled : nn::Linear<2, 2> {
  static void initialize(auto& self) { assign(self.bias, 3); }
  static auto forward(auto& self, const auto& x) { return 2 * Linear::forward(self, x); }
};

TEST(Module, ThatInheritsItsFieldsRunsItsOwnMethods) {
  const Cpu dev;
  const auto model = clone(build(dev, nn::Sequential<Doubled>{}));
  EXPECT_THAT(values(model(zeros<Shape<2>>(dev))), ElementsAre(6, 6));
}

#define EIGHT(row) row##0, row##1, row##2, row##3, row##4, row##5, row##6, row##7
#define SIXTY_FOUR EIGHT(a), EIGHT(b), EIGHT(c), EIGHT(d), EIGHT(e), EIGHT(f), EIGHT(g), EIGHT(h)

struct Widest {
  nn::Param<Shape<2>> SIXTY_FOUR;
  WEFT_MODULE(Widest, SIXTY_FOUR);
};

TEST(Module, TakesSixtyFourFields) { EXPECT_EQ(nn::parameter_count(build(Cpu(), Widest{})), 128); }

}  // namespace
