#include "backend/cuda/driver/blas.h"

#include "base/fail.h"

namespace headway::cuda {

Blas::Blas(const Gpu& gpu) : gpu_(gpu) {
  cublasLtHandle_t handle = nullptr;
  check(api_.cublasLtCreate(&handle));
  handle_ = gpu.own(handle, api_.cublasLtDestroy);
}

std::string Blas::version() const {
  const size_t number = api_.cublasLtGetVersion();
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

void Blas::check(cublasStatus_t status) const {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("cuBLASLt failed: {}", api_.cublasLtGetStatusString(status));
}

Owned<cublasLtMatrixLayout_t> Blas::layout_of(const BlasMatrix& matrix, int32_t batch) const {
  cublasLtMatrixLayout_t layout = nullptr;
  check(api_.cublasLtMatrixLayoutCreate(&layout, matrix.rounded ? CUDA_R_16BF : CUDA_R_32F,
                                        matrix.rows, matrix.columns, matrix.column_stride));
  Owned<cublasLtMatrixLayout_t> owned(layout, api_.cublasLtMatrixLayoutDestroy);
  check(api_.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                              sizeof(int32_t)));
  check(api_.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                              &matrix.batch_stride, sizeof(int64_t)));
  return owned;
}

Owned<cublasLtMatmulPreference_t> Blas::preference_for(const BlasProduct& product) const {
  cublasLtMatmulPreference_t preference = nullptr;
  check(api_.cublasLtMatmulPreferenceCreate(&preference));
  Owned<cublasLtMatmulPreference_t> owned(preference, api_.cublasLtMatmulPreferenceDestroy);
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, const auto& value) {
    check(api_.cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(value)));
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{32} << 20U);  // NVIDIA's advice for Hopper
  // A sum that is split must not pass through bfloat16.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, product.a.alignment);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, product.b.alignment);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, product.c.alignment);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, product.c.alignment);
  return owned;
}

std::optional<Blas::Prepared> Blas::choose(const BlasProduct& product) const {
  cublasLtMatmulDesc_t operation = nullptr;
  check(api_.cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  Prepared made{{operation, api_.cublasLtMatmulDescDestroy},
                layout_of(product.a, product.batch),
                layout_of(product.b, product.batch),
                layout_of(product.c, product.batch),
                {}};
  for (const auto& [attribute, matrix] : {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, product.a),
                                          std::pair(CUBLASLT_MATMUL_DESC_TRANSB, product.b)}) {
    const int32_t how = matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    check(api_.cublasLtMatmulDescSetAttribute(operation, attribute, &how, sizeof(how)));
  }
  if (product.biased) {
    const uint32_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    check(api_.cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue,
                                              sizeof(epilogue)));
  }
  int found = 0;
  const cublasStatus_t status = api_.cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), operation, made.a.get(), made.b.get(), made.c.get(), made.c.get(),
      preference_for(product).get(), 1, &made.choice, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return std::nullopt;
  check(status);
  if (found == 0 || made.choice.state != CUBLAS_STATUS_SUCCESS) return std::nullopt;
  return made;
}

const Blas::Prepared* Blas::prepare(const BlasProduct& product) {
  auto known = prepared_.find(product);
  if (known == prepared_.end()) known = prepared_.emplace(product, choose(product)).first;
  return known->second ? &*known->second : nullptr;
}

void Blas::multiply(const Prepared& product, std::span<const Pointer> pointers,
                    bool accumulate) const {
  const float one = 1;
  const float kept = accumulate ? 1 : 0;  // at 0, c is not read
  if (pointers[4] != nullptr) {
    check(api_.cublasLtMatmulDescSetAttribute(
        product.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        static_cast<const void*>(&pointers[4]), sizeof(Pointer)));
  }
  check(api_.cublasLtMatmul(handle_.get(), product.operation.get(), &one, pointers[0],
                            product.a.get(), pointers[1], product.b.get(), &kept, pointers[2],
                            product.c.get(), pointers[2], product.c.get(), &product.choice.algo,
                            pointers[3], product.choice.workspaceSize, gpu_.stream()));
}

}  // namespace headway::cuda
