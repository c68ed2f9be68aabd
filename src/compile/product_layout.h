// The five product primitives in the one form that a matrix library takes: a strided batch.
#pragma once

#include "compile/plan.h"

namespace headway {

// Distances in elements.
struct MatrixStrides {
  int64_t row = 0;
  int64_t column = 0;
  int64_t batch = 0;
  int64_t head = 0;
};

// c [m, n] = a [m, k] b [k, n], for each batch and head. The columns of c are adjacent.
struct ProductLayout {
  int64_t batches = 1;
  int64_t heads = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixStrides a;
  MatrixStrides b;
  MatrixStrides c;
};

ProductLayout product_layout(const Instruction& instruction);

}  // namespace headway
