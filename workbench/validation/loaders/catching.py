"""Catching the generators that a piece of code makes, uses and drops.

The problem. In `default_rng(index).normal()`, nothing holds the generator afterwards, so it can be
seen only while the code runs.

The idea. Python calls a profile function at every call, and ours catches each kind of generator
where it shows itself:

- A `random.Random`, a `torch.Generator` or one of ours is the `self` of a method that is called.
- A `torch.Generator` is also an argument of PyTorch's functions, which a `TorchFunctionMode` sees.
- NumPy's methods are compiled and do not show. But each new bit generator asks whether its seed is
  an `ISeedSequence`, and that runs Python code. We then find it in the garbage collector's list of
  new objects.

Any other call costs only a few comparisons, so code of any length is watched to its end.

We can also give a new generator another seed before it is drawn from, to learn what it decides.
That does not work for every kind, so the caller must check that the generator's state has changed.
"""

import cProfile
import gc
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from workbench.validation.pipelines.generators import is_generator

#: Code that borrows a global generator gives it back in a function with one of these names.
_GIVING_BACK = ("__exit__", "set_state", "setstate")
#: These are the two methods through which a `random.Random` makes all of its values.
_DRAWING = ("random", "getrandbits")


def _new_bit_generators() -> list[Any]:
    """Return NumPy's bit generators among the objects that were made since the last call."""
    # The collector's list may hold a tuple that is still being built, which breaks if anything else
    # refers to it when it grows. So that list must be gone by the time that we return.
    new = [each for each in gc.get_objects(0) if issubclass(type(each), np.random.BitGenerator)]
    gc.collect(0)  # This empties the list of new objects.
    return new


def _passing_generators_to(see: Callable[[Any], None]) -> Any:
    """Return a context in which `see` gets each generator that a PyTorch function is given."""
    from torch.overrides import TorchFunctionMode

    class Mode(TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            if is_generator(kwargs.get("generator")):
                see(kwargs["generator"])
            return function(*args, **kwargs)

    return Mode()


class Catch:
    """The generators that show themselves while `active`, other than those already known.

    They are numbered from 1 as they appear, and `seeds` gives some of them other seeds by number.
    `giving_back` is called before each function that may give a borrowed global generator back.
    """

    def __init__(
        self, known: Iterable[Any], giving_back: Callable[[], None], seeds: Mapping[int, int]
    ) -> None:
        self.made: list[Any] = []
        self._numbers = dict.fromkeys(map(id, known), 0)
        self._giving_back = giving_back
        self._seeds = dict(seeds)
        self._kinds = (random.Random, sys.modules["torch"].Generator)
        self._our_globals = getattr(sys.modules.get("workbench.generator"), "__dict__", None)

    def _add(self, generator: Any) -> None:
        if id(generator) not in self._numbers:
            self.made.append(generator)
            self._numbers[id(generator)] = len(self.made)

    def _before_a_draw(self, generator: Any) -> None:
        self._add(generator)
        if (seed := self._seeds.pop(self._numbers[id(generator)], None)) is not None:
            is_pythons = isinstance(generator, random.Random)
            (generator.seed if is_pythons else generator.manual_seed)(seed)

    def _replace_seed_words(self, frame: FrameType, words: Any) -> None:
        """Overwrite what a `SeedSequence` is returning to the bit generator that was just made."""
        arguments = frame.f_locals.get("args")
        first = arguments[0] if isinstance(arguments, tuple) and arguments else None
        if type(first) is np.random.SeedSequence and len(self.made) in self._seeds:
            seed = self._seeds.pop(len(self.made))
            words[:] = np.random.SeedSequence(seed).generate_state(len(words), words.dtype)

    def _profile(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "c_call":
            name, owner = argument.__name__, argument.__self__
            if issubclass(type(owner), self._kinds):
                (self._before_a_draw if name in _DRAWING else self._add)(owner)
        elif event == "call":
            name = frame.f_code.co_name
            if name == "__instancecheck__" and frame.f_locals.get("cls") is ISeedSequence:
                for bits in _new_bit_generators():
                    self._add(bits)
            elif frame.f_globals is self._our_globals and is_generator(frame.f_locals.get("self")):
                self._add(frame.f_locals["self"])
        else:
            if self._seeds and type(argument) is np.ndarray:
                self._replace_seed_words(frame, argument)
            return
        if name in _GIVING_BACK:
            self._giving_back()

    @contextmanager
    def active(self) -> Iterator[None]:
        """Catch generators inside the `with` block, and then put any earlier profiler back."""
        earlier: object = sys.getprofile()
        was_collecting = gc.isenabled()
        with _passing_generators_to(self._before_a_draw):
            gc.disable()  # Any collection but ours would empty the list of new objects.
            gc.collect(0)
            sys.setprofile(self._profile)
            try:
                yield
            finally:
                sys.setprofile(earlier if callable(earlier) else None)
                if isinstance(earlier, cProfile.Profile):  # It cannot be put back like a function.
                    earlier.enable()
                if was_collecting:
                    gc.enable()
