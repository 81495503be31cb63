// A trainable table of vectors.
#pragma once

#include "weft/nn/module.hpp"
#include "weft/ops/embedding.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// Part of the recipe, so that `reset_parameters` clears the row again.
inline const char* clear_padding_row(const Recipe& recipe, const Extents& extents, double* values) {
  const Index given = convert<Index>(recipe.options[0]);
  if (given < -extents[0] || given >= extents[0]) return "padding_idx is not one of the rows";
  const Index row = given < 0 ? given + extents[0] : given;
  for (Index i = 0; i < extents[1]; ++i) values[row * extents[1] + i] = 0;
  return nullptr;
}

inline nn::Initializer embedding_initializer(const EmbeddingOptions& options) {
  if (!options.padding_idx) return nn::init::normal();
  return nn::Initializer(
      {Recipe::Source::normal, Fan::none, 0, 1, clear_padding_row, {static_cast<double>(*options.padding_idx)}});
}

}}  // namespace weft::detail::WEFT_CONFIG

namespace weft::nn { inline namespace WEFT_CONFIG {

/// Indices [...] to [..., Dim]: `Embedding<65, 128>`, `Embedding<65, 128>{{.padding_idx = 0}}`, or
/// `Embedding(count, dim, {...})`. The rows start normal, but for the padding row, which starts as zeros.
template <Index Count = dyn, Index Dim = dyn>
struct Embedding {
  Param<Shape<Count, Dim>> weight;
  EmbeddingOptions options;
  WEFT_MODULE(Embedding, weight, options);

  Embedding() : Embedding(EmbeddingOptions{}) {}

  explicit Embedding(const EmbeddingOptions& given) : Embedding(Count, Dim, given) {
    static_assert(Count != dyn && Dim != dyn,
                  "Embedding: give the sizes, as Embedding<count, dim> or Embedding(count, dim)");
  }

  Embedding(Index num_embeddings, Index embedding_dim, const EmbeddingOptions& given = {})
      : weight({num_embeddings, embedding_dim}, detail::embedding_initializer(given)), options(given) {}

  static auto forward(auto& self, const auto& indices) { return embedding(indices, self.weight, self.options); }
  static void weft_offer(auto& self, auto& plan) { plan.add_matrix(self.weight); }
};

}}  // namespace weft::nn::WEFT_CONFIG
