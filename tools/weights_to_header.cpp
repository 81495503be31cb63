// Writes a weight file as a C++ header: one constant array that holds it as safetensors, with every tensor aligned.
// With the headers alone it reads safetensors, and with weft::weft also sharded files and NumPy's.
#include <cstdio>
#include <weft/weft.hpp>

#include "arguments.hpp"
#include "header_text.hpp"

namespace {

using namespace weft;
using namespace weft::tools;
namespace files = detail::files;

constexpr const char* usage =
    "usage: weft_weights_to_header [--float32] FILE HEADER NAME\n"
    "Writes the weights or the checkpoint in FILE to HEADER, as the array of bytes NAME, which io::wrap_model,\n"
    "io::wrap_tensor, io::load and io::load_checkpoint take. --float32 converts floating-point weights.\n";

struct Converted {
  std::vector<unsigned char> bytes;
  std::string contents;  // a line of comment for each tensor
};

Converted convert(const io::Source& source, bool to_float32) {
  files::Catalog catalog;
  catalog.open(source);
  if (catalog.is_checkpoint()) {
    catalog.verify();
    if (to_float32) detail::fail(ErrorCode::invalid_argument, "it is a checkpoint, which --float32 would spoil");
  }
  struct Item {
    std::string key;
    files::Slot slot;
    std::vector<std::byte> elements;
  };
  std::vector<Item> items;
  Converted converted;
  for (const files::Entry& entry : catalog.entries) {
    if (entry.name == files::checksum_key) continue;
    const auto* type = to_float32 && entry.type->kind == 'f' ? files::stored_type<float>() : entry.type;
    if (type->kind == '?') {
      std::string note;
      detail::append(note, {printable(entry.name), " is left out, since no tensor can hold ", type->name, "\n"});
      std::fprintf(stderr, "weft_weights_to_header: %s", note.c_str());
      converted.contents += "//   " + note;
      continue;
    }
    Item& item = items.emplace_back(Item{entry.name, files::row_major_slot(type, nullptr, entry.shape), {}});
    item.elements.resize(static_cast<std::size_t>(item.slot.bytes()));
    item.slot.data = item.elements.data();
    files::transfer(catalog, entry, item.slot, item.elements.data(), files::Transfer::write);
    detail::append(converted.contents, {"//   ", printable(entry.name), ": ", type->name, " ", entry.shape, "\n"});
  }
  const auto slots = [&](files::Saving::Take take) {
    for (const Item& item : items) take(item.key, item.slot);
  };
  files::SafetensorsWriter(slots, {}, catalog.is_checkpoint()).write(converted.bytes);
  return converted;
}

int refuse(const std::string& message) {
  std::fprintf(stderr, "weft_weights_to_header: %s\n", message.c_str());
  return 1;
}

}  // namespace

int main(int count, char** given) {
  std::vector<std::string> arguments = weft::tools::arguments_of(count, given);
  const bool to_float32 = std::erase(arguments, "--float32") > 0;
  const bool wants_help = std::erase(arguments, "--help") > 0;
  if (wants_help || arguments.size() != 3) {
    std::fputs(usage, wants_help ? stdout : stderr);
    return wants_help ? 0 : 2;
  }
  const std::string &file = arguments[0], &header = arguments[1], &name = arguments[2];
  if (!is_identifier(name)) return refuse("\"" + name + "\" is no C++ name");
  if (weft::tools::are_one_file(file, header)) {
    return refuse("the header would replace " + file);
  }

  std::string text;
  Status status = files::guarded(file, [&] {
    const Converted converted = convert(file, to_float32);
    text = header_text("// Written by weft_weights_to_header. It holds:\n" + converted.contents, converted.bytes, name);
  });
  const detail::Bytes pieces[] = {std::as_bytes(std::span(text))};
  if (status.ok()) status = detail::write_file(header, pieces, &files::source_format);
  return status.ok() ? 0 : refuse(status.message());
}
