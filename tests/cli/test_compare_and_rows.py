import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from workbench.cli import app

from contrasts import LAWS


@pytest.fixture
def g(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return np.random.default_rng(0)


def invoke(*words):
    return CliRunner().invoke(app, words, env={"COLUMNS": "300"})


def test_compare_reads_two_files_of_any_kind(g):
    np.save("old.npy", g.normal(size=20_000).astype("f4"))
    pd.DataFrame({"z": g.normal(size=5000)}).to_csv("new.csv", index=False)
    np.savetxt("wide.txt", g.normal(0, 1.2, 5000))
    np.savetxt("few.txt", [1.5, 2.5])
    others = ["new.csv", "wide.txt", "missing.csv", "few.txt"]
    assert [invoke("compare", "old.npy", b).exit_code for b in others] == [0, 1, 2, 3]
    assert invoke("compare", "old.npy", "new.csv", "--report", "out.html").exit_code == 0


def test_compare_reads_counts_of_labels(g):
    for name, heads in (("a", 500), ("b", 510), ("c", 700)):
        pd.DataFrame({"side": ["H", "T"], "n": [heads, 1000 - heads]}).to_csv(name, index=False)
    options = ["--column", "side", "--counts", "n", "--label", "H", "--label", "T"]
    assert [invoke("compare", "a", b, *options).exit_code for b in "bc"] == [0, 1]


@pytest.mark.parametrize(
    "law",
    [
        "WithoutReplacement(37, 6, in_draw_order=False, start=1)",
        "wb.laws.WithoutReplacement([0] + [1] * 37, k=6, in_draw_order=False)",
    ],
)
def test_a_lottery_passes_from_a_csv(law, g):
    balls = pd.DataFrame(LAWS["6 of 37, sorted"].sound(g) + 1, columns=list("abcdef"))
    balls.insert(0, "day", "Friday")
    balls.to_csv("lottery.csv", index=False)
    assert invoke("check", "lottery.csv", "--law", law).exit_code == 0


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("Permutation(3)", "Permutation(3)"),
        ("Bits(64)", "laws.Bits(width=64)"),
        ("dirichlet([1, 1, 1, 1])", "dirichlet([1] * 4)"),
        ("uniform_direction(3)", "uniform_direction(3)"),
        ("vonmises_fisher", "vonmises_fisher([0, 0, 1], kappa=2)"),
        ("special_ortho_group(3)", "stats.special_ortho_group(3)"),
        ("multivariate_t", "multivariate_t([0] * 3, df=3)"),
        ("wishart", "wishart(4.5, [[2, 0.8, 0], [0.8, 1, -0.3], [0, -0.3, 1]])"),
        ("multivariate_hypergeom", "multivariate_hypergeom([10, 6, 4], 4)"),
        (
            "multivariate_normal",
            "multivariate_normal([0, 0, 0], [[2, 0.8, 0], [0.8, 1, -0.3], [0, -0.3, 1]])",
        ),
    ],
)
def test_laws_of_rows_can_be_named(name, law, g):
    for sampler, status in ((LAWS[name].sound, 0), (LAWS[name].faulty, 1)):
        draws = sampler(g)
        rows = draws.reshape(len(draws), -1) if np.ndim(draws) == 3 else draws
        pd.DataFrame(rows).to_csv("rows.csv", index=False, header=False)
        assert invoke("check", "rows.csv", "--law", law).exit_code == status


def test_a_file_may_hold_a_stack_of_matrices(g):
    np.save("q.npy", LAWS["ortho_group(3)"].sound(g))
    assert invoke("check", "q.npy", "--law", "ortho_group(3)").exit_code == 0
    result = invoke("check", "q.npy", "--law", "unitary_group(3)")
    assert (result.exit_code, "unitary_group, which cannot be" in result.stderr) == (2, True)


@pytest.mark.parametrize("first", [0, 1])
def test_one_shuffle_may_begin_like_a_column_of_row_numbers(first, g):
    shuffle = g.permutation(500)
    shuffle = np.roll(shuffle, -np.argmax(shuffle == first))
    np.savetxt("one.csv", [shuffle], "%d", ",")
    assert invoke("check", "one.csv", "--law", "Permutation(500)").exit_code == 0


@pytest.mark.parametrize(
    "law", ["Permutation()", "Bits(1.5)", "Permutation([1])", "[1] * 99999999999", "dirichlet(1)"]
)
def test_a_bad_law_of_rows_is_refused(law, g):
    np.save("x.npy", np.zeros(9))
    result = invoke("check", "x.npy", "--law", law)
    assert (result.exit_code, "cannot read --law" in result.stderr) == (2, True)


@pytest.mark.slow
def test_a_users_kind_and_generator_work_from_the_command_line(g, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import workbench as wb\nfrom scipy import stats\n"
        "KIND = wb.Kind('geometric', stats.geom, [(0.5,)])\n"
        "sound = lambda rng, p, size: rng.geometric(p, size)\n"
        "low = lambda rng, p, size: rng.geometric(p, size) - 1\n"
    )
    options = ["--rng-library", "numpy", "--seed", "4"]
    good, bad = (
        invoke("audit", "mine.py:KIND", f"mine.py:{f}", *options) for f in ("sound", "low")
    )
    assert (good.exit_code, bad.exit_code) == (0, 1)
    assert "seed 4" in good.stdout
