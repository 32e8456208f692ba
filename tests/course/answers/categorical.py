import numpy as np
from scipy import optimize, special

import workbench as wb


def added_once(own, alias):
    areas = own.copy()
    areas[alias] += 1 - own
    return areas / own.size


def mass_above(probs):
    return np.array([probs[probs > p].sum() for p in probs])


def normalised(weights):
    return weights / weights.sum()


def one_after_another(rng, logits, size):
    first = rng.categorical(logits=logits, draws=size)
    rest = np.where(np.arange(logits.size) == first[:, None], -np.inf, logits)
    return np.column_stack([first, rng.categorical(logits=rest)])


def race(rng, weights, size):
    return np.argsort(-np.log(rng.uniform(size=(size, weights.size))) / weights, axis=1)[:, :2]


def gumbel_race(rng, logits, size):
    scores = logits - np.log(-np.log(rng.uniform(size=(size, logits.size))))
    return np.argsort(-scores, axis=1)[:, :2]


def both_redrawn(rng, logits, size):
    pairs = rng.categorical(logits=logits, draws=(4 * size, 2))
    return pairs[pairs[:, 0] != pairs[:, 1]][:size]


def next_along(rng, logits, size):
    return (rng.categorical(logits=logits, draws=(size, 1)) + np.arange(2)) % logits.size


def sorted_rows(rng, logits, size):
    pairs = one_after_another(rng, logits, size)
    return pairs[np.argsort(pairs[:, 0])]


def kept_in_order(probs, mass, order):
    kept = np.zeros_like(probs)
    for k in order:
        if kept.sum() < mass:
            kept[k] = probs[k]
    return kept


def sorted_twice(probs, mass):
    order = np.argsort(-probs)
    return normalised(kept_in_order(probs, mass, order))[order][order]


def losers_first(rng, logits, size):
    return np.argsort(logits - np.log(-np.log(rng.uniform(size=(size, logits.size)))))[:, :2]


def score(z, arms, rewards):
    return rewards @ (np.eye(z.size)[arms] - special.softmax(z)) / arms.size


def row_by_row(rng, logits, size):
    return [race(rng, special.softmax(logits), 1)[0] for _ in range(size)]


def by_differences(z, t, arms, rewards):
    def objective(z):
        return np.mean(rewards * special.log_softmax(z / t)[arms])

    return optimize.approx_fprime(z, objective, 1e-6)


OTHER_METHODS = {
    "read-an-alias-table": [
        lambda own, alias: [
            (own[k] + sum(1 - own[alias == k])) / len(own) for k in range(len(own))
        ],
        lambda own, alias: np.float32(np.diag(own) + np.eye(own.size)[alias].T * (1 - own)).mean(
            axis=1
        ),
        lambda own, alias: (
            1 / own.size
            - (1 - own) / own.size
            + np.bincount(alias, 1 - own, own.size) / own.size
            + 1e-16
        ),
    ],
    "nucleus": [
        lambda probs, mass: normalised(probs * (mass_above(probs) < mass)),
        lambda probs, mass: special.softmax(np.where(mass_above(probs) < mass, np.log(probs), -40)),
        lambda probs, mass: normalised(np.float32(probs) * (mass_above(probs) < mass)).tolist(),
    ],
    "gold-and-silver": [
        one_after_another,
        lambda rng, logits, size: gumbel_race(rng, logits - logits.max(), size),
        lambda rng, logits, size: race(rng, special.softmax(logits), size),
    ],
    "tempered-reinforce": [
        lambda z, t, arms, rewards: score(z / t, arms, rewards) / t,
        by_differences,
        lambda z, t, arms, rewards: np.float32(score(np.float32(z) / t, arms, rewards)) / t,
    ],
}

SLOW_METHODS = {"gold-and-silver": [row_by_row]}

MISTAKES = {
    "read-an-alias-table": {
        "sum to K": lambda own, alias: own + np.bincount(alias, 1 - own, own.size),
        "give it minlength": lambda own, alias: (own + np.bincount(alias, 1 - own)) / own.size,
        "also owns the top": lambda own, alias: own / own.size,
        "Rescaling is not enough": lambda own, alias: normalised(own),
        "adds only once": added_once,
        "swapped": lambda own, alias: normalised(1 - own + np.bincount(alias, own, own.size)),
        "not own again": lambda own, alias: (own + np.bincount(alias, own, own.size)) / own.size,
        "the other way": lambda own, alias: (own + (1 - own)[alias]) / own.size,
        "its own column": lambda own, alias: (
            (own + np.bincount(alias, 1 - own[alias], own.size)) / own.size
        ),
    },
    "nucleus": {
        "rescale": lambda probs, mass: probs * (mass_above(probs) < mass),
        "too few": lambda probs, mass: normalised(probs * (mass_above(probs) + probs <= mass)),
        "too many": lambda probs, mass: normalised(probs * (mass_above(probs) <= mass)),
        "sorted": lambda probs, mass: -np.sort(-normalised(probs * (mass_above(probs) < mass))),
        "Sort from the largest": lambda probs, mass: normalised(probs * (probs.cumsum() < mass)),
        "really hold": lambda probs, mass: probs * (mass_above(probs) < mass) / mass,
        "from the rarest": lambda p, mass: normalised(kept_in_order(p, mass, np.argsort(p))),
        "given order": lambda p, mass: normalised(kept_in_order(p, mass, range(p.size))),
        "undo a sort": sorted_twice,
        "mass=0.4": lambda probs, mass: normalised(probs * (mass_above(probs) < 0.8)),
        "but should be [0.4545455, 0, ": lambda probs, mass: normalised(
            probs * (mass_above(probs) < mass) + 1e-6
        ),
    },
    "gold-and-silver": {
        "same class twice": lambda rng, z, size: rng.categorical(logits=z, draws=(size, 2)),
        "Every row is the same": lambda rng, z, size: np.tile(np.argsort(-z)[:2], (size, 1)),
        "swapped": lambda rng, z, size: one_after_another(rng, z, size)[:, ::-1],
        "cheats the favourite": both_redrawn,
        "first class is right": next_along,
        "about the next": sorted_rows,
        "does not follow softmax": lambda rng, z, size: np.argsort(
            rng.normal(size=(size, z.size)) - z
        )[:, :2],
        "probabilities as logits": lambda rng, z, size: gumbel_race(rng, special.softmax(z), size),
        "divided by its weight": lambda rng, z, size: race(rng, 1 / special.softmax(z), size),
        "losers come first": losers_first,
        "overflow": lambda rng, z, size: race(rng, np.exp(z), size),
        "subtract the largest logit first": gumbel_race,
        "in a row": lambda rng, z, size: one_after_another(
            wb.Generator(1, backend="numpy"), z, size
        ),
        "should be one of [0, 1, 2, 3]": lambda rng, z, size: rng.uniform(size=(size, 2)),
        "with the same seed": lambda rng, z, size: race(
            np.random.default_rng(), special.softmax(z), size
        ),
    },
    "tempered-reinforce": {
        "chain rule": lambda z, t, arms, rewards: score(z / t, arms, rewards),
        "Take their mean": lambda z, t, arms, rewards: score(z / t, arms, rewards) / t * arms.size,
        "temperature too": lambda z, t, arms, rewards: wb.categorical_grad(
            arms, rewards, logits=z / t
        ),
        "sign": lambda z, t, arms, rewards: -score(z / t, arms, rewards) / t,
        "softmax needs it": lambda z, t, arms, rewards: score(z, arms, rewards) / t,
        "denominator": lambda z, t, arms, rewards: np.bincount(arms, rewards) / arms.size / t,
        "You multiplied": lambda z, t, arms, rewards: score(z / t, arms, rewards) * t,
        "ignored the temperature": lambda z, t, arms, rewards: score(z, arms, rewards),
        "by its reward": lambda z, t, arms, rewards: score(z / t, arms, np.ones(arms.size)) / t,
        "no baseline": lambda z, t, arms, rewards: score(z / t, arms, rewards - rewards.mean()) / t,
        "was not pulled": lambda z, t, arms, rewards: (
            np.bincount(arms, rewards * (1 - special.softmax(z / t)[arms])) / arms.size / t
        ),
        "differentiate by z[j]": lambda z, t, arms, rewards: score(z * t, arms, rewards) / t,
        "temperature=0.4": lambda z, t, arms, rewards: (
            (np.bincount(arms, rewards) / arms.size - rewards.mean() * special.softmax(z / t)) / t
        ),
    },
}
