// Finds a number by an address, before any device is known that could lend the memory.
#pragma once

#include "weft/capture/graph.hpp"
#include "weft/device/list.hpp"

namespace weft::detail::capturing::inline WEFT_CONFIG {

class AddressIndex {
 public:
  AddressIndex() { heap_.references.increment(); }  // so that the last list does not destroy it

  // -1 for an address that was not added.
  Index find(const void* address) const {
    const Index at = keys_.find(address_of(address));
    return at >= 0 ? numbers_[at] : -1;
  }

  // The address must be new.
  void add(const void* address, Index number) {
    if (!keys_.make_room("capture", &heap_)) return;
    numbers_.push_back(number);
    keys_.add(address_of(address));
  }

 private:
  CpuState heap_{Index{-1}};
  KeyIndex keys_;
  Row<Index> numbers_;
};

}  // namespace weft::detail::capturing::inline WEFT_CONFIG
