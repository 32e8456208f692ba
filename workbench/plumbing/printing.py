"""Small helpers for the text of messages."""

import sys
from collections.abc import Iterable


def printable(text: str) -> str:
    """The text, with an escape in place of each character that standard output cannot take.

    On Windows, output to a pipe or a file has an old encoding with no mathematical signs.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def visible(line: str) -> str:
    """The line with an escape in place of each control character but the tab."""
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in line)


def counted(number: int, noun: str) -> str:
    """The number with its noun, as in "1 row" and "2,000 rows"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def quoted_list(names: Iterable[str]) -> str:
    """The names sorted, each in quotes, since a name may hold a comma."""
    return ", ".join(map(repr, sorted(names)))
