// What tests ask of the operating system, on Windows too where it has a way.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "temporary_folder.hpp"

#ifndef _WIN32
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#endif

#ifdef _WIN32
#define NEEDS_LINKS() GTEST_SKIP() << "Windows lets few users make symbolic links"
#else
#define NEEDS_LINKS() static_cast<void>(0)
#endif

// In a pattern. On Windows, GoogleTest's have no brackets.
#if GTEST_USES_POSIX_RE
#define A_DIGIT "[0-9]"
#else
#define A_DIGIT "\\d"
#endif

namespace weft::test {

// Of the environment. An empty value removes it.
inline void set_variable(const char* name, const std::string& value) {
#ifdef _WIN32
  _putenv_s(name, value.c_str());
#else
  value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1);
#endif
}

struct Outcome {
  int status;  // -1 after a crash
  std::string printed;
};

// Runs `program` in `folder`. The system's shell splits `arguments`.
inline Outcome run_in(const TemporaryFolder& folder, const std::string& program, const std::string& arguments) {
  const TemporaryFolder aside;
  const std::string command = "\"" + std::filesystem::absolute(program).make_preferred().string() + "\" " + arguments +
                              " >\"" + aside / "printed" + "\" 2>&1";
#ifdef _WIN32
  const int status = std::system(("cd /d \"" + folder.path() + "\" && " + command).c_str());
#else
  const int ending = std::system(("cd \"" + folder.path() + "\" && " + command).c_str());
  const int status = WIFEXITED(ending) ? WEXITSTATUS(ending) : -1;
#endif
  return {status, (std::ostringstream() << std::ifstream(aside / "printed").rdbuf()).str()};
}

#ifndef _WIN32
// While it lives no file grows past `room` bytes, as on a full disk.
class FullDisk {
 public:
  explicit FullDisk(std::size_t room) {
    getrlimit(RLIMIT_FSIZE, &usual_);
    const rlimit small{room, usual_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &usual_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit usual_{};
  void (*handler_)(int) = std::signal(SIGXFSZ, SIG_IGN);
};
#endif

}  // namespace weft::test
