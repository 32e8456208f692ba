// Binomial counts. A thread makes one, by counting the rarer of success and failure.
#include "binomial.cuh"

extern "C" KERNEL binomial(Stream stream, Operand trials, Operand chances, Operand out, i64 count) {
  for_each(count, [&](i64 i) {
    double n = load(trials, i) + 0.0, p = load(chances, i);  // adding 0 turns -0 into 0
    double rare = rare_count(stream, i, n, smaller(p, 1 - p));
    store(out, i, p > 0.5 ? n - rare : rare);
  });
}
