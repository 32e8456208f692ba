"""The parts that workers compute alone equal the call on the whole array."""

import itertools

import numpy as np
import pytest

import workbench as wb
from workbench.backends.numpy import philox
from workbench.backends.numpy.normal import pair_float32, pair_float64
from workbench.backends.numpy.uniform import unit_float32, unit_float64
from workbench.backends.protocol import Stream

from support import ALL_FLOATS, FLOATS, assert_same_bits, reference

pytestmark = pytest.mark.slow_on_numba

SHAPE = (7, 6, 37)
LAYOUTS = {
    "rows": [wb.Shard.block(SHAPE, worker, 3) for worker in range(3)],
    "columns": [wb.Shard.block(SHAPE, worker, 4, axis=-1) for worker in range(4)],
    "cyclic": [wb.Shard.cyclic(SHAPE, at, (2, 1, 3)) for at in np.ndindex(2, 1, 3)],
    "some-empty": [wb.Shard.block(SHAPE, worker, 8, axis=1) for worker in range(8)],
}
layouts = pytest.mark.parametrize("shards", LAYOUTS.values(), ids=LAYOUTS)


@layouts
@pytest.mark.parametrize("dtype", ALL_FLOATS)
def test_uniform_and_normal_parts_equal_the_whole(lib, shards, dtype):
    shift = np.arange(SHAPE[-1]) + np.zeros(SHAPE)
    whole = reference(5)
    expected = [
        whole.uniform(size=SHAPE, dtype=dtype),
        whole.uniform(shift, 50, dtype=dtype),
        whole.normal(size=SHAPE, dtype=dtype),
        whole.normal(shift, 3, dtype=dtype),
    ]
    for shard in shards:
        rng, own = lib.generator(5), shift[shard.index]
        parts = [
            rng.uniform(dtype=dtype, shard=shard),
            rng.uniform(own, 50, dtype=dtype, shard=shard),
            rng.normal(dtype=dtype, shard=shard),
            rng.normal(own, 3, out=np.empty(shard.shape[::-1], dtype).T, shard=shard),
        ]
        for part, values in zip(parts, expected, strict=True):
            assert_same_bits(part, values[shard.index])
        assert rng.state == whole.state


@layouts
@pytest.mark.parametrize("noise", [None, (None, 1, None), (7, 6, 1), (37,), ()], ids=str)
def test_dropout_parts_and_their_gradients_equal_the_whole(lib, shards, noise):
    x, grad = reference(1).normal(size=(2, *SHAPE), dtype=np.float32)
    y, mask = reference(6).dropout(x, 0.4, noise_shape=noise, return_mask=True)
    for shard in shards:
        own = x[shard.index]
        part, own_mask = lib.generator(6).dropout(
            own, 0.4, noise_shape=noise, return_mask=True, shard=shard
        )
        assert_same_bits(part, y[shard.index])
        assert_same_bits(own_mask.apply(grad[shard.index]), mask.apply(grad)[shard.index])
        own = own.copy()
        lib.generator(6).dropout(own, 0.4, noise_shape=noise, out=own, shard=shard)
        assert_same_bits(own, part)


def test_every_small_slice_equals_the_whole(lib):
    """Every alignment of a part against Philox blocks and normal pairs."""
    shape, x = (3, 12), np.ones((3, 12), np.float16)
    calls = [
        lambda rng, index, **how: rng.normal(dtype=np.float32, out=x[index].astype("f"), **how),
        lambda rng, index, **how: rng.normal(out=np.empty(x[index].shape), **how),
        lambda rng, index, **how: rng.dropout(x[index], **how),
    ]
    rows = [slice(1, 2), slice(0, 3, 2)]
    for call, row, start, length, step in itertools.product(
        calls, rows, range(5), (1, 2, 5), (1, 2, 5)
    ):
        index = (row, slice(start, start + length * step, step))
        part = call(lib.generator(7), index, shard=wb.Shard(shape, index))
        assert_same_bits(part, call(reference(7), ...)[index])


def far_indices(shard):
    axes = [range(s.start, s.stop, s.step) for s in shard.index]
    flat = [row * shard.global_shape[1] + column for row, column in itertools.product(*axes)]
    return np.array(flat, np.uint64)


@pytest.mark.parametrize(
    "shard",
    [
        wb.Shard((1, 2**33), np.s_[:, 2**32 - 8 : 2**32 + 9]),
        wb.Shard((1, 2**35), np.s_[:, 2**34 - 7 : 2**34 + 9]),  # the block number passes 2**32
        wb.Shard((2**21, 2**21), np.s_[2**19 - 1 : 2**19 + 2, 5 :: 2**19 + 1]),
        wb.Shard((2**31 - 1, 2**31 - 1), np.s_[3 :: 2**29, -5:]),
        wb.Shard((2**32, 2**31), np.s_[-1:, -12:]),
        wb.Shard((1, 2**63), np.s_[:, :: 2**63 - 1]),
    ],
    ids=["2**32", "2**34", "2**40", "2**62", "2**63", "both ends"],
)
def test_a_part_far_into_an_array_takes_the_words_of_its_global_index(lib, shard):
    index, stream = far_indices(shard), Stream(8, 0)

    def word(number):
        return philox.blocks(stream, number // 4)[np.arange(number.size), number % 4]

    def long_word(number):
        return philox.join(philox.blocks(stream, number // 2))[np.arange(number.size), number % 2]

    def own_of(pair):
        return np.where(index % 2, pair[1], pair[0])

    even, odd = index // 2 * 2, index | 1
    for sampler, dtype, expected in [
        ("uniform", np.float32, unit_float32(word(index))),
        ("uniform", np.float64, unit_float64(long_word(index))),
        ("normal", np.float32, own_of(pair_float32(word(even), word(odd)))),
        ("normal", np.float64, own_of(pair_float64(long_word(even), long_word(odd)))),
    ]:
        part = getattr(lib.generator(8), sampler)(dtype=dtype, shard=shard)
        assert_same_bits(part.ravel(), expected)
    dropped = lib.generator(8).dropout(np.ones(shard.shape), shard=shard)
    assert_same_bits(dropped.ravel(), 2.0 * (word(index) >= 2**31))


@pytest.mark.parametrize(
    "index", [np.s_[4:], np.s_[1:], np.s_[:, 2:402], np.s_[::2, 1::2], np.s_[:, ::3]], ids=str
)
def test_parts_longer_than_a_chunk(lib, index):
    shape = (900, 502) if lib.backend == "numba" else (12, 502)
    shard, x = wb.Shard(shape, index), np.ones(shape, np.float32)
    whole, rng = reference(9), lib.generator(9)
    for dtype in (np.float32, np.float64):
        for sampler in ("uniform", "normal"):
            expected = getattr(whole, sampler)(size=shape, dtype=dtype)[index]
            assert_same_bits(getattr(rng, sampler)(dtype=dtype, shard=shard), expected)
    _, mask = rng.dropout(x[index], shard=shard, return_mask=True)
    assert_same_bits(mask.kept, whole.dropout(x)[index] > 0)


def test_forced_words_reach_a_part(lib):
    block, shard = (0, 0xFFFFFFFF, 0x80000000, 1), wb.Shard(40, slice(1, None, 3))
    for dtype in FLOATS:
        whole = lib.fixed(block).normal(size=40, dtype=dtype)
        assert_same_bits(lib.fixed(block).normal(dtype=dtype, shard=shard), whole[shard.index])


ROWS = wb.Shard((4, 6), slice(0, 2))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda rng: rng.uniform(size=(2, 6), shard=ROWS), ValueError, "size must be unset"),
        (lambda rng: rng.normal(np.zeros((4, 6)), shard=ROWS), ValueError, "the shard's shape"),
        (lambda rng: rng.normal(out=np.zeros((4, 6)), shard=ROWS), ValueError, r"shape \(2, 6\)"),
        (lambda rng: rng.dropout(np.ones((4, 6)), shard=ROWS), ValueError, r"x\[shard.index\]"),
        (
            lambda rng: rng.dropout(np.ones((2, 6)), noise_shape=(2, 1), shard=ROWS),
            ValueError,
            r"the global shape \(4, 6\)",
        ),
        (lambda rng: rng.uniform(shard=(0, 2)), TypeError, "wb.Shard"),
        (lambda rng: rng.dropout(np.ones(2), shard=slice(2)), TypeError, "wb.Shard"),
    ],
)
def test_a_refused_shard_takes_no_call(rng, call, error, message):
    with pytest.raises(error, match=message):
        call(rng)
    assert rng.state["calls"] == 0
