"""Random samplers and dropout with the same bits on every backend, and a validator for any."""

from typing import TYPE_CHECKING, Any

from workbench.backends.protocol import BackendUnavailableError
from workbench.generator import Generator
from workbench.interrupts import import_whole as _import_whole
from workbench.layers import Dropout
from workbench.samplers.gradient import categorical_grad
from workbench.samplers.mask import Mask
from workbench.samplers.shard import Shard

if TYPE_CHECKING:
    from workbench.validation.auditing.run import audit
    from workbench.validation.check import check
    from workbench.validation.findings import Finding
    from workbench.validation.power import draws_needed
    from workbench.validation.report import Report

__version__ = "0.1.0"
__all__ = [
    "BackendUnavailableError",
    "Dropout",
    "Finding",
    "Generator",
    "Mask",
    "Report",
    "Shard",
    "audit",
    "categorical_grad",
    "check",
    "draws_needed",
]

# The validator needs SciPy, which takes longer to import than all the rest.
_ON_FIRST_USE = {
    "audit": "workbench.validation.auditing.run",
    "check": "workbench.validation.check",
    "draws_needed": "workbench.validation.power",
    "Finding": "workbench.validation.findings",
    "Report": "workbench.validation.report",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(_import_whole(_ON_FIRST_USE[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
