"""Values that cannot occur. One is proof, so this test spends none of the error budget."""

from workbench.validation.battery.base import Alarm, Evidence, Result, Test

NOT_FINITE, IMPOSSIBLE, AT_UPPER_BOUND = "not-finite", "impossible-value", "at-upper-bound"


def support(evidence: Evidence) -> Result:
    seen, law, problems = evidence.marginal.support, evidence.law, []
    of_all = f"of {seen.n:,} values"
    if seen.not_finite:
        problems.append(f"{seen.not_finite:,} {of_all} are NaN or infinite.")
    if seen.outside:
        such = ", ".join(map(law.name, seen.examples))
        problems.append(f"{seen.outside:,} {of_all} cannot occur under this law, such as {such}.")
        problems.append(law.hint(seen.n, seen.lowest, seen.highest))
    if seen.at_open_end and law.open_end is not None:
        problems.append(
            f"{seen.at_open_end:,} {of_all} equal the upper bound {law.name(law.open_end)}, "
            "which a uniform sampler must stay below."
        )
    alarm = Alarm(
        NOT_FINITE if seen.not_finite else IMPOSSIBLE if seen.outside else AT_UPPER_BOUND,
        " ".join(filter(None, problems)),
        "rounding to nearest after scaling or a cast" if seen.at_open_end else "",
    )
    count = seen.not_finite + seen.outside + seen.at_open_end
    return Result(float(count), float(not count), "Every value can occur under the law.", alarm)


TEST = Test("support", "distribution", 0, support, telling=90)
