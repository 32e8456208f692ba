"""The library's samplers pass its audit, forced words included."""

import pytest

import workbench as wb

from support import BFLOAT16


def truncated(dtype):
    return "truncated-normal", dtype, lambda rng, *law: rng.truncated_normal(*law, dtype=dtype)


SAMPLERS = [
    ("uniform", "bfloat16", lambda rng, *law: rng.uniform(*law, dtype=BFLOAT16)),
    ("normal", "bfloat16", lambda rng, *law: rng.normal(*law, dtype=BFLOAT16)),
    ("dropout", "bfloat16", lambda rng, x, rate: rng.dropout(x, rate)),
    *map(truncated, ("float16", "bfloat16", "float32", "float64")),
    ("integers", "float64", lambda rng, *law: rng.integers(*law)),
    ("permutation", "float64", lambda rng, n: rng.permutation(n)),
]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "dtype", "sampler"), SAMPLERS)
def test_our_sampler_passes(kind, dtype, sampler):
    # Each shuffle takes a call of its own.
    draws = 40_000 if kind == "permutation" else 4_000_000
    report = wb.audit(kind, sampler, dtype=dtype, rng_library="workbench", seed=0, draws=draws)
    report.assert_passed()
    assert report["extreme words"].status == "pass"
