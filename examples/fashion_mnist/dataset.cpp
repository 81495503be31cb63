#include "dataset.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <stdexcept>

namespace {

[[noreturn]] void refuse(const std::string& path, const std::string& cause) {
  throw std::runtime_error(path + ": " + cause);
}

class GzipFile {
 public:
  explicit GzipFile(const std::string& path) : path_(path), file_(gzopen(path.c_str(), "rb"), gzclose) {
    if (!file_) refuse(path, std::string("cannot open: ") + std::strerror(errno));
  }

  // Up to `count` bytes. Memory grows with what is there, not with what a damaged header claims.
  std::vector<std::uint8_t> read(std::uint64_t count) {
    std::vector<std::uint8_t> bytes;
    while (bytes.size() < count) {
      std::uint8_t piece[1 << 16];
      const auto wanted = static_cast<unsigned>(std::min<std::uint64_t>(sizeof piece, count - bytes.size()));
      const int got = gzread(file_.get(), piece, wanted);
      int error = Z_OK;
      gzerror(file_.get(), &error);
      if (error == Z_ERRNO) refuse(path_, std::string("cannot read: ") + std::strerror(errno));
      if (error == Z_BUF_ERROR) refuse(path_, "truncated: the compressed data ends early");
      if (error != Z_OK) refuse(path_, "damaged: the compressed data is corrupt");
      if (got <= 0) break;
      bytes.insert(bytes.end(), piece, piece + got);
    }
    return bytes;
  }

  std::uint32_t read_big_endian() {
    const std::vector<std::uint8_t> bytes = read(4);
    if (bytes.size() < 4) refuse(path_, "truncated: the header ends early");
    std::uint32_t number = 0;
    for (const std::uint8_t byte : bytes) number = number << 8 | byte;
    return number;
  }

 private:
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

// An IDX file of bytes holds 0x800 plus its rank, its extents, and its elements. Every extent but the first
// must be an image's side.
std::vector<std::uint8_t> read_idx(const std::string& path, std::uint32_t rank) {
  GzipFile file(path);
  if (file.read_big_endian() != 0x800 + rank) {
    refuse(path, std::string("damaged: not an IDX file of ") + (rank == 1 ? "labels" : "images"));
  }
  std::uint64_t size = file.read_big_endian();
  if (size == 0) refuse(path, "damaged: it holds nothing");
  for (std::uint32_t axis = 1; axis < rank; ++axis) {
    if (file.read_big_endian() != Dataset::side) refuse(path, "damaged: its images are not 28 x 28");
    size *= Dataset::side;
  }
  // Asking for one byte more makes zlib reach the end, where it verifies the checksum.
  std::vector<std::uint8_t> bytes = file.read(size + 1);
  if (bytes.size() < size) {
    refuse(path, "truncated: it has " + std::to_string(bytes.size()) + " of " + std::to_string(size) + " bytes");
  }
  if (bytes.size() > size) refuse(path, "damaged: it is longer than its header says");
  return bytes;
}

}  // namespace

Dataset read_dataset(const std::string& folder, const std::string& part) {
  const std::string images_path = folder + "/" + part + "-images-idx3-ubyte.gz";
  const std::string labels_path = folder + "/" + part + "-labels-idx1-ubyte.gz";
  Dataset data;
  data.pixels = read_idx(images_path, 3);
  data.labels = read_idx(labels_path, 1);

  const std::size_t images = data.pixels.size() / Dataset::side / Dataset::side;
  if (data.labels.size() != images) {
    refuse(labels_path, "it has " + std::to_string(data.labels.size()) + " labels for the " + std::to_string(images) +
                            " images of " + images_path);
  }
  if (const int largest = *std::max_element(data.labels.begin(), data.labels.end()); largest >= Dataset::classes) {
    refuse(labels_path, "damaged: the label " + std::to_string(largest) + " is not a class from 0 to 9");
  }
  return data;
}
