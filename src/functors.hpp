// Every elementwise functor, for the CPU and the GPU to compile. A list calls X(Functor) for each.
#pragma once

#include "weft/kernels/functors/activation.hpp"
#include "weft/kernels/functors/arithmetic.hpp"
#include "weft/kernels/functors/exponential.hpp"
#include "weft/kernels/functors/loss.hpp"
#include "weft/kernels/functors/piecewise.hpp"
#include "weft/kernels/functors/rounding.hpp"
#include "weft/kernels/functors/trigonometric.hpp"

#define WEFT_ARITHMETIC_FUNCTORS(X) \
  X(Neg)                            \
  X(Add)                            \
  X(Sub)                            \
  X(Mul)                            \
  X(Div)                            \
  X(Where)                          \
  X(Equal)                          \
  X(NotEqual)                       \
  X(Less)                           \
  X(LessEqual)                      \
  X(Greater)                        \
  X(GreaterEqual)                   \
  X(LogicalAnd)                     \
  X(LogicalOr)                      \
  X(LogicalXor)

#define WEFT_MATH_FUNCTORS(X) \
  X(Sigmoid)                  \
  X(LogSigmoid)               \
  X(Softplus)                 \
  X(Softsign)                 \
  X(Silu)                     \
  X(Hardswish)                \
  X(Mish)                     \
  X(Elu)                      \
  X(Celu)                     \
  X(Selu)                     \
  X(Ndtr)                     \
  X(Gelu)                     \
  X(GeluTanh)                 \
  X(Square)                   \
  X(Sqrt)                     \
  X(Rsqrt)                    \
  X(Reciprocal)               \
  X(Pow)                      \
  X(Exp)                      \
  X(Expm1)                    \
  X(Log)                      \
  X(Log2)                     \
  X(Log10)                    \
  X(Log1p)                    \
  X(LogAddExp)                \
  X(Erf)                      \
  X(Abs)                      \
  X(Maximum)                  \
  X(Minimum)                  \
  X(ClampMin)                 \
  X(ClampMax)                 \
  X(Clamp)                    \
  X(Lerp)                     \
  X(Relu)                     \
  X(LeakyRelu)                \
  X(Hardtanh)                 \
  X(Hardsigmoid)              \
  X(Hardshrink)               \
  X(Softshrink)               \
  X(Threshold)                \
  X(Floor)                    \
  X(Ceil)                     \
  X(Round)                    \
  X(Trunc)                    \
  X(Sign)                     \
  X(Fmod)                     \
  X(Remainder)                \
  X(FloorDivide)              \
  X(IsNan)                    \
  X(IsInf)                    \
  X(IsFinite)                 \
  X(Sin)                      \
  X(Cos)                      \
  X(Tan)                      \
  X(Asin)                     \
  X(Acos)                     \
  X(Atan)                     \
  X(Atan2)                    \
  X(Hypot)                    \
  X(Sinh)                     \
  X(Cosh)                     \
  X(Tanh)                     \
  X(Asinh)                    \
  X(Acosh)                    \
  X(Atanh)

#define WEFT_LOSS_FUNCTORS(X)     \
  X(SquaredError)                 \
  X(AbsoluteError)                \
  X(HuberError)                   \
  X(SmoothAbsoluteError)          \
  X(BinaryCrossEntropy)           \
  X(BinaryCrossEntropyWithLogits) \
  X(KlDivergence)

#define WEFT_FUNCTORS(X) WEFT_ARITHMETIC_FUNCTORS(X) WEFT_MATH_FUNCTORS(X) WEFT_LOSS_FUNCTORS(X)
