// Builds a model straight from a file.
#pragma once

#ifndef WEFT_FREESTANDING

#ifndef _WIN32
#include <sys/mman.h>
#endif

#include "weft/io/placing.hpp"

namespace weft::detail::files { inline namespace WEFT_CONFIG {

// A safetensors file in memory, which lasts while a tensor lies in it. A write changes only the program's own pages.
struct Mapping {
  Room bytes;
  Shared<Index> references{};

  static void drop(Mapping& mapping) {
    if (mapping.references.decrement() != 0) return;
#ifndef _WIN32
    ::munmap(mapping.bytes.data(), mapping.bytes.size());
#endif
    delete &mapping;
  }

  // A file that is rewritten in place would change the weights under the program, or end it. So only one that nobody
  // has permission to write is mapped. Empty for any other.
  static Ref<Mapping> of([[maybe_unused]] const std::string& path) {
#ifndef _WIN32
    struct stat facts{};
    const auto is_fixed = [&] { return S_ISREG(facts.st_mode) && (facts.st_mode & 0222) == 0 && facts.st_size > 8; };
    if (::stat(path.c_str(), &facts) != 0 || !is_fixed()) return {};
    const OpenFile file(std::fopen(path.c_str(), "rb"));
    if (file.get() == nullptr || ::fstat(::fileno(file.get()), &facts) != 0 || !is_fixed()) return {};
    const auto size = static_cast<std::size_t>(facts.st_size);
    void* first = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, ::fileno(file.get()), 0);
    if (first == MAP_FAILED) return {};  // NOLINT(performance-no-int-to-ptr)
    Ref<Mapping> mapping(new Mapping{{static_cast<std::byte*>(first), size}});
    if (is_safetensors_at(mapping->bytes.data())) return mapping;
#endif
    return {};
  }
};

// Gives a parameter elements that are not set or, where it can, those of a mapping.
struct OnDevice {
  static constexpr bool lends = true;
  Mapping* mapping;

  static void prepare(Node& node) { node.trainable = true; }

  WEFT_NOINLINE bool take(const Entry& entry, const ElementType& type, Node& node, const Keys& keys,
                          bool is_last) const {
    if (!is_last) return true;
    std::byte* elements = mapping != nullptr ? mapping->bytes.data() + entry.offset : nullptr;
    if (elements == nullptr || entry.type != &type || entry.shape != node.layout.extents || entry.bytes == 0 ||
        (keys.transposed && entry.shape.size() > 1) || !is_aligned(elements, type)) {
      own_elements("load_model", node, static_cast<std::size_t>(type.bytes()));
      return true;
    }
    mapping->references.increment();
    new (&node + 1) Loan{[](void* lender) { Mapping::drop(*static_cast<Mapping*>(lender)); }, mapping};
    node.layout = row_major_slot(&type, elements, entry.shape).layout;
    node.data = elements;
    node.borrowed = true;
    node.storage = Storage::versioned;
    return true;
  }
};

template <class T, class D, class Description>
Result<Built<Description, T, D>> load_file(const D& device, const Description& description, const io::Source& given,
                                           const io::LoadOptions& options, const auto&... quantization) {
  static_assert(IsDescription<Description>, "load_model: this is no module: it needs WEFT_MODULE");
  const char* op = "load_model";
  Built<Description, T, D> model{};
  const Status status = guarded(given.weft_path, [&] {
    const Ref<Mapping> mapping =
        shares_host_memory<D> && given.weft_is_file ? Mapping::of(given.weft_path) : Ref<Mapping>();
    const io::Source from = mapping ? io::Source(mapping->bytes) : given;
    const auto zero = full_any<double>(op, device, {}, 0);
    if (options.report != nullptr) *options.report = {};
    Loading pass;
    if (!zero.valid() || !pass.catalog.open(from)) return;
    OnDevice keeper{mapping.get()};
    Placement<D, OnDevice> placement(op, state_of(device), data_of(zero), keeper, pass.catalog, options,
                                     (0 + ... + quantization.bits));
    model = placement.template build<T>(description, planner<D>(op, quantization...));
    pass.converts_tensors = sizeof...(quantization) > 0;
    if (!failing()) load_opened(pass, options, false, "", [&](Loading& own) { StateVisitor(own).weft_visit(model); });
  });
  if (!status.ok()) return status;
  return model;
}

}}  // namespace weft::detail::files::WEFT_CONFIG

namespace weft::io { inline namespace WEFT_CONFIG {

/// `build` and `load` in one, which draws no random numbers for the parameters that the file has. A module's
/// `initialize` may tie and freeze those, but it reads them as zeros, and its writes to them are skipped.
///
/// Except on Windows, a safetensors file that nobody may write (`chmod a-w`) is mapped and not read, so programs share
/// its memory. The model can still be trained, and the file never changes.
template <class T = float, detail::Device D, class Description>
Result<Built<Description, T, D>> load_model(const D& device, const Description& description, const Source& from,
                                            const LoadOptions& options = {}) {
  return detail::files::load_file<T>(device, description, from, options);
}

/// The same with `quantize`. The file may hold the quantized model, or floats of any type, which are quantized as they
/// are read. A parameter that does not come from the file stays plain and trainable.
template <class T = float, detail::Device D, class Description>
Result<Built<Description, T, D>> load_model(const D& device, const Description& description, const Source& from,
                                            const LoadOptions& options, const QuantizeOptions& quantization) {
  return detail::files::load_file<T>(device, description, from, options, quantization);
}

}}  // namespace weft::io::WEFT_CONFIG

#endif
