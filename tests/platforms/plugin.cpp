// A plug-in with a Weft of its own, which system.cpp loads and unloads.
#include <weft/weft.hpp>

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED
#endif

// The sum of the gradient of a product of two matrices of ones, which is size^3.
extern "C" EXPORTED float gradient_sum(int size) {
  using namespace weft;
  const Cpu dev({.threads = 2});
  const auto x = ones(dev, {size, size});
  Tape tape;
  tape.watch(x);
  return sum(tape.backward(sum(matmul(x, ones_like(x))))[x]).item();
}
