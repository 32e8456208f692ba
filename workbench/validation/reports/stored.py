"""Writing a report as JSON, and reading one back.

A damaged file is refused, and never read as a pass. Reading checks three things: the file names
our format and a known version, each field fits its type in `schema.py`, and the stored verdict
agrees with the stored findings.
"""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from workbench.validation.battery.base import CONSISTENT
from workbench.validation.reports.findings import INCONCLUSIVE, Finding, Reach, Repeat
from workbench.validation.reports.verdict import Verdict

FORMAT = "workbench.report"
VERSION = 3
T = TypeVar("T", bound=Verdict)

_LISTS_OF_ROWS = ("findings", "notes", "skipped")
#: The code of a finding on the tails, by the heading in its message of version 1.
_VERSION_1_TAILS = {
    "A rate is off": "rate-off",
    "A tail is cut": "tail-cut",
    "A tail is too heavy": "tail-heavy",
    "A tail is too light": "tail-light",
}
#: Rounding may put a report's p-value on either side of alpha, by less than this factor.
_ROUNDING_MARGIN = 1 + 1e-9
#: Every finding's share of alpha is larger than one part in this many.
_MOST_SHARES = 1e6


def to_json(report: Verdict) -> str:
    """The report as strict JSON. A NaN or an infinity, which JSON lacks, raises ValueError."""
    head = {"format": FORMAT, "version": VERSION, "verdict": report.verdict}
    return json.dumps(head | asdict(report), indent=1, allow_nan=False)


def _from_version_1(row: dict[str, Any]) -> dict[str, Any]:
    """Add the fields that a row of version 1 lacks.

    That version recorded no causes and no codes. The codes that a chart, a reach or the verdict
    needs are recovered from the row's name and message.
    """
    name = row.get("name")
    code = CONSISTENT if row.get("status") == "pass" else "unrecorded"
    reach = None
    if name == "tails" and code != CONSISTENT:
        heading = str(row.get("message")).rpartition(": ")[0].rpartition(": ")[2]
        code = _VERSION_1_TAILS.get(heading, code)
    elif name == "reach":
        code = "reach"
        reach = [row["details"].get(key) for key in Reach._fields]
    elif name == "too-few":
        code = "too-few"
    return {"code": code, "cause": "", "reach": reach} | row


def _finding(row: dict[str, Any]) -> Finding:
    """Build a finding from its stored fields, among which a reach is a plain list."""
    if row.get("reach") is not None:
        row["reach"] = Reach(*row["reach"])
    return Finding(**row)


def _require_agreement(report: Verdict, stored_verdict: str) -> None:
    """Refuse a report whose fields are each valid, but contradict one another."""
    if stored_verdict != report.verdict:
        raise ValueError(
            f"its verdict is {stored_verdict!r}, but its findings say {report.verdict!r}"
        )
    is_in_doubt = any(note.code in INCONCLUSIVE for note in report.notes)
    if report.passed and (not report.findings or is_in_doubt):
        raise ValueError("it claims a pass, but holds no findings or too few values")
    least = min((row.pvalue for row in report.findings if row.pvalue is not None), default=1)
    must_fail = min(report.pvalue * _ROUNDING_MARGIN, least * _MOST_SHARES) < report.alpha
    if must_fail and not report.failures:
        raise ValueError("it holds a p-value that fails, but no failed finding")


def _report(cls: type[T], stored: dict[str, Any], version: int) -> T:
    """Check the stored fields, and build the report from them."""
    from workbench.plumbing.schemas import require_fit
    from workbench.validation.reports import schema

    if version == 1:
        require_fit(stored, schema.Version1Report)
        for key in _LISTS_OF_ROWS:
            stored[key] = [_from_version_1(row) for row in stored[key]]
    require_fit(stored, schema.StoredReport)
    for key in _LISTS_OF_ROWS:
        for index, row in enumerate(stored[key]):
            schema.require_drawable(row, f"{key}[{index}]")
        stored[key] = [_finding(row) for row in stored[key]]
    if stored.get("repeat"):
        stored["repeat"] = Repeat(**stored["repeat"])
    stored_verdict = stored.pop("verdict")
    report = cls(**stored)
    _require_agreement(report, stored_verdict)
    return report


def read(cls: type[T], path: str | os.PathLike[str]) -> T:
    """Load a report of any version so far. A damaged or newer file raises ValueError."""
    try:
        stored: Any = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a JSON report: {error}") from None
    if not isinstance(stored, dict) or stored.pop("format", None) != FORMAT:
        raise ValueError(f"{path} is not a report: it lacks the format {FORMAT!r}")
    version = stored.pop("version", None)
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} has format version {version!r}, but this release reads versions up to "
            f"{VERSION}; a newer report needs a newer sampler-workbench"
        )
    try:
        return _report(cls, stored, version)
    except ValueError as error:
        raise ValueError(f"{path} is a damaged report: {error}") from None
