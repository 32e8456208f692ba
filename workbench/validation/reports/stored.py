"""A report's JSON. Damage is refused on loading, and never read as a pass."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from workbench.validation.battery.base import CONSISTENT
from workbench.validation.reports.findings import INCONCLUSIVE, Finding, Reach
from workbench.validation.reports.staircase import chart_of
from workbench.validation.reports.verdict import Verdict
from workbench.validation.values.fields import (
    CHANCE,
    COUNT,
    Rule,
    list_of,
    number,
    one_of,
    optional,
    record,
    require,
    text,
)

FORMAT, VERSION = "workbench.report", 2
T = TypeVar("T", bound=Verdict)

_STATUSES = {
    "findings": one_of("pass", "suspicious", "fail", "note", "skipped"),
    "notes": one_of("note"),
    "skipped": one_of("skipped"),
}
_REPORT: dict[str, Rule] = {
    "verdict": one_of("pass", "fail", "inconclusive"),
    "conclusive": lambda x: type(x) is bool,
    **{"subject": text, "against": text, "n": COUNT, "alpha": CHANCE, "pvalue": CHANCE},
    **{"function": optional(text), "seed": optional(number(0, 2**64))},
    **dict.fromkeys(_STATUSES, list_of(record(details=record(traceback=optional(text))))),
}
_FINDING: dict[str, Rule] = {
    **dict.fromkeys(("name", "message", "aspect", "code", "cause"), text),
    **dict.fromkeys(("statistic", "textbook_pvalue"), optional(number())),
    **dict.fromkeys(("pvalue", "threshold", "chance"), optional(CHANCE)),
    "witness": optional(text),
    "reach": optional(list_of(number(0))),
}
_VERSION_1_TAILS = {
    "A rate is off": "rate-off",
    "A tail is cut": "tail-cut",
    "A tail is too heavy": "tail-heavy",
    "A tail is too light": "tail-light",
}


def to_json(report: Verdict) -> str:
    head = {"format": FORMAT, "version": VERSION, "verdict": report.verdict}
    return json.dumps(head | asdict(report), indent=1, allow_nan=False)


def _from_version_1(row: dict[str, Any]) -> dict[str, Any]:
    """It recorded no causes and no codes. Those that a chart or a reach needs are recovered."""
    code, reach = CONSISTENT if row.get("status") == "pass" else "unrecorded", None
    if row.get("name") == "tails" and code != CONSISTENT:
        heading = str(row.get("message")).rpartition(": ")[0].rpartition(": ")[2]
        code = _VERSION_1_TAILS.get(heading, code)
    elif row.get("name") in ("reach", "too-few"):
        code = row["name"]
        reach = [row["details"].get(key) for key in Reach._fields] if code == "reach" else None
    return {"code": code, "cause": "", "reach": reach} | row


def _finding(row: dict[str, Any], status: Rule, place: str) -> Finding:
    require(row, _FINDING | {"status": status}, place)
    if row["details"] and (chart := chart_of(row["name"])):
        require(row["details"], chart.needs, f"the details of {place}")
        drawn = [row["details"].get(key) for key in chart.needs]
        if len({len(each) for each in drawn if type(each) is list}) > 1:
            raise ValueError(f"the details of {place} hold lists of different lengths")
    row["reach"] = None if row.get("reach") is None else Reach(*row["reach"])
    return Finding(**row)


def _require_agreement(report: Verdict, verdict: str) -> None:
    if verdict != report.verdict:
        raise ValueError(f"its verdict is {verdict!r}, but its findings say {report.verdict!r}")
    if report.passed and (not report.findings or any(f.code in INCONCLUSIVE for f in report.notes)):
        raise ValueError("it claims a pass, but holds no findings or too few values")
    # Rounding may put a p-value at alpha on either side, and no finding's share is a millionth.
    least = min((f.pvalue for f in report.findings if f.pvalue is not None), default=1)
    if not report.failures and min(report.pvalue * (1 + 1e-9), least * 1e6) < report.alpha:
        raise ValueError("it holds a p-value that fails, but no failed finding")


def read(cls: type[T], path: str | os.PathLike[str]) -> T:
    try:
        stored: Any = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a JSON report: {error}") from None
    if not isinstance(stored, dict) or stored.pop("format", None) != FORMAT:
        raise ValueError(f"{path} is not a report: it lacks the format {FORMAT!r}")
    if (version := stored.pop("version", None)) not in (1, VERSION):
        raise ValueError(
            f"{path} has format version {version!r}, but this release reads versions up to "
            f"{VERSION}; a newer report needs a newer sampler-workbench"
        )
    try:
        require(stored, _REPORT, "the report")
        for key, status in _STATUSES.items():
            rows = map(_from_version_1, stored[key]) if version == 1 else stored[key]
            stored[key] = [_finding(row, status, f"{key}[{i}]") for i, row in enumerate(rows)]
        verdict = stored.pop("verdict")
        _require_agreement(report := cls(**stored), verdict)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is a damaged report: {error}") from None
    return report
