// Philox4x32-10, and its words as uniforms. Any thread can compute any block, in registers.
#pragma once
#include "constants.cuh"
#include "ieee.cuh"

struct Stream {
  u64 seed, call;
  u64 is_fixed;  // then every block is `fixed`, for tests
  u32 fixed[4];
};

// Blocks `first` onward, enough for Count words.
template <int Count>
struct Words {
  u32 word[Count];

  INLINE Words(const Stream& stream, u64 first) {
#pragma unroll
    for (int b = 0; b < Count / 4; ++b) {
      u32 c0 = first + b, c1 = (first + b) >> 32, c2 = stream.call, c3 = stream.call >> 32;
      u32 k0 = stream.seed, k1 = stream.seed >> 32;
#pragma unroll
      for (int round = 0; round < PHILOX_ROUNDS; ++round) {
        u64 left = u64(c0) * PHILOX_MULTIPLIERS_0, right = u64(c2) * PHILOX_MULTIPLIERS_1;
        c0 = u32(right >> 32) ^ c1 ^ k0, c1 = right, c2 = u32(left >> 32) ^ c3 ^ k1, c3 = left;
        k0 += PHILOX_KEY_STEPS_0, k1 += PHILOX_KEY_STEPS_1;
      }
      if (stream.is_fixed) {
        c0 = stream.fixed[0], c1 = stream.fixed[1], c2 = stream.fixed[2], c3 = stream.fixed[3];
      }
      word[4 * b] = c0, word[4 * b + 1] = c1, word[4 * b + 2] = c2, word[4 * b + 3] = c3;
    }
  }

  INLINE u64 long_word(int i) const { return word[2 * i] | u64(word[2 * i + 1]) << 32; }
};

// More words for every element of a call, as rejection needs. Number 0 is the call's own.
INLINE Stream substream(Stream stream, int number) {
  Stream unforced{stream.seed, stream.call};
  if (number) stream.seed = Words<4>(unforced, (1ULL << SUBSTREAM_BIT) + number).long_word(0);
  return stream;
}

INLINE F32 unit_float32(u32 word) { return F32(float(word >> 8)) * 0x1p-24f; }
INLINE double unit_float64(u64 word) { return double(word >> 11) * 0x1p-53; }
INLINE double open_unit_float64(u64 word) { return (double(word >> 12) + 0.5) * 0x1p-52; }
