// Files in NumPy's formats, put together by hand.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace weft::test {

inline std::vector<std::byte> image_of(const std::string& text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

inline std::vector<std::byte> npy(char version, const std::string& dictionary, const std::string& data) {
  const auto size = static_cast<std::uint32_t>(dictionary.size() + 1);
  const std::string length(reinterpret_cast<const char*>(&size), version == 1 ? 2 : 4);
  return image_of(std::string("\x93NUMPY") + version + '\0' + length + dictionary + '\n' + data);
}

// savez_compressed(file, a=arange(6, dtype="f4").reshape(2, 3), b=array([True, False])), which has ZIP64 sizes.
inline std::vector<std::byte> compressed_npz() {
  const std::string hex =
      "504b03042d0000000800000021004fe9002affffffffffffffff05001400612e6e70790100100098000000000000005500000000000000"
      "9bec17ea1b10c9c850c650ad9e925a9c5ca46ea5a06e9366a2aea3a09e965f54529498179f5f94920a12774bcc294e058a17672416a402"
      "f91a463a0ac69a3a0ab50a64032e063068b007120e4004c40d40bcc00100504b03042d000000080000002100ee19bb5dffffffffffffff"
      "ff05001400622e6e707901001000820000000000000046000000000000009bec17ea1b10c9c850c650ad9e925a9c5ca46ea5a05e9364a8"
      "aea3a09e965f54529498179f5f94920a12774bcc294e058a17672416a402f91a463a9a3a0ab50a14002e460600504b01022d032d000000"
      "0800000021004fe9002a5500000098000000050000000000000000000000800100000000612e6e7079504b01022d032d00000008000000"
      "2100ee19bb5d460000008200000005000000000000000000000080018c000000622e6e7079504b05060000000002000200660000000901"
      "00000000";
  std::vector<std::byte> bytes;
  for (std::size_t at = 0; at < hex.size(); at += 2)
    bytes.push_back(std::byte(std::stoi(hex.substr(at, 2), nullptr, 16)));
  return bytes;
}

}  // namespace weft::test
