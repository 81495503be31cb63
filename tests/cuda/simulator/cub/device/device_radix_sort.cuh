// A stand-in for the one sort of CUB's that Weft calls.
#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "simulator.hpp"

namespace cub {

template <class T>
struct DoubleBuffer {
  T* d_buffers[2];
  int selector = 0;

  DoubleBuffer(T* current, T* alternate) : d_buffers{current, alternate} {}
  T* Current() const { return d_buffers[selector]; }
  T* Alternate() const { return d_buffers[1 - selector]; }
};

struct DeviceRadixSort {
  // As in CUB, the result may be in either buffer, and the other is spoiled.
  template <class Key, class Value, class Count>
  static cudaError_t SortPairs(void* memory, std::size_t& bytes, DoubleBuffer<Key>& keys, DoubleBuffer<Value>& values,
                               Count count, int first_bit, int end_bit, cudaStream_t stream) {
    constexpr int key_bits = 8 * sizeof(Key);
    if (memory == nullptr) {
      bytes = 1000;
      return cudaSuccess;
    }
    if (bytes < 1000 || first_bit != 0 || end_bit <= 0 || end_bit > key_bits) return cudaErrorInvalidValue;
    weft::simulator::require_device_memory(memory, "CUB's temporary storage");
    const Key mask = ~Key{0} >> (key_bits - end_bit);
    const cudaError_t status = weft::simulator::enqueue(stream, [=] {
      std::vector<std::size_t> order(static_cast<std::size_t>(count));
      std::iota(order.begin(), order.end(), 0);
      const Key* const given = keys.Current();
      std::stable_sort(order.begin(), order.end(),
                       [&](auto a, auto b) { return (given[a] & mask) < (given[b] & mask); });
      for (std::size_t i = 0; i < order.size(); ++i) {
        keys.Alternate()[i] = given[order[i]];
        values.Alternate()[i] = values.Current()[order[i]];
      }
      std::memset(keys.Current(), 0xFF, order.size() * sizeof(Key));
      std::memset(values.Current(), 0xFF, order.size() * sizeof(Value));
    });
    keys.selector ^= 1;
    values.selector ^= 1;
    return status;
  }
};

}  // namespace cub
