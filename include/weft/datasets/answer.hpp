// Calls a compiled reader, and turns its reply into a status, a tensor and strings.
#pragma once

#include <cstdlib>
#include <vector>

#include "weft/datasets/compiled.hpp"
#include "weft/tensor/creation.hpp"

namespace weft::detail::loading { inline namespace WEFT_CONFIG {

using Words = std::vector<Text>;

inline Status needs_library(std::string_view subject) {
  return failure(ErrorCode::unsupported, subject, ": this needs the compiled library: link weft::weft");
}

class Answer : public Reply {
 public:
  // With the headers alone `call` is never run, so what it calls need not be linked.
  template <class Call>
  Answer(std::string_view subject, [[maybe_unused]] Call call) {
#ifdef WEFT_PRECOMPILED
    call(*this);
    if (code == ErrorCode::ok) return;
    status = words != nullptr ? Status(code, words) : failure(code, subject, ": out of memory");
#else
    status = needs_library(subject);
#endif
  }
  Answer(const Answer&) = delete;
  Answer& operator=(const Answer&) = delete;
  ~Answer() {
    std::free(values);
    std::free(words);
  }

  // A tensor that takes the values over. The caller vouches for S and T.
  template <class S, class T>
  Tensor<S, T> take_tensor(const char* op, const Cpu& device = default_device()) {
    Handle node = make_node(op, state_of(device), layout, values, sizeof(Loan));
    if (!node) return {};
    new (node.get() + 1) Loan{[](void* block) { std::free(block); }, std::exchange(values, nullptr)};
    node->borrowed = true;
    return from_handle<T, Cpu, S>(std::move(node));
  }

  // A template, so that a program that reads no files does not compile it.
  template <class List = Words>
  List strings() const {
    List all;
    for (std::size_t at = 0; at < word_bytes; at += all.back().size() + 1) all.emplace_back(words + at);
    return all;
  }

  Status status;
};

// The answer's row-major values as T. One that an integer type cannot hold is an error.
template <class T, class Stored>
Result<Any<T, Cpu>> elements_as(const char* op, const Text& path, Answer& answer) {
  const auto stored = answer.take_tensor<AnyShape, Stored>(op);
  if constexpr (std::is_same_v<T, Stored>) {
    return stored;
  } else {
    const auto result = allocate<T>(op, stored, stored.shape());
    const Stored* from = stored.data();
    T* to = data_of(result);
    for (Index i = 0, count = result.numel(); i < count; ++i) {
      to[i] = convert<T>(from[i]);
      if (is_floating<T> || convert<double>(to[i]) == convert<double>(from[i])) continue;
      return failure(ErrorCode::bad_format, path, ": the ", dtype_name<Stored>(), " value ", from[i],
                     " cannot be read as ", dtype_name<T>());
    }
    return result;
  }
}

}}  // namespace weft::detail::loading::WEFT_CONFIG
