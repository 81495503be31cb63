// The numbers that onnx.proto gives the fields and the types that Weft uses.
#pragma once

#include <protozero/pbf_writer.hpp>

#include "weft/core/dtype.hpp"
#include "weft/core/error.hpp"

namespace weft::detail::onnx {

namespace model_field {
enum : std::uint32_t {
  ir_version = 1,
  producer_name = 2,
  producer_version = 3,
  graph = 7,
  opset_import = 8,
  metadata_props = 14,
  functions = 25
};
}
namespace function_field {
enum : std::uint32_t {
  name = 1,
  input = 4,
  output = 5,
  node = 7,
  opset_import = 9,
  domain = 10,
  attribute_proto = 11,
  overload = 13
};
}
namespace opset_field {
enum : std::uint32_t { domain = 1, version = 2 };
}
namespace entry_field {
enum : std::uint32_t { key = 1, value = 2 };
}
namespace graph_field {
enum : std::uint32_t {
  node = 1,
  name = 2,
  initializer = 5,
  input = 11,
  output = 12,
  value_info = 13,
  sparse_initializer = 15
};
}
namespace node_field {
enum : std::uint32_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7, overload = 8 };
}
namespace attribute_field {
enum : std::uint32_t {
  name = 1,
  f = 2,
  i = 3,
  s = 4,
  t = 5,
  g = 6,
  floats = 7,
  ints = 8,
  strings = 9,
  type = 20,
  ref_attr_name = 21
};
}
namespace tensor_field {
enum : std::uint32_t {
  dims = 1,
  data_type = 2,
  float_data = 4,
  int32_data = 5,
  int64_data = 7,
  name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
  external_data = 13,
  data_location = 14
};
}

// A value's information holds a type, which holds a tensor's type, which holds a shape, which holds its axes.
namespace value_field {
enum : std::uint32_t {
  name = 1,
  type = 2,
  tensor_type = 1,
  elem_type = 1,
  shape = 2,
  dim = 1,
  dim_value = 1,
  dim_param = 2
};
}

enum class AttributeType { real = 1, whole = 2, text = 3, tensor = 4, wholes = 7, texts = 8 };

inline constexpr int first_read_opset = 7;
inline constexpr int first_opset = 17;  // that Weft writes
inline constexpr int last_opset = 26;

// The version of the format that came with an opset.
constexpr int ir_version_of(int opset) { return opset <= 22 ? (opset - 1) / 2 : smaller(opset - 12, 13); }

constexpr int code_of(DType type) {
  switch (type) {
    case DType::float32: return 1;
    case DType::uint8: return 2;
    case DType::int8: return 3;
    case DType::uint16: return 4;
    case DType::int16: return 5;
    case DType::int32: return 6;
    case DType::int64: return 7;
    case DType::boolean: return 9;
    case DType::float16: return 10;
    case DType::float64: return 11;
    case DType::uint32: return 12;
    case DType::uint64: return 13;
    case DType::bfloat16: return 16;
    default: return 0;
  }
}

inline DType type_of_code(std::int64_t code) {
  for (const ElementType& type : element_types) {
    if (code_of(dtype_in_table(type)) == code) return dtype_in_table(type);
  }
  const char* kind = code == 8                  ? "strings"
                     : code == 14 || code == 15 ? "complex numbers"
                     : code > 16                ? "numbers of 8 bits or fewer"
                                                : "unknown";
  throw Error(failure(ErrorCode::unsupported, "no tensor of Weft's has ONNX's element type ", code, " (", kind, ")"));
}

inline void add_entry(protozero::pbf_writer& parent, std::uint32_t field, const std::string& key,
                      const std::string& value) {
  protozero::pbf_writer entry(parent, field);
  entry.add_string(entry_field::key, key);
  entry.add_string(entry_field::value, value);
}

}  // namespace weft::detail::onnx
