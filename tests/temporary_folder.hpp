// A folder for the files that a test makes.
#pragma once

#include <filesystem>
#include <random>
#include <string>

namespace weft::test {

// Starts empty, and is removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    do {
      const std::string name = "weft-" + std::to_string(std::random_device()());
      path_ = (std::filesystem::temp_directory_path() / name).generic_string();
    } while (!std::filesystem::create_directory(path_));
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace weft::test
