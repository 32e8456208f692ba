"""The kinds that `audit` knows by name: a file each, which sets `KIND`."""

import importlib

from workbench.validation.auditing.kind import Kind

_FILES = """
    uniform
    normal
    bernoulli
    binomial
    categorical
    logits
    multinomial
    dropout
"""
_LISTED = [importlib.import_module(f"{__name__}.{file}").KIND for file in _FILES.split()]
KINDS: dict[str, Kind] = {kind.name: kind for kind in _LISTED}
