"""What a statistical test is given, what it answers, and the record that describes it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from workbench.validation.data.groups import Chunk, Grouping
from workbench.validation.data.marginals import Marginal
from workbench.validation.data.support import Screened
from workbench.validation.laws.base import Law
from workbench.validation.values.fields import Rule
from workbench.validation.values.grids import Grid
from workbench.validation.values.sample import Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The code of a finding that passes.
CONSISTENT = "consistent"
#: How telling a fault in single values is: where the law's bulk fits, and where it does not.
OWN_FAULT, SIDE_EFFECT = 45, 15


class CannotRun(Exception):
    """The data gives this test nothing to work on. The report lists it as skipped."""


@dataclass(frozen=True)
class Evidence:
    """`fitted` says that the law's mean and deviation came from the data."""

    marginal: Marginal
    alpha: float
    fitted: bool
    #: The grids, coarser than its dtype's, on which the data was found to lie.
    resolution: tuple[Grid, ...] = ()
    grouping: Grouping | None = None
    #: The sum of what the test's `count` or `tally` gave for each chunk.
    counted: Any = None
    #: The probability of each value, if the data was found to lie on a grid of quantiles.
    grain: float = 0

    @property
    def law(self) -> Law:
        return self.marginal.cells.law

    @property
    def sample(self) -> Sample:
        if not self.marginal.sample.n:
            raise CannotRun("There are no finite values that the law allows.")
        return self.marginal.sample

    @property
    def singles(self) -> Sample:
        if not self.marginal.singles.n:
            raise CannotRun("There are no finite values that the law allows.")
        return self.marginal.singles

    @property
    def has_magnitudes(self) -> bool:
        """Labels have no ends and no middle."""
        return self.law.outcomes != "labels"


class Alarm(NamedTuple):
    """What to report if the test does not pass. `cause` is given only where the sign is clear."""

    code: str
    text: str
    cause: str = ""
    #: In place of its test's, where the data shows how much this alarm says.
    telling: int | None = None


@dataclass(frozen=True)
class Result:
    """`pvalue` must be exact, or an upper bound. `calm` is what to report for a pass."""

    statistic: float
    pvalue: float
    calm: str
    alarm: Alarm
    textbook_pvalue: float | None = None
    details: dict[str, Any] = field(default_factory=dict)


class Chart(NamedTuple):
    """draw(details, code, ax) returns the title. A stored report's details must fit `needs`."""

    draw: Callable[[dict[str, Any], str, "Axes"], str]
    needs: Mapping[str, Rule]


@dataclass(frozen=True)
class Test:
    """The tests that apply share alpha by `weight`. One of weight 0 must fail only on proof."""

    name: str
    aspect: Literal["distribution", "independence"]
    weight: float
    run: Callable[[Evidence], Result]
    #: It may look at the law and the data's shape, but not at the values.
    applies: Callable[[Evidence], bool] = lambda _: True
    #: What a test of independence needs from a chunk. `earlier + later` must summarise both.
    count: Callable[[Chunk], Any] = lambda _: 0
    #: The same for a test of distribution, if the counts in cells do not serve it.
    tally: Callable[[Screened], Any] = lambda _: 0
    chart: Chart | None = None
    #: When several fail, the highest says most about the cause, and comes first.
    telling: int = 0
