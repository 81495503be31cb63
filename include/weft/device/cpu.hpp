// The CPU as a device.
#pragma once

#include <span>

#include "weft/device/context.hpp"
#include "weft/device/observer.hpp"
#include "weft/device/runtime.hpp"
#include "weft/device/streams.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {
struct CpuState;
}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// Who computes the products of `matmul` and `linear`, and of their gradients.
enum class MatmulProvider {
  weft,  ///< Weft's own kernels, which give the same bits on any number of threads

  /// OpenBLAS, which makes no such promise. Choosing it loads it and starts its own threads, and each product sets
  /// their number, which the whole process shares, to the device's. Weft's kernels take the strides that BLAS cannot.
  openblas,
};

struct CpuOptions {
  /// Starts the device's random stream.
  std::uint64_t seed = 0;

  /// 0 is every core that the process may run on, or WEFT_NUM_THREADS; with the headers alone it is 1.
  /// With an `executor`, 0 is all of its threads.
  int threads = 0;

  /// The application's own threads. It must outlive the device's last op. A forked child's copy of the device drops it.
  Executor* executor = nullptr;

  /// Bytes that hold the device and everything on it, in place of the heap. They must outlive both.
  std::span<std::byte> arena = {};

  /// The most freed memory to keep for reuse. Negative is automatic: about twice the peak, or 32 MiB if that is more.
  Index cache_limit_bytes = -1;

  MatmulProvider matmul = MatmulProvider::weft;
};

/// A handle. Its copies share one allocator, executor and random stream, and its tensors keep it alive.
class Cpu {
 public:
  using WeftState = detail::CpuState;

  Cpu() : Cpu(CpuOptions{}) {}
  explicit Cpu(const CpuOptions& options);

  // A move would leave a device that holds nothing, so there is only the copy.
  Cpu(const Cpu&) = default;
  Cpu& operator=(const Cpu&) = default;
  ~Cpu() = default;

  /// How many threads a large kernel uses.
  int threads() const;

  /// Does nothing, since an op on the CPU has ended when it returns. Generic code calls it for a GPU's sake.
  void synchronize() const {}  // NOLINT(readability-convert-member-functions-to-static)

  MemoryStats memory() const { return state_.get() != nullptr ? state_->host.stats() : MemoryStats{}; }

  /// Lowers `memory().peak_bytes` to what is in use now.
  void reset_peak_memory() const {
    if (state_.get() != nullptr) state_->host.reset_peak();
  }

  /// Gives the cached memory back to the system.
  void release_cache() const {
    if (state_.get() != nullptr) state_->host.release_cache();
  }

  /// Starts the random stream again.
  void manual_seed(std::uint64_t seed) const {
    if (state_.get() == nullptr || !detail::note_seed(*state_.get(), seed)) return;
    if (detail::check_not_capturing("manual_seed")) *state_->random = {seed, 0};
  }

  /// Whether both are handles to one device.
  friend bool operator==(const Cpu& a, const Cpu& b) { return a.state_.get() == b.state_.get(); }

 private:
  friend struct detail::Access;
  explicit Cpu(detail::DeviceState* state) : state_(state) {}

  detail::DeviceRef state_;
};

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

struct CpuState : DeviceState {
  template <class Memory>
  explicit CpuState(const Memory& source) : DeviceState(cpu_kind, source) {
    random = &stream;
    context.threads = 1;
    context.tuning = freestanding ? nullptr : &tuning;
    context.owner = &host;
    context.allocate = [](void* owner, std::size_t bytes) { return static_cast<HostMemory*>(owner)->allocate(bytes); };
    context.release = [](void* owner, void* block, std::size_t bytes) {
      static_cast<HostMemory*>(owner)->release(block, bytes);
    };
  }

  // Null after an error.
  static CpuState* make(const CpuOptions& options) {
#ifndef WEFT_FREESTANDING
    if (options.arena.empty()) {
      auto* state = new (std::nothrow) CpuState(options.cache_limit_bytes);
      if (state == nullptr) return fail(ErrorCode::out_of_memory, "Cpu: out of memory");
      state->on_heap = true;
      return state;
    }
#endif
    const std::size_t skipped = Arena::padding(options.arena.data());
    const std::size_t own = skipped + sizeof(CpuState);
    if (options.arena.size() <= own) {
      return fail(ErrorCode::out_of_memory, "Cpu: the arena has ", options.arena.size(),
                  " bytes, and the device needs ", own);
    }
    return new (options.arena.data() + skipped) CpuState(Arena(options.arena.data(), options.arena.size(), own));
  }

  static void destroy(DeviceState& device) {
    auto& state = static_cast<CpuState&>(device);
#ifdef WEFT_PRECOMPILED
    destroy_executor(state.own_executor);
#endif
#ifndef WEFT_FREESTANDING
    if (state.on_heap) return delete &state;
#endif
    state.~CpuState();
  }

  void choose_threads(const CpuOptions& options) {
    int threads = options.threads;
    if (threads < 0 || threads > most_threads) {
      fail(ErrorCode::invalid_argument, "Cpu: threads is ", threads, ", and must be 0 to ", most_threads);
    } else if (options.executor != nullptr) {
      context.executor = options.executor;
#ifndef WEFT_FREESTANDING
      outlasts_calls = current_holder() == nullptr;
#endif
      context.threads = larger(1, threads == 0 ? options.executor->threads() : threads);
    } else {
#ifdef WEFT_PRECOMPILED
      if (threads == 0) threads = accept("WEFT_NUM_THREADS", default_threads(), "a number of threads from 1 to 4096");
      if (threads > 1) context.executor = own_executor = make_executor(threads);
#endif
      if (context.executor != nullptr) {
        context.threads = threads;
      } else if (threads > 1) {
        fail(ErrorCode::unsupported, "Cpu: ", threads, " threads need an executor, or weft::weft");
      }
    }
  }

#ifndef WEFT_FREESTANDING
  // The application's threads are not in a forked child. Weft's own executor sees to that by itself.
  static void at_fork(void* device, ForkStage stage) {
    auto& state = *static_cast<CpuState*>(device);
    if (stage != ForkStage::in_child || state.own_executor != nullptr) return;
    state.context.executor = nullptr;
    state.context.threads = 1;
  }
#endif

  void choose_matmul(MatmulProvider provider) {
    if (provider == MatmulProvider::weft) return;
#ifdef WEFT_PRECOMPILED
    context.blas = load_openblas();
#endif
    if (context.blas != nullptr) return;
    fail(ErrorCode::unsupported, "Cpu: OpenBLAS was chosen and cannot be loaded: it needs libopenblas.so.0, and ",
         "weft::weft built with WEFT_USE_OPENBLAS");
  }

  template <class T>
  static T accept(const char* variable, Setting<T> setting, const char* expected) {
    if (setting.rejected != nullptr) {
      fail(ErrorCode::invalid_argument, "Cpu: ", variable, " is \"", setting.rejected, "\", and must be ", expected);
    }
    return setting.value;
  }

  static constexpr Kind cpu_kind{
      [](DeviceState& device, std::size_t bytes) { return device.host.allocate(bytes); },
      [](DeviceState& device, void* block, std::size_t bytes) { device.host.release(block, bytes); }, destroy};

  kernels::Context context{};
  RandomStream stream{};
  kernels::Isa isa = kernels::Isa::baseline;
  Executor* own_executor = nullptr;
  bool on_heap = false;
#ifndef WEFT_FREESTANDING
  ForkWatch fork_watch{this, at_fork};
#endif
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

WEFT_COLD inline Cpu::Cpu(const CpuOptions& options) {
  detail::CpuState* state = detail::CpuState::make(options);
  if (state == nullptr) return;
  state_ = detail::DeviceRef(state);
  state->stream.seed = options.seed;
#ifndef WEFT_FREESTANDING
  state->seed = options.seed;
#endif
#ifdef WEFT_PRECOMPILED
  state->isa = detail::CpuState::accept("WEFT_ISA", detail::chosen_isa(), "baseline, avx2 or avx512");
  state->context.extensions = detail::chosen_extensions();
#endif
#ifdef WEFT_FREESTANDING
  if (options.threads < 0 || options.threads > 1 || options.matmul != MatmulProvider::weft)
    detail::fail(ErrorCode::unsupported, "Cpu: a freestanding build has no threads and no OpenBLAS");
#else
  state->choose_threads(options);
  state->choose_matmul(options.matmul);
#endif
}

inline int Cpu::threads() const {
  const auto* state = static_cast<const detail::CpuState*>(state_.get());
  if (state == nullptr) return 1;
  return state->own_executor != nullptr ? state->own_executor->threads() : state->context.threads;
}

}}  // namespace weft::WEFT_CONFIG
