// What weft::weft compiles for datasets. These take and give plain data, and never throw.
#pragma once

#include <span>
#include <string_view>

#include "weft/core/error_code.hpp"
#include "weft/core/layout.hpp"
#include "weft/kernels/upsampling.hpp"

namespace weft::detail::loading { inline namespace WEFT_RELEASE {

// What a reader gives. The caller frees `values` and `words` with std::free.
struct Reply {
  ErrorCode code = ErrorCode::ok;
  void* values = nullptr;
  Layout layout;
  char* words = nullptr;  // strings, each with a zero after it; after a failure, the message
  std::size_t word_bytes = 0;
};

// Threads that do numbered jobs ahead of the one that is waited for. One thread at a time calls these.
class Prefetcher;
using Job = void (*)(void* state, int worker, Index number) noexcept;

// Null if the threads cannot be started. At most `ahead` jobs are begun beyond the one that is waited for.
Prefetcher* make_prefetcher(int threads, Index ahead, Job job, void* state) noexcept;
void start_jobs(Prefetcher& prefetcher, Index first, Index last) noexcept;
void wait_for_job(Prefetcher& prefetcher, Index number) noexcept;
void stop_jobs(Prefetcher& prefetcher) noexcept;  // returns when no job is running
void destroy_prefetcher(Prefetcher* prefetcher) noexcept;

// True in a forked child, which lacks the threads. None of the calls above may then be made, and what the jobs were
// writing is in no known state. `abandon_prefetcher` keeps both it and `remains` for good, so that neither is a leak.
bool is_orphaned(const Prefetcher& prefetcher) noexcept;
void abandon_prefetcher(Prefetcher& prefetcher, void* remains) noexcept;

// The values are the format's own codes.
enum class IdxType : unsigned char { uint8 = 8, int8, int16 = 11, int32, float32, float64 };

// Gives the elements in the host's byte order.
void read_idx_file(const char* path, IdxType& type, Reply& reply) noexcept;

// Gives the text as one word.
void read_text_file(const char* path, const char* encoding, Reply& reply) noexcept;

// Gives bytes [channels, height, width].
void read_image_file(const char* path, int channels, int background, Reply& reply) noexcept;

// Gives uint16 [channels, height, width], row-major: the numbers that the file stores.
void read_image_samples(const char* path, Reply& reply) noexcept;

// Takes bytes [height, width, channels], and gives those of the file. `path` is for messages.
void encode_png(const char* path, const std::uint8_t* pixels, const Extents& extents, Reply& reply) noexcept;

// Gives the int64 label of each image. The words are the classes and then the images' paths.
void list_image_folder(const char* path, Reply& reply) noexcept;

// Resamples the last two axes into row-major `to`. False if there is no memory.
bool resample(const std::uint8_t* from, const Layout& layout, std::uint8_t* to, Index height, Index width,
              kernels::Sampling sampling) noexcept;
bool resample(const float* from, const Layout& layout, float* to, Index height, Index width,
              kernels::Sampling sampling) noexcept;

// The cells of a CSV file.
class Cells;

enum class Header { expected, present, absent };

struct CsvDialect {
  char separator;
  char decimal;
  Header header;
  Index skip_lines;
  bool allow_missing;
  const char* encoding;
  bool spaced_digits;
};

enum class NumberType { float32, float64, int64 };

using Names = std::span<const std::string_view>;

// Null after a failure. The words are the columns' names, and the extents are [rows, columns].
Cells* read_csv_file(const char* path, const CsvDialect& dialect, Reply& reply) noexcept;
void destroy_cells(Cells* cells) noexcept;

// Null `cells` are those of a table that is unset.
void other_columns(const Cells* cells, Names names, Reply& reply) noexcept;
void column_numbers(const Cells* cells, Names names, NumberType type, Reply& reply) noexcept;
void column_strings(const Cells* cells, std::string_view name, Reply& reply) noexcept;

// Gives the int64 label of each row. The words are the classes, which are found if none are given.
void column_labels(const Cells* cells, std::string_view name, Names classes, Reply& reply) noexcept;

}}  // namespace weft::detail::loading::WEFT_RELEASE
