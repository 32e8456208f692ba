"""What a statistical test is given, what it answers, and the record that describes it.

A test is a function from `Evidence`, the data and its law, to a `Result`, which holds a p-value
and the words for a pass and for a failure. A `Test` gives that function a name and a weight. The
test itself never decides a verdict: `judging/numbers.py` compares the p-value with the test's share
of alpha. docs/extending.md adds a small test from start to finish.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from workbench.validation.battery.betting import Pattern
from workbench.validation.data.arrangement import Arrangement
from workbench.validation.data.summaries import Chunk, Grouping, Marginal, Screened
from workbench.validation.laws.base import Law
from workbench.validation.values.grids import Grid
from workbench.validation.values.sample import Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The code of a finding that passes.
CONSISTENT = "consistent"
#: The priority of an alarm about single values when the bulk of the law fits, so that those values
#: are the fault itself.
OWN_FAULT = 45
#: The priority of such an alarm when the bulk is off too, and may be all that set the alarm off.
SIDE_EFFECT = 15


class CannotRun(Exception):
    """The data gives this test nothing to work on. The report lists it as skipped."""


@dataclass(frozen=True)
class Evidence:
    """All that a test may know of the data and the law."""

    #: The values without their order, together with the law.
    marginal: Marginal
    #: What all the tests of this check may spend together. A test may use it to choose a method.
    alpha: float
    #: Whether the law's mean and deviation were estimated from the data.
    fitted: bool
    #: The grids, coarser than its dtype's, on which the data was found to lie.
    resolution: tuple[Grid, ...] = ()
    #: How the tests of independence put the values into groups; None if they have no order.
    grouping: Grouping | None = None
    #: The sum of what the test's `count` or `tally` gave for each chunk.
    counted: Any = None
    #: The values in their order, for the tests that search it.
    arrangement: Arrangement | None = None

    def varied(self, least: int) -> Arrangement:
        """Return the arrangement, if it has `least` values or more and they are not all equal."""
        if self.arrangement is None or self.arrangement.n < least:
            raise CannotRun(f"It needs {least} finite values.")
        if not self.arrangement.main_scores:
            raise CannotRun("All values are equal, so they have no order to judge.")
        return self.arrangement

    @property
    def law(self) -> Law:
        """The law that the values should follow, rounded as they are."""
        return self.marginal.cells.law

    @property
    def sample(self) -> Sample:
        """The finite values, sorted. Of a long stream, only counts at fixed points are exact."""
        if not self.marginal.sample.n:
            raise CannotRun("There are no finite values that the law allows.")
        return self.marginal.sample

    @property
    def singles(self) -> Sample:
        """The values in which to look for repeats. Of a long stream, those of its first part."""
        if not self.marginal.singles.n:
            raise CannotRun("There are no finite values that the law allows.")
        return self.marginal.singles

    @property
    def has_magnitudes(self) -> bool:
        """Whether the outcomes have ends and a middle. The codes of whole rows have neither."""
        return self.law.has_order


class Alarm(NamedTuple):
    """What to report if the test does not pass."""

    #: A fixed name for what was found, such as "tail-cut", for programs to read.
    code: str
    text: str
    #: Words that complete "This is typical of", given only where the evidence points to one cause.
    cause: str = ""
    #: This replaces the test's priority, where the data shows how much the alarm says.
    priority: int | None = None
    #: An option of `check` that may be what the user meant. Audits take none, and leave it out.
    advice: str = ""


@dataclass(frozen=True)
class Result:
    """A test's answer. It words both outcomes, since the test does not know its threshold.

    `pvalue` must be exact, or an upper bound. `textbook_pvalue` is the usual approximation, which
    is shown for comparison and decides nothing. `details` holds plain JSON, such as a chart needs.
    """

    statistic: float
    pvalue: float
    pass_message: str
    alarm: Alarm
    textbook_pvalue: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    #: Among failures of equal priority, the one whose pattern is worth most nats comes first.
    strength: float = 0
    #: What the test did not look at, for a pass to say.
    unseen: str = ""

    @classmethod
    def of_pattern(
        cls, found: Pattern, pass_message: str, unseen: str = "", discount: float = 1
    ) -> "Result":
        """Make the result of a search. The statistic is the nats that its best bet promised.

        A `discount` below 1 moves the result down among the failures, for a test that says less
        about the cause than others do.
        """
        pvalue, strength = found.winnings
        nats = max(strength, 0.0)
        return cls(
            statistic=nats,
            pvalue=pvalue,
            pass_message=pass_message,
            alarm=Alarm(found.code, found.text),
            details=found.details or {},
            strength=discount * nats,
            unseen=unseen,
        )


#: chart(details, code, ax) plots a finding's evidence, and returns a title for it. A stored report
#: must hold the details that it reads, so their types are listed in reports/schema.py.
Chart = Callable[[dict[str, Any], str, "Axes"], str]


@dataclass(frozen=True)
class Test:
    """A statistical test, as the battery lists it.

    Each `aspect` has a fixed part of alpha, which its tests share in proportion to their `weight`.
    A test of weight 0 spends nothing, and so must fail only on proof, such as an impossible value.
    """

    name: str
    aspect: Literal["distribution", "independence"]
    weight: float
    run: Callable[[Evidence], Result]
    #: Whether to run the test. This decides the shares of alpha, so it may look at the law and
    #: the data's shape, but not at the values.
    applies: Callable[[Evidence], bool] = lambda _: True
    #: What a test of independence needs from a chunk. Adding the counts of an earlier and a later
    #: chunk must give the counts of both.
    count: Callable[[Chunk], Any] = lambda _: 0
    #: What a test of distribution needs from a chunk, if the counts in cells are not enough.
    tally: Callable[[Screened], Any] = lambda _: 0
    chart: Chart | None = None
    #: Whether the test searches the evidence's arrangement, and so does not depend on the law.
    searches: bool = False
    #: Of several tests that fail, the highest says most about the cause, and is shown first.
    priority: int = 0
