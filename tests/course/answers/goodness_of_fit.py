import bisect
import itertools

import numpy as np
from scipy import optimize, stats


def differences(a, b, at):
    return np.array([np.mean(a <= x) - np.mean(b <= x) for x in at])


def one_value_at_a_time(a, b):
    steps = np.r_[np.full(len(a), 1 / len(a)), np.full(len(b), -1 / len(b))]
    return np.abs(np.cumsum(steps[np.argsort(np.r_[a, b], kind="stable")])).max()


def score(records, probs):
    expected = np.sum(records, axis=-1, keepdims=True) * probs
    return np.sum((records - expected) ** 2 / expected, axis=-1)


def excess(rng, observed, probs):
    return score(rng.multinomial(observed.sum(), probs, 30_000), probs) - score(observed, probs)


def by_listing(rng, observed, probs):
    n = observed.sum()
    records = np.array(
        [r for r in itertools.product(range(n + 1), repeat=len(probs)) if sum(r) == n]
    )
    high = score(records, probs) > score(observed, probs) - 1e-9
    return stats.multinomial.pmf(records[high], n, probs).sum()


def push(freedom, alpha, power):
    limit = stats.chi2.isf(alpha, freedom)
    return optimize.bisect(lambda x: stats.ncx2.cdf(limit, freedom, x) - (1 - power), 0.01, 500)


def each(p, q):
    return np.sum((q - p) ** 2 / p)


def record_by_record(rng, observed, probs):
    n, limit = observed.sum(), score(observed, probs) - 1e-9
    return np.mean(score([rng.multinomial(n, probs) for _ in range(20_000)], probs) > limit)


def on_a_grid(a, b):
    return np.abs(differences(a, b, np.linspace(min(*a, *b), max(*a, *b), 500))).max()


def by_bisecting_n(p, q, alpha, power):
    limit, freedom = stats.chi2.isf(alpha, len(p) - 1), len(p) - 1
    return bisect.bisect(
        range(10**8), power, 1, key=lambda n: stats.ncx2.sf(limit, freedom, n * each(p, q))
    )


def counts_apart(a, b):
    return max(abs(np.sum(a <= x) - np.sum(b <= x)) for x in np.r_[a, b])


def by_searching(a, b, sides=("right", "right")):
    x = np.r_[a, b]
    return np.abs(
        np.searchsorted(a, x, sides[0]) / len(a) - np.searchsorted(b, x, sides[1]) / len(b)
    ).max()


def as_if_b_were_a_law(a, b):
    levels = np.searchsorted(np.sort(b), np.sort(a), "right") / len(b)
    steps = np.arange(len(a) + 1) / len(a)
    return np.maximum(steps[1:] - levels, levels - steps[:-1]).max()


def share_as_high(records, observed, probs, score=score):
    return np.mean(score(records, probs) >= score(observed, probs) - 1e-9)


def unscaled(records, probs):
    return np.sum((records - np.sum(records, axis=-1, keepdims=True) * probs) ** 2, axis=-1)


def from_the_lower_tail(p, q, alpha, power):
    limit, sizes = stats.chi2.ppf(alpha, len(p) - 1), np.arange(1, 1000)
    return sizes[np.argmax(stats.ncx2.sf(limit, len(p) - 1, sizes * each(p, q)) >= power)]


OTHER_METHODS = {
    "two-sample-gap": [
        lambda a, b: stats.ks_2samp(a, b).statistic,
        lambda a, b: np.abs(differences(a, b, np.union1d(a, b))).max(),
        lambda a, b: max(
            abs(sum(1 / len(a) for v in a if v < x) - sum(1 / len(b) for v in b if v < x))
            for x in [*a, *b]
        ),
        lambda a, b: max(
            abs(stats.ecdf(a).cdf.evaluate(np.r_[a, b]) - stats.ecdf(b).cdf.evaluate(np.r_[a, b]))
        ),
    ],
    "smooth-the-steps": [
        lambda rng, x, law: law.cdf(x) - rng.uniform(size=x.size, dtype=np.float32) * law.pmf(x),
        lambda rng, x, law: rng.uniform(law.cdf(x - 1), law.cdf(x)),
        lambda rng, x, law: np.float32(1 - law.sf(x) - rng.uniform(size=x.size) * law.pmf(x)),
    ],
    "simulated-pvalue": [by_listing, lambda *given: np.mean(excess(*given) > -1e-9)],
    "draws-for-power": [
        lambda p, q, *rates: int(push(len(p) - 1, *rates) / each(p, q)) + 1,
        by_bisecting_n,
    ],
}

SLOW_METHODS = {
    "smooth-the-steps": [
        lambda rng, values, law: [law.cdf(x) - rng.uniform() * law.pmf(x) for x in values]
    ],
    "simulated-pvalue": [record_by_record],
}

MISTAKES = {
    "two-sample-gap": {
        "Either CDF": [
            lambda a, b: differences(a, b, np.r_[a, b]).max(),
            lambda a, b: differences(b, a, np.r_[a, b]).max(),
        ],
        "Look at both": [
            lambda a, b: np.abs(differences(a, b, a)).max(),
            lambda a, b: np.abs(differences(a, b, b)).max(),
        ],
        "one tall step": [one_value_at_a_time, as_if_b_were_a_law],
        "between counts": counts_apart,
        "both together": lambda a, b: counts_apart(a, b) / (len(a) + len(b)),
        "needs a sorted sample": by_searching,
        "below x in one sample": lambda a, b: by_searching(
            np.sort(a), np.sort(b), ("left", "right")
        ),
        "between values": lambda a, b: np.abs(np.sort(a) - np.sort(b)).max(),
        "A grid can miss": on_a_grid,
        "your result is 7,": lambda a, b: 7,
    },
    "smooth-the-steps": {
        "its own draw": lambda rng, x, law: law.cdf(x) - rng.uniform() * law.pmf(x),
        "after taking the CDF": [
            lambda rng, x, law: law.cdf(x + rng.uniform(size=x.size)),
            lambda rng, x, law: law.cdf(x - rng.uniform(size=x.size)),
        ],
        "top of the step": [
            lambda rng, x, law: law.cdf(x) + rng.uniform(size=x.size) * law.pmf(x),
            lambda rng, x, law: law.cdf(x) + rng.uniform(-0.5, 0.5, x.size) * law.pmf(x),
        ],
        "below the foot": lambda rng, x, law: law.cdf(x) * rng.uniform(size=x.size),
        "evenly": lambda rng, x, law: law.cdf(x) - rng.uniform(size=x.size) ** 2 * law.pmf(x),
        "with the same seed": lambda rng, x, law: np.random.default_rng().uniform(
            law.cdf(x - 1), law.cdf(x)
        ),
        "not independently": lambda rng, x, law: (
            law.cdf(x) - np.sort(rng.uniform(size=x.size)) * law.pmf(x)
        ),
    },
    "simulated-pvalue": {
        "curve's answer": lambda rng, seen, p: stats.chisquare(seen, seen.sum() * p).pvalue,
        "tie with yours": lambda *given: np.mean(excess(*given) > 1e-9),
        "looks upward": lambda *given: np.mean(excess(*given) < -1e-9),
        "the same total": lambda rng, seen, p: share_as_high(
            rng.multinomial(20_000, p, 20_000), seen, p
        ),
        "observed shares": lambda rng, seen, p: share_as_high(
            rng.multinomial(seen.sum(), seen / seen.sum(), 20_000), seen, p
        ),
        "its expected count": lambda rng, seen, p: share_as_high(
            rng.multinomial(seen.sum(), p, 20_000), seen, p, unscaled
        ),
        "more than 1": lambda *given: np.sum(excess(*given) > -1e-9),
        "its own score": lambda *given: np.mean(excess(*given).sum() > -1e-9),
        "Simulate 20,000": lambda *given: 0.01,
        "did not use rng": [
            lambda rng, *given: np.mean(excess(np.random.default_rng(), *given) > -1e-9),
            lambda rng, *given: np.mean(excess(np.random.default_rng(1), *given) > -1e-9),
        ],
        "even if rounding differs": lambda *given: np.mean(excess(*given) >= 0),
    },
    "draws-for-power": {
        "freedom fewer": lambda p, q, *rates: push(len(p), *rates) / each(p, q),
        "claimed probabilities": lambda p, q, *rates: push(len(p) - 1, *rates) / each(q, p),
        "Use the power": lambda p, q, alpha, power: stats.chi2.isf(alpha, len(p) - 1) / each(p, q),
        "That is λ": lambda p, q, *rates: push(len(p) - 1, *rates),
        "1 - power": lambda p, q, alpha, power: push(len(p) - 1, alpha, 1 - power) / each(p, q),
        "Do not halve": lambda p, q, alpha, power: push(len(p) - 1, alpha / 2, power) / each(p, q),
        "In λ, divide": lambda p, q, *rates: push(len(p) - 1, *rates) / np.sum((q - p) ** 2),
        "and not ppf": from_the_lower_tail,
        "enclose the answer": lambda p, q, alpha, power: push(len(p) - 1, 1 - alpha, power),
        "fewer would do": lambda *given: 2 ** by_bisecting_n(*given).bit_length(),
        "your result is 1000,": lambda *given: 1000,
        "power=0.8": lambda p, q, *rates: push(len(p) - 1, 1e-6, 0.99) / each(p, q),
    },
}
