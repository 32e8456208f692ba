"""Values that cannot occur. One is proof, so this test spends none of the error budget."""

from workbench.validation.battery.base import Alarm, Evidence, Result, Test

NOT_FINITE, IMPOSSIBLE, AT_UPPER_BOUND = "not-finite", "impossible-value", "at-upper-bound"


def support(evidence: Evidence) -> Result:
    seen, law, problems = evidence.marginal.support, evidence.law, []
    of_all = f"of {seen.n:,} values"
    if seen.not_finite:
        problems.append(f"{seen.not_finite:,} {of_all} are NaN or infinite.")
    if seen.outside:
        such = ", ".join(seen.examples)
        problems.append(f"{seen.outside:,} {of_all} cannot occur under this law, such as {such}.")
        problems.append(law.hint(seen.n, seen.lowest, seen.highest))
    at_end = seen.at_open_end
    at_end = 0 if at_end and law.may_reach_open_end(seen.n, seen.lowest, at_end) else at_end
    if at_end and law.open_end is not None:
        problems.append(
            f"{at_end:,} {of_all} reach the upper bound {law.name(law.open_end)}, which a uniform "
            "sampler must stay below. If this one may reach it, pass closed=True."
        )
    alarm = Alarm(
        NOT_FINITE if seen.not_finite else IMPOSSIBLE if seen.outside else AT_UPPER_BOUND,
        " ".join(filter(None, problems)),
        "rounding to nearest after scaling or a cast" if at_end and not seen.outside else "",
    )
    count = seen.not_finite + seen.outside + at_end
    return Result(float(count), float(not count), "Every value can occur under the law.", alarm)


TEST = Test("support", "distribution", 0, support, telling=90)
