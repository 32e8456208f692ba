"""Filters beyond the usual three, and samplers that apply them. A filter maps logits to logits."""

from functools import partial

import numpy as np
from scipy import special

from token_samplers import filtered, hashed, invert


def typical(logits, mass=0.9):
    log_probs = special.log_softmax(logits, axis=1)
    probs = np.exp(log_probs)
    distances = abs(log_probs + special.entr(probs).sum(axis=1, keepdims=True))
    order = np.argsort(distances, axis=1)
    running = np.take_along_axis(probs, order, axis=1).cumsum(axis=1)
    last = (running[:, :-1] < mass).sum(axis=1, keepdims=True)
    cut = np.take_along_axis(distances, np.take_along_axis(order, last, axis=1), axis=1)
    return np.where(distances <= cut, logits, -np.inf)


def penalised(logits, penalty=1.3, *, by_sign=True):
    is_seen = np.isin(np.arange(logits.shape[1]), [1, 4, 5, 9])
    changed = np.where((logits < 0) & by_sign, logits * penalty, logits / penalty)
    return np.where(is_seen, changed, logits)


def _at_least(logits, least):
    probs = special.softmax(logits, axis=1)
    return np.where(probs >= np.minimum(least, probs.max(axis=1, keepdims=True)), logits, -np.inf)


def epsilon_cut(logits, epsilon=3e-4):
    return _at_least(logits, epsilon)


def eta_cut(logits, eta=2e-3):
    entropy = special.entr(special.softmax(logits, axis=1)).sum(axis=1, keepdims=True)
    return _at_least(logits, np.minimum(eta, np.sqrt(eta) * np.exp(-entropy)))


def biased(logits, bias=1.5):
    tokens = np.arange(logits.shape[1])
    return logits + np.select([tokens == 2, tokens == 7], [bias, -np.inf]).astype(logits.dtype)


def top_n_sigma(logits, n=1.5):
    deviation = np.std(logits, axis=1, keepdims=True, where=np.isfinite(logits))
    return np.where(logits >= logits.max(axis=1, keepdims=True) - n * deviation, logits, -np.inf)


def reference_with(extra):
    """Apply the extra filter first, and then the usual steps. All of it is in float64."""
    return lambda logits, *settings: filtered(extra(np.asarray(logits, float)), *settings)


def probs_with(extra, logits, *settings):
    """As a kernel might: the extra filter is in float32, and ties follow other rules."""
    logits = extra(np.asarray(logits, np.float32))
    return special.softmax(filtered(logits, *settings, ties=(False, True)), axis=1)


def sampler_with(extra):
    return lambda g, logits, *rest: invert(probs_with(extra, logits, *rest), g.random(len(logits)))


def seeded_with(extra, uniforms=hashed):
    def sampler(logits, t, k, p, min_p, seeds, steps):
        return invert(probs_with(extra, logits, t, k, p, min_p), uniforms(seeds, steps))

    return sampler


def speculating_with(extra, *, residual=True):
    def step(g, target, draft, *settings):
        p, q = (probs_with(extra, logits, *settings) for logits in (target, draft))
        rows = np.arange(len(p))
        drafted = invert(q, g.random(rows.size))
        other = invert((p - q).clip(0) if residual else p, g.random(rows.size))
        return np.where(g.random(rows.size) * q[rows, drafted] < p[rows, drafted], drafted, other)

    return step


def no_filter(logits):
    return logits


#: Each filter, the same one with a slightly wrong setting, and a case that tells them apart.
FILTERS = {
    "typical-p": (typical, partial(typical, mass=0.91), "many rows"),
    "repetition penalty": (penalised, partial(penalised, penalty=1.25), "many rows"),
    "epsilon": (epsilon_cut, partial(epsilon_cut, epsilon=2.5e-4), "rows of 500 tokens"),
    "eta": (eta_cut, partial(eta_cut, eta=1.5e-3), "rows of 500 tokens"),
    "logit bias": (biased, partial(biased, bias=1.4), "a few rows"),
    "top-n-sigma": (top_n_sigma, partial(top_n_sigma, n=1.47), "many rows"),
}
