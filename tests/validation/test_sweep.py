"""`wb.sweep`: tables of every input, and what takes their place when there are too many."""

import json

import numpy as np
import pytest
from scipy import special, stats
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app
from workbench.validation.exact import every_input, sweep_findings

from support import optional_library


@pytest.fixture
def unpadded(monkeypatch):
    """Leave no time for spare bits, so that a small table stays small."""
    monkeypatch.setattr(every_input, "_SECONDS_FOR_SPARE_BITS", 1e-6)


def sweep(draw, law, library="numpy", **options):
    return wb.sweep(draw, law, rng_library=library, **options)


def facts(report):
    """Return the bits, the range and so on, which a sweep puts in its first note."""
    return report.notes[0].details


def coarse_normal(rng, size):
    return special.ndtri(rng.integers(1024, size=size) / 1024)


def test_a_small_table_is_reported_exactly(unpadded, tmp_path):
    report = sweep(coarse_normal, stats.norm())
    lowest = special.ndtri(1 / 1024)
    assert facts(report) == {
        "exhaustive": True,
        "bits": 10,
        "distinct": 1023,
        "lowest": lowest,
        "highest": -lowest,
    }
    assert (report.n, report["impossible value -inf"].chance) == (1024, 2**-10)
    assert report["cdf-gap"].statistic == pytest.approx(2**-10)
    assert [side["lost"] for side in report["staircase"].details["tails"]] == pytest.approx(
        [2**-10] * 2
    )
    assert all(row.pvalue is None for row in report.findings)
    assert "with no p-value" in str(report)

    shown = []
    exec(report["staircase"].witness, {"fn": coarse_normal, "print": lambda *x: shown.extend(x)})
    assert shown[2] > 50

    report.save(tmp_path / "report.json")
    assert wb.Report.load(tmp_path / "report.json") == report
    report.save(tmp_path / "report.html")
    assert "A tail is cut: the steps end" in (tmp_path / "report.html").read_text(encoding="utf-8")

    stored = json.loads((tmp_path / "report.json").read_bytes())
    stored["findings"][1]["details"]["tails"][0]["chances"].pop()
    (tmp_path / "report.json").write_text(json.dumps(stored), encoding="utf-8")
    with pytest.raises(ValueError, match="damaged"):
        wb.Report.load(tmp_path / "report.json")


@pytest.mark.parametrize(("seconds", "exhaustive"), [(120, True), (1e-4, False)])
def test_the_worked_example_has_the_same_figures_with_and_without_a_table(
    seconds, exhaustive, monkeypatch
):
    """The docstrings of `validation/exact/` quote these figures."""
    monkeypatch.setattr(sweep_findings, "SECONDS_FOR_SEEDS", 0)
    report = sweep(
        lambda rng, size: 2 + rng.random(size, np.float32), stats.uniform(2, 1), seconds=seconds
    )
    (failure,) = report.failures
    assert (failure.code, failure.chance) == ("at-upper-bound", 2**-23)
    assert (facts(report)["bits"], facts(report)["exhaustive"]) == (24, exhaustive)
    assert report["cdf-gap"].statistic == pytest.approx(2**-23, rel=1e-3)


def test_every_impossible_value_is_listed(unpadded):
    report = sweep(
        lambda rng, size: [rng.getrandbits(4) for _ in range(size)], [1 / 8] * 8, "random"
    )
    assert report["impossible values"].details["chances"] == {str(k): 1 / 16 for k in range(8, 16)}


def test_a_value_may_take_several_words(unpadded):
    report = sweep(lambda rng, size: rng.integers(2, size=(5, size)).sum(0), stats.binom(5, 0.5))
    assert report.passed
    assert facts(report)["bits"] == 5
    assert report["cdf-gap"].statistic < 1e-15


def test_a_fault_at_one_input_in_the_middle_of_a_coin_is_found():
    def coin(rng, size):
        word = rng.integers(2**20, size=size)
        return np.where(word == 314_159, 7, word >> 19)

    report = sweep(coin, [0.5, 0.5])
    assert (report["impossible value 7"].chance, facts(report)["bits"]) == (2**-20, 20)


def test_bits_that_matter_only_at_a_step_are_counted():
    report = sweep(lambda rng, size: rng.random(size) < 0.3, [0.7, 0.3])
    assert (report.verdict, report.notes[0].code) == ("pass", "not-exhaustive")
    assert report["exact rates"].details["rates"]["this law"] == pytest.approx(
        [0.7, 0.3], abs=2**-52
    )


def test_a_narrowed_double_reaches_one():
    def narrowed(rng, size):
        return rng.random(size).astype(np.float32)

    report = sweep(narrowed, stats.uniform())
    assert (report.failures[0].chance, facts(report)["bits"]) == (2**-25, 53)
    assert "not exhaustive" in str(report)
    assert sweep(narrowed, stats.uniform(), closed=True).passed


@pytest.mark.parametrize(("limit", "verdict"), [(4.6, "fail"), (5, "pass")])
def test_bisection_finds_a_lost_tail_among_53_bits(limit, verdict):
    report = sweep(
        lambda rng, size: special.ndtri(rng.random(size)).clip(-limit, limit), stats.norm()
    )
    assert report.verdict == verdict
    assert report["staircase"].statistic == pytest.approx(stats.norm.sf(limit))


@pytest.mark.parametrize(("scale", "verdict"), [(1, "pass"), (1.02, "fail")])
def test_a_rejection_sampler_is_probed_and_its_draws_are_judged(scale, verdict):
    report = sweep(lambda rng, size: rng.normal(0, scale, size), stats.norm())
    assert (report.verdict, facts(report)["exhaustive"]) == (verdict, False)


def test_a_sampler_that_cannot_be_forced_does_not_pass():
    def reseeded(rng, size):
        return np.random.default_rng(rng.integers(2**60)).random(size)

    report = sweep(reseeded, stats.uniform())
    assert (report.verdict, report.main_finding.code) == ("inconclusive", "cannot-force")


def test_inputs_that_would_take_too_long_are_not_run():
    report = sweep(lambda rng, size: rng.random(size, np.float32), stats.uniform(), seconds=1e-4)
    assert (facts(report)["bits"], facts(report)["exhaustive"]) == (24, False)


def test_many_equal_negative_float16_values_are_counted_exactly(unpadded):
    values = (special.ndtri((np.arange(2**20) + 0.5) / 2**20) - 100).astype(np.float16)
    report = sweep(lambda rng, size: values[rng.integers(2**20, size=size)], stats.norm(-100))
    assert (report.verdict, facts(report)["distinct"]) == ("pass", len(set(values.tolist())))


@pytest.mark.slow
def test_a_correct_float16_sampler_passes():
    def normal(rng, size):
        return special.ndtri((rng.integers(2**24, size=size) + 0.5) / 2**24).astype(np.float16)

    report = sweep(normal, stats.norm())
    assert (report.verdict, report.n) == ("pass", 2**24)


@pytest.mark.slow
def test_jax_has_its_known_answers():
    jax = optional_library("jax")
    normal = sweep(lambda key, size: jax.random.normal(key, (size,)), stats.norm(), "jax")
    assert (normal.verdict, facts(normal)["bits"]) == ("pass", 23)
    assert [round(facts(normal)[end], 3) for end in ("lowest", "highest")] == [-5.420, 5.220]

    def uniform(key, size):
        return jax.random.uniform(key, (size,), minval=2, maxval=3)

    assert sweep(uniform, stats.uniform(2, 1), "jax")["impossible value 3"].chance == 2**-23


@pytest.mark.slow
def test_pytorch_has_its_known_answers():
    torch = optional_library("torch")
    report = sweep(lambda _, size: -torch.rand(size).log(), stats.expon(), "torch")
    assert (report.n, report["impossible value inf"].chance) == (2**24, 2**-24)
    normal = sweep(lambda _, size: torch.randn(size), stats.norm(), "torch")
    assert (normal.verdict, round(facts(normal)["highest"], 3)) == ("pass", 5.768)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"draw": [0.5]}, TypeError, "call wb.check"),
        ({"draw": lambda size: 0}, TypeError, "the generator or key comes first"),
        ({"draw": lambda rng, size: rng.random()}, ValueError, r"shape \(\)"),
        ({"draw": lambda rng, size: 1 / 0}, ValueError, "ZeroDivisionError"),
        ({"law": "normal"}, TypeError, "fits nothing"),
        ({"law": {"a": 1}}, TypeError, "labels"),
        ({"rng_library": None}, ValueError, "rng_library must be"),
        ({"seconds": 0}, ValueError, "seconds"),
        ({"closed": True}, ValueError, "closed=True is for a uniform"),
    ],
)
def test_bad_input(given, error, message):
    usual = {"draw": coarse_normal, "law": stats.norm(), "rng_library": "numpy"}
    with pytest.raises(error, match=message):
        wb.sweep(**usual | given)


@pytest.mark.slow
def test_the_commands(tmp_path, monkeypatch):
    def run(*words):
        return CliRunner().invoke(app, [*words, "--rng-library", "numpy"])

    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "def draw(rng, size): return rng.random(size).astype('f4')\n"
        "def exponential(rng, scale, size): return -scale * np.log(rng.random(size, 'f4'))\n",
        encoding="utf-8",
    )
    result = run("sweep", "mine.py:draw", "--law", "uniform()", "--report", "out.json")
    assert result.exit_code == 1
    assert wb.Report.load("out.json").failures[0].witness in result.output
    assert run("sweep", "mine.py:draw", "--law", "uniform()", "--closed").exit_code == 0
    assert run("sweep", "mine.py:draw", "--law", "unifrom()").exit_code == 2
    result = run("audit", "exponential", "mine.py:exponential", "--report", "out.json")
    assert (result.exit_code, wb.Report.load("out.json").failures[0].chance) == (1, 2**-24)


@pytest.mark.parametrize("shift", [0, 44])
def test_a_higher_bit_that_matters_at_one_input_is_not_missed(shift):
    def die(rng, size):
        k = rng.integers(2**64, size=size, dtype=np.uint64) >> np.uint64(shift) & np.uint64(
            2**14 - 1
        )
        return np.where(k == 12_345, 8, k % 8)

    report = wb.sweep(die, stats.randint(0, 8), rng_library="numpy")
    assert (report.failures[0].code, report.failures[0].chance) == ("impossible-value", 2**-14)
