"""The verdict that follows from a list of findings, and its table for a terminal."""

import io
from dataclasses import dataclass, field
from typing import Any, Literal

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from workbench.plumbing.printing import counted
from workbench.validation.reports.findings import ACCEPTED, INCONCLUSIVE, Finding, Reach, Repeat
from workbench.validation.values import wording

#: A report with more rows than this folds the passing ones, even if it passes.
_MOST_UNFOLDED_ROWS = 20
#: The details of a finding that are quoted below the table, each with the words that lead to it.
_WORDS_FOR_OUTPUT = {
    "traceback": "the exception came from",
    "stderr": "the program's standard error ended with",
}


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
    #: How to get the report again. Only a check or a comparison that did not pass has this.
    repeat: Repeat | None = field(default=None, compare=False)
    #: The versions in the run that made the report, by the name of each library.
    versions: dict[str, str] = field(default_factory=dict, compare=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickle a report, which may have been stored with no versions."""
        vars(self).update({"versions": {}} | state)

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
            clauses = [f"{len(self.failures)} of {len(self.findings)} tests found a departure"]
        else:
            clauses = ["no departure found" if self.conclusive else "too little evidence to judge"]
        if waived := sum(note.code == ACCEPTED for note in self.notes):
            clauses.append(f"with {counted(waived, 'failure')} waived")
        if self.passed and any(finding.status == "suspicious" for finding in self.findings):
            clauses.append("but a result is suspicious")
        return ", ".join(clauses)

    @property
    def strength(self) -> str:
        """The numbers behind the verdict, in words."""
        if self.is_exact:
            return "exact, with no p-value"
        return f"p-value {wording.chance(self.pvalue)}, alpha {self.alpha:g}"

    @property
    def versions_in_words(self) -> str:
        """The versions on one line, as in "Python 3.12.1, numpy 2.1.3"."""
        return ", ".join(f"{library} {version}" for library, version in self.versions.items())

    @property
    def is_exact(self) -> bool:
        """Whether the verdict rests on no statistics, as after a sweep of every input."""
        return not self.alpha

    @property
    def with_own_witness(self) -> list[Finding]:
        """The first failure with each witness, apart from the call that repeats the report."""
        first_with_witness: dict[str, Finding] = {}
        for row in self.failures:
            if row.witness and not (self.repeat and row.witness == self.repeat.call):
                first_with_witness.setdefault(row.witness, row)
        return list(first_with_witness.values())

    @property
    def witnessed(self) -> list[Finding]:
        """The failures whose witnesses are printed below the table, since it does not show them."""
        return [row for row in self.with_own_witness if row.witness not in row.message]

    @property
    def quoted_output(self) -> list[tuple[str, str, str]]:
        """Each traceback and standard error to show: its row's name, words for it, and its text."""
        return [
            (row.name, words, text)
            for row in self.rows
            for key, words in _WORDS_FOR_OUTPUT.items()
            if (text := row.details.get(key))
        ]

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
    def folded_rows(self) -> list[Finding]:
        """The passing rows, if they would distract from a fault or make the table long."""
        if self.passed and len(self.rows) <= _MOST_UNFOLDED_ROWS:
            return []
        return [row for row in self.rows if row.status == "pass"]

    @property
    def rows_in_view(self) -> list[Finding]:
        """The rows that are not folded."""
        return [row for row in self.rows if row.status != "pass"] if self.folded_rows else self.rows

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


def _table(findings: list[Finding]) -> Table:
    """A table of these rows, without the columns that are empty in all of them."""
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
        for f in findings
    ]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        numeric = heading in ("statistic", "p at most", "fails at", "textbook")
        table.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        # Each cell is a Text, since Rich would read brackets in a plain string as markup.
        style = _STYLES.get(row["result"], "")
        table.add_row(*(Text(row[h], style if h == "result" else "") for h in headings))
    return table


def _unwrapped(text: str) -> Text:
    """Text that is there to be copied, so that its lines must not be wrapped."""
    return Text(text, no_wrap=True, overflow="ignore")


def renderable(
    report: Verdict, *, fold: bool = True, to_unfold: str = "print(report.unfolded())"
) -> Group:
    """The whole report for Rich to print: verdict, table, tracebacks, witnesses, notes, versions.

    `to_unfold` tells the reader what shows the rows that are folded.
    """
    verdict = (report.verdict.upper(), _STYLES[report.verdict])
    parts: list[Text | Table] = [Text.assemble(verdict, f": {report.headline} ({report.strength})")]
    if report.sampler:
        parts.append(Text(f"Sampler: {report.sampler}"))
    summary = f"Data: {report.subject}\nLaw:  {report.against}\n{report.by_aspect}"
    parts.append(Text(summary.rstrip() + "\n"))
    if rows := report.rows_in_view if fold else report.rows:
        parts.append(_table(rows))
    if fold and report.folded_rows:
        passed = counted(len(report.folded_rows), "test")
        parts.append(Text(f"({passed} passed; {to_unfold} shows every row)", "dim"))
    for name, words, text in report.quoted_output:
        parts.append(Text(f"\nIn {name!r}, {words}:\n{text}"))
    for row in report.witnessed:
        given = ", with the sampler as fn" if row.witness_language == "python" else ""
        parts.append(_unwrapped(f"\nTo see {row.name!r}{given}:\n\n{row.witness}"))
    if report.repeat:
        parts += [Text(f"\n{report.repeat.caption}\n"), _unwrapped(report.repeat.program)]
    for note in report.notes:
        if note not in report.findings:
            parts.append(Text(f"\nNote: {note.message}"))
    if report.versions:
        parts.append(_unwrapped(f"\nVersions: {report.versions_in_words}"))
    return Group(*parts)


def plain_text(report: Verdict, *, fold: bool = True) -> str:
    """The whole report with no colours, and at one width whatever the terminal's is."""
    text = io.StringIO()
    console = Console(file=text, width=_PLAIN_WIDTH, color_system=None, force_jupyter=False)
    console.print(renderable(report, fold=fold), crop=False)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
