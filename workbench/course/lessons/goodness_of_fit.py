"""Lesson 07's drawings, and the checks of its exercises on the chi-square and KS tests."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from scipy import optimize, stats

from workbench import plots
from workbench.course.checks.answers import (
    DRAW_FROM_RNG,
    Answer,
    Floats,
    Hint,
    Raised,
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


def _mistaken_gaps(a: Floats, b: Floats) -> dict[str, float]:
    """Compute what each usual mistake makes of the gap, for one order of the two samples."""
    both = np.concatenate([a, b])
    differences = _differences(a, b, both)
    steps = np.concatenate([np.full(a.size, 1 / a.size), np.full(b.size, -1 / b.size)])
    one_by_one = np.cumsum(steps[np.argsort(both, kind="stable")])
    count_a, count_b = (np.sum(sample[:, None] <= both, axis=0) for sample in (a, b))
    unsorted_a, unsorted_b = (np.searchsorted(s, both, side="right") / s.size for s in (a, b))
    feet_of_a = np.mean(a[:, None] < both, axis=0)
    largest_count = np.abs(count_a - count_b).max()
    return {
        "Either CDF may be the higher one. Take the size of the difference.": differences.max(),
        "The widest gap may lie at a value of either sample. Look at both.": (
            np.abs(differences[: a.size]).max()
        ),
        "Tied values make one tall step. Compare only at its top.": np.abs(one_by_one).max(),
        "That is a gap between counts. Divide each count by its sample's size.": largest_count,
        "Divide each count by its own sample's size, and not by the size of both together.": (
            largest_count / both.size
        ),
        "np.searchsorted needs a sorted sample.": np.abs(unsorted_a - unsorted_b).max(),
        "You count values below x in one sample, but at or below x in the other.": (
            np.abs(feet_of_a - count_b / b.size).max()
        ),
    }


def _gap_advice(results: Floats, pairs: list[tuple[Floats, Floats]]) -> str | None:
    """Name the mistake that explains the results for all the pairs of samples, if one does.

    A gap can take only a few values, so on a single pair two mistakes often agree by chance.
    """
    for order in (1, -1):
        made = [_mistaken_gaps(*pair[::order]) for pair in pairs]
        for advice in made[0]:
            if close(results, [gaps[advice] for gaps in made], scale=1):
                return advice
    return None


def two_sample_gap(gap_of: Answer) -> None:
    """Check the largest gap between two samples' CDFs, with ties and without."""
    low = np.array([0.3, 2.5, 0.1, 0.7, 0.2])
    high = np.array([1.5, 0.25, 3.0, 0.9, 2.0, 1.1, 0.8])
    # Subtracting the sorted samples would only raise an error if they differed in length.
    reply = ask(gap_of, a=low, b=low + 7.25)
    if close(reply.floats(), 7.25):
        advice = "That is a gap between values. Measure the gap between shares, at the same x."
        raise reply.hint(advice, reply.floats(), 1)

    tied = np.array([2.0, 1, 2, 2, 3, 1, 2, 2]), np.array([2.0, 3, 2, 1, 2, 3])
    crowded = np.array([1.000001, 1.000002, 1.000003, 900]), np.array([1.000004, -700, 1.000005])
    # Each pair comes with the advice for an answer that first goes wrong there.
    plain = "At each value, find the share of each sample that lies at or below it."
    ties = "Tied values make one tall step. Compare only at its top."
    trials = [
        ((low, high), plain),
        ((high, low), plain),
        (tied, ties),
        (tied[::-1], ties),
        (crowded, "A grid can miss a narrow gap. Compare at the samples' own values."),
        ((low, np.tile(low, 2)), ties),
    ]
    pairs = [pair for pair, _ in trials]
    replies = [ask(gap_of, a=a, b=b) for a, b in pairs]
    named = _gap_advice(np.array([reply.floats() for reply in replies]), pairs)
    for reply, ((a, b), advice) in zip(replies, trials, strict=True):
        widest = np.abs(_differences(a, b, np.concatenate([a, b]))).max()
        reply.require(widest, {}, named or advice, scale=1)


def _require_smooth(smooth: Answer, law: Any) -> None:
    """Require each result to be uniform within its value's step of the CDF, and independent."""
    drawn = law.rvs(_VALUES, random_state=0)
    reply, size = ask_for_many(smooth, _VALUES, values=lambda size: drawn[:size], law=law)
    u = reply.floats((size,))
    values = drawn[:size]
    foot, top = law.cdf(values - 1), law.cdf(values)
    if close(u, top, scale=1) or close(u, foot, scale=1):
        advice = (
            "Every result is at the edge of a step. The CDF is flat between whole numbers, so "
            "noise added to a value is lost. Add the noise after taking the CDF."
        )
        inside = f"spread at random over the step from {foot[0]:.4g} to {top[0]:.4g}"
        raise reply.hint_at(advice, np.ones(size, bool), u, inside)
    different = np.unique(u).size
    if different <= np.unique(values).size:
        advice = "Equal values still give equal results. Give each its own draw from rng."
        raise reply.hint(advice, different, f"about {size}", "the number of different results")
    outside = ~((foot - 1e-6 <= u) & (u <= top + 1e-6))
    if outside.any():
        if not (u <= top + 1e-6).all():
            advice = "law.cdf(x) is the top of the step at x. Spread the value below it."
        else:
            advice = (
                "Some results lie below the foot of their own value's step of the CDF. "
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


class _PValues(NamedTuple):
    """The p-value of Pearson's score, and what the usual mistakes make of it."""

    right: float
    without_ties: float
    from_the_curve: float
    simulating_the_observed_shares: float
    with_unscaled_misses: float


def _exact_pvalues(observed: Floats, probs: Floats) -> _PValues:
    """Compute the p-values for the `observed` counts, by listing every possible record."""
    n = int(observed.sum())
    starts = itertools.product(range(n + 1), repeat=probs.size - 1)
    records = np.array([(*start, n - sum(start)) for start in starts if sum(start) <= n])
    chances = stats.multinomial.pmf(records, n, probs)
    squares = (records - n * probs) ** 2
    scores = np.sum(squares / (n * probs), axis=1)
    score, textbook = stats.chisquare(observed, n * probs)
    as_high = scores > score - 1e-9
    as_far = squares.sum(axis=1) > np.sum((observed - n * probs) ** 2) - 1e-9
    return _PValues(
        right=chances[as_high].sum(),
        without_ties=chances[scores > score + 1e-9].sum(),
        from_the_curve=textbook,
        simulating_the_observed_shares=stats.multinomial.pmf(records, n, observed / n) @ as_high,
        with_unscaled_misses=chances[as_far].sum(),
    )


def _simulation_error(pvalue: float) -> float:
    """Give 5.5 standard errors, by which a simulation strays far less than once in a million."""
    return float(5.5 * np.sqrt(pvalue * (1 - pvalue) / _SIMULATED_RECORDS))


def _mistaken_pvalues(exact: _PValues) -> dict[str, float]:
    return {
        "That is the chance of a lower score. A p-value looks upward.": 1 - exact.right,
        "That is the chance of no higher score. A p-value looks upward.": 1 - exact.without_ties,
        "That is the answer for very long records. Give each the same total as observed.": (
            exact.from_the_curve
        ),
        "A sound sampler draws from probs. Do not simulate from the observed shares.": (
            exact.simulating_the_observed_shares
        ),
        "Divide each squared miss by its expected count.": exact.with_unscaled_misses,
    }


def _pvalue_advice(pvalues: list[float], cases: list[_PValues]) -> str:
    """Name the mistake whose simulations could have given these p-values. The last is wrong."""
    pvalue = pvalues[-1]
    exact = cases[-1]
    if pvalue > 1:
        return "That is more than 1. Divide the number of records that score as high by them all."
    if pvalue in (0, 1):
        return "All your records fall on one side. Give each its own score, with sum(axis=1)."
    if np.isclose(pvalue, exact.from_the_curve):
        return "That is the chi-square curve's answer, which is poor for so few draws."
    # Simulated values are rough, so a mistake must explain the earlier cases too.
    made = [_mistaken_pvalues(case) for case in cases]
    for advice in made[0]:
        due = [mistakes[advice] for mistakes in made]
        if all(abs(p - d) <= _simulation_error(d) for p, d in zip(pvalues, due, strict=True)):
            return advice
    # Rounding may lose some of the ties, or all of them.
    if exact.without_ties - _simulation_error(exact.without_ties) <= pvalue < exact.right:
        return "Records that tie with yours count too, even if rounding differs."
    return "Simulate 20,000 records from probs, and find the share that score as high as yours."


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
    pvalues: list[float] = []
    cases: list[_PValues] = []
    for counts, chances in (
        ([4, 1, 1], [0.5, 0.25, 0.25]),
        ([7, 2, 1], [0.9, 0.09, 0.01]),
        ([5, 3, 1, 1], [0.25] * 4),
        ([1, 2, 4], [1 / 3] * 3),
    ):
        observed = np.array(counts)
        probs = np.array(chances)
        cases.append(_exact_pvalues(observed, probs))
        right = cases[-1].right
        allowed = _simulation_error(right)
        reply, has_drawn = _simulate(pvalue_of, observed, probs)
        pvalue = float(reply.floats())
        pvalues.append(pvalue)
        if abs(pvalue - right) <= allowed:
            # An answer that lists every record needs no randomness, and is exact.
            if has_drawn or close(pvalue, right):
                continue
            raise Hint(f"That is near, but you did not use rng. {DRAW_FROM_RNG}")
        advice = _pvalue_advice(pvalues, cases)
        raise reply.hint(advice, f"{pvalue:.5g}", f"within {allowed:.4f} of {right:.4f}")


def _push_needed(freedom: int, alpha: float, power: float) -> float:
    """Find the noncentrality λ at which a chi-square test of level `alpha` has this power."""
    limit = stats.chi2.isf(alpha, freedom)
    return float(optimize.brentq(lambda x: stats.ncx2.sf(limit, freedom, x) - power, 1e-6, 1e3))


def _size_advice(ratio: float) -> str:
    """Advise on a number of draws that is `ratio` times the right one, by no known formula."""
    if 0 <= ratio < 1e-3:
        return (
            "So few draws would do only if nearly every score failed. The threshold has alpha "
            "above it: that is stats.chi2.isf, and not ppf."
        )
    if 1 < ratio <= 2:
        return "That is enough, but fewer would do. If you search, take steps of 1% or less."
    return (
        "Find the threshold with stats.chi2.isf, then the n at which stats.ncx2.sf of it "
        "reaches the power."
    )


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
            "That catches the fault with chance 1 - power. Power lies above the threshold.": (
                _push_needed(freedom, alpha, 1 - power) / push_of_one_draw
            ),
            "Only a high score fails, so all of alpha lies in the upper tail. Do not halve it.": (
                _push_needed(freedom, alpha / 2, power) / push_of_one_draw
            ),
            "In λ, divide each squared difference by its claimed probability.": (
                push / squares.sum()
            ),
            "That is λ. How many draws does it take to make it so large?": push,
        }
        try:
            reply = ask(draws, claimed=claimed, actual=actual, alpha=alpha, power=power)
        except Raised as error:
            if not issubclass(error.kind, ValueError | OverflowError):
                raise
            raise Hint(
                "If a search failed, check that the threshold has alpha above it, which is "
                f"stats.chi2.isf, and that the search's two ends enclose the answer. {error}"
            ) from error
        right = push / push_of_one_draw
        otherwise = _size_advice(float(reply.floats()) / right)
        reply.require(right, mistakes, otherwise, rtol=0.01)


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
        label = {"ha": "center", "color": plots.RED, "bbox": {"fc": "white", "lw": 0, "pad": 2}}
        face.text(0, radius + 0.25, f"p-value {pvalue}", zorder=4, **label)


def mirrored_walk(walk: Floats, height: int, ax: Axes) -> Axes:
    """Draw a walk that reaches `height`, and its mirror image from the first touch onward."""
    steps = np.arange(walk.size)
    touch = np.flatnonzero(walk == height)[0]
    ax.axhline(0, color=plots.GREY, linewidth=1)
    ax.axhline(height, color="black", linestyle="--", linewidth=1.5, label="the mirror, at h")
    mirrored = 2 * height - walk[touch:]
    ax.plot(steps[touch:], mirrored, color=plots.ORANGE, label="its image, which ends at 2h")
    ax.plot(steps, walk, color=plots.BLUE, label="a walk that ends at 0")
    ax.plot(touch, height, "o", color=plots.RED, markersize=9, label="the first touch")
    ax.set(xlabel="steps taken", ylabel="height", yticks=[0, height, 2 * height])
    ax.set_yticklabels(["0", "h", "2h"])
    ax.legend(loc="upper left")
    return ax


CHECKS = {
    "two-sample-gap": two_sample_gap,
    "smooth-the-steps": smooth_the_steps,
    "simulated-pvalue": simulated_pvalue,
    "draws-for-power": draws_for_power,
}
