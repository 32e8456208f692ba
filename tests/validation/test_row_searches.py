"""Faults in one row, one column or one pair of them, and patterns in shuffles and in words."""

import pickle
import re
from itertools import permutations

import numpy as np
import pytest
from scipy import special, stats

import workbench as wb
from workbench.laws import Bits, Permutation, WithoutReplacement
from workbench.validation.battery import repeated_rows
from workbench.validation.judging.numbers import CheckSettings
from workbench.validation.judging.rows import RowCheck
from workbench.validation.laws.bit_relations import WordCounts, free_bits, worst_lag
from workbench.validation.laws.reading import read_law
from workbench.validation.laws.structured.base import log_poisson_bound
from workbench.validation.laws.structured.clocks import (
    early_marks,
    in_a_likely_order,
    inclusion_chances,
)
from workbench.validation.values.grids import Recording

from contrasts import COVARIANCE, gumbel_top

MEANS = np.linspace(0, 5, 70)
RARE = np.linspace(0.015, 0.03, 70)
BANDED = 0.5 ** abs(np.subtract.outer(np.arange(70), np.arange(70)))
WEIGHTS = np.linspace(1, 5, 200)


@pytest.fixture
def g():
    return np.random.default_rng(0)


def shuffles(g, rows, n):
    return g.random((rows, n)).argsort()


def structure_of(law, rows):
    return read_law(law).structures(Recording(rows.dtype), len(rows))[0]


def searched(name, law, rows, g):
    """Run one search alone, which is much quicker than a whole check."""
    structure = structure_of(law, rows)
    (search,) = (search for search in structure.searches if search.name == name)
    with np.errstate(all="ignore"):
        return search.of(structure.prepare(structure.read(rows), g))


def streamed(law, chunks):
    """Judge chunks as those of a stream too long to collect are judged."""
    check = RowCheck(read_law(law), CheckSettings(alpha=1e-6, n=sum(map(len, chunks))))
    with np.errstate(all="ignore"):
        total = check.summarise(chunks[0], 0)
        check = pickle.loads(pickle.dumps(check))
        for number, chunk in enumerate(chunks[1:], 1):
            total += check.summarise(chunk, number * len(chunk))
        return check.report(total)


def failing_text(report):
    """Join the messages of all the report's failures."""
    return " ".join(finding.message for finding in report.failures)


#: Laws of wide rows, each with a sound sampler `draw(g, rows)`.
WIDE = {
    "normals": (stats.norm(MEANS), lambda g, n: g.normal(MEANS, 1, (n, 70))),
    "poissons": (stats.poisson(MEANS), lambda g, n: g.poisson(MEANS, (n, 70))),
    "classes": (np.full((70, 5), 0.2), lambda g, n: g.integers(5, size=(n, 70))),
    "vectors": (
        stats.multivariate_normal(MEANS, BANDED),
        lambda g, n: g.multivariate_normal(MEANS, BANDED, n),
    ),
    "multinomial": (
        stats.multinomial(300, [1 / 70] * 70),
        lambda g, n: g.multinomial(300, [1 / 70] * 70, n),
    ),
    "urn": (
        stats.multivariate_hypergeom([10] * 70, 300),
        lambda g, n: g.multivariate_hypergeometric([10] * 70, 300, n),
    ),
    "shares": (stats.dirichlet([2] * 70), lambda g, n: g.dirichlet([2] * 70, n)),
    "shuffles": (Permutation(52), lambda g, n: shuffles(g, n, 52)),
    "equal items": (WithoutReplacement(200, 30), lambda g, n: shuffles(g, n, 200)[:, :30]),
    "weighted items": (WithoutReplacement(WEIGHTS, 30), lambda g, n: gumbel_top(g, WEIGHTS, 30, n)),
}


@pytest.mark.parametrize("name", WIDE)
def test_one_repeated_row_leads_and_is_named(name, g):
    law, draw = WIDE[name]
    rows = draw(g, 60)
    rows[47] = rows[12]
    first = wb.check(rows, law, ordered=False).failures[0]
    assert (first.code, first.details["rows"]) == ("repeated-row", [12, 47])
    assert first.message.startswith("Row 47 repeats row 12")


@pytest.mark.parametrize("name", WIDE)
def test_a_row_becomes_independent_standard_numbers(name, g):
    law, draw = WIDE[name]
    rows = draw(g, 2000)
    structure = structure_of(law, rows)
    with np.errstate(all="ignore"):
        prepared = structure.prepare(structure.read(rows), g)
    projections = [
        projection
        for projection in structure.projections
        if projection.ordered and projection.per_row == rows.shape[1]
    ]
    assert projections
    for projection in projections:
        uniforms = projection.law.cdf(projection.of(prepared))
        assert stats.kstest(uniforms.ravel(), "uniform").pvalue > 1e-6
        correlations = np.corrcoef(uniforms.T)[np.triu_indices(rows.shape[1], 1)]
        assert stats.kstest(correlations * len(rows) ** 0.5, "norm").pvalue > 1e-6
        assert abs(uniforms.sum(axis=1).var() * 12 / rows.shape[1] - 1) < 0.2


@pytest.mark.parametrize("name", ["normals", "vectors", "multinomial", "urn", "shares"])
def test_two_distant_columns_that_go_together_are_named(name, g):
    """Swapping so that the larger of two columns follows another keeps each row possible."""
    law, draw = WIDE[name]
    rows = draw(g, 800)
    centre = MEANS if name in ("normals", "vectors") else np.zeros(70)
    rows = rows - centre
    pair = np.sort(rows[:, [66, 20]], axis=1)
    is_high = rows[:, 33] > np.median(rows[:, 33])
    rows[:, [66, 20]] = np.where(is_high[:, None], pair[:, ::-1], pair)
    assert re.search(r"Columns (33 and 66|20 and 33)", failing_text(wb.check(rows + centre, law)))


def test_two_distant_draws_of_weighted_items_that_go_together_fail(g):
    rows = gumbel_top(g, WEIGHTS, 30, 800)
    pair = np.sort(rows[:, [27, 18]], axis=1)
    rows[:, [27, 18]] = np.where(rows[:, [22]] > 125, pair[:, ::-1], pair)
    assert wb.check(rows, WithoutReplacement(WEIGHTS, 30))["element-pairs"].status == "fail"


@pytest.mark.parametrize("law", [stats.bernoulli(RARE), stats.poisson(RARE), np.c_[1 - RARE, RARE]])
def test_rare_values_are_counted(law, g):
    sound = np.minimum(g.poisson(RARE, (2000, 70)), 1)
    equal = sound.copy()
    equal[:, 66] = equal[:, 33]
    found = searched("rare-pairs", law, equal, g)
    assert found.pvalue < 1e-20
    assert "element [33] and element [66]" in found.text
    in_order = sound.copy()
    in_order[:, 66].sort()
    assert searched("rare-runs", law, in_order, g).pvalue < 1e-20


def test_a_rare_rate_that_is_off_and_rows_of_an_exact_count_fail(g):
    rates = RARE.copy()
    rates[40] *= 4
    report = wb.check(g.random((1500, 70)) < rates, stats.bernoulli(RARE), ordered=False)
    assert "element [40]" in report["rare-values"].message
    assert report["rare-values"].status == "fail"
    offsets = g.random((300, 1))
    systematic = np.diff(np.floor(RARE.cumsum() + offsets), prepend=0 * offsets)
    assert not wb.check(systematic, stats.bernoulli(RARE), ordered=False)


def test_elements_of_a_wide_batch_that_share_their_noise_are_named(g):
    logits = g.normal(size=(150, 20))
    noise = g.gumbel(size=(300, 150, 20))
    noise[:, 141] = noise[:, 77]
    found = searched("agreement", special.softmax(logits, 1), (logits + noise).argmax(-1), g)
    assert found.pvalue < 1e-12
    assert "element [77] and element [141]" in found.text


@pytest.mark.parametrize("weights", [np.ones(200), WEIGHTS])
def test_two_items_that_come_together_are_named(weights, g):
    clocks = g.exponential(size=(500, 200))
    clocks[:, 185] = clocks[:, 133]
    rows = np.sort((clocks / weights).argsort()[:, :20])
    found = searched("item-pairs", WithoutReplacement(weights, 20, in_draw_order=False), rows, g)
    assert found.pvalue < 1e-12
    assert "item 133 and item 185" in found.text


def test_sets_with_the_right_inclusion_but_the_wrong_company_fail(g):
    law = WithoutReplacement(WEIGHTS, 10, in_draw_order=False)
    assert wb.check(np.sort(gumbel_top(g, WEIGHTS, 10, 500)), law)
    ends = inclusion_chances(WEIGHTS, 10).cumsum()
    assert not wb.check(np.searchsorted(ends, g.random((500, 1)) + np.arange(10)), law)


def test_clocks_restore_a_set_s_order_and_give_independent_marks(g):
    weights = np.array([1, 0.5, 0.1, 0.02, 0.3])
    rows = in_a_likely_order(weights, np.sort(gumbel_top(g, weights, 3, 20_000)), g)
    assert wb.check(rows, WithoutReplacement(weights, 3), ordered=False)
    marks = early_marks(weights, rows, g)
    assert marks.sum(axis=1).mean() == pytest.approx(3, abs=0.05)
    assert abs(np.corrcoef(marks.T) - np.eye(5)).max() < 0.04


def test_messages_name_the_axes_as_they_were_passed(g):
    z = g.normal(size=(8, 400))
    z[6] = z[1]
    z[:, 300] = z[:, 20]
    report = wb.check(z + MEANS[:8, None], stats.norm(MEANS[:8, None]))
    assert "Rows 1 and 6" in report["element-pairs"].message
    assert "Column 300 repeats column 20" in report["repeated-rows"].message
    drifting = g.normal(size=(400, 9))
    drifting = (drifting[:, 1:] + drifting[:, :-1]) / 2**0.5 + MEANS[:8]
    text = failing_text(wb.check(drifting, stats.norm(MEANS[:8])))
    assert re.search("axis [01]", text)
    assert "axis 2" not in text
    decks = shuffles(g, 20, 52).reshape(4, 5, 52)
    decks[3, 1] = decks[0, 2]
    assert "[3, 1, :] repeats the draw at [0, 2, :]" in failing_text(
        wb.check(decks, Permutation(52))
    )


def test_a_stream_remembers_its_rows_across_chunks(g, monkeypatch):
    rows = shuffles(g, 400, 52)
    rows[333] = rows[41]
    rows[250] = np.arange(52)
    report = streamed(Permutation(52), np.split(rows, 4))
    assert report.failures[0].details["rows"] == [41, 333]
    assert "row 250" in report["unshuffled-rows"].message
    monkeypatch.setattr(repeated_rows, "MOST_ROWS", 100)
    twice = streamed(Permutation(52), [rows[:200], rows[:200]])["repeated-rows"]
    assert 20 < twice.statistic < 90


@pytest.mark.parametrize(
    ("law", "draw"),
    [
        (Permutation(5), lambda g: shuffles(g, 2000, 5)),
        (Permutation(9), lambda g: shuffles(g, 2000, 9)),
        (stats.poisson([0.1, 1, 3]), lambda g: g.poisson([0.1, 1, 3], (2000, 3))),
        (stats.norm([0, 1]), lambda g: g.normal([0, 1], 1, (2000, 2)).round(2)),
        (stats.norm([0, 1]), lambda g: (g.normal([0, 1], 1, (2000, 2)) * 37).round() / 37),
        (stats.gamma([0.001] * 2), lambda g: g.gamma(0.001, size=(2000, 2)).astype("f4")),
        (stats.dirichlet([0.001] * 3), lambda g: np.eye(3)[g.integers(3, size=2000)]),
        (stats.dirichlet([2] * 3), lambda g: g.dirichlet([2] * 3, 2000).astype("f2")),
        (
            stats.multivariate_normal(np.zeros(3), COVARIANCE),
            lambda g: g.multivariate_normal(np.zeros(3), COVARIANCE, 2000).round(1),
        ),
        (
            WithoutReplacement(WEIGHTS[::10] ** 3, 4, in_draw_order=False),
            lambda g: np.sort(gumbel_top(g, WEIGHTS[::10] ** 3, 4, 2000)),
        ),
    ],
)
def test_repeats_that_the_law_or_rounding_explains_pass(law, draw, g):
    rows = draw(g)
    structure = structure_of(law, rows)
    with np.errstate(all="ignore"):
        read = np.sort(structure.read(rows)) if structure.is_set else structure.read(rows)
        seen = repeated_rows.RememberedRows.of(
            read, np.arange(2000), 2000, structure.log_chances, whole=True
        )
        assert repeated_rows.repeated_rows(seen, 2000, "rows", str).pvalue > 1e-4


def test_one_repeat_of_a_short_continuous_row_fails(g):
    law = stats.multivariate_normal([0, 0], COVARIANCE[:2, :2])
    rows = law.rvs(2000, g)
    rows[1500] = rows[7]
    assert wb.check(rows, law).failures[0].code == "repeated-row"


def test_no_message_shows_a_row_s_code(g):
    rows = shuffles(g, 300, 52)
    rows[:20, :10] = np.arange(10)[::-1]
    rows[:20, 10:] = shuffles(g, 20, 42) + 10
    report = wb.check(rows, Permutation(52))
    assert "[9, 8, 7, 6, 5, 4, 3]" in report["single-values"].message
    assert not any(re.search(r"\d{7}", finding.message) for finding in report.findings)


def riffled(g, n, times):
    """Return a deck of n cards after so many riffle shuffles."""
    return g.integers(2**times, size=n).argsort(kind="stable").argsort()


def swapped(g, n, times):
    """Return a deck of n cards after so many swaps of two random cards."""
    deck = np.arange(n)
    for pair in g.integers(n, size=(times, 2)):
        deck[pair] = deck[pair[::-1]]
    return deck


@pytest.mark.parametrize(
    "deck",
    [
        lambda g: np.arange(52),
        lambda g: np.arange(52)[::-1],
        lambda g: np.roll(np.arange(52), 17),
        lambda g: (7 * np.arange(52) + 3) % 52,
        lambda g: swapped(g, 52, 10),
        lambda g: riffled(g, 52, 2),
        lambda g: (np.arange(52) + 5 * g.random(52)).argsort(),
    ],
)
def test_one_deck_that_is_barely_shuffled_is_named(deck, g):
    rows = shuffles(g, 2000, 52)
    rows[1234] = deck(g)
    found = searched("unshuffled-rows", Permutation(52), rows, g)
    assert found.pvalue < 1e-8
    assert found.rows == (1234,)


def apart(g, rows, groups, *, in_place=True):
    """Shuffle the items of each group among that group's places, or put the groups in turn."""
    grouped = (groups + g.random((rows, groups.size))).argsort()
    return grouped[:, groups.argsort(kind="stable").argsort()] if in_place else grouped


@pytest.mark.parametrize(("rows", "n"), [(1, 2**14), (100, 300)])
@pytest.mark.parametrize(
    "draw",
    [
        lambda g, rows, each: apart(g, rows, each % 2),
        lambda g, rows, each: apart(g, rows, each % 2, in_place=False),
        lambda g, rows, each: apart(g, rows, each % 3, in_place=False).argsort(),
        lambda g, rows, each: apart(g, rows, each % 67),
        lambda g, rows, each: apart(g, rows, each % (each.size // 7 | 1), in_place=False),
        lambda g, rows, each: apart(g, rows, each // 11),
        lambda g, rows, each: (each * 7919 + g.integers(each.size, size=(rows, 1))) % each.size,
    ],
)
def test_arithmetic_patterns_in_shuffles_are_found(draw, rows, n, g):
    assert searched("patterns", Permutation(n), draw(g, rows, np.arange(n)), g).pvalue < 1e-20


def test_items_that_keep_one_bit_and_an_item_that_follows_another_fail(g):
    report = wb.check(apart(g, 1, np.arange(5000) >> 5 & 1), Permutation(5000))
    assert report["placed-bits"].status == "fail"
    assert "bit 5" in report["placed-bits"].message
    keys = g.random((300, 100))
    keys[:, 85] = keys[:, 33] + 1e-12
    assert "Columns 33 and 85" in failing_text(wb.check(keys.argsort(), Permutation(100)))


def test_the_laws_of_counts_in_a_shuffle_hold_for_every_order_of_eight(g):
    orders = np.array(list(permutations(range(8))))
    structure = structure_of(Permutation(8), orders)
    prepared = structure.prepare(structure.read(orders), g)
    projections = [
        projection
        for projection in structure.projections
        if projection.name.startswith("the number of")
    ]
    assert len(projections) == 2
    for projection in projections:
        shares = np.bincount(projection.of(prepared)) / len(orders)
        np.testing.assert_allclose(shares[shares > 0], projection.law.probs)
    for offsets in (orders - np.arange(8), np.diff(orders)):
        for modulus, options in ((2, 4), (3, 3), (8, 1)):
            counts = (offsets % modulus == 1).sum(axis=1)
            tails = np.array([(counts >= least).mean() for least in range(9)])
            assert (tails <= np.exp(log_poisson_bound(np.arange(9), options)) + 1e-12).all()


def with_bit(words, bit, values, g):
    """Set one bit of half the words to these values."""
    changed = words & ~np.uint64(1 << bit) | (values & np.uint64(1)) << np.uint64(bit)
    return np.where(g.random(words.size) < 0.5, changed, words)


@pytest.mark.parametrize(
    ("law", "high"),
    [(Bits(64), 2**64), (stats.randint(0, 2**32), 2**32), (stats.randint(0, 10**9), 10**9)],
)
def test_a_bit_that_follows_others_of_its_word_is_named(law, high, g):
    words = g.integers(high, size=3000, dtype=np.uint64)
    assert wb.check(words, law, ordered=False)
    for source, text in (
        (words >> 20, "Bit 13 equals bit 20"),
        (words >> 20 ^ words >> 27, "Bit 13 equals the xor of bits 20 and 27"),
    ):
        faulty = np.minimum(with_bit(words, 13, source, g), high - 1)
        first = wb.check(faulty, law, ordered=False).failures[0]
        assert first.code == "bits-related"
        assert text in first.message


@pytest.mark.parametrize(("source", "lag"), [(13, 1), (40, 777), (13, 12_345)])
def test_a_bit_that_follows_an_earlier_word_is_named(source, lag, g):
    words = g.bit_generator.random_raw(20_000)
    words[lag:] = with_bit(words[lag:], 13, words[:-lag] >> source, g)
    found = worst_lag(words, 64)
    assert found.pvalue < 1e-20
    assert f"Bit 13 equals bit {source} of the word {lag:,} before" in found.text


@pytest.mark.parametrize("lag", [5, 12, 33, 60])
def test_a_bit_that_seldom_follows_a_near_word_is_named(lag, g):
    words = g.bit_generator.random_raw(40_000)
    copying = with_bit(words[lag:], 40, words[:-lag] >> 7, g)
    words[lag:] = np.where(g.random(copying.size) < 0.24, copying, words[lag:])
    assert f"Bit 40 equals bit 7 of the word {lag} before" in worst_lag(words, 64).text


@pytest.mark.parametrize("law", [Bits(30), stats.randint(0, 2**30)])
def test_bits_at_a_lag_are_a_matter_of_order(law, g):
    words = g.integers(2**30, size=3000, dtype=np.uint64)
    words[99:] = with_bit(words[99:], 4, words[:-99] >> 11, g)
    assert wb.check(words, law).failures[0].code == "bits-related-at-a-lag"
    assert wb.check(words, law, ordered=False)


@pytest.mark.parametrize(("low", "high"), [(0, 1000), (-300, 77), (5, 4096)])
def test_free_bits_are_exactly_fair(low, high):
    words = np.arange(low, high).astype(np.uint64)
    ends = np.array([[low - 1], [high]]).astype(np.uint64)
    counts = WordCounts.of(words, 13, free_bits(words, *ends))
    for odd, trials in (counts.pairs, counts.triples):
        assert (2 * odd == trials).all()
        assert trials.max() >= words.size - 2


@pytest.mark.parametrize(
    ("name", "law", "draw"),
    [
        ("patterns", Permutation(20), lambda g: shuffles(g, 50, 20)),
        ("patterns", WithoutReplacement(30, 9), lambda g: shuffles(g, 50, 30)[:, :9]),
        ("item-pairs", WithoutReplacement(8, 3), lambda g: shuffles(g, 300, 8)[:, :3]),
        ("unshuffled-rows", Permutation(20), lambda g: shuffles(g, 50, 20)),
        ("spells", Permutation(4), lambda g: shuffles(g, 500, 4)),
        ("agreement", np.full((6, 3), 1 / 3), lambda g: g.integers(3, size=(100, 6))),
        ("rare-pairs", stats.bernoulli([0.2] * 4), lambda g: g.random((300, 4)) < 0.2),
        ("rare-runs", stats.bernoulli([0.2] * 4), lambda g: g.random((300, 4)) < 0.2),
        ("atoms", stats.norm([0, 1, 2]), lambda g: g.normal([0, 1, 2], 1, (40, 3)).round(1)),
        ("bit-relations", Bits(6), lambda g: g.integers(64, size=(300, 1))),
        ("bit-lags", Bits(6), lambda g: g.integers(64, size=(300, 1))),
    ],
)
def test_a_search_s_false_alarms_stay_within_its_level(name, law, draw, g):
    structure = structure_of(law, draw(g))
    (search,) = (search for search in structure.searches if search.name == name)
    samples = (structure.prepare(structure.read(draw(g)), g) for _ in range(100))
    with np.errstate(all="ignore"):
        alarms = sum(search.of(sample).pvalue < 0.1 for sample in samples)
    assert stats.binom.sf(alarms - 1, 100, 0.1) > 1e-4


@pytest.mark.parametrize(
    "spoil",
    [
        lambda z, means: np.where(abs(z) < 0.02, 0, z) + means,
        lambda z, means: np.where(abs(z + means - 1) < 0.03, 1, z + means),
    ],
)
def test_atoms_show_in_one_draw_from_each_of_many_laws(spoil, g):
    means = g.normal(size=3000)
    z = g.normal(size=3000)
    assert wb.check(spoil(z, means), stats.norm(means))["atoms"].status == "fail"


@pytest.mark.parametrize(
    "law", [stats.norm([0, 1, 2], 0.1), stats.multivariate_normal([0, 1, 2], 0.01)]
)
@pytest.mark.parametrize("rows", [40, 2000])
def test_integers_that_say_little_about_a_continuous_law_are_inconclusive(law, rows):
    report = wb.check(np.tile([0, 1, 2], (rows, 1)), law)
    assert (report.verdict, report.notes[-1].code) == ("inconclusive", "too-coarse")


def test_a_pass_says_what_it_left_out_and_how_the_data_is_rounded(g):
    report = wb.check(g.normal(MEANS[:3], 1, (300, 3)).round(3), stats.norm(MEANS[:3]))
    codes = [note.code for note in report.notes if note.code != "suspicious"]
    assert codes == ["resolution", "not-examined", "reach"]
    assert "four or more bits" in wb.check(g.integers(256, size=500), Bits(8)).notes[-2].message
