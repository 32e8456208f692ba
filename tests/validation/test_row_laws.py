"""Laws of whole rows, and laws for each element."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest
from scipy import special, stats

import workbench as wb
from workbench.laws import Bits, Permutation, WithoutReplacement
from workbench.validation.laws.reading import read_law
from workbench.validation.laws.structured.clocks import inclusion_chances, set_chances
from workbench.validation.values.grids import Recording

from contrasts import COVARIANCE, DEVIATIONS, LAWS, LOGITS, MEANS, gumbel_top, lcg
from support import BFLOAT16, failed

needs_objects = pytest.mark.skipif(
    not hasattr(stats, "Binomial"), reason="SciPy's newer objects need version 1.16"
)


@pytest.fixture
def g():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", LAWS)
def test_the_sound_sampler_passes_and_the_faulty_one_fails(name, g, tmp_path):
    law, sound, _, faulty = LAWS[name]
    good, bad = wb.check(sound(g), law), wb.check(faulty(g), law)
    assert (good.verdict, bad.verdict) == ("pass", "fail")
    assert 0 < good.reach.cdf_gap < 1
    assert bad.pvalue <= bad.alpha < good.pvalue
    for report in (good, bad):
        report.save(tmp_path / "report.json")
        assert wb.Report.load(tmp_path / "report.json") == report


@pytest.mark.parametrize("name", LAWS)
def test_a_law_can_be_sent_to_workers(name, g):
    law, rows = read_law(LAWS[name].law), np.asarray(LAWS[name].sound(g))
    for structure in law.structures(Recording(rows.dtype), 1000):
        assert pickle.loads(pickle.dumps(structure)).description == structure.description


@pytest.mark.slow
@pytest.mark.parametrize("name", LAWS)
def test_false_alarms_stay_within_alpha(name, g):
    law, sound, *_ = LAWS[name]
    alarms = sum(wb.check(sound(g), law, alpha=9e-4).pvalue < 0.1 for _ in range(25))
    assert stats.binom.sf(alarms - 1, 25, 0.1) > 1e-4


@pytest.mark.parametrize("name", ["a normal for each of 8 elements", "8 rows of 50 classes"])
def test_elements_that_share_their_noise_each_pass_alone(name, g):
    law, _, _, faulty = LAWS[name]
    rows = faulty(g)
    alone = law if isinstance(law, np.ndarray) else map(stats.norm, MEANS, DEVIATIONS)
    assert all(wb.check(column, law) for column, law in zip(rows.T, alone, strict=True))
    assert wb.check(rows, law).failures[0].aspect == "independence"


def test_two_distant_elements_that_share_their_noise_are_named(g):
    z = g.normal(size=(2000, 8))
    z[:, 6] = z[:, 1]
    report = wb.check(MEANS + DEVIATIONS * z, stats.norm(MEANS, DEVIATIONS))
    assert "Columns 1 and 6" in report["element-pairs"].message
    assert report["element-pairs"].status == "fail"


def test_an_axis_of_length_one_broadcasts(g):
    law, probs = stats.norm(MEANS[:, None], 2), special.softmax(LOGITS, axis=1)[:, None]
    assert wb.check(g.normal(MEANS[:, None], 2, (8, 3000)), law).n == 3000
    assert not wb.check(MEANS[:, None] + g.normal(0, 2, 3000), law)
    assert wb.check(LAWS["8 rows of 50 classes"].sound(g).T, probs)
    with pytest.raises(ValueError, match=r"give the law the shape \(8, 1\)"):
        wb.check(np.zeros((8, 3000)), stats.norm(MEANS))


def test_one_draw_from_each_of_many_laws_is_enough(g):
    means, logits = g.normal(size=100_000), 2 * g.normal(size=(20_000, 30))
    assert wb.check(g.normal(means, 2), stats.norm(means, 2))
    assert "means" in failed(wb.check(g.normal(0.8 * means, 2), stats.norm(means, 2)))
    probs, noise = special.softmax(logits, axis=1), g.gumbel(size=logits.shape)
    assert wb.check((logits + noise).argmax(axis=1), probs)
    assert not wb.check((logits / 0.9 + noise).argmax(axis=1), probs)


def test_each_element_is_rounded_and_bounded_as_a_single_law_is(g):
    shapes, law = np.array([0.001, 0.1, 2, 50]), stats.uniform(MEANS, 2)
    assert wb.check(g.gamma(shapes, 1, (20_000, 4)).astype("f4"), stats.gamma(shapes))
    assert wb.check(g.normal(MEANS, 1, (20_000, 8)).astype(BFLOAT16), stats.norm(MEANS))
    ours = wb.Generator(0, backend="numpy").uniform(MEANS, MEANS + 2, (20_000, 8), dtype="f2")
    nearest = g.uniform(MEANS, MEANS + 2, (20_000, 8)).astype("f2")
    assert wb.check(ours, law)
    assert wb.check(nearest, law, closed=True)
    assert "closed=True" in wb.check(nearest, law).failures[0].message


@pytest.mark.parametrize("wrong", [np.nan, -1, 2.5, 50])
def test_an_impossible_element_is_named(wrong, g):
    law, sound, *_ = LAWS["8 rows of 50 classes"]
    rows = sound(g).astype(float)
    rows[7, 3] = wrong
    first = wb.check(rows, law).failures[0]
    assert (first.code, first.statistic) == ("impossible-value", 1)
    assert "element [3]" in first.message


@needs_objects
@pytest.mark.parametrize(
    "make",
    [
        lambda: stats.Normal(),
        lambda: stats.Normal(mu=MEANS, sigma=DEVIATIONS),
        lambda: stats.Uniform(a=1, b=3),
        lambda: stats.Binomial(n=10, p=0.3),
        lambda: stats.Mixture([stats.Normal(), stats.Normal(mu=3, sigma=0.5)], weights=[0.3, 0.7]),
        lambda: stats.truncate(stats.Normal(), 1, 3),
        lambda: 3 * stats.make_distribution(stats.gamma)(a=2.0) + 1,
        lambda: stats.make_distribution(stats.poisson)(mu=4.0),
        lambda: stats.make_distribution(stats.poisson)(mu=[1.0, 5.0]),
    ],
)
def test_scipys_newer_objects(make, g):
    law = make()
    first, second = law.sample((2, 5000), rng=g)
    assert wb.check(first, law)
    assert not wb.check(np.maximum(first, second), law)


def test_normal_vectors_may_be_singular_and_cannot_pass_when_too_coarse(g):
    flat = stats.multivariate_normal([0, 0, 1], [[1, 1, 0], [1, 1, 0], [0, 0, 0]], True)
    assert wb.check(flat.rvs(5000, g), flat)
    assert "support" in failed(wb.check(g.normal([0, 0, 1], [1, 1, 0], (5000, 3)), flat))
    law = stats.multivariate_normal(np.zeros(3), COVARIANCE)
    assert wb.check(law.rvs(20_000, g).round(), law, rounding=1).main_finding.code == "too-coarse"


@pytest.mark.slow
def test_a_shuffle_of_a_million_is_judged_from_one_row(g):
    assert wb.check(g.permutation(10**6), Permutation(10**6))
    by_keys = g.random(10**6, np.float32).argsort(kind="stable")
    assert wb.check(by_keys, Permutation(10**6)).failures[0].name == "ascents"


def test_shuffles_of_one_cycle_or_from_few_seeds_fail(g):
    orders = g.random((2000, 20)).argsort()
    one_cycle = np.empty_like(orders)
    np.put_along_axis(one_cycle, orders, np.roll(orders, 1, axis=1), axis=1)
    assert "cycles" in failed(wb.check(one_cycle, Permutation(20)))
    few = [np.random.default_rng(seed).permutation(20) for seed in g.integers(2**16, size=3000)]
    assert not wb.check(few, Permutation(20))


def test_too_few_rows_are_inconclusive(g):
    assert wb.check(g.permutation(10), Permutation(10)).verdict == "inconclusive"
    assert wb.check(np.empty((0, 3)), WithoutReplacement(5, 3)).verdict == "inconclusive"


def test_likely_slips_are_named(g):
    lottery = np.sort(gumbel_top(g, np.ones(37), 6, 500))
    assert "in_draw_order=False" in wb.check(lottery, WithoutReplacement(37, 6)).failures[0].message
    assert (
        "start=1" in wb.check(g.random((50, 5)).argsort() + 1, Permutation(5)).failures[0].message
    )
    assert "more than once" in wb.check([[0, 1, 1]], Permutation(3)).failures[0].message


def test_chances_without_an_order_are_the_sums_of_those_with_one():
    weights = np.array([5, 1, 2, 1e-9, 3, 0.25])
    by_set = {}
    for row in permutations(range(6), 3):
        left = [np.delete(weights, row[:place]).sum() for place in range(3)]
        by_set.setdefault(tuple(sorted(row)), []).append(np.prod(weights[list(row)] / left))
    sets, chances = np.array(list(by_set)), np.sum(list(by_set.values()), axis=1)
    np.testing.assert_allclose(set_chances(weights, sets), chances, rtol=1e-9)
    included = np.bincount(sets.ravel(), np.repeat(chances, 3))
    np.testing.assert_allclose(inclusion_chances(weights, 3), included, rtol=1e-9)


def test_weights_twenty_orders_apart_keep_their_precision(g):
    weights = np.array([5, 1, 0, 2, 1e-20, 3e-20])
    assert wb.check(gumbel_top(g, weights, 4, 5000), WithoutReplacement(weights, 4))
    assert not wb.check(gumbel_top(g, weights**0.5, 4, 5000), WithoutReplacement(weights, 4))


@pytest.mark.parametrize(("name", "width"), [("PCG64", 64), ("SFC64", 64), ("Philox", 64)])
def test_good_generators_pass(name, width):
    assert wb.check(getattr(np.random, name)(0).random_raw, Bits(width), n=200_000)


def test_words_may_be_signed_but_not_rounded(g):
    assert wb.check(g.integers(-(2**31), 2**31, 10_000, np.int32), Bits(32))
    assert "each-bit" in failed(wb.check(lcg(65539, 0, 2**31, 1, 10_000), Bits(31)))
    assert "support" in failed(wb.check(g.integers(2**9, size=1000), Bits(8)))
    with pytest.raises(TypeError, match="pass them as integers"):
        wb.check(g.random(100) * 2**64, Bits(64))


def test_an_executor_changes_nothing_in_a_stream_of_rows():
    def draw(rng, size):
        return rng.normal(MEANS, DEVIATIONS, (size, 8))

    options = {"law": stats.norm(MEANS, DEVIATIONS), "n": 20_000, "rng_library": "numpy"}
    alone = wb.check(draw, **options)
    with ThreadPoolExecutor(2) as pool:
        assert wb.check(draw, executor=pool, **options) == alone
    assert (alone.verdict, alone.n) == ("pass", 20_000)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Permutation(0), "n must be a whole number"),
        (lambda: Bits(65), "width must be"),
        (lambda: WithoutReplacement([1, 0, 1], 3), "only 2 weights are positive"),
        (lambda: WithoutReplacement([1, -1], 1), r"\[1\] is -1"),
        (lambda: WithoutReplacement(np.arange(1, 10**5), 500, in_draw_order=False), "too large"),
        (lambda: wb.check(np.zeros((3, 99)), Permutation(3)), r"source\.T"),
        (lambda: wb.check([1, 2], stats.norm([0, 0], [1, -1])), r"element \[1\]"),
        (lambda: wb.check([0, 0], [[0.5, 0.5], [0.5, 0.4]]), r"law\[1\] sum to 0.9"),
        (lambda: wb.check([1, 2], stats.poisson([1, 1e12])), "may reach"),
    ],
)
def test_what_cannot_be_judged_is_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_rows_in_no_order_must_still_have_independent_elements(g):
    means = np.arange(1.0, 101)
    rows = g.poisson(means, (500, 100))
    assert wb.check(np.unique(rows, axis=0), stats.poisson(means), ordered=False)
    rows[:, 85] = stats.poisson(means[85]).ppf(stats.poisson(means[33]).cdf(rows[:, 33]))
    report = wb.check(rows, stats.poisson(means), ordered=False)
    assert "Columns 33 and 85" in report["element-pairs"].message
    assert "element-pairs" in failed(report)


def test_words_that_are_counted_have_no_order_to_fail(g):
    words, counts = np.unique(g.integers(2**12, size=20_000), return_counts=True)
    assert wb.check(words, Bits(12), counts=counts)
