// Reads an image of any format, upright and with the channels that were asked for.
#include "datasets/picture.hpp"

#ifdef WEFT_HAS_EXIF
#include <libexif/exif-data.h>
#endif

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

void check_pixels(const char* path, std::uint64_t rows, std::uint64_t columns) {
  constexpr std::uint64_t most = 1 << 28;
  if (rows > 0 && columns > 0 && rows <= most / columns) return;
  reject_file(path, "it is ", columns, " x ", rows, " pixels, and an image has 1 to ", most);
}

Picture::Picture(const char* path, std::uint64_t rows, std::uint64_t columns, int depth, int bytes)
    : height(static_cast<Index>(rows)), width(static_cast<Index>(columns)), channels(depth), sample_bytes(bytes) {
  check_pixels(path, rows, columns);
  pixels.resize(static_cast<std::size_t>(height * width * channels * sample_bytes));
}

namespace {

Picture decode(const char* path, Samples samples) {
  const Block bytes = Input(path).read_rest();
  const std::string_view file(bytes.data<char>(), bytes.size());
  if (file.starts_with("\xFF\xD8")) return decode_jpeg(path, file);
  if (file.starts_with("\x89PNG")) return decode_png(path, file, samples);
  if (file.starts_with("BM")) return decode_bitmap(path, file, samples);
  reject_file(path, file.empty() ? "it is empty" : "its contents are not JPEG, PNG or BMP: convert it to one of them");
}

// From 1 to 8. A tag that makes no sense counts as upright, as it does in viewers.
int orientation_of([[maybe_unused]] const char* path, const std::string& exif) {
  if (exif.empty()) return 1;
#ifdef WEFT_HAS_EXIF
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(exif.data()),
                      static_cast<unsigned>(exif.size()));
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->data == nullptr) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  ExifLong value = 1;
  if (entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) value = exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= 4) value = exif_get_long(entry->data, order);
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
#else
  reject_without(path, "a photo with EXIF tags", "libexif", "libexif-dev");
#endif
}

void convert_pixel(const unsigned char* from, int stored, unsigned char* to, int channels, int background) {
  const int alpha = stored % 2 == 0 ? from[stored - 1] : 255;
  int colour[4] = {from[0], from[stored > 2 ? 1 : 0], from[stored > 2 ? 2 : 0], alpha};
  if (alpha != 255 && channels != 4 && background >= 0) {
    for (int i = 0; i < 3; ++i) colour[i] = (colour[i] * alpha + background * (255 - alpha) + 127) / 255;
  }
  // The luma of ITU-R 601, in 16-bit fixed point.
  if (channels == 1) colour[0] = (colour[0] * 19595 + colour[1] * 38470 + colour[2] * 7471 + 0x8000) >> 16;
  for (int i = 0; i < channels; ++i) to[i] = static_cast<unsigned char>(colour[i]);
}

// A picture as it is meant to be seen.
struct Upright {
  Upright(const Picture& stored, int orientation)
      : swapped(orientation > 4), height(stored.height), width(stored.width) {
    const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    const Index pixel = Index{stored.channels} * stored.sample_bytes;
    corner = stored.row(from_bottom ? height - 1 : 0) + (from_right ? width - 1 : 0) * pixel;
    across = from_right ? -pixel : pixel;
    down = (from_bottom ? -pixel : pixel) * width;
    if (swapped) std::swap(across, down), std::swap(height, width);
  }

  // Calls `use(pixel, place)` for each pixel, with its place among the upright ones, row-major.
  template <class Use>
  void for_each(Use use) const {
    const Index strip = swapped ? 64 : width;  // keeps the rows that a turn reads in the cache
    for (Index left = 0; left < width; left += strip) {
      const Index right = smaller(left + strip, width);
      for (Index y = 0; y < height; ++y) {
        for (Index x = left; x < right; ++x) use(corner + y * down + x * across, y * width + x);
      }
    }
  }

  bool swapped;
  Index height;
  Index width;
  const unsigned char* corner;
  Index across;
  Index down;
};

Picture converted(const char* path, Picture stored, int channels, int background) {
  const int orientation = orientation_of(path, stored.exif);
  if (orientation == 1 && channels == stored.channels) return stored;
  const Upright upright(stored, orientation);
  Picture result(path, static_cast<std::uint64_t>(upright.height), static_cast<std::uint64_t>(upright.width), channels);
  upright.for_each([=, to = result.row(0), depth = stored.channels](const unsigned char* pixel, Index place) {
    convert_pixel(pixel, depth, to + place * channels, channels, background);
  });
  return result;
}

}  // namespace

void read_image_samples(const char* path, Reply& reply) noexcept {
  answer(reply, [&] {
    const Picture stored = decode(path, Samples::stored);
    const Upright upright(stored, orientation_of(path, stored.exif));
    const Index area = upright.height * upright.width;
    Block planes(static_cast<std::size_t>(area * stored.channels) * sizeof(std::uint16_t));
    upright.for_each([&](const unsigned char* sample, Index place) {
      for (int channel = 0; channel < stored.channels; ++channel, sample += stored.sample_bytes) {
        const int value = stored.sample_bytes == 2 ? sample[0] << 8 | sample[1] : sample[0];
        planes.data<std::uint16_t>()[channel * area + place] = static_cast<std::uint16_t>(value);
      }
    });
    give_values(reply, std::move(planes), {stored.channels, upright.height, upright.width});
  });
}

void read_image_file(const char* path, int channels, int background, Reply& reply) noexcept {
  answer(reply, [&] {
    if ((channels != 1 && channels != 3 && channels != 4) || background < -1 || background > 255) {
      reject(ErrorCode::invalid_argument, path, ": channels is ", channels, " and background is ", background,
             ": they must be 1, 3 or 4, and -1 to 255");
    }
    Picture picture = converted(path, decode(path, Samples::colours), channels, background);
    give_values(reply, std::move(picture.pixels), {channels, picture.height, picture.width}, {1, 2, 0});
  });
}

}}  // namespace weft::detail::loading::WEFT_RELEASE
