// Weft's ops on arrays. The sources in primitives/ give them their bodies, once for each kind of device.
#pragma once

#include "graph/array.hpp"
#include "weft/kernels/fourier.hpp"
#include "weft/kernels/recurrent.hpp"
#include "weft/ops/convolution_rule.hpp"
#include "weft/ops/integer_options.hpp"
#include "weft/ops/pooling_plan.hpp"

namespace weft { inline namespace WEFT_CONFIG {
enum class PadMode;
struct AttentionOptions;
struct BatchNormOptions;
struct GridSampleOptions;
struct InterpolateOptions;
struct RoiAlignOptions;
}}  // namespace weft::WEFT_CONFIG

namespace weft::detail::dynamic {

// clang-format off
#define WEFT_DYNAMIC_FUNCTIONS(X)                                                                                    \
  X(Abs) X(Acos) X(Acosh) X(Add) X(Asin) X(Asinh) X(Atan) X(Atanh) X(Ceil) X(Celu) X(Clamp) X(Cos) X(Cosh) X(Div)    \
  X(Elu) X(Equal) X(Erf) X(Exp) X(Floor) X(FloorDivide) X(Fmod) X(Gelu) X(GeluTanh) X(Hardswish) X(IsNan)            \
  X(LeakyRelu) X(Less) X(LessEqual) X(Log) X(LogicalAnd) X(LogicalOr) X(LogicalXor) X(Maximum) X(Minimum) X(Mish)    \
  X(Mul) X(Neg) X(Pow) X(Reciprocal) X(Relu) X(Remainder) X(Round) X(Sigmoid) X(Sign) X(Silu) X(Sin) X(Sinh)         \
  X(Softplus) X(Softsign) X(Sqrt) X(Square) X(Sub) X(Tan) X(Tanh) X(Where)
// clang-format on

#define WEFT_ENUMERATOR(Functor) Functor,
enum class Function { WEFT_DYNAMIC_FUNCTIONS(WEFT_ENUMERATOR) };
#undef WEFT_ENUMERATOR

enum class Reducing { sum, mean, amax, amin, prod, argmax, argmin, logsumexp };
enum class Along { softmax, log_softmax, cumsum, cumprod, flip, ascending_places, descending_places };

using In = const Array&;
using List = const Extents&;

// Where one of the first operands is left out, its number stands for it.
inline Primitive<Array(Function, DType, In a, In b, In c, const Scalar* numbers)> map_with_numbers;

inline Primitive<Array(In x, DType type)> cast_directly;  // to or from a type's widened one, or between two of those
inline Primitive<Array(In x)> copy;
inline Primitive<Array(In x, bool is_normal)> random_like;
inline Primitive<Wholes(In x)> read_wholes;
inline Primitive<Reals(In x)> read_reals;
inline Array (*transfers[Home::kinds])(In known, DeviceState* device);

inline Primitive<Array(In x, List extents)> reshape, permute, expand;
inline Primitive<Array(In x, Index axis, Index start, Index end, Index step)> slice_by;
inline Primitive<Array(In x, Index axis, Index index)> select;
inline Primitive<Array(const Arrays& parts, Index axis)> cat;
inline Primitive<Array(In x, List amounts, PadMode mode, double value)> pad_last;
inline Primitive<Array(In x, Index axis, In index)> gather, index_select;
inline Primitive<Array(In x, Index axis, In index, In source, bool adds)> scatter;
inline Primitive<Array(Reducing, In x, List axes, bool keep)> reduce;  // no axes means all
inline Primitive<Array(Along, In x, Index axis)> along_axis;

inline Primitive<Array(In a, In b)> matmul;
inline Primitive<Array(In x, In weight, In bias)> linear;
inline Primitive<Array(const ConvSettings&, In x, In weight, In bias)> convolve;
inline Primitive<Array(const Pool&, bool averages, In x)> pool;
inline Primitive<Array(In x, const InterpolateOptions&)> interpolate;
inline Primitive<Array(In x, List last, In weight, In bias, double eps, bool centered)> row_norm;
inline Primitive<Array(In x, In mean, In variance, In weight, In bias, const BatchNormOptions&)> batch_norm;
inline Primitive<Array(In x, Index groups, In weight, In bias, double eps)> group_norm;
inline Primitive<Array(In query, In key, In value, In mask, const AttentionOptions&)> attention;

inline Primitive<Array(std::string_view equation, const Arrays& operands)> einsum;
inline Primitive<Array(In x)> determinant;
inline Primitive<Array(In x, Index width, Index step)> frames;  // of the last axis
inline Primitive<Array(In x, In grid, const GridSampleOptions&)> grid_sample;
inline Primitive<Array(In theta, List size, bool aligns_corners)> affine_grid;
inline Primitive<Array(In x, In boxes, List size, const RoiAlignOptions&)> roi_align;

// The last axis of both sides holds a real number, or a real and an imaginary part. `n` may be `dyn`.
inline Primitive<Array(In x, kernels::Transform, bool inverts, Index axis, Index n)> fourier;

// `out` is the type of the result. A scale and a zero point that the model measures are operands, and may be left out.
inline Primitive<Array(const integer::Layer&, bool is_linear, DType out, In x, In weights, In scale, In zero)>
    integer_layer;
inline Primitive<Array(const integer::Pooling&, DType out, In x)> integer_pool;
inline Primitive<Array(const integer::Coding& of_a, const integer::Coding& of_b, const integer::Range&, DType out, In a,
                       In b)>
    rescale;
inline Primitive<Array(In x, float scale, const integer::Range&)> quantize;
inline Primitive<Arrays(In x)> measure_and_quantize;  // the bytes, their scale and their zero point

// The operands and the results are those of RecurrentOp.
inline Primitive<Arrays(kernels::CellKind, bool reverse, const Arrays& operands)> recurrence;

}  // namespace weft::detail::dynamic
