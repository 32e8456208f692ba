// Standard normals by Box-Muller, as in numpy/normal.py.
#pragma once
#include "elementary.cuh"
#include "parts.cuh"

INLINE Point<F32> normal_pair(u32 radius_word, u32 angle_word) {
  Parts<F32> u = split((F32(float(radius_word)) + 0.5f) * 0x1p-32f);
  if (u.e == 0) u.f = (F32(float(int(radius_word))) + 0.5f) * 0x1p-32f;
  F32 radius = square_root(-2.f * log_of_parts(u));

  F32 rest = F32(float(int((angle_word << 2) + 2))) * 0x1p-32f;
  return on_circle(radius, (angle_word + (1u << 29)) >> 30, rest);
}

INLINE Point<double> normal_pair(u64 radius_word, u64 angle_word) {
  double radius = square_root(-2 * logarithm(open_unit_float64(radius_word)));

  u64 shifted = angle_word + (1ULL << 61);
  return on_circle(radius, shifted >> 62, open_unit_float64(shifted << 2) - 0.5);
}

template <class Word>
INLINE auto normal_at(const Stream& stream, i64 index) {
  Pair<Word> pair(stream, index);
  auto z = normal_pair(pair.even, pair.odd);
  return index & 1 ? z.y : z.x;
}
