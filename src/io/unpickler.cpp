#include "io/unpickler.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "weft/io/bytes.hpp"

namespace weft::detail::files::pickles {
namespace {

using Kind = Object::Kind;

constexpr std::size_t most_objects = 1 << 22;
constexpr std::size_t longest_name = 256;

void expect(bool holds) {
  if (!holds) throw Refused{ErrorCode::bad_format, "its pickle is damaged"};
}

// From "torch.FloatStorage" or "torch.float32".
DType type_named(const std::string& name) {
  constexpr std::pair<const char*, DType> storages[] = {{"Half", DType::float16},
                                                        {"BFloat16", DType::bfloat16},
                                                        {"Float", DType::float32},
                                                        {"Double", DType::float64},
                                                        {"Char", DType::int8},
                                                        {"Short", DType::int16},
                                                        {"Int", DType::int32},
                                                        {"Long", DType::int64},
                                                        {"Byte", DType::uint8},
                                                        {"Bool", DType::boolean},
                                                        {"storage.Untyped", DType::uint8}};
  for (const auto& [stem, type] : storages) {
    if (name == std::string("torch.") + stem + "Storage") return type;
  }
  for (const ElementType& type : element_types) {
    if (name == std::string("torch.") + type.name) return dtype_in_table(type);
  }
  return DType::none;
}

class Machine {
 public:
  explicit Machine(const std::function<std::string(Index)>& read) : read_(read) {}

  Pickle run() {
    for (auto code = number(1); code != '.'; code = number(1)) {
      if (!push_value(code) && !change_container(code)) follow(code);
      if (larger(pickle_.objects.size(), larger(stack_.size(), larger(memo_.size(), marks_.size()))) > most_objects) {
        throw Refused{ErrorCode::unsupported, "a pickle is limited to " + std::to_string(most_objects) + " objects"};
      }
    }
    pickle_.root = pop();
    return std::move(pickle_);
  }

 private:
  std::uint64_t number(Index bytes) {
    std::uint64_t value = 0;
    std::memcpy(&value, read_(bytes).data(), static_cast<std::size_t>(bytes));
    return value;
  }

  std::string text(Index length_bytes) {
    return read_(static_cast<Index>(smaller<std::uint64_t>(number(length_bytes), highest<Index>)));
  }

  std::string line() {
    std::string text;
    for (std::string next = read_(1); next != "\n"; next = read_(1)) expect((text += next).size() < longest_name);
    return text;
  }

  Object& at(Index number) { return pickle_.objects[static_cast<std::size_t>(number)]; }
  Index top() const { return expect(!stack_.empty()), stack_.back(); }
  Index pop() { return pop_from(stack_.size() - 1)[0]; }

  std::vector<Index> pop_from(std::size_t first) {
    expect(first <= stack_.size());
    std::vector<Index> items(stack_.begin() + static_cast<Index>(first), stack_.end());
    stack_.resize(first);
    return items;
  }

  std::vector<Index> pop_to_mark() {
    expect(!marks_.empty());
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop_from(mark);
  }

  bool push(Object object) {
    stack_.push_back(std::ssize(pickle_.objects));
    pickle_.objects.push_back(std::move(object));
    return true;
  }

  bool push_number(Kind kind, std::uint64_t bits) { return push({kind, {}, static_cast<std::int64_t>(bits)}); }
  bool push_text(Kind kind, std::string text) { return push({kind, {}, 0, std::move(text)}); }
  bool push_sequence(std::vector<Index> items) { return push({Kind::sequence, {}, 0, {}, std::move(items)}); }

  bool push_long() {
    const auto bytes = static_cast<Index>(number(1));
    if (bytes > 8) return read_(bytes), push_text(Kind::foreign, "a very large integer");
    const auto spare = static_cast<unsigned>(64 - 8 * larger<Index>(bytes, 1));
    return push({Kind::whole, {}, static_cast<std::int64_t>(number(bytes) << spare) >> spare});
  }

  // These give false for a code that is not theirs.
  bool push_value(std::uint64_t code) {
    switch (code) {
      case 'N': return push({});
      case 0x88:
      case 0x89: return push_number(Kind::truth, code == 0x88 ? 1 : 0);
      case 'J': return push({Kind::whole, {}, static_cast<std::int32_t>(number(4))});
      case 'K': return push_number(Kind::whole, number(1));
      case 'M': return push_number(Kind::whole, number(2));
      case 0x8A: return push_long();
      case 'G': return push_number(Kind::real, reversed_bytes(number(8)));
      case 'U':
      case 'C':
      case 0x8C: return push_text(Kind::text, text(1));
      case 'T':
      case 'B':
      case 'X': return push_text(Kind::text, text(4));
      case 0x8D:
      case 0x8E: return push_text(Kind::text, text(8));
      case '}': return push({Kind::dictionary});
      case ']':
      case ')':
      case 0x8F: return push_sequence({});
      case 't':
      case 0x91: return push_sequence(pop_to_mark());
      case 0x85:
      case 0x86:
      case 0x87: return push_sequence(pop_from(stack_.size() - (code - 0x84)));
      default: return false;
    }
  }

  bool change_container(std::uint64_t code) {
    const bool is_many = code == 'e' || code == 'u' || code == 0x90;
    if (!is_many && code != 'a' && code != 's') return false;
    const std::vector<Index> items = is_many ? pop_to_mark() : pop_from(stack_.size() - (code == 's' ? 2 : 1));
    Object& container = at(top());
    const bool are_pairs = code == 's' || code == 'u';
    if (container.kind == Kind::foreign) return true;
    expect(are_pairs ? container.kind == Kind::dictionary && items.size() % 2 == 0 : container.kind == Kind::sequence);
    container.items.insert(container.items.end(), items.begin(), items.end());
    return true;
  }

  void follow(std::uint64_t code) {
    switch (code) {
      case 0x80: return void(number(1));  // the protocol
      case 0x95: return void(number(8));  // a frame
      case '(': return marks_.push_back(stack_.size());
      case '0':
      case 'b': return void(pop());  // the second sets an object's attributes, which are no weights
      case '1': return void(pop_to_mark());
      case 'q':
      case 'r': return void(memo_[number(code == 'q' ? 1 : 4)] = top());
      case 0x94: return void(memo_.emplace(memo_.size(), top()));
      case 'h':
      case 'j': {
        const auto found = memo_.find(number(code == 'h' ? 1 : 4));
        return expect(found != memo_.end()), stack_.push_back(found->second);
      }
      case 'c': {
        const std::string module = line();
        return void(push_text(Kind::global, module + "." + line()));
      }
      case 0x93: {
        const std::vector<Index> names = pop_from(stack_.size() - 2);
        return void(push_text(
            Kind::global, at(names[0]).text.substr(0, longest_name) + "." + at(names[1]).text.substr(0, longest_name)));
      }
      case 'Q': return push_storage(pop());
      case 'R':
      case 0x81:
      case 0x92: {
        const std::vector<Index> call = pop_from(stack_.size() - (code == 0x92 ? 3 : 2));
        return push_result(call[0], call[1], true);
      }
      default:
        throw Refused{ErrorCode::unsupported,
                      "its pickle has the code " + std::to_string(code) + ", which torch.save does not write"};
    }
  }

  // ("storage", its class, its key, its device, its size), and in old files None
  void push_storage(Index id) {
    const std::vector<Index>& items = at(id).items;
    if (items.size() < 5 || at(items[0]).text != "storage") return void(push_text(Kind::foreign, "a module"));
    expect(at(items[2]).text.size() < longest_name && (items.size() == 5 || at(items[5]).kind == Kind::none));
    push({Kind::storage, type_named(at(items[1]).text), 0, at(items[2]).text});
  }

  void push_result(Index function, Index arguments, bool may_unwrap) {
    const std::string name = at(function).text.substr(0, 2 * longest_name);
    const std::vector<Index>& given = at(arguments).items;
    if (name == "collections.OrderedDict" && given.size() <= 1) return push_dictionary(given.empty() ? -1 : given[0]);
    if ((name == "torch.Size" || name.starts_with("torch._utils._rebuild_parameter")) && !given.empty())
      return stack_.push_back(given[0]);
    if (name == "torch._tensor._rebuild_from_type_v2" && given.size() > 2 && may_unwrap)
      return push_result(given[0], given[2], false);
    if (!name.starts_with("torch._utils._rebuild_tensor")) return void(push_text(Kind::foreign, name));

    // The storage, the offset, the sizes, the strides, two for gradients, a type in version 3, and flags.
    const std::size_t flags = name.ends_with("_v3") ? 7 : 6;
    expect(given.size() >= (flags == 7 ? 7 : 4) && at(given[0]).kind == Kind::storage &&
           at(given[1]).kind == Kind::whole);
    const DType type = flags == 7 ? type_named(at(given[6]).text) : at(given[0]).type;
    const bool is_plain = type != DType::none && (given.size() <= flags || at(given[flags]).items.empty());
    push({is_plain ? Kind::tensor : Kind::foreign,
          type,
          at(given[1]).number,
          is_plain ? at(given[0]).text : "a tensor of another kind",
          {given[2], given[3]}});
  }

  // Python 2 gives it a list of pairs.
  void push_dictionary(Index pairs) {
    Object dictionary{Kind::dictionary};
    for (const Index pair : pairs >= 0 ? std::exchange(at(pairs).items, {}) : std::vector<Index>()) {
      expect(at(pair).items.size() == 2);
      dictionary.items.insert(dictionary.items.end(), at(pair).items.begin(), at(pair).items.end());
    }
    push(std::move(dictionary));
  }

  const std::function<std::string(Index)>& read_;
  Pickle pickle_;
  std::vector<Index> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, Index> memo_;
};

}  // namespace

Pickle unpickle(const std::function<std::string(Index)>& read) { return Machine(read).run(); }

}  // namespace weft::detail::files::pickles
