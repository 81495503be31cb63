// A plug-in with hidden symbols records on the tape of the thread that calls it, and its errors can be caught.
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
  Tape tape;
  tape.watch(x);
  cube(x, recorded);
  {
    const NoGrad pause;
    cube(x, constant);
  }
  if (tape.backward(sum(recorded + constant + x))[x].to_vector() != std::vector<float>{4, 13}) return 2;

  try {
    cube(zeros(dev, {3}), constant);
  } catch (const Error& error) {
    return error.code() == ErrorCode::shape_mismatch ? 0 : 3;
  }
  return 4;
}
