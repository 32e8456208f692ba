from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app


@pytest.fixture
def g(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return np.random.default_rng(0)


def independent(*words):
    return CliRunner().invoke(app, ["independent", *words], env={"COLUMNS": "300"})


def test_the_failing_pair_is_named_by_its_files(g):
    masks = g.random((2, 40, 50)) < 0.1
    np.save("rank0.npy", masks[0])
    np.savez("rank1.npz", kept=masks[1])
    np.savetxt("rank2.txt", masks[0].ravel()[100:], fmt="%d")
    assert independent("rank0.npy", "rank1.npz").exit_code == 0
    assert independent("rank0.npy", "rank1.npz", "rank2.txt", "--report", "r.json").exit_code == 1
    report = wb.Report.load("r.json")
    assert [(row.name, row.code) for row in report.failures] == [
        ("rank0.npy and rank2.txt", "shifted")
    ]
    assert report.repeat.call == "workbench independent rank0.npy rank1.npz rank2.txt"


def test_files_of_one_name_are_told_apart(g):
    values = g.random(100)
    for folder in ("x", "y"):
        Path(folder).mkdir()
        np.save(f"{folder}/mask.npy", values)
    assert "x/mask.npy and y/mask.npy" in independent("x/mask.npy", "y/mask.npy").output
    assert independent("x/mask.npy", "x/mask.npy").exit_code == 1


def test_a_shared_header_of_numbers_is_not_taken_for_a_shared_stream(g):
    for name in ("a.csv", "b.csv"):
        pd.DataFrame(g.random((30, 30))).to_csv(name, index=False)
    result = independent("a.csv", "b.csv", "--column", "all")
    assert (result.exit_code, "--header" in result.output) == (2, True)
    assert independent("a.csv", "b.csv", "--column", "all", "--header").exit_code == 0


@pytest.mark.parametrize(
    ("words", "status", "shown"),
    [
        (["a.npy"], 2, "two files"),
        (["a.npy", "missing.npy"], 2, "missing.npy"),
        (["a.npy", "masks.pt"], 2, "numpy.save"),
        (["a.npy", "few.npy", "--rounding", "0.1"], 2, "bfloat16"),
        (["a.npy"] * 300, 2, "at most 256"),
        (["a.npy", "few.npy"], 3, "too few"),
    ],
)
def test_what_cannot_be_judged_gets_its_status(g, words, status, shown):
    np.save("a.npy", g.random(100))
    np.save("few.npy", g.random(4))
    Path("masks.pt").write_bytes(b"PK")
    result = independent(*words)
    assert (result.exit_code, shown in result.output) == (status, True)
