"""Each sampler's calls, listed once for `workbench doctor`, `validate` and `bench`.

A sampler's *entry* has three parts:

- `GOLDEN` holds some calls with the hashes of their values, which every backend must give.
- `cases(n)` yields the cases that `validate` checks, each of about `n` values.
- `WORKS` holds what `bench` times, with each library's ways to do it.

A new entry is a file in this folder that defines those three names, as `dropout.py` does. It needs
no listing. `continuous.py`, `counts.py` and `categorical.py` each hold a family of entries.
"""

import importlib
import pkgutil

from workbench.catalogue import categorical, continuous, counts
from workbench.catalogue.entry import CatalogueEntry


def _entry_in_file(name: str) -> CatalogueEntry:
    module = importlib.import_module(f"{__name__}.{name}")
    return CatalogueEntry(module.GOLDEN, module.cases, module.WORKS)


#: A case's place among all the cases decides its seed in `validate`, so this order is fixed.
ENTRIES = {
    "bits": counts.BITS,
    "uniform": continuous.UNIFORM,
    "normal": continuous.NORMAL,
    "bernoulli": counts.BERNOULLI,
    "binomial": counts.BINOMIAL,
    "multinomial": counts.MULTINOMIAL,
    "categorical": categorical.CATEGORICAL,
    "dropout": _entry_in_file("dropout"),
    "tokens": _entry_in_file("tokens"),
    "without_replacement": categorical.WITHOUT_REPLACEMENT,
    "bfloat16": continuous.BFLOAT16,
    "integers": counts.INTEGERS,
    "truncated_normal": continuous.TRUNCATED_NORMAL,
}

# Any other file is a new entry. New entries come last, by name, so the seeds above do not change.
_KNOWN_FILES = {"entry", "work", "continuous", "counts", "categorical", "dropout", "tokens"}
_NEW_FILES = {file.name for file in pkgutil.iter_modules(__path__)} - _KNOWN_FILES
ENTRIES |= {name: _entry_in_file(name) for name in sorted(_NEW_FILES)}
