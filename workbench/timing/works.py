"""The works of the whole catalogue, in the order of the tables and plots."""

from workbench.catalogue import ENTRIES
from workbench.catalogue.work import Work

#: The experiment has sizes of its own, and is left out of rankings.
EXPERIMENT, EXPERIMENT_SIZES = "scaling", (4_000_000, 8_000_000)
QUICK_SIZES = (100, 2**13, 2**18)

_FIRST = ("bits", "uniform", "normal", "bernoulli", "dropout", "categorical")
#: Everything that can be timed, by the name that `run` and `--work` take.
WORKS: dict[str, Work] = {
    name: work for entry in (*_FIRST, *ENTRIES) for name, work in ENTRIES[entry].WORKS.items()
}
WORKS[EXPERIMENT] = WORKS.pop(EXPERIMENT)  # last
