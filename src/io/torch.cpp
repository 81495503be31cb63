// The files of torch.save: an archive of a pickle and its storages or, before PyTorch 1.6, those one after another.
#include <cstring>
#include <map>
#include <utility>

#include "io/outcome.hpp"
#include "io/unpickler.hpp"
#include "weft/core/layout.hpp"

namespace weft::detail::files {
namespace {

using pickles::Object;
using pickles::Pickle;
using pickles::Refused;
using Kind = Object::Kind;

constexpr int most_depth = 64;
constexpr Index most_listed = 1 << 22;
constexpr Index most_expansion = 1032;  // of an expanded tensor over its file, as for an archive

struct Storage {
  Index file, offset, bytes;
};

void check(const Outcome& outcome) {
  if (outcome.code != ErrorCode::ok) throw Refused{outcome.code, outcome.message};
}

class Lister {
 public:
  Lister(const TorchFile& file, void (*add)(void*, const TorchEntry&)) : file_(file), add_(add) {}

  void list() {
    const Pickle pickle = file_.archive != nullptr ? read_archive() : read_row();
    const Object& root = pickle[pickle.root];
    if (root.kind == Kind::foreign || root.kind == Kind::global) {
      throw Refused{ErrorCode::unsupported,
                    "it holds " + root.text + ", which only Python can make: save the model's state_dict() instead"};
    }
    walk(pickle, root, "", 0);
  }

 private:
  std::string read(Index member, Index at, Index count, Index size) const {
    if (count > size - at) throw Refused{ErrorCode::bad_format, "it is cut short"};
    if (count > index_limit) throw Refused{ErrorCode::unsupported, "a text in a pickle is limited to 100 MB"};
    std::string bytes(static_cast<std::size_t>(count), '\0');
    auto* into = reinterpret_cast<std::byte*>(bytes.data());
    if (member >= 0) check(read_member(file_.archive, member, at, into, count));
    if (member < 0 && !file_.read(file_.state, at, into, count)) throw Refused{ErrorCode::io, "it cannot be read"};
    return bytes;
  }

  Pickle read_archive() {
    std::string bytes;
    for (Index member = 0; member < file_.members; ++member) {
      const auto [path, size] = archive_member(file_.archive, member);
      const std::string_view whole = path;
      const std::string_view name = whole.substr(whole.find('/') + 1);
      if (name.starts_with("data/")) storages_[std::string(name.substr(5))] = {member, 0, size};
      if (name == "data.pkl") bytes = read(member, 0, size, size);
      if (name == "byteorder" && read(member, 0, size, size) != "little")
        throw Refused{ErrorCode::unsupported, "it is big-endian"};
    }
    Index at = 0;
    return pickles::unpickle([&](Index count) {
      if (count > std::ssize(bytes) - at) throw Refused{ErrorCode::bad_format, "its pickle is cut short"};
      return bytes.substr(static_cast<std::size_t>(std::exchange(at, at + count)), static_cast<std::size_t>(count));
    });
  }

  // A mark, a version, the machine, the contents and the keys of the storages. Each storage has its count first.
  Pickle read_row() {
    Index at = 0;
    const auto next = [&](Index count) {
      std::string bytes = read(-1, at, count, file_.size);
      at += count;
      return bytes;
    };
    if (next(smaller<Index>(file_.size, 64)).find("\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19") ==
        std::string::npos) {
      throw Refused{ErrorCode::unsupported,
                    "it is a pickle that torch.save did not write: save its tensors as .safetensors"};
    }
    at = 0;
    for (int count = 0; count < 3; ++count) pickles::unpickle(next);
    Pickle pickle = pickles::unpickle(next);
    std::map<std::string, DType> types;
    for (const Object& object : pickle.objects) {
      if (object.kind == Kind::storage) types[object.text] = object.type;
    }
    const Pickle keys = pickles::unpickle(next);
    for (const Index key : keys[keys.root].items) {
      const DType type = types[keys[key].text];
      if (type == DType::none)
        throw Refused{ErrorCode::unsupported, "it has a storage of an element type that Weft lacks"};
      std::uint64_t count = 0;
      std::memcpy(&count, next(sizeof count).data(), sizeof count);
      if (count > static_cast<std::uint64_t>((file_.size - at) / element_type(type).bytes()))
        throw Refused{ErrorCode::bad_format, "it is cut short"};
      at += (storages_[keys[key].text] = {0, at, static_cast<Index>(count) * element_type(type).bytes()}).bytes;
    }
    return pickle;
  }

  void walk(const Pickle& pickle, const Object& object, const std::string& key, int depth) {
    if (depth > most_depth || ++listed_ > most_listed || (key_bytes_ += std::ssize(key) + 1) > index_limit) {
      throw Refused{ErrorCode::unsupported,
                    "its containers hold themselves, are nested over 64 deep, or have too many keys"};
    }
    const std::string stem = key.empty() ? "" : key + ".";
    TorchEntry entry{
        key.data(), std::ssize(key), DType::none, {}, {}, TorchEntry::in_offset, static_cast<Index>(object.number)};
    switch (object.kind) {
      case Kind::sequence:
        for (std::size_t i = 0; i < object.items.size(); ++i)
          walk(pickle, pickle[object.items[i]], stem + std::to_string(i), depth + 1);
        return;
      case Kind::dictionary:
        for (std::size_t i = 0; i < object.items.size(); i += 2) {
          const Object& name = pickle[object.items[i]];
          const std::string own = name.kind == Kind::text    ? name.text
                                  : name.kind == Kind::whole ? std::to_string(name.number)
                                                             : "item" + std::to_string(i / 2);
          walk(pickle, pickle[object.items[i + 1]], stem + own, depth + 1);
        }
        return;
      case Kind::none:
      case Kind::text: return;
      case Kind::truth: entry.type = DType::boolean; break;
      case Kind::whole: entry.type = DType::int64; break;
      case Kind::real: entry.type = DType::float64; break;
      case Kind::tensor: place(pickle, object, key, entry); break;
      default: break;
    }
    add_(file_.state, entry);
  }

  // All of the tensor must lie in its storage.
  void place(const Pickle& pickle, const Object& tensor, const std::string& key, TorchEntry& entry) {
    for (const Index item : pickle[tensor.items[0]].items) entry.shape.push_back(Integer(pickle[item].number).value);
    for (const Index item : pickle[tensor.items[1]].items) entry.strides.push_back(Integer(pickle[item].number).value);
    if (entry.shape.overflowed()) return void(entry.shape = {});
    const auto storage = storages_.find(tensor.text);
    const Index size = element_type(tensor.type).bytes();
    bool fits = storage != storages_.end() && entry.shape.size() == entry.strides.size() && entry.offset >= 0;
    Index last = entry.offset;
    Index bytes = size;
    for (int axis = 0; fits && axis < entry.shape.size(); ++axis) {
      Index reach = 0;
      fits = entry.shape[axis] >= 0 && entry.strides[axis] >= 0 &&
             !WEFT_PRODUCT_OVERFLOWS(larger<Index>(entry.shape[axis], 1), bytes, bytes) &&
             !WEFT_PRODUCT_OVERFLOWS(larger<Index>(entry.shape[axis] - 1, 0), entry.strides[axis], reach) &&
             !WEFT_SUM_OVERFLOWS(last, reach, last);
    }
    const bool is_empty = fits && product(entry.shape) == 0;
    if (!fits || (!is_empty && last >= storage->second.bytes / size))
      throw Refused{ErrorCode::bad_format, "the tensor \"" + key + "\" does not fit its storage"};
    if (!is_empty && (bytes / most_expansion > file_.size || (expanded_ += bytes / most_expansion) > file_.size)) {
      throw Refused{ErrorCode::unsupported, "its tensors take over 1,032 times the size of the file"};
    }
    entry.type = tensor.type;
    entry.file = storage->second.file;
    entry.offset = is_empty ? 0 : storage->second.offset + entry.offset * size;
  }

  const TorchFile& file_;
  void (*add_)(void*, const TorchEntry&);
  std::map<std::string, Storage> storages_;
  Index listed_ = 0;
  Index key_bytes_ = 0;
  Index expanded_ = 0;
};

}  // namespace

inline namespace WEFT_RELEASE {

Outcome list_torch_file(const TorchFile& file, void (*add)(void* state, const TorchEntry& entry)) noexcept {
  return without_throwing([&]() -> Outcome {
    try {
      Lister(file, add).list();
      return {};
    } catch (const Refused& refused) {
      return refusal(refused.code, refused.cause);
    }
  });
}

void gather_elements(const std::byte* from, const Layout& layout, Index size, std::byte* to) noexcept {
  for (Index i = 0, count = layout.count(); i < count; ++i)
    std::memcpy(to + i * size, from + layout.offset_of(i) * size, static_cast<std::size_t>(size));
}

}  // namespace WEFT_RELEASE
}  // namespace weft::detail::files
