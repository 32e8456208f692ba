"""Measure the validator itself, and write the results to docs/evidence.md.

It needs PyTorch and JAX, and takes about 45 minutes on two cores. To run only some
planted faults, print what the validator gets wrong and write nothing, give a range of numbers:

    python tools/evidence.py --planted 0 200
    python tools/evidence.py --windows 0 50
"""

import argparse
import importlib
import json
import sys
import textwrap
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats
from scipy.stats._distr_params import distcont, distdiscrete
from threadpoolctl import threadpool_limits

import workbench as wb
from workbench.gallery import FAULTS
from workbench.plumbing.processes import usable_cores
from workbench.plumbing.saving import write_whole

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
libraries, contrasts, planted = map(importlib.import_module, ("libraries", "contrasts", "planted"))
windows = importlib.import_module("planted.windows")

#: The faults in windows. They begin past those that were studied to improve the search.
WINDOWS = range(2000, 2120)
RUNS, VECTORS, USUAL_RUNS, USUAL_ALPHA = 2000, 1_000_000, 100, 0.01
LAW_RUNS, EXAMPLE_RUNS = 50, 5
#: SciPy takes minutes to draw from these, or to compute their CDFs.
SLOW_IN_SCIPY = (
    "dpareto_lognorm",
    "gausshyper",
    "genhyperbolic",
    "geninvgauss",
    "irwinhall",
    "ksone",
    "levy_stable",
    "norminvgauss",
    "studentized_range",
)
EXAMPLES = [
    (name, shapes)
    for name, shapes in [*distcont, *distdiscrete]
    if isinstance(name, str) and name not in SLOW_IN_SCIPY
]
PROBS = np.array([0.125, 0.5, 0.0625, 0.3125])
COLUMNS = {
    "support": ["support"],
    "χ², KS": ["chi-square", "kolmogorov-smirnov", "gaps"],
    "tails, rare": ["tails", "rare-classes"],
    "location, spread": ["location", "spread"],
    "single values": ["single-values", "atoms", "digits", "scatter"],
    "pairs": ["serial-dependence", "axis-dependence", "element-pairs"],
    "tuples": ["tuples"],
    "totals": ["block-totals", "rows-and-columns"],
    "repeats, drift": ["repeated-blocks", "drift", "evenness"],
    "exact, errors": ["exact values", "exception", "hang"],
    "forced": ["extreme words", "exact rates"],
}


def table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    header = list(header)
    return "\n".join(
        f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows]
    )


def usual_pvalue(kind: str, fn: Callable[..., Any], dtype: Any, n: int) -> float:
    """What a typical unit test does: one call on one ordinary input, then KS or chi-square."""
    if kind in ("uniform", "normal"):
        law = stats.uniform() if kind == "uniform" else stats.norm()
        return float(stats.kstest(np.asarray(fn(0.0, 1.0, n), float), law.cdf).pvalue)
    probs = PROBS
    if kind == "dropout":
        y = fn(np.ones(n, dtype), 0.5)
        draws, probs = (y[0] if isinstance(y, tuple) else y) != 0, np.array([0.5, 0.5])
    elif kind == "bernoulli":
        draws, probs = fn(0.3, n), np.array([0.7, 0.3])
    elif kind == "binomial":
        draws, probs = (
            np.digitize(fn(100, 0.3, n), [25, 30, 35]),
            np.diff(stats.binom.cdf([-1, 24, 29, 34, 100], 100, 0.3)),
        )
    elif kind == "multinomial":
        draws = fn(1, PROBS.astype(dtype), n).argmax(axis=1)
    else:
        draws = fn((PROBS if kind == "categorical" else np.log(PROBS)).astype(dtype), n)
    counts = np.bincount(np.asarray(draws, int), minlength=probs.size)
    return float(stats.chisquare(counts, n * probs).pvalue) if counts.size == probs.size else 0.0


def gallery_row(name: str) -> list[str]:
    fault = FAULTS[name]
    report = wb.audit(
        fault.kind, fault.make(np.random.default_rng(0)), dtype=fault.dtype, seconds=None
    )
    forced = (
        wb.audit(
            fault.kind,
            lambda rng, *arguments: fault.make(rng)(*arguments),
            dtype=fault.dtype,
            seconds=None,
            rng_library="numpy",
            case="extreme words",
        )
        if fault.shows_as != "hang"
        else report
    )
    fired = {test for row in report.failures + forced.failures for test in row.details["tests"]}
    verdict = "fail" if fired else "note" if report.passed and report.notes else report.verdict
    usual = []
    for n in (1000, 10_000):
        samplers = (fault.make(np.random.default_rng(run)) for run in range(USUAL_RUNS))
        hits = sum(usual_pvalue(fault.kind, fn, fault.dtype, n) < USUAL_ALPHA for fn in samplers)
        usual.append(f"{hits / USUAL_RUNS:.0%}")
    label = f"`{name}`" + (" †" if fault.shows_as == "forced bits" else "")
    return [
        label,
        verdict,
        *("●" if fired & set(tests) else "" for tests in COLUMNS.values()),
        *usual,
    ]


class Sound(NamedTuple):
    """A law and a sound sampler of it. The law is built once, since SciPy is slow to freeze one."""

    law: Any
    draw: Callable[[np.random.Generator], Any]
    runs: int = RUNS


ZIPF = special.softmax(-np.log(np.arange(1, 1001)))
LABELS = {"red": 0.5, "green": 0.3, "blue": 0.2}
NORMAL = stats.norm()
BIVARIATE = stats.multivariate_normal([0, 3], [[1, 0.9], [0.9, 1]])
SOUND = {
    "normal, 2,000 values": Sound(NORMAL, lambda g: g.normal(size=2000)),
    "normal, 20 values": Sound(NORMAL, lambda g: g.normal(size=20)),
    "normal, 50,000 values": Sound(NORMAL, lambda g: g.normal(size=50_000), runs=400),
    "normal, 500 × 100": Sound(NORMAL, lambda g: g.normal(size=(500, 100)), runs=400),
    "float16 normal, 40 × 50": Sound(NORMAL, lambda g: g.normal(size=(40, 50)).astype("f2")),
    "Bernoulli(0.03), 100 × 500": Sound(
        stats.bernoulli(0.03), lambda g: g.random((100, 500)) < 0.03, runs=400
    ),
    "lognormal, 1,000": Sound(stats.lognorm(1), lambda g: g.lognormal(size=1000)),
    "float32 uniform, 2,000": Sound(stats.uniform(), lambda g: g.random(2000, "f4")),
    "Poisson(3), 1,000": Sound(stats.poisson(3), lambda g: g.poisson(3, 1000)),
    "a die, 30 rolls": Sound(np.full(6, 1 / 6), lambda g: g.integers(6, size=30)),
    "1,000 Zipf classes, 2,000 draws": Sound(ZIPF, lambda g: g.choice(1000, 2000, p=ZIPF)),
    "three labels, 100": Sound(
        LABELS, lambda g: g.choice(list(LABELS), 100, p=list(LABELS.values()))
    ),
    "the normal family, 15": Sound("normal", lambda g: g.normal(5, 3, 15)),
    "the normal family, 2,000": Sound("normal", lambda g: g.normal(5, 3, 2000)),
    "integers below 10⁵, 2,000": Sound(
        stats.randint(0, 10**5), lambda g: g.integers(10**5, size=2000)
    ),
    "multinomial(8), 100 rows": Sound(
        stats.multinomial(8, [0.2, 0.3, 0.5]), lambda g: g.multinomial(8, [0.2, 0.3, 0.5], 100)
    ),
    "bivariate normal, 1,000 rows": Sound(BIVARIATE, lambda g: BIVARIATE.rvs(1000, g), runs=400),
}
COMPARED = ("normal, 2,000", "Poisson", "1,000 Zipf", "three labels", "bivariate")


def alarm_shares(pvalues: Any) -> list[str]:
    return [f"{np.mean(np.asarray(pvalues) <= alpha):.2%}" for alpha in (0.05, 0.01)]


def false_alarm_row(name: str) -> list[str]:
    law, draw, runs = SOUND[name]
    samples = (draw(np.random.default_rng(run)) for run in range(runs))
    pvalues = [wb.check(sample, law, alpha=0.01).pvalue for sample in samples]
    return [name, f"{runs:,}", *alarm_shares(pvalues)]


def compare_row(name: str) -> list[str]:
    draw = SOUND[name].draw
    generators = map(np.random.default_rng, range(RUNS // 4))
    pvalues = [wb.compare(draw(g), draw(g), alpha=0.01).pvalue for g in generators]
    return [f"`compare`: {name}", f"{len(pvalues):,}", *alarm_shares(pvalues)]


def example_pvalues(example: tuple[str, tuple[float, ...]]) -> list[float]:
    law = getattr(stats, example[0])(*example[1])
    draws = law.rvs((EXAMPLE_RUNS, 1000), np.random.default_rng(0))
    return [wb.check(values, law, alpha=0.01).pvalue for values in draws]


def law_row(name: str) -> list[str]:
    law, sound, fault, faulty = contrasts.LAWS[name]
    runs = (wb.check(sound(np.random.default_rng(run)), law, alpha=0.05) for run in range(LAW_RUNS))
    alarms, report = (
        sum(run.verdict == "fail" for run in runs),
        wb.check(faulty(np.random.default_rng(0)), law),
    )
    return [name, f"{alarms} of {LAW_RUNS}", fault, report.verdict, report.findings[0].name]


def kind_row(name: str) -> list[str]:
    kind, sound, fault, faulty, noise_shape = contrasts.KINDS[name]
    good, bad = (
        wb.audit(kind, fn, noise_shape=noise_shape, rng_library="numpy", seconds=None)
        for fn in (sound, faulty)
    )
    return [name, good.verdict, fault, bad.verdict, bad.findings[0].name]


def count_vector_row(setting: tuple[int, list[float]]) -> list[str]:
    n, probs = setting
    drawn = np.random.default_rng(0).multinomial(n, probs, VECTORS)
    # Equal counts get equal reports. One number for each vector finds them faster than whole rows.
    keys = np.ravel_multi_index(drawn.T, (n + 1,) * len(probs))
    _, firsts, times = np.unique(keys, return_index=True, return_counts=True)
    vectors = drawn[firsts]
    ours = [
        wb.check(range(len(probs)), probs, counts=v, alpha=1e-4).verdict == "fail" for v in vectors
    ]
    textbook = stats.chisquare(vectors, n * np.array(probs), axis=1).pvalue <= 1e-4
    return [f"{n} draws from {probs}", str(times[ours].sum()), str(times[textbook].sum())]


def library_row(name: str) -> list[str]:
    entry = libraries.ENTRIES[name]
    report, version = (
        libraries.run(entry, seconds=None),
        importlib.import_module(entry.library).__version__,
    )
    first = [finding.message.partition(". ")[0] for finding in report.failures + report.notes][:1]
    return [name, version, report.verdict, "".join(first)]


def judge_window(number: int) -> Any:
    """Judge one fault in a window. Sound twins differ only in their seeds, so a third will do."""
    return windows.judge_window(number, with_twin=number // len(windows.AXES) % 3 == 0)


def window_summary(outcomes: list[Any]) -> str:
    counted = [each for each in outcomes if each.counts]
    found = sum(each.is_found for each in counted)
    twins = [each.twin_verdict for each in counted if each.twin_verdict]
    return (
        f"Of {len(outcomes)} faults, a million draws showed {len(counted)}. The audit failed "
        f"{found} of those ({found / max(len(counted), 1):.0%}), and for "
        f"{sum(each.is_located for each in counted)} it named the right parameter with both ends "
        f"within a factor of 1.2. Of {len(twins)} audits of the same samplers without their "
        f"faults, {twins.count('fail')} failed and {twins.count('inconclusive')} were "
        "inconclusive."
    )


def window_rows(outcomes: list[Any]) -> Iterable[list[Any]]:
    for kind in windows.FAMILIES:
        own = [each for each in outcomes if each.counts and each.kind == kind]
        axes = ", ".join(axis.name for axis in windows.AXES if axis.kind == kind)
        found, located = (sum(each.is_found for each in own), sum(each.is_located for each in own))
        yield [kind, axes, len(own), found, located]


def mxnet_rows() -> Iterable[list[str]]:
    recorded = json.loads((ROOT / "tests" / "data" / "mxnet_samplers.json").read_bytes())
    for case in recorded["binomial_counts"]:
        n, p = case["n"], case["p"]
        report = wb.check(range(n + 1), stats.binom(n, p), counts=case["counts"])
        found = "" if report.passed else report["location"].message
        yield [f"MXNet's recorded binomial({n}, {p})", "2.0.0b1", report.verdict, found]


PAGE = f"""# Evidence about the validator

`make evidence` measures all of this and rewrites the page. Audits have an `alpha` of 1e-6, and run
their fixed plan unless a section says otherwise.

## The gallery

A dot marks the tests that failed in the audit. The last two columns give how often the usual unit
test catches the fault, in {USUAL_RUNS} runs: one call on one ordinary input, then KS or chi-square
at {USUAL_ALPHA}, so about 1% is chance. † marks a fault of about one draw in 2²⁴, which no
black-box test of this length can count on meeting. The column "forced" is for
[forced words](exact.md), which need `rng_library=`.

{{gallery}}

## Planted faults

`tests/planted/` makes each case from its number: a law, a fault with random parameters and place,
and a way to pass the data. Its sound twin is made the same way without the fault. An oracle is told
where the fault is, and tests just that place. A fault is *clear* if the oracle's p-value is below
1e-30. The validator is told nothing, and runs at its default `alpha`. Any verdict on a clear fault
but a failure is a miss. The cases begin at number {planted.FIRST_CASE:,}, past all those that were
studied to improve the battery.

{{planted_summary}}

{{planted_tables}}

To rebuild case 7, run `python tools/evidence.py --planted 7 8`. In Python, with `tests/` on the
path, `planted.case(7)` holds its data, and `planted.case(7).report()` gives its report.

## Faults in a window

`tests/planted/windows.py` makes sound samplers slightly wrong where one parameter lies in a
window, whose ends differ by a factor of {windows.WIDTH}. The window is placed at random in
[the range that is searched](search.md#the-ranges). A few of the draws there are too high, too far
from the middle, or copies of the draw before: enough for a test that is told the fault to see it at
7 to 10 standard errors in a million draws. A fault counts if `wb.check` fails a million draws from
the window's middle. These audits have default settings, and so a clock.

{{window_summary}}

{{windows}}

## False alarms

The share of runs of NumPy's samplers in which the whole report fails. Its true value must not
exceed `alpha`.

{{alarms}}

{{examples}}

Failures among {VECTORS:,} simulated count vectors at an `alpha` of 1e-4, which allows
{VECTORS // 10_000} on average.

{{vectors}}

## Laws

Each law of rows has a sound sampler and a faulty one in `tests/contrasts.py`. The sound one is
checked at an `alpha` of 0.05, and the faulty one at 1e-6.

{{laws}}

## Kinds

The same for audits, with `rng_library="numpy"`.

{{kinds}}

## Real libraries

Audits of draws alone, all on a CPU. The [atlas](atlas.md) goes through many more samplers.

{{real}}
"""


def workers(count: int) -> Executor:
    """Start processes of one thread each, since BLAS's own threads would fight them for cores."""
    return ProcessPoolExecutor(count, initializer=threadpool_limits, initargs=(1,))


def print_planted(numbers: range, count: int) -> int:
    """Print each miss, false alarm and exception among these cases, and give an exit status."""
    outcomes = []
    with workers(count) as pool:
        for outcome in pool.map(planted.judge, numbers):
            outcomes.append(outcome)
            for line in outcome.complaints():
                print(line, flush=True)
    print(planted.summary(outcomes))
    return int(any(outcome.complaints() for outcome in outcomes))


def print_windows(numbers: range, count: int) -> int:
    """Print each miss and false alarm among these faults in windows, and give an exit status."""
    with workers(count) as pool:
        outcomes = list(pool.map(judge_window, numbers))
    missed = [each for each in outcomes if each.counts and not each.is_found]
    alarms = [each for each in outcomes if each.twin_verdict == "fail"]
    for complaint, wrong in (("missed", missed), ("its twin failed", alarms)):
        for each in wrong:
            print(f"{each.description}: {complaint}")
    print(window_summary(outcomes))
    return int(bool(missed or alarms))


def write_page(count: int) -> None:
    settings = [(100, [0.9, 0.09, 0.01]), (40, [0.5, 0.3, 0.17, 0.03]), (300, [0.5, 0.3, 0.2])]
    with workers(count) as pool:
        jobs = [
            pool.map(false_alarm_row, SOUND),
            pool.map(count_vector_row, settings),
            pool.map(gallery_row, FAULTS),
            pool.map(library_row, libraries.ENTRIES),
            pool.map(compare_row, [name for name in SOUND if name.startswith(COMPARED)]),
            pool.map(example_pvalues, EXAMPLES),
            pool.map(law_row, contrasts.LAWS),
            pool.map(kind_row, contrasts.KINDS),
        ]
        in_windows = list(pool.map(judge_window, WINDOWS))
        outcomes = planted.judge_enough(pool)
        alarms, vectors, gallery, real, compared, examples, laws, kinds = map(list, jobs)
    pvalues = np.array(examples)
    shares = alarm_shares(pvalues)
    text = PAGE.format(
        gallery=table(["Fault", "Audit", *COLUMNS, "usual, 1,000", "usual, 10,000"], gallery),
        planted_summary=planted.summary(outcomes),
        planted_tables="\n\n".join(table(*each) for each in planted.tables(outcomes)),
        window_summary=textwrap.fill(window_summary(in_windows), 100),
        windows=table(
            ["Kind", "Windows of", "Faults", "Found", "Located"], window_rows(in_windows)
        ),
        alarms=table(["Data", "Runs", "alpha 0.05", "alpha 0.01"], alarms + compared),
        examples=textwrap.fill(
            f"SciPy's own {len(EXAMPLES)} "
            f"example laws, each against {EXAMPLE_RUNS} samples of 1,000 from its `rvs`, fail in "
            f"{shares[0]} and {shares[1]} of checks, and the least p-value is {pvalues.min():.2g}. "
            f"Left out, as too slow in SciPy: {', '.join(SLOW_IN_SCIPY)}.",
            100,
        ),
        laws=table(["Law", "Sound: failures", "Fault", "Verdict", "First finding"], laws),
        kinds=table(["Kind", "Sound", "Fault", "Verdict", "First case"], kinds),
        vectors=table(["Counts", "`wb.check`", "textbook chi-square, unpooled"], vectors),
        real=table(
            ["Sampler", "Version", "Verdict", "First failure or note"], real + list(mxnet_rows())
        ),
    )
    write_whole(ROOT / "docs" / "evidence.md", text)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the validator.")
    for option, what in (("--planted", "planted faults"), ("--windows", "faults in windows")):
        parser.add_argument(
            option,
            nargs=2,
            type=int,
            metavar=("START", "STOP"),
            help=f"judge only the {what} from START up to but not including STOP",
        )
    parser.add_argument("--workers", type=int, default=usable_cores(), help="how many processes")
    arguments = parser.parse_args()
    if arguments.planted:
        sys.exit(print_planted(range(*arguments.planted), arguments.workers))
    if arguments.windows:
        sys.exit(print_windows(range(*arguments.windows), arguments.workers))
    write_page(arguments.workers)


if __name__ == "__main__":
    main()
