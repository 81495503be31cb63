// Reads a pickle as data. It knows containers, numbers, texts and PyTorch's tensors, and calls nothing that a file
// names.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "weft/core/dtype.hpp"
#include "weft/io/compiled.hpp"

namespace weft::detail::files::pickles {

// Thrown, and turned into an Outcome before it leaves this folder.
struct Refused {
  ErrorCode code;
  std::string cause;
};

struct Object {
  // Any object that a class or a function of Python's would have made is `foreign`, and has that name as its text.
  enum class Kind { none, truth, whole, real, text, sequence, dictionary, global, storage, tensor, foreign };

  Kind kind = Kind::none;
  DType type = DType::none;  // of a storage or a tensor
  std::int64_t number = 0;   // the bits of a number, or the offset of a tensor
  std::string text{};        // also the key of a storage, and that of a tensor's storage
  std::vector<Index>
      items{};  // objects. A dictionary has a key and then a value, and a tensor its sizes and its strides
};

struct Pickle {
  std::vector<Object> objects;
  Index root = -1;

  const Object& operator[](Index number) const { return objects[static_cast<std::size_t>(number)]; }
};

// `read(count)` gives the next bytes.
Pickle unpickle(const std::function<std::string(Index count)>& read);

}  // namespace weft::detail::files::pickles
