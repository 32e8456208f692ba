// Dropout, as in numpy/dropout.py. The fused kernel reads x once and writes the result once;
// its random words never leave the registers.
#include "arrays.cuh"
#include "parts.cuh"

// A thread takes whole Philox blocks and at least 16 bytes.
template <class T>
constexpr int GROUP = sizeof(T) == 2 ? 8 : 4;

// Bit j says whether element j of the group is kept. Bits past `count` are 0.
template <int N, bool Plain>
INLINE u32 decide(const Stream& stream, const Part& part, i64 threshold, i64 group, i64 count) {
  GroupWords<u32, N, Plain> words(stream, part, group, count);
  u32 kept = 0;
#pragma unroll
  for (int j = 0; j < N; ++j) kept |= u32(words.word[j] >= u32(threshold)) << j;
  if (threshold >> 32) kept = 0;  // rate 1
  return kept & ((1u << smaller<i64>(count - group * N, N)) - 1);
}

template <bool Divides, class T, int N>
INLINE void scale_kept(Group<T, N>& x, u32 kept, Working<T> by) {
#pragma unroll
  for (int j = 0; j < N; ++j) {
    T scaled = nearest<T>(Divides ? working(x.values[j]) / by : working(x.values[j]) * by);
    x.values[j] = kept >> j & 1 ? scaled : T();
  }
}

// A `factor` that is not 0 gives the same bits as the division, for every value of a 16-bit type.
template <class T, int N>
INLINE void keep_or_drop(Group<T, N>& x, u32 kept, double divisor, double factor) {
  if (sizeof(T) == 2 && factor != 0) scale_kept<false>(x, kept, nearest<Working<T>>(factor));
  else scale_kept<true>(x, kept, nearest<Working<T>>(divisor));
}

template <class T, bool Plain>
KERNEL dropout(Stream stream, Part part, i64 threshold, u8* mask, double divisor, double factor,
               Operand x, Operand out, i64 count) {
  constexpr int N = GROUP<T>;
  for_each_in_step((count + N - 1) / N, [&](i64 group, bool inside) {
    u32 kept = 0;
    if (inside) {
      Group<T, N> values;
      values.template read<Plain>(x, group, count);  // in flight while Philox runs
      kept = decide<N, Plain>(stream, part, threshold, group, count);
      keep_or_drop(values, kept, divisor, factor);
      values.template write<Plain>(out, group, count);
    }
    if (mask) {
      // Two threads with four decisions each share a byte, which the even one writes.
      if (N == 4) kept |= __shfl_xor_sync(0xFFFFFFFF, kept, 1) << 4;
      if (inside && group * N % 8 == 0) mask[group * N / 8] = kept;
    }
  });
}

// `noise` holds no data: its offsets count bits of the mask.
template <class T, bool Plain>
KERNEL apply_mask(const u8* mask, Operand noise, double divisor, double factor, Operand x,
                  Operand out, i64 count) {
  constexpr int N = GROUP<T>;
  for_each((count + N - 1) / N, [&](i64 group) {
    Group<T, N> values;
    values.template read<Plain>(x, group, count);
    u32 kept = 0;
    if (noise.dims == 1 && noise.strides[0] == 1) {
      kept = mask[group * N / 8] >> (group * N % 8);
    } else {
      for (int j = 0; j < N && group * N + j < count; ++j) {
        i64 bit = offset(noise, group * N + j);
        kept |= (mask[bit >> 3] >> (bit & 7) & 1) << j;
      }
    }
    keep_or_drop(values, kept, divisor, factor);
    values.template write<Plain>(out, group, count);
  });
}

template <class T, bool Plain>
KERNEL multiply(double factor, Operand x, Operand out, i64 count) {
  constexpr int N = GROUP<T>;
  for_each((count + N - 1) / N, [&](i64 group) {
    Group<T, N> values;
    values.template read<Plain>(x, group, count);
#pragma unroll
    for (T& value : values.values) value = nearest<T>(working(value) * nearest<Working<T>>(factor));
    values.template write<Plain>(out, group, count);
  });
}

extern "C" KERNEL draw_mask(Stream stream, Part part, i64 threshold, u8* mask, i64 count) {
  for_each((count + 7) / 8, [&](i64 byte) {
    mask[byte] = decide<8, false>(stream, part, threshold, byte, count);
  });
}
