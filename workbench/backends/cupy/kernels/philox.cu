// Raw words. A thread makes one Philox block, which is 16 bytes.
#include "arrays.cuh"
#include "philox.cuh"

extern "C" KERNEL bits(Stream stream, Operand out, i64 count) {
  for_each((count + 3) / 4, [&](i64 block) {
    reinterpret<Group<u32, 4>>(Words<4>(stream, block)).write<true>(out, block, count);
  });
}
