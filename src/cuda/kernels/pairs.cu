#include "cuda/kernels/pairs.cuh"

#include <cub/device/device_radix_sort.cuh>

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

Outcome Pairs::sort(int bits, Context& context) {
  if (count <= 1 || bits == 0) return {};
  const char* const call = "cub::DeviceRadixSort::SortPairs";
  cub::DoubleBuffer<std::uint64_t> key_arrays(keys, spare_keys);
  cub::DoubleBuffer<Index> number_arrays(numbers, spare_numbers);
  std::size_t room = 0;
  const auto sort_in = [&](void* memory) {
    return cub::DeviceRadixSort::SortPairs(memory, room, key_arrays, number_arrays, count, 0, bits, context.stream);
  };
  WEFT_TRY(checked(sort_in(nullptr), call));
  const Scratch scratch(context, larger<std::size_t>(room, 1));
  if (!scratch) return scratch.failure();
  WEFT_TRY(checked(sort_in(scratch.as<void>()), call));
  keys = key_arrays.Current();
  spare_keys = key_arrays.Alternate();
  numbers = number_arrays.Current();
  spare_numbers = number_arrays.Alternate();
  return {};
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
