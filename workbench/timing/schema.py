"""What each field of a stored run may hold, so that a file that loads can be shown and plotted."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from workbench.plumbing.schemas import StoredLine, StoredText

#: A float, so that a file may write 1e4. Up to 2**53, floats hold every whole number.
WholeCount: TypeAlias = Annotated[float, Meta(ge=1, le=2**53, multiple_of=1)]
#: The bounds are wider than any real timing, and keep the plots' logarithmic axes finite.
Seconds: TypeAlias = Annotated[float, Meta(ge=1e-12, le=1e6)]


class StoredMeasurement(Struct, forbid_unknown_fields=True):
    """A `Measurement` as it is stored."""

    work: StoredLine
    size: WholeCount
    device: Literal["cpu", "gpu"]
    library: StoredLine
    way: StoredLine
    role: Literal["ours", "peer", "copy", "transfer"]
    median: Seconds
    quartiles: tuple[Seconds, Seconds]
    rounds: WholeCount
    first_call: Seconds
    #: It has no default, since a row that had lost its fault would be ranked as a right one.
    fault: StoredText | None

    def __post_init__(self) -> None:
        if self.fault == "":
            raise ValueError("its fault must be null or give a reason, but is empty")
        low, high = self.quartiles
        if not low <= self.median <= high:
            raise ValueError(
                f"its median, {self.median}, must lie between its quartiles, {low} and {high}"
            )


class StoredTimings(Struct, forbid_unknown_fields=True):
    """`Results` as they are stored, without their `format` and `version`."""

    date: StoredLine
    hardware: dict[StoredLine, StoredLine]
    versions: dict[StoredLine, StoredLine]
    quick: bool
    notes: list[StoredText]
    measurements: list[StoredMeasurement]

    def __post_init__(self) -> None:
        if not self.measurements:
            raise ValueError("it has no measurements")
