import numpy as np
import pytest
from scipy import stats

import workbench as wb

from support import BFLOAT16, ONES, ZEROS, FixedWords, assert_same_bits, needs_bfloat16, reference

pytestmark = pytest.mark.slow_on_numba

SWEEP = [
    (1, 0.5),
    (20, 0.4),
    (20, 0.5),  # MXNet is biased from here up
    (100, 0.0999),
    (100, 0.1),
    (100, 0.9),
    (1459, 0.4),  # (1 - p)**n underflows
    (10**8, 0.5),  # too wide in float32
    (2**40, 0.3),
    (2**40, 1e-13),
    (2**40, 2e-11),
    (2**40, 1 - 2**-38),
]


def test_bernoulli_is_a_float64_uniform_below_p(lib):
    p = np.linspace(0, 1, 5001)
    assert_same_bits(lib.generator().bernoulli(p), reference().uniform(size=5001) < p)


@pytest.mark.parametrize("block", [ZEROS, ONES])
def test_certain_bernoullis_hold_for_extreme_words(lib, block):
    assert lib.fixed(block).bernoulli([0, 1]).tolist() == [False, True]


@needs_bfloat16
def test_a_low_precision_p_is_taken_exactly(rng):
    p = np.array([0.01], BFLOAT16)
    wb.check(rng.bernoulli(p, 500_000), [1 - float(p[0]), float(p[0])]).assert_passed()


@pytest.mark.parametrize(("n", "p"), SWEEP)
def test_binomials_follow_their_law_and_equal_the_reference(lib, n, p):
    counts = lib.generator(n).binomial(n, p, 60_000)
    wb.check(counts, stats.binom(n, p)).assert_passed()
    assert_same_bits(counts, reference(n).binomial(n, p, 60_000))


@pytest.mark.parametrize("block", [ZEROS, ONES, (0, 0, *ONES[:2]), (*ONES[:2], 0, 0)])
def test_binomials_of_extreme_words_are_in_range(lib, block):
    n, p = np.transpose(SWEEP)
    counts = lib.fixed(block).binomial(n, p)
    assert (abs(counts - n * p) <= 10 * np.sqrt(n * p * (1 - p)) + 10).all()
    assert ((counts >= 0) & (counts <= n)).all()
    assert_same_bits(counts, FixedWords(block, backend="numpy").binomial(n, p))
    certain = lib.fixed(block).binomial([0, 9, 9, 2**40, 2**40], [0.5, 0, 1, 5e-324, 1])
    assert certain.tolist() == [0, 0, 9, 0, 2**40]


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4"])
def test_parameters_may_have_any_real_dtype(lib, dtype):
    n = np.array([0, 5, 127], dtype)
    assert_same_bits(lib.generator().binomial(n, 0.5), reference().binomial([0, 5, 127], 0.5))
    if n.dtype.kind != "u":
        assert lib.generator().normal(-n, 0).tolist() == [0, -5, -127]


def test_negative_zero_trials_give_plain_zeros(rng):
    n = np.array([-0.0])
    assert_same_bits(rng.binomial(n, 0.9, dtype=float), [0.0])
    assert_same_bits(rng.multinomial(n, [0.5, 0.5], dtype=float), [[0.0, 0.0]])


def test_binomial_shapes(rng):
    assert isinstance(rng.binomial(10.0, 0.5), np.int64)
    assert isinstance(rng.bernoulli(0.5), np.bool_)
    assert rng.binomial([[1], [2]], [0.1, 0.2, 0.3]).shape == (2, 3)
    assert rng.binomial([], 0.5).shape == (0,)


@pytest.mark.parametrize(
    ("dtype", "n"),
    [
        (np.int8, 127),
        (np.uint8, 255),
        (np.uint16, 65535),
        (np.int32, 2**31 - 1),
        (np.uint64, 2**40),
        (np.float16, 2048),
        pytest.param(BFLOAT16, 256, marks=needs_bfloat16),
        (np.float32, 2**24),
        (np.float64, 2**40),
    ],
)
def test_counts_fit_any_dtype_that_holds_n(lib, dtype, n):
    for draw in (
        lambda rng, **kw: rng.binomial(n, [0.3, 1], (20_000, 2), **kw),
        lambda rng, **kw: rng.multinomial(n, [[0.5, 0.5], [0, 1]], 10_000, **kw),
    ):
        assert_same_bits(draw(lib.generator(), dtype=dtype), draw(reference()).astype(dtype))


def test_multinomial_follows_its_joint_law(rng):
    probs = [0.2, 0.5, 0.3]
    counts = rng.multinomial(40, probs, 100_000)
    first, second = np.indices((41, 41)).reshape(2, -1)
    joint = stats.multinomial(40, probs).pmf(np.stack([first, second, 40 - first - second], 1))
    wb.check(counts[:, 0] * 41 + counts[:, 1], joint).assert_passed()


def test_each_row_has_its_own_n_and_probs(rng):
    n, probs = np.array([[3], [10**6]]), np.array([[0.5, 0.5, 0], [0.1, 0.2, 0.7]])
    counts = rng.multinomial(n, probs, 5000)
    assert counts.shape == (2, 2, 5000, 3)
    for i, j in np.ndindex(2, 2):
        assert (counts[i, j].sum(axis=1) == n[i]).all()
        wb.check(counts[i, j, :, 1], stats.binom(n[i, 0], probs[j, 1])).assert_passed()


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_tiny_class_keeps_its_probability_at_either_end(rng, order):
    probs = np.array([1, 1e-17])[order]
    rare = rng.multinomial(2**40, probs, 2_000_000)[:, order][:, 1]
    assert stats.binomtest(int(rare.sum()), rare.size, 2**40 * 1e-17).pvalue > 1e-6


@pytest.mark.parametrize("block", [ZEROS, ONES])
def test_zero_classes_get_no_counts(lib, block):
    assert lib.fixed(block).multinomial(5, np.eye(3)).tolist() == (5 * np.eye(3)).tolist()
    counts = lib.fixed(block).multinomial([7, 2**40], [0, 0.5, 0, 0.5, 0, 0])
    assert not counts[:, [0, 2, 4, 5]].any()
    assert counts.sum(axis=1).tolist() == [7, 2**40]


def test_a_normalised_float32_vector_is_accepted(rng):
    weights = np.array([0.99, 0.99] + [1e-9] * 8, np.float32)
    assert rng.multinomial(100, weights / weights.sum()).sum() == 100


def test_multinomial_edge_shapes(rng):
    assert rng.multinomial(4, [1.0]).tolist() == [4]
    assert rng.multinomial(0, [0.5, 0.5]).tolist() == [0, 0]
    assert rng.multinomial(4, np.ones((0, 3))).shape == (0, 3)
    assert rng.multinomial(4, [0.5, 0.5], (2, 0)).shape == (2, 0, 2)
