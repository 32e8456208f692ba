"""NumPy's `Generator`. Its bit generator is a C struct of functions, which Numba can replace."""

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

TRAITS = Traits(np.random.default_rng, "np.random.default_rng({})", reach=2**22)
#: The state is these entries, and then the first words.
_TAKEN, _LISTED, _WORDS = range(3)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], np.random.Generator]]:
    generator = np.random.default_rng(seed)
    yield lambda: generator


@functools.cache
def _functions() -> list[Any]:
    """next_uint64, next_uint32, next_double and next_raw, as NumPy's bitgen_t lists them."""
    numba = import_whole("numba")
    background, pointer = numba.njit(scrambled), numba.types.CPointer(numba.uint64)

    def next_word(state: Any) -> Any:
        address = state[_TAKEN]
        state[_TAKEN] = address + np.uint64(1)
        if address < state[_LISTED]:
            return state[_WORDS + np.intp(address)]
        return background(address)

    word = numba.cfunc(numba.uint64(pointer))(next_word)
    half = numba.cfunc(numba.uint32(pointer))(lambda state: word(state) >> np.uint64(32))
    unit = numba.cfunc(numba.double(pointer))(lambda state: (word(state) >> np.uint64(11)) / 2**53)
    return [word, half, unit, word]


def _install(bits: np.random.BitGenerator, state: int, functions: list[int | None]) -> None:
    struct = (ctypes.c_void_p * 5).from_address(_pointer_in(bits.capsule, b"BitGenerator"))
    struct[:] = [state, *functions]


def _listed(tape: Tape) -> Words:
    return tape.first(int(tape.addresses.max()) + 1 if tape.addresses.size else 0)


class _BitGeneratorStruct(np.random.BitGenerator):
    def __init__(self, tape: Tape) -> None:
        super().__init__(0)
        listed = _listed(tape)
        self.entries = np.append(as_words([0, listed.size]), listed)
        _install(self, self.entries.ctypes.data, [function.address for function in _functions()])

    def taken(self) -> int:
        return int(self.entries[_TAKEN])


class _BitsWithoutNumba(np.random.BitGenerator):
    """Far slower. Its callbacks are built-ins, since ctypes would swallow a Ctrl-C in Python."""

    def __init__(self, tape: Tape) -> None:
        super().__init__(0)
        listed, self._counter = _listed(tape), count()
        later = (
            scrambled(np.arange(n, n + 4096, dtype=np.uint64)) for n in count(listed.size, 4096)
        )
        stream = chain(listed.data, chain.from_iterable(chunk.data for chunk in later))
        words = map(itemgetter(0), zip(stream, self._counter, strict=False))
        halves, tops = (map(rshift, words, repeat(bits)) for bits in (32, 11))
        sources = words, halves, map(mul, tops, repeat(2.0**-53)), words
        kinds: list[Any] = [ctypes.c_uint64, ctypes.c_uint32, ctypes.c_double, ctypes.c_uint64]
        self._callbacks = [
            ctypes.CFUNCTYPE(kind, ctypes.c_void_p)(functools.partial(next, source))
            for kind, source in zip(kinds, sources, strict=True)
        ]
        _install(self, 0, [ctypes.cast(each, ctypes.c_void_p).value for each in self._callbacks])

    def taken(self) -> int:
        return next(self._counter)


@functools.cache
def _bit_generator() -> type[_BitGeneratorStruct | _BitsWithoutNumba]:
    try:
        _functions()
    except ImportError:
        return _BitsWithoutNumba
    return _BitGeneratorStruct


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[Callable[[], np.random.Generator]]:
    generator = np.random.Generator(bits := _bit_generator()(tape))
    try:
        yield lambda: generator
    finally:  # a hung loop may have taken billions
        tape.took_first(min(bits.taken(), TRAITS.reach))


@contextlib.contextmanager
def prepared() -> Iterator[None]:
    _bit_generator()
    yield
