"""Any shape, strides, dtype and division of the work gives the reference's contiguous result."""

import contextlib
from unittest import mock

import numpy as np
import pytest

pytest.importorskip("hypothesis")

from hypothesis import given
from hypothesis import strategies as st

from workbench.backends.numba.engine import host

from support import FLOATS, assert_same_bits, reference

pytestmark = pytest.mark.slow_on_numba

seeds = st.integers(0, 2**64 - 1)
floats = st.sampled_from(FLOATS)
thread_counts = st.sampled_from([1, 2, 3, 7])
small_shapes = st.lists(st.integers(0, 7), max_size=4).map(tuple)
# These span several chunks, whose edges fall inside rows, tiles and pairs.
large_shapes = st.sampled_from([(140_001,), (3, 47_001), (47_001, 3), (5, 173, 163)])
shapes = small_shapes | large_shapes


@st.composite
def views(draw, shape, dtype):
    """An array of this shape, as a permuted, strided and perhaps reversed view."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    base = np.empty([shape[axis] * abs(steps[axis]) for axis in order], dtype)
    base[...] = np.random.default_rng(0).uniform(0.1, 0.9, base.shape)
    return base.transpose(np.argsort(order).tolist())[..., *(slice(None, None, s) for s in steps)]


@st.composite
def broadcastable(draw, shape):
    return tuple(n if draw(st.booleans()) else 1 for n in shape[draw(st.integers(0, len(shape))) :])


@contextlib.contextmanager
def using_threads(count):
    with mock.patch.object(host.pool, "size", count):
        yield


@given(st.data(), seeds, shapes, floats, thread_counts, st.sampled_from(["uniform", "normal"]))
def test_uniform_and_normal(lib, data, seed, shape, dtype, count, sampler):
    out = data.draw(views(shape, dtype))
    second = data.draw(views(data.draw(broadcastable(shape)), data.draw(floats)))
    expected = getattr(reference(seed), sampler)(-1, second.copy(), shape, dtype=dtype)
    with using_threads(count):
        getattr(lib.generator(seed), sampler)(-1, second, out=out)
    assert_same_bits(out, expected)


@given(st.data(), seeds, shapes, floats, thread_counts, st.floats(0, 1))
def test_dropout(lib, data, seed, shape, dtype, count, rate):
    x, noise = data.draw(views(shape, dtype)), data.draw(st.none() | broadcastable(shape))
    out = data.draw(st.sampled_from([None, x]) | views(shape, dtype))
    original = x.copy()
    expected, mask = reference(seed).dropout(original, rate, noise_shape=noise, return_mask=True)
    with using_threads(count):
        y, own = lib.generator(seed).dropout(x, rate, noise_shape=noise, out=out, return_mask=True)
        assert_same_bits(own.apply(original), expected)
    assert_same_bits(y, expected)
    assert_same_bits(own.kept, mask.kept)


@pytest.mark.parametrize("noise", [None, (None, None, 1, 1)])
@pytest.mark.parametrize("shape", [(2, 5, 4, 4), (3, 33, 7, 7), (1, 2, 1, 9), (2, 40, 3, 2)])
def test_dropout_of_channels_last_images(lib, shape, noise):
    """A GPU deals these out across the channels, whose ends may fall inside a byte of the mask."""
    x = np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)
    channels_last = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    expected, expected_mask = reference().dropout(x, 0.3, noise_shape=noise, return_mask=True)
    y, mask = lib.generator().dropout(channels_last, 0.3, noise_shape=noise, return_mask=True)
    assert_same_bits(y, expected)
    assert_same_bits(mask.kept, expected_mask.kept)
    assert_same_bits(mask.apply(channels_last, out=channels_last), expected)


@given(st.data(), seeds, shapes, thread_counts, st.integers(0, 2**40))
def test_bernoulli_and_binomial(lib, data, seed, shape, count, most):
    p = data.draw(views(data.draw(broadcastable(shape)), np.float64))
    n = np.floor(data.draw(views(data.draw(broadcastable(shape)), np.float64)) * most)
    ours, theirs = lib.generator(seed), reference(seed)
    with using_threads(count):
        assert_same_bits(ours.bernoulli(p, shape), theirs.bernoulli(p.copy(), shape))
        assert_same_bits(ours.binomial(n, p, shape), theirs.binomial(n, p.copy(), shape))


# (batch and classes, draws): many rows, many draws and many classes each divide the work their way.
tables = st.tuples(
    st.tuples(small_shapes, st.integers(1, 9)).map(lambda t: (*t[0][:2], t[1])),
    small_shapes.map(lambda shape: shape[:2]),
) | st.sampled_from(
    [((30_001, 5), ()), ((3, 17), (70_001,)), ((5, 40_000), (3,)), ((201, 33), (401,))]
)


@given(st.data(), seeds, tables, floats, thread_counts, st.sampled_from(["weights", "logits"]))
def test_categorical(lib, data, seed, table, dtype, count, kind):
    values, draws = data.draw(views(table[0], dtype)), table[1]
    expected = reference(seed).categorical(
        **{kind: values.copy()}, draws=draws, return_log_prob=True
    )
    with using_threads(count):
        actual = lib.generator(seed).categorical(
            **{kind: values}, draws=draws, return_log_prob=True
        )
    assert_same_bits(actual[0], expected[0])
    assert_same_bits(actual[1], expected[1])


@given(st.data(), seeds, small_shapes, st.sampled_from([1, 2, 9, 70]), floats, thread_counts)
def test_multinomial(lib, data, seed, batch, classes, dtype, count):
    probs = data.draw(views((*batch[:2], classes), dtype))
    probs /= probs.sum(axis=-1, keepdims=True, dtype=float)
    n = np.floor(data.draw(views(data.draw(broadcastable(batch[:2])), np.float64)) * 300)
    draws = data.draw(st.sampled_from([(), (2, 3), 101]))
    with using_threads(count):
        actual = lib.generator(seed).multinomial(n, probs, draws)
    assert_same_bits(actual, reference(seed).multinomial(n, probs.copy(), draws))
