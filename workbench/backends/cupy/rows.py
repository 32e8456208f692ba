"""Launches for the kernels that work along rows of classes."""

import struct
from typing import NamedTuple, Self

import numpy as np

from workbench.backends.cupy.card import Card, Struct
from workbench.backends.cupy.operands import encode, operand
from workbench.backends.cupy.sources import C_TYPES, FORMS, name_of
from workbench.backends.protocol import Array, Parameter, Rows, Stream

_WARP = 32
_CLASSES_PER_LANE = 8


class Layout(NamedTuple):
    """How rows are cut into segments, each for a team of threads. See kernels/rows.cuh."""

    rows: int
    classes: int
    lanes: int
    span: int
    segments: int

    @classmethod
    def of(cls, matrix: Array) -> Self:
        rows, classes = matrix.shape
        lanes = min(1 << ((classes - 1) // _CLASSES_PER_LANE).bit_length(), _WARP)
        span = lanes * min(-(-classes // lanes), _CLASSES_PER_LANE)
        return cls(rows, classes, lanes, span, -(-classes // span))

    @property
    def struct(self) -> Struct:
        return Struct(struct.pack("=5q", *self))

    @property
    def segment_threads(self) -> int:
        return self.rows * self.segments * self.lanes


def summarise(card: Card, matrix: Array) -> tuple[Array, Array, Array]:
    layout, real = Layout.of(matrix), C_TYPES[name_of(matrix.dtype)]
    parts = card.empty((layout.rows, layout.segments, 3), np.float64)
    maxima, minima, sums = (
        card.empty((layout.rows,), dtype) for dtype in (matrix.dtype, matrix.dtype, np.float64)
    )
    card.launch(f"summarise_segments<{real}>", layout.segment_threads, matrix, layout.struct, parts)
    threads = layout.rows * layout.lanes
    card.launch(f"summarise_rows<{real}>", threads, parts, layout.struct, maxima, minima, sums)
    return maxima, minima, sums


class _Table:
    """Rows on the device, with their integer weights summed."""

    def __init__(self, card: Card, rows: Rows, *, every_sum: bool, totals: bool) -> None:
        values, maxima = card.upload(rows.values), card.upload(rows.maxima)
        layout, self.real = Layout.of(values), C_TYPES[name_of(values.dtype)]
        head = (
            card.address(values),
            card.address(maxima),
            FORMS.index(rows.form),
            rows.weight_bits,
        )
        self.struct = Struct(struct.pack("=2Q7q", *head, *layout), (values, maxima))

        self.wholes = card.empty((layout.rows, layout.segments), np.uint64)
        self.within = card.empty(values.shape, np.uint64) if every_sum else None
        self.totals = card.empty((layout.rows,), np.float64) if totals else None
        fractions = card.empty(self.wholes.shape, np.uint64) if totals else None
        sums = (self.wholes, fractions)
        card.launch(
            f"sum_segments<{self.real}>", layout.segment_threads, self.struct, *sums, self.within
        )
        threads = layout.rows * layout.lanes
        card.launch(
            "accumulate_segments", threads, layout.struct, rows.weight_bits, *sums, self.totals
        )


def categorical(card: Card, stream: Stream, rows: Rows, out: Array, log_prob: Array | None) -> None:
    draws = out.shape[1]
    table = _Table(
        card,
        rows,
        every_sum=draws > Layout.of(rows.values).segments,
        totals=log_prob is not None and rows.form != "probs",
    )
    sums = (table.wholes, table.within, table.totals)
    results = (operand(card, out), operand(card, 0.0 if log_prob is None else log_prob))
    kernel, pairs = f"categorical<{table.real}>", (out.size + 1) // 2
    by_row = None if stream.by_row is None else card.upload(stream.by_row)
    card.launch(kernel, pairs, encode(stream), by_row, table.struct, *sums, *results, draws)


def without_replacement(card: Card, stream: Stream, rows: Rows, out: Array) -> None:
    if not out.size:
        return
    count, classes, draws = rows.values.size, rows.values.shape[1], out.shape[1]
    keys = card.empty((count, 2), np.float64)
    order, merged = (card.empty((count,), np.int64) for _ in range(2))
    given = (encode(stream), operand(card, rows.values), rows.form == "logits")
    card.launch("gumbel_keys", count, *given, keys, order, count)
    for level in range((classes - 1).bit_length()):
        length = 1 << level
        live = -(-classes // length) * min(length, draws)
        threads = count // classes * live
        card.launch(
            "merge_runs", threads, keys, order, merged, length, draws, classes, live, threads
        )
        order, merged = merged, order
    card.launch("first_of_rows", out.size, order, operand(card, out), draws, classes, out.size)


def gradient(
    card: Card, rows: Rows, samples: Parameter, incoming: Parameter, base: Parameter, out: Array
) -> None:
    count, classes = rows.values.shape
    shape, size = ((), 1) if isinstance(samples, float) else (samples.shape, samples.size)
    picked, pulled = card.zeros((count, classes), np.float64), card.zeros((count,), np.float64)
    pulls = (operand(card, samples), operand(card, incoming, shape))
    card.launch("gather_pulls", size, *pulls, picked, pulled, classes, size // max(count, 1), size)

    table = _Table(card, rows, every_sum=False, totals=True)
    sums, arrays = (picked, pulled, table.totals), (operand(card, base), operand(card, out))
    card.launch(f"gradient<{table.real}>", out.size, table.struct, *sums, *arrays)
