"""With a seed and a call for each row, a row's draws do not depend on the rest of its batch."""

import numpy as np
import pytest

import workbench as wb
from workbench import backends
from workbench.backends.protocol import Rows, Stream

from support import ONES, FixedWords, Library, assert_same_bits

SEEDS = [5, 2**64 - 1, 5, 0, 2**63]
CALLS = [0, 3, 1, 2**64 - 2, 2**32]


@pytest.fixture
def backend(lib):
    return backends.load(lib.backend if isinstance(lib, Library) else "cupy")


def draw(backend, stream, logits, draws):
    shape = (len(logits), draws)
    results = backend.empty(shape, np.dtype(np.int32)), backend.empty(shape, logits.dtype)
    backend.categorical(stream, Rows("logits", logits, logits.max(axis=1)), *results)
    return [each if isinstance(each, np.ndarray) else each.get() for each in results]


def generator_at(seed, call):
    rng = wb.Generator(seed, backend="numpy")
    rng._calls = call
    return rng


# Odd counts start rows inside a block. Long rows, and more draws than a tile, have their own paths.
@pytest.mark.parametrize(
    ("classes", "draws"), [(7, 0), (7, 1), (7, 4), (40, 1027), (4000, 1), (4000, 3)]
)
def test_a_row_draws_what_its_own_generator_would(backend, classes, draws):
    logits = np.random.default_rng(0).normal(size=(len(SEEDS), classes)).astype(np.float32)
    samples, log_prob = draw(backend, Stream.for_rows(SEEDS, CALLS), logits, draws)
    for i, rng in enumerate(map(generator_at, SEEDS, CALLS)):
        alone = rng.categorical(logits=logits[i], draws=draws, return_log_prob=True)
        assert_same_bits(samples[i], alone[0])
        assert_same_bits(log_prob[i], alone[1])


def test_a_row_that_threads_share_keeps_its_stream():
    logits, stream = np.zeros((len(SEEDS), 9), np.float32), Stream.for_rows(SEEDS, CALLS)
    fast, plain = (draw(backends.load(on), stream, logits, 2**18 + 1) for on in ("numba", "numpy"))
    assert_same_bits(fast[0], plain[0])


def test_forced_words_reach_every_row(backend):
    logits = np.zeros((len(SEEDS), 9), np.float32)
    samples, _ = draw(backend, Stream.for_rows(SEEDS, CALLS)._replace(fixed_block=ONES), logits, 3)
    expected = FixedWords(ONES, backend="numpy").categorical(logits=logits, draws=3)
    assert_same_bits(samples, expected)
