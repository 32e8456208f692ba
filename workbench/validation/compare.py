"""`compare`, which tests whether two samples, or two samplers, follow one law.

This module reads the user's arguments. `comparing/` explains the method, and does the work.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.validation.battery.exact import read_alpha
from workbench.validation.comparing.comparison import judge_samples
from workbench.validation.comparing.drawing import draw_side
from workbench.validation.comparing.sides import (
    MAX_VALUES,
    Side,
    read_side,
    require_size,
    size_of,
    with_shared_labels,
)
from workbench.validation.comparing.thinning import read_steps
from workbench.validation.data.streaming import Source, read_executor
from workbench.validation.forcing import read_library
from workbench.validation.programs.drawing import source_of
from workbench.validation.programs.failures import SamplerFailed
from workbench.validation.programs.program import running
from workbench.validation.programs.reporting import report_of_failure, with_program_facts
from workbench.validation.programs.sampler import ProgramSampler
from workbench.validation.reports.repeating import Argument, plain_rounding, with_call
from workbench.validation.reports.report import Report, stamped
from workbench.validation.values.arguments import numbers_or_labels, read_seed, whole_number
from workbench.validation.values.grids import Recording
from workbench.validation.values.wording import function_name

#: Side b's chunks are numbered from here, so that no seed serves both.
_FIRST_CHUNK_OF_B = 2**30


def _not_empty(side: Side) -> Side:
    if not side.n or not side.values.size:
        raise ValueError(f"{side.name} must hold 1 to {MAX_VALUES:,} values, but holds 0")
    return side


def _require_sample(name: str, given: Any) -> None:
    """Refuse a law, a text or too many values, before anything is read or drawn."""
    is_law = any(hasattr(given, method) for method in ("cdf", "rvs", "structures"))
    # A mapping whose values add up to about 1 holds probabilities, and not counts.
    if is_law or (isinstance(given, Mapping) and 0 < sum(given.values()) < 1.5):
        raise TypeError(f"{name} is a law, and not a sample; call wb.check(sample, law)")
    if isinstance(given, str):
        raise TypeError(f"{name} must be an array or a function, but is text; pass list({name})")
    if not callable(given):
        require_size(name, size_of(given))


def _one_or_pair(pair: Sequence[Any]) -> Any:
    """An option that has a value for each sample, as a user would write it."""
    return pair[0] if pair[0] == pair[1] else tuple(pair)


def _sources(
    samples: Mapping[str, Any], libraries: Sequence[Any], seed: int | None, executor: Any
) -> dict[str, Source]:
    """Describe the calls of each sample that is a function or a program, under its name."""
    sources = {}
    first_chunks = (0, _FIRST_CHUNK_OF_B)
    for name, library_name, first_chunk in zip(samples, libraries, first_chunks, strict=True):
        sample = samples[name]
        read = partial(numbers_or_labels, name)
        place: dict[str, Any] = {"first_chunk": first_chunk, "name": name}
        # `draw_side` sets the true n, once a first call has shown the shape of a draw.
        if isinstance(sample, ProgramSampler):
            sources[name] = source_of(sample, 1, seed, read, executor, row=None, **place)
            continue
        library = read_library(library_name)
        if callable(sample):
            sources[name] = Source(sample, 1, seed, read, library=library, **place)
    return sources


def _sides(
    samples: Mapping[str, Any], sources: Mapping[str, Source], n: int | None, executor: Any
) -> tuple[Side, Side]:
    """Read or draw both samples."""
    workers = {name: read_executor(executor, source) for name, source in sources.items()}

    def side(name: str) -> Side:
        if name in sources:
            return _not_empty(draw_side(sources[name], n, workers[name]))
        return _not_empty(read_side(name, samples[name]))

    return with_shared_labels(side("a"), side("b"))


def compare(
    a: Any,
    b: Any,
    *,
    rounding: Any = None,
    ordered: bool = True,
    thin: int | tuple[int, int] = 1,
    alpha: float = 1e-6,
    n: int | None = None,
    seed: int | None = None,
    rng_library: str | tuple[str | None, str | None] | None = None,
    executor: Executor | None = None,
) -> Report:
    """Test whether `a` and `b` give independent draws from one law, whatever that is.

    Each is an array of numbers or labels, a mapping from outcomes to their counts, or a function
    that is called as in `check` for `n` draws: a million by default, or fewer long rows. With a
    seed the two get independent streams. `rng_library` may be a pair, one for each. A `Program`
    may stand for a function, and brings a generator of its own.

    Draws lie along the first axis, so in an array of two axes or a list of sequences, each row is
    one draw. Ravel an array whose every value is a draw. `thin=k` judges every k-th draw, as a
    Markov chain needs; it may be a pair too.

    Differing dtypes are compared on the coarser one, or on the grid that `rounding` names.
    Two samplers of the same law fail with probability at most `alpha`. A report that does not pass
    gives the call that repeats it, as one of `check` does.

    >>> import numpy as np
    >>> g = np.random.default_rng(0)
    >>> old, new = g.normal(size=100_000), g.standard_normal(50_000, np.float32)
    >>> compare(old, new).verdict, compare(old, new.clip(-3, 3)).verdict
    ('pass', 'fail')
    >>> x, y = g.normal(size=(2, 1000, 3))
    >>> compare(x, y).verdict, compare(x, y[:, [0, 1, 1]]).verdict
    ('pass', 'fail')
    """
    alpha = read_alpha(alpha)
    grid = Recording.read(rounding).stated
    steps = read_steps(thin)
    given = {"a": a, "b": b}
    libraries = rng_library if isinstance(rng_library, tuple | list) else (rng_library, rng_library)
    if len(libraries) != 2:
        raise ValueError(f"rng_library must be one name or a pair, but is {rng_library!r}")
    for name, sample in given.items():
        _require_sample(name, sample)
    has_function_options = any(option is not None for option in (n, seed, executor, *libraries))
    if has_function_options and not (callable(a) or callable(b)):
        raise TypeError("n, seed, rng_library and executor are for samples that are functions")
    n = None if n is None else whole_number("n", n, 1, MAX_VALUES)
    seed = read_seed(seed, needed=any(libraries))
    with running(a) as sample_a, running(b) as sample_b:
        samples = {"a": sample_a, "b": sample_b}
        sources = _sources(samples, libraries, seed, executor)
        try:
            sides = _sides(samples, sources, n, executor)
            report = judge_samples(*sides, grid, alpha, steps, ordered=ordered)
        except SamplerFailed as failure:
            report = report_of_failure(failure, alpha, sample_a, sample_b)
        except MemoryError as error:
            raise MemoryError(
                "there is not enough memory to compare these samples, which takes up to 2.5 GB at "
                f"the limit of {MAX_VALUES:,} values each; pass fewer draws, or a smaller n"
            ) from error
    names = ", ".join(f"{name} = {function_name(samples[name])}" for name in sources)
    report = stamped(replace(report, function=names, seed=seed), given=[a, b], libraries=libraries)
    report = with_program_facts(report, sample_a, sample_b)
    arguments = [Argument(a, "a", "the first sample"), Argument(b, "b", "the second")]
    options = {
        "n": n,
        "rng_library": _one_or_pair(libraries),
        "seed": seed,
        "alpha": alpha,
        "rounding": plain_rounding(rounding),
        "ordered": bool(ordered),
        "thin": _one_or_pair(steps),
    }
    return with_call(report, compare, arguments, options)
