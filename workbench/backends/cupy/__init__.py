"""The GPU backend: the CUDA C++ in kernels/, compiled and launched by CuPy."""

import functools

from workbench.backends.cupy.backend import CupyBackend
from workbench.backends.cupy.card import Card, cuda_version
from workbench.backends.protocol import Backend, BackendUnavailableError
from workbench.plumbing.interrupts import import_whole

#: Before it, a kernel that is passed None gets a stray pointer in place of a null one.
_OLDEST_CUPY = 14
_INSTALL = (
    f'Uninstall any other CuPy, and run pip install "cupy-cuda12x[ctk]>={_OLDEST_CUPY}". '
    "cupy-cuda13x serves too if nvidia-smi shows CUDA 13, but not on a V100, P100, GTX 10xx "
    "or any other card below compute capability 7.5, which CUDA 13 dropped."
)
_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100  # cudaError_t


def _unavailable(cause: str) -> BackendUnavailableError:
    return BackendUnavailableError(f"the cupy backend is unavailable: {cause}")


@functools.cache
def connect() -> Backend:
    """Return the backend once a kernel has run, or say which link in the chain is missing."""
    try:
        cupy = import_whole("cupy")
    except Exception as error:  # conda's raises TypeError if its environment is not activated
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        broken = f"CuPy fails to import: {error}\nIf it came from conda, activate its environment."
        cause = "CuPy is not installed." if absent else broken
        raise _unavailable(f"{cause} {_INSTALL}") from error

    major = cupy.__version__.partition(".")[0]
    if major.isdigit() and int(major) < _OLDEST_CUPY:
        raise _unavailable(
            f"it needs CuPy {_OLDEST_CUPY} or later, but this is CuPy {cupy.__version__}. "
            + _INSTALL
        )

    runtime = cupy.cuda.runtime
    try:
        cards = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if error.status == _INSUFFICIENT_DRIVER:
            driver = runtime.driverGetVersion()
            raise _unavailable(
                f"the NVIDIA driver supports only CUDA {cuda_version(driver)}, which is older "
                f"than this CuPy needs. Update the driver, or change CuPy. {_INSTALL}"
                if driver
                else "no NVIDIA driver was found. Install the driver for your card from NVIDIA "
                "or your system's packages; nvidia-smi then lists the card."
            ) from error
        if error.status != _NO_DEVICE:
            raise _unavailable(
                f"CUDA cannot start: {error}. A process forked after CUDA started cannot use it; "
                "start workers with the 'spawn' method."
            ) from error
        cards = 0
    if not cards:
        raise _unavailable(
            "no NVIDIA card was found. Check nvidia-smi and CUDA_VISIBLE_DEVICES; "
            "in Colab, choose a GPU runtime."
        )

    backend = CupyBackend(Card(cupy))
    try:
        backend.device.unpack(None, (1,))
    except Exception as error:  # CuPy has no common base for a missing NVRTC, headers or support
        raise _unavailable(
            f"CuPy cannot compile or run a kernel: {error}\nIt needs NVRTC, the CUDA headers, "
            f"and a CUDA version that supports the card. {_INSTALL}"
        ) from error
    return backend
