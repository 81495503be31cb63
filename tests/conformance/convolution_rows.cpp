// Convolution and transposed convolution.
#include "case.hpp"
#include "weft/ops/convolution.hpp"

namespace conformance {
namespace {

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
}

CONFORMANCE_ROWS(convolution_rows);

}  // namespace
}  // namespace conformance
