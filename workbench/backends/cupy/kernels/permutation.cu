// Shuffles, as in numpy/permutation.py, by a merge sort. An entry holds an item's first word
// above its number.
#include "parts.cuh"

extern "C" KERNEL first_words(Stream stream, u64* entries, i64 count) {
  for_each(count, [&](i64 i) { entries[i] = u64(word_at<u32>(stream, i)) << 32 | i; });
}

INLINE bool comes_before(const Stream& stream, u64 a, u64 b) {
  for (int attempt = 1; a >> 32 == b >> 32 && attempt < MAX_ATTEMPTS; ++attempt) {
    Stream retry = substream(stream, attempt);
    u32 own = word_at<u32>(retry, u32(a)), other = word_at<u32>(retry, u32(b));
    if (own != other) return own < other;
  }
  return a < b;
}

// Merges runs of `length` in pairs. An entry moves on by the number before it in the other run.
// The last merge leaves only the items' numbers.
extern "C" KERNEL merge_entries(Stream stream, const u64* entries, u64* merged, i64 length,
                                i64 count) {
  for_each(count, [&](i64 i) {
    i64 place = i & (length - 1), other = (i - place) ^ length;
    i64 low = 0, high = smaller(length, count - other);
    while (low < high) {
      i64 middle = (low + high) / 2;
      if (comes_before(stream, entries[other + middle], entries[i])) low = middle + 1;
      else high = middle;
    }
    merged[(i & -2 * length) + place + low] = 2 * length < count ? entries[i] : u32(entries[i]);
  });
}

// Copies bytes, so that it serves any dtype.
extern "C" KERNEL take_rows(const i64* order, Operand source, char* out, i64 bytes, i64 row,
                            i64 count) {
  for_each(count, [&](i64 i) {
    const char* from = &at<char>(source, order[i / row] * row + i % row);
    for (i64 b = 0; b < bytes; ++b) out[i * bytes + b] = from[b];
  });
}
