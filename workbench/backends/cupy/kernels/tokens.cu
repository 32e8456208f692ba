// Tokens, as in numpy/tokens.py: one launch, with a block for each row and no memory of its own.
//
// A threshold is found by reading the row again and again, from the cache. Each pass sums the mass
// above several pivots, in registers, and keeps the gap between two of them.
#include "block.cuh"
#include "philox.cuh"

struct Filters {
  double sharpness, top_k, top_p, least_offset;
};

constexpr int GAPS = 8;

// A float's bits as an unsigned integer that orders as the float does. NaN lies beyond infinity.
template <class Stored>
struct Order {
  static constexpr u64 sign = 1ULL << (8 * sizeof(Stored) - 1), all = sign | (sign - 1);

  static INLINE u64 key(Stored x) {
    u64 bits;
    if constexpr (sizeof(Stored) == 2) bits = reinterpret<u16>(x);
    else if constexpr (sizeof(Stored) == 4) bits = reinterpret<u32>(x);
    else bits = reinterpret<u64>(x);
    return bits ^ (bits & sign ? all : sign);
  }

  static INLINE Stored value(u64 key) {
    u64 bits = key ^ (key & sign ? sign : all);
    if constexpr (sizeof(Stored) == 2) return reinterpret<Stored>(u16(bits));
    else if constexpr (sizeof(Stored) == 4) return reinterpret<Stored>(u32(bits));
    else return reinterpret<Stored>(bits);
  }
};

template <class Stored>
struct LogitRow {
  using Real = Working<Stored>;
  const char* start;
  i64 stride, classes;
  double unit;
  u64 lowest_key, highest_key;
  Real maximum, sharpness;
  double cut;  // the least logit that is kept

  INLINE Stored operator[](i64 k) const { return *reinterpret_cast<const Stored*>(start + k * stride); }
  INLINE Real exponent(Stored x) const { return (working(x) - maximum) * sharpness; }
  INLINE double weight(Stored x) const {
    return widen(working(x)) >= cut ? widen(exponential(exponent(x))) * unit : 0;
  }

  template <class Body>
  INLINE void for_own(Body body) const {
#pragma unroll 4
    for (i64 k = threadIdx.x; k < classes; k += blockDim.x) body(k, (*this)[k]);
  }

  // Returns whether the maximum is finite, and no logit is NaN.
  INLINE bool find_extremes() {
    u64 ends[2] = {~0ULL, ~0ULL};
    for_own([&](i64, Stored x) {
      u64 key = Order<Stored>::key(x);
      ends[0] = smaller(ends[0], key), ends[1] = smaller(ends[1], ~key);
    });
    block_minima(ends);
    lowest_key = ends[0], highest_key = ~ends[1];
    maximum = working(Order<Stored>::value(highest_key));
    cut = widen(working(Order<Stored>::value(lowest_key)));
    return cut == cut && fabs(widen(maximum)) <= LARGEST_DOUBLE;
  }

  // Raises the cut to the largest logit at and above which the mass reaches `needed`.
  template <class Mass>
  INLINE void cut_holding(u64 needed, Mass mass) {
    u64 low = lowest_key, high = highest_key;
    while (low < high) {
      u64 gap = (high - low) / GAPS + 1, above[GAPS - 1] = {};
      for_own([&](i64, Stored x) {
        u64 key = Order<Stored>::key(x);
        if (key < low || key > high) return;
        u64 own = mass(x);
#pragma unroll
        for (int j = 0; j < GAPS - 1; ++j) above[j] += high - key < (j + 1) * gap ? own : 0;
      });
      block_sums(above);
      u64 passed = 0, gaps_passed = 0;
#pragma unroll
      for (int j = 0; j < GAPS - 1; ++j) {
        if (above[j] < needed) passed = above[j], gaps_passed = j + 1;
      }
      needed -= passed, high -= gaps_passed * gap;
      low = high - smaller(high - low, gap - 1);
    }
    double found = widen(working(Order<Stored>::value(low)));
    if (found > cut) cut = found;
  }

  INLINE void filter(Filters filters) {
    sharpness = nearest<Real>(filters.sharpness);
    if (filters.top_k > 0) cut_holding(u64(filters.top_k), [](Stored) { return 1ULL; });
    if (filters.top_p < 1) {
      u64 total[1] = {};
      for_own([&](i64, Stored x) { total[0] += u64(weight(x)); });
      block_sums(total);
      u64 needed = u64(filters.top_p * double(total[0]));
      cut_holding(needed ? needed : 1, [&](Stored x) { return u64(weight(x)); });
    }
    double least = widen(maximum) + filters.least_offset;
    if (least > cut) cut = least;
  }

  INLINE i64 first_largest() const {
    u64 first[1] = {~0ULL};
    for_own([&](i64 k, Stored x) {
      if (!(working(x) < maximum)) first[0] = smaller(first[0], u64(k));
    });
    block_minima(first);
    return first[0];
  }

  // The first token whose running mass exceeds the target. Each warp takes a stretch of the row,
  // and the one that holds the target walks it.
  INLINE i64 choose(u64 target) const {
    Team warp{32, int(threadIdx.x % 32)};
    i64 span = (classes + blockDim.x - 1) / blockDim.x * 32, first = threadIdx.x / 32 * span;
    auto mass = [&](i64 k) { return k < classes ? u64(weight((*this)[k])) : 0; };
    u64 own = 0, drawn[1] = {~0ULL};
#pragma unroll 4
    for (i64 k = first + warp.lane; k < first + span; k += 32) own += mass(k);
    u64 passed = __shfl_sync(0xFFFFFFFF, block_sum_before(own), 0), end = passed + warp.sum(own);
    for (i64 k = first + warp.lane; passed <= target && target < end; k += 32) {
      if (warp.running_sum(mass(k), passed) > target) drawn[0] = k;
    }
    block_minima(drawn);
    return drawn[0];
  }
};

// `status` is raised for a bad row. `by_row` is null when only `probs` is wanted, and `probs` when
// it is not. `log_prob` is a scalar when none is wanted.
template <class Stored>
KERNEL tokens(Stream stream, const u64* by_row, Operand row_starts, i64 stride, i64 rows,
              i64 classes, const Filters* filters, i64 weight_bits, int* out, Operand log_prob,
              double* probs, u32* status) {
  using Real = Working<Stored>;
  double unit = power_of_two<double>(weight_bits - 1);
  for (i64 r = blockIdx.x; r < rows; r += gridDim.x) {
    LogitRow<Stored> row{row_starts.data + offset(row_starts, r), stride, classes, unit};
    if (!row.find_extremes()) {
      if (threadIdx.x == 0) atomicOr(status, 1u);
      continue;
    }
    i64 token = 0;
    double logarithm_of_chance = 0;
    if (filters[r].sharpness == 0) {
      token = row.first_largest();
      if (probs) row.for_own([&](i64 k, Stored) { probs[r * classes + k] = k == token; });
    } else {
      row.filter(filters[r]);
      u64 sums[2] = {};  // of the whole parts, and of the fractions
      row.for_own([&](i64, Stored x) {
        double weight = row.weight(x);
        sums[0] += u64(weight), sums[1] += u64((weight - floor(weight)) * (2 * unit));
      });
      block_sums(sums);
      double total = double(sums[0]) + double(sums[1]) / (2 * unit);
      if (probs) {
        row.for_own([&](i64 k, Stored x) {
          bool in_reach = BY_PRECISION(EXP_FLOOR) < row.exponent(x);
          probs[r * classes + k] = in_reach ? row.weight(x) / total : 0;
        });
      } else {
        stream.seed = by_row[2 * r], stream.call = by_row[2 * r + 1];
        token = row.choose(__umul64hi(Words<4>(stream, 0).long_word(0), sums[0]));
        double below = widen(working(row[token])) - widen(row.maximum);
        logarithm_of_chance = below * filters[r].sharpness - logarithm(total / unit);
      }
    }
    if (threadIdx.x == 0 && out) out[r] = token;
    if (threadIdx.x == 0 && log_prob.data) store(log_prob, r, logarithm_of_chance);
  }
}
