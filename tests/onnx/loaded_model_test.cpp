// A loaded model is a built model like any other.
#include <sstream>
#include <thread>
#include <weft/weft.hpp>

#include "io/status.hpp"
#include "onnx/writing.hpp"
#include "support.hpp"
#include "temporary_folder.hpp"

namespace weft { namespace {

using test::values;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Images = Tensor<Shape<dyn, 1, 3, 3>>;

class LoadedModel : public testing::Test {
 protected:
  static Tensor<Shape<dyn, 2>> scores(const auto& model, const Images& images) {
    return as_tensor<float>(model(images)[0]);
  }

  Cpu dev{{.seed = 1}};
  std::string file = test::onnx::small_network();
  io::OnnxModel<> net = io::load_onnx(dev, test::onnx::as_source(file)).value();
  Images x = randn(dev, {5, 1, 3, 3});
  test::TemporaryFolder folder;
};

TEST_F(LoadedModel, HasTheFilesWeightsAsParameters) {
  std::vector<std::string> keys;
  nn::for_each_parameter(net, [&](std::string_view key, const auto&) { keys.emplace_back(key); });
  EXPECT_THAT(keys, testing::UnorderedElementsAre("filter", "scale", "shift", "head"));
  EXPECT_EQ(nn::parameter_count(net), 16);
  EXPECT_THAT(values(scores(net, ones(dev, {1, 1, 3, 3}))), test::near({6.75, 4.5}, 1e-4));
  std::ostringstream text;
  text << net;
  EXPECT_THAT(text.str(), HasSubstr("OnnxModel"));
}

TEST_F(LoadedModel, ShowsWhatAWrongCallShouldHaveBeen) {
  ASSERT_EQ(net.inputs().size(), 1);
  EXPECT_EQ(to_string(net.inputs()[0]), "image: float32 [?, 1, 3, 3]");
  EXPECT_FAILS("is float32 [2, 3]. The model takes image: float32 [?, 1, 3, 3]", net(zeros(dev, {2, 3})));
  EXPECT_FAILS("is float64", net(cast<double>(x)));
  EXPECT_FAILS("there is no input \"picture\"", net({{"picture", x}}));
  EXPECT_FAILS("\"image\" is missing", net());
  EXPECT_FAILS("there are 2 inputs", net(x, x));
  EXPECT_FAILS("The model gives \"scores\"", net(x)["logits"]);
  EXPECT_FAILS("unset", io::OnnxModel<>()(x));
}

TEST_F(LoadedModel, GivesAnInnerValue) {
  const auto trunk = io::load_onnx(dev, test::onnx::as_source(file), {.outputs = {"features"}}).value();
  EXPECT_EQ(nn::parameter_count(trunk), 12);
  EXPECT_THAT(values(scores(trunk, ones(dev, {1, 1, 3, 3}))), test::near({4.5, 4.5}, 1e-4));
  EXPECT_REFUSED("\"feature\"", io::load_onnx(dev, test::onnx::as_source(file), {.outputs = {"feature"}}).status());
}

TEST_F(LoadedModel, SwitchesDropoutAndBatchNorm) {
  const auto before = values(scores(net, x));
  net.train();
  EXPECT_NE(values(scores(net, x)), values(scores(net, x)));
  net.eval();
  EXPECT_EQ(values(scores(net, x)), values(scores(net, x)));
  EXPECT_NE(values(scores(net, x)), before) << "the running statistics have moved";
}

TEST_F(LoadedModel, ReplaysWithTheWeightsOfTheMoment) {
  optim::SGD optimizer(net, {.lr = 0.01});
  for (int round = 0; round < 3; ++round) {
    const auto plain = values(scores(clone(net), x));
    std::vector<Tensor<Shape<dyn, 2>>> kept;
    for (int call = 0; call < 4; ++call) kept.push_back(scores(net, x));
    scores(net, x + 1);
    for (const auto& each : kept) EXPECT_THAT(values(each), test::near(plain));
    Tape tape;
    optimizer.step(tape.backward(sum(square(scores(net, x)))));
    EXPECT_NE(values(scores(net, x)), plain);
  }
}

TEST_F(LoadedModel, ReplaysWithAWeightThatWasReplaced) {
  for (int call = 0; call < 4; ++call) scores(net, x);
  nn::for_each_parameter(net, [](std::string_view key, auto& weight) {
    if (key == "head") weight = zeros_like(weight);
  });
  EXPECT_THAT(values(scores(net, x)), testing::Each(0));
}

TEST_F(LoadedModel, ArithmeticOnShapesIsNoObstacleToAPlan) {
  using namespace test::onnx;
  const std::string flattening = model(
      input("x", {-1, 1, 3, 3}) + stored(wholes("zero", {1}, {0})) + stored(wholes("rest", {1}, {-1})) +
      node("Shape", {"x"}, {"shape"}) + node("Gather", {"shape", "zero"}, {"rows"}) +
      node("Concat", {"rows", "rest"}, {"flat"}, whole("axis", 0)) + node("Reshape", {"x", "flat"}, {"lines"}) +
      node("Cast", {"rows"}, {"count"}, whole("to", float32)) + node("Div", {"lines", "count"}, {"y"}) + output("y"));
  const auto loaded = io::load_onnx(dev, as_source(flattening)).value();
  auto step = capture_unchanging([&](const Images& images) { return as_tensor<float>(loaded(images)[0]); });
  for (int call = 0; call < 5; ++call) EXPECT_THAT(values(step(x + call)), test::near(values((x + call) / 5)));
}

TEST_F(LoadedModel, ServesManyThreads) {
  std::vector<std::vector<double>> expected;
  for (Index rows = 1; rows <= 3; ++rows) expected.push_back(values(scores(clone(net), narrow(x, 0, 0, rows))));
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int call = thread; call < 100; ++call) {
        EXPECT_THAT(values(scores(net, narrow(x, 0, 0, 1 + call % 3))), test::near(expected[call % 3]));
      }
    });
  }
}

TEST_F(LoadedModel, TrainsBesideANewHeadWhileFrozen) {
  const auto before = values(scores(net, x));
  nn::freeze(net);
  auto head = build(dev, nn::Linear<2, 1>{});
  optim::Adam optimizer(head, {.lr = 0.05});
  const Tensor<Shape<dyn, 1>> target = narrow(scores(net, x), 1, 0, 1);
  auto step = capture([&] {
    Tape tape;
    auto loss = mse_loss(head(scores(net, x)), target);
    optimizer.step(tape.backward(loss));
    return loss;
  });
  const float first = step().item();
  for (int count = 0; count < 200; ++count) step();
  EXPECT_LT(step().item(), first / 100);
  EXPECT_EQ(values(scores(net, x)), before);
}

TEST_F(LoadedModel, FitsAndResumes) {
  const Tensor<Shape<dyn, 2>> target = randn(dev, {5, 2});
  const auto loss = [&](const auto& model) { return mse_loss(scores(model, x), target).item(); };
  const float first = loss(net);
  optim::Adam optimizer(net, {.lr = 0.05});
  datasets::DataLoader loader(dev, datasets::from_tensors(x, target), {.batch_size = 5});
  const auto objective = [&](const Images& images, const auto& wanted) {
    return mse_loss(scores(net, images), wanted);
  };
  training::fit(net, optimizer, loader, objective, {.epochs = 100, .progress = false}).value();
  net.eval();
  EXPECT_LT(loss(net), first / 2);

  io::save_checkpoint(folder / "state", io::named("model", net), io::named("optimizer", optimizer)).check();
  auto resumed = io::load_onnx(dev, test::onnx::as_source(file)).value();
  optim::Adam other(resumed, {});
  io::load_checkpoint(folder / "state", io::named("model", resumed), io::named("optimizer", other)).check();
  EXPECT_EQ(loss(resumed), loss(net));

  io::save_onnx(folder / "tuned.onnx", net).check();
  EXPECT_EQ(loss(io::load_onnx(dev, folder / "tuned.onnx").value()), loss(net));
}

TEST_F(LoadedModel, MovesAndChangesType) {
  const Cpu other;
  EXPECT_EQ(values(scores(to(other, net), to(other, x))), values(scores(net, x)));
  EXPECT_THAT(values(scores(cast<double>(net), x)), test::near(values(scores(net, x))));
}

TEST_F(LoadedModel, PreparesOnlyWhatReadsNoValue) {
  const auto branch = io::load_onnx(dev, test::onnx::as_source(test::onnx::branching())).value();
  EXPECT_FAILS("(If)", prepare([&](const auto& list) { return as_tensor<float>(branch(list)[0]); }, ones(dev, {2})));
}

TEST_F(LoadedModel, JoinsThePiecesOfALayer) {
  using namespace test::onnx;
  const auto number = [](const char* name, float value) { return stored(reals(name, {}, {value})); };
  const std::string block = model(
      input("x", {-1, 4, 4}) + number("two", 2) + number("eps", 1e-5F) + number("root", 1.4142135F) + number("one", 1) +
          number("half", 0.5F) + node("ReduceMean", {"x"}, {"mean"}, list("axes", {-1})) +
          node("Sub", {"x", "mean"}, {"centered"}) + node("Pow", {"centered", "two"}, {"squares"}) +
          node("ReduceMean", {"squares"}, {"variance"}, list("axes", {-1})) +
          node("Add", {"variance", "eps"}, {"padded"}) + node("Sqrt", {"padded"}, {"deviation"}) +
          node("Div", {"centered", "deviation"}, {"n"}) + node("Div", {"n", "root"}, {"scaled"}) +
          node("Erf", {"scaled"}, {"erf"}) + node("Add", {"erf", "one"}, {"raised"}) +
          node("Mul", {"n", "raised"}, {"doubled"}) + node("Mul", {"doubled", "half"}, {"g"}) +
          node("Transpose", {"g"}, {"keys"}, list("perm", {0, 2, 1})) + node("MatMul", {"g", "keys"}, {"products"}) +
          node("Div", {"products", "two"}, {"logits"}) + node("Softmax", {"logits"}, {"weights"}, whole("axis", 2)) +
          node("MatMul", {"weights", "g"}, {"y"}) + output("y"),
      11);
  const auto layer = io::load_onnx(dev, as_source(block)).value();
  const auto tokens = randn(dev, {2, 4, 4});
  const auto g = gelu(layer_norm(tokens, {4}));
  EXPECT_THAT(values(as_tensor<float>(layer(tokens)[0])),
              test::near(values(matmul(softmax(matmul(g, transpose(g, 1, 2)) / 2, -1), g))));
  Profiler profiler;
  layer(tokens);
  profiler.stop();
  std::string ran;
  for (const ProfileRow& row : profiler.rows()) ran += row.name + " ";
  EXPECT_THAT(ran, testing::AllOf(HasSubstr("norm"), HasSubstr("gelu"), HasSubstr("attention"), Not(HasSubstr("erf")),
                                  Not(HasSubstr("softmax"))));
}

}}  // namespace weft
