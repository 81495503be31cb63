#include "weft/datasets/loader.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <thread>

#include "support.hpp"
#include "system.hpp"
#include "weft/datasets/text.hpp"
#include "weft/io/checkpoint.hpp"

namespace {

using namespace weft;
using datasets::DataLoader;
using datasets::DataLoaderOptions;
using testing::ElementsAre;
using Numbers = std::vector<std::int64_t>;

// Sample i is a random number of its own, and i.
auto noisy(Index size) {
  return datasets::from_function(
      size, [](Index i, const Cpu& device) { return std::pair{randint<Shape<1>>(device, 0, 1 << 30), i}; });
}

// For each batch of a loop, its random numbers and then its indices.
std::vector<Numbers> rest_of_epoch(auto& loader) {
  std::vector<Numbers> batches;
  for (const auto& [noise, index] : loader) {
    batches.push_back(noise.to_vector());
    batches.push_back(index.to_vector());
  }
  return batches;
}

Numbers indices_of(const auto& dataset) {
  Numbers all;
  for (Index i = 0; i < dataset.size(); ++i) all.push_back(std::get<1>(dataset[i]).item());
  return all;
}

Numbers sorted(Numbers numbers) {
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

Numbers up_to(Index size) {
  Numbers all(static_cast<std::size_t>(size));
  std::iota(all.begin(), all.end(), 0);
  return all;
}

TEST(Dataset, TensorsGiveTypedRowsAndBatches) {
  const Cpu home;
  const Cpu target;
  const auto x = tensor<Shape<3, 2>>(home, {1, 2, 3, 4, 5, 6});
  const auto set = datasets::from_tensors(test::scattered(x), tensor<std::int64_t>(home, {7, 8, 9}), x > 3);
  EXPECT_THAT(std::get<0>(set[1]).to_vector(), ElementsAre(3, 4));
  EXPECT_FAILS("no sample 3 among 3", set[3]);

  DataLoader loader(target, set, {.batch_size = 2});
  EXPECT_EQ(loader.size(), 2);
  const auto [rows, labels, flags] = loader.next();
  static_assert(std::is_same_v<decltype(rows), const Tensor<Shape<dyn, 2>>>);
  static_assert(std::is_same_v<decltype(labels), const Tensor<Shape<dyn>, std::int64_t>>);
  EXPECT_TRUE(rows.device() == target);
  EXPECT_THAT(rows.to_vector(), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(flags.to_vector(), ElementsAre(false, false, false, true));
  EXPECT_THAT(std::get<1>(loader.next()).to_vector(), ElementsAre(9));
  EXPECT_THAT(std::get<1>(loader.next()).to_vector(), ElementsAre(7, 8));
  EXPECT_EQ(loader.epoch(), 1);
  EXPECT_EQ(DataLoader(target, set, {.batch_size = 2, .drop_last = true}).size(), 1);
  EXPECT_FAILS("[3, 2] and [2]", datasets::from_tensors(x, zeros(home, {2})));
}

TEST(Dataset, ATransformTouchesNeitherTheSamplesNorTheirDevice) {
  const Cpu device({.seed = 5});
  const auto x = ones<Shape<4, 2>>(device);
  const auto spoil = [](auto row) { return row += randn_like(row); };
  const auto views = datasets::from_function(4, [&](Index i) { return select<0>(x, i); });
  for (const auto& set : {datasets::from_tensors(x), views}) {
    DataLoader loader(device, datasets::transform(set, spoil), {.batch_size = 4, .num_workers = 2});
    EXPECT_NE(std::get<0>(loader.next()).to_vector(), x.to_vector());
  }
  EXPECT_THAT(x.to_vector(), testing::Each(1));
  EXPECT_EQ(rand<Shape<>>(device).item(), rand<Shape<>>(Cpu({.seed = 5})).item());
}

TEST(Dataset, SplitsAndSubsets) {
  const auto [first, second, third] = datasets::random_split(noisy(11), {0.5, 0.25, 0.25}, 3);
  EXPECT_THAT((Numbers{first.size(), second.size(), third.size()}), ElementsAre(6, 3, 2));
  Numbers all;
  for (const auto& part : {first, second, third}) std::ranges::copy(indices_of(part), std::back_inserter(all));
  EXPECT_NE(all, up_to(11));
  EXPECT_EQ(sorted(all), up_to(11));
  EXPECT_EQ(indices_of(datasets::random_split(noisy(11), {6, 5}, 3)[0]), indices_of(first));
  EXPECT_NE(indices_of(datasets::random_split(noisy(11), {6, 5}, 4)[0]), indices_of(first));
  EXPECT_FAILS("add up to 0.75", datasets::random_split(noisy(11), {0.5, 0.25}));

  EXPECT_THAT(indices_of(datasets::subset(noisy(9), 2, 5)), ElementsAre(2, 3, 4));
  EXPECT_THAT(indices_of(datasets::subset(noisy(9), {8, 0, 8})), ElementsAre(8, 0, 8));
  EXPECT_FAILS("no sample 9", datasets::subset(noisy(9), std::vector{1, 9}));
  EXPECT_FAILS("no range", datasets::subset(noisy(9), 2, 10));
}

TEST(Dataset, TokenWindows) {
  const auto tokens = tensor(up_to(9));
  const auto apart = datasets::from_tokens(tokens, 4);
  EXPECT_EQ(apart.size(), 2);
  EXPECT_THAT(std::get<0>(apart[1]).to_vector(), ElementsAre(4, 5, 6, 7));
  EXPECT_THAT(std::get<1>(apart[1]).to_vector(), ElementsAre(5, 6, 7, 8));
  EXPECT_EQ(datasets::from_tokens(tokens, 4, 1).size(), 5);
  EXPECT_FAILS("more tokens than the length", datasets::from_tokens(tokens, 9));
}

TEST(Shuffling, IsAPermutationOfAnySize) {
  for (const Index size : {1, 2, 63, 64, 65, 1000, 4097}) {
    const detail::loading::Permutation order(size, 12345);
    Numbers places = up_to(size);
    for (std::int64_t& place : places) place = order(place);
    EXPECT_EQ(sorted(places), up_to(size));
  }
}

// The bounds are chi-squared's mean and five of its deviations.
TEST(Shuffling, FavoursNoOrderAndKeepsNoNeighbours) {
  using namespace detail::loading;
  const auto chi_squared = [](const std::map<Index, int>& counts, double expected) {
    double total = 0;
    for (const auto& [cell, count] : counts) total += (count - expected) * (count - expected) / expected;
    return total;
  };
  std::map<Index, int> orders;
  for (std::uint64_t epoch = 0; epoch < 2400; ++epoch) {
    const Permutation order(4, derive_key(1, Purpose::shuffle, epoch));
    ++orders[order(0) * 16 + order(1) * 4 + order(2)];
  }
  EXPECT_EQ(orders.size(), 24);
  EXPECT_LT(chi_squared(orders, 100), 57);

  std::map<Index, int> pairs;
  const Permutation order(60000, derive_key(1, Purpose::shuffle, 0));
  for (Index i = 0; i < 60000; i += 2) ++pairs[order(i) / 6000 * 10 + order(i + 1) / 6000];
  EXPECT_LT(chi_squared(pairs, 300), 170);
}

TEST(DataLoader, BatchesDependOnTheSeedAndTheEpochAlone) {
  const auto run = [](int workers, std::uint64_t seed) {
    DataLoader loader(Cpu(), noisy(50), {.batch_size = 4, .shuffle = true, .num_workers = workers, .seed = seed});
    return std::vector{rest_of_epoch(loader), rest_of_epoch(loader)};
  };
  const auto alone = run(0, 1);
  for (const int workers : {1, 2, 7}) EXPECT_EQ(run(workers, 1), alone);
  EXPECT_NE(run(0, 2), alone);
  std::set<std::int64_t> draws;
  for (const auto& epoch : alone) {
    Numbers seen;
    for (std::size_t i = 0; i < epoch.size(); i += 2) {
      draws.insert(epoch[i].begin(), epoch[i].end());
      seen.insert(seen.end(), epoch[i + 1].begin(), epoch[i + 1].end());
    }
    EXPECT_EQ(sorted(seen), up_to(50));
  }
  EXPECT_NE(alone[0][1], alone[1][1]);
  EXPECT_EQ(draws.size(), 100);
}

TEST(DataLoader, RanksShareEachBatch) {
  DataLoaderOptions options{.batch_size = 4, .shuffle = true};
  DataLoader whole(Cpu(), noisy(9), options);
  std::vector<Numbers> joined(6);
  for (options.world_size = 3; options.rank < 3; ++options.rank) {
    DataLoader loader(Cpu(), noisy(9), options);
    for (const auto& [noise, index] : loader) {
      const bool last = loader.position() == 3;
      EXPECT_EQ(loader.global_batch_size(), last ? 1 : 4);
      EXPECT_EQ(noise.shape(), Extents({(options.rank == 0 ? 2 : 1) - last, 1}));
      std::ranges::copy(noise, std::back_inserter(joined[2 * loader.position() - 2]));
      std::ranges::copy(index, std::back_inserter(joined[2 * loader.position() - 1]));
    }
  }
  EXPECT_EQ(joined, rest_of_epoch(whole));
  EXPECT_FAILS("rank is 3", DataLoader(Cpu(), noisy(9), options));
  EXPECT_FAILS("batch_size is 0", DataLoader(Cpu(), noisy(9), {.batch_size = 0}));
}

TEST(DataLoader, ResumesWithExactlyTheBatchesThatRemained) {
  DataLoaderOptions options{.batch_size = 4, .shuffle = true, .num_workers = 2, .seed = 9};
  DataLoader reference(Cpu(), noisy(10), options);
  const std::vector epochs{rest_of_epoch(reference), rest_of_epoch(reference), rest_of_epoch(reference)};

  DataLoader loader(Cpu(), noisy(10), options);
  loader.set_epoch(1);
  std::vector<std::vector<std::byte>> saves;
  for ([[maybe_unused]] const auto& batch : loader) io::save_checkpoint(saves.emplace_back(), loader).check();
  io::save_checkpoint(saves.emplace_back(), std::as_const(loader)).check();

  for (Index done = 1; done <= 4; ++done) {
    DataLoader resumed(Cpu(), noisy(10), {.batch_size = 4, .shuffle = true, .num_workers = static_cast<int>(done - 1)});
    resumed.next();  // so that its workers are ahead, on other batches
    io::load_checkpoint(saves[done - 1], resumed).check();
    EXPECT_EQ(resumed.epoch(), done <= 3 ? 1 : 2);
    if (done <= 3) {
      EXPECT_EQ(rest_of_epoch(resumed), std::vector(epochs[1].begin() + 2 * done, epochs[1].end()));
    }
    EXPECT_EQ(rest_of_epoch(resumed), epochs[2]);
  }

  DataLoader longer(Cpu(), noisy(11), options);
  EXPECT_FAILS("samples", io::load_checkpoint(saves[0], longer).check());
  EXPECT_EQ(longer.epoch(), 0);
  options.world_size = 2;
  DataLoader sharded(Cpu(), noisy(10), options);
  io::load_checkpoint(saves[0], sharded).check();
  EXPECT_THAT(std::get<1>(sharded.next()).to_vector(), ElementsAre(epochs[1][3][0], epochs[1][3][1]));
}

TEST(DataLoader, ALoopThatIsLeftRestsTheWorkers) {
  std::atomic<int> calls = 0;
  const auto counted = datasets::map(noisy(40), [&](auto noise, auto index) {
    ++calls;
    return std::tuple{noise, index};
  });
  DataLoader loader(Cpu(), counted, {.batch_size = 2, .num_workers = 3});
  for ([[maybe_unused]] const auto& batch : loader) {
    if (loader.position() == 3) break;
  }
  EXPECT_LE(calls.exchange(0), 2 * (3 + 3 * 2));
  EXPECT_EQ(rest_of_epoch(loader).size(), 40);
  EXPECT_EQ(calls, 40);
  loader.next();  // and it dies with its workers busy
}

// Three batches, the last of them short.
auto shuffled(int workers) {
  return DataLoader(Cpu({.threads = 1}), noisy(10), {.batch_size = 4, .shuffle = true, .num_workers = workers});
}

std::vector<Numbers> epoch_number(Index epoch) {
  auto loader = shuffled(0);
  loader.set_epoch(epoch);
  return rest_of_epoch(loader);
}

void leave_after(auto& loader, Index batches) {
  for ([[maybe_unused]] const auto& batch : loader) {
    if (--batches == 0) break;
  }
}

TEST(DataLoader, EachLoopHasTheNextEpochHoweverTheLastWasLeft) {
  for (const int workers : {0, 2}) {
    auto loader = shuffled(workers);
    for (Index batches = 1; batches <= 3; ++batches) {
      leave_after(loader, batches);
      EXPECT_EQ(rest_of_epoch(loader), epoch_number(2 * batches - 1));
    }
    loader.set_epoch(0);
    EXPECT_ANY_THROW(for ([[maybe_unused]] const auto& batch : loader) throw std::runtime_error("in the body"));
    EXPECT_EQ(rest_of_epoch(loader), epoch_number(1));
    loader.next();
    EXPECT_EQ(rest_of_epoch(loader), epoch_number(3));

    auto kept = loader.begin();
    EXPECT_EQ(rest_of_epoch(loader), epoch_number(5));
    EXPECT_EQ(std::get<1>(*++kept).to_vector(), epoch_number(4)[3]);
    EXPECT_EQ(loader.epoch(), 6);
  }
}

TEST(DataLoader, OnlyTheFirstLoopAfterALoadGoesOn) {
  for (Index batches = 1; batches <= 3; ++batches) {
    auto loader = shuffled(1);
    leave_after(loader, batches);
    std::vector<std::byte> saved;
    io::save_checkpoint(saved, loader).check();
    io::load_checkpoint(saved, loader).check();
    EXPECT_EQ(loader.epoch(), batches / 3);  // an epoch that is left in its last batch is over
    const auto epoch = epoch_number(loader.epoch());
    EXPECT_EQ(rest_of_epoch(loader), std::vector(epoch.begin() + batches % 3 * 2, epoch.end()));

    io::load_checkpoint(saved, loader).check();
    leave_after(loader, 1);
    EXPECT_EQ(rest_of_epoch(loader), epoch_number(batches / 3 + 1));
  }
}

TEST(DataLoader, ALoopInsideAnotherLeavesItAlone) {
  for (const int workers : {0, 2}) {
    auto loader = shuffled(workers);
    std::vector<Numbers> outer;
    std::vector<std::vector<Numbers>> inner;
    std::vector<std::byte> saved;
    for (const auto& [noise, index] : loader) {
      outer.insert(outer.end(), {noise.to_vector(), index.to_vector()});
      inner.push_back(rest_of_epoch(loader));
      leave_after(loader, 1);
      inner.push_back(rest_of_epoch(loader));
      EXPECT_EQ(loader.global_batch_size(), index.size(0));
      if (saved.empty()) io::save_checkpoint(saved, loader).check();
    }
    EXPECT_EQ(outer, epoch_number(0));
    EXPECT_EQ(std::set(inner.begin(), inner.end()).size(), 6);
    for (const auto& epoch : inner) EXPECT_EQ(epoch.size(), 6);
    EXPECT_EQ(rest_of_epoch(loader), epoch_number(1));

    io::load_checkpoint(saved, loader).check();
    Index steps = 0;
    for ([[maybe_unused]] const auto& batch : loader) {
      EXPECT_EQ(rest_of_epoch(loader), inner[2 * ++steps]);
      if (steps < 2) continue;
      loader.set_epoch(7);
      EXPECT_EQ(rest_of_epoch(loader), epoch_number(7));
    }
    EXPECT_EQ(steps, 2);
  }
}

TEST(DataLoader, ASampleDrawsFromItsOwnStreamOrIsRefused) {
  const auto unnamed = datasets::from_function(10, [](Index i) { return std::pair{randint<Shape<1>>(0, 1 << 30), i}; });
  for (const int workers : {0, 2}) {
    DataLoader loader(Cpu(), unnamed, {.batch_size = 4, .shuffle = true, .num_workers = workers});
    EXPECT_EQ(rest_of_epoch(loader), epoch_number(0));
  }

  const Cpu shared;
  const auto draw = [&](Index i) { return rand<Shape<>>(i == 0 ? Cpu({.threads = 1}) : shared); };
  DataLoader loader(Cpu(), datasets::from_function(2, draw), {.num_workers = 1});
  EXPECT_EQ(std::get<0>(loader.next()).item(), rand<Shape<>>(Cpu()).item());
  EXPECT_FAILS("workers cannot share a device's random stream", loader.next());
}

// ThreadSanitizer cannot follow a thread that starts after a fork, and Windows has none.
#if !defined(__SANITIZE_THREAD__) && !defined(_WIN32)
TEST(DataLoader, WorksInAForkedChild) {
  const auto in_child = [](const auto& body) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(body() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  };
  // The parent's workers are stuck inside a sample at each fork.
  const pid_t parent = getpid();
  std::atomic<int> stuck = 0;
  std::atomic<bool> released = false;
  const auto slow = datasets::map(noisy(10), [&](auto noise, auto index) {
    if (index.item() >= 4 && getpid() == parent && !released) {
      ++stuck;
      while (!released) std::this_thread::yield();
    }
    return std::tuple{noise, index};
  });
  DataLoader reference(Cpu(), noisy(10), {.batch_size = 4});
  const std::vector epochs{rest_of_epoch(reference), rest_of_epoch(reference)};

  std::optional loader = DataLoader(Cpu(), slow, {.batch_size = 4, .num_workers = 2});
  loader->next();
  while (stuck < 2) std::this_thread::yield();
  in_child([&] { return std::get<0>(loader->next()).to_vector() == epochs[0][2]; });
  in_child([&] { return rest_of_epoch(*loader) == epochs[1]; });
  in_child([&] { return loader.reset(), true; });
  released = true;
  EXPECT_EQ(rest_of_epoch(*loader), epochs[1]);
  in_child([&] { return rest_of_epoch(*loader).size() == 6 && (loader.reset(), true); });
}
#endif

TEST(DataLoader, AFailureReachesTheCallerAtItsBatch) {
  for (const int workers : {0, 3}) {
    std::atomic<bool> broken = true;
    const auto set = datasets::from_function(12, [&](Index i) {
      if (i >= 7 && broken) throw std::runtime_error("sample " + std::to_string(i));
      return std::pair{i, i};
    });
    DataLoader loader(Cpu(), set, {.batch_size = 2, .num_workers = workers});
    EXPECT_THAT([&] { rest_of_epoch(loader); }, testing::ThrowsMessage<std::runtime_error>("sample 7"));
    EXPECT_EQ(loader.position(), 3);
    broken = false;
    EXPECT_THAT(std::get<0>(loader.next()).to_vector(), ElementsAre(6, 7));
    EXPECT_EQ(rest_of_epoch(loader).size(), 12);

    const auto ragged = datasets::from_function(4, [](Index i, const Cpu& device) { return zeros(device, {i / 3}); });
    EXPECT_FAILS("is [0] in sample 0 and [1] in sample 3",
                 DataLoader(Cpu(), ragged, {.batch_size = 4, .num_workers = workers}).next());
  }
  EXPECT_FAILS("0 samples make no batch", DataLoader(Cpu(), noisy(0)).next());
}

}  // namespace
