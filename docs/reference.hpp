// The headers that the reference covers, and its first page.
#include "weft/interop/dlpack.hpp"
#include "weft/interop/eigen.hpp"
#include "weft/weft.hpp"

/// \mainpage Reference
///
/// Every public name of Weft, with its shapes. The manual, in `docs/`, tells how they work together. Browse by
/// [header](modules.html) or by [namespace](namespaces.html), or search.
///
/// ## What is public
///
/// The names in this reference are kept from release to release. These are not, and may change in any release:
///
/// - all that is in `weft::detail`, and the inline namespaces that name the version;
/// - members whose names start with `weft_` or `Weft`, and `WEFT_` macros that are not listed here;
/// - which header declares a name. Include `<weft/weft.hpp>`. Only those in `interop/` are included by their own names.
///
/// An options struct may gain fields at its end, and an enum may gain values at its end.
///
/// ## How to read a declaration
///
/// | written | stands for |
/// |---|---|
/// | `S`, `T`, `D` | a tensor's weft::Shape or weft::AnyShape, its element type, and its device |
/// | `A = void, B = void` | optional template arguments: a shape, an element type, or both in that order |
/// | `IsTensor`, `IsMask` | any weft::Tensor, and one of bool |
/// | `MaybeTensor` | a tensor, or `{}` for none |
/// | `TensorList` | an array, vector or span of tensors |
/// | `IsBuilt`, `BuiltReference` | a model that weft::build has made |
/// | `HoldsTensors` | a tensor, a built model, or a container or tuple of those |
/// | `Device` | weft::Cpu or weft::Cuda |
/// | `Number`, `IntegerList` | any number, and a container of integers |
/// | `Contiguous`, `Wrappable` | an array, vector or span; the second may also be a pointer |
/// | `KeepFlag` | a bool, or weft::keepdim |
/// | `PathLike` | a string or a `std::filesystem::path` |
/// | `ByteMemory`, `LastingBytes` | an array, vector or span of bytes; the second must outlive the result |
/// | `unspecified` | a type with no public name: hold it with `auto`, or pass it straight on |
///
/// An op that returns `auto` or `unspecified` gives a tensor whose shape is as static as its inputs allow. It converts
/// to any tensor type of the same element type and device whose shape can agree.
///
/// ## Macros that configure a build
///
/// | macro | |
/// |---|---|
/// | `WEFT_FREESTANDING` | define it to use the headers with no heap, threads, atomics or files |
/// | `WEFT_HAS_ONNX`, `WEFT_HAS_CUDA`, `WEFT_HAS_DISTRIBUTED` | defined by the CMake targets of those names |
/// | `WEFT_EXCEPTIONS` | 1 if errors are thrown, and 0 if they are kept for weft::take_error |
/// | `WEFT_VERSION_MAJOR`, `WEFT_VERSION_MINOR`, `WEFT_VERSION_PATCH` | the release |

/// \namespace weft
/// Tensors, devices, ops, the tape and capture.

/// \namespace weft::nn
/// Layers, containers, and what works on a model's parameters.

/// \namespace weft::nn::init
/// The first values of parameters.

/// \namespace weft::optim
/// Optimizers, schedules and clipping.

/// \namespace weft::io
/// Weight files, checkpoints and ONNX.

/// \namespace weft::datasets
/// Samples, batches, transforms, and the files that they come from.

/// \namespace weft::training
/// The training loop, metrics, logs and progress.

/// \namespace weft::distributed
/// Data parallelism on MPI and NCCL. It needs the CMake target `weft::distributed`.
