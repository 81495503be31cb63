// PNG files, by libpng.
#include <cstdio>

#include "datasets/picture.hpp"

#ifdef WEFT_HAS_PNG
#include <png.h>
#endif

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

#ifdef WEFT_HAS_PNG

namespace {

struct PngDecoder {
  explicit PngDecoder(std::string_view file) : unread(file) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  [[noreturn]] static void stop(png_structp png, const char* cause) {
    auto& self = *static_cast<PngDecoder*>(png_get_error_ptr(png));
    std::snprintf(self.message, sizeof self.message, "%s", cause);
    std::longjmp(self.landing, 1);
  }

  static void read(png_structp png, png_bytep to, std::size_t count) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (count > self.unread.size()) png_error(png, "it is truncated");
    self.unread.remove_prefix(self.unread.copy(reinterpret_cast<char*>(to), count));
  }

  std::string_view unread;
  png_structp png = nullptr;
  png_infop info = nullptr;
  std::jmp_buf landing{};
  char message[200]{};
};

}  // namespace

Picture decode_png(const char* path, std::string_view file, Samples samples) {
  PngDecoder decoder(file);
  png_structp& png = decoder.png;
  png_infop& info = decoder.info;
  const auto run = [&](const auto& calls) {
    if (survives(decoder.landing, calls)) return;
    reject_file(path, "cannot decode it as PNG: ", static_cast<const char*>(decoder.message));
  };
  int passes = 0;
  run([&] {
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &decoder, PngDecoder::stop, [](png_structp, const char*) {});
    info = png_create_info_struct(png);
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, &decoder, PngDecoder::read);
    // Compressed comments and profiles are of no use here, and could unpack to any size.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, reinterpret_cast<png_const_bytep>("zTXt\0iTXt\0iCCP"), 3);
    png_read_info(png, info);
    if (samples == Samples::colours) {
      png_set_expand(png);
      png_set_scale_16(png);
    } else {
      png_set_packing(png);
    }
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  Picture picture(path, png_get_image_height(png, info), png_get_image_width(png, info), png_get_channels(png, info),
                  png_get_bit_depth(png, info) / 8);
  run([&] {
    for (int pass = 0; pass < passes; ++pass) {
      for (Index y = 0; y < picture.height; ++y) png_read_row(png, picture.row(y), nullptr);
    }
    png_read_end(png, info);
  });
  png_uint_32 size = 0;
  if (png_bytep exif = nullptr; png_get_eXIf_1(png, info, &size, &exif) != 0) {
    picture.exif.append(exif_mark).append(reinterpret_cast<const char*>(exif), size);
  }
  return picture;
}

void encode_png(const char* path, const std::uint8_t* pixels, const Extents& extents, Reply& reply) noexcept {
  answer(reply, [&] {
    check_pixels(path, static_cast<std::uint64_t>(extents[0]), static_cast<std::uint64_t>(extents[1]));
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    image.height = static_cast<png_uint_32>(extents[0]);
    image.width = static_cast<png_uint_32>(extents[1]);
    image.format = extents[2] == 1 ? PNG_FORMAT_GRAY : extents[2] == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_RGBA;
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    Block file(size);
    if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels, 0, nullptr) == 0) {
      reject(ErrorCode::invalid_argument, path, ": cannot encode it: ", static_cast<const char*>(image.message));
    }
    give_values(reply, std::move(file), size);
  });
}

#else

Picture decode_png(const char* path, std::string_view /*file*/, Samples /*samples*/) {
  reject_without(path, "a PNG file", "libpng", "libpng-dev");
}

void encode_png(const char* path, const std::uint8_t* /*pixels*/, const Extents& /*extents*/, Reply& reply) noexcept {
  answer(reply, [&] { decode_png(path, {}, {}); });
}

#endif

}}  // namespace weft::detail::loading::WEFT_RELEASE
