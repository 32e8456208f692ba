"""Repeats a lesson's draw on a GPU, where there is one, to show that the bits are the same."""

from collections.abc import Callable
from typing import Any

from workbench.backends import to_host
from workbench.backends.protocol import BackendUnavailableError
from workbench.generator import Generator


def on_the_card(draw: Callable[[Generator], Any], seed: int = 0) -> None:
    """Print the start of `draw(rng)` from the CPU and from a GPU, and whether all bits agree."""
    on_cpu = draw(Generator(seed, backend="numpy"))
    print("CPU", *(f"{value:.6g}" for value in on_cpu.ravel()[:8]))
    try:
        rng = Generator(seed, backend="cupy")
    except BackendUnavailableError:
        print("GPU none here; `workbench doctor` says why.")
        return
    on_gpu = to_host(draw(rng))
    print("GPU", *(f"{value:.6g}" for value in on_gpu.ravel()[:8]))
    if on_gpu.tobytes() != on_cpu.tobytes():
        raise AssertionError("the GPU gave other bits, which is a fault in the workbench")
    print(f"All {on_cpu.nbytes:,} bytes are equal.")
