"""Whether some of a wide law's values are favoured over their neighbours, all along its range."""

from workbench.validation.battery.base import OWN_FAULT, SIDE_EFFECT, Alarm, Evidence, Result, Test
from workbench.validation.battery.repeats import Repeats
from workbench.validation.laws.discrete import DiscreteLaw


def scatter(evidence: Evidence) -> Result:
    assert isinstance(evidence.law, DiscreteLaw)
    repeats = Repeats.of(evidence.singles, evidence.law.stretches)
    alarm = Alarm("lumpy", f"Single values stray from the law: {repeats}.", telling=SIDE_EFFECT)
    if evidence.marginal.bulk_fits:
        text = f"Some values are favoured over their neighbours: {repeats}."
        alarm = Alarm("lumpy", text, telling=OWN_FAULT)
    return Result(repeats.z, repeats.pvalue(1), "Values repeat no more than chance allows.", alarm)


def is_wide(evidence: Evidence) -> bool:
    return isinstance(evidence.law, DiscreteLaw) and evidence.law.is_wide


TEST = Test("scatter", "distribution", 0.15, scatter, is_wide)
