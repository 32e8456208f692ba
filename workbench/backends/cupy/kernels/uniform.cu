// Uniform and Bernoulli values, as in numpy/uniform.py. A thread makes 16 bytes of output.
#include "arrays.cuh"
#include "parts.cuh"

INLINE double just_below(double x) {
  i64 bits = reinterpret<i64>(x == 0 ? -0.0 : x);
  return reinterpret<double>(bits < 0 ? bits + 1 : bits - 1);
}

INLINE double between(double u, double low, double high) {
  double step = u * (high - low), x = low + step, share = x - low;
  if ((low - (x - share)) + (step - share) < 0) x = just_below(x);
  return x < high ? x : just_below(high);
}

template <class T, bool Plain>
KERNEL uniform(Stream stream, Part part, Operand lows, Operand highs, Operand out, i64 count) {
  constexpr int N = 16 / sizeof(T);
  for_each((count + N - 1) / N, [&](i64 group) {
    GroupWords<typename WordFor<T>::Type, N, Plain> words(stream, part, group, count);
    Group<T, N> result;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      double low = parameter<Plain>(lows, group * N + j, count);
      double high = parameter<Plain>(highs, group * N + j, count);
      if (!Plain) low = widen(nearest<T>(low)), high = widen(nearest<T>(high));
      if constexpr (sizeof(T) == 8) {
        result.values[j] = between(unit_float64(words.word[j]), low, high);
      } else {
        result.values[j] = round_down<T>(low + widen(unit_float32(words.word[j])) * (high - low));
      }
    }
    result.template write<Plain>(out, group, count);
  });
}

// [0, 1) in float32 needs no float64, which most cards are slow at.
extern "C" KERNEL unit_uniform(Stream stream, Part part, Operand out, i64 count) {
  for_each((count + 3) / 4, [&](i64 block) {
    GroupWords<u32, 4, true> words(stream, part, block, count);
    Group<F32, 4> result;
#pragma unroll
    for (int j = 0; j < 4; ++j) result.values[j] = unit_float32(words.word[j]);
    result.write<true>(out, block, count);
  });
}

// Bernoulli trials that share one p. A uniform is its word's top 53 bits over 2^53, so u < p can be
// decided among integers.
extern "C" KERNEL same_coin(Stream stream, Operand p, Operand out, i64 count) {
  u64 limit = u64(ceil(p.scalar * 0x1p53));
  for_each((count + 15) / 16, [&](i64 group) {
    Words<32> words(stream, 8 * group);
    Group<u8, 16> result;
#pragma unroll
    for (int j = 0; j < 16; ++j) result.values[j] = words.long_word(j) >> 11 < limit;
    result.write<true>(out, group, count);
  });
}

extern "C" KERNEL bernoulli(Stream stream, Operand p, Operand out, i64 count) {
  for_each((count + 1) / 2, [&](i64 block) {
    Words<4> words(stream, block);
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      i64 i = 2 * block + j;
      if (i < count) at<u8>(out, i) = unit_float64(words.long_word(j)) < load(p, i);
    }
  });
}
