"""`accept=`: failures that the user knows of, which are listed but do not decide the verdict."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from workbench.validation.reports.findings import ACCEPTED, Finding, note

#: Every finding's code has this form.
_CODE = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")


def read_accepted(accept: Any) -> tuple[str, ...]:
    """Check the `accept` argument, and give its entries. A single name needs no list."""
    is_many = isinstance(accept, Iterable) and not isinstance(accept, str)
    entries = tuple(accept) if is_many else (accept,)
    if not all(isinstance(entry, str) for entry in entries):
        raise TypeError(f"accept must list the names of cases, or codes, but is {accept!r}")
    return tuple(sorted(set(entries)))


def _names_of(row_name: str) -> set[str]:
    """Give a row's name, and the names of the groups of rows that it belongs to.

    A group's name is followed by a colon or a comma, as in "search: mean=8.1" and "extreme words,
    p 0.3". So "n 100" stands for "n 100, p 0.4" too. A last part in brackets may be left out.
    """
    ends = [match.start() for match in re.finditer(r"[:,] | \(", row_name)]
    return {row_name, *(row_name[:end] for end in ends)}


def require_known(accepted: Iterable[str], case_names: list[str], groups: Collection[str]) -> None:
    """Refuse an entry that can be neither a code, nor a case, nor a row of one of these groups."""
    known = {name for case_name in case_names for name in _names_of(case_name)}
    for entry in accepted:
        is_in_group = bool(_names_of(entry).intersection(groups))
        if not (entry in known or is_in_group or _CODE.fullmatch(entry)):
            raise ValueError(
                f"accept must list codes, such as 'raised', or cases, but {entry!r} is none of "
                f"{case_names}"
            )


def unless_accepted(row: Finding, accepted: Collection[str]) -> Finding:
    """Give the row, or a note in its place if it is a failure that the user has waived."""
    return waived_by(row, sorted((_names_of(row.name) | {row.code}).intersection(accepted)))


def waived_by(row: Finding, entries: list[str]) -> Finding:
    """Turn a failure into a note, if any entries of `accept` apply to it."""
    if row.status != "fail" or not entries:
        return row
    return replace(
        row,
        status="note",
        code=ACCEPTED,
        message=f"The failure of {row.name!r} is waived by accept={entries[0]!r}. {row.message}",
        pvalue=None,
        threshold=None,
        details=row.details | {"code": row.code, "entries": entries},
    )


def unused_notes(rows: Iterable[Finding], accepted: Collection[str]) -> list[Finding]:
    """Note the entries that waived nothing, since their faults may have been mended."""
    used = {entry for row in rows if row.code == ACCEPTED for entry in row.details["entries"]}
    unused = ", ".join(repr(entry) for entry in accepted if entry not in used)
    text = f"No failure was waived by {unused}. If its fault is mended, remove it from accept=."
    return [note("nothing-to-accept", text)] if unused else []
