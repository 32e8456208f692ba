"""The case that a sampler's values come from the generator that it is given, and nothing else."""

from functools import partial

import numpy as np

from workbench.validation.auditing.cases import Case, Draw
from workbench.validation.auditing.endings import WrongAnswer
from workbench.validation.auditing.trial import Trial

_NAME, _SIZE = "replay", 65


def _replay(draws: list[Draw], trial: Trial) -> None:
    for draw in draws:
        runs = []
        for _ in range(2):
            with trial.subject.stream(_NAME):
                runs.append(draw.call(trial.subject, _SIZE).astype(np.float64))
        first, second = runs
        if differ := np.count_nonzero((first != second) & ~(np.isnan(first) & np.isnan(second))):
            text = f"From equal generators, {differ:,} of {first.size:,} values differ."
            cause = "a generator or a counter of its own, in place of the one that it is given"
            raise WrongAnswer("not-replayed", text, cause)


def with_replay(plan: list[Case]) -> list[Case]:
    """It comes second, after the case that warms the sampler up."""
    draws = [case.draw for case in plan if case.draw and case.level == "core"]
    return [plan[0], Case(_NAME, partial(_replay, draws), "core"), *plan[1:]] if draws else plan
