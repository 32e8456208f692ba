"""What `wb.check` costs: against SciPy's KS test alone, and on long streams. Exits 1 on a miss."""

import statistics
import subprocess
import sys
import time

import numpy as np
from scipy import stats

import workbench as wb

ROUNDS, MOST_MB = 5, 500
STREAM = """
import resource, sys, time, numpy as np, workbench as wb
from scipy import stats
rng, start = np.random.default_rng(0), time.perf_counter()
wb.check(rng.standard_normal, stats.norm(), n=int(sys.argv[1])).assert_passed()
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(time.perf_counter() - start, peak / (1e6 if sys.platform == "darwin" else 1e3))
"""


def main() -> int:
    # First, since a child's peak memory starts from its parent's.
    streams = {
        n: list(map(float, subprocess.check_output([sys.executable, "-c", STREAM, str(n)]).split()))
        for n in (10**8, 10**9)
    }
    for n, (seconds, megabytes) in streams.items():
        print(f"{n:.0e} streamed draws: {seconds:.1f} s, drawing included; peak {megabytes:.0f} MB")

    x = np.random.default_rng(0).normal(size=10**7)
    calls = (lambda: wb.check(x, stats.norm()), lambda: stats.kstest(x, stats.norm.cdf))
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS + 1):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    ours, theirs = (statistics.median(own[1:]) for own in times)
    print(
        f"1e7 normals: check {ours:.2f} s, kstest {theirs:.2f} s, ratio {ours / theirs:.2f}, "
        "target 1"
    )
    linear = streams[10**9][0] < 12 * streams[10**8][0]
    return 0 if ours <= theirs and streams[10**9][1] < MOST_MB and linear else 1


if __name__ == "__main__":
    sys.exit(main())
