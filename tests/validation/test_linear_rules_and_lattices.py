"""`linear-complexity` and `birthday-spacings`: their bounds, their power and their summaries."""

import operator
import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import pairwise, product

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.laws import Bits
from workbench.validation.judging import pipeline
from workbench.validation.laws.structured import birthday_spacings
from workbench.validation.laws.structured.birthday_spacings import (
    BirthdaySpacings,
    View,
    count_repeats,
)
from workbench.validation.laws.structured.linear_complexity import LinearComplexity, best_recurrence

BOTH = [LinearComplexity, BirthdaySpacings]
NAMES = {"linear-complexity", "birthday-spacings"}


@pytest.fixture
def g():
    return np.random.default_rng(0)


def random_words(g, width, n):
    return g.integers(2**width, size=n, dtype=np.uint64)


def judged(kind, width, words, chunks=1):
    test = kind(width, words.size)
    parts = np.array_split(words.astype(np.uint64), chunks)
    starts = np.cumsum([0, *map(len, parts)]).tolist()
    return test.judge(reduce(operator.add, map(test.summarise, parts, starts)))


def lagged(g, combine, short, long, n, bits):
    """Each word combines the two that lie `short` and `long` before it."""
    words = random_words(g, bits, long).tolist()
    while len(words) < n:
        words.append(combine(words[-short], words[-long]) % 2**bits)
    return np.array(words, np.uint64)


def congruential(multiplier, modulus, n, kept_bits, start=123456789):
    """The top bits of a multiplicative congruential generator's states."""
    states = [start]
    while len(states) <= n:
        states.append(states[-1] * multiplier % modulus)
    return np.array([(state << kept_bits) // modulus for state in states[1:]], np.uint64)


# Linear complexity.


def complexity_by_definition(bits):
    for degree in range(len(bits) + 1):
        for taps in product((0, 1), repeat=degree):
            places = range(degree, len(bits))
            if all(
                sum(map(operator.mul, taps, bits[i - degree : i])) % 2 == bits[i] for i in places
            ):
                return degree


def test_the_best_recurrence_is_that_of_the_definition():
    for sequence, bits in enumerate(product((0, 1), repeat=8)):
        leads = [end - 2 * complexity_by_definition(bits[:end]) for end in range(9)]
        assert best_recurrence(sequence, 8).predicted == max(leads)


def test_the_bound_on_predictions_holds_over_all_sequences():
    length = 14
    predicted = np.array([best_recurrence(each, length).predicted for each in range(2**length)])
    for least in range(length + 1):
        assert np.mean(predicted >= least) <= (length // 2 + 1) * 2.0**-least


@pytest.mark.parametrize(("width", "bit"), [(1, 0), (5, 3), (17, 9), (32, 30), (47, 1), (64, 41)])
def test_a_shift_register_is_found_in_any_bit(g, width, bit):
    register = lagged(g, operator.xor, 38, 89, 10_000, 1)
    words = random_words(g, width, 10_000) & ~np.uint64(1 << bit) | register << bit
    suspect = judged(LinearComplexity, width, words)
    assert suspect.pvalue < 1e-30
    assert f"Bit {bit} " in suspect.text
    assert "last 89 values" in suspect.text


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
def test_a_linear_bit_is_found_when_wide_outputs_are_read_in_pieces(g, dtype):
    outputs = random_words(g, 63, 5000) << 1 | lagged(g, operator.xor, 38, 89, 5000, 1)
    pieces = outputs.view(dtype)
    assert judged(LinearComplexity, 8 * pieces.itemsize, pieces).pvalue < 1e-30


def test_a_rule_is_found_though_the_generator_is_soon_seeded_afresh(g):
    words = np.concatenate([lagged(g, operator.xor, 38, 89, 300, 8) for _ in range(30)])
    assert judged(LinearComplexity, 8, words).pvalue < 1e-20


def test_more_words_show_a_longer_rule(g):
    words = random_words(g, 3, 200_000) & 5 | lagged(g, operator.xor, 273, 607, 200_000, 1) << 1
    assert judged(LinearComplexity, 3, words[:20_000]).pvalue > 1e-6
    assert judged(LinearComplexity, 3, words).pvalue < 1e-30


def test_the_mersenne_twister_fails_and_is_told_when_that_matters():
    words = np.random.MT19937(0).random_raw(41_000)
    [failure] = wb.check(words, Bits(32)).failures
    assert (failure.name, failure.code) == ("linear-complexity", "bits-linear")
    assert "last 19,937 values" in failure.message
    assert "seldom harms a simulation" in failure.message
    as_bytes = np.random.MT19937(0).random_raw(41_000).astype("u4").view("u1")
    assert judged(LinearComplexity, 8, as_bytes).pvalue < 1e-30


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
def test_a_twisters_rule_is_found_in_pieces_of_64_bit_outputs(g, dtype):
    lowest_bits = np.random.MT19937(0).random_raw(41_000) & 1
    pieces = (random_words(g, 63, 41_000) << 1 | lowest_bits).view(dtype)
    suspect = judged(LinearComplexity, 8 * pieces.itemsize, pieces, chunks=3)
    assert suspect.pvalue < 1e-30
    assert "last 19,937 values" in suspect.text


# Birthday spacings.


def test_repeats_are_counted_as_defined(g):
    view = View(dimensions=3, lowest=1, bits=2, points=60)
    tuples = random_words(g, 4, 180).reshape(60, 3)
    points = sorted((tuples >> 1 & 3).tolist(), key=lambda point: point[0])
    spacings = [(b[0] - a[0], (b[1] - a[1]) % 4, (b[2] - a[2]) % 4) for a, b in pairwise(points)]
    gaps = Counter(spacing[0] for spacing in spacings)
    repeats = count_repeats(view.days(tuples)[None], view.times(tuples)[None], view)
    assert repeats.found == len(spacings) - len(set(spacings))
    assert repeats.due == sum(count * (count - 1) / 2 for count in gaps.values()) / 16


def test_the_repeats_of_random_points_are_close_to_their_due_and_not_above(g):
    view = View(dimensions=1, lowest=0, bits=22, points=128)
    words = random_words(g, 22, 2**21)[:, None]
    days, times = (part(words).reshape(-1, 128) for part in (view.days, view.times))
    repeats = count_repeats(days, times, view)
    assert stats.poisson.sf(repeats.found - 1, repeats.due) > 1e-6
    assert repeats.found > 0.85 * repeats.due


@pytest.mark.parametrize(
    ("multiplier", "modulus", "width", "n"),
    [
        (48271, 2**31 - 1, 31, 30_000),
        (48271, 2**31 - 1, 15, 300_000),
        (48271, 2**31 - 1, 8, 300_000),
        (48271, 2**31 - 1, 1, 1_000_000),
        (0x5DEECE66D, 2**48, 32, 100_000),
        (0x5DEECE66D, 2**44 - 17, 44, 200_000),
    ],
)
def test_a_congruential_generator_is_found_at_any_width(multiplier, modulus, width, n):
    words = congruential(multiplier, modulus, n, 31 if width == 1 else width)
    if width == 1:
        words = (words[: n // 32, None] << 1 >> np.arange(32, dtype=np.uint64) & 1).ravel()
    assert judged(BirthdaySpacings, width, words).pvalue < 1e-12


@pytest.mark.parametrize("lowest", [0, 16, 32])
def test_a_lattice_is_found_in_part_of_a_word(g, lowest):
    noise = random_words(g, 64, 50_000) & ~np.uint64(2**32 - 1 << lowest)
    words = noise | congruential(1588635695, 2**32 - 5, 50_000, 32) << lowest
    assert judged(BirthdaySpacings, 64, words).pvalue < 1e-12


@pytest.mark.parametrize("combine", [operator.add, operator.sub])
@pytest.mark.parametrize(("short", "long", "width"), [(10, 24, 24), (24, 55, 32), (273, 607, 64)])
def test_a_lagged_fibonacci_generator_is_found(g, combine, short, long, width):
    words = lagged(g, combine, short, long, 100_000, width)
    assert judged(BirthdaySpacings, width, words).pvalue < 1e-12


def test_more_words_show_a_finer_lattice_in_the_same_memory(monkeypatch):
    for name in ("_KEPT", "_KEPT_FOR_TRIPLES"):
        monkeypatch.setattr(birthday_spacings, name, 2**12)
    words = congruential(0x5DEECE66D, 2**40 - 87, 2**21, 32)
    assert judged(BirthdaySpacings, 32, words[: 2**10]).pvalue > 1e-6
    test = BirthdaySpacings(32, words.size)
    summaries = [test.summarise(words[i : i + 2**15], i) for i in range(0, words.size, 2**15)]
    total = reduce(operator.add, summaries)
    assert all(kept.days.size < 5000 for kept in total.large)
    assert test.judge(summaries[0]).pvalue > 1e-6
    assert test.judge(total).pvalue < 1e-12


def test_stuck_words_cannot_fill_the_memory(monkeypatch):
    for name in ("_KEPT", "_KEPT_FOR_TRIPLES"):
        monkeypatch.setattr(birthday_spacings, name, 100)
    test = BirthdaySpacings(32, 10**15)
    summary = test.summarise(np.zeros(10_000, np.uint64), 0)
    assert {kept.days.size for kept in (summary + summary).large} == {200}


# Both.


@pytest.mark.parametrize("kind", BOTH)
def test_every_width_and_any_few_words_can_be_judged(g, kind):
    for width, n in product(range(1, 65), (0, 1, 3, 70)):
        test = kind(width, max(n, 1))
        assert test.judge(test.summarise(random_words(g, width, n), 0)).pvalue > 1e-6


@pytest.mark.parametrize("kind", BOTH)
@pytest.mark.parametrize("width", [3, 32, 64])
def test_random_words_give_no_excess_of_small_pvalues(g, kind, width):
    pvalues = np.array([judged(kind, width, random_words(g, width, 500)).pvalue for _ in range(80)])
    for level in (0.01, 0.2):
        assert stats.binom.sf(np.sum(pvalues <= level) - 1, pvalues.size, level) > 1e-6


def test_chunks_add_up_to_the_whole(g):
    words = lagged(g, operator.xor, 273, 607, 30_000, 16)
    assert judged(LinearComplexity, 16, words, chunks=37) == judged(LinearComplexity, 16, words)
    words = congruential(48271, 2**31 - 1, 40_000, 31)
    assert judged(BirthdaySpacings, 31, words, chunks=5) == judged(BirthdaySpacings, 31, words)


def test_words_without_an_order_are_not_searched(g):
    words = np.sort(random_words(g, 12, 5000))
    values, counts = np.unique(words, return_counts=True)
    for report in (
        wb.check(words, Bits(12), ordered=False),
        wb.check(values, Bits(12), counts=counts),
    ):
        assert report
        assert not NAMES & {finding.name for finding in report.findings}


def test_a_pass_says_how_far_the_tests_reached(g):
    report = wb.check(random_words(g, 32, 10_000), Bits(32))
    assert {report[name].status for name in NAMES} <= {"pass", "suspicious"}
    assert "degree 168, or 4,968 in the lowest" in report.notes[-2].message
    assert "up to 5,000 points" in report.notes[-2].message


@pytest.fixture
def streamed(monkeypatch):
    """Summarise even a short stream chunk by chunk."""
    monkeypatch.setattr(pipeline, "MOST_COLLECTED", 1000)


def test_a_stream_shows_a_rule_that_is_longer_than_its_chunks(streamed):
    report = wb.check(np.random.MT19937(0).random_raw, Bits(32), n=48_000)
    assert [failure.code for failure in report.failures] == ["bits-linear"]


@pytest.mark.slow
def test_a_streams_points_make_one_sample_on_any_executor(streamed):
    def draw(size, seed):
        words = congruential(0x5DEECE66D, 2**40 - 87, size, 32, start=seed + 1)
        return words.astype(np.uint32)

    assert judged(BirthdaySpacings, 32, draw(2**13, 0)).pvalue > 1e-9
    alone = wb.check(draw, Bits(32), n=2**17, seed=0)
    assert alone["birthday-spacings"].code == "on-a-lattice"
    with ThreadPoolExecutor(2) as executor:
        assert wb.check(draw, Bits(32), n=2**17, seed=0, executor=executor) == alone


@pytest.mark.parametrize("kind", BOTH)
def test_a_test_and_its_summaries_can_reach_another_process(g, kind):
    test = kind(32, 1000)
    summary = test.summarise(random_words(g, 32, 1000), 0)
    sent_test, sent_summary = pickle.loads(pickle.dumps((test, summary)))
    assert sent_test.judge(sent_summary) == test.judge(summary)
