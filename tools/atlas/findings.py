"""Group the faults into findings, and put first those that users are likeliest to meet."""

import enum
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from .entry import HALF_FLOATS, Entry
from .faults import Fault, ImpossibleValue, Result, Setting, WrongReference, WrongTally
from .libraries import LIBRARIES
from .source import sampler_name, sizes_of_numbers

#: An ordinary number is 0, or has a size from the first of these to the second.
SMALLEST_ORDINARY = 0.01
LARGEST_ORDINARY = 1000


class Section(enum.IntEnum):
    """The parts of the page, in their order."""

    ORDINARY = enum.auto()
    BETWEEN_DRAWS = enum.auto()
    AWKWARD = enum.auto()
    DTYPE = enum.auto()
    REFERENCE = enum.auto()


class Instance(NamedTuple):
    """One fault, with the entry that showed it."""

    entry: Entry
    fault: Fault

    @property
    def sampler(self) -> str:
        return sampler_name(self.entry.library, self.entry.call)

    @property
    def is_value(self) -> bool:
        return isinstance(self.fault, ImpossibleValue)

    @property
    def section(self) -> Section:
        if isinstance(self.fault, WrongReference):
            return Section.REFERENCE
        if isinstance(self.fault, WrongTally):
            return Section.BETWEEN_DRAWS
        if self.entry.dtype in HALF_FLOATS or self.fault.overflows:
            return Section.DTYPE
        is_usual = is_ordinary(self.entry.library, self.fault.setting)
        return Section.ORDINARY if is_usual else Section.AWKWARD

    @property
    def is_coarse(self) -> bool:
        """Whether this is a wrong distribution in 16 bits, as most samplers have there."""
        return self.entry.dtype in HALF_FLOATS and not self.is_value


class Finding(NamedTuple):
    """Faults that are told together. The first leads, and has its witness shown."""

    instances: list[Instance]

    @property
    def lead(self) -> Instance:
        return self.instances[0]


def is_ordinary(library: str, setting: Setting) -> bool:
    sizes = sizes_of_numbers(library, setting.call)
    are_moderate = all(SMALLEST_ORDINARY <= size <= LARGEST_ORDINARY for size in sizes if size)
    return are_moderate and not setting.is_extreme


def findings_of(results: Mapping[Entry, Result]) -> list[Finding]:
    """Return the findings in the order of the page.

    A sampler has one finding for its impossible values and one for its wrong distributions, each
    led by its most ordinary call. A library's wrong distributions in 16 bits make one finding,
    and so does each tally.
    """
    instances = [Instance(entry, fault) for entry in results for fault in results[entry].faults]
    groups = defaultdict(list)
    for instance in sorted(instances, key=lambda each: each.section):
        sampler = None if instance.is_coarse else instance.sampler
        groups[instance.entry.library, sampler, instance.is_value, instance.entry.tally].append(
            instance
        )

    def place(finding: Finding) -> tuple[Section, int]:
        return finding.lead.section, list(LIBRARIES).index(finding.lead.entry.library)

    return sorted(map(Finding, groups.values()), key=place)
