"""What each entry of a stored run must be, so that a file that loads can be shown and plotted."""

import reprlib
from collections.abc import Callable
from typing import Any, TypeAlias

DEVICES = ("cpu", "gpu")
_ROLES = ("ours", "peer", "copy", "transfer")

#: A test of a value, and what it asks for.
_Rule: TypeAlias = tuple[Callable[[Any], bool], str]


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable()


def _is_text(value: Any) -> bool:
    """JSON can spell half of a surrogate pair, which no terminal can print."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


def _is_count(value: Any) -> bool:
    return type(value) in (int, float) and 1 <= value <= 2**53 and value % 1 == 0


def _is_seconds(value: Any) -> bool:
    return type(value) in (int, float) and 1e-12 <= value <= 1e6


def _is_list_of(test: Callable[[Any], bool], value: Any) -> bool:
    return isinstance(value, list) and all(map(test, value))


_NAME: _Rule = (_is_name, "a line of text")
_COUNT: _Rule = (_is_count, "a whole number from 1 to 2**53")
_SECONDS: _Rule = (_is_seconds, "in seconds, which are positive numbers from 1e-12 to 1e6")
_NAMES: _Rule = (
    lambda names: isinstance(names, dict) and all(map(_is_name, (*names, *names.values()))),
    "names, each with a line of text",
)
_RUN: dict[str, _Rule] = {
    "date": _NAME,
    "hardware": _NAMES,
    "versions": _NAMES,
    "quick": (lambda quick: isinstance(quick, bool), "true or false"),
    "notes": (lambda notes: _is_list_of(_is_text, notes), "a list of texts"),
    "measurements": (
        lambda rows: _is_list_of(lambda row: isinstance(row, dict), rows),
        "a list of objects",
    ),
}
_ROW: dict[str, _Rule] = {
    "work": _NAME,
    "size": _COUNT,
    "device": (DEVICES.__contains__, f"one of {', '.join(DEVICES)}"),
    "library": _NAME,
    "way": _NAME,
    "role": (_ROLES.__contains__, f"one of {', '.join(_ROLES)}"),
    "median": _SECONDS,
    "quartiles": (lambda pair: _is_list_of(_is_seconds, pair) and len(pair) == 2, "two times"),
    "rounds": _COUNT,
    "first_call": _SECONDS,
    "fault": (lambda fault: fault is None or _is_text(fault), "text or null"),
}


def _require(entries: dict[str, Any], rules: dict[str, _Rule], owner: str) -> None:
    if unknown := entries.keys() - rules.keys():
        raise ValueError(f"{owner} has an unknown entry, {reprlib.repr(min(unknown))}")
    for name, (holds, wanted) in rules.items():
        if not holds(entries.get(name)):
            found = reprlib.repr(entries[name]) if name in entries else "missing"
            raise ValueError(f"{owner}'s {name} must be {wanted}, but is {found}")


def require_sound(run: dict[str, Any]) -> None:
    """Raise ValueError with the first thing that is wrong in a run's JSON."""
    _require(run, _RUN, "the run")
    if not run["measurements"]:
        raise ValueError("it has no measurements")
    for number, row in enumerate(run["measurements"], 1):
        _require(row, _ROW, f"measurement {number}")
        low, high = row["quartiles"]
        if not low <= row["median"] <= high:
            raise ValueError(
                f"measurement {number}'s median, {row['median']}, must lie between its "
                f"quartiles, {low} and {high}"
            )
