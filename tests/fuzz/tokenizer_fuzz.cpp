// The examples' tokenizer. An input is a text and the end of a tokenizer.json, with a zero byte between.
// Fuzz with: examples/gpt2/tokenizer.cpp -lpcre2-8
#include <cstdlib>
#include <stdexcept>

#include "../../examples/gpt2/tokenizer.hpp"
#include "examples/small_vocabulary.hpp"
#include "fuzz.hpp"

namespace {

const std::string vocabulary = weft::test::small_tokenizer();
const std::size_t bytes_end = vocabulary.find(R"("\u0120t")");

std::string take_part(std::string_view& input) {
  const std::string part(input.substr(0, input.find('\0')));
  input.remove_prefix(std::min(part.size() + 1, input.size()));
  return part;
}

}  // namespace

std::vector<fuzz::Input> fuzz::seeds() {
  std::vector<Input> inputs;
  for (const std::string text : {"it's   the aaaaaaa 12\n\n", "é🙂<|endoftext|> the"}) {
    const std::string whole = text + '\0' + vocabulary.substr(bytes_end);
    const auto bytes = std::as_bytes(std::span(whole));
    inputs.emplace_back(bytes.begin(), bytes.end());
  }
  return inputs;
}

void fuzz::run(std::span<const std::byte> input) {
  std::string_view rest(reinterpret_cast<const char*>(input.data()), input.size());
  const std::string text = take_part(rest);
  std::string decoded;
  try {
    const byte_pairs::Tokenizer tokenizer(vocabulary.substr(0, bytes_end) + std::string(rest));
    for (const std::int64_t id : tokenizer.encode(text)) decoded += tokenizer.decode(id);
  } catch (const std::runtime_error&) {
    return;
  }
  if (decoded != text) std::abort();
}
