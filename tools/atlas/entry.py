"""`Entry`: one call of a library's sampler, and what it is judged against.

Calls and laws are kept as Python source. The same text is then run by the validator, printed in a
witness and quoted in a finding, so the three cannot drift apart.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds import KINDS

#: The libraries in the order of the page, each under the name of its module.
LIBRARY_NAMES = {
    "numpy": "NumPy",
    "scipy": "SciPy",
    "torch": "PyTorch",
    "jax": "JAX",
    "random": "Python",
}
FULL_FLOATS = ("float32", "float64")
HALF_FLOATS = ("float16", "bfloat16")
#: The names that source may use, each with the line that brings it in.
_IMPORTS = {
    "itertools": "import itertools",
    "random": "import random",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "np": "import numpy as np",
    "torch": "import torch",
    "integrate": "from scipy import integrate",
    "stats": "from scipy import stats",
    "wb": "import workbench as wb",
}
_MODULES_OF_DTYPES = {"torch": "torch", "jax": "jnp"}


def imports_for(source: str) -> list[str]:
    """Return the import statements that this source needs."""
    return [line for name, line in _IMPORTS.items() if re.search(rf"(?<![\w.]){name}\.", source)]


def evaluate(expression: str) -> Any:
    """Evaluate source from one of our lists of calls, with the imports that it needs."""
    names: dict[str, Any] = {}
    exec("\n".join(imports_for(expression)), names)
    return eval(expression, names)


class Element(NamedTuple):
    """One number of a vector or matrix, whose own law is known. A witness can count its values."""

    #: Its index within one draw, as in "2, 0".
    index: str
    #: Source for its law.
    law: str
    #: What a sentence calls it.
    name: str


class Entry(NamedTuple):
    """A call with fixed parameters and its `law`, or a call whose parameters an audit chooses."""

    library: str
    dtype: str
    #: An expression in `rng`, `size` and `dtype`. In an audit it also uses the kind's arguments.
    call: str
    #: Source for the law that the values should follow.
    law: str = ""
    #: The name of one of the audit's kinds, or source for a `wb.Kind`.
    kind: str = ""
    #: If a draw is a vector or a matrix, the number in it by which a failure is to be confirmed.
    element: Element | None = None

    @property
    def rng_library(self) -> str:
        """The library whose generator the call takes."""
        return "numpy" if self.library == "scipy" else self.library

    @property
    def needs_jax_x64(self) -> bool:
        """Whether JAX must be told to allow float64, which it does not by default."""
        return self.library == "jax" and self.dtype == "float64"

    def with_dtype(self, source: str) -> str:
        """Put the library's own name for the dtype, as in `torch.float32`, in place of `dtype`."""
        module = _MODULES_OF_DTYPES.get(self.library, "np")
        return re.sub(r"\bdtype\b(?!=)", f"{module}.{self.dtype}", source)

    def built_law(self) -> Any:
        return evaluate(self.with_dtype(self.law))

    def built_kind(self) -> Kind:
        return KINDS.get(self.kind) or evaluate(self.with_dtype(self.kind))

    def argument_names(self) -> list[str]:
        """Return the names of the arguments that the validator passes after `rng`."""
        return self.built_kind().call.split(", ") if self.kind else ["size"]

    def function(self) -> Callable[..., Any]:
        """Return the call as the function that the validator is given."""
        arguments = ", ".join(self.argument_names())
        return evaluate(f"lambda rng, {arguments}: {self.with_dtype(self.call)}")
