// Walks a file's messages where they lie, so that a weight is read once, straight into its tensor.
#include "onnx/reading/proto.hpp"

#include <charconv>
#include <map>

#include "weft/io/slot.hpp"

#include "paths.hpp"
#include "weft/capture/memory.hpp"

namespace weft::detail::onnx::reading {
namespace {

namespace fs = std::filesystem;
using Kind = Proto::Kind;
using Wire = protozero::pbf_wire_type;

constexpr Index window_bytes = 1 << 16;

struct Branch {
  Kind parent;
  std::uint32_t field;
  Kind child;
};

constexpr Branch branches[] = {{Kind::model, model_field::graph, Kind::graph},
                               {Kind::model, model_field::functions, Kind::function},
                               {Kind::function, function_field::node, Kind::node},
                               {Kind::function, function_field::attribute_proto, Kind::attribute},
                               {Kind::graph, graph_field::node, Kind::node},
                               {Kind::graph, graph_field::initializer, Kind::tensor},
                               {Kind::node, node_field::attribute, Kind::attribute},
                               {Kind::attribute, attribute_field::t, Kind::tensor},
                               {Kind::attribute, attribute_field::g, Kind::graph}};

// A field's place in the file. Its value starts at `value`, after its tag and any length.
struct Stretch {
  std::uint32_t field;
  Wire wire;
  Index first, value, end;
};

bool holds_elements(std::uint32_t field) {
  using namespace tensor_field;
  return field == raw_data || field == float_data || field == int32_data || field == int64_data ||
         field == double_data || field == uint64_data;
}

// The files beside a model that hold its tensors.
class ExternalFiles {
 public:
  explicit ExternalFiles(const io::Source& model) : model_(model) {}

  const files::Input& open(std::string_view location) {
    if (!model_.weft_is_file)
      refuse_with(ErrorCode::unsupported, "it lies in the file ", in_quotes(location),
                  ", so load the model from its path");
    const bool is_new = !open_.contains(std::string(location));
    Open& known = open_[std::string(location)];
    if (is_new) {
      const Status status =
          files::guarded(in_quotes(location), [&] { known.input = known.file.open(checked(location)); });
      status.check();
    }
    return known.input;
  }

 private:
  struct Open {
    files::InputFile file;
    files::Input input;
  };

  // Hugging Face's cache has a folder of links, to files that all lie in another.
  std::string checked(std::string_view location) const {
    std::error_code error;
    const fs::path folder = fs::absolute(as_path(model_.weft_path), error).parent_path();
    const fs::path real = fs::canonical(folder / as_path(location), error);
    if (error) refuse_with(ErrorCode::io, "cannot open it: ", error.message());
    for (const fs::path& allowed :
         {fs::canonical(folder, error), fs::canonical(as_path(model_.weft_path), error).parent_path()}) {
      const fs::path inside = real.lexically_relative(allowed);
      const bool is_inside = !inside.empty() && *inside.begin() != "..";
      if (is_inside && as_path(location).is_relative() && fs::is_regular_file(real, error)) return as_text(real);
    }
    refuse_with(ErrorCode::bad_format, "external data must be a file in the model's folder, named relative to it");
  }

  const io::Source& model_;
  std::map<std::string, Open> open_;
};

class Reader {
 public:
  explicit Reader(const io::Source& from)
      : input_(from.weft_is_file ? file_.open(from.weft_path) : from.weft_input), external_(from) {
    if (input_.size == files::Input::unknown)
      refuse_with(ErrorCode::unsupported, "an ONNX model cannot come from a callback");
  }

  Proto read_whole() {
    if (input_.size > 0 && window(0, input_.size).starts_with("version https://git-lfs")) {
      refuse_with(ErrorCode::bad_format, "it is a Git LFS pointer, not the file itself: run git lfs pull");
    }
    Proto model{Kind::model};
    read(model, 0, input_.size, 0);
    return model;
  }

 private:
  // Some bytes from `at` on: at least 32, unless `end` comes first.
  std::string_view window(Index at, Index end) {
    if (at < window_first_ || smaller(at + 32, end) > window_first_ + std::ssize(window_)) {
      window_.resize(static_cast<std::size_t>(smaller(window_bytes, input_.size - at)));
      input_.read(window_first_ = at, files::room_at(window_.data(), std::ssize(window_)));
    }
    return std::string_view(window_).substr(static_cast<std::size_t>(at - window_first_),
                                            static_cast<std::size_t>(end - at));
  }

  std::uint64_t varint(Index& at, Index end) {
    const std::string_view bytes = window(at, end);
    const char* next = bytes.data();
    const std::uint64_t value = protozero::decode_varint(&next, bytes.data() + bytes.size());
    at += next - bytes.data();
    return value;
  }

  Stretch next_field(Index at, Index end) {
    const Index first = at;
    const std::uint64_t tag = varint(at, end);
    const auto wire = static_cast<Wire>(tag & 7U);
    std::uint64_t length = wire == Wire::fixed32 ? 4 : 8;
    if (Index after = at; wire == Wire::varint) {
      varint(after, end);
      length = static_cast<std::uint64_t>(after - at);
    } else if (wire == Wire::length_delimited) {
      length = varint(at, end);
    } else if (wire != Wire::fixed32 && wire != Wire::fixed64) {
      throw protozero::unknown_pbf_wire_type_exception();
    }
    if (tag >> 3U == 0 || tag >> 32U != 0) throw protozero::invalid_tag_exception();
    if (length > static_cast<std::uint64_t>(end - at)) throw protozero::end_of_buffer_exception();
    return {static_cast<std::uint32_t>(tag >> 3U), wire, first, at, at + static_cast<Index>(length)};
  }

  void fetch(Index at, Index end, void* into) {
    if (end - at >= window_bytes) return void(input_.read(at, files::room_at(into, end - at)));
    for (auto* next = static_cast<char*>(into); at < end;) {
      const std::string_view bytes = window(at, end);
      next += bytes.copy(next, bytes.size());
      at += std::ssize(bytes);
    }
  }

  void read(Proto& proto, Index at, Index end, int depth) {
    if (depth > most_nesting)
      refuse_with(ErrorCode::unsupported, "its graphs are nested more than ", most_nesting, " deep");
    if (proto.kind == Kind::node && ++nodes_ > most_nodes)
      refuse_with(ErrorCode::unsupported, "it has more than ", most_nodes, " nodes");
    if (++messages_ > 8 * most_nodes)
      refuse_with(ErrorCode::unsupported, "it has more than ", 8 * most_nodes, " nodes, attributes and tensors");
    const Index first = at;
    while (at < end) {
      const Stretch stretch = next_field(at, end);
      at = stretch.end;
      const auto branch = std::ranges::find_if(
          branches, [&](const Branch& each) { return each.parent == proto.kind && each.field == stretch.field; });
      if (branch != std::end(branches) && stretch.wire == Wire::length_delimited) {
        read_inner(proto, *branch, stretch, depth);
      } else if (proto.kind != Kind::tensor || !holds_elements(stretch.field)) {
        const std::size_t before = proto.own.size();
        proto.own.resize(before + static_cast<std::size_t>(stretch.end - stretch.first));
        fetch(stretch.first, stretch.end, proto.own.data() + before);
      }
    }
    if (proto.kind != Kind::tensor) return;
    const std::string name(proto.fields().text(tensor_field::name));
    files::guarded("the tensor " + in_quotes(name), [&] { read_elements(proto, first, end); }).check();
  }

  void read_inner(Proto& parent, const Branch& branch, const Stretch& stretch, int depth) {
    Proto& child = parent.inner.emplace_back(Proto{branch.child, branch.field});
    try {
      read(child, stretch.value, stretch.end, depth + (branch.child == Kind::graph ? 1 : 0));
    } catch (const Error& error) {
      if (child.kind != Kind::node) throw;
      const Fields node = child.fields();
      refuse_with(error.code(), "node ", in_quotes(node.text(node_field::name)), " (", node.text(node_field::op_type),
                  "): ", error.what());
    }
  }

  // Calls `use(stretch)` for each field that holds elements.
  void for_each_part(Index at, Index end, const auto& use) {
    while (at < end) {
      const Stretch stretch = next_field(at, end);
      if (holds_elements(stretch.field)) use(stretch);
      at = stretch.end;
    }
  }

  static bool is_varints(const Stretch& stretch) {
    return stretch.field == tensor_field::int32_data || stretch.field == tensor_field::int64_data ||
           stretch.field == tensor_field::uint64_data;
  }

  // The sizes are compared before any memory is taken.
  void read_elements(Proto& tensor, Index first, Index end) {
    const Fields fields = tensor.fields();
    const DType type = type_of_code(fields.number(tensor_field::data_type));
    const Extents extents = fields.numbers(tensor_field::dims);
    const Index size = element_type(type).bytes();
    check_extents("its shape", extents, static_cast<std::size_t>(size));
    const Index wanted = product(extents) * size;
    const auto allocate = [&](Index stored) {
      if (stored != wanted)
        refuse_with(ErrorCode::bad_format, element_type(type).name, " ", extents, " takes ", wanted,
                    " bytes, and it has ", stored);
      auto* elements = dynamic::known_elements<std::byte>(tensor.elements = dynamic::known_array(type, extents));
      prefer_huge_pages(elements, static_cast<std::size_t>(wanted));  // or page faults take most of the time
      return elements;
    };

    if (fields.number(tensor_field::data_location) == 1) {
      read_external(tensor, wanted, allocate);
    } else {
      Index stored = 0;
      for_each_part(first, end, [&](const Stretch& part) {
        if (!is_varints(part)) stored += part.end - part.value;
        for (Index at = part.value; is_varints(part) && at < part.end; stored += size) varint(at, part.end);
      });
      std::byte* next = allocate(stored);
      for_each_part(first, end, [&](const Stretch& part) {
        if (!is_varints(part)) return fetch(part.value, part.end, std::exchange(next, next + (part.end - part.value)));
        for (Index at = part.value; at < part.end; next += size) files::set_element(next, size, varint(at, part.end));
      });
    }
    for (Index i = 0; type == DType::boolean && i < wanted; ++i) {
      std::byte& truth = dynamic::known_elements<std::byte>(tensor.elements)[i];
      truth = truth != std::byte{0} ? std::byte{1} : std::byte{0};
    }
  }

  void read_external(Proto& tensor, Index wanted, const auto& allocate) {
    std::map<std::string_view, std::string_view> place;
    for (const std::string_view entry : tensor.fields().texts(tensor_field::external_data)) {
      place[Fields(entry).text(entry_field::key)] = Fields(entry).text(entry_field::value);
    }
    const auto count = [&](const char* key, Index otherwise) {
      if (!place.contains(key)) return otherwise;
      const std::string_view text = place[key];
      Index value = -1;
      if (std::from_chars(text.data(), text.data() + text.size(), value).ptr != text.data() + text.size() ||
          value < 0) {
        refuse_with(ErrorCode::bad_format, "its ", key, " is ", in_quotes(text));
      }
      return value;
    };
    const files::Input& data = external_.open(place["location"]);
    const Index offset = count("offset", 0);
    const Index stored = smaller(count("length", wanted), larger<Index>(data.size - offset, 0));

    // Tensors may share their bytes, but a small file must not ask for any amount of memory that way.
    Index& left = budgets_.try_emplace(&data, 4 * data.size).first->second;
    if ((left -= stored) < 0)
      refuse_with(ErrorCode::bad_format, "the tensors take over four times the bytes of their file");
    data.read(offset, files::room_at(allocate(stored), wanted));
  }

  files::InputFile file_;
  files::Input input_;
  ExternalFiles external_;
  std::map<const files::Input*, Index> budgets_;
  std::string window_;
  Index window_first_ = 0;
  Index nodes_ = 0;
  Index messages_ = 0;
};

}  // namespace

Proto read_model(const io::Source& from) { return Reader(from).read_whole(); }

}  // namespace weft::detail::onnx::reading
