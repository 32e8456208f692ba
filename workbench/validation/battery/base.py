"""What a statistical test is given, what it answers, and the record that describes it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from workbench.validation.battery.betting import Pattern
from workbench.validation.data.arrangement import Arrangement
from workbench.validation.data.summaries import Chunk, Grouping, Marginal, Screened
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
    #: The values in their order, for the tests that search it.
    arrangement: Arrangement | None = None

    def varied(self, least: int) -> Arrangement:
        """The arrangement, if it has at least so many values, and they are not all equal."""
        if self.arrangement is None or self.arrangement.n < least:
            raise CannotRun(f"It needs {least} finite values.")
        if not self.arrangement.main_scores:
            raise CannotRun("All values are equal, so they have no order to judge.")
        return self.arrangement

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
        """Whether the outcomes have ends and a middle. The codes of whole rows have neither."""
        return self.law.has_order


class Alarm(NamedTuple):
    """What to report if the test does not pass. `cause` is given only where the sign is clear."""

    code: str
    text: str
    cause: str = ""
    #: In place of its test's, where the data shows how much this alarm says.
    priority: int | None = None
    #: An option of `check` that may be what the user meant. Audits take none, and leave it out.
    advice: str = ""


@dataclass(frozen=True)
class Result:
    """`pvalue` must be exact, or an upper bound. `pass_message` is what to report for a pass."""

    statistic: float
    pvalue: float
    pass_message: str
    alarm: Alarm
    textbook_pvalue: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    #: Among failures that are equally telling, the one whose pattern is worth most nats is first.
    strength: float = 0
    #: What the test did not look at, for a pass to say.
    unseen: str = ""

    @classmethod
    def of_pattern(
        cls, found: Pattern, pass_message: str, unseen: str = "", discount: float = 1
    ) -> "Result":
        """The result of a search, whose statistic is the nats that its best bet promised.

        A `discount` below 1 moves it down among the failures, for a test that says less.
        """
        pvalue, strength = found.winnings
        alarm = Alarm(found.code, found.text)
        nats = max(strength, 0.0)
        return cls(
            nats, pvalue, pass_message, alarm, None, found.details or {}, discount * nats, unseen
        )


class Chart(NamedTuple):
    """draw(details, code, ax) returns the title. A stored report's details must fit `needs`."""

    draw: Callable[[dict[str, Any], str, "Axes"], str]
    needs: Mapping[str, Rule]


@dataclass(frozen=True)
class Test:
    """The tests of one aspect share its part of alpha by `weight`.

    One of weight 0 must fail only on proof.
    """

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
    #: Whether it searches the evidence's arrangement, and so does not depend on the law.
    searches: bool = False
    #: When several fail, the highest says most about the cause, and comes first.
    priority: int = 0
