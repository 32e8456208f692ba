"""What it costs to judge a C++ sampler in place of NumPy's. Needs c++, and exits 1 on a miss."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from scipy import stats

import workbench as wb

ADAPTER = Path(wb.__file__).parent / "adapters" / "cpp"
ROUNDS = 5
MOST_RATIO = 1.5
MOST_SWEEP_SECONDS = 15
#: A float32 uniform from the top 24 bits of a word, which has 2**24 inputs.
UNIFORM = """
#include "workbench.hpp"
int main() {
    return workbench::serve("rng, size", [](workbench::Call& call) {
        return call.draws([&] { return (call.rng() >> 40) / 16777216.0f; });
    });
}
"""


def built(source: str, path: Path) -> wb.Program:
    command = ["c++", "-O2", "-I", ADAPTER, "-x", "c++", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return wb.Program(path)


def median_seconds(*calls: Callable[[], wb.Report]) -> list[float]:
    """Time the calls in turn, so that all meet the same load. The first round only warms up."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS + 1):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call().assert_passed()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in times]


def check_ratio(normal: wb.Program, n: int) -> float:
    theirs, ours = median_seconds(
        lambda: wb.check(
            lambda rng, size: rng.standard_normal(size), stats.norm(), n=n, rng_library="numpy"
        ),
        lambda: wb.check(normal, stats.norm(), n=n),
    )
    print(
        f"check of {n:.0e} normals: C++ {ours:.2f} s, its start included; NumPy {theirs:.2f} s; "
        f"ratio {ours / theirs:.2f}, target {MOST_RATIO}"
    )
    return ours / theirs


def sweep_seconds(uniform: wb.Program) -> float:
    inputs = wb.sweep(uniform, stats.uniform()).n
    assert inputs == 2**24, f"the sweep ran {inputs:,} inputs"
    theirs, ours = median_seconds(
        lambda: wb.sweep(
            lambda rng, size: rng.random(size, "float32"), stats.uniform(), rng_library="numpy"
        ),
        lambda: wb.sweep(uniform, stats.uniform()),
    )
    print(
        f"sweep of 2^24 float32 inputs: C++ {ours:.1f} s, target {MOST_SWEEP_SECONDS}; "
        f"NumPy {theirs:.1f} s; ratio {ours / theirs:.2f}"
    )
    return ours


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        normal = built((ADAPTER / "example.cpp").read_text("utf-8"), Path(folder, "normal"))
        ratios = [check_ratio(normal, n) for n in (10**6, 10**8)]
        seconds = sweep_seconds(built(UNIFORM, Path(folder, "uniform")))
    return 0 if max(ratios) <= MOST_RATIO and seconds < MOST_SWEEP_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
