// Ops whose result's size depends on values. They read those on the host, so no plan can repeat them.
#pragma once

#include "weft/ops/indexing.hpp"
#include "weft/ops/sort.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Calls `reader(elements)` with those of `x` in row-major order. False after an error.
template <class T, class D>
bool read_dense(const char* op, const Any<T, D>& x, const auto& reader) {
  const Any<T, D> dense = row_major(op, x);
  if (!usable(op, dense) || !begin_read(op, *node_of(dense))) return false;
  const std::size_t bytes = static_cast<std::size_t>(layout_of(dense).count()) * sizeof(T);
  return bytes == 0 || read_on_host(*node_of(dense)->device, data_of(dense), bytes, reader);
}

// New places, which `writer(elements)` sets.
template <class D>
Places<D> written_places(const char* op, const auto& beside, const Extents& extents, const auto& writer) {
  const Places<D> places = allocate<std::int64_t>(op, beside, extents);
  const std::size_t bytes = static_cast<std::size_t>(product(extents)) * sizeof(std::int64_t);
  return places.valid() && (bytes == 0 || write_from_host(*node_of(places)->device, data_of(places), bytes, writer))
             ? places
             : Places<D>();
}

// `dyn`, unless a tracer stands in for the values.
inline Index traced_count([[maybe_unused]] const Node* operand, [[maybe_unused]] Index most) {
#ifndef WEFT_FREESTANDING
  if (thread_tapes.tracer != nullptr && operand != nullptr) return thread_tapes.tracer->made_up_count(*operand, most);
#endif
  return dyn;
}

// [count, rank]: where a mask is true. With `is_flat` the mask counts as having one axis.
struct NonZeroOp {
  static constexpr const char* name = "nonzero";
  Index traced;
  Index is_flat;

  template <class D>
  Places<D> forward(Call& call, const Any<bool, D>& mask) const {
    const char* op = call.op;
    const Extents extents = is_flat != 0 ? Extents(product(shape_of(mask))) : shape_of(mask);
    const int rank = extents.size();
    if (traced != dyn) return filled<std::int64_t>(op, mask, {traced, rank}, 0);
    if (!check_not_capturing(op, "the size of its result depends on values: use where")) return {};
    Places<D> places = allocate<std::int64_t>(op, mask, {0, rank});
    const auto list = [&](const bool* holds) {
      Index count = 0;
      for (Index at = 0, size = product(extents); at < size; ++at) count += holds[at] ? 1 : 0;
      places = written_places<D>(op, mask, {count, rank}, [&](std::int64_t* to) {
        const std::int64_t* const end = to + count * rank;
        const Index width = extents.back();
        for (Extents index = repeated(rank, 0); to != end; holds += width) {
          std::int64_t* const row = to;
          for (Index at = 0; at < width && to != end; ++at) to[rank - 1] = at, to += holds[at] ? rank : 0;
          for (int axis = 0; axis < rank - 1; ++axis) {
            for (std::int64_t* place = row; place != to; place += rank) place[axis] = index[axis];
          }
          for (int axis = rank - 2; axis >= 0 && ++index[axis] == extents[axis];) index[axis--] = 0;
        }
      });
    };
    return read_dense(op, mask, list) ? places : Places<D>();
  }
};

template <class T>
struct Box {
  T low[2], high[2];

  WEFT_INLINE T area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  // The intersection over the union.
  WEFT_INLINE T overlap(const Box& other) const {
    const auto side = [&](int i)
                          WEFT_INLINE_LAMBDA { return smaller(high[i], other.high[i]) - larger(low[i], other.low[i]); };
    const T across = side(0), down = side(1), shared = larger<T>(across, 0) * larger<T>(down, 0);
    return shared / (area() + other.area() - shared);
  }
};

// Boxes by their coordinates, so that a loop over them vectorizes. The empty ones overlap nothing.
template <class T>
struct BoxGroup {
  static constexpr Index size = 16;
  T numbers[4][size];

  bool overlaps(const Box<T>& box, double most) const {
    unsigned char meets[size];
    for (Index i = 0; i < size; ++i)
      meets[i] = (numbers[0][i] < box.high[0]) & (numbers[1][i] < box.high[1]) & (numbers[2][i] > box.low[0]) &
                 (numbers[3][i] > box.low[1]);
    for (Index half = 0; half < size; half += 8) {
      std::uint64_t word = 0;
      WEFT_LIBC(memcpy)(&word, meets + half, 8);
      for (; word != 0; word &= word - 1) {
        const Index i = half + std::countr_zero(word) / 8;
        if (box.overlap({{numbers[0][i], numbers[1][i]}, {numbers[2][i], numbers[3][i]}}) > most) return true;
      }
    }
    return false;
  }
};

struct NmsOp {
  static constexpr const char* name = "nms";
  Index traced;
  double most;

  static Verdict rule(const Extents& boxes, const Extents& scores) {
    return scores.size() == 1 && boxes == Extents{scores[0], 4}
               ? scores
               : Verdict("the boxes and the scores must be [K, 4] and [K]", 0, 1);
  }

  template <class T, class D>
  Places<D> forward(Call& call, const Any<T, D>& boxes, const Any<T, D>& scores) const {
    static_assert(is_real<T>, "nms: the boxes and the scores must be floating-point");
    const char* op = call.op;
    if (!check_probability(op, "iou_threshold", most)) return {};
    if (traced != dyn) return filled<std::int64_t>(op, boxes, traced, 0);
    if (!check_not_capturing(op, "the size of its result depends on values")) return {};
    const Index count = call.extents[0];
    const Places<D> order = argsort(scores, 0, {.descending = true});
    List<BoxGroup<T>> kept;
    List<Index> ranks;
    if (!kept.make_room(op, node_of(boxes)->device, divide_up(count, BoxGroup<T>::size)) ||
        !ranks.make_room(op, node_of(boxes)->device, count))
      return {};
    const auto choose = [&](const T* numbers) {
      for (Index at = 0; at < count; ++at, numbers += 4) {
        const Box<T> box{{numbers[0], numbers[1]}, {numbers[2], numbers[3]}};
        const BoxGroup<T>* other = kept.begin();
        while (other != kept.end() && !other->overlaps(box, most)) ++other;
        if (other != kept.end()) continue;
        const Index place = ranks.size() % BoxGroup<T>::size;
        if (place == 0) kept.push({});
        for (int i = 0; i < 4; ++i) kept[kept.size() - 1].numbers[i][place] = numbers[i];
        ranks.push(at);
      }
    };
    if (!read_dense(op, index_select(detach(boxes), 0, order), choose)) return {};
    return index_select(order, 0, written_places<D>(op, boxes, ranks.size(), [&](std::int64_t* to) {
                          for (const Index rank : ranks) *to++ = rank;
                        }));
  }
};

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft { inline namespace WEFT_CONFIG {

/// [count, rank]: the indices of the elements that are not 0, in row-major order.
template <class S, class T, class D>
Tensor<Shape<dyn, S::rank>, std::int64_t, D> nonzero(const Tensor<S, T, D>& x) {
  const detail::NonZeroOp op{detail::traced_count(detail::node_of(x), detail::product(detail::shape_of(x))), 0};
  return detail::apply("nonzero", op, cast<bool>(detail::erased(x)));
}

/// [count]: the elements where `mask` is true. The two broadcast.
template <class S, class M, class T, class D>
Tensor<Shape<dyn>, T, D> masked_select(const Tensor<S, T, D>& x, const Tensor<M, bool, D>& mask) {
  const char* op = "masked_select";
  const detail::Verdict both = detail::broadcast_rule(detail::shape_of(x), detail::shape_of(mask));
  if (!detail::accepted(op, both, x, " and ", mask)) return {};
  const auto wide = detail::expand_any(detail::erased(mask), both.extents);
  if (!wide.valid()) return {};
  const detail::NonZeroOp selecting{detail::traced_count(detail::node_of(mask), detail::product(both.extents)), 1};
  const auto places = detail::apply(op, selecting, wide);
  if (!places.valid()) return {};
  return gather(flatten(detail::expand_any(detail::erased(x), both.extents), 0), 0, select(places, 1, 0));
}

/// torchvision's: the numbers of the boxes that overlap no better one that is kept, from the best down. A box is x1,
/// y1, x2 and y2.
template <detail::IsTensor Boxes, detail::IsTensor Scores>
Tensor<Shape<dyn>, std::int64_t, detail::DeviceOf<Boxes>> nms(const Boxes& boxes, const Scores& scores,
                                                              double iou_threshold) {
  const detail::NmsOp op{detail::traced_count(detail::node_of(boxes), detail::product(detail::shape_of(scores))),
                         iou_threshold};
  return detail::apply("nms", op, detail::operand<Boxes>(boxes), detail::operand<Boxes>(scores));
}

}}  // namespace weft::WEFT_CONFIG
