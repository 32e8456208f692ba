// Draws without replacement, as in numpy/without_replacement.py. A merge sort orders each row's
// classes by their keys, and drops from each run what lies beyond the number of draws.
#include "elementary.cuh"
#include "parts.cuh"

struct Key {
  double sum, rest;
};

INLINE double logarithm_of_any(double weight) {
  constexpr int lift = 64;  // doublings that make any subnormal weight a normal float
  Parts<double> parts = split(weight < 1 ? weight * power_of_two<double>(lift) : weight);
  if (weight < 1) parts.e -= lift;
  return log_of_parts(parts);
}

// Each class starts as a run of its own in `order`, which holds places among all the keys.
extern "C" KERNEL gumbel_keys(Stream stream, Operand values, i64 logits, Key* keys, i64* order,
                              i64 count) {
  for_each(count, [&](i64 i) {
    double noise = -logarithm(-logarithm(open_unit_float64(word_at<u64>(stream, i))));
    double value = load(values, i), score = logits ? value : logarithm_of_any(value);
    double sum = score + noise, noise_part = sum - score;
    bool possible = logits ? value >= -LARGEST_DOUBLE : value > 0;
    keys[i] = possible ? Key{sum, (score - (sum - noise_part)) + (noise - noise_part)}
                       : Key{reinterpret<double>(0xFFFULL << 52), 0};
    order[i] = i;
  });
}

INLINE bool is_before(const Key* keys, i64 a, i64 b) {
  if (keys[a].sum != keys[b].sum) return keys[a].sum > keys[b].sum;
  return keys[a].rest != keys[b].rest ? keys[a].rest > keys[b].rest : a < b;
}

// Merges runs of `length` classes in pairs. An entry moves on by the number of entries that beat it
// in the other run, which a binary search counts. Only a run's first `draws` entries can still be
// drawn, so only those get a thread: `live` of them in each row.
extern "C" KERNEL merge_runs(const Key* keys, const i64* order, i64* merged, i64 length, i64 draws,
                             i64 classes, i64 live, i64 count) {
  i64 live_in_run = smaller(length, draws);
  for_each(count, [&](i64 thread) {
    i64 place = thread % live % live_in_run;
    i64 k = thread % live / live_in_run * length + place;
    if (k >= classes) return;
    i64 i = thread / live * classes + k;
    i64 other = (k - place) ^ length;  // The run that this one merges with starts here.
    i64 low = 0, high = smaller(live_in_run, classes - other);
    while (low < high) {
      i64 middle = (low + high) / 2;
      if (is_before(keys, order[i - k + other + middle], order[i])) low = middle + 1;
      else high = middle;
    }
    if (place + low < draws) merged[i - (k & (2 * length - 1)) + place + low] = order[i];
  });
}

extern "C" KERNEL first_of_rows(const i64* order, Operand out, i64 draws, i64 classes, i64 count) {
  for_each(count, [&](i64 i) { store(out, i, order[i / draws * classes + i % draws] % classes); });
}
