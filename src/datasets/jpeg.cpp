// JPEG files, by libjpeg.
#include <cstdio>

#include "datasets/picture.hpp"

#ifdef WEFT_HAS_JPEG
#include <jpeglib.h>

// After jpeglib.h, whose settings it reads.
#include <jerror.h>
#endif

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

#ifdef WEFT_HAS_JPEG

namespace {

// Each scan of a progressive file walks the whole image. Real files have about ten.
constexpr int most_scans = 200;

struct Decoder {
  Decoder() {
    info.err = jpeg_std_error(&errors);
    info.client_data = this;
    errors.error_exit = stop;
    errors.emit_message = warn;
    progress.progress_monitor = count_scans;
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&info); }

  [[noreturn]] static void stop(j_common_ptr common) {
    auto& self = *static_cast<Decoder*>(common->client_data);
    self.errors.format_message(common, self.message);
    std::longjmp(self.landing, 1);
  }

  // After most warnings the library would fill the rest of the picture with grey. These are oddities of cameras.
  static void warn(j_common_ptr common, int level) {
    const int code = common->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                          code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) stop(common);
  }

  static void count_scans(j_common_ptr common) {
    auto& self = *static_cast<Decoder*>(common->client_data);
    if (self.info.input_scan_number <= most_scans) return;
    std::snprintf(self.message, sizeof self.message, "it has more than %d scans", most_scans);
    std::longjmp(self.landing, 1);
  }

  jpeg_decompress_struct info{};
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{};
  std::jmp_buf landing{};
  char message[JMSG_LENGTH_MAX]{};
};

// The inks are stored inverted, as Adobe's programs began doing.
void cmyk_to_rgb(Picture& picture) {
  unsigned char* pixels = picture.pixels.data();
  for (Index at = 0; at < picture.height * picture.width; ++at) {
    const int light = pixels[4 * at + 3];
    for (int i = 0; i < 3; ++i)
      pixels[3 * at + i] = static_cast<unsigned char>((pixels[4 * at + i] * light + 127) / 255);
  }
  picture.channels = 3;
}

}  // namespace

Picture decode_jpeg(const char* path, std::string_view file) {
  Decoder decoder;
  jpeg_decompress_struct& info = decoder.info;
  const auto run = [&](const auto& calls) {
    if (survives(decoder.landing, calls)) return;
    reject_file(path, decoder.errors.msg_code == JWRN_JPEG_EOF ? "truncated: " : "cannot decode it as JPEG: ",
                static_cast<const char*>(decoder.message));
  };
  run([&] {
    jpeg_create_decompress(&info);
    info.progress = &decoder.progress;
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_save_markers(&info, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&info, TRUE);
    jpeg_calc_output_dimensions(&info);
  });
  if (info.out_color_space == JCS_UNKNOWN) reject_file(path, "its colours are not grey, RGB or CMYK");

  Picture picture(path, info.output_height, info.output_width, info.output_components);
  for (auto* marker = info.marker_list; marker != nullptr && picture.exif.empty(); marker = marker->next) {
    const std::string_view segment(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (segment.starts_with(exif_mark)) picture.exif = segment;
  }
  run([&] {
    jpeg_start_decompress(&info);
    while (info.output_scanline < info.output_height) {
      JSAMPROW row = picture.row(info.output_scanline);
      jpeg_read_scanlines(&info, &row, 1);
    }
    jpeg_finish_decompress(&info);
  });
  if (picture.channels == 4) cmyk_to_rgb(picture);
  return picture;
}

#else

Picture decode_jpeg(const char* path, std::string_view /*file*/) {
  reject_without(path, "a JPEG file", "libjpeg", "libjpeg-dev");
}

#endif

}}  // namespace weft::detail::loading::WEFT_RELEASE
