// The gradient of categorical log-probabilities. Atomic sums come in any order, so the last
// bits may differ from the CPU's, and between runs.
#include "rows.cuh"

// Sums the incoming gradient over the draws of each class, and of each row.
extern "C" KERNEL gather_pulls(Operand samples, Operand incoming, double* picked, double* pulled,
                               i64 classes, i64 draws, i64 count) {
  for_each(count, [&](i64 i) {
    double pull = load(incoming, i);
    atomicAdd(picked + i / draws * classes + i64(load(samples, i)), pull);
    atomicAdd(pulled + i / draws, pull);
  });
}

// Writes `base` plus the gradient. The two may be one array.
template <class Real>
KERNEL gradient(Table<Real> table, const double* picked, const double* pulled,
                const double* totals, Operand base, Operand out) {
  for_each(table.layout.rows * table.layout.classes, [&](i64 i) {
    i64 r = i / table.layout.classes;
    ScaledRow<Real> row = table.row(r);
    double value = widen(table.values[i]), maximum = widen(row.maximum), slope;
    if (table.form == FORM_LOGITS) {
      double weight = value - maximum < -708 ? 0 : unclamped_exponential(value - maximum);
      slope = picked[i] - pulled[r] * weight / (totals[r] / row.scale(1));
    } else {
      // Weights that are all tiny are measured in units of the largest, or both terms overflow.
      double unit = table.form == FORM_WEIGHTS ? smaller(maximum, 1.0) : 1;
      slope = picked[i] == 0 ? 0 : picked[i] / (value / unit);
      if (table.form == FORM_WEIGHTS) {
        slope -= pulled[r] / (totals[r] / row.scale(maximum)) / (maximum / unit);
      }
      slope /= unit;
    }
    store(out, i, load(base, i) + slope);
  });
}
