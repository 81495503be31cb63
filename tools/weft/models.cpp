// The commands that list, run, time and quantize a model.
#include <chrono>
#include <cstring>
#include <iostream>

#include "../arguments.hpp"
#include "../header_text.hpp"
#include "command.hpp"

namespace weft::tools {
namespace {

Cpu device_for(const Command& command) {
  CpuOptions options;
  options.threads = static_cast<int>(std::min<Index>(command.number("--threads", options.threads), 1 << 20));
  return Cpu(options);
}

std::vector<Model::Input> named(const Tensors& tensors) {
  std::vector<Model::Input> inputs;
  for (const auto& [name, tensor] : tensors) inputs.push_back({name, tensor});
  return inputs;
}

// Elements of any type, on `dev`.
AnyTensor blank(const Cpu& dev, detail::DType type, const Extents& extents) {
  const Index size = detail::element_type(type).bytes();
  const detail::Handle node =
      detail::allocate_node("an input", detail::state_of(dev), extents, {}, static_cast<std::size_t>(size));
  std::memset(node->data, 0, static_cast<std::size_t>(node->layout.count() * size));
  return detail::any_from<Cpu>(node, type);
}

// The first pass learns the types and extents. The second fills tensors of the model's device.
Tensors read_inputs(const Cpu& dev, const std::string& path) {
  Tensors inputs;
  io::load(path, inputs).check();
  for (auto& [name, x] : inputs) x = blank(dev, detail::dtype_in(x), x.shape());
  io::load(path, inputs).check();
  return inputs;
}

bool is_onnx_file(const std::string& path) {
  namespace files = detail::files;
  bool is_onnx = files::has_extension(path, ".onnx");
  static_cast<void>(files::guarded({}, [&] {
    files::InputFile file;
    files::Opening opening;
    const std::string_view start = opening.read(file.open(path));
    is_onnx = !files::is_safetensors(start) && (is_onnx || files::is_onnx(start));
  }));
  return is_onnx;
}

// The third file is written, and the first two are read.
void check_apart(const Command& command) {
  for (const std::string& read : {command.files[0], command.files[1]}) {
    if (are_one_file(read, command.files[2])) throw UsageError("the outputs would replace " + read);
  }
}

// The inputs of each call. A first axis that the model has too is cut into batches that it takes, and another is
// dropped.
std::vector<std::vector<AnyTensor>> calls_of(const Model& model, Tensors samples) {
  std::vector<std::vector<AnyTensor>> calls;
  for (const io::OnnxPort& port : model.inputs()) {
    const bool is_only = samples.size() == 1 && model.inputs().size() == 1;
    const auto found = is_only ? samples.begin() : samples.find(port.name);
    if (found == samples.end()) throw std::runtime_error("the samples lack the input " + printable(to_string(port)));
    const detail::Node& all = *detail::handle_of(found->second);
    const bool is_stacked = port.has_shape && all.layout.rank() == port.shape.size() + 1;
    const Index count = all.layout.rank() > 0 ? all.layout.extents[0] : 0;
    const Index batch = is_stacked ? 1 : port.shape.empty() || port.shape[0] < 1 ? 16 : port.shape[0];
    if (&port == model.inputs().data()) calls.resize(static_cast<std::size_t>((count + batch - 1) / batch));
    if ((count + batch - 1) / batch != std::ssize(calls))
      throw std::runtime_error("the inputs have different numbers of samples");
    for (Index first = 0; first < count; first += batch) {
      detail::Layout layout{detail::replaced(all.layout.extents, 0, std::min(batch, count - first)),
                            all.layout.strides};
      if (is_stacked) layout = {detail::part(layout.extents, 1), detail::part(layout.strides, 1)};
      const detail::DType type = detail::dtype_in(found->second);
      const Index offset = first * all.layout.strides[0] * detail::element_type(type).bytes();
      calls[static_cast<std::size_t>(first / batch)].push_back(
          detail::any_from<Cpu>(detail::view_node("quantize", all, layout, offset), type));
    }
  }
  return calls;
}

void print_metadata(const std::vector<std::pair<std::string, std::string>>& metadata) {
  for (const auto& [key, value] : metadata)
    std::cout << "metadata " << printable(key) << ": " << printable(value.substr(0, 200))
              << (value.size() > 200 ? "...\n" : "\n");
}

}  // namespace

Model load_model(const Cpu& dev, const Command& command) {
  return io::load_onnx(dev, command.files[0], {command.all("--output")}).value();
}

Tensors made_up_inputs(const Cpu& dev, const Model& model, const Command& command, bool needs_extents) {
  std::map<std::string, Extents> given;
  for (const std::string& shape : command.all("--shape")) {
    const std::size_t equals = shape.rfind('=');
    if (equals == std::string::npos && model.inputs().size() != 1)
      throw UsageError("--shape needs NAME=EXTENTS, such as image=1x3x224x224");
    Extents& extents = given[equals != std::string::npos ? shape.substr(0, equals) : model.inputs()[0].name] = {};
    for (std::size_t at = equals + 1, end = 0; at < shape.size(); at = end + 1) {
      end = std::min(shape.find_first_of("xX,", at), shape.size());
      extents.push_back(whole_number(std::string_view(shape).substr(at, end - at), "--shape"));
    }
  }
  Tensors inputs;
  for (const io::OnnxPort& port : model.inputs()) {
    Extents extents = given.contains(port.name) ? given.extract(port.name).mapped() : port.shape;
    if (!port.has_shape && extents.empty()) throw UsageError("give --shape for " + printable(to_string(port)));
    for (int axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] == dyn && needs_extents) throw UsageError("give --shape for " + printable(to_string(port)));
      if (extents[axis] == dyn) extents[axis] = 1;
    }
    const auto type = std::ranges::find(detail::element_types, port.dtype, &detail::ElementType::name);
    const bool is_float = port.dtype == "float32" || type == std::end(detail::element_types);
    inputs[port.name] = is_float ? AnyTensor(randn(dev, extents)) : blank(dev, detail::dtype_in_table(*type), extents);
  }
  if (!given.empty()) throw UsageError("--shape names " + given.begin()->first + ", which is no input of the model");
  return inputs;
}

void inspect(const Command& command) {
  const std::string& path = command.files[0];
  if (!is_onnx_file(path)) {
    const io::Contents contents = io::inspect(path).value();
    for (const io::TensorInfo& each : contents.tensors)
      std::cout << printable(to_string(io::OnnxPort{each.key, std::string(each.dtype), true, each.shape})) << "\n";
    return print_metadata(contents.metadata);
  }
  const Model model = load_model(default_device(), command);
  for (const io::OnnxPort& port : model.inputs()) std::cout << "input " << printable(to_string(port)) << "\n";
  for (const io::OnnxPort& port : model.outputs()) std::cout << "output " << printable(to_string(port)) << "\n";
  print_metadata(model.metadata());
  if (command.has("--values")) {
    for (const auto& [name, type] : inner_values(*model.weft_runner))
      std::cout << "value " << printable(name) << ": " << type << "\n";
    return;
  }
  const auto lister = [](const char* kind) {
    return [kind](std::string_view key, const auto& x) {
      std::cout << kind << printable(to_string(io::OnnxPort{std::string(key), "float32", true, x.shape()})) << "\n";
    };
  };
  nn::for_each_parameter(model, lister("parameter "));
  nn::for_each_buffer(model, lister("buffer "));
  std::cout << nn::parameter_count(model) << " parameters\n";
}

void run(const Command& command) {
  check_apart(command);
  const Cpu dev = device_for(command);
  const Model model = load_model(dev, command);
  const auto results = model(named(read_inputs(dev, command.files[1])));
  Tensors outputs;
  for (const io::OnnxPort& port : model.outputs()) {
    // Two outputs may be one tensor, and a file would then hold it under one name.
    const AnyTensor result = results[port.name];
    std::vector<std::byte> bytes;
    io::save(bytes, result).check();
    io::load(bytes, outputs[port.name] = {}).check();
  }
  io::save(command.files[2], outputs).check();
}

void quantize(const Command& command) {
  check_apart(command);
  const Cpu dev = default_device();
  const Model model = load_model(dev, command);
  const io::OnnxQuantizeOptions options{command.all("--skip"), command.has("--float-head"),
                                        command.has("--reduce-range")};
  std::cout << to_string(io::quantize_onnx(command.files[2], model, calls_of(model, read_inputs(dev, command.files[1])),
                                           options)
                             .value())
            << "\n";
}

void bench(const Command& command) {
  using Clock = std::chrono::steady_clock;
  const Cpu dev = device_for(command);
  const Model model = load_model(dev, command);
  const Tensors tensors =
      command.files.size() > 1 ? read_inputs(dev, command.files[1]) : made_up_inputs(dev, model, command, false);
  const std::vector<Model::Input> inputs = named(tensors);
  for (int count = 0; count < 3; ++count) model(inputs);
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::milliseconds(500); times.size() < 5 || Clock::now() < end;) {
    const auto start = Clock::now();
    model(inputs);
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  const double median = times[times.size() / 2];
  if (command.has("--json")) {
    std::cout << "{\"median_ms\": " << median << ", \"least_ms\": " << times[0] << ", \"calls\": " << times.size()
              << ", \"threads\": " << dev.threads() << "}\n";
  } else {
    std::cout << median << " ms a call: the median of " << times.size() << " calls, on " << dev.threads()
              << (dev.threads() == 1 ? " thread\n" : " threads\n");
  }
  if (!command.has("--profile")) return;
  Profiler profiler(model);
  for (std::size_t count = 0; count < std::min<std::size_t>(times.size(), 20); ++count) model(inputs);
  profiler.stop();
  (command.has("--json") ? std::cerr : std::cout) << profiler.table();
}

}  // namespace weft::tools
