// A descriptor of the stand-in for cuDNN's backend.
#pragma once

#include <cudnn.h>

#include <map>
#include <memory>
#include <vector>

#include "libraries.hpp"

namespace weft::simulator {

using Numbers = std::vector<std::int64_t>;

struct BackendDescriptor {
  cudnnBackendDescriptorType_t type;
  bool finalized = false;
  std::map<int, Numbers> numbers = {};  // integers, enumerators and addresses
  std::map<int, double> reals = {};
  std::map<int, std::vector<std::shared_ptr<const BackendDescriptor>>> parts = {};

  bool has(int name) const { return numbers.contains(name) || reals.contains(name) || parts.contains(name); }
  std::int64_t number(int name) const { return has(name) ? numbers.at(name)[0] : 0; }
  const BackendDescriptor& part(int name) const { return *parts.at(name)[0]; }

  // Of a tensor.
  const Numbers& extents() const { return numbers.at(CUDNN_ATTR_TENSOR_DIMENSIONS); }
  const Numbers& strides() const { return numbers.at(CUDNN_ATTR_TENSOR_STRIDES); }
  std::int64_t id() const { return number(CUDNN_ATTR_TENSOR_UNIQUE_ID); }
  std::int64_t data_type() const { return number(CUDNN_ATTR_TENSOR_DATA_TYPE); }

  Element element() const {
    return data_type() == CUDNN_DATA_DOUBLE     ? Element::float64
           : data_type() == CUDNN_DATA_HALF     ? Element::float16
           : data_type() == CUDNN_DATA_BFLOAT16 ? Element::bfloat16
                                                : Element::float32;
  }
};

// An attribute that a kind of descriptor has.
struct Attribute {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type = CUDNN_TYPE_BACKEND_DESCRIPTOR;
  bool is_optional = false;
};

// A convolution's are in the order x, w, y, its settings, alpha, beta.
const std::vector<Attribute>& attributes_of(cudnnBackendDescriptorType_t type);

bool is_convolution(const BackendDescriptor& operation);

// Whether an operation's tensors agree in shape.
bool is_consistent(const BackendDescriptor& operation);

// Runs the operations in their order. `pointers` has each tensor that is not virtual, by its id.
void evaluate(const BackendDescriptor& graph, const std::map<std::int64_t, void*>& pointers, bool tf32);

}  // namespace weft::simulator
