"""torch's laws of rows that are judged through a map to uniforms: their rules and their limits."""

import math

import pytest

import workbench as wb
from workbench.validation.laws.stated import mapped

from support import optional_library


@pytest.fixture
def torch():
    return optional_library("torch")


@pytest.fixture(params=["relaxed", "logistic"])
def on_the_simplex(request, torch):
    """Make a distribution of so many shares."""
    kinds = torch.distributions
    if request.param == "logistic":
        return lambda shares: kinds.LogisticNormal(torch.zeros(shares - 1), 1.0)
    return lambda shares: kinds.RelaxedOneHotCategorical(torch.tensor(1.0), torch.ones(shares))


def codes(draws, law, **options):
    return [row.code for row in wb.check(draws, law, **options).failures]


def test_many_shares_must_still_sum_to_1(on_the_simplex):
    d = on_the_simplex(1000)
    draws = d.sample((8,))
    assert not codes(draws, d)
    assert "impossible-value" in codes(1.001 * draws, d)


def test_a_few_copied_rows_fail(on_the_simplex):
    d = on_the_simplex(6)
    draws = d.sample((2000,))
    draws[[700, 1500]] = draws[[3, 90]]
    assert "repeated-row" in codes(draws, d)


def test_a_row_at_a_corner_fails(torch, on_the_simplex):
    d = on_the_simplex(3)
    draws = d.sample((2000,))
    assert not codes(draws, d)
    draws[1234] = torch.tensor([0.0, 1.0, 0.0])
    extremes = wb.check(draws, d)["extremes"]
    assert extremes.status == "fail"
    assert "row 1,234" in extremes.message


def test_rows_beyond_those_that_can_be_judged_cannot_pass(torch, monkeypatch):
    d = torch.distributions.LogisticNormal(torch.zeros(3), 1.0)
    monkeypatch.setattr(mapped, "_PILOT_BLOCK", 2**8)
    monkeypatch.setattr(mapped, "_MOST_PILOT_BLOCKS", 4)
    draws = d.sample((6000,))
    assert wb.check(draws[:4096], d).passed
    assert wb.check(draws, d).verdict == "inconclusive"
    draws[3000:] = draws[3000:].sort().values
    assert wb.check(draws[:4096], d).verdict == "fail"


def test_shares_that_rounding_has_wiped_out_cannot_pass(torch):
    probs = torch.tensor([0.2, 0.3, 0.5])
    d = torch.distributions.RelaxedOneHotCategorical(torch.tensor(0.02), probs)
    report = wb.check(d.sample((4000,)), d)
    assert report.verdict == "inconclusive"
    assert report.against.endswith("judged in 1 way")


def test_a_class_whose_logit_is_minus_infinity_must_get_nothing(torch):
    logits = torch.tensor([0.0, -math.inf, 1.0, 0.5])
    d = torch.distributions.RelaxedOneHotCategorical(torch.tensor(0.5), logits=logits)
    draws = d.sample((4000,))
    assert wb.check(draws, d).passed
    draws[7, 1] = 1e-9
    assert "-inf must get 0" in wb.check(draws, d)["support"].message


def test_rounding_may_be_a_dtype_of_torch(torch, on_the_simplex):
    d = on_the_simplex(3)
    assert wb.check(d.sample((4000,)).double(), d, rounding=torch.float32).passed
