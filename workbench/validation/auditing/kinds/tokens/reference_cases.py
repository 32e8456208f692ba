"""The plan for a token sampler that comes with a `reference`.

We do not know what the reference's filter does, and so cannot place a token at its edge on purpose.
Instead each case has several random rows, flat and steep, above 0 and below. Among many rows some
have a token close to any edge, and those show a filter that is only slightly wrong. No case assumes
anything of the law, not even that adding a constant to a row leaves it alone.

A case is given more *candidate* rows than it needs, and prefers those that are clear, in the sense
of `reference.py`. That choice looks only at the reference, and never at the sampler.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case, Level, Trial
from workbench.validation.auditing.kinds.tokens.call import Integers, LogitsInput, gather_tokens
from workbench.validation.auditing.kinds.tokens.conventions import FilterSettings
from workbench.validation.auditing.kinds.tokens.logits import (
    MASKED,
    RARE_CAUSE_IF_SPECULATIVE,
    SHORT_ROW,
    VOCABULARY,
    WIDE_ROW,
    cold_temperatures,
    exact_input,
    long_tail,
    random_rows,
    wide_demand,
)
from workbench.validation.auditing.kinds.tokens.reference import BadReference, Envelope, Reference
from workbench.validation.auditing.kinds.tokens.reference_judge import judge_by_reference
from workbench.validation.auditing.kinds.tokens.relations import independence_case, seeding_cases
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import Draw, SamplerUnderTest, Skip
from workbench.validation.values.sample import Floats

#: Most cases choose this many rows from this many candidates.
_USUAL_ROWS = 8
_CANDIDATES = 128
_USUAL_DEMAND = Demand(16_000, plenty=100_000, scale=SHORT_ROW, least=800)
#: Rows of this length have many tokens near a cut at a small probability, such as 0.0003.
_MIDDLE_ROW = 500
_SETTINGS = (
    FilterSettings(temperature=0.5),
    FilterSettings(temperature=2.0),
    FilterSettings(top_k=3),
    FilterSettings(top_k=1),
    FilterSettings(top_k=8),
    FilterSettings(top_p=0.65),
    FilterSettings(top_p=0.87),
    FilterSettings(top_p=1.0),
    FilterSettings(min_p=0.13),
    FilterSettings(temperature=0.5, top_p=0.65),
    FilterSettings(top_k=4, top_p=0.65),
    FilterSettings(temperature=2.0, top_k=8, top_p=0.8, min_p=0.5),
)


class ChosenRows:
    """So many of the candidate rows, with their envelopes, which are worked out on first use."""

    def __init__(self, reference: Reference, candidates: LogitsInput, count: int) -> None:
        self._reference = reference
        self._candidates = candidates
        self._count = count

    @cached_property
    def _all_envelopes(self) -> list[Envelope]:
        return self._reference.envelopes(self._candidates.logits, self._candidates.settings)

    @cached_property
    def _chosen(self) -> list[int]:
        """Put clear rows first. The first of all is the clear one whose tokens vary the most."""
        envelopes = self._all_envelopes
        rows = range(len(envelopes))
        first = min(rows, key=lambda row: (not envelopes[row].is_clear, envelopes[row].law.max()))
        return sorted(rows, key=lambda row: (row != first, not envelopes[row].is_clear))[
            : self._count
        ]

    @property
    def envelopes(self) -> list[Envelope]:
        return [self._all_envelopes[row] for row in self._chosen]

    @property
    def logits_input(self) -> LogitsInput:
        logits, settings, drafts = self._candidates
        chosen_drafts = None if drafts is None else drafts[self._chosen]
        return LogitsInput(logits[self._chosen], settings, chosen_drafts)


def _skip(reason: Skip, trial: Trial) -> None:
    raise reason


def _tied_rows() -> Floats:
    """Make a row of equal logits, rows with ties all over, and rows whose likeliest two tie."""
    rows = random_rows(24)
    runners_up = np.sort(rows, axis=1)[:, [-2]]
    return np.vstack([np.zeros(SHORT_ROW), rows[:7].round(), np.minimum(rows, runners_up)])


def _masked_rows() -> Floats:
    """Mask about half of the tokens of each row, and always both ends, where extreme words fall."""
    rows = random_rows(_CANDIDATES)
    is_masked = np.random.default_rng(0).random(rows.shape) < 0.4
    is_masked[:, [0, -1]] = True
    is_masked[:, [3, 8]] = False
    return np.where(is_masked, MASKED, rows)


class ReferencePlan:
    """Builds the cases of one audit. A reference that gives no law raises `BadReference`."""

    def __init__(self, inputs: Inputs, *, speculative: bool) -> None:
        self._inputs = inputs
        self._speculative = speculative
        self._reference = Reference(inputs)

    def _input(self, logits: Floats, drafts: Floats | None = None, **settings: Any) -> LogitsInput:
        return exact_input(
            self._inputs,
            logits,
            FilterSettings(**settings),
            speculative=self._speculative,
            drafts=drafts,
        )

    def _draw_of_first_row(self, rows: ChosenRows) -> Draw | None:
        """Describe a call on copies of the first row, for a replay and for forced words.

        Both ask only which tokens are possible, and so the law need not be exact.
        """
        if self._inputs.seeded:  # Such a sampler makes its own random words.
            return None
        logits_input, most = rows.logits_input, rows.envelopes[0].most

        def call(sampler: SamplerUnderTest, size: int) -> Integers:
            return logits_input.unchecked_tokens(sampler, np.zeros(size, np.int64))

        rare_cause = RARE_CAUSE_IF_SPECULATIVE if self._speculative else ""
        return Draw(call, most / most.sum(), logits_input.source, rare_cause=rare_cause)

    def _case(
        self,
        name: str,
        candidates: LogitsInput,
        demand: Demand = _USUAL_DEMAND,
        *,
        count: int = _USUAL_ROWS,
        level: Level = "ordinary",
        weight: float = 1,
        one_row_a_call: bool = False,
        forced: bool = False,
    ) -> Case:
        """Make the case that `count` of these rows follow the reference."""
        rows = ChosenRows(self._reference, candidates, count)
        try:
            # A bad reference is the caller's fault, and shows here before the sampler is called.
            self._reference.laws(candidates.logits, candidates.settings)
            draw = self._draw_of_first_row(rows) if forced else None
        except Skip as reason:
            return Case(name, partial(_skip, reason), level=level)
        except BadReference:
            if level != "extreme":
                raise
            refusal = Skip("no-reference", "The reference gives no law for so extreme an input.")
            return Case(name, partial(_skip, refusal), level=level)

        def run(trial: Trial) -> None:
            logits_input = rows.logits_input
            drawn = gather_tokens(trial, name, logits_input, demand, one_row_a_call=one_row_a_call)
            judge_by_reference(trial, self._reference, logits_input, rows.envelopes, drawn)

        return Case(name, run, level=level, weight=weight, draw=draw)

    def cases(self) -> Iterator[Case]:
        """Yield the cases, in the order in which they run."""
        yield from self._plain_cases()
        yield from self._settings_cases()
        yield from self._boundary_cases()
        yield from self._wide_cases()
        if self._speculative:
            yield from self._draft_cases()

    def _plain_cases(self) -> Iterator[Case]:
        """Try the reference's own filter alone, with all four settings off."""
        usual = self._input(random_rows(_CANDIDATES))
        varied = ChosenRows(self._reference, usual, count=2).logits_input
        yield independence_case(varied)
        deep = Demand(100_000, least=2000)
        yield self._case("a few rows", usual, deep, count=4, level="core", weight=3, forced=True)
        # A penalty that divides a logit shows best where logits are some way from 0.
        many = self._input(random_rows(4 * _CANDIDATES, levels=(0, 3, -3, 8, -8)))
        deep = deep._replace(draws=300_000)
        yield self._case("many rows", many, deep, count=128, level="core", weight=3)
        if self._inputs.seeded:
            filtered = varied._replace(settings=FilterSettings(top_p=0.87))
            yield from seeding_cases(varied, filtered)
        far = random_rows(_CANDIDATES, levels=(1000, -1000, 20, -20))
        yield self._case("logits far from 0", self._input(far))
        steep = 2 * random_rows(_CANDIDATES, levels=(0, 1, -1))
        yield self._case("rare tokens", self._input(steep), Demand(200_000), weight=3)

    def _settings_cases(self) -> Iterator[Case]:
        rows = random_rows(_CANDIDATES)
        for settings in _SETTINGS:
            yield self._case(settings.text, self._input(rows, **settings._asdict()))
        # All these rows are drawn from, so that a sampler must give a token where a cut has a tie.
        tied = _tied_rows()
        for name, top_k in (("ties", None), ("ties and top_k=3", 3)):
            yield self._case(name, self._input(tied, top_k=top_k), count=len(tied))
        filtered = self._input(rows, top_k=4)
        demand = Demand(500, least=200)
        yield self._case("one row a call", filtered, demand, count=2, one_row_a_call=True)

    def _boundary_cases(self) -> Iterator[Case]:
        rows, masked = random_rows(_CANDIDATES), _masked_rows()
        yield self._case("masked tokens", self._input(masked), forced=True)
        yield self._case("k beyond the unmasked tokens", self._input(masked, top_k=11))
        yield self._case("k beyond the vocabulary", self._input(rows, top_k=50), level="extreme")
        # A reference that bans the one token has nothing left, so it may refuse this.
        alone = np.where(np.arange(SHORT_ROW) == 10, rows, MASKED)
        yield self._case("one unmasked token", self._input(alone), Demand(500), level="extreme")
        for name, temperature in cold_temperatures(self._inputs).items():
            cold = self._input(rows, temperature=temperature)
            yield self._case(name, cold, Demand(500), level="extreme")

    def _wide_cases(self) -> Iterator[Case]:
        middle = self._input(random_rows(8, _MIDDLE_ROW, levels=(0, 2, -2)))
        demand = wide_demand(_MIDDLE_ROW, draws=10_000, least=500)
        yield self._case("rows of 500 tokens", middle, demand, count=3, weight=4)
        wide = random_rows(1, WIDE_ROW)
        demand = wide_demand(WIDE_ROW, draws=1500, least=150)
        yield self._case("a nucleus of thousands", self._input(wide, top_p=0.9), demand, weight=4)
        yield self._case("k in the thousands", self._input(wide, top_k=5000), demand, weight=4)
        demand = wide_demand(VOCABULARY, draws=300)
        yield self._case("a long tail", self._input(long_tail()), demand, level="extreme", weight=4)

    def _draft_cases(self) -> Iterator[Case]:
        """Try drafts that are equal to their target, or as unlike it as they can be."""
        rows = random_rows(_CANDIDATES)
        yield self._case("a draft that equals its target", self._input(rows, drafts=rows))
        yield self._case("a nearly flat draft", self._input(rows, drafts=rows / 64))
        is_even = np.arange(SHORT_ROW) % 2 == 0
        evens, odds = np.where(is_even, rows, MASKED), np.where(is_even, MASKED, rows)
        yield self._case("a draft that shares no token", self._input(evens, odds), forced=True)
