// Which steps are needed, and when each value can go.
#include "onnx/reading/program.hpp"

namespace weft::detail::onnx::reading {
namespace {

void drop_unused(Block& block, std::vector<bool>& is_used) {
  for (const Index output : block.outputs) is_used[output] = true;
  for (auto step = block.steps.rbegin(); step != block.steps.rend(); ++step) {
    if (std::ranges::none_of(step->outputs, [&](Index slot) { return slot >= 0 && is_used[slot]; })) step->op = nullptr;
    if (step->op == nullptr) continue;
    for (const Attribute& attribute : step->attributes) {
      if (attribute.graph) drop_unused(*attribute.graph, is_used);
    }
    for_each_read(*step, [&](Index slot) { is_used[slot] = true; });
  }
  std::erase_if(block.steps, [](const Step& step) { return step.op == nullptr; });
}

// A block lets go only of what it has made itself, since it may run again.
void mark(Block& block) {
  std::map<Index, Step*> last;
  for (Step& step : block.steps) {
    for_each_read(step, [&](Index slot) {
      if (const auto made = last.find(slot); made != last.end()) made->second = &step;
    });
    for (const Index output : step.outputs) last[output] = &step;
    for (const Attribute& attribute : step.attributes) {
      if (attribute.graph) mark(*attribute.graph);
    }
  }
  last.erase(-1);
  for (const Index output : block.outputs) last.erase(output);
  for (const auto& [slot, step] : last) step->last_uses.push_back(slot);
}

}  // namespace

void for_each_read(const Step& step, files::Callback<void(Index)> use) {
  for (const Index input : step.inputs) {
    if (input >= 0) use(input);
  }
  for (const Attribute& attribute : step.attributes) {
    if (!attribute.graph) continue;
    for (const Step& inner : attribute.graph->steps) for_each_read(inner, use);
    for (const Index output : attribute.graph->outputs) use(output);
  }
}

void drop_unused_steps(Program& program) {
  std::vector<bool> is_used(program.slots.size());
  drop_unused(program.main, is_used);
}

void mark_last_uses(Program& program) { mark(program.main); }

}  // namespace weft::detail::onnx::reading
