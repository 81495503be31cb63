// Puts a quantized model on the integer kernels. Each step whose inputs come from bytes gets a twin that reads those
// and gives floats. A QuantizeLinear after it then takes that twin's place, and gives bytes. What is no longer needed
// goes.
#include <cmath>
#include <deque>
#include <set>

#include "onnx/reading/constants.hpp"

namespace weft::detail::onnx::reading {
namespace {

bool is_one_of(std::string_view type, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, type) > 0;
}

class Lowering {
 public:
  Lowering(Program& program, const std::vector<Step>& steps)
      : program_(program), constants_(program, steps), readers_(program.slots.size()) {
    for (const Index output : program.main.outputs) ++readers_[output];
    for (const Step& step : steps) for_each_read(step, [&](Index slot) { ++readers_[slot]; });
    for (const Step& step : steps) {
      if (step.type == "DynamicQuantizeLinear") note_measured(step);
      if (step.outputs.size() != 1 || !lower(step)) add(step);
    }
  }

  std::deque<Step> made;

 private:
  // A float value as the bytes that it comes from.
  struct Coded {
    Index bytes;
    integer::Coding coding;
  };

  Step& add(Step step) {
    Step& added = made.emplace_back(std::move(step));
    if (!added.outputs.empty()) makers_[added.outputs[0]] = &added;
    return added;
  }

  Step& add(std::string_view type, const Step& like, Wholes inputs, Index output, const IntegerStep& own = {}) {
    Step& step = add(made_step(type, like.name, std::move(inputs), {output}, like.attributes));
    step.integer = std::make_shared<IntegerStep>(own);
    return step;
  }

  // A step that only one other reads, so that a copy of it costs no more work.
  const Step* sole_maker(Index slot) const {
    const auto found = makers_.find(slot);
    return found != makers_.end() && slot < std::ssize(readers_) && readers_[slot] == 1 ? found->second : nullptr;
  }

  const Coded* coded(Index slot) const {
    const auto found = coded_.find(slot);
    return found != coded_.end() ? &found->second : nullptr;
  }

  // The uint8 twin of a value, which is of `type` if nothing else says. -1 if there is none.
  Index bytes_of(const Step& user, Index slot, DType type) {
    if (const auto found = bytes_.find(slot); found != bytes_.end()) return found->second;
    const Array constant = program_.slots[slot].constant;
    if (constant) type = constant.type;
    if (type != DType::int8) return type == DType::uint8 ? slot : -1;
    if (constant) return bytes_[slot] = program_.add_slot(cast(cast(constant, DType::int64) + 128, DType::uint8));
    return bytes_[slot] = add(" ToBytes", user, {slot}, program_.add_slot()).outputs[0];
  }

  // The slot for the bytes of a step's result. `give_signed` must follow the step that fills it.
  Index bytes_for(const Step& step, bool is_signed) {
    return bytes_[step.outputs[0]] = is_signed ? program_.add_slot() : step.outputs[0];
  }

  bool give_signed(const Step& step) {
    if (bytes_[step.outputs[0]] != step.outputs[0]) add(" FromBytes", step, {bytes_[step.outputs[0]]}, step.outputs[0]);
    return true;
  }

  bool give_coded(const Step& step, const Coded& value) {
    coded_[step.outputs[0]] = value;
    add(" Rescale", step, {value.bytes}, step.outputs[0], {value.coding});
    return true;
  }

  void note_measured(const Step& step) {
    if (step.outputs.size() == 3)
      bytes_[step.outputs[0]] = step.outputs[0], measured_.insert({step.outputs[1], step.outputs[2]});
  }

  bool lower(const Step& step) {
    if (step.type == "QuantizeLinear") return lower_quantize(step);
    if (step.type == "DequantizeLinear") return lower_dequantize(step);
    if (is_one_of(step.type, {"Conv", "Gemm", "MatMul"})) return lower_layer(step);
    if (is_one_of(step.type, {"ConvInteger", "MatMulInteger"})) return lower_whole_layer(step);
    if (is_one_of(step.type, {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Gather", "MaxPool"}))
      return lower_movement(step);
    if (is_one_of(step.type, {"AveragePool", "GlobalAveragePool", "ReduceMean"})) return lower_average(step);
    if (step.type == "Cast") return absorb_cast(step);
    if (step.type == "Mul") return absorb_scale(step, 0) || absorb_scale(step, 1);
    return step.type == "Add" && (absorb_bias(step, 0) || absorb_bias(step, 1) || lower_sum(step));
  }

  // A weight is left to the layer that reads it.
  bool lower_dequantize(const Step& step) {
    const std::optional<FileCoding> given = constants_.coding_of(step);
    if (!given) return false;
    if (constants_.of(step.inputs[0])) return tables_[step.outputs[0]] = &step, false;
    const auto twin = bytes_.find(step.inputs[0]);
    const bool is_signed = twin != bytes_.end() && twin->second != step.inputs[0];
    const Index bytes = bytes_of(step, step.inputs[0], given->type);
    return bytes >= 0 &&
           give_coded(
               step,
               {bytes, {given->coding.scale, given->type == DType::none && is_signed ? 128 : given->coding.zero}});
  }

  // Narrows the range by each Relu and Clip before the value, and gives what they read.
  Index without_clamps(Index slot, float scale, integer::Range& range) {
    for (const Step* clamp = sole_maker(slot); clamp != nullptr && is_one_of(clamp->type, {"Relu", "Clip"});
         clamp = sole_maker(slot)) {
      Reals bounds{clamp->real("min", clamp->type == "Relu" ? 0 : -infinity<double>),
                   clamp->real("max", infinity<double>)};
      for (const std::size_t side : {0U, 1U}) {
        const Reals given =
            clamp->input(1 + side) >= 0 ? constants_.reals(clamp->input(1 + side)) : Reals{bounds[side]};
        if (given.size() != 1 || is_nan(given[0])) return slot;
        bounds[side] = std::nearbyint(static_cast<float>(given[0]) / scale) + static_cast<float>(range.zero);
      }
      if (bounds[0] > bounds[1]) return slot;
      const auto within = [&](double bound) {
        return static_cast<std::int32_t>(std::clamp<double>(bound, range.least, range.most));
      };
      range = {range.zero, within(bounds[0]), within(bounds[1])};
      slot = clamp->inputs[0];
    }
    return slot;
  }

  bool lower_quantize(const Step& step) {
    const std::optional<FileCoding> given = constants_.coding_of(step);
    if (!given || constants_.of(step.inputs[0])) return false;
    const auto [scale, zero] = given->coding;
    integer::Range range{zero};
    const Index source = without_clamps(step.inputs[0], scale, range);
    const Index bytes = bytes_for(step, given->type == DType::int8);
    const Coded* from = coded(source);
    const Step* maker = from != nullptr ? makers_[source] : sole_maker(source);
    if (from != nullptr && from->coding.scale == scale && from->coding.zero == zero && range.least == 0 &&
        range.most == 255) {
      add(made_step(" Same", step.name, {from->bytes}, {bytes}));
      return give_signed(step);
    }
    const bool joins = maker != nullptr && maker->integer && maker->integer->out == DType::float32 &&
                       (maker->type != " IntegerLayer" || has_fixed_scales(*maker));
    IntegerStep& own = *(joins ? add(maker->type, *maker, maker->inputs, bytes, *maker->integer)
                               : add(" Quantize", step, {source}, bytes))
                            .integer;
    own.out = DType::uint8, own.scale = scale, own.range = range;
    return give_signed(step);
  }

  static bool has_fixed_scales(const Step& layer) {
    return layer.input(1) < 0 &&
           std::ranges::all_of(layer.integer->weights.scales, [](double scale) { return std::abs(scale) >= 1e-36; });
  }

  bool add_layer(const Step& step, Wholes inputs, IntegerStep own) {
    own.is_linear = !step.type.starts_with("Conv");
    const Index groups = step.whole("group", 1);
    if ((own.weights.values.rank() == 2) != own.is_linear || groups < 1 || own.weights.filters() % groups != 0)
      return false;
    add(" IntegerLayer", step, std::move(inputs), step.outputs[0], own);
    return true;
  }

  bool lower_layer(const Step& step) {
    const Coded* x = coded(step.inputs[0]);
    if (x == nullptr || step.whole("transA", 0) != 0) return false;
    std::optional<WholeWeights> weights =
        constants_.dequantized_weights(step.inputs[1], step.type == "Conv" || step.whole("transB", 0) != 0 ? 0 : 1);
    if (!weights) return false;
    if (step.input(2) >= 0)
      weights->biases = constants_.for_filters(step.inputs[2], weights->filters(), step.type == "Gemm" ? 2 : 1, 0);
    if (weights->biases.empty()) return false;
    for (double& scale : weights->scales)
      scale = static_cast<float>(scale) * x->coding.scale * static_cast<float>(step.real("alpha", 1));
    for (double& bias : weights->biases) bias *= step.real("beta", 1);
    return add_layer(step, {x->bytes}, {.input = x->coding, .weights = *weights});
  }

  bool lower_whole_layer(const Step& step) {
    const std::optional<WholeWeights> weights =
        constants_.whole_weights(step.inputs[1], step.input(3), step.type == "ConvInteger" ? 0 : 1);
    const bool is_measured = measured_.contains(step.input(2));
    const Array zero = constants_.of(step.input(2));
    if (!weights || (step.input(2) >= 0 && !is_measured && (!zero || zero.count() != 1))) return false;
    const Index bytes = bytes_of(step, step.inputs[0],
                                 is_measured ? DType::uint8
                                 : zero      ? zero.type
                                             : type_of_input(step.inputs[0]));
    const auto shift =
        static_cast<std::int32_t>(zero ? constants_.reals(step.inputs[2])[0] : 0) + (bytes != step.inputs[0] ? 128 : 0);
    return bytes >= 0 && add_layer(step, {bytes, -1, is_measured ? step.inputs[2] : -1},
                                   {.input = {1, shift}, .out = DType::int32, .weights = *weights});
  }

  DType type_of_input(Index slot) const {
    const auto found = std::ranges::find(program_.main.inputs, slot);
    return found != program_.main.inputs.end() ? program_.input_types[found - program_.main.inputs.begin()]
                                               : DType::none;
  }

  // The layer that gives a step's operand, if it has no bias yet.
  const Step* layer_before(const Step& step, int side, DType out) const {
    const Step* layer = sole_maker(step.inputs[side]);
    const bool fits = layer != nullptr && layer->type == " IntegerLayer" && layer->integer->out == out;
    return fits && std::ranges::all_of(layer->integer->weights.biases, [](double bias) { return bias == 0; }) ? layer
                                                                                                              : nullptr;
  }

  Step& take_over(const Step& layer, const Step& step) {
    return add(layer.type, layer, layer.inputs, step.outputs[0], *layer.integer);
  }

  Reals for_filters_of(const Step& layer, Index slot) {
    const Array& values = layer.integer->weights.values;
    return constants_.for_filters(slot, values.size(0), layer.integer->is_linear ? 1 : values.rank(),
                                  values.rank() - 2);
  }

  bool absorb_cast(const Step& step) {
    const Step* layer = step.whole("to", 0) == code_of(DType::float32) ? layer_before(step, 0, DType::int32) : nullptr;
    if (layer != nullptr) take_over(*layer, step).integer->out = DType::float32;
    return layer != nullptr;
  }

  // The factor is a constant, or a measured scale times one.
  bool absorb_scale(const Step& step, int side) {
    const Step* layer = layer_before(step, side, DType::float32);
    if (layer == nullptr || layer->input(1) >= 0) return false;
    Index factor = step.inputs[1 - side], measured = -1;
    if (const auto found = makers_.find(factor); found != makers_.end() && found->second->type == "Mul") {
      for (const int place : {0, 1}) {
        if (measured_.contains(found->second->inputs[place]))
          measured = found->second->inputs[place], factor = found->second->inputs[1 - place];
      }
    }
    const Reals factors = for_filters_of(*layer, factor);
    if (factors.empty()) return false;
    Step& scaled = take_over(*layer, step);
    scaled.inputs = {layer->inputs[0], measured, layer->input(2)};
    for (std::size_t at = 0; at < factors.size(); ++at) scaled.integer->weights.scales[at] *= factors[at];
    return true;
  }

  bool absorb_bias(const Step& step, int side) {
    const Step* layer = layer_before(step, side, DType::float32);
    const Reals biases = layer != nullptr ? for_filters_of(*layer, step.inputs[1 - side]) : Reals();
    if (!biases.empty()) take_over(*layer, step).integer->weights.biases = biases;
    return !biases.empty();
  }

  bool lower_sum(const Step& step) {
    const Coded *a = coded(step.inputs[0]), *b = coded(step.inputs[1]);
    if (a != nullptr && b != nullptr)
      add(" IntegerAdd", step, {a->bytes, b->bytes}, step.outputs[0], {a->coding, b->coding});
    return a != nullptr && b != nullptr;
  }

  // It works on the bytes, whether it is given those or the floats that they stand for.
  bool lower_movement(const Step& step) {
    const auto move = [&](Index from, Index to) {
      if (step.type == "MaxPool") return add(" IntegerMaxPool", step, {from}, to, {.out = DType::uint8}).outputs[0];
      Step twin = step;
      twin.inputs[0] = from, twin.outputs[0] = to;
      return add(twin).outputs[0];
    };
    if (const Coded* x = coded(step.inputs[0]))
      return give_coded(step, {move(x->bytes, program_.add_slot()), x->coding});
    if (const auto table = tables_.find(step.inputs[0]); table != tables_.end() && step.type == "Gather") {
      const Step& source = *table->second;
      const Index bytes = bytes_of(step, source.inputs[0], DType::none);
      integer::Coding coding = constants_.coding_of(source).value_or(FileCoding{}).coding;
      if (source.input(2) < 0 && bytes != source.inputs[0]) coding.zero = 128;
      return bytes >= 0 && give_coded(step, {move(bytes, program_.add_slot()), coding});
    }
    const Index bytes = bytes_of(step, step.inputs[0], DType::none);
    if (bytes < 0 || (step.type != "Gather" && program_.slots[step.inputs[0]].constant)) return false;
    move(bytes, bytes_for(step, bytes != step.inputs[0]));
    return give_signed(step);
  }

  // Only where each window has the same divisor.
  bool lower_average(const Step& step) {
    const Coded* x = coded(step.inputs[0]);
    if (x == nullptr) return false;
    Step plain = step;
    if (step.type == "AveragePool") {
      const Attribute *pads = step.find("pads"), *way = step.find("auto_pad");
      const bool is_padded = (pads != nullptr && std::ranges::count(pads->wholes, 0) != std::ssize(pads->wholes)) ||
                             (way != nullptr && !way->words.empty() && way->words[0].starts_with("SAME"));
      if (step.whole("ceil_mode", 0) != 0 || (is_padded && step.whole("count_include_pad", 0) == 0)) return false;
    } else if (step.type == "ReduceMean") {
      const Reals axes = constants_.reals(step.input(1));
      if (!axes.empty()) plain.attributes.push_back({"axes", {axes.begin(), axes.end()}});
      if (plain.find("axes") == nullptr || plain.find("axes")->wholes.empty()) return false;
    }
    add(step.type == "AveragePool" ? " IntegerAveragePool" : " IntegerMean", plain, {x->bytes}, step.outputs[0],
        {x->coding});
    return true;
  }

  Program& program_;
  Constants constants_;
  Wholes readers_;
  std::map<Index, const Step*> makers_;
  std::map<Index, const Step*> tables_;  // constants with one scale, and their DequantizeLinear
  std::map<Index, Index> bytes_;
  std::map<Index, Coded> coded_;
  std::set<Index> measured_;  // the scales and zero points of each DynamicQuantizeLinear
};

}  // namespace

void lower_to_integers(Program& program) {
  std::vector<Step>& steps = program.main.steps;
  if (std::ranges::none_of(steps, [](const Step& step) {
        return step.type.ends_with("uantizeLinear") || step.type.ends_with("Integer");
      }))
    return;
  Lowering lowering(program, steps);
  steps.assign(lowering.made.begin(), lowering.made.end());
  drop_unused_steps(program);
  for (Step& step : steps) {
    if (step.type == " IntegerLayer") pack(step);
  }
}

}  // namespace weft::detail::onnx::reading
