"""PyTorch's default generators, which functions such as `F.dropout` use without being asked.

On a CPU that is a Mersenne Twister, whose state holds its next words in an invertible disguise.
"""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.forcing.tape import CannotForce, Tape, Traits, as_words

torch = importlib.import_module("torch")
_IN_USE = threading.RLock()  # a Dask worker has several threads

#: The state's layout, in bytes, which is not documented: `prepared` tests it.
_LEFT, _NEXT, _STATE = slice(8, 12), slice(16, 24), slice(24, 24 + 624 * 8)
_WORDS, _MOST_TWISTS = 624, 64
TRAITS = Traits(
    torch.manual_seed,
    "torch.manual_seed({})",
    width=32,
    reach=_WORDS - 1,
    most_extreme=_WORDS // 2,  # later words are made from these, and must still look random
    most_swept=_WORDS - 1,
    top_bits=(55, 52, 42, 39),  # its uniforms take a word's low bits
)


@contextlib.contextmanager
def borrowed() -> Iterator[None]:
    """Afterwards the generators are as they were."""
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
    y = y ^ (y >> 18)
    y ^= (y << 15) & 0xEFC60000
    x = y
    for _ in range(4):
        x = y ^ ((x << 7) & 0x9D2C5680)
    return np.asarray(x ^ (x >> 11) ^ (x >> 22))


def _taken(start: NDArray[np.uint32], state: NDArray[np.uint8]) -> int:
    """Words since `start`. NumPy's twister makes the same later states."""
    position, now = int(state[_NEXT].view(np.uint64)[0]), state[_STATE].view(np.uint64)
    if np.array_equal(now, start):
        return position
    twister = np.random.MT19937(0)
    twister.state = {"bit_generator": "MT19937", "state": {"key": start, "pos": _WORDS}}
    for twists in range(1, _MOST_TWISTS):
        twister.random_raw(_WORDS)
        if np.array_equal(now, twister.state["state"]["key"]):
            return twists * _WORDS - 1 + position
    return _MOST_TWISTS * _WORDS


@functools.cache
def _fresh_state() -> NDArray[np.uint8]:
    """With no normal left over from an earlier call."""
    state: NDArray[np.uint8] = torch.Generator().manual_seed(0).get_state().numpy()
    state[_LEFT].view(np.int32)[:], state[_NEXT] = _WORDS, 0
    return state


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[Callable[[], Any]]:
    state, generator = _fresh_state().copy(), torch.default_generator
    words = _untempered((tape.first(_WORDS) >> 32).astype(np.uint32))
    state[_STATE].view(np.uint64)[:] = words
    generator.set_state(torch.from_numpy(state))
    try:
        yield lambda: generator
    finally:
        tape.took_first(_taken(words, generator.get_state().numpy()))


def _gives_known_answer() -> bool:
    tops = [0, 1, 2**23, 2**24 - 1, 0x9E3779]
    with playing(tape := Tape(as_words(range(5)), as_words([top << 32 for top in tops]))):
        drawn = torch.rand(5, dtype=torch.float32, device="cpu") * 2**24
    return drawn.tolist() == tops and tape.read.size == 5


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
