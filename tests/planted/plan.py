"""The size, the place and the strength of a fault, and the record of one that has been planted.

A correlation of 0.02 is invisible in a thousand values and glaring in a million. So we do not draw
a strength directly. We draw a *surprise*, the value of -log p that the oracle should roughly
reach, and each fault works out from its size what strength gives that. Surprises are spread evenly
on a logarithmic scale, and so the strengths are too. The formulas need only be rough, because what
counts is the p-value that the oracle then computes from the data.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

FEWEST, USUAL_MOST, MOST = 300, 100_000, 400_000


def log_uniform(g, low, high):
    """Draw a number whose logarithm is uniform between those of `low` and `high`."""
    return float(np.exp(g.uniform(np.log(low), np.log(max(low, high)))))


def log_integer(g, low, high):
    """Draw a whole number from `low` to `high`, spread as by `log_uniform`."""
    return max(int(low), int(log_uniform(g, int(low), int(high) + 1)))


def pick(g, options):
    """Draw one of the options, which unlike those of `g.choice` may be of any type."""
    return options[g.integers(len(options))]


class Place(NamedTuple):
    """The draws from `start` up to `stop` are faulty, out of `total`."""

    start: int
    stop: int
    total: int

    @property
    def span(self):
        return slice(self.start, self.stop)

    @property
    def length(self):
        return self.stop - self.start

    @property
    def is_everywhere(self):
        return self.length == self.total

    def __str__(self):
        if self.is_everywhere:
            return "everywhere"
        if self.stop == self.total:
            return f"from draw {self.start:,} on"
        return f"in draws {self.start:,} to {self.stop - 1:,}"


class Plan:
    """The random choices that all faults share. `g` makes every other choice as well."""

    def __init__(self, g):
        self.g = g
        is_faint = g.random() < 0.05
        self.surprise = log_uniform(g, 1, 22) if is_faint else log_uniform(g, 22, 3000)

    def size(self, least=None):
        """Draw a number of values that leaves room for the surprise."""
        if self.g.random() < 0.07:
            return log_integer(self.g, USUAL_MOST, MOST)
        least = 4 * self.surprise if least is None else least
        return log_integer(self.g, np.clip(least, FEWEST, USUAL_MOST / 3), USUAL_MOST)

    def table_shape(self, *, least_rows=None, widest=2000):
        """Draw the rows and columns of a table. The wider of two tries keeps wide tables common."""
        least_rows = 3 * self.surprise if least_rows is None else least_rows
        least_rows = int(np.clip(least_rows, 30, 500))
        size = self.size(least=30 * least_rows)
        widest = min(widest, size // least_rows)
        width = max(log_integer(self.g, 2, widest), log_integer(self.g, 2, widest))
        return size // width, width

    def place(self, total, least=None):
        """Draw a place among `total` draws: all of them, those from some point on, or a stretch."""
        least = 8 * self.surprise if least is None else least
        least = int(max(least, total / 100, 20))
        shape = pick(self.g, ["everywhere", "everywhere", "ending", "stretch"])
        if shape == "everywhere" or least >= 0.8 * total:
            return Place(0, total, total)
        length = log_integer(self.g, least, 0.8 * total)
        start = total - length if shape == "ending" else int(self.g.integers(total - length))
        return Place(start, start + length, total)

    def stretch(self, total, length):
        """Draw a place of the given length, for a fault whose strength is its length."""
        length = int(np.clip(length, 2, total))
        start = int(self.g.integers(total - length + 1))
        return Place(start, start + length, total)

    def effect(self, draws, most=np.inf):
        """Give the shift, in deviations of one draw, whose p-value is about exp(-surprise)."""
        return min(most, float(np.sqrt(2 * self.surprise / draws)))

    def sign(self):
        return pick(self.g, [-1, 1])

    def raised(self, chance, draws):
        """Give the higher chance of an event that has the planned surprise, however rare it is."""
        excess = self.effect(draws) * np.sqrt(chance * (1 - chance))
        excess += self.surprise / draws / max(3, -np.log(chance))
        return min(1.0, chance + excess)


@dataclass(frozen=True)
class Planted:
    """A sample with a fault, its sound twin, and the oracle.

    `oracle(values, reference)` gives the logarithm of a p-value for either sample. `reference` is
    None, or the sound sample that the values are compared with. A fault is `comparable` if it can
    be seen without knowing the law, and `about_order` unless counting the values shows it.
    """

    fault: str
    model: Any
    sound: np.ndarray
    faulty: np.ndarray
    oracle: Callable
    comparable: bool = True
    about_order: bool = True

    @classmethod
    def from_uniforms(cls, fault, model, sound, faulty, oracle, **flags):
        """Turn both sets of uniforms into values of the model's law."""
        return cls(fault, model, model.values(sound), model.values(faulty), oracle, **flags)


def also(statistic, reference):
    """Compute a statistic of the reference sample too, if there is one."""
    return None if reference is None else statistic(reference)
