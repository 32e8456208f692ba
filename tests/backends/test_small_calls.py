"""The short way gives what the general way gives: the same values, types and errors."""

import itertools
from unittest import mock

import numpy as np
import pytest

import workbench as wb
from workbench.samplers.fast_path import CallRouter

from support import assert_same_bits, reference

inf, nan = np.inf, np.nan
NUMBERS = [0, 1, -0.0, 0.3, 1.0, 1 + 1e-9, 7, -2.5, 2e4, 1e39, 1e308, 10**400, inf, -inf, nan, True]
NUMBERS += [np.float64(0.5), np.int64(3), "1", None]
WHOLE = [0, 1, -129, 127, 128, 129, 2**63 - 1, 2**63, -(2**63), 2**64, 2.0, True]
SIZES = [None, 0, 1, 37, 4096, 4097, -1, (), (2, 3), (2, 0), (-2, -3), (2.0,), (True,), [2], True]
ROW = np.array([0.5, 0, 0.125, 0.375])
ROWS = [
    *(ROW, ROW.astype("f4"), ROW.astype("f2"), ROW.astype(">f8"), ROW[::-1], ROW[None], list(ROW)),
    *(ROW.tolist(), [0, 1], ROW * 1.00001, ROW - 0.1, 0 * ROW, ROW[:0], np.array(1.0), [1.0], None),
    *(np.append(ROW, bad) for bad in (nan, -nan, inf, -inf, -0.0)),
    *(np.full(3, -inf), np.tile(ROW, (2, 1)), np.ma.array(ROW), 5e-324 * (ROW > 0)),
]
DTYPES = [None, "float32", np.float16]
CALLS = {
    "uniform": (lambda r, a, b, d: r.uniform(a, b, 9, dtype=d), NUMBERS, NUMBERS, DTYPES),
    "normal": (lambda r, a, b, d: r.normal(a, b, 9, dtype=d), NUMBERS, NUMBERS, DTYPES),
    "loc and scale": (lambda r, a, b: r.truncated_normal(a, b, -1, 9, 9), NUMBERS, NUMBERS),
    "bounds": (
        lambda r, a, b, d: r.truncated_normal(0.5, 0.01, a, b, 9, dtype=d),
        *(NUMBERS, NUMBERS, DTYPES[:2]),
    ),
    "bernoulli": (lambda r, p, size: r.bernoulli(p, size), NUMBERS, SIZES),
    "binomial": (lambda r, n, p: r.binomial(n, p, 9), [*NUMBERS, 2**40, 2**40 + 1], NUMBERS),
    "integers": (lambda r, a, b, d: r.integers(a, b, 9, dtype=d), WHOLE, WHOLE, [None, "int8"]),
    "dtype": (lambda r, d: r.normal(dtype=d), [int, ">f8", "nonsense", [], 0, np.longdouble, "O"]),
    "bits": (lambda r, size: r.bits(size), SIZES),
    "permutation": (lambda r, n: r.permutation(n), SIZES),
    "dropout": (lambda r, x, rate: r.dropout(x, rate), ROWS, NUMBERS),
    "mask": (lambda r, x: r.dropout(x, 0.3, return_mask=True)[1].apply(x), ROWS),
    "categorical": (
        lambda r, form, row, draws: r.categorical(**{form: row}, draws=draws),
        *(["probs", "weights", "logits"], ROWS, SIZES),
    ),
    "two forms": (lambda r, a, b, c: r.categorical(a, weights=b, logits=c), *[[None, ROW]] * 3),
    "multinomial": (lambda r, row, draws: r.multinomial(9, row, draws), ROWS, SIZES),
    "trials": (lambda r, n: r.multinomial(n, ROW), NUMBERS),
}


def outcome(call, rng, arguments):
    try:
        result = call(rng, *arguments)
    except (TypeError, ValueError) as error:
        return type(error), str(error), 0
    return type(result), "", result


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_any_arguments_get_the_references_answer(name):
    call, *choices = CALLS[name]
    fast, plain = wb.Generator(0, backend="numba"), reference()
    for arguments in itertools.product(*choices):
        (*ours, result), (*theirs, expected) = (outcome(call, r, arguments) for r in (fast, plain))
        assert (ours, fast.state) == (theirs, plain.state), arguments
        assert_same_bits(result, expected)


USUAL = {
    "bits": lambda r: r.bits(),
    "uniform": lambda r: r.uniform(-1, 2.5, (3, 4)),
    "normal": lambda r: r.normal(size=100, dtype=np.float32),
    "truncated normal": lambda r: r.truncated_normal(0, 1, -2, 2, 1100),
    "integers": lambda r: r.integers(-(2**63), 5, 1100),
    "permutation": lambda r: r.permutation(3000),
    "bernoulli": lambda r: r.bernoulli(0.3, 9),
    "binomial": lambda r: r.binomial(1000, 0.3, 1100),
    "multinomial": lambda r: r.multinomial(1000, ROW, 99),
    "categorical": lambda r: r.categorical([0.25, 0.75], 1100),
    "dropout": lambda r: r.dropout(np.ones((33, 41)).T, return_mask=True)[1].kept,
}


@pytest.mark.parametrize("name", USUAL)
def test_usual_calls_take_the_short_way(name):
    rng, expected = wb.Generator(0, backend="numba"), USUAL[name](reference())
    with mock.patch.object(CallRouter, "_next_stream", side_effect=AssertionError):
        assert_same_bits(USUAL[name](rng), expected)
