"""Turn a call into a sampler for the validator, and into witnesses. Each language has a module.

A *witness* is a program of a few lines that shows a fault with the library alone. Each module has
the same names.

* `sampler(entry)` gives the function or the `wb.Program` that the validator judges.
* `filled_in(entry, arguments)` writes the call with the values that an audit has chosen, or gives
  None if they cannot be written.
* `drawing(entry, call)` is a context manager. It yields `draws(seed, size)`, which gives the very
  draws that a witness would make from that seed. Witnesses number their seeds from `FIRST_SEED`.
* `counting`, `showing_one_draw` and `showing_distinct_values` write the lines of a witness.
  The first only sets `count`, which the line `PRINT_COUNT` prints.
* `run(entry, lines)` makes those lines a whole program and runs it. It returns the witness, and
  the values on the last line that was printed.
* `FENCE` names the language in Markdown, and `COMMENT` starts a comment.

`foreign.py` holds what C++ and JavaScript share.
"""

import importlib
from types import ModuleType

from ..libraries import LIBRARIES


def language_of(library: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{LIBRARIES[library].language}")
