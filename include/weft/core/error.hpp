// The error policy: an op throws `Error`, or, without exceptions, keeps the thread's first error for `take_error`.
#pragma once

#include <utility>

#include "weft/core/error_code.hpp"
#include "weft/core/text.hpp"

#ifndef WEFT_FREESTANDING
#include <exception>
#include <new>
#endif

namespace weft { inline namespace WEFT_CONFIG {

/// Success, or a code and a message that names the cause.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(ErrorCode code, std::string_view message) : code_(code) { message_.append(message.data(), message.size()); }

  bool ok() const { return code_ == ErrorCode::ok; }
  ErrorCode code() const { return code_; }
  const char* message() const { return message_.c_str(); }

  /// Reports a failure as an op would: throws `Error`, or keeps it for `take_error`.
  void check() const;

 private:
  ErrorCode code_ = ErrorCode::ok;
  detail::Text message_;
};

/// `Status` by another name, for a program in which Xlib has made that one a macro.
using StatusType = Status;

#ifndef WEFT_FREESTANDING

/// What a failed op throws.
class WEFT_SHARED Error : public std::exception {
 public:
  explicit Error(Status status) : status_(std::move(status)) {}

  const char* what() const noexcept override { return status_.message(); }
  ErrorCode code() const noexcept { return status_.code(); }

 private:
  Status status_;
};

#endif

}}  // namespace weft::WEFT_CONFIG

namespace weft::detail { inline namespace WEFT_CONFIG {

#ifdef WEFT_FREESTANDING
WEFT_SHARED inline Status first_error;
#elif !WEFT_EXCEPTIONS
// The end of the thread empties it and does not destroy it, since a destructor that runs later may still fail.
// MinGW's GCC frees a thread's variables before it runs their destructors, so there it is left as it is.
inline Status& make_first_error() {
  alignas(Status) thread_local std::byte room[sizeof(Status)];
  Status& made = *new (room) Status;
#if !defined(__MINGW32__) || defined(__clang__)
  struct Emptier {
    Status& status;
    ~Emptier() { static_cast<void>(std::exchange(status, {})); }
  };
  thread_local const Emptier emptier{made};
#endif
  return made;
}

WEFT_SHARED inline thread_local Status& first_error = make_first_error();
#endif

#if !WEFT_EXCEPTIONS
WEFT_SHARED inline WEFT_THREAD_LOCAL unsigned errors_raised = 0;
#endif

// Notices errors that are raised on this thread after it was made, and not yet taken.
class ErrorWatch {
 public:
#if WEFT_EXCEPTIONS
  static constexpr bool failed() { return false; }
#else
  bool failed() const { return errors_raised != before_ && !first_error.ok(); }

 private:
  unsigned before_ = errors_raised;
#endif
};

// What `fail` returns where it does not throw. It converts to false, to null, and to an invalid tensor.
struct Failure {
  template <class T>
    requires std::is_default_constructible_v<T>
  operator T() const {
    return T{};
  }
};

WEFT_COLD inline Status make_status(ErrorCode code, std::initializer_list<Piece> pieces) {
  Text text;
  append(text, pieces);
  return {code, text};
}

WEFT_COLD inline void raise_error(ErrorCode code, std::initializer_list<Piece> pieces) {
  make_status(code, pieces).check();
}

// A failed Status whose message is the pieces in a row.
template <class... Pieces>
Status failure(ErrorCode code, const Pieces&... pieces) {
  return make_status(code, {Piece(pieces)...});
}

// Reports an error whose message is the pieces in a row: `return fail(code, "matmul: ", a.shape(), ...)`.
template <class... Pieces>
Failure fail(ErrorCode code, const Pieces&... pieces) {
  raise_error(code, {Piece(pieces)...});
  return {};
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

inline void Status::check() const {
  if (ok()) return;
#if WEFT_EXCEPTIONS
  throw Error(*this);
#else
  ++detail::errors_raised;
  if (detail::first_error.ok()) detail::first_error = *this;
#endif
}

/// Returns and clears this thread's first error. With exceptions there is never one, since errors are thrown.
inline Status take_error() {
#if WEFT_EXCEPTIONS
  return {};
#else
  return std::exchange(detail::first_error, {});
#endif
}

/// A value, or the reason why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status status) : status_(std::move(status)) {}

  bool ok() const { return status_.ok(); }
  const Status& status() const { return status_; }

  /// The value. A failure is reported as by `Status::check`; without exceptions the value is then `T{}`.
  T& value() & {
    status_.check();
    return value_;
  }
  const T& value() const& {
    status_.check();
    return value_;
  }
  T value() && { return std::move(value()); }

 private:
  T value_{};
  Status status_;
};

}}  // namespace weft::WEFT_CONFIG
