"""Build a case from its number, and judge it and its twin.

The kinds take turns, so any run of consecutive numbers covers them evenly. Everything else comes
from a generator that is seeded with the number. Adding a kind, or a random choice to one, therefore
changes what the numbers mean, and the evidence page must then be made again.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from planted import order_faults, structure_faults, table_faults, value_faults
from planted.passing import WAYS, ways_for
from planted.plan import Plan, Planted, log_uniform, pick

#: A fault is *clear* if the oracle's p-value is below 10 to this power.
CLEAR_LOG10_P = -30
#: The validator should fail at least this share of the clear faults.
TARGET_SHARE = 0.98

KINDS = {
    "a shift": value_faults.shift,
    "a wrong scale": value_faults.scale,
    "a cut tail": value_faults.cut_tail,
    "a heavy tail": value_faults.heavy_tail,
    "a gap": value_faults.gap,
    "an atom": value_faults.atom,
    "the rate of a class": value_faults.rate,
    "a rare label among two": value_faults.rare_label,
    "a coarse sampler": value_faults.coarse_sampler,
    "a favoured remainder": value_faults.remainder,
    "correlation at a lag": order_faults.correlation_at_a_lag,
    "magnitudes at a lag": order_faults.magnitudes_at_a_lag,
    "copies at a lag": order_faults.copies_at_a_lag,
    "batches that come twice": order_faults.repeated_batches,
    "a copied block": order_faults.copied_block,
    "antithetic batches": order_faults.antithetic,
    "a sorted stretch": order_faults.sorted_stretch,
    "a product of signs": order_faults.product_of_signs,
    "a weak generator": order_faults.weak_generator,
    "Latin hypercube blocks": order_faults.latin_blocks,
    "two correlated columns": table_faults.correlated_columns,
    "two columns' magnitudes": table_faults.magnitudes_of_columns,
    "rows at a lag": table_faults.rows_at_a_lag,
    "a column that is off": table_faults.column_off,
    "a row that is off": table_faults.row_off,
    "the rate of a row or column": table_faults.rate_of_a_line,
    "a sorted row or column": table_faults.sorted_line,
    "totals of rows or columns": table_faults.totals_of_lines,
    "rows of one length": table_faults.lengths_of_rows,
    "rows of an exact count": table_faults.exact_counts,
    "repeated rows": table_faults.repeated_rows,
    "a repeated shuffle": structure_faults.repeated_shuffle,
    "an unshuffled deck": structure_faults.unshuffled_deck,
    "groups shuffled apart": structure_faults.shuffled_apart,
    "an item's favourite place": structure_faults.favourite_place,
    "two items that stick": structure_faults.sticky_cards,
    "a biased bit": structure_faults.biased_bit,
    "a copied bit": structure_faults.copied_bit,
    "a parity of three bits": structure_faults.parity_of_bits,
    "a multinomial's rate": structure_faults.multinomial_rate,
    "a multinomial that is too even": structure_faults.multinomial_too_even,
}


@dataclass(frozen=True)
class Case:
    """A planted fault and its way in. `reference` is the sound sample that `compare` is given."""

    number: int
    kind: str
    way: str
    planted: Planted
    reference: np.ndarray | None

    def __str__(self):
        shape = " × ".join(f"{length:,}" for length in self.planted.faulty.shape)
        return (
            f"case {self.number}, {self.kind}: {self.planted.fault}; "
            f"{shape} of {self.planted.model.name}; passed by {self.way}"
        )

    def _values(self, twin):
        return self.planted.sound if twin else self.planted.faulty

    def oracle_log10_p(self, *, twin=False):
        """Give the logarithm, to base 10, of the oracle's p-value for the fault or for its twin."""
        return float(self.planted.oracle(self._values(twin), self.reference) / np.log(10))

    def report(self, *, twin=False):
        """Give the validator's report on the fault or on its twin, at the default alpha."""
        return WAYS[self.way](self.planted.model, self._values(twin), self.reference)


def case(number):
    """Build the case that has this number."""
    g = np.random.default_rng(number)
    kind = list(KINDS)[number % len(KINDS)]
    planted = KINDS[kind](Plan(g))
    way = pick(g, ways_for(planted))
    reference = None
    if way == "compare":
        draws, *row = planted.sound.shape
        reference = planted.model.draw(g, (int(draws * log_uniform(g, 0.7, 2)), *row))
    return Case(number, kind, way, planted, reference)


class Outcome(NamedTuple):
    """What became of a case. Each verdict comes with the finding or the exception behind it.

    A verdict is the report's, or "error" if the validator raised. The validator is not asked about
    a fault that is not clear, since no answer would be wrong, and that verdict is "not asked".
    """

    number: int
    kind: str
    way: str
    has_labels: bool
    description: str
    log10_p: float
    verdict: str
    reason: str
    twin_verdict: str
    twin_reason: str

    @property
    def is_clear(self):
        return self.log10_p < CLEAR_LOG10_P

    @property
    def is_miss(self):
        return self.is_clear and self.verdict != "fail"

    @property
    def is_false_alarm(self):
        return self.twin_verdict == "fail"

    @property
    def raised(self):
        return "error" in (self.verdict, self.twin_verdict)

    def complaints(self):
        """Describe what the validator got wrong, with one line for each of the two samples."""
        lines = []
        if self.is_miss:
            label = f"EXCEPTION ({self.reason})" if self.reason else f"MISS ({self.verdict})"
            lines.append(f"{label} {self.description}; the oracle gives 1e{self.log10_p:.0f}")
        if self.twin_verdict in ("fail", "error"):
            label = "FALSE ALARM" if self.is_false_alarm else "EXCEPTION"
            lines.append(f"{label} ({self.twin_reason}) on the twin of {self.description}")
        return lines


def _verdict(subject, *, twin):
    try:
        report = subject.report(twin=twin)
    except Exception as error:  # One case must not end a run of a thousand.
        return "error", f"{type(error).__name__}: {error}"
    reasons = [f"{finding.name}: {finding.message}" for finding in report.failures]
    return report.verdict, reasons[0] if reasons else ""


def judge(number):
    """Run the validator on the twin of this case, and on the fault if it is clear."""
    subject = case(number)
    log10_p = subject.oracle_log10_p()
    on_fault = _verdict(subject, twin=False) if log10_p < CLEAR_LOG10_P else ("not asked", "")
    return Outcome(
        number,
        subject.kind,
        subject.way,
        subject.planted.model.labels is not None,
        str(subject),
        log10_p,
        *on_fault,
        *_verdict(subject, twin=True),
    )
