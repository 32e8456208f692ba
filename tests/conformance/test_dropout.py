import numpy as np
import pytest

import workbench as wb

from support import (
    ALL_FLOATS,
    ONES,
    ZEROS,
    assert_same_bits,
    finfo,
    reference,
)

MODES = ["upscale_in_train", "downgrade_in_infer", "downscale_in_infer"]


def awkward_values(dtype):
    """Every 16-bit float; for wider types, random bits after the special values."""
    if np.dtype(dtype).itemsize == 2:
        return np.arange(2**16, dtype=np.uint16).view(dtype)
    info = finfo(dtype)
    special = [0, -0.0, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    random = np.frombuffer(np.random.default_rng(0).bytes(40_000), dtype)
    return np.concatenate([np.tile(np.array(special, dtype), 9), random])


def widened(x):
    return x.astype(np.promote_types(x.dtype, np.float32))


@pytest.mark.parametrize("dtype", ALL_FLOATS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rate", [0, 1e-3, 0.1, 0.4, 0.5, 0.9, 1])
def test_training_and_inference_follow_the_table(lib, dtype, mode, rate):
    x, upscale = awkward_values(dtype), mode == "upscale_in_train"
    kept = reference().bits(x.size) / 2**32 >= rate
    with np.errstate(all="ignore"):
        trained = np.where(kept, widened(x) / (1 - rate) if upscale else x, 0).astype(dtype)
        inferred = x if upscale else (widened(x) * (1 - rate)).astype(dtype)

    for training, expected in ((True, trained), (False, inferred)):
        y, mask = lib.generator().dropout(x, rate, mode=mode, training=training, return_mask=True)
        assert_same_bits(y, expected)
        assert_same_bits(mask.apply(x), expected)
        assert_same_bits(mask.kept, kept | (not training))
        assert_same_bits(lib.Mask(kept, rate, mode=mode, training=training).apply(x), expected)
        assert not np.shares_memory(x, y)
    assert_same_bits(x, awkward_values(dtype))


@pytest.mark.parametrize("block", [ZEROS, ONES])
@pytest.mark.parametrize("noise_shape", [None, (1, None)])
def test_rates_0_and_1_hold_for_extreme_words(lib, block, noise_shape):
    x = np.ones((2, 9))
    assert_same_bits(lib.fixed(block).dropout(x, 0, noise_shape=noise_shape), x)
    assert_same_bits(lib.fixed(block).dropout(x, 1, noise_shape=noise_shape), 0 * x)


def test_a_word_equal_to_the_rate_is_kept(lib):
    rng = lib.fixed((2**30 - 1, 2**30, 2**30 + 1, 0))
    assert (rng.dropout(np.ones(4), 0.25) != 0).tolist() == [False, True, True, False]
    assert (rng.dropout(np.ones(4), 0.25 + 2**-50) != 0).tolist() == [False, False, True, False]


def test_a_small_rate_is_met_in_float16(rng):
    dropped = rng.dropout(np.ones(1_000_000, np.float16), np.array(0.01)) == 0
    wb.check(dropped, [0.99, 0.01]).assert_passed()


def test_masks_are_independent_between_calls_and_along_every_axis(rng):
    x = np.ones((8, 64, 256), np.float32).transpose(2, 0, 1)
    kept = np.stack([rng.dropout(x, 0.25) != 0 for _ in range(2)])
    for axis in range(kept.ndim):
        wb.check(np.moveaxis(kept, axis, -1), [0.25, 0.75]).assert_passed()


@pytest.mark.parametrize(
    ("noise_shape", "resolved"),
    [
        ((4, 1, 6), (4, 1, 6)),
        ([None, 1, None], (4, 1, 6)),
        ((None, 1), (5, 1)),
        (6, (6,)),
        ((), ()),
        ([np.int8(4), 5, 6], (4, 5, 6)),
    ],
)
def test_noise_is_drawn_in_its_own_shape_and_broadcast(lib, noise_shape, resolved):
    x = np.arange(1.0, 121).reshape(4, 5, 6)
    y, mask = lib.generator().dropout(x, noise_shape=noise_shape, return_mask=True)
    kept = reference().bits(resolved) >= 2**31
    assert_same_bits(mask.kept, kept)
    assert_same_bits(y, np.where(kept, 2 * x, 0))
    assert_same_bits(mask.apply(-x), np.where(kept, -2 * x, 0))


def test_a_mask_takes_one_bit_an_element_and_owns_it(lib, rng):
    _, mask = rng.dropout(np.ones(8001), return_mask=True)
    assert mask.nbytes == 1001
    kept = np.array([True, False])
    mask = lib.Mask(kept, 0.5)
    kept[:] = mask.kept[:] = False
    assert mask.apply(np.ones(2)).tolist() == [2, 0]


def test_a_mask_at_rate_1_gives_zeros(lib):
    assert_same_bits(lib.Mask([1, 0], 1).apply(np.ones(2)), np.zeros(2))


def test_apply_is_the_gradient(lib):
    x, incoming = np.random.default_rng(0).normal(size=(2, 12))
    _, mask = lib.generator().dropout(x, 0.3, return_mask=True)
    losses = [incoming @ lib.generator().dropout(x + step, 0.3) for step in np.eye(13, 12)]
    np.testing.assert_allclose(
        mask.apply(incoming), np.subtract(losses[:12], losses[12]), atol=1e-12
    )


@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a, a),
        lambda a: (a.T, a.T),
        lambda a: (a[:, ::2], a[:, ::2]),
        lambda a: (a, a.T),
        lambda a: (a, a[::-1]),
        lambda a: (a[:-1], a[1:]),
    ],
)
@pytest.mark.parametrize("training", [True, False])
def test_out_may_be_x_or_overlap_it(lib, views, training):
    x, out = views(np.arange(160_000, dtype=np.float32).reshape(400, 400))
    settings = {"training": training, "mode": "downgrade_in_infer"}
    expected = reference().dropout(x.copy(), 0.3, **settings)
    assert lib.generator().dropout(x, 0.3, out=out, **settings) is out
    assert_same_bits(out, expected)


def test_unusual_inputs(lib):
    x = np.arange(50.0)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1)
    for same in (x.tolist(), x.astype(">f8"), unaligned):
        assert_same_bits(lib.generator().dropout(same), reference().dropout(x))
    assert lib.generator().dropout(3.0, 0) == 3
    y, mask = lib.generator().dropout(np.ones((0, 3)), noise_shape=(1, 3), return_mask=True)
    assert (y.shape, mask.kept.shape, mask.apply(y).shape) == ((0, 3), (1, 3), (0, 3))
