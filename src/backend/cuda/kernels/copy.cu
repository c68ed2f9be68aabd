// Copies a matrix from `From` to `To`, `kPack` elements to a thread. Whatever of `to` lies beyond
// `from` is zero, so it also pads and crops.
extern "C" __global__ void copy_kernel(To* __restrict__ to, Count rows, Count columns, Count stride,
                                       const From* __restrict__ from, Count from_rows,
                                       Count from_columns) {
  const Count at = thread_number() * kPack;
  if (at >= rows * columns) return;
  const Count row = rows == 1 ? 0 : at / columns;
  const Count column = at - row * columns;
  float values[kPack] = {};
  if (row < from_rows && column < from_columns) load(values, from + row * from_columns + column);
  store(to + row * stride + column, values);
}
