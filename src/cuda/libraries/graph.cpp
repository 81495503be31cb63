#include "cuda/libraries/graph.hpp"

#include "cuda/libraries/strided.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

static_assert(sizeof(Index) == sizeof(std::int64_t));

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index count,
                            const void* values) {
  if (ok()) status_ = cudnnBackendSetAttribute(raw_, name, type, count, values);
  return *this;
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const Descriptor& other) {
  inherit_failure(other);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &other.raw_);
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const Extents& numbers) {
  return set(name, CUDNN_TYPE_INT64, numbers.size(), numbers.begin());
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, cudnnDataType_t type) {
  return set(name, CUDNN_TYPE_DATA_TYPE, 1, &type);
}

Descriptor& Descriptor::finalize() {
  if (ok()) status_ = cudnnBackendFinalize(raw_);
  is_final_ = true;
  return *this;
}

Index Descriptor::get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Index room, void* values) {
  std::int64_t count = 0;
  if (ok()) status_ = cudnnBackendGetAttribute(raw_, name, type, room, &count, values);
  return ok() ? count : 0;
}

CudnnGraph::Value CudnnGraph::declare(Index id, const Layout& layout, cudnnDataType_t type, int alignment,
                                      const cudnnBackendAttributeName_t* flag) {
  Descriptor& tensor = descriptors_.emplace_back(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, layout.extents)
      .set(CUDNN_ATTR_TENSOR_STRIDES, layout.strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Extents(id))
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Extents(alignment));
  const bool yes = true;
  if (flag != nullptr) tensor.set(*flag, CUDNN_TYPE_BOOLEAN, 1, &yes);
  tensor.finalize();
  return {descriptors_.size() - 1, layout, type};
}

CudnnGraph::Value CudnnGraph::tensor(int slot, const Layout& layout, cudnnDataType_t type, int alignment) {
  return declare(ids_.emplace_back(slot + 1), layout, type, alignment, nullptr);
}

CudnnGraph::Value CudnnGraph::scalar(int slot) {
  const auto flag = CUDNN_ATTR_TENSOR_IS_BY_VALUE;
  return declare(ids_.emplace_back(slot + 1), {repeated(4, 1), repeated(4, 1)}, CUDNN_DATA_FLOAT, 16, &flag);
}

CudnnGraph::Value CudnnGraph::inner(const Layout& layout, cudnnDataType_t type) {
  const auto flag = CUDNN_ATTR_TENSOR_IS_VIRTUAL;
  return declare(most_slots + 1 + static_cast<Index>(descriptors_.size()), layout, type, 16, &flag);
}

void CudnnGraph::add(Descriptor& operation) {
  operations_.push_back(operation.finalize().raw());
  descriptors_.push_back(std::move(operation));
}

void CudnnGraph::add(Descriptor& operation, cudnnBackendAttributeName_t settings_name, Descriptor& settings) {
  add(operation.set(settings_name, settings.finalize()));
  descriptors_.push_back(std::move(settings));
}

CudnnGraph::Value CudnnGraph::matmul(const Value& a, const Value& b, const Value& result) {
  const double padding = 0;
  Descriptor settings(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  settings.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_MATMUL_PADDING_VALUE, CUDNN_TYPE_DOUBLE, 1, &padding);
  Descriptor operation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, (*this)[a])
      .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, (*this)[b])
      .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, (*this)[result]);
  add(operation, CUDNN_ATTR_OPERATION_MATMUL_DESC, settings);
  return result;
}

CudnnGraph::Value CudnnGraph::reduce(cudnnReduceTensorOp_t kind, const Value& x, const Value& result) {
  Descriptor settings(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &kind);
  Descriptor operation(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, (*this)[x])
      .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, (*this)[result]);
  add(operation, CUDNN_ATTR_OPERATION_REDUCTION_DESC, settings);
  return result;
}

CudnnGraph::Value CudnnGraph::pointwise(cudnnPointwiseMode_t mode, std::initializer_list<Value> operands,
                                        const Value& result, cudnnDataType_t precision, int axis) {
  Descriptor settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  settings.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, precision);
  if (axis >= 0) settings.set(CUDNN_ATTR_POINTWISE_AXIS, Extents(axis));

  constexpr cudnnBackendAttributeName_t ports[] = {
      CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  const auto* port = ports;
  for (const Value& operand : operands) operation.set(*port++, (*this)[operand]);
  const float one = 1;
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, (*this)[result])
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1, &one)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1, &one);
  add(operation, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings);
  return result;
}

CudnnGraph::Value CudnnGraph::pointwise(cudnnPointwiseMode_t mode, std::initializer_list<Value> operands) {
  return pointwise(mode, operands, inner(operands.begin()->layout));
}

CudnnGraph::Value CudnnGraph::transposed(const Value& x, cudnnDataType_t type) {
  const Value result = inner(transposed_layout(x.layout), type);
  Descriptor operation(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
  add(operation.set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, (*this)[x])
          .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, (*this)[result]));
  return result;
}

unsigned notes_of(Descriptor& configuration) {
  Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t raw = engine.raw();
  if (configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &raw) == 0) return ~0U;
  std::uint32_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  static_assert(sizeof notes[0] == sizeof(cudnnBackendNumericalNote_t));
  const Index room = CUDNN_NUMERICAL_NOTE_TYPE_COUNT;
  const Index count =
      smaller(room, engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, room, notes));
  unsigned bits = 0;
  for (Index i = 0; i < count; ++i) bits |= notes[i] < 32 ? 1U << notes[i] : 0;
  configuration.inherit_failure(engine);
  return engine.ok() ? bits : ~0U;
}

namespace {

void keep_error(const Descriptor& descriptor, cudnnStatus_t& error) {
  if (!descriptor.ok() && !is_refusal(descriptor.status())) error = descriptor.status();
}

}  // namespace

cudnnStatus_t CudnnGraph::finish(const PlanTarget& target) {
  Descriptor& whole = descriptors_.emplace_back(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  for (const Descriptor& part : descriptors_) whole.inherit_failure(part);
  whole.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(operations_), operations_.data());
  if (target.handle != nullptr) whole.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &target.handle);
  if (target.kernels == nullptr) return whole.finalize().status();
  const bool yes = true;
  whole.set(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, CUDNN_TYPE_BOOLEAN, 1, &yes).finalize();
  if (!whole.ok()) return whole.status();
  if (!target.kernels->is_final()) target.kernels->set(CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH, whole).finalize();
  return target.kernels->status();
}

std::vector<Descriptor> CudnnGraph::engines(const PlanTarget& target, const EngineRules& rules, cudnnStatus_t& error,
                                            cudnnBackendHeurMode_t mode) const {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, descriptors_.back())
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
#if CUDNN_VERSION >= 90800
  if (target.properties != nullptr) heuristic.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target.properties);
#endif
  const Index room = heuristic.finalize().get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  keep_error(heuristic, error);
  if (room == 0) return {};
  std::vector<Descriptor> all;
  std::vector<cudnnBackendDescriptor_t> raw;
  for (Index i = 0; i < room; ++i) raw.push_back(all.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).raw());
  const Index count = heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, room, raw.data());
  keep_error(heuristic, error);
  std::vector<Descriptor> allowed;
  for (Index i = 0; i < smaller(count, room); ++i) {
    const unsigned notes = notes_of(all[i]);
    keep_error(all[i], error);
    if ((notes & rules.forbidden_notes) == 0) allowed.push_back(std::move(all[i]));
  }
  return allowed;
}

cudnnStatus_t CudnnGraph::offer_plans(const PlanTarget& target, const EngineRules& rules,
                                      const std::function<bool(GraphPlan&)>& take) const {
  cudnnStatus_t error = CUDNN_STATUS_SUCCESS;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (Descriptor& configuration : engines(target, rules, error, mode)) {
      GraphPlan offer{std::move(configuration), Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)};
      Descriptor& plan = offer.plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, offer.configuration);
      if (target.handle != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &target.handle);
#if CUDNN_VERSION >= 90800
      if (target.properties != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target.properties);
#endif
      if (target.kernels != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, *target.kernels);
      // An engine may still refuse here, where it compiles.
      plan.finalize().get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &offer.workspace);
      keep_error(plan, error);
      if (plan.ok() && offer.workspace <= rules.most_workspace && !take(offer)) return error;
    }
  }
  return error;
}

cudnnStatus_t CudnnGraph::execute(cudnnHandle_t handle, const GraphPlan& plan, const void* const* pointers,
                                  void* workspace) const {
  const void* used[most_slots];
  for (std::size_t i = 0; i < ids_.size(); ++i) used[i] = pointers[ids_[i] - 1];
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(ids_), used)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, std::ssize(ids_), ids_.data())
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace)
      .finalize();
  return pack.ok() ? cudnnBackendExecute(handle, plan.plan.raw(), pack.raw()) : pack.status();
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
