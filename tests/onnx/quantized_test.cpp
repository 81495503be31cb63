// Quantized files in their three forms, and the files that Weft quantizes itself.
#include <weft/weft.hpp>

#include "onnx/model_file.hpp"
#include "onnx/writing.hpp"
#include "support.hpp"
#include "temporary_folder.hpp"

namespace weft::test { namespace {

using namespace onnx;
using testing::HasSubstr;

constexpr int uint8 = 2, int8 = 3, int32 = 6;

std::string small(const std::string& name, int type, const Numbers& shape, const Numbers& numbers) {
  return stored(header(name, type, shape) + fields(5, numbers));
}
std::string scale(const std::string& name, const std::vector<float>& numbers) {
  return stored(reals(name, numbers.size() > 1 ? Numbers{std::ssize(numbers)} : Numbers{}, numbers));
}

double distance(const auto& got, const auto& want) { return (vector_norm(got - want) / vector_norm(want)).item(); }

struct Quantized : testing::Test {
  // The first output, and whether the integer kernels made it.
  std::pair<std::vector<double>, bool> run(const std::string& graph, const Floats& x) const {
    const auto loaded = io::load_onnx(dev, as_source(model(untyped_input("x") + graph + output("y")))).value();
    Profiler profiler(loaded);
    const auto y = values(as_tensor<float>(loaded(x)[0]));
    profiler.stop();
    for (int replay = 0; replay < 3; ++replay) EXPECT_EQ(values(as_tensor<float>(loaded(x)[0])), y);
    return {y, profiler.table().find("integer_convolution") != std::string::npos &&
                   profiler.table().find("matmul") == std::string::npos};
  }

  Cpu dev{{.seed = 1}};
  TemporaryFolder folder;
};

TEST_F(Quantized, EachFormOfALayerGivesTheSameBytes) {
  const Floats x = tensor(dev, {1, -2, 0.5F, 3, 4, 100}, {2, 3});
  for (const int type : {uint8, int8}) {
    const int shift = type == uint8 ? 128 : 0;
    const std::string given =
        scale("xs", {0.5F}) + small("xz", type, {}, {shift - 3}) + scale("ys", {0.25F}) +
        small("yz", type, {}, {shift + 1}) + scale("ws", {0.5F, 0.125F}) +
        small("w", type, {3, 2}, {shift + 1, shift - 8, shift + 2, shift + 4, shift, shift + 127}) +
        small("wz", type, {2}, {shift, shift + 4}) + node("QuantizeLinear", {"x", "xs", "xz"}, {"q"});
    const std::string back = node("DequantizeLinear", {"r", "ys", "yz"}, {"y"});
    const std::pair<std::vector<double>, bool> wanted{{-1.5, 6.25, 5.5, 31.5}, true};
    EXPECT_EQ(run(given + node("QLinearMatMul", {"q", "xs", "xz", "w", "ws", "wz", "ys", "yz"}, {"r"}) + back, x),
              wanted);
    EXPECT_EQ(
        run(given +
                node("QGemm", {"q", "xs", "xz", "w", "ws", "wz", "", "ys", "yz"}, {"r"}, field(7, "com.microsoft")) +
                back,
            x),
        wanted);
    EXPECT_EQ(run(given + node("DequantizeLinear", {"q", "xs", "xz"}, {"a"}) +
                      node("DequantizeLinear", {"w", "ws", "wz"}, {"b"}) + node("MatMul", {"a", "b"}, {"c"}) +
                      node("QuantizeLinear", {"c", "ys", "yz"}, {"r"}) + back,
                  x),
              wanted);
  }
}

TEST_F(Quantized, ADynamicLayerMeasuresItsInput) {
  const std::string graph = small("w", int8, {2, 2}, {1, -2, 3, 4}) + scale("ws", {0.5F, 2}) + scale("bias", {1, -1}) +
                            node("DynamicQuantizeLinear", {"x"}, {"q", "s", "z"}) +
                            node("MatMulInteger", {"q", "w", "z"}, {"sums"}) +
                            node("Cast", {"sums"}, {"c"}, whole("to", float32)) + node("Mul", {"s", "ws"}, {"both"}) +
                            node("Mul", {"c", "both"}, {"m"}) + node("Add", {"bias", "m"}, {"y"});
  EXPECT_EQ(run(graph, tensor(dev, {-5.0F, 250.0F}, {1, 2})), (std::pair{std::vector<double>{373.5, 2019}, true}));
  EXPECT_EQ(run(graph, zeros(dev, {1, 2})).first, (std::vector<double>{1, -1}));
}

TEST_F(Quantized, AConvolutionTakesItsBiasAndItsClip) {
  const std::string graph =
      scale("s", {1}) + small("z", uint8, {}, {100}) + small("w", int8, {1, 1, 2}, {2, -1}) +
      small("b", int32, {1}, {3}) + scale("low", {-2}) + scale("high", {6}) +
      node("QuantizeLinear", {"x", "s", "z"}, {"q"}) + node("DequantizeLinear", {"q", "s", "z"}, {"a"}) +
      node("DequantizeLinear", {"w", "s"}, {"wf"}) + node("DequantizeLinear", {"b", "s"}, {"bf"}) +
      node("Conv", {"a", "wf", "bf"}, {"c"}, list("pads", {0, 1})) + node("Clip", {"c", "low", "high"}, {"d"}) +
      node("QuantizeLinear", {"d", "s", "z"}, {"r"}) + node("DequantizeLinear", {"r", "s", "z"}, {"y"});
  EXPECT_EQ(run(graph, tensor(dev, {1, 9, 4, -1}, {1, 1, 4})), (std::pair{std::vector<double>{-2, 6, 6, 1}, true}));
  EXPECT_FAILS("does not fit the weight [1, 1, 2]", run(graph, zeros(dev, {1, 2, 4})));
}

struct Net {
  nn::Sequential<nn::Conv2d<3, 16, 3, 1, 1>, nn::BatchNorm2d<16>, nn::ReLU, nn::MaxPool2d<2>> stem;
  nn::Residual<nn::Sequential<nn::Conv2d<16, 16, 3, 1, 1, 1, 16>, nn::ReLU6, nn::Conv2d<16, 16, 1>>> block;
  nn::Linear<16, 32> mix;
  nn::Linear<32, 16> head;
  WEFT_MODULE(Net, stem, block, mix, head);

  static auto forward(auto& self, const auto& x) {
    const auto rows = transpose(flatten(avg_pool2d(self.block(self.stem(x)), 2), 2), 1, 2);
    return self.head(mean(gelu(self.mix(rows)), 1));
  }
};

struct Calibrated : Quantized {
  Calibrated() {
    for (int count = 0; count < 4; ++count) net(samples.emplace_back(randn(dev, {8, 3, 8, 8})));
    net.eval();
  }

  Built<Net> net = build(dev, Net{});
  std::vector<Tensor<Shape<dyn, 3, 8, 8>>> samples;
  std::string path = folder / "small.onnx";
};

TEST_F(Calibrated, AModelBecomesStandardBytesAndReportsItsErrors) {
  const io::QuantizationReport report = io::quantize_onnx(path, net, samples).value();
  const OnnxFile file(path);
  EXPECT_THAT(file.faults, testing::IsEmpty());
  EXPECT_FALSE(file.operators.contains("BatchNormalization"));
  ASSERT_EQ(report.layers.size(), 5U);
  EXPECT_EQ(report.layers[3].weight, "mix.weight");
  for (const io::LayerError& layer : report.layers)
    EXPECT_TRUE(layer.weight_error > 0 && layer.weight_error < 0.01 && layer.output_error > 0 &&
                layer.output_error < 0.04)
        << to_string(report);

  const auto loaded = io::load_onnx(dev, path).value();
  const auto x = cat(samples, 0);
  EXPECT_NEAR(distance(as_tensor<float>(loaded(x)[0]), net(x)), report.outputs.at(0).second, 1e-5);
  EXPECT_EQ(nn::parameter_count(loaded), 0);
  Tape tape;
  tape.watch(x);
  EXPECT_FAILS("no gradient passes through bytes", loaded(x));
}

TEST_F(Calibrated, LayersThatAreLeftOutStillTrain) {
  io::save_onnx(path, net, samples[0]).check();
  const auto plain = io::load_onnx(dev, path).value();
  EXPECT_EQ(io::quantize_onnx(path, plain, samples, {.skip = {"mix"}, .float_head = true}).value().layers.size(), 3U);
  const auto loaded = io::load_onnx(dev, path).value();
  Tape tape;
  EXPECT_EQ(tape.backward(sum(as_tensor<float>(loaded(samples[0])[0]))).size(), 4);

  const auto refusal = [&](const io::OnnxQuantizeOptions& options) {
    return std::string(io::quantize_onnx(path, plain, samples, options).status().message());
  };
  EXPECT_THAT(refusal({.skip = {"mi"}}), HasSubstr("no layer or weight is named \"mi\""));
  samples[2] = samples[2] / 0;
  EXPECT_THAT(refusal({}), HasSubstr("on sample 2"));
  samples.clear();
  EXPECT_THAT(refusal({}), HasSubstr("no samples"));
}

TEST_F(Calibrated, AnOldFileIsExportedAgainFirst) {
  const auto old = io::load_onnx(dev, as_source(model(input("x", {-1, 2}) + stored(reals("w", {2, 2}, {1, 2, 3, 400})) +
                                                          node("MatMul", {"x", "w"}, {"y"}) + output("y"),
                                                      9)))
                       .value();
  EXPECT_LT(io::quantize_onnx(path, old, std::vector{randn(dev, {5, 2})}).value().outputs.at(0).second, 0.02);
  EXPECT_EQ(io::load_onnx(dev, path).value()({{"x", randn(dev, {3, 2})}})["y"].size(0), 3);
}

TEST_F(Calibrated, ALoadedModelKeepsItsWeightsInBlocksToo) {
  io::save_onnx(path, net, samples[0]).check();
  const auto blocks = quantize(io::load_onnx(dev, path).value());
  EXPECT_THAT(to_string(blocks),
              testing::AllOf(HasSubstr("stem.0.weight: [16, 3, 3, 3] 8-bit"), HasSubstr("mix.weight: [32, 16] 8-bit")));
  for (int replay = 0; replay < 3; ++replay)
    EXPECT_LT(distance(as_tensor<float>(blocks(samples[0])[0]), quantize(net)(samples[0])), 1e-5);
  io::save_onnx(path, blocks).check();
  EXPECT_LT(distance(as_tensor<float>(io::load_onnx(dev, path).value()(samples[0])[0]), quantize(net)(samples[0])),
            1e-5);
  EXPECT_THAT(io::save_onnx(path, quantize(net), samples[0]).message(), HasSubstr("no ONNX form"));

  const std::vector<float> numbers = randn(dev, {32 * 48}).to_vector();
  const auto tables =
      io::load_onnx(
          dev, as_source(model(input("ids", {-1}, int64) + stored(reals("rows", {48, 32}, numbers)) +
                               stored(reals("columns", {32, 48}, numbers)) + node("Gather", {"rows", "ids"}, {"a"}) +
                               node("MatMul", {"a", "columns"}, {"y"}) + output("y"))))
          .value();
  const auto ids = tensor<std::int64_t>(dev, {-1, 5});
  EXPECT_THAT(to_string(quantize(tables)), HasSubstr("columns: [32, 48] 8-bit"));
  EXPECT_LT(
      distance(as_tensor<float>(quantize(tables)(ids)[0]), as_tensor<float>(dequantize(quantize(tables))(ids)[0])),
      1e-5);
  EXPECT_LT(distance(as_tensor<float>(quantize(tables)(ids)[0]), as_tensor<float>(tables(ids)[0])), 0.02);
}

TEST_F(Calibrated, FakeQuantizationIsExportedAsTheRealThing) {
  const auto scales = amax(abs(detach(net.mix.weight)), 1) / 127;
  const auto layer = [&](const Tensor<Shape<dyn, 16>>& x) {
    return linear(fake_quantize(x, 0.03125, 128, 0, 255),
                  fake_quantize(net.mix.weight, scales, zeros_like(scales), 0, -127, 127), net.mix.bias);
  };
  const Tensor<Shape<dyn, 16>> x = randn(dev, {5, 16});
  io::save_onnx(path, layer, x).check();
  const auto loaded = io::load_onnx(dev, path).value();
  Profiler profiler(loaded);
  const auto y = as_tensor<float>(loaded(x)[0]);
  profiler.stop();
  EXPECT_THAT(profiler.table(), HasSubstr("integer_convolution"));
  EXPECT_LT(distance(y, layer(x)), 1e-5);
}

}}  // namespace weft::test
