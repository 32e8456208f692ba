import numpy as np


def normalised(weights):
    return weights / (weights.sum() or 1)


def by_a_loop(probs, p, keep_ties=True):
    kept = np.zeros_like(probs)
    for token in sorted(range(len(probs)), key=lambda token: -probs[token]):
        if kept.sum() < p or (keep_ties and probs[token] in kept):
            kept[token] = probs[token]
    return normalised(kept)


def without_crossing(probs, p):
    order = np.argsort(-probs)
    return normalised(probs * (probs[order].cumsum() <= p)[np.argsort(order)])


def rate(p, q):
    return 1 - abs(p - q).sum() / 2


def geometric(p, q, drafts):
    a = rate(p, q)
    return drafts + 1 if a == 1 else (1 - a ** (drafts + 1)) / (1 - a)


def step(rng, p, q, drafted, residual=lambda p, q: (p - q).clip(0)):
    others = rng.categorical(weights=residual(p, q), draws=len(drafted))
    return np.where(rng.bernoulli(np.minimum(p[drafted] / q[drafted], 1)), drafted, others)


def one_at_a_time(rng, p, q, drafted):
    left = (p - q).clip(0)
    return [x if rng.uniform() * q[x] < p[x] else rng.categorical(weights=left) for x in drafted]


OTHER_METHODS = {
    "nucleus": [by_a_loop, lambda probs, p: by_a_loop(probs.astype(np.float32), p).tolist()],
    "expected-tokens": [geometric],
    "speculative-step": [step],
}

SLOW_METHODS = {"speculative-step": [one_at_a_time]}

MISTAKES = {
    "nucleus": {
        "Divide by the mass": lambda probs, p: probs * (by_a_loop(probs, p) > 0),
        "crosses p belongs": without_crossing,
        "sorted order": lambda probs, p: np.sort(by_a_loop(probs, p))[::-1],
        "ties with the last": lambda probs, p: by_a_loop(probs, p, keep_ties=False),
        "strictly likelier": lambda probs, p: probs,
    },
    "expected-tokens": {
        "one token of its own": lambda p, q, drafts: geometric(p, q, drafts) - 1,
        "thrown away": lambda p, q, drafts: 1 + drafts * rate(p, q),
        "still adds one": lambda p, q, drafts: geometric(p, q, drafts - 1),
        "with chance a": lambda p, q, drafts: drafts,
    },
    "speculative-step": {
        "and not from p": lambda *given: step(*given, lambda p, q: p),
        "Every draft is accepted": lambda rng, p, q, drafted: drafted,
        "only the tokens where": lambda *given: step(*given, lambda p, q: abs(p - q)),
        "Keeping them": lambda rng, p, q, drafted: rng.categorical(p, draws=len(drafted)),
        "Return tokens": lambda rng, p, q, drafted: p[drafted],
    },
}
