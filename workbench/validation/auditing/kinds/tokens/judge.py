"""Cases that judge a scene's tokens under every convention, and name the one that fits.

Calling a token sampler on a batch of rows.

Whether the tokens drawn from a row fit a family of laws.

Each cell is a set of tokens. Its count lies between two binomials, whichever law of the family each
draw followed. Their exact tails are joined by the union bound.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import CLEARS, Case, Trial
from workbench.validation.auditing.kinds.tokens import conventions
from workbench.validation.auditing.kinds.tokens.conventions import (
    CONVENTIONS,
    Convention,
    FilterSettings,
    Kept,
    TokenRanking,
)
from workbench.validation.calling.sampler import Departure, SamplerUnderTest, WrongAnswer, received
from workbench.validation.reports.findings import Finding, Reach, note
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import literal

Integers: TypeAlias = NDArray[np.int64]
#: A seed and a step for each row.
Places: TypeAlias = tuple[Integers, Integers]
#: Steps stay below this, since a sampler may reach one by drawing for all before it.
STEPS = 64
_MOST_QUOTED = 16


class LogitsInput(NamedTuple):
    """A few rows of logits, exact in the dtype, that take turns in a batch."""

    logits: Floats
    settings: FilterSettings = FilterSettings()
    drafts: Floats | None = None  # for a speculative step, with a row for each of the above

    @property
    def matrices(self) -> list[Floats]:
        return [self.logits] if self.drafts is None else [self.logits, self.drafts]

    def turns(self, size: int) -> Integers:
        return np.arange(size) % len(self.logits)

    def source(self, subject: SamplerUnderTest, size: int) -> str:
        """The call for `size` copies of the first row."""
        rows = (f"[{literal(matrix[0].tolist())}] * {size}" for matrix in self.matrices)
        arrays = (subject.inputs.array_source("asarray", each) for each in rows)
        return subject.written(*arrays, *map(repr, self.settings))

    def _quoted(self, subject: SamplerUnderTest, size: int, places: Places | None) -> str:
        def rows(matrix: Floats) -> str:
            is_short = matrix.size <= 2 * _MOST_QUOTED
            shown = matrix.round(3).tolist() if is_short else f"{matrix.shape[1]:,} logits"
            return f"{size:,} {subject.inputs.name} row{'s' * (size > 1)} of {shown}"

        more = () if places is None else ("seeds", "steps")
        return subject.written(*map(rows, self.matrices), *map(repr, self.settings), *more)

    def draw(
        self, subject: SamplerUnderTest, turns: Integers, places: Places | None = None
    ) -> Integers:
        """A token for each row named in `turns`, as it came. The sampler may change its inputs."""
        inputs, size = subject.inputs, turns.size
        given = [*(inputs.make(matrix[turns]) for matrix in self.matrices), *self.settings]
        given += map(inputs.make_integers, places or ())
        result = subject.call(self._quoted(subject, size, places), lambda: subject.fn(*given))
        return received(result, (size, 1) if getattr(result, "ndim", 1) == 2 else (size,)).ravel()

    def tokens(
        self, subject: SamplerUnderTest, turns: Integers, places: Places | None = None
    ) -> Integers:
        """`draw`, whose results must be in the vocabulary."""
        drawn, last = self.draw(subject, turns, places), self.logits.shape[1] - 1
        if (outside := drawn[~((drawn >= 0) & (drawn <= last) & (drawn == drawn // 1))]).size:
            text = f"It returned {outside[0]}, but the tokens are 0 to {last}."
            raise WrongAnswer("impossible-value", text)
        return drawn.astype(np.int64)


def fresh_places(subject: SamplerUnderTest, name: str) -> Callable[[int], Places]:
    """Gives seeds that never repeat, with room for a neighbour after each, and fit in an int32."""
    rng = np.random.default_rng(subject.seed_of(name))
    unused = int(rng.integers(STEPS, 2**28))

    def places(size: int) -> Places:
        nonlocal unused
        unused += 2 * size
        return unused - 2 * np.arange(size, 0, -1), rng.integers(STEPS - 1, size=size)

    return places


def drawer(
    subject: SamplerUnderTest, name: str, scene: LogitsInput
) -> Callable[[Integers], NDArray[Any]]:
    """Draws tokens for turns, with fresh seeds if the sampler takes any."""
    places = fresh_places(subject, name) if subject.inputs.seeded else lambda size: None
    return lambda turns: scene.tokens(subject, turns, places(turns.size))


_SINGLES, _STRETCHES = 12, 8
_SHARES = np.append(np.arange(1, 8) / 8, 1 - 0.5 ** np.arange(4, 12))


class TokenFit(NamedTuple):
    pvalue: float
    text: str  # about the cell that fits worst


def _scaled_odds(p: Floats, factor: float) -> Floats:
    """So that 0 and 1 stay as they are."""
    return p * factor / (p * factor + (1 - p))


class Tally:
    """The counts of one row's tokens, in cells that are chosen without looking at them."""

    def __init__(self, ranking: TokenRanking, settings: FilterSettings, tokens: Integers) -> None:
        self.ranking, self.settings, self.draws = ranking, settings, tokens.size
        self._range_under = cache(self._range)
        self._fit_between = cache(lambda *counts: self.fit(ranking.kept(settings[0], *counts)))
        self._names, cells = zip(*self._cells(), strict=True)
        self._members = np.array(cells)
        self._counts = self._members @ np.bincount(tokens, minlength=ranking.order.size)

    def _range(self, convention: Convention) -> tuple[int, int]:
        fewest, most = (self.ranking.count(self.settings, convention, lean) for lean in (-1, 1))
        return fewest, most

    def _kept_under(self, convention: Convention) -> tuple[int, int]:
        order = tuple(step for step in convention.order if step in self.settings.in_use)
        return self._range_under(convention._replace(order=order))

    def _cells(self) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        ranking, tokens = self.ranking, np.arange(self.ranking.order.size)
        ranks = np.argsort(ranking.order)
        if (masked := np.isinf(ranking.logits)).any():
            yield "the masked tokens", masked
        for rank, token in enumerate(ranking.order[:_SINGLES]):
            yield f"token {token}, of rank {rank + 1},", tokens == token
        starts = 1 + np.searchsorted(ranking.law(self.settings)[ranking.order].cumsum(), _SHARES)
        cuts = [ranking.doubtful_ranks(*own) for own in set(map(self._kept_under, CONVENTIONS))]
        for start in sorted({*starts, *(end for cut in cuts for end in (cut.start, cut.stop))}):
            if 0 < start < tokens.size:
                yield f"the tokens after the likeliest {start:,}", ranks >= start
        if tokens.size > _SINGLES:
            yield "the odd tokens", tokens % 2 == 1
            for start in tokens.size * np.arange(1, _STRETCHES) // _STRETCHES:
                yield f"the tokens from {start:,} on", tokens >= start

    def fit(self, kept: Kept) -> TokenFit:
        (least, most), slack, n = kept.bounds(self._members), self.ranking.slack, self.draws
        too_few = stats.binom.cdf(self._counts, n, _scaled_odds(least, 1 - slack))
        too_many = stats.binom.sf(self._counts - 1, n, _scaled_odds(most, 1 + slack))
        pvalues = 2 * len(self._names) * np.minimum(too_few, too_many)
        # Where several cells are as bad, as when all have a p-value of 0, the plainest speaks.
        worst = int(np.argmax(pvalues <= max(pvalues.min(), 1e-12)))
        due = " to ".join(dict.fromkeys(f"{n * p[worst]:,.0f}" for p in (least, most)))
        text = f"{self._names[worst]} came {self._counts[worst]:,} times in {n:,}, with {due} due"
        return TokenFit(min(float(pvalues.min()), 1), text)

    def under(self, convention: Convention) -> TokenFit:
        return self._fit_between(*self._kept_under(convention))

    def reach(self, alpha: float) -> Reach:
        """Beyond the nearest convention's law, by Hoeffding's inequality."""
        surprise, n = math.log(2 * len(self._names) / alpha), max(self.draws, 1)
        gap = (math.sqrt(surprise) + math.sqrt(math.log(100))) / math.sqrt(2 * n)
        return Reach(min(gap + self.ranking.slack / 4, 1), min(2 * surprise / n, 1))


TEST, ORDER = "conventions", "filter-order"


def _cause(scene: LogitsInput, tallies: list[Tally], epsilon: float) -> str:
    """The known mistake whose law every row fits, if there is exactly one."""

    def suspects(turn: int) -> conventions.Suspects:
        row, settings = tallies[turn].ranking, scene.settings
        if scene.drafts is None:
            return conventions.of_filters(row, settings)
        own = conventions.of_speculation(row, TokenRanking(scene.drafts[turn], epsilon), settings)
        return chain(own, conventions.of_filters(row, settings))

    fitting = [
        {cause for cause, law in suspects(turn) if tally.fit(Kept.exactly(law)).pvalue > CLEARS}
        for turn, tally in enumerate(tallies)
    ]
    in_every_row = set.intersection(*fitting)
    return in_every_row.pop() if len(in_every_row) == 1 else ""


class TokenJudge:
    """It remembers which conventions have fitted all the cases so far."""

    def __init__(self) -> None:
        self._fitting, self._steps_seen = list(CONVENTIONS), set[str]()

    def _remarks(self, fitting: list[Convention], scene: LogitsInput) -> Iterator[Finding]:
        for name, rule in (("top-k", "keeps_top_k_ties"), ("top-p", "keeps_top_p_ties")):
            if len(found := {getattr(each, rule) for each in fitting}) == 1:
                kept = found.pop()
                text = f"Tokens that tie at the {name} cut are {'all kept' if kept else 'split'}."
                yield note(f"{name}-ties", text, details={"ties": "kept" if kept else "split"})
        if len({each.order for each in fitting}) == len({each.order for each in CONVENTIONS}):
            return
        self._steps_seen |= set(scene.settings.in_use)
        orders = {each.order for each in fitting}
        self._fitting = [each for each in self._fitting if each.order in orders]
        if self._fitting:
            order = [step for step in self._fitting[0].order if step in self._steps_seen]
            text = f"Its filters act in the order {', '.join(order).replace('_', '-')}."
        else:
            order, text = [], "The order of its filters depends on which of them are on."
        yield note(ORDER, text, details={"order": order})

    def _run(
        self, name: str, scene: LogitsInput, demand: Demand, alone: bool, trial: Trial
    ) -> None:
        draw, epsilon = drawer(trial.subject, name, scene), trial.subject.inputs.format.epsilon

        def call(size: int) -> Integers:
            turns = scene.turns(size)
            tokens = np.concatenate(list(map(draw, turns[:, None]))) if alone else draw(turns)
            return np.stack([turns, tokens], axis=1)

        turns, tokens = trial.budget.grow(call, demand).T
        tallies = [
            Tally(TokenRanking(row, epsilon), scene.settings, tokens[turns == turn])
            for turn, row in enumerate(scene.logits)
        ]
        worst = {each: min(tally.under(each) for tally in tallies) for each in CONVENTIONS}
        pvalues = {each: min(fit.pvalue * len(tallies), 1) for each, fit in worst.items()}
        best = max(CONVENTIONS, key=pvalues.__getitem__)
        reach = max(tally.reach(trial.alpha / len(tallies)) for tally in tallies)
        trial.record(pvalues[best], tokens.size, reach)
        if fitting := [each for each in CONVENTIONS if pvalues[each] > trial.alpha]:
            trial.remarks += self._remarks(fitting, scene)
            return
        text = f"In one row, {worst[best].text}."
        if len(set(worst.values())) > 1:
            text += " No other order of filters or rule for ties fits either."
        # Token 0 in every row fits some mistakes by luck, but is also what an argmax of NaN gives.
        cause = _cause(scene, tallies, epsilon) if tokens.any() else ""
        if cause:
            text += f" Likely cause: {cause}, whose law they fit."
        raise Departure("wrong-law", text, cause, [TEST])

    def case(
        self, name: str, scene: LogitsInput, demand: Demand, *, alone: bool = False, **details: Any
    ) -> Case:
        """With `alone`, each row is a call of its own."""
        return Case(name, partial(self._run, name, scene, demand, alone), **details)
