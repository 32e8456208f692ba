"""`compare`: whether two samples, or two samplers, follow one law."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.validation.battery.alpha import read_alpha
from workbench.validation.comparing.judge import judge_samples
from workbench.validation.comparing.pool import Side
from workbench.validation.data.executors import read_executor
from workbench.validation.data.source import Source
from workbench.validation.data.streaming import all_values
from workbench.validation.forcing import read_library
from workbench.validation.laws.structured.base import DEFAULT_DRAWS
from workbench.validation.reports.report import Report
from workbench.validation.values.arguments import read_seed, whole_number
from workbench.validation.values.grids import Recording
from workbench.validation.values.sources import numbers_or_labels, read_counts
from workbench.validation.values.wording import function_name

MAX_VALUES = 2**25
#: Side b's chunks are numbered from here, so that no seed serves both.
_APART = 2**30


def _given(name: str, sample: Any) -> Side:
    if isinstance(sample, Mapping):
        values = numbers_or_labels(name, list(sample))
        return Side(name, values, read_counts(list(sample.values()), values.shape))
    return Side(name, numbers_or_labels(name, sample))


def _require_sample(name: str, given: Any) -> None:
    is_law = any(hasattr(given, method) for method in ("cdf", "rvs", "structures"))
    if is_law or (isinstance(given, Mapping) and 0 < sum(given.values()) < 1.5):
        raise TypeError(f"{name} is a law, and not a sample; call wb.check(sample, law)")
    if isinstance(given, str):
        raise TypeError(f"{name} must be an array or a function, but is text; pass list({name})")


def compare(
    a: Any,
    b: Any,
    *,
    rounding: Any = None,
    ordered: bool = True,
    alpha: float = 1e-6,
    n: int | None = None,
    seed: int | None = None,
    rng_library: str | tuple[str | None, str | None] | None = None,
    executor: Executor | None = None,
) -> Report:
    """Test whether `a` and `b` give independent draws from one law, whatever that is.

    Each is an array of numbers or labels, a mapping from outcomes to their counts, or a function
    that is called as in `check` for `n` values, a million by default. With a seed the two get
    independent streams. `rng_library` may be a pair, one for each.

    Differing dtypes are compared on the coarser one, or on the grid that `rounding` names.
    Two samplers of the same law fail with probability at most `alpha`.

    >>> import numpy as np
    >>> g = np.random.default_rng(0)
    >>> old, new = g.normal(size=100_000), g.standard_normal(50_000, np.float32)
    >>> compare(old, new).verdict, compare(old, new.clip(-3, 3)).verdict
    ('pass', 'fail')
    """
    alpha, grid, given = read_alpha(alpha), Recording.read(rounding).stated, {"a": a, "b": b}
    pair = rng_library if isinstance(rng_library, tuple | list) else (rng_library, rng_library)
    if len(pair) != 2:
        raise ValueError(f"rng_library must be one name or a pair, but is {rng_library!r}")
    for name, own in given.items():
        _require_sample(name, own)
    if not (callable(a) or callable(b)) and (n, seed, executor, *pair) != (None,) * 5:
        raise TypeError("n, seed, rng_library and executor are for samples that are functions")
    n = DEFAULT_DRAWS if n is None else whole_number("n", n, 1, MAX_VALUES)
    seed = read_seed(seed, needed=any(pair))
    sources = {
        name: Source(own, n, seed, partial(numbers_or_labels, name), (), library, first, name)
        for (name, own), library, first in zip(
            given.items(), map(read_library, pair), (0, _APART), strict=True
        )
        if callable(own)
    }
    workers = {name: read_executor(executor, source) for name, source in sources.items()}
    sides = [
        Side(name, all_values(sources[name], workers[name])) if callable(own) else _given(name, own)
        for name, own in given.items()
    ]
    for side in sides:
        if not side.n or side.values.size > MAX_VALUES:
            raise ValueError(
                f"{side.name} must hold 1 to {MAX_VALUES:,} values, but holds {side.n:,}"
            )
    report = judge_samples(sides[0], sides[1], grid, alpha, ordered=ordered)
    names = ", ".join(f"{name} = {function_name(given[name])}" for name in sources)
    return replace(report, function=names, seed=seed)
