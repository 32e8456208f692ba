import importlib.util
import shutil
import sys
from unittest import mock

import pytest

import workbench as wb
from workbench import backends
from workbench.backends import cupy as gpu
from workbench.backends.cupy import sources

from emulator.fake_cupy import FakeCupy
from emulator.process import DeviceProcess, build
from mirror import DeviceLibrary
from support import Library, seed_global_generators, skip_outside_ci

# This helper needs PyTorch as it is imported, and has no examples for doctest to collect.
collect_ignore = ["networks.py"]

# Optional, so that a machine with a card needs little else to run the gpu tests.
if importlib.util.find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    # No deadline, since a first call compiles. The fixtures that these tests use hold no state.
    settings.register_profile(
        "seeded",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=60,
        suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
    )
    settings.load_profile("seeded")

#: Threads in a block, the most blocks, and whether blocks and lanes run last to first.
LAUNCH_SHAPES = {
    "emulated": (256, 2**20, False),
    "emulated-one-warp": (32, 1, False),
    "emulated-backwards": (96, 7, True),
}


@pytest.hookimpl(tryfirst=True)  # The marks must be there before `-m` selects by them.
def pytest_collection_modifyitems(items):
    for item in items:
        on_numba = hasattr(item, "callspec") and item.callspec.params.get("lib") == "numba"
        if on_numba and item.get_closest_marker("slow_on_numba"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def numba_by_default(request, monkeypatch):
    """The usual default would leave most tests to the reference. Lessons meet what students do."""
    if request.path.parent.name == "course":
        monkeypatch.delenv(backends.VARIABLE, raising=False)
    else:
        monkeypatch.setenv(backends.VARIABLE, "numba")


@pytest.fixture(autouse=True)
def seeded_global_generators():
    """A test draws the same values in every run, whichever tests its worker ran before it."""
    seed_global_generators()


@pytest.fixture(scope="session")
def build_device(pytestconfig):
    if sys.platform != "linux" or not shutil.which("g++"):
        skip_outside_ci("running the GPU kernels on the host needs Linux and g++")
    return lambda source, kernels: build(source, kernels, pytestconfig.cache.mkdir("emulator"))


@pytest.fixture(scope="session")
def device_program(build_device):
    return build_device(sources.source(*sources.KERNELS.values()), sources.KERNELS)


@pytest.fixture
def emulate(monkeypatch, request):
    """emulate() makes backend="cupy" run on the host for this test, and returns the fake CuPy."""

    def start(shape="emulated", program=None, kernels=sources.KERNELS):
        threads, max_blocks, backwards = LAUNCH_SHAPES[shape]
        program = program or request.getfixturevalue("device_program")
        process = DeviceProcess(program, kernels, backwards=backwards)
        request.addfinalizer(process.close)
        cupy = FakeCupy(process)
        with mock.patch.dict(sys.modules, cupy=cupy):
            backend = gpu.connect.__wrapped__()
        backend.card.threads, backend.card.max_blocks = threads, max_blocks
        monkeypatch.setattr(gpu, "connect", lambda: backend)
        return cupy

    return start


@pytest.fixture(scope="session")
def cupy():
    """The real CuPy, on a real card."""
    try:
        return backends.load("cupy").card.cupy
    except wb.BackendUnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(
    params=[
        "numpy",
        "numba",
        *(pytest.param(shape, marks=pytest.mark.slow) for shape in LAUNCH_SHAPES),
        pytest.param("card", marks=pytest.mark.gpu),
    ]
)
def lib(request, emulate):
    if request.param in ("numpy", "numba"):
        return Library(request.param)
    if request.param == "card":
        request.getfixturevalue("cupy")
    else:
        emulate(request.param)
    return DeviceLibrary()


@pytest.fixture
def rng(lib):
    return lib.generator(2024)


@pytest.fixture
def long_streams(monkeypatch):
    """Has short streams summarised chunk by chunk, as long ones are, and not collected."""
    monkeypatch.setattr("workbench.validation.judging.pipeline.MOST_COLLECTED", 1)
