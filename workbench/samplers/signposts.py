"""Errors that show the way, for the names that NumPy's generators have and ours lacks.

The usual tool would be `__getattr__`. But in CPython 3.11, a class that defines it loses the quick
lookup of *all* its attributes, and a small call of ours makes seven of those in a microsecond. So
each of NumPy's names is instead a *signpost*: a class attribute that raises AttributeError when it
is read. Other attributes cost what they did, and `hasattr` still says no.

The signposts stand in the generator's last base class, so a real method of the same name hides its
signpost. They are put there as the program runs, so a type checker never sees them, and still
flags the name. `dir` is told to leave them out, which keeps them from tab completion and `help`.
"""

import abc
import inspect
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

#: What to write for those of NumPy's names that we have under another spelling.
_OUR_SPELLINGS = {
    "rand": "rng.random(size), with the shape as one tuple",
    "randn": "rng.standard_normal(size), with the shape as one tuple",
    "randint": "rng.integers(low, high, size), which leaves out high",
    "random_integers": "rng.integers(low, high, size, endpoint=True)",
    "random_sample": "rng.random(size)",
    "ranf": "rng.random(size)",
    "sample": "rng.random(size), or rng.choice(a, size, replace=False) for distinct items",
    "tomaxint": "rng.integers(2**63, size=size)",
    "get_state": "rng.state",
    "set_state": "rng = Generator.from_state(state)",
}


def _advice(name: str) -> str:
    """Say what to write in place of one of NumPy's names."""
    if name in _OUR_SPELLINGS:
        return (
            f"write {_OUR_SPELLINGS[name]}. For a real numpy.random.Generator, call rng.as_numpy()"
        )
    if hasattr(np.random.Generator, name):
        return f"NumPy's has it, so write rng.as_numpy().{name}"
    return f"it is NumPy's, so write np.random.RandomState(rng.as_numpy().bit_generator).{name}"


class _Signpost:
    """A class attribute that cannot be read. Its error says what to write instead."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> NoReturn:
        message = f"workbench's Generator has no attribute {self._name!r}; {_advice(self._name)}"
        # Given the name, Python adds no guess of its own, such as `random` for `randn`.
        raise AttributeError(message, name=self._name)


def _without_signposts(holder: Any, names: Iterable[str]) -> list[str]:
    """Keep those of an object's or a class's names that are real attributes."""
    return [
        name for name in names if type(inspect.getattr_static(holder, name, None)) is not _Signpost
    ]


class _SignpostedClass(abc.ABCMeta):
    """Keeps signposts out of a class's `dir`. It is an ABCMeta, so a subclass may be an ABC."""

    def __dir__(cls) -> list[str]:
        return _without_signposts(cls, super().__dir__())


class Signposts(metaclass=_SignpostedClass):
    """The base of `Generator` that holds a signpost for each of NumPy's names."""

    def __dir__(self) -> list[str]:
        return _without_signposts(self, super().__dir__())

    def __str__(self) -> str:
        # SciPy and `default_rng` refuse our generator by its type, so no signpost is read. But
        # their errors quote this text, which lets us name `as_numpy` there.
        return f"{self!r} (for a numpy.random.Generator, call its as_numpy())"


for _name in {*dir(np.random.Generator), *dir(np.random.RandomState), *_OUR_SPELLINGS}:
    if not _name.startswith("_"):
        setattr(Signposts, _name, _Signpost(_name))
