// Working along the rows of a matrix in parallel.
//
// A row is cut into segments, and each segment goes to a team: 1 to 32 neighbouring threads of a
// warp, which talk by shuffles. So a few long rows fill the card, and so do many short ones.
#pragma once
#include "arrays.cuh"
#include "elementary.cuh"

struct Layout {
  i64 rows, classes;
  i64 lanes;     // threads in a team, a power of two
  i64 span;      // classes in a segment, a multiple of `lanes`
  i64 segments;  // in a row
};

struct Team {
  int lanes, lane;

  template <class T, class Combine>
  INLINE T reduce(T x, Combine combine) const {
    for (int d = lanes / 2; d > 0; d /= 2) x = combine(x, __shfl_xor_sync(0xFFFFFFFF, x, d, lanes));
    return x;
  }

  template <class T>
  INLINE T sum(T x) const { return reduce(x, [](T a, T b) { return a + b; }); }

  // Each lane gets `carry` plus the sum up to its own x. `carry` grows by the sum of all.
  INLINE u64 running_sum(u64 x, u64& carry) const {
    for (int d = 1; d < lanes; d *= 2) {
      u64 earlier = __shfl_up_sync(0xFFFFFFFF, x, d, lanes);
      if (lane >= d) x += earlier;
    }
    x += carry;
    carry = lanes == 1 ? x : __shfl_sync(0xFFFFFFFF, x, lanes - 1, lanes);
    return x;
  }
};

// Calls body(team, job, inside) on every lane. Teams past the last job must still shuffle.
template <class Body>
INLINE void for_each_team(i64 jobs, int lanes, Body body) {
  int shift = __popc(lanes - 1);
  for_each_in_step(jobs * lanes, [&](i64 thread, bool inside) {
    body(Team{lanes, int(thread & (lanes - 1))}, inside ? thread >> shift : 0, inside);
  });
}

// One row's weights, scaled so that the largest is just under 2^weight_bits.
template <class Real>
struct ScaledRow {
  const Real* values;
  Real maximum;
  bool logits;
  double first_factor, second_factor;  // a row of subnormals needs more than one double can hold

  INLINE ScaledRow(const Real* values, Real maximum, bool logits, int weight_bits)
      : values(values), maximum(maximum), logits(logits) {
    int shift = weight_bits - (logits ? 1 : exponent(widen(maximum)));
    first_factor = power_of_two<double>(shift >> 1);
    second_factor = power_of_two<double>(shift - (shift >> 1));
  }

  INLINE double scale(double weight) const { return weight * first_factor * second_factor; }

  INLINE double operator[](i64 k) const {
    return scale(widen(logits ? exponential(values[k] - maximum) : values[k]));
  }

  // frexp's exponent, for a positive x.
  static INLINE int exponent(double x) {
    i64 bits = reinterpret<i64>(x);
    return bits >> 52 ? int(bits >> 52) - 1022 : -1010 - __clzll(bits);
  }
};

// A batch of distributions. `form` is FORM_PROBS, FORM_WEIGHTS or FORM_LOGITS.
template <class Real>
struct Table {
  const Real* values;
  const Real* maxima;
  i64 form, weight_bits;
  Layout layout;

  INLINE ScaledRow<Real> row(i64 r) const {
    return {values + r * layout.classes, maxima[r], form == FORM_LOGITS, int(weight_bits)};
  }
};
