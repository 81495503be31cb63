// The readers of CSV, text, IDX and BMP files. An input's first byte picks the reader and its options.
// Fuzz with: src/datasets/support.cpp src/datasets/text.cpp src/datasets/idx.cpp src/datasets/records.cpp
// Fuzz with: src/datasets/numbers.cpp src/datasets/cells.cpp src/datasets/columns.cpp src/datasets/bitmap.cpp
// Fuzz with: -DWEFT_HAS_ZLIB -DWEFT_HAS_ICONV -DWEFT_HAS_CSV -DWEFT_HAS_FAST_FLOAT -DWEFT_HAS_STB
// Fuzz with: -Wl,--no-as-needed -lz -lcsv -ljpeg -lpng -lexif
#include "datasets/scratch.hpp"
#include "fuzz.hpp"
#include "weft/datasets/csv.hpp"
#include "weft/datasets/idx.hpp"
#include "weft/datasets/image.hpp"
#include "weft/datasets/text.hpp"

namespace {

using namespace weft;
using namespace std::string_literals;

void require(bool holds) {
  if (!holds) std::abort();
}

// Whether it succeeded. A failure must name the file.
template <class T>
bool good(const Result<T>& result, const std::string& path) {
  require(result.ok() || std::string_view(result.status().message()).starts_with(path));
  return result.ok();
}

void read_table(const std::string& path, unsigned choices) {
  datasets::CsvOptions options;
  options.separator = (choices & 1) != 0 ? ' ' : '\0';
  options.decimal = (choices & 2) != 0 ? ',' : '\0';
  if ((choices & 4) != 0) options.header = (choices & 8) != 0;
  options.allow_missing = (choices & 16) != 0;
  options.skip_lines = (choices & 32) != 0 ? 1 : 0;
  const auto result = datasets::read_csv(path, options);
  if (!good(result, path)) return;
  const datasets::Table& table = result.value();
  std::vector<std::string> names = table.columns();
  names.resize(std::min<std::size_t>(names.size(), 6));
  for (const std::string& name : names) {
    if (const auto x = table.numbers({name}); good(x, path)) require(x.value().numel() == table.rows());
    if (const auto x = table.strings(name); good(x, path)) require(std::ssize(x.value()) == table.rows());
    good(table.numbers<std::int64_t>({name}), path);
    good(table.labels(name, {"cat", "1"}), path);
    if (const auto labels = table.labels(name); good(labels, path)) {
      for (const std::int64_t id : labels.value().ids) require(id >= -1 && id < std::ssize(labels.value().classes));
    }
  }
}

void read_words(const std::string& path) {
  const auto text = datasets::read_text(path);
  if (!good(text, path)) return;
  const datasets::Vocabulary vocabulary(text.value());
  const auto tokens = vocabulary.encode(text.value());
  require(vocabulary.decode({tokens.data(), static_cast<std::size_t>(tokens.numel())}) == text.value());
}

}  // namespace

std::vector<fuzz::Input> fuzz::seeds() {
  std::vector<Input> all;
  for (const std::string& seed : {
           "\0Title\n\na,\"b\"\"\",pet\n1.5,\"1,200.5\",cat\n-2e3,inf,\"x\ny\"\n"s,
           "\x40sep=;\r\n;a;b;\r\n0;1.234,5;NA;\r\n1;1 200;TRUE\r\n"s,
           "\x14 1  2\t3\n4 5 6\n"s,
           "\0\xFF\xFEx\0\t\0y\0\n\0\x31\0\t\0\x32\0"s,
           "\1\xEF\xBB\xBFz\xC3\xA9\r\r\n\xF0\x9F\x98\x80"s,
           "\2\0\0\x0B\2\0\0\0\1\0\0\0\2\0\1\0\2"s,
           "\2\0\0\x0D\0\x3F\x80\0\0"s,
           "\3BMB\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0\4\0\0\0\1\0\0\0\1\0\x18\0"s + std::string(36, '\0'),
       }) {
    const auto bytes = std::as_bytes(std::span(seed));
    all.emplace_back(bytes.begin(), bytes.end());
  }
  return all;
}

void fuzz::run(std::span<const std::byte> input) {
  if (input.empty()) return;
  static const test::Scratch scratch;
  const auto choices = static_cast<unsigned>(input[0]);
  const std::string_view bytes(reinterpret_cast<const char*>(input.data()) + 1, input.size() - 1);
  const std::string path = scratch.write("input", bytes);
  if (choices % 4 == 0) read_table(path, choices / 4);
  if (choices % 4 == 1) read_words(path);
  if (choices % 4 == 2) good(datasets::read_idx(path), path);
  if (choices % 4 == 3 && bytes.starts_with("BM")) {
    good(datasets::read_image(path), path);
    good(datasets::read_image_unchanged(path), path);
  }
}
