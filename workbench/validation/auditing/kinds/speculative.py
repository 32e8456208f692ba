"""One step of speculative sampling for each row, whose token must follow the filtered target."""

from collections.abc import Iterator

import numpy as np

from workbench.validation.auditing.cases import Case
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.tokens.scenes import OFF, Scenes


def _cases(inputs: Inputs) -> Iterator[Case]:
    scenes = Scenes(inputs, speculative=True)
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


KIND = Kind(
    "speculative",
    arguments="target_logits, draft_logits, temperature, top_k, top_p, min_p",
    cases=_cases,
    edges=lambda inputs: Scenes(inputs, speculative=True).edges(),
    may_be_seeded=True,
)
