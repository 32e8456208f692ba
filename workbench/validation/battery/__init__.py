"""The statistical tests: a file each, which sets `TEST`."""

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

#: In the order of a report's rows.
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
    return TESTS[name].chart if name in TESTS else None
