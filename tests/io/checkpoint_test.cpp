#include "weft/io/checkpoint.hpp"

#include <map>
#include <optional>

#include "io/status.hpp"
#include "read_file.hpp"
#include "support.hpp"
#include "system.hpp"
#include "weft/io/weights.hpp"
#include "weft/nn/containers.hpp"
#include "weft/nn/linear.hpp"
#include "weft/nn/parameters.hpp"
#include "weft/ops/math.hpp"
#include "weft/optim/rules.hpp"
#include "weft/optim/schedules.hpp"
#include "weft/optim/sequential.hpp"
#include "weft/tensor/wrap.hpp"

namespace weft { namespace {

using io::named;
using test::near;
using test::TemporaryFolder;
using test::values;
using Image = std::vector<std::byte>;

template <class... Parts>
Image saved(const Parts&... parts) {
  Image image;
  io::save_checkpoint(image, parts...).check();
  return image;
}

struct Net {
  nn::Linear<3, 3> first;
  nn::Linear<3, 3> second;
  WEFT_MODULE(Net, first, second);

  static void initialize(auto& self) { nn::tie(self.second.weight, self.first.weight); }
  static auto forward(auto& self, const auto& x) { return self.second(self.first(x)); }
};

struct Lion {
  struct Options {
    double lr = 1e-2;
    double beta = 0.9;
    double gains[2] = {1, 1};
    const char* label = "not saved";
    std::pair<double, float> range{0, 1};
    std::optional<double> damping{};
    std::optional<double> boost = 2;
    struct {
      double rate = 0;
    } decay{};
  };
  static constexpr const char* state[] = {"momentum"};

  static void update(auto& u, const Options& options) {
    u.state[0] = u.state[0] * options.beta + u.gradient * options.gains[1];
    const double scale = options.range.second * options.damping.value_or(1) * options.boost.value_or(1);
    u.parameter -= u.lr * u.state[0] / u.step * (scale + options.decay.rate);
  }
};

void train(const Cpu& device, const Built<Net>& model, auto& optimizer) {
  Tape tape;
  optimizer.step(tape.backward(mean(square(model(randn<Shape<4, 3>>(device)) - 1))));
}

// Runs 9 steps, and again with a stop after `stop`. `advance` moves the schedule, and may change any setting.
template <class Optimizer>
void expect_resumes(const typename Optimizer::Options& options, auto make_schedule, auto advance) {
  const auto run = [&](int first, int last, const Image& from, std::uint64_t seed) {
    const Cpu device({.seed = seed});
    auto model = build(device, Net{});
    Optimizer optimizer(model.first, options);
    optimizer.add_group(model.second.bias, options);
    auto schedule = make_schedule(optimizer);
    if (first > 0) io::load_checkpoint(from, device, schedule, optimizer, model).check();
    for (int step = first; step < last; ++step) {
      train(device, model, optimizer);
      advance(schedule, optimizer, step);
    }
    return saved(model, optimizer, schedule, device);
  };
  const Image whole = run(0, 9, {}, 1);
  for (const int stop : {2, 3, 6}) EXPECT_TRUE(run(stop, 9, run(0, stop, {}, 1), 2) == whole) << stop;
}

constexpr auto step_schedule = [](auto& schedule, auto&, int) { schedule.step(); };

TEST(Checkpoint, ResumesEachOptimizerAndSchedule) {
  using namespace optim;
  expect_resumes<SGD<>>(
      {.lr = 0.1, .momentum = 0.9}, [](auto& o) { return OneCycleLR(o, {.total_steps = 9}); }, step_schedule);
  expect_resumes<Adam<>>(
      {.amsgrad = true},
      [](auto& o) { return SequentialLR(LinearLR(o), CosineAnnealingLR(o, {.T_max = 6}), {.milestone = 3}); },
      step_schedule);
  expect_resumes<RMSprop<>>(
      {.momentum = 0.5, .centered = true}, [](auto& o) { return ReduceLROnPlateau(o, {.patience = 1, .cooldown = 2}); },
      [](auto& schedule, auto&, int step) { schedule.step(step); });
  expect_resumes<Adagrad<>>(
      {.lr_decay = 0.1}, [](auto& o) { return LambdaLR(o, [](std::int64_t step) { return 1.0 / (1 + step); }); },
      step_schedule);
}

TEST(Checkpoint, KeepsSettingsThatChangedDuringTheRun) {
  const auto make = [](auto& optimizer) { return optim::StepLR(optimizer, {.step_size = 2}); };
  expect_resumes<optim::SGD<>>({}, make, [](auto&, auto& optimizer, int step) {
    if (step == 0) optimizer.set_options({.lr = 0.05, .momentum = 0.8, .weight_decay = 0.1, .nesterov = true}, 1);
  });
  expect_resumes<optim::Optimizer<Lion>>({}, make, [](auto& schedule, auto& optimizer, int step) {
    if (step == 0) {
      optimizer.set_options(
          {.lr = 0.05, .beta = 0.5, .gains = {1, 2}, .range = {0, 3}, .damping = 0.7, .boost = {}, .decay = {0.1}});
    }
    schedule.step();
  });

  optim::Optimizer<Lion> optimizer(build(Net{}), {.beta = 0.5});
  Image old;  // with the keys of version 0.1
  EXPECT_OK(io::save(old, optimizer, {.skip = {"**.options.*.*"}}));
  optimizer.set_options({.range = {0, 3}});
  EXPECT_OK(io::load(old, optimizer));
  EXPECT_TRUE(optimizer.options().beta == 0.5 && optimizer.options().range.second == 3);
}

TEST(Checkpoint, AFrozenParameterMayHaveNoState) {
  const Cpu device;
  auto model = build(device, Net{});
  auto other = build(device, Net{});
  nn::freeze(model.first.bias);
  optim::Adam optimizer(model);
  optim::Adam used(other);
  train(device, model, optimizer);
  train(device, other, used);
  const Image with_all = saved(other, used);

  EXPECT_OK(io::load_checkpoint(saved(model, optimizer), other, used));
  EXPECT_THAT(values(io::load_tensor(device, saved(used), "optimizer.state.1.exp_avg").value()), near({0, 0, 0}, 0));
  EXPECT_OK(io::load_checkpoint(with_all, model, optimizer));
  EXPECT_TRUE(saved(model, optimizer) == with_all);
  EXPECT_FALSE(nn::is_trainable(model.first.bias));
  EXPECT_EQ(model.first.weight.data(), model.second.weight.data());
}

struct Buffer {
  enum class Mode { filling, full } mode = Mode::filling;
  Index capacity = 4;
  std::size_t next = 0;
  std::vector<float> rewards;
  Tensor<Shape<dyn, 2>, bool> done;
  int loads = 0;

  template <class Visitor>
  void visit_state(Visitor& visit) {
    visit.expect("capacity", capacity);
    visit("mode", mode);
    visit("next", next, [&](std::size_t at) { return at <= static_cast<std::size_t>(capacity); });
    visit("rewards", rewards);
    visit("done", done);
    if (visit.loaded()) ++loads;
  }
};

Buffer filled_buffer() { return {Buffer::Mode::full, 4, 3, {1, 2, 3}, ones<bool>({3, 2})}; }

TEST(Checkpoint, HoldsNamedPartsThatLoadAlone) {
  const TemporaryFolder folder;
  const Cpu device;
  const auto actor = build(device, Net{});
  const auto critic = build(device, Net{});
  const std::map<std::string, double> scores{{"best", 0.5}};
  const std::string note("a\0\xFF", 3);
  EXPECT_OK(io::save_checkpoint(folder / "agent", actor, critic, named("actor", actor), named("actor_2", critic),
                                named("replay", filled_buffer()), named("step", -7), named("note", note),
                                named("scores", scores)));

  auto first = build(device, Net{});
  auto second = build(device, Net{});
  EXPECT_OK(io::load_checkpoint(folder / "agent", named("actor", first)));
  EXPECT_EQ(values(first.first.bias), values(actor.first.bias));
  EXPECT_OK(io::load_checkpoint(folder / "agent", second, first));
  EXPECT_EQ(values(first.first.bias), values(critic.first.bias));
  EXPECT_OK(io::load(folder / "agent", first, {.prefix = "actor"}));
  EXPECT_EQ(values(first.first.bias), values(actor.first.bias));

  Buffer replay;
  signed char step = 0;
  std::string text = "longer than the note";
  double best = 0;
  EXPECT_OK(io::load_checkpoint(std::filesystem::path(folder / "agent"), named("note", text), named("step", step),
                                named("replay", replay), named("scores.best", best)));
  EXPECT_TRUE(saved(replay) == saved(filled_buffer()));
  EXPECT_TRUE(replay.loads == 1 && step == -7 && text == note && best == 0.5);
  EXPECT_REFUSED("missing keys: \"steps\"", io::load_checkpoint(folder / "agent", named("steps", step)));
  EXPECT_REFUSED("is another part's", io::save_checkpoint(folder / "agent", actor, named("model.x", 1)));
  EXPECT_REFUSED("\"state.done\" holds nothing", io::save_checkpoint(folder / "agent", Buffer{}));
}

TEST(Checkpoint, ARefusedLoadChangesNothing) {
  const Cpu device({.seed = 3});
  auto model = build(device, Net{});
  optim::Adam optimizer(model);
  Buffer beyond = filled_buffer();
  beyond.next = 5;
  const Image image =
      saved(model, optimizer, device, filled_buffer(), named("beyond", beyond), named("big", std::int64_t{1} << 40));
  train(device, model, optimizer);
  const Image before = saved(model, optimizer, device);
  const auto load_with = [&](auto&& part) { return io::load_checkpoint(image, model, optimizer, device, part); };

  Buffer larger;
  larger.capacity = 8;
  Buffer empty;
  int small = 0;
  float real = 0;
  EXPECT_REFUSED("\"state.capacity\" is 4 in the file, and 8 here", load_with(larger));
  EXPECT_REFUSED("\"beyond.next\" is 5 in the file", load_with(named("beyond", empty)));
  EXPECT_REFUSED("out of range", load_with(named("big", small)));
  EXPECT_REFUSED("is int64 in the file, and should be float32", load_with(named("big", real)));
  optim::AdamW decoupled(model);
  EXPECT_REFUSED("is \"Adam\" in the file, and \"AdamW\" here", io::load_checkpoint(image, model, decoupled));
  optim::Adam fewer(model.first);
  EXPECT_REFUSED("unexpected keys: \"optimizer.state.2.exp_avg\"", io::load_checkpoint(image, model, fewer));
  EXPECT_TRUE(saved(model, optimizer, device) == before);
  EXPECT_TRUE(larger.rewards.empty() && !larger.done.valid() && larger.loads == 0 && empty.next == 0 && small == 0);
}

TEST(Checkpoint, NoticesAnyDamagedOrMissingByte) {
  const Cpu device;
  auto model = build(device, nn::Linear(2, 2));
  Image image = saved(build(device, nn::Linear(2, 2)), named("other", 1));
  const Image before = saved(model);
  for (std::size_t at = 0; at < image.size(); ++at) {
    EXPECT_FALSE(io::load_checkpoint(std::span(image).first(at), model).ok()) << at;
    image[at] ^= std::byte(1 << at % 8);
    EXPECT_FALSE(io::load_checkpoint(image, model).ok()) << at;
    image[at] ^= std::byte(1 << at % 8);
  }
  EXPECT_TRUE(saved(model) == before);

  image[std::string_view(reinterpret_cast<const char*>(image.data()), image.size()).find("\"1\"") + 1] = std::byte{'2'};
  EXPECT_REFUSED("format version \"2\", and this Weft reads only version 1", io::load_checkpoint(image, model));
  EXPECT_OK(io::save(image, model));
  EXPECT_REFUSED("not a checkpoint", io::load_checkpoint(image, model));
}

TEST(Checkpoint, PassesThroughPagesAndCallbacks) {
  const Cpu device;
  const auto model = build(device, Net{});
  const Image image = saved(model, device);
  EXPECT_EQ(io::checkpoint_size(model, device).value(), image.size());

  Image flash;
  std::byte page[32];
  const auto write = [&](std::span<const std::byte> piece) {
    EXPECT_EQ(flash.size() % sizeof page, 0U);
    flash.insert(flash.end(), piece.begin(), piece.end());
    return true;
  };
  EXPECT_OK(io::save_checkpoint({write, page}, model, device));
  EXPECT_TRUE(flash == image);
  EXPECT_EQ(io::save_checkpoint([](std::span<const std::byte>) { return false; }, model).code(), ErrorCode::io);
  EXPECT_REFUSED("and was given 32", io::save_checkpoint(page, model));

  const auto read = [&](std::size_t offset, std::span<std::byte> into) {
    if (offset + into.size() > flash.size()) return false;
    std::memcpy(into.data(), flash.data() + offset, into.size());
    return true;
  };
  auto other = build(device, Net{});
  flash.pop_back();
  EXPECT_EQ(io::load_checkpoint(read, other).code(), ErrorCode::io);
  flash = image;
  flash.resize(4096, std::byte{0xFF});
  EXPECT_OK(io::load_checkpoint(read, other));
  EXPECT_TRUE(saved(other) == saved(model));
  EXPECT_OK(io::load_checkpoint(flash, other));
}

TEST(Checkpoint, ComparesConstMemoryInPlaceOfWritingIt) {
  static constexpr float constants[] = {1, 2};
  const auto frozen = wrap(constants);
  EXPECT_OK(io::load_checkpoint(saved(frozen), frozen));
  EXPECT_REFUSED("wraps const memory", io::load_checkpoint(saved(ones({2})), frozen));
}

#ifndef _WIN32  // which has no limit on the size of files
TEST(Checkpoint, AFullDiskLeavesTheLastOneWhole) {
  const TemporaryFolder folder;
  const std::string path = folder / "last";
  EXPECT_OK(io::save_checkpoint(path, ones({5000})));
  const Image before = detail::read_file(path).value();

  // The last fails only when the buffer is flushed.
  for (const std::size_t room : {std::size_t{0}, std::size_t{10000}, before.size() - 1}) {
    const Status status = (test::FullDisk(room), io::save_checkpoint(path, zeros({5000})));
    EXPECT_REFUSED(path + ": cannot write", status);
    EXPECT_TRUE(detail::read_file(path).value() == before);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  }
}
#endif

// The file must never change. It holds one step of Adam with all gradients 2, from the weights 1, 2 and the bias 3.
TEST(Checkpoint, ReadsAndWritesVersion1) {
  const Cpu device;
  auto model = build(device, nn::Linear(2, 1));
  optim::Adam optimizer(model);
  optim::StepLR schedule(optimizer);
  optim::ReduceLROnPlateau plateau(optimizer);
  Buffer replay;
  EXPECT_OK(io::load_checkpoint(WEFT_VERSION_1, model, optimizer, schedule, plateau, device, named("replay", replay)));
  EXPECT_THAT(values(model.weight), near({0.5, 1.5}));
  EXPECT_THAT(values(model.bias), near({2.5}));
  EXPECT_EQ(optimizer.lr(), 0.25);
  EXPECT_EQ(optimizer.options().betas[0], 0.75);
  EXPECT_THAT(values(io::load_tensor(device, saved(optimizer), "optimizer.state.0.exp_avg").value()), near({0.5, 0.5}));
  EXPECT_TRUE(schedule.state().last_epoch == 1 && plateau.state().best == 8);
  EXPECT_TRUE(saved(replay) == saved(filled_buffer()));
  EXPECT_TRUE(saved(model, optimizer, schedule, plateau, device, named("replay", replay)) ==
              detail::read_file(WEFT_VERSION_1).value());
}

}}  // namespace weft
