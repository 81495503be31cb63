// OpenBLAS as a provider of matrix products. It starts its threads as it loads, so it is loaded only when chosen.

#include "weft/device/runtime.hpp"

#ifdef WEFT_HAS_OPENBLAS

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <mutex>
#include <optional>
#include <string_view>
#include <thread>

#include "weft/kernels/matmul.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {
namespace {

// From cblas.h, which the build then does not need.
enum Order { row_major = 101 };
enum Transpose { as_is = 111, transposed = 112 };
template <class T>
using Gemm = void(Order, Transpose, Transpose, int m, int n, int k, T alpha, const T* a, int a_pitch, const T* b,
                  int b_pitch, T beta, T* c, int c_pitch);

struct Library {
  Gemm<float>* sgemm;
  Gemm<double>* dgemm;
  int (*get_threads)();
  void (*set_threads)(int);
  const char* (*configuration)();
};

template <class Function>
bool find(void* handle, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(handle, name));
  return function != nullptr;
}

std::optional<Library> load() {
  for (const char* name : {"libopenblas.so.0", "libopenblas.so", "libopenblas.dylib"}) {
    void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) continue;
    Library found{};
    if (find(handle, "cblas_sgemm", found.sgemm) && find(handle, "cblas_dgemm", found.dgemm) &&
        find(handle, "openblas_get_num_threads", found.get_threads) &&
        find(handle, "openblas_set_num_threads", found.set_threads) &&
        find(handle, "openblas_get_config", found.configuration) &&
        std::string_view(found.configuration()).find("USE64BITINT") == std::string_view::npos) {
      return found;
    }
    dlclose(handle);
  }
  return std::nullopt;
}

// OpenBLAS ends its threads before a fork, and hangs if they are at work. So a fork first waits for the products.
std::mutex gate;  // held while a product starts, and across a fork
std::atomic<int> products_running = 0;
bool is_forked = false;
std::optional<Library> library;

void before_fork() {
  gate.lock();
  while (products_running != 0) std::this_thread::yield();
}

void after_fork_in_parent() { gate.unlock(); }

void after_fork_in_child() {
  is_forked = true;
  gate.unlock();
}

struct Operand {
  Transpose transpose;
  int pitch;
};

// BLAS needs one axis contiguous, and lines that do not overlap.
std::optional<Operand> describe(Index rows, Index columns, Index row, Index column) {
  if (std::max({rows, columns, row, column}) > INT_MAX) return std::nullopt;
  if ((column == 1 || columns == 1) && (row >= columns || rows == 1))
    return Operand{as_is, static_cast<int>(std::max(row, columns))};
  if ((row == 1 || rows == 1) && (column >= rows || columns == 1))
    return Operand{transposed, static_cast<int>(std::max(column, rows))};
  return std::nullopt;
}

template <class T, Gemm<T>* Library::* Function>
bool multiply(const kernels::Matmul<T>& kernel, int threads) {
  const auto a = describe(kernel.m, kernel.k, kernel.a_row, kernel.a_column);
  const auto b = describe(kernel.k, kernel.n, kernel.b_row, kernel.b_column);
  if (!a || !b || kernel.k == 0) return false;
  {
    const std::lock_guard lock(gate);
    ++products_running;
  }
  const Library& blas = *library;
  if (is_forked) threads = 1;  // an OpenBLAS that is built on OpenMP would wait for the parent's
  if (blas.get_threads() != threads) blas.set_threads(threads);
  const Layout a_batch{kernel.batch, kernel.a_batch};
  const Layout b_batch{kernel.batch, kernel.b_batch};
  const auto n = static_cast<int>(kernel.n);
  for (Index index = 0; index < a_batch.count(); ++index) {
    T* const c = kernel.c + index * kernel.m * n;
    for (Index i = 0; i < kernel.m && kernel.bias != nullptr; ++i) std::copy_n(kernel.bias, n, c + i * n);
    (blas.*Function)(row_major, a->transpose, b->transpose, static_cast<int>(kernel.m), n, static_cast<int>(kernel.k),
                     1, kernel.a + a_batch.offset_of(index), a->pitch, kernel.b + b_batch.offset_of(index), b->pitch,
                     kernel.bias != nullptr ? 1 : 0, c, n);
  }
  --products_running;
  return true;
}

constexpr kernels::Blas provider{multiply<float, &Library::sgemm>, multiply<double, &Library::dgemm>};

}  // namespace

const kernels::Blas* load_openblas() noexcept {
  static std::once_flag once;  // unlike the guard of a static, a forked child never finds it held
  std::call_once(once, [] {
    library = load();
    // The last to register is the first to be called, so this comes before OpenBLAS's own.
    if (library) pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  });
  return library ? &provider : nullptr;
}

}}  // namespace weft::detail::WEFT_RELEASE

#else

namespace weft::detail { inline namespace WEFT_RELEASE {

const kernels::Blas* load_openblas() noexcept { return nullptr; }

}}  // namespace weft::detail::WEFT_RELEASE

#endif
