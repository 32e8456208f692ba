"""The law of the values as they are recorded: rounded to their grid, so with jumps in its CDF."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number


class Law(ABC):
    """Probabilities about a recorded value Y. Each tail is computed from its own side."""

    description: str
    #: A value that the law's own sampler must never return, although it borders the support.
    open_end: float | None = None
    may_reach_open_end = False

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
        """Which of these finite values can occur."""

    def recorded(self, x: Floats) -> Floats:
        """Data as the values that the probabilities above speak of."""
        return x

    def name(self, x: float) -> str:
        """A value as messages write it."""
        return number(x)

    def hint(self, n: int, lowest: float, highest: float) -> str:
        """What the user may have meant, if data with this range cannot occur."""
        return ""

    def collision_chance(self, n: int) -> float:
        """At least the chance that two draws are equal."""
        return float((np.diff(self.at_most(self.cell_edges(n)), prepend=0, append=1) ** 2).sum())

    def cell_edges(self, n: int) -> Floats:
        """The upper ends of the cells for n draws, before pooling. The last cell is open."""
        cells = min(max(round(2 * n**0.4), 2), max(n // 5, 2), 1024)
        return np.unique(self.lower_quantile(np.arange(1, cells) / cells))
