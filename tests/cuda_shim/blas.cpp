// cuBLASLt's strided batch of products, in its column-major terms.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "shim.h"

struct cublasLtContext {};

namespace shim {
namespace {

constexpr size_t kWorkspaceBytes = 512;

struct Layout {
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;

  [[nodiscard]] size_t item_bytes() const { return type == CUDA_R_32F ? 4 : 2; }
};

struct Operation {
  std::array<int32_t, 2> transposes{};
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  char* bias = nullptr;
};

// It is also what the heuristic hands back as the algorithm.
struct Preference {
  uint64_t workspace = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
};

template <typename Own, typename Handle>
Own& as(Handle handle) {
  return *reinterpret_cast<Own*>(handle);
}

template <typename Field>
cublasStatus_t set(Field& field, const void* value, size_t bytes) {
  if (bytes != sizeof(Field)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

struct Matrix {
  Layout layout;
  bool transposed;
  char* data;

  [[nodiscard]] int64_t rows() const { return transposed ? layout.columns : layout.rows; }
  [[nodiscard]] int64_t columns() const { return transposed ? layout.rows : layout.columns; }
  [[nodiscard]] char* at(int64_t item, int64_t row, int64_t column) const {
    if (transposed) std::swap(row, column);
    return data +
           (item * layout.batch_stride + column * layout.leading + row) * layout.item_bytes();
  }
  [[nodiscard]] float read(int64_t item, int64_t row, int64_t column) const {
    const char* const place = at(item, row, column);
    if (layout.type == CUDA_R_32F) return *reinterpret_cast<const float*>(place);
    return std::bit_cast<float>(uint32_t{*reinterpret_cast<const uint16_t*>(place)} << 16U);
  }
  void write(int64_t item, int64_t row, int64_t column, float value) const {
    const auto bits = std::bit_cast<uint32_t>(value);
    if (layout.type == CUDA_R_32F) {
      *reinterpret_cast<float*>(at(item, row, column)) = value;
    } else {
      *reinterpret_cast<uint16_t*>(at(item, row, column)) =
          (bits + 0x7FFF + (bits >> 16U & 1U)) >> 16U;
    }
  }

  void check(uint32_t alignment) const {
    require(layout.leading >= layout.rows, "a leading dimension is at least the rows");
    const char* const last = at(layout.batch - 1, rows() - 1, columns() - 1);
    require(on_device(data, last - data + layout.item_bytes()), "a matrix lies in one allocation");
    for (int64_t item = 0; item < layout.batch; ++item) {
      require(reinterpret_cast<uintptr_t>(at(item, 0, 0)) % alignment == 0,
              "a matrix has the alignment that the heuristic was promised");
    }
  }
};

void multiply(const Matrix& a, const Matrix& b, const Matrix& c, const Matrix& bias, float alpha,
              float beta) {
  const int64_t m = c.rows();
  std::vector<float> left(m * a.columns());
  std::vector<float> sums(m);
  for (int64_t item = 0; item < c.layout.batch; ++item) {
    for (int64_t i = 0; i < std::ssize(left); ++i) left[i] = a.read(item, i % m, i / m);
    for (int64_t column = 0; column < c.columns(); ++column) {
      std::ranges::fill(sums, 0.0F);
      for (int64_t k = 0; k < a.columns(); ++k) {
        const float right = b.read(item, k, column);
        for (int64_t row = 0; row < m; ++row) sums[row] += left[k * m + row] * right;
      }
      for (int64_t row = 0; row < m; ++row) {
        c.write(item, row, column,
                alpha * sums[row] + (bias.data == nullptr ? 0 : bias.read(0, row, 0)) +
                    (beta == 0 ? 0 : beta * c.read(item, row, column)));
      }
    }
  }
}

}  // namespace
}  // namespace shim

using shim::as;
using shim::Layout;
using shim::Operation;
using shim::Preference;
using shim::require;

size_t cublasLtGetVersion() { return 0; }
const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "the shim refused"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* lightHandle) {
  static cublasLtContext context;
  *lightHandle = &context;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t /*lightHandle*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
  *matLayout = reinterpret_cast<cublasLtMatrixLayout_t>(
      new Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), ld});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void* buf, size_t sizeInBytes) {
  if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return shim::set(as<Layout>(matLayout).batch, buf, sizeInBytes);
  if (attr != CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) return CUBLAS_STATUS_INVALID_VALUE;
  return shim::set(as<Layout>(matLayout).batch_stride, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
  delete &as<Layout>(matLayout);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
  require(computeType == CUBLAS_COMPUTE_32F && scaleType == CUDA_R_32F, "sums are in float32");
  *matmulDesc = reinterpret_cast<cublasLtMatmulDesc_t>(new Operation);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void* buf,
                                              size_t sizeInBytes) {
  auto& own = as<Operation>(matmulDesc);
  if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE) return shim::set(own.epilogue, buf, sizeInBytes);
  if (attr == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return shim::set(own.bias, buf, sizeInBytes);
  return shim::set(own.transposes.at(attr - CUBLASLT_MATMUL_DESC_TRANSA), buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
  delete &as<Operation>(matmulDesc);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* pref) {
  *pref = reinterpret_cast<cublasLtMatmulPreference_t>(new Preference);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void* buf, size_t sizeInBytes) {
  auto& own = as<Preference>(pref);
  if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return shim::set(own.workspace, buf, sizeInBytes);
  if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return shim::set(own.reductions, buf, sizeInBytes);
  return shim::set(own.alignments.at(attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES), buf,
                   sizeInBytes);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
  delete &as<Preference>(pref);
  return CUBLAS_STATUS_SUCCESS;
}

// It finds nothing for bfloat16 at odd strides, so that the way round is tested too.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*lightHandle*/, cublasLtMatmulDesc_t /*operationDesc*/,
    cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t /*Bdesc*/,
    cublasLtMatrixLayout_t /*Cdesc*/, cublasLtMatrixLayout_t /*Ddesc*/,
    cublasLtMatmulPreference_t preference, int /*requestedAlgoCount*/,
    cublasLtMatmulHeuristicResult_t* heuristicResultsArray, int* returnAlgoCount) {
  *returnAlgoCount = 0;
  if (as<Layout>(Adesc).type == CUDA_R_16BF && as<Layout>(Adesc).leading % 2 == 1)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  *returnAlgoCount = 1;
  *heuristicResultsArray = {};
  heuristicResultsArray->workspaceSize = shim::kWorkspaceBytes;
  std::memcpy(&heuristicResultsArray->algo, preference, sizeof(Preference));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*lightHandle*/, cublasLtMatmulDesc_t computeDesc,
                              const void* alpha, const void* A, cublasLtMatrixLayout_t Adesc,
                              const void* B, cublasLtMatrixLayout_t Bdesc, const void* beta,
                              const void* C, cublasLtMatrixLayout_t Cdesc, void* D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
  const auto [transposes, epilogue, bias_data] = as<Operation>(computeDesc);
  const auto bytes = [](const void* data) { return static_cast<char*>(const_cast<void*>(data)); };
  const shim::Matrix a{as<Layout>(Adesc), transposes[0] == CUBLAS_OP_T, bytes(A)};
  const shim::Matrix b{as<Layout>(Bdesc), transposes[1] == CUBLAS_OP_T, bytes(B)};
  const shim::Matrix c{as<Layout>(Ddesc), false, bytes(D)};
  const shim::Matrix bias{{c.layout.type, c.rows(), 1, c.rows()}, false, bias_data};
  require((epilogue == CUBLASLT_EPILOGUE_BIAS) == (bias_data != nullptr),
          "a bias has its epilogue");
  if (bias_data != nullptr) bias.check(16);
  require(C == D && Cdesc == Ddesc, "a product in place has one layout for C and D");
  require(a.rows() == c.rows() && b.columns() == c.columns() && a.columns() == b.rows() &&
              a.layout.batch == c.layout.batch && b.layout.batch == c.layout.batch,
          "the shapes of a product agree");
  require(a.layout.type == b.layout.type &&
              (c.layout.type == CUDA_R_32F || c.layout.type == a.layout.type),
          "A and B have one type, and C has that or float32");
  const auto& promised = as<const Preference>(algo);
  a.check(promised.alignments[0]);
  b.check(promised.alignments[1]);
  c.check(std::max(promised.alignments[2], promised.alignments[3]));
  require(workspaceSizeInBytes >= shim::kWorkspaceBytes &&
              shim::on_device(workspace, workspaceSizeInBytes) &&
              reinterpret_cast<uintptr_t>(workspace) % 256 == 0,
          "the workspace is as large as was asked, and aligned to 256 bytes");
  shim::enqueue(stream, [=, factor = *static_cast<const float*>(alpha),
                         kept = *static_cast<const float*>(beta)] {
    std::memset(workspace, 0xFF, workspaceSizeInBytes);
    shim::multiply(a, b, c, bias, factor, kept);
  });
  return CUBLAS_STATUS_SUCCESS;
}
