"""The verdict that follows from a list of findings, and its table for a terminal."""

import io
from dataclasses import dataclass, field
from typing import Literal

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from workbench.validation.reports.findings import INCONCLUSIVE, Finding, Reach
from workbench.validation.values import wording


@dataclass(frozen=True, repr=False)
class Verdict:
    """A report's fields, and what follows from them.

    `Report` adds the methods that show and save it. Those call the renderers, which need only
    this class, so that no import runs in a circle. `subject` describes the data, and `against`
    the law. `n` is the number of values that were judged.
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
    #: The name of the function that was judged, and the seed that its draws came from.
    function: str = ""
    seed: int | None = None

    @property
    def failures(self) -> list[Finding]:
        """The findings that fail. Suspicious ones are not among them."""
        return [finding for finding in self.findings if finding.status == "fail"]

    @property
    def verdict(self) -> Literal["pass", "fail", "inconclusive"]:
        """The verdict is inconclusive if nothing failed, but the evidence is too thin to pass."""
        if self.failures:
            return "fail"
        return "pass" if self.conclusive else "inconclusive"

    @property
    def passed(self) -> bool:
        """Whether the verdict is a pass, which an inconclusive one is not."""
        return self.verdict == "pass"

    @property
    def reach(self) -> Reach | None:
        """How small a fault a check that passed would have seen. An audit has one for each row."""
        return next((note.reach for note in self.notes if note.reach), None)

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
    def is_exact(self) -> bool:
        """Whether the verdict rests on no statistics, as after a sweep of every input."""
        return not self.alpha

    @property
    def witnessed(self) -> list[Finding]:
        """The failures whose witnesses are printed below the table.

        These are the failures that were found by forcing words, since other failures hold their
        witnesses in their messages. Of failures with the same witness, only the first is listed.
        """
        first_with_witness: dict[str, Finding] = {}
        for row in self.failures:
            if row.witness and row.chance is not None:
                first_with_witness.setdefault(row.witness, row)
        return list(first_with_witness.values())

    @property
    def sampler(self) -> str:
        """The function's name and the seed, where they are known."""
        parts = [self.function] if self.function else []
        if self.seed is not None:
            parts.append(f"seed {self.seed}")
        return ", ".join(parts)

    @property
    def main_finding(self) -> Finding | None:
        """The failure that says most about the cause, or the reason why there is no verdict."""
        if self.passed:
            return None
        doubts = [note for note in self.notes if note.code in INCONCLUSIVE]
        return next(iter(self.failures + doubts + self.skipped), None)

    @property
    def rows(self) -> list[Finding]:
        """The rows of the table: the failures, the other findings, and the tests skipped."""
        return sorted(self.findings, key=lambda row: row.status != "fail") + self.skipped

    @property
    def by_aspect(self) -> str:
        """A sentence each on distribution and on independence, since either can fail alone."""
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


_STYLES = {"pass": "green", "suspicious": "yellow", "inconclusive": "yellow", "fail": "bold red"}
_PLAIN_WIDTH = 110


def _table(report: Verdict) -> Table:
    """The report's rows, without the columns that are empty in all of them."""
    rows = [
        {
            "test": f.name,
            "result": f.status,
            "statistic": wording.statistic(f.statistic),
            "p at most": wording.chance(f.pvalue),
            "fails at": wording.threshold(f.threshold),
            "textbook": wording.chance(f.textbook_pvalue),
            "what it means": f.message,
        }
        for f in report.rows
    ]
    headings = [heading for heading in (rows or [{}])[0] if any(row[heading] for row in rows)]
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        numeric = heading in ("statistic", "p at most", "fails at", "textbook")
        table.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        # Each cell is a Text, since Rich would read brackets in a plain string as markup.
        style = _STYLES.get(row["result"], "")
        table.add_row(*(Text(row[h], style if h == "result" else "") for h in headings))
    return table


def renderable(report: Verdict) -> Group:
    """The whole report for Rich to print: verdict, table, tracebacks, witnesses and notes."""
    verdict = (report.verdict.upper(), _STYLES[report.verdict])
    if report.is_exact:
        numbers = "exact, with no p-value"
    else:
        numbers = f"p-value {wording.chance(report.pvalue)}, alpha {report.alpha:g}"
    parts: list[Text | Table] = [Text.assemble(verdict, f": {report.headline} ({numbers})")]
    if report.sampler:
        parts.append(Text(f"Sampler: {report.sampler}"))
    summary = f"Data: {report.subject}\nLaw:  {report.against}\n{report.by_aspect}"
    parts.append(Text(summary.rstrip() + "\n"))
    parts.append(_table(report))
    for row in report.rows:
        if traceback := row.details.get("traceback"):
            parts.append(Text(f"\nIn {row.name!r}, the exception came from:\n{traceback}"))
    for row in report.witnessed:
        # A witness is code to be copied, so its lines must not be wrapped.
        witness = f"\nTo see {row.name!r}, with the sampler as fn:\n\n{row.witness}"
        parts.append(Text(witness, no_wrap=True, overflow="ignore"))
    for note in report.notes:
        if note not in report.findings:
            parts.append(Text(f"\nNote: {note.message}"))
    return Group(*parts)


def plain_text(report: Verdict) -> str:
    """The whole report with no colours, and at one width whatever the terminal's is."""
    text = io.StringIO()
    console = Console(file=text, width=_PLAIN_WIDTH, color_system=None, force_jupyter=False)
    console.print(renderable(report), crop=False)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
