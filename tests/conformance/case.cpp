#include "case.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "safetensors.hpp"
#include "weft/ops/cat.hpp"

#ifdef WEFT_HAS_ONNX
#include "weft/onnx/save.hpp"
#endif

namespace conformance {
namespace {

using weft::AnyShape;
using weft::Extents;

template <class T>
using Tensor = weft::Tensor<AnyShape, T, Device>;

#ifdef WEFT_HAS_CUDA
constexpr const char* device_name = "cuda";

// A new one, which starts with no fault that an earlier case left.
Device open_device() { return {}; }
#else
constexpr const char* device_name = "cpu";

Device open_device() { return weft::default_device(); }
#endif

template <class T>
Tensor<T> to_tensor(const Device& device, const Stored& stored, bool strided) {
  if (stored.dtype != weft::detail::stored_dtype<T>()) throw std::runtime_error("an input is " + stored.dtype);
  const weft::NoGrad pause;
  Extents extents = stored.shape;
  Extents axes;
  for (int axis = extents.size() - 1; strided && axis >= 0; --axis) {
    extents[axes.size()] = stored.shape[axis];
    axes.push_back(axis);
  }
  auto x = weft::empty<T>(device, extents);
  if (strided) x = permute(reshape(slice<0>(weft::zeros<T>(device, {x.numel() + 3}), 3), extents), axes);
  const std::size_t count = stored.bytes.size() / sizeof(T);
  const auto values = std::make_unique<T[]>(count);
  if (count > 0) std::memcpy(values.get(), stored.bytes.data(), stored.bytes.size());
  x.copy_from({values.get(), count});
  return x;
}

template <class T>
Stored to_stored(const Tensor<T>& x) {
  const auto count = static_cast<std::size_t>(x.numel());
  const auto values = std::make_unique<T[]>(count);
  x.copy_to({values.get(), count});
  const auto bytes = std::as_bytes(std::span(values.get(), count));
  return {std::string(weft::detail::stored_dtype<T>()), x.shape(), {bytes.begin(), bytes.end()}};
}

template <class T>
void load_from(const Tensors& given, const std::string& key, const Tensor<T>& field) {
  const auto found = given.find("state/" + key);
  if (found == given.end() || found->second.shape != field.shape()) {
    throw std::runtime_error("the state has no " + key + " of the module's shape");
  }
  const weft::NoGrad pause;
  assign(field, to_tensor<T>(field.device(), found->second, false));
}

template <class T>
auto row_of(const std::string& line) {
  const auto row = table<T>().find(Arguments(line).op());
  if (row == table<T>().end()) throw std::runtime_error("unsupported");
  return row->second;
}

template <class T>
Tensors solve(const std::string& line, Tensors given, bool strided) {
  const auto row = row_of<T>(line);
  Case<T> question(line, std::move(given), strided);
  row(question);
  question.check_all_known();
  return std::move(question.answers);
}

template <class T>
double time(const std::string& line, Tensors given, double budget) {
  const auto row = row_of<T>(line);
  Case<T> question(line, std::move(given), false);
  std::vector<double> seconds;
  for (double total = 0; total < budget || seconds.size() < 5; total += seconds.back()) {
    const auto start = std::chrono::steady_clock::now();
    question.repeat(row);
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  question.check_all_known();
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

double time_either(bool in_float64, const std::string& line, Tensors given, double budget) {
  return (in_float64 ? time<double> : time<float>)(line, std::move(given), budget);
}

#ifdef WEFT_HAS_ONNX
void save(const std::string& line, Tensors given, const std::string& path, int opset) {
  const auto row = row_of<float>(line);
  given.erase("dout");
  Case<float> question(line, std::move(given), false);
  row(question);

  const auto call = [&](const auto& inputs) { return question.result_for(inputs, row); };
  weft::io::save_onnx(path, {.opset = opset}, call, question.all_inputs()).check();
}
#else
constexpr std::nullptr_t save = nullptr;
#endif

Tensors solve_either(bool in_float64, const std::string& line, Tensors given, bool strided) {
  return (in_float64 ? solve<double> : solve<float>)(line, std::move(given), strided);
}

[[maybe_unused]] const bool added =
    solvers().emplace(device_name, Solver{[] { open_device(); }, solve_either, time_either, save}).second;

}  // namespace

template <class T>
Case<T>::Case(const std::string& line, Tensors given, bool strided)
    : Arguments(line), device_(open_device()), given_(std::move(given)), strided_(strided) {
  for (const weft::Index number : list("grad")) {
    if (given_.contains("dout")) tape_->watch(in(static_cast<int>(number)));
  }
}

template <class T>
int Case<T>::count() const {
  int number = 0;
  while (given_.contains("in" + std::to_string(number))) ++number;
  return number;
}

template <class T>
template <class U>
auto Case<T>::input(int number) const -> Of<U> {
  if (!inputs_.contains(number)) {
    const weft::NoGrad pause;
    const Of<U> x = to_tensor<U>(device_, stored(number), strided_);
    inputs_[number] =
        flag("channels_last") && x.rank() == 4 ? permute<0, 3, 1, 2>(contiguous(permute<0, 2, 3, 1>(x))) : x;
  }
  return as_tensor<U>(inputs_[number]);
}

template <class T>
auto Case<T>::in(int number) const -> Of<T> {
  return input<T>(number);
}

template <class T>
auto Case<T>::indices(int number) const -> Of<std::int64_t> {
  return input<std::int64_t>(number);
}

template <class T>
auto Case<T>::mask(int number) const -> Of<bool> {
  return input<bool>(number);
}

template <class T>
auto Case<T>::all_inputs() const -> std::vector<Any> {
  std::vector<Any> all;
  for (int i = 0; i < count(); ++i) all.push_back(is_indices(i) ? Any(indices(i)) : is_mask(i) ? Any(mask(i)) : in(i));
  return all;
}

template <class T>
auto Case<T>::result_for(const std::vector<Any>& inputs, void (*row)(Case&)) -> Any {
  for (int i = 0; const Any& each : inputs) inputs_[i++] = each;
  is_bound_ = true;
  try {
    row(*this);
  } catch (...) {
    inputs_.clear();
    throw;
  }
  inputs_.clear();
  return std::exchange(result_, {});
}

template <class T>
void Case<T>::repeat(void (*row)(Case&)) {
  const Extents leaves = list("grad");
  tape_.reset();
  if (!leaves.empty()) tape_.emplace();
  for (const weft::Index number : leaves) tape_->watch(in(static_cast<int>(number)));
  is_bound_ = true;
  row(*this);
  const Any result = std::exchange(result_, {});
  if (leaves.empty()) return;
  const Of<T> out = as_tensor<T>(result);
  if (!seed_.valid()) seed_ = detach(out) * 0 + randn_like(out);
  tape_->backward(out, seed_);
}

template <class T>
template <class U>
void Case<T>::put_result(const Of<U>& out) {
  if (is_bound_) {
    result_ = out;
  } else {
    answers["out"] = to_stored(out);
  }
}

template <class T>
auto Case<T>::joined(std::vector<Of<T>> parts) -> Of<T> {
  for (Of<T>& part : parts) part = flatten(part, 0);
  return cat(parts, 0);
}

template <class T>
void Case<T>::answer(const Of<T>& out) {
  put_result(out);
  if (!given_.contains("dout")) return;
  gradients_ = tape_->backward(out, to_tensor<T>(device_, given_.at("dout"), strided_));
  for (const weft::Index number : list("grad")) {
    answers["grad" + std::to_string(number)] = to_stored(gradients_[in(static_cast<int>(number))]);
  }
}

template <class T>
void Case<T>::answer(const Of<std::int64_t>& out) {
  put_result(out);
}

template <class T>
void Case<T>::answer(const Of<bool>& out) {
  put_result(out);
}

template <class T>
void Case<T>::load_field(const std::string& key, const Of<T>& field) const {
  load_from(given_, key, field);
}

template <class T>
void Case<T>::load_field(const std::string& key, const Of<std::int64_t>& field) const {
  load_from(given_, key, field);
}

template <class T>
void Case<T>::expect_state_size(std::size_t keys) const {
  std::size_t given = 0;
  for (const auto& entry : given_) given += entry.first.starts_with("state/") ? 1 : 0;
  if (given != keys) throw std::runtime_error("the state has keys that the module lacks");
}

template <class T>
void Case<T>::put_gradient(const std::string& key, const Of<T>& field) {
  if (given_.contains("dout")) answers["grad/" + key] = to_stored(gradients_[field]);
}

template <class T>
void Case<T>::put_state(const std::string& key, const Of<T>& field) {
  answers["state/" + key] = to_stored(field);
}

template <class T>
void Case<T>::put_state(const std::string& key, const Of<std::int64_t>& field) {
  answers["state/" + key] = to_stored(field);
}

template class Case<float>;
template class Case<double>;

}  // namespace conformance
