"""Each missing link gives its own error, and nothing falls back to the CPU."""

import re
import sys
import tomllib
from unittest import mock

import pytest

import workbench as wb
from workbench.backends import cupy as gpu

from emulator.fake_cupy import FakeCupy
from support import ROOT


@pytest.fixture
def fake(monkeypatch):
    cupy = FakeCupy(mock.Mock(**{"allocate.return_value": 256}))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(gpu, "connect", gpu.connect.__wrapped__)
    return cupy


def assert_unavailable(message):
    with pytest.raises(wb.BackendUnavailableError, match=message):
        wb.Generator(0, backend="cupy")


def test_no_cupy(fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_unavailable(r'CuPy is not installed.*pip install "cupy-cuda12x\[ctk\]>=14".*V100')


def test_the_advice_names_the_package_that_the_extra_installs(fake, monkeypatch):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    (requirement,) = project["optional-dependencies"]["cuda12"]
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_unavailable(re.escape(f'"{requirement}"'))


@pytest.mark.parametrize("version", ["9.6.0", "13.6.0"])
def test_an_old_cupy_is_refused_before_a_kernel_runs(fake, version):
    fake.__version__ = version
    assert_unavailable(f"needs CuPy 14 or later, but this is CuPy {version}.*pip install")
    fake.process.launch.assert_not_called()


@pytest.mark.parametrize("version", ["14.0.0rc1", "100.1"])
def test_a_newer_cupy_is_accepted(fake, version):
    fake.__version__ = version
    assert gpu.connect().versions()["CuPy"] == version


@pytest.mark.parametrize("error", ["ImportError", "TypeError"])
def test_a_broken_cupy(fake, monkeypatch, tmp_path, error):
    (tmp_path / "cupy.py").write_text(f"raise {error}('libcudart.so is missing')")
    monkeypatch.delitem(sys.modules, "cupy")
    monkeypatch.syspath_prepend(tmp_path)
    assert_unavailable("fails to import: libcudart.so is missing")


@pytest.mark.parametrize(
    ("status", "driver", "message"),
    [
        (35, 0, "no NVIDIA driver"),
        (35, 11_080, "supports only CUDA 11.8"),
        (100, 12_040, "no NVIDIA card"),
        (3, 12_040, "CUDA cannot start: refused"),
    ],
)
def test_no_driver_or_card(fake, status, driver, message):
    runtime = fake.cuda.runtime
    error = runtime.CUDARuntimeError("refused")
    error.status = status
    runtime.getDeviceCount, runtime.driverGetVersion = mock.Mock(side_effect=error), lambda: driver
    assert_unavailable(message)


def test_no_nvrtc(fake):
    fake.RawModule = mock.Mock(side_effect=OSError("libnvrtc.so.12 not found"))
    assert_unavailable("cannot compile or run a kernel: libnvrtc.*\n.*below compute capability 7.5")
