"""Force PyTorch's default generator, which a function such as `F.dropout` uses unasked.

On a CPU that generator is a Mersenne Twister. Its state is 624 entries of 32 bits. It gives them
out in turn, each disguised by a fixed and invertible mixing called *tempering*. When they run out,
a *twist* computes 624 new entries from the old.

So to choose the next words, we undo the tempering of each, and write the results into the state.
That decides the words up to the first twist, and none after it. CUDA's generators work in another
way, and can be seeded here but not forced.
"""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.forcing.tape import CannotForce, Tape, Traits

torch = importlib.import_module("torch")
#: The default generator is global, and a Dask worker has several threads.
_IN_USE = threading.RLock()

#: The number of 32-bit entries in a Mersenne Twister's state.
_WORDS = 624
#: The bytes of a saved state that hold a countdown to the next twist, the index of the next entry,
#: and the entries, of 8 bytes each. This layout is not documented, so `prepared` tests it.
_LEFT = slice(8, 12)
_NEXT = slice(16, 24)
_STATE = slice(24, 24 + _WORDS * 8)
#: The words that a call took are counted through this many twists at most.
_MOST_TWISTS = 64
TRAITS = Traits(
    torch.manual_seed,
    "torch.manual_seed({})",
    visible_bits=32,
    # The countdown ends one entry early, so the state's last entry is never given out.
    address_limit=_WORDS - 1,
    # Words after the twist are made from the forced ones, and must still look random.
    most_extreme_words=_WORDS // 2,
    most_swept_words=_WORDS - 1,
    # A uniform takes the low bits of the 32: 24 for float32, 21 for the high part of a float64, 11
    # for float16 and 8 for bfloat16.
    top_places=(55, 52, 42, 39),
)


@contextlib.contextmanager
def borrowed() -> Iterator[None]:
    """Hold PyTorch's default generators for this block, and then put their states back."""
    with _IN_USE, torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        yield


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], Any]]:
    with borrowed():
        torch.default_generator.manual_seed(seed)
        for generator in torch.cuda.default_generators:
            generator.manual_seed(seed)
        yield lambda: torch.default_generator


def _untempered(y: Any) -> NDArray[np.uint32]:
    """Return the state's entries that give these outputs, by undoing the tempering's four steps.

    Each step XORs a number with a shifted copy of itself. A shift by about half a word or more
    undoes itself, and a shorter one is undone a few bits at a time.
    """
    y = y ^ (y >> 18)
    y ^= (y << 15) & 0xEFC60000
    x = y
    for _ in range(4):
        x = y ^ ((x << 7) & 0x9D2C5680)
    return np.asarray(x ^ (x >> 11) ^ (x >> 22))


def _taken(start: NDArray[np.uint32], state: NDArray[np.uint8]) -> int:
    """Count the words that were taken since the entries were `start`, given the saved state.

    The state says only how far it is past its last twist. NumPy's Mersenne Twister twists in the
    same way, so we count how many twists it needs to get from `start` to the same entries.
    """
    position = int(state[_NEXT].view(np.uint64)[0])
    entries = state[_STATE].view(np.uint64)
    if np.array_equal(entries, start):
        return position
    twister = np.random.MT19937(0)
    twister.state = {"bit_generator": "MT19937", "state": {"key": start, "pos": _WORDS}}
    for twists in range(1, _MOST_TWISTS):
        twister.random_raw(_WORDS)
        if np.array_equal(entries, twister.state["state"]["key"]):
            return twists * _WORDS - 1 + position
    return _MOST_TWISTS * _WORDS


@functools.cache
def _fresh_state() -> NDArray[np.uint8]:
    """Return a state that stands at its first entry, with no normal kept from an earlier call."""
    state: NDArray[np.uint8] = torch.Generator().manual_seed(0).get_state().numpy()
    state[_LEFT].view(np.int32)[:] = _WORDS
    state[_NEXT] = 0
    return state


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[Callable[[], Any]]:
    entries = _untempered((tape.first(_WORDS) >> 32).astype(np.uint32))
    state = _fresh_state().copy()
    state[_STATE].view(np.uint64)[:] = entries
    generator = torch.default_generator
    generator.set_state(torch.from_numpy(state))
    try:
        yield lambda: generator
    finally:
        tape.took_first(_taken(entries, generator.get_state().numpy()))


def _gives_known_answer() -> bool:
    """Whether five forced words come out as the five uniforms k / 2**24 that they should."""
    numerators = [0, 1, 2**23, 2**24 - 1, 0x9E3779]
    tape = Tape.of({address: k << 32 for address, k in enumerate(numerators)})
    with playing(tape):
        drawn = torch.rand(5, dtype=torch.float32, device="cpu") * 2**24
    return drawn.tolist() == numerators and tape.addresses_read.size == 5


@contextlib.contextmanager
def prepared() -> Iterator[None]:
    with borrowed():
        try:
            works = _gives_known_answer()
        except (RuntimeError, ValueError):
            works = False
        if not works:
            raise CannotForce(f"PyTorch {torch.__version__} keeps its state in an unknown layout.")
        yield
