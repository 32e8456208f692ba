"""Rules for the fields of stored JSON."""

import math
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Rule: TypeAlias = Callable[[Any], bool]


def number(low: float = -math.inf, high: float = math.inf) -> Rule:
    return lambda x: type(x) in (int, float) and low <= x <= high and abs(x) < 2**1024


def one_of(*words: str) -> Rule:
    return lambda x: x in words


def optional(rule: Rule) -> Rule:
    return lambda x: x is None or rule(x)


def list_of(rule: Rule) -> Rule:
    return lambda x: type(x) is list and all(map(rule, x))


def record(**rules: Rule) -> Rule:
    return lambda x: type(x) is dict and all(rule(x.get(key)) for key, rule in rules.items())


def text(x: Any) -> bool:
    """JSON can spell half of a surrogate pair, which cannot be printed."""
    return type(x) is str and x.encode(errors="replace").decode() == x


CHANCE, COUNT = number(0, 1), number(0, 2**63)
COUNTS = list_of(COUNT)


def require(stored: Any, rules: Mapping[str, Rule], place: str) -> None:
    for key, rule in rules.items():
        if key not in stored and not rule(None):
            raise ValueError(f"{place} has no {key}")
        if not rule(stored.get(key)):
            raise ValueError(f"{key} in {place} cannot be {reprlib.repr(stored[key])}")
