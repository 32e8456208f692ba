"""What laws of rows of counts share. The count in a set of classes shows covariance."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.labels import rows_law
from workbench.validation.laws.structured.base import Projection
from workbench.validation.values.sample import Floats

_MOST_JOINT_CODES = 20_000
_SINGLE_CLASSES = 4


def _count_in(classes: Any, rows: Floats) -> Floats:
    return np.asarray(rows[:, classes].sum(axis=1))


def _as_number(classes: Any, digits: Any, rows: Floats) -> Floats:
    return np.asarray(rows[:, classes] @ digits)


def are_counts(trials: int, most: NDArray[Any], rows: Floats) -> NDArray[np.bool_]:
    whole = ((rows >= 0) & (rows <= most) & (rows == np.floor(rows))).all(axis=1)
    return np.asarray(whole & (rows.sum(axis=1) == trials))


def unions(classes: NDArray[np.intp]) -> dict[str, NDArray[np.intp]]:
    if classes.size <= 3:
        return {}
    return {
        "the first half of the classes": classes[: classes.size // 2],
        "every other class": classes[::2],
        "the first and last classes": classes[[0, -1]],
    }


def projections(
    trials: int,
    weights: NDArray[Any],
    law_of_weight: Callable[[Any], Any],
    pmf: Callable[[NDArray[Any], NDArray[Any]], Floats],
) -> Iterator[Projection]:
    """`pmf(counts, weights)` is asked only about classes of positive weight."""
    live = np.flatnonzero(weights)
    notable = [live[0], live[-1], weights.argmax(), live[weights[live].argmin()], *live[:4]]
    singles = {f"the count of class {k}": [k] for k in [*dict.fromkeys(notable)][:_SINGLE_CLASSES]}
    for name, classes in (singles | unions(live)).items():
        yield Projection(name, partial(_count_in, classes), law_of_weight(weights[classes].sum()))
    if 2 < live.size < 16 and (trials + 1) ** (live.size - 1) <= _MOST_JOINT_CODES:
        heads = np.indices((trials + 1,) * (live.size - 1)).reshape(live.size - 1, -1).T
        rows = np.zeros((len(heads), weights.size), int)
        rows[:, live] = np.c_[heads, trials - heads.sum(axis=1)]
        joint = np.nan_to_num(pmf(rows[:, live], weights[live]))
        code = partial(_as_number, live[:-1], (trials + 1.0) ** np.arange(live.size - 1)[::-1])
        yield Projection("whole rows", code, rows_law(rows, joint))
