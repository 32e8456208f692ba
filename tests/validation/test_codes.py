"""What a program may read in a finding, whatever its message says."""

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.validation.battery.exact import combined

Z = np.random.default_rng(3).normal(size=100_000)


@pytest.mark.parametrize(
    ("data", "test", "code", "has_cause"),
    [
        (Z.clip(-3, 3), "tails", "tail-cut", True),
        (Z + 0.1, "location", "too-high", False),
        (Z * 0.9, "spread", "too-narrow", False),
        (np.append(Z, np.nan), "support", "not-finite", False),
        (np.sort(Z), "serial-dependence", "sorted", False),
        (np.tile(Z, 2), "repeated-blocks", "repeated-block", True),
    ],
)
def test_a_fault_has_its_code(data, test, code, has_cause):
    report = wb.check(data, stats.norm())
    assert (report[test].code, bool(report[test].cause)) == (code, has_cause)
    assert report[test].cause in report[test].message
    assert report.reach is None
    assert all(finding.code for finding in report.findings + report.notes + report.skipped)


def test_a_pass_has_a_reach_that_agrees_with_draws_needed():
    report = wb.check(Z, stats.norm())
    assert {(f.code, f.cause) for f in report.findings if f.status == "pass"} == {
        ("consistent", "")
    }
    assert wb.draws_needed(cdf_gap=report.reach.cdf_gap) == pytest.approx(Z.size, abs=1)


@pytest.mark.parametrize(
    ("pvalues", "shares", "expected"),
    [
        ([0.01, 0.5], None, 0.02),
        ([0.01, 0.02], [0.1, 0.8], 0.025),
        ([0.01], 0.25, 0.04),
        ([1.0, 0.3], [0, 1], 0.3),
        ([0.0, 0.3], [0, 1], 0),
        ([0.3, float("nan")], None, 0),
        ([], None, 1),
    ],
)
def test_pvalues_combine_by_their_shares(pvalues, shares, expected):
    assert combined(pvalues, shares) == pytest.approx(expected)
