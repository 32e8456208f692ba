"""Values that are spread more evenly than independent draws could be."""

from scipy import stats

from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import Alarm, CannotRun, Evidence, Result, Test
from workbench.validation.battery.exact import (
    so_close_pvalue,
    too_close_pvalue,
    too_mirrored_pvalue,
)
from workbench.validation.battery.repeats import Repeats
from workbench.validation.laws.discrete import DiscreteLaw

_EXAMPLES = "A shuffle, stratified draws or a law taken from these very values would do this."
_ADVICE = "If that is meant, pass ordered=False."


def evenness(evidence: Evidence) -> Result:
    sample, law, pooled = evidence.singles, evidence.law, evidence.marginal.pooled
    freedom, pearson = pooled.edges.size - 2 * evidence.fitted, float(pooled.terms.sum())
    if freedom < 1:
        raise CannotRun("It needs more cells than so few values fill.")
    textbook = float(stats.chi2.cdf(pearson, freedom))
    pvalues = [too_close_pvalue(pooled.observed, pooled.probs, freedom) if textbook < 0.1 else 1.0]
    if not evidence.fitted:
        pvalues.append(so_close_pvalue(pearson, evidence.sample.n, pooled.probs))
    ratio = f"{round(pearson / freedom, 6):.2g} times as much as chance would make them"
    how = f"their counts in {pooled.probs.size:,} cells vary {ratio}"
    if isinstance(law, DiscreteLaw) and law.is_wide:
        repeats = Repeats.of(sample, law.stretches)
        pvalues.append(repeats.pvalue(-1))
        how = str(repeats) if pvalues[-1] == min(pvalues) else how
    first, mirror = pooled.observed, pooled.observed[::-1]
    if not evidence.fitted:
        # The exact test is slow, and only a sample that is nearly its own mirror image can fail it.
        is_near = ((first - mirror) ** 2).sum() < 0.5 * (first + mirror).sum()
        pvalues.append(too_mirrored_pvalue(first, pooled.probs) if is_near else 1.0)
        if pvalues[-1] < min(pvalues[:-1]):
            how = "the lower half mirrors the upper, as antithetic pairs do"
    text = f"The values are too even to be independent: {how}. {_EXAMPLES}"
    alarm = Alarm("too-even", text, advice=_ADVICE)
    calm = "The values are as uneven as independent draws are."
    return Result(pearson, combined(pvalues), calm, alarm, textbook)


TEST = Test("evenness", "independence", 0.1, evenness, telling=55)
