"""The checks of lesson 05's exercises, on categorical samplers."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from workbench.course.checks.answers import (
    Answer,
    Floats,
    Hint,
    Raised,
    Reply,
    ask,
    ask_for_many,
    require_given_rng,
    share_hint,
)
from workbench.validation.check import check

_PAIRS = 60_000


def _ask_about_table(probabilities_of: Answer, own: Floats, alias: NDArray[np.int64]) -> Reply:
    """Call the answer, and name the mistake of one that needs the last class to be an alias."""
    try:
        return ask(probabilities_of, own=own, alias=alias)
    except Raised as error:
        try:
            ask(probabilities_of, own=own, alias=np.full_like(alias, own.size - 1))
        except Hint:
            raise error from None
        raise Hint(
            "Your function runs only if the last class is some column's alias. np.bincount stops "
            f"at the largest index that it meets, unless you give it minlength. {error}"
        ) from None


def read_an_alias_table(probabilities_of: Answer) -> None:
    """Check a function that recovers the classes' probabilities from an alias table."""
    tables = (
        ([0.5, 1.0, 0.25, 0.75, 0.6], [1, 1, 3, 1, 3]),
        ([0.0, 0.3, 1.0], [2, 2, 2]),
    )
    for heights, donors in tables:
        own_share = np.array(heights)
        alias = np.array(donors)
        size = own_share.size
        given = np.bincount(alias, 1 - own_share, size)
        given_once = np.zeros(size)
        given_once[alias] = 1 - own_share
        mistakes = {
            "Those are areas, which sum to K. Each column is picked with chance 1/K.": (
                own_share + given
            ),
            "A class also owns the top of every column whose alias it is.": own_share / size,
            "Rescaling is not enough: the top of each column belongs to its alias.": (
                own_share / own_share.sum()
            ),
            "With a repeated index, a[index] += b adds only once. Try np.add.at or a loop.": (
                (own_share + given_once) / size
            ),
            "The parts are swapped: a column's own class has own, and its alias 1 - own.": (
                (1 - own_share + np.bincount(alias, own_share, size)) / size
            ),
            "The alias gets what is left of the column, 1 - own, and not own again.": (
                (own_share + np.bincount(alias, own_share, size)) / size
            ),
            "The gift goes the other way: column j gives its top to class alias[j].": (
                (own_share + 1 - own_share[alias]) / size
            ),
            "Class alias[j] gets the top of column j, and not the top of its own column.": (
                (own_share + np.bincount(alias, 1 - own_share[alias], size)) / size
            ),
        }
        otherwise = "Column j gives own[j] / K to class j, and the rest of its 1/K to alias[j]."
        reply = _ask_about_table(probabilities_of, own_share, alias)
        reply.require((own_share + given) / size, mistakes, otherwise, scale=1 / size)


def _likeliest(probs: Floats, count: int) -> Floats:
    """Keep the `count` likeliest classes, but at least one, and rescale them to sum to 1."""
    kept = np.where(probs >= np.sort(probs)[-min(max(count, 1), probs.size)], probs, 0)
    return np.asarray(kept / kept.sum())


def _first_to_reach(probs: Floats, order: NDArray[np.intp], mass: float) -> Floats:
    """Keep classes in this `order` until they hold `mass`, and rescale them to sum to 1."""
    chosen = order[np.cumsum(probs[order]) - probs[order] < mass]
    kept = np.where(np.isin(np.arange(probs.size), chosen), probs, 0)
    return np.asarray(kept / kept.sum())


def nucleus(truncate: Answer) -> None:
    """Check a function that keeps the fewest classes that hold `mass`, and rescales them."""
    # Sums of these are exact, so that a mass of 0.75 is reached exactly.
    six = np.array([3, 16, 1, 8, 4, 32]) / 64
    four = np.array([5, 2, 6, 3]) / 16
    for probs, mass, count in (
        (four, 0.4, 2),  # Here each wrong order keeps different classes, so it can be named.
        (six, 0.8, 3),
        (six, 0.9, 4),
        (six, 0.75, 2),
        (six, 0.2, 1),
        (six, 1.0, 6),
        (four, 0.7, 3),
    ):
        right = _likeliest(probs, count)
        falling = np.argsort(-probs)
        mistakes = {
            "The right classes are kept. Now rescale them to sum to 1.": probs * (right > 0),
            "Those are sorted. Put each probability back in its class's place.": (
                np.sort(right)[::-1]
            ),
            "You keep one class too few. Keep the one that reaches the mass.": (
                _likeliest(probs, count - 1)
            ),
            "You keep one class too many. Reaching the mass exactly is enough.": (
                _likeliest(probs, count + 1)
            ),
            "Divide by what the kept classes really hold, which may be more than mass.": (
                probs * (right > 0) / mass
            ),
            "You start from the rarest class. NumPy sorts upwards, so reverse the order.": (
                _first_to_reach(probs, falling[::-1], mass)
            ),
            "You take the classes in their given order. Sort from the largest down first.": (
                _first_to_reach(probs, np.arange(probs.size), mass)
            ),
            "Indexing by the order again does not undo a sort. Assign: result[order] = sorted.": (
                right[falling][falling]
            ),
        }
        otherwise = (
            f"Keep the likeliest {count}. "
            "Sort from the largest down, and stop when the running sum reaches the mass."
        )
        ask(truncate, probs=probs, mass=mass).require(right, mistakes, otherwise, scale=probs.min())


def _follows(classes: ArrayLike, weights: Floats) -> bool:
    """Say whether the classes are as common as their weights demand, in whatever order."""
    return check(classes, weights.ravel() / weights.sum(), ordered=False, alpha=1e-7).passed


def _require_pairs(first_two: Answer, probs: Floats, offset: float) -> None:
    """Require pairs that are drawn without replacement, for the logits log(probs) + offset.

    The pair (i, j) has the chance probs[i] * probs[j] / (1 - probs[i]), and the offset must change
    nothing.
    """
    logits = np.log(probs) + offset
    reply, size = ask_for_many(first_two, _PAIRS, logits=logits, size=lambda size: size)
    pairs = reply.floats((size, 2))
    classes = np.arange(probs.size)
    reply.forbid(~np.isin(pairs, classes), "Return classes.", f"one of {classes.tolist()}")
    first, second = pairs.T
    twice = np.column_stack([np.zeros(size, bool), first == second])
    reply.forbid(twice, "Some rows hold the same class twice. Strike the first out.", "another")
    if (pairs == pairs[0]).all():
        # With an offset, the same answer has already drawn different rows for small logits.
        cause = "The scores all tie." if offset else "Each class in each row needs its own noise."
        raise Hint(f"Every row is the same, {pairs[0].astype(int).tolist()}. {cause}")

    # Each ordered pair becomes one class, so that a single test judges the joint law.
    codes = (first * probs.size + second).astype(np.int64)
    different = np.outer(probs, probs) * (1 - np.eye(probs.size))
    right = different / (1 - probs[:, None])
    if _follows(codes, right):
        if not check(first, probs, alpha=1e-7):
            raise Hint("The pairs have the right law, but one row tells you about the next.")
        return
    if _follows(codes, right.T):
        advice = "The columns are swapped. The winner comes first."
    elif _follows(codes, different):
        advice = (
            "Redrawing both after a clash cheats the favourite, which clashes most. Keep the first."
        )
    elif _follows(first, probs):
        advice = "The first class is right. After class i, class j has chance p[j] / (1 - p[i])."
    elif _follows(first, np.exp(probs)):
        advice = "You treat the probabilities as logits. Gumbel noise is added to their logarithms."
    elif _follows(first, 1 / probs):
        advice = (
            "The rarest class wins most often. Check the sign of the logits, and that a finishing "
            "time is divided by its weight."
        )
    elif np.mean(first == probs.argmin()) > np.mean(first == probs.argmax()):
        advice = "The losers come first. NumPy sorts upwards, but the highest score wins."
    else:
        advice = (
            "The first column does not follow softmax. If you add noise, it must be "
            "-log(-log(u)), and the highest score wins."
        )
    raise share_hint(reply, advice, pairs, lambda rows: right[*rows.T])


def gold_and_silver(first_two: Answer) -> None:
    """Check a sampler of two different classes in order, for small, large and huge logits."""
    probs = np.array([0.15, 0.5, 0.05, 0.3])
    _require_pairs(first_two, probs, 0)
    require_given_rng(first_two, (300, 2), logits=np.log(probs), size=300)
    try:
        _require_pairs(first_two, np.array([0.6, 0.1, 0.3]), 1000)
    except Hint as error:
        raise Hint(
            "Four small logits work, but three near 1000 do not. Does exp overflow? Subtracting "
            f"the largest logit from them all changes no probability. {error}"
        ) from error
    try:
        # Neighbouring floats near 1e18 are 128 apart, so any noise added there is rounded away.
        _require_pairs(first_two, np.full(3, 1 / 3), 1e18)
    except Hint as error:
        raise Hint(
            "Logits near 1000 work, but three equal ones of 1e18 do not. So huge a logit swallows "
            f"any noise that is added to it: subtract the largest logit first. {error}"
        ) from error


def tempered_reinforce(gradient: Answer) -> None:
    """Check the gradient in the logits of the mean of reward * log p[arm], at a temperature."""
    arms = np.array([2, 0, 2, 3, 2, 0, 2])
    rewards = np.array([1.0, 0.5, -2.0, 3.0, 0.0, 1.5, 4.0])
    # In the second case nobody pulled the last arm.
    for scores, temperature in (([0.3, -1.0, 1.2, 0.0], 2.0), ([0.3, -1.0, 1.2, 0.0, 0.5], 0.4)):
        logits = np.array(scores)
        pulled = np.bincount(arms, rewards, logits.size) / arms.size
        probs = special.softmax(logits / temperature)
        shares = np.bincount(arms, minlength=logits.size) / arms.size
        inner = pulled - rewards.mean() * probs
        right = inner / temperature
        mistakes = {
            "That is the gradient in logits / temperature. The chain rule adds a factor.": inner,
            "That is the sum over the pulls. Take their mean.": right * arms.size,
            "Divide by the number of pulls, and by the temperature too.": inner * arms.size,
            "The sign is reversed. We want the gradient of the reward, not of a loss.": -right,
            "The arms were drawn at this temperature, so the softmax needs it too.": (
                (pulled - rewards.mean() * special.softmax(logits)) / temperature
            ),
            "Every logit is in the softmax's denominator. You have left out the term -p[j].": (
                pulled / temperature
            ),
            "The chain rule divides by the temperature. You multiplied.": inner * temperature,
            "You have ignored the temperature. It enters the softmax and the chain rule.": (
                pulled - rewards.mean() * special.softmax(logits)
            ),
            "Multiply each pull's gradient by its reward.": (shares - probs) / temperature,
            "You subtracted the mean reward. Use no baseline here.": (
                (pulled - rewards.mean() * shares) / temperature
            ),
            "A pull changes every logit: each arm j that was not pulled gets -p[j].": (
                pulled * (1 - probs) / temperature
            ),
        }
        otherwise = (
            "With logits z and temperature T, write log p[k] = z[k] / T - log(sum(exp(z / T))), "
            "and differentiate by z[j]."
        )
        reply = ask(gradient, logits=logits, temperature=temperature, arms=arms, rewards=rewards)
        reply.require(right, mistakes, otherwise, scale=np.abs(rewards).max() / temperature)


CHECKS = {
    "read-an-alias-table": read_an_alias_table,
    "nucleus": nucleus,
    "gold-and-silver": gold_and_silver,
    "tempered-reinforce": tempered_reinforce,
}
