// Programs that run_firmware must refuse.
#include <cstdlib>

namespace {

volatile int source = 1;

#ifdef BREACH_CONSTRUCTOR
volatile int copy = source;
#endif

}  // namespace

int main() {
#if defined(BREACH_HEAP)
  void* volatile block = std::malloc(1);
  return block == nullptr ? 0 : source - 1;
#elif defined(BREACH_ATOMIC)
  return __atomic_sub_fetch(&source, 1, __ATOMIC_RELAXED);
#elif defined(BREACH_CONSTRUCTOR)
  return copy - 1;
#else
  return source;
#endif
}
