"""A run of the timings: which contenders meet, at which sizes.

Each work is timed on each device in a *series* of rising sizes. At each size, every contender is
called once to warm it up, has its output checked, and then races the others (see `clock.py`). A
contender that has become far too slow drops out of the series, so that the run ends.
"""

import contextlib
import datetime
import importlib
import platform
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

import workbench
from workbench import backends as all_backends
from workbench.catalogue.work import Job, Prepared
from workbench.plumbing.processes import usable_cores
from workbench.samplers.arguments import integer
from workbench.timing import contenders, precompile
from workbench.timing.clock import FULL, QUICK, Call, Clock, event_clock, race, wall_clock
from workbench.timing.contenders import Contender
from workbench.timing.results import Measurement, Results, dropped_after
from workbench.timing.verify import fault_of, fault_on_card
from workbench.timing.works import EXPERIMENT, EXPERIMENT_SIZES, QUICK_SIZES, WORKS


def describe_processor() -> dict[str, str]:
    """Describe the processor and the system, for a run's record."""
    info = Path("/proc/cpuinfo")
    text = info.read_text(encoding="utf-8") if info.exists() else ""
    model = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    vectors = [name for name in ("avx512f", "avx2", "sve", "asimd") if f" {name} " in text]
    return {
        "processor": model[1] if model else platform.processor() or platform.machine(),
        "cores": str(usable_cores()),
        "vectors": vectors[0] if vectors else "unknown",
        "system": f"{platform.system()} {platform.machine()}",
    }


SIZES = {"cpu": (100, 1000, 10**4, 10**5, 10**6, 2**22, 2**24)}
SIZES["gpu"] = (100, 10**4, 10**5, 10**6, 2**22, 2**24, 2**28)
MAX_SIZE = 2**30
#: A larger output on a GPU is checked there, since the host would take longer than the timing.
_MOST_CHECKED_ON_HOST = 2**20
#: JAX takes seconds to compile these, so a quick run leaves them out.
_SLOW_IN_JAX = ("binomial", "multinomial")

#: A contender drops out once a call would take this long, unless it is close to the best peer.
_TOO_LONG_SECONDS = 1.0
_TOO_LONG_WHEN_QUICK = 0.05
_CLOSE_FACTOR = 2.0
#: Below this size a call's fixed cost hides its cost for each value, so nobody drops out.
_LEAST_SIZE_TO_EXTRAPOLATE = 2**13


def _rounded(seconds: float) -> float:
    return float(f"{max(seconds, 1e-12):.4g}")


class _Entrant(NamedTuple):
    """One way of one contender, warmed up and checked, and so ready to race."""

    contender: Contender
    way: str
    call: Call
    first_call_seconds: float
    fault: str | None


@dataclass
class _Series:
    """The timings of one work on one device, at rising sizes."""

    work: str
    device: str
    sizes: list[int]
    libraries: list[Contender]
    quick: bool
    notes: list[str]
    #: The last measurement of each way, by the contender's name and the way's.
    latest: dict[tuple[str, str], Measurement] = field(default_factory=dict)

    @cached_property
    def clock(self) -> Clock:
        return event_clock(importlib.import_module("cupy")) if self.device == "gpu" else wall_clock

    @cached_property
    def _can_run_ours(self) -> bool:
        if not isinstance(WORKS[self.work].ours, Prepared) or contenders.has_torch(self.device):
            return True
        self.notes.append(f"{self.work} needs PyTorch on the {self.device.upper()}.")
        return False

    def _is_hopeless(self, name: tuple[str, str], size: int) -> bool:
        """Whether a way should drop out before this size, to judge by its last measurement."""
        last = self.latest.get(name)
        if last is None or last.role in ("copy", "transfer"):
            return False
        rivals = [m.nanoseconds for m in self.latest.values() if m.role == "peer" and not m.fault]
        limit = _TOO_LONG_WHEN_QUICK if self.quick else _TOO_LONG_SECONDS
        close = last.nanoseconds <= _CLOSE_FACTOR * min(rivals, default=0)
        if last.nanoseconds * size < limit * 1e9 or close or last.size < _LEAST_SIZE_TO_EXTRAPOLATE:
            return False
        self.notes.append(dropped_after(last))
        return True

    def _fault(self, library: Contender, job: Job, call: Call, ordered: bool) -> str | None:
        if library.role not in ("ours", "peer"):
            return None
        if self.device == "gpu" and job.size > _MOST_CHECKED_ON_HOST:
            return fault_on_card(WORKS[self.work], job, call, ordered=ordered)
        return fault_of(WORKS[self.work], job, call, library.to_host, ordered=ordered)

    def _entrants(self, job: Job) -> Iterator[_Entrant]:
        is_largest = job.size > self.sizes[-1] // 2
        for library in self.libraries:
            ways = []
            if library.role == "ours" and not self._can_run_ours:
                continue
            with self._noting_failure(library, "", job):
                ways = list(library.ways(self.work, job).items())
            if self.quick and library.name == "JAX":  # It compiles for every way and size.
                ways = ways[:1] if is_largest and self.work not in _SLOW_IN_JAX else []
            for way, call in ways:
                if self._is_hopeless((library.name, way), job.size):
                    continue
                with self._noting_failure(library, f" ({way})", job):
                    first_call = self.clock(call, 1)
                    fault = self._fault(library, job, call, ordered=is_largest and not self.quick)
                    yield _Entrant(library, way, call, first_call, fault)

    @contextlib.contextmanager
    def _noting_failure(self, library: Contender, way: str, job: Job) -> Iterator[None]:
        """Turn another library's error into a note, so that it costs one entry and not the run."""
        try:
            yield
        except Exception as error:
            if library.role == "ours":
                raise
            self.notes.append(f"{library.name}{way} failed at {self.work}, {job.size:,}: {error}")

    def measure(self, size: int) -> list[Measurement]:
        job = WORKS[self.work].job(size)
        if any(last.size == job.size for last in self.latest.values()):
            return []  # Two sizes were rounded to the same number of whole rows.
        entrants = list(self._entrants(job))
        calls = [entrant.call for entrant in entrants]
        samples = race(calls, self.clock, QUICK if self.quick else FULL)
        rows = []
        for entrant, seconds in zip(entrants, samples, strict=True):
            low, median, high = map(_rounded, np.quantile(seconds, (0.25, 0.5, 0.75)))
            row = Measurement(
                work=self.work,
                size=job.size,
                device=self.device,
                library=entrant.contender.name,
                way=entrant.way,
                role=entrant.contender.role,
                median=median,
                quartiles=(low, high),
                rounds=len(seconds),
                first_call=_rounded(entrant.first_call_seconds),
                fault=entrant.fault,
            )
            rows.append(row)
            self.latest[row.library, row.way] = row
        return rows


def _chosen(what: str, given: Iterable[str] | None, known: Collection[str]) -> list[str]:
    """Read a choice of names, in any case of letters. None chooses all that are known."""
    names = list(known if given is None else [given] if isinstance(given, str) else given)
    by_lower_case = {name.lower(): name for name in known}
    for name in names:
        if str(name).lower() not in by_lower_case:
            raise ValueError(f"{what} must be one of {', '.join(known)}, but is {name!r}")
    return list(dict.fromkeys(by_lower_case[name.lower()] for name in names))


def _read_sizes(sizes: Iterable[int]) -> list[int]:
    whole = sorted({integer("each size", size) for size in sizes})
    if not whole or whole[0] < 2 or whole[-1] > MAX_SIZE:
        raise ValueError(f"sizes must be from 2 to 2**30, but are {whole}")
    return whole


def _usual_sizes(work: str, device: str, quick: bool) -> list[int]:
    if work == EXPERIMENT:
        return list(EXPERIMENT_SIZES[:1] if quick else EXPERIMENT_SIZES)
    extra_sizes = (WORKS[work].headline, *WORKS[work].more_sizes)
    return sorted(QUICK_SIZES if quick else {*SIZES[device], *extra_sizes})


def _contenders_by_device(
    backends: list[str], peers: list[str], notes: list[str]
) -> dict[str, list[Contender]]:
    """Set up the contenders on each device that one of the chosen backends runs on."""
    ours = {"cpu": [name for name in backends if name != "cupy"], "gpu": {"cupy"} & {*backends}}
    return {
        device: list(contenders.on_device(device, names, peers, notes))
        for device, names in ours.items()
        if names
    }


def run(
    works: Iterable[str] | None = None,
    *,
    sizes: Iterable[int] | None = None,
    backends: Iterable[str] | None = None,
    peers: Iterable[str] | None = None,
    quick: bool = False,
    progress: Callable[[list[tuple[str, str, int]]], Iterable[tuple[str, str, int]]] = iter,
) -> Results:
    """Time `works`, names from `WORKS`, on our `backends` and beside the installed `peers`.

    Each defaults to all that there are. `quick` takes three small sizes and fewer rounds.
    A size counts the values of the work's largest array, and is rounded to whole rows. A peer that
    is missing, fails or is too slow is named in the result's `notes`; an error of ours is raised.
    `progress` is given the list of (device, work, size), and yields its entries.
    """
    works = _chosen("work", works, WORKS)
    peers = _chosen("peer", peers, contenders.PEERS)
    given_sizes = None if sizes is None else _read_sizes(sizes)
    notes: list[str] = []
    if backends is None:
        reasons = all_backends.survey()
        notes += [why for why in reasons.values() if why]
        backends = [name for name, why in reasons.items() if not why]
    backends = _chosen("backend", backends, all_backends.NAMES)
    if not works or not backends:
        raise ValueError("there is nothing to time: name at least one work and one backend")

    compile_ahead = quick and "numba" in backends and len(works) == len(WORKS)
    with precompile.meanwhile() if compile_ahead else contextlib.nullcontext():
        by_device = _contenders_by_device(backends, peers, notes)
    everyone = [contender for present in by_device.values() for contender in present]
    if quick and any(contender.name == "JAX" for contender in everyone):
        notes.append("A quick run times JAX at the largest size only, and not at counts.")
    series = {
        (device, work): _Series(
            work, device, given_sizes or _usual_sizes(work, device, quick), present, quick, notes
        )
        for device, present in by_device.items()
        for work in works
    }
    steps = [(each.device, each.work, size) for each in series.values() for size in each.sizes]
    rows = []
    for device, work, size in progress(steps):
        rows += series[device, work].measure(size)

    versions = {"sampler-workbench": workbench.__version__, "Python": platform.python_version()}
    versions.update(pair for contender in everyone for pair in contender.versions)
    hardware = describe_processor() | ({"card": versions.pop("card")} if "card" in versions else {})
    today = datetime.date.today().isoformat()
    return Results(today, hardware, versions, quick, list(dict.fromkeys(notes)), rows)
