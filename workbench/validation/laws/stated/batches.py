"""A stated law for each element of an array, judged as SciPy's array parameters are."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.stated.laws import SingleLaw, Tabulated, rounding_reach
from workbench.validation.laws.stated.quadrature import SLIVER_FLOATS
from workbench.validation.laws.stated.table import Table
from workbench.validation.laws.structured.elements import ElementLaws
from workbench.validation.values.grids import Grid
from workbench.validation.values.sample import Floats


class StatedElements(Tabulated, ElementLaws):
    """Independent elements in `shape`, whose laws are those of the table in turn."""

    float64_margin = SLIVER_FLOATS

    def __init__(self, table: Table, name: str, shape: tuple[int, ...]) -> None:
        Tabulated.__init__(self, table, name, shape)
        ElementLaws.__init__(self, self.frozen, name, {}, is_discrete=self.is_discrete)

    def _columns(self, values: NDArray[Any]) -> Floats:
        return self.arranged(values).astype(np.float64).reshape(-1, self.frozen.table.error.size)

    def _with_table(self, table: Table) -> Self:
        return type(self)(table, self.name, self.shape)

    def cdf(self, x: Floats, offset: Floats) -> Floats:
        return self.tails(x, offset)[0]

    def tails(self, x: Floats, offset: Floats) -> tuple[Floats, Floats]:
        below, above = self.frozen.tails(x, offset)
        return below, above

    def has_mass_near(self, x: Floats, grid: Grid) -> NDArray[np.bool_]:
        return np.asarray(self.frozen.has_mass_near(x, rounding_reach(x, grid)))

    @property
    def can_be_taken_apart(self) -> bool:
        return True

    def law_of_element(self, index: int) -> SingleLaw:
        return SingleLaw(self.frozen.table.of_one(index), self.name)
