// Inference on a thread that must never wait, such as an audio callback or a control loop.
#pragma once

#ifndef WEFT_FREESTANDING

#include "weft/capture/entries.hpp"

#if !WEFT_CALLS_COMPILED
#include "weft/capture/entry_bodies.hpp"
#endif

namespace weft { inline namespace WEFT_CONFIG {

/// What `prepare` returns: one instance of a function, with its own copy of the weights and of the state, which is
/// every tensor that the function writes in place. One thread at a time, the reader, calls `run` and `reset`.
class Prepared {
 public:
  /// Holds nothing, as after a `prepare` that failed without exceptions.
  Prepared() = default;

  bool valid() const { return state_.get<void>() != nullptr; }

  /// Takes an array, vector or span for each input and then for each tensor of the result, all row-major and of just
  /// the right size. An input may be a result too. It takes no lock, and makes no allocation, free or system call.
  ///
  /// It gives `shape_mismatch` for sizes that were not prepared, and `invalid_argument` for the wrong number or type of
  /// arrays; nothing has then changed. A kernel that refuses a value gives its code, and the results are not written.
  template <detail::Contiguous... Arrays>
  [[nodiscard]] ErrorCode run(Arrays&&... arrays) noexcept {
    const detail::capturing::HostArray all[] = {describe(std::data(arrays), std::size(arrays))..., {}};
    return valid() ? detail::capturing::run_real_time(state_, all, sizeof...(Arrays)) : ErrorCode::invalid_argument;
  }

  /// Gives the state the values that it had at `prepare`. It is as safe for the reader as `run`.
  void reset() noexcept {
    if (valid()) detail::capturing::reset_real_time(state_);
  }

  /// Copies and packs the weights as they are now, for the reader's next `run`, which sees all of them or none. Call it
  /// on the thread that changes them, while all that the function refers to is alive.
  void publish() {
    if (!valid()) return static_cast<void>(detail::fail(ErrorCode::invalid_argument, "publish: nothing is prepared"));
    detail::capturing::publish_real_time(state_);
  }

  /// Sets a copy of the state aside for `collect`. It is as safe for the reader as `run`, and takes as long as that
  /// copy.
  void share() noexcept {
    if (valid()) detail::capturing::share_real_time(state_);
  }

  /// Writes the state that was shared last into the function's own tensors, such as a model that the function trains
  /// and its optimizer. Call it on the thread that uses those, while the reader goes on. False if nothing was shared
  /// since the last call.
  bool collect() {
    if (!valid()) return detail::fail(ErrorCode::invalid_argument, "collect: nothing is prepared");
    return detail::capturing::collect_real_time(state_);
  }

 private:
  friend struct detail::Access;
  explicit Prepared(detail::capturing::Boxed state) : state_(std::move(state)) {}

  template <class Element>
  static detail::capturing::HostArray describe(Element* data, std::size_t count) {
    using T = std::remove_const_t<Element>;
    return {const_cast<T*>(data), count * sizeof(T), detail::dtype_of<T>, !std::is_const_v<Element>};
  }

  detail::capturing::Boxed state_;
};

/// Marks an input of `prepare` whose extent along `axis` may be anything from `shortest` to that of `longest`.
template <detail::IsTensor X>
detail::capturing::UpTo<X> up_to(const X& longest, Index axis = 0, Index shortest = 1) {
  return {longest, axis, shortest};
}

/// Records `function` for inputs like `examples`: `prepare(effect, up_to(zeros(dev, {512, 1})), knobs)`. Each is a
/// tensor of a fixed shape, or an `up_to`; those have one length in a call. The function must accept their values.
/// It leaves the function's tensors and the random stream as they were.
template <class Function, class... Examples>
  requires(detail::capturing::is_example<Examples> && ...)
Prepared prepare(Function function, const Examples&... examples) {
  detail::capturing::Rehearsal* rehearsal =
      new detail::capturing::RehearsalOf<Function, typename detail::capturing::ExampleTensor<Examples>::Type...>(
          std::move(function));
  detail::capturing::Boxed held(rehearsal);
  if (!(rehearsal->add(examples) && ...)) return {};
  return detail::Access::make<Prepared>(detail::capturing::prepare_real_time(std::move(held)));
}

}}  // namespace weft::WEFT_CONFIG

#endif
