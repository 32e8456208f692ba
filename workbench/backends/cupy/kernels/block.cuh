// All the threads of a block working on one row. Each must make the same calls, in the same order.
#pragma once
#include "rows.cuh"

// Every thread gets the combination of all threads' x[j], for each j.
template <int N, class Combine>
INLINE void across_block(u64 (&x)[N], Combine combine) {
  __shared__ u64 of_warp[32][N];
  Team warp{32, int(threadIdx.x % 32)};
#pragma unroll
  for (int j = 0; j < N; ++j) {
    x[j] = warp.reduce(x[j], combine);
    if (warp.lane == 0) of_warp[threadIdx.x / 32][j] = x[j];
  }
  __syncthreads();
#pragma unroll
  for (int j = 0; j < N; ++j) {
    x[j] = of_warp[0][j];
    for (int w = 1; w < blockDim.x / 32; ++w) x[j] = combine(x[j], of_warp[w][j]);
  }
  __syncthreads();  // before the next call writes
}

template <int N>
INLINE void block_sums(u64 (&x)[N]) { across_block(x, [](u64 a, u64 b) { return a + b; }); }

template <int N>
INLINE void block_minima(u64 (&x)[N]) { across_block(x, [](u64 a, u64 b) { return smaller(a, b); }); }

// The sum of x over the threads before this one.
INLINE u64 block_sum_before(u64 x) {
  __shared__ u64 of_warp[32];
  Team warp{32, int(threadIdx.x % 32)};
  u64 total = 0, before = warp.running_sum(x, total) - x;
  if (warp.lane == 0) of_warp[threadIdx.x / 32] = total;
  __syncthreads();
  for (int w = 0; w < threadIdx.x / 32; ++w) before += of_warp[w];
  __syncthreads();
  return before;
}
