// Plays the host: sends a sound file through the effect block by block, with an instance for each channel.
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <sndfile.hh>
#include <stdexcept>
#include <string>

#include "effect.hpp"

namespace {

void check(const SndfileHandle& file, const std::string& path) {
  if (file.error() != SF_ERR_NO_ERROR) throw std::runtime_error(path + ": " + file.strError());
}

}  // namespace

int main(int argc, char** argv) try {
  const int block = argc > 4 ? std::atoi(argv[4]) : 64;
  if (argc < 4 || argc > 5 || block < 1 || block > 1 << 20) {
    std::fputs("usage: audio_effect WEIGHTS INPUT OUTPUT [BLOCK_LENGTH]\n", stderr);
    return 2;
  }
  SndfileHandle input(argv[2]);
  check(input, argv[2]);
  if (std::error_code missing; std::filesystem::equivalent(argv[2], argv[3], missing))
    throw std::runtime_error("the output would overwrite the input");

  const int channels = input.channels();
  std::deque<audio::Effect> effects;
  for (int channel = 0; channel < channels; ++channel) effects.emplace_back(argv[1]).prepare(std::min(block, 256));

  SndfileHandle output(argv[3], SFM_WRITE, input.format(), channels, input.samplerate());
  check(output, argv[3]);
  output.command(SFC_SET_CLIPPING, nullptr, SF_TRUE);
  std::vector<float> frames(static_cast<std::size_t>(block) * channels), samples;
  while (const sf_count_t length = input.readf(frames.data(), block)) {
    check(input, argv[2]);
    samples.resize(length);
    for (int channel = 0; channel < channels; ++channel) {
      for (sf_count_t i = 0; i < length; ++i) samples[i] = frames[i * channels + channel];
      if (!effects[channel].process(samples)) throw std::runtime_error("the effect refused a block");
      for (sf_count_t i = 0; i < length; ++i) frames[i * channels + channel] = samples[i];
    }
    if (output.writef(frames.data(), length) != length)
      throw std::runtime_error(std::string(argv[3]) + ": " + output.strError());
  }
  check(input, argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "audio_effect: %s\n", error.what());
  return 1;
}
