"""The two ways into a check: an array, or a function that is called until enough is drawn.

A short stream is collected and judged as an array, so that both ways give the same report. A long
stream is summarised chunk by chunk, in memory that does not grow.

Either way a user's draws take four steps. They are thinned, if the user asked for that. The
coarsest dtype that they fit is found (`resolution.py`). They are judged, as single numbers
(`numbers.py`) or as rows (`rows.py`). And if they fail, we ask whether dependence between the draws
could be the only reason (`chains.py`). An audit needs only the third step, and calls `judge_array`.
"""

import math
import pickle
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.data.streaming import Source, all_values, joined, summarise
from workbench.validation.data.summaries import Sums
from workbench.validation.judging import chains
from workbench.validation.judging.numbers import CheckSettings, NumberCheck
from workbench.validation.judging.resolution import with_coarsest_dtype
from workbench.validation.judging.rows import RowCheck
from workbench.validation.laws.base import StatedLaw
from workbench.validation.laws.reading import (
    MOST_REPAIRS,
    is_normal_family,
    repaired,
    sound_laws,
    too_many_peaks,
)
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.reports.report import Report
from workbench.validation.values.arguments import MAX_VALUES, read_counts
from workbench.validation.values.grids import Recording

#: A stream of up to so many values is collected. Of a longer one, so many are kept for thinning.
MOST_COLLECTED = 2**22
#: A stated law is compared with its function at so many values before it judges an array.
_FIRST_LOOK = 2**12
#: A stream keeps the places that a stated law missed in so many of its chunks.
_MOST_MISSES = 16


def _require_size(array: NDArray[Any]) -> None:
    if array.size > MAX_VALUES:
        raise ValueError(
            f"source has {array.size:,} values, and an array may have {MAX_VALUES:,}; "
            "pass a function that returns them in parts"
        )


def _rows_written_out(array: NDArray[Any], law: RowLaw, counts: Any) -> NDArray[Any]:
    """Repeat each row as often as it was counted."""
    leading_axes = array.ndim - len(law.shape)
    repeats = read_counts(counts, array.shape[:leading_axes])
    rows = array.reshape(repeats.size, *array.shape[leading_axes:])
    if repeats.sum() * math.prod(rows.shape[1:]) > MAX_VALUES:
        raise ValueError(f"counts stand for more than {MAX_VALUES:,} values, in rows")
    return np.repeat(rows, repeats, axis=0)


def _judge_whole(array: NDArray[Any], law: Any, settings: CheckSettings, counts: Any) -> Report:
    """Judge an array. It fails a stated law only if that law is right around every value."""
    law = repaired(law, array, _FIRST_LOOK)
    report = _judge_once(array, law, settings, counts)
    better = repaired(law, array) if report.failures and array.size > _FIRST_LOOK else law
    return report if better is law else _judge_once(array, better, settings, counts)


@np.errstate(all="ignore")
def _judge_once(array: NDArray[Any], law: Any, settings: CheckSettings, counts: Any) -> Report:
    """Judge an array as a stream of one chunk. Values that come with counts have no order."""
    settings = replace(settings, whole=True, ordered=settings.ordered and counts is None)
    if isinstance(law, RowLaw):
        if counts is not None:
            array = _rows_written_out(array, law, counts)
        law.arranged(array)  # A wrong shape is refused here, so that the error names it as given.
        rows = RowCheck(law, settings)
        return rows.report(rows.summarise(array, 0))
    weights = None if counts is None else read_counts(counts, array.shape)
    n = array.size if weights is None else int(weights.sum())
    numbers = NumberCheck(law, replace(settings, n=n))
    return numbers.report(numbers.summarise(array, 0, weights))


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
    """Judge the values just as they are, with no thinning and no guess at their dtype.

    `law` has been through `read_law`. The options mean what they do in `CheckSettings`.
    """
    _require_size(array)
    settings = CheckSettings(alpha=alpha, recording=recording, ordered=ordered, advises=advises)
    return _judge_whole(array, law, settings, counts)


def _axis_of_draws(array: NDArray[Any], law: Any) -> int | None:
    """Choose the axis to thin along, among those along which the law stays the same."""
    law_shape = law.shape if isinstance(law, RowLaw) else ()
    lengths = (1,) * (array.ndim - len(law_shape)) + law_shape
    axes = [axis for axis in range(array.ndim) if lengths[axis - array.ndim] == 1]
    return chains.lingering_axis(array, axes) if axes else None


def _allow_for_chain(
    report: Report, draws: NDArray[Any], law: Any, settings: CheckSettings
) -> Report:
    """Return the report without the failures that go away when a chain's draws are thinned."""
    if not chains.may_be_a_false_alarm(report):
        return report
    axis = _axis_of_draws(draws, law)
    if axis is None:
        return report

    def judge_thinned(step: int) -> Report:
        kept = chains.thinned(draws, step, axis)
        return judge_array(kept, law, settings.alpha, recording=settings.recording, ordered=False)

    step = chains.thinning_step(np.moveaxis(draws, axis, 0), of_one_law=not isinstance(law, RowLaw))
    return chains.allow_for_dependence(report, step, judge_thinned, settings.thin)


def check_array(
    array: NDArray[Any], law: Any, settings: CheckSettings, counts: Any = None
) -> Report:
    """Take a user's array through all four steps."""
    _require_size(array)
    if settings.thin > 1:
        axis = _axis_of_draws(array, law)
        if counts is not None or axis is None:
            raise ValueError("thin= needs draws in their order, and not counts or a single draw")
        array = chains.thinned(array, settings.thin, axis)
    settings = replace(settings, recording=with_coarsest_dtype(settings.recording, array, law))
    report = _judge_whole(array, law, settings, counts)
    return report if counts is not None else _allow_for_chain(report, array, law, settings)


def _divide_up(count: int, step: int) -> int:
    return -(-count // step)


class _Misses(list[Any]):
    """The places that a stated law missed, in the first few chunks that show any."""

    def __add__(self, later: Any) -> "_Misses":
        return _Misses([*self, *later][:_MOST_MISSES])

    __iadd__ = __add__


class _LongStream:
    """A check that thins each chunk and then summarises it.

    The first chunk settles the dtype that the whole stream is judged as, and repairs a stated law.
    """

    def __init__(self, law: Any, n: int, settings: CheckSettings) -> None:
        self._law = law
        self._settings = replace(settings, n=_divide_up(n, settings.thin), whole=False)
        self._check: NumberCheck | RowCheck | None = None

    def _start(self, chunk: NDArray[Any]) -> NumberCheck | RowCheck:
        self._law = repaired(self._law, chunk)
        recording = with_coarsest_dtype(self._settings.recording, chunk, self._law)
        self._settings = replace(self._settings, recording=recording)
        if isinstance(self._law, RowLaw):
            return RowCheck(self._law, self._settings)
        return NumberCheck(self._law, self._settings)

    def summarise(self, chunk: NDArray[Any], start: int) -> Sums:
        """Summarise those rows of a chunk whose place in the stream is a multiple of the step.

        `start` counts the draws before the chunk: whole rows under a law of rows, and else values.
        """
        self._check = self._check or self._start(chunk)
        width = math.prod(chunk.shape[1:])
        step = self._settings.thin
        draws_in_a_row = 1 if isinstance(self._law, RowLaw) else width
        first_row = _divide_up(start, draws_in_a_row)
        kept = chunk[-first_row % step :: step]
        kept_before = _divide_up(first_row, step)
        summary = Sums(judged=self._check.summarise(kept, kept_before * draws_in_a_row))
        if kept_before * width < MOST_COLLECTED:
            summary["first"] = [kept.copy()]
        if isinstance(self._law, StatedLaw) and start and kept.size:
            missed = self._law.missed(kept)
            summary["missed"] = _Misses([missed] if missed.x.size else [])
        return summary

    def better_law(self, total: Sums) -> Any:
        """Return a stated law with what the later chunks showed it to lack, or else None."""
        law = self._law
        for missed in total.get("missed", ()):
            law = law.reintegrated_at(missed)
        return None if law is self._law else law

    def report(self, total: Sums) -> Report:
        assert self._check is not None
        with np.errstate(all="ignore"):
            report = self._check.report(total["judged"])
        if not report.failures:
            return report
        return _allow_for_chain(report, joined(total["first"]), self._law, self._settings)


def _require_sendable(law: StatedLaw) -> None:
    """Workers evaluate a stated law's function, so the function has to reach them."""
    try:
        pickle.dumps(law)
    except (AttributeError, TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"{law.name} cannot be sent to another process: {error}. Define its function or class "
            "at the top of a module, or use Dask, which can send lambdas"
        ) from None


def check_stream(
    source: Source, law: Any, settings: CheckSettings, executor: Executor | None
) -> Report:
    """Call a user's function for its draws, and take those through all four steps."""
    if is_normal_family(law):
        if source.n > MAX_VALUES:
            raise ValueError(
                f"fitting 'normal' holds all values at once, so n may be {MAX_VALUES:,} at most"
            )
    elif not isinstance(law, RowLaw):  # A bad law is refused before any draw.
        sound_laws(law, settings.recording.of(np.dtype(np.int64)))
    if is_normal_family(law) or source.n * math.prod(source.row) <= MOST_COLLECTED:
        return check_array(all_values(source, executor), law, settings)
    if isinstance(law, StatedLaw) and isinstance(executor, ProcessPoolExecutor):
        _require_sendable(law)
    for _ in range(MOST_REPAIRS):
        stream, total = summarise(source, _LongStream(law, source.n, settings), executor)
        # The cells were fixed by the law that missed a peak, so the stream must be drawn again.
        better = stream.better_law(total)
        if better is None:
            return stream.report(total)
        law = better
    raise too_many_peaks(law)
