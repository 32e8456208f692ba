// Checks on parameters that live on the device. Any thread that meets a bad value raises the
// status; the host then words the error. Each test is written so that NaN fails it.
#include "rows.cuh"

INLINE void require(bool holds, u32* status) {
  if (!holds) atomicOr(status, 1u);
}

extern "C" KERNEL screen_range(u32* status, i64 count, Operand values, double lowest,
                               double highest, i64 whole) {
  for_each(count, [&](i64 i) {
    double x = load(values, i);
    require(x >= lowest && x <= highest && (!whole || x == floor(x)), status);
  });
}

// Returns use(a value of the float type that has so many bits of fraction).
template <class Use>
INLINE double with_format(i64 bits, Use use) {
  return bits == 7 ? use(BF16()) : bits == 10 ? use(F16()) : bits == 23 ? use(F32()) : use(0.0);
}

extern "C" KERNEL screen_bounds(u32* status, i64 count, Operand lows, Operand highs, i64 bits) {
  auto rounded = [&](double x) {
    return with_format(bits, [&](auto type) { return widen(nearest<decltype(type)>(x)); });
  };
  for_each(count, [&](i64 i) {
    double width = rounded(load(highs, i)) - rounded(load(lows, i));
    require(width > 0 && width <= LARGEST_DOUBLE, status);
  });
}

extern "C" KERNEL screen_spread(u32* status, i64 count, Operand locs, Operand scales, double reach,
                                double largest) {
  for_each(count, [&](i64 i) {
    double scale = load(scales, i);
    require(scale >= 0 && fabs(load(locs, i)) + reach * scale <= largest, status);
  });
}

extern "C" KERNEL screen_truncation(u32* status, i64 count, Operand locs, Operand scales,
                                    Operand lows, Operand highs, i64 bits, double reach,
                                    double largest, double limit) {
  auto down = [&](double x) {
    return with_format(bits, [&](auto type) { return widen(round_down<decltype(type)>(x)); });
  };
  for_each(count, [&](i64 i) {
    double loc = load(locs, i), scale = load(scales, i), low = load(lows, i), high = load(highs, i);
    bool fits = smaller(high, (loc < low ? low : loc) + reach * scale) <= largest &&
                smaller(-low, reach * scale - smaller(loc, high)) <= largest;
    bool has_room = low < high && -down(-low) <= down(high);
    require(fabs(loc) <= limit && scale > 0 && scale <= limit && has_room && fits, status);
  });
}

// Each row's summary, of which `minima` or `sums` is a scalar that passes if it does not matter.
extern "C" KERNEL screen_rows(u32* status, i64 count, Operand maxima, Operand minima, Operand sums,
                              double least_maximum, double tolerance) {
  for_each(count, [&](i64 i) {
    double maximum = load(maxima, i);
    bool is_in_range = maximum >= least_maximum && maximum <= LARGEST_DOUBLE;
    require(is_in_range && load(minima, i) >= 0 && fabs(load(sums, i) - 1) <= tolerance, status);
  });
}

// Samples must be classes whose value is above `impossible`.
extern "C" KERNEL screen_samples(u32* status, i64 count, Operand samples, Operand values,
                                 i64 classes, i64 draws, double impossible) {
  for_each(count, [&](i64 i) {
    double k = load(samples, i);
    bool is_class = k >= 0 && k < classes && k == floor(k);
    require(is_class && load(values, i / draws * classes + i64(k)) > impossible, status);
  });
}

// Each row must have `draws` values above `impossible`.
extern "C" KERNEL screen_enough(u32* status, i64 count, Operand values, i64 classes, i64 draws,
                                double impossible) {
  for_each_team(count / classes, 32, [&](Team team, i64 row, bool inside) {
    i64 found = 0;
    for (i64 k = team.lane; inside && k < classes && found < draws; k += team.lanes) {
      found += load(values, row * classes + k) > impossible;
    }
    require(team.sum(found) >= draws || !inside, status);
  });
}
