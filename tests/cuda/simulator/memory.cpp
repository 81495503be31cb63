// Device memory, pinned memory and copies. Each allocation ends at a page that cannot be touched.
#include <sys/mman.h>

#include <csignal>
#include <cstring>
#include <map>
#include <vector>

#include "state.hpp"

namespace weft::simulator {
namespace {

constexpr std::size_t page = 4096;
constexpr int poison = 0xFF;  // NaN in every floating-point type, and -1

struct Allocation {
  char* pages;
  std::size_t mapped;  // without the guard
  char* start;
  std::size_t bytes;
  bool pinned;
  bool poisoned = false;
  Allocation* next_open = nullptr;
};

// By their ends. Devices may outlive every static object.
std::map<const char*, Allocation>& allocations() {
  static auto& all = *new std::map<const char*, Allocation>;
  return all;
}

std::size_t limit = std::size_t{80} << 30;
std::size_t held = 0;
bool opens = false;
Allocation* first_open = nullptr;

// A pointer just past the end counts, as an empty view may have one.
Allocation* find(const void* pointer) {
  const auto* const at = static_cast<const char*>(pointer);
  const auto found = allocations().lower_bound(at);
  return found != allocations().end() && at >= found->second.start ? &found->second : nullptr;
}

void on_bad_address(int /*signal*/, siginfo_t* info, void* /*context*/) {
  Allocation* const touched = find(info->si_addr);
  if (touched == nullptr || info->si_addr == touched->start + touched->bytes) {
    if (opens) stop("a kernel touched memory that is not allocated");
    std::signal(SIGSEGV, SIG_DFL);
    return;
  }
  if (!opens) stop("the host touched device memory");
  mprotect(touched->pages, touched->mapped, PROT_READ | PROT_WRITE);
  if (!touched->poisoned) std::memset(touched->pages, poison, touched->mapped);
  touched->poisoned = true;
  touched->next_open = first_open;
  first_open = touched;
}

void watch_signals() {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = on_bad_address;
  sigaction(SIGSEGV, &action, nullptr);
  std::signal(SIGILL, [](int) { stop("a misaligned access"); });
}

cudaError_t allocate(void** pointer, std::size_t bytes, bool pinned) {
  const auto guard = lock();
  *pointer = nullptr;
  if (!allowed_while_capturing()) return refuse(cudaErrorStreamCaptureUnsupported);
  if (bytes == 0) return cudaSuccess;
  if (bytes > limit || (!pinned && held > limit - bytes)) return refuse(cudaErrorMemoryAllocation);
  if (counted.allocations++ == 0) watch_signals();
  const std::size_t aligned = (bytes + 255) / 256 * 256;
  const std::size_t mapped = (aligned + page - 1) / page * page;
  auto* const pages =
      static_cast<char*>(mmap(nullptr, mapped + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (pages == MAP_FAILED) return refuse(cudaErrorMemoryAllocation);
  if (pinned) {
    mprotect(pages, mapped, PROT_READ | PROT_WRITE);
    std::memset(pages, poison, mapped);
  } else {
    held += bytes;
  }
  char* const start = pages + mapped - aligned;
  allocations().emplace(start + bytes, Allocation{pages, mapped, start, bytes, pinned});
  *pointer = start;
  return cudaSuccess;
}

cudaError_t release(void* pointer, bool pinned) {
  const auto guard = lock();
  if (pointer == nullptr) return cudaSuccess;
  if (!allowed_while_capturing()) return refuse(cudaErrorStreamCaptureUnsupported);
  const Allocation* const found = find(pointer);
  if (found == nullptr || found->start != pointer || found->pinned != pinned) stop("freed what was not allocated");
  ++counted.synchronizations;
  drain();
  if (!pinned) held -= found->bytes;
  munmap(found->pages, found->mapped + page);
  allocations().erase(found->start + found->bytes);
  return cudaSuccess;
}

enum class Side { pageable, pinned, device };

Side side_of(const void* pointer, std::size_t bytes) {
  const Allocation* const found = find(pointer);
  if (found == nullptr) return Side::pageable;
  if (static_cast<const char*>(pointer) + bytes > found->start + found->bytes) stop("a copy or fill runs past its end");
  return found->pinned ? Side::pinned : Side::device;
}

}  // namespace

void open_memory() { opens = true; }

void close_memory() {
  opens = false;
  for (; first_open != nullptr; first_open = first_open->next_open) {
    mprotect(first_open->pages, first_open->mapped, PROT_NONE);
  }
}

void require_device_memory(const void* pointer, const char* subject) {
  const auto guard = lock();
  if (pointer != nullptr && find(pointer) == nullptr) stop("this is not in device memory", subject);
}

void set_memory_limit(std::size_t bytes) {
  const auto guard = lock();
  limit = bytes;
}

}  // namespace weft::simulator

using namespace weft::simulator;

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) { return allocate(pointer, bytes, false); }
cudaError_t cudaMallocHost(void** pointer, std::size_t bytes) { return allocate(pointer, bytes, true); }
cudaError_t cudaHostAlloc(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  return allocate(pointer, bytes, true);
}
cudaError_t cudaFree(void* pointer) { return release(pointer, false); }
cudaError_t cudaFreeHost(void* pointer) { return release(pointer, true); }

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned /*flags*/) {
  *device = host;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const auto guard = lock();
  *free = held < limit ? limit - held : 0;
  *total = limit;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  const auto guard = lock();
  if (bytes == 0) return cudaSuccess;
  const Side target = side_of(to, bytes);
  const Side source = side_of(from, bytes);
  const int actual = (source == Side::device ? 2 : 0) + (target == Side::device ? 1 : 0);
  if (kind != cudaMemcpyDefault && kind != actual) stop("a copy's direction does not fit its pointers");
  if (source == Side::pageable) {  // CUDA has read such memory by the time that it returns
    const auto* const first = static_cast<const char*>(from);
    return enqueue(stream,
                   [to, copy = std::vector(first, first + bytes)] { std::memcpy(to, copy.data(), copy.size()); });
  }
  const cudaError_t status = enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  return status == cudaSuccess && target == Side::pageable ? cudaStreamSynchronize(stream) : status;
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t status = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return status == cudaSuccess ? cudaDeviceSynchronize() : status;
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  const auto guard = lock();
  if (bytes == 0) return cudaSuccess;
  if (side_of(to, bytes) == Side::pageable) return refuse(cudaErrorInvalidValue);
  return enqueue(stream, [=] { std::memset(to, value, bytes); });
}

cudaError_t cudaMemset(void* to, int value, std::size_t bytes) { return cudaMemsetAsync(to, value, bytes, nullptr); }
