"""The checks of lesson 15's exercises, on Monte Carlo error and gradients."""

import numpy as np
from scipy import stats

from workbench.course.checks.answers import Answer, ask
from workbench.generator import Generator


def draws_for_error(needed: Answer) -> None:
    """Check how many draws bring the standard error of a mean down to `error`."""
    for loc, scale, error in ((5.0, 3.0, 0.1), (-2.0, 0.2, 0.001)):
        values = Generator(0, backend="numpy").normal(loc, scale, 2000)
        mistakes = {
            "The error falls as the root of n, so square that.": values.std() / error,
            "Square the error too.": values.var() / error,
            "That is the mean square. Subtract the mean first.": np.mean(values**2) / error**2,
        }
        reply = ask(needed, values=values, error=error)
        # There is room to divide by n or by n - 1, and to round up.
        reply.require(values.var() / error**2, mistakes, "Solve error = σ / √n for n.", rtol=2e-3)


def both_tails(estimate: Answer) -> None:
    """Check an estimate of the chance that |Z| > `limit`, by weighting draws of a wider normal."""
    for scale, limit in ((3.0, 4.0), (1.5, 1.0), (6.0, 7.0)):
        x = Generator(0, backend="numpy").normal(0, scale, 500)
        weights = stats.norm.pdf(x) / stats.norm.pdf(x, 0, scale)
        beyond = abs(x) > limit
        right = np.mean(weights * beyond)
        mistakes = {
            "Each draw needs its weight.": beyond.mean(),
            "The wider density has 1 / scale in front of it.": right / scale,
            "Count the left tail too.": np.mean(weights * (x > limit)),
            "Divide by the number of all the draws.": weights[beyond].mean(),
            "The weight is upside down.": np.mean(beyond / weights),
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
        }
        reply = ask(estimate, kept=kept, losses=losses, keep=keep, baseline=baseline)
        otherwise = "The score is the derivative of log(keep), or of log(1 - keep)."
        reply.require(np.mean(gains * scores), mistakes, otherwise, scale=1)


CHECKS = {
    "draws-for-error": draws_for_error,
    "both-tails": both_tails,
    "keep-gradient": keep_gradient,
}
