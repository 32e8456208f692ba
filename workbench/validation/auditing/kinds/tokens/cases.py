"""The kinds "tokens" and "speculative": logits on which each convention and mistake stands out.

Temperatures are powers of two, by which every dtype divides exactly. The cases with short rows all
have twelve tokens, since some libraries compile for each shape. A speculative sampler gets all of a
plain sampler's cases, with a draft for each row, since its tokens must follow the same laws.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds.tokens.call import Integers, LogitsInput
from workbench.validation.auditing.kinds.tokens.conventions import FilterSettings, TokenRanking
from workbench.validation.auditing.kinds.tokens.draws import search_spaces
from workbench.validation.auditing.kinds.tokens.judge import TokenJudge
from workbench.validation.auditing.kinds.tokens.logits import (
    MASKED,
    RARE_CAUSE_IF_SPECULATIVE,
    SHORT_ROW,
    VOCABULARY,
    WIDE_ROW,
    cold_temperatures,
    exact_input,
    long_tail,
    wide_demand,
)
from workbench.validation.auditing.kinds.tokens.reference_cases import ReferencePlan
from workbench.validation.auditing.kinds.tokens.relations import independence_case, seeding_cases
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import Draw, ForcedOnlyInput, SamplerUnderTest
from workbench.validation.values.sample import Floats

_STEEP = np.log([0.34, 0.24, 0.16, 0.1, 0.06, 0.04, 0.025, 0.015, 0.01, 0.005, 0.003, 0.002])
_GENTLE = np.log([0.19, 0.16, 0.135, 0.115, 0.095, 0.08, 0.065, 0.05, 0.04, 0.03, 0.022, 0.018])
#: These two rows differ in level, shape and order, so that neither can use the other's cut. Steps
#: of 5 and of 7 each visit all twelve tokens, and so shuffle them.
_TWO_ROWS = np.array(
    [
        _STEEP[(3 + 5 * np.arange(SHORT_ROW)) % SHORT_ROW],
        _GENTLE[(1 + 7 * np.arange(SHORT_ROW)) % SHORT_ROW] + 4,
    ]
)
_USUAL_DEMAND = Demand(8000, plenty=100_000, scale=SHORT_ROW, least=800)


def _row_and_reverse(*logits: float) -> Floats:
    """Fill these logits up to a short row with unlikely tokens, and give it with its reverse."""
    row = np.array([*logits, *[-6.0] * (SHORT_ROW - len(logits))])
    return np.array([row, row[::-1]])


class _TokenPlan:
    """Builds the cases of one audit. They share a judge, which learns the order of the filters."""

    def __init__(self, inputs: Inputs, *, speculative: bool) -> None:
        self._inputs = inputs
        self._speculative = speculative
        self._judge = TokenJudge()

    def _input(
        self, logits: ArrayLike, drafts: ArrayLike | None = None, **settings: Any
    ) -> LogitsInput:
        return exact_input(
            self._inputs,
            logits,
            FilterSettings(**settings),
            speculative=self._speculative,
            drafts=drafts,
        )

    def _case(
        self, name: str, logits_input: LogitsInput, demand: Demand = _USUAL_DEMAND, **options: Any
    ) -> Case:
        return self._judge.case(name, logits_input, demand, **options)

    def _settings_case(self, **settings: float) -> Case:
        """Make the case of the two usual rows under these settings, which also give it its name."""
        name = " and ".join(f"{setting}={value:g}" for setting, value in settings.items())
        return self._case(name, self._input(_TWO_ROWS, **settings))

    def _draw_of_first_row(self, logits_input: LogitsInput) -> Draw:
        """Describe a call on copies of the first row, with its law under the default convention."""

        def call(sampler: SamplerUnderTest, size: int) -> Integers:
            return logits_input.unchecked_tokens(sampler, np.zeros(size, np.int64))

        ranking = TokenRanking(logits_input.logits[0], self._inputs.format.epsilon)
        rare_cause = RARE_CAUSE_IF_SPECULATIVE if self._speculative else ""
        return Draw(call, ranking.law(logits_input.settings), rare_cause=rare_cause)

    def cases(self) -> Iterator[Case]:
        """Yield the cases, in the order in which they run."""
        yield from self._unfiltered_cases()
        yield from self._filter_cases()
        yield from self._boundary_cases()
        yield from self._wide_cases()
        if self._speculative:
            yield from self._draft_cases()

    def _unfiltered_cases(self) -> Iterator[Case]:
        # Cases about pairs use the first row, and a gentle one makes equal tokens rare by chance.
        gentle_first = self._input(_TWO_ROWS[::-1])
        yield independence_case(gentle_first)
        plain = self._input(_TWO_ROWS)
        # A seeded sampler makes its own random words, so it has no call to replay from a generator.
        draw = None if self._inputs.seeded else self._draw_of_first_row(plain)
        demand = Demand(100_000, least=2000)
        yield self._case("no filter", plain, demand, level="core", weight=3, draw=draw)
        if self._inputs.seeded:
            yield from seeding_cases(gentle_first, filtered=self._input(_TWO_ROWS, top_p=0.87))
        yield self._case("equal logits", self._input(np.zeros(SHORT_ROW)))
        far = _row_and_reverse(0, 4, 4, 0, -4) + np.array([[1000], [-1000]])
        yield self._case("logits near 1000 and -1000", self._input(far))
        fine = _row_and_reverse(40.1, 40.4, 39.88)
        yield self._case("logits that need every bit", self._input(fine))
        rare = [0, -3, -5, -7, *[-8] * 8]
        yield self._case("rare tokens", self._input(rare), Demand(200_000), weight=3)

    def _filter_cases(self) -> Iterator[Case]:
        """Try each step alone, ties at the cuts, and steps together, which show their order."""
        for setting, values in {
            "temperature": (0.5, 2.0),
            "top_k": (3, 1, 8, 12),
            "top_p": (0.65, 0.42, 0.87, 0.1, 1.0),
            "min_p": (0.38, 0.13),
        }.items():
            for value in values:
                yield self._settings_case(**{setting: value})
        tied = _row_and_reverse(1, 0, 2, 1, 1, -1, 1, 1)
        yield self._case("a tie at the top-k cut", self._input(tied, top_k=3))
        yield self._case("a tie at the top-p cut", self._input(tied, top_p=0.5))
        yield self._settings_case(temperature=0.5, top_p=0.65)
        yield self._settings_case(temperature=0.5, min_p=0.38)
        yield self._settings_case(top_k=4, top_p=0.65)
        yield self._settings_case(top_p=0.65, min_p=0.38)
        yield self._settings_case(temperature=2.0, top_k=3)
        yield self._settings_case(temperature=2.0, top_k=8, top_p=0.8, min_p=0.5)
        filtered = self._input(_TWO_ROWS, top_k=4, top_p=0.65)
        yield self._case("one row a call", filtered, Demand(500, least=200), one_row_a_call=True)

    def _boundary_cases(self) -> Iterator[Case]:
        """Try masked tokens, and settings at or beyond the ends of their ranges."""
        masked = _row_and_reverse(MASKED, 0, MASKED, 1, -0.5, *[MASKED] * 7)
        yield self._case("masked tokens", self._input(masked))
        yield self._case("k beyond the unmasked tokens", self._input(masked, top_k=5))
        yield self._case("masked tokens and top_p=0.99", self._input(masked, top_p=0.99))
        yield self._case("one unmasked token", self._input(_row_and_reverse(*[MASKED] * 11, 3)))
        too_many = self._input(_TWO_ROWS, top_k=50)
        yield self._case("k beyond the vocabulary", too_many, level="extreme")
        distinct = _row_and_reverse(0, 2, 3, -1, MASKED, 2.5)
        for name, temperature in cold_temperatures(self._inputs).items():
            cold = self._input(distinct, temperature=temperature)
            yield self._case(name, cold, Demand(500), level="extreme")

    def _wide_cases(self) -> Iterator[Case]:
        # The logits are spread evenly from 0 down to -1, and a step of 5003 shuffles them.
        slope = -(np.arange(WIDE_ROW) * 5003 % WIDE_ROW) / WIDE_ROW
        demand = wide_demand(WIDE_ROW, draws=1500, least=150)
        yield self._case("a nucleus of thousands", self._input(slope, top_p=0.8), demand, weight=4)
        yield self._case("k in the thousands", self._input(slope, top_k=5000), demand, weight=4)
        tail = long_tail()
        demand = wide_demand(VOCABULARY, draws=300)
        for name, top_k in (("a long tail", None), ("a long tail that top-k cuts", 3)):
            yield self._case(
                name, self._input(tail, top_k=top_k), demand, level="extreme", weight=4
            )

    def _draft_cases(self) -> Iterator[Case]:
        """Try drafts that are equal to their target, or as unlike it as they can be."""
        target = np.array([2, 0, 1.5, -1, 0.5, 1, *[-3.0] * 6])
        yield self._case("a draft that equals its target", self._input(target, drafts=target))
        sure = np.where(target == 1, 0, MASKED)
        yield self._case("a draft that is sure", self._input(target, drafts=sure))
        nearly_flat = self._input(target, drafts=target / 64, top_k=3)
        yield self._case("a nearly flat draft and top_k=3", nearly_flat)
        is_even = np.arange(SHORT_ROW) % 2 == 0
        evens, odds = np.where(is_even, target, MASKED), np.where(is_even, MASKED, target)
        yield self._case("a draft that shares no token", self._input(evens, drafts=odds))

    def forced_inputs(self) -> Iterator[ForcedOnlyInput]:
        """Yield rows with masked tokens at both ends, where an extreme word may fall.

        Their rates are measured to 1e-6, so 16-bit logits get only laws that they hold exactly. A
        reference's laws are not known so finely, and its plan names its own rows to force.
        """
        if self._inputs.seeded or self._inputs.reference is not None:
            return
        flat = [MASKED, 0, 0, MASKED, 0, 0, MASKED]
        flat_draft = [0, 0, MASKED, 0, 0, MASKED, MASKED]
        # Each filter below cuts the three tokens at -2, and so gives the same law as `flat`.
        unmasked = np.nan_to_num(flat, neginf=-2)
        shifted = np.roll(unmasked, 1)
        named_inputs = {
            "masked tokens": self._input(flat, drafts=flat_draft),
            "top_k=4": self._input(unmasked, drafts=shifted, top_k=4),
            "min_p=0.5": self._input(unmasked, drafts=shifted, min_p=0.5),
            "top_p=0.8": self._input(unmasked, drafts=shifted, top_p=0.8),
            # The worst noise can tie a token with the masked ones, if no other is left to win.
            "one unmasked token": self._input([MASKED, MASKED, 0, MASKED]),
        }
        if self._speculative:
            named_inputs["a draft that equals its target"] = self._input(flat, drafts=flat)
        if self._inputs.format.bits > 16:
            for step in range(1, 7):
                uneven = [MASKED, *np.sin(step * np.arange(1, 6)), MASKED]
                named_inputs[f"masks around five logits (set {step})"] = self._input(uneven)
        for name, logits_input in named_inputs.items():
            draw = self._draw_of_first_row(logits_input)
            yield ForcedOnlyInput(name, draw._replace(source=logits_input.source))


def _cases(inputs: Inputs, *, speculative: bool) -> Iterator[Case]:
    plan = _TokenPlan if inputs.reference is None else ReferencePlan
    return plan(inputs, speculative=speculative).cases()


#: fn(logits, temperature, top_k, top_p, min_p), which gives a token for each row.
TOKENS = Kind(
    "tokens",
    arguments="logits, temperature, top_k, top_p, min_p",
    cases=partial(_cases, speculative=False),
    spaces=partial(search_spaces, speculative=False),
    edges=lambda inputs: _TokenPlan(inputs, speculative=False).forced_inputs(),
    own_options=("seeded", "reference"),
)

#: fn(target_logits, draft_logits, temperature, top_k, top_p, min_p), which takes one step of
#: speculative sampling for each row. The token that it gives must follow the filtered target.
SPECULATIVE = Kind(
    "speculative",
    arguments="target_logits, draft_logits, temperature, top_k, top_p, min_p",
    cases=partial(_cases, speculative=True),
    spaces=partial(search_spaces, speculative=True),
    edges=lambda inputs: _TokenPlan(inputs, speculative=True).forced_inputs(),
    own_options=("seeded", "reference"),
)
