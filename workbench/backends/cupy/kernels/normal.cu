// Normal values, as in numpy/normal.py.
#include "normal.cuh"

template <class T, bool Plain>
KERNEL normal(Stream stream, Part part, Operand locs, Operand scales, Operand out, i64 count) {
  using Real = Working<T>;
  using Word = typename WordFor<T>::Type;
  constexpr int N = sizeof(T) == 8 ? 2 : 8;  // two blocks share a thread's start and its keys
  auto scaled = [&](Real z, i64 i) {
    Real loc = nearest<Real>(parameter<Plain>(locs, i, count));
    return nearest<T>(loc + nearest<Real>(parameter<Plain>(scales, i, count)) * z);
  };
  for_each((count + N - 1) / N, [&](i64 group) {
    Group<T, N> result;
    if (Plain || part.is_whole_blocks) {
      GroupWords<Word, N, true> words(stream, part, group, count);
#pragma unroll
      for (int j = 0; j < N; j += 2) {
        Point<Real> z = normal_pair(words.word[j], words.word[j + 1]);
        result.values[j] = scaled(z.x, group * N + j);
        result.values[j + 1] = scaled(z.y, group * N + j + 1);
      }
    } else {  // the other value of an element's pair may be another worker's
#pragma unroll
      for (int j = 0; j < N; ++j) {
        i64 index = global_index(part, group * N + j, count);
        result.values[j] = scaled(normal_at<Word>(stream, index), group * N + j);
      }
    }
    result.template write<Plain>(out, group, count);
  });
}
