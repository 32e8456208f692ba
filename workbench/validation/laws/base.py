"""`Law`: the interface through which every test sees a law of single numbers.

A `Law` describes the values *as they were recorded*, not the ideal ones. A normal rounded to whole
numbers gives 0 with probability 0.38, the mass from -0.5 to 0.5. So even a continuous law has jumps
in its CDF, and P(Y < x) differs from P(Y <= x). Tests that ask a `Law` need know nothing of
rounding, and correctly rounded data passes however much of it there is.

There are four tails, though two would do in exact arithmetic. In float64, 1 - P(Y <= x) is 0 as
soon as the upper tail falls below about 1e-16, so each tail is computed from its own side.

Data reaches a test in two steps. `read` turns the user's array, which may hold labels or huge
integers, into float64. `recorded` then moves those numbers onto the law's grid.
"""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number


class NotNormalised(ValueError):
    """A distribution's own `log_prob` plainly does not total 1, so no sampler can agree with it.

    That is a fault of the distribution under test, and not bad input, so a report fails it.
    """

    code = "not-normalised"
    #: A total that is nearer to 1 than this may be rounding, and is only refused.
    LEAST_ERROR = 1e-3

    @classmethod
    def is_plain(cls, total: float) -> bool:
        return 0 < total < np.inf and abs(total - 1) > cls.LEAST_ERROR


class Law(ABC):
    """The probabilities of a recorded value Y. Methods that take arrays work element by element."""

    #: The law in words, for the head of a report.
    description: str
    #: What the outcomes are. "numbers" have magnitudes, and so a middle and tails. "classes" are
    #: numbered, but the numbers measure nothing. "labels" have only names.
    outcomes: Literal["numbers", "classes", "labels"] = "numbers"
    #: Whether tests may use the outcomes' order. Labels have the order of their mapping, so that
    #: they are judged just as the same classes would be.
    has_order = True
    #: A value that borders the support but must never be drawn, as 1 is for a uniform on [0, 1).
    open_end: float | None = None
    #: The relative error of probabilities that come from an integral. The tests are widened by it.
    error = 0.0

    @abstractmethod
    def below(self, x: Floats) -> Floats:
        """Return P(Y < x)."""

    @abstractmethod
    def at_most(self, x: Floats) -> Floats:
        """Return P(Y <= x), the CDF."""

    @abstractmethod
    def above(self, x: Floats) -> Floats:
        """Return P(Y > x)."""

    @abstractmethod
    def at_least(self, x: Floats) -> Floats:
        """Return P(Y >= x)."""

    @abstractmethod
    def lower_quantile(self, mass: Floats) -> Floats:
        """Return recorded values with about `mass` below them. Jumps may rule out an exact hit."""

    @abstractmethod
    def upper_quantile(self, mass: Floats) -> Floats:
        """Return recorded values with about `mass` above them."""

    @abstractmethod
    def possible(self, x: Floats) -> NDArray[np.bool_]:
        """Mark which of these finite values can occur. `open_end` counts as possible here."""

    def read(self, chunk: NDArray[Any]) -> Floats:
        """Convert a chunk of the user's data to the float64 numbers that stand for its outcomes.

        Different outcomes get different numbers, except for integers too long for float64.
        """
        return np.ascontiguousarray(chunk, dtype=np.float64)

    def recorded(self, x: Floats) -> Floats:
        """Round numbers to the law's grid, and merge those that the law counts as one value."""
        return x

    def name(self, x: float) -> str:
        """Write the outcome that the number x stands for, as a message should show it."""
        return number(x)

    def name_in(self, chunk: NDArray[Any], values: Floats, x: float) -> str:
        """Write x as it stood in `chunk`, from which `read` made `values`.

        Unlike `name`, this also serves for an x that is no outcome of the law, such as an unknown
        label.
        """
        return self.name(x)

    def hint(self, n: int, lowest: float, highest: float) -> str:
        """Guess what the user meant, when n values from `lowest` to `highest` cannot all occur."""
        return ""

    def remarks(self, n: int, lowest: float, highest: float) -> dict[str, str]:
        """Return the notes that n values with this range call for, as a text for each code."""
        return {}

    def may_be_fitted_bound(self, x: float) -> bool:
        """Return whether x lies at an end of the support that a fit may have put on a value."""
        return False

    def may_reach_open_end(self, n: int, lowest: float, times: int) -> bool:
        """Return whether to excuse `times` values on `open_end`, among n from `lowest` up."""
        return False

    def blur(self, edges: Floats) -> float:
        """Return the most probability that rounding has merged into one of the values `edges`.

        A large blur means that the data is too coarse to say much about the unrounded law.
        """
        return 0.0

    def collision_chance(self, n: int) -> float:
        """Return an upper bound on the chance that two independent draws are equal.

        Equal draws fall in one cell, so the sum of the cells' squared masses is such a bound.
        """
        return float((np.diff(self.at_most(self.cell_edges(n)), prepend=0, append=1) ** 2).sum())

    def cell_edges(self, n: int) -> Floats:
        """Cut the line into cells of about equal mass for n draws, and return their upper ends.

        The last cell has no upper end. There are about 2 * n**0.4 cells, but few enough for each to
        expect 5 draws, and from 2 to 1,024. A test may pool neighbouring cells further.
        """
        cells = min(max(round(2 * n**0.4), 2), max(n // 5, 2), 1024)
        return np.unique(self.lower_quantile(np.arange(1, cells) / cells))


class StatedLaw(ABC):
    """A law that was integrated from a function (see `stated/`), and so may have missed a peak.

    Data says only where to look again. Every probability still comes from the function alone.
    """

    name: str
    is_discrete: bool

    @abstractmethod
    def missed(self, values: NDArray[Any], most: int | None = None) -> Any:
        """Find places where the integral is wrong, near the values or about `most` of them."""

    @abstractmethod
    def reintegrated_at(self, missed: Any) -> "StatedLaw":
        """Integrate again with those places in view. Return this same law if nothing changes."""
