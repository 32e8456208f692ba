"""The checks of lesson 06's exercises, on binomial and multinomial counts."""

import numpy as np
from scipy import stats

from workbench.course.checks.answers import (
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
from workbench.validation.check import check

_TALLIES = 40_000


def dropout_twice(survivors: Answer) -> None:
    """Check the law of how many of `n` units survive two dropouts in a row."""
    for n, first, second in ((6, 0.2, 0.3), (15, 0.6, 0.1), (4, 0.0, 0.25)):
        keep = (1 - first) * (1 - second)
        chances = {
            "That is the law of the number dropped. How many survive?": 1 - keep,
            "The rates are chances of being dropped. A survivor is kept twice.": first * second,
            "A unit is lost if either dropout removes it, not only if both do.": 1 - first * second,
            "Rates do not add: the second dropout acts only on the survivors.": 1 - first - second,
            "That is after the first dropout alone.": 1 - first,
            "That is after the second dropout alone.": 1 - second,
            "One of your factors is a chance of being dropped. A survivor is kept twice.": (
                (1 - first) * second
            ),
        }
        k = np.arange(n + 1)
        mistakes = {hint: stats.binom.pmf(k, n, chance) for hint, chance in chances.items()}
        right = stats.binom.pmf(k, n, keep)
        mistakes |= {
            "Those are running totals. Give the chance of exactly k survivors.": right.cumsum(),
            "That is the chance of one particular set of k survivors. How many sets are there?": (
                keep**k * (1 - keep) ** (n - k)
            ),
            "Multiply one unit's two chances, and not the two laws of the count.": (
                stats.binom.pmf(k, n, 1 - first) * stats.binom.pmf(k, n, 1 - second)
            ),
        }
        # The mean number in the middle may have been rounded either way.
        for middle in (np.floor(n * (1 - first)), np.ceil(n * (1 - first))):
            advice = f"The number that survive the first dropout is random, not always {middle:g}."
            mistakes[advice] = stats.binom.pmf(k, middle, 1 - second)
        otherwise = "What is one unit's chance of surviving both? The units are independent coins."
        reply = ask(survivors, n=n, first=first, second=second)
        reply.require(right, mistakes, otherwise, scale=1 / k.size)


def variance_of_a_lead(lead_variance: Answer) -> None:
    """Check the variance of the difference between two counts of one multinomial."""
    for n, a, b in ((1000, 0.45, 0.3), (50, 0.1, 0.7), (10, 0.5, 0.5)):
        variances = n * (a * (1 - a) + b * (1 - b))
        covariance = -n * a * b
        right = variances - 2 * covariance
        mistakes = {
            "That treats the counts as independent, but a vote for A is not one for B.": variances,
            "Mind the signs: you subtract twice a covariance that is negative.": (
                variances + 2 * covariance
            ),
            "The covariance enters twice, like the cross term of (x - y) squared.": (
                variances - covariance
            ),
            "Variances do not subtract: -Y varies just as much as Y does.": (
                n * (a * (1 - a) - b * (1 - b))
            ),
            "The lead is no binomial: a voter adds 1, -1 or 0 to it.": n * (a - b) * (1 - a + b),
            "That is n times a voter's mean square. Subtract the square of the mean first.": (
                n * (a + b)
            ),
            "That covariance is for one voter. There are n of them.": variances + 2 * a * b,
            "That is the standard deviation. Square it.": right**0.5,
            "That is the variance for one voter. There are n of them.": right / n,
            "That is the variance of the lead as a share. Give it in votes.": right / n**2,
        }
        otherwise = "Start from Var[X - Y] = Var[X] + Var[Y] - 2 Cov[X, Y]."
        ask(lead_variance, n=n, a=a, b=b).require(right, mistakes, otherwise, scale=n)


def _require_part(reply: Reply, counts: Floats, n: int, weights: Floats, advice: str) -> None:
    """Require rows of counts that are multinomial, with `n` trials and these weights."""
    law = stats.multinomial(n, weights / weights.sum())
    if not check(counts, law, ordered=False, alpha=1e-7):
        raise share_hint(reply, advice, counts, law.pmf, "rows in which those counts are")


def _require_tallies(reply: Reply, counts: Floats, n: int, probs: Floats, total: int) -> None:
    """Require multinomial counts, given that the first two of them sum to `total`.

    The first two counts and the other counts are then two independent multinomials, of `total` and
    of `n - total` rolls.
    """
    reply.forbid(~np.isin(counts, np.arange(n + 1)), "Counts are whole numbers.", f"from 0 to {n}")
    pair, rest = counts[:, :2], counts[:, 2:]
    for part, due, advice in (
        (pair, total, "The first two counts must sum to total in every row."),
        (counts, n, "Some rows do not sum to n. The other faces compete for the n - total rolls."),
    ):
        sums = part.sum(axis=1)
        if (sums != due).any():
            row = np.argmax(sums != due)
            raise reply.hint(advice, sums[row], due, f"that sum in row {row}")
    if (counts == counts[0]).all():
        raise Hint("All your rows are the same. Draw each of the `size` tallies afresh.")
    advice = (
        "The first two counts are split wrongly. If a roll shows one of those two faces, "
        "what is the chance that it is the first?"
    )
    _require_part(reply, pair, total, probs[:2], advice)
    advice = (
        "The first two counts are right. The other faces keep their proportions, "
        "so divide their probabilities by their sum."
    )
    _require_part(reply, rest, n - total, probs[2:], advice)
    # To test that the parts are independent, one count from each is joined into a single class.
    laws = [
        stats.binom.pmf(np.arange(rolls + 1), rolls, part[0] / part.sum())
        for rolls, part in ((total, probs[:2]), (n - total, probs[2:]))
    ]
    joint = pair[:, 0] * (n - total + 1) + rest[:, 0]
    if not check(joint, np.outer(*laws).ravel(), alpha=1e-7):
        raise Hint("Each part has the right law, but the parts, or the rows, are not independent.")


def tallies_given_a_total(tallies_given: Answer) -> None:
    """Check a sampler of a die's tallies, given the total of its first two faces."""
    for n, chances, total in ((12, [0.1, 0.3, 0.25, 0.15, 0.2], 5), (7, [0.4, 0.2, 0.1, 0.3], 3)):
        probs = np.array(chances)
        reply, size = ask_for_many(
            tallies_given, _TALLIES, n=n, probs=probs, total=total, size=lambda size: size
        )
        _require_tallies(reply, reply.floats((size, probs.size)), n, probs, total)
    require_given_rng(tallies_given, (200, probs.size), n=n, probs=probs, total=4, size=200)


def shares_of_the_rest(shares: Answer) -> None:
    """Check each class's share of the probability that is left, even where that is tiny or 0."""
    probs = np.array([0.1, 0.4, 0.3, 0.2])
    mistakes = {
        "Those are shares of the whole. Divide each by the probability that is left.": probs,
        "That divides by the classes so far. What is left is this class and the later ones.": (
            probs / np.cumsum(probs)
        ),
        "You summed from the end. Now turn those sums back into the classes' order.": (
            probs / np.cumsum(probs[::-1])
        ),
        "Reversing the running sums does not sum from the end. Reverse the classes first.": (
            probs / np.cumsum(probs)[::-1]
        ),
        "Take away all the earlier classes, and not only the one just before.": (
            probs / (1 - np.append(0, probs[:-1]))
        ),
        "What is left includes the class itself, so no share can exceed 1.": (
            probs[:-1] / np.array([0.9, 0.5, 0.2])
        ),
    }
    reply = ask(shares, probs=probs)
    result = reply.floats(probs.shape)
    earned = (advice for advice, made in mistakes.items() if close(result[: made.size], made))
    otherwise = "Class k's share is probs[k] divided by the sum of probs[k:]."
    reply.require([0.1, 4 / 9, 0.6, 1], {}, next(earned, otherwise))

    zeros = "Where no probability is left, return 0 and do not divide."
    tiny = (
        "Subtracting from 1 loses a tiny tail, and so does treating a small remainder as 0. "
        "Add up what is left, starting from the end."
    )
    swamped = (
        "A small number that guards the division swamps a remainder that is smaller still. "
        "Use none, and divide only where the remainder is above 0."
    )
    for chances, right, advice in (
        ([0.5, 0.0, 0.5, 0.0, 0.0], [0.5, 0, 1, 0, 0], zeros),
        ([1.0, 1e-20, 1e-20], [1, 0.5, 1], tiny),
        ([0.75, 0.25, 1e-200, 3e-200, 0.0], [0.75, 1, 0.25, 1, 0], tiny),
        ([1e-20, 0.5, 0.5], [1e-20, 0.5, 1], "A tiny share is not 0. Do not round it away."),
    ):
        try:
            reply = ask(shares, probs=np.array(chances))
        except Hint as error:
            raise Hint(f"{advice} {error}") from error
        result = reply.floats((len(right),))
        if ((result > 0) & (result < np.divide(right, 2))).any() and advice is tiny:
            advice = swamped
        # Only a 0 has room for noise. A tiny share must be right in its own digits.
        reply.require(right, {}, advice, scale=1e-7 * np.equal(right, 0))


CHECKS = {
    "dropout-twice": dropout_twice,
    "variance-of-a-lead": variance_of_a_lead,
    "tallies-given-a-total": tallies_given_a_total,
    "shares-of-the-rest": shares_of_the_rest,
}
