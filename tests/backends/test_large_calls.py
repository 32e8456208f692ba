"""The kernels that only large calls reach on the Numba backend, against the reference."""

from importlib import import_module

import numpy as np
import pytest

import workbench as wb
from workbench.backends.numba import weights
from workbench.backends.numpy.categorical import summarise

from support import ONES, ZEROS, FixedWords, assert_same_bits, reference

COUNT = 2**17 + 37
INPUTS = np.random.default_rng(0)


def both(call):
    assert_same_bits(call(wb.Generator(3)), call(reference(3)))


@pytest.mark.parametrize(
    ("n", "p"),
    [
        (1000, 0.3),
        (20, 0.5),  # candidates fall outside 0..n, and near both ends
        (19, 0.5),  # the longest walks of inversion
        (2**40, 1 - 2**-38),
        (np.floor(2 ** INPUTS.uniform(-1, 40, COUNT)), 10 ** INPUTS.uniform(-13, 0, COUNT)),
        (INPUTS.integers(0, 60, COUNT), INPUTS.choice([0, 1, 5e-324, 0.4, 0.9], COUNT)),
    ],
    ids=["usual", "edge of rejection", "edge of inversion", "huge", "any", "degenerate"],
)
def test_batched_binomials(n, p):
    both(lambda rng: rng.binomial(n, p, COUNT))


@pytest.mark.parametrize(("rows", "draws"), [(1, 20_001), (20_001, 1), (13, 1500)])
def test_batched_multinomials(rows, draws):
    inputs = np.random.default_rng(1)
    probs = inputs.dirichlet(np.full(8, 0.4), rows)
    probs[1::3, 3:] = 0
    probs[1::3, 0] += 0.1
    probs /= probs.sum(axis=1, keepdims=True)
    n = np.floor(10 ** inputs.uniform(-0.5, 4, rows)) if rows > 1 else 300
    both(lambda rng: rng.multinomial(n, probs, draws, dtype=np.int32))


# All zeros and all ones fail every attempt of BTRS. The third is accepted at once.
@pytest.mark.parametrize("block", [ZEROS, ONES, (0, 0xA0000000, 0, 0x40000000)])
def test_forced_words_go_through_the_batched_kernels(block, monkeypatch):
    monkeypatch.delattr(import_module("workbench.backends.numba.multinomial"), "row_by_row")
    n = np.full(COUNT, 15)  # inversion, but for a few that may use up all their attempts
    n[::1000] = 1000
    fast, plain = (FixedWords(block, backend=name) for name in ("numba", "numpy"))
    for call in (
        lambda rng: rng.binomial(n, np.full(COUNT, 0.3)),
        lambda rng: rng.multinomial(n, [0.3, 0.5, 0.2]),
    ):
        counts = call(fast)
        assert_same_bits(counts, call(plain))
        assert len(np.unique(counts, axis=0)) == 2  # one outcome for each n


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [1025, 2048, 50_257])
def test_few_draws_from_long_rows(classes, dtype):
    values = np.random.default_rng(2).normal(0, 3, (40, classes)).astype(dtype)
    values[::2, :1024] = values[1::4, -1000:] = -np.inf
    values[:, 1024] = 0
    draws = min(classes // 1024, 5)
    tiny = np.exp(values) * np.finfo(dtype).smallest_normal / 2**20
    for given in ({"logits": values}, {"weights": np.exp(values)}, {"weights": tiny}):
        both(lambda rng, given=given: rng.categorical(**given, draws=draws))
        for block in (ZEROS, ONES):
            fast, plain = (FixedWords(block, backend=name) for name in ("numba", "numpy"))
            assert_same_bits(fast.categorical(**given), plain.categorical(**given))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_summaries_of_long_rows(dtype):
    matrix = np.random.default_rng(3).normal(size=(20, 5000)).astype(dtype)
    matrix[1] = -abs(matrix[1])
    for row, odd in enumerate([np.nan, -np.nan, np.inf, -np.inf], 2):
        matrix[row, 17] = matrix[row + 4, -1] = odd
    (maxima, minima, sums), expected = (
        weights.summarise(matrix, "probs")[:3],
        summarise(matrix, "probs"),
    )
    numbers = ~np.isnan(expected[0])
    assert_same_bits(maxima, expected[0])
    assert_same_bits(minima[numbers], expected[1][numbers])
    np.testing.assert_allclose(sums, expected[2], atol=1e-9)


@pytest.mark.parametrize(("bad", "message"), [(-1e-9, "not negative"), (0.5, "row 9 sums to 1.49")])
def test_a_bad_entry_in_a_large_table_is_refused(bad, message):
    probs = np.full((10, 2**14), 2.0**-14, np.float32)
    probs[9, -1] = bad
    with pytest.raises(ValueError, match=message):
        wb.Generator(0).categorical(probs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_rows_are_judged_by_their_true_sums(dtype):
    tolerance, probs = np.finfo(dtype).eps ** 0.5, INPUTS.dirichlet(np.ones(30_000), 5)
    probs[3] *= 1 + 0.9 * tolerance
    both(lambda rng: rng.categorical(probs.astype(dtype), 2))
    probs[3] *= 1 + 0.2 * tolerance
    with pytest.raises(ValueError, match="row 3 sums to 1"):
        wb.Generator(0).categorical(probs.astype(dtype))
    for bad in (np.nan, -np.nan, np.inf, -1e-30):
        probs[4, -1] = bad
        with pytest.raises(ValueError, match=r"probs\[4, 29999\]"):
            wb.Generator(0).categorical(probs.astype(dtype))
