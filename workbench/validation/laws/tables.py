"""Laws given by a table of values and probabilities."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.base import Law
from workbench.validation.laws.lattice import LatticeLaw
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing


class TableLaw(Law):
    """Ascending values, each with its probability."""

    def __init__(self, values: Floats, probs: Floats, description: str) -> None:
        self.description = description
        self.values, self.probs = values[probs > 0], probs[probs > 0] / probs.sum()
        probs = self.probs
        self._heads = np.minimum(np.append(0, np.cumsum(probs)), 1)
        self._tails = np.minimum(np.append(np.cumsum(probs[::-1])[::-1], 0), 1)

    def below(self, x: Floats) -> Floats:
        return np.asarray(self._heads[np.searchsorted(self.values, x, "left")])

    def at_most(self, x: Floats) -> Floats:
        return np.asarray(self._heads[np.searchsorted(self.values, x, "right")])

    def above(self, x: Floats) -> Floats:
        return np.asarray(self._tails[np.searchsorted(self.values, x, "right")])

    def at_least(self, x: Floats) -> Floats:
        return np.asarray(self._tails[np.searchsorted(self.values, x, "left")])

    def lower_quantile(self, mass: Floats) -> Floats:
        return self.values.take(np.searchsorted(self._heads[1:], mass), mode="clip")

    def upper_quantile(self, mass: Floats) -> Floats:
        return self.values.take(np.searchsorted(-self._tails[1:], -mass), mode="clip")

    def possible(self, x: Floats) -> NDArray[np.bool_]:
        return np.asarray(self.values.take(np.searchsorted(self.values, x), mode="clip") == x)

    def cell_edges(self, n: int) -> Floats:
        return self.values[:-1]


class ClassLaw(TableLaw):
    """The classes 0 to K - 1."""

    def __init__(self, probs: Floats) -> None:
        self._classes = probs.size
        listed = listing(f"{p:.4g}" for p in probs)
        description = f"classes 0 to {probs.size - 1} with probabilities {listed}"
        super().__init__(np.arange(probs.size, dtype=np.float64), probs, description)

    def hint(self, n: int, lowest: float, highest: float) -> str:
        if n == self._classes < highest:
            return "If these are counts, call check(range(len(law)), law, counts=source)."
        if self.values[0] or not 1 <= lowest < highest == self._classes:
            return ""
        return (
            f"The law's classes are 0 to {self._classes - 1}, and the data seems to count from 1. "
            "If so, call check(np.asarray(source) - 1, law), or name the outcomes: "
            "check(source, dict(enumerate(law, start=1)))."
        )


class LabelLaw(TableLaw):
    """Labelled outcomes, coded by their place in the mapping. Unknown labels get later codes."""

    def __init__(self, labels: list[Any], probs: Floats) -> None:
        self._codes = {label: code for code, label in enumerate(labels)}
        listed = listing(f"{reprlib.repr(k)}: {p:.4g}" for k, p in zip(labels, probs, strict=True))
        description = f"{len(labels):,} labels, {listed}"
        super().__init__(np.arange(probs.size, dtype=np.float64), probs, description)

    def encode(self, labels: Any) -> Floats:
        array, codes = np.asarray(labels, dtype=object), self._codes
        coded = [codes.setdefault(label, len(codes)) for label in array.ravel().tolist()]
        return np.reshape(coded, array.shape).astype(np.float64)

    def name(self, x: float) -> str:
        return reprlib.repr(list(self._codes)[int(x)])


class TabulatedLaw(TableLaw):
    """A discrete SciPy law whose CDF is a sum of its pmf, which a heavy tail would make endless.

    The far tail counts as one value.
    """

    def __init__(self, centred: Any, loc: float, name: str) -> None:
        self._exact = LatticeLaw(centred, loc, name, None)
        low, high = centred.support()
        steps = low + np.arange(min(high - low + 1, 2**20))
        probs = centred.pmf(steps)
        if steps[-1] < high:
            probs[-1] += max(1 - probs.sum(), 0)
        super().__init__(steps + loc, probs, self._exact.description)

    def possible(self, x: Floats) -> NDArray[np.bool_]:
        return self._exact.possible(x)

    def recorded(self, x: Floats) -> Floats:
        return np.clip(x, self.values[0], self.values[-1])
