"""`check`: every test that applies, under one error budget."""

import numbers
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.validation.battery.alpha import read_alpha
from workbench.validation.data.executors import read_executor
from workbench.validation.data.streaming import Source
from workbench.validation.judging.pipeline import judge_array, judge_stream
from workbench.validation.laws.labels import LabelLaw
from workbench.validation.laws.reading import read_law
from workbench.validation.laws.structured.base import Structure
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import Recording
from workbench.validation.values.sources import numeric_array
from workbench.validation.values.wording import function_name

DEFAULT_DRAWS = 1_000_000


def _whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, but is {value!r}")
    number: Any = value  # 1e9 is welcome
    if not lowest <= number <= highest or number % 1:
        raise ValueError(
            f"{name} must be a whole number from {lowest} to {highest:,}, but is {value}"
        )
    return int(number)


def check(
    source: Any,
    law: Any,
    *,
    counts: Any = None,
    rounding: Any = None,
    ordered: bool = True,
    alpha: float = 1e-6,
    n: int | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
    closed: bool = False,
) -> Report:
    """Test whether `source` gives independent draws from `law`.

    `source` is an array of any library, or a function `draw(size)` that is called until `n`
    values are seen (a million by default). With `seed` it is called as `draw(size, seed)`, with
    a distinct seed each time. `executor`, from `concurrent.futures` or Dask, spreads those calls
    over its workers. It needs `seed`. It changes nothing in the report, provided that each call
    builds its own generator from its seed: threads would share a global one.

    `law` is a frozen `scipy.stats` distribution; the probabilities of classes 0 to K - 1; a
    mapping from labels to probabilities; or "normal", with unknown mean and deviation.

    `counts[i]` says how often `source[i]` occurred; a mapping as `source` says the same.
    `rounding` is the float dtype or the step that the values were rounded to, if that is not
    their own dtype. `ordered=False` leaves out the tests of independence. With `closed`, a
    uniform may reach its upper bound.

    A correct sampler fails the whole report with probability at most `alpha`.

    >>> import workbench as wb
    >>> from scipy import stats
    >>> z = wb.Generator(0).normal(size=100_000)
    >>> check(z, stats.norm()).verdict, check(z.clip(-3, 3), stats.norm()).verdict
    ('pass', 'fail')
    """
    alpha = read_alpha(alpha)
    if isinstance(source, str):
        raise TypeError("source must be an array or a function, but is text; pass list(source)")
    if isinstance(source, Mapping) and counts is None:
        source, counts = list(source), list(source.values())
    law, recording = read_law(law), Recording.read(rounding, closed)
    read = law.array_of if isinstance(law, LabelLaw) else partial(numeric_array, "source")
    if not callable(source):
        if n is not None or seed is not None or executor is not None:
            raise TypeError("n, seed and executor are for a source that is a function")
        return judge_array(
            read(source), law, alpha, counts=counts, recording=recording, ordered=ordered
        )
    if counts is not None:
        raise TypeError("counts are for a source that is an array")
    n = DEFAULT_DRAWS if n is None else _whole_number("n", n, 1, 10**15)
    seed = None if seed is None else _whole_number("seed", seed, 0, 2**64 - 1)
    if executor is not None:
        if seed is None:
            raise ValueError(
                "executor needs seed=, or workers with copies of one generator would repeat each "
                "other; source is then called as source(size, seed)"
            )
        executor = read_executor(executor, source)
    stream = Source(source, n, seed, read, law.width if isinstance(law, Structure) else None)
    report = judge_stream(stream, law, alpha, recording, ordered, executor)
    return replace(report, function=function_name(source), seed=seed)
