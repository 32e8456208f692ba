"""Cases that judge a scene's tokens under every convention, and name the one that fits."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from workbench.validation.auditing.cases import Case
from workbench.validation.auditing.endings import Departure
from workbench.validation.auditing.pace import Demand
from workbench.validation.auditing.tokens import mistakes
from workbench.validation.auditing.tokens.calls import Integers, Scene, drawer
from workbench.validation.auditing.tokens.conventions import CONVENTIONS, Convention, Kept, Ranking
from workbench.validation.auditing.tokens.fit import Tally
from workbench.validation.auditing.trial import CLEARS, Trial
from workbench.validation.reports.findings import Finding, note

TEST, ORDER = "conventions", "filter-order"


def _cause(scene: Scene, tallies: list[Tally], epsilon: float) -> str:
    """The known mistake whose law every row fits, if there is exactly one."""

    def suspects(turn: int) -> mistakes.Suspects:
        row, settings = tallies[turn].ranking, scene.settings
        if scene.drafts is None:
            return mistakes.of_filters(row, settings)
        own = mistakes.of_speculation(row, Ranking(scene.drafts[turn], epsilon), settings)
        return chain(own, mistakes.of_filters(row, settings))

    fitting = [
        {cause for cause, law in suspects(turn) if tally.fit(Kept.exactly(law)).pvalue > CLEARS}
        for turn, tally in enumerate(tallies)
    ]
    in_every_row = set.intersection(*fitting)
    return in_every_row.pop() if len(in_every_row) == 1 else ""


class Judge:
    """It remembers which conventions have fitted all the cases so far."""

    def __init__(self) -> None:
        self._fitting, self._steps_seen = list(CONVENTIONS), set[str]()

    def _remarks(self, fitting: list[Convention], scene: Scene) -> Iterator[Finding]:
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

    def _run(self, name: str, scene: Scene, demand: Demand, alone: bool, trial: Trial) -> None:
        draw, epsilon = drawer(trial.subject, name, scene), trial.subject.inputs.format.epsilon

        def call(size: int) -> Integers:
            turns = scene.turns(size)
            tokens = np.concatenate(list(map(draw, turns[:, None]))) if alone else draw(turns)
            return np.stack([turns, tokens], axis=1)

        turns, tokens = trial.budget.grow(call, demand).T
        tallies = [
            Tally(Ranking(row, epsilon), scene.settings, tokens[turns == turn])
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
        self, name: str, scene: Scene, demand: Demand, *, alone: bool = False, **details: Any
    ) -> Case:
        """With `alone`, each row is a call of its own."""
        return Case(name, partial(self._run, name, scene, demand, alone), **details)
