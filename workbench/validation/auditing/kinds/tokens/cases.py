"""Logits on which each convention, and each mistake, makes a large difference.

Temperatures are powers of two, by which every dtype divides exactly. Small scenes all have twelve
tokens, since some libraries compile for each shape.

fn(logits, temperature, top_k, top_p, min_p), which gives a token for each row.

One step of speculative sampling for each row, whose token must follow the filtered target.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds.tokens import relations
from workbench.validation.auditing.kinds.tokens.conventions import FilterSettings, TokenRanking
from workbench.validation.auditing.kinds.tokens.judge import Integers, LogitsInput, TokenJudge
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import Draw, ForcedOnlyInput, SamplerUnderTest
from workbench.validation.values.sample import Floats

OFF = -np.inf
_STEEP = np.log([0.34, 0.24, 0.16, 0.1, 0.06, 0.04, 0.025, 0.015, 0.01, 0.005, 0.003, 0.002])
_GENTLE = np.log([0.19, 0.16, 0.135, 0.115, 0.095, 0.08, 0.065, 0.05, 0.04, 0.03, 0.022, 0.018])
#: Two rows that differ in level, shape and order, so that neither can use the other's cut.
_ROWS = np.array([_STEEP[np.arange(3, 63, 5) % 12], 4 + _GENTLE[np.arange(1, 85, 7) % 12]])
_SMALL = Demand(8000, 100_000, scale=12, least=800)
_NUCLEUS, _VOCABULARY = 8191, 66_001


def _drafts(logits: Floats) -> Floats:
    """Of each four tokens by rank, a draft likes the second best and the first least."""
    order = np.argsort(-logits, axis=1, kind="stable")
    ranks = np.arange(logits.shape[1])
    favoured = order[:, np.lexsort(((ranks - 1) % 4, ranks // 4))]
    drafts = np.empty_like(logits)
    np.put_along_axis(drafts, favoured, np.take_along_axis(logits, order, axis=1), axis=1)
    return drafts


def _both_ways(*logits: float) -> Floats:
    row = np.array([*logits, *[-6.0] * (12 - len(logits))])
    return np.array([row, row[::-1]])


def _draw_of(scene: LogitsInput, inputs: Inputs) -> Draw:
    def call(subject: SamplerUnderTest, size: int) -> Integers:
        return scene.draw(subject, np.zeros(size, np.int64))

    law = TokenRanking(scene.logits[0], inputs.format.epsilon).law(scene.settings)
    cause = "an acceptance test that lets u = 0 pass a ratio of 0, or a draw at an end of its range"
    return Draw(call, law, rare_cause="" if scene.drafts is None else cause)


class TokenCases:
    def __init__(self, inputs: Inputs, *, speculative: bool) -> None:
        self._inputs, self._speculative, self._judge = inputs, speculative, TokenJudge()

    def scene(
        self, logits: ArrayLike, drafts: ArrayLike | None = None, **settings: Any
    ) -> LogitsInput:
        def exact(values: ArrayLike) -> Floats:
            rows = np.atleast_2d(np.asarray(values, np.float64))
            return np.where(np.isfinite(rows), self._inputs.grid.snap(rows), rows)

        rows = exact(logits)
        own = (_drafts(rows) if drafts is None else exact(drafts)) if self._speculative else None
        return LogitsInput(rows, FilterSettings(**settings), own)

    def case(self, name: str, scene: LogitsInput, demand: Demand = _SMALL, **details: Any) -> Case:
        return self._judge.case(name, scene, demand, **details)

    def _named_by_settings(self, level: Any = "ordinary", **settings: float) -> Case:
        name = " and ".join(f"{name}={value:g}" for name, value in settings.items())
        return self.case(name, self.scene(_ROWS, **settings), level=level)

    def _plain(self) -> Iterator[Case]:
        plain, gentle = self.scene(_ROWS), self.scene(_ROWS[::-1])
        yield relations.independence(gentle)
        draw = None if self._inputs.seeded else _draw_of(plain, self._inputs)
        yield self.case(
            "no filter", plain, Demand(100_000, least=2000), level="core", weight=3, draw=draw
        )
        if self._inputs.seeded:
            yield from relations.of_seeds(gentle, self.scene(_ROWS, top_p=0.87))
        yield self.case("equal logits", self.scene(np.zeros(12)))
        far = _both_ways(0, 4, 4, 0, -4) + np.array([[1000], [-1000]])
        yield self.case("logits near 1000 and -1000", self.scene(far))
        fine = self.scene(_both_ways(40.1, 40.4, 39.88))
        yield self.case("logits that need every bit", fine)
        rare = self.scene([0, -3, -5, -7, *[-8] * 8])
        yield self.case("rare tokens", rare, Demand(200_000), weight=3)

    def _filters(self) -> Iterator[Case]:
        for name, values in {
            "temperature": (0.5, 2.0),
            "top_k": (3, 1, 8, 12),
            "top_p": (0.65, 0.42, 0.87, 0.1, 1.0),
            "min_p": (0.38, 0.13),
        }.items():
            yield from (self._named_by_settings(**{name: value}) for value in values)
        tied = _both_ways(1, 0, 2, 1, 1, -1, 1, 1)
        yield self.case("a tie at the top-k cut", self.scene(tied, top_k=3))
        yield self.case("a tie at the top-p cut", self.scene(tied, top_p=0.5))
        yield self._named_by_settings(temperature=0.5, top_p=0.65)
        yield self._named_by_settings(temperature=0.5, min_p=0.38)
        yield self._named_by_settings(top_k=4, top_p=0.65)
        yield self._named_by_settings(top_p=0.65, min_p=0.38)
        yield self._named_by_settings(temperature=2.0, top_k=3)
        yield self._named_by_settings(temperature=2.0, top_k=8, top_p=0.8, min_p=0.5)
        one_row = self.scene(_ROWS, top_k=4, top_p=0.65)
        yield self.case("one row a call", one_row, Demand(500, least=200), alone=True)

    def _edges_of_the_inputs(self) -> Iterator[Case]:
        masked = _both_ways(OFF, 0, OFF, 1, -0.5, *[OFF] * 7)
        yield self.case("masked tokens", self.scene(masked))
        yield self.case("k beyond the unmasked tokens", self.scene(masked, top_k=5))
        yield self.case("masked tokens and top_p=0.99", self.scene(masked, top_p=0.99))
        yield self.case("one unmasked token", self.scene(_both_ways(*[OFF] * 11, 3)))
        yield self.case("k beyond the vocabulary", self.scene(_ROWS, top_k=50), level="extreme")
        apart = _both_ways(0, 2, 3, -1, OFF, 2.5)
        least = 2.0**-10 if self._inputs.name == "float16" else 2.0**-20
        for name, temperature in (("temperature near 0", least), ("temperature 0", 0.0)):
            scene = self.scene(apart, temperature=temperature)
            yield self.case(name, scene, Demand(500), level="extreme")

    def _wide(self) -> Iterator[Case]:
        def demand(tokens: int, draws: int, least: int = 0) -> Demand:
            return Demand(draws, scale=tokens, most=2**22 // tokens, least=least)

        slope = -(np.arange(_NUCLEUS) * 5003 % _NUCLEUS) / _NUCLEUS
        some = demand(_NUCLEUS, 1500, 150)
        for name, settings in (
            ("a nucleus of thousands", {"top_p": 0.8}),
            ("k in the thousands", {"top_k": 5000}),
        ):
            yield self.case(name, self.scene(slope, None, **settings), some, weight=4)
        row = np.log(0.4 / _VOCABULARY) + np.linspace(-1, 1, _VOCABULARY)
        row[[-1, 0, 40_000, 65_600]] = np.log([0.2, 0.15, 0.1, 0.08])
        for name, settings in (("a long tail", {}), ("a long tail that top-k cuts", {"top_k": 3})):
            scene, few = self.scene(row, None, **settings), demand(_VOCABULARY, 300)
            yield self.case(name, scene, few, level="extreme", weight=4)

    def cases(self) -> Iterator[Case]:
        for group in (self._plain, self._filters, self._edges_of_the_inputs, self._wide):
            yield from group()

    def edges(self) -> Iterator[ForcedOnlyInput]:
        """Rates are measured to 1e-6, so 16-bit logits get only laws that they hold exactly."""
        if self._inputs.seeded:
            return
        flat, drafts = [OFF, 0, 0, OFF, 0, 0, OFF], [0, 0, OFF, 0, 0, OFF, OFF]
        lower = np.nan_to_num(flat, neginf=-2)
        scenes = {
            "masked tokens": self.scene(flat, drafts),
            "top_k=4": self.scene(lower, np.roll(lower, 1), top_k=4),
            "min_p=0.5": self.scene(lower, np.roll(lower, 1), min_p=0.5),
            "top_p=0.8": self.scene(lower, np.roll(lower, 1), top_p=0.8),
            "a draft that equals its target": self.scene(flat, flat),
        }
        if not self._speculative:
            scenes.popitem()
        for step in range(1, 7) if self._inputs.format.bits > 16 else ():
            uneven = [OFF, *np.sin(step * np.arange(1, 6)), OFF]
            scenes[f"masks around five logits (set {step})"] = self.scene(uneven)
        for name, scene in scenes.items():
            yield ForcedOnlyInput(name, _draw_of(scene, self._inputs)._replace(source=scene.source))


TOKENS = Kind(
    "tokens",
    arguments="logits, temperature, top_k, top_p, min_p",
    cases=lambda inputs: TokenCases(inputs, speculative=False).cases(),
    edges=lambda inputs: TokenCases(inputs, speculative=False).edges(),
    may_be_seeded=True,
)


def _cases(inputs: Inputs) -> Iterator[Case]:
    scenes = TokenCases(inputs, speculative=True)
    yield from scenes.cases()
    target = np.array([2, 0, 1.5, -1, 0.5, 1, *[-3.0] * 6])
    even = np.arange(12) % 2 == 0
    apart = scenes.scene(np.where(even, target, OFF), np.where(even, OFF, target))
    for name, scene in (
        ("a draft that equals its target", scenes.scene(target, target)),
        ("a draft that is sure", scenes.scene(target, np.where(target == 1, 0, OFF))),
        ("a nearly flat draft and top_k=3", scenes.scene(target, target / 64, top_k=3)),
        ("a draft that shares no token", apart),
    ):
        yield scenes.case(name, scene)


SPECULATIVE = Kind(
    "speculative",
    arguments="target_logits, draft_logits, temperature, top_k, top_p, min_p",
    cases=_cases,
    edges=lambda inputs: TokenCases(inputs, speculative=True).edges(),
    may_be_seeded=True,
)
