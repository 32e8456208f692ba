"""The law of the values as they are recorded: rounded to their grid, so with jumps in its CDF."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number


class Law(ABC):
    """Probabilities about a recorded value Y. Each tail is computed from its own side."""

    description: str
    #: Numbers have a middle and tails. Classes have only numbers, and labels only names.
    outcomes: Literal["numbers", "classes", "labels"] = "numbers"
    #: Whether tests may use the outcomes' order. Labels have that of their mapping, so that they
    #: are judged just as the same classes would be.
    has_order = True
    #: A value that the law's own sampler must never return, although it borders the support.
    open_end: float | None = None

    @abstractmethod
    def below(self, x: Floats) -> Floats:
        """P(Y < x)"""

    @abstractmethod
    def at_most(self, x: Floats) -> Floats:
        """P(Y <= x)"""

    @abstractmethod
    def above(self, x: Floats) -> Floats:
        """P(Y > x)"""

    @abstractmethod
    def at_least(self, x: Floats) -> Floats:
        """P(Y >= x)"""

    @abstractmethod
    def lower_quantile(self, mass: Floats) -> Floats:
        """Recorded values with about `mass` below them."""

    @abstractmethod
    def upper_quantile(self, mass: Floats) -> Floats:
        """Recorded values with about `mass` above them."""

    @abstractmethod
    def possible(self, x: Floats) -> NDArray[np.bool_]:
        """Which of these finite values can occur, counting the open end."""

    def read(self, chunk: NDArray[Any]) -> Floats:
        """Data as the numbers that this law speaks of. Only equal outcomes are equal."""
        return np.ascontiguousarray(chunk, dtype=np.float64)

    def recorded(self, x: Floats) -> Floats:
        """Those numbers on the law's grid."""
        return x

    def name(self, x: float) -> str:
        """A value as messages write it."""
        return number(x)

    def name_in(self, chunk: NDArray[Any], values: Floats, x: float) -> str:
        """The name of x, which may be no value of the law's. `values` are read from `chunk`."""
        return self.name(x)

    def hint(self, n: int, lowest: float, highest: float) -> str:
        """What the user may have meant, if data with this range cannot occur."""
        return ""

    def remarks(self, n: int, lowest: float, highest: float) -> dict[str, str]:
        """Notes, by their codes, on data with this range."""
        return {}

    def may_be_fitted_bound(self, x: float) -> bool:
        """Whether x is an end of the support that a fit may have put on a value."""
        return False

    def may_reach_open_end(self, n: int, lowest: float, times: int) -> bool:
        return False

    def blur(self, edges: Floats) -> float:
        """The most probability that rounding has merged into one of these values."""
        return 0.0

    def collision_chance(self, n: int) -> float:
        """At least the chance that two draws are equal."""
        return float((np.diff(self.at_most(self.cell_edges(n)), prepend=0, append=1) ** 2).sum())

    def cell_edges(self, n: int) -> Floats:
        """The upper ends of the cells for n draws, before pooling. The last cell is open."""
        cells = min(max(round(2 * n**0.4), 2), max(n // 5, 2), 1024)
        return np.unique(self.lower_quantile(np.arange(1, cells) / cells))
