"""NumPy's `Generator`. Its bit generator is a C struct of functions, which Numba can replace."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from workbench.interrupts import import_whole
from workbench.validation.forcing.tape import CannotForce, Tape, as_words, scrambled
from workbench.validation.forcing.traits import Traits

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


class _Bits(np.random.BitGenerator):
    def __init__(self, tape: Tape) -> None:
        super().__init__(0)
        listed = int(tape.addresses.max()) + 1 if tape.addresses.size else 0
        self.entries = np.append(as_words([0, listed]), tape.first(listed))
        struct = (ctypes.c_void_p * 5).from_address(_pointer_in(self.capsule, b"BitGenerator"))
        struct[:] = [self.entries.ctypes.data, *(function.address for function in _functions())]


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[Callable[[], np.random.Generator]]:
    generator = np.random.Generator(bits := _Bits(tape))
    try:
        yield lambda: generator
    finally:  # a hung loop may have taken billions
        tape.took_first(min(int(bits.entries[_TAKEN]), TRAITS.reach))


@contextlib.contextmanager
def prepared() -> Iterator[None]:
    try:
        _functions()
    except ImportError as error:
        raise CannotForce(f"Forcing NumPy's words needs Numba: {error}.") from None
    yield
