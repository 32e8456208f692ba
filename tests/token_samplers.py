"""Token samplers in each convention, and with each reported mistake. All take a generator first."""

from functools import partial

import numpy as np
from scipy import special

ORDERS = {
    "transformers": ("temperature", "top_k", "top_p", "min_p"),
    "min-p early": ("temperature", "min_p", "top_k", "top_p"),
    "temperature last": ("top_k", "top_p", "min_p", "temperature"),
    "top-p on the whole row": ("temperature", "top_p", "top_k", "min_p"),
}


def first(x, count, keep_ties):
    """Which entries of each row are among its `count` largest."""
    order = np.argsort(-x, axis=1)
    count = np.broadcast_to(np.clip(count, 1, x.shape[1]), (len(x), 1))
    cut = np.take_along_axis(x, np.take_along_axis(order, count - 1, axis=1), axis=1)
    tied = x == cut
    room = count - (x > cut).sum(axis=1, keepdims=True)
    return (x > cut) | (tied & (keep_ties | (tied.cumsum(axis=1) <= room)))


def filtered(
    logits, t, k, p, min_p, *, order=ORDERS["transformers"], ties=(True, False), more=(0, 0)
):
    x = np.asarray(logits, np.float64)
    if t == 0:
        return np.where(first(x, 1, False), 0, -np.inf)
    for step in order:
        keep = True
        if step == "temperature":
            x = x / t
        elif step == "top_k" and k:
            keep = first(x, k + more[0], ties[0])
        elif step == "top_p" and p:
            running = np.sort(special.softmax(x, axis=1))[:, ::-1].cumsum(axis=1)
            keep = first(x, 1 + (running < p).sum(axis=1, keepdims=True) + more[1], ties[1])
        elif step == "min_p" and min_p:
            keep = x >= x.max(axis=1, keepdims=True) + np.log(min_p)
        x = np.where(keep, x, -np.inf)
    return x


def invert(probs, u):
    running = probs.cumsum(axis=1)
    return (running > u[:, None] * running[:, -1:]).argmax(axis=1)


def probs_of(*given, **convention):
    return special.softmax(filtered(*given, **convention), axis=1)


def sound(g, logits, *settings, **convention):
    return invert(probs_of(logits, *settings, **convention), g.random(len(logits)))


def gumbel(g, logits, *settings, noise=lambda g, shape: g.gumbel(size=shape)):
    return (filtered(logits, *settings) + noise(g, logits.shape)).argmax(axis=1)


def capped(g, logits, t, k, p, min_p):
    return sound(g, logits, t, min(k or 4096, 4096) if p else k, p, min_p)


def first_rows_cut(g, logits, t, k, p, min_p):
    kept = np.isfinite(filtered(logits[:1], t, k, p, min_p)).sum()
    return sound(g, logits, t, kept if p else k, None, min_p)


def absolute_min_p(g, logits, t, k, p, min_p):
    probs = probs_of(logits, t, k, p, None)
    return invert(
        probs * (probs >= np.minimum(min_p or 0, probs.max(1, keepdims=True))), g.random(len(probs))
    )


#: Each with words from its cause, and a case that must name it.
FAULTY = {
    "no crossing token": (partial(sound, more=(0, -1)), "the token that crosses p", "top_p=0.65"),
    "k + 1": (partial(sound, more=(1, 0)), "keeps k + 1", "top_k=3"),
    "one noise vector": (
        partial(gumbel, noise=lambda g, shape: g.gumbel(size=shape[1])),
        "noise that rows share",
        "equal rows",
    ),
    "probabilities as logits": (
        lambda g, x, *settings: sound(g, probs_of(x, *settings), 1.0, None, None, None),
        "probabilities that are passed where logits belong",
        "no filter",
    ),
    "infinite noise": (
        partial(gumbel, noise=lambda g, shape: -np.log(g.standard_exponential(shape, "f4", "inv"))),
        "a masked class wins",
        "extreme words",
    ),
    "absolute min-p": (absolute_min_p, "not scaled by the largest", "min_p=0.13"),
    "the first row's cut": (first_rows_cut, "", "top_p=0.65"),
    "a cap of 4,096": (capped, "", "a nucleus of thousands"),
}


def speculate(g, target, draft, *settings, accept_unfiltered=False, residual=True, closed=False):
    p, q, rows = probs_of(target, *settings), probs_of(draft, *settings), np.arange(len(target))
    drafted, (used_p, used_q) = invert(q, g.random(rows.size)), (p, q)
    if accept_unfiltered:
        used_p, used_q = (probs_of(x, settings[0], None, None, None) for x in (target, draft))
    u, ratio = g.random(rows.size, np.float32), used_p[rows, drafted] / used_q[rows, drafted]
    other = invert((p - q).clip(0) if residual else p, g.random(rows.size))
    return np.where(u <= ratio if closed else u < ratio, drafted, other)


FAULTY_STEPS = {
    "unfiltered acceptance": (partial(speculate, accept_unfiltered=True), "unfiltered", "top_k=3"),
    "no residual": (partial(speculate, residual=False), "not the residual", "no filter"),
    "u <= p / q": (partial(speculate, closed=True), "u = 0", "extreme words"),
}


def hashed(seeds, steps):
    """A uniform for each pair, by SplitMix64's finaliser."""
    x = seeds.astype(np.uint64) << np.uint64(32) | steps.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        x = (x ^ x >> np.uint64(shift)) * np.uint64(factor)
    return (x >> np.uint64(11)) / 2**53


def seeded(logits, t, k, p, min_p, seeds, steps, *, uniforms=hashed):
    return invert(probs_of(logits, t, k, p, min_p), uniforms(seeds, steps))


#: These take no generator. Each is the `uniforms` of `seeded`, and a case that must fail.
FAULTY_SEEDING = {
    "the first row's seed": (
        lambda s, t: np.random.default_rng([s[0], t[0]]).random(s.size),
        "a row ignores its batch",
    ),
    "the same noise at every step": (lambda s, t: hashed(s, 0 * t), "successive steps"),
    "seed + step": (lambda s, t: hashed(s + t, 0 * t), "seeds and steps with one sum"),
    "the row's place": (
        lambda s, t: hashed(s, t + 64 * np.arange(s.size)),
        "a row ignores its batch",
    ),
    "24 bits of the seed": (lambda s, t: hashed(s % 2**24, t), "seeds that differ in a high bit"),
}


def processed(logits, t, k, p, min_p):
    import transformers

    for value, processor in (
        (t, transformers.TemperatureLogitsWarper),
        (k, transformers.TopKLogitsWarper),
        (p, transformers.TopPLogitsWarper),
        (min_p, transformers.MinPLogitsWarper),
    ):
        logits = logits if value is None else processor(value)(None, logits)
    return logits


def with_transformers(_, logits, *settings):
    return processed(logits, *settings).softmax(-1).multinomial(1)
