// Shuffles, as in numpy/permutation.py: the items are sorted by their random words.
//
// An *entry* holds an item's first word above its number, so that sorting the entries as integers
// sorts the items by that word. CuPy's sort does that between the two kernels here. It leaves
// items with equal words in their first order, which would favour that order, so the second kernel
// orders each such run by further words.
#include "parts.cuh"

extern "C" KERNEL first_words(Stream stream, u64* entries, i64 count) {
  for_each(count, [&](i64 i) { entries[i] = u64(word_at<u32>(stream, i)) << 32 | i; });
}

// Orders two items whose first words are equal.
INLINE bool comes_before(const Stream& stream, u32 item, u32 other) {
  for (int attempt = 1; attempt < MAX_ATTEMPTS; ++attempt) {
    Stream retry = substream(stream, attempt);
    u32 word = word_at<u32>(retry, item), other_word = word_at<u32>(retry, other);
    if (word != other_word) return word < other_word;
  }
  return item < other;
}

// Writes the sorted entries' items. An item moves past those of its run that are on the wrong side.
extern "C" KERNEL break_ties(Stream stream, const u64* entries, i64* order, i64 count) {
  for_each(count, [&](i64 i) {
    u32 word = entries[i] >> 32, item = u32(entries[i]);
    i64 place = i;
    for (i64 j = i - 1; j >= 0 && entries[j] >> 32 == word; --j) {
      place -= comes_before(stream, item, u32(entries[j]));
    }
    for (i64 j = i + 1; j < count && entries[j] >> 32 == word; ++j) {
      place += comes_before(stream, u32(entries[j]), item);
    }
    order[place] = item;
  });
}

// Writes source[order]. It copies bytes, so that it serves any dtype.
extern "C" KERNEL take_rows(const i64* order, Operand source, char* out, i64 bytes, i64 row,
                            i64 count) {
  for_each(count, [&](i64 i) {
    const char* from = &at<char>(source, order[i / row] * row + i % row);
    for (i64 b = 0; b < bytes; ++b) out[i * bytes + b] = from[b];
  });
}
