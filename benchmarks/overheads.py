"""What a call costs besides its throughput: starting, compiling, fresh memory and shards."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import workbench as wb
from workbench import timing
from workbench.timing.clock import FULL, race, wall_clock

FIRST_CALLS = [
    "uniform(size=9)",
    "normal(size=9)",
    "truncated_normal(0, 1, -2, 2, 9)",
    "integers(0, 6, 9)",
    "permutation(9)",
    "dropout([1.0], return_mask=True)",
    "categorical([0.5, 0.5])",
    "binomial(9, 0.5)",
    "multinomial(9, [0.5, 0.5])",
]
EXTRA_MEMORY = """
import resource, sys, numpy as np, workbench as wb
rng, x = wb.Generator(0, backend="numba"), np.ones(2**26, np.float32)
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
rng.dropout(x[:2**18]); before = peak(); y = rng.dropout(x)
print(((peak() - before) * (1 if sys.platform == "darwin" else 1024) - y.nbytes) / 1e6)
"""
LARGE_WORKS = [f"{kind}-float{bits}" for kind in ("uniform", "normal") for bits in (32, 64)]


def in_new_process(*arguments: str, **environment: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def seconds(timed: str, setup: str = "pass", **environment: str) -> float:
    code = f"import time; {setup}; t = time.perf_counter(); {timed}; print(time.perf_counter() - t)"
    return float(in_new_process("-c", code, **environment))


def medians(*calls: timing.clock.Call) -> list[float]:
    for call in calls:
        call()
    return list(map(statistics.median, race(calls, wall_clock, FULL)))


def first_calls() -> None:
    every = "import workbench as wb; " + "; ".join(f"wb.Generator(0).{c}" for c in FIRST_CALLS)
    with tempfile.TemporaryDirectory() as cache:
        codes = ("import numpy", "import workbench", every)
        rounds = [[seconds(code, NUMBA_CACHE_DIR=cache) for code in codes] for _ in range(9)]
    numpy, ours, calls = np.median(rounds, axis=0)
    print(f"import numpy {numpy:.3f} s, import workbench {ours:.3f} s")
    print(f"import and every first call: {calls:.3f} s, {calls / numpy:.1f} times import numpy")

    print(f"\n{'first call on numba, seconds':44}{'compiling':>10}{'cached':>8}")
    for call in FIRST_CALLS:
        with tempfile.TemporaryDirectory() as cache:
            code = (f"wb.Generator(0, backend='numba').{call}", "import workbench as wb")
            cold, warm = (seconds(*code, NUMBA_CACHE_DIR=cache) for _ in range(2))
        print(f"{call:44}{cold:10.1f}{warm:8.1f}")


def validate() -> None:
    def once(cache: str) -> float:
        start = time.perf_counter()
        in_new_process("-m", "workbench", "validate", NUMBA_CACHE_DIR=cache)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as cache:
        cold, warm = once(cache), once(cache)
    print(f"validate: {cold:.0f} s cold, {warm:.0f} s compiled, {cold / warm:.2f} times")


def shards() -> None:
    rng, x = wb.Generator(0, backend="numba"), np.ones((2048, 2048), np.float32)
    out = np.empty_like(x)
    calls = {
        "uniform": lambda shard: rng.uniform(out=out, shard=shard),
        "normal": lambda shard: rng.normal(out=out, shard=shard),
        "dropout": lambda shard: rng.dropout(x, 0.3, out=out, shard=shard),
    }
    parts = {f"2 x {n}": wb.Shard.cyclic((4096, 2048 * n), (1, 1), (2, n)) for n in (2, 3, 4, 8)}
    parts["columns"] = wb.Shard.block((2048, 8192), 1, 4, axis=1)
    print(f"{'float32, times unsharded':28}" + "".join(f"{name:>9}" for name in parts))
    for name, call in calls.items():
        whole, *own = medians(*(lambda s=s, call=call: call(s) for s in [None, *parts.values()]))
        print(f"{name:28}" + "".join(f"{each / whole:9.1f}" for each in own))


def memory() -> None:
    print(f"dropout of 2**26: {float(in_new_process('-c', EXTRA_MEMORY)):.1f} MB beyond its output")
    print(in_new_process(__file__, "fresh_memory", WORKBENCH_SPARE_MB="0"), end="")


def fresh_memory() -> None:
    works = [*LARGE_WORKS, "dropout", "dropout-gradient"]
    results = timing.run(works, sizes=[2**24], backends=["numba"])
    print(f"{'2**24, no reuse':20}{'ns a value':>12}{'a fill':>8}  times as fast as")
    for work in works:
        ours, values = results.best(work, 2**24, "ours"), timing.WORKS[work].value_bytes * 2**21
        (fill,) = medians(lambda values=values: np.empty(values).fill(1))
        rows = [m for m in results.measurements if m.work == work and m.role == "peer"]
        best = {m.library: m.median for m in sorted(rows, key=lambda m: -m.median) if not m.fault}
        peers = ", ".join(f"{name} {own / ours.median:.1f}" for name, own in best.items())
        print(f"{work:20}{ours.nanoseconds:12.2f}{fill / 2**24 * 1e9:8.2f}  {peers}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["first_calls", "validate", "shards", "memory"]:
        globals()[name]()
        print()
