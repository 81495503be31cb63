// Gives an image model from an ONNX file a new head, trains both on a folder of images, and saves them as one file.
#include <cstdio>
#include <cstdlib>
#include <weft/weft.hpp>

using namespace weft;

namespace {

using Images = Tensor<Shape<dyn, 3, dyn, dyn>>;

void fine_tune(const std::string& file, const std::string& last_value, const std::string& folder, int epochs) {
  const Cpu dev({.seed = 1});
  auto trunk = io::load_onnx(dev, file, {.outputs = {last_value}}).value();
  if (trunk.inputs().size() != 1 || trunk.inputs()[0].shape.size() != 4) {
    throw std::runtime_error(file + " must take one batch of images");
  }
  const io::OnnxPort port = trunk.inputs()[0];
  const Index height = port.shape[2] != dyn ? port.shape[2] : 224;
  const Index width = port.shape[3] != dyn ? port.shape[3] : 224;
  const auto prepare = [&](const datasets::Image& image) {
    return datasets::normalize(datasets::resize(image, {height, width}), {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});
  };

  const datasets::ImageFolder images = datasets::from_image_folder(folder).value();
  if (images.classes().size() < 2 || images.size() < 5) {
    throw std::runtime_error(folder + " needs a folder for each of at least two classes, and five images in all");
  }
  const auto [seen, held_out] = datasets::random_split(images, {0.8, 0.2});
  const Index batch_size = port.shape[0] == dyn ? 16 : 1;
  datasets::DataLoader batches(dev, datasets::transform(seen, prepare), {.batch_size = batch_size, .shuffle = true});
  datasets::DataLoader validation(dev, datasets::transform(held_out, prepare), {.batch_size = batch_size});

  const auto features = [&](const Images& x) { return flatten(as_tensor<float>(trunk(x)[0]), 1); };
  const Images example = zeros(dev, {1, 3, height, width});
  auto head = build(dev, nn::Linear<>(features(example).size(1), std::ssize(images.classes())));
  const auto classify = [&](const Images& x) { return head(features(x)); };

  // `fit` switches only the head to training. So the trunk's batch norms keep their statistics, which a few images
  // would spoil.
  optim::AdamW optimizer(head, {.lr = 3e-3});
  optimizer.add_group(trunk, {.lr = 1e-5});
  const auto objective = [&](const Images& x, const auto& labels) {
    const auto scores = classify(x);
    return std::tuple(cross_entropy(scores, labels), training::Metric{"accuracy", training::accuracy(scores, labels)});
  };
  const training::Run run = training::fit(head, optimizer, batches, objective, {.epochs = epochs, .unit = "images"},
                                          training::validate_on(validation))
                                .value();

  const io::OnnxOptions options{.input_names = {port.name},
                                .output_names = {"scores"},
                                .axes = {{.axis = 2, .fixed = true}, {.axis = 3, .fixed = true}},
                                .names_from = trunk};
  io::save_onnx("fine_tuned.onnx", options, classify, example).check();
  for (std::size_t label = 0; label < images.classes().size(); ++label) {
    std::printf("class %zu is %s\n", label, images.classes()[label].c_str());
  }
  std::printf("fine_tuned.onnx: validation accuracy %.1f%%\n", 100 * run.history["accuracy/validation"].back().value);
}

}  // namespace

int main(int argc, char** argv) try {
  const int epochs = argc > 4 ? std::atoi(argv[4]) : 3;
  if (argc < 4 || argc > 5 || epochs < 1) {
    std::fputs("usage: fine_tune_onnx MODEL LAST_VALUE IMAGE_FOLDER [EPOCHS]\n", stderr);
    return 2;
  }
  fine_tune(argv[1], argv[2], argv[3], epochs);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fine_tune_onnx: %s\n", error.what());
  return 1;
}
