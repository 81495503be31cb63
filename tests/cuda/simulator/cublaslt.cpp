// A stand-in for cuBLASLt: D = alpha op(A) op(B) + beta C + bias, on matrices that lie by columns. Its one algorithm
// needs a workspace, and all the alignment that the caller's preference promised.
#include <cublasLt.h>

#include <vector>

#include "libraries.hpp"

struct cublasLtContext {};

namespace {

using namespace weft::simulator;

struct Operation {
  cublasComputeType_t precision;
  cudaDataType_t scale_type;
  std::int32_t transposes[2] = {CUBLAS_OP_N, CUBLAS_OP_N};
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Matrix {
  cudaDataType type;
  std::int64_t rows, columns, pitch;
  std::int32_t count = 1;
  std::int64_t step = 0;

  Element element() const {
    return type == CUDA_R_32F   ? Element::float32
           : type == CUDA_R_64F ? Element::float64
           : type == CUDA_R_16F ? Element::float16
                                : Element::bfloat16;
  }
};

struct Preference {
  std::uint64_t workspace = 0;
  std::uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::uint32_t alignments[4] = {256, 256, 256, 256};
};

struct Algorithm {
  std::uint32_t alignments[4];
  std::uint64_t workspace;
  bool rounds_partial_sums;
};

template <class Own, class Opaque>
Own& own(Opaque* opaque) {
  return *reinterpret_cast<Own*>(opaque);
}

template <class Opaque, class Own>
cublasStatus_t create(Opaque** opaque, const Own& value) {
  *opaque = reinterpret_cast<Opaque*>(new Own(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Own, class Opaque>
cublasStatus_t destroy(Opaque* opaque) {
  delete &own<Own>(opaque);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t assign(T& to, const void* from, std::size_t bytes) {
  if (from == nullptr || bytes != sizeof to) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&to, from, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t check(const Operation& operation, const Matrix (&matrices)[4]) {
  const auto& [a, b, c, d] = matrices;
  for (const Matrix& x : matrices) {
    if (x.rows < 1 || x.columns < 1 || x.pitch < x.rows || x.count != d.count) return CUBLAS_STATUS_INVALID_VALUE;
    if (x.pitch > INT32_MAX || x.columns > INT32_MAX || x.count > 65535) return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const bool flips_a = operation.transposes[0] != CUBLAS_OP_N;
  const bool flips_b = operation.transposes[1] != CUBLAS_OP_N;
  if ((flips_a ? a.columns : a.rows) != d.rows || (flips_b ? b.rows : b.columns) != d.columns ||
      (flips_a ? a.rows : a.columns) != (flips_b ? b.columns : b.rows) || c.rows != d.rows || c.columns != d.columns ||
      (d.count > 1 && d.step == 0)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const bool is_half = a.type == CUDA_R_16F || a.type == CUDA_R_16BF;
  const bool computes = operation.precision == CUBLAS_COMPUTE_64F   ? a.type == CUDA_R_64F
                        : operation.precision == CUBLAS_COMPUTE_32F ? is_half || a.type == CUDA_R_32F
                                                                    : a.type == CUDA_R_32F;
  const bool fits = a.type == b.type && c.type == d.type && (d.type == a.type || (is_half && d.type == CUDA_R_32F)) &&
                    operation.scale_type == (a.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F);
  if (!computes || !fits) return CUBLAS_STATUS_INVALID_VALUE;
  const bool adds_bias = operation.epilogue == CUBLASLT_EPILOGUE_BIAS;
  if (adds_bias != (operation.bias != nullptr)) return CUBLAS_STATUS_INVALID_VALUE;
  return adds_bias && !is_aligned(operation.bias, 16) ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
}

// The lines of one matrix that a product's sums run along, each contiguous.
std::vector<double> lines_of(const Matrix& x, const void* data, int number, bool are_columns, bool tf32) {
  std::vector<double> lines(static_cast<std::size_t>(x.rows * x.columns));
  for (std::int64_t j = 0; j < x.columns; ++j) {
    for (std::int64_t i = 0; i < x.rows; ++i) {
      const double value = load(x.element(), data, number * x.step + j * x.pitch + i);
      lines[are_columns ? j * x.rows + i : i * x.columns + j] = tf32 ? to_tf32(value) : value;
    }
  }
  return lines;
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? "an invalid value was passed" : "the call failed";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, cublasLtContext{}); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t precision,
                                        cudaDataType_t scale_type) {
  return create(operation, Operation{precision, scale_type});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy<Operation>(operation); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  auto& to = own<Operation>(operation);
  switch (name) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(to.transposes[0], value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return assign(to.transposes[1], value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(to.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(to.bias, value, bytes);
    default: stop("the stand-in lacks this attribute", "cublasLtMatmulDescSetAttribute");
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t pitch) {
  return create(layout, Matrix{type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns), pitch});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy<Matrix>(layout); }

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  switch (name) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return assign(own<Matrix>(layout).count, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return assign(own<Matrix>(layout).step, value, bytes);
    default: stop("the stand-in lacks this attribute", "cublasLtMatrixLayoutSetAttribute");
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name, const void* value,
                                                    size_t bytes) {
  auto& to = own<Preference>(preference);
  switch (name) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(to.workspace, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return assign(to.schemes, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return assign(to.alignments[0], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return assign(to.alignments[1], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return assign(to.alignments[2], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return assign(to.alignments[3], value, bytes);
    default: stop("the stand-in lacks this attribute", "cublasLtMatmulPreferenceSetAttribute");
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int room,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  *count = 0;
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (room < 1) return CUBLAS_STATUS_INVALID_VALUE;
  const auto& wanted = own<Preference>(preference);
  if (!is_aligned(own<Operation>(operation).bias, wanted.alignments[3])) {
    stop("the bias is less aligned than was promised for the result", "cublasLtMatmulAlgoGetHeuristic");
  }
  const cublasStatus_t status =
      check(own<Operation>(operation), {own<Matrix>(a), own<Matrix>(b), own<Matrix>(c), own<Matrix>(d)});
  if (status != CUBLAS_STATUS_SUCCESS || libraries_decline) return status;
  Algorithm algorithm{
      {}, wanted.workspace >= 1024 ? 1024U : 0U, wanted.schemes != CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE};
  std::memcpy(algorithm.alignments, wanted.alignments, sizeof wanted.alignments);
  results[0] = {{}, algorithm.workspace, CUBLAS_STATUS_SUCCESS, 1, {}};
  std::memcpy(&results[0].algo, &algorithm, sizeof algorithm);
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t described, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a_layout, const void* b_data,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c_data,
                              cublasLtMatrixLayout_t c_layout, void* d_data, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* chosen, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  const Operation operation = own<Operation>(described);
  const Matrix a = own<Matrix>(a_layout), b = own<Matrix>(b_layout), c = own<Matrix>(c_layout),
               d = own<Matrix>(d_layout);
  if (const cublasStatus_t status = check(operation, {a, b, c, d}); status != CUBLAS_STATUS_SUCCESS) return status;
  Algorithm algorithm;
  std::memcpy(&algorithm, chosen, sizeof algorithm);
  if (workspace_bytes < algorithm.workspace || !is_aligned(workspace, 256)) return CUBLAS_STATUS_INVALID_VALUE;
  const void* const pointers[] = {a_data, b_data, c_data, d_data, operation.bias, workspace};
  for (const void* pointer : pointers) require_device_memory(pointer, "cublasLtMatmul");
  for (int i = 0; i < 4; ++i) {
    if (!is_aligned(pointers[i], algorithm.alignments[i])) stop("less aligned than was promised", "cublasLtMatmul");
  }

  const Element scale_type = operation.scale_type == CUDA_R_64F ? Element::float64 : Element::float32;
  const auto work = [=, product_factor = load(scale_type, alpha, 0), old_factor = load(scale_type, beta, 0)] {
    if (algorithm.workspace != 0) std::memset(workspace, 0xFF, algorithm.workspace);
    const bool tf32 = operation.precision == CUBLAS_COMPUTE_32F_FAST_TF32;
    const std::int64_t depth = a.rows * a.columns / d.rows;
    for (int number = 0; number < d.count; ++number) {
      const std::vector<double> left = lines_of(a, a_data, number, operation.transposes[0] != CUBLAS_OP_N, tf32);
      const std::vector<double> right = lines_of(b, b_data, number, operation.transposes[1] == CUBLAS_OP_N, tf32);
      for (std::int64_t j = 0; j < d.columns; ++j) {
        for (std::int64_t i = 0; i < d.rows; ++i) {
          double sum = 0;
          for (std::int64_t at = 0; at < depth; ++at) {
            sum += left[i * depth + at] * right[j * depth + at];
            if (algorithm.rounds_partial_sums && at % 256 == 255) {
              alignas(double) std::byte partial[sizeof(double)];
              store(d.element(), partial, 0, sum);
              sum = load(d.element(), partial, 0);
            }
          }
          sum *= product_factor;
          if (old_factor != 0) sum += old_factor * load(c.element(), c_data, number * c.step + j * c.pitch + i);
          if (operation.bias != nullptr) sum += load(d.element(), operation.bias, i);
          store(d.element(), d_data, number * d.step + j * d.pitch + i, sum);
        }
      }
    }
  };
  return enqueue(stream, work) == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
