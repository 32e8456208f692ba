"""A report as a table for a terminal."""

import io

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from workbench.validation.reports.verdict import Verdict
from workbench.validation.values import wording

_STYLES = {"pass": "green", "suspicious": "yellow", "inconclusive": "yellow", "fail": "bold red"}
_PLAIN_WIDTH = 110


def _table(report: Verdict) -> Table:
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
        # Text, since Rich would read brackets in a plain string as markup.
        style = _STYLES.get(row["result"], "")
        table.add_row(*(Text(row[h], style if h == "result" else "") for h in headings))
    return table


def renderable(report: Verdict) -> Group:
    verdict = (report.verdict.upper(), _STYLES[report.verdict])
    numbers = f"p-value {wording.chance(report.pvalue)}, alpha {report.alpha:g}"
    numbers = "exact, with no p-value" if report.is_exact else numbers
    return Group(
        Text.assemble(verdict, f": {report.headline} ({numbers})"),
        *([Text(f"Sampler: {report.sampler}")] if report.sampler else []),
        Text(f"Data: {report.subject}\nLaw:  {report.against}\n{report.by_aspect}".rstrip() + "\n"),
        _table(report),
        *(
            Text(f"\nIn {row.name!r}, the exception came from:\n{row.details['traceback']}")
            for row in report.rows
            if row.details.get("traceback")
        ),
        *(
            Text(
                f"\nTo see {row.name!r}, with the sampler as fn:\n\n{row.witness}",
                no_wrap=True,
                overflow="ignore",
            )
            for row in report.witnessed
        ),
        *(Text(f"\nNote: {note.message}") for note in report.notes if note not in report.findings),
    )


def plain_text(report: Verdict) -> str:
    text = io.StringIO()
    console = Console(file=text, width=_PLAIN_WIDTH, color_system=None, force_jupyter=False)
    console.print(renderable(report), crop=False)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
