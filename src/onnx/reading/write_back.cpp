// Writes a loaded model's tree of messages again, with its present weights.
#include "onnx/pieces.hpp"
#include "onnx/reading/runner.hpp"

namespace weft::detail::onnx {
namespace {

using reading::Array;
using reading::Proto;

class Rewriter {
 public:
  Rewriter(const State& state, DataFile& data) : state_(state), data_(data) {}

  Pieces message(const Proto& proto) {
    if (proto.kind == Proto::Kind::tensor)
      return data_.tensor(std::string(proto.fields().text(tensor_field::name)), elements_of(proto));
    Pieces pieces;
    pieces.add(proto.own);
    for (const Proto& inner : proto.inner) pieces.add_field(inner.field, message(inner));
    return pieces;
  }

 private:
  tracing::Untyped elements_of(const Proto& tensor) const {
    Array x = tensor.elements;
    if (tensor.parameter >= 0) x = {state_.parameter(tensor.parameter), state_.parameter_type};
    if (tensor.buffer >= 0) x = {state_.buffer(tensor.buffer), DType::float32};
    if (const Quantized* weight = quantized_of(x.node.get()))
      x = {weight->ops->rows("save_onnx", *x.node, Handle::absent()), DType::float32};
    return {cast(x, tensor.elements.type).node, tensor.elements.type};
  }

  const State& state_;
  DataFile& data_;
};

}  // namespace

void write_tree(const io::Destination& to, const Proto& file, const State& state) {
  write_files(to, false, [&](DataFile& data) { return Rewriter(state, data).message(file); });
}

inline namespace WEFT_CONFIG {

Status write_back(const io::Destination& to, const Runner& runner, const State& state) {
  return files::guarded(to.weft_path, [&] {
    if (!check_not_capturing("save_onnx") || !files::check_extension(to.weft_path, files::onnx_format)) return;
    const NoGrad pause;
    const dynamic::AtHome at_home(runner.home);
    write_tree(to, runner.program->file, state);
  });
}

}  // namespace WEFT_CONFIG
}  // namespace weft::detail::onnx
