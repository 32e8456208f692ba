"""Laws of whole rows: a file each, whose `read(law)` gives a `RowLaw`, or None for another's.

Those in `workbench.laws` are `RowLaw`s as they come, and need no line here.
"""

from typing import Any

from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.laws.structured.batch import read_batch
from workbench.validation.laws.structured.counts import read_hypergeometric, read_multinomial
from workbench.validation.laws.structured.dirichlet import read_dirichlet
from workbench.validation.laws.structured.elements import read_elements
from workbench.validation.laws.structured.normal_vectors import read_normal_vectors

_READERS = (
    read_elements,
    read_batch,
    read_normal_vectors,
    read_dirichlet,
    read_hypergeometric,
    read_multinomial,
)


def read_structure(law: Any) -> RowLaw | None:
    if isinstance(law, RowLaw):
        return law
    return next(filter(None, (read(law) for read in _READERS)), None)
