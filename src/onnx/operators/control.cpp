// If, Loop and Scan.
#include "onnx/operators/common.hpp"

namespace weft::detail::onnx::reading {
namespace {

const Block& graph_of(const Call& call, const char* name) {
  const auto& graph = call.attribute(name).graph;
  require(graph != nullptr, name, " is no graph");
  return *graph;
}

Array wide(const Value& value) { return cast(value.array, dynamic::widened(value.type)); }

Array give(Call& call, Values results) {
  call.more = std::move(results);
  return {};
}

// The values that the rounds of a body give, to be stacked.
class Piles {
 public:
  Piles(const Block& body, std::size_t first)
      : body_(body),
        first_(first),
        piles_(body.outputs.size() - smaller(first, body.outputs.size())),
        types_(piles_.size()) {
    require(first <= body.outputs.size(), "its body has too few outputs");
  }

  void add(const Values& round) {
    for (std::size_t i = 0; i < piles_.size(); ++i) {
      piles_[i].push_back(unsqueeze(wide(round[first_ + i]), 0));
      types_[i] = round[first_ + i].type;
    }
  }

  std::size_t size() const { return piles_.size(); }

  // With no round, only the file can say what a round would have given.
  Value stacked(std::size_t i) const {
    if (!piles_[i].empty()) return {cat(piles_[i], 0), types_[i]};
    const auto& [type, extents] = body_.described.at(first_ + i);
    require(type != DType::none, "it runs no round, and the file does not give the type of an output");
    Extents empty = 0;
    for (const Index extent : extents) empty.push_back(larger<Index>(extent, 0));
    return {filled(empty, 0, dynamic::widened(type)), type};
  }

 private:
  const Block& body_;
  std::size_t first_;
  std::vector<Arrays> piles_;
  std::vector<DType> types_;
};

Array loop(Call& call) {
  const Block& body = graph_of(call, "body");
  require(call.has(0) || call.has(1), "it has neither a count nor a condition, and so no end");
  const Index most = call.whole_input(0, highest<Index>);
  Values state{{}, call.has(1) ? call.stored(1) : number(1, DType::boolean)};
  for (int i = 2; i < call.count(); ++i) state.push_back(call.any(i));
  Piles piles(body, state.size() - 1);
  for (Index round = 0; round < most && (!call.has(1) || call.read_wholes(state[1].array).at(0) != 0); ++round) {
    state[0] = reshape(list_of({round}), {});
    const Values results = call.run.run(body, state);
    std::copy_n(results.begin(), state.size() - 1, state.begin() + 1);
    piles.add(results);
  }
  Values results(state.begin() + 2, state.end());
  for (std::size_t i = 0; i < piles.size(); ++i) results.push_back(piles.stacked(i));
  return give(call, results);
}

Array scan(Call& call) {
  require(call.opset() >= 9, "Weft has no Scan of opset 8");
  const Block& body = graph_of(call, "body");
  const Index scanned = call.positive("num_scan_inputs");
  require(scanned <= call.count(), "it has fewer inputs than num_scan_inputs");
  const auto carried = static_cast<std::size_t>(call.count() - scanned);
  const auto option = [&](const char* name, std::size_t at) {
    return call.has(name) ? call.attribute(name).wholes.at(at) : 0;
  };
  Values state;
  for (int i = 0; i < call.count(); ++i) state.push_back(call.stored(i));
  const Index rounds = state[carried].array.size(option("scan_input_axes", 0));
  Piles piles(body, carried);
  for (Index round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; carried + i < state.size(); ++i) {
      const Array whole = call[static_cast<int>(carried + i)];
      require(whole.size(option("scan_input_axes", i)) == rounds, "the scanned inputs differ in length");
      state[carried + i].array = select(whole, option("scan_input_axes", i),
                                        option("scan_input_directions", i) != 0 ? rounds - 1 - round : round);
    }
    const Values results = call.run.run(body, state);
    std::copy_n(results.begin(), carried, state.begin());
    piles.add(results);
  }
  state.resize(carried);
  for (std::size_t i = 0; i < piles.size(); ++i) {
    Array& pile = state.emplace_back(piles.stacked(i)).array;
    pile = move_axis(option("scan_output_directions", i) != 0 ? along_axis(Along::flip, pile, 0) : pile, 0,
                     option("scan_output_axes", i));
  }
  return give(call, state);
}

Array branch(Call& call) {
  require(call[0].count() == 1, "the condition is ", call[0].shape(), ", and must be one value");
  return give(call, call.run.run(graph_of(call, call.whole_input(0, 0) != 0 ? "then_branch" : "else_branch"), {}));
}

}  // namespace

void add_control_operators(Operators& all) {
  all["If"] = {branch, "then_branch else_branch", "-", any_count};
  all["Loop"] = {loop, "body", "?-*", any_count};
  all["Scan"] = {scan,
                 "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
                 "-*", any_count};
}

}  // namespace weft::detail::onnx::reading
