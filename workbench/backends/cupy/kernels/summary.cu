// Each row's maximum, minimum and sum: first for each segment, then over a row's segments.
#include "rows.cuh"

struct Summary {
  double maximum, minimum, sum;

  // A NaN wins the maximum, so that the row is refused.
  static INLINE double larger(double a, double b) { return a < b || b != b ? b : a; }

  static INLINE Summary none() {
    double infinity = reinterpret<double>(0x7FFULL << 52);
    return {-infinity, infinity, 0};
  }

  INLINE void add(Summary other) {
    *this = {larger(maximum, other.maximum), smaller(minimum, other.minimum), sum + other.sum};
  }

  INLINE Summary across(Team team) const {
    return {team.reduce(maximum, larger), team.reduce(minimum, smaller<double>), team.sum(sum)};
  }
};

template <class Real>
KERNEL summarise_segments(const Real* values, Layout layout, Summary* parts) {
  for_each_team(layout.rows * layout.segments, layout.lanes, [&](Team team, i64 job, bool inside) {
    const Real* row = values + job / layout.segments * layout.classes;
    i64 start = job % layout.segments * layout.span;
    i64 stop = inside ? smaller(start + layout.span, layout.classes) : 0;
    Summary summary = Summary::none();
#pragma unroll 4
    for (i64 k = start + team.lane; k < stop; k += team.lanes) {
      double x = widen(row[k]);
      summary.add({x, x, x});
    }
    summary = summary.across(team);
    if (inside && team.lane == 0) parts[job] = summary;
  });
}

template <class Real>
KERNEL summarise_rows(const Summary* parts, Layout layout, Real* maxima, Real* minima,
                      double* sums) {
  for_each_team(layout.rows, layout.lanes, [&](Team team, i64 row, bool inside) {
    Summary summary = Summary::none();
    for (i64 s = team.lane; inside && s < layout.segments; s += team.lanes) {
      summary.add(parts[row * layout.segments + s]);
    }
    summary = summary.across(team);
    if (inside && team.lane == 0) {
      maxima[row] = nearest<Real>(summary.maximum);
      minima[row] = nearest<Real>(summary.minimum);
      sums[row] = summary.sum;
    }
  });
}
