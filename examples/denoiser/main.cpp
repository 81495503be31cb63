// Trains a U-Net to take the noise out of pictures, and writes some that it has not seen.
#include <cstdio>
#include <cstdlib>
#include <weft/weft.hpp>

#include "model.hpp"

using namespace weft;

namespace {

constexpr Index side = 64;
constexpr double noise = 0.2;
using Picture = Tensor<Shape<3, side, side>>;

// Discs of random colours on a plain ground.
Picture draw_discs(const Cpu& dev) {
  const auto across = linspace(dev, 0.0, 1.0, side);
  Picture picture = expand(rand<Shape<3, 1, 1>>(dev), {3, side, side});
  for (int disc = 0; disc < 6; ++disc) {
    const auto place = rand<Shape<3>>(dev);
    const auto distance = sqrt(square(across - place.at(0)) + square(unsqueeze<1>(across) - place.at(1)));
    picture = where(distance < 0.05 + 0.25 * place.at(2), rand<Shape<3, 1, 1>>(dev), picture);
  }
  return picture;
}

// Each is drawn or cropped anew in each epoch.
datasets::Dataset<Picture> pictures(const char* folder) {
  if (folder == nullptr) return datasets::from_function(1024, [](Index, const Cpu& dev) { return draw_discs(dev); });
  return datasets::map(datasets::from_image_folder(folder).value(), [](const auto& image, const auto& /*label*/) {
    return Picture(datasets::to_float(datasets::random_resized_crop(image, side)));
  });
}

// In decibels. Higher is better.
auto peak_signal_to_noise(const auto& pictures, const auto& clean) { return -10 * log10(mse_loss(pictures, clean)); }

}  // namespace

int main(int argc, char** argv) try {
  const int steps = argc > 1 ? std::atoi(argv[1]) : 600;
  if (argc > 3 || steps < 1) {
    std::fputs("usage: denoiser [STEPS [IMAGE_FOLDER]]\n", stderr);
    return 2;
  }
  const auto pairs = datasets::map(pictures(argc > 2 ? argv[2] : nullptr), [](const Picture& clean) {
    return std::tuple(clean + noise * randn_like(clean), clean);
  });
  if (pairs.size() < 8) {
    std::fprintf(stderr, "denoiser: %s has %td images, and needs 8\n", argv[2], pairs.size());
    return 1;
  }
  const auto [seen, held_out] = datasets::random_split(pairs, {0.875, 0.125});

  const Cpu dev({.seed = 1});
  datasets::DataLoader batches(dev, seen, {.batch_size = 8, .shuffle = true, .num_workers = 1});
  datasets::DataLoader validation(dev, held_out, {.batch_size = 8});
  auto model = build(dev, Denoiser{});
  optim::Adam optimizer(model, {.lr = 3e-3});
  optim::CosineAnnealingLR schedule(optimizer, {.T_max = steps});
  const auto objective = [&](const auto& noisy, const auto& clean) {
    const auto guess = model(noisy);
    return std::tuple(mse_loss(guess, clean), training::Metric{"dB", peak_signal_to_noise(guess, clean)});
  };
  training::fit(model, optimizer, batches, objective, {.steps = steps, .validate_every = 200, .unit = "images"},
                training::validate_on(validation), training::each_step(schedule))
      .value();

  // A column for each picture: noisy, denoised and clean.
  const auto [noisy, clean] = validation.next();
  const auto guess = model(noisy);
  datasets::write_png("denoised.png", flatten<2>(permute<1, 2, 0, 3>(clamp(cat<2>(noisy, guess, clean), 0, 1))))
      .check();
  io::save("denoiser.safetensors", model).check();
  std::printf("denoised.png: from %.1f dB to %.1f dB\n", peak_signal_to_noise(noisy, clean).item(),
              peak_signal_to_noise(guess, clean).item());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "denoiser: %s\n", error.what());
  return 1;
}
