// Attention, transformer layers and recurrent layers.
#include "case.hpp"
#include "weft/nn/recurrent.hpp"
#include "weft/nn/transformer.hpp"

namespace conformance { namespace {

using namespace weft;

template <class Layer, class Options, class T>
void recurrent(Case<T>& c, Options options) {
  options.num_layers = c.integer("num_layers", 1);
  options.bias = c.flag("bias", true);
  options.batch_first = c.flag("batch_first");
  options.dropout = c.number("dropout");
  options.bidirectional = c.flag("bidirectional");
  const auto& model = c.load(Layer(c.integer("input_size"), c.integer("hidden_size"), options));
  if (c.count() > 1 && c.is_indices(1)) {
    const auto [output, state] = model(nn::Padded{c.in(0), c.indices(1)});
    if constexpr (std::is_same_v<Layer, nn::LSTM<>>)
      return c.answer(c.joined({output, state.h, state.c}), model);
    else
      return c.answer(c.joined({output, state}), model);
  }
  if constexpr (!std::is_same_v<Layer, nn::LSTM<>>) {
    if (c.count() > 1) return c.answer(model(c.in(0), c.in(1)).output, model);
  }
  c.answer(model(c.in(0)).output, model);
}

template <class Cell, class Options, class T>
void cell(Case<T>& c, const Options& options) {
  const auto& model = c.load(Cell(c.integer("input_size"), c.integer("hidden_size"), options));
  if constexpr (std::is_same_v<Cell, nn::LSTMCell<>>) {
    c.answer(model(c.in(0)).h, model);
  } else {
    c.answer(c.count() > 1 ? model(c.in(0), c.in(1)) : model(c.in(0)), model);
  }
}

nn::Nonlinearity nonlinearity_of(const Arguments& c) {
  return c.is_word("nonlinearity", "relu", "tanh") ? nn::Nonlinearity::relu : nn::Nonlinearity::tanh;
}

template <class T>
nn::AttentionMask optional_mask(Case<T>& c, int number) {
  if (number >= c.count()) return {};
  return c.is_mask(number) ? nn::AttentionMask(c.mask(number)) : c.in(number);
}

template <class Layer, class T>
const auto& transformer_layer(Case<T>& c) {
  const bool is_gelu = c.is_word("activation", "gelu", "relu");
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
  rows["RNN"] = [](Case<T>& c) { recurrent<nn::RNN<>>(c, nn::RNNOptions{.nonlinearity = nonlinearity_of(c)}); };
  rows["RNNCell"] = [](Case<T>& c) {
    cell<nn::RNNCell<>>(c, nn::RNNCellOptions{c.flag("bias", true), nonlinearity_of(c)});
  };
  rows["GRUCell"] = [](Case<T>& c) { cell<nn::GRUCell<>>(c, nn::GRUCellOptions{c.flag("bias", true)}); };
  rows["LSTMCell"] = [](Case<T>& c) { cell<nn::LSTMCell<>>(c, nn::LSTMCellOptions{c.flag("bias", true)}); };
  rows["GRU"] = [](Case<T>& c) { recurrent<nn::GRU<>>(c, nn::GRUOptions{}); };
  rows["LSTM"] = [](Case<T>& c) { recurrent<nn::LSTM<>>(c, nn::LSTMOptions{}); };
  rows["MultiheadAttention"] = [](Case<T>& c) {
    const auto& model = c.load(nn::MultiheadAttention(c.integer("embed_dim"), c.integer("num_heads"),
                                                      {.dropout = c.number("dropout"),
                                                       .bias = c.flag("bias", true),
                                                       .kdim = c.optional_integer("kdim"),
                                                       .vdim = c.optional_integer("vdim"),
                                                       .batch_first = c.flag("batch_first")}));
    c.answer(model(c.in(0), c.in(1), c.in(2), {optional_mask(c, 3)}).output, model);
  };
  rows["TransformerEncoderLayer"] = [](Case<T>& c) {
    const auto& model = transformer_layer<nn::TransformerEncoderLayer<>>(c);
    c.answer(model(c.in(0), {optional_mask(c, 1), optional_mask(c, 2)}), model);
  };
  rows["TransformerDecoderLayer"] = [](Case<T>& c) {
    const auto& model = transformer_layer<nn::TransformerDecoderLayer<>>(c);
    c.answer(
        model(c.in(0), c.in(1), {optional_mask(c, 2), optional_mask(c, 3), optional_mask(c, 4), optional_mask(c, 5)}),
        model);
  };
}

CONFORMANCE_ROWS(sequence_rows);

}}  // namespace conformance
