// What Weft asks of an operating system: threads, paths, the replacement of files, and plug-ins.
#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <thread>
#include <weft/weft.hpp>

namespace {

using namespace weft;
using Network = nn::Sequential<nn::Linear<300, 200>, nn::Tanh, nn::Linear<200, 1>>;

std::vector<float> trained_on(int threads) {
  const Cpu dev({.seed = 1, .threads = threads});
  auto model = build(dev, Network{});
  optim::AdamW optimizer(model);
  for (int step = 0; step < 5; ++step) {
    Tape tape;
    optimizer.step(tape.backward(mean(square(model(randn(dev, {256, 300}))))));
  }
  return get<0>(model).weight.to_vector();
}

bool threads_change_no_bit() { return Cpu({.threads = 3}).threads() == 3 && trained_on(3) == trained_on(1); }

bool paths_may_have_any_letter() {
  const std::filesystem::path folder = u8"\u00e9t\u00e9 \u6a21\u578b";
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  const auto model = build(Network{});
  auto again = build(Network{});
  const auto x = randn({2, 300});
  io::save(folder / u8"\u0432\u0435\u0441.safetensors", model).check();
  io::load(folder / u8"\u0432\u0435\u0441.safetensors", again).check();
  io::save_onnx(folder / u8"\u03bc.onnx", {.external_data = true}, model, x).check();
  const auto loaded = io::load_onnx(default_device(), folder / u8"\u03bc.onnx").value();
  return std::filesystem::exists(folder / u8"\u03bc.onnx") && allclose(again(x), model(x)) &&
         (abs)(sum(as_tensor<float>(loaded(x)[0]) - model(x))).item() < 1e-4;
}

// Two writers take turns, and a reader between them never meets a part of a file.
bool files_are_replaced_whole() {
  const std::string path = "replaced.safetensors";
  io::save_checkpoint(path, zeros({50000})).check();
  std::atomic<int> failures = 0;
  const auto count = [&](const Status& status) {
    if (!status.ok()) std::puts(std::string(status.message()).c_str()), ++failures;
  };
  const auto write = [&](int value) {
    for (int turn = 0; turn < 20; ++turn) count(io::save_checkpoint(path, full({50000}, value)));
  };
  std::thread first(write, 1), second(write, 2);
  for (int turn = 0; turn < 20; ++turn) {
    auto x = zeros({50000});
    count(io::load_checkpoint(path, x));
    failures += all(x == x.at(0)).item() ? 0 : 1;
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }
  first.join();
  second.join();
  return failures == 0 && !std::filesystem::exists(path + ".part");
}

const char* plugin_path = "";

bool a_plugin_trains() {
  using Function = float (*)(int);
#ifdef _WIN32
  HMODULE plugin = LoadLibraryA(plugin_path);
  if (plugin == nullptr) return false;
  const float got = reinterpret_cast<Function>(reinterpret_cast<void*>(GetProcAddress(plugin, "gradient_sum")))(200);
  FreeLibrary(plugin);
#else
  void* plugin = dlopen(plugin_path, RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) return false;
  const float got = reinterpret_cast<Function>(dlsym(plugin, "gradient_sum"))(200);
  dlclose(plugin);
#endif
  return got == 200 * 200 * 200;
}

}  // namespace

#define HOLDS(claim) (std::printf("%s\n", #claim), std::fflush(stdout), claim())

int main(int count, char** arguments) {
  if (count != 2) return 2;
  plugin_path = arguments[1];
  const bool all_hold = HOLDS(threads_change_no_bit) && HOLDS(paths_may_have_any_letter) &&
                        HOLDS(files_are_replaced_whole) && HOLDS(a_plugin_trains);
  return all_hold ? 0 : 1;
}
