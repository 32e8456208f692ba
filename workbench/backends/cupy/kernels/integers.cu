// Exactly uniform integers, as in numpy/integers.py. A thread takes one block, for two values.
#include "parts.cuh"

// A uint64 scalar comes as its bits.
INLINE u64 load_bits(const Operand& a, i64 i) {
  return a.data ? at<u64>(a, i) : reinterpret<u64>(a.scalar);
}

// The first test spares nearly every word the division.
INLINE bool is_surplus(u64 word, u64 span) { return word * span < span && word * span < -span % span; }

extern "C" KERNEL integers(Stream stream, Part part, Operand lows, Operand spans, Operand out,
                           i64 count) {
  for_each((count + 1) / 2, [&](i64 group) {
    GroupWords<u64, 2, false> words(stream, part, group, count);
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      i64 i = 2 * group + j;
      if (i >= count) break;
      u64 word = words.word[j], span = load_bits(spans, i);
      for (int attempt = 1; attempt < MAX_ATTEMPTS && is_surplus(word, span); ++attempt) {
        word = word_at<u64>(substream(stream, attempt), global_index(part, i, count));
      }
      store_bits(out, i, load_bits(lows, i) + (span ? __umul64hi(word, span) : word));
    }
  });
}
