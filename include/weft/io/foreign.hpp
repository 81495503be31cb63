// Knows the weight files that Weft does not read, and says how to convert each.
#pragma once

#include "weft/io/places.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// The first bytes of a file, which tell its format.
class Opening {
 public:
  // Empty after an error.
  std::string_view read(const Input& input) {
    const Index count = input.size == Input::unknown ? 10 : smaller(input.size, Index{sizeof bytes_});
    return {bytes_, input.read(0, room_at(bytes_, count)) ? static_cast<std::size_t>(count) : 0};
  }

 private:
  char bytes_[520];
};

// The size of a safetensors header can look like any other format's mark, so this is asked first.
inline bool is_safetensors(std::string_view start) {
  return start.size() > 8 && start.substr(4, 4) == std::string_view("\0\0\0\0", 4) &&
         std::string_view("{ \t\r\n").find(start[8]) != std::string_view::npos;
}

template <class = void>
std::string path_in_python(const io::Source& source) {
  if (!source.weft_is_file) return "\"model.pt\"";
  std::string path = "\"";
  for (const char letter : source.weft_path) path.append(letter == '"' || letter == '\\' ? "\\" : "") += letter;
  return path + '"';
}

inline bool is_pickle(std::string_view start) {
  return start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

WEFT_COLD inline bool fail_on_format(const char* name, const char* reader = "its own library") {
  return fail(ErrorCode::unsupported, "it is ", name, ", which Weft does not read: open it with ", reader,
              ", and save its tensors as .safetensors or .npz");
}

// An archive lists its members at its end, so this needs no libzip.
template <class = void>
WEFT_COLD bool check_archive(const io::Source& source, const Input& input, std::string_view start) {
  constexpr std::size_t name_offset = 30;
  const std::string_view first =
      start.size() > name_offset ? start.substr(name_offset, static_cast<unsigned char>(start[26])) : "";
  if (first.ends_with(".npy") || input.size == Input::unknown) return true;
  std::string end(static_cast<std::size_t>(smaller(input.size, Index{1} << 16)), '\0');
  if (!input.read(input.size - std::ssize(end), room_at(end.data(), std::ssize(end)))) return false;
  if (end.find("/constants.pkl") != end.npos) {
    return fail(ErrorCode::unsupported, "it is TorchScript, which Weft does not read. Convert it in Python:\n",
                "import torch, safetensors.torch as s; s.save_file({k: v.clone().contiguous() for k, v in ",
                "torch.jit.load(", path_in_python(source),
                ", map_location=\"cpu\").state_dict().items()}, \"model.safetensors\")");
  }
  return end.find("model.weights.h5") == end.npos || fail_on_format("a Keras model, with HDF5 inside", "keras");
}

// ONNX has no mark. Its first field is a small version number, and another of a model's fields follows.
inline bool is_onnx(std::string_view start) {
  return start.size() > 2 && start[0] == '\x08' && start[1] >= 1 && start[1] < 32 &&
         std::string_view("\x12\x1A\x22\x28\x32\x3A\x42").find(start[2]) != std::string_view::npos;
}

// Refuses a file that begins as one of another format does.
template <class = void>
WEFT_COLD bool check_not_foreign(const io::Source& source, const Input& input, std::string_view start) {
  const auto has = [&](std::size_t at, std::string_view mark) {
    return at < start.size() && start.substr(at).starts_with(mark);
  };
  if (is_safetensors(start) || has(0, "\x93NUMPY")) return true;
  if (has(0, "PK\3\4")) return check_archive(source, input, start);
  if (has(0, "GGUF")) return fail_on_format("GGUF", "Python's gguf");
  if (has(4, "TFL3")) return fail_on_format("TFLite", "LiteRT");
  if (has(0, "\x89HDF") || has(512, "\x89HDF\r\n")) return fail_on_format("HDF5", "h5py");
  if (is_onnx(start))
    return fail(ErrorCode::unsupported, "it is ONNX, which holds a whole model: read it with io::load_onnx");
  if (has(0, "version https://git-lfs")) {
    return fail(ErrorCode::bad_format, "it is a Git LFS pointer, not the file itself: run git lfs pull");
  }
  return true;
}

}}  // namespace weft::detail::files::WEFT_CONFIG
