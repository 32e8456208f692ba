import math

import numpy as np
from scipy import optimize, special, stats


def normalised(weights):
    return weights / (weights.sum() or 1)


def on_logits(logits, t, m):
    below = (logits - logits.max()) / t
    return normalised(np.exp(below) * (below >= np.log(m)))


def on_probs(logits, t, m, scaled=True):
    law = special.softmax(logits / t)
    return normalised(law * (law >= m * (law.max() if scaled else 1)))


def rate(p, q):
    return 1 - abs(p - q).sum() / 2


def geometric(p, q, drafts):
    a = rate(p, q)
    return drafts + 1 if a == 1 else (1 - a ** (drafts + 1)) / (1 - a)


def unguarded(a, drafts):
    return (1 - a ** (drafts + 1)) / (1 - a)


def by_the_first_rejection(p, q, drafts, all_accepted=True):
    a = np.float32(q[q > 0] @ np.minimum(1, p[q > 0] / q[q > 0]))
    rejected = sum((run + 1) * a**run * (1 - a) for run in range(drafts))
    return rejected + all_accepted * (drafts + 1) * a**drafts


def powers(a, drafts):
    return np.sum(a ** np.arange(drafts + 1))


def accepting(chance):
    def verify(rng, p, q, drafted):
        others = rng.categorical(weights=(p - q).clip(0), draws=len(drafted))
        accepted = rng.uniform(size=len(drafted)) < chance(p[drafted], q[drafted])
        return np.where(accepted, drafted, others)

    return verify


def one_redraw_for_all(rng, p, q, drafted):
    accepted = rng.uniform(size=len(drafted)) * q[drafted] < p[drafted]
    return np.where(accepted, drafted, rng.categorical(weights=(p - q).clip(0)))


def exp_of_entropy(law):
    return np.exp(stats.entropy(law))


def bisect(z, target, measure=exp_of_entropy, softmax=special.softmax, ends=(1e-3, 1e3), steps=60):
    cold, hot = ends
    for _ in range(steps):
        middle = (cold + hot) / 2
        cold, hot = (middle, hot) if measure(softmax(z / middle)) < target else (cold, middle)
    return middle


def by_root_finding(z, target, measure=exp_of_entropy):
    return optimize.brentq(lambda t: measure(special.softmax(z / t)) - target, 1e-3, 1e3)


def on_a_grid(z, target):
    grid = np.geomspace(1e-3, 1e3, 20_000)
    entropies = stats.entropy(special.softmax(z / grid[:, None], axis=1), axis=1)
    return grid[np.argmin(abs(entropies - np.log(target)))]


def entropy_by_hand(law):
    return -np.sum(law * np.log(law))


def step(rng, p, q, drafted, residual=lambda p, q: (p - q).clip(0)):
    others = rng.categorical(weights=residual(p, q), draws=len(drafted))
    return np.where(rng.bernoulli(np.minimum(p[drafted] / q[drafted], 1)), drafted, others)


def one_at_a_time(rng, p, q, drafted):
    left = (p - q).clip(0)
    return [x if rng.uniform() * q[x] < p[x] else rng.categorical(weights=left) for x in drafted]


OTHER_METHODS = {
    "min-p": [on_logits, on_probs],
    "expected-tokens": [geometric, by_the_first_rejection],
    "speculative-step": [step, accepting(np.divide)],
    "temperature-for-perplexity": [bisect, by_root_finding, on_a_grid],
}

SLOW_METHODS = {"speculative-step": [one_at_a_time]}

MISTAKES = {
    "min-p": {
        "Divide by the mass": lambda z, t, m: special.softmax(z / t) * (on_probs(z, t, m) > 0),
        "temperature comes first": lambda z, t, m: normalised(on_probs(z, 1, m) ** (1 / t)),
        "The threshold is m times": [
            lambda z, t, m: on_probs(z, t, m, scaled=False),
            lambda z, t, m: special.softmax(np.where(special.softmax(z / t) >= m, z / t, -np.inf)),
        ],
        "do not multiply": lambda z, t, m: on_probs(z, 1 / t, m),
        "before any exp": lambda z, t, m: normalised(np.exp(z / t) * (on_probs(z, t, m) > 0)),
        "the tempered ones": lambda z, t, m: special.softmax(
            np.where(z >= z.max() + t * np.log(m), z, -np.inf)
        ),
        "multiplied by the temperature": lambda z, t, m: special.softmax(
            np.where(z >= z.max() + np.log(m) / t, z / t, -np.inf)
        ),
        "logit of 0": lambda z, t, m: special.softmax(np.where(on_probs(z, t, m) > 0, z / t, 0)),
        "use >=": lambda z, t, m: special.softmax(
            np.where(z > z.max() + t * np.log(m), z / t, -np.inf)
        ),
    },
    "expected-tokens": {
        "one token of its own": lambda p, q, drafts: geometric(p, q, drafts) - 1,
        "thrown away": lambda p, q, drafts: 1 + drafts * rate(p, q),
        "still adds one": lambda p, q, drafts: geometric(p, q, drafts - 1),
        "and the target adds one token": lambda p, q, drafts: drafts * rate(p, q),
        "without end": lambda p, q, drafts: 1 / (1 - rate(p, q)),
        "no guess is rejected": lambda *given: by_the_first_rejection(*given, all_accepted=False),
        "chance of a rejection": lambda p, q, drafts: powers(1 - rate(p, q), drafts),
        "a second draw": lambda p, q, drafts: powers(p @ q, drafts),
        "by q": lambda p, q, drafts: powers(p @ np.minimum(1, p / q), drafts),
        # However the rate is found and rounded, the same formula gets the same verdict.
        "When p equals q": [
            lambda p, q, drafts: unguarded(np.minimum(p, q).sum(), drafts),
            lambda p, q, drafts: unguarded(rate(p, q), drafts),
            lambda p, q, drafts: unguarded(math.fsum(map(min, p, q)), drafts),
            lambda p, q, drafts: unguarded(np.minimum(p, q)[::-1].sum(), drafts),
        ],
        "Both laws may give": lambda p, q, drafts: powers(q @ np.minimum(1, p / q), drafts),
        "with chance a": lambda p, q, drafts: drafts,
    },
    "speculative-step": {
        "and not from p": lambda *given: step(*given, lambda p, q: p),
        "Every draft is accepted": lambda rng, p, q, drafted: drafted,
        "among the tokens where": lambda *given: step(*given, lambda p, q: abs(p - q)),
        "Keeping them": lambda rng, p, q, drafted: rng.categorical(p, draws=len(drafted)),
        "Return tokens": lambda rng, p, q, drafted: p[drafted],
        "not where q exceeds p": lambda *given: step(*given, lambda p, q: (q - p).clip(0)),
        "second draw from q": lambda *given: step(*given, lambda p, q: q),
        "upside down": accepting(lambda p, q: q / p),
        "not with chance p": accepting(lambda p, q: p),
        "accepted sometimes": accepting(lambda p, q: p >= q),
        "should be rejected": accepting(lambda p, q: 1 - p / q),
        "a redraw of its own": one_redraw_for_all,
    },
    "temperature-for-perplexity": {
        "1 / temperature": lambda z, target: 1 / bisect(z, target),
        "entropy equal to the target": lambda z, target: bisect(z, target, stats.entropy),
        "needs natural logarithms": lambda z, target: bisect(
            z, target, lambda law: np.exp(stats.entropy(law, base=2))
        ),
        "With natural logarithms": lambda z, target: bisect(
            z, target, lambda law: 2 ** stats.entropy(law)
        ),
        "halve a bracket": lambda z, target: bisect(z, -target, lambda law: -exp_of_entropy(law)),
        "anywhere from": lambda z, target: bisect(z, target, ends=(0.01, 10)),
        "Narrow the search": lambda z, target: bisect(z, target, steps=16),
        "0 * log(0)": [
            lambda z, target: bisect(z, np.log(target), entropy_by_hand),
            lambda z, target: by_root_finding(z, np.log(target), entropy_by_hand),
        ],
        "misled it. Large logits": lambda z, target: optimize.brentq(
            lambda t: exp_of_entropy(np.exp(z / t) / np.exp(z / t).sum()) - target, 1e-3, 1e3
        ),
        "before any exp": lambda z, target: bisect(
            z, target, softmax=lambda z: np.exp(z) / np.exp(z).sum()
        ),
    },
}
