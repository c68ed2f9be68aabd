// The hash of graph/pair_hash.h, given `kHeads` and `kPrimes`.
extern "C" __global__ void hash_kernel(int* to, const int* ids, const int* previous, Count count,
                                       Count id_count, Count rows) {
  const Count at = thread_number();
  if (at >= count) return;
  const Count head = at % kHeads;
  const Count prime = kPrimes[head];
  const Count pair = ids[at] + id_count * previous[at];
  const bool known = within(ids[at], id_count) && within(previous[at], id_count);
  to[at] = known ? head * rows + (head + 1) * ((pair + 1) % prime) % prime % rows : -1;
}
