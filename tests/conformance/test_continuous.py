import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import workbench as wb

from support import (
    ALL_FLOATS,
    ONES,
    ZEROS,
    FixedWords,
    assert_same_bits,
    finfo,
    reference,
)


def test_unit_uniforms_are_the_top_bits_of_their_words(lib):
    words = reference().bits(2000).astype(np.uint64)
    single = lib.generator().uniform(size=2000, dtype=np.float32)
    assert_same_bits(single, ((words >> 8) / 2**24).astype(np.float32))
    double = lib.generator().uniform(size=1000)
    assert_same_bits(double, ((words[0::2] | words[1::2] << 32) >> 11) / 2**53)


@pytest.mark.parametrize(("dtype", "bits"), [(np.float32, 24), (np.float64, 53)])
def test_the_lowest_bit_of_a_uniform_is_fair(rng, dtype, bits):
    lowest = (rng.uniform(size=10_000, dtype=dtype) * 2**bits).astype(np.int64) & 1
    wb.check(lowest, [0.5, 0.5]).assert_passed()


def awkward_bounds(dtype):
    info = finfo(dtype)
    tiny, huge, eps = float(info.smallest_subnormal), float(info.max), float(info.eps)
    ordinary = [(0, 1), (-1, 0), (-1, -0.0), (0.1, 0.7), (-3.3, 1e-3), (1, 1 + eps), (-1 - eps, -1)]
    return [
        *ordinary,
        (0, tiny),
        (-3 * tiny, 5 * tiny),
        (0, huge),
        (-huge, -1),
        (-huge / 2, huge / 2),
    ]


@pytest.mark.parametrize("dtype", ALL_FLOATS)
def test_extreme_words_stay_inside_the_bounds(lib, dtype):
    for low, high in awkward_bounds(dtype):
        assert (lib.fixed(ZEROS).uniform(low, high, 9, dtype=dtype) == dtype(low)).all()
        top = lib.fixed(ONES).uniform(low, high, 9, dtype=dtype)
        assert ((dtype(low) <= top) & (top < dtype(high))).all(), (low, high)


@pytest.mark.parametrize("dtype", ALL_FLOATS)
def test_awkward_bounds_equal_the_reference(lib, dtype):
    low, high = np.transpose(awkward_bounds(dtype))
    size = (500, low.size)
    actual = lib.generator().uniform(low, high, size, dtype=dtype)
    assert_same_bits(actual, reference().uniform(low, high, size, dtype=dtype))


@pytest.mark.parametrize("dtype", ALL_FLOATS)
def test_uniforms_are_the_exact_value_rounded_down(lib, dtype):
    u = reference().uniform(size=300, dtype=np.promote_types(dtype, np.float32))
    for x, fraction in zip(lib.generator().uniform(-3, 13, 300, dtype=dtype), u, strict=True):
        exact = -3 + 16 * Fraction(float(fraction))
        assert float(x) <= exact < float(np.nextafter(x, dtype(np.inf)))


@pytest.mark.parametrize(
    ("dtype", "low"), [(np.float16, 64), (np.float32, 1e6), (np.float64, 2**48)]
)
def test_the_end_values_of_a_narrow_interval_get_their_share(rng, dtype, low):
    x = rng.uniform(low, low + 1, 50_000, dtype=dtype)
    wb.check((x.astype(float) - low) * 16, np.full(16, 1 / 16)).assert_passed()


def test_a_float32_interval_may_be_wider_than_float32(rng):
    x = rng.uniform(-3e38, 3e38, 20_000, dtype=np.float32)
    wb.check(x, stats.uniform(-3e38, 6e38)).assert_passed()


def test_float32_normals_are_textbook_box_muller(lib):
    u, v = ((reference().bits(200_000) + 0.5) / 2**32).reshape(-1, 2).T
    radius = np.sqrt(-2 * np.log(u))[:, None]
    exact = radius * np.stack([np.cos(2 * np.pi * v), np.sin(2 * np.pi * v)], axis=1)
    z = lib.generator().normal(size=exact.shape, dtype=np.float32)
    np.testing.assert_allclose(z, exact, rtol=5e-7, atol=1e-14)


def test_float64_normals_are_textbook_box_muller(lib):
    words = reference().bits(200_000).astype(np.uint64)
    u, v = (((words[0::2] | words[1::2] << 32) >> 10) / 2**54).reshape(-1, 2).T
    radius = np.sqrt(-2 * np.log((np.floor(u * 2**52) + 0.5) / 2**52))[:, None]
    exact = radius * np.stack([np.cos(2 * np.pi * v), np.sin(2 * np.pi * v)], axis=1)
    np.testing.assert_allclose(lib.generator().normal(size=exact.shape), exact, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("dtype", "bits"), [(np.float16, 33), (np.float32, 33), (np.float64, 53)])
def test_extreme_words_give_the_normals_reach(lib, dtype, bits):
    furthest = lib.fixed(ZEROS).normal(size=4, dtype=dtype)
    assert furthest[0] == pytest.approx(
        math.sqrt(2 * bits * math.log(2)), rel=float(finfo(dtype).eps)
    )
    nearest = lib.fixed(ONES).normal(size=4, dtype=dtype)
    assert 0 < nearest[0] < 2e-5
    assert np.isfinite([furthest, nearest]).all()


@pytest.mark.parametrize("dtype", ALL_FLOATS)
def test_the_largest_accepted_scale_stays_finite(lib, dtype):
    scale = float(finfo(dtype).max) / (8.5801 if dtype == np.float64 else 6.7701)
    assert np.isfinite(lib.fixed(ZEROS).normal(0, scale, 4, dtype=dtype)).all()


@pytest.mark.parametrize("angle", [2**29 - 1, 2**29, 2**30, 2**31 - 1, 2**31, 7 * 2**29])
@pytest.mark.parametrize("radius", [1, 2**31 - 1, 2**31, 0xB504F2FF, 0xB504F333, 2**32 - 129])
def test_normals_agree_where_their_branches_meet(lib, radius, angle):
    for dtype, block in ((np.float32, (radius, angle) * 2), (np.float64, (0, radius, 0, angle))):
        expected = FixedWords(block, backend="numpy").normal(size=2, dtype=dtype)
        assert_same_bits(lib.fixed(block).normal(size=2, dtype=dtype), expected)


@pytest.mark.parametrize("dtype", [np.float16, ALL_FLOATS[-1]])
def test_16_bit_normals_are_float32_ones_rounded_once(lib, dtype):
    half = lib.generator().normal(0.3, 1.1, 5000, dtype=dtype)
    assert_same_bits(half, reference().normal(0.3, 1.1, 5000, dtype=np.float32).astype(dtype))
    assert lib.fixed(ZEROS).normal(dtype=dtype) == dtype(6.7637)


@pytest.mark.parametrize("dtype", ALL_FLOATS)
def test_subnormal_scales_equal_the_reference(lib, dtype):
    scale = 5 * float(finfo(dtype).smallest_subnormal)
    z = lib.generator().normal(0, scale, 999, dtype=dtype)
    assert z.any()
    assert_same_bits(z, reference().normal(0, scale, 999, dtype=dtype))


@pytest.mark.parametrize("dtype", ALL_FLOATS)
def test_normals_follow_their_law_into_the_tails(rng, dtype):
    wb.check(rng.normal(1, 2, 400_000, dtype=dtype), stats.norm(1, 2)).assert_passed()


@pytest.mark.parametrize("sampler", ["uniform", "normal"])
def test_shapes_and_dtypes(rng, sampler):
    draw = getattr(rng, sampler)
    assert isinstance(draw(), np.float64)
    assert isinstance(draw(np.array(0), Fraction(1, 2), dtype="float32"), np.float32)
    assert draw(size=()).shape == ()
    assert draw(size=(2, 0, 3)).shape == (2, 0, 3)
    assert draw(np.zeros((0, 1)), np.ones(3)).shape == (0, 3)
    assert draw([[0], [0.5]], [1, 2, 3]).shape == (2, 3)
    assert draw(0, [1, 2, 3], [np.int8(4), 3]).shape == (4, 3)
    out = np.empty((5, 3), np.float16)
    assert draw(0, [1, 2, 3], out=out) is out


def test_out_may_overlap_a_parameter(lib):
    loc = np.arange(200_000.0)
    expected = reference().normal(loc[::-1], 1)
    assert_same_bits(lib.generator().normal(loc[::-1], 1, out=loc), expected)
