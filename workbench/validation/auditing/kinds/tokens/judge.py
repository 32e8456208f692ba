"""Judging drawn tokens against every convention at once, and naming the convention that fits.

`conventions.py` gives, for each convention, a family of laws and not one law. `tally.py`
gives a p-value for one row under one family, and rows are joined by Boole's inequality. The case's
p-value is the largest over the conventions. It is never below the p-value of the convention that
the sampler really follows, so trying 96 of them needs no correction.

The method is our own. "Auditing a token sampler" in docs/tokens.md says how small a fault it
misses.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import RULED_OUT_BELOW, Case, Trial
from workbench.validation.auditing.kinds.tokens.call import Integers, LogitsInput, gather_tokens
from workbench.validation.auditing.kinds.tokens.conventions import (
    CONVENTIONS,
    Convention,
    FilterSettings,
    KeptTokens,
    TokenRanking,
    filter_mistakes,
    speculation_mistakes,
)
from workbench.validation.auditing.kinds.tokens.tally import (
    CellTally,
    NamedCell,
    TokenFit,
    cells_by_rank,
)
from workbench.validation.calling.sampler import Departure
from workbench.validation.reports.findings import Finding, note

#: This is the code of the note that names the order of a sampler's filters.
FILTER_ORDER = "filter-order"


class TokenTally(CellTally):
    """The tokens drawn from one row, to be tested under any convention."""

    def __init__(self, ranking: TokenRanking, settings: FilterSettings, tokens: Integers) -> None:
        self.ranking = ranking
        self._settings = settings
        # Most conventions agree on any one input, so each distinct result is worked out once.
        self._cached_count_range = cache(self._count_range)
        self._cached_fit_between = cache(self._fit_between)
        super().__init__(self._choose_cells(), tokens, ranking.slack)

    def _count_range(self, convention: Convention) -> tuple[int, int]:
        fewest = self.ranking.count_kept(self._settings, convention, lean=-1)
        most = self.ranking.count_kept(self._settings, convention, lean=1)
        return fewest, most

    def _count_range_under(self, convention: Convention) -> tuple[int, int]:
        """Give the fewest and the most tokens that this convention may keep, given rounding."""
        steps_in_use = tuple(step for step in convention.order if step in self._settings.in_use)
        return self._cached_count_range(convention._replace(order=steps_in_use))

    def _choose_cells(self) -> Iterator[NamedCell]:
        ranking = self.ranking
        masked = np.isinf(ranking.logits)
        if masked.any():
            yield "the masked tokens", masked
        cuts = set()
        for fewest, most in set(map(self._count_range_under, CONVENTIONS)):
            cut = ranking.doubtful_ranks(fewest, most)
            cuts |= {cut.start, cut.stop}
        yield from cells_by_rank(ranking.order, ranking.law(self._settings), cuts)

    def _fit_between(self, fewest: int, most: int) -> TokenFit:
        return self.fit(self.ranking.kept_tokens(self._settings.temperature, fewest, most))

    def fit_under(self, convention: Convention) -> TokenFit:
        """Test the counts against the family of laws that this convention allows."""
        return self._cached_fit_between(*self._count_range_under(convention))


def _fitting_mistake(logits_input: LogitsInput, tallies: list[TokenTally], epsilon: float) -> str:
    """Name the known mistake whose law every row fits, if there is exactly one."""
    settings = logits_input.settings
    fitting_by_row = []
    for row, tally in enumerate(tallies):
        mistakes = list(filter_mistakes(tally.ranking, settings))
        if logits_input.drafts is not None:
            draft = TokenRanking(logits_input.drafts[row], epsilon)
            mistakes += speculation_mistakes(tally.ranking.law, draft.law, settings)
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
        rows, tokens = gather_tokens(
            trial, name, logits_input, demand, one_row_a_call=one_row_a_call
        )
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
