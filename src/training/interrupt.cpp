#include "weft/training/interrupt.hpp"

#include <atomic>
#include <csignal>

#include "weft/core/sync.hpp"

namespace weft::training { inline namespace WEFT_RELEASE {
namespace {

std::atomic<bool> interrupted;
weft::detail::Mutex guard;
int living = 0;
struct sigaction earlier;

}  // namespace

Interrupt::Interrupt() {
  const weft::detail::Lock lock(guard);
  if (living++ > 0) return;
  interrupted = false;
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;  // a save that is under way must not fail with EINTR
  sigaction(SIGINT, &action, &earlier);
}

Interrupt::~Interrupt() {
  const weft::detail::Lock lock(guard);
  if (--living == 0) sigaction(SIGINT, &earlier, nullptr);
}

bool Interrupt::requested() const { return interrupted; }

}}  // namespace weft::training::WEFT_RELEASE
