// Files that the tests of readers write.
#pragma once

#include <fstream>
#include <sstream>

#include "temporary_folder.hpp"

namespace weft::test {

class Scratch : public TemporaryFolder {
 public:
  // Gives the file's path.
  std::string write(const std::string& name, std::string_view bytes) const {
    std::string file = *this / name;
    std::filesystem::create_directories(std::filesystem::path(file).parent_path());
    std::filesystem::remove(file);  // some file systems wait for the disk when a file is overwritten
    std::ofstream(file, std::ios::binary) << bytes;
    return file;
  }
};

inline std::string contents_of(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace weft::test
