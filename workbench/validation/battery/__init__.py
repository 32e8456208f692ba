"""The statistical tests: a file each, which sets `TEST`."""

import importlib

from workbench.validation.battery.base import Chart, Test

#: In the order of a report's rows.
_FILES = """
    support
    chi_square
    kolmogorov_smirnov
    gaps
    tails
    location
    spread
    rare_classes
    single_values
    atoms
    digits
    scatter
    serial_dependence
    axis_dependence
    element_pairs
    rows_and_columns
    tuples
    block_totals
    bit_lags
    drift
    digit_drift
    evenness
    repeated_blocks
    copied_rows
"""
_LISTED = [importlib.import_module(f"{__name__}.{file}").TEST for file in _FILES.split()]
TESTS: dict[str, Test] = {test.name: test for test in _LISTED}
TESTS_OF_ORDER = frozenset(test.name for test in _LISTED if test.aspect == "independence")


def chart_of(name: str) -> Chart | None:
    return TESTS[name].chart if name in TESTS else None
