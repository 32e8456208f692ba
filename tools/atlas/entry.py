"""`Entry`: one call of a library's sampler, and what it is judged against.

A call is kept as source in its library's language, and a law as Python source. The same text is
then run by the validator, printed in a witness and quoted in a finding, so the three cannot drift
apart.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds import KINDS

from .libraries import LIBRARIES

FULL_FLOATS = ("float32", "float64")
HALF_FLOATS = ("float16", "bfloat16")
#: The names that source may use, each with the line that brings it in.
_IMPORTS = {
    "itertools": "import itertools",
    "random": "import random",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "keras": "import keras",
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


class Tally(NamedTuple):
    """A witness for a fault that lies between draws, where no band of values can show it.

    It counts how many of its trials have some outcome, such as two masks that agree at a place.
    """

    #: Lines in the library's language that set `count`.
    source: str
    trials: int
    #: The chance of that outcome in each trial, if the library is sound.
    due: float
    #: A sentence with no full stop, in which {count} and {trials} are filled in.
    claim: str
    #: What the page says in its place if the count is right.
    all_clear: str


class Convention(NamedTuple):
    """An audit's case that fails only because of a limit that the library itself states."""

    case: str
    #: What the library does, in words that can follow the sampler's name.
    behaviour: str


class Entry(NamedTuple):
    """A call with fixed parameters and its `law`, or a call whose parameters an audit chooses."""

    library: str
    dtype: str
    #: An expression in `rng`, `size` and `dtype`. In an audit it also uses the kind's arguments.
    #: `languages/` says what it gives in C++ and in JavaScript.
    call: str
    #: Source for the law that the values should follow.
    law: str = ""
    #: The name of one of the audit's kinds, or source for a `wb.Kind`.
    kind: str = ""
    #: If a draw is a vector or a matrix, the number in it by which a failure is to be confirmed.
    element: Element | None = None
    #: This takes the place of a law or a kind.
    tally: Tally | None = None
    conventions: tuple[Convention, ...] = ()
    #: For a dropout that shares its mask, the audit's option of this name.
    noise_shape: tuple[int | None, ...] | None = None

    @property
    def array_library(self) -> str:
        """The library whose arrays an audit passes."""
        if LIBRARIES[self.library].language != "python":
            return "numpy"
        return LIBRARIES[self.library].backend or self.library

    @property
    def rng_library(self) -> str:
        """The library whose generator a call in Python takes, or from which it gets its seed."""
        if backend := LIBRARIES[self.library].backend:
            # Checkpointing restores PyTorch's generator, and so gives a layer the same seed again.
            return "torch" if backend == "torch" else "numpy"
        return "numpy" if self.library == "scipy" else self.library

    @property
    def needs_jax_x64(self) -> bool:
        """Whether JAX must be told to allow float64, which it does not by default."""
        return self.library == "jax" and self.dtype == "float64"

    def with_dtype(self, source: str) -> str:
        """Put the library's own name for the dtype, as in `torch.float32`, in place of `dtype`."""
        module = _MODULES_OF_DTYPES.get(self.array_library, "np")
        return re.sub(r"\bdtype\b(?!=)", f"{module}.{self.dtype}", source)

    def built_law(self) -> Any:
        return evaluate(self.with_dtype(self.law))

    def built_kind(self) -> Kind:
        return KINDS.get(self.kind) or evaluate(self.with_dtype(self.kind))

    def argument_names(self) -> list[str]:
        """Return the names of the arguments that the validator passes after `rng`."""
        return self.built_kind().call.split(", ") if self.kind else ["size"]

    def function(self) -> Callable[..., Any]:
        """Return a call in Python as a function of `rng` and the other arguments."""
        arguments = ", ".join(self.argument_names())
        if "training=training" in self.call:
            arguments += ", training=True"
        return evaluate(f"lambda rng, {arguments}: {self.with_dtype(self.call)}")
