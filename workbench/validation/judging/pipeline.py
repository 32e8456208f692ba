"""The two ways in: an array, or a function that is called until enough is seen.

A short stream is collected and judged as an array, so that both ways give the same report. A long
one is summarised chunk by chunk, in memory that does not grow.
"""

import math
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.data.streaming import Source, all_values, joined, summarise
from workbench.validation.data.summaries import Sums
from workbench.validation.judging import chains
from workbench.validation.judging.numbers import NumberCheck, Terms
from workbench.validation.judging.resolution import narrowed
from workbench.validation.judging.rows import RowCheck
from workbench.validation.laws.reading import is_normal_family, sound_laws
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.reports.report import Report
from workbench.validation.values.arguments import MAX_VALUES, read_counts
from workbench.validation.values.grids import Recording

#: A stream of up to so many values is collected. Of a longer one, so many are kept for thinning.
MOST_COLLECTED = 2**22


@dataclass(frozen=True)
class CheckOptions:
    """What the user has asked of `check`, beside the source and the law."""

    alpha: float
    recording: Recording
    ordered: bool
    thin: int


def _require_size(array: NDArray[Any]) -> None:
    if array.size > MAX_VALUES:
        raise ValueError(
            f"source has {array.size:,} values, and an array may have {MAX_VALUES:,}; "
            "pass a function that returns them in parts"
        )


@np.errstate(all="ignore")
def judge_array(
    array: NDArray[Any],
    law: Any,
    alpha: float,
    *,
    counts: Any = None,
    recording: Recording,
    ordered: bool = True,
    advises: bool = False,
) -> Report:
    """Judge the values just as they are. `law` has been through `read_law`."""
    _require_size(array)
    terms = Terms(1, False, recording, ordered and counts is None, alpha, advises=advises)
    if not isinstance(law, RowLaw):
        weights = None if counts is None else read_counts(counts, array.shape)
        n = array.size if weights is None else int(weights.sum())
        numbers = NumberCheck(law, replace(terms, n=n, whole=True))
        return numbers.report(numbers.summarise(array, 0, weights))
    if counts is not None:
        repeats = read_counts(counts, array.shape[: array.ndim - len(law.shape)])
        rows = array.reshape(repeats.size, *array.shape[array.ndim - len(law.shape) :])
        if repeats.sum() * math.prod(rows.shape[1:]) > MAX_VALUES:
            raise ValueError(f"counts stand for more than {MAX_VALUES:,} values, in rows")
        array = np.repeat(rows, repeats, axis=0)
    law.arranged(array)  # so that an error names the shape that was given
    check = RowCheck(law, replace(terms, whole=True))
    return check.report(check.summarise(array, 0))


def _axis_of_draws(array: NDArray[Any], law: Any) -> int | None:
    """The axis along which to thin, if there is one along which the law stays the same."""
    of_law = law.shape if isinstance(law, RowLaw) else ()
    lengths = (1,) * (array.ndim - len(of_law)) + of_law
    axes = [axis for axis in range(array.ndim) if lengths[axis - array.ndim] == 1]
    return chains.lingering_axis(array, axes) if axes else None


def _allowing_for_dependence(
    report: Report, draws: NDArray[Any], law: Any, options: CheckOptions
) -> Report:
    if not chains.may_be_a_false_alarm(report) or (axis := _axis_of_draws(draws, law)) is None:
        return report

    def judge_thinned(step: int) -> Report:
        kept = chains.thinned(draws, step, axis)
        return judge_array(kept, law, options.alpha, recording=options.recording, ordered=False)

    step = chains.thinning_step(np.moveaxis(draws, axis, 0), of_one_law=not isinstance(law, RowLaw))
    return chains.allow_for_dependence(report, step, judge_thinned, options.thin)


def check_array(array: NDArray[Any], law: Any, options: CheckOptions, counts: Any = None) -> Report:
    """Judge a user's values: thinned, as the dtype that they fit, and allowing for a chain."""
    _require_size(array)
    if options.thin > 1:
        axis = _axis_of_draws(array, law)
        if counts is not None or axis is None:
            raise ValueError("thin= needs draws in their order, and not counts or a single draw")
        array = chains.thinned(array, options.thin, axis)
    options = replace(options, recording=narrowed(options.recording, array, law))
    report = judge_array(
        array,
        law,
        options.alpha,
        counts=counts,
        recording=options.recording,
        ordered=options.ordered,
        advises=True,
    )
    return report if counts is not None else _allowing_for_dependence(report, array, law, options)


class _LongStream:
    """Thins each chunk and summarises it. The first chunk settles the dtype to judge it as."""

    def __init__(self, law: Any, n: int, options: CheckOptions) -> None:
        self._law, self._n, self._options = law, -(-n // options.thin), options
        self._check: NumberCheck | RowCheck | None = None

    def _begin(self, chunk: NDArray[Any]) -> NumberCheck | RowCheck:
        law, options = self._law, self._options
        recording = narrowed(options.recording, chunk, law)
        self._options = replace(options, recording=recording)
        terms = Terms(self._n, False, recording, options.ordered, options.alpha, advises=True)
        return RowCheck(law, terms) if isinstance(law, RowLaw) else NumberCheck(law, terms)

    def summarise(self, chunk: NDArray[Any], start: int) -> Sums:
        self._check = self._check or self._begin(chunk)
        width, step = math.prod(chunk.shape[1:]), self._options.thin
        # `start` counts whole rows under a law of rows, and else single values.
        draws_in_a_row = 1 if isinstance(self._law, RowLaw) else width
        first_row = -(-start // draws_in_a_row)
        kept, rows_before = chunk[-first_row % step :: step], -(-first_row // step)
        summary = Sums(judged=self._check.summarise(kept, rows_before * draws_in_a_row))
        if rows_before * width < MOST_COLLECTED:
            summary["first"] = [kept.copy()]
        return summary

    def report(self, total: Sums) -> Report:
        assert self._check is not None
        with np.errstate(all="ignore"):
            report = self._check.report(total["judged"])
        if not report.failures:
            return report
        return _allowing_for_dependence(report, joined(total["first"]), self._law, self._options)


def check_stream(
    source: Source, law: Any, options: CheckOptions, executor: Executor | None
) -> Report:
    if is_normal_family(law):
        if source.n > MAX_VALUES:
            raise ValueError(
                f"fitting 'normal' holds all values at once, so n may be {MAX_VALUES:,} at most"
            )
    elif not isinstance(law, RowLaw):  # A bad law is refused before any draw.
        sound_laws(law, options.recording.of(np.dtype(np.int64)))
    if is_normal_family(law) or source.n * math.prod(source.row) <= MOST_COLLECTED:
        return check_array(all_values(source, executor), law, options)
    stream, total = summarise(source, _LongStream(law, source.n, options), executor)
    return stream.report(total)
