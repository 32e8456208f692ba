"""Samples that come from a Markov chain, whose draws follow on from each other.

`judging/chains.py` explains why such draws fail tests that assume independence, and how thinning
mends that. A comparison adds two things. Each sample gets a separate step, so that a chain can be
compared with a few independent draws. And a chain that rejects a proposal repeats its last draw.
Such repeats show beside a sample that has none, even if they are too rare to lengthen the
correlation time, so the step must pass them too.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from workbench.validation.comparing.order import MOST_JOINED_ROWS, series_of
from workbench.validation.comparing.rows.table import row_hashes
from workbench.validation.comparing.sides import Side
from workbench.validation.judging import chains
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import FLOAT64

#: The steps by which to thin a and b.
Steps: TypeAlias = tuple[int, int]

#: Repeats are sought among the first so many draws.
_MOST_DRAWS = 2**21
#: Repeats alone never call for a longer step than this.
_LONGEST_STAY = 64
#: `chains.thinning_step` may pass over some columns of a row that is wider than this.
_NARROW = 16


def read_steps(thin: Any) -> Steps:
    """Check the user's `thin=`, which is one step for both samples or a step for each."""
    pair = thin if isinstance(thin, tuple | list) else (thin, thin)
    if len(pair) != 2:
        raise ValueError(f"thin must be one step or a pair, but is {thin!r}")
    return chains.read_thin(pair[0]), chains.read_thin(pair[1])


def thinned(a: Side, b: Side, steps: Steps) -> tuple[Side, Side]:
    """Thin each sample by its step. Counts have no order, so they stay whole."""
    asked = [side for side, step in zip((a, b), steps, strict=True) if step > 1]
    if asked and all(side.counts is not None for side in asked):
        raise ValueError("thin= needs draws in their order, and not counts")
    first, second = (
        side._replace(values=side.values[::step]) if side.counts is None else side
        for side, step in zip((a, b), steps, strict=True)
    )
    return first, second


def _step_past_repeats(side: Side) -> int:
    """Return the longest run of equal draws, if far more neighbours are equal than luck explains.

    Otherwise the step is 1.
    """
    draws = side.values[:_MOST_DRAWS]
    draws = draws.reshape(len(draws), -1)
    first_column = draws[:, 0].astype(np.float64)
    if (np.diff(first_column) >= 0).all() or (np.diff(first_column) <= 0).all():
        return 1  # Sorting brings equal draws together too.
    hashes = row_hashes(draws, FLOAT64.dtype)
    stays = np.diff(np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1], True]))
    repeats = len(draws) - stays.size
    times = np.unique(hashes, return_counts=True)[1]
    # This is the mean number of equal neighbours, if the same draws came in a random order.
    if_shuffled = times @ (times - 1) / len(draws)
    return 1 if repeats < 2 * if_shuffled + 8 else min(int(stays.max()), _LONGEST_STAY)


def _step_of(side: Side) -> int:
    """Return a step that makes a sample's draws nearly independent."""
    if side.counts is not None:
        return 1
    steps = [chains.thinning_step(side.values), _step_past_repeats(side)]
    if side.values[0].size > _NARROW:
        first_rows = side._replace(values=side.values[:MOST_JOINED_ROWS])
        series = [each.values.astype(np.float64) for each in series_of(first_rows)]
        if series:
            steps.append(chains.thinning_step(np.column_stack(series)))
    return max(steps)


def allow_for_chains(
    report: Report, a: Side, b: Side, judge: Callable[[Side, Side], Report], asked: Steps
) -> Report:
    """Return the report without the failures of distribution that thinning removes.

    `judge` compares two samples' distributions, and `asked` holds the steps already taken.
    """
    if not chains.may_be_a_false_alarm(report):
        return report
    steps = _step_of(a), _step_of(b)
    if steps == (1, 1):
        return report
    in_all = (steps[0] * asked[0], steps[1] * asked[1])
    mended = chains.allow_for_dependence(
        report, max(in_all), judge_thinned=lambda _: judge(*thinned(a, b, steps))
    )
    if mended is report:
        return report
    *_, diagnosis = mended.notes
    text = diagnosis.message
    if in_all[0] != in_all[1]:
        text += f" Each sample was thinned by its own step here, as by thin={in_all}."
    details = diagnosis.details | {"steps": list(in_all)}
    return replace(mended, notes=[replace(diagnosis, message=text, details=details)])
