import numpy as np
import pytest
from scipy import stats

import workbench as wb

from support import ALL_FLOATS, ONES, ZEROS, FixedWords, assert_same_bits, finfo, reference

pytestmark = pytest.mark.slow_on_numba

inf = np.inf
#: In sigmas. They lie on both sides of each switch between proposals.
INTERVALS = [
    *((-2, 2), (-inf, inf), (-0.01, 1.99), (-0.01, 1.98), (-1, 0.5), (0, 1), (0, 1.01)),
    *((0, inf), (-inf, -3), (2, 2.4), (2, 2.5), (30, inf), (-30.25, -30), (-1e-3, 1e-3)),
]


@pytest.mark.parametrize("dtype", ALL_FLOATS)
def test_scalars_and_arrays_equal_the_reference(lib, dtype):
    laws = [(0.3, 2.0, 0.3 + 2.0 * low, 0.3 + 2.0 * high) for low, high in INTERVALS]
    ours, theirs = lib.generator(), reference()
    for law in [*((*law, 1100) for law in laws), (*np.transpose(laws), (99, len(laws)))]:
        expected = theirs.truncated_normal(*law, dtype=dtype)
        assert_same_bits(ours.truncated_normal(*law, dtype=dtype), expected)


@pytest.mark.parametrize("dtype", ALL_FLOATS)
@pytest.mark.parametrize(("low", "high"), INTERVALS)
def test_the_values_follow_the_law(dtype, low, high):
    low, high = float(dtype(low)), float(dtype(high))
    x = wb.Generator(0).truncated_normal(0, 1, low, high, 50_000, dtype=dtype)
    wb.check(x, stats.truncnorm(low, high)).assert_passed()


@pytest.mark.parametrize("dtype", ALL_FLOATS)
def test_the_ends_take_what_would_round_to_outside(rng, dtype):
    step = float(finfo(dtype).eps)
    inset = 0 if dtype == np.float64 else 0.25
    x = rng.truncated_normal(1, 99, 1 + inset * step, 1 + (4 - inset) * step, 20_000, dtype=dtype)
    shares = np.array([0, 1.25, 1, 1.25, 0] if inset else [0.5, 1, 1, 1, 0.5])
    wb.check((x.astype(float) - 1) / step, shares / shares.sum()).assert_passed()


@pytest.mark.parametrize("a", [8, 30, 1e4, 1e200])
def test_a_far_tail_keeps_its_digits(rng, a):
    """Beyond a, (x² - a²) / 2 is exponential but for a factor a / x in its density."""
    t = rng.truncated_normal(-a, 1, 0, inf, 20_000)
    if a < 100:
        wb.check(stats.norm.sf(a + t) / stats.norm.sf(a), stats.uniform()).assert_passed()
    else:
        wb.check(t * (a + t / 2), stats.expon()).assert_passed()


def test_neighbours_with_different_proposals_are_independent(rng):
    x = rng.truncated_normal(0, 1, [-2, -0.5, 0, 0], [2, 0.5, inf, 1], (20_000, 4))
    u = stats.truncnorm([-2, -0.5, 0, 0], [2, 0.5, inf, 1]).cdf(x)
    wb.check(u, stats.uniform()).assert_passed()


@pytest.mark.parametrize("dtype", ALL_FLOATS)
@pytest.mark.parametrize("block", [ZEROS, ONES, (0, 0, *ONES[2:]), (*ONES[2:], 0, 0)])
def test_extreme_words_and_bounds_stay_inside(lib, dtype, block):
    tiny, huge = float(finfo(dtype).smallest_subnormal), float(finfo(dtype).max)
    awkward = [(0.1, 0.11), (-tiny, 0), (0.5 * tiny, tiny + tiny), (-huge, huge), (huge / 2, huge)]
    low, high = np.transpose([*INTERVALS, *awkward])
    x = lib.fixed(block).truncated_normal(0, 1, low, high, dtype=dtype)
    assert ((low <= x) & (x <= high) & np.isfinite(x)).all()
    expected = FixedWords(block, backend="numpy").truncated_normal(0, 1, low, high, dtype=dtype)
    assert_same_bits(x, expected)
    assert -2 <= lib.fixed(block).truncated_normal(0, 1, -2, 2, dtype=dtype) <= 2


@pytest.mark.parametrize("dtype", [np.float16, ALL_FLOATS[-1]])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_is_rounded_once(lib, dtype, sign):
    step = float(finfo(dtype).eps)
    past_a_tie = sign * (1 + step / 2 + 2**-40)  # which float32 would take back to the tie
    x = lib.generator().truncated_normal(past_a_tie, 1e-20, -2, 2, 9, dtype=dtype)
    assert (x == sign * (1 + step)).all()


@pytest.mark.parametrize("index", [slice(8, 999), slice(3, 999), slice(1, None, 3)])
@pytest.mark.parametrize("bounds", [(-1, 1), (1, 2)])
def test_a_shard_equals_the_whole(lib, index, bounds):
    whole = reference().truncated_normal(0, 1, *bounds, 2000, dtype=np.float32)
    out = np.zeros((whole[index].size, 2), np.float32)[:, 0]
    lib.generator().truncated_normal(0, 1, *bounds, out=out, shard=wb.Shard(2000, index))
    assert_same_bits(out, whole[index])
    far = wb.Shard(2**63, slice(2**63 - 99, None))
    expected = reference().truncated_normal(0, 1, *bounds, shard=far)
    assert_same_bits(lib.generator().truncated_normal(0, 1, *bounds, shard=far), expected)


@pytest.mark.parametrize("bounds", [(-0.01, 2), (1, 2)])
def test_long_calls_equal_the_reference(bounds):
    """With the first, over half of a tile can be rejected."""
    expected = reference().truncated_normal(0, 1, *bounds, 200_001, dtype=np.float32)
    actual = wb.Generator(0).truncated_normal(0, 1, *bounds, 200_001, dtype=np.float32)
    assert_same_bits(actual, expected)
