// Fine-tunes a published ResNet-18 on a folder of images, or names the likeliest classes of one image.
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "resnet.hpp"

using namespace weft;

namespace {

void classify(const std::string& weights, const std::string& picture) {
  const Cpu dev;
  const Index classes = io::load_tensor<float>(dev, weights, "fc.bias").value().numel();
  auto model = build(dev, resnet::ResNet18(classes));
  io::load(weights, model).check();
  model.eval();
  const auto image = to(dev, resnet::prepare(datasets::read_image(picture).value()));
  const auto best = topk(softmax<0>(select<0>(model(unsqueeze<0>(image)), 0)), std::min<Index>(classes, 5), 0);
  for (Index place = 0; place < best.values.numel(); ++place) {
    std::printf("class %jd: %.2f%%\n", static_cast<std::intmax_t>(best.indices.at(place)), 100 * best.values.at(place));
  }
}

void fine_tune(const std::string& weights, const std::string& folder, int epochs) {
  const datasets::ImageFolder images = datasets::from_image_folder(folder).value();
  if (images.classes().size() < 2 || images.size() < 5) {
    throw std::runtime_error(folder + " needs a folder for each of at least two classes, and five images in all");
  }
  const auto [seen, held_out] = datasets::random_split(images, {0.8, 0.2});
  const auto vary = [](const datasets::Image& image) {
    return resnet::normalize(
        datasets::random_horizontal_flip(datasets::random_resized_crop(image, 224, {.scale = {0.5, 1}})));
  };
  const Cpu dev({.seed = 1});
  datasets::DataLoader batches(dev, datasets::transform(seen, vary),
                               {.batch_size = 16, .shuffle = true, .num_workers = 2});
  datasets::DataLoader validation(dev, datasets::transform(held_out, resnet::prepare),
                                  {.batch_size = 16, .num_workers = 2});

  auto model = build(dev, resnet::ResNet18(std::ssize(images.classes())));
  io::load(weights, model, {.skip = {"fc.*"}}).check();

  // The last stage and the new head learn. The batch norms keep their statistics, which a few images would spoil.
  nn::freeze(model);
  nn::unfreeze(model.layer4);
  nn::unfreeze(model.fc);
  optim::AdamW optimizer(model.fc, {.lr = 3e-3});
  optimizer.add_group(model.layer4, {.lr = 1e-4});
  optim::CosineAnnealingLR schedule(optimizer, {.T_max = epochs * batches.size()});
  model.bn1.eval();
  for (auto* stage : {&model.layer1, &model.layer2, &model.layer3, &model.layer4}) stage->eval();

  const auto objective = [&](const auto& x, const auto& labels) {
    const auto scores = model(x);
    return std::tuple(cross_entropy(scores, labels), training::Metric{"accuracy", training::accuracy(scores, labels)});
  };
  const training::Run run =
      training::fit(model, optimizer, batches, objective, {.epochs = epochs, .restore_best = true, .unit = "images"},
                    training::validate_on(validation), training::each_step(schedule))
          .value();

  io::save("fine_tuned.safetensors", model).check();
  for (std::size_t label = 0; label < images.classes().size(); ++label) {
    std::printf("class %zu is %s\n", label, images.classes()[label].c_str());
  }
  const training::Point best = run.history["accuracy/validation"][run.best_step / batches.size() - 1];
  std::printf("fine_tuned.safetensors: validation accuracy %.1f%%\n", 100 * best.value);
}

}  // namespace

int main(int argc, char** argv) try {
  const int epochs = argc > 3 ? std::atoi(argv[3]) : 3;
  if (argc < 3 || argc > 4 || epochs < 1) {
    std::fputs("usage: fine_tune WEIGHTS IMAGE_FOLDER [EPOCHS]\n       fine_tune WEIGHTS IMAGE\n", stderr);
    return 2;
  }
  std::filesystem::is_directory(argv[2]) ? fine_tune(argv[1], argv[2], epochs) : classify(argv[1], argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fine_tune: %s\n", error.what());
  return 1;
}
