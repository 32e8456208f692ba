"""The peak memory of `wb.compare` at its limit, the samples included. Exits 1 on a miss.

Each case runs in a process of its own. Name some cases to run only those.
"""

import resource
import subprocess
import sys
import time

import numpy as np

import workbench as wb

LIMIT, MOST_MB = 2**25, 2500
WORDS = np.array([f"word {i}" for i in range(50_000)], object)


def normal_rows(width):
    return lambda g: (g.normal(size=(LIMIT // width, width)) for _ in "ab")


CASES = {
    "float64 and float32": lambda g: (g.normal(size=LIMIT), g.standard_normal(LIMIT, "f4")),
    "64-bit words": lambda g: (g.integers(2**64, size=LIMIT, dtype="u8") for _ in "ab"),
    "rows of 2": normal_rows(2),
    "rows of 64": normal_rows(64),
    "rows of 4,096": normal_rows(4096),
    "rows of 131,072": normal_rows(2**17),
    "one row": normal_rows(LIMIT),
    "rows of 128 labels": lambda g: (g.choice(WORDS, (LIMIT // 128, 128)) for _ in "ab"),
}


def measure(name: str) -> int:
    a, b = CASES[name](np.random.default_rng(0))
    start = time.process_time()
    verdict = wb.compare(a, b).verdict
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
    print(f"{name}: {verdict}, {seconds:.0f} s of processor time, peak {megabytes:,.0f} MB")
    return int(megabytes > MOST_MB or verdict == "fail")


def main() -> int:
    names = sys.argv[1:] or list(CASES)
    if len(names) == 1:
        return measure(names[0])
    statuses = [subprocess.call([sys.executable, __file__, name]) for name in names]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
