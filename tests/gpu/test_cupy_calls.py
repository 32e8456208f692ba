"""The real CuPy, as far as it goes without a card, against what the backend asks of it."""

import inspect
import operator
import re
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import workbench as wb
from workbench.backends import cupy as gpu
from workbench.backends.cupy import sources
from workbench.backends.cupy.card import Card

from emulator import fake_cupy


def signature(function):
    """Cython keeps a signature only as the first line of a docstring, with C types in it."""
    try:
        if not inspect.ismethoddescriptor(function):
            return inspect.signature(function)
    except ValueError:
        pass
    parameters = re.search(r"\((.*)\)", function.__doc__.splitlines()[0])[1]
    untyped = re.sub(r"(\w+ )+(?=\w)", "", parameters)
    return inspect.signature(eval(f"lambda {untyped}: None"))


def spy_on(cupy, monkeypatch):
    """A list that gets (name in CuPy, arguments, keywords) for each call that the backend makes."""
    made = []

    def spied(path, function):
        def spy(*arguments, **keywords):
            if inspect.currentframe().f_back.f_globals["__name__"].startswith("workbench."):
                made.append((path, arguments, keywords))
            return function(*arguments, **keywords)

        return spy

    for prefix, owner in {
        "": cupy,
        "cuda.": cupy.cuda,
        "cuda.runtime.": cupy.cuda.runtime,
        "cuda.Stream.": fake_cupy.Stream,
        "ndarray.": fake_cupy.Array,
        "RawModule.": fake_cupy.Module,
        "RawKernel.": fake_cupy.Kernel,
    }.items():
        for name, function in inspect.getmembers(owner, inspect.isroutine):
            if not name.startswith("_") or name == "__call__":
                monkeypatch.setattr(owner, name, spied(prefix + name, function))
    return made


class Lent:
    """A device array of another library."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = lambda stream: array, array.__dlpack_device__


class Tensor(Lent):
    is_cpu = is_meta = False

    def is_neg(self):
        return False

    def _is_zerotensor(self):
        return False


@pytest.fixture
def made(monkeypatch):
    """What a tour of the backend asks of a stand-in whose kernels do nothing."""
    process = mock.Mock(allocate=lambda size: 256, read=lambda address, size, **_: bytes(size))
    cupy = fake_cupy.FakeCupy(process)
    cupy.streams[77] = fake_cupy.Stream(77)
    cuda = SimpleNamespace(current_stream=lambda device: SimpleNamespace(cuda_stream=77))
    jit = SimpleNamespace(is_tracing=lambda: False)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=cuda, jit=jit))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(gpu, "connect", gpu.connect.__wrapped__)
    made, x = spy_on(cupy, monkeypatch), np.ones(4)

    gpu.connect().versions()
    rng = wb.Generator(0, backend="cupy")
    rng.permutation(4)
    for lender in (Lent, Tensor):
        rng.normal(x, lender(cupy.asarray(x)))
    return made


def test_cupy_takes_every_call_that_the_backend_makes(installed_cupy, made):
    for path, arguments, keywords in made:
        signature(operator.attrgetter(path)(installed_cupy)).bind(*arguments, **keywords)


def test_the_tour_reaches_every_function_of_the_stand_in(made):
    """The backend can call nothing else, or the emulator's tests would fail."""
    cupy = sys.modules["cupy"]
    owners = (cupy, cupy.cuda, cupy.cuda.runtime, fake_cupy.Stream, fake_cupy.Array)
    offered = {name for each in owners for name, _ in inspect.getmembers(each, inspect.isroutine)}
    called = {path.rpartition(".")[2] for path, _, _ in made}
    assert {name for name in offered - called if not name.startswith("_")} == {"submit"}
    assert {"get_function", "__call__"} <= called


@pytest.mark.parametrize("path", ["empty", "RawModule", "ndarray.get", "cuda.runtime.getDevice"])
def test_a_call_that_cupy_would_refuse_is_noticed(installed_cupy, path):
    with pytest.raises(TypeError):
        signature(operator.attrgetter(path)(installed_cupy)).bind(None, misspelt=1)


def test_what_the_backend_reads_without_calling(installed_cupy):
    assert installed_cupy.cuda.Stream.null.ptr == 0  # as PyTorch's default stream is
    assert installed_cupy.cuda.Device(3).id == 3
    assert hasattr(installed_cupy.cuda.MemoryPointer, "ptr")
    for name in ("data", "device", "dtype", "nbytes", "ndim", "shape", "size", "strides"):
        assert hasattr(installed_cupy.ndarray, name)


def test_a_launch_reaches_the_driver(installed_cupy):
    """With no card, CUDA's own error is the first thing to go wrong, not our arguments."""
    runtime = installed_cupy.cuda.runtime
    if runtime.driverGetVersion():
        pytest.skip("this machine has a driver, so the gpu tests go further")
    for kernel in ("bits", "normal<F32, true>"):
        assert kernel in sources.KERNELS
        with pytest.raises(runtime.CUDARuntimeError):
            Card(installed_cupy).launch(kernel, 1)
    with pytest.raises(RuntimeError, match="no NVIDIA driver was found"):
        gpu.connect.__wrapped__()
