// Dropout, as in numpy/dropout.py.
//
// The arithmetic is slight, so the time goes on memory. The fused kernel reads x once and writes the
// result once, and its random words never leave the registers. Each thread takes a *group* of
// elements that are neighbours in C order, since those share a Philox block.
#include "arrays.cuh"
#include "parts.cuh"

// In a Plain kernel, which is for contiguous arrays, a group is whole Philox blocks and at least 16
// bytes. In any other it is 8 elements, so that no two threads share a byte of the mask.
template <class T, bool Plain>
constexpr int GROUP = Plain && sizeof(T) > 2 ? 4 : 8;

// Which thread takes which group, if the array's memory is not in C order. operands.py packs it.
//
// A card is fast only when neighbouring threads touch neighbouring memory. Think of the array as
// having shape (any, across, along), where the middle axis is the one that is contiguous in memory:
// the channels of a channels-last image, or the rows of a transposed matrix. Call each run of
// `along` elements a line. Neighbouring threads then take the same place on neighbouring lines.
struct Deal {
  i64 across, along;
  i64 threads;

  // A group belongs to the line that it starts on. Returns -1 for a thread that is left without one.
  INLINE i64 group_of(u64 thread) const {
    if (across == 1) return thread;
    u64 places = (along + 7) / 8, turn = thread / across;
    i64 line = turn / places * across + thread % across;
    i64 group = (line * along + 7) / 8 + turn % places;
    return group * 8 < (line + 1) * along ? group : -1;
  }
};

// Calls body(group, whether there is one) on every thread, so that the body may shuffle.
template <int N, bool Plain, class Body>
INLINE void for_each_group(const Deal& deal, i64 count, Body body) {
  for_each_in_step(Plain ? (count + N - 1) / N : deal.threads, [&](i64 thread, bool inside) {
    i64 group = Plain ? thread : deal.group_of(thread);
    body(group, inside && (Plain || group >= 0));
  });
}

// Bit j of the result says whether element j of the group is kept. Bits past `count` are 0.
template <int N, bool Plain>
INLINE u32 decide(const Stream& stream, const Part& part, i64 threshold, i64 group, i64 count) {
  GroupWords<u32, N, Plain> words(stream, part, group, count);
  u32 kept = 0;
#pragma unroll
  for (int j = 0; j < N; ++j) kept |= u32(words.word[j] >= u32(threshold)) << j;
  if (threshold >> 32) kept = 0;  // The rate is 1.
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

// `mask` is null if the caller does not want it.
template <class T, bool Plain>
KERNEL dropout(Stream stream, Part part, i64 threshold, u8* mask, double divisor, double factor,
               Deal deal, Operand x, Operand out, i64 count) {
  constexpr int N = GROUP<T, Plain>;
  for_each_group<N, Plain>(deal, count, [&](i64 group, bool inside) {
    u32 kept = 0;
    if (inside) {
      Group<T, N> values;
      values.template read<Plain>(x, group, count);  // The load is in flight while Philox runs.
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
KERNEL apply_mask(const u8* mask, Operand noise, double divisor, double factor, Deal deal,
                  Operand x, Operand out, i64 count) {
  constexpr int N = GROUP<T, Plain>;
  for_each_group<N, Plain>(deal, count, [&](i64 group, bool inside) {
    if (!inside) return;
    Group<T, N> values;
    values.template read<Plain>(x, group, count);
    u32 kept = 0;
    if (noise.dims == 1 && noise.strides[0] == 1) {
      kept = mask[group * N / 8] >> (group * N % 8);
    } else {
      for_offsets<N>(noise, group * N, count, [&](int j, i64 bit) {
        kept |= (mask[bit >> 3] >> (bit & 7) & 1) << j;
      });
    }
    keep_or_drop(values, kept, divisor, factor);
    values.template write<Plain>(out, group, count);
  });
}

template <class T, bool Plain>
KERNEL multiply(double factor, Deal deal, Operand x, Operand out, i64 count) {
  constexpr int N = GROUP<T, Plain>;
  for_each_group<N, Plain>(deal, count, [&](i64 group, bool inside) {
    if (!inside) return;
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
