"""A verdict with its evidence, and the ways to show and keep it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Self

from workbench.plumbing.printing import printable
from workbench.plumbing.saving import write_whole
from workbench.validation.reports import stored, verdict
from workbench.validation.reports.verdict import Verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from rich.console import RenderableType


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


class Report(Verdict):
    """What the validator found. It is true only for a pass.

    `pvalue` is for the whole report, which fails when it is at most `alpha`. `findings` are the
    tests that ran, the most telling failure first; `report["tails"]` gets one by name.
    """

    def assert_passed(self) -> None:
        """Raise AssertionError, with the main finding and the table, unless it is a pass."""
        __tracebackhide__ = True
        if not self.passed:
            # pytest's summary shows the first line.
            main = " ".join(str(self.main_finding or self.headline).split())
            error = AssertionError(f"{self.verdict.upper()}: {main}\n\n{self}")
            vars(error)["workbench_report"] = self  # for the pytest plug-in to save
            raise error

    def plot(self, ax: "Axes | None" = None, *, finding: str | None = None) -> "Axes":
        """Draw the evidence behind one finding: by default, the most telling one."""
        from workbench.validation.reports import charts

        return charts.draw(self, finding, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON, or one self-contained HTML page, as the name's ending says."""
        from workbench.validation.reports import charts

        target = report_path(path)
        render = stored.to_json if target.suffix.lower() == ".json" else charts.page
        write_whole(target, render(self) + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a report that any release saved as JSON. One that contradicts itself is refused."""
        return stored.read(cls, path)

    def __rich__(self) -> "RenderableType":
        return verdict.renderable(self)

    def __repr__(self) -> str:
        return printable(verdict.plain_text(self))

    def _repr_html_(self) -> str:
        from workbench.validation.reports import charts

        return charts.table(self)
