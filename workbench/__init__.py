"""Random samplers and dropout with the same bits on every backend, and a validator for any sampler.

To draw values, start from `Generator`. To judge values against a law, call `check`; to judge one
sample against another, `compare`; and to have a sampler's inputs chosen for you, `audit`. For a
training run there are `independent`, `audit_model` and `audit_loader`. A sampler in another
language is a `Program`.
docs/development.md gives an order in which to read the code.
"""

# ruff: noqa: E402
from workbench.plumbing import stop_button as _stop_button

_stop_button.guard_this_cell()  # In a notebook, Stop must not leave NumPy half loaded.

import random as _random
import sys as _sys
from typing import TYPE_CHECKING, Any

from workbench.backends import to_host
from workbench.backends.protocol import BackendUnavailableError
from workbench.generator import Generator
from workbench.layers import Dropout
from workbench.plumbing.interrupts import import_whole as _import_whole
from workbench.samplers.gradient import categorical_grad
from workbench.samplers.mask import Mask
from workbench.samplers.shard import Shard
from workbench.tokens import sample_tokens, token_probs

if TYPE_CHECKING:
    from workbench import laws
    from workbench.validation.audit import audit
    from workbench.validation.audit_loader import audit_loader
    from workbench.validation.audit_model import audit_model
    from workbench.validation.auditing.kind import Kind
    from workbench.validation.check import check
    from workbench.validation.compare import compare
    from workbench.validation.forcing import forced
    from workbench.validation.independent import independent
    from workbench.validation.judging.notes import draws_needed
    from workbench.validation.programs.program import Program
    from workbench.validation.reports.findings import Finding
    from workbench.validation.reports.report import Report
    from workbench.validation.sweep import sweep

__version__ = "0.1.0"
_stop_button.end_guard()  # A library leaves its user's signals as it found them.

__all__ = [
    "BackendUnavailableError",
    "Dropout",
    "Finding",
    "Generator",
    "Kind",
    "Mask",
    "Program",
    "Report",
    "Shard",
    "audit",
    "audit_loader",
    "audit_model",
    "categorical_grad",
    "check",
    "compare",
    "draws_needed",
    "forced",
    "independent",
    "laws",
    "sample_tokens",
    "sweep",
    "to_host",
    "token_probs",
]

# The validator needs SciPy, which takes longer to import than all the rest. So each of its names is
# imported on first use, from the module that is given here.
_ON_FIRST_USE = {
    "audit": "workbench.validation.audit",
    "audit_loader": "workbench.validation.audit_loader",
    "audit_model": "workbench.validation.audit_model",
    "check": "workbench.validation.check",
    "compare": "workbench.validation.compare",
    "draws_needed": "workbench.validation.judging.notes",
    "forced": "workbench.validation.forcing",
    "independent": "workbench.validation.independent",
    "sweep": "workbench.validation.sweep",
    "Finding": "workbench.validation.reports.findings",
    "Kind": "workbench.validation.auditing.kind",
    "Program": "workbench.validation.programs.program",
    "Report": "workbench.validation.reports.report",
}


def _imported(module: str) -> Any:
    """Import a module in the middle of a user's program, which may have seeded `random` by now."""
    if module in _sys.modules:
        return _import_whole(module)
    state = _random.getstate()
    try:
        return _import_whole(module)
    finally:
        _random.setstate(state)  # Some libraries draw from it as they are imported.


def __getattr__(name: str) -> Any:
    if name in ("laws", "torch"):
        return _imported(f"workbench.{name}")
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(_imported(_ON_FIRST_USE[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
