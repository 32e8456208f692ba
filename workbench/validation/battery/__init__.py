"""The statistical tests that `check` runs, and a map of this folder.

Every test turns `Evidence` into a `Result`. The result's p-value is *valid*: for a sound sampler,
the chance that the p-value is t or less is at most t, however small t is. The familiar normal and
chi-square approximations break that promise far out in their tails, so the tests use exact tails
and inequalities instead. Where a test does approximate, its file says so.

Read these first, in this order:

    base.py        what a test is given, and what it answers
    tails.py       the simplest whole test: a few counts, each with an exact binomial tail
    exact.py       how several p-values share one alpha, and the bound for a table of counts
    betting.py     a valid p-value for any pattern that a search has picked

The tests of distribution ignore the order of the values. They share 82% of alpha by their weights.

    Test                File                    Catches
    support             single_values.py        a value that cannot occur
    chi-square          chi_square.py           counts in cells that are off
    kolmogorov-smirnov  kolmogorov_smirnov.py   a CDF that strays from the law's
    gaps                kolmogorov_smirnov.py   a narrow band of values that seldom comes
    tails               tails.py                a tail that is cut, too light or too heavy
    location, spread    moments.py              values that are shifted, or scaled wrongly
    rare-classes        single_values.py        rare classes that are lost, or too common
    single-values       single_values.py        one value that comes too often or too seldom
    atoms               single_values.py        repeated values under a continuous law
    digits              digits.py               a biased bit or remainder of large whole numbers
    scatter             repeats.py              many values favoured over their neighbours

The tests of independence share the other 18%. Most take the values as given, and judge only their
order and their places in the array.

    serial-dependence   dependence.py           two values that depend on each other at some lag
    axis-dependence     dependence.py           the same along an axis of the array
    element-pairs       element_pairs.py        two rows or columns that depend on each other
    rows-and-columns    rows_and_columns.py     one row or column that is unlike the others
    tuples              tuples.py               dependence among three or more values
    block-totals        block_totals.py         totals of blocks that vary too little or too much
    bit-lags            digits.py               a bit that follows a bit of an earlier value
    drift               drift.py                a law that changes along the data
    digit-drift         digits.py               bits or remainders that change along the data
    evenness            repeats.py              counts that fit the law too well
    repeated-blocks     repeated_blocks.py      a run of values that comes twice
    repeated-rows       repeated_rows.py        a row or column that comes twice

The other files serve those tests. pairs.py judges tables of neighbouring values, and lags.py
searches and bets for dependence.py. waves.py searches for tuples.py, and even_blocks.py for
block_totals.py. A search decides only which bets are worth working out, so a first reading can skip
the searches. totals.py judges the sums that a law of whole rows asks for.
"""

from workbench.validation.battery.base import Chart, Test
from workbench.validation.battery.block_totals import BLOCK_TOTALS
from workbench.validation.battery.chi_square import CHI_SQUARE
from workbench.validation.battery.dependence import AXIS_DEPENDENCE, SERIAL_DEPENDENCE
from workbench.validation.battery.digits import BIT_LAGS, DIGIT_DRIFT, DIGITS
from workbench.validation.battery.drift import DRIFT
from workbench.validation.battery.element_pairs import ELEMENT_PAIRS
from workbench.validation.battery.kolmogorov_smirnov import GAPS, KOLMOGOROV_SMIRNOV
from workbench.validation.battery.moments import LOCATION, SPREAD
from workbench.validation.battery.repeated_blocks import REPEATED_BLOCKS
from workbench.validation.battery.repeated_rows import COPIED_ROWS
from workbench.validation.battery.repeats import EVENNESS, SCATTER
from workbench.validation.battery.rows_and_columns import ROWS_AND_COLUMNS
from workbench.validation.battery.single_values import ATOMS, RARE_CLASSES, SINGLE_VALUES, SUPPORT
from workbench.validation.battery.tails import TAILS
from workbench.validation.battery.tuples import TUPLES

#: The tests stand in the order of a report's rows.
_LISTED = (
    SUPPORT,
    CHI_SQUARE,
    KOLMOGOROV_SMIRNOV,
    GAPS,
    TAILS,
    LOCATION,
    SPREAD,
    RARE_CLASSES,
    SINGLE_VALUES,
    ATOMS,
    DIGITS,
    SCATTER,
    SERIAL_DEPENDENCE,
    AXIS_DEPENDENCE,
    ELEMENT_PAIRS,
    ROWS_AND_COLUMNS,
    TUPLES,
    BLOCK_TOTALS,
    BIT_LAGS,
    DRIFT,
    DIGIT_DRIFT,
    EVENNESS,
    REPEATED_BLOCKS,
    COPIED_ROWS,
)
TESTS: dict[str, Test] = {test.name: test for test in _LISTED}
TESTS_OF_ORDER = frozenset(test.name for test in _LISTED if test.aspect == "independence")


def chart_of(name: str) -> Chart | None:
    """Return the chart that draws the evidence of the test of this name, if there is one."""
    return TESTS[name].chart if name in TESTS else None
