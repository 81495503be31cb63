// What a save leaves on disk at each moment. The system's calls are wrapped to stop at those moments.
#include <fcntl.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <set>

#include "io/status.hpp"
#include "support.hpp"
#include "temporary_folder.hpp"
#include "weft/io/weights.hpp"

namespace {

std::function<void()> at_each_step;
bool has_hard_links = true;
int syncs = 0;
int syncs_left = -1;  // before the disk is full

void step() {
  if (!at_each_step) return;
  auto action = std::exchange(at_each_step, nullptr);
  action();
  at_each_step = std::move(action);
}

}  // namespace

extern "C" int rename(const char* from, const char* to) noexcept {
  step();
  const int result = renameat(AT_FDCWD, from, AT_FDCWD, to);
  step();
  return result;
}

extern "C" int link(const char* from, const char* to) noexcept {
  step();
  return has_hard_links ? linkat(AT_FDCWD, from, AT_FDCWD, to, 0) : (errno = EPERM, -1);
}

// Nothing here outlives the test, so nothing needs to reach the disk.
extern "C" int fsync(int /*file*/) {
  ++syncs;
  return syncs_left >= 0 && syncs_left-- == 0 ? (errno = ENOSPC, -1) : 0;
}

namespace weft { namespace {

namespace fs = std::filesystem;
using test::TemporaryFolder;
using testing::AnyOf;
using testing::ElementsAre;
using Weights = std::map<std::string, std::int64_t>;

constexpr const char* index_name = "/m.safetensors.index.json";

Weights weights(std::int64_t value) { return {{"a", value}, {"b", value}, {"c", value}}; }

Status save(const std::string& folder, std::int64_t value, int shards) {
  return io::save(folder + index_name, weights(value), {.max_shard_size = 8 * (4 - shards)});
}

Weights load(const std::string& path) {
  Weights loaded = weights(0);
  EXPECT_OK(io::load(path, loaded));
  return loaded;
}

std::set<std::string> names_in(const std::string& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

// Saves, and gives `check` a copy of the folder as a kill would leave it, at each moment.
void kill_everywhere(const std::string& folder, std::int64_t value, int shards,
                     const std::function<void(const std::string&)>& check) {
  at_each_step = [&] {
    const TemporaryFolder copy;
    fs::copy(folder, copy.path());
    check(copy.path());
  };
  EXPECT_OK(save(folder, value, shards));
  at_each_step = nullptr;
  EXPECT_EQ(load(folder + index_name), weights(value));
  std::set<std::string> wanted{index_name + 1};
  for (int i = 1; i <= shards; ++i) {
    wanted.insert("m-0000" + std::to_string(i) + "-of-0000" + std::to_string(shards) + ".safetensors");
  }
  EXPECT_EQ(names_in(folder), wanted);
}

TEST(Shards, AreOldOrNewAfterAKillAndAfterASecond) {
  NEEDS("JSON");
  for (const auto& [first, second, third] : {std::array{2, 2, 2}, {3, 2, 3}, {2, 2, 1}, {1, 1, 1}}) {
    has_hard_links = first > 1;
    const TemporaryFolder folder;
    EXPECT_OK(save(folder.path(), 1, first));
    std::set<Weights> seen;
    kill_everywhere(folder.path(), 2, second, [&, shards = third](const std::string& killed) {
      const Weights left = load(killed + index_name);
      seen.insert(left);
      kill_everywhere(killed, 3, shards, [&](const std::string& again) {
        EXPECT_THAT(load(again + index_name), AnyOf(left, weights(3)));
      });
    });
    EXPECT_THAT(seen, ElementsAre(weights(1), weights(2)));
  }
  has_hard_links = true;
}

TEST(Shards, OfTheFirstReleaseLoadAndAreReplaced) {
  NEEDS("JSON");
  const TemporaryFolder folder;
  fs::copy(WEFT_SHARDS_0_1, folder.path());
  EXPECT_EQ(load(folder.path() + index_name), weights(1));
  kill_everywhere(folder.path(), 2, 3, [](const std::string& killed) {
    EXPECT_THAT(load(killed + index_name), AnyOf(weights(1), weights(2)));
  });
}

TEST(Shards, KeepTheirNeighboursAndTheirPermissions) {
  NEEDS("JSON");
  const TemporaryFolder folder;
  const std::string shard = folder / "m-00001-of-00002.safetensors";
  EXPECT_OK(io::save(folder / "m-2.json", weights(7)));
  EXPECT_OK(io::save(folder / "m-best.safetensors", weights(8)));
  EXPECT_OK(save(folder.path(), 1, 2));
  fs::permissions(shard, fs::perms::owner_all);
  EXPECT_OK(save(folder.path(), 2, 2));
  EXPECT_EQ(fs::status(shard).permissions(), fs::perms::owner_all);
  EXPECT_REFUSED("would replace those of \"m.safetensors.index.json\"", io::save(folder / "m.json", weights(9)));
  EXPECT_EQ(load(folder.path() + index_name), weights(2));
  EXPECT_EQ(load(folder / "m-2.json"), weights(7));
  EXPECT_EQ(load(folder / "m-best.safetensors"), weights(8));
}

TEST(Shards, StayAsTheyWereOnAFullDisk) {
  NEEDS("JSON");
  const TemporaryFolder folder;
  EXPECT_OK(save(folder.path(), 1, 2));
  const auto before = names_in(folder.path());
  for (const int good_syncs : {0, 2, 4}) {  // a file and its folder for each shard, and then the index
    syncs_left = good_syncs;
    EXPECT_REFUSED("No space left", save(folder.path(), 2, 2));
    EXPECT_EQ(load(folder.path() + index_name), weights(1));
    EXPECT_EQ(names_in(folder.path()), before);
  }
}

TEST(Npz, IsSyncedBeforeItReplacesTheOldFile) {
  NEEDS("LIBZIP");
  const TemporaryFolder folder;
  EXPECT_OK(io::save(folder / "m.npz", weights(1)));
  syncs_left = 0;
  EXPECT_REFUSED("No space left", io::save(folder / "m.npz", weights(2)));
  EXPECT_EQ(load(folder / "m.npz"), weights(1));
  EXPECT_THAT(names_in(folder.path()), ElementsAre("m.npz"));
  syncs = 0;
  at_each_step = [] { EXPECT_EQ(syncs, 1); };
  EXPECT_OK(io::save(folder / "m.npz", weights(2)));
  at_each_step = nullptr;
  EXPECT_EQ(syncs, 2);
  EXPECT_EQ(load(folder / "m.npz"), weights(2));
}

}}  // namespace weft
