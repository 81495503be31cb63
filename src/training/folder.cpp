#include "weft/training/folder.hpp"

#include <memory>
#include <mutex>

#ifdef _WIN32
#include <share.h>
#else
#include <pthread.h>
#endif

#include "paths.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {

struct FileLock {
  std::string path;
  int descriptor = -1;
  FileLock* next = nullptr;
};

namespace {

std::mutex locks_mutex;
FileLock* locks = nullptr;

#ifdef _WIN32

int open_locked(const char* path) {
  const int descriptor =
      ::_wsopen(files::wide(path).c_str(), _O_CREAT | _O_RDWR | _O_NOINHERIT, _SH_DENYRW, _S_IREAD | _S_IWRITE);
  if (descriptor < 0 && errno == EACCES && files::is_there(path)) errno = EWOULDBLOCK;
  return descriptor;
}

void release(const FileLock& lock) {
  ::_close(lock.descriptor);
  files::remove_file(lock.path);
}

#else

// A child shares its parent's open files, and would keep the locks on them after the parent is killed.
__attribute__((constructor(101))) void close_locks_in_children() {
  const auto in_child = [] {
    for (FileLock* lock = locks; lock != nullptr; lock = lock->next) {
      if (lock->descriptor >= 0) ::close(std::exchange(lock->descriptor, -1));
    }
    locks_mutex.unlock();
  };
  ::pthread_atfork([] { locks_mutex.lock(); }, [] { locks_mutex.unlock(); }, in_child);
}

bool is_named(int descriptor, const char* path) {
  struct stat held{};
  struct stat named{};
  return ::fstat(descriptor, &held) != 0 || (::stat(path, &named) == 0 && named.st_ino == held.st_ino);
}

// A file system that has no locks is used without. The last holder may have removed the file since it was opened.
int open_locked(const char* path) {
  for (;;) {
    const int descriptor = ::open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor < 0) return -1;
    const bool is_taken = ::flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!is_taken && is_named(descriptor, path)) return descriptor;
    ::close(descriptor);
    errno = EWOULDBLOCK;
    if (is_taken) return -1;
  }
}

void release(const FileLock& lock) {
  if (is_named(lock.descriptor, lock.path.c_str())) std::remove(lock.path.c_str());
  ::close(lock.descriptor);
}

#endif

}  // namespace

int create_folders(const char* path) noexcept try {
  std::error_code error;
  fs::create_directories(as_path(path), error);
  return error.default_error_condition().value();
} catch (const std::exception&) {
  return EINVAL;
}

FileLock* lock_file(const char* path) noexcept try {
  auto lock = std::make_unique<FileLock>(FileLock{path});
  const std::lock_guard guard(locks_mutex);
  lock->descriptor = open_locked(path);
  if (lock->descriptor < 0) return nullptr;
  lock->next = locks;
  return locks = lock.release();
} catch (const std::bad_alloc&) {
  errno = ENOMEM;
  return nullptr;
}

void unlock_file(FileLock* lock) noexcept {
  const std::lock_guard guard(locks_mutex);
  FileLock** link = &locks;
  while (*link != lock) link = &(*link)->next;
  *link = lock->next;
  if (lock->descriptor >= 0) release(*lock);
  delete lock;
}

std::string find_event_file(const std::string& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(as_path(folder), error), end; !error && entry != end; entry.increment(error)) {
    std::string name = as_text(entry->path().filename());
    if (name.starts_with("events.out.tfevents.")) return name;
  }
  return {};
}

}}  // namespace weft::detail::WEFT_RELEASE
