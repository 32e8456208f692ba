"""`wb.independent`: the links that it finds, the streams that it passes, and its reports."""

import itertools
import math

import numpy as np
import pytest
from scipy import signal

import workbench as wb
from workbench.validation.independence import copies, counting, lags, links, slipping
from workbench.validation.independence.stream import Stream

from support import optional_library

rng = np.random.default_rng
U, V = rng(0).random((2, 20_000))


def failure(*streams):
    report = wb.independent(*streams)
    assert report.verdict == "fail", report
    return report.failures[0]


def note_codes(report):
    return [note.code for note in report.notes]


# Links.


@pytest.mark.parametrize("values", [U, U < 0.5, U < 0.01, (U * 5).astype(int)])
@pytest.mark.parametrize("lag", [0, 1, -1, 777, -12_345])
def test_a_copy_fails_with_its_lag(values, lag):
    found = failure(values, values[lag:]) if lag >= 0 else failure(values[-lag:], values)
    assert (found.code, found.details["lag"]) == ("shifted" if lag else "equal", lag)
    assert found.cause in found.message


@pytest.mark.parametrize(
    ("of_a", "of_b", "overlap"),
    [(U, U, 6), (U < 0.5, U < 0.5, 60), (U, np.log(U), 24), (U, -U, 24), (U < 0.5, U, 90)],
)
def test_a_short_overlap_is_enough(of_a, of_b, overlap):
    a, b = of_a[: 15_000 + overlap], of_b[15_000:]
    assert failure(a, b).details["lag"] == 15_000
    assert failure(b, a).details["lag"] == -15_000


@pytest.mark.parametrize(("rate", "length"), [(None, 8), (0.5, 150), (0.1, 400), (0.01, 4000)])
def test_one_shared_stretch_is_found_anywhere(rate, length):
    a, b = (u.copy() if rate is None else u < rate for u in (U, V))
    b[13_000 : 13_000 + length] = a[4321 : 4321 + length]
    found = failure(a, b)
    assert (found.code, found.details["lag"]) == ("shifted", 4321 - 13_000)
    assert found.details["start"] <= 13_000 + length // 4


def test_streams_that_share_uniforms_for_one_step_fail():
    mixed = V.copy()
    mixed[7000:7400] = U[7000:7400]
    assert failure(U < 0.3, mixed < 0.5).code == "correlated"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (U < 0.1, U < 0.5),
        (U < 0.01, U[5:] < 0.02),
        (U, 1 - U),
        (U, abs(U[300:] - 0.5)),
        (U, U * 7 % 1),
        (U, U + 10 * V),
        (U, U[2::3]),
        ((U * 2**32).astype(int) % 101, (U[40:] * 2**32).astype(int) % 10_100),
        (np.array(list("cadb"))[(U * 4).astype(int)], np.digitize(U, [0.2, 0.9])),
        (rng(1).random(500), rng(1).random(500, np.float32)),
    ],
)
def test_values_from_the_same_uniforms_fail(a, b):
    assert failure(a, b).code == failure(b, a).code == "correlated"


@pytest.mark.parametrize(
    ("sampler", "first", "second"),
    [("gamma", [2], [3]), ("poisson", [20], [30]), ("poisson", [3], [5]), ("beta", [2, 2], [2, 8])],
)
def test_samplers_that_fall_out_of_step_fail(sampler, first, second):
    def draw(seed, parameters):
        return getattr(rng(seed), sampler)(*parameters, size=5000)

    assert failure(draw(1, first), draw(1, second)).code == "correlated"
    assert wb.independent(draw(1, first), draw(2, second))


def test_torch_samplers_with_one_seed_fail():
    torch = optional_library("torch")

    def draw(sampler, *arguments, **options):
        torch.manual_seed(0)
        return sampler(*arguments, (5000,), **options)

    uniforms = draw(torch.rand)
    failure(draw(torch.randint, 10), draw(torch.randint, 1000))
    failure(uniforms, draw(torch.randn).requires_grad_())
    failure(uniforms, draw(torch.rand, dtype=torch.float64))
    failure(uniforms.bfloat16(), uniforms.to(torch.float8_e4m3fn))


# Sound streams.

LAWS = [
    lambda g, n: g.standard_cauchy(n),
    lambda g, n: g.random(n) < 0.5,
    lambda g, n: g.random(n) < 0.05,
    lambda g, n: g.poisson(3, n),
    lambda g, n: g.permutation(n),
    lambda g, n: g.normal(size=n) * (g.random(n) < 0.3),
]


def test_false_alarms_stay_below_alpha():
    g = rng(2)
    pairs = list(itertools.product(LAWS, LAWS, [(40, 40), (300, 1000), (2000, 2000)]))
    reports = [wb.independent(f(g, m), h(g, n), alpha=0.05) for f, h, (m, n) in pairs]
    assert sum(report.verdict == "fail" for report in reports) <= 0.05 * len(pairs)
    assert sum(report.passed for report in reports) > 0.8 * len(pairs)


@pytest.mark.parametrize(
    ("bet", "share"),
    [
        (lambda a, b: [copies.bet_on_a_copy(a, b, 0, share=5).winnings], 1.5),
        (lambda a, b: [lead.winnings for lead in slipping.leads(a, b, share=1)], 1),
        (lambda a, b: [lead.winnings for lead in counting.leads(a, b, share=1)], 1),
    ],
)
def test_each_bet_is_valid_over_every_order(bet, share):
    """The shares are enlarged, so that bets on six values can win anything at all."""
    values = (0, 0, 1, 2, 2, 3)
    fixed = Stream(np.array(values))
    orders = set(itertools.permutations(values))
    results = [bet(fixed, Stream(np.array(order))) for order in orders]
    pvalues = np.array([min((x.pvalue for x in each), default=1) for each in results])
    assert pvalues.min() < 1
    assert all(np.mean(pvalues <= p) <= p * share * (1 + 1e-9) for p in pvalues)


@pytest.mark.parametrize(("n_a", "n_b"), [(1, 1), (2, 2), (3, 1000), (5000, 5000)])
def test_the_shares_of_the_lags_sum_to_at_most_one(n_a, n_b):
    assert lags.share_of_lag(np.arange(1 - n_b, n_a), n_a, n_b).sum() <= 1


def test_a_pass_would_have_seen_the_correlation_that_it_states():
    a, noise = rng(3).normal(size=(2, 3000))
    least = wb.independent(a, noise)["could-see"].details["correlation"]
    assert least < 0.2
    failure(a, least * a + math.sqrt(1 - least**2) * noise)


@pytest.mark.parametrize("thin", [np.arange(3.0), np.ones(1000), np.arange(1000) == 5, U * np.nan])
def test_a_stream_whose_twin_would_pass_is_inconclusive(thin):
    for other in (thin, V):
        report = wb.independent(thin, other)
        assert (report.verdict, report.main_finding.code) == ("inconclusive", "too-few")


def test_the_pvalue_of_equal_streams_is_the_one_that_they_get():
    mask = U[:60] < 0.3
    assert links.link_between(mask, mask).pvalue <= links.equal_streams_pvalue(mask) * (1 + 1e-9)
    assert links.equal_streams_pvalue(U[:10]) > 1e-6 > links.equal_streams_pvalue(U[:11])


# Streams with an order of their own. Each is made from 4,000 uniforms.

RATES = rng(4).random(40)
ORDERED = {
    "walk": lambda u: np.cumsum(u - 0.5),
    "chain": lambda u: signal.lfilter([1], [1, -0.9], u),
    "sticky mask": lambda u: np.cumsum(u < 0.1) % 2,
    "trend": lambda u: u + np.linspace(0, 3, u.size),
    "schedule": lambda u: u < np.linspace(0.05, 0.7, u.size),
    "rates of columns": lambda u: u.reshape(-1, 40) < RATES,
    "rates of columns, ravelled": lambda u: (u.reshape(-1, 40) < RATES).ravel(),
    "repeated mask": lambda u: np.tile(u[:1000] < 0.5, 4),
    "a little padding": lambda u: (u < 0.5) | (np.arange(u.size) >= 3940),
    "padded": lambda u: np.where(np.arange(u.size) < 3000, u, np.nan),
}


@pytest.mark.parametrize("make", ORDERED.values(), ids=ORDERED)
def test_an_order_of_their_own_neither_fails_streams_nor_hides_a_link(make):
    a, b = make(U[:4000]), make(V[:4000])
    assert not links.is_in_random_order(a.ravel())
    report = wb.independent(a, b)
    assert report.passed
    assert "own-order" in note_codes(report)
    assert failure(a, a).code == "equal"
    assert failure(a, make(0.9 * U[:4000] + 0.01 * V[:4000])).details["lag"] == 0


def test_a_walk_fails_with_its_own_steps():
    failure(np.cumsum(U - 0.5), U)


def test_streams_that_agree_through_their_order_alone_are_inconclusive():
    report = wb.independent(np.sort(U[:500]), np.sort(V[:500]))
    assert (report.verdict, report.main_finding.code) == ("inconclusive", "dependent")


def test_remainders_with_an_order_of_their_own_do_not_fail():
    a, b = (2 * (u * 1000).astype(int) + np.arange(u.size) // 500 % 2 for u in (U, V))
    assert wb.independent(a, b)


def test_expanded_channel_masks_are_judged_by_channel():
    a, b = (np.broadcast_to(u[:200].reshape(10, 20, 1, 1) < 0.5, (10, 20, 8, 8)) for u in (U, V))
    assert note_codes(wb.independent(a, b)) == ["repeats", "could-see"]
    assert failure(a, a).details["stop"] == 200


# Inputs.


def mask(seed, rate=0.3):
    return wb.Generator(seed, backend="numpy").dropout(np.ones((20, 50)), rate, return_mask=True)[1]


def test_masks_and_lists_of_them_are_streams():
    assert wb.independent(mask(1), mask(2))
    assert failure(mask(1), mask(1, rate=0.5)).code == "correlated"
    assert failure([mask(1), mask(2)], [mask(2), mask(3)]).details["lag"] == 1000
    assert failure([U[:7], U[7:100]], U).code == "equal"


def test_labels_nan_and_large_integers_keep_their_identity():
    labels = np.array(["cat", "dog", "emu"])[(U * 3).astype(int)]
    assert failure(labels, ["ant", *labels[9:].tolist()]).code == "shifted"
    with_nan = np.where(V < 0.2, np.nan, U)
    assert failure(with_nan, np.where(V < 0.2, -np.nan, U)).code == "equal"
    words = 2**63 + (U * 100).astype(np.uint64)
    assert failure(words, words[3:]).code == "shifted"


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ([U], TypeError, r"pass \*array"),
        ([[1.0, 2.0]], TypeError, "two streams"),
        ([{"only": U}], ValueError, "two streams"),
        ([U, []], ValueError, "b holds no values"),
        ([U, V, 0.01], TypeError, "alpha=0.01"),
        ([rng(0), U], TypeError, "draw values"),
        (["a.npy", "b.npy"], TypeError, "workbench independent"),
        ([iter(U), U], TypeError, r"list\(\)"),
        ([U] * 257, ValueError, "at most 256"),
        ([np.broadcast_to(0, 2**40), U], ValueError, "pass its start"),
        ([np.broadcast_to(0, 10**6)] * 100, ValueError, "pass the first"),
    ],
)
def test_bad_input_is_refused_with_the_way_round(arguments, error, words):
    with pytest.raises(error, match=words):
        wb.independent(*arguments)


# Reports.


def test_few_streams_get_a_row_for_each_pair_under_one_alpha():
    report = wb.independent({"x": U, "y": V, "z": U[5:]}, alpha=1e-4)
    assert [row.name for row in report.findings] == ["x and z", "x and y", "y and z"]
    assert sum(row.threshold for row in report.findings) == pytest.approx(1e-4)


def test_many_streams_are_reported_in_groups(tmp_path):
    streams = list(rng(5).poisson(20, (20, 2000)))
    assert [row.name for row in wb.independent(streams).findings] == ["all 190 pairs"]
    streams[7] = streams[9] = streams[2]
    streams[11], streams[18] = rng(6).poisson(20, 2000), rng(6).poisson(30, 2000)
    report = wb.independent(*streams)
    assert [(row.code, row.details["streams"]) for row in report.failures] == [
        ("equal", ["stream 2", "stream 7", "stream 9"]),
        ("correlated", ["stream 11", "stream 18"]),
    ]
    assert len(report.findings) == 3
    assert eval(report.repeat.call, {"wb": wb, "streams": streams}) == report
    report.save(tmp_path / "report.json")
    assert wb.Report.load(tmp_path / "report.json") == report
    assert report.plot().get_title(loc="left")


def crops_and_flips(rng, rows):
    return np.column_stack([rng.integers(32, size=(rows, 2)), rng.random(rows) < 0.5])


def columns_alike_in_level_and_size(rng, rows):
    two_humps = rng.choice([-0.6, 0.6], rows) + rng.normal(0, 0.02, rows)
    return np.column_stack([rng.normal(size=rows), two_humps, rng.uniform(-1, 1, rows)])


@pytest.mark.parametrize("table", [crops_and_flips, columns_alike_in_level_and_size])
@pytest.mark.parametrize("rows", [300, 2000])
def test_tables_whose_columns_have_laws_of_their_own(table, rows):
    tables = [table(np.random.default_rng(seed), rows) for seed in range(4)]
    wb.independent(tables).assert_passed()
    assert wb.independent(tables[0], tables[0][7:]).verdict == "fail"
