// The folder of a run, which no other run may write to.
#pragma once

#include "weft/training/log.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

// The system ends such a lock with its process, and a forked child does not inherit it.
struct FileLock;

// Makes the file. Null after a failure, with errno EWOULDBLOCK if this process or another has the lock.
FileLock* lock_file(const char* path) noexcept;
void unlock_file(FileLock* lock) noexcept;  // and removes it

// The name of an event file in the folder, or nothing.
std::string find_event_file(const std::string& folder);

}}  // namespace weft::detail::WEFT_RELEASE

namespace weft::detail { inline namespace WEFT_CONFIG {

// A run that is killed before its first checkpoint must be able to start again over its own files, and nobody else's.
// So the folder has the file `.unsaved` until then.
class RunFolder {
 public:
  explicit RunFolder(std::string path) : path_(std::move(path)) {}
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  ~RunFolder() {
    if (lock_ == nullptr) return;
    if (files::is_there(path_ + "/latest.safetensors") || find_run_file().empty()) note_saved();
    unlock_file(lock_);
  }

  Status open(bool resume) {
    if (Status made = make_folder(path_); !made.ok()) return made;
    lock_ = lock_file((path_ + "/.lock").c_str());
    if (lock_ == nullptr && errno == EWOULDBLOCK) {
      return refuse(" is in use by another run: wait for it to end, or choose another folder");
    }
    if (lock_ == nullptr) return files::guarded(path_, [] { files::fail_on_file("write in the folder"); });

    if (files::is_there(path_ + "/latest.safetensors")) {
      return resume ? Status() : refuse("/latest.safetensors holds a run: set resume, or choose another folder");
    }
    const std::string found = find_run_file();
    if (!found.empty() && !(resume && (files::is_there(marker()) || has_only_an_empty_log()))) {
      return refuse("/", found, " is from another run, which has no latest.safetensors to resume from: ",
                    "choose another folder, or remove that run's files");
    }
    return write_text(marker(), "This run has no checkpoint yet. With resume, it starts again.\n");
  }

  void note_saved() const { files::remove_file(marker()); }

 private:
  std::string marker() const { return path_ + "/.unsaved"; }

  template <class... Pieces>
  Status refuse(const Pieces&... pieces) const {
    return failure(ErrorCode::invalid_argument, "fit: ", path_, pieces...);
  }

  std::string find_run_file() const {
    for (const char* name : {"best.safetensors", "log.csv", "curves.svg"}) {
      if (files::is_there(path_ + "/" + name)) return name;
    }
    return find_event_file(path_);
  }

  bool has_only_an_empty_log() const {
    return !files::is_there(path_ + "/best.safetensors") &&
           files::file_size(path_ + "/log.csv") == std::ssize(log_header);
  }

  std::string path_;
  FileLock* lock_ = nullptr;
};

}}  // namespace weft::detail::WEFT_CONFIG
