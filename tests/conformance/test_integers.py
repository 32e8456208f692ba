"""Integers and shuffles, against their definitions in Python's own integers."""

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.backends.numpy import philox
from workbench.backends.protocol import Stream

from support import ONES, ZEROS, assert_same_bits, reference

pytestmark = pytest.mark.slow_on_numba

RANGES = [(0, 1), (1, 7), (-5, 2**32), (-(2**63), 1), (-(2**63), 2**63 - 1), (-(2**63), 2**63)]


def word(index, attempt, *, long):
    stream = philox.substream(Stream(0, 0), attempt)
    return int(philox.words_at(stream, np.array([index], np.uint64), long=long)[0])


def lemire(low, high, index):
    for attempt in range(99):
        value, rest = divmod(word(index, attempt, long=True) * (high - low), 2**64)
        if rest >= 2**64 % (high - low):
            return low + value


@pytest.mark.parametrize(("low", "high"), RANGES)
def test_integers_follow_their_definition(lib, low, high):
    expected = [lemire(low, high, index) for index in range(71)]
    assert lib.generator().integers(low, high, 71).tolist() == expected


def test_each_element_may_have_its_own_range(lib):
    expected = [lemire(low, high, index) for index, (low, high) in enumerate(RANGES * 9)]
    lows, highs = map(list, zip(*RANGES, strict=True))
    assert lib.generator().integers(np.array(lows), highs, (9, 6)).ravel().tolist() == expected


def test_a_word_is_rejected_only_below_the_surplus(lib):
    span = 3 * 2**62  # so 2**62 words are too many: the multiples of 4
    for index in np.flatnonzero(philox.long_words(Stream(0, 0), 60) % 4 == 0).tolist():
        value = lib.generator().integers(0, span, 60, dtype=np.uint64)[index]
        assert value == lemire(0, span, index) != word(index, 0, long=True) * span >> 64


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
def test_the_dtype_changes_no_value_and_may_be_filled(lib, dtype):
    assert_same_bits(
        lib.generator().integers(3, 99, 999, dtype=dtype),
        reference().integers(3, 99, 999).astype(dtype),
    )
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert lib.fixed(ZEROS).integers(least, most + 1, dtype=dtype) == least
    assert lib.fixed(ONES).integers(least, most + 1, dtype=dtype) == most


def test_words_that_are_always_rejected_do_not_hang(lib):
    assert lib.fixed(ZEROS).integers(5, 8, 3).tolist() == [5, 5, 5]


@pytest.mark.parametrize("high", [6, 200_000_000, 3 * 2**61])
def test_integers_are_uniform(rng, high):
    wb.check(rng.integers(0, high, 100_000), stats.randint(0, high)).assert_passed()


@pytest.mark.parametrize("index", [slice(2**63 - 50, None), slice(3, None, 2**58 + 1)])
def test_a_shard_retries_by_its_place_in_the_whole(lib, index):
    out = np.zeros(2 * len(range(2**63)[index]), np.int64)[::2]
    lib.generator().integers(-(2**63), 1, out=out, shard=wb.Shard(2**63, index))
    assert out.tolist() == [lemire(-(2**63), 1, i) for i in range(2**63)[index]]


def test_long_calls_equal_the_reference(lib):
    size = 300_001 if lib.backend == "numba" else 3001
    expected = reference().integers(-(2**63), 2**61, size)
    assert_same_bits(lib.generator().integers(-(2**63), 2**61, size), expected)


@pytest.mark.parametrize("n", [0, 1, 2, 3, 64, 65, 1000])
def test_a_shuffle_sorts_by_words(lib, n):
    assert_same_bits(lib.generator().permutation(n), np.argsort(reference().bits(n)))


def test_ties_are_broken_by_further_words(lib):
    # So few keys rarely tie. With this seed two do, and their next words swap them.
    seed = 922
    keys = [philox.words(philox.substream(Stream(seed, 0), s), 3000) for s in (1, 0)]
    expected = np.lexsort(keys)
    assert (expected != np.argsort(keys[1], kind="stable")).any()
    assert_same_bits(lib.generator(seed).permutation(3000), expected)


def test_a_long_shuffle_with_many_ties():
    keys = [philox.words(philox.substream(Stream(0, 0), s), 2**20 + 3) for s in (2, 1, 0)]
    assert len(np.unique(keys[2])) < 2**20 - 50
    for rng in (reference(), wb.Generator(0)):
        assert_same_bits(rng.permutation(2**20 + 3), np.lexsort(keys))


def test_keys_that_always_tie_do_not_hang(lib):
    assert lib.fixed((5, 0, 5, 9)).permutation(7).tolist() == [1, 5, 0, 2, 4, 6, 3]


@pytest.mark.parametrize("dtype", ["bool", "int64", "float16"])
def test_an_array_is_copied_and_shuffled_along_its_first_axis(lib, dtype):
    items = (np.arange(2**62, 2**62 + 120) % 7 ** (22 if dtype == "int64" else 2)).astype(dtype)
    view = items.reshape(3, 4, 10).T[:, ::2]
    before = view.copy()
    assert_same_bits(lib.generator().permutation(view), before[reference().permutation(10)])
    assert_same_bits(view, before)
    assert lib.generator().permutation(np.zeros((3, 0))).shape == (3, 0)
    assert_same_bits(lib.generator().permutation(np.array(9)), reference().permutation(9))


def test_the_host_shuffles_any_objects():
    items = np.full(4_000_000, None)  # so many that numbers would get a block of our own
    items[:3] = "a", 2, 3.5
    assert set(wb.Generator(0).permutation(items)) == {None, "a", 2, 3.5}
