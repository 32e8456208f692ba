"""An audit of a `Kind` that the user has defined."""

import numpy as np
import pytest
from scipy import stats

import workbench as wb

POISSON = wb.Kind("poisson", stats.poisson, ordinary=[(0.1,), (2000.0,)], extreme=[(1e5,)])


def test_a_fault_at_one_parameter_fails_that_case_alone():
    g = np.random.default_rng(0)
    report = wb.audit(POISSON, lambda mean, size: g.poisson(min(mean, 1e4), size), draws=200_000)
    assert [finding.name for finding in report.failures] == ["poisson(100000.0)"]


@pytest.mark.parametrize(("most", "verdict"), [(1e4, "pass"), (1e3, "inconclusive")])
def test_a_pass_needs_every_ordinary_parameter(most, verdict):
    g = np.random.default_rng(0)

    def poisson(mean, size):
        if mean > most:
            raise NotImplementedError
        return g.poisson(mean, size)

    assert wb.audit(POISSON, poisson, draws=200_000).verdict == verdict


def test_parameters_are_exact_in_the_dtype_and_a_law_may_have_rows():
    g = np.random.default_rng(0)
    received = set()

    def counts(n, weights, size):
        received.add((type(n), weights.dtype, weights.tolist()[0]))
        return g.multinomial(n, weights.astype(float) / weights.sum(dtype=float), size)

    kind = wb.Kind("counts", lambda n, w: stats.multinomial(n, w / w.sum()), [(3, [0.1, 0.7])])
    wb.audit(kind, counts, dtype="float16", draws=200_000).assert_passed()
    assert received == {(int, np.dtype("float16"), float(np.float16(0.1)))}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((stats.poisson(3), [(3.0,)]), "law must be a function"),
        ((stats.poisson, []), "at least one"),
        ((stats.poisson, [3.0]), r"tuples, such as \(3.0,\)"),
        ((stats.poisson, [(-3.0,)]), "outside their range"),
        ((lambda p: {"a": p, "b": 1 - p}, [(0.5,)]), "cannot have labels"),
    ],
)
def test_a_bad_kind_is_not_blamed_on_the_sampler(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wb.audit(wb.Kind("poisson", *arguments), pytest.fail)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_rounded_probabilities_are_normalised_for_the_law(dtype):
    g = np.random.default_rng(0)

    def counts(n, probs, size):
        return g.multinomial(n, probs.astype(float) / probs.astype(float).sum(), size)

    kind = wb.Kind("counts", stats.multinomial, [(10, [0.6, 0.4, 0.0])])
    wb.audit(kind, counts, dtype=dtype, draws=200_000).assert_passed()


def test_a_parameter_that_the_dtype_cannot_hold_is_skipped():
    kind = wb.Kind("geometric", stats.geom, [(0.5,)], [(1e-9,)])
    report = wb.audit(kind, np.random.default_rng(0).geometric, dtype="float16", draws=200_000)
    assert report.passed
    assert [finding.code for finding in report.skipped] == ["out-of-range"]
