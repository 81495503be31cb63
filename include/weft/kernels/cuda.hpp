// The kernels that `Cuda` has. It has the CPU run any other, and src/cuda compiles no other.
#pragma once

#include "weft/device/cuda_entry.hpp"
#include "weft/kernels/attention.hpp"
#include "weft/kernels/collective.hpp"
#include "weft/kernels/convolution.hpp"
#include "weft/kernels/copy.hpp"
#include "weft/kernels/indexing.hpp"
#include "weft/kernels/interleave.hpp"
#include "weft/kernels/lines.hpp"
#include "weft/kernels/loss.hpp"
#include "weft/kernels/map.hpp"
#include "weft/kernels/matmul.hpp"
#include "weft/kernels/normalization.hpp"
#include "weft/kernels/pooling.hpp"
#include "weft/kernels/progression.hpp"
#include "weft/kernels/random.hpp"
#include "weft/kernels/recurrent.hpp"
#include "weft/kernels/reduction.hpp"
#include "weft/kernels/sampling.hpp"
#include "weft/kernels/sort.hpp"
#include "weft/kernels/update.hpp"
#include "weft/kernels/upsampling.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

// False for an element type that it has no kernels for.
template <class T>
inline constexpr bool has_type =
    !std::is_integral_v<T> || std::is_same_v<T, std::int64_t> || std::is_same_v<T, std::int32_t> ||
    std::is_same_v<T, std::uint8_t> || std::is_same_v<T, bool>;

template <template <class...> class A, template <class...> class B>
inline constexpr bool is_same_template = false;
template <template <class...> class A>
inline constexpr bool is_same_template<A, A> = true;

template <template <class...> class Kernel, template <class...> class... Others>
inline constexpr bool is_among = (is_same_template<Kernel, Others> || ...);

template <class Kernel>
inline constexpr bool is_listed = false;
template <template <class...> class Kernel, class... T>
inline constexpr bool is_listed<Kernel<T...>> =
    (has_type<T> && ...) &&
    is_among<Kernel, kernels::Attention, kernels::AttentionGradient, kernels::Bernoulli, kernels::ChannelNorm,
             kernels::CheckProbabilities, kernels::ClassLoss, kernels::ClassLossBackward, kernels::Convolution,
             kernels::ConvolutionInputGradient, kernels::ConvolutionWeightGradient, kernels::Copy,
             kernels::CumulativeSum, kernels::Draw, kernels::FirstMatch, kernels::FoldedPlaces, kernels::Gather,
             kernels::Interleave, kernels::Interpolate, kernels::Map, kernels::Matmul, kernels::MaxPool,
             kernels::Multinomial, kernels::NormBackward, kernels::Prod, kernels::Progression, kernels::Recurrence,
             kernels::RecurrenceGradient, kernels::RowNorm, kernels::Scatter, kernels::Softmax,
             kernels::SoftmaxBackward, kernels::Sort, kernels::SquaredDeviation, kernels::Sum>;

template <class T, bool Largest>
inline constexpr bool is_listed<kernels::Extreme<T, Largest>> = has_type<T>;
template <class T, kernels::PoolBy By, bool Transposed>
inline constexpr bool is_listed<kernels::LinearPool<T, By, Transposed>> = true;
template <class Rule, class T, int Batch>
inline constexpr bool is_listed<kernels::Update<Rule, T, Batch>> = true;
template <>
inline constexpr bool is_listed<kernels::Collective> = true;

template <class Kernel>
struct Listed : std::bool_constant<is_listed<Kernel>> {};

}}  // namespace weft::detail::gpu::WEFT_RELEASE
