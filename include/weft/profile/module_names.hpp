// Tells which module a launch or an op belongs to.
#pragma once

#include "weft/capture/address_index.hpp"
#include "weft/nn/module.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// PyTorch's keys for the modules of some models.
class ModuleNames {
 public:
  template <IsBuilt Model>
  void add(const Model& model, const Path* root) {
    visit_modules(Namer{{"naming modules"}, *this}, root, model);
  }

  // "blocks.0.qkv (Linear)", or "Linear" for one with no key. Outside any module, it is the op's name in brackets.
  Text of(const ModuleTag& module, const char* op) const {
    Text name = key(module);
    if (module.address == nullptr) {
      append(name, {"[", op, "]"});
    } else if (name.empty()) {
      name = module.type;
    } else {
      append(name, {" (", module.type, ")"});
    }
    return name;
  }

  // Empty for a module with no key.
  Text key(const ModuleTag& module) const {
    const Index at = module.address != nullptr ? numbers_.find(module.address) : -1;
    return at >= 0 ? keys_[at] : Text();
  }

 private:
  struct Namer : Visitor {
    ModuleNames& names;

    void module(const Path* path, const auto& each) const { names.name(&each.weft_training, path); }
  };

  WEFT_NOINLINE void name(const void* address, const Path* path) {
    if (path == nullptr || numbers_.find(address) >= 0) return;
    numbers_.add(address, keys_.count());
    keys_.push_back(key_of(path));
  }

  capturing::AddressIndex numbers_;
  capturing::Row<Text> keys_;
};

}}  // namespace weft::detail::WEFT_CONFIG
