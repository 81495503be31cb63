// IDX files, the format of MNIST and its kin, plain or gzipped.
#pragma once

#include "weft/datasets/answer.hpp"
#include "weft/datasets/dataset.hpp"

namespace weft::datasets { inline namespace WEFT_CONFIG {

/// The file's tensor, on the default device. A value that an integer type T cannot hold is an error.
template <class T = std::uint8_t>
Result<Tensor<AnyShape, T>> read_idx(const std::string& path) {
  using namespace detail::loading;
  IdxType type{};
  Answer answer(path, [&](Reply& reply) { read_idx_file(path.c_str(), type, reply); });
  if (!answer.status.ok()) return answer.status;
  switch (type) {
    case IdxType::uint8: return elements_as<T, std::uint8_t>("read_idx", path, answer);
    case IdxType::int8: return elements_as<T, std::int8_t>("read_idx", path, answer);
    case IdxType::int16: return elements_as<T, std::int16_t>("read_idx", path, answer);
    case IdxType::int32: return elements_as<T, std::int32_t>("read_idx", path, answer);
    case IdxType::float32: return elements_as<T, float>("read_idx", path, answer);
    default: return elements_as<T, double>("read_idx", path, answer);
  }
}

/// Images and their labels, from files of [n, H, W] and [n]. An image is uint8 [1, H, W], or by the rank of S
/// [H, W] or [H * W]: `from_idx<Shape<1, 28, 28>>`, `from_idx<Shape<784>>`.
template <class S = Shape<1, dyn, dyn>>
Result<Dataset<Tensor<S, std::uint8_t>, Tensor<Shape<>, std::int64_t>>> from_idx(const std::string& images_path,
                                                                                 const std::string& labels_path) {
  using namespace detail;
  const auto images = read_idx<std::uint8_t>(images_path);
  if (!images.ok()) return images.status();
  const Extents& stored = images.value().shape();
  Extents image = stored.size() == 3 ? replaced(stored, 0, 1) : part(stored, 1);
  if (S::rank == 1) image = product(image);
  if (S::rank == 2 && stored.size() == 3) image = part(stored, 1);
  if (stored.size() < 2 || (S::rank != dyn && same_shape_rule(image, extents_of<S>).problem != nullptr)) {
    return failure(ErrorCode::bad_format, images_path, ": it holds ", stored, ", which is not images of ",
                   extents_of<S>);
  }
  const auto labels = read_idx<std::int64_t>(labels_path);
  if (!labels.ok()) return labels.status();
  if (labels.value().shape() != Extents(stored[0])) {
    return failure(ErrorCode::bad_format, labels_path, ": it holds ", labels.value().shape(),
                   ", which is not a label for each of the ", stored[0], " images of ", images_path);
  }
  auto* rows = new loading::Rows(stored[0]);
  auto set = loading::dataset_of<Dataset<Tensor<S, std::uint8_t>, Tensor<Shape<>, std::int64_t>>>(rows);
  rows->add("from_idx", images.value(), image, 0, product(image));
  rows->add("from_idx", labels.value(), {}, 0, 1);
  return set;
}

}}  // namespace weft::datasets::WEFT_CONFIG
