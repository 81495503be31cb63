// A tokenizer.json of GPT-2's kind, with a few merges.
#pragma once

#include <cstdio>
#include <string>

namespace weft::test {

// The ids below 256 are the bytes themselves, then come the merges in their order, and 262 ends a text.
inline std::string small_tokenizer(const std::string& splitting = R"({"type": "ByteLevel"})") {
  std::string json = R"({"model": {"vocab": {)";
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool visible = (byte >= '!' && byte <= '~') || (byte >= 0xA1 && byte != 0xAD);
    char entry[32];
    std::snprintf(entry, sizeof entry, R"("\u%04x":%d,)", visible ? byte : spare++, byte);
    json += entry;
  }
  json += R"("\u0120t":256,"he":257,"\u0120the":258,"\u0120\u0120":259,"aa":260,"aaaa":261},)";
  json += R"("merges": ["\u0120 t", "h e", ["\u0120t", "he"], "\u0120 \u0120", "a a", "aa aa"]}, "added_tokens": [)";
  json += R"({"id": 262, "content": "<|endoftext|>"}, {"id": 263, "content": "<|im_start|>"},)";
  return json + R"({"id": 264, "content": "<|im_end|>"}], "pre_tokenizer": )" + splitting + "}";
}

}  // namespace weft::test
