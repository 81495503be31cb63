// A stand-in for cuDNN's backend: its descriptors, and a few engines that differ as real ones do. That the real
// library accepts Weft's graphs is tested apart, in cuda/planning.
#include <algorithm>
#include <set>

#include "cudnn_descriptor.hpp"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace weft::simulator {

const std::vector<Attribute>& attributes_of(cudnnBackendDescriptorType_t type) {
  constexpr auto integers = CUDNN_TYPE_INT64;
  constexpr auto real = CUDNN_TYPE_FLOAT;  // or double
  constexpr auto data_type = CUDNN_TYPE_DATA_TYPE;
  constexpr auto part = CUDNN_TYPE_BACKEND_DESCRIPTOR;
  static const std::map<int, std::vector<Attribute>> table{
      {CUDNN_BACKEND_TENSOR_DESCRIPTOR,
       {{CUDNN_ATTR_TENSOR_DATA_TYPE, data_type},
        {CUDNN_ATTR_TENSOR_DIMENSIONS, integers},
        {CUDNN_ATTR_TENSOR_STRIDES, integers},
        {CUDNN_ATTR_TENSOR_UNIQUE_ID, integers},
        {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, integers},
        {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true},
        {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true}}},
      {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
       {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, data_type},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE},
        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, integers},
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, integers},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, integers},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, integers},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, integers}}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
       {{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, real},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, real}}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
       {{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, real},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, real}}},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
       {{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, real},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, real}}},
      {CUDNN_BACKEND_MATMUL_DESCRIPTOR,
       {{CUDNN_ATTR_MATMUL_COMP_TYPE, data_type}, {CUDNN_ATTR_MATMUL_PADDING_VALUE, real, true}}},
      {CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
       {{CUDNN_ATTR_OPERATION_MATMUL_ADESC},
        {CUDNN_ATTR_OPERATION_MATMUL_BDESC},
        {CUDNN_ATTR_OPERATION_MATMUL_CDESC},
        {CUDNN_ATTR_OPERATION_MATMUL_DESC}}},
      {CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
       {{CUDNN_ATTR_REDUCTION_COMP_TYPE, data_type},
        {CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE}}},
      {CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
       {{CUDNN_ATTR_OPERATION_REDUCTION_XDESC},
        {CUDNN_ATTR_OPERATION_REDUCTION_YDESC},
        {CUDNN_ATTR_OPERATION_REDUCTION_DESC}}},
      {CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
       {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE},
        {CUDNN_ATTR_POINTWISE_MATH_PREC, data_type},
        {CUDNN_ATTR_POINTWISE_AXIS, integers, true}}},
      {CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
       {{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR},
        {CUDNN_ATTR_OPERATION_POINTWISE_XDESC},
        {CUDNN_ATTR_OPERATION_POINTWISE_YDESC},
        {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, part, true},
        {CUDNN_ATTR_OPERATION_POINTWISE_TDESC, part, true},
        {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, real},
        {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, real}}},
      {CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
       {{CUDNN_ATTR_OPERATION_RESHAPE_XDESC}, {CUDNN_ATTR_OPERATION_RESHAPE_YDESC}}},
      {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
       {{CUDNN_ATTR_OPERATIONGRAPH_OPS},
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE},
        {CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, CUDNN_TYPE_BOOLEAN, true}}},
      {CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR, {{CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH}}},
      {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
       {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH}, {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE}}},
      {CUDNN_BACKEND_ENGINE_DESCRIPTOR, {}},
      {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, {}},
      {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
       {{CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG},
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE},
        {CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, part, true}}},
      {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
       {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, integers},
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR}}}};
  if (!table.contains(type)) stop("the stand-in lacks this kind of descriptor", "cuDNN");
  return table.at(type);
}

namespace {

enum Engine { fails_to_finalize, fails_to_run, on_tensor_cores, exact };

constexpr std::int64_t workspace_bytes = 1000;

BackendDescriptor& own(cudnnBackendDescriptor_t descriptor) { return *static_cast<BackendDescriptor*>(descriptor); }

template <class Visit>
void for_each_tensor(const BackendDescriptor& graph, Visit visit) {
  for (const auto& operation : graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    for (const auto& [name, parts] : operation->parts) {
      if (parts[0]->type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) visit(*parts[0]);
    }
  }
}

// Convolutions take packed channels-last tensors with 32-bit offsets. What attention takes, only the real library
// knows.
bool is_supported(const BackendDescriptor& graph) {
  bool supported = !libraries_decline;
  if (!is_convolution(graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS))) return supported;
  for_each_tensor(graph, [&](const BackendDescriptor& tensor) {
    const Numbers& extents = tensor.extents();
    const Numbers& strides = tensor.strides();
    std::int64_t stride = extents[1];
    supported &= strides[1] == 1;
    for (std::size_t axis = extents.size() - 1; axis > 1; stride *= extents[axis--])
      supported &= strides[axis] == stride;
    supported &= strides[0] == stride && stride * extents[0] <= INT32_MAX;
  });
  return supported;
}

bool is_valid(const BackendDescriptor& descriptor) {
  for (const Attribute& attribute : attributes_of(descriptor.type)) {
    if (!attribute.is_optional && !descriptor.has(attribute.name)) return false;
  }
  if (descriptor.type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) {
    return descriptor.extents().size() == descriptor.strides().size() && std::ranges::min(descriptor.extents()) > 0 &&
           std::ranges::min(descriptor.strides()) > 0 &&
           descriptor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) % bytes_of(descriptor.element()) == 0;
  }
  if (descriptor.type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR) {
    const Numbers& ids = descriptor.numbers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const Numbers& pointers = descriptor.numbers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    return std::set(ids.begin(), ids.end()).size() == pointers.size() && std::ranges::count(pointers, 0) == 0;
  }
  return is_consistent(descriptor);
}

template <class T>
Numbers widened(const void* values, std::int64_t count) {
  return Numbers(static_cast<const T*>(values), static_cast<const T*>(values) + count);
}

}  // namespace

}  // namespace weft::simulator

using namespace weft::simulator;

size_t cudnnGetVersion() { return CUDNN_VERSION; }

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "the call failed"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new BackendDescriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &own(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  BackendDescriptor& to = own(descriptor);
  const auto is_it = [&](const Attribute& attribute) {
    return attribute.name == name && attribute.type == (type == CUDNN_TYPE_DOUBLE ? CUDNN_TYPE_FLOAT : type);
  };
  if (to.finalized || count < 1 || std::ranges::none_of(attributes_of(to.type), is_it)) {
    stop("the descriptor does not take this attribute", "cudnnBackendSetAttribute");
  }
  switch (type) {
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
      for (int64_t i = 0; i < count; ++i) {
        const BackendDescriptor& part = own(static_cast<const cudnnBackendDescriptor_t*>(values)[i]);
        if (!part.finalized) stop("a part is not finalized", "cudnnBackendSetAttribute");
        to.parts[name].push_back(std::make_shared<BackendDescriptor>(part));
      }
      break;
    case CUDNN_TYPE_FLOAT: to.reals[name] = *static_cast<const float*>(values); break;
    case CUDNN_TYPE_DOUBLE: to.reals[name] = *static_cast<const double*>(values); break;
    case CUDNN_TYPE_BOOLEAN: to.numbers[name] = widened<bool>(values, count); break;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR: to.numbers[name] = widened<std::int64_t>(values, count); break;
    default: to.numbers[name] = widened<int>(values, count);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  BackendDescriptor& self = own(descriptor);
  if (self.finalized || !is_valid(self)) stop("the descriptor is incomplete or inconsistent", "cudnnBackendFinalize");
  if (self.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
      self.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX) == fails_to_finalize) {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  if (self.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && cudnn_failure != 0) return cudnnStatus_t(cudnn_failure);
  self.finalized = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t* count, void* values) {
  const BackendDescriptor& self = own(descriptor);
  if (!self.finalized) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  const auto* const results = static_cast<cudnnBackendDescriptor_t*>(values);
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const auto& graph = self.parts.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    *count = is_supported(*graph[0]) ? exact + 1 : 0;
    for (int64_t i = 0; i < std::min(room, *count); ++i) {
      BackendDescriptor& result = own(results[i]);
      if (result.type != CUDNN_BACKEND_ENGINECFG_DESCRIPTOR) return CUDNN_STATUS_BAD_PARAM;
      result.parts[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = graph;
      result.numbers[CUDNN_ATTR_ENGINE_GLOBAL_INDEX] = {i};
      result.finalized = true;
    }
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE && type == CUDNN_TYPE_BACKEND_DESCRIPTOR && room > 0) {
    if (own(results[0]).type != CUDNN_BACKEND_ENGINE_DESCRIPTOR) return CUDNN_STATUS_BAD_PARAM;
    own(results[0]) = {CUDNN_BACKEND_ENGINE_DESCRIPTOR, true, self.numbers};
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && type == CUDNN_TYPE_NUMERICAL_NOTE && room > 0) {
    *count = self.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX) == on_tensor_cores ? 1 : 0;
    *static_cast<int*>(values) = CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64 && room > 0) {
    *static_cast<int64_t*>(values) = workspace_bytes;
  } else {
    stop("the stand-in lacks this attribute", "cudnnBackendGetAttribute");
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  const char* const call = "cudnnBackendExecute";
  if (!own(plan).finalized || !own(pack).finalized) stop("a descriptor is not finalized", call);
  const BackendDescriptor& configuration = own(plan).part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const std::int64_t engine = configuration.number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  if (engine == fails_to_run) return CUDNN_STATUS_NOT_SUPPORTED;

  void* const workspace = std::bit_cast<void*>(own(pack).number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
  if (workspace == nullptr || !is_aligned(workspace, 128)) stop("the workspace is missing or misaligned", call);
  require_device_memory(workspace, call);
  const Numbers& ids = own(pack).numbers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto graph = configuration.parts.at(CUDNN_ATTR_ENGINE_OPERATION_GRAPH)[0];
  const auto scalars = std::make_shared<std::map<std::int64_t, float>>();  // the host's may be gone when the work runs
  std::map<std::int64_t, void*> pointers;
  for_each_tensor(*graph, [&](const BackendDescriptor& tensor) {
    if (tensor.has(CUDNN_ATTR_TENSOR_IS_VIRTUAL)) return;
    const auto found = std::ranges::find(ids, tensor.id());
    if (found == ids.end()) stop("a tensor has no pointer", call);
    void* data = std::bit_cast<void*>(own(pack).numbers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[found - ids.begin()]);
    if (!is_aligned(data, tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)))
      stop("less aligned than was promised", call);
    if (tensor.has(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
      data = &((*scalars)[tensor.id()] = *static_cast<const float*>(data));
    } else {
      require_device_memory(data, call);
    }
    pointers[tensor.id()] = data;
  });
  const cudaError_t queued = enqueue(handle->stream, [graph, scalars, pointers, workspace, engine] {
    std::memset(workspace, 0xFF, workspace_bytes);
    evaluate(*graph, pointers, engine == on_tensor_cores);
  });
  return queued == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}
