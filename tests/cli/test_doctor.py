import sys

import pytest
from typer.testing import CliRunner

from workbench import backends
from workbench.backends import cupy as gpu
from workbench.cli import app


def invoke(*arguments):
    return CliRunner().invoke(app, arguments, env={"COLUMNS": "400"})


@pytest.fixture
def without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(gpu, "connect", gpu.connect.__wrapped__)


@pytest.mark.slow
def test_every_backend_is_listed_with_its_versions_and_hashes(emulate):
    emulate()
    result = invoke("doctor")
    assert result.exit_code == 0
    assert result.stdout.count("golden hashes match") == 3
    assert "cupy: CuPy emulated, driver for CUDA 12.4, card host emulator" in result.stdout


@pytest.mark.usefixtures("without_cupy")
def test_a_wrong_backend_exits_1_and_a_missing_one_is_explained(monkeypatch):
    monkeypatch.setattr(backends.load("numba"), "bernoulli", lambda stream, p, out: out.fill(True))
    result = invoke("doctor")
    assert result.exit_code == 1
    assert "1 golden hashes differ: bernoulli" in result.stdout
    assert "CuPy is not installed" in result.stdout
    assert 'pip install "cupy-cuda12x[ctk]>=14"' in result.stdout


@pytest.mark.usefixtures("without_cupy")
def test_validating_a_missing_backend_is_bad_input():
    result = invoke("validate", "--backend", "cupy")
    assert result.exit_code == 2
    assert "CuPy is not installed" in result.stderr
