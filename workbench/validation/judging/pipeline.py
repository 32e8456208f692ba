"""The two ways in: an array, or a function that is called until enough is seen."""

from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.data.streaming import AllValues, Source, summarise
from workbench.validation.judging.numbers import NumberCheck, Terms
from workbench.validation.judging.rows import RowCheck
from workbench.validation.laws.reading import is_normal_family
from workbench.validation.laws.structured.base import Structure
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
    if not isinstance(law, Structure):
        weights = None if counts is None else read_counts(counts, array.shape)
        n = array.size if weights is None else int(weights.sum())
        numbers = NumberCheck(law, Terms(n, True, recording, ordered, alpha))
        return numbers.report(numbers.summarise(array, 0, weights))
    if counts is not None:
        repeats = read_counts(counts, array.shape[:-1])
        if repeats.sum() * array.shape[-1] > MAX_VALUES:
            raise ValueError(f"counts stand for more than {MAX_VALUES:,} values, in rows")
        array = np.repeat(array.reshape(-1, array.shape[-1]), repeats, axis=0)
    rows = RowCheck(law, Terms(array.size // law.width, False, recording, ordered, alpha))
    return rows.report(rows.summarise(array, 0))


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
        _, chunks = summarise(source, AllValues(), executor)
        return judge_array(np.concatenate(chunks), law, alpha, recording=recording, ordered=ordered)
    terms = Terms(source.n, False, recording, ordered, alpha)
    check = RowCheck(law, terms) if isinstance(law, Structure) else NumberCheck(law, terms)
    check, total = summarise(source, check, executor)
    with np.errstate(all="ignore"):
        return check.report(total)
