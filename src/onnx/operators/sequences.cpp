// Lists of tensors, which may stand inside a model and not among its inputs or outputs.
#include "onnx/operators/common.hpp"

namespace weft::detail::onnx::reading {
namespace {

Arrays items_of(const Call& call) {
  const Value value = call.any(0);
  require(value.sequence != nullptr, "its first input is no sequence");
  return *value.sequence;
}

Array give(Call& call, Arrays items) {
  Value& result = call.more.emplace_back(Array(), call.type);
  result.sequence = std::make_shared<const Arrays>(std::move(items));
  return {};
}

// A negative one counts from the end.
Index place(const Call& call, int input, Index count, Index last) {
  const Index given = call.whole_input(input, last);
  const Index at = given < 0 ? given + count : given;
  if (at < 0 || at > last) refuse_with(ErrorCode::out_of_range, "a sequence of ", count, " has no place ", given);
  return at;
}

Array construct(Call& call) {
  Arrays items;
  for (int i = 0; i < call.count(); ++i) items.push_back(call[i]);
  return give(call, items);
}

Array insert(Call& call) {
  Arrays items = items_of(call);
  items.insert(items.begin() + place(call, 2, std::ssize(items), std::ssize(items)), call[1]);
  call.type = call.stored(1).type;
  return give(call, items);
}

Array erase(Call& call) {
  Arrays items = items_of(call);
  items.erase(items.begin() + place(call, 1, std::ssize(items), std::ssize(items) - 1));
  return give(call, items);
}

Array item(Call& call) {
  const Arrays items = items_of(call);
  return items[place(call, 1, std::ssize(items), std::ssize(items) - 1)];
}

Array join(Call& call) {
  Arrays items = items_of(call);
  require(!items.empty(), "the sequence is empty");
  if (call.flag("new_axis")) {
    for (Array& x : items) x = move_axis(unsqueeze(x, 0), 0, call.whole("axis"));
  }
  return cat(items, call.whole("axis"));
}

Array split(Call& call) {
  const Array x = call[0];
  const Index axis = call.whole("axis", 0);
  const Index extent = x.size(axis);
  const bool is_list = call.has(1) && call[1].rank() > 0;
  Wholes sizes = call.has(1) ? call.read_wholes(call[1]) : Wholes{1};
  if (!is_list) {
    const Index each = sizes[0];
    require(each > 0, "the size of a part is ", each);
    sizes.assign(extent / each, each);
    if (extent % each != 0) sizes.push_back(extent % each);
  }
  Arrays items = split_by(x, axis, sizes);
  if (!call.has(1) && !call.flag("keepdims", true)) {
    for (Array& part : items) part = select(part, axis, 0);
  }
  return give(call, items);
}

}  // namespace

void add_sequence_operators(Operators& all) {
  all["SequenceEmpty"] = {[](Call& call) { return give(call, {}); }, "dtype", "?"};
  all["SequenceConstruct"] = {construct, "", "=*"};
  all["SequenceInsert"] = {insert, "", "==?-"};
  all["SequenceErase"] = {erase, "", "=?-"};
  all["SequenceAt"] = {item, "", "=-"};
  all["SequenceLength"] = {
      [](Call& call) { return call.type = DType::int64, reshape(list_of({std::ssize(items_of(call))}), {}); }, "", "-"};
  all["ConcatFromSequence"] = {join, "axis new_axis", "="};
  all["SplitToSequence"] = {split, "axis keepdims", "=?-"};
}

}  // namespace weft::detail::onnx::reading
