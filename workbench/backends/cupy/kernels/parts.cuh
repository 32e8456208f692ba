// Which words an element takes when the array is one shard of a larger one.
#pragma once
#include "arrays.cuh"
#include "philox.cuh"

// operands.py packs it. An unsharded call is the part that starts at 0 and skips nothing.
struct Part {
  i64 first;
  i64 is_whole_blocks;  // the elements are neighbours and `first` starts a block, as Plain requires
  Operand steps;        // without data: its offsets count elements of the whole
};

INLINE i64 global_index(const Part& part, i64 i, i64 count) {
  return part.first + offset(part.steps, smaller(i, count - 1));
}

// The 32-bit or 64-bit word number j of some blocks.
template <class Word, int Count>
INLINE Word word_of(const Words<Count>& words, int j) {
  if constexpr (sizeof(Word) == 8) return words.long_word(j);
  else return words.word[j];
}

// The two words, even and odd, among which is the word with this index.
template <class Word>
struct Pair {
  Word even, odd;

  INLINE Pair(const Stream& stream, i64 index) {
    Words<4> block(stream, index / (16 / sizeof(Word)));
    if constexpr (sizeof(Word) == 8) even = block.long_word(0), odd = block.long_word(1);
    else if (index & 2) even = block.word[2], odd = block.word[3];
    else even = block.word[0], odd = block.word[1];
  }
};

template <class Word>
INLINE Word word_at(const Stream& stream, i64 index) {
  Pair<Word> pair(stream, index);
  return index & 1 ? pair.odd : pair.even;
}

// A word for each of the N elements of a group. Scattered elements cost a block each.
template <class Word, int N, bool Plain>
struct GroupWords {
  Word word[N];

  INLINE GroupWords(const Stream& stream, const Part& part, i64 group, i64 count) {
    if (Plain || part.is_whole_blocks) {
      Words<N * sizeof(Word) / 4> words(stream, u64(part.first + group * N) / (16 / sizeof(Word)));
#pragma unroll
      for (int j = 0; j < N; ++j) word[j] = word_of<Word>(words, j);
    } else {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        word[j] = word_at<Word>(stream, global_index(part, group * N + j, count));
      }
    }
  }
};

// float64 takes 64-bit words.
template <class T>
struct WordFor { using Type = u32; };
template <>
struct WordFor<double> { using Type = u64; };
