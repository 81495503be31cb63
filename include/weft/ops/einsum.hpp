// Sums of products in Einstein's notation, as matrix products from left to right.
#pragma once

#include "weft/ops/matrix.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// A set of labels is a word. The axes that "..." stands for come first, and then the letters, in the order of their
// codes.
using Labels = std::uint64_t;

constexpr Labels labels_in(const Extents& labels) {
  Labels all = 0;
  for (const Index label : labels) all |= Labels{1} << label;
  return all;
}

constexpr int place_of(const Extents& labels, Index label) {
  for (int at = 0; at < labels.size(); ++at) {
    if (labels[at] == label) return at;
  }
  return -1;
}

constexpr Extents among(const Extents& labels, Labels wanted) {
  Extents kept;
  for (const Index label : labels) {
    if ((wanted >> label & 1U) != 0) kept.push_back(label);
  }
  return kept;
}

// The labels of one side's axes, of which it has `rank`, or else `dotted` for its dots. False if it does not fit.
WEFT_NOINLINE inline bool read_labels(std::string_view term, int rank, int dotted, Extents& labels) {
  int letters = 0;
  for (const char c : term) letters += c != '.' && c != ' ' ? 1 : 0;
  if (rank >= 0) dotted = rank - letters;
  for (bool has_dots = false; !term.empty(); term.remove_prefix(1)) {
    const char c = term[0];
    if (term.starts_with("...") && !std::exchange(has_dots, true) && dotted >= 0) {
      for (int label = max_rank - dotted; label < max_rank; ++label) labels.push_back(label);
      term.remove_prefix(2);
    } else if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      labels.push_back(max_rank + (c >= 'a' ? 26 + c - 'a' : c - 'A'));
    } else if (c != ' ') {
      return false;
    }
  }
  return !labels.overflowed() && (rank < 0 || labels.size() == rank);
}

// A tensor with a label for each axis.
template <class T, class D>
struct Labelled {
  Any<T, D> x;
  Extents labels;

  Extents extents(const Extents& of) const {
    Extents all;
    for (const Index label : of) all.push_back(shape_of(x)[place_of(labels, label)]);
    return all;
  }

  Any<T, D> arranged(const Extents& wanted) const {
    Extents order;
    for (const Index label : wanted) order.push_back(place_of(labels, label));
    return permute_any("einsum", x, order);
  }

  void sum_all_but(Labels kept) {
    Extents axes;
    for (const Index label : among(labels, ~kept)) axes.push_back(place_of(labels, label));
    if (!axes.empty()) x = cast<T>(sum(x, axes)), labels = among(labels, kept);
  }

  void take_diagonals() {
    for (int at = 1; at < labels.size() && x.valid(); ++at) {
      const int first = place_of(labels, labels[at]);
      if (first == at) continue;
      x = shape_of(x)[first] == shape_of(x)[at]
              ? diagonal(x, 0, first, at)
              : fail(ErrorCode::shape_mismatch, "einsum: the axes of one letter differ in ", shape_of(x));
      labels = joined(without(without(labels, at), first), labels[at]), at = 0;
    }
  }

  // Sums over the shared labels that are not `needed` later, as one batch of matrix products.
  void contract(Labelled other, Labels needed) {
    sum_all_but(labels_in(other.labels) | needed), other.sum_all_but(labels_in(labels) | needed);
    if (!usable("einsum", x, other.x)) return static_cast<void>(x = {});
    const Labels shared = labels_in(labels) & labels_in(other.labels);
    const Extents batch = among(labels, shared & needed), inner = among(labels, shared & ~needed);
    const Extents rows = among(labels, ~shared), columns = among(other.labels, ~shared);
    const Verdict both = broadcast_rule(extents(joined(batch, inner)), other.extents(joined(batch, inner)));
    if (!accepted("einsum", both, x, " and ", other.x)) return static_cast<void>(x = {});
    const Extents front = part(both.extents, 0, batch.size()), depth = part(both.extents, batch.size());
    const Extents down = extents(rows), across = other.extents(columns);
    const auto matrices = [&](const Labelled& side, const Extents& order, const Extents& first, const Extents& second) {
      return reshaped("einsum", expand_any(side.arranged(joined(batch, order)), joined(front, joined(first, second))),
                      {product(front), product(first), product(second)});
    };
    const Any<T, D> left = matrices(*this, joined(rows, inner), down, depth),
                    right = matrices(other, joined(inner, columns), depth, across);
    x = reshaped("einsum", inner.empty() ? left * right : matmul_any(left, right), joined(front, joined(down, across)));
    labels = joined(batch, joined(rows, columns));
  }
};

template <class T, class D>
WEFT_NOINLINE Any<T, D> einsum_any(std::string_view equation, std::span<const Any<T, D>> operands) {
  const char* op = "einsum";
  const std::size_t arrow = smaller(equation.find("->"), equation.size());
  List<Labelled<T, D>> terms;
  Labels once = 0, again = 0;
  std::size_t start = 0;
  for (const Any<T, D>& x : operands) {
    if (!usable(op, x) || !terms.make_room(op, node_of(x)->device)) return {};
    const std::size_t end = smaller(equation.find(',', start), arrow);
    Labelled<T, D>& term = terms.push({x, {}});
    if (start > arrow || (&x == &operands.back() && end != arrow))
      return fail(ErrorCode::invalid_argument, op, ": \"", equation, "\" does not have ", operands.size(), " operands");
    if (!read_labels({equation.data() + start, end - start}, x.rank(), 0, term.labels))
      return fail(ErrorCode::shape_mismatch, op, ": \"", equation, "\" does not fit operand ", terms.size() - 1, ", ",
                  shape_of(x));
    for (const Index label : term.labels) again |= once & Labels{1} << label, once |= Labels{1} << label;
    term.take_diagonals();
    start = end + 1;
  }
  Extents output;
  int dotted = 0;
  for (int label = 0; label < max_rank; ++label) dotted += static_cast<int>(once >> label & 1U);
  for (int label = 0; arrow == equation.size() && label < 64; ++label) {
    if (((label < max_rank ? once : once & ~again) >> label & 1U) != 0) output.push_back(label);
  }
  bool holds = arrow == equation.size() ||
               read_labels({equation.data() + arrow + 2, equation.size() - arrow - 2}, -1, dotted, output);
  for (int at = 0; at < output.size(); ++at)
    holds = holds && place_of(output, output[at]) == at && (once >> output[at] & 1U) != 0;
  if (!holds || output.overflowed() || terms.size() == 0)
    return fail(ErrorCode::invalid_argument, op, ": the result of \"", equation,
                "\" needs at most 8 of the operands' letters, each once");

  Labelled<T, D>& result = terms[0];
  for (Index i = 1; i < terms.size() && result.x.valid(); ++i) {
    Labels needed = labels_in(output);
    for (Index later = i + 1; later < terms.size(); ++later) needed |= labels_in(terms[later].labels);
    result.contract(terms[i], needed);
  }
  if (result.x.valid()) result.sum_all_but(labels_in(output));
  return result.x.valid() ? result.arranged(output) : Any<T, D>();
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// `einsum("bij,bjk->bik", a, b)`. The operands are contracted from left to right, so put first those that give a small
/// result.
template <detail::IsTensor X, detail::IsTensor... Others>
auto einsum(std::string_view equation, const X& first, const Others&... others) {
  using Operand = std::remove_cvref_t<decltype(detail::operand<X>(first))>;
  const Operand all[] = {detail::operand<X>(first), detail::operand<X>(others)...};
  return detail::result<AnyShape, X>(detail::einsum_any(equation, std::span<const Operand>(all)));
}

}}  // namespace weft::WEFT_CONFIG
