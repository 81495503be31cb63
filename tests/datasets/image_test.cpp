// Image files, folders of them, and transforms.
#include "weft/datasets/image.hpp"

#include <cstdio>

// After <cstdio>, which jpeglib.h needs.
#include <jpeglib.h>
#include <png.h>
#include <zlib.h>

#include <set>

#include "datasets/scratch.hpp"
#include "support.hpp"
#include "weft/datasets/loader.hpp"
#include "weft/datasets/transforms.hpp"

namespace {

using namespace weft;
using namespace weft::datasets;
using namespace std::string_literals;
using testing::ElementsAre;
using Pixels = std::vector<std::uint8_t>;

Image image_of(const Pixels& pixels, Index channels, Index height, Index width) {
  return tensor(pixels, {channels, height, width});
}

Image noise(Index channels, Index height, Index width) {
  return randint<std::uint8_t>(Cpu({.seed = 1}), 0, 256, {channels, height, width});
}

std::string exif_with(int orientation) {
  return "MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0"s + static_cast<char>(orientation) + "\0\0\0\0\0\0"s;
}

// `pixels` are rows of `width`, with their channels side by side.
std::string jpeg_of(Pixels pixels, unsigned width, J_COLOR_SPACE space, int orientation = 0, bool progressive = false) {
  jpeg_error_mgr errors;
  jpeg_compress_struct info;
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  info.in_color_space = space;
  info.input_components = space == JCS_GRAYSCALE ? 1 : space == JCS_RGB ? 3 : 4;
  const std::size_t row_bytes = width * static_cast<std::size_t>(info.input_components);
  info.image_width = width;
  info.image_height = static_cast<unsigned>(pixels.size() / row_bytes);
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 100, TRUE);
  if (progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  if (const std::string exif = "Exif\0\0"s + exif_with(orientation); orientation != 0) {
    jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(exif.data()), exif.size());
  }
  for (JSAMPROW row = pixels.data(); info.next_scanline < info.image_height; row += row_bytes) {
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(reinterpret_cast<char*>(bytes), size);
  std::free(bytes);
  return file;
}

std::string big_endian(unsigned long number) {
  return {static_cast<char>(number >> 24), static_cast<char>(number >> 16), static_cast<char>(number >> 8),
          static_cast<char>(number)};
}

std::string chunk_of(const std::string& name, const std::string& body) {
  const std::string both = name + body;
  return big_endian(body.size()) + both +
         big_endian(crc32(0, reinterpret_cast<const Bytef*>(both.data()), both.size()));
}

// Each of the `rows` begins with its filter, 0.
std::string png_of(unsigned width, unsigned height, char depth, char colour, const std::string& rows,
                   const std::string& chunks = "") {
  std::string packed(compressBound(rows.size()), '\0');
  uLongf size = packed.size();
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(rows.data()), rows.size());
  return "\x89PNG\r\n\x1A\n" + chunk_of("IHDR", big_endian(width) + big_endian(height) + depth + colour + "\0\0\0"s) +
         chunks + chunk_of("IDAT", packed.substr(0, size)) + chunk_of("IEND", "");
}

// Four pixels in a row, blue first.
const std::string bitmap = "BMB\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0\4\0\0\0\1\0\0\0\1\0\x18\0"s + std::string(24, '\0') +
                           "\1\2\3\4\5\6\7\x08\x09\x0A\x0B\x0C";

class Images : public testing::Test {
 protected:
  Image read(std::string_view file, const ImageOptions& options = {}) const {
    return read_image(scratch.write("photo", file), options).value();
  }

  test::Scratch scratch;
};

TEST_F(Images, APngComesBackAsItWasWritten) {
  for (const int channels : {1, 3, 4}) {
    const Image image = noise(channels, 5, 7);
    write_png(scratch / "a.png", test::scattered(image)).check();
    const Image back = read_image(scratch / "a.png", {.channels = channels}).value();
    EXPECT_EQ(back.shape(), image.shape());
    EXPECT_EQ(back.to_vector(), image.to_vector());
  }
  write_png(scratch / "a.png", tensor<Shape<1, 4>>({-1, 0.5, 1, 7})).check();
  EXPECT_THAT(read_image(scratch / "a.png", {.channels = 1}).value().to_vector(), ElementsAre(0, 128, 255, 255));
  EXPECT_FAILS("[2, 5, 7] is not an image", write_png(scratch / "a.png", noise(2, 5, 7)).check());
  EXPECT_FAILS("it is JPEG, but this call writes PNG", write_png(scratch / "a.JPG", noise(1, 1, 1)).check());
  EXPECT_FALSE(std::filesystem::exists(scratch / "a.JPG"));
  EXPECT_EQ(write_png(scratch / "absent/a.png", noise(1, 1, 1)).code(), ErrorCode::io);
}

TEST_F(Images, EveryKindOfPixelBecomesTheChannelsAskedFor) {
  EXPECT_THAT(read(png_of(1, 1, 16, PNG_COLOR_TYPE_GRAY, "\0\x80\x80"s)).to_vector(), ElementsAre(128, 128, 128));
  EXPECT_THAT(read(png_of(2, 1, 1, PNG_COLOR_TYPE_GRAY, "\0\x80"s), {.channels = 1}).to_vector(), ElementsAre(255, 0));
  EXPECT_THAT(read(png_of(1, 1, 8, PNG_COLOR_TYPE_RGB, "\0\xFF\0\0"s), {.channels = 1}).to_vector(), ElementsAre(76));
  const std::string palette = chunk_of("PLTE", "\1\2\3\4\5\6") + chunk_of("tRNS", "\0"s);
  EXPECT_THAT(read(png_of(2, 1, 8, PNG_COLOR_TYPE_PALETTE, "\0\0\1"s, palette)).to_vector(),
              ElementsAre(255, 4, 255, 5, 255, 6));

  const std::string veiled = png_of(1, 1, 8, PNG_COLOR_TYPE_GRAY_ALPHA, "\0\x64\x33"s);
  EXPECT_THAT(read(veiled, {.channels = 1}).to_vector(), ElementsAre(224));
  EXPECT_THAT(read(veiled, {.channels = 1, .background = 0}).to_vector(), ElementsAre(20));
  EXPECT_THAT(read(veiled, {.channels = 1, .background = -1}).to_vector(), ElementsAre(100));
  EXPECT_THAT(read(veiled, {.channels = 4}).to_vector(), ElementsAre(100, 100, 100, 51));
  EXPECT_FAILS("channels is 2", read(veiled, {.channels = 2}));

  EXPECT_THAT(test::values(read(jpeg_of({90}, 1, JCS_GRAYSCALE))), test::near({90, 90, 90}, 1));
  EXPECT_THAT(test::values(read(jpeg_of({200, 100, 50}, 1, JCS_RGB))), test::near({200, 100, 50}, 1));
  EXPECT_THAT(test::values(read(jpeg_of({255, 100, 0, 51}, 1, JCS_CMYK))), test::near({51, 20, 0}, 1));
  EXPECT_THAT(read(bitmap).to_vector(), ElementsAre(3, 6, 9, 12, 2, 5, 8, 11, 1, 4, 7, 10));
}

TEST_F(Images, AMaskKeepsItsIds) {
  const auto ids = [&](const std::string& file) { return read_image_unchanged(scratch.write("mask", file)).value(); };
  const std::string palette = chunk_of("PLTE", "\7\7\7\7\7\7\4\5\6") + chunk_of("tRNS", "\0"s);
  EXPECT_THAT(ids(png_of(3, 1, 8, PNG_COLOR_TYPE_PALETTE, "\0\2\0\1"s, palette)).to_vector(), ElementsAre(2, 0, 1));
  EXPECT_THAT(ids(png_of(3, 1, 2, PNG_COLOR_TYPE_PALETTE, "\0\x84"s, palette)).to_vector(), ElementsAre(2, 0, 1));
  EXPECT_THAT(ids(png_of(2, 1, 1, PNG_COLOR_TYPE_GRAY, "\0\x80"s)).to_vector(), ElementsAre(1, 0));
  EXPECT_THAT(ids(png_of(2, 1, 8, PNG_COLOR_TYPE_GRAY_ALPHA, "\0\1\2\3\4"s)).to_vector(), ElementsAre(1, 3, 2, 4));
  const std::string indexed_bitmap = "BMB\0\0\0\0\0\0\0\x3E\0\0\0\x28\0\0\0\4\0\0\0\1\0\0\0\1\0\x08\0"s +
                                     std::string(24, '\0') + "abc\0def\0\1\0\0\1"s;
  EXPECT_THAT(ids(indexed_bitmap).to_vector(), ElementsAre(1, 0, 0, 1));
  EXPECT_EQ(ids(bitmap).shape(), Extents({3, 1, 4}));

  const auto deep = ids(png_of(2, 1, 16, PNG_COLOR_TYPE_GRAY, "\0\0\3\xFF\xFE"s, chunk_of("eXIf", exif_with(8))));
  EXPECT_EQ(deep.shape(), Extents({1, 2, 1}));
  EXPECT_THAT(deep.to_vector(), ElementsAre(65534, 3));
  EXPECT_FAILS("65534 cannot be read as uint8", read_image_unchanged<std::uint8_t>(scratch / "mask").value());
}

// The orders are those of Pillow's exif_transpose.
TEST_F(Images, AnExifTagTurnsThePhotoUpright) {
  const Pixels orders[] = {{0, 1, 2, 3, 4, 5}, {2, 1, 0, 5, 4, 3}, {5, 4, 3, 2, 1, 0}, {3, 4, 5, 0, 1, 2},
                           {0, 3, 1, 4, 2, 5}, {3, 0, 4, 1, 5, 2}, {5, 2, 4, 1, 3, 0}, {2, 5, 1, 4, 0, 3}};
  for (int tag = 1; tag <= 8; ++tag) {
    const std::string png = png_of(3, 2, 8, PNG_COLOR_TYPE_GRAY, "\0\0\1\2\0\3\4\5"s, chunk_of("eXIf", exif_with(tag)));
    EXPECT_EQ(read(png, {.channels = 1}).to_vector(), orders[tag - 1]);
    EXPECT_EQ(read(png).size(1), tag > 4 ? 3 : 2);
  }
  const Pixels pixels = noise(3, 70, 90).to_vector();
  const Image turned = flip(transpose(read(jpeg_of(pixels, 90, JCS_RGB)), 1, 2), 2);
  EXPECT_EQ(read(jpeg_of(pixels, 90, JCS_RGB, 6)).to_vector(), turned.to_vector());
}

TEST_F(Images, AFileCutAnywhereIsAnError) {
  const Pixels pixels = noise(3, 9, 9).to_vector();
  write_png(scratch / "a.png", noise(3, 9, 9)).check();
  for (const std::string& file : {jpeg_of(pixels, 9, JCS_RGB, 6), jpeg_of(pixels, 9, JCS_RGB, 0, true),
                                  test::contents_of(scratch / "a.png"), bitmap}) {
    EXPECT_TRUE(read(file).valid());
    for (std::size_t size = 0; size < file.size(); ++size) EXPECT_FAILS("photo: ", read(file.substr(0, size)));
  }
  const std::string jpeg = jpeg_of(pixels, 9, JCS_RGB);
  EXPECT_FAILS("premature end", read(jpeg.substr(0, jpeg.size() - 60) + "\xFF\xD9"));
  EXPECT_FAILS("Not enough image data", read(png_of(1, 2, 8, PNG_COLOR_TYPE_GRAY, "\0\0"s)));
  EXPECT_FAILS("20000 x 20000 pixels", read(png_of(20000, 20000, 8, PNG_COLOR_TYPE_GRAY, "\0"s)));
  EXPECT_FAILS("not JPEG, PNG or BMP", read("<html>"));
}

TEST_F(Images, AFolderForEachClass) {
  const std::string wide = jpeg_of(noise(3, 4, 6).to_vector(), 6, JCS_RGB);
  for (const char* name : {"dog/b.JPG", "dog/a.jpeg", "cat/old/c.png"}) scratch.write(name, wide);
  scratch.write("cat/z.bmp", bitmap);
  for (const char* name : {"dog/._a.jpeg", "dog/Thumbs.db", "notes.txt", ".git/x.png", "__MACOSX/dog/a.jpeg"}) {
    scratch.write(name, "litter");
  }
  const ImageFolder folder = from_image_folder(scratch.path() + "/").value();
  EXPECT_THAT(folder.classes(), ElementsAre("cat", "dog"));
  EXPECT_THAT(folder.paths(), ElementsAre(scratch / "cat/z.bmp", scratch / "cat/old/c.png", scratch / "dog/a.jpeg",
                                          scratch / "dog/b.JPG"));
  const auto fitted = transform(folder, [](auto image) { return center_crop(resize(image, 3), 3); });
  DataLoader loader(Cpu(), fitted, {.batch_size = 4, .num_workers = 2});
  const auto [images, labels] = loader.next();
  EXPECT_EQ(images.shape(), Extents({4, 3, 3, 3}));
  EXPECT_THAT(labels.to_vector(), ElementsAre(0, 0, 1, 1));
  EXPECT_FAILS("resize, crop or pad", DataLoader(Cpu(), folder, {.batch_size = 2}).next());

  scratch.write("dog/b.JPG", wide.substr(0, 300));
  EXPECT_FAILS("b.JPG: truncated", loader.next());
  scratch.write("dog/c.HEIC", "");
  EXPECT_FAILS("c.HEIC: only JPEG", from_image_folder(scratch.path()).value());
  scratch.write("dog/c.DCM", "");
  EXPECT_FAILS("c.DCM: only JPEG", from_image_folder(scratch.path()).value());
  std::filesystem::create_directory_symlink(scratch / "cat", scratch / "cat/old/loop");
  EXPECT_FAILS("leads to this folder twice", from_image_folder(scratch.path()).value());
  scratch.write("bird/notes.txt", "");
  EXPECT_FAILS("bird: this class has no", from_image_folder(scratch.path()).value());
  EXPECT_FAILS("it has no folders", from_image_folder(scratch / "bird").value());
}

// The values are those of Pillow's resize.
TEST(Transforms, ResizeGivesPillowsBytes) {
  Pixels pixels;
  for (int i = 0; i < 35; ++i) pixels.push_back(static_cast<std::uint8_t>(i * i * 7));
  const Image image = image_of(pixels, 1, 5, 7);
  const std::tuple<Interpolation, Pixels, Pixels> cases[] = {
      {Interpolation::bilinear, {68, 120, 191, 99, 123, 163}, {63, 91, 87, 87, 162, 111, 151, 200, 211}},
      {Interpolation::bicubic, {60, 115, 200, 103, 119, 166}, {60, 95, 88, 83, 159, 100, 145, 206, 211}},
      {Interpolation::nearest_exact, {192, 188, 240, 60, 192, 124}, {92, 39, 39, 0, 231, 220, 223, 223, 240}}};
  for (const auto& [mode, small, wide] : cases) {
    EXPECT_EQ(resize(image, {2, 3}, {mode}).to_vector(), small);
    EXPECT_EQ(resize(image, {1, 9}, {mode}).to_vector(), wide);
    EXPECT_THAT(test::values(resize(cast<float>(image), {2, 3}, {mode})), test::near({small.begin(), small.end()}, 1));
    const Image colour = noise(3, 9, 8);
    EXPECT_EQ(select<0>(resize(test::scattered(colour), 5, {mode}), 2).to_vector(),
              resize(select<0>(colour, 2), 5, {mode}).to_vector());
  }
  EXPECT_EQ(resize(image, 4).shape(), Extents({1, 4, 5}));
  EXPECT_EQ(resize(image, 5).to_vector(), pixels);
  EXPECT_FAILS("the size is [0]", resize(image, 0));
}

TEST(Transforms, CropsAndFlips) {
  const Image row = image_of({1, 2, 3, 4, 5}, 1, 1, 5);
  EXPECT_THAT(center_crop(row, {1, 4}).to_vector(), ElementsAre(1, 2, 3, 4));  // halves round to even
  EXPECT_THAT(center_crop(row, {1, 2}).to_vector(), ElementsAre(3, 4));
  EXPECT_THAT(center_crop(row, {1, 8}).to_vector(), ElementsAre(0, 1, 2, 3, 4, 5, 0, 0));
  EXPECT_THAT(random_horizontal_flip(row, 1).to_vector(), ElementsAre(5, 4, 3, 2, 1));
  EXPECT_THAT(random_horizontal_flip(row, 0).to_vector(), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(random_vertical_flip(image_of({1, 2}, 1, 2, 1), 1).to_vector(), ElementsAre(2, 1));
  EXPECT_FAILS("is smaller than [2]", random_crop(row, 2));

  std::set<Pixels> windows;
  std::set<Pixels> zooms;
  int flips = 0;
  for (int i = 0; i < 200; ++i) {
    windows.insert(random_crop(image_of({7}, 1, 1, 1), 2, {.padding = 1}).to_vector());
    zooms.insert(random_resized_crop(image_of({1, 2, 3, 4}, 1, 2, 2), 1, {.scale = {0.25, 0.25}}).to_vector());
    flips += random_horizontal_flip(row, 0.1).at(0, 0, 0) == 5 ? 1 : 0;
  }
  EXPECT_EQ(windows, (std::set<Pixels>{{7, 0, 0, 0}, {0, 7, 0, 0}, {0, 0, 7, 0}, {0, 0, 0, 7}}));
  EXPECT_EQ(zooms, (std::set<Pixels>{{1}, {2}, {3}, {4}}));
  EXPECT_NEAR(flips, 20, 15);
  EXPECT_THAT(random_resized_crop(row, 1, {.scale = {1, 1}}).to_vector(), ElementsAre(3));  // no window fits
}

TEST(Transforms, Normalize) {
  const auto image = tensor<Shape<2, 1, 2>, std::uint8_t>({0, 255, 51, 102});
  const Tensor<Shape<2, 1, 2>> result = normalize(image, {0.5, 0.2F}, {0.25, 2});
  EXPECT_THAT(test::values(result), test::near({-2, 2, 0, 0.1}));
  EXPECT_THAT(test::values(normalize(tensor({1, 3}), {1}, {2})), test::near({0, 1}));
  EXPECT_FAILS("is not [..., 3, H, W]", normalize(image, {0, 0, 0}, {1, 1, 1}));
  EXPECT_FAILS("a deviation is 0", normalize(image, {0}, {0}));
}

}  // namespace
