"""The GPU backend: the CUDA C++ in kernels/, compiled and launched by CuPy.

    backend.py    chooses a kernel and its arguments for each sampler
    rows.py       does the same for the samplers that work along rows of classes
    device.py     checks parameters and copies arrays without bringing them to the host
    operands.py   packs streams and arrays into the structs that kernels take
    card.py       makes every call into CuPy, so that tests can put an emulator in its place
    sources.py    puts together the text that is compiled

A sampler's kernel does the reference's float arithmetic in the reference's order, and reorders only
sums of integers, so it gives the same bits. The gradient's kernel alone adds floats in any order.
Start with kernels/philox.cuh, kernels/arrays.cuh and kernels/dropout.cu.
"""

import functools

from workbench.backends.cupy.backend import CupyBackend
from workbench.backends.cupy.card import Card, cuda_version
from workbench.backends.protocol import Backend, BackendUnavailableError
from workbench.plumbing.interrupts import import_whole

#: In older releases, a kernel that is passed None gets a stray pointer in place of a null one.
_OLDEST_CUPY = 14
_INSTALL = (
    f'Uninstall any other CuPy, and run pip install "cupy-cuda12x[ctk]>={_OLDEST_CUPY}". '
    "cupy-cuda13x serves too if nvidia-smi shows CUDA 13, but not on a V100, P100, GTX 10xx "
    "or any other card below compute capability 7.5, which CUDA 13 dropped."
)
#: These are two of CUDA's error codes, from its `cudaError_t`.
_INSUFFICIENT_DRIVER = 35
_NO_DEVICE = 100


def _unavailable(cause: str) -> BackendUnavailableError:
    return BackendUnavailableError(f"the cupy backend is unavailable: {cause}")


@functools.cache
def connect() -> Backend:
    """Return the backend once a kernel has run, or say which link in the chain is missing."""
    try:
        cupy = import_whole("cupy")
    except Exception as error:  # Conda's CuPy raises TypeError outside its environment.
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
        backend.device.unpack(None, (1,))  # This runs the smallest kernel that there is.
    except Exception as error:  # CuPy's errors for a missing NVRTC or header share no base.
        raise _unavailable(
            f"CuPy cannot compile or run a kernel: {error}\nIt needs NVRTC, the CUDA headers, "
            f"and a CUDA version that supports the card. {_INSTALL}"
        ) from error
    return backend
