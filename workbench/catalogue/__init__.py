"""Each sampler's calls, listed once for `workbench doctor`, `validate` and `bench`.

An entry is a file in this folder, and needs no listing. It has three names:

- `GOLDEN` holds the hashes of its values, which every backend must give.
- `cases(n)` yields the cases that `validate` checks, each of about `n` values.
- `WORKS` holds what `bench` times, with each library's ways to do it.
"""

import importlib
import pkgutil

#: A case's place decides its seed, so these keep their order. Other entries follow by name.
_FIRST = [
    *("bits", "uniform", "normal", "bernoulli"),
    *("binomial", "multinomial", "categorical", "dropout"),
    *("tokens", "without_replacement"),
]
_FILES = sorted({file.name for file in pkgutil.iter_modules(__path__)} - {"entry", "work"})

ENTRIES = {name: importlib.import_module(f"{__name__}.{name}") for name in _FIRST + _FILES}
