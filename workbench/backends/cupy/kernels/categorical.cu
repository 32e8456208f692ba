// Categorical draws, as in numpy/categorical.py. Weights are integers, so summing them in
// parallel gives exactly the sums that the CPU gets one by one.
#include "parts.cuh"
#include "rows.cuh"

// Sums each segment's whole parts, and the fractions that only the normaliser needs. If `within`
// is not null, it gets the running sum inside each segment.
template <class Real>
KERNEL sum_segments(Table<Real> table, u64* wholes, u64* fractions, u64* within) {
  const Layout& layout = table.layout;
  double unit = power_of_two<double>(table.weight_bits);
  for_each_team(layout.rows * layout.segments, layout.lanes, [&](Team team, i64 job, bool inside) {
    i64 r = job / layout.segments, start = job % layout.segments * layout.span;
    ScaledRow<Real> row = table.row(r);
    u64 whole_sum = 0, fraction_sum = 0;
#pragma unroll 4
    for (i64 k = start + team.lane; k < start + layout.span; k += team.lanes) {
      bool present = inside && k < layout.classes;
      double weight = present ? row[k] : 0;
      if (fractions) fraction_sum += u64((weight - floor(weight)) * unit);
      if (within) {
        u64 so_far = team.running_sum(u64(weight), whole_sum);
        if (present) within[r * layout.classes + k] = so_far;
      } else {
        whole_sum += u64(weight);
      }
    }
    if (!within) whole_sum = team.sum(whole_sum);
    if (fractions) fraction_sum = team.sum(fraction_sum);
    if (inside && team.lane == 0) {
      wholes[job] = whole_sum;
      if (fractions) fractions[job] = fraction_sum;
    }
  });
}

// Turns `wholes` into running sums along each row, and gives each row's exact total.
extern "C" KERNEL accumulate_segments(Layout layout, i64 weight_bits, u64* wholes,
                                      const u64* fractions, double* totals) {
  for_each_team(layout.rows, layout.lanes, [&](Team team, i64 row, bool inside) {
    u64 whole_sum = 0, fraction_sum = 0;
    for (i64 base = 0; base < layout.segments; base += team.lanes) {
      bool present = inside && base + team.lane < layout.segments;
      i64 i = row * layout.segments + base + team.lane;
      u64 so_far = team.running_sum(present ? wholes[i] : 0, whole_sum);
      if (present) wholes[i] = so_far;
      if (present && fractions) fraction_sum += fractions[i];
    }
    if (!fractions) return;
    double total = double(whole_sum) + team.sum(fraction_sum) * power_of_two<double>(-weight_bits);
    if (inside && team.lane == 0) totals[row] = total;
  });
}

// The first index whose running sum exceeds the target. The last one always does.
INLINE i64 search(const u64* sums, i64 length, u64 target) {
  i64 first = 0;
  while (length > 1) {
    i64 half = length / 2;
    if (sums[first + half - 1] <= target) first += half;
    length -= half;
  }
  return first;
}

template <class Real>
INLINE i64 choose(const Table<Real>& table, i64 r, const u64* wholes, const u64* within, u64 word) {
  const Layout& layout = table.layout;
  const u64* ends = wholes + r * layout.segments;
  u64 target = __umul64hi(word, ends[layout.segments - 1]);
  i64 segment = search(ends, layout.segments, target), k = segment * layout.span;
  if (segment) target -= ends[segment - 1];
  if (within) {
    i64 length = smaller(layout.span, layout.classes - k);
    return k + search(within + r * layout.classes + k, length, target);
  }
  // With few draws it is cheaper to weigh one segment again than to have stored every sum.
  ScaledRow<Real> row = table.row(r);
  for (u64 so_far = u64(row[k]); so_far <= target; so_far += u64(row[k])) ++k;
  return k;
}

template <class Real>
INLINE double log_probability(const Table<Real>& table, i64 r, i64 k, const double* totals) {
  ScaledRow<Real> row = table.row(r);
  if (table.form == FORM_PROBS) return logarithm(widen(row.values[k]));
  if (table.form == FORM_WEIGHTS) return logarithm(row[k] / totals[r]);
  double normaliser = totals[r] * power_of_two<double>(1 - table.weight_bits);
  return (widen(row.values[k]) - widen(row.maximum)) - logarithm(normaliser);
}

// The word for a draw of a row that has a seed and a call of its own.
INLINE u64 word_of_row(Stream stream, const u64* seed_and_call, i64 draw) {
  stream.seed = seed_and_call[0], stream.call = seed_and_call[1];
  Pair<u64> pair(stream, draw);
  return draw & 1 ? pair.odd : pair.even;
}

// `by_row` is null when the rows share the stream, and `log_prob` is a scalar when none is wanted.
template <class Real>
KERNEL categorical(Stream stream, const u64* by_row, Table<Real> table, const u64* wholes,
                   const u64* within, const double* totals, Operand out, Operand log_prob,
                   i64 draws) {
  i64 count = table.layout.rows * draws;
  for_each((count + 1) / 2, [&](i64 block) {
    Words<4> words(stream, block);
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      i64 i = 2 * block + j;
      if (i == count) break;
      i64 r = i / draws;
      u64 word = by_row ? word_of_row(stream, by_row + 2 * r, i - r * draws) : words.long_word(j);
      i64 k = choose(table, r, wholes, within, word);
      store(out, i, k);
      if (log_prob.data) store(log_prob, i, log_probability(table, r, k, totals));
    }
  });
}
