from functools import partial

import numpy as np
import pytest
from scipy import special

import workbench as wb
from workbench.backends.protocol import Stream

from support import (
    ALL_FLOATS,
    ONES,
    ZEROS,
    assert_same_bits,
    reference,
)

pytestmark = pytest.mark.slow_on_numba

PROBS = np.array([0.1, 0.3, 0, 0.02, 0.2, 0.1, 0.04, 0.24])
with np.errstate(divide="ignore"):
    LOGITS = np.log(PROBS)


def awkward_rows(classes, dtype):
    """Rows that are flat, steep, tied and masked, with settings at and beyond every edge."""
    rng, rows = np.random.default_rng(classes), 12 if classes < 1000 else 4
    logits = rng.normal(size=(rows, classes)) * rng.choice([0, 0.01, 1, 4, 1000], (rows, 1))
    logits[::3] = logits[::3].round()
    masked = rng.random(logits.shape) < rng.choice([0, 0.5, 0.99], (rows, 1))
    masked[:, rng.integers(classes)] = False
    return np.where(masked, -np.inf, logits).astype(dtype), {
        "temperature": rng.choice([0, 1e-300, 0.3, 1, 1, 2, 1e300], rows),
        "top_k": rng.choice([0, 0, 1, 2, 5, 50, 3000], rows),
        "top_p": rng.choice([1, 1e-30, 0.5, 0.9, 1 - 2**-53], rows),
        "min_p": rng.choice([0, 0, 0, 1e-320, 0.01, 0.3, 1], rows),
    }


@pytest.mark.parametrize("dtype", ALL_FLOATS)
@pytest.mark.parametrize("classes", [1, 2, 7, 257, 1025, 20_000])
def test_every_backend_gives_the_reference_bits(lib, classes, dtype):
    logits, settings = awkward_rows(classes, dtype)
    given = (logits, np.arange(len(logits)) << 40, np.arange(len(logits)) << 30)
    expected = wb.sample_tokens(*given, return_log_prob=True, backend="numpy", **settings)
    for actual, due in zip(
        lib.sample_tokens(*given, return_log_prob=True, **settings), expected, strict=True
    ):
        assert_same_bits(actual, due)
    probs = lib.token_probs(logits, **settings)
    assert_same_bits(probs, wb.token_probs(logits, backend="numpy", **settings))
    np.testing.assert_allclose(probs.sum(axis=1), 1, rtol=1e-12)
    assert not probs[np.isinf(logits)].any()
    assert np.take_along_axis(probs, expected[0][:, None], axis=1).all()


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, PROBS),
        ({"top_k": 0, "top_p": 1, "min_p": 0}, PROBS),
        ({"temperature": 0.5}, PROBS**2),
        ({"temperature": 0}, PROBS == 0.3),
        ({"temperature": 1e-320}, PROBS == 0.3),
        ({"temperature": 1e300}, PROBS > 0),
        ({"top_k": 3}, PROBS * (PROBS >= 0.2)),
        ({"top_k": 4}, PROBS * (PROBS >= 0.1)),  # both of a tie
        ({"top_k": 2**63}, PROBS),
        ({"top_p": 0.55}, PROBS * (PROBS >= 0.2)),  # with the token that crosses
        ({"top_p": 0.75}, PROBS * (PROBS >= 0.1)),
        ({"top_p": 1e-300}, PROBS == 0.3),
        ({"min_p": 0.1}, PROBS * (PROBS >= 0.04)),
        ({"min_p": 1}, PROBS == 0.3),
        ({"top_k": 3, "top_p": 0.7}, PROBS * (PROBS >= 0.24)),  # of top-k's mass
        ({"top_p": 0.7, "min_p": 0.5}, PROBS * (PROBS >= 0.2)),  # before min-p cuts
        ({"temperature": 0.5, "min_p": 0.5}, PROBS**2 * (PROBS >= 0.24)),
    ],
)
def test_the_filters_in_their_order(lib, settings, kept):
    np.testing.assert_allclose(lib.token_probs(LOGITS, **settings), kept / kept.sum(), rtol=1e-12)


def test_temperature_0_takes_the_first_largest(lib):
    logits = np.full((2, 700), -1, np.float32)
    logits[0, [300, 20, 699]], logits[1, [400, 600]] = 5, [-0.0, 0.0]
    tokens, logs = lib.sample_tokens(logits, [1, 2], 0, temperature=0, return_log_prob=True)
    assert (tokens.tolist(), logs.tolist()) == ([20, 400], [0, 0])


@pytest.mark.parametrize("dtype", ALL_FLOATS)
def test_with_no_filter_a_row_is_a_categorical_draw(lib, dtype):
    logits = (3 * np.random.default_rng(0).normal(size=(3, 3000))).astype(dtype)
    seeds, steps = [1, 2**64 - 1, 2**63], [5, 2**40, 0]
    tokens, logs = lib.sample_tokens(logits, seeds, steps, return_log_prob=True)
    for row, (seed, step) in enumerate(zip(seeds, steps, strict=True)):
        rng = wb.Generator.from_state(reference(seed).state | {"calls": step}, backend="numpy")
        token, log = rng.categorical(logits=logits[row], return_log_prob=True)
        assert_same_bits(tokens[row], token)
        assert_same_bits(logs[row], log)


def test_a_row_ignores_its_batch_and_its_layout(lib):
    logits, seeds = np.random.default_rng(1).normal(size=(6, 90)), np.arange(6)
    draw = partial(lib.sample_tokens, steps=3, top_p=0.9)
    tokens = draw(logits, seeds)
    assert [draw(logits[i], i) for i in range(6)] == tokens.tolist()
    assert_same_bits(draw(logits[::-2], seeds[::-2]), tokens[::-2])
    assert_same_bits(draw(np.asfortranarray(logits), seeds), tokens)
    assert_same_bits(draw(logits.astype(">f8"), seeds), tokens)
    last_place = np.stack([-logits, logits], axis=1).reshape(2, 3, 2, 90)[:, :, -1]
    assert_same_bits(draw(last_place, seeds.reshape(2, 3)), tokens.reshape(2, 3))
    assert draw(logits[:0], seeds[:0]).shape == (0,)


def test_log_probabilities_are_of_the_filtered_law(lib):
    logits = np.random.default_rng(2).normal(size=(5, 40))
    settings = {"temperature": 0.7, "top_k": 9}
    tokens, logs = lib.sample_tokens(logits, range(5), 0, return_log_prob=True, **settings)
    cut = np.sort(logits)[:, -9:-8]
    exact = special.log_softmax(np.where(logits >= cut, logits / 0.7, -np.inf), axis=1)
    np.testing.assert_allclose(logs, exact[range(5), tokens], rtol=1e-13)


@pytest.mark.parametrize("dtype", ALL_FLOATS)
@pytest.mark.parametrize("settings", [{"top_k": 2}, {"top_p": 0.9}, {"min_p": 0.5}])
def test_no_word_draws_a_masked_or_filtered_token(lib, monkeypatch, dtype, settings):
    logits, for_rows = np.array([-np.inf, 0, 5, -np.inf, 5, 0, -np.inf], dtype), Stream.for_rows
    for block, token in ((ZEROS, 2), (ONES, 4)):
        forced = lambda *given, block=block: for_rows(*given)._replace(fixed_block=block)  # noqa: E731
        monkeypatch.setattr(Stream, "for_rows", forced)
        assert lib.sample_tokens(logits, 0, 0, **settings) == token


@pytest.mark.parametrize("dtype", ALL_FLOATS)
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "row 2 holds nan"), (-np.nan, "row 2 holds nan"), (np.inf, "row 2 holds inf")],
)
def test_a_bad_logit_is_refused_by_row(lib, dtype, value, message):
    logits = np.zeros((4, 600), dtype)
    logits[2, 555] = value
    for call in (partial(lib.sample_tokens, seeds=range(4), steps=0, top_k=1), lib.token_probs):
        with pytest.raises(ValueError, match=message):
            call(logits)
    logits[2] = -np.inf
    with pytest.raises(ValueError, match="row 2 is all -inf"):
        lib.sample_tokens(logits, range(4), 0, temperature=0)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"temperature": [1, -1, 1]}, ValueError, "temperature must .* -1.0 for row 1"),
        ({"temperature": np.inf}, ValueError, "temperature must be finite.* for every row"),
        ({"top_k": np.array([1, 1, -1])}, ValueError, "0 for off, but is -1 for row 2"),
        ({"top_k": 2.5}, TypeError, "top_k must be an integer"),
        ({"top_k": True}, TypeError, "top_k must be an integer"),
        ({"top_p": [0, 1, 1]}, ValueError, "top_p must be above 0.* row 0"),
        ({"top_p": [1, np.nan, 1]}, ValueError, "nan for row 1"),
        ({"min_p": [0, 0, 1.5]}, ValueError, "min_p must .* 1.5 for row 2"),
        ({"min_p": [0, 0]}, ValueError, r"one entry for each row .* has shape \(2,\)"),
        ({"seeds": 7}, ValueError, "would share one uniform"),
        ({"seeds": [7]}, ValueError, "would share one uniform"),
        ({"seeds": [1, 2**64, 3]}, ValueError, "18446744073709551616 for row 1"),
        ({"seeds": np.ones(3)}, TypeError, "seeds must be an integer"),
        ({"steps": [0, 0, -1]}, ValueError, "steps must .* -1 for row 2"),
        ({"steps": None}, TypeError, "steps must be an integer"),
    ],
)
def test_a_bad_setting_is_refused_by_row(lib, given, error, message):
    with pytest.raises(error, match=message):
        lib.sample_tokens(np.zeros((3, 5)), **{"seeds": [1, 2, 3], "steps": 0} | given)
