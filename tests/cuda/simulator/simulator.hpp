// A stand-in for the CUDA runtime that runs kernels on the CPU, and is as strict as a GPU where it can be.
//
// Work given to a stream waits in a queue until something synchronizes, so a result that is read too early is
// wrong here too. Device memory can be touched only by that work.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>

namespace weft::simulator {

// Ends the process, for a mistake that on a GPU would be undefined or would kill the context.
[[noreturn]] void stop(const char* mistake, const char* subject = "");

// Queues `work`, or adds it to the graph that the stream is capturing.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

// Stops unless `pointer` is null or lies in memory that a GPU can reach.
void require_device_memory(const void* pointer, const char* subject);

// Whether this thread is inside a function that cudaLaunchHostFunc queued.
bool is_in_host_function();

void set_memory_limit(std::size_t bytes);
void set_device_count(int count);

struct Counts {
  long launches;
  long synchronizations;
  long allocations;
};

Counts counts();

}  // namespace weft::simulator
