import numpy as np
from scipy import special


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


def step(rng, p, q, drafted, residual=lambda p, q: (p - q).clip(0)):
    others = rng.categorical(weights=residual(p, q), draws=len(drafted))
    return np.where(rng.bernoulli(np.minimum(p[drafted] / q[drafted], 1)), drafted, others)


def one_at_a_time(rng, p, q, drafted):
    left = (p - q).clip(0)
    return [x if rng.uniform() * q[x] < p[x] else rng.categorical(weights=left) for x in drafted]


OTHER_METHODS = {
    "min-p": [on_logits, on_probs],
    "expected-tokens": [geometric],
    "speculative-step": [step],
}

SLOW_METHODS = {"speculative-step": [one_at_a_time]}

MISTAKES = {
    "min-p": {
        "Divide by the mass": lambda z, t, m: special.softmax(z / t) * (on_probs(z, t, m) > 0),
        "temperature comes first": lambda z, t, m: normalised(on_probs(z, 1, m) ** (1 / t)),
        "m times the largest": lambda z, t, m: on_probs(z, t, m, scaled=False),
        "before any exp": lambda z, t, m: on_probs(z, 1 / t, m),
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
        "among the tokens where": lambda *given: step(*given, lambda p, q: abs(p - q)),
        "Keeping them": lambda rng, p, q, drafted: rng.categorical(p, draws=len(drafted)),
        "Return tokens": lambda rng, p, q, drafted: p[drafted],
    },
}
