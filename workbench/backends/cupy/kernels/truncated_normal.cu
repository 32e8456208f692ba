// Truncated normals, as in numpy/truncated_normal.py. A thread makes one value.
#include "normal.cuh"

struct Law {
  double loc, scale, low, high;
};

// Each returns whether its proposal, x, is accepted.
template <class Word>
INLINE bool whole_normal(const Stream& stream, i64 index, Law law, double& x) {
  auto [loc, scale, low, high] = law;
  double z = widen(normal_at<Word>(stream, index));
  x = loc + scale * z;
  return (low - loc) / scale <= z && z <= (high - loc) / scale;
}

INLINE bool from_the_edge(const Stream& stream, i64 index, Law law, double& x) {
  auto [loc, scale, low, high] = law;
  bool mirrored = loc - low > high - loc;
  double a = (mirrored ? loc - high : low - loc) / scale, width = (high - low) / scale;
  double lead = 2 / (a + square_root(a * a + 4));
  bool flat = a < 0 || width * (a + lead) <= 1;

  Words<4> words(stream, index);
  double u = open_unit_float64(words.long_word(0)), v = open_unit_float64(words.long_word(1));
  double t = flat ? u * width : -logarithm(u) / (a + lead), gap = flat ? a + t : t - lead;
  double shortfall = flat && a >= 0 ? t * (a + 0.5 * t) : 0.5 * gap * gap;
  double inwards = flat ? u * (high - low) : scale * t;
  x = mirrored ? high - inwards : low + inwards;
  return t <= width && shortfall <= -logarithm(v);
}

template <class Stored>
KERNEL truncated_normal(Stream stream, Part part, Operand locs, Operand scales, Operand lows,
                        Operand highs, Operand out, i64 count) {
  for_each(count, [&](i64 i) {
    double loc = load(locs, i), scale = load(scales, i), low = load(lows, i), high = load(highs, i);
    bool wide = low < loc && loc < high && high - low >= WHOLE_NORMALS_FROM_WIDTH * scale;
    bool accepted = false;
    double x;
    i64 index = global_index(part, i, count);
    for (int number = !wide; !accepted && number < MAX_ATTEMPTS; number += 2) {
      Stream attempt = substream(stream, number);
      Law law{loc, scale, low, high};
      accepted = wide ? whole_normal<typename WordFor<Stored>::Type>(attempt, index, law, x)
                      : from_the_edge(attempt, index, law, x);
    }
    if (!accepted) x = loc;
    double least = -widen(round_down<Stored>(-low)), most = widen(round_down<Stored>(high));
    at<Stored>(out, i) = nearest_in_one_rounding<Stored>(x < least ? least : x > most ? most : x);
  });
}
