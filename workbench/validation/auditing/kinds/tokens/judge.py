"""Judging drawn tokens against every convention at once, and naming the convention that fits.

`conventions.py` gives, for each convention, a family of laws and not one law. So the tests of
`wb.check`, which need one law, do not apply. We count the tokens in some *cells* instead. A cell is
a set of tokens, such as "token 7" or "the tokens after the likeliest 3", and cells may overlap.

Suppose that every law of a family gives a cell between 30% and 32%. Among 1000 draws, a low count
is then no likelier than under Binomial(1000, 0.30), and a high count no likelier than under
Binomial(1000, 0.32). That holds whichever law of the family each single draw followed.

Why the p-value is valid
------------------------
1. The cells are chosen from the logits and the settings, without looking at the draws.
2. Each cell has two exact binomial tails. The least of all these tails, times their number, is a
   p-value for one row under one convention, by Boole's inequality. Rows are joined in the same way.
3. The case's p-value is the largest over the conventions. It is never below the p-value of the
   convention that the sampler really follows, so trying 96 of them needs no correction.

The method is our own. "Auditing a token sampler" in docs/tokens.md says how small a fault it
misses.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import RULED_OUT_BELOW, Case, Trial
from workbench.validation.auditing.kinds.tokens.call import Integers, LogitsInput, token_source
from workbench.validation.auditing.kinds.tokens.conventions import (
    CONVENTIONS,
    Convention,
    FilterSettings,
    KeptTokens,
    TokenRanking,
    filter_mistakes,
    speculation_mistakes,
)
from workbench.validation.calling.sampler import Departure
from workbench.validation.reports.findings import Finding, Reach, note
from workbench.validation.values.sample import Floats

#: This is the code of the note that names the order of a sampler's filters.
FILTER_ORDER = "filter-order"
#: This many of the likeliest tokens each get a cell to themselves.
_SINGLE_TOKENS = 12
#: A cell holds the tokens after each of these shares of the mass: eighths, and then ever thinner
#: tails.
_MASS_SHARES = np.append(np.arange(1, 8) / 8, 1 - 0.5 ** np.arange(4, 12))
#: A larger vocabulary is also cut by the tokens' numbers, into this many equal stretches.
_STRETCHES = 8
#: Cells with p-values below this count as equally bad, when one is chosen for the message.
_PLAINLY_BAD_PVALUE = 1e-12


class TokenFit(NamedTuple):
    """How well one row's tokens fit one family of laws. The worse of two fits is the lesser."""

    pvalue: float
    #: Words for the cell that fits worst, with its count and the count that was due.
    text: str


def _scaled_odds(p: Floats, factor: float) -> Floats:
    """Multiply the odds p / (1 - p) by `factor`. Probabilities of 0 and 1 stay as they are."""
    return p * factor / (p * factor + (1 - p))


class TokenTally:
    """The tokens drawn from one row, counted in cells."""

    def __init__(self, ranking: TokenRanking, settings: FilterSettings, tokens: Integers) -> None:
        self.ranking = ranking
        self._settings = settings
        self._draws = tokens.size
        # Most conventions agree on any one input, so each distinct result is worked out once.
        self._cached_count_range = cache(self._count_range)
        self._cached_fit_between = cache(self._fit_between)
        self._cell_names, cells = zip(*self._choose_cells(), strict=True)
        self._cells = np.array(cells)
        self._counts = self._cells @ np.bincount(tokens, minlength=ranking.order.size)

    def _count_range(self, convention: Convention) -> tuple[int, int]:
        fewest = self.ranking.count_kept(self._settings, convention, lean=-1)
        most = self.ranking.count_kept(self._settings, convention, lean=1)
        return fewest, most

    def _count_range_under(self, convention: Convention) -> tuple[int, int]:
        """Give the fewest and the most tokens that this convention may keep, given rounding."""
        steps_in_use = tuple(step for step in convention.order if step in self._settings.in_use)
        return self._cached_count_range(convention._replace(order=steps_in_use))

    def _choose_cells(self) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """Yield each cell's name and which tokens it holds, with the plainest cells first."""
        ranking = self.ranking
        tokens = np.arange(ranking.order.size)
        masked = np.isinf(ranking.logits)
        if masked.any():
            yield "the masked tokens", masked
        for rank, token in enumerate(ranking.order[:_SINGLE_TOKENS]):
            yield f"token {token}, of rank {rank + 1},", tokens == token

        # Tails by rank show a wrong shape or a wrong cut. One starts at each end of each cut.
        mass_so_far = ranking.law(self._settings)[ranking.order].cumsum()
        starts = set(1 + np.searchsorted(mass_so_far, _MASS_SHARES))
        for fewest, most in set(map(self._count_range_under, CONVENTIONS)):
            cut = ranking.doubtful_ranks(fewest, most)
            starts |= {cut.start, cut.stop}
        rank_of_token = np.argsort(ranking.order)
        for start in sorted(starts):
            if 0 < start < tokens.size:
                yield f"the tokens after the likeliest {start:,}", rank_of_token >= start

        # Cells by number show a sampler that mishandles some part of a long row.
        if tokens.size > _SINGLE_TOKENS:
            yield "the odd tokens", tokens % 2 == 1
            for start in tokens.size * np.arange(1, _STRETCHES) // _STRETCHES:
                yield f"the tokens from {start:,} on", tokens >= start

    def fit(self, family: KeptTokens) -> TokenFit:
        """Test the counts against a family, whose bounds are first widened for rounding."""
        least, most = family.bounds(self._cells)
        slack = self.ranking.slack
        n = self._draws
        too_few = stats.binom.cdf(self._counts, n, _scaled_odds(least, 1 - slack))
        too_many = stats.binom.sf(self._counts - 1, n, _scaled_odds(most, 1 + slack))
        pvalues = 2 * len(self._cells) * np.minimum(too_few, too_many)
        # Of several cells that are as bad, as when all have a p-value of 0, we quote the plainest.
        worst = int(np.argmax(pvalues <= max(pvalues.min(), _PLAINLY_BAD_PVALUE)))
        least_due, most_due = f"{n * least[worst]:,.0f}", f"{n * most[worst]:,.0f}"
        due = least_due if least_due == most_due else f"{least_due} to {most_due}"
        name = self._cell_names[worst]
        text = f"{name} came {self._counts[worst]:,} times in {n:,}, with {due} due"
        return TokenFit(min(float(pvalues.min()), 1), text)

    def _fit_between(self, fewest: int, most: int) -> TokenFit:
        return self.fit(self.ranking.kept_tokens(self._settings.temperature, fewest, most))

    def fit_under(self, convention: Convention) -> TokenFit:
        """Test the counts against the family of laws that this convention allows."""
        return self._cached_fit_between(*self._count_range_under(convention))

    def reach(self, alpha: float) -> Reach:
        """Say how far from the nearest convention a cell must be, to fail 99 times in 100.

        By Hoeffding's inequality, a cell's share of n draws strays by t or more, to one side, with
        a chance of at most exp(-2 n t²). One such t takes a share to where the test rejects, and a
        second leaves it a chance of only 1 in 100 of falling back. Scaling the odds by the slack
        moves a probability by about a quarter of the slack at most, which is added.
        """
        surprise = math.log(2 * len(self._cells) / alpha)
        n = max(self._draws, 1)
        gap = (math.sqrt(surprise) + math.sqrt(math.log(100))) / math.sqrt(2 * n)
        return Reach(min(gap + self.ranking.slack / 4, 1), min(2 * surprise / n, 1))


def _fitting_mistake(logits_input: LogitsInput, tallies: list[TokenTally], epsilon: float) -> str:
    """Name the known mistake whose law every row fits, if there is exactly one."""
    settings = logits_input.settings
    fitting_by_row = []
    for row, tally in enumerate(tallies):
        mistakes = list(filter_mistakes(tally.ranking, settings))
        if logits_input.drafts is not None:
            draft = TokenRanking(logits_input.drafts[row], epsilon)
            mistakes += speculation_mistakes(tally.ranking, draft, settings)
        fits = ((cause, tally.fit(KeptTokens.exactly(law))) for cause, law in mistakes)
        fitting_by_row.append({cause for cause, fit in fits if fit.pvalue > RULED_OUT_BELOW})
    in_every_row = set.intersection(*fitting_by_row)
    return in_every_row.pop() if len(in_every_row) == 1 else ""


def _notes_on_ties(fitting: list[Convention]) -> Iterator[Finding]:
    """Note the sampler's rule for ties at each cut where all the fitting conventions agree."""
    rules_by_cut = {
        "top-k": {convention.keeps_top_k_ties for convention in fitting},
        "top-p": {convention.keeps_top_p_ties for convention in fitting},
    }
    for cut, rules in rules_by_cut.items():
        if len(rules) == 1:
            are_kept = rules.pop()
            text = f"Tokens that tie at the {cut} cut are {'all kept' if are_kept else 'split'}."
            yield note(f"{cut}-ties", text, details={"ties": "kept" if are_kept else "split"})


class TokenJudge:
    """Makes and runs one audit's cases about laws, and learns the order of filters from them.

    Each case is judged alone, against every convention. What is learnt serves only for a note.
    """

    def __init__(self) -> None:
        #: These orders have fitted every case so far. The usual ones come first.
        self._orders_left = list(dict.fromkeys(convention.order for convention in CONVENTIONS))
        #: These steps were on in some case that ruled an order out.
        self._steps_ordered: set[str] = set()

    def case(
        self,
        name: str,
        logits_input: LogitsInput,
        demand: Demand,
        *,
        one_row_a_call: bool = False,
        **options: Any,
    ) -> Case:
        """Make the case that this input's tokens follow some convention. `options` go to `Case`."""
        return Case(name, partial(self._run, name, logits_input, demand, one_row_a_call), **options)

    def _run(
        self,
        name: str,
        logits_input: LogitsInput,
        demand: Demand,
        one_row_a_call: bool,
        trial: Trial,
    ) -> None:
        draw = token_source(trial.sampler, name, logits_input)

        def rows_and_tokens(size: int) -> Integers:
            rows = logits_input.alternating_rows(size)
            batches = rows[:, None] if one_row_a_call else [rows]
            tokens = np.concatenate([draw(batch) for batch in batches])
            return np.stack([rows, tokens], axis=1)

        rows, tokens = trial.budget.gather(rows_and_tokens, demand).T
        epsilon = trial.sampler.inputs.format.epsilon
        tallies = [
            TokenTally(TokenRanking(logits, epsilon), logits_input.settings, tokens[rows == row])
            for row, logits in enumerate(logits_input.logits)
        ]
        worst_row = {each: min(tally.fit_under(each) for tally in tallies) for each in CONVENTIONS}
        pvalues = {each: min(fit.pvalue * len(tallies), 1) for each, fit in worst_row.items()}
        best = max(CONVENTIONS, key=lambda convention: pvalues[convention])
        reach = max(tally.reach(trial.alpha / len(tallies)) for tally in tallies)
        trial.record(pvalues[best], tokens.size, reach)

        fitting = [convention for convention in CONVENTIONS if pvalues[convention] > trial.alpha]
        if fitting:
            trial.notes += _notes_on_ties(fitting)
            trial.notes += self._notes_on_order(fitting, logits_input.settings)
            return
        text = f"In one row, {worst_row[best].text}."
        if len(set(worst_row.values())) > 1:
            text += " No other order of filters or rule for ties fits either."
        # Token 0 in every row fits some mistakes by luck, but is also what an argmax of NaN gives.
        cause = _fitting_mistake(logits_input, tallies, epsilon) if tokens.any() else ""
        if cause:
            text += f" Likely cause: {cause}, whose law they fit."
        raise Departure("wrong-law", text, cause, tests=["conventions"])

    def _notes_on_order(
        self, fitting: list[Convention], settings: FilterSettings
    ) -> Iterator[Finding]:
        """If this case rules any order out, note the first of the orders that are left."""
        orders = {convention.order for convention in fitting}
        if orders == {convention.order for convention in CONVENTIONS}:
            return
        self._steps_ordered |= set(settings.in_use)
        self._orders_left = [order for order in self._orders_left if order in orders]
        if self._orders_left:
            steps = [step for step in self._orders_left[0] if step in self._steps_ordered]
            text = f"Its filters act in the order {', '.join(steps).replace('_', '-')}."
        else:
            steps = []
            text = "The order of its filters depends on which of them are on."
        yield note(FILTER_ORDER, text, details={"order": steps})
