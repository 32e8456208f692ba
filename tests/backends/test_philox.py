import numpy as np
import pytest

from workbench.backends.numba import philox as fast
from workbench.backends.numba.engine.llvm import NO_PREFETCH
from workbench.backends.numba.engine.words import LONG_TILE, encode, fill_tile
from workbench.backends.numpy import philox as plain
from workbench.backends.protocol import Stream

from support import compiled

# Random123's known answers, as (counter, key, words).
KNOWN = [
    ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (
        "243f6a88 85a308d3 13198a2e 03707344",
        "a4093822 299f31d0",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ),
]


def long_words(text):
    return np.array([int(word, 16) for word in text.split()], "<u4").view("<u8")


@pytest.mark.parametrize(("counter", "key", "expected"), KNOWN)
def test_known_answers(counter, key, expected):
    (block, call), (seed,), answer = (
        long_words(counter),
        long_words(key),
        long_words(expected).tolist(),
    )
    stream = Stream(int(seed), int(call))
    assert plain.join(plain.blocks(stream, np.array([block])))[0].tolist() == answer
    assert list(compiled(fast.philox)(seed, call, block)) == answer
    tile = np.empty(LONG_TILE, np.uint64)
    compiled(fill_tile)(tile, encode(stream), block.astype(np.int64), 1, NO_PREFETCH)
    assert tile[:2].tolist() == answer


@pytest.mark.parametrize("first", [2**31 - 8, 2**32 - 8, 2**34 - 8, 2**50])
def test_indices_do_not_wrap_at_32_bits(first):
    stream, out = Stream(1, 2), np.empty(2000, np.uint32)
    fast.word_loop(encode(stream), first, out)
    expected = plain.blocks(stream, np.arange(500, dtype=np.uint64) + first // 4)
    np.testing.assert_array_equal(out, expected.ravel())
