// The part of NCCL that Weft calls, for the simulated GPU: work on a stream that moves the data with MPI.
#include <mpi.h>
#include <nccl.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <thread>
#include <vector>

#include "simulator.hpp"

struct ncclComm {
  MPI_Comm mpi;
  int size;
};

namespace {

constexpr char secret[] = "made by rank 0";

// With FAILURE set, no exchange ends. NCCL knows why if it is `broken`, and does not if it is `silent`.
std::atomic<ncclResult_t> state = ncclSuccess;

void hang_if_asked() {
  const char* failure = std::getenv("FAILURE");
  if (failure == nullptr) return;
  if (std::string_view(failure) == "broken") state = ncclRemoteError;
  std::this_thread::sleep_for(std::chrono::seconds(60));
}

// MPI gets a copy, since only queued work may touch the device's memory.
template <class Move>
ncclResult_t queue(const void* from, std::size_t from_bytes, void* to, std::size_t to_bytes, cudaStream_t stream,
                   Move move) {
  weft::simulator::require_device_memory(from, "NCCL's input");
  weft::simulator::require_device_memory(to, "NCCL's output");
  weft::simulator::enqueue(stream, [=] {
    hang_if_asked();
    std::vector<char> in(static_cast<const char*>(from), static_cast<const char*>(from) + from_bytes);
    std::vector<char> out(to_bytes);
    move(in, out);
    std::memcpy(to, out.data(), to_bytes);
  });
  return ncclSuccess;
}

}  // namespace

// An MPI that knows CUDA calls it, even for the host's buffers.
int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) {
  if (weft::simulator::is_in_host_function()) weft::simulator::stop("a host function calls MPI", "MPI_Test");
  return PMPI_Test(request, flag, status);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*communicator*/, ncclResult_t* error) {
  *error = state;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  std::puts("a communicator is destroyed");
  delete communicator;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "invalid argument"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::memcpy(id->internal, secret, sizeof secret);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
  if (std::memcmp(id.internal, secret, sizeof secret) != 0) return ncclInvalidArgument;
  *communicator = new ncclComm{MPI_COMM_NULL, size};
  MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &(*communicator)->mpi);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t communicator, cudaStream_t stream) {
  if (type != ncclFloat32 || op != ncclSum) weft::simulator::stop("only sums of float32 are simulated");
  return queue(from, 4 * count, to, 4 * count, stream, [=](auto& in, auto& out) {
    MPI_Allreduce(in.data(), out.data(), static_cast<int>(count), MPI_FLOAT, MPI_SUM, communicator->mpi);
  });
}

ncclResult_t ncclBroadcast(const void* from, void* to, std::size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  if (type != ncclUint8) weft::simulator::stop("only bytes are broadcast");
  return queue(from, count, to, count, stream, [=](auto& in, auto& out) {
    MPI_Bcast(in.data(), static_cast<int>(count), MPI_BYTE, root, communicator->mpi);
    out = in;
  });
}

ncclResult_t ncclAllGather(const void* from, void* to, std::size_t count, ncclDataType_t type, ncclComm_t communicator,
                           cudaStream_t stream) {
  if (type != ncclUint8) weft::simulator::stop("only bytes are gathered");
  return queue(from, count, to, count * static_cast<std::size_t>(communicator->size), stream, [=](auto& in, auto& out) {
    const auto bytes = static_cast<int>(count);
    MPI_Allgather(in.data(), bytes, MPI_BYTE, out.data(), bytes, MPI_BYTE, communicator->mpi);
  });
}
