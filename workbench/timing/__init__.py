"""Timing every sampler beside its peers, storing the results, and plotting them.

>>> from workbench import timing
>>> results = timing.run(["uniform-float32"], sizes=[1000], peers=["NumPy"], quick=True)
>>> results.best("uniform-float32", 1000, "peer").library
'NumPy'
"""

import importlib
from typing import TYPE_CHECKING

from workbench.timing.plan import run
from workbench.timing.results import Measurement, Results, recorded
from workbench.timing.works import WORKS

if TYPE_CHECKING:
    from workbench.timing.charts import plot_scaling as plot_scaling
    from workbench.timing.charts import plot_speedups as plot_speedups
    from workbench.timing.charts import plot_throughput as plot_throughput
    from workbench.timing.charts import plot_times as plot_times

_CHARTS = ("plot_scaling", "plot_speedups", "plot_throughput", "plot_times")
__all__ = ["WORKS", "Measurement", "Results", "recorded", "run"]


def __getattr__(name: str) -> object:
    """The charts load on first use, so that a machine without Matplotlib can still record."""
    if name not in _CHARTS:
        raise AttributeError(f"module 'workbench.timing' has no attribute {name!r}")
    return getattr(importlib.import_module("workbench.timing.charts"), name)


def __dir__() -> list[str]:
    return [*__all__, *_CHARTS]
