"""A long check on a local Dask cluster.

The optional argument is the number of draws. Exits 1 if the check does not pass.
"""

import resource
import sys
import time

import numpy as np
from distributed import Client, LocalCluster
from scipy import stats

import workbench as wb


def normals(size: int, seed: int) -> np.ndarray:
    return wb.Generator(seed).normal(size=size, dtype=np.float32)


def main(n: float = 1e10) -> int:
    cluster = LocalCluster(threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client:
        for draws in (n / 100, n):
            start = time.perf_counter()
            report = wb.check(normals, stats.norm(), n=draws, seed=0, executor=client)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
            print(
                f"{draws:.0e} draws: {time.perf_counter() - start:.0f} s, peak {megabytes:.0f} MB"
            )
    print(report)
    return int(not report)


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
