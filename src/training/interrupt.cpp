#include "weft/training/interrupt.hpp"

#include <atomic>
#include <csignal>

#include "weft/core/sync.hpp"

namespace weft::training { inline namespace WEFT_RELEASE {
namespace {

std::atomic<bool> interrupted;
weft::detail::Mutex guard;
int living = 0;

void note_interrupt(int /*signal*/) { interrupted = true; }

// On both systems a second Ctrl-C ends the program.
#ifdef _WIN32
void (*earlier)(int) = SIG_DFL;

void listen() { earlier = std::signal(SIGINT, note_interrupt); }
void stop_listening() { std::signal(SIGINT, earlier); }
#else
struct sigaction earlier;

void listen() {
  struct sigaction action{};
  action.sa_handler = note_interrupt;
  action.sa_flags = SA_RESTART | SA_RESETHAND;  // a save that is under way must not fail with EINTR
  sigaction(SIGINT, &action, &earlier);
}

void stop_listening() { sigaction(SIGINT, &earlier, nullptr); }
#endif

}  // namespace

Interrupt::Interrupt() {
  const weft::detail::Lock lock(guard);
  if (living++ > 0) return;
  interrupted = false;
  listen();
}

Interrupt::~Interrupt() {
  const weft::detail::Lock lock(guard);
  if (--living == 0) stop_listening();
}

bool Interrupt::requested() const { return interrupted; }

}}  // namespace weft::training::WEFT_RELEASE
