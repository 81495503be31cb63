// Start-up code for a Cortex-M. Output and the exit status go to the debugger, by semihosting.
#include "board.hpp"

#ifdef __arm__

// From cortex_m.ld.
extern "C" std::uint32_t flash_start[], flash_end[], data_source[], data_start[], data_end[], bss_end[], stack_top[];
extern "C" void (*constructors_start[])();
extern "C" void (*constructors_end[])();

// C++ forbids a call to `main` by that name.
int run_main() asm("main");

namespace {

constexpr std::uint32_t untouched = 0xDEADBEEF;
constexpr std::uint32_t tick_period = 1 << 24;

volatile std::uint32_t& system_register(std::uintptr_t address) {
  return *reinterpret_cast<volatile std::uint32_t*>(address);
}

volatile std::uint32_t tick_wraps = 0;

void count_wrap() { tick_wraps = tick_wraps + 1; }

[[noreturn]] void stop(int status) {
  constexpr int exit_extended = 0x20;
  constexpr int application_exit = 0x20026;
  const int arguments[] = {application_exit, status};
  while (true) board::semihost(exit_extended, arguments);
}

void fault() {
  board::print("fault");
  stop(125);
}

std::size_t bytes_between(const void* first, const void* last) {
  return reinterpret_cast<std::uintptr_t>(last) - reinterpret_cast<std::uintptr_t>(first);
}

}  // namespace

extern "C" [[noreturn]] void reset() {
#ifdef __ARM_FP
  system_register(0xE000ED88) = 0xF << 20;  // CPACR: turns the floating-point unit on
  asm volatile("dsb; isb" ::: "memory");
#endif
  volatile std::uint32_t* word = data_start;
  for (const std::uint32_t* from = data_source; word != data_end;) *word++ = *from++;
  while (word != bss_end) *word++ = 0;
  constexpr std::size_t own_frame = 256;
  while (bytes_between(const_cast<std::uint32_t*>(word), stack_top) > own_frame) *word++ = untouched;

  system_register(0xE000E014) = tick_period - 1;  // SysTick: its period, its count, and on with an interrupt
  system_register(0xE000E018) = 0;
  system_register(0xE000E010) = 7;

  for (auto* constructor = constructors_start; constructor != constructors_end; ++constructor) (*constructor)();
  const int status = run_main();
  if (*bss_end == untouched) stop(status);
  board::print("the stack overflowed");
  stop(125);
}

// The first word of the table, the top of the stack, is in the linker script.
[[gnu::used, gnu::section(".vectors")]] void (*const vectors[])() = {
    reset, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault, count_wrap};

[[gnu::naked, gnu::noinline]] std::intptr_t board::semihost(int /*service*/, const void* /*arguments*/) {
  asm volatile("bkpt 0xAB; bx lr");
}

void board::write(std::string_view text) {
  constexpr int write_character = 3;
  for (const char& character : text) semihost(write_character, &character);
}

std::uint64_t board::instructions() {
  std::uint32_t wraps = 0;
  std::uint32_t left = 0;
  do {
    wraps = tick_wraps;
    left = system_register(0xE000E018);
  } while (wraps != tick_wraps);
  // QEMU lets each instruction take a nanosecond.
  return (std::uint64_t{wraps} * tick_period + (0 - left) % tick_period) * (2000 / BOARD_MEGAHERTZ) / 2;
}

board::Usage board::usage() {
  const std::uint32_t* deepest = bss_end;
  while (*deepest == untouched) ++deepest;
  return {bytes_between(flash_start, flash_end), bytes_between(data_start, bss_end), bytes_between(deepest, stack_top)};
}

#endif
