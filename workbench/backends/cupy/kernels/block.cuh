// Sums and minima over all the threads of a block.
//
// Each warp combines its 32 values by shuffles, and leaves the result in shared memory. After a
// barrier, every warp combines those results in the same way. Every thread of the block must make
// the same calls in the same order, or some would wait at the barrier for ever.
#pragma once
#include "rows.cuh"

// Gives every thread the combination of all threads' x[j], for each j. Combining anything with
// `neutral` must leave it as it was.
template <int N, class Combine>
INLINE void across_block(u64 (&x)[N], u64 neutral, Combine combine) {
  __shared__ u64 of_warp[N][32];
  Team warp{32, int(threadIdx.x % 32)};
#pragma unroll
  for (int j = 0; j < N; ++j) {
    x[j] = warp.reduce(x[j], combine);
    if (warp.lane == 0) of_warp[j][threadIdx.x / 32] = x[j];
  }
  __syncthreads();
#pragma unroll
  for (int j = 0; j < N; ++j) {
    x[j] = warp.reduce(warp.lane < blockDim.x / 32 ? of_warp[j][warp.lane] : neutral, combine);
  }
  __syncthreads();  // The next call must not write before all have read.
}

template <int N>
INLINE void block_sums(u64 (&x)[N]) { across_block(x, 0, [](u64 a, u64 b) { return a + b; }); }

template <int N>
INLINE void block_minima(u64 (&x)[N]) {
  across_block(x, ~0ULL, [](u64 a, u64 b) { return smaller(a, b); });
}

// Returns the sum of x over the threads before this one, and sets `whole` to the sum over all.
INLINE u64 block_sum_before(u64 x, u64& whole) {
  __shared__ u64 of_warp[32];
  Team warp{32, int(threadIdx.x % 32)};
  u64 in_warp = 0;
  u64 before = warp.running_sum(x, in_warp) - x;
  if (warp.lane == 0) of_warp[threadIdx.x / 32] = in_warp;
  __syncthreads();
  u64 of_lane = warp.lane < blockDim.x / 32 ? of_warp[warp.lane] : 0;
  __syncthreads();
  whole = 0;
  u64 before_each_warp = warp.running_sum(of_lane, whole) - of_lane;
  return before + __shfl_sync(0xFFFFFFFF, before_each_warp, threadIdx.x / 32);
}
