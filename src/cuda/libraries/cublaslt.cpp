// cuBLASLt's matrices lie by columns, and so it is given the transposed product, b^T x a^T. That also makes the bias
// run along its result's columns, the only way in which it adds one.
#include "cuda/libraries/cublaslt.hpp"

#include <cublasLt.h>

#include <memory>

#include "cuda/libraries/plan_cache.hpp"

namespace weft::detail::gpu { inline namespace WEFT_RELEASE {

namespace {

Outcome checked_blas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return {};
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? declined
                                               : Outcome{ErrorCode::device, call, cublasLtGetStatusString(status)};
}

#define WEFT_TRY_BLAS(call, ...) WEFT_TRY(checked_blas(call(__VA_ARGS__), #call))

struct Destroy {
  void operator()(cublasLtMatmulDesc_t raw) const { cublasLtMatmulDescDestroy(raw); }
  void operator()(cublasLtMatrixLayout_t raw) const { cublasLtMatrixLayoutDestroy(raw); }
  void operator()(cublasLtMatmulPreference_t raw) const { cublasLtMatmulPreferenceDestroy(raw); }
};

template <class Raw>
using Owned = std::unique_ptr<std::remove_pointer_t<Raw>, Destroy>;

struct BlasPlan {
  Owned<cublasLtMatmulDesc_t> operation;
  Owned<cublasLtMatrixLayout_t> a, b, c;
  cublasLtMatmulHeuristicResult_t choice{};
  int choices = 0;
};

// What holds for every line of every matrix. Nothing lies between 16 bytes, which tensor cores need, and the library's
// own assumption of 256, so that views at many offsets share few plans.
std::uint32_t alignment_class(const void* data, const BlasForm& form, cudaDataType type) {
  const Index bytes = type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
  const Index steps = (form.pitch | form.step) * bytes | 16;
  const Index least = smaller<Index>(alignment_of(data, 16), steps & -steps);
  return static_cast<std::uint32_t>(least == 16 && alignment_of(data, 256) == 256 ? 256 : least);
}

Outcome describe_matrix(Owned<cublasLtMatrixLayout_t>& owned, cudaDataType type, Index count, Index rows, Index columns,
                        const BlasForm& form) {
  cublasLtMatrixLayout_t raw = nullptr;
  WEFT_TRY_BLAS(cublasLtMatrixLayoutCreate, &raw, type, static_cast<std::uint64_t>(form.by_rows ? columns : rows),
                static_cast<std::uint64_t>(form.by_rows ? rows : columns), form.pitch);
  owned.reset(raw);
  if (count == 1) return {};
  const auto matrices = static_cast<std::int32_t>(count);
  const std::int64_t step = form.step;
  WEFT_TRY_BLAS(cublasLtMatrixLayoutSetAttribute, raw, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &matrices, sizeof matrices);
  WEFT_TRY_BLAS(cublasLtMatrixLayoutSetAttribute, raw, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &step, sizeof step);
  return {};
}

template <class Value>
Outcome set(const BlasPlan& plan, cublasLtMatmulDescAttributes_t name, const Value& value) {
  WEFT_TRY_BLAS(cublasLtMatmulDescSetAttribute, plan.operation.get(), name, &value, sizeof value);
  return {};
}

template <class Value>
Outcome set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name, const Value& value) {
  WEFT_TRY_BLAS(cublasLtMatmulPreferenceSetAttribute, preference, name, &value, sizeof value);
  return {};
}

// Like the GPU's stream, the handle lasts as long as the process.
class CublasLt {
 public:
  Outcome run(Context& context, const BlasProduct& job) {
    const std::uint32_t alignments[] = {alignment_class(job.a, job.a_form, job.type),
                                        alignment_class(job.b, job.b_form, job.type),
                                        alignment_class(job.c, job.c_form, job.result_type)};
    PlanKey key(job.type, job.result_type, job.count, job.m, job.n, job.k, context.tf32);
    key.add(alignments[0], alignments[1], alignments[2], job.bias == nullptr ? 0 : alignment_of(job.bias, 256));
    for (const BlasForm& form : {job.a_form, job.b_form, job.c_form}) key.add(form.by_rows, form.pitch, form.step);

    auto found = plans_.find(key.bytes());
    if (found == plans_.end()) {
      BlasPlan fresh;
      if (const Outcome made = make_plan(context, job, alignments, fresh); !is_declined(made)) WEFT_TRY(made);
      // Queued work does not refer to a plan, so forgetting one is safe at any time.
      if (plans_.size() >= context.attachment<LibraryLimits>().most_plans) plans_.clear();
      found = plans_.emplace(key.bytes(), std::move(fresh)).first;
    }
    const BlasPlan& plan = found->second;
    if (plan.choices == 0) return declined;

    if (job.bias != nullptr) WEFT_TRY(set(plan, CUBLASLT_MATMUL_DESC_BIAS_POINTER, job.bias));
    const Scratch workspace(context, plan.choice.workspaceSize);
    if (!workspace) return workspace.failure();
    const double wide[] = {job.scale, job.accumulates ? 1.0 : 0.0};
    const float narrow[] = {static_cast<float>(wide[0]), static_cast<float>(wide[1])};
    const auto factor = [&](int at) {
      return job.type == CUDA_R_64F ? static_cast<const void*>(wide + at) : narrow + at;
    };
    WEFT_TRY_BLAS(cublasLtMatmul, handle_, plan.operation.get(), factor(0), job.b, plan.b.get(), job.a, plan.a.get(),
                  factor(1), job.c, plan.c.get(), job.c, plan.c.get(), &plan.choice.algo, workspace.as<void>(),
                  plan.choice.workspaceSize, context.stream);
    return {};
  }

 private:
  Outcome make_plan(const Context& context, const BlasProduct& job, const std::uint32_t (&alignments)[3],
                    BlasPlan& plan) {
    if (handle_ == nullptr) WEFT_TRY_BLAS(cublasLtCreate, &handle_);
    const bool is_double = job.type == CUDA_R_64F;
    const cublasComputeType_t precision = is_double                                ? CUBLAS_COMPUTE_64F
                                          : job.type == CUDA_R_32F && context.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                                   : CUBLAS_COMPUTE_32F;
    cublasLtMatmulDesc_t operation = nullptr;
    WEFT_TRY_BLAS(cublasLtMatmulDescCreate, &operation, precision, is_double ? CUDA_R_64F : CUDA_R_32F);
    plan.operation.reset(operation);
    WEFT_TRY(set(plan, CUBLASLT_MATMUL_DESC_TRANSA, job.b_form.by_rows ? CUBLAS_OP_N : CUBLAS_OP_T));
    WEFT_TRY(set(plan, CUBLASLT_MATMUL_DESC_TRANSB, job.a_form.by_rows ? CUBLAS_OP_N : CUBLAS_OP_T));
    if (job.bias != nullptr) {
      WEFT_TRY(set(plan, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS));
      WEFT_TRY(set(plan, CUBLASLT_MATMUL_DESC_BIAS_POINTER, job.bias));
    }
    WEFT_TRY(describe_matrix(plan.a, job.type, job.count, job.m, job.k, job.a_form));
    WEFT_TRY(describe_matrix(plan.b, job.type, job.count, job.k, job.n, job.b_form));
    WEFT_TRY(describe_matrix(plan.c, job.result_type, job.count, job.m, job.n, job.c_form));

    cublasLtMatmulPreference_t preference = nullptr;
    WEFT_TRY_BLAS(cublasLtMatmulPreferenceCreate, &preference);
    const Owned<cublasLtMatmulPreference_t> owned(preference);
    const std::uint64_t workspace = context.architecture >= 90 ? 32 << 20 : 4 << 20;  // as NVIDIA recommends
    WEFT_TRY(set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace));
    WEFT_TRY(set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignments[1]));
    WEFT_TRY(set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignments[0]));
    WEFT_TRY(set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignments[2]));
    // A kernel may read the bias in vectors as wide as the result's, and no preference is for the bias alone.
    const auto with_bias = static_cast<std::uint32_t>(alignment_of(job.bias, static_cast<int>(alignments[2])));
    WEFT_TRY(set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, with_bias));
    // Every scheme joins the parts of a split sum in a fixed order, but the others round each to the result's type.
    if (job.result_type == CUDA_R_16F || job.result_type == CUDA_R_16BF) {
      const std::uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
      WEFT_TRY(set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes));
    }
    int choices = 0;
    WEFT_TRY_BLAS(cublasLtMatmulAlgoGetHeuristic, handle_, operation, plan.b.get(), plan.a.get(), plan.c.get(),
                  plan.c.get(), preference, 1, &plan.choice, &choices);
    plan.choices = plan.choice.state == CUBLAS_STATUS_SUCCESS ? choices : 0;
    return {};
  }

  cublasLtHandle_t handle_ = nullptr;
  PlanCache<BlasPlan> plans_;
};

}  // namespace

Outcome run_on_cublaslt(Context& context, const BlasProduct& job) {
  return counted(context, LibraryJob::product, context.attachment<CublasLt>().run(context, job));
}

}}  // namespace weft::detail::gpu::WEFT_RELEASE
