// Makes a graph of the ops that a function applies.
#include <algorithm>
#include <mutex>
#include <random>
#include <unordered_map>

#include "graph/graph.hpp"
#include "weft/autodiff/no_grad.hpp"
#include "weft/autodiff/recording.hpp"
#include "weft/io/slot.hpp"
#include "weft/kernels/random.hpp"

namespace weft::detail::tracing {
namespace {

constexpr Index most_checked_elements = 1 << 16;

// Thrown to end a trace that has grown too long.
struct Enough {};

// It takes the place of a capture's recorder, which tells it of each tensor, kernel, write, and read on the host. So
// nothing can bypass the ops unseen.
class GraphTracer final : public Tracer, public CaptureHooks {
 public:
  GraphTracer(const Subject& subject, bool is_dry, std::size_t most_ops) : subject_(subject), most_ops_(most_ops) {
    keeps_containers = true;
    skips_elements = is_dry;
  }
  GraphTracer(const GraphTracer&) = delete;
  GraphTracer& operator=(const GraphTracer&) = delete;

  // A tensor that outlives a dry run has no elements, and from now on says so.
  ~GraphTracer() {
    for (auto& [node, made] : made_) {
      node->watch.maker = nullptr;
      node->origin.trace = 0;
      if (skips_elements && made_.contains(node->owner))
        node->layout = {repeated(larger(node->layout.rank(), 1), 0), repeated(larger(node->layout.rank(), 1), 1)};
    }
  }

  void run(const std::vector<Extents>& extents) {
    const NoGrad pause;
    const Unheld unheld;
    const Observing<CaptureHooks> observing(thread_observers.recorder, *this);
    const Tracing tracing(this);
    std::vector<Handle> inputs;
    for (const Example& example : subject_.examples) {
      const Node& node = *example.node;
      const auto size = static_cast<std::size_t>(element_type(example.type).bytes());
      const Handle& input =
          inputs.emplace_back(skips_elements ? allocate_node("trace", node.device, extents[inputs.size()], {}, size)
                                             : view_node("trace", node, node.layout, 0));
      hold(*input, new_storage(add_value(example.type, input->layout.extents, {"an input", {}})));
      made_.at(input.get()).is_input = true;
    }
    for (const Untyped& result : subject_.call(inputs))
      graph.outputs.push_back(current(held_by(*result.node, result.type, "the result")));
  }

  // Reports what a file cannot repeat, even if the function has caught the error.
  void check() const { problem_.check(); }

  // Null if the function has let go of all that it made.
  const Node* survivor() const { return made_.empty() ? nullptr : made_.begin()->first; }

  Graph graph;
  bool keeps_elements = false;
  Index seed = 0;

 private:
  // Elements that tensors share. A write gives them a new value.
  struct Storage {
    Index value;
    Index version = 0;
  };

  // How a tensor reads its storage: through the op that made `view` from that of `parent`, and so on.
  struct View {
    Index parent;
    std::size_t op;
  };

  struct Held {
    Index value = -1;  // as of `version`
    Index storage = -1;
    Index version = 0;
    Index view = -1;
  };

  struct Made {
    Held held{};
    bool is_input = false;
  };

  void applied(const AppliedOp& applied) override {
    if (thread_observers.recorder != this) return;
    const std::string_view name = applied.type->name;
    if (std::exchange(has_written_, false) && name != "assign")
      stop(applied.op, "it changes one of its operands in place");
    std::vector<Held> operands;
    for (const Variable& input : applied.inputs)
      operands.push_back(input.node != nullptr ? refreshed(*input.node, input.type, applied.op) : Held{});
    Node& first = *applied.results[0];
    if (name == "check") return;
    if (name == "alias") return hold(first, operands.back());
    if (name == "copy" && applied.inputs[0].type == applied.result_type)
      return hold(first, new_storage(operands[0].value));

    const std::span<const std::byte> options = name != "copy" ? applied.options() : std::span<const std::byte>();
    Op op{name, {applied.op, current_module()}, {options.begin(), options.end()}, {}, {}};
    for (const Held& operand : operands) op.inputs.push_back(operand.value);
    for (const Node* result : applied.results)
      op.results.push_back(add_value(applied.result_type, result->layout.extents, op.place));
    const std::vector<Index> results = op.results;
    const auto is_settled = [&](Index input) {
      return input < 0 || graph.value(input).constant || graph.value(input).elements;
    };
    for (std::size_t i = 0; keeps_elements && i < results.size() && std::ranges::all_of(op.inputs, is_settled); ++i) {
      graph.values[static_cast<std::size_t>(results[i])].elements = Handle::share(applied.results[i]);
    }
    add_op(std::move(op));

    if (name == "assign") return write(operands[0], results[0]);
    if (makes_view(name) && first.owner == applied.inputs[0].node->owner) {
      views_.push_back({operands[0].view, graph.ops.size() - 1});
      return hold(first, {results[0], operands[0].storage, operands[0].version, std::ssize(views_) - 1});
    }
    for (std::size_t i = 0; i < results.size(); ++i) hold(*applied.results[i], new_storage(results[i]));
  }

  void extent_read(const Node& node, int axis) override {
    for (int each = 0; each < node.layout.rank(); ++each) {
      if (axis < 0 || axis == each) graph.extents_read.push_back(node.layout.extents[each]);
    }
  }

  // Selections by one value have one size.
  Index made_up_count(const Node& operand, Index most) override {
    const std::lock_guard lock(mutex_);
    graph.selects = true;
    if (seed < 3) return seed == 0 ? most : smaller(seed - 1, most);
    const auto made = made_.find(const_cast<Node*>(&operand));
    const Index value = made != made_.end() ? made->second.held.value : -1;
    std::mt19937_64 random(static_cast<std::uint64_t>(value + (seed << 24)));
    return static_cast<Index>(random() % static_cast<std::uint64_t>(most + 1));
  }

  bool launch(const LaunchCall& call, kernels::Context& context) override {
    if (std::string_view(call.type->name) == kernels::Draw<float>::name) {
      stop(call.op, "it draws random numbers: put the model in eval mode, or pass the noise in as an input");
    }
    if (thread_tapes.tracer != nullptr)
      stop(call.op, "it has no form in a graph, as a backward pass and an update have none");
    if (!skips_elements) run_profiled(call, context);
    return true;
  }

  void made(Node& node, const Node* /*source*/) override {
    const std::lock_guard lock(mutex_);
    node.watch.maker = this;
    made_[&node];
  }

  void dropped(const Node& node) override {
    const std::lock_guard lock(mutex_);
    made_.erase(const_cast<Node*>(&node));
  }

  void spoil(bool /*by_another_thread*/) override {
    const std::lock_guard lock(mutex_);
    problem_ =
        failure(ErrorCode::unsupported, "another thread uses a tensor of the function, and only its own can be traced");
  }

  void refuse(const char* op, const char* advice) override {
    stop(op, advice != nullptr ? std::string("it needs the host: ") + advice
                               : "the host reads or writes values, so the file would be right for one input only");
  }

  bool admits_write(const char* op, const Node& node) override {
    const std::unique_lock lock(mutex_);
    const auto owner = made_.find(node.owner);
    if (owner == made_.end() || owner->second.is_input) {
      stop(op,
           "it writes to an input, a weight or a buffer, and a file has no state: put the model in eval mode, or write "
           "to a clone and return that");
    }
    return has_written_ = true;
  }

  void met(const Node& /*node*/, std::size_t /*element_size*/) override {}
  void watch(const Node& /*node*/, bool /*fixed*/) override {}
  void assigned(Node* /*before*/, const Node* /*after*/) override {}
  void watch_mode(ModeCell& /*cell*/) override {}

  void stop(const char* function, std::string_view cause) {
    const std::lock_guard lock(mutex_);
    if (problem_.ok())
      problem_ =
          failure(ErrorCode::unsupported, Place{function, current_module()}.describe(subject_.names), ": ", cause);
    problem_.check();
  }

  Index add_value(DType type, const Extents& extents, const Place& place) {
    graph.values.push_back({type, extents, place});
    return std::ssize(graph.values) - 1;
  }

  void add_op(Op op) {
    graph.ops.push_back(std::move(op));
    if (graph.ops.size() > most_ops_) throw Enough{};
  }

  Held new_storage(Index value) {
    storages_.push_back({value});
    return {value, std::ssize(storages_) - 1};
  }

  void hold(Node& node, const Held& held) {
    const std::lock_guard lock(mutex_);
    made_.at(&node).held = held;
    node.origin.trace = 1;
  }

  Held& held_by(Node& node, DType type, const char* user) {
    const std::lock_guard lock(mutex_);
    if (const auto made = made_.find(&node); made != made_.end()) {
      if (made->second.held.value < 0) stop(user, "it gets a tensor that no op has made");
      return made->second.held;
    }
    const auto [known, is_new] = constants_.try_emplace(&node);
    if (is_new) {
      known->second = new_storage(add_value(type, node.layout.extents, {user, current_module()}));
      Value& value = graph.values.back();
      value.constant = Handle::share(&node);
      if (node.owner->unseen_size != 0 && node.layout.count() <= most_checked_elements)
        value.checksum = version_of(node);
    }
    return known->second;
  }

  Held refreshed(Node& node, DType type, const char* user) {
    Held& held = held_by(node, type, user);
    current(held);
    return held;
  }

  Index current(Held& held) {
    const Storage storage = storages_[static_cast<std::size_t>(held.storage)];
    if (std::exchange(held.version, storage.version) != storage.version) held.value = viewed(storage.value, held.view);
    return held.value;
  }

  // Applies the ops of a view to another value.
  Index viewed(Index whole, Index view) {
    if (view < 0) return whole;
    const View step = views_[static_cast<std::size_t>(view)];
    Op op = graph.ops[step.op];
    op.inputs[0] = viewed(whole, step.parent);
    const Index result = op.results[0] =
        add_value(graph.value(whole).type, Extents(graph.value(op.results[0]).extents), op.place);
    add_op(std::move(op));
    return result;
  }

  void write(const Held& target, Index value) {
    Storage& storage = storages_[static_cast<std::size_t>(target.storage)];
    ++storage.version;
    if (target.view >= 0) {
      const Value whole = graph.value(storage.value);
      const Place place = graph.value(value).place;
      const Index places = add_value(DType::int64, whole.extents, place);
      add_op({"places", place, {}, {storage.value}, {places}});
      const std::vector<Index> inputs{storage.value, viewed(places, target.view), value};
      add_op({"put", place, {}, inputs, {value = add_value(whole.type, whole.extents, place)}});
    }
    storage.value = value;
  }

  const Subject& subject_;
  std::size_t most_ops_;
  std::vector<Storage> storages_;
  std::vector<View> views_;
  std::unordered_map<const Node*, Held> constants_;
  bool has_written_ = false;

  std::recursive_mutex mutex_;  // a tensor may die on another thread
  std::unordered_map<Node*, Made> made_;
  Status problem_;
};

void refuse_state(const Node& survivor) {
  fail(ErrorCode::unsupported, "the function keeps a tensor ", survivor.layout.extents,
       " in a variable that outlives the call, and a file has no state: pass the tensor in, and return the next one");
}

}  // namespace

bool makes_view(std::string_view op) {
  return op == "reshape" || op == "permute" || op == "spread" || op == "slice" || op == "diagonal";
}

Graph trace_with_elements(const Subject& subject) {
  GraphTracer tracer(subject, false, highest<std::size_t>);
  tracer.keeps_elements = true;
  tracer.run({});
  tracer.check();
  return std::move(tracer.graph);
}

std::string Place::describe(const Names& names) const {
  return module.address != nullptr ? function + (" in " + names.modules.of(module, function)) : function;
}

std::vector<std::byte> bytes_of(const Value& constant) {
  std::vector<std::byte> bytes;
  const auto keep = [&](Bytes piece) { return bytes.insert(bytes.end(), piece.begin(), piece.end()), true; };
  files::Output output{keep};
  files::put_elements(output, files::node_slot(&element_type(constant.type), *constant.constant));
  return bytes;
}

void rehearse(const Subject& subject) {
  for (bool is_first = true;; is_first = false) {
    GraphTracer tracer(subject, false, highest<std::size_t>);
    tracer.run({});
    tracer.check();
    if (tracer.survivor() == nullptr) return;
    if (!is_first) refuse_state(*tracer.survivor());
  }
}

bool trace(const Subject& subject, const std::vector<Extents>& extents, Index seed, std::size_t most_ops, Graph& graph,
           std::string& refusal) {
  GraphTracer tracer(subject, true, most_ops);
  tracer.seed = seed;
  bool is_taken = true;
  try {
    tracer.run(extents);
  } catch (const Enough&) {  // the graph so far shows that it differs
  } catch (const std::exception& error) {
    refusal = error.what();
    is_taken = false;
  }
  tracer.check();
  if (tracer.survivor() != nullptr) refuse_state(*tracer.survivor());
  graph = std::move(tracer.graph);
  return is_taken;
}

}  // namespace weft::detail::tracing
