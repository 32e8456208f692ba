"""The chart of a sweep, which no statistical test owns."""

from typing import TYPE_CHECKING, Any

from workbench.validation import battery
from workbench.validation.battery.base import CONSISTENT, Chart
from workbench.validation.values.fields import CHANCE, list_of, number, record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NAME = "staircase"
_VALUES, _CHANCES = list_of(number()), list_of(CHANCE)
_FIELDS = record(values=_VALUES, chances=_CHANCES, law_values=_VALUES, law_chances=_CHANCES)


def _is_tail(x: Any) -> bool:
    if not _FIELDS(x):
        return False
    return all(0 < len(x[f"{of}values"]) == len(x[f"{of}chances"]) for of in ("", "law_"))


def _draw(details: dict[str, Any], code: str, ax: "Axes") -> str:
    from workbench.plots.evidence import both_tails

    lower, upper = details["tails"]
    both_tails(lower, upper, ax)
    low, high = lower["values"][0], upper["values"][0]
    heading = "The sampler's steps end" if code == CONSISTENT else "A tail is cut: the steps end"
    return f"{heading} at {low:.4g} and {high:.4g}"


_CHART = Chart(_draw, {"tails": lambda x: list_of(_is_tail)(x) and len(x) == 2})


def chart_of(name: str) -> Chart | None:
    """For any finding's name."""
    return _CHART if name == NAME else battery.chart_of(name)
