"""Reading a `Kind`'s `ranges` argument, or working out ranges where the user gave none."""

import inspect
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.validation.auditing.ranges import Range
from workbench.validation.laws.reading import is_unfrozen

#: A wider range would need thousands of inputs.
_WIDEST_SPAN = 1e60


def parameter_names(arguments: str, law: Any) -> list[str]:
    """Find what the parameters are called: in the kind's `arguments`, or else in its law."""
    if arguments:
        return [name.strip() for name in arguments.split(",")]
    if is_unfrozen(law):
        return [*(law.shapes or "").replace(",", " ").split(), "loc", "scale"]
    if not (inspect.isfunction(law) or inspect.isclass(law)):
        return []
    declared = inspect.signature(law).parameters.values()
    return [each.name for each in declared if each.kind <= each.POSITIONAL_OR_KEYWORD]


def _is_number(x: Any) -> bool:
    return isinstance(x, numbers.Real) and not isinstance(x, bool)


def _implied_range(name: str, listed: list[Any]) -> Range | None:
    """Give the range between a parameter's listed values, if they are numbers that differ.

    The user has not promised that the sampler takes the values between. So it may refuse them, and
    if all that are listed are whole, no others are tried.
    """
    if not all(map(_is_number, listed)):
        return None
    whole = all(x % 1 == 0 for x in listed if math.isfinite(x))
    finite = [int(x) if whole else float(x) for x in listed if math.isfinite(x)]
    if len(set(finite)) < 2:
        return None
    return Range(name, min(finite), max(finite), ordinary=None, whole=whole)


def _stated_range(name: str, bounds: Any, ordinary: list[Any]) -> Range | None:
    """Check one entry of `ranges`. Between its ordinary values, a parameter may not be refused."""
    if bounds is None or isinstance(bounds, Range):
        return bounds
    is_pair = isinstance(bounds, Sequence) and len(bounds) == 2 and all(map(_is_number, bounds))
    if not (is_pair and -math.inf < bounds[0] < bounds[1] < math.inf):
        raise ValueError(
            f"the range of {name} must be None, or a pair (low, high) of finite numbers with low "
            f"below high, but is {bounds!r}"
        )
    if not all(map(_is_number, ordinary)):
        raise ValueError(f"only a number can be searched, so the range of {name} must be None")
    low, high = bounds
    smaller, larger = sorted([abs(low), abs(high)])
    holds_zero = low <= 0 <= high
    if not holds_zero and larger > _WIDEST_SPAN * smaller:
        raise ValueError(
            f"the ends of {name}'s range differ by over {_WIDEST_SPAN:g} times: {bounds!r}"
        )
    whole = all(isinstance(x, numbers.Integral) for x in ordinary) and low % 1 == high % 1 == 0
    convert = int if whole else float
    usual = convert(min(ordinary)), convert(max(ordinary))
    return Range(name, convert(low), convert(high), usual, whole=whole, telling=usual)


def read_ranges(
    ranges: Any,
    names: list[str],
    ordinary: Sequence[tuple[Any, ...]],
    extreme: Sequence[tuple[Any, ...]],
) -> list[Range | None]:
    """Give a range for each parameter, or None for one that is not searched."""
    if not ordinary:  # A kind that builds its own cases states its ranges in full.
        return list(ranges or ())
    count = len(ordinary[0])
    names = [*names, *(f"parameter {place + 1}" for place in range(len(names), count))][:count]
    listed = [each for each in (*ordinary, *extreme) if len(each) == count]
    if ranges is None:
        return list(map(_implied_range, names, map(list, zip(*listed, strict=True))))
    if isinstance(ranges, Mapping):
        if set(ranges) <= set(names):
            ranges = [ranges.get(name) for name in names]
        elif len(ranges) == count and not set(ranges) & set(names):
            names, ranges = list(map(str, ranges)), list(ranges.values())
        else:
            raise ValueError(f"ranges names {list(ranges)}, but the parameters are {names}")
    if not isinstance(ranges, Sequence) or len(ranges) not in (0, count):
        raise ValueError(
            f"ranges must list a pair (low, high), or None, for each of the parameters {names}, "
            f"but is {ranges!r}"
        )
    columns = zip(*(each for each in ordinary if len(each) == count), strict=True)
    return list(map(_stated_range, names, ranges, map(list, columns)))
