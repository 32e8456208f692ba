"""Laws of whole rows. Each is one file, and one entry in `READERS`."""

from typing import Any

from workbench.validation.laws.structured import multinomial
from workbench.validation.laws.structured.base import Structure

#: Each gives its structure for a `law` argument that it knows, and else None.
READERS = [
    multinomial.read,
]


def read_structure(law: Any) -> Structure | None:
    if isinstance(law, Structure):
        return law
    return next(filter(None, (read(law) for read in READERS)), None)
