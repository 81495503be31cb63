// Attention, transformer layers and recurrent layers.
#include "case.hpp"
#include "weft/nn/recurrent.hpp"
#include "weft/nn/transformer.hpp"

namespace conformance {
namespace {

using namespace weft;

template <class Layer, class Options, class T>
void recurrent(Case<T>& c, Options options) {
  options.num_layers = c.integer("num_layers", 1);
  options.bias = c.flag("bias", true);
  options.batch_first = c.flag("batch_first");
  options.dropout = c.number("dropout");
  options.bidirectional = c.flag("bidirectional");
  const auto model = c.load(Layer(c.integer("input_size"), c.integer("hidden_size"), options));
  c.answer(model(c.in(0)).output, model);
}

template <class Layer, class T>
auto transformer_layer(Case<T>& c) {
  const bool is_gelu = c.text("activation") == "gelu";
  return c.load(Layer(c.integer("d_model"), c.integer("nhead"),
                      {.dim_feedforward = c.integer("dim_feedforward", 2048),
                       .dropout = c.number("dropout", 0.1),
                       .activation = is_gelu ? nn::TransformerActivation::gelu : nn::TransformerActivation::relu,
                       .layer_norm_eps = c.number("layer_norm_eps", 1e-5),
                       .batch_first = c.flag("batch_first"),
                       .norm_first = c.flag("norm_first"),
                       .bias = c.flag("bias", true)}));
}

template <class T>
void sequence_rows(Table<T>& rows) {
  rows["scaled_dot_product_attention"] = [](Case<T>& c) {
    AttentionOptions options{.dropout_p = c.number("dropout_p"), .is_causal = c.flag("is_causal")};
    if (c.has("scale")) options.scale = c.number("scale");
    const auto attend = [&](const auto&... mask) {
      c.answer(scaled_dot_product_attention(c.in(0), c.in(1), c.in(2), mask..., options));
    };
    c.count() == 3 ? attend() : c.is_mask(3) ? attend(c.mask(3)) : attend(c.in(3));
  };
  rows["RNN"] = [](Case<T>& c) {
    const auto nonlinearity = c.text("nonlinearity") == "relu" ? nn::Nonlinearity::relu : nn::Nonlinearity::tanh;
    recurrent<nn::RNN<>>(c, nn::RNNOptions{.nonlinearity = nonlinearity});
  };
  rows["GRU"] = [](Case<T>& c) { recurrent<nn::GRU<>>(c, nn::GRUOptions{}); };
  rows["LSTM"] = [](Case<T>& c) { recurrent<nn::LSTM<>>(c, nn::LSTMOptions{}); };
  rows["MultiheadAttention"] = [](Case<T>& c) {
    const auto model = c.load(nn::MultiheadAttention(c.integer("embed_dim"), c.integer("num_heads"),
                                                     {.dropout = c.number("dropout"),
                                                      .bias = c.flag("bias", true),
                                                      .kdim = c.integer("kdim", dyn),
                                                      .vdim = c.integer("vdim", dyn),
                                                      .batch_first = c.flag("batch_first")}));
    nn::MultiheadAttentionCallOptions options;
    if (c.count() > 3) options.key_padding_mask = c.is_mask(3) ? nn::AttentionMask(c.mask(3)) : c.in(3);
    c.answer(model(c.in(0), c.in(1), c.in(2), options).output, model);
  };
  rows["TransformerEncoderLayer"] = [](Case<T>& c) {
    const auto model = transformer_layer<nn::TransformerEncoderLayer<>>(c);
    nn::TransformerEncoderLayerCallOptions options;
    if (c.count() > 1) options.src_mask = c.is_mask(1) ? nn::AttentionMask(c.mask(1)) : c.in(1);
    c.answer(model(c.in(0), options), model);
  };
  rows["TransformerDecoderLayer"] = [](Case<T>& c) {
    const auto model = transformer_layer<nn::TransformerDecoderLayer<>>(c);
    c.answer(model(c.in(0), c.in(1)), model);
  };
}

CONFORMANCE_ROWS(sequence_rows);

}  // namespace
}  // namespace conformance
