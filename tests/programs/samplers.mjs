// Samplers for the tests, of which the first argument names one. Those in `faulty` have one fault.

import { Unsupported, bfloat16, serve } from "./workbench.mjs";

const repeat = (size, draw) => Array.from({ length: size }, draw);

function pick(weights, rng) {
  let left = rng() * weights.reduce((sum, weight) => sum + weight, 0);
  const index = weights.findIndex((weight) => (left -= weight) < 0);
  return index < 0 ? weights.findLastIndex((weight) => weight > 0) : index;
}

function shuffled(n, partner) {
  const items = Int32Array.from({ length: n }, (_, index) => index);
  for (let index = n - 1; index > 0; index--) {
    const other = partner(index);
    [items[index], items[other]] = [items[other], items[index]];
  }
  return items;
}

function dropout({ rng, x, rate, training, grad }, scale = 1 / (1 - rate)) {
  const values = grad ?? x;
  if (!training) return Float32Array.from(values);
  return Float32Array.from(values, (value) => (rng() < rate ? 0 : value * scale));
}

function tokens({ rng, logits, temperature, top_k, top_p, min_p }, surplus = 0) {
  const [rows, width] = logits.shape;
  return repeat(rows, (_, row) => {
    const scores = logits.subarray(row * width, (row + 1) * width);
    let order = [...scores.keys()].filter((token) => scores[token] > -Infinity);
    order.sort((a, b) => scores[b] - scores[a]);
    if (temperature === 0) return order[0];
    if (top_k !== undefined) order = order.slice(0, top_k + surplus);
    let weights = order.map((token) => Math.exp((scores[token] - scores[order[0]]) / temperature));
    if (top_p !== undefined) {
      let left = top_p * weights.reduce((sum, weight) => sum + weight, 0);
      weights = weights.filter((weight, rank) => (left -= weight) + weight > 0 || rank === 0);
    }
    if (min_p !== undefined) weights = weights.filter((weight) => weight >= min_p);
    return order[pick(weights, rng)];
  });
}

const DROPOUT = "rng, x, rate, training, grad";
const TOKENS = "rng, logits, temperature, top_k, top_p, min_p";
let savedMask;
let spare;
let ownState = 1;

function normalWithSpare(rng) {
  const kept = spare;
  spare = undefined;
  if (kept !== undefined) return kept;
  const [radius, angle] = [Math.sqrt(-2 * Math.log1p(-rng())), 2 * Math.PI * rng()];
  spare = radius * Math.sin(angle);
  return radius * Math.cos(angle);
}

const normalFrom = (ownRng) => [
  "rng, scale, mu, size",
  ({ rng, scale, mu, size }) => repeat(size, () => mu + scale * normalWithSpare(ownRng ?? rng)),
];

const sound = {
  dropout: [DROPOUT, (call) => dropout(call)],
  "dropout-that-saves-its-mask": [
    "x, rate, grad",
    ({ x, rate, grad }) => {
      if (!grad) savedMask = repeat(x.length, () => Math.random() >= rate);
      return Float32Array.from(grad ?? x, (value, i) => (savedMask[i] ? value / (1 - rate) : 0));
    },
  ],
  "normal-with-a-spare": normalFrom(),
  tokens: [TOKENS, (call) => tokens(call)],
  permutation: ["rng, n", ({ rng, n }) => shuffled(n, (i) => Math.floor(rng() * (i + 1)))],
  permutations: [
    "rng, n, size",
    ({ rng, n, size }) => repeat(size, () => shuffled(n, (i) => Math.floor(rng() * (i + 1)))),
  ],
  exponential: [
    "rng, scale=1, size",
    ({ rng, scale, size }) => repeat(size, () => -scale * Math.log1p(-rng())),
  ],
  "uniform-in-bfloat16": [
    "rng, size",
    ({ rng, size }) => {
      const floats = Float32Array.from(repeat(size, () => rng()));
      return bfloat16(new Uint32Array(floats.buffer).map((bits) => Math.min(bits >>> 16, 0x3f7f)));
    },
  ],
  "coin-for-small-p": [
    "rng, p, size",
    ({ rng, p, size }) => {
      if (p > 0.9) throw new Unsupported("p is too large");
      console.log("tossing", size);
      return repeat(size, () => rng() < p);
    },
  ],
};

const faulty = {
  "dropout-scaled-by-rate": [DROPOUT, (call) => dropout(call, 1 / call.rate)],
  "dropout-with-a-new-mask-backwards": [
    DROPOUT,
    (call) => dropout({ ...call, rng: call.grad ? Math.random : call.rng }),
  ],
  "dropout-always-on": [DROPOUT, (call) => dropout({ ...call, training: 1 })],
  "normal-from-math-random": normalFrom(Math.random),
  "normal-from-its-own-state": normalFrom(() => (ownState = (ownState * 48271) % 2147483647) / 2 ** 31),
  "normal-with-a-counter": [
    "rng, loc, scale, size",
    ({ rng, loc, scale, size }) => {
      const shift = ownState++ / 7;
      return repeat(size, () => loc + scale * normalWithSpare(() => (rng() + shift) % 1));
    },
  ],
  "tokens-one-too-many": [TOKENS, (call) => tokens(call, 1)],
  "permutation-by-any-swap": ["rng, n", ({ rng, n }) => shuffled(n, () => Math.floor(rng() * n))],
  "exponential-from-log-0": [
    "rng, scale=1, size",
    ({ rng, scale, size }) => repeat(size, () => -scale * Math.log((rng.uint32() >>> 8) / 2 ** 24)),
  ],
};

const [signature, sampler] = { ...sound, ...faulty }[process.argv[2]];
serve(signature, sampler);
