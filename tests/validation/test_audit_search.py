"""The search of an audit: where it looks, what it finds, and where it says that a fault lies."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.validation.auditing.kinds import KINDS
from workbench.validation.calling.inputs import Inputs

from planted import windows
from support import optional_library, skip_outside_ci

SEEDED = {"rng_library": "numpy", "seed": 0}
#: One listed case and a short range, which keep these audits quick.
POISSON = wb.Kind("poisson", stats.poisson, [(3.0,)], ranges={"mean": (1, 100)})


def poisson_that_is_wrong(low, high, change=lambda draws: draws + 1):
    def poisson(rng, mean, size):
        draws = rng.poisson(mean, size)
        return change(draws) if low <= mean < high else draws

    return poisson


def audit(kind, fn, draws=200_000, **options):
    """Audit fn(rng, ...) with a seeded generator, but without the stage that forces words."""
    rng = np.random.default_rng(0)
    return wb.audit(kind, lambda *given: fn(rng, *given), draws=draws, **options)


def gaps_in(values):
    """Give the ratio between each positive value and the next."""
    positive = np.unique(values[values > 0])
    return positive[1:] / positive[:-1]


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_has_an_input_in_every_window_of_its_parameters(name):
    spaces = KINDS[name].search_spaces(Inputs(dtype="float32"))
    assert spaces
    for space in spaces:
        points = np.array(list(space.spread_cases(np.random.default_rng(1))), float)
        for each, values in zip(space.ranges, points.T, strict=True):
            sides = [values, -values, *([1 - values] if each.is_chance else [])]
            # No whole number lies between 1 and 2.
            sides = [side[side > 1] if each.whole else side for side in sides]
            assert max(gaps_in(side).max(initial=1) for side in sides) <= 1.5, each


@pytest.mark.parametrize("seed", range(3))
def test_the_binomial_has_an_input_in_every_window_of_its_mean(seed):
    (space,) = KINDS["binomial"].search_spaces(Inputs(dtype="float32"))
    n, p = np.array(list(space.spread_cases(np.random.default_rng(seed))), float).T
    means = (n * p)[p <= 0.5]
    assert means.min() < 0.075
    assert means.max() > 1e6 / 1.5
    assert gaps_in(means).max() < 1.5


@pytest.mark.parametrize("seed", range(3))
def test_every_window_has_an_input_at_which_the_other_parameter_hides_nothing(seed):
    own = wb.Kind("beta", stats.beta, [(2.0, 3.0)], ranges=[(0.01, 100), (0.01, 100)])
    for kind in (KINDS["beta"], own):
        (space,) = kind.search_spaces(Inputs(dtype="float64"))
        a, b = np.array(list(space.spread_cases(np.random.default_rng(seed))), float).T
        assert gaps_in(a[b >= 0.5]).max() <= 1.5
        assert gaps_in(b[a >= 0.5]).max() <= 1.5


def test_a_failure_says_where_the_fault_begins_and_ends_and_its_witness_repeats_it():
    fn, kind = poisson_that_is_wrong(8, 12), POISSON
    (failure,) = wb.audit(kind, fn, draws=200_000, **SEEDED).failures
    assert failure.details["region"]["mean"] == pytest.approx([8, 12], rel=0.1)
    assert f"The fault shows {failure.details['where']}." in failure.message
    (again,) = eval(failure.witness).failures
    assert (again.name, again.code, again.pvalue) == (failure.name, failure.code, failure.pvalue)


def test_a_listed_case_s_failure_is_located_and_reported_once():
    report = audit(POISSON, poisson_that_is_wrong(2, 1e9))
    assert not any(row.name.startswith("search") for row in report.failures)
    failure = report["poisson(3.0)"]
    assert failure.details["region"]["mean"] == pytest.approx([2, 100], rel=0.1)
    assert "100, the most tried" in failure.message


def test_two_windows_are_two_failures():
    first, second = poisson_that_is_wrong(5, 7.5), poisson_that_is_wrong(40, 60)
    report = audit(
        POISSON, lambda rng, mean, size: (first if mean < 20 else second)(rng, mean, size)
    )
    regions = sorted(row.details["region"]["mean"] for row in report.failures)
    assert np.array(regions) == pytest.approx(np.array([[5, 7.5], [40, 60]]), rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("axis", ["n", "p", "mean"])
def test_of_several_parameters_the_one_that_decides_is_named(axis):
    of, low = {"n": (lambda n, p: n, 200), "p": (lambda n, p: p, 0.02), "mean": (np.multiply, 14)}[
        axis
    ]

    def binomial(rng, n, p, size):
        draws = rng.binomial(n, p, size)
        return draws + 0.5 if low <= of(n, p) < 1.5 * low else draws

    region = audit("binomial", binomial, draws=1_000_000).failures[0].details["region"]
    assert region == {axis: pytest.approx([low, 1.5 * low], rel=0.1)}


def test_a_quantity_is_named_though_only_one_parameter_reaches_each_of_its_edges():
    """At this corner n cannot rise and p cannot fall, so no two edges can agree."""

    def binomial(rng, n, p, size):
        return rng.binomial(n, p, size) + 0.5 * (8 <= n * p < 16)

    report = audit("binomial", binomial, draws=10_000, case="search: n=10000000, p=1e-06")
    assert report.failures[0].details["region"] == {"mean": pytest.approx([8, 16], rel=0.1)}


def test_an_impossible_value_that_comes_only_once_fails():
    remaining = [-1]

    def once(draws):
        draws[0] = remaining.pop() if remaining else draws[0]
        return draws

    (failure,) = audit(POISSON, poisson_that_is_wrong(20, 30, once)).failures
    assert failure.code == "impossible-value"
    assert "region" not in failure.details


def test_draws_that_chose_a_suspect_never_convict_it():
    """The first batch at each input of the window is far off, and all later draws are sound."""
    seen = []

    def unlucky(rng, mean, size):
        if size == 1:  # Every batch begins with a call of this size.
            seen.append(mean)
        return rng.poisson(mean, size) + (20 <= mean < 30 and seen.count(mean) == 1)

    audit(POISSON, unlucky).assert_passed()
    assert any(seen.count(mean) > 1 for mean in seen if 20 <= mean < 30)


@pytest.mark.parametrize(("low", "verdict"), [(8, "fail"), (50, "pass")])
def test_a_refusal_fails_between_ordinary_values_and_is_a_note_beyond_them(low, verdict):
    kind = wb.Kind("poisson", stats.poisson, [(3.0,), (20.0,)], ranges=[(1, 100)])
    report = audit(kind, poisson_that_is_wrong(low, 1.5 * low, lambda draws: 1 / 0))
    assert report.verdict == verdict
    assert [row.code for row in report.failures + report.notes] in (["raised"], ["refused"])


def test_a_sampler_that_refuses_all_of_a_stated_range_does_not_pass():
    def only_the_listed_mean(rng, mean, size):
        return rng.poisson({3.0: mean}[mean], size)

    kind = wb.Kind("poisson", stats.poisson, [(3.0,)], ranges=[(10, 100)])
    report = audit(kind, only_the_listed_mean)
    assert (report.verdict, report.main_finding.code) == ("inconclusive", "not-searched")


@pytest.mark.parametrize("seed", range(2))
def test_a_waiver_of_a_window_holds_for_any_seed_and_hides_nothing_beyond_it(seed):
    def verdict(low, high):
        fn = poisson_that_is_wrong(low, high)
        return wb.audit(
            POISSON, fn, accept="search: mean from 19 to 41", draws=200_000, **keyed
        ).verdict

    keyed = {"rng_library": "numpy", "seed": seed}
    assert verdict(20, 40) == "pass"
    assert verdict(20, 70) == verdict(5, 7.5) == "fail"


def test_a_waiver_of_the_whole_search_says_that_the_search_stopped():
    report = audit(POISSON, poisson_that_is_wrong(20, 40), accept="search")
    assert report.passed
    assert "left alone" in report["search"].message


def test_a_searched_row_is_waived_without_its_batch():
    fn = poisson_that_is_wrong(8, 12)
    report = audit("poisson", fn, case="search: mean=9 (batch 2)", accept="search: mean=9")
    assert [row.code for row in report.failures + report.notes] == ["accepted"]


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("inference", "wrong-in-inference"),
        ("gradient", "wrong-gradient"),
        ("axis", "mask-shared"),
    ],
)
@pytest.mark.slow
def test_a_dropout_is_searched_in_inference_in_its_gradient_and_along_its_axes(fault, code):
    rng = np.random.default_rng(0)

    def dropout(x, rate, training):
        wrong = fault if 0.13 <= rate < 0.2 else ""
        if not training and wrong != "inference":
            return x
        shape = x.shape[1:] if wrong == "axis" and x.ndim > 1 else x.shape
        kept = rng.random(shape) >= rate
        slope = kept / (1 - rate or 1)
        return x * slope, lambda grad: grad * (kept if wrong == "gradient" else slope)

    (failure,) = wb.audit("dropout", dropout, draws=500_000).failures
    assert failure.code == code
    assert failure.details["region"]["rate"] == pytest.approx([0.13, 0.2], rel=0.1)
    assert not wb.audit("dropout", dropout, draws=10_000, case="search: rate=0.15")


def tried_by(kind, **options):
    """Give the parameters that an audit passes to a sampler which is sound by construction."""
    tried = set()

    def draw(rng, *arguments):
        tried.add(arguments[:-1])
        return kind.law(*arguments[:-1]).rvs(arguments[-1], rng)

    audit(kind, draw, draws=100_000, **options).assert_passed()
    return tried


def test_a_kind_with_no_ranges_is_searched_between_its_listed_values():
    tried = tried_by(wb.Kind("binomial", stats.binom, [(4, 0.25), (40, 0.25)]))
    assert {p for _, p in tried} == {0.25}
    assert all(type(n) is int and 4 <= n <= 40 for n, _ in tried)
    assert gaps_in(np.array([n for n, _ in tried])).max() <= 1.5


def test_whole_values_stay_whole_and_empty_ranges_search_nothing():
    listed = [(2.0,), (9.0,)]
    tried = tried_by(wb.Kind("gamma", stats.gamma, listed))
    assert len(tried) > 2
    assert all(type(shape) is float and shape % 1 == 0 for (shape,) in tried)
    assert tried_by(wb.Kind("gamma", stats.gamma, listed, ranges=())) == set(listed)


def test_inputs_that_have_no_law_are_passed_over():
    kind = wb.Kind("integers", stats.randint, [(0, 6)], ranges=[(0, 20), (0, 20)])
    tried = tried_by(kind)
    assert len(tried) > 6
    assert all(low < high for low, high in tried)


def test_ranges_that_hold_no_law_are_refused():
    kind = wb.Kind("weibull", stats.weibull_min, [(1.5,)], ranges=[(-5, -1)])
    with pytest.raises(ValueError, match="ranges must hold some input with a law"):
        audit(kind, np.random.Generator.weibull)


def test_a_search_that_the_dtype_rules_out_is_listed_as_skipped():
    report = audit("exponential", np.random.Generator.exponential, dtype="float16")
    assert "too coarse" in report["search"].message


def test_no_input_is_tried_at_which_the_law_overflows_the_dtype():
    kind = wb.Kind("lognormal", stats.lognorm, [(1.0,)], ranges=[(1, 40)])
    assert 5 < max(tried_by(kind))[0] < 10


def test_no_input_is_tried_at_which_a_sampler_s_last_bit_would_show():
    kind = wb.Kind("normal", stats.norm, [(0.0, 1.0)], ranges={"loc": (1, 1e6)})
    assert 100 < max(tried_by(kind))[0] < 1e4
    assert tried_by(kind, dtype="float16") == {(0.0, 1.0)}


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ([(1, 2), (3, 4)], "for each of the parameters"),
        ((1, 2), "for each of the parameters"),
        ([(2, 1)], "low below high"),
        ([(0, np.inf)], "finite"),
        ([(1e-100, 1)], "differ by over"),
        ({"mu": (1, 2), "other": (1, 2)}, r"the parameters are \['mu'\]"),
    ],
)
def test_bad_ranges_are_refused(ranges, message):
    with pytest.raises(ValueError, match=message):
        wb.Kind("poisson", stats.poisson, [(3.0,)], ranges=ranges)


def test_any_input_can_be_run_as_a_case():
    fn = poisson_that_is_wrong(8, 12)
    assert not audit("poisson", fn, draws=100_000, case="search: mean=9")
    assert audit("poisson", fn, draws=100_000, case="search: mean=13.5")
    with pytest.raises(ValueError, match="cannot be judged"):
        audit("poisson", fn, case="search: mean=-1")


@pytest.mark.slow
def test_a_fault_that_needs_a_million_draws_is_found_and_located():
    """A million draws put this mean 10 standard errors off. docs/evidence.md tries many more."""

    def poisson(rng, mean, size):
        return rng.poisson(mean + 0.01 * mean**0.5 * (20 <= mean < 30), size)

    (failure,) = audit(POISSON, poisson, draws=None, seconds=None).failures
    assert failure.details["region"]["mean"] == pytest.approx([20, 30], rel=0.2)


def test_a_planted_window_is_wrong_only_inside_it():
    fault = windows.window(5)._replace(standard_errors=100)
    fn = fault.sampler()
    for scale, verdict in ((1.2 * fault.low, "fail"), (1.6 * fault.low, "pass")):
        draws = fn(np.random.default_rng(0), scale, 50_000)
        assert wb.check(draws, stats.expon(scale=scale)).verdict == verdict


_BINOMIAL_IN_CPP = """
#include <cstdint>
#include <random>
static std::mt19937_64 engine;
extern "C" int release() { return _GLIBCXX_RELEASE; }
extern "C" void binomial(int64_t n, double p, int64_t size, int64_t *out) {
    std::binomial_distribution<int64_t> law(n, p);
    for (int64_t i = 0; i < size; i++) out[i] = law(engine);
}
"""


@pytest.mark.slow
def test_the_binomial_of_libstdcxx_fails_just_above_its_switch_of_method(tmp_path):
    if not shutil.which("g++"):
        skip_outside_ci("this needs g++")
    path = tmp_path / "binomial.so"
    command = ["g++", "-O2", "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
    if subprocess.run(command, input=_BINOMIAL_IN_CPP, text=True, check=False).returncode:
        skip_outside_ci("this needs a g++ that uses libstdc++")
    library = ctypes.CDLL(path)
    if library.release() != 12:
        pytest.skip("this fault is known only in libstdc++ 12")
    array = np.ctypeslib.ndpointer(np.int64)
    library.binomial.argtypes = [ctypes.c_int64, ctypes.c_double, ctypes.c_int64, array]

    def binomial(n, p, size):
        out = np.empty(size, np.int64)
        library.binomial(n, p, size, out)
        return out

    report = wb.audit("binomial", binomial, draws=60_000_000)
    regions = [row.details.get("region", {}) for row in report.failures]
    starts = [ends[0] for each in regions for name, ends in each.items() if name not in ("n", "p")]
    assert starts, report
    assert starts == pytest.approx([8] * len(starts), rel=0.15)


@pytest.mark.slow
def test_the_beta_of_pytorch_fails_at_tiny_shapes():
    torch = optional_library("torch")
    if not torch.__version__.startswith("2.13"):
        skip_outside_ci("this fault is known only in PyTorch 2.13")
    report = wb.audit(
        "beta", lambda a, b, size: torch.distributions.Beta(a, b).sample([size]), draws=2_000_000
    )
    region = report.failures[0].details["region"]
    assert region["a"][0] == region["b"][0] == 0.001


@pytest.mark.parametrize(("share", "verdict"), [(0, "pass"), (1e-3, "fail")])
def test_a_searched_input_allows_for_a_sampler_s_last_bits_but_not_for_an_atom(share, verdict):
    """NumPy rounds this gamma several times, so some floats come three times too often."""

    def gamma(rng, shape, scale, size):
        draws = rng.standard_gamma(shape, size, np.float32) * np.float32(scale)
        return np.where(rng.random(size) < share, np.float32(56), draws)

    report = audit("gamma", gamma, draws=3_000_000, case="search: shape=28100.0, scale=0.00199")
    assert report.verdict == verdict
