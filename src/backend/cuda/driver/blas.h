// Matrix products through cuBLASLt.
#pragma once

#include <cublasLt.h>

#include <map>
#include <optional>

#include "backend/cuda/driver/gpu.h"

namespace headway::cuda {

// In cuBLAS's terms: `rows` x `columns` as it is stored, with a column's elements adjacent.
struct BlasMatrix {
  bool rounded = false;  // bfloat16, or else float32
  bool transposed = false;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t column_stride = 0;
  int64_t batch_stride = 0;
  uint32_t alignment = 256;  // in bytes, of each matrix of the batch

  auto operator<=>(const BlasMatrix&) const = default;  // NOLINT(modernize-use-nullptr)
};

// c = a b, summed in float32, for each of `batch` triples.
struct BlasProduct {
  BlasMatrix a;
  BlasMatrix b;
  BlasMatrix c;
  int32_t batch = 1;
  bool biased = false;  // a vector of c's type is added to each of its columns

  auto operator<=>(const BlasProduct&) const = default;  // NOLINT(modernize-use-nullptr)
};

class Blas {
 public:
  struct Prepared {
    Owned<cublasLtMatmulDesc_t> operation;
    Owned<cublasLtMatrixLayout_t> a;
    Owned<cublasLtMatrixLayout_t> b;
    Owned<cublasLtMatrixLayout_t> c;
    cublasLtMatmulHeuristicResult_t choice;
  };

  explicit Blas(const Gpu& gpu);

  [[nodiscard]] std::string version() const;
  // Null if the library has no algorithm for it. The choice follows from the shapes alone, and
  // lasts as long as this object.
  const Prepared* prepare(const BlasProduct& product);
  // `pointers` are a, b, c, a workspace of the size that the choice asks for, and any bias.
  void multiply(const Prepared& product, std::span<const Pointer> pointers, bool accumulate) const;

 private:
  struct Api {
    Library library{"libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR), "CUDA's cuBLASLt"};
    HEADWAY_IMPORT(cublasLtGetVersion);
    HEADWAY_IMPORT(cublasLtGetStatusString);
    HEADWAY_IMPORT(cublasLtCreate);
    HEADWAY_IMPORT(cublasLtDestroy);
    HEADWAY_IMPORT(cublasLtMatrixLayoutCreate);
    HEADWAY_IMPORT(cublasLtMatrixLayoutSetAttribute);
    HEADWAY_IMPORT(cublasLtMatrixLayoutDestroy);
    HEADWAY_IMPORT(cublasLtMatmulDescCreate);
    HEADWAY_IMPORT(cublasLtMatmulDescSetAttribute);
    HEADWAY_IMPORT(cublasLtMatmulDescDestroy);
    HEADWAY_IMPORT(cublasLtMatmulPreferenceCreate);
    HEADWAY_IMPORT(cublasLtMatmulPreferenceSetAttribute);
    HEADWAY_IMPORT(cublasLtMatmulPreferenceDestroy);
    HEADWAY_IMPORT(cublasLtMatmulAlgoGetHeuristic);
    HEADWAY_IMPORT(cublasLtMatmul);
  };

  void check(cublasStatus_t status) const;
  [[nodiscard]] Owned<cublasLtMatrixLayout_t> layout_of(const BlasMatrix& matrix,
                                                        int32_t batch) const;
  [[nodiscard]] Owned<cublasLtMatmulPreference_t> preference_for(const BlasProduct& product) const;
  [[nodiscard]] std::optional<Prepared> choose(const BlasProduct& product) const;

  const Gpu& gpu_;
  Api api_{};
  Owned<cublasLtHandle_t> handle_;
  std::map<BlasProduct, std::optional<Prepared>> prepared_;
};

}  // namespace headway::cuda
