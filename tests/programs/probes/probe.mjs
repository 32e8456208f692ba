// One sampler that tries each part of the adapter. `Task` in tests/program_probes.py says how.

import { bfloat16, float16, serve, Unsupported } from "./workbench.mjs";

const TYPES = [
  Float32Array, Float64Array, Int8Array, Int16Array, Int32Array, BigInt64Array, Uint8Array,
  Uint16Array, Uint32Array, BigUint64Array,
];

function typed({ rng, n, size }) {
  const words = BigUint64Array.from({ length: size }, rng.uint64);
  if (n < 2) return [float16, bfloat16][n](new Uint16Array(words.buffer));
  if (n < 12) return new TYPES[n - 2](words.buffer);
  return Array.from(words, (word) => word >> 63n === 1n);
}

function fail(error) {
  throw error;
}

const reachingOne = (u) => (u > 1 - 1e-11 ? 1 : u);

function sampler(call) {
  const { rng, task, n, x, size } = call;
  const draws = (Type, draw) => new Type(size).map(draw);
  const filled = (value) => Array(size).fill(value);
  const tasks = {
    WORDS: () => draws(BigUint64Array, rng.uint64),
    HALF_WORDS: () => draws(Uint32Array, rng.uint32),
    DOUBLES: () => draws(Float64Array, rng),
    FLOATS: () => draws(Float32Array, () => (rng.uint32() >>> 8) / 2 ** 24),
    REACHES_ONE: () => draws(Float64Array, () => reachingOne(rng())),
    TYPED: () => typed(call),
    ARRAY: async () => [x.shape, x],
    FLOAT_ARRAY: () => Float32Array.from(x),
    NUMBER: () => filled(x),
    INTEGER: () => draws(BigInt64Array, () => BigInt(n)),
    SMALL_INTEGER: () => filled(4n * BigInt(n)),
    HAS: () => filled(n !== undefined),
    REFUSES: () => (rng(), fail(new RangeError(`${size} is\ntoo many: é`))),
    UNSUPPORTED: () => fail(new Unsupported("not offered")),
    MISSPELT: () => filled(call.sise),
    PRINTS: () => (process.stdout.write("reply"), filled(true)),
    PRINTS_AND_CRASHES: () => (console.log("last words"), process.exit(3)),
    RARELY_REFUSES: () => {
      if (rng() < 0.05) throw new RangeError("unlucky");
      console.log("passed");
      return filled(true);
    },
  };
  return Object.values(tasks)[task]();
}

serve("rng, task, n=0, x=0, size", sampler);
