"""Seeing which generators a piece of the user's code draws from, and which states they reach.

The problem. An item shows little of the random numbers behind it: a flip shows one bit, and a flip
of a blank image shows none. The state of the generator shows everything.

The idea. A `Watch` knows the global generators and those that the user's objects hold. After each
item it notes the state of every one that has moved. Two workers that reach the same states are
drawing the same numbers.

A generator may also be made for one item and then dropped, as in `default_rng(index).normal()`.
Nothing holds it, so `Watch.drawn_during` has to catch it while the code runs. Python calls a
profile function at every call, and ours catches each kind of generator where it shows itself:

- a `random.Random`, a `torch.Generator` or one of ours is the `self` of a method that is called;
- NumPy's methods are compiled and do not show. But each new bit generator asks whether its seed is
  an `ISeedSequence`, which runs Python code. We then find it in the garbage collector's list of
  new objects.

A `torch.Generator` that is never seeded is caught when it is passed to a PyTorch function.
Any other call costs only a comparison or two, so code of any length is watched to its end.
"""

import copy
import cProfile
import gc
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from types import FrameType
from typing import Any, TypeVar

import numpy as np
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import NDArray

from workbench.validation.loaders.items import digest_of
from workbench.validation.pipelines.state import (
    generator_state,
    global_generators,
    held_generators,
    is_generator,
)

Result = TypeVar("Result")
Words = NDArray[np.uint64]

#: Two streams are seen to overlap if one starts within this many words of the other.
LOOKAHEAD = 2048
#: This many words in a row identify a place in a stream.
HEAD = 4
#: Every watched generator is read after every item, so only the nearest ones are watched.
MOST_HELD = 64
#: Code that borrows a global generator gives it back in a function with one of these names.
_GIVING_BACK = ("__exit__", "set_state", "setstate")
#: A Mersenne Twister that has just been seeded is at this position in its table.
_TWISTER_START = 624


# Drawing from, copying and seeding a generator of any library.


def _library_of(generator: Any) -> str:
    if isinstance(generator, random.Random):
        return "Python"
    if isinstance(generator, np.random.Generator | np.random.RandomState):
        return "NumPy"
    return "PyTorch" if hasattr(generator, "manual_seed") else "workbench"


def _draw_words(generator: Any, count: int) -> Words:
    """Draw raw random words, which are the smallest steps that a generator takes."""
    if isinstance(generator, np.random.Generator):
        return np.asarray(generator.bit_generator.random_raw(count), np.uint64)
    if isinstance(generator, np.random.RandomState):
        return generator.randint(2**32, size=count, dtype=np.uint64)
    if isinstance(generator, random.Random):
        return np.array([generator.getrandbits(32) for _ in range(count)], np.uint64)
    if _library_of(generator) == "PyTorch":
        torch = sys.modules["torch"]
        words = torch.empty(count, dtype=torch.int32, device="cpu").random_(generator=generator)
        return np.asarray(words.numpy(), np.uint64)
    # Our generator steps by whole calls, so a call's seed and number can stand for its words.
    state = generator.__getstate__()
    generator.__setstate__(state | {"calls": state["calls"] + count})
    first = (digest_of(str(state["seed"]).encode()) + state["calls"]) % 2**63
    return np.arange(count, dtype=np.uint64) + np.uint64(first)


def _copy(generator: Any) -> Any:
    """Copy a generator. A `Random` holds only a tuple, which would be slow to copy deeply."""
    return (
        copy.copy(generator) if isinstance(generator, random.Random) else copy.deepcopy(generator)
    )


def _upcoming(generator: Any, count: int) -> Words:
    """Return the generator's next words, and leave it where it is."""
    return _draw_words(_copy(generator), count)


def reseed(generator: Any, seed: int) -> None:
    """Give a generator a state that depends on nothing but its kind and this 32-bit seed."""
    if isinstance(generator, np.random.Generator):
        bits: Any = generator.bit_generator
        bits.state = type(bits)(seed).state
    elif isinstance(generator, random.Random | np.random.RandomState):
        generator.seed(seed)
    elif _library_of(generator) == "PyTorch":
        generator.manual_seed(seed)
    else:
        generator.__setstate__(generator.__getstate__() | {"seed": seed, "calls": 0})


def has_drawn(generator: Any) -> bool:
    """Whether a generator has moved since it was seeded."""
    if isinstance(generator, random.Random):
        return bool(generator.getstate()[1][-1] != _TWISTER_START)
    if isinstance(generator, np.random.RandomState):
        state: Any = generator.get_state(legacy=False)
        return bool(state["state"].get("pos") != _TWISTER_START)
    if isinstance(generator, np.random.Generator):
        bits: Any = generator.bit_generator
        if bits.seed_seq is None:  # It belongs to a RandomState, or was given its key directly.
            return bool(bits.state["state"].get("pos") != _TWISTER_START)
        unused = np.random.Generator(type(bits)(bits.seed_seq))
    elif _library_of(generator) == "PyTorch":
        unused = type(generator)().manual_seed(generator.initial_seed())
    else:
        return bool(generator.state["calls"])
    return generator_state(unused) != generator_state(generator)


def _state(generator: Any) -> int:
    return digest_of(generator_state(generator))


def _is_on_cpu(generator: Any) -> bool:
    """Whether a generator is on the CPU. The others are left alone, as a forked worker must."""
    return _library_of(generator) != "PyTorch" or generator.device.type == "cpu"


def cpu_globals() -> dict[str, Any]:
    """Return the global generators of `random`, NumPy and PyTorch's CPU, by name."""
    return {name: each for name, each in global_generators().items() if _is_on_cpu(each)}


def place_in(words: Words, head: Words) -> int | None:
    """Return where these first few words of a stream occur in another's, if they do.

    >>> place_in(np.arange(9), np.array([3, 4, 5, 6]))
    3
    """
    starts = np.flatnonzero(words == head[0])
    return next(
        (int(at) for at in starts if np.array_equal(words[at : at + len(head)], head)), None
    )


def _new_bit_generators() -> list[Any]:
    """Return NumPy's bit generators among the objects that were made since the last call."""
    # The collector's list may hold a tuple that is still being built, which breaks if anything else
    # refers to it when it grows. So that list must be gone by the time that we return.
    new = [each for each in gc.get_objects(0) if issubclass(type(each), np.random.BitGenerator)]
    gc.collect(0)  # This empties the list of new objects.
    return new


def _catching_torch_generators(made: dict[int, Any]) -> Any:
    """Return a context that puts each generator that a PyTorch function is given into `made`."""
    from torch.overrides import TorchFunctionMode

    class Catcher(TorchFunctionMode):
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            if is_generator(generator := kwargs.get("generator")):
                made[id(generator)] = generator
            return function(*args, **kwargs)

    return Catcher()


@contextmanager
def _catching_generators(made: dict[int, Any], giving_back: Callable[[], None]) -> Iterator[None]:
    """Put the generators that show themselves into `made`, by id.

    `giving_back` is called before each function that may give a borrowed global generator back.
    """
    earlier: object = sys.getprofile()
    was_collecting = gc.isenabled()
    compiled_kinds = (random.Random, sys.modules["torch"].Generator)
    our_globals = getattr(sys.modules.get("workbench.generator"), "__dict__", None)

    def profile(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            name, owner = function.__name__, function.__self__
            if issubclass(type(owner), compiled_kinds):
                made[id(owner)] = owner
        elif event == "call":
            name = frame.f_code.co_name
            if name == "__instancecheck__" and frame.f_locals.get("cls") is ISeedSequence:
                made.update({id(bits): bits for bits in _new_bit_generators()})
            elif frame.f_globals is our_globals and is_generator(frame.f_locals.get("self")):
                made[id(frame.f_locals["self"])] = frame.f_locals["self"]
        else:
            return
        if name in _GIVING_BACK:
            giving_back()

    gc.disable()  # A collection that we did not ask for would empty the list of new objects.
    gc.collect(0)
    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(earlier if callable(earlier) else None)
        if isinstance(earlier, cProfile.Profile):  # It cannot be put back like a function.
            earlier.enable()
        if was_collecting:
            gc.enable()


@dataclass
class Trace:
    """The states that one generator went through, in one worker and one epoch."""

    #: For each item at which it moved, the item's number and a digest of the state after it.
    steps: list[tuple[int, int]] = field(default_factory=list)
    #: The first raw random words that it gave, and the next `HEAD` - 1, so that a stream which
    #: starts at the last of them can be recognised. It is None if the generator was seeded anew.
    words: Words | None = None


class Watch:
    """The generators that some objects can draw from, by name, and what each has done."""

    def __init__(self, *objects: Any) -> None:
        self.generators: dict[str, Any] = {}
        self._objects = objects
        self._states: dict[str, int] = {}
        self._first_words: dict[str, Words] = {}
        self._traces: dict[str, Trace] = {}
        self._items = 0
        self.add(cpu_globals())
        self.look_for_more()

    def add(self, generators: dict[str, Any]) -> None:
        """Watch these generators too, from their present states."""
        known = set(map(id, self.generators.values()))
        for name, generator in generators.items():
            if id(generator) not in known and _is_on_cpu(generator):
                self.generators[name] = generator
                self._states[name] = _state(generator)
                self._first_words[name] = _upcoming(generator, LOOKAHEAD)
                self._traces.pop(name, None)

    def look_for_more(self) -> None:
        """Watch what the objects hold now, since a dataset may make a generator on first use."""
        self.add(dict(islice(held_generators(*self._objects).items(), MOST_HELD)))

    def moved(self) -> dict[str, int]:
        """Return the state of each generator that has moved since this was last called."""
        now = {name: _state(generator) for name, generator in self.generators.items()}
        moved = {name: state for name, state in now.items() if state != self._states[name]}
        self._states = now
        return moved

    def step(self) -> None:
        """Note that one more item has been made."""
        for name, state in self.moved().items():
            if name not in self._traces:
                has_run_on = self._words_taken(name) is not None
                self._traces[name] = Trace(words=self._first_words[name] if has_run_on else None)
            self._traces[name].steps.append((self._items, state))
        self._items += 1

    def _words_taken(self, name: str) -> int | None:
        return place_in(self._first_words[name], _upcoming(self.generators[name], HEAD))

    def traces(self) -> dict[str, Trace]:
        """Return the trace of each generator that has moved in a `step`."""
        for name, trace in self._traces.items():
            if trace.words is not None and (taken := self._words_taken(name)) is not None:
                trace.words = trace.words[: taken + HEAD - 1]
        return self._traces

    def nudge(self) -> None:
        """Advance every generator, so that only one that is seeded anew can repeat a state."""
        for generator in self.generators.values():
            _draw_words(generator, 1)
        self.moved()

    def pin(self, seeds: Mapping[str, int | None] = {}) -> None:
        """Give every generator one fixed state, so that the next item gets one fixed noise.

        The seed is 0, unless `seeds` has another for that generator, or None to leave it free.
        """
        for name, generator in self.generators.items():
            if (seed := seeds.get(name, 0)) is not None:
                reseed(generator, seed)

    def drawn_during(self, work: Callable[[], Result]) -> tuple[Result, dict[str, Any]]:
        """Run `work`, and return its result and the generators that it drew from, by name.

        They include those that it made. For one that it borrowed and then put back as it was, they
        include a copy from just before that.
        """
        before = states_of(self.generators)
        made: dict[int, Any] = {}
        borrowed: dict[str, Any] = {}

        def giving_back() -> None:
            for name, generator in cpu_globals().items():
                if name not in borrowed and _state(generator) != before[name]:
                    borrowed[name] = _copy(generator)
                    gc.collect(0)  # Our own copy must not be taken for a new generator.

        with _catching_torch_generators(made), _catching_generators(made, giving_back):
            result = work()
        after = states_of(self.generators)
        drawn = borrowed | {
            name: self.generators[name] for name in before if after[name] != before[name]
        }
        for generator in self.generators.values():
            made.pop(id(generator), None)
        for number, thing in enumerate(made.values(), start=1):
            is_bits = isinstance(thing, np.random.BitGenerator)
            generator = np.random.Generator(thing) if is_bits else thing
            if is_generator(generator) and _is_on_cpu(generator):
                drawn[f"new {_library_of(generator)} generator {number}"] = generator
        return result, {name: each for name, each in drawn.items() if has_drawn(each)}


def states_of(generators: dict[str, Any]) -> dict[str, int]:
    """Return a digest of each generator's present state."""
    return {name: _state(generator) for name, generator in generators.items()}
