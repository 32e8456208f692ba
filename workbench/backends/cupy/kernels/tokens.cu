// Drawing a language model's next token, as in numpy/tokens.py.
//
// Top-k and top-p each keep the tokens whose logit is at least some value, the *cut*. The reference
// sorts a row to find it. Here a block of threads takes a row, and finds the cut by radix selection:
//
// 1. Each logit has a *key*, an unsigned integer that orders as the logit does.
// 2. The range of keys that must hold the cut is divided into bins. One pass over the row adds each
//    token's *mass* to its bin. For top-k the mass is 1, and for top-p it is the token's weight.
// 3. Counting from the largest keys, one bin takes the running mass past what is needed. That bin
//    becomes the new range, and step 2 is repeated until the range is a single key.
//
// With 2,048 bins, a float32 key takes three passes, and after the first the row is in the cache.
// Masses are integers, so their sums are the same in whatever order the threads add them.
#include "block.cuh"
#include "parts.cuh"

struct Filters {
  double sharpness, top_k, top_p, least_offset;
};

struct RowSettings {
  u64 seed, call;
  Filters filters;
};

// A float's bits as an unsigned integer that orders as the float does. NaN lies beyond infinity.
template <class Stored>
struct Order {
  using Key = typename WordFor<Stored>::Type;
  static constexpr Key sign = Key(1) << (8 * sizeof(Stored) - 1), all = sign | (sign - 1);

  // Negative floats order backwards, so all their bits are flipped. The others get the top bit.
  static INLINE Key key(Stored x) {
    Key bits;
    if constexpr (sizeof(Stored) == 2) bits = reinterpret<u16>(x);
    else if constexpr (sizeof(Stored) == 4) bits = reinterpret<u32>(x);
    else bits = reinterpret<u64>(x);
    return bits ^ (bits & sign ? all : sign);
  }

  static INLINE Stored value(Key key) {
    Key bits = key ^ (key & sign ? sign : all);
    if constexpr (sizeof(Stored) == 2) return reinterpret<Stored>(u16(bits));
    else if constexpr (sizeof(Stored) == 4) return reinterpret<Stored>(u32(bits));
    else return reinterpret<Stored>(bits);
  }
};

// The mass in each bin, in the block's shared memory. Bin 0 holds the largest keys.
struct Histogram {
  static constexpr int BINS_PER_THREAD = 2;
  // A card adds 32 bits atomically in one step, but 64 only by retrying. So a sum has two halves.
  u32 low_half[BINS_PER_THREAD * MOST_THREADS], high_half[BINS_PER_THREAD * MOST_THREADS];

  static INLINE u32 bins() { return BINS_PER_THREAD * blockDim.x; }
  static INLINE u32 first_bin_of_thread() { return BINS_PER_THREAD * threadIdx.x; }

  INLINE void clear() {
    for (int j = 0; j < BINS_PER_THREAD; ++j) {
      low_half[first_bin_of_thread() + j] = 0;
      high_half[first_bin_of_thread() + j] = 0;
    }
    __syncthreads();
  }

  INLINE void add(u32 bin, u64 mass) {
    if (!mass) return;  // Masked tokens all share a bin, and would queue up there for nothing.
    u32 before = atomicAdd(low_half + bin, u32(mass));
    u32 carry = before + u32(mass) < before;
    u32 high = u32(mass >> 32) + carry;
    if (high) atomicAdd(high_half + bin, high);
  }

  INLINE u64 operator[](u32 bin) const { return u64(high_half[bin]) << 32 | low_half[bin]; }
};

// One row of logits. All the threads of a block hold the same copy, and call its methods together.
template <class Stored>
struct LogitRow {
  using Real = Working<Stored>;
  const char* start;
  i64 stride, classes;
  double unit;  // The largest logit has this weight.
  u64 lowest_key, highest_key;
  Real maximum, sharpness;
  Real cut;

  INLINE Stored operator[](i64 k) const { return *reinterpret_cast<const Stored*>(start + k * stride); }
  INLINE bool is_kept(Stored x) const { return !(working(x) < cut); }
  INLINE Real exponent(Stored x) const { return (working(x) - maximum) * sharpness; }
  INLINE double weight(Stored x) const { return is_kept(x) ? widen(exponential(exponent(x))) * unit : 0; }

  // Calls body(k, logit) for k = first, first + step and so on, below `stop`. The loads of a batch
  // come before any of its work, so that the thread waits for memory once in each batch.
  template <class Body>
  INLINE void for_tokens(i64 first, i64 stop, int step, Body body) const {
    constexpr int BATCH = 8;
    i64 k = first;
    for (; k + (BATCH - 1) * step < stop; k += BATCH * step) {
      Stored logits[BATCH];
#pragma unroll
      for (int j = 0; j < BATCH; ++j) logits[j] = (*this)[k + j * step];
#pragma unroll
      for (int j = 0; j < BATCH; ++j) body(k + j * step, logits[j]);
    }
#pragma unroll 1
    for (; k < stop; k += step) body(k, (*this)[k]);
  }

  // Makes one pass over the row, in which each thread takes its share of the tokens.
  template <class Body>
  INLINE void pass(Body body) const { for_tokens(threadIdx.x, classes, blockDim.x, body); }

  // Finds the least and the largest logit. Returns whether the largest is finite, and none is NaN.
  INLINE bool find_extremes() {
    using Key = typename Order<Stored>::Key;
    Key least = ~Key(0), largest = 0;
    pass([&](i64, Stored x) {
      Key key = Order<Stored>::key(x);
      least = smaller(least, key);
      largest = largest < key ? key : largest;
    });
    u64 ends[2] = {least, ~u64(largest)};  // Inverted, the largest key is a minimum too.
    block_minima(ends);
    lowest_key = ends[0];
    highest_key = ~ends[1];
    maximum = working(Order<Stored>::value(highest_key));
    cut = working(Order<Stored>::value(lowest_key));
    return widen(cut) == widen(cut) && fabs(widen(maximum)) <= LARGEST_DOUBLE;
  }

  // Raises the cut to the largest logit at and above which the mass reaches needed_of(whole mass).
  template <class Mass, class Needed>
  INLINE void raise_cut(Histogram& histogram, Mass mass, Needed needed_of) {
    using Key = typename Order<Stored>::Key;
    Key low = lowest_key, high = highest_key;
    u64 needed = 0;  // This much of the mass inside the range must still be passed.
    while (low < high) {
      int shift = 0;  // A bin holds 2^shift keys.
      while ((high - low) >> shift >= histogram.bins()) ++shift;
      histogram.clear();
      pass([&](i64, Stored x) {
        Key key = Order<Stored>::key(x);
        if (low <= key && key <= high) histogram.add((high - key) >> shift, mass(x));
      });
      __syncthreads();  // The bins are complete only when every warp has ended its pass.

      u32 bin = histogram.first_bin_of_thread();
      u64 in_bins = 0, whole;
      for (int j = 0; j < Histogram::BINS_PER_THREAD; ++j) in_bins += histogram[bin + j];
      u64 passed = block_sum_before(in_bins, whole);
      if (!needed) needed = needed_of(whole);  // The first range holds all the mass.

      // One thread has the bin that reaches what is needed. It tells the others, as a minimum.
      u64 found[2] = {~0ULL, ~0ULL};
      if (passed < needed && needed <= passed + in_bins) {
        while (passed + histogram[bin] < needed) passed += histogram[bin++];
        found[0] = bin;
        found[1] = passed;
      }
      block_minima(found);
      needed -= found[1];
      high -= Key(found[0]) << shift;
      low = high - smaller<Key>(high - low, (Key(1) << shift) - 1);
    }
    Real found = working(Order<Stored>::value(low));
    if (cut < found) cut = found;
  }

  INLINE void filter(Filters filters, Histogram& histogram) {
    sharpness = nearest<Real>(filters.sharpness);
    if (filters.top_k > 0) {
      raise_cut(histogram, [](Stored) { return 1ULL; }, [&](u64) { return u64(filters.top_k); });
    }
    if (filters.top_p < 1) {
      auto share_of = [&](u64 whole) {
        u64 share = u64(filters.top_p * double(whole));
        return share ? share : 1;
      };
      raise_cut(histogram, [&](Stored x) { return u64(weight(x)); }, share_of);
    }
    // Min-p's cut is a double. Rounded up, it keeps the same logits.
    Real least = -round_down<Real>(-(widen(maximum) + filters.least_offset));
    if (cut < least) cut = least;
  }

  INLINE i64 first_largest() const {
    u64 first[1] = {~0ULL};
    pass([&](i64 k, Stored x) {
      if (!(working(x) < maximum)) first[0] = smaller(first[0], u64(k));
    });
    block_minima(first);
    return first[0];
  }

  // A stretch of the row, and what one thread has summed of the weights in its warp's part of it.
  struct Stretch {
    i64 first, stop;
    u64 wholes, fractions;  // The fractions are in units of 1 / (2 * unit).
  };

  // Deals tokens `first` to `stop` out to the warps in order, and sums each warp's weights.
  INLINE Stretch weigh(i64 first, i64 stop, bool with_fractions) const {
    i64 span = (stop - first + blockDim.x - 1) / blockDim.x * 32;
    i64 begin = first + threadIdx.x / 32 * span;
    Stretch part{begin, smaller(begin + span, stop), 0, 0};
    for_tokens(part.first + threadIdx.x % 32, part.stop, 32, [&](i64, Stored x) {
      if (!is_kept(x)) return;
      double exact = weight(x);
      part.wholes += u64(exact);
      if (with_fractions) part.fractions += u64((exact - floor(exact)) * (2 * unit));
    });
    return part;
  }

  // Finds the first token whose running mass exceeds the target, given the whole row as weighed.
  // One warp's stretch holds the target. All the warps share that stretch out again, and then the
  // one that holds the target walks its short part.
  INLINE i64 choose(Stretch part, u64 target) const {
    Team warp{32, int(threadIdx.x % 32)};
    u64 passed, whole;
    auto holds_target = [&] {
      passed = __shfl_sync(0xFFFFFFFF, block_sum_before(part.wholes, whole), 0);
      u64 end = passed + warp.sum(part.wholes);
      return passed <= target && target < end;
    };
    u64 found[3] = {~0ULL, ~0ULL, ~0ULL};
    if (holds_target()) found[0] = part.first, found[1] = part.stop, found[2] = passed;
    block_minima(found);
    part = weigh(found[0], found[1], false);
    target -= found[2];

    u64 drawn[1] = {~0ULL};
    if (holds_target()) {
      for (i64 k = part.first + warp.lane; passed <= target; k += 32) {
        u64 mass = k < part.stop ? u64(weight((*this)[k])) : 0;
        if (warp.running_sum(mass, passed) > target) drawn[0] = k;
      }
    }
    block_minima(drawn);
    return drawn[0];
  }
};

// `status` is raised for a bad row. `out` and `probs` are null, and `log_prob` is a scalar, when
// they are not wanted.
template <class Stored>
WIDE_KERNEL tokens(Stream stream, const RowSettings* settings, Operand row_starts, i64 stride,
                   i64 rows, i64 classes, i64 weight_bits, int* out, Operand log_prob,
                   double* probs, u32* status) {
  using Real = Working<Stored>;
  __shared__ Histogram histogram;
  double unit = power_of_two<double>(weight_bits - 1);
  for (i64 r = blockIdx.x; r < rows; r += gridDim.x) {
    LogitRow<Stored> row{row_starts.data + offset(row_starts, r), stride, classes, unit};
    if (!row.find_extremes()) {
      if (threadIdx.x == 0) atomicOr(status, 1u);
      continue;
    }
    const Filters& filters = settings[r].filters;
    i64 token = 0;
    double logarithm_of_chance = 0;
    if (filters.sharpness == 0) {
      token = row.first_largest();
      if (probs) row.pass([&](i64 k, Stored) { probs[r * classes + k] = k == token; });
    } else {
      row.filter(filters, histogram);
      // A draw uses only the weights' whole parts. A probability needs their fractions too.
      auto part = row.weigh(0, classes, probs || log_prob.data);
      u64 sums[2] = {part.wholes, part.fractions};
      block_sums(sums);
      double total = double(sums[0]) + double(sums[1]) / (2 * unit);
      if (probs) {
        row.pass([&](i64 k, Stored x) {
          bool in_reach = BY_PRECISION(EXP_FLOOR) < row.exponent(x);
          probs[r * classes + k] = in_reach ? row.weight(x) / total : 0;
        });
      } else {
        stream.seed = settings[r].seed;
        stream.call = settings[r].call;
        token = row.choose(part, __umul64hi(Words<4>(stream, 0).long_word(0), sums[0]));
        double below = widen(working(row[token])) - widen(row.maximum);
        logarithm_of_chance = below * filters.sharpness - logarithm(total / unit);
      }
    }
    if (threadIdx.x == 0 && out) out[r] = token;
    if (threadIdx.x == 0 && log_prob.data) store(log_prob, r, logarithm_of_chance);
  }
}
