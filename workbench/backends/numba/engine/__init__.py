"""The machinery that all Numba kernels share. This page is its map.

**The problem.** The *reference* is the NumPy backend, whose plain code defines every sampler's
values. It computes a sampler as a series of whole-array operations, and each carries every value to
main memory and back. We want the same bits at the speed of one pass, on every core, from a sampler
whose author writes only a short loop.

**The idea.** Our random bits come from *Philox*, a function that scrambles a seed and a counter. It
computes any random word from the word's position alone, with no need of the words before it. So a
result can be cut into pieces that are filled in any order, by any thread. The engine cuts twice:
into chunks for the threads, and into tiles for the cache.

**Terms.**

- A *word* is 32 random bits, or 64 where the text says so. Philox makes 128 bits at a time, which
  are a *block*. A *stream* is all the blocks of one call of a sampler.
- A generator counts its calls from 0. A *call's number* goes into Philox's counter beside the
  block's position, so that each call has a different stream.
- A *chunk* is a run of neighbouring elements of the result, which one thread fills.
- A *tile* is 4 KiB of words, and also the run of elements that use those words: 1,024 elements if
  each takes 32 bits, and 512 if each takes 64. It fits in a core's first-level cache.
- A *vector* is several numbers that one instruction works on, and a *lane* is one place in it.
  LLVM, the compiler behind Numba, *vectorises* a loop when it turns the loop into such
  instructions.
- A *shard* is one worker's part of a larger array. Its values must equal the whole array's there.
- An *operand* is a parameter of the sampler, such as p. It is a scalar or an array.
- A *kernel* is a compiled function that Python calls. A *step* and a *helper* are compiled
  functions that only compiled code may call; a helper is always inlined.

**One call, from Python to the vector loop.** On Numba, `rng.bernoulli(0.3, 1_000_000)` passes
through seven stages.

1. In Python, `samplers/elementwise.py` checks the arguments, allocates the result with
   `host.empty`, and takes the generator's next `Stream`. Then it calls this backend's `bernoulli`,
   in `../uniform.py`, which passes the kernel `bernoulli_loop` to `draw`, in `../elementwise.py`.
2. `draw` packs the stream into a small array, with `words.encode`, and calls `fill`.
3. `fill` has `host.for_each_chunk` cut the million elements into chunks. The calling thread and the
   pool's threads each claim a chunk, fill it, and come back for another.
4. For each chunk, and still in Python, `arrays.read_chunk` gives every array operand as a flat
   array. Then the thread calls the kernel with the number of the chunk's first element.
5. The first such call compiles the kernel for these argument types, or loads the machine code from
   disk: see `compile.kernel`. A kernel releases Python's global lock, the GIL, which is why
   ordinary Python threads can run kernels side by side.
6. The kernel's body is `_tile_by_tile`, in `../elementwise.py`. For each tile of the chunk,
   `words.next_words` writes the tile's words to a buffer on the stack. The words come from
   `vector_philox.write_blocks`, which makes 32 blocks at a time with hand-written vector code.
7. The sampler's loop, here `out[i] = unit_float64(words[i]) < load(p, i)`, then turns that tile of
   words into values. LLVM vectorises this loop. The words are read while they are in the cache, and
   the next tile overwrites them, so only the results need to travel to main memory.

**Variations.** A result of up to 2**16 elements is a single chunk, which the calling thread fills.
A call of up to 4,096 values with plain arguments skips stages 1 to 5: `samplers/fast_path.py` calls
a function of `../fast_path.py`, which checks the values in compiled code and goes on at stage 6.
For a shard, stage 6 fetches each element's words by the element's index in the whole array.
Samplers that work on rows, such as `categorical`, have kernels of their own in place of
`_tile_by_tile`, but use the same threads, tiles and compiler settings.

**The invariant.** An element's value depends only on the seed, the call's number, the element's
index and the element's parameters. Chunks, tiles, threads and vector widths decide when a value is
computed, and never what it is. Every float operation that rounds is the reference's, in the
reference's order, and LLVM may neither reorder nor fuse any that a value depends on. So the bits
equal the reference's, which tests/conformance checks.

**The files,** in an order for reading, after `../elementwise.py`:

    host.py            the threads that share a call, and the memory for its result
    words.py           filling a tile with words, for a whole array or for a shard
    arrays.py          one kernel for any layout, any float format, and scalar or array operands
    compile.py         the decorators `kernel`, `step`, `helper` and `by_type`, and the disk cache
    llvm.py            small operations that LLVM has and Numba lacks
    vector_philox.py   Philox as vector instructions; the rest can be understood without it

The design is this project's own. Philox is from Salmon, Moraes, Dror and Shaw, "Parallel random
numbers: as easy as 1, 2, 3" (SC11, 2011). docs/stream.md says which words each sampler takes.
"""
