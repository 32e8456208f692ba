"""Raw random words.

Fields of bits are judged as numbers, and square matrices of bits by their ranks. `bit_relations.py`
seeks bits that tell something about other bits, in one word or at any lag.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.laws import bit_relations
from workbench.validation.laws.bit_relations import (
    MOST_WORDS,
    WIDEST_FOR_TRIPLES,
    WordCounts,
    Words,
    worst_stretch,
)
from workbench.validation.laws.structured.base import (
    Projection,
    RowLaw,
    Search,
    Structure,
    Suspect,
    Totals,
    equal_chances,
)
from workbench.validation.laws.tables import CodedLaw
from workbench.validation.values.arguments import whole_number
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Floats

_LEAST_MATRIX, _RANKS_APART = 32, 3


def _words(rows: NDArray[Any], noise: np.random.Generator) -> Words:
    return rows[:, 0].astype(np.uint64)


def _field(lowest: int, bits: int, words: Words) -> Words:
    return words >> np.uint64(lowest) & np.uint64(2**bits - 1)


def _joined(lowest: int, bits: int, count: int, words: Words) -> Words:
    """One field from each of `count` successive words, the first of them highest."""
    fields = _field(lowest, bits, words[: words.size // count * count]).reshape(-1, count)
    return np.asarray(np.bitwise_or.reduce(fields << np.arange(count, dtype="u8")[::-1] * bits, 1))


def _triple(bits: int, code: int) -> tuple[int, ...]:
    return tuple(code >> place * bits & 2**bits - 1 for place in (2, 1, 0))


def _ones(width: int, words: Words) -> NDArray[Any]:
    return bit_relations.ones(bit_relations.planes(words, width))


def _within_words(width: int, words: Words) -> Suspect:
    pvalue, z, text = WordCounts.of(words, width).worst()
    most = bit_relations.words_for_triples(width)
    left_out = f"Triples of bits were counted in up to {most:,} words at a time."
    return Suspect(pvalue, z, text, left_out=left_out if words.size > most else "")


def _between_words(width: int, words: Words) -> Suspect:
    return Suspect(*bit_relations.worst_lag(words, width))


def _along_the_words(width: int, words: Words) -> Suspect:
    left_out = []
    if words.size > MOST_WORDS:
        left_out.append(
            f"Bits that change along the words were sought in the first {MOST_WORDS:,}."
        )
    if width > WIDEST_FOR_TRIPLES:
        left_out.append("Three bits that are tied in only one stretch were not sought.")
    return Suspect(*worst_stretch(words, width), left_out=" ".join(left_out))


def _missing_ranks(width: int, joined: int, words: Words) -> NDArray[Any]:
    """How far square matrices of bits fall short of full rank, by elimination modulo 2."""
    size, rows = width * joined, _joined(0, width, joined, words)
    rows = rows[: rows.size // size * size].reshape(-1, size).T.copy()
    for i, row in enumerate(rows):
        pivot = row & -row
        rows[i + 1 :] ^= row * (rows[i + 1 :] & pivot != 0)
    return np.asarray(np.minimum((rows == 0).sum(axis=0), _RANKS_APART))


def _rank_chances(size: int) -> Floats:
    """A new row raises the rank r unless it is one of the 2**r sums of those before."""
    chances, stays = np.eye(size + 1)[0], 2.0 ** (np.arange(size + 1) - size)
    for _ in range(size):
        chances = chances * stays + np.roll(chances * (1 - stays), 1)
    return np.append(chances[: -_RANKS_APART - 1 : -1], chances[:-_RANKS_APART].sum())


def _rank(size: int, missing: int) -> str:
    return f"rank {size - missing}{' or less' if missing == _RANKS_APART else ''}"


class Bits(RowLaw):
    """Words of `width` fair and independent bits, as a generator gives them before any sampler.

    It finds the classic faults. TestU01 and PractRand go much further.

    >>> import numpy as np, workbench as wb
    >>> wb.check(np.random.PCG64(0).random_raw(100_000), Bits(64)).verdict
    'pass'
    """

    shape, noun = (), "words"

    def __init__(self, width: int) -> None:
        self.width = whole_number("width", width, 1, 64)

    def __repr__(self) -> str:
        return f"Bits({self.width})"

    def arranged(self, chunk: NDArray[Any]) -> NDArray[Any]:
        if chunk.dtype.kind == "i" and 8 * chunk.itemsize == self.width:  # the sign is a bit too
            return chunk.astype(f"u{chunk.itemsize}").ravel()
        return chunk.ravel()

    def _possible(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        x = rows[:, 0].astype(np.uint8) if rows.dtype == bool else rows[:, 0]
        return np.asarray((x >= 0) & (x <= 2**self.width - 1) & (x % 1 == 0))

    def _projections(self) -> Iterator[Projection]:
        width = self.width
        yield Projection("whole words", np.asarray, stats.randint(0, 2**width))
        if width > 2:
            lowest_two = partial(_field, 0, 2)
            yield Projection("the lowest 2 bits", lowest_two, np.full(4, 0.25), ordered=False)
        high, low = min(width, 5), min(width, 3)
        fields = {(width - high, high): "highest", (0, low): "lowest"}
        fields |= {(width // 2 - 2, 4): "middle"} if width >= 12 else {}
        for (lowest, bits), which in fields.items():
            name = f"the {which} {bits} bits of three words in a row"
            law = CodedLaw(np.ones(8**bits), partial(_triple, bits), name)
            triples = partial(_joined, lowest, bits, 3)
            yield Projection(name, triples, law, per_row=1 / 3, ordered=False)
        size = width * (joined := max(_LEAST_MATRIX // width, 1))
        name = f"the ranks of {size} × {size} matrices of bits"
        law = CodedLaw(_rank_chances(size), partial(_rank, size), name)
        ranks = partial(_missing_ranks, width, joined)
        yield Projection(name, ranks, law, per_row=1 / (size * joined), ordered=False)

    def _searches(self) -> Iterator[Search]:
        if self.width > 1:
            pass_message = "No bit follows another bit of its word, or the xor of two others."
            yield Search(
                "bit-relations", partial(_within_words, self.width), "bits-related", pass_message
            )
        yield Search(
            "digit-drift",
            partial(_along_the_words, self.width),
            "drift",
            "No bit or pair of bits changes along the words.",
            "independence",
            needs_order=True,
        )
        yield Search(
            "bit-lags",
            partial(_between_words, self.width),
            "bits-related-at-a-lag",
            "No bit follows any bit of an earlier word.",
            "independence",
            needs_order=True,
        )

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        width, dtype = self.width, recording.dtype
        if dtype.kind not in "biu" and recording.own_floats.gap(np.array([2.0**width]), -1) > 1:
            raise TypeError(f"{dtype} cannot hold words of {width} bits; pass them as integers")
        ones, name = partial(_ones, width), "The number of words with bit {} set".format
        return [
            Structure(
                f"words of {width} random bits",
                1,
                self.noun,
                f"Words must be whole numbers from 0 to 2**{width} - 1.",
                self._possible,
                list(self._projections()),
                [Totals("each-bit", ones, "binomial", np.full(width, 0.5), name)],
                read=np.asarray,
                prepare=_words,
                searches=list(self._searches()),
                log_chances=partial(equal_chances, -width * math.log(2)),
                unexamined=(
                    "Relations among four or more bits, or three in different words, were sought "
                    "only in some fields of bits and in the ranks of matrices."
                ),
            )
        ]
