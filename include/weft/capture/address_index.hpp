// Finds a number by an address.
#pragma once

#include "weft/capture/graph.hpp"

namespace weft::detail::capturing { inline namespace WEFT_CONFIG {

class AddressIndex {
 public:
  // -1 for an address that was not added.
  Index find(const void* address) const { return cells_.empty() ? -1 : cell_for(address).number; }

  // In place of any number that it had.
  void add(const void* address, Index number) {
    if (2 * (taken_.count() + 1) > cells_.count()) grow();
    Cell& cell = cell_for(address);
    if (cell.number < 0) taken_.push_back(&cell);
    cell = {address, number};
  }

  // It keeps its memory.
  void clear() {
    for (Cell* cell : taken_) *cell = {};
    taken_.clear();
  }

 private:
  struct Cell {
    const void* address = nullptr;
    Index number = -1;
  };

  Cell& cell_for(const void* address) const {
    for (auto at = static_cast<Index>(address_of(address) * std::uint64_t{0x9E3779B97F4A7C15} >> 40U);; ++at) {
      Cell& cell = cells_[at & (cells_.count() - 1)];
      if (cell.number < 0 || cell.address == address) return cell;
    }
  }

  WEFT_COLD void grow() {
    const Row<Cell> old = std::exchange(cells_, Row<Cell>(larger<Index>(2 * cells_.count(), 128)));
    for (Cell*& cell : taken_) cell = &(cell_for(cell->address) = *cell);
  }

  Row<Cell> cells_;
  Row<Cell*> taken_;
};

}}  // namespace weft::detail::capturing::WEFT_CONFIG
