"""Raw random words, as a generator gives them before any sampler.

All the bits should be fair and independent, so any *field*, or run of adjacent bits, is a uniform
number. One field from each of three successive words is judged as a single outcome, for the lowest,
middle and highest bits. That shows a generator whose triples lie on a few planes, as RANDU's do in
lesson 01.

Successive words are also stacked into square matrices of bits, whose ranks modulo 2 have a known
law. A generator that is made of shifts and xors, such as xorshift32, gives other ranks.

Three modules hold the searches. `laws/bit_relations.py` seeks bits that tell something about other
bits, `linear_complexity.py` a bit that is an xor of its earlier values, and `birthday_spacings.py`
points on a lattice that is too fine for the fields to show.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.laws.bit_relations import (
    MOST_WORDS_IN_STRETCHES,
    WIDEST_FOR_TRIPLES,
    WordCounts,
    Words,
    count_ones,
    planes,
    words_for_triples,
    worst_lag,
    worst_stretch,
)
from workbench.validation.laws.structured.base import (
    Projection,
    RowLaw,
    Search,
    Structure,
    Survey,
    Suspect,
    Totals,
    equal_chances,
)
from workbench.validation.laws.structured.birthday_spacings import BirthdaySpacings
from workbench.validation.laws.structured.linear_complexity import LinearComplexity
from workbench.validation.laws.tables import CodedLaw
from workbench.validation.values.arguments import whole_number
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Floats

#: Narrow words are joined, as many as fit in so many bits, to make one row of a matrix.
_MATRIX_BITS = 32
#: Matrices that fall this far or further short of full rank are rare, and are counted together.
_MOST_MISSING_RANKS = 3


def _words(rows: NDArray[Any], noise: np.random.Generator) -> Words:
    return rows[:, 0].astype(np.uint64)


def _field(lowest: int, bits: int, words: Words) -> Words:
    """Return so many `bits` of each word, from bit `lowest` up, as a number."""
    return words >> np.uint64(lowest) & np.uint64(2**bits - 1)


def _joined_fields(lowest: int, bits: int, count: int, words: Words) -> Words:
    """Join one field from each of `count` successive words, with the first word's highest."""
    fields = _field(lowest, bits, words[: words.size // count * count]).reshape(-1, count)
    return np.asarray(np.bitwise_or.reduce(fields << np.arange(count, dtype="u8")[::-1] * bits, 1))


def _name_triple(bits: int, code: int) -> tuple[int, ...]:
    """Split the code of three joined fields, each of so many `bits`, for a message."""
    return tuple(code >> place * bits & 2**bits - 1 for place in (2, 1, 0))


def _ones_of_each_bit(width: int, words: Words) -> NDArray[Any]:
    return count_ones(planes(words, width))


def _within_words(width: int, words: Words) -> Suspect:
    pvalue, z, text = WordCounts.of(words, width).worst()
    most = words_for_triples(width)
    left_out = f"Triples of bits were counted in up to {most:,} words at a time."
    return Suspect(pvalue, z, text, left_out=left_out if words.size > most else "")


def _between_words(width: int, words: Words) -> Suspect:
    return Suspect(*worst_lag(words, width))


def _along_the_words(width: int, words: Words) -> Suspect:
    left_out = []
    if words.size > MOST_WORDS_IN_STRETCHES:
        left_out.append(
            "Bits that change along the words were sought in the first "
            f"{MOST_WORDS_IN_STRETCHES:,}."
        )
    if width > WIDEST_FOR_TRIPLES:
        left_out.append("Three bits that are tied in only one stretch were not sought.")
    return Suspect(*worst_stretch(words, width), left_out=" ".join(left_out))


def _missing_ranks(width: int, joined: int, words: Words) -> NDArray[Any]:
    """Return how far each square matrix of bits falls short of full rank.

    A matrix's row is `joined` words in one integer, so one xor adds two rows modulo 2. Elimination
    clears each row's lowest set bit from the later rows, and leaves a zero for each missing rank.
    """
    size = width * joined
    rows = _joined_fields(0, width, joined, words)
    rows = rows[: rows.size // size * size].reshape(-1, size).T.copy()
    for i, row in enumerate(rows):
        pivot = row & -row
        rows[i + 1 :] ^= row * (rows[i + 1 :] & pivot != 0)
    return np.asarray(np.minimum((rows == 0).sum(axis=0), _MOST_MISSING_RANKS))


def _rank_chances(size: int) -> Floats:
    """Return the chances that a random square matrix of bits lacks 0, 1, 2, or more ranks.

    Add the rows one by one. A new row raises the rank r unless it is one of the 2**r sums of the
    rows before, which has the chance 2**(r - size).
    """
    chances = np.eye(size + 1)[0]
    stays = 2.0 ** (np.arange(size + 1) - size)
    for _ in range(size):
        chances = chances * stays + np.roll(chances * (1 - stays), 1)
    return np.append(chances[: -_MOST_MISSING_RANKS - 1 : -1], chances[:-_MOST_MISSING_RANKS].sum())


def _name_rank(size: int, missing: int) -> str:
    return f"rank {size - missing}{' or less' if missing == _MOST_MISSING_RANKS else ''}"


class Bits(RowLaw):
    """Words of `width` fair and independent bits, as a generator gives them before any sampler.

    A check against this law fails the classic generators, as docs/generators.md shows. One is the
    Mersenne Twister, whose bits are linear; that seldom harms a simulation. TestU01 and PractRand
    go much further.

    >>> import numpy as np, workbench as wb
    >>> wb.check(np.random.PCG64(0).random_raw(100_000), Bits(64)).verdict
    'pass'
    """

    shape = ()
    noun = "words"

    def __init__(self, width: int) -> None:
        self.width = whole_number("width", width, 1, 64)

    def __repr__(self) -> str:
        return f"Bits({self.width})"

    def arranged(self, chunk: NDArray[Any]) -> NDArray[Any]:
        if chunk.dtype.kind == "i" and 8 * chunk.itemsize == self.width:  # The sign is a bit too.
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
        high = min(width, 5)
        low = min(width, 3)
        # A field is given by its lowest bit and its number of bits.
        fields = {(width - high, high): "highest", (0, low): "lowest"}
        if width >= 12:
            fields[width // 2 - 2, 4] = "middle"
        for (lowest, bits), which in fields.items():
            name = f"the {which} {bits} bits of three words in a row"
            law = CodedLaw(np.ones(8**bits), partial(_name_triple, bits), name)
            triples = partial(_joined_fields, lowest, bits, 3)
            yield Projection(name, triples, law, per_row=1 / 3, ordered=False)
        joined = max(_MATRIX_BITS // width, 1)
        size = width * joined
        name = f"the ranks of {size} × {size} matrices of bits"
        law = CodedLaw(_rank_chances(size), partial(_name_rank, size), name)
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
            aspect="independence",
            needs_order=True,
        )
        yield Search(
            "bit-lags",
            partial(_between_words, self.width),
            "bits-related-at-a-lag",
            "No bit follows any bit of an earlier word.",
            aspect="independence",
            needs_order=True,
        )

    def _surveys(self, n: int) -> Iterator[Survey]:
        yield Survey(
            "linear-complexity",
            LinearComplexity(self.width, n),
            "bits-linear",
            "No xor of a bit's earlier values was found to predict it.",
        )
        yield Survey(
            "birthday-spacings",
            BirthdaySpacings(self.width, n),
            "on-a-lattice",
            "The spacings between sorted points repeat no more often than chance allows.",
        )

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        width = self.width
        dtype = recording.dtype
        if dtype.kind not in "biu" and recording.dtype_grid.gap(np.array([2.0**width]), -1) > 1:
            raise TypeError(f"{dtype} cannot hold words of {width} bits; pass them as integers")
        counts = partial(_ones_of_each_bit, width)
        name = "The number of words with bit {} set".format
        return [
            Structure(
                description=f"words of {width} random bits",
                width=1,
                noun=self.noun,
                rule=f"Words must be whole numbers from 0 to 2**{width} - 1.",
                possible=self._possible,
                projections=list(self._projections()),
                totals=[Totals("each-bit", counts, "binomial", np.full(width, 0.5), name)],
                read=np.asarray,
                prepare=_words,
                searches=list(self._searches()),
                surveys=list(self._surveys(n)),
                log_chances=partial(equal_chances, -width * math.log(2)),
                unexamined=(
                    "Relations among four or more bits, or three in different words, were sought "
                    "only in some fields of bits, in the ranks of matrices, and as exact linear "
                    "rules or lattices."
                ),
            )
        ]
