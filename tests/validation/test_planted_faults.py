"""A quick slice of the planted faults, and the tests of the yardstick itself.

`make evidence` judges over a thousand cases. A slice of sixty cannot confirm a rate of 98%, but it
can refute one. The other tests make sure that the oracles' p-values deserve their name.
"""

import numpy as np
import pytest
from scipy import special, stats

import planted
from planted import oracles

#: Each statistical assertion here fails by chance at most this often.
BAD_LUCK = 1e-4
SLICE = range(60)


@pytest.fixture(scope="module")
def outcomes():
    return [planted.judge(number) for number in SLICE]


def complaints(outcomes):
    return "\n".join(line for outcome in outcomes for line in outcome.complaints())


@pytest.mark.slow
def test_no_sound_twin_fails_and_nothing_raises(outcomes):
    wrong = [outcome for outcome in outcomes if outcome.is_false_alarm or outcome.raised]
    assert not wrong, complaints(wrong)


@pytest.mark.slow
def test_the_misses_are_consistent_with_the_target(outcomes):
    clear = [outcome for outcome in outcomes if outcome.is_clear]
    missed = [outcome for outcome in clear if outcome.is_miss]
    assert len(clear) >= len(SLICE) / 2
    allowed = stats.binom.isf(BAD_LUCK, len(clear), 1 - planted.TARGET_SHARE)
    assert len(missed) <= allowed, complaints(missed)


def test_the_tally_counts_only_clear_faults_and_names_the_misses():
    def outcome(number, log10_p, verdict, twin_verdict="pass"):
        way = "list" if number else "array"
        return planted.Outcome(
            number, "a shift", way, False, "", log10_p, verdict, "", twin_verdict, ""
        )

    outcomes = [
        outcome(0, -40, "inconclusive"),
        outcome(1, -60, "fail"),
        outcome(2, -900, "error"),
        outcome(3, -900, "fail"),
        outcome(4, -29, "not asked", twin_verdict="fail"),
    ]
    by_band, by_way, by_kind = (rows for _, rows in planted.tables(outcomes))
    assert [row[-1] for row in by_band] == ["0.0%", "100.0%", "50.0%"]
    assert by_way[:2] == [["array", "1", "1", "0.0%"], ["list", "3", "1", "66.7%"]]
    assert by_kind[0] == ["a shift", "4", "2", "50.0%", "0, 2"]
    text = " ".join(planted.summary(outcomes).split())
    assert "fails 1 of the 5 sound twins" in text
    assert "exception in cases [2]" in text


def test_a_case_depends_on_its_number_alone():
    for number in range(len(planted.KINDS)):
        first = planted.case(number)
        again = planted.case(number)
        assert str(first) == str(again)
        assert first.planted.faulty.tobytes() == again.planted.faulty.tobytes()
        assert first.planted.sound.tobytes() == again.planted.sound.tobytes()
        assert first.oracle_log10_p() == again.oracle_log10_p()


def test_a_twin_has_the_shape_and_dtype_of_its_fault():
    for number in range(len(planted.KINDS)):
        made = planted.case(number).planted
        assert (made.sound.shape, made.sound.dtype) == (made.faulty.shape, made.faulty.dtype)


def assert_honest(pvalues):
    """No more of the p-values lie below any of these levels than uniform ones would."""
    for level in (0.5, 0.1, 0.01, 1e-3, 1e-6):
        assert np.sum(pvalues <= level) <= stats.binom.isf(BAD_LUCK / 250, len(pvalues), level)


@pytest.mark.slow
def test_the_oracles_convict_most_faults_and_are_honest_on_the_twins():
    rounds = 30
    cases = map(planted.case, range(rounds * len(planted.KINDS)))
    rows = [(each.oracle_log10_p(), each.oracle_log10_p(twin=True), each.way) for each in cases]
    on_faults, on_twins, ways = map(np.array, zip(*rows, strict=True))
    assert set(ways) == set(planted.WAYS)
    assert_honest(10**on_twins)
    for of_one_kind in on_twins.reshape(rounds, -1).T:
        assert_honest(10**of_one_kind)
    is_clear = on_faults < -30
    assert 2 / 3 < is_clear.mean() < 5 / 6
    assert is_clear.reshape(rounds, -1).any(axis=0).all()
    assert np.histogram(on_faults, [-np.inf, -1000, -100, -50, -30, -2, 0])[0].all()


def rare_marks(g):
    marks = g.random(300) < 0.01
    return oracles.serial_marks(marks[:-1], marks[1:], 0.01)


def overlapping_pairs(g):
    scores = g.normal(size=12)
    return oracles.serial_correlation(scores[:-1], scores[1:])


#: Small samples and rare events, where an approximation would be found out.
ON_SOUND_DATA = {
    "a rare rate": lambda g: oracles.binomial(g.binomial(50, 0.002), 50, 0.002),
    "two rare rates": lambda g: oracles.fisher(g.binomial(40, 0.05), 40, g.binomial(90, 0.05), 90),
    "two means": lambda g: oracles.mean(g.normal(size=3), g.normal(size=8)),
    "a variance": lambda g: oracles.variance(g.normal(size=2)),
    "two variances": lambda g: oracles.variance(g.normal(size=2), g.normal(size=7)),
    "a correlation": lambda g: oracles.correlation(*g.normal(size=(2, 4))),
    "two slopes": lambda g: oracles.correlation(*g.normal(size=(2, 4)), g.normal(size=(2, 6))),
    "overlapping pairs": overlapping_pairs,
    "rare marks": rare_marks,
    "copies": lambda g: oracles.copies(g.random(20) < 0.1, np.log(np.full(20, 0.1)), share=0.3),
    "ties": lambda g: oracles.ties(g.integers(1000, size=20), 1e-3),
    "sorted values": lambda g: oracles.in_order(g.integers(4, size=4)),
    "equal counts": lambda g: oracles.equal_counts(g.binomial(9, 0.3, 10), 9, 0.3),
}


@pytest.mark.parametrize("name", ON_SOUND_DATA)
def test_each_p_value_is_honest_in_small_samples(name):
    g = np.random.default_rng(0)
    assert_honest(np.exp([ON_SOUND_DATA[name](g) for _ in range(500)]))


WAVE = np.sin(np.arange(400.0))
FAR_OUT = {
    "too many": lambda: oracles.too_many(30, 400, 0.01),
    "too few": lambda: oracles.binomial(3, 10**5, 0.002),
    "two rates": lambda: oracles.fisher(200, 5000, 30, 9000),
    "too wide": lambda: oracles.variance(3 * WAVE),
    "too narrow": lambda: oracles.variance(WAVE / 2),
    "two variances": lambda: oracles.variance(3 * WAVE, WAVE[:300]),
    "a correlation": lambda: oracles.correlation(WAVE, WAVE + np.cos(np.arange(400.0))),
}


@pytest.mark.parametrize("name", FAR_OUT)
def test_the_bound_that_replaces_an_exact_tail_is_cautious_but_close(name, monkeypatch):
    exact = FAR_OUT[name]()
    monkeypatch.setattr(oracles, "_UNDERFLOW", 1.0)
    assert exact < FAR_OUT[name]() < 0.85 * exact


def test_known_chances():
    assert np.exp(oracles.too_many(30, 400, 0.01)) == pytest.approx(4e-17, rel=0.2, abs=0)
    assert oracles.in_order(np.arange(52)) == pytest.approx(-special.gammaln(53))
    coin_flips = np.log(np.full(24, 0.5))
    assert oracles.copies(np.full(24, True), coin_flips) == pytest.approx(24 * np.log(0.5))
    assert oracles.copies(np.arange(24) > 0, coin_flips) == 0
