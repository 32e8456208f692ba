"""The real CuPy, as far as it goes without a card, against what the backend asks of it."""

import inspect
import re
from pathlib import Path

import pytest

from workbench.backends import cupy as gpu
from workbench.backends.cupy import sources
from workbench.backends.cupy.card import Card


def test_every_name_that_the_backend_uses_exists(installed_cupy):
    text = "".join(
        path.read_text(encoding="utf-8") for path in Path(gpu.__file__).parent.glob("*.py")
    )
    on_module = set(re.findall(r"self\.cupy\.(\w+)", text))
    on_runtime = set(re.findall(r"\bruntime\.(\w+)", text))
    assert on_module == {
        "RawModule",
        "__version__",
        "asarray",
        "cuda",
        "empty",
        "from_dlpack",
        "ndarray",
        "zeros",
    }
    assert len(on_runtime) == 6
    assert all(hasattr(installed_cupy, name) for name in on_module)
    assert all(hasattr(installed_cupy.cuda.runtime, name) for name in on_runtime)
    assert callable(installed_cupy.cuda.get_current_stream)
    assert installed_cupy.cuda.Stream.null.ptr == 0  # as PyTorch's default stream is
    for allocate in (installed_cupy.empty, installed_cupy.zeros):
        assert list(inspect.signature(allocate).parameters)[:2] == ["shape", "dtype"]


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
