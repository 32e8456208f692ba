"""A verdict with its evidence."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from workbench.saving import write_whole
from workbench.validation.findings import Finding
from workbench.validation.stored import require_sound

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from rich.console import RenderableType

REPORT_FORMAT = "workbench.report"
REPORT_VERSION = 1


def report_path(path: str | os.PathLike[str]) -> Path:
    """Check that a report can be saved under this name."""
    result = Path(path)
    if result.suffix.lower() not in (".json", ".html"):
        raise ValueError(f"a report's file name must end in .json or .html, but is {str(path)!r}")
    if not result.parent.is_dir():
        raise FileNotFoundError(f"the folder {str(result.parent)!r} does not exist")
    if result.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder")
    return result


@dataclass(frozen=True, repr=False)
class Report:
    """What the validator found. It is true only for a pass.

    `pvalue` is for the whole report, which fails when it is at most `alpha`. `findings` are the
    tests that ran; `report["tails"]` gets one by name.
    """

    subject: str
    against: str
    n: int
    alpha: float
    pvalue: float
    conclusive: bool
    findings: list[Finding]
    notes: list[Finding] = field(default_factory=list)
    skipped: list[Finding] = field(default_factory=list)

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "fail"]

    @property
    def verdict(self) -> Literal["pass", "fail", "inconclusive"]:
        if self.failures:
            return "fail"
        return "pass" if self.conclusive else "inconclusive"

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def headline(self) -> str:
        """The verdict in a sentence."""
        if self.failures:
            return f"{len(self.failures)} of {len(self.findings)} tests found a departure"
        if not self.conclusive:
            return "too little evidence to judge"
        doubtful = any(finding.status == "suspicious" for finding in self.findings)
        return "no departure found" + (", but a result is suspicious" if doubtful else "")

    @property
    def by_aspect(self) -> str:
        """Distribution and independence apart, since one can be right without the other."""
        words = []
        for aspect in ("distribution", "independence"):
            statuses = {f.status for f in self.findings if f.aspect == aspect}
            result = "FAILS" if "fail" in statuses else "no departure found"
            words.append(f"{aspect.capitalize()}: {result if statuses else 'not tested'}.")
        return " ".join(words) if any(f.aspect for f in self.findings) else ""

    def __bool__(self) -> bool:
        return self.passed

    def __getitem__(self, name: str) -> Finding:
        for finding in self.findings + self.skipped + self.notes:
            if finding.name == name:
                return finding
        raise KeyError(
            f"no finding is called {name!r}; there are {[f.name for f in self.findings]}"
        )

    def assert_passed(self) -> None:
        """Raise AssertionError, with the whole table, unless the verdict is a pass."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(f"\n{self}")

    def plot(self, ax: "Axes | None" = None, *, finding: str | None = None) -> "Axes":
        """Draw the evidence behind one finding: by default, the most telling one."""
        from workbench.validation import charts

        return charts.draw(self, finding, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON, or one self-contained HTML page, as the name's ending says."""
        target = report_path(path)
        if target.suffix.lower() == ".json":
            stored = {"format": REPORT_FORMAT, "version": REPORT_VERSION, "verdict": self.verdict}
            text = json.dumps(stored | asdict(self), indent=1, allow_nan=False)
        else:
            from workbench.validation import html

            text = html.page(self)
        write_whole(target, text + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a report that was saved as JSON. One that contradicts itself is refused."""
        try:
            stored: Any = json.loads(Path(path).read_bytes())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not a JSON report: {error}") from None
        if not isinstance(stored, dict) or stored.pop("format", None) != REPORT_FORMAT:
            raise ValueError(f"{path} is not a report: it lacks the format {REPORT_FORMAT!r}")
        if (version := stored.pop("version", None)) != REPORT_VERSION:
            raise ValueError(
                f"{path} has format version {version!r}, but this release reads version "
                f"{REPORT_VERSION}; a newer report needs a newer sampler-workbench"
            )
        try:
            require_sound(stored)
            del stored["verdict"]
            for rows in ("findings", "notes", "skipped"):
                stored[rows] = [Finding(**row) for row in stored[rows]]
            return cls(**stored)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} is a damaged report: {error}") from None

    def __rich__(self) -> "RenderableType":
        from workbench.validation import terminal

        return terminal.renderable(self)

    def __repr__(self) -> str:
        from workbench.validation import terminal

        return terminal.plain_text(self)

    def _repr_html_(self) -> str:
        from workbench.validation import html

        return html.table(self)
