"""Any two columns, or any two rows, that depend on each other.

One matrix product gives the correlation of every pair of lines (their Gram matrix), for the values'
levels and their magnitudes. Its cost grows with the square of the number of lines. So with many
lines it sees only the start of each, and with very many we look only for pairs that are much alike.
Each line then gets a *signature*: on which side it lies of each of some random planes. Lines that
are alike have like signatures, so sorting by a few of its bits makes them neighbours.

One line may also be a function of another that has hardly any correlation with it. Put the first in
order, and the second then changes little from place to place. That is the idea of Chatterjee's
coefficient, and it needs no guess at the function.

The p-value comes from a bet on the worst pair (see `betting.py`), with one line as the clue to the
other. The urn holds the second line's own values, so the two need not follow the same law.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import betting
from workbench.validation.battery.base import Evidence, Result, Test
from workbench.validation.battery.betting import Pattern
from workbench.validation.battery.rows_and_columns import LEAST_LENGTH
from workbench.validation.data.arrangement import (
    LEVEL,
    Arrangement,
    Codes,
    Lines,
    Scores,
    counts_of,
)
from workbench.validation.values.grids import NOISE_SEED

#: The multiplications that one Gram matrix may take. Reading an entry costs as much as 64.
_MOST_PRODUCTS, _COST_OF_AN_ENTRY = 2**33, 64
_SHORTEST_START, _LINES_AT_ONCE = 128, 512
_SIGNATURE_WORDS, _MOST_SIGNED_LENGTH, _MOST_SORTED = 2, 1024, 2**20
_MOST_SUSPECTS, _MOST_SORTED_PRODUCTS = 3, 2**25


class _Pair(NamedTuple):
    #: Roughly how surprising the pair is, in nats.
    nats: float
    lines: tuple[int, int]
    scores: tuple[int, int]


def _centred(data: Arrangement, cells: Codes, score: int) -> Scores:
    scores = data.scored(cells, score, paired=True)
    scores -= scores.mean(axis=1, keepdims=True)
    return scores


def _affordable_length(count: int) -> int:
    """How long so many lines may be for their Gram matrix to be taken."""
    return 2 * _MOST_PRODUCTS // count**2 - _COST_OF_AN_ENTRY


def _worst_in_gram(data: Arrangement, cells: Codes, scores: range) -> Iterator[_Pair]:
    """The worst pair for each block of lines and each pair of scores."""
    count, length = cells.shape
    matrices = [_centred(data, cells, score) for score in scores]
    for one, other in [(a, b) for a in scores for b in scores]:
        for first in range(0, count, _LINES_AT_ONCE):
            gram = matrices[one][first : first + _LINES_AT_ONCE] @ matrices[other][first:].T
            np.fill_diagonal(gram, 0)
            worst = max(gram.argmax(), gram.argmin(), key=lambda at: abs(gram.flat[at]))
            row, column = divmod(int(worst), gram.shape[1])
            nats = float(gram[row, column]) ** 2 / (2 * length)
            yield _Pair(nats, (first + row, first + column), (one, other))


def _signatures(data: Arrangement, cells: Codes, noise: np.random.Generator) -> NDArray[np.uint64]:
    planes = noise.standard_normal((cells.shape[1], 64 * _SIGNATURE_WORDS), np.float32)
    blocks = np.array_split(cells, -(-len(cells) // (8 * _LINES_AT_ONCE)))
    sides = [np.packbits(_centred(data, block, LEVEL) @ planes > 0, axis=1) for block in blocks]
    return np.concatenate(sides).view(np.uint64)


def _most_alike(data: Arrangement, cells: Codes) -> Iterator[_Pair]:
    """For each of several sorts, the neighbours whose signatures are most alike, or opposite."""
    noise, count = np.random.default_rng(NOISE_SEED), len(cells)
    signatures = _signatures(data, cells[:, :_MOST_SIGNED_LENGTH], noise)
    for attempt in range(min(max(_MOST_SORTED // count, 2), 64)):
        bits = noise.permutation(64)[: count.bit_length() + 1].astype(np.uint64)
        word = signatures[:, attempt % _SIGNATURE_WORDS]
        # Flipping the words that have one bit set gives opposite lines the same key.
        keys = (word ^ -(word >> bits[0] & 1)) & (np.uint64(1) << bits).sum()
        order = keys.argsort()
        ordered = signatures[order]
        differences = np.bitwise_count(ordered[1:] ^ ordered[:-1]).sum(axis=1, dtype=np.int16)
        likeness = abs(differences - 32 * _SIGNATURE_WORDS)
        best = np.argpartition(-likeness, 16)[:16]
        ones, others = (_centred(data, cells[order[at]], LEVEL) for at in (best, best + 1))
        nats = np.einsum("ij,ij->i", ones, others) ** 2 / (2 * cells.shape[1])
        at = best[nats.argmax()]
        yield _Pair(float(nats.max()), (int(order[at]), int(order[at + 1])), (LEVEL, LEVEL))


def _suspects(data: Arrangement, lines: Lines) -> tuple[list[_Pair], bool]:
    """The worst pairs, and whether the levels of every pair were compared in full."""
    (count, length), scores = lines.cells.shape, data.main_scores
    if length > _affordable_length(count * len(scores)):
        scores = scores[:1]
    seen = min(length, _affordable_length(count))
    pairs: list[_Pair] = []
    if seen >= min(length, _SHORTEST_START):
        pairs += _worst_in_gram(data, lines.cells[:, :seen], scores)
    else:
        pairs += _most_alike(data, lines.cells)
    # Each pair of scores has its own suspects, since magnitudes are noisier than levels.
    chosen: list[_Pair] = []
    for pair in sorted(pairs, reverse=True):
        rivals = [each.lines for each in chosen if each.scores == pair.scores]
        is_new = len(rivals) < _MOST_SUSPECTS and pair.lines not in rivals
        if is_new and pair.lines[0] != pair.lines[1] and pair.nats > 2 * math.log(count) - 2:
            chosen.append(pair)
    return chosen, seen == length


def _bets_on(pair: _Pair, data: Arrangement, lines: Lines, share: float) -> Iterator[Pattern]:
    clues, outcomes = lines.cells[list(pair.lines)]
    clue_score, score = data.paired_scores[list(pair.scores)]
    strategies = betting.correlated(clue_score, score, data.shares)
    products = (clue_score[clues] * score[outcomes]).astype(np.float32)
    urn = np.bincount(outcomes, minlength=score.size)
    is_long = clues.size >= 256
    for start, stop in betting.best_stretches(products, 0) if is_long else [(0, clues.size)]:
        own = slice(start, stop)
        own_share = share * betting.share_of_start(start, clues.size)
        winnings = betting.bet(clues[own], outcomes[own], urn, strategies, own_share)
        if winnings.pvalue == 1:
            continue
        correlation = np.corrcoef(clue_score[clues[own]], score[outcomes[own]])[0, 1]
        which = "normal scores" if pair.scores == (LEVEL, LEVEL) else "magnitudes"
        which = which if pair.scores[0] == pair.scores[1] else "values and magnitudes"
        where = f" at places {start:,} to {stop - 1:,}" if stop - start < 0.8 * clues.size else ""
        text = (
            f"{data.line_names(lines, *sorted(pair.lines))} depend on each other{where}: their "
            f"{which} have a correlation of {correlation:.2f}."
        )
        yield Pattern(winnings, "dependent-pair", text)


def _bet_on_a_function(data: Arrangement, lines: Lines, share: float) -> Iterator[Pattern]:
    """Sort by each line in turn, and find the other line whose neighbours are then most alike."""
    count, length = lines.cells.shape
    seen = min(length, _MOST_SORTED_PRODUCTS // count**2, _MOST_SORTED // count)
    if seen < min(length, _SHORTEST_START) or data.counts.size < 3:
        return
    scores = np.ascontiguousarray(_centred(data, lines.cells[:, :seen], LEVEL).T)
    sums = np.empty((count, count))
    for line, order in enumerate(lines.grades[:, :seen].argsort(axis=1, kind="stable")):
        ordered = scores[order]
        sums[line] = np.einsum("ij,ij->j", ordered[1:], ordered[:-1])
    np.fill_diagonal(sums, 0)
    first, second = divmod(int(sums.argmax()), count)
    if sums.max() ** 2 / (2 * seen) < 2 * math.log(count) + 3:
        return
    # The first line is revealed whole, and decides the order in which the second is revealed.
    cells = lines.cells[second, lines.grades[first].argsort(kind="stable")]
    level = data.scores[LEVEL]
    strategies = betting.correlated(level, level, data.shares)
    urn = np.bincount(cells[1:], minlength=level.size)
    text = (
        f"{data.line_names(lines, first, second)} depend on each other: where the first has like "
        "values, so has the second."
    )
    yield Pattern(
        betting.bet(cells[:-1], cells[1:], urn, strategies, share), "dependent-pair", text
    )


def _bet_on_the_transpose(data: Arrangement, share: float) -> Iterator[Pattern]:
    """In square matrices, each element above the diagonal is the clue to its mirror image."""
    if data.only_columns or (size := data.cells.shape[-1]) != data.cells.shape[-2]:
        return
    above = np.triu(np.ones((size, size), bool), 1)
    clues, outcomes = (
        data.cells[..., above].ravel(),
        data.cells.swapaxes(-1, -2)[..., above].ravel(),
    )
    urn = counts_of(outcomes, data.counts.size)
    for score in data.paired_scores:
        strategies = betting.correlated(score, score, data.shares)
        winnings = betting.bet(clues, outcomes, urn, strategies, share / 2)
        yield Pattern(
            winnings, "dependent-pair", "Elements [i, j] and [j, i] depend on each other."
        )


def element_pairs(evidence: Evidence) -> Result:
    data = evidence.varied(LEAST_LENGTH)
    ways, patterns, crowded = list(data.lines(LEAST_LENGTH)), list[Pattern](), []
    for lines in ways:
        count = len(lines.cells)
        suspects, is_complete = _suspects(data, lines)
        crowded += [] if is_complete else [count]
        share = 1 / (len(ways) * count * (count - 1))
        for pair in suspects:
            patterns += _bets_on(pair, data, lines, 0.7 * share / len(data.main_scores) ** 2)
        if all(pattern.winnings.pvalue > 0 for pattern in patterns):
            patterns += _bet_on_a_function(data, lines, 0.2 * share)
    patterns += _bet_on_the_transpose(data, 0.1)
    unseen = ""
    if crowded:
        unseen = f"weak dependence between two of the {min(crowded):,} rows or columns"
    pass_message = "No two columns or rows depend on each other."
    return Result.of_pattern(betting.strongest(patterns), pass_message, unseen)


def _has_lines(evidence: Evidence) -> bool:
    """Whether the data has several axes, and lines that are long enough to judge."""
    data = evidence.arrangement
    if data is None or not data.long_axes:
        return False
    fewest_lines: int = min(data.grades.shape[axis] for axis in data.long_axes)
    return data.n // fewest_lines >= LEAST_LENGTH


ELEMENT_PAIRS = Test(
    "element-pairs", "independence", 0.3, element_pairs, _has_lines, searches=True, priority=70
)
