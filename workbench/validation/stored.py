"""What a report's JSON must hold. Damage is refused on loading, and never read as a pass."""

import math
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Rule: TypeAlias = Callable[[Any], bool]


def _number(low: float = -math.inf, high: float = math.inf) -> Rule:
    return lambda x: type(x) in (int, float) and low <= x <= high and abs(x) < 2**1024


def _one_of(*words: str) -> Rule:
    return lambda x: x in words


def _optional(rule: Rule) -> Rule:
    return lambda x: x is None or rule(x)


def _list_of(rule: Rule) -> Rule:
    return lambda x: type(x) is list and all(map(rule, x))


def _record(**rules: Rule) -> Rule:
    return lambda x: type(x) is dict and all(rule(x.get(key)) for key, rule in rules.items())


def _text(x: Any) -> bool:
    return type(x) is str


def _table(x: Any) -> bool:
    """Square, with a row for each group of values."""
    return _list_of(_COUNTS)(x) and all(len(row) == len(x) for row in x)


_CHANCE, _COUNT = _number(0, 1), _number(0, 2**63)
_COUNTS = _list_of(_COUNT)
_REPORT: dict[str, Rule] = {
    "verdict": _one_of("pass", "fail", "inconclusive"),
    "subject": _text,
    "against": _text,
    "n": _COUNT,
    "alpha": _CHANCE,
    "pvalue": _CHANCE,
    "conclusive": lambda x: type(x) is bool,
}
_FINDING: dict[str, Rule] = {
    "name": _text,
    "message": _text,
    "statistic": _optional(_number()),
    "pvalue": _optional(_CHANCE),
    "textbook_pvalue": _optional(_number()),
    "details": _record(),
    "aspect": _text,
}
_STATUSES = {
    "findings": _one_of("pass", "suspicious", "fail", "note", "skipped"),
    "notes": _one_of("note"),
    "skipped": _one_of("skipped"),
}
_PAIRS = {"pairs": _text, "observed": _table, "expected": _table}
#: What each chart draws. Its lists run side by side.
_DETAILS: dict[str, dict[str, Rule]] = {
    "chi-square": {"observed": _COUNTS, "expected": _COUNTS},
    "kolmogorov-smirnov": {
        "law_cdf": _list_of(_number(-1, 2)),
        "gap": _list_of(_number(-2, 2)),
        "n": _number(1, 2**63),
    },
    "tails": {
        "tails": _list_of(_record(side=_text, observed=_COUNT, expected=_number(5e-324, 2**63))),
        "lowest": _number(),
        "highest": _number(),
    },
    "serial-dependence": _PAIRS,
    "axis-dependence": _PAIRS,
}


def _require(record: Any, rules: Mapping[str, Rule], place: str) -> None:
    if type(record) is not dict:
        raise ValueError(f"{place} is {reprlib.repr(record)}")
    for key, rule in rules.items():
        if key not in record:
            raise ValueError(f"{place} has no {key}")
        if not rule(record[key]):
            raise ValueError(f"{key} in {place} cannot be {reprlib.repr(record[key])}")


def _require_finding(row: Any, status: Rule, place: str) -> None:
    _require(row, _FINDING | {"status": status}, place)
    if row["details"] and (rules := _DETAILS.get(row["name"])):
        _require(row["details"], rules, f"the details of {place}")
        drawn = [row["details"][key] for key in rules]
        if len({len(each) for each in drawn if type(each) is list}) > 1:
            raise ValueError(f"the details of {place} hold lists of different lengths")


def _require_agreement(stored: Mapping[str, Any]) -> None:
    findings = stored["findings"]
    failed = any(row["status"] == "fail" for row in findings)
    shown = "fail" if failed else "pass" if stored["conclusive"] else "inconclusive"
    if stored["verdict"] != shown:
        raise ValueError(f"its verdict is {stored['verdict']!r}, but its findings say {shown!r}")
    if shown == "pass" and not findings:
        raise ValueError("it claims a pass, but holds no findings")
    # Rounding may put a p-value that is at alpha on either side of it.
    is_too_small = stored["pvalue"] < stored["alpha"] * (1 - 1e-9)
    if not failed and (is_too_small or any(row["pvalue"] == 0 for row in findings)):
        raise ValueError("it holds a p-value that fails, but no failed finding")


def require_sound(stored: Mapping[str, Any]) -> None:
    """Raise a ValueError that names the first damaged field, or the contradiction."""
    _require(stored, _REPORT | dict.fromkeys(_STATUSES, _list_of(_record())), "the report")
    for rows, status in _STATUSES.items():
        for index, row in enumerate(stored[rows]):
            _require_finding(row, status, f"{rows}[{index}]")
    _require_agreement(stored)
