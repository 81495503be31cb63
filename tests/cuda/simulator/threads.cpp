// Runs a grid: blocks one after another, and a block's threads as fibers. A fiber whose thread ends goes on to the
// next thread, so a kernel with no barrier makes no switches.
#include <sys/mman.h>

#include <array>
#include <deque>
#include <vector>

#include "device_code.hpp"
#include "state.hpp"

// Saves the registers that a call keeps, and goes on from the stack `to`. swapcontext would make a system call.
extern "C" void weft_switch_fiber(void** from, void* to);
asm(R"(
  .pushsection .text
  .type weft_switch_fiber, @function
weft_switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace weft::simulator {
namespace {

struct Fiber {
  void* stack_pointer;
  int thread;
  uint3 index;
};

struct Warp {
  unsigned alive;
  unsigned waiting;
  std::array<Fiber*, 32> fibers;
  std::array<unsigned, 32> masks;
  std::array<std::uint64_t, 32> given;

  // A lane can be one meeting ahead of the rest, and no more.
  std::array<std::array<std::uint64_t, 32>, 2> results;
  std::array<unsigned, 32> meetings;
};

struct Block {
  const std::function<void()>* body;
  bool backwards;
  int size;
  int started;
  int ended;
  std::array<Warp, 32> warps;

  std::vector<Fiber*> at_barrier;
  int barrier_line;
  int votes;
  int last_votes;

  std::deque<Fiber*> ready;
  std::vector<Fiber*> idle;
  Fiber caller;
  Fiber* current = &caller;
};

Block& block = *new Block{};

void run_threads();

Fiber* take_idle_fiber() {
  if (!block.idle.empty()) {
    Fiber* const fiber = block.idle.back();
    block.idle.pop_back();
    return fiber;
  }
  constexpr std::size_t bytes = 1 << 16;
  constexpr std::size_t page = 4096;
  auto* const stack =
      static_cast<char*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (stack == MAP_FAILED || mprotect(stack, page, PROT_NONE) != 0) stop("no memory for a thread's stack");
  static std::size_t made = 0;  // staggers the stacks, which would otherwise share a few lines of the cache
  auto** const top = reinterpret_cast<void**>(stack + bytes - made++ % 16 * 256);
  top[-2] = reinterpret_cast<void*>(run_threads);
  return new Fiber{top - 8, 0, {}};
}

// Those that can go on come before those that have not started, so one warp runs as far ahead as it may.
void yield() {
  Fiber* next = &block.caller;
  if (!block.ready.empty()) {
    next = block.ready.front();
    block.ready.pop_front();
  } else if (block.started < block.size) {
    next = take_idle_fiber();
  } else if (block.ended < block.size) {
    stop("some threads of a block or warp wait at a barrier that the others never reach");
  }
  Fiber* const own = std::exchange(block.current, next);
  if (own != next) weft_switch_fiber(&own->stack_pointer, next->stack_pointer);
  threadIdx = own->index;
}

void release_if_met(Warp& warp, unsigned mask) {
  const unsigned members = mask & warp.alive;
  if ((warp.waiting & members) != members) return;
  for (int at = 0; at < 32; ++at) {
    if ((members >> at & 1U) != 0 && warp.masks[at] != mask) return;
  }
  warp.waiting &= ~members;
  for (int at = 0; at < 32; ++at) {
    const bool member = (members >> at & 1U) != 0;
    if ((mask >> at & 1U) != 0) {
      warp.results[warp.meetings[__builtin_ctz(mask)] % 2][at] = member ? warp.given[at] : ~std::uint64_t{0};
    }
    if (member) block.ready.push_back(warp.fibers[at]);
  }
  ++warp.meetings[__builtin_ctz(mask)];
}

void run_threads() {
  for (;;) {
    Fiber& own = *block.current;
    while (block.started < block.size) {
      const int number = block.started++;
      own.thread = block.backwards ? block.size - 1 - number : number;
      const auto thread = static_cast<unsigned>(own.thread);
      threadIdx = own.index = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y};
      (*block.body)();
      ++block.ended;
      Warp& warp = block.warps[thread / 32];
      warp.alive &= ~(1U << thread % 32);
      for (unsigned at = 0; warp.waiting != 0 && at < 32; ++at) {
        if ((warp.waiting >> at & 1U) != 0) release_if_met(warp, warp.masks[at]);
      }
    }
    block.idle.push_back(&own);
    yield();
  }
}

}  // namespace

int lane() { return block.current->thread % 32; }

int meet_block(int line, bool vote) {
  if (block.at_barrier.empty()) block.barrier_line = line;
  if (block.barrier_line != line) stop("the threads of a block wait at different barriers");
  block.votes += vote ? 1 : 0;
  block.at_barrier.push_back(block.current);
  if (static_cast<int>(block.at_barrier.size()) == block.size) {
    block.ready.assign(block.at_barrier.begin(), block.at_barrier.end());
    block.at_barrier.clear();
    block.last_votes = std::exchange(block.votes, 0);
  }
  yield();
  return block.last_votes;
}

const std::uint64_t* meet_warp(unsigned mask, std::uint64_t value) {
  Warp& warp = block.warps[block.current->thread / 32];
  const int own = lane();
  if ((mask >> own & 1U) == 0) stop("a lane is not in the mask that it gave");
  const unsigned meeting = warp.meetings[__builtin_ctz(mask)];
  warp.fibers[own] = block.current;
  warp.masks[own] = mask;
  warp.given[own] = value;
  warp.waiting |= 1U << own;
  release_if_met(warp, mask);
  yield();
  return warp.results[meeting % 2].data();
}

// Half of all grids run backwards, to show a result that depends on the order.
void run_grid(dim3 grid, dim3 threads, const std::function<void()>& thread) {
  static std::uint32_t coin = 1;
  coin = coin * 1664525U + 1013904223U;
  block.backwards = coin >> 31 != 0;
  block.body = &thread;
  block.size = static_cast<int>(threads.x * threads.y * threads.z);
  gridDim = grid;
  blockDim = threads;
  const std::uint64_t count = std::uint64_t{grid.x} * grid.y * grid.z;
  for (std::uint64_t done = 0; done < count; ++done) {
    const std::uint64_t at = block.backwards ? count - 1 - done : done;
    blockIdx = {static_cast<unsigned>(at % grid.x), static_cast<unsigned>(at / grid.x % grid.y),
                static_cast<unsigned>(at / grid.x / grid.y)};
    block.started = block.ended = 0;
    for (int first = 0; first < block.size; first += 32) {
      block.warps[first / 32].alive = block.size - first >= 32 ? ~0U : (1U << (block.size - first)) - 1;
    }
    yield();
  }
}

}  // namespace weft::simulator
