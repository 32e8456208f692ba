"""The two ways in: an array, or a function that is called until enough is seen."""

import math
from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.data.source import Source
from workbench.validation.data.streaming import all_values, summarise
from workbench.validation.judging.numbers import NumberCheck, Terms
from workbench.validation.judging.rows import RowCheck
from workbench.validation.laws.reading import is_normal_family
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import Recording
from workbench.validation.values.sources import MAX_VALUES, read_counts


@np.errstate(all="ignore")
def judge_array(
    array: NDArray[Any],
    law: Any,
    alpha: float,
    *,
    counts: Any = None,
    recording: Recording,
    ordered: bool = True,
) -> Report:
    """`law` has been through `read_law`."""
    if array.size > MAX_VALUES:
        raise ValueError(
            f"source has {array.size:,} values, and an array may have {MAX_VALUES:,}; "
            "pass a function that returns them in parts"
        )
    ordered = ordered and counts is None
    if not isinstance(law, RowLaw):
        weights = None if counts is None else read_counts(counts, array.shape)
        n = array.size if weights is None else int(weights.sum())
        numbers = NumberCheck(law, Terms(n, True, recording, ordered, alpha))
        return numbers.report(numbers.summarise(array, 0, weights))
    if counts is not None:
        repeats = read_counts(counts, array.shape[: array.ndim - len(law.shape)])
        rows = array.reshape(repeats.size, *array.shape[array.ndim - len(law.shape) :])
        if repeats.sum() * math.prod(rows.shape[1:]) > MAX_VALUES:
            raise ValueError(f"counts stand for more than {MAX_VALUES:,} values, in rows")
        array = np.repeat(rows, repeats, axis=0)
    law.arranged(array)  # so that an error names the shape that was given
    check = RowCheck(law, Terms(1, True, recording, ordered, alpha))
    return check.report(check.summarise(array, 0))


def judge_stream(
    source: Source,
    law: Any,
    alpha: float,
    recording: Recording,
    ordered: bool,
    executor: Executor | None,
) -> Report:
    if is_normal_family(law):
        if source.n > MAX_VALUES:
            raise ValueError(
                f"fitting 'normal' holds all values at once, so n may be {MAX_VALUES:,} at most"
            )
        values = all_values(source, executor)
        return judge_array(values, law, alpha, recording=recording, ordered=ordered)
    terms = Terms(source.n, False, recording, ordered, alpha)
    check = RowCheck(law, terms) if isinstance(law, RowLaw) else NumberCheck(law, terms)
    check, total = summarise(source, check, executor)
    with np.errstate(all="ignore"):
        return check.report(total)
