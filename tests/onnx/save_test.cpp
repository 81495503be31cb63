// What `save_onnx` writes, and what it refuses.
#include <fstream>

#include "new_op.hpp"
#include "onnx/exporting.hpp"

namespace weft::test { namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::Pair;

using Rows = Tensor<Shape<dyn, 3>>;
using Net = nn::Sequential<nn::Conv2d<1, 8, 3>, nn::BatchNorm2d<8>, nn::GELU, nn::MaxPool2d<2>, nn::Flatten,
                           nn::Dropout, nn::Linear<200, 10>>;

class Save : public Exporting {
 protected:
  Rows rows(Index count) const { return randn(dev, {count, 3}); }
  Tensor<Shape<dyn, 1, 12, 12>> images(Index count) const { return randn(dev, {count, 1, 12, 12}); }

  OnnxFile on_rows(const auto& function, const std::vector<Index>& sizes = {6, 1, 2, 13, 600},
                   const io::OnnxOptions& options = {}) {
    return exported(options, function, [&](Index count) { return std::tuple(rows(count)); }, sizes);
  }

  std::vector<std::string> files() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder.path()))
      names.insert(entry.path().filename().string());
    return {names.begin(), names.end()};
  }
};

std::string bytes_of(const auto& x) {
  const auto elements = x.to_vector();
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(elements[0])};
}

TEST_F(Save, NamesPortsAndWeights) {
  const auto model = evaluating(Net{});
  const io::OnnxOptions options{.input_names = {"image"},
                                .output_names = {"scores"},
                                .axes = {{.name = "batch"}},
                                .metadata = {{"made by", "a\n\"test\""}}};
  const OnnxFile file = exported(options, model, [&](Index n) { return std::tuple(images(n)); }, {4, 1, 7});
  EXPECT_THAT(file.inputs, ElementsAre("image[batch,1,12,12]"));
  EXPECT_THAT(file.outputs, ElementsAre("scores[batch,10]"));
  EXPECT_THAT(file.metadata, ElementsAre(Pair("made by", "a\n\"test\"")));
  std::map<std::string, std::string> state;
  const auto add = [&](std::string_view key, const auto& x) { state[std::string(key)] = bytes_of(x); };
  nn::for_each_parameter(model, add);
  nn::for_each_buffer(model, add);
  state.erase("1.num_batches_tracked");
  EXPECT_EQ(file.weights, state);
}

TEST_F(Save, TakesEachOpset) {
  const auto model = evaluating(nn::Sequential<nn::Linear<3, 8>, nn::GELU, nn::RMSNorm<8>, nn::Mish>{});
  const auto function = [&](const Rows& x) { return amax<1>(model(x)) + mean<1>(x); };
  for (int opset = 17; opset <= 26; ++opset) {
    const OnnxFile file = on_rows(function, {4, 9}, {.opset = opset});
    EXPECT_EQ(file.opset, opset);
    EXPECT_EQ(file.operators.contains("Gelu"), opset >= 20);
    EXPECT_EQ(file.operators.contains("RMSNormalization"), opset >= 23);
  }
  EXPECT_THAT(refusal({.opset = 16}, function, rows(2)), HasSubstr("from 17 to 26"));
}

TEST_F(Save, FollowsWhatIsComputedFromAnExtent) {
  const auto range = ElementsAre(Pair("weft.range.input_0_axis_0", "1..4096"));
  EXPECT_THAT(on_rows([](const Rows& x) { return sum<0>(x) / x.size(0); }).metadata, range);
  EXPECT_THAT(on_rows([](const Rows& x) { return x / std::sqrt(static_cast<double>(x.size(0))); }).metadata, range);
  EXPECT_THAT(on_rows([](const Rows& x) { return slice<0>(x, x.size(0) / 2); }).metadata, range);
  EXPECT_THAT(on_rows([](const Rows& x) { return slice<0>(x, 0, std::min<Index>(x.size(0), 512)); }).metadata, range);
  EXPECT_THAT(
      on_rows([](const Rows& x) { return reshape(pad(x, {0, 0, 0, (8 - x.size(0) % 8) % 8}), {-1, 24}); }).metadata,
      range);
  EXPECT_THAT(on_rows([&](const Rows& x) { return matmul(tril(ones(dev, {x.size(0), x.size(0)})), x); }).metadata,
              range);
  EXPECT_THAT(on_rows([&](const Rows& x) { return x * unsqueeze<1>(arange<float>(dev, x.size(0))); }).metadata, range);
  EXPECT_THAT(on_rows([](const Rows& x) { return flatten(flip<0>(x)); }).metadata, IsEmpty());
}

TEST_F(Save, RefusesABranchOnAnExtentUnlessABoundExcludesIt) {
  for (const Index threshold : {7, 100, 512, 4000}) {
    const auto branching = [&](const Rows& x) { return x.size(0) > threshold ? relu(x) : tanh(x); };
    EXPECT_THAT(refusal({}, branching, rows(4)), AllOf(HasSubstr("relu"), HasSubstr("give the axis a min or a max")));
    EXPECT_THAT(on_rows(branching, {4, threshold}, {.axes = {{.name = "n", .max = threshold}}}).metadata,
                ElementsAre(Pair("weft.range.n", "1.." + std::to_string(threshold))));
  }
  EXPECT_THAT(refusal({}, [](const Rows& x) { return x * (x.size(0) == 3001 ? 2 : 1); }, rows(4)), HasSubstr("mul"));
  const auto looping = [](const Rows& x) {
    auto total = select<0>(x, 0);
    for (const auto row : unbind<0>(x)) total = tanh(total + row);
    return total;
  };
  EXPECT_THAT(refusal({}, looping, rows(4)), HasSubstr("or fix it"));
  EXPECT_THAT(on_rows(looping, {4}, {.axes = {{.fixed = true}}}).inputs, ElementsAre("input_0[4,3]"));
}

TEST_F(Save, FindsFixedAndTiedAxes) {
  const auto layer = evaluating(nn::Linear(3, 2));
  const auto function = [&](const Floats& x, const Floats& y, const Floats& z) { return cat({layer(x) + y, z}, 0); };
  const auto inputs = [&](Index n) {
    return std::tuple(drawn<AnyShape>({n, 3}), drawn<AnyShape>({n, 2}), drawn<AnyShape>({n, 2}));
  };
  const io::OnnxOptions named{.input_names = {"x", "y", "z"}};
  EXPECT_THAT(exported(named, function, inputs, {5, 1, 8}).inputs,
              ElementsAre("x[x_axis_0,3]", "y[x_axis_0,2]", "z[z_axis_0,2]"));
  io::OnnxOptions tied = named;
  tied.axes = {{.input = 0, .name = "n"}, {.input = 2, .axis = -2, .name = "n"}};
  EXPECT_THAT(exported(tied, function, inputs, {5, 1, 8}).inputs, ElementsAre("x[n,3]", "y[n,2]", "z[n,2]"));
}

TEST_F(Save, TiesOrFixesAxesThatMustGiveAsManyFrames) {
  using Signal = Tensor<Shape<dyn>>;
  const auto frames = [&](const Signal& x, Index hop) {
    return abs(stft(x, 16, hann_window(dev, 16), {.hop_length = hop, .pad_mode = PadMode::constant}));
  };
  const auto distance = [&](Index hop, Index ratio, const std::vector<Index>& sizes, io::OnnxOptions options = {}) {
    options.input_names = {"x", "y"};
    return exported(
        options, [&](const Signal& x, const Signal& y) { return sum(frames(x, hop) - frames(y, ratio * hop)); },
        [&](Index n) { return std::tuple(drawn<Shape<dyn>>({n}), drawn<Shape<dyn>>({ratio * n})); }, sizes);
  };
  EXPECT_THAT(distance(4, 1, {78, 20, 200}).inputs, ElementsAre("x[x_axis_0]", "y[x_axis_0]"));
  EXPECT_THAT(distance(4, 2, {78}).inputs, ElementsAre("x[78]", "y[156]"));
  EXPECT_THAT(distance(32, 2, {5, 31, 200}).inputs, ElementsAre("x[x_axis_0]", "y[y_axis_0]"));  // 1 broadcasts
  const auto alike = [&](const Signal& x, const Signal& y) {
    const auto both = frames(x, 32) - frames(y, 64);
    return sum(both) / both.size(1);
  };
  exported({}, alike, [&](Index n) { return std::tuple(drawn<Shape<dyn>>({n}), drawn<Shape<dyn>>({2 * n})); },
           {5, 200});
  EXPECT_THAT(error_of([&] { distance(4, 2, {78}, {.axes = {{.name = "time"}}}); }), HasSubstr("cannot be free"));
}

TEST_F(Save, StatesTheRangeOfAnAxisThatTheFunctionLimits) {
  const auto pooled = [&](const Rows& x) { return reshape(max_pool1d(transpose(x), 16, {.ceil_mode = true}), {3}); };
  EXPECT_THAT(on_rows(pooled, {4, 16}).metadata, ElementsAre(Pair("weft.range.input_0_axis_0", "1..16")));
}

TEST_F(Save, KeepsViewsIntegersAndWritesToTemporaries) {
  const OnnxFile file = on_rows([](const Rows& x) {
    const Rows y = x * 2;
    const auto column = select<1>(y, 1);
    assign(column, 7);
    transpose(slice<1>(y, 1)) += sum<1>(x);
    return std::tuple(y, column, argmax<1>(x) * 2 + 1, x > 0, x);
  });
  EXPECT_EQ(file.outputs.size(), 5U);
}

TEST_F(Save, TakesOtherElementTypes) {
  const auto wide = build<double>(dev, nn::Linear<3, 4>{});
  const auto narrow = build<float16>(dev, nn::Linear<3, 4>{});
  EXPECT_THAT(on_rows([&](const Rows& x) { return wide(cast<double>(x)); }, {4, 9}, {.names_from = wide}).weights,
              Contains(Pair("weight", bytes_of(wide.weight))));
  EXPECT_THAT(
      on_rows([&](const Rows& x) { return cast<float>(narrow(cast<float16>(x))); }, {4, 9}, {.names_from = narrow})
          .weights,
      Contains(Pair("weight", bytes_of(narrow.weight))));
}

TEST_F(Save, KeepsTheForwardFunctionOfACustomOpAndOfRecompute) {
  const auto function = [](const Rows& x) {
    const Rows y = custom_op("cube", [](const Rows& a) { return a * a * a; }, [](const Rows& g) { return g; }, x);
    return recompute([](const Rows& a) { return sin(a); }, detach(y));
  };
  EXPECT_THAT(on_rows(function).operators, ElementsAre(Pair("Mul", 2), Pair("Sin", 1)));
}

struct Peeking {
  WEFT_MODULE(Peeking);
  static auto forward(auto& /*self*/, const auto& x) { return x / amax(x).item(); }
};

TEST_F(Save, NamesTheOpAndTheModuleThatAFileCannotRepeat) {
  EXPECT_THAT(refusal({}, evaluating(nn::Sequential<nn::ReLU, Peeking>{}), rows(2)),
              HasSubstr("item in 1 (Peeking): the host reads"));
  EXPECT_THAT(refusal({}, build(dev, Net{}), images(2)),
              AllOf(HasSubstr("in 1 (BatchNorm2d)"), HasSubstr("eval mode")));
  EXPECT_THAT(
      refusal({}, [](const Rows& x) { return dropout(x); }, rows(2)), HasSubstr("dropout: it draws random numbers"));
  EXPECT_THAT(refusal({}, [](const Rows& x) { return x * *x.data(); }, rows(2)), HasSubstr("data"));
  EXPECT_THAT(refusal({}, [](const Rows& x) { return x += 1; }, rows(2)), HasSubstr("it writes to an input"));
  EXPECT_THAT(
      refusal(
          {}, [&](const Rows& x) { return x * tensor(dev, std::vector<float>(3, static_cast<float>(x.size(0)))); },
          rows(2)),
      HasSubstr("other values from the host"));
  EXPECT_THAT(refusal({}, [](const Rows& x) { return ramp(x); }, rows(2)), HasSubstr("ramp: the op has no ONNX form"));
  const auto slope = [](const Rows& x) {
    Tape tape;
    tape.watch(x);
    return tape.backward(sum(tanh(x)))[x];
  };
  EXPECT_THAT(refusal({}, slope, rows(2)), HasSubstr("backward"));

  Rows last = rows(2);
  EXPECT_THAT(refusal({}, [&](const Rows& x) { return last = last + x; }, rows(2)), HasSubstr("a file has no state"));
  int calls = 0;
  EXPECT_THAT(
      refusal({}, [&](const Rows& x) { return x * ++calls; }, rows(2)), HasSubstr("changes from one call to the next"));
}

TEST_F(Save, LeavesTheModelAndTheRandomStreamAlone) {
  const auto model = build(dev, Net{});
  const Cpu twin({.seed = 1});
  const auto same = build(twin, Net{});
  const auto x = zeros<Shape<dyn, 1, 12, 12>>(dev, {2, 1, 12, 12});
  EXPECT_NE(refusal({}, model, x), "no error");
  EXPECT_NE(refusal({}, [](const auto& each) { return dropout(each); }, x), "no error");
  EXPECT_EQ(values(get<1>(model).running_mean), values(get<1>(same).running_mean));
  EXPECT_EQ(values(rand(dev, {4})), values(rand(twin, {4})));
}

TEST_F(Save, RefusesBadOptions) {
  const auto twice = [](const Rows& x) { return x * 2; };
  EXPECT_THAT(refusal({.input_names = {"a", "b"}}, twice, rows(2)),
              HasSubstr("input_names has 2 names, and there are 1"));
  EXPECT_THAT(refusal({.input_names = {"a"}, .output_names = {"a"}}, twice, rows(2)), HasSubstr("names two of"));
  EXPECT_THAT(refusal({.axes = {{.input = 1}}}, twice, rows(2)), HasSubstr("there is no input 1"));
  EXPECT_THAT(refusal({.axes = {{.axis = 1}}}, twice, rows(2)), HasSubstr("is not dyn"));
  EXPECT_THAT(refusal({.axes = {{.min = 3}}}, twice, rows(2)), HasSubstr("outside its min and max"));
  EXPECT_THAT(refusal({}, evaluating(nn::Linear(4, 2)), rows(2)), HasSubstr("linear"));
  EXPECT_THAT(refusal({}, twice, Rows()), HasSubstr("a tensor holds nothing"));
  EXPECT_THAT(io::save_onnx(folder / "model.safetensors", twice, rows(2)).message(),
              HasSubstr("end the name in .onnx"));
  EXPECT_FALSE(io::save_onnx(folder / "absent/model.onnx", twice, rows(2)).ok());
  EXPECT_THAT(files(), IsEmpty());
}

TEST_F(Save, ReplacesAModelAndItsDataWholeOrNotAtAll) {
  const std::string path = folder / "net.onnx";
  const auto first = evaluating(nn::Linear<3, 500>{});
  const auto second = evaluating(nn::Linear<3, 500>{});
  io::save_onnx(path, {.external_data = true}, first, rows(2)).check();
  EXPECT_THAT(files(), ElementsAre("net.onnx", "net.onnx.data"));
  EXPECT_LT(text_of_file(path).size(), 1000U);
  EXPECT_FALSE(io::save_onnx(path, {.external_data = true}, [](const Rows& x) { return dropout(x); }, rows(2)).ok());
  EXPECT_EQ(OnnxFile(path).weights["weight"], bytes_of(first.weight));

  io::save_onnx(path, {.external_data = true}, second, rows(2)).check();
  EXPECT_THAT(files(), ElementsAre("net.onnx", "net.onnx.1.data"));
  EXPECT_EQ(OnnxFile(path).weights["weight"], bytes_of(second.weight));

  std::ofstream(folder / "net.onnx.data") << "not the model's";
  io::save_onnx(path, first, rows(2)).check();
  EXPECT_THAT(files(), ElementsAre("net.onnx", "net.onnx.data"));
  on_rows(first, {2, 5}, {.external_data = true});
}

TEST_F(Save, WritesToMemoryUpTo2GB) {
  const auto model = evaluating(nn::Linear<3, 2>{});
  std::vector<std::byte> bytes;
  io::save_onnx(bytes, model, rows(2)).check();
  io::save_onnx(folder / "net.onnx", model, rows(2)).check();
  EXPECT_EQ(bytes, detail::read_file(folder / "net.onnx").value());
  const auto table = expand(ones(dev, {1}), {600'000'000});
  const auto first = [&](const Rows& x) { return x * slice<0>(table, 0, 3); };
  EXPECT_THAT(io::save_onnx(bytes, first, rows(2)).message(), HasSubstr("only to a path"));
}

TEST_F(Exporting, SizesThatDependOnValues) {
  const auto selections = [](const Tensor<Shape<dyn, 4>>& x) {
    const auto is_kept = x > 0;
    const auto boxes = cat<1>(narrow<1>(x, 0, 2), narrow<1>(x, 0, 2) + 2);
    return std::tuple(masked_select(x, is_kept) * masked_select(exp(x), is_kept), nonzero(is_kept),
                      index_select<0>(x, nms(boxes, select<1>(x, 3), 0.3)));
  };
  exported({}, selections, [&](Index n) { return std::tuple(drawn<Shape<dyn, 4>>({n, 4})); }, {5, 1, 30});
  const auto x = drawn<Shape<9>>({9});
  EXPECT_THAT(refusal(
                  {}, [](const auto& y) { return y * nonzero(y).size(0); }, x),
              testing::HasSubstr("reads a size that depends on values"));
  EXPECT_THAT(
      refusal({}, [](const auto& y) { return masked_select(y, y > 0) + y; }, x), testing::HasSubstr("a certain size"));
}

TEST_F(Exporting, SpectraAndWarping) {
  const auto function = [&](const Tensor<Shape<2, dyn>>& sound, const Tensor<Shape<2, 2, 3>>& theta) {
    const auto window = hann_window(dev, 16);
    const auto image = unsqueeze<1>(abs(stft(sound, 16, window)));
    return std::tuple(istft(stft(sound, 16, window), 16, window), irfft(rfft(sound)), det(narrow<2>(theta, 0, 2)),
                      grid_sample(image, affine_grid(theta, {2, 1, 3, 4})), cumprod(sound / 2, 1),
                      median(sound, 1).values);
  };
  exported({}, function,
           [&](Index n) { return std::tuple(drawn<Shape<2, dyn>>({2, n}), drawn<Shape<2, 2, 3>>({2, 2, 3})); },
           {40, 23, 64});
}

}}  // namespace weft::test
