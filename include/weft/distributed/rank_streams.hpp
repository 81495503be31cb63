// What each rank has of its own in a checkpoint: its devices' random streams, and its loaders' seeds.
#pragma once

#include "weft/datasets/loader.hpp"
#include "weft/distributed/exchange.hpp"
#include "weft/io/checkpoint.hpp"

namespace weft::detail { inline namespace WEFT_CONFIG {

// For each such part, the key `random_by_rank.NAME` has a seed and a count of draws for each rank.
class RankStreams {
 public:
  static constexpr const char* part_name = "random_by_rank";

  template <class... Parts>
  explicit RankStreams(const distributed::ProcessGroup& group, const Parts&... parts) : group_(group) {
    files::PartName names[] = {files::name_of(parts)...};
    static_cast<void>(files::guarded({}, [&] { files::settle_names(names); }));  // the save or the load reports it
    const files::PartName* name = names;
    (add(*name++, files::unnamed(parts)), ...);
  }

  // Before a save. False after an error.
  bool gather() {
    for (Item& item : items_) {
      item.all.resize(2 * static_cast<std::size_t>(group_.size()));
      item.all[own_place()] = item.own.seed;
      item.all[own_place() + 1] = item.own.draws;
      if (!exchange_values<std::uint64_t>("save_checkpoint", "", group_, item.all, Operation::gather)) return false;
    }
    return true;
  }

  template <class Visitor>
  void visit_state(Visitor& visit) {
    for (Item& item : items_) visit(item.name, item.all);
  }

  // Takes those that the file has. One from Weft 0.1 has only the first device's, with no name after the part's.
  void read(files::Loading& pass) {
    bool is_first_device = true;
    for (Item& item : items_) {
      append(pass.key = part_name, {".", item.name});
      if (item.is_device && std::exchange(is_first_device, false) && pass.find() == nullptr) pass.key = part_name;
      if (pass.find() != nullptr) files::StateVisitor(pass).weft_visit(item.all);
    }
  }

  // After a load, which has given the parts rank 0's.
  template <class... Parts>
  void restore(Parts&... parts) const {
    const Item* item = items_.data();
    const auto each = [&]<class X>([[maybe_unused]] X& part) {
      if constexpr (Device<std::remove_const_t<X>>) {
        write_stream(state_in(part), saved(*item++));
      } else if constexpr (is_loader<X>) {
        const RandomStream stream = saved(*item++);
        if (part.options().world_size == 1) Access::state(part)->set_seed(stream.seed);  // slices need one order
      }
    };
    (each(files::unnamed(parts)), ...);
  }

 private:
  struct Item {
    Text name;
    bool is_device;
    RandomStream own;
    std::vector<std::uint64_t> all{};
  };

  template <Device D>
  static auto& state_in(const D& device) {
    return static_cast<typename D::WeftState&>(*state_of(device));
  }

  template <class X>
  void add([[maybe_unused]] const files::PartName& name, [[maybe_unused]] const X& part) {
    if constexpr (Device<X>) {
      name.write(items_.emplace_back(Item{{}, true, read_stream(state_in(part))}).name);
    } else if constexpr (is_loader<X>) {
      name.write(items_.emplace_back(Item{{}, false, {part.options().seed, 0}}).name);
    }
  }

  std::size_t own_place() const { return 2 * static_cast<std::size_t>(group_.rank()); }

  RandomStream saved(const Item& item) const {
    return own_place() + 1 < item.all.size() ? RandomStream{item.all[own_place()], item.all[own_place() + 1]}
                                             : item.own;
  }

  const distributed::ProcessGroup& group_;
  std::vector<Item> items_;
};

}}  // namespace weft::detail::WEFT_CONFIG
