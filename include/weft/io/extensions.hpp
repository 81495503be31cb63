// The format that a file's name promises, so that nothing else is written under it.
#pragma once

#include "weft/io/bytes.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// Whether `path` ends in this extension, which is given in small letters, in any letter case.
inline bool has_extension(std::string_view path, std::string_view extension) {
  if (path.size() < extension.size()) return false;
  path.remove_prefix(path.size() - extension.size());
  for (std::size_t i = 0; i < path.size(); ++i) {
    if ((path[i] >= 'A' && path[i] <= 'Z' ? path[i] - 'A' + 'a' : path[i]) != extension[i]) return false;
  }
  return true;
}

struct Format {
  const char* name;
  const char* extensions;  // with a space after each, and the usual one first
};

inline constexpr Format safetensors_format{"safetensors", ".safetensors .safetensor .sft "};
inline constexpr Format json_format{"JSON", ".json "};
inline constexpr Format png_format{"PNG", ".png .apng "};
inline constexpr Format svg_format{"SVG", ".svg "};
inline constexpr Format onnx_format{"ONNX", ".onnx "};
inline constexpr Format source_format{"C++ source", ".h .hpp .hh .hxx .c .cc .cpp .cxx "};

// Endings that many formats use, such as .bin, .dat and .ckpt, promise nothing.
inline constexpr Format known_formats[] = {
    safetensors_format,
    json_format,
    png_format,
    svg_format,
    source_format,
    {"a NumPy file", ".npy .npz "},
    {"a pickle", ".pt .pth .pkl .pickle .joblib .pdparams pytorch_model.bin adapter_model.bin "},
    {"TorchScript", ".torchscript .ptl .jit "},
    {"an exported PyTorch program", ".pt2 .pte "},
    onnx_format,
    {"an ONNX Runtime model", ".ort "},
    {"GGUF", ".gguf .ggml "},
    {"TFLite", ".tflite .lite "},
    {"HDF5", ".h5 .hdf5 .hdf .he5 "},
    {"a Keras model", ".keras "},
    {"a protocol buffer", ".pb .pbtxt .caffemodel .tfrecord "},
    {"a Core ML model", ".mlmodel .mlpackage "},
    {"a TensorRT engine", ".engine .trt "},
    {"MessagePack", ".msgpack .mpk "},
    {"a MATLAB file", ".mat "},
    {"a table", ".csv .tsv .parquet .arrow .feather .xls .xlsx .ods "},
    {"text", ".txt .md .jsonl .yaml .yml .toml .xml .html .htm .py "},
    {"JPEG", ".jpg .jpeg .jpe .jfif "},
    {"another kind of image",
     ".bmp .gif .tif .tiff .webp .heic .heif .avif .jxl .jp2 .ppm .pgm .pbm .pnm .tga .exr .hdr .ico .psd .svgz "},
    {"a document", ".pdf .eps .ps .doc .docx "},
    {"sound or video", ".wav .flac .mp3 .ogg .mp4 .avi .mov "},
    {"an archive", ".zip .tar .gz .tgz .bz2 .xz .zst .lz4 .7z .rar "},
};

// Null for a name that promises no format.
WEFT_COLD inline const Format* format_named_by(std::string_view path) {
  for (const Format& format : known_formats) {
    for (std::string_view rest = format.extensions; !rest.empty(); rest.remove_prefix(rest.find(' ') + 1)) {
      if (has_extension(path, {rest.data(), rest.find(' ')})) return &format;
    }
  }
  return nullptr;
}

// Refuses a path whose name promises another format than the one that would be written there.
WEFT_COLD inline bool check_extension(std::string_view path, const Format& written) {
  const Format* named = format_named_by(path);
  if (named == nullptr || std::string_view(named->name) == written.name) return true;
  const std::string_view extensions = written.extensions;
  return fail(ErrorCode::unsupported, "the name says that it is ", named->name, ", but this call writes ", written.name,
              ": end the name in ", std::string_view(extensions.data(), extensions.find(' ')));
}

}}  // namespace weft::detail::files::WEFT_CONFIG
