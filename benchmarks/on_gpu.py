"""Time the GPU backend beside its peers in one go, and save the run. Exits 1 on a missed target.

The run is saved as the package's recorded one, or in the folder that OUT names.
tools/run_on_gpu.py makes the same run in pieces, and judges it by `meets_targets`.
"""

import os
import sys
from pathlib import Path

from workbench import timing
from workbench.timing.results import RECORDED

SHARE_OF_COPY = 0.85
AGAINST_A_COPY = ("dropout", "dropout-half-zeros")
MUST_LEAD = {
    "dropout": 2**28,
    "dropout-half-zeros": 2**28,
    "uniform-float32": 2**28,
    "normal-float32": 2**28,
    "categorical-probs": timing.WORKS["categorical-probs"].headline,
}


def meets_targets(results: timing.Results) -> bool:
    """Print each ratio beside its target. One that was not measured is missed."""
    ratios = {}
    for work in AGAINST_A_COPY:
        ours, copy = (results.best(work, MUST_LEAD[work], role) for role in ("ours", "copy"))
        share = copy.median / ours.median if ours and copy else None
        ratios[f"{work} against a copy"] = (share, SHARE_OF_COPY)
    for work, size in MUST_LEAD.items():
        ratios[f"{work} against the best peer"] = (results.speedup(work, size), 1)
    for name, (ratio, target) in ratios.items():
        print(f"{name:44}{'not measured' if ratio is None else f'{ratio:.2f}'}, target {target}")
    return all(ratio is not None and ratio >= target for ratio, target in ratios.values())


def main() -> int:
    results = timing.run(backends=["cupy"])
    path = Path(os.environ.get("OUT", RECORDED)) / "gpu.json"
    results.save(path)
    print(results, f"saved as {path}", *results.notes, sep="\n")
    return int(not meets_targets(results))


if __name__ == "__main__":
    sys.exit(main())
