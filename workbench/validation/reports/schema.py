"""What each field of a stored report may hold. A report that fits can be printed and drawn.

`stored.py` checks a file against these types before it builds a `Report` from the file.
"""

import sys
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

from workbench.plumbing.schemas import StoredText, require_fit
from workbench.validation.reports.findings import STAIRCASE, Status

_LARGEST = sys.float_info.max
_LEAST_POSITIVE = 5e-324

# Python's JSON parser accepts NaN and Infinity. Each of these types has two bounds, which refuse
# both. An integer in the file also counts as a float.
Finite: TypeAlias = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
NotNegative: TypeAlias = Annotated[float, Meta(ge=0, le=_LARGEST)]
Chance: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
#: An expected count need not be whole.
Count: TypeAlias = Annotated[float, Meta(ge=0, le=2.0**63)]
CdfCurve: TypeAlias = list[Annotated[float, Meta(ge=-2, le=2)]]


def _require_equal_lengths(**lists: list[Any] | None) -> None:
    given = {name: len(items) for name, items in lists.items() if items is not None}
    if len(set(given.values())) > 1:
        raise ValueError(f"Expected lists of one length, got the lengths {given}")


# The details that each chart draws. A finding's details may hold other fields as well.


class ChiSquareDetails(Struct):
    """The observed and the expected count of each cell, and perhaps the cells' names."""

    observed: list[Count]
    expected: list[Count]
    names: list[StoredText] | None = None

    def __post_init__(self) -> None:
        _require_equal_lengths(observed=self.observed, expected=self.expected, names=self.names)


class CdfGapDetails(Struct):
    """The data's CDF minus the law's, at some values of the law's CDF."""

    law_cdf: CdfCurve
    gap: CdfCurve
    n: Annotated[float, Meta(ge=1, le=2.0**63)]

    def __post_init__(self) -> None:
        _require_equal_lengths(law_cdf=self.law_cdf, gap=self.gap)


class StoredTailCount(Struct):
    """The count beyond one threshold. The expected count is drawn on a logarithmic axis."""

    side: StoredText
    observed: Count
    expected: Annotated[float, Meta(ge=_LEAST_POSITIVE, le=_LARGEST)]


class TailsDetails(Struct):
    """The counts beyond each threshold, and the data's extreme values."""

    tails: list[StoredTailCount]
    lowest: Finite
    highest: Finite


class PairTableDetails(Struct):
    """Two square tables, which count pairs by the groups of their first and second values."""

    pairs: StoredText
    observed: list[list[Count]]
    expected: list[list[Count]]

    def __post_init__(self) -> None:
        _require_equal_lengths(observed=self.observed, expected=self.expected)
        if any(len(row) != len(self.observed) for row in self.observed + self.expected):
            raise ValueError("Expected observed and expected to be square tables")


class DriftDetails(Struct):
    """For each part of the data, its size and how many of its values lie in one group."""

    group: StoredText
    hits: list[Count]
    sizes: list[Count]

    def __post_init__(self) -> None:
        _require_equal_lengths(hits=self.hits, sizes=self.sizes)


class StoredSteps(Struct):
    """A sampler's outermost values in one tail with their tail chances, and the law's curve."""

    values: Annotated[list[Finite], Meta(min_length=1)]
    chances: list[Chance]
    law_values: Annotated[list[Finite], Meta(min_length=1)]
    law_chances: list[Chance]

    def __post_init__(self) -> None:
        _require_equal_lengths(values=self.values, chances=self.chances)
        _require_equal_lengths(law_values=self.law_values, law_chances=self.law_chances)


class StaircaseDetails(Struct):
    """The steps of a sweep's lower tail and of its upper tail."""

    tails: tuple[StoredSteps, StoredSteps]


#: By the finding's name. Each test that has a chart is listed here.
CHART_DETAILS: dict[str, type[Struct]] = {
    "chi-square": ChiSquareDetails,
    "kolmogorov-smirnov": CdfGapDetails,
    "tails": TailsDetails,
    "serial-dependence": PairTableDetails,
    "axis-dependence": PairTableDetails,
    "drift": DriftDetails,
    STAIRCASE: StaircaseDetails,
}


class PrintedDetails(Struct):
    """The part of any finding's details that a report prints."""

    traceback: StoredText | None = None
    stderr: StoredText | None = None
    language: Annotated[str, Meta(pattern=r"\A[a-z]+\Z")] | None = None


class StoredFinding(Struct, forbid_unknown_fields=True):
    """A `Finding` as it is stored. A field with a default may be left out."""

    name: StoredText
    status: Status
    message: StoredText
    details: PrintedDetails
    aspect: StoredText
    code: StoredText
    cause: StoredText
    statistic: Finite | None = None
    pvalue: Chance | None = None
    textbook_pvalue: Finite | None = None
    reach: tuple[NotNegative, NotNegative] | None = None
    threshold: Chance | None = None
    witness: StoredText | None = None
    chance: Chance | None = None


class StoredNote(StoredFinding):
    """A row among the notes, where a failure would not count towards the verdict."""

    status: Literal["note"]


class StoredSkip(StoredFinding):
    """A row among the tests that were skipped."""

    status: Literal["skipped"]


class StoredRepeat(Struct, forbid_unknown_fields=True):
    """A `Repeat` as it is stored."""

    caption: StoredText
    call: StoredText
    imports: StoredText
    language: Literal["python", "sh"]


class StoredReport(Struct, forbid_unknown_fields=True):
    """A report without its `format` and `version`. Version 2 lacks the last two fields."""

    verdict: Literal["pass", "fail", "inconclusive"]
    subject: StoredText
    against: StoredText
    n: Count
    alpha: Chance
    pvalue: Chance
    conclusive: bool
    findings: list[StoredFinding]
    notes: list[StoredNote]
    skipped: list[StoredSkip]
    function: StoredText | None = None
    seed: Annotated[float, Meta(ge=0, le=2.0**64)] | None = None
    repeat: StoredRepeat | None = None
    versions: dict[StoredText, StoredText] = {}


class Version1Row(Struct):
    """What a row of version 1 must have, so that it can be converted to the current version."""

    details: PrintedDetails


class Version1Report(Struct):
    """The rows of version 1. The other fields are checked once the rows have been converted."""

    findings: list[Version1Row]
    notes: list[Version1Row]
    skipped: list[Version1Row]


def require_drawable(row: dict[str, Any], place: str) -> None:
    """Raise ValueError if a stored finding has a chart, and details that the chart cannot draw."""
    if row["details"] and row["name"] in CHART_DETAILS:
        require_fit(row["details"], CHART_DETAILS[row["name"]], f"{place}.details")
