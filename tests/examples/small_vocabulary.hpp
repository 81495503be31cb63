// The files of a tokenizer in GPT-2's format, with a few merges.
#pragma once

#include <cstdio>
#include <string>

namespace weft::test {

inline constexpr const char* small_merges = "#version: 0.2\n\u0120 t\nh e\n\u0120t he\n\u0120 \u0120\na a\naa aa\n";

// The ids below 256 are the bytes themselves, then come the merges in their order, and 262 ends a text.
inline std::string small_vocabulary() {
  std::string json = "{";
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool visible = (byte >= '!' && byte <= '~') || (byte >= 0xA1 && byte != 0xAD);
    char entry[32];
    std::snprintf(entry, sizeof entry, R"("\u%04x":%d,)", visible ? byte : spare++, byte);
    json += entry;
  }
  return json + R"("\u0120t":256,"he":257,"\u0120the":258,"\u0120\u0120":259,"aa":260,"aaaa":261,"<|endoftext|>":262})";
}

}  // namespace weft::test
