// A plug-in with hidden symbols records on the tape of the thread that calls it, and its errors can be caught.
// Where the program does not export its symbols, what the plug-in computes is an error to that tape, and never lost.
#include <dlfcn.h>

#include <cstdio>
#include <vector>
#include <weft/weft.hpp>

using namespace weft;

int main() {
  void* plugin = dlopen(WEFT_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) {
    std::puts(dlerror());
    return 1;
  }
  const auto cube = reinterpret_cast<void (*)(const Tensor<AnyShape>&, Tensor<AnyShape>&)>(dlsym(plugin, "cube"));

  Cpu dev;
  Tensor<AnyShape> x = tensor<Shape<2>>(dev, {1, 2});
  Tensor<AnyShape> recorded;
  Tensor<AnyShape> constant;
  const auto held = capture([&] {
    cube(x * 2, recorded);
    return recorded + 1;
  });
  for (int call = 0; call < 2; ++call) {
    if (held().to_vector() != std::vector<float>{9, 65}) return 5;
  }

  nn::unfreeze(x);
  cube(x, constant);
  Tape tape;
  cube(x, recorded);
#ifdef WEFT_EXPORTS
  {
    const NoGrad pause;
    cube(x, constant);
  }
  if (tape.backward(sum(recorded + constant + x))[x].to_vector() != std::vector<float>{4, 13}) return 2;
#else
  if (tape.gradients(sum(constant + x))[x].to_vector() != std::vector<float>{1, 1}) return 2;
  try {
    tape.backward(sum(recorded + x));
    return 6;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("-rdynamic") == std::string_view::npos) return 7;
  }
#endif

  try {
    cube(zeros(dev, {3}), constant);
  } catch (const Error& error) {
    return error.code() == ErrorCode::shape_mismatch ? 0 : 3;
  }
  return 4;
}
