"""The test of element pairs: do any two columns, or any two rows, depend on each other?

A *line* is a row, a column or any other slice of the array. There are three searches.

Correlated lines. One matrix product gives the correlation of every pair of lines (their Gram
matrix), for the values' levels and their magnitudes (see `data/arrangement.py`). Its cost grows
with the square of the number of lines. So with many lines it sees only the start of each, and with
very many we look only for pairs that are much alike. Each line then gets a *signature*: a bit for
each of some random planes, which says on which side of that plane the line lies. Lines that are
alike have like signatures, so sorting by a few of the bits makes them neighbours.

One line as a function of another, with which it may have hardly any correlation. Put the first line
in order, and the second then changes little from place to place. That is the idea of Chatterjee's
coefficient, and it needs no guess at the function.

A square matrix that resembles its transpose, which needs no search at all.

Why the p-value is valid. It comes from a bet on the worst pair (see `betting.py`). One line is
revealed whole, and gives the clues to the other. The urn holds only the second line's values, so
the two lines need not follow the same law.

How the wealth of 1 is shared. Correlations have 0.7, functions 0.2 and the transpose 0.1. The first
two are split evenly among the ways to slice the array, and then among the ordered pairs of lines. A
correlation's part is split again among the pairs of scores and the starts of a stretch.

Sources. Chatterjee, "A new coefficient of correlation", Journal of the American Statistical
Association 116, 2021, which `scipy.stats.chatterjeexi` computes. The bets are our own.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import betting
from workbench.validation.battery.base import Evidence, Result, Test
from workbench.validation.battery.betting import Pattern
from workbench.validation.battery.rows_and_columns import SHORTEST_LINE
from workbench.validation.data.arrangement import (
    LEVEL,
    Arrangement,
    Codes,
    Lines,
    Scores,
    counts_of,
)
from workbench.validation.values.grids import NOISE_SEED

_SHARE_OF_CORRELATIONS = 0.7
_SHARE_OF_FUNCTIONS = 0.2
_SHARE_OF_THE_TRANSPOSE = 0.1
_CODE = "dependent-pair"

#: One Gram matrix may take so many multiplications. Reading one of its entries costs as much as 64.
_MOST_PRODUCTS = 2**33
_COST_OF_AN_ENTRY = 64
#: A search that can afford to see only the start of each line must see at least so many values.
_SHORTEST_START = 128
_LINES_AT_ONCE = 512
#: A signature has this many words of 64 bits, and is made from at most so many of a line's values.
_SIGNATURE_WORDS = 2
_MOST_SIGNED_LENGTH = 1024
#: After each sort by signature, so many pairs of neighbours are compared in full.
_NEIGHBOURS_COMPARED = 16
#: These limit the time that the searches which sort may take.
_MOST_SORTED = 2**20
_MOST_SORTED_PRODUCTS = 2**25
_MOST_SUSPECTS = 3
#: In a shorter line, the bet is on the whole line and never on a stretch of it.
_SHORTEST_LINE_WITH_STRETCHES = 256


class _LinePair(NamedTuple):
    """Two lines that look correlated, by their numbers, and the score of each that shows it."""

    #: Roughly how surprising the correlation is.
    nats: float
    lines: tuple[int, int]
    scores: tuple[int, int]


# The search for correlated lines.


def _centred(data: Arrangement, cells: Codes, score: int) -> Scores:
    """Score a matrix of lines, and take each line's mean away."""
    scores = data.scored(cells, score, paired=True)
    scores -= scores.mean(axis=1, keepdims=True)
    return scores


def _affordable_length(count: int) -> int:
    """Return how long so many lines may be for their Gram matrix to be taken."""
    return 2 * _MOST_PRODUCTS // count**2 - _COST_OF_AN_ENTRY


def _worst_in_gram(data: Arrangement, cells: Codes, scores: range) -> Iterator[_LinePair]:
    """Yield the most correlated pair, for each block of lines and each pair of scores."""
    count, length = cells.shape
    matrices = [_centred(data, cells, score) for score in scores]
    for one, other in product(scores, scores):
        for first in range(0, count, _LINES_AT_ONCE):
            gram = matrices[one][first : first + _LINES_AT_ONCE] @ matrices[other][first:].T
            np.fill_diagonal(gram, 0)
            worst = max(gram.argmax(), gram.argmin(), key=lambda at: abs(gram.flat[at]))
            row, column = divmod(int(worst), gram.shape[1])
            nats = float(gram[row, column]) ** 2 / (2 * length)
            yield _LinePair(nats, lines=(first + row, first + column), scores=(one, other))


def _signatures(data: Arrangement, cells: Codes, noise: np.random.Generator) -> NDArray[np.uint64]:
    planes = noise.standard_normal((cells.shape[1], 64 * _SIGNATURE_WORDS), np.float32)
    blocks = np.array_split(cells, -(-len(cells) // (8 * _LINES_AT_ONCE)))
    sides = [np.packbits(_centred(data, block, LEVEL) @ planes > 0, axis=1) for block in blocks]
    return np.concatenate(sides).view(np.uint64)


def _most_alike(data: Arrangement, cells: Codes) -> Iterator[_LinePair]:
    """Sort the lines by signature several times, and yield each sort's most correlated pair."""
    noise = np.random.default_rng(NOISE_SEED)
    count = len(cells)
    signatures = _signatures(data, cells[:, :_MOST_SIGNED_LENGTH], noise)
    attempts = min(max(_MOST_SORTED // count, 2), 64)
    for attempt in range(attempts):
        # The key has just enough bits that few unrelated lines share one.
        bits = noise.permutation(64)[: count.bit_length() + 1].astype(np.uint64)
        word = signatures[:, attempt % _SIGNATURE_WORDS]
        # Inverting the words in which the first chosen bit is set gives opposite lines one key.
        inversion = -(word >> bits[0] & 1)
        keys = (word ^ inversion) & (np.uint64(1) << bits).sum()
        order = keys.argsort()
        ordered = signatures[order]
        differences = np.bitwise_count(ordered[1:] ^ ordered[:-1]).sum(axis=1, dtype=np.int16)
        # Unrelated lines differ in about half of their bits.
        likeness = abs(differences - 32 * _SIGNATURE_WORDS)
        best = np.argpartition(-likeness, _NEIGHBOURS_COMPARED)[:_NEIGHBOURS_COMPARED]
        ones = _centred(data, cells[order[best]], LEVEL)
        others = _centred(data, cells[order[best + 1]], LEVEL)
        nats = np.einsum("ij,ij->i", ones, others) ** 2 / (2 * cells.shape[1])
        at = best[nats.argmax()]
        numbers = (int(order[at]), int(order[at + 1]))
        yield _LinePair(float(nats.max()), lines=numbers, scores=(LEVEL, LEVEL))


def _suspects(data: Arrangement, lines: Lines) -> tuple[list[_LinePair], bool]:
    """Return the pairs that are worth a bet, and whether all levels were compared in full."""
    count, length = lines.cells.shape
    scores = data.main_scores
    if length > _affordable_length(count * len(scores)):
        scores = scores[:1]
    compared_length = min(length, _affordable_length(count))
    if compared_length >= min(length, _SHORTEST_START):
        pairs = _worst_in_gram(data, lines.cells[:, :compared_length], scores)
    else:
        pairs = _most_alike(data, lines.cells)
    # The best of count**2 pairs shows about 2 log(count) nats by chance.
    least_nats = 2 * math.log(count) - 2
    # Each pair of scores has its own suspects, since magnitudes are noisier than levels.
    chosen: list[_LinePair] = []
    for pair in sorted(pairs, reverse=True):
        rivals = [each.lines for each in chosen if each.scores == pair.scores]
        has_room = len(rivals) < _MOST_SUSPECTS and pair.lines not in rivals
        if has_room and pair.lines[0] != pair.lines[1] and pair.nats > least_nats:
            chosen.append(pair)
    return chosen, compared_length == length


# The bets.


def _scores_name(scores: tuple[int, int]) -> str:
    if scores[0] != scores[1]:
        return "values and magnitudes"
    return "normal scores" if scores[0] == LEVEL else "magnitudes"


def _bets_on_a_correlation(
    pair: _LinePair, data: Arrangement, lines: Lines, share: float
) -> Iterator[Pattern]:
    """Bet on a pair of lines, as a whole and where it is clearest, and yield the bets that won."""
    clues, outcomes = lines.cells[list(pair.lines)]
    length = clues.size
    clue_score, score = data.paired_scores[list(pair.scores)]
    strategies = betting.correlated(clue_score, score, data.shares)
    # A stretch is revealed before the rest of its line, so the urn starts with the whole line.
    urn = np.bincount(outcomes, minlength=score.size)
    stretches = [(0, length)]
    if length >= _SHORTEST_LINE_WITH_STRETCHES:
        products = (clue_score[clues] * score[outcomes]).astype(np.float32)
        stretches = betting.best_stretches(products, 0)
    for start, stop in stretches:
        stretch = slice(start, stop)
        bet_share = share * betting.share_of_start(start, length)
        winnings = betting.bet(clues[stretch], outcomes[stretch], urn, strategies, bet_share)
        if winnings.pvalue == 1:
            continue
        correlation = np.corrcoef(clue_score[clues[stretch]], score[outcomes[stretch]])[0, 1]
        where = f" at places {start:,} to {stop - 1:,}" if stop - start < 0.8 * length else ""
        text = (
            f"{data.line_names(lines, *sorted(pair.lines))} depend on each other{where}: their "
            f"{_scores_name(pair.scores)} have a correlation of {correlation:.2f}."
        )
        yield Pattern(winnings, _CODE, text)


def _bet_on_a_function(data: Arrangement, lines: Lines, share: float) -> Iterator[Pattern]:
    """Sort by each line in turn, and bet on the other line whose neighbours are then most alike."""
    count, length = lines.cells.shape
    searched_length = min(length, _MOST_SORTED_PRODUCTS // count**2, _MOST_SORTED // count)
    if searched_length < min(length, _SHORTEST_START) or data.counts.size < 3:
        return
    scores = np.ascontiguousarray(_centred(data, lines.cells[:, :searched_length], LEVEL).T)
    # sums[i, j] adds up the products of line j's neighbours, in the order that sorts line i.
    sums = np.empty((count, count))
    for line, order in enumerate(lines.grades[:, :searched_length].argsort(axis=1, kind="stable")):
        ordered = scores[order]
        sums[line] = np.einsum("ij,ij->j", ordered[1:], ordered[:-1])
    np.fill_diagonal(sums, 0)
    first, second = divmod(int(sums.argmax()), count)
    if sums.max() ** 2 / (2 * searched_length) < 2 * math.log(count) + 3:
        return
    # The first line is revealed whole, and decides the order in which the second is revealed.
    cells = lines.cells[second, lines.grades[first].argsort(kind="stable")]
    level = data.scores[LEVEL]
    winnings = betting.bet(
        clues=cells[:-1],
        outcomes=cells[1:],
        urn=np.bincount(cells[1:], minlength=level.size),
        strategies=betting.correlated(level, level, data.shares),
        share=share,
    )
    text = (
        f"{data.line_names(lines, first, second)} depend on each other: where the first has like "
        "values, so has the second."
    )
    yield Pattern(winnings, _CODE, text)


def _bets_on_the_transpose(data: Arrangement) -> Iterator[Pattern]:
    """In square matrices, take each element above the diagonal as the clue to its mirror image."""
    size = data.cells.shape[-1]
    if data.only_columns or size != data.cells.shape[-2]:
        return
    above = np.triu(np.ones((size, size), bool), 1)
    clues = data.cells[..., above].ravel()
    outcomes = data.cells.swapaxes(-1, -2)[..., above].ravel()
    urn = counts_of(outcomes, data.counts.size)
    for score in data.paired_scores:
        strategies = betting.correlated(score, score, data.shares)
        winnings = betting.bet(clues, outcomes, urn, strategies, _SHARE_OF_THE_TRANSPOSE / 2)
        yield Pattern(winnings, _CODE, "Elements [i, j] and [j, i] depend on each other.")


def element_pairs(evidence: Evidence) -> Result:
    """Search the pairs of lines in every slicing of the array, and report the strongest bet."""
    data = evidence.varied(SHORTEST_LINE)
    slicings = list(data.lines(SHORTEST_LINE))
    patterns: list[Pattern] = []
    counts_too_large = []
    for lines in slicings:
        count = len(lines.cells)
        suspects, is_complete = _suspects(data, lines)
        if not is_complete:
            counts_too_large.append(count)
        share_of_a_pair = 1 / (len(slicings) * count * (count - 1))
        for pair in suspects:
            share = _SHARE_OF_CORRELATIONS * share_of_a_pair / len(data.main_scores) ** 2
            patterns += _bets_on_a_correlation(pair, data, lines, share)
        if not betting.is_settled(patterns):
            patterns += _bet_on_a_function(data, lines, _SHARE_OF_FUNCTIONS * share_of_a_pair)
    patterns += _bets_on_the_transpose(data)
    unseen = ""
    if counts_too_large:
        unseen = f"weak dependence between two of the {min(counts_too_large):,} rows or columns"
    pass_message = "No two columns or rows depend on each other."
    return Result.of_pattern(betting.strongest(patterns), pass_message, unseen)


def _has_lines(evidence: Evidence) -> bool:
    """Say whether the data has several axes, and lines that are long enough to judge."""
    data = evidence.arrangement
    if data is None or not data.long_axes:
        return False
    fewest_lines: int = min(data.grades.shape[axis] for axis in data.long_axes)
    return data.n // fewest_lines >= SHORTEST_LINE


ELEMENT_PAIRS = Test(
    "element-pairs",
    "independence",
    weight=0.3,
    run=element_pairs,
    applies=_has_lines,
    searches=True,
    priority=70,
)
