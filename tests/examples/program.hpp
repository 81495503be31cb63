// Runs an example's program in a folder of its own.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "system.hpp"

namespace weft::test {

class Example : public testing::Test {
 protected:
  // What the program prints.
  std::string run(const std::string& name, const std::string& arguments, int wanted_status = 0) const {
    return run_command("'" WEFT_EXAMPLES "/" + name + "/" + name + "' " + arguments, wanted_status);
  }

  std::string run_command(const std::string& command, int wanted_status = 0) const {
    const int status = std::system(("cd '" + folder_.path() + "' && " + command + " >output 2>&1").c_str());
    EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == wanted_status) << command << ": " << read("output");
    return read("output");
  }

  std::string read(const std::string& name) const {
    return (std::ostringstream() << std::ifstream(folder_ / name).rdbuf()).str();
  }

  void write(const std::string& name, const std::string& bytes) const { std::ofstream(folder_ / name) << bytes; }

  // The number that follows `words` in `text`.
  static double number_after(const std::string& words, const std::string& text) {
    const std::size_t at = text.rfind(words);
    return at == std::string::npos ? std::stod("nan") : std::stod(text.substr(at + words.size()));
  }

  TemporaryFolder folder_;
};

}  // namespace weft::test
