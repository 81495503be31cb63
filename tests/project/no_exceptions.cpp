// A hosted program without exceptions trains and survives its errors, with the headers alone and with weft::weft.
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <weft/weft.hpp>

using namespace weft;

static_assert(!WEFT_EXCEPTIONS, "build this with -fno-exceptions");

namespace {

int failures = 0;

void expect(bool holds, const char* claim) {
  if (holds) return;
  std::printf("failed: %s\n", claim);
  ++failures;
}

// The layer stands after a sound one, and its error has been taken before it is built.
void expect_invalid(const auto& layer, const auto& call, const char* claim) {
  expect(take_error().code() == ErrorCode::invalid_argument, claim);
  const auto model = build(nn::Sequential{nn::Linear(4, 4), layer});
  expect(!take_error().ok(), claim);
  expect(!call(nn::get<1>(model), ones({3, 2, 4})).valid() && !take_error().ok(), claim);
  expect(optim::SGD(model).group_count() == 0 && !take_error().ok(), claim);
}

struct BadlyInitialized : nn::Linear<4, 4> {
  static void initialize(auto& self) { nn::init::apply(self.weight, nn::init::normal(0, -1)); }
};

void check_bad_options() {
  const auto plainly = [](const auto& layer, const auto& x) { return layer(x); };
  const auto recur = [](const auto& layer, const auto& x) { return layer(x).output; };
  const auto step = [](const auto& cell, const auto& x) { return cell(select(x, 0, 0)); };
  const auto attend = [](const auto& layer, const auto& x) { return layer(x, x, x).output; };
  expect_invalid(nn::GRU(4, 4, {.dropout = 1.5}), recur, "a GRU's dropout");
  expect_invalid(nn::GRU(4, 4, {.num_layers = 0}), recur, "a GRU of no layers");
  expect_invalid(nn::RNN(4, 4, {.nonlinearity = nn::Nonlinearity::sigmoid}), recur, "an RNN's nonlinearity");
  expect_invalid(nn::RNNCell(4, 4, {.nonlinearity = nn::Nonlinearity::sigmoid}), step, "a cell's nonlinearity");
  expect_invalid(nn::Repeated(nn::ReLU{}, -2), plainly, "a negative count");
  expect_invalid(nn::MultiheadAttention(4, 2, {.dropout = -1}), attend, "attention's dropout");
  expect_invalid(nn::MultiheadAttention(4, 3), attend, "heads that do not divide the width");

  const auto model = build(BadlyInitialized{});
  expect(take_error().code() == ErrorCode::invalid_argument, "a negative deviation is an error");
  expect(!model(ones({4})).valid() && !take_error().ok(), "a failed initialize gives an invalid model");
}

// Its destructor runs after those of the main thread's thread-local objects.
struct FailsAtExit {
  ~FailsAtExit() {
    static_cast<void>(take_error());
    const bool is_valid = (ones({2}) + ones({3})).valid();
    if (is_valid || take_error().code() != ErrorCode::shape_mismatch) std::_Exit(1);
  }
} fails_at_exit;

}  // namespace

int main() {
  Cpu dev({.seed = 1});
  auto model = build(dev, nn::Sequential{nn::Linear(2, 16), nn::ReLU{}, nn::Linear(16, 2)});
  optim::Adam optimizer(model, {.lr = 0.05});
  const auto step = [&](const Tensor<AnyShape>& x, const Tensor<AnyShape, std::int64_t>& labels) {
    Tape tape;
    const auto loss = cross_entropy(model(x), labels);
    optimizer.step(tape.backward(loss));
    return loss.item();
  };
  const auto x = tensor<Shape<4, 2>>(dev, {0, 0, 0, 1, 1, 0, 1, 1});
  const auto labels = tensor<Shape<4>, std::int64_t>(dev, {0, 1, 1, 0});

  for (int i = 0; i < 200; ++i) step(x, labels);
  expect(step(x, labels) < 0.01F && take_error().ok(), "it learns");
  const auto trained = model(x).to_vector();

  expect(__builtin_isnan(step(zeros(dev, {4, 3}), labels)), "a failed step's loss is NaN");
  const Status status = take_error();
  expect(status.code() == ErrorCode::shape_mismatch, "a wrong shape is an error");
  expect(std::string_view(status.message()).find("[4, 3]") != std::string_view::npos, "the first error is kept");
  expect(take_error().ok(), "taking an error clears it");

  step(x, labels + 1);
  expect(take_error().code() == ErrorCode::out_of_range, "a precompiled kernel's fault is an error");
  expect(model(x).to_vector() == trained, "failed steps change nothing");

  expect(!build(dev, nn::LSTMCell(-1, 4)).weight_ih.valid(), "a cell of a negative size builds no weights");
  expect(take_error().code() == ErrorCode::invalid_argument, "that size is the error");

  check_bad_options();

  const auto captured = capture_unchanging([&](const Tensor<AnyShape, std::int64_t>& targets) {
    Tape tape;
    const auto loss = cross_entropy(model(x), targets);
    optimizer.step(tape.backward(loss));
    return loss;
  });
  expect(!captured(labels + 1).valid() && take_error().code() == ErrorCode::out_of_range, "a recording can fail");
  expect(captured(labels).valid() && take_error().ok(), "the next call records again");
  const auto recorded = model(x).to_vector();
  expect(!captured(labels + 1).valid() && take_error().code() == ErrorCode::out_of_range, "a replay can fail");
  expect(model(x).to_vector() == recorded, "a failed replay changes nothing");
  expect(captured(labels).valid() && captured.stats().replays == 1, "the plan outlives a fault");

  const auto checked = capture(step);
  const auto before = model(x).to_vector();
  checked(x, labels + 1);
  expect(take_error().code() == ErrorCode::out_of_range && model(x).to_vector() == before, "a held step can fail");
  for (int call = 0; call < 3; ++call) checked(x, labels);
  expect(take_error().ok() && checked.stats().replays > 0 && model(x).to_vector() != before, "and then replays");

  const auto reads = capture_unchanging(step);
  reads(x, labels);
  expect(take_error().code() == ErrorCode::unsupported && reads.stats().plans == 0,
         "a read while recording is an error");
  expect(!prepare(step, x, labels).valid() && take_error().code() == ErrorCode::unsupported, "prepare can fail");
  zeros(dev, {-2});  // leaves a message for the end of the thread to free
  return failures;
}
