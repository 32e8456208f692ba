"""`check`, which runs every test that applies to some values, under one budget for false alarms.

This module reads the user's arguments. `judging/pipeline.py` does the work.
"""

import time
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.validation.auditing.cases import sized_draw
from workbench.validation.battery.exact import read_alpha
from workbench.validation.calling.sampler import SamplerUnderTest
from workbench.validation.data.streaming import Source, read_executor
from workbench.validation.exact.drawn_witness import SECONDS_TO_SEARCH, from_real_draws
from workbench.validation.judging.chains import read_thin
from workbench.validation.judging.numbers import CheckSettings
from workbench.validation.judging.pipeline import check_array, check_stream
from workbench.validation.laws.base import NotNormalised
from workbench.validation.laws.reading import read_law
from workbench.validation.laws.structured.base import DEFAULT_DRAWS, RowLaw
from workbench.validation.laws.tables import LabelLaw
from workbench.validation.programs.drawing import reading_ahead, source_of
from workbench.validation.programs.failures import SamplerFailed
from workbench.validation.programs.program import library_for, running
from workbench.validation.programs.reporting import report_of_failure, with_program_facts
from workbench.validation.programs.sampler import ProgramSampler
from workbench.validation.reports.findings import Finding
from workbench.validation.reports.repeating import Argument, plain_rounding, with_call
from workbench.validation.reports.report import Report, build_report, stamped
from workbench.validation.values.arguments import numeric_array, read_seed, whole_number
from workbench.validation.values.grids import Recording

_MOST_DRAWS = 10**15


def _report_on_law(fault: NotNormalised, law: Any, alpha: float) -> Report:
    """Make the report on a distribution that fails before any draw is looked at."""
    finding = Finding("log_prob", "fail", f"{fault}.", pvalue=0.0, code=fault.code)
    against = f"{type(law).__name__}.log_prob"
    return build_report(
        [finding], subject="no draws were needed", against=against, n=0, alpha=alpha
    )


def _check_program(
    program: ProgramSampler, stream: Source, law: Any, settings: CheckSettings, executor: Any
) -> Report:
    """Judge a program's draws. Its first failure gets a witness in its own language, if one can."""
    workers = read_executor(executor, stream)
    try:
        with nullcontext(stream) if workers else reading_ahead(stream, program) as source:
            report = check_stream(source, law, settings, workers)
    except SamplerFailed as failure:
        report = report_of_failure(failure, settings.alpha, program)
    else:
        failed = next((row for row in report.failures if row.aspect == "distribution"), None)
        if failed:
            witness = from_real_draws(
                SamplerUnderTest(program, library=program.library),
                sized_draw((), law),
                lambda *_: settings.recording,
                size=stream.size,
                failed_draws=stream.n,
                deadline=time.monotonic() + SECONDS_TO_SEARCH,
            )
            rows = [replace(x, witness=witness) if x is failed else x for x in report.findings]
            report = replace(report, findings=rows)
    return with_program_facts(report, program)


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
    rng_library: str | None = None,
    closed: bool = False,
    thin: int = 1,
) -> Report:
    """Test whether `source` gives independent draws from `law`.

    `source` is an array of any library, or a function `draw(size)` that is called until `n`
    draws are seen: a million by default, or fewer long rows. With `seed` it is called as
    `draw(size, seed)`, with a distinct seed each time. With `rng_library` ("numpy", "torch",
    "jax", "random" or "workbench") it is called as `draw(rng, size)`, with a generator or key made
    from `seed`. `executor`, from `concurrent.futures` or Dask, spreads such seeded calls over its
    workers, and changes nothing in the report. A `Program` may stand for the function, and then
    needs no `rng_library`.

    `law` is a `scipy.stats` distribution, one of `wb.laws`, or a `torch.distributions` object,
    which is judged by its own `log_prob`. It may also be the probabilities of classes 0 to
    K - 1; a mapping from labels to probabilities; or "normal", with unknown mean and deviation.
    Array parameters, and probabilities of shape batch + (K,), give each element its own law, and
    broadcast against the source's last axes.

    `counts[i]` says how often `source[i]` occurred; a mapping as `source` says the same.
    `rounding` is the float dtype or the step that the values were rounded to, if that is not
    their own dtype. `ordered=False` leaves out the tests of independence. With `closed`, a
    uniform may reach its upper bound. `thin=k` judges every k-th draw, as a Markov chain needs.

    A correct sampler fails the whole report with probability at most `alpha`. A report that does
    not pass gives the call that repeats it, which is also the `witness` of each failure.

    >>> import workbench as wb
    >>> from scipy import stats
    >>> z = wb.Generator(0).normal(size=100_000)
    >>> check(z, stats.norm()).verdict, check(z.clip(-3, 3), stats.norm()).verdict
    ('pass', 'fail')
    """
    alpha = read_alpha(alpha)
    if isinstance(source, str):
        raise TypeError("source must be an array or a function, but is text; pass list(source)")
    name, meaning = ("fn", "the sampler") if callable(source) else ("values", "the data")
    arguments = [Argument(source, name, meaning), Argument(law, "law", "the law")]
    if counts is not None:
        arguments.append(Argument(counts, "counts", "the counts", is_keyword=True))
    if isinstance(source, Mapping) and counts is None:
        counts = list(source.values())
        source = list(source)
    try:
        law = read_law(law)
    except NotNormalised as fault:
        report = stamped(_report_on_law(fault, law, alpha), given=[law])
        return with_call(report, check, arguments, {"alpha": alpha})
    settings = CheckSettings(
        alpha=alpha,
        recording=Recording.read(rounding, closed),
        ordered=ordered,
        thin=read_thin(thin),
        advises=True,
    )
    read = law.array_of if isinstance(law, LabelLaw) else partial(numeric_array, "source")
    if not callable(source):
        if any(each is not None for each in (n, seed, executor, rng_library)):
            raise TypeError(
                "n, seed and executor are for a source that is a function, as is rng_library"
            )
        report = check_array(read(source), law, settings, counts)
    else:
        if counts is not None:
            raise TypeError("counts are for a source that is an array")
        row_shape = law.shape if isinstance(law, RowLaw) else ()
        default_draws = law.default_draws if isinstance(law, RowLaw) else DEFAULT_DRAWS
        n = default_draws if n is None else whole_number("n", n, 1, _MOST_DRAWS)
        with running(source) as source:
            library = library_for(source, rng_library)
            seed = read_seed(seed, needed=library is not None)
            if isinstance(source, ProgramSampler):
                stream = source_of(source, n, seed, read, executor, row=row_shape)
                report = _check_program(source, stream, law, settings, executor)
            else:
                stream = Source(source, n, seed, read, row=row_shape, library=library)
                report = check_stream(stream, law, settings, read_executor(executor, stream))

    report = stamped(
        replace(report, seed=seed),
        source if callable(source) else None,
        given=[argument.value for argument in arguments],
        libraries=[rng_library],
    )
    # The executor is left out of the call, since it changes nothing in the report.
    options = {
        "n": n,
        "rng_library": rng_library,
        "seed": seed,
        "alpha": alpha,
        "rounding": plain_rounding(rounding),
        "ordered": bool(ordered),
        "closed": bool(closed),
        "thin": settings.thin,
    }
    return with_call(report, check, arguments, options)
