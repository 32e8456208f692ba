"""Values that are spread more evenly than independent draws could be."""

from scipy import stats

from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import Alarm, CannotRun, Evidence, Result, Test
from workbench.validation.battery.exact import so_close_pvalue, too_close_pvalue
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
    text = f"The values are too even to be independent: {how}. {_EXAMPLES}"
    alarm = Alarm("too-even", text, advice=_ADVICE)
    calm = "The values are as uneven as independent draws are."
    return Result(pearson, combined(pvalues), calm, alarm, textbook)


TEST = Test("evenness", "independence", 0.1, evenness, telling=55)
