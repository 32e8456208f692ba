"""A header of numbers looks like data, so no sampler is failed for that row alone."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

from workbench.cli.reading.request import Data
from workbench.validation.reports.report import Report


def _in_rows(values: NDArray[Any], data: Data) -> NDArray[Any]:
    """A full table keeps its shape, so that its columns are judged as an array's would be."""
    return values.reshape(-1, data.line_length) if data.line_length else values


def _refuse_if_first_row_decides(data: Data, judge: Callable[..., Report], effect: str) -> None:
    if data.doubtful is None or len(data.values) <= data.doubtful.length:
        return
    rest, verdict = slice(data.doubtful.length, None), "fail"
    with suppress(ValueError):
        counts = None if data.counts is None else data.counts[rest]
        verdict = judge(_in_rows(data.values[rest], data), counts=counts).verdict
    # A table of counts may have little left without its first row, whatever that row is.
    if verdict == "pass" or (verdict == "inconclusive" and data.counts is None):
        raise ValueError(
            f"{effect}, but only because of {data.doubtful.place}. Pass --header if that line "
            "names the columns, as pandas' 0,1,2 does, or --no-header if it is data"
        )


def judge_unless_header_decides(data: Data, judge: Callable[..., Report]) -> Report:
    try:
        report = judge(_in_rows(data.values, data), counts=data.counts)
    except ValueError as error:
        _refuse_if_first_row_decides(data, judge, f"the values are refused ({error})")
        raise
    if report.verdict == "fail":
        _refuse_if_first_row_decides(data, judge, "the values fail")
    return report
