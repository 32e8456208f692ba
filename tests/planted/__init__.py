"""A seeded generator of planted faults, which is a yardstick for the validator.

A list of examples shows only that the validator knows those examples. So `case(number)` invents
one: a law, a kind of fault with random parameters and place, and a way to pass the data. Its
*twin* is made from the same random numbers without the fault.

Some faults are too faint for any test to see, so each case has an *oracle*, which is told where
the fault was planted and makes the natural test at just that place. The validator is told nothing,
and must look everywhere. But looking in a million places costs only a factor of a million in the
p-value, so a case whose oracle gives less than 1e-30 ought to fail at an alpha of 1e-6.

    cases.py      puts a case together, and judges it and its twin
    plan.py       draws the size, the place and the strength
    models.py     the laws
    oracles.py    the p-values
    passing.py    the ways to pass the data
    tally.py      adds up the outcomes of many cases
    *_faults.py   the faults: of values, of order, of tables, and of shuffles, words and counts
    windows.py    stands apart: faults in a window of parameters, for an audit to search for

The generator shares no code with the validator, and calls it only as a user would.
"""

from planted.cases import KINDS, TARGET_SHARE, Case, Outcome, case, judge
from planted.passing import WAYS
from planted.tally import FIRST_CASE, judge_enough, summary, tables

__all__ = [
    "FIRST_CASE",
    "KINDS",
    "TARGET_SHARE",
    "WAYS",
    "Case",
    "Outcome",
    "case",
    "judge",
    "judge_enough",
    "summary",
    "tables",
]
