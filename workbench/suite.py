"""Our samplers under our validator: what `workbench validate` runs.

Each case in the catalogue is drawn on each backend, from a seed that the case's place decides. The
values are checked against the case's law, and their bits are compared with the reference backend's.

The report has a row for each check, which is judged at alpha divided by the number of cases times
the number of backends. The chance that any row fails a correct sampler is at most the sum of those
shares, so it is at most alpha. A comparison of bits is exact, and needs no share.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from workbench.backends import to_host
from workbench.catalogue import ENTRIES
from workbench.catalogue.entry import SuiteCase
from workbench.generator import Generator
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.battery.exact import combined, read_alpha
from workbench.validation.check import check
from workbench.validation.reports.findings import Finding, status_of
from workbench.validation.reports.report import Report, build_report

REFERENCE = "numpy"
ALPHA = 1e-6
DRAWS = 1_000_000


def _summary(name: str, report: Report, threshold: float) -> Finding:
    """One check as one row, which gives its reach if it passed and its worst finding if not."""
    status = status_of(report.pvalue, threshold)
    row = Finding(name, status, "", pvalue=report.pvalue, threshold=threshold)
    worst = min(report.failures[:1] or report.findings, key=lambda finding: finding.pvalue or 1)
    if status != "pass" or not report.reach:
        return replace(row, message=str(worst), code=worst.code, cause=worst.cause)
    message = f"would show a CDF gap of {report.reach.cdf_gap:.2g}"
    return replace(row, message=message, code=CONSISTENT, reach=report.reach)


def _agreement(backend: str, differing: list[str], cases: int) -> Finding:
    """The row on whether a backend gave the reference's bits in all cases but `differing`."""
    name = f"{backend} equals {REFERENCE}"
    if differing:
        message = f"The bits differ in {len(differing)} of {cases} cases: {'; '.join(differing)}."
        return Finding(name, "fail", message, pvalue=0.0, code="bits-differ")
    return Finding(name, "pass", f"same bits in all {cases} cases", pvalue=1.0, code=CONSISTENT)


def validate(
    backends: Sequence[str],
    seed: int = 0,
    *,
    n: int = DRAWS,
    alpha: float = ALPHA,
    progress: Callable[[list[SuiteCase]], Iterable[SuiteCase]] = iter,
) -> Report:
    """Check every case on each backend, and compare each backend's bits with the reference's.

    Backends that give the same bits share one row, since their tests would be the same.
    """
    alpha = read_alpha(alpha)
    backends = list(dict.fromkeys(backends))
    cases = [case for entry in ENTRIES.values() for case in entry.cases(n)]
    tests = len(cases) * len(backends)
    streams = Generator(seed, backend=REFERENCE).spawn(len(cases))
    differing: dict[str, list[str]] = {name: [] for name in backends if name != REFERENCE}
    findings = []
    reports = []

    for case, stream in zip(progress(cases), streams, strict=True):
        outputs = {
            name: to_host(case.draw(Generator(stream.seed, backend=name)))
            for name in dict.fromkeys([REFERENCE, *backends])
        }
        backends_by_bits: dict[bytes, list[str]] = {}
        for name in backends:
            content = outputs[name].tobytes()
            backends_by_bits.setdefault(content, []).append(name)
            if content != outputs[REFERENCE].tobytes():
                differing[name].append(case.name)
        for names in backends_by_bits.values():
            reports.append(check(case.view(outputs[names[0]]), case.law, alpha=alpha / tests))
            label = case.name
            if len(backends_by_bits) > 1:
                label += f" on {', '.join(names)}"
            findings.append(_summary(label, reports[-1], alpha / tests))

    agreements = [_agreement(name, which, len(cases)) for name, which in differing.items()]
    total = sum(report.n for report in reports)
    rows = findings + agreements
    return build_report(
        sorted(rows, key=lambda row: row.status != "fail"),
        subject=f"{total:,} values in {len(cases)} cases on {' and '.join(backends)}",
        against="each sampler's exact law, rounded as its output is",
        n=total,
        alpha=alpha,
        pvalue=combined([row.pvalue or 0 for row in rows], 1 / tests),
        conclusive=all(report.conclusive for report in reports),
        seed=seed,
    )


def _compile_kernels(n: int) -> None:
    """Fill Numba's cache on disk by drawing every case, in a second process beside `validate`.

    This starts from the last entry, and `validate` from the first, so the two share the work.
    """
    for entry in reversed(ENTRIES.values()):
        for case in entry.cases(n):
            case.draw(Generator(0, backend="numba"))


if __name__ == "__main__":
    _compile_kernels(int(sys.argv[1]))
