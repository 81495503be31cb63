#include "graph/claims.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "weft/io/slot.hpp"

namespace weft::detail::tracing {
namespace {

constexpr const char* has_no_formula = "one of its options depends on an extent in a way that cannot be followed";

bool is_floating_type(DType type) { return element_type(type).kind == 'f'; }

std::uint64_t bits_of(const Graph& trace, const Option& option) {
  return files::get_element(trace.ops[option.op].options.data() + option.offset, element_type(option.type).bytes());
}

// As int64 or as float64.
template <class T>
T read(const Graph& trace, const Option& option) {
  std::uint64_t word = bits_of(trace, option);
  files::convert_element(element_type(option.type), element_type(dtype_of<T>), word);
  return std::bit_cast<T>(word);
}

// The number as the option's type would hold it.
double rounded(double number, DType type) {
  auto word = std::bit_cast<std::uint64_t>(number);
  files::convert_element(element_type(DType::float64), element_type(type), word);
  files::convert_element(element_type(type), element_type(DType::float64), word);
  return std::bit_cast<double>(word);
}

bool same_constant(const Value& a, const Value& b) {
  if (!a.constant || !b.constant) return !a.constant && !b.constant;
  return a.constant.get() == b.constant.get() ? a.checksum == b.checksum
                                              : a.extents == b.extents && bytes_of(a) == bytes_of(b);
}

}  // namespace

std::optional<Difference> compare_structure(const Graph& first, const Graph& other) {
  for (std::size_t i = 0; i < larger(first.ops.size(), other.ops.size()); ++i) {
    if (i == first.ops.size()) return Difference{other.ops[i].place, "it is not applied to the example"};
    const Op& op = first.ops[i];
    if (i == other.ops.size()) return Difference{op.place, "it is applied to the example only"};
    const Op& twin = other.ops[i];
    if (op.name != twin.name || std::strcmp(op.place.function, twin.place.function) != 0) {
      return Difference{twin.place, std::string("the example has ") + op.place.function + " in its place"};
    }
    if (op.inputs != twin.inputs || op.results != twin.results)
      return Difference{op.place, "its operands are not the example's"};
  }
  if (first.outputs != other.outputs || first.values.size() != other.values.size()) {
    return Difference{{"the result", {}}, "its tensors are not the example's"};
  }
  for (std::size_t i = 0; i < first.values.size(); ++i) {
    const Value& value = first.values[i];
    const Value& twin = other.values[i];
    if (value.type != twin.type || value.extents.size() != twin.extents.size()) {
      return Difference{value.place, "its result's rank or element type is not the example's"};
    }
    if (!same_constant(value, twin)) {
      return Difference{
          value.place,
          "it gets other values from the host than for the example: compute them with ops, such as arange"};
    }
  }
  return {};
}

Fitter::Wholes Claims::wholes_of(const Option& option) const {
  Fitter::Wholes wholes;
  for (const Graph& trace : traces_) wholes.push_back(read<std::int64_t>(trace, option));
  return wholes;
}

bool Claims::varies(const Option& option) const {
  return std::ranges::any_of(traces_,
                             [&](const Graph& trace) { return bits_of(trace, option) != bits_of(traces_[0], option); });
}

bool Claims::is(const Option& option, const Size& size) const { return wholes_of(option) == fitter_.evaluate(size); }

std::optional<Size> Claims::follow_whole(const Option& option) {
  const std::optional<Size> size = fitter_.fit(wholes_of(option), traces_[0].ops[option.op].inputs);
  if (size && !size->constant()) options_.push_back({option, Quantity{*size}, 0});
  return size;
}

std::optional<Quantity> Claims::follow(const Option& option, bool exactly) {
  if (!is_floating_type(option.type)) {
    const std::optional<Size> size = follow_whole(option);
    return size ? std::optional(Quantity{*size}) : std::nullopt;
  }
  if (!varies(option)) return Quantity{1, Quantity::Curve::line, read<double>(traces_[0], option), -0.0};
  std::vector<double> numbers;
  for (const Graph& trace : traces_) numbers.push_back(read<double>(trace, option));

  // A program may compute in float what it passes as double.
  constexpr double tolerance = 0x1p-21;
  const std::optional<Quantity> quantity = fitter_.fit_real(numbers, tolerance, traces_[0].ops[option.op].inputs);
  if (quantity) options_.push_back({option, quantity, exactly ? 0 : tolerance});
  return quantity;
}

Size Claims::extent(Index value, int axis) {
  const Size own = Size::extent(value, axis);
  return extents_.emplace(std::pair(value, axis), fitter_.fit(fitter_.evaluate(own), {}).value_or(own)).first->second;
}

std::optional<Difference> Claims::check(const Graph& trace) const {
  const Graph& first = traces_[0];
  auto claim = options_.begin();
  std::vector<std::byte> options;
  for (std::size_t at = 0; at < trace.ops.size(); ++at) {
    options = trace.ops[at].options;
    bool holds = true;
    for (; claim != options_.end() && claim->option.op == at; ++claim) {
      const auto& [option, quantity, tolerance] = *claim;
      std::copy_n(first.ops[at].options.data() + option.offset, element_type(option.type).bytes(),
                  options.data() + option.offset);
      if (!quantity) continue;
      if (is_floating_type(option.type)) {
        const double wanted = read<double>(trace, option);
        const double found = rounded(quantity->in(trace), option.type);
        holds = holds &&
                (found == wanted || (is_finite(wanted) && std::abs(found - wanted) <= tolerance * std::abs(wanted)));
      } else {
        holds = holds && quantity->size.in(trace) == read<std::int64_t>(trace, option);
      }
    }
    if (!holds || options != first.ops[at].options) return Difference{trace.ops[at].place, has_no_formula};
  }
  for (const auto& [extent, size] : extents_) {
    const Value& value = trace.value(extent.first);
    if (size.in(trace) != value.extents[extent.second])
      return Difference{value.place, "an extent of its result cannot be followed"};
  }
  return {};
}

}  // namespace weft::detail::tracing
