"""A run's measurements, and their JSON form.

What each entry of a stored run must be, so that a file that loads can be shown and plotted.
"""

import dataclasses
import json
import math
import os
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

from workbench.plumbing.saving import write_whole
from workbench.timing.works import WORKS

DEVICES = ("cpu", "gpu")
_ROLES = ("ours", "peer", "copy", "transfer")

#: A test of a value, and what it asks for.
_Rule: TypeAlias = tuple[Callable[[Any], bool], str]


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable()


def _is_text(value: Any) -> bool:
    """JSON can spell half of a surrogate pair, which no terminal can print."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


def _is_count(value: Any) -> bool:
    return type(value) in (int, float) and 1 <= value <= 2**53 and value % 1 == 0


def _is_seconds(value: Any) -> bool:
    return type(value) in (int, float) and 1e-12 <= value <= 1e6


def _is_list_of(test: Callable[[Any], bool], value: Any) -> bool:
    return isinstance(value, list) and all(map(test, value))


_NAME: _Rule = (_is_name, "a line of text")
_COUNT: _Rule = (_is_count, "a whole number from 1 to 2**53")
_SECONDS: _Rule = (_is_seconds, "in seconds, which are positive numbers from 1e-12 to 1e6")
_NAMES: _Rule = (
    lambda names: isinstance(names, dict) and all(map(_is_name, (*names, *names.values()))),
    "names, each with a line of text",
)
_RUN: dict[str, _Rule] = {
    "date": _NAME,
    "hardware": _NAMES,
    "versions": _NAMES,
    "quick": (lambda quick: isinstance(quick, bool), "true or false"),
    "notes": (lambda notes: _is_list_of(_is_text, notes), "a list of texts"),
    "measurements": (
        lambda rows: _is_list_of(lambda row: isinstance(row, dict), rows),
        "a list of objects",
    ),
}
_ROW: dict[str, _Rule] = {
    "work": _NAME,
    "size": _COUNT,
    "device": (DEVICES.__contains__, f"one of {', '.join(DEVICES)}"),
    "library": _NAME,
    "way": _NAME,
    "role": (_ROLES.__contains__, f"one of {', '.join(_ROLES)}"),
    "median": _SECONDS,
    "quartiles": (lambda pair: _is_list_of(_is_seconds, pair) and len(pair) == 2, "two times"),
    "rounds": _COUNT,
    "first_call": _SECONDS,
    "fault": (lambda fault: fault is None or _is_text(fault), "text or null"),
}


def _require(entries: dict[str, Any], rules: dict[str, _Rule], owner: str) -> None:
    if unknown := entries.keys() - rules.keys():
        raise ValueError(f"{owner} has an unknown entry, {reprlib.repr(min(unknown))}")
    for name, (holds, wanted) in rules.items():
        if not holds(entries.get(name)):
            found = reprlib.repr(entries[name]) if name in entries else "missing"
            raise ValueError(f"{owner}'s {name} must be {wanted}, but is {found}")


def require_sound(run: dict[str, Any]) -> None:
    """Raise ValueError with the first thing that is wrong in a run's JSON."""
    _require(run, _RUN, "the run")
    if not run["measurements"]:
        raise ValueError("it has no measurements")
    for number, row in enumerate(run["measurements"], 1):
        _require(row, _ROW, f"measurement {number}")
        low, high = row["quartiles"]
        if not low <= row["median"] <= high:
            raise ValueError(
                f"measurement {number}'s median, {row['median']}, must lie between its "
                f"quartiles, {low} and {high}"
            )


FORMAT, VERSION = "workbench.timings", 1
RECORDED = Path(__file__).parent / "recorded"


@dataclass(frozen=True)
class Measurement:
    """The seconds that one call takes. `role` is "ours", "peer", "copy" or "transfer".

    `fault` says why an output was wrong. Such a contender is listed, but never ranked.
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
    first_call: float  # compilation included, and left out of the rest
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
        return f"{self.library} ({self.way})" if self.way else self.library

    @property
    def nanoseconds(self) -> float:
        """The median, for each value."""
        return self.median / self.size * 1e9


def dropped_after(last: Measurement) -> str:
    """The note on a contender that dropped out. It is part of the file format, so it is fixed."""
    return f"{last.contender} is too slow at {last.work} to time beyond {last.size:,} values."


class Standing(NamedTuple):
    """The fastest of each role at one work. A target holds only at its own size, on a CPU."""

    ours: Measurement
    peer: Measurement | None
    copy: Measurement | None
    target: float | None

    @property
    def speedup(self) -> float | None:
        return self.peer.median / self.ours.median if self.peer else None


@dataclass(frozen=True, repr=False)
class Results:
    """One run. `notes` say what was left out, and why.

    `devices` ("cpu", "gpu") and `works` list what it has, in the order that they were timed.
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
        """The right measurements with these fields. A field given as None may have any value.

        A contender that was wrong at one size of a work is left out at all of them.
        """
        wrong = {(m.work, m.device, m.contender) for m in self.measurements if m.fault}
        return [
            m
            for m in self.measurements
            if (m.work, m.device, m.contender) not in wrong
            and all(value in (None, getattr(m, name)) for name, value in fields.items())
        ]

    def sizes(self, work: str, device: str | None = None) -> list[int]:
        """Those with a right measurement, rising, and by default on any device."""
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
        """At the work's headline size if a CPU ran it, and else at the largest that we ran."""
        device = device or self.devices[0]
        sizes = [m.size for m in self.select(work=work, device=device, role="ours")]
        ranked = device == "cpu" and work in WORKS and WORKS[work].headline in sizes
        size = WORKS[work].headline if ranked else max(sizes, default=0)
        ours, peer, copy = (self.best(work, size, r, device) for r in ("ours", "peer", "copy"))
        return Standing(ours, peer, copy, WORKS[work].target if ranked else None) if ours else None

    def machine(self, device: str | None = None) -> str:
        """The hardware in a few words."""
        if (device or self.devices[0]) == "gpu":
            return self.hardware.get("card", "a GPU")
        return f"{self.hardware.get('processor')}, {self.hardware.get('cores')} cores"

    def joined(self, other: Self) -> Self:
        """This run, with the works that only `other` has. The caller knows that they compare."""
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
        try:
            content = json.loads(Path(path).read_bytes())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not JSON: {error}") from None
        if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
            raise ValueError(f"{path} does not hold timings: its format is not {FORMAT!r}")
        if (version := content.pop("version", None)) != VERSION:
            raise ValueError(
                f"{path} has format version {version!r}, but this release reads version "
                f"{VERSION}; newer timings need a newer sampler-workbench"
            )
        try:
            require_sound(content)
            rows = [Measurement(**row) for row in content.pop("measurements")]
            return cls(**content, measurements=rows)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error}") from None

    def __repr__(self) -> str:
        machines = " and ".join(map(self.machine, self.devices))
        return f"<Results: {len(self.measurements)} measurements on {machines}, {self.date}>"


def recorded(device: str = "cpu") -> Results | None:
    """The run on "cpu" or "gpu" that ships with the package, or None if none has been recorded."""
    if device not in DEVICES:
        raise ValueError(f"device must be 'cpu' or 'gpu', but is {device!r}")
    path = RECORDED / f"{device}.json"
    return Results.load(path) if path.exists() else None
