// A loaded model's program on one device, with the plans that replay it.
#pragma once

#include <list>
#include <mutex>

#include "onnx/reading/call.hpp"

namespace weft::detail::onnx {

// `state` gives the tensors that have been taken out of the tree.
void write_tree(const io::Destination& to, const reading::Proto& file, const State& state);

}  // namespace weft::detail::onnx

namespace weft::detail::onnx { inline namespace WEFT_CONFIG {

struct Replayer;

struct Runner {
  Runner(std::shared_ptr<const reading::Program> its_program, const dynamic::Home& its_home);
  ~Runner();

  std::shared_ptr<const reading::Program> program;
  dynamic::Home home;
  DeviceRef host;  // only kept alive

  std::mutex mutex;
  std::map<reading::Wholes, bool> may_replay;   // by the types and extents of inputs that it has run on
  std::vector<std::unique_ptr<Replayer>> idle;  // each serves one thread at a time
};

}}  // namespace weft::detail::onnx::WEFT_CONFIG
