"""Laws of whole rows: a file each, whose `read(law)` gives a `Structure`, or None for another's."""

import importlib
from typing import Any

from workbench.validation.laws.structured.base import Structure

_FILES = """
    multinomial
"""
_READERS = [importlib.import_module(f"{__name__}.{file}").read for file in _FILES.split()]


def read_structure(law: Any) -> Structure | None:
    if isinstance(law, Structure):
        return law
    return next(filter(None, (read(law) for read in _READERS)), None)
