"""What a survey finds. These are facts, with no wording, so a stored result outlives the page's."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .bands import Band


class Witness(NamedTuple):
    """A program that uses nothing of ours, and what it printed when we ran it."""

    source: str
    printed: str


@dataclass(frozen=True)
class Setting:
    """The parameters at which a sampler failed."""

    #: The call with those parameters filled in. Only `rng`, `size` and `dtype` are still names.
    call: str
    #: Whether an audit lists the parameters as extreme, so that a sampler may refuse them.
    is_extreme: bool = False


@dataclass(frozen=True)
class Fault:
    setting: Setting
    witness: Witness
    #: For one draw: the chance of the impossible value, or the probability that is misplaced.
    chance: float
    #: Whether the fault is mostly due to a law that reaches beyond the dtype's largest number.
    overflows: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class ImpossibleValue(Fault):
    value: float
    is_upper_bound: bool


@dataclass(frozen=True)
class Constant(Fault):
    """Every draw has the same value."""

    value: float
    draws: int


@dataclass(frozen=True)
class WrongCount(Fault):
    """So many of the draws lie in a band, where the law expects another number."""

    band: Band
    #: The value in the band, if the dtype has only one there.
    only_value: float | None
    draws: int
    count: int
    expected: float
    #: Whether forced words have shown that no input at all gives a value in the band.
    is_never_reached: bool


@dataclass(frozen=True)
class WrongReference(WrongCount):
    """The count is right by the law's density. It is the law's CDF that expects another number."""

    expected_by_density: float


@dataclass(frozen=True)
class WrongTally(Fault):
    """The count of the entry's `Tally` is far from its due."""

    count: int


class Result(NamedTuple):
    """How an entry ended. Only a "faulty" one and one with a "wrong-reference" have `faults`."""

    outcome: Literal[
        "clean",
        "faulty",
        "unconfirmed",
        "wrong-reference",
        "inconclusive",
        "not-offered",
        "too-slow",
        "refused",
    ]
    faults: tuple[Fault, ...] = ()
    #: Whether the sampler was run on every input that it has.
    exhaustive: bool = False
    #: Whether the sweep never returned, so that only real draws were judged.
    draws_only: bool = False
    #: For a law that the validator refuses, its error.
    message: str = ""
