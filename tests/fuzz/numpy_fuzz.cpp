// .npy, .npz, and the index of a sharded file.
// Fuzz with: src/io/entries.cpp src/io/npy.cpp src/io/npz.cpp src/io/shards.cpp
// Fuzz with: -DWEFT_HAS_LIBZIP -DWEFT_HAS_JSON -lzip
#include <cstdlib>

#include "fuzz.hpp"
#include "io/numpy_samples.hpp"
#include "weft/io/weights.hpp"

namespace fuzz {

using namespace weft;

std::vector<Input> seeds() {
  return {test::npy(1, "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 1), }   ", "01234567"),
          test::npy(2, R"({"shape": (2L, 1, 3), "fortran_order": True, "descr": ">i2"})", "0123456789ab"),
          test::npy(3, "{'descr': '|b1', 'fortran_order': False, 'shape': ()}", "\1"),
          test::compressed_npz(),
          test::mixed_npz(),
          test::image_of(R"({"metadata": {"size": [1.5, null, true]}, "weight_map": {"a": "one", "b": "two"}})")};
}

void run(std::span<const std::byte> input) {
  const auto check_shard = [](void*, const char*, Index, const char* shard) {
    if (std::string_view(shard).find('/') != std::string_view::npos) std::abort();
  };
  detail::files::read_shard_index(input.data(), std::ssize(input), nullptr, check_shard);

  const auto contents = io::inspect(input);
  for (std::size_t i = 0; contents.ok() && i < contents.value().tensors.size() && i < 3; ++i) {
    const io::TensorInfo& info = contents.value().tensors[i];
    const auto x = io::load_tensor(default_device(), input, info.key, {.convert_dtype = true});
    if (x.ok() && x.value().shape() != info.shape) std::abort();
  }
}

}  // namespace fuzz
