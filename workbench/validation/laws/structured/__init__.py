"""Laws of whole rows: a file each, whose `read(law)` gives a `RowLaw`, or None for another's.

Those in `workbench.laws` are `RowLaw`s as they come, and need no line here.
"""

import importlib
from typing import Any

from workbench.validation.laws.structured.base import RowLaw

_FILES = """
    elements
    batch
    normal_vectors
    dirichlet
    hypergeometric
    multinomial
"""
_READERS = [importlib.import_module(f"{__name__}.{file}").read for file in _FILES.split()]


def read_structure(law: Any) -> RowLaw | None:
    if isinstance(law, RowLaw):
        return law
    return next(filter(None, (read(law) for read in _READERS)), None)
