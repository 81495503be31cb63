// Convolution and transposed convolution.
#include "case.hpp"
#include "pad_mode.hpp"
#include "weft/nn/convolution.hpp"

namespace conformance { namespace {

using namespace weft;

ConvOptions conv_options(const Arguments& c) {
  const std::string word = c.text("padding");
  const ConvPadding padding = word == "same" || word == "valid" ? ConvPadding(word) : ConvPadding(c.list("padding", 0));
  return {c.list("stride", 1), padding, c.list("dilation", 1), c.integer("groups", 1)};
}

ConvTransposeOptions transpose_options(const Arguments& c) {
  return {c.list("stride", 1), c.list("padding", 0), c.list("output_padding", 0), c.integer("groups", 1),
          c.list("dilation", 1)};
}

template <class Layer, class T>
void conv_layer(Case<T>& c) {
  const auto [stride, padding, dilation, groups] = conv_options(c);
  c.call(Layer(c.integer("in_channels"), c.integer("out_channels"), c.list("kernel_size"),
               {stride, padding, dilation, groups, c.flag("bias", true), pad_mode(c.text("padding_mode", "zeros"))}));
}

template <class Layer, class T>
void transpose_layer(Case<T>& c) {
  const auto [stride, padding, output_padding, groups, dilation] = transpose_options(c);
  c.call(Layer(c.integer("in_channels"), c.integer("out_channels"), c.list("kernel_size"),
               {stride, padding, output_padding, groups, c.flag("bias", true), dilation}));
}

#define CONVOLUTION_ROW(name, options)                                                                          \
  rows[#name] = [](Case<T>& c) {                                                                                \
    c.answer(c.count() > 2 ? name(c.in(0), c.in(1), c.in(2), options(c)) : name(c.in(0), c.in(1), options(c))); \
  }

template <class T>
void convolution_rows(Table<T>& rows) {
  CONVOLUTION_ROW(conv1d, conv_options);
  CONVOLUTION_ROW(conv2d, conv_options);
  CONVOLUTION_ROW(conv3d, conv_options);
  CONVOLUTION_ROW(conv_transpose1d, transpose_options);
  CONVOLUTION_ROW(conv_transpose2d, transpose_options);
  CONVOLUTION_ROW(conv_transpose3d, transpose_options);
  rows["Conv1d"] = conv_layer<nn::Conv1d<>>;
  rows["Conv2d"] = conv_layer<nn::Conv2d<>>;
  rows["Conv3d"] = conv_layer<nn::Conv3d<>>;
  rows["ConvTranspose1d"] = transpose_layer<nn::ConvTranspose1d<>>;
  rows["ConvTranspose2d"] = transpose_layer<nn::ConvTranspose2d<>>;
  rows["ConvTranspose3d"] = transpose_layer<nn::ConvTranspose3d<>>;
}

CONFORMANCE_ROWS(convolution_rows);

}}  // namespace conformance
