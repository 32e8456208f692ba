"""SciPy's multinomial. The count in any set of classes is binomial, and unions show covariance."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.laws.labels import CodedLaw
from workbench.validation.laws.structured.base import Projection, Structure
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing

_FROZEN = type(stats.multinomial(1, [1.0]))
_MOST_JOINT_CODES = 20_000
_SINGLE_CLASSES = 4


def _count_in(classes: Any, rows: Floats) -> Floats:
    return np.asarray(rows[:, classes].sum(axis=1))


def _as_number(classes: Any, digits: Any, rows: Floats) -> Floats:
    return np.asarray(rows[:, classes] @ digits)


def _row(rows: NDArray[Any], code: int) -> Any:
    return rows[code].tolist()


def _possible(trials: int, probs: Floats, rows: Floats) -> NDArray[np.bool_]:
    whole = ((rows >= 0) & (rows == np.floor(rows))).all(axis=1)
    return np.asarray(whole & (rows.sum(axis=1) == trials) & ~rows[:, probs == 0].any(axis=1))


def _projections(trials: int, probs: Floats) -> Iterator[Projection]:
    def union(name: str, classes: Any) -> Projection:
        law = stats.binom(trials, min(probs[classes].sum(), 1))
        return Projection(name, partial(_count_in, classes), law)

    live = np.flatnonzero(probs)
    notable = [live[0], live[-1], probs.argmax(), live[probs[live].argmin()], *live[:4]]
    for k in list(dict.fromkeys(notable))[:_SINGLE_CLASSES]:
        yield union(f"the count of class {k}", [k])
    if live.size > 3:
        yield union("the first half of the classes", live[: live.size // 2])
        yield union("every other class", live[::2])
        yield union("the first and last classes", live[[0, -1]])
    if 2 < live.size < 16 and (trials + 1) ** (live.size - 1) <= _MOST_JOINT_CODES:
        heads = np.indices((trials + 1,) * (live.size - 1)).reshape(live.size - 1, -1).T
        joint = stats.multinomial.pmf(np.c_[heads, trials - heads.sum(axis=1)], trials, probs[live])
        code = partial(_as_number, live[:-1], (trials + 1.0) ** np.arange(live.size - 1)[::-1])
        rows = np.zeros((len(heads), probs.size), int)
        rows[:, live] = np.c_[heads, trials - heads.sum(axis=1)]
        yield Projection("whole rows", code, CodedLaw(joint, partial(_row, rows), "whole rows"))
    yield Projection("class totals", partial(np.sum, axis=0), probs, pooled=trials)


def read(law: Any) -> Structure | None:
    if not isinstance(law, _FROZEN):
        return None
    probs = np.asarray(law.p, np.float64)
    if np.ndim(law.n) or probs.ndim != 1 or not (probs >= 0).all() or not law.n >= 0:
        raise ValueError(f"law must be one valid multinomial, but has n={law.n} and p={probs}")
    trials, probs = int(law.n), probs / probs.sum()
    return Structure(
        description=f"multinomial(n={trials}, p=[{listing(f'{p:.4g}' for p in probs)}])",
        width=probs.size,
        noun="counts",
        rule=f"Counts must be whole, sum to {trials:,}, and be 0 where the probability is.",
        possible=partial(_possible, trials, probs),
        projections=list(_projections(trials, probs)),
    )
