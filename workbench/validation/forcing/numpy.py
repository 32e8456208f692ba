"""Force NumPy's `Generator`, through a bit generator of our own.

Every method of a `Generator` gets its bits from a C struct, `bitgen_t`, which holds a pointer to a
state and four functions: for 64 bits, for 32 bits, for a double, and for raw output. We make a bit
generator and fill its struct with functions that read the tape, one word for each request. NumPy's
samplers then run unchanged, and no other generator is touched.

Numba compiles the functions. Without Numba they are ctypes callbacks, which are far slower.
"""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from itertools import chain, count, repeat
from operator import itemgetter, mul, rshift
from typing import Any

import numpy as np

from workbench.plumbing.interrupts import import_whole
from workbench.validation.forcing.tape import Tape, Traits, Words, as_words, scrambled

TRAITS = Traits(np.random.default_rng, "np.random.default_rng({})", address_limit=2**22)
#: The compiled functions' state is one array. It holds the number of words taken so far, the
#: number that are listed, and from this last index on the listed words.
_TAKEN, _LISTED, _WORDS = range(3)
#: Without Numba, the words after the listed ones are computed this many at a time.
_CHUNK = 4096
#: Gives the C pointer that a Python capsule holds.
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], np.random.Generator]]:
    generator = np.random.default_rng(seed)
    yield lambda: generator


@functools.cache
def _functions() -> list[Any]:
    """Compile next_uint64, next_uint32, next_double and next_raw, in the struct's order."""
    numba = import_whole("numba")
    unforced_word = numba.njit(scrambled)
    pointer = numba.types.CPointer(numba.uint64)

    def next_word(state: Any) -> Any:
        address = state[_TAKEN]
        state[_TAKEN] = address + np.uint64(1)
        if address < state[_LISTED]:
            return state[_WORDS + np.intp(address)]
        return unforced_word(address)

    word = numba.cfunc(numba.uint64(pointer))(next_word)
    half = numba.cfunc(numba.uint32(pointer))(lambda state: word(state) >> np.uint64(32))
    unit = numba.cfunc(numba.double(pointer))(lambda state: (word(state) >> np.uint64(11)) / 2**53)
    return [word, half, unit, word]


def _install(bits: np.random.BitGenerator, state: int, functions: list[int | None]) -> None:
    """Overwrite a bit generator's struct with the addresses of a state and of four functions."""
    struct = (ctypes.c_void_p * 5).from_address(_pointer_in(bits.capsule, b"BitGenerator"))
    struct[:] = [state, *functions]


def _listed(tape: Tape) -> Words:
    """Return the tape's words from address 0 up to the last one that is forced."""
    return tape.first(int(tape.addresses.max()) + 1 if tape.addresses.size else 0)


class _CompiledBits(np.random.BitGenerator):
    """A bit generator that reads a tape through functions that Numba has compiled."""

    def __init__(self, tape: Tape) -> None:
        super().__init__(0)
        listed = _listed(tape)
        self.entries = np.append(as_words([0, listed.size]), listed)
        _install(self, self.entries.ctypes.data, [function.address for function in _functions()])

    def taken(self) -> int:
        return int(self.entries[_TAKEN])


class _BitsWithoutNumba(np.random.BitGenerator):
    """A far slower bit generator that reads a tape through ctypes callbacks.

    If a callback ran Python code, a Ctrl-C could be raised in it, and ctypes would swallow that.
    So each callback is the built-in `next` on a chain of built-in iterators.
    """

    def __init__(self, tape: Tape) -> None:
        super().__init__(0)
        listed = _listed(tape)
        later = (
            scrambled(np.arange(n, n + _CHUNK, dtype=np.uint64)) for n in count(listed.size, _CHUNK)
        )
        stream = chain(listed.data, chain.from_iterable(chunk.data for chunk in later))
        # Zipping advances the counter once for each word that is taken.
        self._counter = count()
        words = map(itemgetter(0), zip(stream, self._counter, strict=False))
        halves = map(rshift, words, repeat(32))
        units = map(mul, map(rshift, words, repeat(11)), repeat(2.0**-53))
        sources = words, halves, units, words
        kinds: list[Any] = [ctypes.c_uint64, ctypes.c_uint32, ctypes.c_double, ctypes.c_uint64]
        self._callbacks = [
            ctypes.CFUNCTYPE(kind, ctypes.c_void_p)(functools.partial(next, source))
            for kind, source in zip(kinds, sources, strict=True)
        ]
        _install(self, 0, [ctypes.cast(each, ctypes.c_void_p).value for each in self._callbacks])

    def taken(self) -> int:
        """Return the number of words taken. Ask only once, since asking advances the counter."""
        return next(self._counter)


@functools.cache
def _bit_generator() -> type[_CompiledBits | _BitsWithoutNumba]:
    try:
        _functions()
    except ImportError:
        return _BitsWithoutNumba
    return _CompiledBits


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[Callable[[], np.random.Generator]]:
    bits = _bit_generator()(tape)
    generator = np.random.Generator(bits)
    try:
        yield lambda: generator
    finally:
        # A loop that hung may have taken billions of words, which are too many to record.
        tape.took_first(min(bits.taken(), TRAITS.address_limit))


@contextlib.contextmanager
def prepared() -> Iterator[None]:
    _bit_generator()
    yield
