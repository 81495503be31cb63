// Runs the examples' GPT-2 and ResNet-18 on given inputs, for peers/published.py.
//
//   weft_published GPT2_FOLDER RESNET_WEIGHTS WORK_FOLDER
//
// It reads `ids` and `images` from in.safetensors in the work folder, and writes the logits and the models there.
#include <cstdio>

#include "../../examples/fine_tune/resnet.hpp"
#include "../../examples/gpt2/model.hpp"

using namespace weft;

int main(int argc, char** argv) try {
  if (argc != 4) return std::fputs("usage: weft_published GPT2_FOLDER RESNET_WEIGHTS WORK_FOLDER\n", stderr), 2;
  const std::string work = std::string(argv[3]) + "/";
  const Cpu dev;

  const auto language = gpt2::load(dev, argv[1], gpt2::read_sizes(argv[1]));
  const Tensor<Shape<dyn>, std::int64_t> ids =
      io::load_tensor<std::int64_t>(dev, work + "in.safetensors", "ids").value();
  io::save(work + "gpt2_logits.npy", gpt2::Model::scores(language, language(ids))).check();

  auto vision = build(dev, resnet::ResNet18());
  io::load(argv[2], vision).check();
  const auto images = io::load_tensor<float>(dev, work + "in.safetensors", "images").value();
  vision.eval();
  io::save(work + "resnet_logits.npy", vision(images)).check();

  // A step changes the weights and the statistics, so that the file is not merely the published one again.
  vision.train();
  optim::SGD optimizer(vision, {.lr = 1e-3});
  Tape tape;
  optimizer.step(tape.backward(mean(square(vision(images)))));
  vision.eval();
  io::save(work + "trained.safetensors", vision).check();
  io::save(work + "trained_logits.npy", vision(images)).check();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_published: %s\n", error.what());
  return 1;
}
