// What the simulator's parts share.
#pragma once

#include <mutex>

#include "simulator.hpp"

namespace weft::simulator {

// Every call of the runtime holds it, so one kernel runs at a time.
std::unique_lock<std::recursive_mutex> lock();

inline Counts counted{};

// Keeps an error for cudaGetLastError.
cudaError_t refuse(cudaError_t error);

// Runs all the queued work.
void drain();

// False where the call would spoil a capture, which it then does.
bool allowed_while_capturing();

// Device memory opens as queued work touches it, until it is closed again.
void open_memory();
void close_memory();

void run_grid(dim3 grid, dim3 block, const std::function<void()>& thread);

}  // namespace weft::simulator
