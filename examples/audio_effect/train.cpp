// Trains the effect's network to turn one recording into another.
#include <cstdio>
#include <cstdlib>
#include <sndfile.hh>
#include <stdexcept>
#include <string>

#include "model.hpp"

using namespace audio;

namespace {

using Clips = Tensor<Shape<dyn, dyn>>;

// The loss leaves out the start of each clip, where the network does not yet know what came before.
constexpr Index clip_length = 4608, warm_up = 512, batch = 8;

struct Recording {
  Clips samples;  // [frames, channels]
  int rate;
};

Recording read(const Cpu& dev, const std::string& path) {
  SndfileHandle file(path);
  std::vector<float> samples, block(static_cast<std::size_t>(file.channels()) * 4096);
  while (file.error() == SF_ERR_NO_ERROR) {
    const sf_count_t count = file.read(block.data(), std::ssize(block));
    if (count == 0) break;
    samples.insert(samples.end(), block.begin(), block.begin() + count);
  }
  if (file.error() != SF_ERR_NO_ERROR) throw std::runtime_error(path + ": " + file.strError());
  const Index frames = std::ssize(samples) / file.channels();
  if (frames < clip_length)
    throw std::runtime_error(path + " needs " + std::to_string(clip_length) + " samples or more");
  const Clips all = clone(wrap(dev, samples.data(), {frames, file.channels()}));
  if (!weft::all(isfinite(all)).item()) throw std::runtime_error(path + " has a sample that is not finite");
  return {all, file.samplerate()};
}

// At three resolutions: the distance between the spectra's sizes, and between their logs.
Tensor<Shape<>> spectral_loss(const Clips& made, const Clips& wanted) {
  Tensor<Shape<>> total = zeros<Shape<>>(made.device());
  for (const Index n_fft : {512, 1024, 2048}) {
    const auto window = hann_window(made.device(), n_fft);
    const auto ours = abs(stft(made, n_fft, window)) + 1e-2, theirs = abs(stft(wanted, n_fft, window)) + 1e-2;
    total = total + vector_norm(theirs - ours) / vector_norm(theirs) + l1_loss(log(ours), log(theirs));
  }
  return total / 3;
}

}  // namespace

int main(int argc, char** argv) try {
  const int steps = argc > 4 ? std::atoi(argv[4]) : 2000;
  if (argc < 4 || argc > 5 || steps < 1) {
    std::fputs("usage: train_audio_effect INPUT TARGET WEIGHTS [STEPS]\n", stderr);
    return 2;
  }
  if (!std::string(argv[3]).ends_with(".safetensors"))
    throw std::runtime_error("the weights' name must end in .safetensors");
  const Cpu dev({.seed = 1});
  const Recording input = read(dev, argv[1]), target = read(dev, argv[2]);
  if (input.rate != target.rate || input.samples.shape() != target.samples.shape())
    throw std::runtime_error("the two files need the same sample rate, length and number of channels");

  auto network = build(dev, Network());
  optim::Adam optimizer(network, {.lr = 5e-3});
  optim::CosineAnnealingLR schedule(optimizer, {.T_max = steps});
  const Index frames = input.samples.size(0), tracks = input.samples.size(1);
  for (int step = 1; step <= steps; ++step) {
    const auto starts = randint(dev, 0, (frames - clip_length + 1) * tracks, {batch, 1});
    const auto places = flatten(starts + tracks * arange(dev, clip_length));
    const auto cut = [&](const Recording& from) -> Clips {
      return reshape(gather(flatten(from.samples), 0, places), {batch, clip_length});
    };
    Tape tape;
    const Clips made = slice<1>(network(cut(input)), warm_up), wanted = slice<1>(cut(target), warm_up);
    const auto loss = spectral_loss(made, wanted) + 10 * l1_loss(made, wanted);  // the second term sees the phase
    Gradients gradients = tape.backward(loss);
    optim::clip_grad_norm(network, gradients, 1.0);
    optimizer.step(gradients);
    schedule.step();
    if (step == 1 || step == steps || step % 100 == 0) std::printf("step %d: loss %.4f\n", step, loss.item());
  }
  io::save(argv[3], network).check();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "train_audio_effect: %s\n", error.what());
  return 1;
}
