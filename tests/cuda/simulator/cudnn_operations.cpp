// What each operation of a cuDNN graph means, as plain loops in double. Nothing here knows of attention as a whole.
#include <algorithm>
#include <cmath>

#include "cudnn_descriptor.hpp"

namespace weft::simulator {

namespace {

using Tensor = BackendDescriptor;
using Values = std::vector<double>;  // in row-major order

std::int64_t count_of(const Numbers& extents) {
  std::int64_t count = 1;
  for (const std::int64_t extent : extents) count *= extent;
  return count;
}

// Calls `visit(position, indices)` in row-major order.
template <class Visit>
void for_each_index(const Numbers& extents, Visit visit) {
  Numbers at(extents.size());
  for (std::int64_t position = 0, count = count_of(extents); position < count; ++position) {
    visit(position, at);
    for (std::size_t axis = at.size(); axis-- > 0 && ++at[axis] == extents[axis];) at[axis] = 0;
  }
}

// An axis of extent 1 is broadcast.
std::int64_t position_of(const Numbers& extents, const Numbers& at) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < at.size(); ++axis) position = position * extents[axis] + at[axis] % extents[axis];
  return position;
}

std::int64_t offset_of(const Tensor& tensor, const Numbers& at) {
  std::int64_t offset = 0;
  const Numbers& strides = tensor.strides();
  for (std::size_t axis = 0; axis < at.size(); ++axis) offset += at[axis] * strides[axis];
  return offset;
}

bool broadcasts(const Tensor& from, const Tensor& to) {
  return std::ranges::equal(from.extents(), to.extents(), [](auto a, auto b) { return a == 1 || a == b; });
}

struct Convolution {
  const BackendDescriptor& operation;
  const std::vector<Attribute>& names = attributes_of(operation.type);
  const Tensor& x = operation.part(names[0].name);
  const Tensor& w = operation.part(names[1].name);
  const Tensor& y = operation.part(names[2].name);
  const BackendDescriptor& settings = operation.part(names[3].name);
  const Numbers& before = settings.numbers.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const Numbers& after = settings.numbers.at(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
  const Numbers& strides = settings.numbers.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const Numbers& dilations = settings.numbers.at(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  std::int64_t groups = x.extents()[1] / w.extents()[1];

  bool is_consistent() const {
    const auto rank = static_cast<std::size_t>(settings.number(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS));
    bool fits =
        (rank == 2 || rank == 3) && settings.number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION;
    for (const Numbers* list : {&before, &after, &strides, &dilations}) fits &= list->size() == rank;
    for (const Tensor* tensor : {&x, &w, &y}) {
      fits &= tensor->extents().size() == rank + 2 && tensor->data_type() == x.data_type();
    }
    fits = fits && groups * w.extents()[1] == x.extents()[1] && y.extents()[1] % groups == 0 &&
           y.extents()[1] == w.extents()[0] && y.extents()[0] == x.extents()[0];
    for (std::size_t axis = 0; fits && axis < rank; ++axis) {
      const std::int64_t room =
          x.extents()[axis + 2] + before[axis] + after[axis] - (w.extents()[axis + 2] - 1) * dilations[axis] - 1;
      fits = room >= 0 && y.extents()[axis + 2] == room / strides[axis] + 1;
    }
    return fits;
  }

  // Calls `visit` with the positions in x, w and y of each term.
  template <class Visit>
  void for_each_term(Visit visit) const {
    const Numbers &input = x.extents(), &output = y.extents();
    Numbers taps = w.extents();
    taps[0] = 1;
    const std::int64_t each = count_of(taps);
    for_each_index(output, [&](std::int64_t in_y, const Numbers& at) {
      const std::int64_t first = at[0] * input[1] + at[1] / (output[1] / groups) * taps[1];
      for_each_index(taps, [&](std::int64_t tap_position, const Numbers& tap) {
        std::int64_t in_x = first + tap[1];
        for (std::size_t axis = 2; axis < at.size(); ++axis) {
          const std::int64_t place = at[axis] * strides[axis - 2] - before[axis - 2] + tap[axis] * dilations[axis - 2];
          if (place < 0 || place >= input[axis]) return;
          in_x = in_x * input[axis] + place;
        }
        visit(in_x, at[1] * each + tap_position, in_y);
      });
    });
  }
};

double apply(std::int64_t mode, double x, double b, double t, std::int64_t index) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_IDENTITY: return x;
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_GEN_INDEX: return static_cast<double>(index);
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: stop("the stand-in lacks this pointwise mode", "cuDNN");
  }
}

struct Evaluation {
  const std::map<std::int64_t, void*>& pointers;
  bool tf32;
  std::map<std::int64_t, Values> virtuals = {};

  Values read(const Tensor& tensor) const {
    if (!pointers.contains(tensor.id())) return virtuals.at(tensor.id());
    Values values;
    for_each_index(tensor.extents(), [&, data = pointers.at(tensor.id()), type = tensor.element()](auto, auto& at) {
      values.push_back(load(type, data, offset_of(tensor, at)));
    });
    return values;
  }

  void write(const Tensor& tensor, Values values) {
    const Element type = tensor.element();
    if (pointers.contains(tensor.id())) {
      for_each_index(tensor.extents(), [&, data = pointers.at(tensor.id())](auto position, auto& at) {
        store(type, data, offset_of(tensor, at), values[position]);
      });
      return;
    }
    for (double& value : values) {
      alignas(double) std::byte rounded[sizeof(double)];
      store(type, rounded, 0, value);
      value = load(type, rounded, 0);
    }
    virtuals[tensor.id()] = std::move(values);
  }

  void convolve(const BackendDescriptor& operation) {
    const Convolution convolution{operation};
    const Tensor* const tensors[] = {&convolution.x, &convolution.w, &convolution.y};
    const int result = operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR           ? 2
                       : operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR ? 1
                                                                                                          : 0;
    const double alpha = operation.reals.at(convolution.names[4].name);
    const double beta = operation.reals.at(convolution.names[5].name);
    Values values[3];
    for (int i = 0; i < 3; ++i) {
      values[i] = read(*tensors[i]);
      const bool rounds = tf32 && tensors[i]->element() == Element::float32;
      for (double& value : values[i])
        value = i == result ? (beta == 0 ? 0 : beta * value) : rounds ? to_tf32(value) : value;
    }
    const int a = (result + 1) % 3;
    const int b = (result + 2) % 3;
    convolution.for_each_term([&](auto... positions) {
      const std::int64_t at[] = {positions...};
      values[result][at[result]] += alpha * values[a][at[a]] * values[b][at[b]];
    });
    write(*tensors[result], values[result]);
  }

  void multiply(const Tensor& a, const Tensor& b, const Tensor& c) {
    const Values left = read(a);
    const Values right = read(b);
    const std::int64_t depth = a.extents()[3];
    const std::int64_t columns = c.extents()[3];
    const std::int64_t rows = c.extents()[2];
    Values result;
    for (std::int64_t line = 0; line < count_of(c.extents()) / columns; ++line) {
      for (std::int64_t j = 0; j < columns; ++j) {
        double& sum = result.emplace_back();
        for (std::int64_t d = 0; d < depth; ++d)
          sum += left[line * depth + d] * right[(line / rows * depth + d) * columns + j];
      }
    }
    write(c, result);
  }

  void reduce(std::int64_t kind, const Tensor& x, const Tensor& y) {
    if (kind != CUDNN_REDUCE_TENSOR_MAX && kind != CUDNN_REDUCE_TENSOR_ADD)
      stop("the stand-in lacks it", "a reduction");
    const Values from = read(x);
    Values result(count_of(y.extents()), kind == CUDNN_REDUCE_TENSOR_MAX ? -HUGE_VAL : 0);
    for_each_index(x.extents(), [&, &extents = y.extents()](auto position, auto& at) {
      double& to = result[position_of(extents, at)];
      to = kind == CUDNN_REDUCE_TENSOR_MAX ? std::max(to, from[position]) : to + from[position];
    });
    write(y, result);
  }

  void map(const BackendDescriptor& operation) {
    const BackendDescriptor& settings = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const Tensor& y = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    const auto operand = [&](int name, double factor) {
      Values whole(count_of(y.extents()));
      if (!operation.has(name)) return whole;
      const Values own = read(operation.part(name));
      for_each_index(y.extents(), [&, &extents = operation.part(name).extents()](auto position, auto& at) {
        whole[position] = factor * own[position_of(extents, at)];
      });
      return whole;
    };
    Values x = operand(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, operation.reals.at(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1));
    const Values b =
        operand(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, operation.reals.at(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2));
    const Values t = operand(CUDNN_ATTR_OPERATION_POINTWISE_TDESC, 1);
    const std::int64_t mode = settings.number(CUDNN_ATTR_POINTWISE_MODE);
    const std::int64_t axis = settings.number(CUDNN_ATTR_POINTWISE_AXIS);
    for_each_index(y.extents(), [&](auto i, auto& at) { x[i] = apply(mode, x[i], b[i], t[i], at[axis]); });
    write(y, x);
  }

  // y is another view of the memory that x would lie in.
  void reshape(const Tensor& x, const Tensor& y) {
    const Values from = read(x);
    std::map<std::int64_t, double> memory;
    for_each_index(x.extents(), [&](auto position, auto& at) { memory[offset_of(x, at)] = from[position]; });
    Values result;
    for_each_index(y.extents(), [&](auto, auto& at) { result.push_back(memory.at(offset_of(y, at))); });
    write(y, result);
  }
};

}  // namespace

bool is_convolution(const BackendDescriptor& operation) {
  return operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR ||
         operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR ||
         operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
}

bool is_consistent(const BackendDescriptor& operation) {
  const auto part = [&](int at) -> const Tensor& { return operation.part(attributes_of(operation.type)[at].name); };
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: {
      const Numbers &a = part(0).extents(), &b = part(1).extents();
      return a.size() == 4 && b == Numbers{a[0], a[1], a[3], b.back()} &&
             part(2).extents() == Numbers{a[0], a[1], a[2], b.back()};
    }
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: return broadcasts(part(1), part(0));
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: return count_of(part(0).extents()) == count_of(part(1).extents());
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return std::ranges::all_of(operation.parts, [&](const auto& entry) {
        return entry.second[0]->type != CUDNN_BACKEND_TENSOR_DESCRIPTOR || broadcasts(*entry.second[0], part(2));
      });
    default: return !is_convolution(operation) || Convolution{operation}.is_consistent();
  }
}

void evaluate(const BackendDescriptor& graph, const std::map<std::int64_t, void*>& pointers, bool tf32) {
  Evaluation evaluation{pointers, tf32};
  for (const auto& operation : graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    const auto part = [&](int at) -> const Tensor& { return operation->part(attributes_of(operation->type)[at].name); };
    switch (operation->type) {
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: evaluation.multiply(part(0), part(1), part(2)); break;
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        evaluation.reduce(part(2).number(CUDNN_ATTR_REDUCTION_OPERATOR), part(0), part(1));
        break;
      case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: evaluation.map(*operation); break;
      case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: evaluation.reshape(part(0), part(1)); break;
      default: evaluation.convolve(*operation);
    }
  }
}

}  // namespace weft::simulator
