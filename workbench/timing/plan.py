"""A run: which contenders meet at which sizes.

The hardware that a run was made on.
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


def describe() -> dict[str, str]:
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
_SLOW_IN_JAX = ("binomial", "multinomial")

#: A contender drops out once a call would take this long, unless it is close to the best peer.
_TOO_LONG_SECONDS, _TOO_LONG_WHEN_QUICK, _CLOSE = 1.0, 0.05, 2.0


def _rounded(seconds: float) -> float:
    return float(f"{max(seconds, 1e-12):.4g}")


@dataclass
class _Series:
    """One work on one device, at rising sizes."""

    work: str
    device: str
    sizes: list[int]
    libraries: list[Contender]
    quick: bool
    notes: list[str]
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
        if (last := self.latest.get(name)) is None or last.role in ("copy", "transfer"):
            return False
        rivals = [m.nanoseconds for m in self.latest.values() if m.role == "peer" and not m.fault]
        limit = _TOO_LONG_WHEN_QUICK if self.quick else _TOO_LONG_SECONDS
        close = last.nanoseconds <= _CLOSE * min(rivals, default=0)
        if last.nanoseconds * size < limit * 1e9 or close or last.size < 2**13:
            return False
        self.notes.append(dropped_after(last))
        return True

    def _fault(self, library: Contender, job: Job, call: Call, ordered: bool) -> str | None:
        if library.role not in ("ours", "peer"):
            return None
        if self.device == "gpu" and job.size > _MOST_CHECKED_ON_HOST:
            return fault_on_card(WORKS[self.work], job, call, ordered=ordered)
        return fault_of(WORKS[self.work], job, call, library.to_host, ordered=ordered)

    def _entrants(self, job: Job) -> Iterator[tuple[Contender, str, Call, float, str | None]]:
        """Each contender, warmed up, with its first call's seconds and any fault in its output."""
        is_largest = job.size > self.sizes[-1] // 2
        for library in self.libraries:
            ways = []
            if library.role == "ours" and not self._can_run_ours:
                continue
            with self._noting_failure(library, "", job):
                ways = list(library.ways(self.work, job).items())
            if self.quick and library.name == "JAX":  # it compiles for every way and size
                ways = ways[:1] if is_largest and self.work not in _SLOW_IN_JAX else []
            for way, call in ways:
                if self._is_hopeless((library.name, way), job.size):
                    continue
                with self._noting_failure(library, f" ({way})", job):
                    first_call = self.clock(call, 1)
                    fault = self._fault(library, job, call, is_largest and not self.quick)
                    yield library, way, call, first_call, fault

    @contextlib.contextmanager
    def _noting_failure(self, library: Contender, way: str, job: Job) -> Iterator[None]:
        """Another library's error costs its own entry, and not the run."""
        try:
            yield
        except Exception as error:
            if library.role == "ours":
                raise
            self.notes.append(f"{library.name}{way} failed at {self.work}, {job.size:,}: {error}")

    def measure(self, size: int) -> list[Measurement]:
        job = WORKS[self.work].job(size)
        if any(last.size == job.size for last in self.latest.values()):  # two sizes rounded to one
            return []
        entrants = list(self._entrants(job))
        samples = race([e[2] for e in entrants], self.clock, QUICK if self.quick else FULL)
        rows = []
        for (library, way, _, first, fault), seconds in zip(entrants, samples, strict=True):
            low, median, high = map(_rounded, np.quantile(seconds, (0.25, 0.5, 0.75)))
            who = (self.work, job.size, self.device, library.name, way, library.role)
            rows.append(
                Measurement(*who, median, (low, high), len(seconds), _rounded(first), fault)
            )
            self.latest[library.name, way] = rows[-1]
        return rows


def _chosen(what: str, given: Iterable[str] | None, known: Collection[str]) -> list[str]:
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
    own = (WORKS[work].headline, *WORKS[work].more_sizes)
    return sorted(QUICK_SIZES if quick else {*SIZES[device], *own})


def _fields(backends: list[str], peers: list[str], notes: list[str]) -> dict[str, list[Contender]]:
    """The libraries on each device that one of the backends runs on."""
    ours = {"cpu": [name for name in backends if name != "cupy"], "gpu": {"cupy"} & {*backends}}
    return {
        device: list(contenders.on_device(device, own, peers, notes))
        for device, own in ours.items()
        if own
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
    works, peers = _chosen("work", works, WORKS), _chosen("peer", peers, contenders.PEERS)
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
        fields = _fields(backends, peers, notes)
    if quick and any(library.name == "JAX" for own in fields.values() for library in own):
        notes.append("A quick run times JAX at the largest size only, and not at counts.")
    series = {
        (device, work): _Series(
            work, device, given_sizes or _usual_sizes(work, device, quick), present, quick, notes
        )
        for device, present in fields.items()
        for work in works
    }
    steps = [(*key, size) for key, own in series.items() for size in own.sizes]
    rows = []
    for device, work, size in progress(steps):
        rows += series[device, work].measure(size)

    versions = {"sampler-workbench": workbench.__version__, "Python": platform.python_version()}
    for present in fields.values():
        versions.update(pair for library in present for pair in library.versions)
    hardware = describe() | ({"card": versions.pop("card")} if "card" in versions else {})
    today = datetime.date.today().isoformat()
    return Results(today, hardware, versions, quick, list(dict.fromkeys(notes)), rows)
