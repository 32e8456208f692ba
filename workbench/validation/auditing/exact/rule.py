"""Which values a law rules out, and how."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery.support import AT_UPPER_BOUND, IMPOSSIBLE, NOT_FINITE
from workbench.validation.laws.base import Law
from workbench.validation.laws.reading import read_laws
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.values.grids import Recording
from workbench.validation.values.wording import listing, number

#: By the numbers that `Rule.breaches` gives.
CODES = ("", AT_UPPER_BOUND, IMPOSSIBLE, NOT_FINITE)


class Rule:
    """A value is impossible only if it is so under each law that sound samplers follow."""

    def __init__(self, law: Any, recording: Recording, dtype: np.dtype[Any]) -> None:
        recording = replace(recording, dtype=dtype)
        self._rows = law.structures(recording, 1) if isinstance(law, RowLaw) else ()
        #: Empty for a law of rows.
        self.laws: list[Law] = [] if self._rows else read_laws(law, recording)
        self.description = (self.laws or self._rows)[0].description

    @np.errstate(all="ignore")
    def breaches(self, values: NDArray[Any]) -> NDArray[np.int8]:
        """For each draw, the place of its code in CODES."""
        flat = values.reshape(len(values), -1)
        finite, each = np.isfinite(flat).all(axis=1), []
        for rows in self._rows:
            each.append(np.where(rows.possible(rows.read(flat[finite])), 0, 2))
        for law in self.laws:
            x = law.read(values[finite])
            each.append(
                np.where(law.possible(x), law.open_end is not None and x >= law.open_end, 2)
            )
        found = np.full(len(values), 3, np.int8)
        found[finite] = np.min(each, axis=0)
        return found

    def name(self, value: Any) -> str:
        if self._rows:
            return f"[{listing(map(number, value.ravel().tolist()))}]"
        return number(value.item() if value.dtype.kind in "iu" else float(value))
