// Joining, padding, indexing, rearranging and sorting.
#include "case.hpp"
#include "pad_mode.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/embedding.hpp"
#include "weft/ops/indexing.hpp"
#include "weft/ops/matrix.hpp"
#include "weft/ops/pad.hpp"
#include "weft/ops/rearrange.hpp"
#include "weft/ops/sort.hpp"

namespace conformance { namespace {

using namespace weft;

template <class T>
auto all_inputs(Case<T>& c) {
  std::vector<Tensor<AnyShape, T, Device>> inputs;
  for (int number = 0; number < c.count(); ++number) inputs.push_back(c.in(number));
  return inputs;
}

template <class T>
void shape_rows(Table<T>& rows) {
  rows["cat"] = [](Case<T>& c) { c.answer(cat(all_inputs(c), c.integer("dim"))); };
  rows["stack"] = [](Case<T>& c) { c.answer(stack(all_inputs(c), c.integer("dim"))); };
  rows["pad"] = [](Case<T>& c) {
    c.answer(pad(c.in(0), c.list("pad"), {pad_mode(c.text("mode", "constant")), c.number("value")}));
  };
  rows["repeat"] = [](Case<T>& c) { c.answer(repeat(c.in(0), c.list("repeats"))); };
  rows["repeat_interleave"] = [](Case<T>& c) {
    const auto row = [&](const auto& repeats) {
      c.has("dim") ? c.answer(repeat_interleave(c.in(0), repeats, c.integer("dim")))
                   : c.answer(repeat_interleave(c.in(0), repeats));
    };
    c.count() > 1 ? row(c.indices(1)) : row(c.integer("repeats"));
  };
  rows["roll"] = [](Case<T>& c) { c.answer(roll(c.in(0), c.list("shifts"), c.list("dims"))); };
  rows["flip"] = [](Case<T>& c) { c.answer(flip(c.in(0), c.list("dims"))); };
  rows["tril"] = [](Case<T>& c) { c.answer(tril(c.in(0), c.integer("diagonal"))); };
  rows["triu"] = [](Case<T>& c) { c.answer(triu(c.in(0), c.integer("diagonal"))); };
  rows["diagonal"] = [](Case<T>& c) {
    c.answer(diagonal(c.in(0), c.integer("offset"), c.integer("dim1"), c.integer("dim2", 1)));
  };
  rows["diag"] = [](Case<T>& c) { c.answer(diag(c.in(0), c.integer("diagonal"))); };
  rows["mm"] = [](Case<T>& c) { c.answer(mm(c.in(0), c.in(1))); };
  rows["bmm"] = [](Case<T>& c) { c.answer(bmm(c.in(0), c.in(1))); };
  rows["outer"] = [](Case<T>& c) { c.answer(outer(c.in(0), c.in(1))); };
  rows["dot"] = [](Case<T>& c) { c.answer(dot(c.in(0), c.in(1))); };
  rows["pixel_shuffle"] = [](Case<T>& c) { c.answer(pixel_shuffle(c.in(0), c.integer("upscale_factor"))); };
  rows["pixel_unshuffle"] = [](Case<T>& c) { c.answer(pixel_unshuffle(c.in(0), c.integer("downscale_factor"))); };
}

template <class T>
void indexing_rows(Table<T>& rows) {
  rows["embedding"] = [](Case<T>& c) {
    EmbeddingOptions options;
    if (c.has("padding_idx")) options.padding_idx = c.integer("padding_idx");
    c.answer(embedding(c.indices(0), c.in(1), options));
  };
  rows["gather"] = [](Case<T>& c) { c.answer(gather(c.in(0), c.integer("dim"), c.indices(1))); };
  rows["index_select"] = [](Case<T>& c) { c.answer(index_select(c.in(0), c.integer("dim"), c.indices(1))); };
  rows["scatter"] = [](Case<T>& c) {
    const auto row = [&](const auto& source) { c.answer(scatter(c.in(0), c.integer("dim"), c.indices(1), source)); };
    c.count() > 2 ? row(c.in(2)) : row(c.number("value"));
  };
  rows["scatter_add"] = [](Case<T>& c) { c.answer(scatter_add(c.in(0), c.integer("dim"), c.indices(1), c.in(2))); };
  rows["index_add"] = [](Case<T>& c) { c.answer(index_add(c.in(0), c.integer("dim"), c.indices(1), c.in(2))); };
  rows["one_hot"] = [](Case<T>& c) { c.answer(one_hot(c.indices(0), c.integer("num_classes"))); };
  rows["sort"] = [](Case<T>& c) { c.answer(sort(c.in(0), c.integer("dim", -1), {c.flag("descending")}).values); };
  rows["argsort"] = [](Case<T>& c) { c.answer(argsort(c.in(0), c.integer("dim", -1), {c.flag("descending")})); };
  rows["topk"] = [](Case<T>& c) {
    c.answer(topk(c.in(0), c.integer("k"), c.integer("dim", -1), {c.flag("largest", true)}).values);
  };
}

CONFORMANCE_ROWS(shape_rows);
CONFORMANCE_ROWS(indexing_rows);

}}  // namespace conformance
