import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def normals():
    return np.random.default_rng(0).normal(size=20_000)


def check(file, law, *options):
    return CliRunner().invoke(app, ["check", file, "--law", law, *options], env={"COLUMNS": "300"})


def test_exit_statuses(normals):
    np.save("z.npy", normals)
    np.save("few.npy", normals[:5])
    assert check("z.npy", "norm(0, 1)").exit_code == 0
    assert check("z.npy", "norm(0, 1.2)").exit_code == 1
    assert check("few.npy", "norm(0, 1)").exit_code == 3


def test_text_and_npy_give_the_same_report(normals):
    np.save("z.npy", normals)
    np.savetxt("z.txt", normals, header="z")
    for name in ("z.npy", "z.txt"):
        assert check(name, "norm", "--alpha", "0.001", "--report", f"{name}.json").exit_code == 0
    binary, text = wb.Report.load("z.npy.json"), wb.Report.load("z.txt.json")
    assert text.findings == binary.findings
    assert (text.n, text.alpha) == (20_000, 0.001)
    assert text.subject.startswith("z.txt: ")
    assert "header: line 1" in text.notes[0].message


@pytest.mark.parametrize("rounding", ["0.1", "float16"])
def test_rounding(normals, rounding):
    np.savetxt("z.txt", normals.round(1) if rounding == "0.1" else normals.astype(np.float16))
    assert check("z.txt", "norm", "--rounding", rounding).exit_code == 0
    if rounding == "0.1":
        assert check("z.txt", "norm").exit_code == 1


def test_unordered(normals):
    np.save("z.npy", np.sort(normals))
    assert check("z.npy", "norm").exit_code == 1
    assert check("z.npy", "norm", "--unordered").exit_code == 0


def test_the_normal_family(normals):
    np.savetxt("z.txt", 170 + 8 * normals)
    np.savetxt("skewed.txt", np.exp(normals))
    assert check("z.txt", "normal").exit_code == 0
    assert check("skewed.txt", "normal").exit_code == 1


def test_a_table_of_counts(tmp_path):
    (tmp_path / "die.csv").write_text("face,count\n1,5\n2,8\n3,9\n4,8\n5,10\n6,20\n")
    check("die.csv", "randint(1, 7)", "--counts", "count", "--report", "die.json")
    report = wb.Report.load("die.json")
    assert report.n == 60
    assert report["chi-square"].statistic == pytest.approx(13.4)


@pytest.mark.parametrize(
    ("rows", "law"),
    [
        ("heads;520\ntails;480\n", "{{'heads': {}, 'tails': {}}}"),
        ("-1;520\n1;480\n", "{{-1: {}, 1: {}}}"),
    ],
)
def test_labels(tmp_path, rows, law):
    (tmp_path / "coin.csv").write_text(rows)
    assert check("coin.csv", law.format("1/2", "1/2"), "--counts", "2").exit_code == 0
    assert check("coin.csv", law.format("1/4", "3/4"), "--counts", "2").exit_code == 1


def test_multinomial():
    draws = np.random.default_rng(0).multinomial(10, [0.2, 0.3, 0.5], 2_000)
    np.savetxt("m.csv", draws, fmt="%d", delimiter=",")
    assert check("m.csv", "multinomial(10, [0.2, 0.3, 0.5])").exit_code == 0
    assert check("m.csv", "multinomial(10, [0.3, 0.3, 0.4])").exit_code == 1


@pytest.mark.parametrize(
    ("names", "column"),
    [([0], []), ([0, 1, 2], ["--column", "all"]), ([2023, 2024], ["--column", "2"])],
)
@pytest.mark.parametrize("size", [3, 600])
def test_a_header_of_numbers_never_fails_a_fair_die(names, column, size):
    rolls = np.random.default_rng(0).integers(1, 7, (size, len(names)))
    pd.DataFrame(rolls, columns=names).to_csv("die.csv", sep=";", index=False)
    arguments = ["die.csv", "randint(1, 7)", *column]
    result = check(*arguments)
    assert result.exit_code == 2
    assert all(words in result.stderr for words in ("line 1", "--header", "--no-header"))
    assert check(*arguments, "--no-header").exit_code == 1
    assert check(*arguments, "--header").exit_code == (0 if size == 600 else 3)


@pytest.mark.parametrize(
    ("title", "width"),
    [("Die rolls", 1), ("Rolls", 1), ("# Rolls", 1), ("Lab 3\nRolls\n", 1), ("Rolls, run 3", 2)],
)
def test_a_title_over_a_header_of_numbers_never_fails_a_fair_die(tmp_path, title, width):
    rolls = pd.DataFrame(np.random.default_rng(0).integers(1, 7, (600, width)))
    (tmp_path / "die.csv").write_text(f"{title}\n{rolls.to_csv(index=False)}", newline="")
    arguments = ["die.csv", "randint(1, 7)", "--decimal", ".", *["--column", "all"] * (width > 1)]
    result = check(*arguments)
    assert result.exit_code == 2
    assert all(words in result.stderr for words in ("('0", "--header", "--no-header"))
    assert check(*arguments, "--no-header").exit_code == 1
    assert check(*arguments, "--header", "--report", "die.json").exit_code == 0
    assert wb.Report.load("die.json").n == rolls.size


@pytest.mark.parametrize(
    ("first", "options"), [(7, []), (7, ["--header"]), (0, ["--column", "face", "--header"])]
)
def test_an_impossible_first_value_under_a_sure_header_fails(first, options):
    rolls = [first, *np.random.default_rng(0).integers(1, 7, 600)]
    pd.Series(rolls, name="face").to_csv("die.csv", index=False)
    assert check("die.csv", "randint(1, 7)", *options).exit_code == 1


def test_a_header_of_numbers_over_labels():
    sides = np.random.default_rng(0).choice(["H", "T"], 600)
    pd.Series(sides).to_csv("coin.csv", index=False)
    assert check("coin.csv", "{'H': 0.5, 'T': 0.5}").exit_code == 2
    assert check("coin.csv", "{'H': 0.5, 'T': 0.5}", "--header").exit_code == 0


def test_a_loaded_die_fails_whatever_its_first_row():
    pd.Series(np.random.default_rng(0).integers(1, 6, 600)).to_csv("die.csv", index=False)
    assert check("die.csv", "randint(1, 7)").exit_code == 1


def test_a_first_row_that_gets_the_values_refused(tmp_path):
    (tmp_path / "coin.csv").write_text(f"0;{2**53}\n0;520\n1;480\n")
    result = check("coin.csv", "[0.5, 0.5]", "--counts", "2")
    assert result.exit_code == 2
    assert all(words in result.stderr for words in ("counts must sum", "--header"))


def test_a_harmless_header_of_numbers_is_kept_and_named(normals):
    pd.Series(normals).to_csv("z.csv.gz", index=False)
    assert check("z.csv.gz", "norm", "--report", "z.json").exit_code == 0
    report = wb.Report.load("z.json")
    assert report.n == normals.size + 1
    assert "--header" in report.notes[0].message


def test_encoding_and_thousands(tmp_path):
    (tmp_path / "coin.csv").write_text('côté,n\n0,"1,020"\n1,980\n', encoding="cp1252")
    options = ["--counts", "n", "--encoding", "cp1252", "--thousands", ",", "--report", "c.json"]
    assert check("coin.csv", "[0.5, 0.5]", *options).exit_code == 0
    assert wb.Report.load("c.json").n == 2_000


def test_only_text_needs_pandas():
    code = "import sys, workbench.cli.reading.files; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_names_stay_text(tmp_path, normals):
    np.savetxt("[red]z.txt", normals, header="[/bold]<script>\x1b[2J", comments="")
    result = check("[red]z.txt", "norm", "--report", "z.html")
    assert result.exit_code == 0
    assert "[red]z.txt" in result.stdout
    assert r"[/bold]<script>\x1b[2J" in result.stdout
    page = (tmp_path / "z.html").read_text(encoding="utf-8")
    assert "[/bold]&lt;script&gt;" in page
    assert "<script>" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", "norm"], "absent.csv: No such file"),
        (["book.xlsx", "norm"], "save its sheet as CSV"),
        (["z.npy.gz", "norm"], "unpack it first"),
        (["z.json", "gauss(0, 1)"], "A law is one of"),
        (["z.json", "norm(0, -1)"], "Error"),
        (["z.json", "[0.5, 0.4]"], "Error"),
        (["z.json", "norm", "--decimal", ";"], "--decimal must be"),
        (["z.json", "norm", "--column", "2"], "no column '2'"),
        (["z.json", "norm", "--rounding", "coarse"], "rounding"),
        (["z.json", "norm", "--alpha", "2"], "alpha"),
        (["z.json", "norm", "--report", "z.json"], "overwrite"),
    ],
)
def test_bad_input_exits_2(normals, arguments, message):
    np.savetxt("z.json", normals[:50])
    result = check(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not result.stdout
