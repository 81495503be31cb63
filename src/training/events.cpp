// Curves as TensorBoard's events: protocol buffers of its Event message, each framed by its size and two checksums.
#include <bit>
#include <chrono>

#include "rows.hpp"
#include "text.hpp"

namespace weft::detail { inline namespace WEFT_RELEASE {
namespace {

template <class Unsigned>
std::string little_endian(Unsigned number) {
  std::string bytes;
  for (std::size_t i = 0; i < sizeof number; ++i) bytes += static_cast<char>(number >> (8 * i));
  return bytes;
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
  return bytes + static_cast<char>(number);
}

// A field starts with its number and the way in which it is written.
std::string field(unsigned number, std::int64_t value) { return varint(number << 3U) + varint(value); }

std::string field(unsigned number, double value) {
  return varint(number << 3U | 1U) + little_endian(std::bit_cast<std::uint64_t>(value));
}

std::string field(unsigned number, const std::string& bytes) {
  return varint(number << 3U | 2U) + varint(bytes.size()) + bytes;
}

std::string field(unsigned number, float value) {
  return varint(number << 3U | 5U) + little_endian(std::bit_cast<std::uint32_t>(value));
}

// Castagnoli's CRC, masked as the format asks. A record is a few dozen bytes, so it needs no table.
std::string with_checksum(const std::string& bytes) {
  std::uint32_t rest = ~0U;
  for (const char byte : bytes) {
    rest ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) rest = (rest >> 1U) ^ (rest & 1U) * 0x82F63B78U;
  }
  return bytes + little_endian(std::rotr(~rest, 15) + 0xA282EAD8U);
}

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

enum EventField { time_field = 1, step_field = 2, version_field = 3, summary_field = 5, session_field = 7 };

std::string event(std::int64_t step, EventField kind, const std::string& content) {
  const std::string message = field(time_field, wall_time()) + field(step_field, step) + field(kind, content);
  return with_checksum(little_endian<std::uint64_t>(message.size())) + with_checksum(message);
}

}  // namespace

std::string event_file_start(std::int64_t first_step) {
  const std::string started = field(1, std::int64_t{1});
  return event(0, version_field, "brain.Event:2") + event(first_step, session_field, started);
}

std::string curves_as_events(std::span<const Curve> curves) {
  std::string events;
  for (const Row& row : rows_by_step(curves)) {
    const std::string value =
        field(1, printable(curves[row.curve].name)) + field(2, static_cast<float>(row.point.value));
    events += event(row.point.step, summary_field, field(1, value));
  }
  return events;
}

std::string event_file_name() { return "events.out.tfevents." + fixed_digits(wall_time(), 6) + ".weft"; }

}}  // namespace weft::detail::WEFT_RELEASE
