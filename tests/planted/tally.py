"""Judge many cases, and add up their outcomes for the evidence page.

One overall share could hide a blind spot, so we split it three ways. Misses that gather just below
1e-30 mean that the tests look in the right places with too little power. Misses that gather in one
kind mean that no test looks there, and those in one way that the verdict depends on the container.
"""

import textwrap

import numpy as np

from planted.cases import KINDS, TARGET_SHARE, judge
from planted.passing import WAYS

#: Planted faults are judged in batches, until this many of them are clear to their oracles.
CLEAR_FAULTS = 1000
BATCH = 100
#: The battery's searches were improved by studying misses among lower numbers, so those would
#: flatter it. Whoever studies the misses from here on should move this past them.
FIRST_CASE = 100_000
BANDS = {"1e-30 to 1e-50": (-50, -30), "1e-50 to 1e-100": (-100, -50), "beyond": (-np.inf, -100)}


def judge_enough(pool):
    """Judge the cases from `FIRST_CASE` on, until enough of them are clear."""
    outcomes = []
    while (wanted := CLEAR_FAULTS - sum(outcome.is_clear for outcome in outcomes)) > 0:
        start = FIRST_CASE + len(outcomes)
        outcomes += pool.map(judge, range(start, start + max(wanted, BATCH)))
    return outcomes


def _caught_row(name, outcomes):
    """Count the clear faults and the misses among them, and give the share that is caught."""
    clear = [outcome for outcome in outcomes if outcome.is_clear]
    missed = sum(outcome.is_miss for outcome in clear)
    share = f"{1 - missed / len(clear):.1%}" if clear else ""
    return [name, f"{len(clear):,}", str(missed), share]


def summary(outcomes):
    """Say in a paragraph how the validator did against both targets."""
    _, clear, missed, share = _caught_row("all", outcomes)
    alarms = [outcome.number for outcome in outcomes if outcome.is_false_alarm]
    errors = [outcome.number for outcome in outcomes if outcome.raised]
    return textwrap.fill(
        f"Of {len(outcomes):,} cases, {clear} are clear. The validator fails {share or 'none'} of "
        f"those and misses {missed}; the target is {TARGET_SHARE:.0%}. It fails "
        f"{len(alarms)} of the {len(outcomes):,} sound twins; the target is none."
        + (f" The twins that fail are those of cases {alarms}." if alarms else "")
        + (f" It raises an exception in cases {errors}." if errors else ""),
        100,
    )


def tables(outcomes):
    """Give a header and rows for each grouping: by the oracle's p-value, by way and by kind."""
    by_band = [
        _caught_row(name, [each for each in outcomes if low <= each.log10_p < high])
        for name, (low, high) in BANDS.items()
    ]
    by_way = [_caught_row(way, [each for each in outcomes if each.way == way]) for way in WAYS]
    by_way.append(_caught_row("labels, in any way", [each for each in outcomes if each.has_labels]))
    by_kind = []
    for kind in KINDS:
        own = [each for each in outcomes if each.kind == kind]
        numbers = ", ".join(str(each.number) for each in own if each.is_miss)
        by_kind.append([*_caught_row(kind, own), numbers])
    header = ["Clear", "Missed", "Caught"]
    return [
        (["Oracle's p-value", *header], by_band),
        (["Passed by", *header], by_way),
        (["Kind", *header, "Missed cases"], by_kind),
    ]
