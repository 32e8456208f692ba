"""On every backend, each of NumPy's spellings equals a stated call of one of our samplers."""

import array
import collections
import re

import numpy as np
import pytest

from support import ONES, ZEROS, assert_same_bits, reference

pytestmark = pytest.mark.slow_on_numba

P = np.array([0.125, 0.0, 0.5, 0.25, 0.125])
#: No float64 holds these integers, so a copy that went through one would show.
BLOCK = 2**60 + np.arange(60).reshape(3, 5, 4)
ROWS = np.array([[0.5, 0.5, 0.0], [0.1, 0.2, 0.7]])


def swapped(count, targets):
    """The first picks of Fisher and Yates's shuffle, with every step run."""
    held = {}
    for step, target in enumerate(targets.tolist()):
        held[step], held[target] = held.get(target, target), held.get(step, step)
    assert max(held) < count
    return np.array([held[step] for step in range(len(targets))])


def classes(r, draws, replace=True):
    return r.categorical(P, draws, dtype=np.int64, replace=replace)


EQUAL_CALLS = {
    "random()": lambda r: r.uniform(),
    "random((2, 3), np.float32)": lambda r: r.uniform(0, 1, (2, 3), dtype=np.float32),
    "random(out=np.empty((3, 4), order='F'))": lambda r: r.uniform(size=(3, 4)),
    "standard_normal()": lambda r: r.normal(),
    "standard_normal(5, 'f4', np.empty(5, 'f4'))": lambda r: r.normal(size=5, dtype="f4"),
    "integers(5)": lambda r: r.integers(0, 5),
    "integers(5, size=30)": lambda r: r.integers(0, 5, 30),
    "integers(np.array([5, 500]))": lambda r: r.integers(0, [5, 500]),
    "integers(1, 6, 30, np.int8, True)": lambda r: r.integers(1, 7, 30, dtype=np.int8),
    "integers(3, 3, 4, endpoint=True)": lambda r: np.full(4, 3) + r.integers(0, 1),
    "integers(2**64 - 1, None, 9, 'u8', True)": lambda r: r.integers(0, 2**64, 9, dtype="u8"),
    "integers(np.uint8([0, 255]), size=(9, 2), endpoint=True)": lambda r: r.integers(
        0, [1, 256], (9, 2)
    ),
    "integers(np.uint64([2**64 - 1]), dtype='u8', endpoint=True)": lambda r: r.integers(
        0, 2**64, 1, dtype="u8"
    ),
    "choice(1000)": lambda r: r.integers(0, 1000),
    "choice(np.array(1000), (2, 3))": lambda r: r.integers(0, 1000, (2, 3)),
    "choice(2**63, 4)": lambda r: r.integers(0, 2**63, 4),
    "choice([10, 20, 30])": lambda r: 10 * r.integers(1, 4),
    "choice(BLOCK)": lambda r: BLOCK[r.integers(0, 3)],
    "choice(BLOCK, (2, 7), axis=1)": lambda r: BLOCK[:, r.integers(0, 5, (2, 7))],
    "choice(BLOCK.T, axis=-1)": lambda r: BLOCK.T[..., r.integers(0, 3)],
    "choice(5, p=P)": lambda r: classes(r, ()),
    "choice(5, (4, 9), p=P.tolist())": lambda r: classes(r, (4, 9)),
    "choice(BLOCK, 4, False, P, 1)": lambda r: BLOCK[:, classes(r, 4, replace=False)],
    "choice(48, (2, 3), replace=False)": lambda r: r.permutation(48)[:6].reshape(2, 3),
    "choice(49, 6, replace=False)": lambda r: swapped(49, r.integers(np.arange(6), 49)),
    "choice(8001, 1000, False, shuffle=False)": lambda r: swapped(
        8001, r.integers(np.arange(1000), 8001)
    ),
    "choice(10**18, 5, replace=False)": lambda r: r.integers(np.arange(5), 10**18),
    "choice(0, 0)": lambda r: r.integers(0, 1, 0),
    "choice(9, 0, replace=False)": lambda r: r.integers(0, 1, 0),
    "choice(BLOCK[:0], 0, replace=False)": lambda r: BLOCK[r.permutation(0)],
    "permutation(BLOCK, 1)": lambda r: BLOCK[:, r.permutation(5)],
    "permutation(BLOCK[::-1, ::2], axis=-1)": lambda r: BLOCK[::-1, ::2][..., r.permutation(4)],
    "multinomial(9, pvals=P, size=(2, 3))": lambda r: r.multinomial(9, P, (2, 3)),
    "multinomial(9, ROWS, size=(20, 2))": lambda r: r.multinomial(9, np.tile(ROWS, (20, 1, 1))),
    "multinomial([9, 99], P, size=(20, 2))": lambda r: r.multinomial([[9, 99]] * 20, P),
}


@pytest.mark.parametrize("call", EQUAL_CALLS)
def test_a_spelling_equals_its_stated_call_and_has_numpys_shape(lib, call):
    ours, stated = lib.generator(7), reference(7)
    result = eval(f"ours.{call}")
    assert_same_bits(result, EQUAL_CALLS[call](stated))
    assert ours.state == stated.state
    assert ours.state["calls"] == 1
    if "2**63" not in call:  # NumPy stops one short of that.
        theirs = np.asarray(eval(f"np.random.default_rng(0).{call}"))
        assert (np.shape(result), np.asarray(result).dtype) == (theirs.shape, theirs.dtype)


@pytest.mark.parametrize("block", [ZEROS, ONES])
@pytest.mark.parametrize("count", [20, 1000])
def test_picks_stay_distinct_on_extreme_words(lib, block, count):
    picks = lib.fixed(block).choice(count, 10, replace=False).tolist()
    assert len(set(picks)) == 10
    assert set(picks) <= set(range(count))


VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.transpose(2, 0, 1),
    "reversed, with gaps": lambda x: x[::-1, 1::2, ::-2],
    "empty": lambda x: x[:, :0],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(("axis", "dtype"), [(0, np.int64), (1, np.uint8), (-1, np.float32)])
def test_shuffle_writes_the_permutation_to_a_view_and_nowhere_else(lib, view, axis, dtype):
    whole = BLOCK.copy() if dtype is np.int64 else (BLOCK - 2**60).astype(dtype)
    expected = whole.copy()
    part = VIEWS[view](expected)
    part[...] = np.take(part, reference(3).permutation(part.shape[axis]), axis)
    rng = lib.generator(3)
    assert rng.shuffle(VIEWS[view](whole), axis) is None
    assert_same_bits(whole, expected)
    assert rng.state["calls"] == 1


@pytest.mark.parametrize(
    "make",
    [
        list,
        collections.deque,
        collections.UserList,
        bytearray,
        lambda numbers: array.array("d", numbers),
        lambda numbers: memoryview(bytearray(numbers)),
        lambda numbers: np.array(numbers, object),
        lambda numbers: np.array(numbers, ">i4"),
    ],
)
def test_every_backend_shuffles_a_sequence_on_the_host(lib, make):
    x = make(range(20))
    lib.generator(3).shuffle(x)
    assert list(x) == reference(3).permutation(20).tolist()


def test_as_numpy_gives_the_same_pinned_words(lib):
    rng = lib.generator(0)
    words = [rng.as_numpy().bit_generator.random_raw(2).tolist() for _ in range(2)]
    assert words == [
        [0x131DA5867B8C9D2A, 0x3F3AD0293BCB8F6E],
        [0xE7B4D3F7AF15B0DF, 0xED74883BB07883C7],
    ]
    assert rng.state["calls"] == 2


def read_only(x):
    x.flags.writeable = False
    return x


def repeated(x):
    return np.lib.stride_tricks.as_strided(x, (3, x.size), (0, x.itemsize))


REFUSALS = {
    "random(3, 4)": (TypeError, "dtype must be a NumPy dtype, but is 4"),
    "standard_normal(3, np.int32)": (TypeError, "dtype must be float16"),
    "integers(0)": (ValueError, "low is 0 and high is 0"),
    "integers(2.5)": (TypeError, "high must be an integer"),
    "integers(np.inf)": (TypeError, "high must be an integer, but is inf"),
    "integers(np.array([2, np.nan]))": (TypeError, "high must be an integer or an array of them"),
    "integers(1e19)": (ValueError, "but high is 10000000000000000000"),
    "integers(3, dtype=bool)": (ValueError, "high must be at most 2 for dtype bool"),
    "integers(-1, 1, dtype=bool)": (ValueError, "low must be at least 0 for dtype bool"),
    "integers(3, 2, endpoint=True)": (ValueError, "low must be at most high"),
    "integers(256, dtype='u1', endpoint=True)": (ValueError, "high must be at most 255"),
    "integers(2**63, endpoint=True)": (ValueError, "but high is 9223372036854775808"),
    "integers(5, endpoint='no')": (TypeError, "endpoint must be True or False"),
    "choice(0)": (ValueError, "a has no items"),
    "choice([], 1)": (ValueError, "a has no items"),
    "choice(-1)": (ValueError, "a must be from 0 to 2**63"),
    "choice(2**63 + 1)": (ValueError, "a must be from 0 to 2**63"),
    "choice(5.0)": (TypeError, "a must be an integer, or an array to choose from"),
    "choice('abc')": (TypeError, "a must be an integer, or an array to choose from"),
    "choice({1, 2})": (TypeError, "a must be an integer, or an array to choose from"),
    "choice(True)": (TypeError, "a must be an integer"),
    "choice(5, -1)": (ValueError, "size must not be negative"),
    "choice(5, 6, replace=False)": (ValueError, "6 items without replacement, but a has only 5"),
    "choice(5, 2, P)": (TypeError, "replace must be True or False"),
    "choice(5, shuffle=None)": (TypeError, "shuffle must be True or False"),
    "choice(4, p=P)": (ValueError, "p must have shape (4,)"),
    "choice(3, p=ROWS)": (ValueError, "use categorical"),
    "choice(5, p=P / 2)": (ValueError, "p must sum to 1, but it sums to 0.5"),
    "choice(5, p=0 * P)": (ValueError, "p needs a positive entry"),
    "choice(2, p=np.array([2.0, -1]))": (ValueError, "p[1] is -1"),
    "choice(2, p=[np.nan, 1])": (ValueError, "p[0] is nan"),
    "choice(5, 5, False, P)": (ValueError, "need 5 positive entries of p, but it has 4"),
    "choice(BLOCK, axis=3)": (ValueError, "axis 3 is out of bounds"),
    "shuffle(x, 1)": (ValueError, "axis 1 is out of bounds"),
    "shuffle(x, None)": (TypeError, "axis must be an integer"),
    "shuffle([[1, 2], [3, 4]], 1)": (ValueError, "axis must be 0 for a list"),
    "shuffle(np.array(5))": (TypeError, "x must have an axis"),
    "shuffle(read_only(x))": (ValueError, "x is read-only"),
    "shuffle(repeated(x))": (ValueError, "its elements share memory"),
    "shuffle((1, 2))": (TypeError, "is of type tuple"),
    "shuffle({0: 'a', 1: 'b'})": (TypeError, "is of type dict"),
    "shuffle(5)": (TypeError, "use permutation(x)"),
    "permutation(5, axis=1)": (ValueError, "axis 1 is out of bounds"),
    "permutation(5, axis=False)": (TypeError, "axis must be an integer"),
    "multinomial(9)": (TypeError, "pass the probabilities once"),
    "multinomial(9, P, pvals=P)": (TypeError, "pass the probabilities once"),
    "multinomial(9, P, 2, size=2)": (TypeError, "not both"),
    "multinomial(9, ROWS, size=3)": (ValueError, "does not broadcast to size (3,)"),
    "multinomial(9, pvals=P / 2)": (ValueError, "must sum to 1"),
}


@pytest.mark.parametrize("call", REFUSALS)
def test_a_refused_call_names_the_cause_and_changes_nothing(rng, call):
    error, message = REFUSALS[call]
    x = np.arange(9.0)
    with pytest.raises(error, match=re.escape(message)):
        eval(f"rng.{call}")
    assert rng.state["calls"] == 0
    assert x.tolist() == list(range(9))


@pytest.mark.parametrize("size", [None, 50, (3, 5000)])
def test_integers_as_booleans_are_the_same_zeros_and_ones(lib, size):
    expected = reference(3).integers(2, size=size).astype(bool)
    assert_same_bits(lib.generator(3).integers(2, size=size, dtype=bool), expected)
    assert_same_bits(lib.generator(3).integers(0, 1, size, bool, endpoint=True), expected)


@pytest.mark.parametrize(
    ("floats", "whole"),
    [
        ((1e3,), (1000,)),
        ((np.float32(-5), np.float64(2**62)), (-5, 2**62)),
        ((-2.0, np.array([1e3, 7.0])), (-2, [1000, 7])),
        (([1.0, 2**60 + 1], 2.0**63), ([1, 2**60 + 1], 2**63)),
    ],
)
def test_a_whole_float_is_a_bound_like_its_integer(lib, floats, whole):
    expected = reference(3).integers(*whole, size=(20, 2))
    assert_same_bits(lib.generator(3).integers(*floats, size=(20, 2)), expected)


def test_integers_fill_a_boolean_out(lib):
    out = np.zeros(50, bool)
    lib.generator(3).integers(2, out=out)
    assert_same_bits(out, reference(3).integers(2, size=50).astype(bool))
