"""The kinds "tokens" and "speculative": logits on which each convention and mistake stands out.

Temperatures are powers of two, by which every dtype divides exactly. The cases with short rows all
have twelve tokens, since some libraries compile for each shape. A speculative sampler gets all of a
plain sampler's cases, with a draft for each row, since its tokens must follow the same laws.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds.tokens.call import Integers, LogitsInput
from workbench.validation.auditing.kinds.tokens.conventions import FilterSettings, TokenRanking
from workbench.validation.auditing.kinds.tokens.judge import TokenJudge
from workbench.validation.auditing.kinds.tokens.relations import independence_case, seeding_cases
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import Draw, ForcedOnlyInput, SamplerUnderTest
from workbench.validation.values.sample import Floats

_MASKED = -np.inf
_SHORT_ROW = 12
_STEEP = np.log([0.34, 0.24, 0.16, 0.1, 0.06, 0.04, 0.025, 0.015, 0.01, 0.005, 0.003, 0.002])
_GENTLE = np.log([0.19, 0.16, 0.135, 0.115, 0.095, 0.08, 0.065, 0.05, 0.04, 0.03, 0.022, 0.018])
#: These two rows differ in level, shape and order, so that neither can use the other's cut. Steps
#: of 5 and of 7 each visit all twelve tokens, and so shuffle them.
_TWO_ROWS = np.array(
    [
        _STEEP[(3 + 5 * np.arange(_SHORT_ROW)) % _SHORT_ROW],
        _GENTLE[(1 + 7 * np.arange(_SHORT_ROW)) % _SHORT_ROW] + 4,
    ]
)
_USUAL_DEMAND = Demand(8000, plenty=100_000, scale=_SHORT_ROW, least=800)
#: A row of this length shows a sampler that looks only at its likeliest few thousand tokens.
_WIDE_ROW = 8191
#: A row of this length has tokens whose numbers do not fit in 16 bits.
_VOCABULARY = 66_001
#: A call on wide rows holds no more logits than this.
_MOST_LOGITS_IN_A_CALL = 2**22


def _default_drafts(logits: Floats) -> Floats:
    """Make drafts that are like their targets, but differ enough to be rejected often.

    Within each four tokens by rank, the logits are passed round. The target's second token gets the
    largest of the four, and its first token gets the smallest.
    """
    order = np.argsort(-logits, axis=1, kind="stable")
    ranks = np.arange(logits.shape[1])
    draft_order = order[:, np.lexsort(((ranks - 1) % 4, ranks // 4))]
    drafts = np.empty_like(logits)
    np.put_along_axis(drafts, draft_order, np.take_along_axis(logits, order, axis=1), axis=1)
    return drafts


def _row_and_reverse(*logits: float) -> Floats:
    """Fill these logits up to a short row with unlikely tokens, and give it with its reverse."""
    row = np.array([*logits, *[-6.0] * (_SHORT_ROW - len(logits))])
    return np.array([row, row[::-1]])


def _wide_demand(tokens: int, draws: int, least: int = 0) -> Demand:
    return Demand(draws, scale=tokens, largest_call=_MOST_LOGITS_IN_A_CALL // tokens, least=least)


class _TokenPlan:
    """Builds the cases of one audit. They share a judge, which learns the order of the filters."""

    def __init__(self, inputs: Inputs, *, speculative: bool) -> None:
        self._inputs = inputs
        self._speculative = speculative
        self._judge = TokenJudge()

    def _exact(self, logits: ArrayLike) -> Floats:
        rows = np.atleast_2d(np.asarray(logits, np.float64))
        return np.where(np.isfinite(rows), self._inputs.grid.snap(rows), rows)

    def _input(
        self, logits: ArrayLike, drafts: ArrayLike | None = None, **settings: Any
    ) -> LogitsInput:
        """Round the logits to the dtype, and add drafts only for a speculative sampler."""
        rows = self._exact(logits)
        if not self._speculative:
            return LogitsInput(rows, FilterSettings(**settings))
        draft_rows = _default_drafts(rows) if drafts is None else self._exact(drafts)
        return LogitsInput(rows, FilterSettings(**settings), draft_rows)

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
        rare_cause = ""
        if self._speculative:
            rare_cause = (
                "an acceptance test that lets u = 0 pass a ratio of 0, or a draw at an end of its "
                "range"
            )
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
        yield self._case("equal logits", self._input(np.zeros(_SHORT_ROW)))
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
        masked = _row_and_reverse(_MASKED, 0, _MASKED, 1, -0.5, *[_MASKED] * 7)
        yield self._case("masked tokens", self._input(masked))
        yield self._case("k beyond the unmasked tokens", self._input(masked, top_k=5))
        yield self._case("masked tokens and top_p=0.99", self._input(masked, top_p=0.99))
        yield self._case("one unmasked token", self._input(_row_and_reverse(*[_MASKED] * 11, 3)))
        too_many = self._input(_TWO_ROWS, top_k=50)
        yield self._case("k beyond the vocabulary", too_many, level="extreme")
        distinct = _row_and_reverse(0, 2, 3, -1, _MASKED, 2.5)
        # Divided by 2**-20, these logits would overflow float16.
        near_zero = 2.0**-10 if self._inputs.name == "float16" else 2.0**-20
        for name, temperature in (("temperature near 0", near_zero), ("temperature 0", 0.0)):
            cold = self._input(distinct, temperature=temperature)
            yield self._case(name, cold, Demand(500), level="extreme")

    def _wide_cases(self) -> Iterator[Case]:
        # The logits are spread evenly from 0 down to -1, and a step of 5003 shuffles them.
        slope = -(np.arange(_WIDE_ROW) * 5003 % _WIDE_ROW) / _WIDE_ROW
        demand = _wide_demand(_WIDE_ROW, draws=1500, least=150)
        yield self._case("a nucleus of thousands", self._input(slope, top_p=0.8), demand, weight=4)
        yield self._case("k in the thousands", self._input(slope, top_k=5000), demand, weight=4)
        # Four likely tokens, spread over the whole row, hold about half of the mass.
        tail = np.log(0.4 / _VOCABULARY) + np.linspace(-1, 1, _VOCABULARY)
        tail[[-1, 0, 40_000, 65_600]] = np.log([0.2, 0.15, 0.1, 0.08])
        demand = _wide_demand(_VOCABULARY, draws=300)
        for name, top_k in (("a long tail", None), ("a long tail that top-k cuts", 3)):
            yield self._case(
                name, self._input(tail, top_k=top_k), demand, level="extreme", weight=4
            )

    def _draft_cases(self) -> Iterator[Case]:
        """Try drafts that are equal to their target, or as unlike it as they can be."""
        target = np.array([2, 0, 1.5, -1, 0.5, 1, *[-3.0] * 6])
        yield self._case("a draft that equals its target", self._input(target, drafts=target))
        sure = np.where(target == 1, 0, _MASKED)
        yield self._case("a draft that is sure", self._input(target, drafts=sure))
        nearly_flat = self._input(target, drafts=target / 64, top_k=3)
        yield self._case("a nearly flat draft and top_k=3", nearly_flat)
        is_even = np.arange(_SHORT_ROW) % 2 == 0
        evens, odds = np.where(is_even, target, _MASKED), np.where(is_even, _MASKED, target)
        yield self._case("a draft that shares no token", self._input(evens, drafts=odds))

    def forced_inputs(self) -> Iterator[ForcedOnlyInput]:
        """Yield rows with masked tokens at both ends, where an extreme word may fall.

        Their rates are measured to 1e-6, so 16-bit logits get only laws that they hold exactly.
        """
        if self._inputs.seeded:
            return
        flat = [_MASKED, 0, 0, _MASKED, 0, 0, _MASKED]
        flat_draft = [0, 0, _MASKED, 0, 0, _MASKED, _MASKED]
        # Each filter below cuts the three tokens at -2, and so gives the same law as `flat`.
        unmasked = np.nan_to_num(flat, neginf=-2)
        shifted = np.roll(unmasked, 1)
        named_inputs = {
            "masked tokens": self._input(flat, drafts=flat_draft),
            "top_k=4": self._input(unmasked, drafts=shifted, top_k=4),
            "min_p=0.5": self._input(unmasked, drafts=shifted, min_p=0.5),
            "top_p=0.8": self._input(unmasked, drafts=shifted, top_p=0.8),
        }
        if self._speculative:
            named_inputs["a draft that equals its target"] = self._input(flat, drafts=flat)
        if self._inputs.format.bits > 16:
            for step in range(1, 7):
                uneven = [_MASKED, *np.sin(step * np.arange(1, 6)), _MASKED]
                named_inputs[f"masks around five logits (set {step})"] = self._input(uneven)
        for name, logits_input in named_inputs.items():
            draw = self._draw_of_first_row(logits_input)
            yield ForcedOnlyInput(name, draw._replace(source=logits_input.source))


#: fn(logits, temperature, top_k, top_p, min_p), which gives a token for each row.
TOKENS = Kind(
    "tokens",
    arguments="logits, temperature, top_k, top_p, min_p",
    cases=lambda inputs: _TokenPlan(inputs, speculative=False).cases(),
    edges=lambda inputs: _TokenPlan(inputs, speculative=False).forced_inputs(),
    own_options=("seeded", "reference"),
)

#: fn(target_logits, draft_logits, temperature, top_k, top_p, min_p), which takes one step of
#: speculative sampling for each row. The token that it gives must follow the filtered target.
SPECULATIVE = Kind(
    "speculative",
    arguments="target_logits, draft_logits, temperature, top_k, top_p, min_p",
    cases=lambda inputs: _TokenPlan(inputs, speculative=True).cases(),
    edges=lambda inputs: _TokenPlan(inputs, speculative=True).forced_inputs(),
    own_options=("seeded", "reference"),
)
