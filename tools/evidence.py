"""Measure the validator itself, and write the results to docs/evidence.md.

It needs PyTorch and JAX, and takes about ten minutes on two cores.
"""

import importlib
import json
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special, stats

import workbench as wb
from workbench.gallery import FAULTS
from workbench.saving import write_whole

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
libraries = importlib.import_module("libraries")

RUNS, VECTORS, USUAL_RUNS, USUAL_ALPHA = 2000, 1_000_000, 100, 0.01
PROBS = np.array([0.125, 0.5, 0.0625, 0.3125])
COLUMNS = {
    "support": ["support"],
    "χ², KS": ["chi-square", "kolmogorov-smirnov"],
    "tails, rare": ["tails", "rare-classes"],
    "location, spread": ["location", "spread"],
    "pairs": ["serial-dependence", "axis-dependence"],
    "repeats": ["repeated-blocks"],
    "exact, errors": ["exact values", "exception", "hang"],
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
    fired = {test for finding in report.failures for test in finding.details["tests"]}
    verdict = "note" if report.passed and report.notes else report.verdict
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


ZIPF = special.softmax(-np.log(np.arange(1, 1001)))
LABELS = {"red": 0.5, "green": 0.3, "blue": 0.2}
SOUND: dict[str, Callable[[np.random.Generator], tuple[Any, ...]]] = {
    "normal, 2,000 values": lambda g: (g.normal(size=2000), stats.norm()),
    "normal, 20 values": lambda g: (g.normal(size=20), stats.norm()),
    "float16 normal, 40 × 50": lambda g: (g.normal(size=(40, 50)).astype("f2"), stats.norm()),
    "lognormal, 1,000": lambda g: (g.lognormal(size=1000), stats.lognorm(1)),
    "float32 uniform, 2,000": lambda g: (g.random(2000, "f4"), stats.uniform()),
    "Poisson(3), 1,000": lambda g: (g.poisson(3, 1000), stats.poisson(3)),
    "a die, 30 rolls": lambda g: (g.integers(6, size=30), np.full(6, 1 / 6)),
    "1,000 Zipf classes, 2,000 draws": lambda g: (g.choice(1000, 2000, p=ZIPF), ZIPF),
    "three labels, 100": lambda g: (g.choice(list(LABELS), 100, p=list(LABELS.values())), LABELS),
    "the normal family, 15": lambda g: (g.normal(5, 3, 15), "normal"),
    "the normal family, 2,000": lambda g: (g.normal(5, 3, 2000), "normal"),
    "multinomial(8), 100 rows": lambda g: (
        g.multinomial(8, [0.2, 0.3, 0.5], 100),
        stats.multinomial(8, [0.2, 0.3, 0.5]),
    ),
}


def false_alarm_row(name: str) -> list[str]:
    reports = (
        wb.check(*SOUND[name](np.random.default_rng(run)), alpha=0.01) for run in range(RUNS)
    )
    pvalues = np.array([report.pvalue for report in reports])
    return [name, *(f"{(pvalues <= alpha).mean():.2%}" for alpha in (0.05, 0.01))]


def count_vector_row(setting: tuple[int, list[float]]) -> list[str]:
    n, probs = setting
    drawn = np.random.default_rng(0).multinomial(n, probs, VECTORS)
    vectors, times = np.unique(drawn, axis=0, return_counts=True)  # equal counts get equal reports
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


def mxnet_rows() -> Iterable[list[str]]:
    recorded = json.loads((ROOT / "tests" / "data" / "mxnet_samplers.json").read_bytes())
    for case in recorded["binomial_counts"]:
        n, p = case["n"], case["p"]
        report = wb.check(range(n + 1), stats.binom(n, p), counts=case["counts"])
        found = "" if report.passed else report["location"].message
        yield [f"MXNet's recorded binomial({n}, {p})", "2.0.0b1", report.verdict, found]


PAGE = f"""# Evidence about the validator

`make evidence` measures all of this and rewrites the page. Audits run their fixed plan at an
`alpha` of 1e-6.

## The gallery

A dot marks the tests that failed in the audit. The last two columns give how often the usual unit
test catches the fault, in {USUAL_RUNS} runs: one call on one ordinary input, then KS or chi-square
at {USUAL_ALPHA}, so about 1% is chance. † marks a fault of about one draw in 2²⁴, which no
black-box test of this length can count on meeting. Only forced bits show it reliably.

{{gallery}}

## False alarms

The share of {RUNS:,} runs of NumPy's samplers in which the whole report fails. Its true value must
not exceed `alpha`.

{{alarms}}

Failures among {VECTORS:,} simulated count vectors at an `alpha` of 1e-4, which allows
{VECTORS // 10_000} on average.

{{vectors}}

## Real libraries

All on a CPU.

{{real}}
"""


def main() -> None:
    settings = [(100, [0.9, 0.09, 0.01]), (40, [0.5, 0.3, 0.17, 0.03]), (300, [0.5, 0.3, 0.2])]
    with ProcessPoolExecutor() as pool:
        jobs = [
            pool.map(false_alarm_row, SOUND),
            pool.map(count_vector_row, settings),
            pool.map(gallery_row, FAULTS),
            pool.map(library_row, libraries.ENTRIES),
        ]
        alarms, vectors, gallery, real = map(list, jobs)
    text = PAGE.format(
        gallery=table(["Fault", "Audit", *COLUMNS, "usual, 1,000", "usual, 10,000"], gallery),
        alarms=table(["Data", "alpha 0.05", "alpha 0.01"], alarms),
        vectors=table(["Counts", "`wb.check`", "textbook chi-square, unpooled"], vectors),
        real=table(
            ["Sampler", "Version", "Verdict", "First failure or note"], real + list(mxnet_rows())
        ),
    )
    write_whole(ROOT / "docs" / "evidence.md", text)


if __name__ == "__main__":
    main()
