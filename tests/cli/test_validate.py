import functools
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import workbench as wb
from workbench import backends, suite
from workbench.cli import app

from support import ROOT


@pytest.fixture
def invoke(monkeypatch):
    monkeypatch.setattr(suite, "validate", functools.partial(suite.validate, n=30_000))
    return lambda *arguments: CliRunner().invoke(
        app, ["validate", *arguments], env={"COLUMNS": "300"}
    )


@pytest.mark.slow
def test_the_whole_sweep_passes_from_the_command_line(tmp_path):
    path = tmp_path / "report.json"
    command = [sys.executable, "-m", "workbench", "validate", "--seed", "3", "--report", path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "cases done" in result.stderr
    report = wb.Report.load(path)
    assert report.passed
    assert report.seed == 3
    assert report["numba equals numpy"].status == "pass"


@pytest.mark.slow
def test_a_biased_sampler_exits_1(invoke, monkeypatch, tmp_path):
    monkeypatch.setattr(suite, "ENTRIES", {"binomial": suite.ENTRIES["binomial"]})
    reference = backends.load("numpy")
    sound = reference.binomial
    monkeypatch.setattr(reference, "binomial", lambda s, n, p, out: sound(s, n, p * 0.99, out))
    result = invoke("--backend", "numpy", "--report", str(tmp_path / "report.html"))
    assert result.exit_code == 1
    assert any(
        "binomial(1459, 0.4)" in line and "fail" in line for line in result.stdout.splitlines()
    )
    assert "found a departure" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_one_differing_bit_exits_1(invoke, monkeypatch):
    fast = backends.load("numba")
    sound = fast.bits

    def flipped(stream, out):
        sound(stream, out)
        out[-1] ^= np.uint32(1)

    monkeypatch.setattr(fast, "bits", flipped)
    result = invoke("--backend", "numba")
    assert result.exit_code == 1
    assert "The bits differ in 2 of" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--backend", "tpu"], "backend must be one of"),
        (["--seed", "-1"], "seed must be from 0"),
        (["--report", "report.txt"], ".json or .html"),
        (["--report", "no/such/report.json"], "does not exist"),
    ],
)
def test_bad_input_exits_2_before_any_work(invoke, arguments, message):
    result = invoke(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert "cases done" not in result.stderr


@pytest.mark.slow
def test_the_gpu_backend_joins_the_sweep(invoke, emulate, tmp_path):
    emulate()
    result = invoke("--report", str(tmp_path / "report.json"))
    assert result.exit_code == 0
    assert wb.Report.load(tmp_path / "report.json")["cupy equals numpy"].status == "pass"
