"""The measurements of one run of the timings, the questions asked of them, and their JSON form.

A *work* is something to time, such as "dropout". A *contender* is one library's way to do a work,
and a *peer* is a library other than ours. A run has a `Measurement` for each work, size, device
and contender.
"""

import dataclasses
import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from workbench.plumbing.saving import write_whole
from workbench.timing.works import WORKS

FORMAT = "workbench.timings"
VERSION = 1
DEVICES = ("cpu", "gpu")
#: The folder of the runs that ship with the package.
RECORDED = Path(__file__).parent / "runs"


@dataclass(frozen=True)
class Measurement:
    """The seconds that one call of a contender takes: their median and quartiles over `rounds`.

    `role` is "ours" or "peer" for a sampler. It is "copy" for a plain copy of as many bytes, and
    "transfer" for a move to or from the GPU. `fault` says why an output was wrong. Such a
    contender is listed, but never ranked.
    """

    work: str
    size: int
    device: str
    library: str
    way: str
    role: str
    median: float
    quartiles: tuple[float, float]
    rounds: int
    #: The first call includes any compiling, so it is left out of the median and the quartiles.
    first_call: float
    fault: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "quartiles", tuple(self.quartiles))
        numbers = (self.size, self.median, *self.quartiles, self.rounds, self.first_call)
        texts = (self.work, self.device, self.library, self.way, self.role, self.fault or "")
        if (
            len(self.quartiles) != 2
            or not all(type(x) in (int, float) and 0 < x < math.inf for x in numbers)
            or not all(isinstance(text, str) for text in texts)
        ):
            raise ValueError(f"a measurement needs names and positive numbers, but is {self}")

    @property
    def contender(self) -> str:
        """The library and its way, such as "NumPy (random)"."""
        return f"{self.library} ({self.way})" if self.way else self.library

    @property
    def nanoseconds(self) -> float:
        """The median time of a call, divided by the number of values that the call draws."""
        return self.median / self.size * 1e9


def dropped_after(last: Measurement) -> str:
    """The note on a contender that was too slow to be timed beyond its `last` measurement.

    `Results.dropped` finds such notes by their text, so the wording is part of the file format.
    """
    return f"{last.contender} is too slow at {last.work} to time beyond {last.size:,} values."


class Standing(NamedTuple):
    """The fastest contender of each role, at one work and size.

    `target` is the speedup that we aim for. It is None except at the work's headline size on a CPU.
    """

    ours: Measurement
    peer: Measurement | None
    copy: Measurement | None
    target: float | None

    @property
    def speedup(self) -> float | None:
        """How many times as fast as the best peer our best backend is."""
        return self.peer.median / self.ours.median if self.peer else None


@dataclass(frozen=True, repr=False)
class Results:
    """One run. `notes` say what was left out, and why.

    `devices` ("cpu", "gpu") and `works` list what the run timed, in the order of timing.
    """

    date: str
    hardware: dict[str, str]
    versions: dict[str, str]
    quick: bool
    notes: list[str]
    measurements: list[Measurement]

    @property
    def devices(self) -> list[str]:
        return list(dict.fromkeys(m.device for m in self.measurements))

    @property
    def works(self) -> list[str]:
        return list(dict.fromkeys(m.work for m in self.measurements))

    @property
    def dropped(self) -> list[Measurement]:
        """The last measurement of each contender that was too slow to go on."""
        by_note = {dropped_after(m): m for m in self.measurements}
        return [by_note[note] for note in self.notes if note in by_note]

    @property
    def other_notes(self) -> list[str]:
        """The notes that `dropped` does not account for."""
        known = set(map(dropped_after, self.dropped))
        return [note for note in self.notes if note not in known]

    def select(self, **fields: Any) -> list[Measurement]:
        """The measurements that have these fields. A field given as None may have any value.

        A contender whose output was wrong at one size of a work is left out at all of them.
        """
        wrong = {(m.work, m.device, m.contender) for m in self.measurements if m.fault}
        return [
            m
            for m in self.measurements
            if (m.work, m.device, m.contender) not in wrong
            and all(value in (None, getattr(m, name)) for name, value in fields.items())
        ]

    def sizes(self, work: str, device: str | None = None) -> list[int]:
        """The sizes at which a right output was timed, rising, and by default on any device."""
        return sorted({m.size for m in self.select(work=work, device=device)})

    def best(
        self, work: str, size: int, role: str, device: str | None = None
    ) -> Measurement | None:
        """The fastest right contender in a role, by default on the run's first device."""
        entries = self.select(work=work, size=size, role=role, device=device or self.devices[0])
        return min(entries, key=lambda m: m.median, default=None)

    def speedup(self, work: str, size: int, device: str | None = None) -> float | None:
        """How many times as fast as the best peer our best backend is; None if one is missing."""
        ours, peer = (self.best(work, size, role, device) for role in ("ours", "peer"))
        return peer.median / ours.median if ours and peer else None

    def standing(self, work: str, device: str | None = None) -> Standing | None:
        """The fastest contenders at one work, or None if no backend of ours did it rightly.

        They are compared at the work's headline size if a CPU ran that size, and otherwise at
        the largest size that our backends ran.
        """
        device = device or self.devices[0]
        sizes = [m.size for m in self.select(work=work, device=device, role="ours")]
        if device == "cpu" and work in WORKS and WORKS[work].headline in sizes:
            size = WORKS[work].headline
            target = WORKS[work].target
        else:
            size = max(sizes, default=0)
            target = None
        ours, peer, copy = (
            self.best(work, size, role, device) for role in ("ours", "peer", "copy")
        )
        return Standing(ours, peer, copy, target) if ours else None

    def machine(self, device: str | None = None) -> str:
        """The hardware in a few words."""
        if (device or self.devices[0]) == "gpu":
            return self.hardware.get("card", "a GPU")
        return f"{self.hardware.get('processor')}, {self.hardware.get('cores')} cores"

    def joined(self, other: Self) -> Self:
        """This run, together with the works that only `other` has.

        The caller must know that the two runs are comparable. Other hardware only adds a note.
        """
        rows = [m for m in other.measurements if m.work not in self.works]
        notes = [*self.notes, *other.notes]
        if rows and other.hardware != self.hardware:
            notes.append(f"Some works were timed on {', '.join(other.hardware.values())}.")
        return dataclasses.replace(
            self,
            versions=other.versions | self.versions,
            notes=list(dict.fromkeys(notes)),
            measurements=[*self.measurements, *rows],
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON, with a line for each measurement. A failure leaves the old file as it was."""
        content = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(self)}
        rows = ",\n".join(f"  {json.dumps(row)}" for row in content.pop("measurements"))
        head = json.dumps(content, indent=1).removesuffix("\n}")
        write_whole(path, f'{head},\n "measurements": [\n{rows}\n ]\n}}\n')

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote. A damaged or newer file is a ValueError that names the cause."""
        from workbench.plumbing.schemas import require_fit
        from workbench.timing.schema import StoredTimings

        try:
            content = json.loads(Path(path).read_bytes())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not JSON: {error}") from None
        if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
            raise ValueError(f"{path} does not hold timings: its format is not {FORMAT!r}")
        version = content.pop("version", None)
        if version != VERSION:
            raise ValueError(
                f"{path} has format version {version!r}, but this release reads version "
                f"{VERSION}; newer timings need a newer sampler-workbench"
            )
        try:
            require_fit(content, StoredTimings)
        except ValueError as error:
            raise ValueError(f"{path} is damaged: {error}") from None
        rows = [Measurement(**row) for row in content.pop("measurements")]
        return cls(**content, measurements=rows)

    def __repr__(self) -> str:
        machines = " and ".join(map(self.machine, self.devices))
        return f"<Results: {len(self.measurements)} measurements on {machines}, {self.date}>"


def recorded(device: str = "cpu") -> Results | None:
    """The run on "cpu" or "gpu" that ships with the package, or None if none has been recorded."""
    if device not in DEVICES:
        raise ValueError(f"device must be 'cpu' or 'gpu', but is {device!r}")
    path = RECORDED / f"{device}.json"
    return Results.load(path) if path.exists() else None
