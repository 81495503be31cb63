// Devices, streams, events and graphs. All streams share one queue, and each device has an H100's limits.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "device_code.hpp"
#include "state.hpp"

struct CUgraph_st {
  std::vector<std::function<void()>> work;
  bool spoiled = false;
  std::vector<cudaStream_t> forks{};  // streams that have joined the capture, by waiting for one of its events
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  CUgraph_st* capture = nullptr;
  bool has_loose_work = false;  // in the capture, which no other stream has waited for
};

struct CUevent_st {
  long drains = -1;  // how many there had been when it was recorded
  bool asked = false;
  cudaStream_t captured_on = nullptr;
};

namespace weft::simulator {
namespace {

constexpr int multiprocessors = 132;
constexpr int most_threads = 1024;
constexpr int most_shared_bytes = 48 << 10;

int device_count = 2;
long drains = 0;
thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;
thread_local CUgraph_st* strict_capture = nullptr;

std::vector<std::function<void()>>& queue() {
  static auto& all = *new std::vector<std::function<void()>>;
  return all;
}

CUgraph_st* capture_of(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread ? nullptr : stream->capture;
}

cudaError_t wait() {
  ++counted.synchronizations;
  drain();
  return cudaSuccess;
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock() {
  static auto& mutex = *new std::recursive_mutex;
  return std::unique_lock(mutex);
}

void stop(const char* mistake, const char* subject) {
  std::fprintf(stderr, "simulated GPU: %s%s%s\n", mistake, *subject != 0 ? ": " : "", subject);
  std::abort();
}

cudaError_t refuse(cudaError_t error) { return last_error = error; }

bool allowed_while_capturing() {
  if (strict_capture != nullptr) strict_capture->spoiled = true;
  return strict_capture == nullptr;
}

void drain() {
  open_memory();
  for (const auto& work : std::exchange(queue(), {})) work();
  close_memory();
  ++drains;
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  const auto guard = lock();
  CUgraph_st* const graph = capture_of(stream);
  (graph != nullptr ? graph->work : queue()).push_back(std::move(work));
  if (graph != nullptr) stream->has_loose_work = true;
  if (queue().size() >= 4096) drain();
  return cudaSuccess;
}

cudaError_t launch_grid(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  const auto guard = lock();
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  const std::uint64_t threads = std::uint64_t{block.x} * block.y * block.z;
  if (grid.x - 1 >= 0x7FFFFFFFU || grid.y - 1 >= 65535 || grid.z - 1 >= 65535 || threads - 1 >= most_threads ||
      block.z > 64 || config.dynamicSmemBytes > most_shared_bytes) {
    return refuse(cudaErrorInvalidConfiguration);
  }
  ++counted.launches;
  return enqueue(config.stream, [=, body = std::move(thread)] { run_grid(grid, block, body); });
}

thread_local bool in_host_function = false;

bool is_in_host_function() { return in_host_function; }

void set_device_count(int count) { device_count = count; }

Counts counts() {
  const auto guard = lock();
  return counted;
}

}  // namespace weft::simulator

using namespace weft::simulator;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorNoDevice: return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    case cudaErrorStreamCaptureUnsupported: return "operation not permitted when stream is capturing";
    default: return "another error";
  }
}

const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = device_count;
  return device_count == 0 ? refuse(cudaErrorNoDevice) : cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= device_count) return refuse(cudaErrorInvalidDevice);
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  switch (attribute) {
    case cudaDevAttrMultiProcessorCount: *value = multiprocessors; break;
    case cudaDevAttrComputeCapabilityMajor: *value = 9; break;
    case cudaDevAttrComputeCapabilityMinor: *value = 0; break;
    case cudaDevAttrMaxThreadsPerBlock: *value = most_threads; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *value = most_shared_bytes; break;
    default: stop("this attribute of a device is not simulated");
  }
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {};
  std::strcpy(properties->name, "simulated GPU");
  properties->major = 9;
  properties->sharedMemPerBlockOptin = most_shared_bytes;
  properties->multiProcessorCount = multiprocessors;
  std::size_t free = 0;
  return cudaMemGetInfo(&free, &properties->totalGlobalMem);
}

cudaError_t cudaDeviceSynchronize() {
  const auto guard = lock();
  return allowed_while_capturing() ? wait() : refuse(cudaErrorStreamCaptureUnsupported);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto guard = lock();
  if (capture_of(stream) == nullptr) return wait();
  stream->capture->spoiled = true;
  return refuse(cudaErrorStreamCaptureUnsupported);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto guard = lock();
  CUgraph_st* const graph = capture_of(event->captured_on);
  if (graph == nullptr) return capture_of(stream) == nullptr ? cudaSuccess : refuse(cudaErrorStreamCaptureIsolation);
  if (std::exchange(stream->capture, graph) == nullptr) graph->forks.push_back(stream);
  event->captured_on->has_loose_work = false;
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return enqueue(stream, [=] {
    in_host_function = true;
    function(data);
    in_host_function = false;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto guard = lock();
  *event = {drains, false, capture_of(stream) != nullptr ? stream : nullptr};
  return cudaSuccess;
}

// The work is never done when first asked for, and always when asked again.
cudaError_t cudaEventQuery(cudaEvent_t event) {
  const auto guard = lock();
  if (event->drains < drains) return cudaSuccess;
  if (!std::exchange(event->asked, true)) return cudaErrorNotReady;
  drain();
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto guard = lock();
  return event->drains < drains ? cudaSuccess : wait();
}

// There is no clock here. Intervals come out longer and shorter by turns.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const auto guard = lock();
  if (start->drains < 0 || end->drains < 0) return refuse(cudaErrorInvalidResourceHandle);
  if (end->drains >= drains) return cudaErrorNotReady;
  *milliseconds = static_cast<float>(1 + end->drains % 3);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const auto guard = lock();
  if (stream == nullptr || stream->capture != nullptr) return refuse(cudaErrorIllegalState);
  stream->capture = new CUgraph_st;
  if (mode != cudaStreamCaptureModeRelaxed) strict_capture = stream->capture;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const auto guard = lock();
  *status = capture_of(stream) != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto guard = lock();
  if (capture_of(stream) == nullptr) return refuse(cudaErrorIllegalState);
  strict_capture = nullptr;
  *graph = std::exchange(stream->capture, nullptr);
  for (cudaStream_t fork : (*graph)->forks) {
    fork->capture = nullptr;
    if (std::exchange(fork->has_loose_work, false)) (*graph)->spoiled = true;
  }
  if (!(*graph)->spoiled) return cudaSuccess;
  delete std::exchange(*graph, nullptr);
  return refuse(cudaErrorStreamCaptureInvalidated);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long /*flags*/) {
  *runnable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
  return enqueue(stream, [all = runnable->work] {
    for (const auto& work : all) work();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) {
  delete runnable;
  return cudaSuccess;
}
