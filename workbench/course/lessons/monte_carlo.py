"""Lesson 15's drawings, and the checks of its exercises on Monte Carlo error and gradients."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy import special, stats

from workbench.course.checks.answers import Answer, Floats, ask, close
from workbench.generator import Generator
from workbench.plots import BLUE, GREY, ORANGE, RED, SKY

_TALLEST_BAR = 3.0  # The plot of error bars is cut off at this multiple of the truth.
_DOT_AREA = 90  # A draw of weight 1 is drawn with this area, in square points.


def two_bells(s: float, ax: Axes) -> Axes:
    """Draw where a standard normal Z lands, and which Z's make up the mean of exp(s Z)."""
    z = np.linspace(-4, 8, 400)
    density = stats.norm.pdf(z)
    share_of_mean = np.exp(s * z - s**2 / 2) * density
    ax.fill_between(z, density, color=SKY, alpha=0.7, label="density: where the draws land")
    ax.plot(z, share_of_mean, color=ORANGE, label="value × density: where the mean lies")
    ax.set(xlabel="z", ylabel="height of the curve", ylim=(0, 0.54))
    ax.set_title(f"The mean comes from near z = {s:g}")
    ax.legend(loc="upper left")
    return ax


def bars_around_truth(averages: Floats, reach: Floats, ax: Axes) -> Axes:
    """Draw each experiment's error bar, and mark those that miss the true mean, which is 1."""
    holds = np.abs(averages - 1) <= reach
    for chosen, colour, marker, label in (
        (holds, BLUE, "o", "holds"),
        (~holds, RED, "x", "misses"),
    ):
        places = np.flatnonzero(chosen) + 1
        ax.vlines(places, (averages - reach)[chosen], (averages + reach)[chosen], colour, lw=1.2)
        ax.scatter(places, averages[chosen], 22, colour, marker=marker, label=label)
    ax.axhline(1, color="black", linewidth=1)
    # One lucky experiment can be hundreds of times too high, and would flatten all the others.
    margin = 1.5 * np.max(np.abs(averages - 1) + reach)
    ax.set_ylim(max(1 - margin, 0), min(1 + margin, _TALLEST_BAR))
    ax.set(xlabel="experiment", ylabel="average ± 2 standard errors")
    ax.set_title(f"{holds.sum()} of {holds.size} bars hold the truth, 1")
    ax.legend(loc="upper right", ncols=2, frameon=True, framealpha=0.95)
    return ax


def reweighting(
    x: Floats, weights: Floats, shift: float, limit: float, axes: Sequence[Axes]
) -> None:
    """Draw a histogram of a shifted normal's draws `x`, first counted and then weighted."""
    width = 0.25
    edges = limit + width * np.arange(-18, 15)  # The limit is an edge, so no bar straddles it.
    line = np.linspace(edges[0], edges[-1], 300)
    colours = [ORANGE if edge >= limit else SKY for edge in edges[:-1]]
    panels = {"Counted": np.ones_like(x), "Weighted": weights}
    for ax, (name, counts_as) in zip(axes, panels.items(), strict=True):
        heights = np.histogram(x, edges, weights=counts_as)[0] / (x.size * width)
        ax.bar(edges[:-1], heights, width, align="edge", color=colours, edgecolor="white")
        ax.plot(line, stats.norm.pdf(line), color="black", label="wanted, φ")
        ax.plot(line, stats.norm.pdf(line, shift), "--", color=GREY, label="proposal, g")
        tail = np.mean(counts_as * (x > limit))
        ax.set(xlabel="x", ylim=(0, 0.53), title=f"{name}: the tail holds {tail:.1%}")
        ax.legend(loc="upper center", ncols=2)
    for place in (limit - 2 - width / 2, limit + width / 2):
        before, after = stats.norm.pdf(place, [shift, 0])
        arrow = {"arrowstyle": "-|>", "color": RED, "linewidth": 2.5, "shrinkA": 0, "shrinkB": 0}
        axes[1].annotate("", (place, after), (place, before), arrowprops=arrow)
        card = {"facecolor": "white", "edgecolor": RED, "boxstyle": "round"}
        middle = (before + after) / 2
        axes[1].text(place, middle, f"× {after / before:.2g}", ha="center", bbox=card)
    axes[0].set_ylabel("density")


def moved_or_reweighted(step: float, axes: Sequence[Axes]) -> None:
    """Draw two ways for a normal's draws to stand for one whose mean is larger by `step`."""
    z = stats.norm.ppf((np.arange(5) + 0.5) / 5)  # Evenly spread draws do not hide each other.
    line = np.linspace(-2.6, 2.6, 300)
    before, after = -0.07, -0.22  # The two rows of draws lie below the bells.
    panels = {
        "Move: new places, the same weights": (z + step, np.ones_like(z)),
        "Reweight: the same places, new weights": (z, np.exp(step * z - step**2 / 2)),
    }
    for ax, (title, (places, weights)) in zip(axes, panels.items(), strict=True):
        ax.plot(line, stats.norm.pdf(line), "--", color=GREY, label="mean μ")
        ax.plot(line, stats.norm.pdf(line, step), color=BLUE, label="mean μ + h")
        ax.scatter(z, np.full_like(z, before), _DOT_AREA, GREY)
        ax.scatter(places, np.full_like(z, after), _DOT_AREA * weights, BLUE)
        for start, end, weight in zip(z, places, weights, strict=True):
            arrow = {"arrowstyle": "->", "color": GREY, "shrinkA": 7, "shrinkB": 10}
            ax.annotate("", (end, after), (start, before), arrowprops=arrow)
            ax.text(end, after - 0.08, f"{weight:.1f}", ha="center")
        ax.axhline(0, color="black", linewidth=0.8)
        ax.set(title=title, xlabel="x − μ", ylim=(-0.33, 0.5))
        ax.legend(loc="upper left", handlelength=1.4)
    axes[0].set_yticks([after - 0.07, after, before, 0.2, 0.4])
    axes[0].set_yticklabels(["weight", "after", "before", "0.2", "0.4"])
    axes[0].set_ylabel("density", y=0.7, labelpad=-18)


def softened_step(temperatures: Sequence[float], axes: Sequence[Axes]) -> None:
    """Draw one of two classes' share of a Gumbel-softmax blend, and its slope, for fixed noise."""
    lead = np.linspace(-4, 4, 401)
    shares, slopes = axes
    shares.step([-4, 0, 4], [0, 0, 1], color="black", label="true draw")
    slopes.plot(lead, np.zeros_like(lead), color="black", label="true draw")
    for tau, colour, style in zip(temperatures, (BLUE, ORANGE), ("-", "--"), strict=True):
        share = special.expit(lead / tau)  # This is the softmax of two classes.
        shares.plot(lead, share, style, color=colour, label=f"τ = {tau:g}")
        slopes.plot(lead, share * (1 - share) / tau, style, color=colour, label=f"τ = {tau:g}")
    shares.set(ylabel="its share of the blend, y")
    slopes.set(ylabel="slope of that share")
    for ax in axes:
        ax.set_xlabel("one class's lead over the other, in θ + G")
        ax.legend(loc="upper left")


def draws_for_error(needed: Answer) -> None:
    """Check how many draws bring the standard error of a mean down to `error`."""
    for loc, scale, error in ((5.0, 3.0, 0.04), (-2.0, 0.2, 0.001)):
        values = Generator(0, backend="numpy").normal(loc, scale, 2000)
        right = values.var() / error**2
        mistakes = {
            "The error falls as the root of n, so square that.": values.std() / error,
            "Square the standard deviation too.": values.std() / error**2,
            "The variance is a square already. Do not square it again.": right * values.var(),
            "That is how many more are needed. Count the trial's draws too.": right - values.size,
            "σ is the standard deviation of one value, and not of the trial's mean.": (
                right / values.size
            ),
            "That makes two standard errors equal to error. We ask that of one.": 4 * right,
            "Square the error too.": values.var() / error,
            "That is the mean square. Subtract the mean first.": np.mean(values**2) / error**2,
        }
        reply = ask(needed, values=values, error=error)
        # There is room to divide by n or by n - 1, and to round up.
        reply.require(right, mistakes, "Solve error = σ / √n for n.", rtol=2e-3)


def both_tails(estimate: Answer) -> None:
    """Check an estimate of the chance that |Z| > `limit`, by weighting draws of a wider normal."""
    for scale, limit in ((3.0, 4.0), (1.5, 1.0), (6.0, 7.0)):
        x = Generator(0, backend="numpy").normal(0, scale, 500)
        weights = stats.norm.pdf(x) / stats.norm.pdf(x, 0, scale)
        beyond = abs(x) > limit
        right = np.mean(weights * beyond)
        wanted = stats.norm.pdf(x) * beyond
        mistakes = {
            "Each draw needs its weight.": beyond.mean(),
            "The wider density has 1 / scale in front of it.": right / scale,
            "Count the left tail too.": np.mean(weights * (x > limit)),
            "Divide by the number of all the draws.": weights[beyond].mean(),
            "The weight is upside down.": np.mean(beyond / weights),
            "The constant is upside down: dividing by 1 / scale multiplies by scale.": (
                right / scale**2
            ),
            "That is the sum over the draws. Take their mean.": right * x.size,
            "Divide by the number of draws, and not by the sum of the weights.": (
                right / weights.mean()
            ),
            "Doubling one tail wastes the draws in the other. Use both tails' draws.": (
                2 * np.mean(weights * (x > limit))
            ),
            "That is the exact chance. Estimate it from the draws in x.": 2 * stats.norm.sf(limit),
            "scale is the standard deviation, and not the variance.": np.mean(
                wanted / stats.norm.pdf(x, 0, np.sqrt(scale))
            ),
            "The second argument of stats.norm.pdf is the mean. Pass scale= by name.": np.mean(
                wanted / stats.norm.pdf(x, scale)
            ),
        }
        otherwise = "Average the ratio of the two densities, with 0 for a draw inside the limit."
        ask(estimate, x=x, scale=scale, limit=limit).require(right, mistakes, otherwise)


def keep_gradient(estimate: Answer) -> None:
    """Check the score-function estimate of the mean loss's derivative in the keep probability."""
    for keep, baseline in ((0.8, 2.0), (0.3, 0.0), (0.5, -1.0)):
        rng = Generator(0, backend="numpy")
        kept = rng.bernoulli(keep, 40)
        losses = rng.normal(3.0 - 2 * kept)
        scores = (kept - keep) / (keep * (1 - keep))
        gains = losses - baseline
        mistakes = {
            "Subtract the baseline from each loss.": np.mean(losses * scores),
            "A dropped unit has a score too: that of log(1 - keep).": np.mean(gains * kept / keep),
            "The derivative of log(1 - keep) is negative.": np.mean(gains * abs(scores)),
            "That is the derivative in the logit, and not in keep.": np.mean(gains * (kept - keep)),
            "Take the mean over the draws.": np.sum(gains * scores),
            "That is the log-probability itself. The score is its derivative in keep.": np.mean(
                gains * np.log(np.where(kept, keep, 1 - keep))
            ),
            "You differentiated the probability. Take its logarithm first.": np.mean(
                gains * np.where(kept, 1, -1)
            ),
            "The sign is reversed. We want the derivative in keep, and not in the rate.": (
                -np.mean(gains * scores)
            ),
            "Subtract the baseline before you multiply by the score.": (
                np.mean(losses * scores) - baseline
            ),
        }
        reply = ask(estimate, kept=kept, losses=losses, keep=keep, baseline=baseline)
        otherwise = "The score is the derivative of log(keep), or of log(1 - keep)."
        reply.require(np.mean(gains * scores), mistakes, otherwise, scale=1)


def spread_gradient(estimate: Answer) -> None:
    """Check both estimates of the derivative of E[f(X)] in a normal's standard deviation."""
    for mu, sigma in ((1.5, 2.0), (-0.7, 0.4)):
        x = Generator(0, backend="numpy").normal(mu, sigma, 40)
        z = (x - mu) / sigma
        values = x**2 + np.sin(x)
        slopes = 2 * x + np.cos(x)
        moved = np.mean(slopes * z)
        scores = (z**2 - 1) / sigma
        reweighted = np.mean(values * scores)
        right = np.array([moved, reweighted])
        wrongly_moved = {
            "The first is the derivative in mu. A draw moves by z for each unit of sigma.": (
                slopes.mean()
            ),
            "In the first, hold z = (x - mu) / sigma still. You left out the division.": (
                moved * sigma
            ),
            "In the first, multiply each slope by the standard normal z, and not by x.": np.mean(
                slopes * x
            ),
        }
        wrong_scores = {
            "The second uses the score in mu. Differentiate the log-density in sigma.": z / sigma,
            "The density has 1 / sigma in front of it, which adds a term to the score.": (
                z**2 / sigma
            ),
            "The second is the derivative in log(sigma). Divide the score by sigma.": z**2 - 1,
            "The second is the derivative in the variance, and not in sigma.": scores / (2 * sigma),
            "In the second, the derivative of -log(sigma) is negative.": (z**2 + 1) / sigma,
        }
        reply = ask(estimate, x=x, values=values, slopes=slopes, mu=mu, sigma=sigma)
        # Each half is diagnosed whatever the other half holds, since both are often wrong at once.
        first, second = reply.floats((2,))
        mistakes = {
            "The two are swapped. The estimate by moving comes first.": right[::-1],
            "Those are sums over the draws. Take their means.": right * x.size,
            **{advice: np.array([made, second]) for advice, made in wrongly_moved.items()},
            **{
                advice: np.array([first, np.mean(values * made)])
                for advice, made in wrong_scores.items()
            },
        }
        otherwise = (
            "The first is right. For the second, differentiate the log-density in sigma: it is "
            "-log(sigma) - (x - mu)² / (2 sigma²), plus a constant."
            if close(first, moved, scale=1)
            else "For the first, write x = mu + sigma * z, and differentiate f(x) in sigma."
        )
        reply.require(right, mistakes, otherwise, scale=1)


CHECKS = {
    "draws-for-error": draws_for_error,
    "both-tails": both_tails,
    "keep-gradient": keep_gradient,
    "spread-gradient": spread_gradient,
}
