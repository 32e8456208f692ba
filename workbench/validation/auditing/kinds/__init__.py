"""The kinds that `audit` knows by name: a file each, which sets `KIND`."""

import importlib

from workbench.validation.auditing.kind import Kind

_FILES = """
    uniform
    integers
    normal
    truncated_normal
    exponential
    gamma
    beta
    bernoulli
    binomial
    poisson
    categorical
    logits
    multinomial
    permutation
    without_replacement
    dropout
    tokens
    speculative
"""
_LISTED = [importlib.import_module(f"{__name__}.{file}").KIND for file in _FILES.split()]
KINDS: dict[str, Kind] = {kind.name: kind for kind in _LISTED}
