"""What one test found."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from workbench.plumbing.printing import printable

Status: TypeAlias = Literal["pass", "suspicious", "fail", "note", "skipped"]

SUSPICIOUS_BELOW = 0.01
#: The codes of the notes that keep a report from passing.
INCONCLUSIVE = ("too-few", "too-coarse", "dependent", "too-little-time", "cannot-force")


class Reach(NamedTuple):
    """The least CDF gap, and the least missing tail, that would have failed 99 times in 100."""

    cdf_gap: float
    tail_mass: float


@dataclass(frozen=True)
class Finding:
    """One row of a report. Programs should read its `code`, since the `message` may be reworded.

    The verdict rests on `pvalue`, which is exact or an upper bound. `textbook_pvalue` is the
    usual approximation, for comparison. `details` holds the counts behind them, as plain JSON.
    """

    name: str
    status: Status
    message: str
    statistic: float | None = None
    pvalue: float | None = None
    textbook_pvalue: float | None = None
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    #: What the test is about: "distribution", "independence", or "" for neither.
    aspect: str = ""
    #: What was found, such as "tail-cut"; "consistent" for a pass.
    code: str = ""
    #: The likely cause in words, or "" where the evidence points to none.
    cause: str = ""
    reach: Reach | None = None
    #: This row's share of alpha: it fails with a `pvalue` at or below this.
    threshold: float | None = None
    #: Python source that shows a failure again, given the sampler as `fn`.
    witness: str = ""
    #: Where words were forced, for one draw: the chance of the impossible value, the true rate, or
    #: the probability that is lost or misplaced.
    chance: float | None = None

    def __str__(self) -> str:
        return printable(f"{self.name}: {self.message}")


def note(code: str, message: str, **fields: Any) -> Finding:
    return Finding(code, "note", message, code=code, **fields)


def status_of(pvalue: float, threshold: float) -> Status:
    """The one rule for a row of any report."""
    if not pvalue > threshold:
        return "fail"
    return "suspicious" if pvalue < SUSPICIOUS_BELOW else "pass"


def worst_by_name(placed: Iterable[tuple[int, Finding]]) -> list[Finding]:
    """One row for each test, where several checks ran it. Failures come first, by their places."""

    def order(each: tuple[int, Finding]) -> tuple[bool, int, float]:
        place, row = each
        return row.status != "fail", place * (row.status == "fail"), row.pvalue or 0

    worst: dict[str, Finding] = {}
    for _, row in sorted(placed, key=order):
        worst.setdefault(row.name, row)
    return list(worst.values())
