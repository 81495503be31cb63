// The layers with weights whose ops have rows of their own.
#include "case.hpp"
#include "weft/nn/activation.hpp"
#include "weft/nn/embedding.hpp"
#include "weft/nn/linear.hpp"
#include "weft/nn/normalization.hpp"

namespace conformance { namespace {

using namespace weft;

template <class T>
void layer_rows(Table<T>& rows) {
  rows["Linear"] = [](Case<T>& c) {
    c.call(nn::Linear(c.integer("in_features"), c.integer("out_features"), {c.flag("bias", true)}));
  };
  rows["PReLU"] = [](Case<T>& c) { c.call(nn::PReLU(c.integer("num_parameters", 1))); };
  rows["Embedding"] = [](Case<T>& c) {
    EmbeddingOptions options;
    if (c.has("padding_idx")) options.padding_idx = c.integer("padding_idx");
    const auto& model = c.load(nn::Embedding(c.integer("num_embeddings"), c.integer("embedding_dim"), options));
    c.answer(model(c.indices(0)), model);
  };
  rows["LayerNorm"] = [](Case<T>& c) {
    c.call(nn::LayerNorm<>(c.list("normalized_shape"),
                           {c.number("eps", 1e-5), c.flag("elementwise_affine", true), c.flag("bias", true)}));
  };
  rows["RMSNorm"] = [](Case<T>& c) {
    nn::RMSNormLayerOptions options{.elementwise_affine = c.flag("elementwise_affine", true)};
    if (c.has("eps")) options.eps = c.number("eps");
    c.call(nn::RMSNorm<>(c.list("normalized_shape"), options));
  };
  rows["GroupNorm"] = [](Case<T>& c) {
    c.call(nn::GroupNorm(c.integer("num_groups"), c.integer("num_channels"),
                         {c.number("eps", 1e-5), c.flag("affine", true), c.flag("bias", true)}));
  };
}

CONFORMANCE_ROWS(layer_rows);

}}  // namespace conformance
