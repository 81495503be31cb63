#include "weft/kernels/cpu/matmul.hpp"
#include "weft/kernels/cpu/matrix_exponential.hpp"

#include "../entry.hpp"
#include "weft/kernels/cpu/quantized_product.hpp"

namespace weft::detail::kernels { inline namespace WEFT_RELEASE {

WEFT_COMPILE_REAL(Matmul)
WEFT_COMPILE_REAL(MatrixExponential)
WEFT_COMPILE_HALVES(Matmul)
WEFT_COMPILE(QuantizeWeights)
WEFT_COMPILE(QuantizedRows)
WEFT_COMPILE(QuantizedProduct)

}}  // namespace weft::detail::kernels::WEFT_RELEASE
