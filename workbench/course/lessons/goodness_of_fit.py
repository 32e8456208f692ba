"""Lesson 07's drawing, and the checks of its exercises on the chi-square and KS tests."""

import itertools
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from scipy import optimize, stats

from workbench import plots
from workbench.course.checks.answers import (
    DRAW_FROM_RNG,
    Answer,
    Floats,
    Hint,
    Reply,
    ask,
    ask_for_many,
    close,
    require_given_rng,
    share_hint,
)
from workbench.generator import Generator
from workbench.validation.check import check

_VALUES = 50_000
_SIMULATED_RECORDS = 20_000


def _differences(a: Floats, b: Floats, at: Floats) -> Floats:
    """Compute the empirical CDF of `a` minus that of `b`, at each of the points `at`."""
    return np.asarray(np.mean(a[:, None] <= at, axis=0) - np.mean(b[:, None] <= at, axis=0))


def two_sample_gap(gap_of: Answer) -> None:
    """Check the largest gap between two samples' CDFs, with ties and without."""
    low = np.array([0.3, 2.5, 0.1, 0.7, 0.2])
    high = np.array([1.5, 0.25, 3.0, 0.9, 2.0, 1.1, 0.8])
    tied = np.array([2.0, 1, 2, 2, 3, 1, 2, 2]), np.array([2.0, 3, 2, 1, 2, 3])
    crowded = np.array([1.000001, 1.000002, 1.000003, 900]), np.array([1.000004, -700, 1.000005])
    for a, b in ((low, high), (high, low), tied, tied[::-1], crowded, (low, np.tile(low, 2))):
        both = np.concatenate([a, b])
        differences = _differences(a, b, both)
        steps = np.concatenate([np.full(a.size, 1 / a.size), np.full(b.size, -1 / b.size)])
        one_by_one = np.cumsum(steps[np.argsort(both, kind="stable")])
        mistakes = {
            "Either CDF may be the higher one. Take the size of the difference.": min(
                differences.max(), -differences.min()
            ),
            "The widest gap may lie at a value of either sample. Look at both.": min(
                np.abs(_differences(a, b, at)).max() for at in (a, b)
            ),
            "Tied values make one tall step. Compare only at its top.": abs(one_by_one).max(),
        }
        otherwise = "At each value, find the share of each sample that lies at or below it."
        ask(gap_of, a=a, b=b).require(np.abs(differences).max(), mistakes, otherwise, scale=1)


def _require_smooth(smooth: Answer, law: Any) -> None:
    """Require each result to be uniform within its value's step of the CDF, and independent."""
    drawn = law.rvs(_VALUES, random_state=0)
    reply, size = ask_for_many(smooth, _VALUES, values=lambda size: drawn[:size], law=law)
    u = reply.floats((size,))
    values = drawn[:size]
    foot, top = law.cdf(values - 1), law.cdf(values)
    if np.unique(u).size <= np.unique(values).size:
        raise Hint("Equal values still give equal results. Give each its own draw from rng.")
    outside = ~((foot - 1e-6 <= u) & (u <= top + 1e-6))
    if outside.any():
        advice = (
            "law.cdf(x) is the top of the step at x. Spread the value below it."
            if (u >= top - 1e-6).all()
            else "Each result must stay within its own value's step of the CDF. "
            "Where does that step start, and how tall is it?"
        )
        first = np.argmax(outside)
        raise reply.hint_at(advice, outside, u, f"from {foot[first]:.4g} to {top[first]:.4g}")
    within = np.clip((u - foot) / (top - foot), 0, 1)
    # Cells let any precision pass, and show a pattern from one value to the next.
    cells = np.minimum(np.nan_to_num(within) * 32, 31).astype(np.int64)
    if not check(cells, stats.randint(0, 32), ordered=False, alpha=1e-7):
        advice = "Spread the results evenly over the four quarters of each step."
        what = "quarter"
        raise share_hint(reply, advice, cells // 8 + 1, stats.randint(1, 5).pmf, what)
    if not check(cells, stats.randint(0, 32), alpha=1e-7):
        raise Hint("The results are spread evenly, but not independently of each other.")
    require_given_rng(smooth, (20,), values=values[:20], law=law)


def smooth_the_steps(smooth: Answer) -> None:
    """Check a function that turns draws of a discrete law into exact uniforms."""
    for law in (stats.binom(5, 0.3), stats.poisson(2.5), stats.randint(-2, 4)):
        _require_smooth(smooth, law)


def _exact_pvalues(observed: Floats, probs: Floats) -> tuple[float, float, float]:
    """Compute three p-values for Pearson's score of the `observed` counts.

    They are the chance of a score at least as high, the chance of a strictly higher one, and the
    chi-square curve's approximation. The first two come from listing every possible record of
    counts.
    """
    n = int(observed.sum())
    starts = itertools.product(range(n + 1), repeat=probs.size - 1)
    records = np.array([(*start, n - sum(start)) for start in starts if sum(start) <= n])
    chances = stats.multinomial.pmf(records, n, probs)
    scores = np.sum((records - n * probs) ** 2 / (n * probs), axis=1)
    score, textbook = stats.chisquare(observed, n * probs)
    return chances[scores > score - 1e-9].sum(), chances[scores > score + 1e-9].sum(), textbook


def _simulate(pvalue_of: Answer, observed: Floats, probs: Floats) -> tuple[Reply, bool]:
    """Call the answer, and return its reply and whether it drew from its generator."""
    rng = Generator(0)

    def has_drawn() -> bool:
        return bool(rng.state["calls"])

    # The question fixes the number of records, and a loop of SciPy calls over so many is slow. So
    # an answer that has begun to draw gets more time.
    reply = ask(pvalue_of, lambda: 8 if has_drawn() else 1, rng=rng, observed=observed, probs=probs)
    return reply, has_drawn()


def simulated_pvalue(pvalue_of: Answer) -> None:
    """Check a simulated p-value for Pearson's score against the exact one."""
    cases = (([4, 1, 1], [0.5, 0.25, 0.25]), ([7, 2, 1], [0.9, 0.09, 0.01]))
    for counts, chances in (*cases, ([5, 3, 1, 1], [0.25] * 4), ([1, 2, 4], [1 / 3] * 3)):
        observed = np.array(counts)
        probs = np.array(chances)
        right, strict, textbook = _exact_pvalues(observed, probs)
        # A right simulation strays by 5.5 standard errors far less than once in a million.
        allowed = 5.5 * np.sqrt(right * (1 - right) / _SIMULATED_RECORDS)
        reply, has_drawn = _simulate(pvalue_of, observed, probs)
        pvalue = reply.floats()
        if abs(pvalue - right) <= allowed:
            # An answer that lists every record needs no randomness, and is exact.
            if has_drawn or close(pvalue, right):
                continue
            raise Hint(f"That is near, but you did not use rng. {DRAW_FROM_RNG}")
        if np.isclose(pvalue, textbook):
            advice = "That is the chi-square curve's answer, which is poor for so few draws."
        elif min(abs(1 - pvalue - right), abs(1 - pvalue - strict)) <= allowed:
            advice = "That is the chance of a lower score. A p-value looks upward."
        elif strict - 0.02 <= pvalue < right:
            advice = "Records that tie with yours count too, even if rounding differs."
        else:
            advice = "Simulate 20,000 records from probs, each with the same total."
        raise reply.hint(advice, pvalue, f"within {allowed:.3f} of {right:.3f}")


def _push_needed(freedom: int, alpha: float, power: float) -> float:
    """Find the noncentrality λ at which a chi-square test of level `alpha` has this power."""
    limit = stats.chi2.isf(alpha, freedom)
    return float(optimize.brentq(lambda x: stats.ncx2.sf(limit, freedom, x) - power, 1e-6, 1e3))


def draws_for_power(draws: Answer) -> None:
    """Check how many draws a chi-square test needs to tell `actual` from `claimed`."""
    for ideal, faulty, alpha, power in (
        ([0.99, 0.01], [0.9881, 0.0119], 1e-6, 0.99),
        ([1 / 6] * 6, [0.165] * 5 + [0.175], 0.05, 0.8),
        ([0.5, 0.3, 0.2], [0.499, 0.3, 0.201], 1e-3, 0.5),
    ):
        claimed = np.array(ideal)
        actual = np.array(faulty)
        freedom = len(ideal) - 1
        squares = (actual - claimed) ** 2
        push_of_one_draw = np.sum(squares / claimed)
        push = _push_needed(freedom, alpha, power)
        mistakes = {
            "There is one degree of freedom fewer than there are cells.": (
                _push_needed(freedom + 1, alpha, power) / push_of_one_draw
            ),
            "Divide by the claimed probabilities: the test knows no others.": (
                push / np.sum(squares / actual)
            ),
            "That pushes the score only as far as the threshold. Use the power too.": (
                stats.chi2.isf(alpha, freedom) / push_of_one_draw
            ),
            "That is λ. How many draws does it take to make it so large?": push,
        }
        otherwise = (
            "Find the threshold with stats.chi2.isf, then the n at which stats.ncx2.sf of it "
            "reaches the power."
        )
        reply = ask(draws, claimed=claimed, actual=actual, alpha=alpha, power=power)
        reply.require(push / push_of_one_draw, mistakes, otherwise, rtol=0.01)


def flat_cloud(points: Floats, figure: Figure) -> None:
    """Draw three cells' standardised misses, which lie in a plane, from its side and its front."""
    directions = np.array([[1, -1, 0], [1, 1, -2], [1, 1, 1]]) / np.sqrt([[2], [6], [3]])
    across, along, upright = directions @ points.T
    side, face = figure.subplots(1, 2, sharex=True, sharey=True)
    side.set(title="From the side: flat", ylabel="(Z₁ + Z₂ + Z₃) / √3")
    face.set(title="From the front: round", ylabel="(Z₁ + Z₂ − 2 Z₃) / √6")
    for ax, heights in ((side, upright), (face, along)):
        ax.plot(across, heights, ".", color=plots.BLUE, markersize=4)
        ax.set(xlabel="(Z₁ − Z₂) / √2", aspect="equal", xlim=(-4.5, 4.5), ylim=(-4, 4))
    for pvalue in (0.5, 0.01):
        radius = float(np.sqrt(-2 * np.log(pvalue)))
        face.add_patch(Circle((0, 0), radius, fill=False, color=plots.RED, linewidth=2, zorder=3))
        label = {"ha": "center", "color": plots.RED, "bbox": {"fc": "white", "lw": 0, "pad": 1}}
        face.text(0, radius + 0.25, f"p-value {pvalue}", **label)


CHECKS = {
    "two-sample-gap": two_sample_gap,
    "smooth-the-steps": smooth_the_steps,
    "simulated-pvalue": simulated_pvalue,
    "draws-for-power": draws_for_power,
}
