"""The launches of the samplers that work along rows of classes: categorical draws and tokens.

A categorical draw needs a row's running sums, which a CPU makes one after another. To make them in
parallel, a row is cut into *segments* of up to 256 classes. One launch sums each segment, a second
accumulates those sums along each row, and a third lets each draw search first the segments and then
one segment. The weights are integers, so the order of the additions changes no sum.

Tokens take a single launch, which kernels/tokens.cu explains.
"""

import struct
from typing import NamedTuple, Self

import numpy as np

from workbench.backends.cupy.card import Card, Struct
from workbench.backends.cupy.operands import encode, operand, row_starts
from workbench.backends.cupy.sources import C_TYPES, FORMS, MOST_THREADS, name_of
from workbench.backends.protocol import Array, Parameter, Rows, Stream, weight_bits_for

_WARP = 32
_CLASSES_PER_LANE = 8
_LEAST_TOKENS_PER_WARP = 256
#: One block has a whole row of tokens to get through, so it gets more threads than is usual.
_TOKEN_BLOCK_FACTOR = 4


class Layout(NamedTuple):
    """How rows are cut into segments, each for a team of threads. See kernels/rows.cuh."""

    rows: int
    classes: int
    #: The threads in a team, a power of two up to a warp's 32.
    lanes: int
    #: The classes in a segment.
    span: int
    #: The segments in a row.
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
    """Return each row's maximum, minimum and sum."""
    layout = Layout.of(matrix)
    real = C_TYPES[name_of(matrix.dtype)]
    parts = card.empty((layout.rows, layout.segments, 3), np.float64)
    maxima, minima, sums = (
        card.empty((layout.rows,), dtype) for dtype in (matrix.dtype, matrix.dtype, np.float64)
    )
    card.launch(f"summarise_segments<{real}>", layout.segment_threads, matrix, layout.struct, parts)
    threads = layout.rows * layout.lanes
    card.launch(f"summarise_rows<{real}>", threads, parts, layout.struct, maxima, minima, sums)
    return maxima, minima, sums


class _Table:
    """Rows on the card, with their integer weights summed.

    `wholes` holds the running sum at the end of each segment. With `every_sum`, `within` holds the
    running sum at each class inside its segment, which pays when there are many draws. With
    `totals`, each row's total also counts the weights' fractions, as a log-probability must.
    """

    def __init__(self, card: Card, rows: Rows, *, every_sum: bool, totals: bool) -> None:
        values = card.upload(rows.values)
        maxima = card.upload(rows.maxima)
        layout = Layout.of(values)
        self.real = C_TYPES[name_of(values.dtype)]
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
    kernel = f"categorical<{table.real}>"
    pairs = (out.size + 1) // 2  # A Philox block has the words of two draws.
    by_row = None if stream.by_row is None else card.upload(stream.by_row)
    card.launch(kernel, pairs, encode(stream), by_row, table.struct, *sums, *results, draws)


def without_replacement(card: Card, stream: Stream, rows: Rows, out: Array) -> None:
    """Give each class a random key, and merge-sort each row's keys as far as the draws reach."""
    if not out.size:
        return
    count = rows.values.size
    classes = rows.values.shape[1]
    draws = out.shape[1]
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
    # These sum the incoming gradient over the draws of each class, and of each row.
    picked = card.zeros((count, classes), np.float64)
    pulled = card.zeros((count,), np.float64)
    pulls = (operand(card, samples), operand(card, incoming, shape))
    card.launch("gather_pulls", size, *pulls, picked, pulled, classes, size // max(count, 1), size)

    table = _Table(card, rows, every_sum=False, totals=True)
    sums = (picked, pulled, table.totals)
    arrays = (operand(card, base), operand(card, out))
    card.launch(f"gradient<{table.real}>", out.size, table.struct, *sums, *arrays)


def sample_tokens(
    card: Card,
    stream: Stream,
    logits: Array,
    filters: Array,
    out: Array | None,
    log_prob: Array | None,
    probs: Array | None = None,
) -> bool:
    """Draw tokens into `out`, or write their law to `probs`. Return whether every row was sound."""
    logits = card.upload(logits)
    rows = len(filters)
    classes = logits.shape[-1]
    # Each upload costs as much as a launch, so the rows' streams and filters travel together.
    settings = np.zeros((rows, 6), np.uint64)
    settings[:, 2:] = filters.view(np.uint64)
    if stream.by_row is not None:  # It is None only when the law is wanted, and no draw.
        settings[:, :2] = stream.by_row
    status = card.zeros((1,), np.uint32)
    warps = -(-classes // _LEAST_TOKENS_PER_WARP)
    card.launch_blocks(
        f"tokens<{C_TYPES[name_of(logits.dtype)]}>",
        rows,
        min(_TOKEN_BLOCK_FACTOR * card.threads, MOST_THREADS, _WARP * warps),
        *(encode(stream), card.upload(settings), row_starts(card, logits), logits.strides[-1]),
        *(rows, classes, weight_bits_for(classes)),
        *(out, operand(card, 0.0 if log_prob is None else log_prob), probs, status),
    )
    return not card.download(status)[0]


def token_probs(card: Card, logits: Array, filters: Array, out: Array) -> bool:
    return sample_tokens(card, Stream(0, 0), logits, filters, out=None, log_prob=None, probs=out)
