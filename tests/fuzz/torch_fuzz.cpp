// The files of torch.save. The older form has no checksum, so changes reach its pickle.
// Fuzz with: src/io/entries.cpp src/io/npz.cpp src/io/torch.cpp src/io/unpickler.cpp -DWEFT_HAS_LIBZIP -lzip
// Fuzz with: -DWEFT_TORCH_SAVE="tests/io/torch_save"
#include <cstdlib>

#include "fuzz.hpp"
#include "read_file.hpp"
#include "weft/io/weights.hpp"

namespace fuzz {

using namespace weft;

std::vector<Input> seeds() {
  return {detail::read_file(WEFT_TORCH_SAVE "/before_1.6.bin").value(),
          detail::read_file(WEFT_TORCH_SAVE "/plain.pt").value()};
}

void run(std::span<const std::byte> input) {
  const auto contents = io::inspect(input);
  for (std::size_t i = 0; contents.ok() && i < contents.value().tensors.size() && i < 20; ++i) {
    const io::TensorInfo& info = contents.value().tensors[i];
    const auto x = io::load_tensor(default_device(), input, info.key, {.convert_dtype = true});
    if (x.ok() && x.value().shape() != info.shape) std::abort();
  }
}

}  // namespace fuzz
