"""A report as GitHub-flavoured Markdown, to paste into a bug tracker.

Labels, names and exceptions' messages are the user's text, and must show as they are. So all text
passes through `_text`, and never starts a line, where it could open a list or a heading. Code
passes through `_fenced`.
"""

import re

from workbench.plumbing.printing import counted, visible
from workbench.validation.reports.findings import Finding
from workbench.validation.reports.verdict import Verdict
from workbench.validation.values import wording

#: A tracker acts on these even if they are escaped, and leaves them alone only in a code span.
_ACTED_ON = re.compile(
    r"""((?:
        [\w.+-]{0,64}@[\w./-]*\w            # a mention, or an email address
        | (?:\#|\bGH-)\d+                   # a reference to an issue
        | (?:\b\w{1,16}://|\bwww\.)[\w./-]* # a link
        | (?<!\w):[\w+-]+:                  # an emoji
    )+)""",
    re.VERBOSE | re.IGNORECASE,
)
#: A backtick is written as an entity, so that it cannot join those of a code span beside it.
_ESCAPES = str.maketrans({mark: f"\\{mark}" for mark in "\\*_[]<>|~&$"} | {"`": "&#96;"})


def _text(text: str) -> str:
    r"""Write text so that it shows as it is, in a paragraph or in a table's cell.

    >>> print(_text("a|b, says @someone\n<b>"))
    a\|b, says `@someone`<br>\<b\>
    """
    lines = []
    for line in text.splitlines():
        # Splitting on a pattern with one group puts the matches at the odd places.
        pieces = enumerate(_ACTED_ON.split(visible(line)))
        lines.append("".join(f"`{x}`" if i % 2 else x.translate(_ESCAPES) for i, x in pieces))
    return "<br>".join(lines)


def _fenced(code: str, language: str) -> str:
    """A block of code, whose fence is longer than any run of backticks inside it."""
    longest = max(map(len, re.findall("`+", code)), default=0)
    fence = "`" * max(3, longest + 1)
    return "\n".join([fence + language, *map(visible, code.splitlines()), fence])


def _folded(summary: str, blocks: list[str]) -> str:
    return "\n\n".join([f"<details>\n<summary>{summary}</summary>", *blocks, "</details>"])


def _table(rows: list[Finding]) -> str:
    """A table of these rows, without the columns that are empty in all of them."""
    columns = {
        "Test": [_text(row.name) for row in rows],
        "Result": ["**fail**" if row.status == "fail" else row.status for row in rows],
        "p at most": [_text(wording.chance(row.pvalue)) for row in rows],
        "Fails at": [wording.threshold(row.threshold) for row in rows],
        "What it means": [_text(row.message) for row in rows],
    }
    filled = [[heading, "---", *cells] for heading, cells in columns.items() if any(cells)]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*filled, strict=True))


def _summary(report: Verdict) -> list[str]:
    facts = {"Sampler": report.sampler, "Data": report.subject, "Law": report.against}
    lines = [f"- {label}: {_text(fact)}" for label, fact in facts.items() if fact]
    if report.by_aspect:
        lines.append(f"- {report.by_aspect}")
    verdict = f"**{report.verdict.upper()}: {report.headline}** ({_text(report.strength)})"
    return [verdict, "\n".join(lines)]


def _witnesses(report: Verdict) -> list[str]:
    """The first witness in view, and any others folded."""
    blocks = []
    for row in report.with_own_witness:
        given = ", with the sampler as `fn`" if row.witness_language == "python" else ""
        source = _fenced(row.witness, row.witness_language)
        blocks.append(f"To see {_text(repr(row.name))}{given}:\n\n{source}")
    if repeat := report.repeat:
        caption = _text(repeat.caption)
        blocks.insert(0, f"{caption}\n\n{_fenced(repeat.program, repeat.language)}")
    if len(blocks) > 1:
        return [blocks[0], _folded(f"More witnesses ({len(blocks) - 1})", blocks[1:])]
    return blocks


def document(report: Verdict) -> str:
    """The whole report: summary, table, witnesses, tracebacks, notes, folded rows and versions."""
    blocks = _summary(report)
    # One fault can cause twenty skips, which would push its witness off the screen.
    skipped = report.skipped if report.failures else []
    if in_view := [row for row in report.rows_in_view if row not in skipped]:
        blocks.append(_table(in_view))
    blocks += _witnesses(report)
    for name, words, text in report.quoted_output:
        blocks += [f"In {_text(repr(name))}, {words}:", _fenced(text, "text")]
    blocks += [f"Note: {_text(note.message)}" for note in report.notes]
    for outcome, rows in (("passed", report.folded_rows), ("skipped", skipped)):
        if rows:
            blocks.append(_folded(f"{counted(len(rows), 'test')} {outcome}", [_table(rows)]))
    if report.versions:
        blocks.append(f"Versions: {_text(report.versions_in_words)}")
    return "\n\n".join(blocks)
