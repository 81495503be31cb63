// Counts every call of the C library's allocator on a thread, the loader's own too, while a plug-in replays.
#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <random>
#include <thread>

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's own names for its allocator
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);
void __libc_free(void*);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace {

thread_local long calls = 0;

template <class Function>
Function* find(void* plugin, const char* name) {
  return reinterpret_cast<Function*>(dlsym(plugin, name));
}

}  // namespace

extern "C" {
void* malloc(std::size_t bytes) noexcept { return ++calls, __libc_malloc(bytes); }
void* calloc(std::size_t count, std::size_t bytes) noexcept { return ++calls, __libc_calloc(count, bytes); }
void* realloc(void* block, std::size_t bytes) noexcept { return ++calls, __libc_realloc(block, bytes); }
void* aligned_alloc(std::size_t unit, std::size_t bytes) noexcept { return ++calls, __libc_memalign(unit, bytes); }
void free(void* block) noexcept { ++calls, __libc_free(block); }
}

int main() {
  void* plugin = dlopen(WEFT_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) return std::puts(dlerror()), 1;
  const auto process = find<bool(void*, float*, int)>(plugin, "process");
  const auto reset = find<void(void*)>(plugin, "reset");
  const auto train = find<void(void*)>(plugin, "train");

  constexpr int longest = 256;
  long before = calls;
  void* instance = find<void*(int)>(plugin, "create")(longest);
  const bool counts = calls > before;

  long reader_calls = -1;
  bool served = true;
  std::atomic<bool> done = false;
  std::thread reader([&] {
    std::minstd_rand random(1);
    float block[longest + 1] = {1};
    const long at_start = calls;
    for (int i = 0; i < 2000; ++i) {
      served = process(instance, block, static_cast<int>(random() % (longest + 1))) && served;
      if (i % 100 == 99) reset(instance);
    }
    served = !process(instance, block, longest + 1) && served;
    reader_calls = calls - at_start;
    done = true;
  });
  while (!done) {
    find<void(void*)>(plugin, "publish")(instance);
    std::this_thread::yield();
  }
  reader.join();

  train(instance);
  before = calls;
  for (int i = 0; i < 10; ++i) train(instance);
  const long replay_calls = calls - before;
  find<void(void*)>(plugin, "destroy")(instance);

  std::printf("calls of the allocator: %ld by the reader, and %ld in replays of a training step\n", reader_calls,
              replay_calls);
  return counts && served && reader_calls == 0 && replay_calls == 0 ? 0 : 1;
}
