"""Seeing which generators a piece of the user's code draws from, and which states they reach.

The problem. An item shows little of the random numbers behind it: a flip shows one bit, and a flip
of a blank image shows none. The state of the generator shows everything.

The idea. A `Watch` knows the global generators and those that the user's objects hold. After each
item it notes the state of every one that has moved. Two workers that reach the same states are
drawing the same numbers.

A generator may also be made for one item and then dropped, as in `default_rng(index).normal()`.
Nothing holds it, so `Watch.drawn_during` has `catching.py` catch it while the code runs.
"""

import copy
import gc
import random
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from workbench.validation.loaders.catching import Catch
from workbench.validation.loaders.items import digest_of
from workbench.validation.pipelines.generators import (
    generator_state,
    global_generators,
    is_generator,
)
from workbench.validation.pipelines.references import held_generators

Result = TypeVar("Result")
Words = NDArray[np.uint64]

#: Two streams are seen to overlap if one starts within this many words of the other.
LOOKAHEAD = 2048
#: This many words in a row identify a place in a stream.
HEAD = 4
#: Every watched generator is read after every item, so only the nearest ones are watched.
MOST_HELD = 64
#: The name of a generator that the code makes as it runs begins with this, and ends with a number.
NEW = "new "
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

    def drawn_during(
        self, work: Callable[[], Result], new_seeds: Mapping[str, int] = {}
    ) -> tuple[Result, dict[str, Any]]:
        """Run `work`, and return its result and the generators that it drew from, by name.

        They include those that it made. For one that it borrowed and then put back as it was, they
        include a copy from just before that. A generator that it makes, and whose name is in
        `new_seeds`, is given that seed in place of its own, if that can be done.
        """
        before = states_of(self.generators)
        borrowed: dict[str, Any] = {}

        def giving_back() -> None:
            for name, generator in cpu_globals().items():
                if name not in borrowed and _state(generator) != before[name]:
                    borrowed[name] = _copy(generator)
                    gc.collect(0)  # Our own copy must not be taken for a new generator.

        seeds = {int(name.split()[-1]): seed for name, seed in new_seeds.items()}
        catch = Catch(self.generators.values(), giving_back, seeds)
        with catch.active():
            result = work()
        after = states_of(self.generators)
        drawn = borrowed | {
            name: self.generators[name] for name in before if after[name] != before[name]
        }
        for number, thing in enumerate(catch.made, start=1):
            is_bits = isinstance(thing, np.random.BitGenerator)
            generator = np.random.Generator(thing) if is_bits else thing
            if is_generator(generator) and _is_on_cpu(generator):
                drawn[f"{NEW}{_library_of(generator)} generator {number}"] = generator
        return result, {name: each for name, each in drawn.items() if has_drawn(each)}


def states_of(generators: dict[str, Any]) -> dict[str, int]:
    """Return a digest of each generator's present state."""
    return {name: _state(generator) for name, generator in generators.items()}
