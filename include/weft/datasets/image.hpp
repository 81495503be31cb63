// Image files, and folders of them.
#pragma once

#include "weft/datasets/answer.hpp"
#include "weft/datasets/dataset.hpp"
#include "weft/io/file.hpp"

namespace weft::datasets { inline namespace WEFT_CONFIG {

/// [channels, height, width]
using Image = Tensor<Shape<dyn, dyn, dyn>, std::uint8_t>;

struct ImageOptions {
  /// 1 is grey, 3 is RGB and 4 is RGBA, whatever the file has.
  int channels = 3;

  /// The grey, from 0 to 255, that shows through transparent pixels when there is no fourth channel. With -1 their
  /// hidden colours show, as in torchvision.
  int background = 255;
};

}}  // namespace weft::datasets::WEFT_CONFIG

namespace weft::detail::loading { inline namespace WEFT_CONFIG {

inline Result<datasets::Image> image_on(const Cpu& device, const Text& path, const datasets::ImageOptions& options) {
  Answer answer(path,
                [&](Reply& reply) { read_image_file(path.c_str(), options.channels, options.background, reply); });
  if (!answer.status.ok()) return answer.status;
  return answer.take_tensor<Shape<dyn, dyn, dyn>, std::uint8_t>("read_image", device);
}

class ImageFiles final : public Source {
 public:
  ImageFiles(const Answer& listing, const datasets::ImageOptions& options)
      : Source(listing.layout.count()), options_(options) {
    const auto* labels = static_cast<const std::int64_t*>(listing.values);
    labels_.assign(labels, labels + size);
    for (std::size_t at = 0; at < listing.word_bytes;) {
      Words& list = static_cast<std::int64_t>(classes.size()) <= labels_.back() ? classes : paths;
      at += list.emplace_back(listing.words + at).size() + 1;
    }
  }

  bool sample(Index index, const Cpu& device, Part* parts) const override {
    static constexpr Extents scalar;
    const auto at = static_cast<std::size_t>(index);
    parts[0].own = handle_of(image_on(device, paths[at], options_).value());
    parts[1].elements = &labels_[at];
    parts[1].extents = &scalar;
    return static_cast<bool>(parts[0].own);
  }

  Words classes;
  Words paths;

 private:
  std::vector<std::int64_t> labels_;
  datasets::ImageOptions options_;
};

}}  // namespace weft::detail::loading::WEFT_CONFIG

namespace weft::datasets { inline namespace WEFT_CONFIG {

/// A JPEG, PNG or BMP file, known by its contents and turned upright by its EXIF tag. The image is
/// on the default device, and channels-last in its strides.
inline Result<Image> read_image(const std::string& path, const ImageOptions& options = {}) {
  return detail::loading::image_on(default_device(), path, options);
}

/// The numbers that a file stores, as [channels, height, width], for a mask or a depth map: a palette's indices and not
/// its colours, 16 bits in full, and the file's own channels. It is turned upright as `read_image` turns a photo. A
/// value that T cannot hold is an error.
template <class T = std::int64_t>
Result<Tensor<Shape<dyn, dyn, dyn>, T>> read_image_unchanged(const std::string& path) {
  using namespace detail::loading;
  static_assert(std::is_integral_v<T> || detail::is_real<T>,
                "read_image_unchanged: the type is an integer, float or double");
  Answer answer(path, [&](Reply& reply) { read_image_samples(path.c_str(), reply); });
  if (!answer.status.ok()) return answer.status;
  const auto samples = elements_as<T, std::uint16_t>("read_image_unchanged", path, answer);
  if (!samples.ok()) return samples.status();
  return Tensor<Shape<dyn, dyn, dyn>, T>(samples.value());
}

/// Writes [H, W] or [1, 3 or 4, H, W]. The elements are uint8, or floating-point from 0 to 1, to which they are
/// clamped. A failure leaves an older file as it was.
template <class S, class T, class D>
Status write_png(const std::string& path, const Tensor<S, T, D>& image) {
  using namespace detail;
  static_assert(std::is_same_v<T, std::uint8_t> || is_floating<T>, "write_png: an image is uint8 or floating-point");
  const Index channels = image.rank() == 3 ? image.size(0) : image.rank() == 2 ? 1 : 0;
  if ((channels != 1 && channels != 3 && channels != 4) || image.numel() == 0) {
    return failure(ErrorCode::shape_mismatch, path, ": ", image.shape(), " is not an image [1, 3 or 4, H, W]");
  }
  const ErrorWatch watch;
  const std::vector<T> planes = image.to_vector();
  if (watch.failed()) return failure(ErrorCode::invalid_argument, path, ": the image cannot be read from its device");
  const std::size_t area = planes.size() / static_cast<std::size_t>(channels);
  std::vector<std::uint8_t> pixels(planes.size());
  for (std::size_t i = 0; i < planes.size(); ++i) {
    const double value = is_floating<T> ? convert<double>(planes[i]) * 255 + 0.5 : convert<double>(planes[i]);
    pixels[i % area * static_cast<std::size_t>(channels) + i / area] = convert<std::uint8_t>(value);
  }
  const loading::Answer file(path, [&](loading::Reply& reply) {
    encode_png(path.c_str(), pixels.data(), {image.size(-2), image.size(-1), channels}, reply);
  });
  if (!file.status.ok()) return file.status;
  const Bytes pieces[] = {{static_cast<const std::byte*>(file.values), static_cast<std::size_t>(file.layout.count())}};
  return write_file(path, pieces, &files::png_format);
}

/// Images, each read when it is asked for, and their labels.
class ImageFolder : public Dataset<Image, Tensor<Shape<>, std::int64_t>> {
 public:
  /// No images.
  ImageFolder() = default;

  /// The name of each label.
  std::vector<std::string> classes() const { return files_ != nullptr ? files_->classes : detail::loading::Words(); }

  /// The file of each sample.
  std::vector<std::string> paths() const { return files_ != nullptr ? files_->paths : detail::loading::Words(); }

 private:
  friend struct detail::Access;
  explicit ImageFolder(const detail::loading::ImageFiles* files)
      : Dataset(detail::loading::dataset_of<Dataset>(files)), files_(files) {}

  const detail::loading::ImageFiles* files_ = nullptr;
};

/// Each folder inside `path` is a class, and holds its images at any depth. Classes and images are sorted by name,
/// as in torchvision. Hidden files and those that are not images are passed over.
inline Result<ImageFolder> from_image_folder(const std::string& path, const ImageOptions& options = {}) {
  using namespace detail::loading;
  const Answer listing(path, [&](Reply& reply) { list_image_folder(path.c_str(), reply); });
  if (!listing.status.ok()) return listing.status;
  return detail::Access::make<ImageFolder>(new ImageFiles(listing, options));
}

}}  // namespace weft::datasets::WEFT_CONFIG
