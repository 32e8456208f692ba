"""From named arrays to a report: which pairs are judged, and what the rows and the notes say.

Every pair has an equal share of alpha. A few streams get a row for each pair. Of many, those that
failing pairs connect form a *group*, which gets one row, and all other pairs share one more. Two
streams that are already in one group are not compared, since that could not change the report.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.printing import counted
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.data.arrangement import LEVEL
from workbench.validation.independence import links
from workbench.validation.independence.links import Effort
from workbench.validation.independence.pairs import NamedStream, PairResult, judge_pair
from workbench.validation.independence.residuals import ResidualFinder, without_constant_axes
from workbench.validation.independence.stream import Stream
from workbench.validation.reports.findings import Finding, note, status_of
from workbench.validation.reports.report import Report, build_report
from workbench.validation.values import wording

#: More streams than this are reported in groups.
_MOST_STREAMS_IN_PAIRS = 5
_MOST_LINKS_DESCRIBED = 3
_CAUSE = "a shared seed"
#: A normal lies this many standard deviations below its mean once in a hundred times.
_ONE_IN_A_HUNDRED = 2.33
#: This is about what a bet on lag 0 pays for its search, its start and its strategy.
_NATS_FOR_LAG_ZERO = 8.5


def _names(names: Iterable[str]) -> str:
    """List a few names in full, or the first of many with their number."""
    *most, last = names
    if len(most) > 7:
        return f"{', '.join(most[:6])} and {len(most) - 5} more"
    return f"{', '.join(most)} and {last}" if most else last


# The pairs.


def _judge_pairs(
    all_streams: list[NamedStream], threshold: float
) -> tuple[list[PairResult], dict[str, frozenset[str]]]:
    """Return the result of each pair that was judged, and each stream's group."""
    mean_length = sum(named.stream.n for named in all_streams) / len(all_streams)
    effort = Effort.for_pairs(math.comb(len(all_streams), 2), mean_length)
    groups = {named.name: frozenset([named.name]) for named in all_streams}
    results = []
    for a, b in combinations(all_streams, 2):
        if len(all_streams) > _MOST_STREAMS_IN_PAIRS and b.name in groups[a.name]:
            continue
        results.append(judge_pair(a, b, effort, threshold))
        if results[-1].link.pvalue <= threshold:
            joined = groups[a.name] | groups[b.name]
            groups |= dict.fromkeys(joined, joined)
    return results, groups


# The rows.


def _row(
    name: str, text: str, code: str, pvalue: float, threshold: float, **details: Any
) -> Finding:
    """Make a row. Its `text` and `code` describe a link, and are dropped if the row passes."""
    status = status_of(pvalue, threshold)
    messages = {"pass": "No link was found.", "fail": f"{text} This is typical of {_CAUSE}."}
    return Finding(
        name,
        status,
        messages.get(status, f"This may be chance: {text}"),
        pvalue=pvalue,
        details=details,
        aspect="independence",
        code=CONSISTENT if status == "pass" else code,
        cause=_CAUSE if status == "fail" else "",
        threshold=threshold,
    )


def _row_of_pair(result: PairResult, threshold: float) -> Finding:
    pvalue, code, text, details = result.link
    details = details if status_of(pvalue, threshold) != "pass" else {}
    streams = list(result.names)
    row = _row(_names(streams), text, code, pvalue, threshold, streams=streams, **details)
    return (
        replace(row, message="A link was neither shown nor ruled out.") if result.in_doubt else row
    )


def _row_of_group(members: list[str], failures: list[PairResult], threshold: float) -> Finding:
    """Describe a group by the first few of the failing pairs that connect it."""
    if len(failures) == 1:
        return _row_of_pair(failures[0], threshold)
    text = " ".join(result.link.text for result in failures[:_MOST_LINKS_DESCRIBED])
    if more := len(failures[_MOST_LINKS_DESCRIBED:]):
        text += f" The finding's details give {counted(more, 'more link')}."
    codes = {result.link.code for result in failures}
    code = next(x for x in (links.CORRELATED, links.SHIFTED, links.EQUAL) if x in codes)
    places = {(result.link.details["start"], result.link.details["stop"]) for result in failures}
    if codes == {links.EQUAL} and len(places) == 1:
        start, stop = places.pop()
        text = f"These {len(members)} streams are equal at positions {start:,} to {stop - 1:,}."
    pairs = [{"streams": list(x.names), "code": x.link.code} | x.link.details for x in failures]
    pvalue = min(result.link.pvalue for result in failures)
    return _row(_names(members), text, code, pvalue, threshold, streams=members, pairs=pairs)


def _grouped_rows(
    results: list[PairResult], groups: Mapping[str, frozenset[str]], threshold: float
) -> Iterator[Finding]:
    failures = [result for result in results if result.link.pvalue <= threshold]
    for group in dict.fromkeys(groups[result.names[0]] for result in failures):
        members = [name for name in groups if name in group]
        yield _row_of_group(members, [x for x in failures if x.names[0] in group], threshold)
    others = [x for x in results if x.names[1] not in groups[x.names[0]]]
    if others:
        worst = min((result.link for result in others), key=lambda link: link.pvalue)
        count = len(others)
        name = counted(count, "other pair") if failures else f"all {count:,} pairs"
        yield _row(name, worst.text, worst.code, min(worst.pvalue * count, 1), threshold * count)


# The notes.


def _notes_on_reading(
    all_streams: list[NamedStream], constant_axes: Mapping[str, list[int]]
) -> Iterator[Finding]:
    """Say what was done to the streams before they were compared."""
    for axes in dict.fromkeys(tuple(axes) for axes in constant_axes.values() if axes):
        names = _names(name for name, each in constant_axes.items() if tuple(each) == axes)
        where = f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
        text = f"The values of {names} only repeat along {where}, so one slice was judged."
        yield note("repeats", f"{text} Lags and positions count within that slice.")
    if with_nan := [named.name for named in all_streams if np.isnan(named.stream.values).any()]:
        yield note(
            "nan", f"NaN was taken as one more value, above all others, in {_names(with_nan)}."
        )
    by_remedies: dict[tuple[str, ...], list[str]] = {}
    for named in all_streams:
        if named.used_residuals:
            by_remedies.setdefault(named.used_residuals.remedies, []).append(named.name)
    if by_remedies:
        parts = [f"{_names(taken)} from {_names(names)}" for taken, names in by_remedies.items()]
        text = (
            f"Some streams are not in random order, so we took out {'; '.join(parts[:4])}. "
            "Independent streams can have such patterns in common, so a likeness in the patterns "
            "themselves was not judged, and p-values from what is left are approximate."
        )
        yield note("own-order", text)


def _is_too_thin(named: NamedStream, threshold: float) -> bool:
    """Whether a twin of the stream would pass, or a twin of its residuals."""
    streams = [named.stream, *([named.used_residuals.stream] if named.used_residuals else [])]
    return any(links.pvalue_if_equal(stream) > threshold for stream in streams)


def _doubts(
    all_streams: list[NamedStream], results: list[PairResult], threshold: float
) -> Iterator[Finding]:
    """Yield the notes that keep a report from passing."""
    if thin := [named.name for named in all_streams if _is_too_thin(named, threshold)]:
        text = (
            f"The values of {_names(thin)} are too few, or vary too little, for even an equal "
            "stream to fail. Pass more values."
        )
        yield note("too-few", text, details={"streams": thin})
    doubtful = [(result.names, result.in_doubt) for result in results if result.in_doubt]
    if doubtful:
        more = (
            f" The same holds for {counted(len(doubtful) - 1, 'more pair')}."
            if doubtful[1:]
            else ""
        )
        text = (
            f"{doubtful[0][1].text} But neither is in random order, and independent streams with a "
            f"trend or a pattern can agree like this.{more} Pass the noise that they were made "
            "from, such as the steps of a walk, or more values."
        )
        yield note("dependent", text, details={"pairs": [list(names) for names, _ in doubtful]})


def least_correlation(n: int, term_size: float, threshold: float) -> float:
    """Estimate the least correlation of levels at lag 0 that fails 99 times in 100.

    A bet on n pairs wins about z**2 / 2 nats, where z is the correlation times the root of n. The
    second term allows for rare values, whose products of `term_size` carry less evidence.
    """
    nats = _NATS_FOR_LAG_ZERO - math.log(threshold)
    return (math.sqrt(2 * nats) + _ONE_IN_A_HUNDRED) / math.sqrt(n) + nats * term_size / (2 * n)


def _note_on_reach(all_streams: list[NamedStream], threshold: float) -> Finding:
    """Say what a pass could have seen, in the pair that has least to go by."""
    streams = [x.used_residuals.stream if x.used_residuals else x.stream for x in all_streams]
    sizes = sorted(stream.score_size(LEVEL) for stream in streams)
    least = least_correlation(min(x.n for x in streams), sizes[-1] * sizes[-2], threshold)
    if least < 0.9:
        seen = (
            "Equal streams would have failed, as would a shifted copy with a long enough overlap, "
            f"or a correlation of about {least:.2g} or more between the streams' rank scores."
        )
    else:
        seen = "Equal streams would have failed, but with so little data other links may go unseen."
    unseen = "each stream's own law and order; links that show only in three streams together"
    details = {"correlation": min(least, 1.0)}
    return note("could-see", f"{seen} Not examined: {unseen}.", details=details)


def _describe_data(arrays: Mapping[str, NDArray[Any]]) -> str:
    sizes = sorted({array.size for array in arrays.values()})
    each = counted(sizes[-1], "value")
    lengths = f"{each} each" if len(sizes) == 1 else f"{sizes[0]:,} to {each}"
    return f"{len(arrays)} streams of {lengths} ({wording.listing(arrays)})"


@np.errstate(all="ignore")
def judge_streams(arrays: Mapping[str, NDArray[Any]], alpha: float) -> Report:
    """Judge every pair of these arrays of numbers, under one alpha."""
    finder = ResidualFinder()
    all_streams = []
    constant_axes = {}
    for name, array in arrays.items():
        values, axes = without_constant_axes(array)
        all_streams.append(NamedStream(name, Stream(values), values.squeeze().shape, finder))
        constant_axes[name] = axes if values.size > 1 else []
    threshold = alpha / math.comb(len(all_streams), 2)
    results, groups = _judge_pairs(all_streams, threshold)
    if len(all_streams) > _MOST_STREAMS_IN_PAIRS:
        rows = list(_grouped_rows(results, groups, threshold))
    else:
        rows = [_row_of_pair(result, threshold) for result in results]

    doubts = list(_doubts(all_streams, results, threshold))
    notes = [*doubts, *_notes_on_reading(all_streams, constant_axes)]
    if not doubts and all(row.status != "fail" for row in rows):
        notes.append(_note_on_reach(all_streams, threshold))
    return build_report(
        sorted(rows, key=lambda row: row.status != "fail"),
        subject=_describe_data(arrays),
        against="any; only links between the streams are tested",
        n=sum(array.size for array in arrays.values()),
        alpha=alpha,
        notes=notes,
    )
