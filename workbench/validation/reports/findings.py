"""A finding: one row of a report, which holds a test's result, a note, or something skipped."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from workbench.plumbing.printing import printable

Status: TypeAlias = Literal["pass", "suspicious", "fail", "note", "skipped"]

#: A row with a smaller p-value is pointed out to the reader, even though the row does not fail.
SUSPICIOUS_BELOW = 0.01
#: The codes of the notes that keep a report from passing.
INCONCLUSIVE = (
    "too-few",
    "too-coarse",
    "dependent",
    "too-little-time",
    "cannot-force",
    "not-searched",
)
#: The code of a note that would have been a failure, had the user not waived it.
ACCEPTED = "accepted"
#: The name of the finding in which a sweep compares a sampler's steps with its law.
STAIRCASE = "staircase"


class Reach(NamedTuple):
    """How small a fault a check would have found, at least 99 times in 100.

    `cdf_gap` is the least distance between the sampler's CDF and the law's that would have failed
    so often, and `tail_mass` is the least probability of a missing tail that would have.
    """

    cdf_gap: float
    tail_mass: float


@dataclass(frozen=True)
class Repeat:
    """How to get a whole report again: a Python expression, or a shell command."""

    #: What the names in the call stand for, and whether the draws will be the same.
    caption: str
    call: str
    imports: str = ""
    language: Literal["python", "sh"] = "python"

    @property
    def program(self) -> str:
        return f"{self.imports}\n{self.call}" if self.imports else self.call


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
    #: Python source that shows a failure again, given the sampler as `fn`. For a file that was
    #: judged from the command line, it is the command, and for a program it may be in another
    #: `witness_language`. Equal findings may differ in it, since the same data
    #: can be passed in several ways.
    witness: str = field(default="", compare=False)
    #: A probability for one draw, which was worked out by forcing the sampler's random words. It
    #: is the chance of an impossible value, the true rate, or the mass that is lost or misplaced.
    chance: float | None = None

    @property
    def witness_language(self) -> str:
        """The language of the `witness`, such as "python", "cpp" or "sh"."""
        return str(self.details.get("language") or "python")

    def __str__(self) -> str:
        return printable(f"{self.name}: {self.message}")


def note(code: str, message: str, **fields: Any) -> Finding:
    """A remark that is no test's result. Its code is also its name."""
    return Finding(code, "note", message, code=code, **fields)


def status_of(pvalue: float, threshold: float) -> Status:
    """Judge a row by its p-value and its share of alpha. A p-value of NaN fails."""
    if not pvalue > threshold:
        return "fail"
    return "suspicious" if pvalue < SUSPICIOUS_BELOW else "pass"


def worst_by_name(placed: Iterable[tuple[int, Finding]]) -> list[Finding]:
    """Keep the worst row of each name, where several checks have run the same tests.

    Each row comes with its place in the check that it is from. Failures are returned first, in
    the order of those places. The other rows follow, from the lowest p-value up.
    """

    def worst_first(placed_row: tuple[int, Finding]) -> tuple[bool, int, float]:
        place, row = placed_row
        fails = row.status == "fail"
        return not fails, place if fails else 0, row.pvalue or 0

    worst: dict[str, Finding] = {}
    for _, row in sorted(placed, key=worst_first):
        worst.setdefault(row.name, row)
    return list(worst.values())
