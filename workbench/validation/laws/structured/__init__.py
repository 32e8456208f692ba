"""Laws of whole rows, such as shuffles and multinomial counts. `base.py` says how they are judged.

A *reader* is a function that takes the user's `law` argument, and returns a `RowLaw` if it
recognises that argument and None if it does not. To add a law, write its reader and add it to
`_READERS`. The laws in `workbench.laws` are `RowLaw`s already, and need no reader.

Each of these files holds a law: `elements.py`, `batch.py`, `counts.py`, `normal_vectors.py`,
`student_vectors.py`, `dirichlet.py`, `directions.py`, `orthogonal.py`, `wishart.py`,
`permutation.py`, `without_replacement.py` and `bits.py`. The other files hold the transformations
and searches that those laws use, and `refusal.py` says what to do about SciPy's other laws of rows.
"""

from typing import Any

from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.laws.structured.batch import read_batch
from workbench.validation.laws.structured.counts import read_hypergeometric, read_multinomial
from workbench.validation.laws.structured.directions import read_directions
from workbench.validation.laws.structured.dirichlet import read_dirichlet
from workbench.validation.laws.structured.elements import read_elements
from workbench.validation.laws.structured.normal_vectors import read_normal_vectors
from workbench.validation.laws.structured.orthogonal import read_orthogonal
from workbench.validation.laws.structured.refusal import refuse_if_multivariate
from workbench.validation.laws.structured.student_vectors import read_student_vectors
from workbench.validation.laws.structured.wishart import read_wishart

_READERS = (
    read_elements,
    read_batch,
    read_normal_vectors,
    read_student_vectors,
    read_dirichlet,
    read_directions,
    read_orthogonal,
    read_wishart,
    read_hypergeometric,
    read_multinomial,
)


def read_structure(law: Any) -> RowLaw | None:
    """Return `law` as a law of rows, or None if no reader recognises it.

    One of SciPy's multivariate objects that no reader recognises is refused with a TypeError.
    """
    if isinstance(law, RowLaw):
        return law
    for read in _READERS:
        row_law = read(law)
        if row_law is not None:
            return row_law
    refuse_if_multivariate(law)
    return None
