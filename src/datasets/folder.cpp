// Lists a folder of images for each class.
#include <algorithm>
#include <set>

#include "datasets/support.hpp"
#include "paths.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {
namespace {

constexpr int most_depth = 64;
constexpr std::string_view readable[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".bmp", ".dib"};

// Images too, so passing over them would shrink the dataset in silence.
constexpr std::string_view unreadable[] = {".webp", ".gif", ".tif", ".tiff", ".heic", ".heif", ".avif", ".jxl", ".jp2",
                                           ".ppm",  ".pgm", ".pbm", ".tga",  ".dng",  ".cr2",  ".nef",  ".pnm", ".pfm",
                                           ".j2k",  ".exr", ".hdr", ".dcm",  ".cr3",  ".arw",  ".orf",  ".raf", ".rw2"};

// What systems and archivers leave behind, besides names that begin with a dot.
constexpr std::string_view litter[] = {"__MACOSX",     "__pycache__", "@eaDir",
                                       "$RECYCLE.BIN", "lost+found",  "System Volume Information"};

bool among(Names names, std::string_view name) { return std::find(names.begin(), names.end(), name) != names.end(); }

struct Entries {
  std::vector<std::string> folders;
  std::vector<std::string> files;
};

Entries entries_of(const std::string& folder) {
  Entries found;
  std::error_code error;
  for (fs::directory_iterator next(as_path(folder), error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    const std::string name = as_text(next->path().filename());
    if (name.starts_with('.') || among(litter, name)) continue;
    std::error_code broken;
    const bool is_folder = next->is_directory(broken);
    if (broken) reject(ErrorCode::io, as_text(next->path()), ": cannot follow it: ", broken.message());
    (is_folder ? found.folders : found.files).push_back(as_text(next->path()));
  }
  if (error) reject(ErrorCode::io, folder, ": cannot list it: ", error.message());
  std::sort(found.folders.begin(), found.folders.end());
  std::sort(found.files.begin(), found.files.end());
  return found;
}

void add_images(const std::string& folder, int depth, std::set<fs::path>& seen, std::vector<std::string>& images) {
  if (depth > most_depth) reject_file(folder, "folders are nested more than ", most_depth, " deep");
  const Entries entries = entries_of(folder);
  std::error_code error;
  if (!seen.insert(fs::canonical(as_path(folder), error)).second)
    reject_file(folder, "a link leads to this folder twice");
  for (const std::string& file : entries.files) {
    const std::string extension = lowercase(as_text(as_path(file).extension()));
    if (among(readable, extension)) images.push_back(file);
    if (among(unreadable, extension)) {
      reject(ErrorCode::unsupported, file, ": only JPEG, PNG and BMP images can be read: convert it, or move it away");
    }
  }
  for (const std::string& inner : entries.folders) add_images(inner, depth + 1, seen, images);
}

}  // namespace

void list_image_folder(const char* path, Reply& reply) noexcept {
  answer(reply, [&] {
    const std::vector<std::string> classes = entries_of(path).folders;
    if (classes.empty()) reject_file(path, "it has no folders: put the images of each class in a folder of its own");
    std::vector<std::string> words;
    for (const std::string& folder : classes) words.push_back(as_text(as_path(folder).filename()));
    std::vector<std::int64_t> labels;
    for (std::size_t label = 0; label < classes.size(); ++label) {
      std::set<fs::path> seen;
      add_images(classes[label], 1, seen, words);
      const std::size_t images = words.size() - classes.size();
      if (images == labels.size()) reject_file(classes[label], "this class has no JPEG, PNG or BMP images");
      labels.resize(images, static_cast<std::int64_t>(label));
    }
    Block values(labels.size() * sizeof(std::int64_t));
    std::copy(labels.begin(), labels.end(), values.data<std::int64_t>());
    give_words(reply, words);
    give_values(reply, std::move(values), labels.size());
  });
}

}}  // namespace weft::detail::loading::WEFT_RELEASE
