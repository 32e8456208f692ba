// Moving an array's items along one of its axes, for choice, shuffle and permutation.
//
// Whatever its shape, an array can be counted in C order as (outer, length, inner), where `length`
// is that of the axis. Both arrays may have any strides, and they must not overlap.
#include "arrays.cuh"

// Writes out[a, b, c] = source[a, order[b], c], where `order` has `taken` entries. A null `order`
// moves nothing, and so makes a copy. It copies bytes, so that it serves any dtype.
extern "C" KERNEL take_along(const i64* order, Operand source, Operand out, i64 bytes, i64 length,
                             i64 taken, i64 inner, i64 count) {
  for_each(count, [&](i64 i) {
    i64 a = i / inner / taken, b = i / inner % taken, c = i % inner;
    const char* from = &at<char>(source, order ? (a * length + order[b]) * inner + c : i);
    char* to = &at<char>(out, i);
    for (i64 byte = 0; byte < bytes; ++byte) to[byte] = from[byte];
  });
}
