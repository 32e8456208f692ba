// Lets the `workbench` command judge a sampler that is written in JavaScript. Copy this one file,
// which needs only Node.js 18 or later. It speaks version 1 of the workbench's protocol, on a
// little-endian machine. SPDX-License-Identifier: Apache-2.0
//
//     function sampler({ rng, low, high, size }) {
//       return Float64Array.from({ length: size }, () => low + (high - low) * rng());
//     }
//
//     serve("rng, low=0, high=1, size", sampler);
//
// `rng` is a function like Math.random. An array argument is a Float64Array, row by row, with a
// property `shape`. An integer beyond 2^53 is a BigInt, and an argument that is switched off is
// undefined. The sampler returns a typed array or a plain one, or a promise of either. It may
// print, and may throw to refuse an input.

/** Throw this for an input that the sampler does not offer. The validator skips that case. */
export class Unsupported extends Error {}

/** The adapter throws this for a mistake in the wrapping, which is no fault of the sampler. */
class Misuse extends Error {}

// JavaScript has no seeded generator, so we bring SplitMix64. BigInts would make it slow, so each
// number of 64 bits is kept as two halves, and these variables hold the word that is being made.
let high = 0;
let low = 0;

function multiplyBy(otherHigh, otherLow) {
  const newLow = Math.imul(low, otherLow) >>> 0;
  // A float64 gets the product's top 53 bits right, which is enough to tell what is carried.
  const carried = Math.round((low * otherLow - newLow) / 2 ** 32);
  high = (Math.imul(high, otherLow) + Math.imul(low, otherHigh) + carried) >>> 0;
  low = newLow;
}

function xorWithShifted(places) {
  low = (low ^ (low >>> places) ^ (high << (32 - places))) >>> 0;
  high = (high ^ (high >>> places)) >>> 0;
}

function makeWord(seed, position) {
  high = Math.floor((position + 1) / 2 ** 32);
  low = (position + 1) >>> 0;
  multiplyBy(0x9e3779b9, 0x7f4a7c15);
  high = (high + (low + seed >= 2 ** 32 ? 1 : 0)) >>> 0;
  low = (low + seed) >>> 0;
  xorWithShifted(30);
  multiplyBy(0xbf58476d, 0x1ce4e5b9);
  xorWithShifted(27);
  multiplyBy(0x94d049bb, 0x133111eb);
  xorWithShifted(31);
}

/** The values of a 16-bit float, from a Uint16Array of their bits. */
export const float16 = (bits) => new ShortFloats("float16", 10, bits);
export const bfloat16 = (bits) => new ShortFloats("bfloat16", 7, bits);

class ShortFloats {
  constructor(type, fractionBits, bits) {
    Object.assign(this, { type, fractionBits, bits: Uint16Array.from(bits) });
  }

  /** Decode each value: a sign, an exponent, and then so many bits of fraction. */
  toNumbers() {
    const topExponent = 0x7fff >> this.fractionBits;
    return Float64Array.from(this.bits, (bits) => {
      const exponent = (bits >> this.fractionBits) & topExponent;
      const fraction = (bits / 2 ** this.fractionBits) % 1;
      const scale = 2 ** (Math.max(exponent, 1) - (topExponent >> 1));
      let size = (exponent === 0 ? fraction : 1 + fraction) * scale;
      if (exponent === topExponent) size = fraction > 0 ? NaN : Infinity;
      return bits >> 15 ? -size : size;
    });
  }
}

/** Give the protocol's name for the type of a sampler's result, and the result as a typed array. */
function typed(result) {
  if (result instanceof ShortFloats) return [result.type, result.bits];
  if (Array.isArray(result)) {
    const rows = result.flat(Infinity);
    const values = rows.flatMap((row) => (ArrayBuffer.isView(row) ? Array.from(row) : row));
    if (values.length && values.every((value) => typeof value === "boolean")) {
      return ["bool", Uint8Array.from(values)];
    }
    if (values.length && values.every((value) => typeof value === "bigint")) {
      const isSigned = values.some((value) => value < 0n);
      const packed = (isSigned ? BigInt64Array : BigUint64Array).from(values);
      // One that does not fit 64 bits would wrap round, and might then pass for a sound value.
      if (values.every((value, index) => value === packed[index])) return typed(packed);
    }
    // Anything else that is no number, such as the undefined beyond an array's end, becomes NaN.
    const isNumber = (value) => typeof value === "number" || typeof value === "bigint";
    return typed(Float64Array.from(values, (value) => (isNumber(value) ? Number(value) : NaN)));
  }
  if (!result?.BYTES_PER_ELEMENT) {
    throw new Misuse(`the sampler must return an array, but returned ${typeof result}`);
  }
  return [result[Symbol.toStringTag].toLowerCase().replace(/big|clamped|array/g, ""), result];
}

/** One call of the sampler. `serve` makes one for each request, and so does a report's witness. */
export class Call {
  arguments = {};
  /** The number of words that have been taken since the seed. */
  position = 0;
  /** Four numbers for each forced word: the low and high halves of its position, then its own. */
  forced = [];
  #nextForced = 0;

  constructor(seed) {
    const takeWord = () => {
      const { forced, position } = this;
      const next = this.#nextForced;
      if (next < forced.length && forced[next] + forced[next + 1] * 2 ** 32 === position) {
        low = forced[next + 2];
        high = forced[next + 3];
        this.#nextForced += 4;
      } else {
        makeWord(seed, position);
      }
      this.position += 1;
    };
    /** A number in [0, 1), from the top 53 bits of a word. */
    this.rng = () => {
      takeWord();
      return (high * 2 ** 21 + (low >>> 11)) / 2 ** 53;
    };
    /** The top 32 bits of a word. */
    this.rng.uint32 = () => {
      takeWord();
      return high;
    };
    /** A whole word, as a BigInt. */
    this.rng.uint64 = () => {
      takeWord();
      return (BigInt(high) << 32n) | BigInt(low);
    };
  }

  /** Hand out this word, a BigInt, at this position. Force positions in rising order. */
  force(position, word) {
    const halves = [position >>> 0, Math.floor(position / 2 ** 32), word % 2n ** 32n, word >> 32n];
    this.forced.push(...halves.map(Number));
  }

  set(name, value) {
    const fitsNumber = typeof value !== "bigint" || Number.isSafeInteger(Number(value));
    this.arguments[name] = fitsNumber ? Number(value) : value;
  }

  /** If there are fewer values than the shape holds, they are repeated. */
  setArray(name, shape, values) {
    const array = new Float64Array(countOf(shape));
    for (let index = 0; index < array.length; index++) array[index] = values[index % values.length];
    this.arguments[name] = Object.assign(array, { shape });
  }

  /** Call the sampler, and give its values as plain numbers. */
  async run(sampler) {
    const result = await sampler({ rng: this.rng, ...this.arguments });
    if (result instanceof ShortFloats) return result.toNumbers();
    return Float64Array.from(typed(result)[1], Number);
  }
}

const countOf = (shape) => shape.reduce((count, length) => count * length, 1);

/** Reads lines and binary data from standard input. The program ends when its input does. */
class Requests {
  #chunks = process.stdin[Symbol.asyncIterator]();
  #unread = Buffer.alloc(0);

  async #readMore() {
    const { value, done } = await this.#chunks.next();
    if (done) process.exit(0);
    return value;
  }

  async fields() {
    while (!this.#unread.includes(10)) {
      this.#unread = Buffer.concat([this.#unread, await this.#readMore()]);
    }
    const line = await this.binary(this.#unread.indexOf(10) + 1);
    return Buffer.from(line).toString().trim().split(" ");
  }

  async binary(byteCount) {
    const bytes = new Uint8Array(byteCount);
    for (let filled = 0; filled < byteCount; ) {
      if (!this.#unread.length) this.#unread = await this.#readMore();
      const copied = this.#unread.copy(bytes, filled);
      this.#unread = this.#unread.subarray(copied);
      filled += copied;
    }
    return bytes.buffer;
  }

  async next() {
    const [, seed, skip, forcedCount, argumentCount] = (await this.fields()).map(Number);
    const call = new Call(seed);
    call.position = skip;
    call.forced = new Uint32Array(await this.binary(16 * forcedCount));
    for (let index = 0; index < argumentCount; index++) {
      const [name, form, valueOrAxes, ...lengths] = await this.fields();
      if (form === "integer") {
        call.set(name, BigInt(valueOrAxes));
        continue;
      }
      const shape = lengths.map(Number);
      const values = new Float64Array(await this.binary(8 * countOf(shape)));
      call.arguments[name] = shape.length ? Object.assign(values, { shape }) : values[0];
    }
    return call;
  }
}

/** Give the sampler's arguments, in an object where a misspelt name is an error, not undefined. */
function argumentsOf(call, names) {
  return new Proxy(
    { rng: call.rng, ...call.arguments },
    {
      get(given, name) {
        const isKnown = typeof name !== "string" || names.includes(name) || name in {};
        // Awaiting the object asks for `then`, and printing it as JSON asks for `toJSON`.
        if (isKnown || name === "then" || name === "toJSON") return given[name];
        throw new Misuse(`the sampler reads ${name}, which its signature does not name`);
      },
    },
  );
}

function replyToError(error) {
  if (error instanceof Misuse) return ["misused", Buffer.from(error.message)];
  if (error instanceof Unsupported) return ["unsupported", Buffer.from(error.message)];
  return ["raised", Buffer.from(String(error))];
}

/**
 * Answer the validator's requests until it has no more. `signature` names the sampler's arguments,
 * as in "rng, loc=0, scale=1, size".
 */
export async function serve(signature, sampler) {
  // Keep the real standard output for the replies, and send all later printing to standard error.
  const write = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr);

  const names = signature.split(",").map((part) => part.split("=")[0].trim());
  const requests = new Requests();
  write(`workbench-protocol 1\njs\nNode.js ${process.versions.node}\n${signature}\n`);
  while (true) {
    const call = await requests.next();
    let type, content;
    try {
      [type, content] = typed(await sampler(argumentsOf(call, names)));
    } catch (error) {
      [type, content] = replyToError(error);
    }
    const head = Buffer.from(`reply ${type} ${content.length} ${call.position}\n`);
    const bytes = new Uint8Array(content.buffer, content.byteOffset, content.byteLength);
    write(Buffer.concat([head, bytes, Buffer.from("end\n")]));
  }
}
