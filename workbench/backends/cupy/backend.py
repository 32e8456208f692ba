"""The launches that make up each sampler. `protocol.Backend` describes each method.

A method picks the variant of a kernel that fits its arrays, packs the arguments, and launches
enough threads. Most make a small *group* of neighbouring values, which share a Philox block.
"""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from workbench.backends.cupy import rows as row_kernels
from workbench.backends.cupy.card import Card, Struct
from workbench.backends.cupy.device import CupyDevice
from workbench.backends.cupy.operands import (
    Deal,
    bit_offsets,
    encode,
    encode_part,
    is_plain,
    operand,
    variant,
)
from workbench.backends.cupy.sources import C_TYPES, name_of
from workbench.backends.protocol import Array, Parameter, Prepared, Rows, Shape, Stream


@lru_cache(256)
@np.errstate(all="ignore")
def exact_factor(divisor: float, dtype: np.dtype[Any]) -> float:
    """Find a float32 that dropout can multiply by in place of dividing, or return 0 if none does.

    A card divides in about ten instructions, and multiplies in one. A product with the rounded
    reciprocal is not always the rounded quotient, but a 16-bit dtype has few enough values to try
    them all.
    """
    if dtype.itemsize != 2:
        return 0.0
    finite = np.arange(int(np.array(np.inf, dtype).view(np.uint16)), dtype=np.uint16)
    x = finite.view(dtype).astype(np.float32)
    nearest = np.float32(1) / np.float32(divisor)
    quotients = (x / np.float32(divisor)).astype(dtype).tobytes()
    for factor in (nearest, np.nextafter(nearest, 0), np.nextafter(nearest, np.inf)):
        if (x * factor).astype(dtype).tobytes() == quotients:
            return float(factor)
    return 0.0


def _groups(count: int, size: int) -> int:
    return -(-count // size)


def _with_part(stream: Stream) -> list[Struct]:
    return [encode(stream), encode_part(stream.part)]


def _in_blocks(stream: Stream) -> bool:
    """Whether the call's elements take their words in one run, from the start of a block."""
    return stream.part is None or stream.part.is_whole_blocks


class CupyBackend:
    name = choice = "cupy"
    prepared: dict[object, Prepared] | None = None

    def __init__(self, card: Card) -> None:
        self.card = card
        self.device = CupyDevice(card)
        self.empty = card.empty
        self.versions = card.versions
        self.categorical = partial(row_kernels.categorical, card)
        self.without_replacement = partial(row_kernels.without_replacement, card)
        self.sample_tokens = partial(row_kernels.sample_tokens, card)
        self.token_probs = partial(row_kernels.token_probs, card)

    def prepare(self, kernel: str, *dtypes: object) -> None:
        return None

    def _operands(self, shape: Shape, *values: Parameter) -> list[Struct]:
        return [operand(self.card, value, shape) for value in values]

    def _fill(
        self, kernel: str, group: int, source: list[Struct], out: Array, *given: Parameter
    ) -> None:
        """Launch kernel(*source, *given, out, count), with a thread for each `group` values."""
        operands = self._operands(out.shape, *given, out)
        self.card.launch(kernel, _groups(out.size, group), *source, *operands, out.size)

    def _fill_floats(
        self, kernel: str, group: int, stream: Stream, out: Array, *given: Parameter
    ) -> None:
        kernel = variant(kernel, out, _in_blocks(stream) and is_plain(self.card, (out,), given))
        self._fill(kernel, group, _with_part(stream), out, *given)

    def _transform(
        self, kernel: str, x: Array, out: Array, *first: object, in_blocks: bool = True
    ) -> None:
        """Launch one of the kernels in dropout.cu that map x to out."""
        plain = in_blocks and is_plain(self.card, (x, out))
        deal = Deal.of(x)
        threads = _groups(x.size, 4) if plain and x.dtype.itemsize > 2 else deal.threads
        operands = self._operands(x.shape, x, out)
        self.card.launch(
            variant(kernel, out, plain), threads, *first, deal.struct, *operands, x.size
        )

    def bits(self, stream: Stream, out: Array) -> None:
        self._fill("bits", 4, [encode(stream)], out)  # `out` is always new, so it is plain.

    def uniform(self, stream: Stream, low: Parameter, high: Parameter, out: Array) -> None:
        plain = _in_blocks(stream) and is_plain(self.card, (out,), (low, high))
        if plain and out.dtype == np.float32 and (low, high) == (0, 1):
            self._fill("unit_uniform", 4, _with_part(stream), out)
        else:
            self._fill_floats("uniform", 16 // out.dtype.itemsize, stream, out, low, high)

    def normal(self, stream: Stream, loc: Parameter, scale: Parameter, out: Array) -> None:
        self._fill_floats("normal", 2 if out.dtype.itemsize == 8 else 8, stream, out, loc, scale)

    def truncated_normal(self, stream: Stream, *law_and_out: Parameter) -> None:
        *law, out = law_and_out
        kernel = f"truncated_normal<{C_TYPES[name_of(out.dtype)]}>"
        self._fill(kernel, 1, _with_part(stream), out, *law)

    def integers(self, stream: Stream, low: Parameter, span: Parameter, out: Array) -> None:
        self._fill("integers", 2, _with_part(stream), out, low, span)

    def permutation(self, stream: Stream, out: Array) -> None:
        card = self.card
        entries = card.empty(out.shape, np.uint64)
        card.launch("first_words", out.size, encode(stream), entries, out.size)
        card.sort(entries)
        card.launch("break_ties", out.size, encode(stream), entries, out, out.size)

    def bernoulli(self, stream: Stream, p: Parameter, out: Array) -> None:
        if isinstance(p, float):  # `out` is always new, so it is plain.
            self._fill("same_coin", 16, [encode(stream)], out, p)
            return
        self._fill("bernoulli", 2, [encode(stream)], out, p)

    def binomial(self, stream: Stream, n: Parameter, p: Parameter, out: Array) -> None:
        self._fill("binomial", 1, [encode(stream)], out, n, p)

    def multinomial(self, stream: Stream, n: Parameter, row: Array, rows: Rows, out: Array) -> None:
        card = self.card
        distributions, classes = rows.values.shape
        probs = operand(card, rows.values)
        later = card.empty(rows.values.shape, np.float64)
        card.launch("later_sums", distributions, probs, later, classes, distributions)
        given = self._operands(out.shape[:-1], n, row)
        count = out.size // classes
        arrays = (probs, later, operand(card, out))
        card.launch("multinomial", count, encode(stream), *given, *arrays, classes, count)

    def dropout(
        self,
        stream: Stream,
        threshold: int,
        x: Array,
        divisor: float,
        out: Array,
        mask: Array | None,
    ) -> None:
        first = (*_with_part(stream), threshold, mask, divisor, exact_factor(divisor, x.dtype))
        self._transform("dropout", x, out, *first, in_blocks=_in_blocks(stream))

    def draw_mask(self, stream: Stream, threshold: int, count: int, mask: Array) -> None:
        self.card.launch("draw_mask", mask.size, *_with_part(stream), threshold, mask, count)

    def apply_mask(self, mask: Array, noise: Shape, x: Array, divisor: float, out: Array) -> None:
        offsets = bit_offsets(noise, x.shape)
        mask = self.card.adopt("the mask", self.card.upload(mask))
        self._transform(
            "apply_mask", x, out, mask, offsets, divisor, exact_factor(divisor, x.dtype)
        )

    def multiply(self, x: Array, factor: float, out: Array) -> None:
        self._transform("multiply", x, out, factor)
