import math
from fractions import Fraction

import numpy as np
from scipy import stats

import workbench as wb


def variance_over_all_masks(w, x, rate):
    masks = (np.arange(2**x.size)[:, None] >> np.arange(x.size)) & 1
    chances = np.prod(np.where(masks, 1 - rate, rate), axis=1)
    return chances @ (masks @ (w * x) / (1 - rate) - w @ x) ** 2


def drop_in_place_channel_by_channel(rng, images, rate):
    for channel in reversed(range(images.shape[1])):
        images[:, channel] *= rng.bernoulli(1 - rate, (len(images), 1, 1)) / (1 - rate)
    return images


def channel_coins(rng, images, rate):
    return rng.uniform(size=(*images.shape[:2], 1, 1)) >= rate


def always_the_same_number_kept(rng, images, rate):
    ranks = rng.uniform(size=images.shape[:2]).argsort(axis=1)
    return images * (ranks >= rate * images.shape[1])[:, :, None, None] / (1 - rate)


def with_noise_shape(*noise_shape):
    return lambda rng, images, rate: rng.dropout(images, rate, noise_shape=noise_shape)


def by_moments(w, x, rate):
    return np.sum(w**2 * x**2 / (1 - rate) - (w * x) ** 2)


def backward_by_indexing(grad, kept, rate):
    result = np.zeros_like(grad)
    result[kept] = grad[kept] / (1 - rate)
    return result


def coin_by_coin(rng, images, rate):
    return [[plane * (rng.uniform() >= rate) / (1 - rate) for plane in image] for image in images]


OTHER_METHODS = {
    "rate-on-a-grid": [
        lambda rate, bits: np.mean(np.arange(2**bits) / 2**bits < rate),
        lambda rate, bits: 1 - np.mean(np.arange(2**bits) / 2**bits >= rate, dtype=np.float32),
        lambda rate, bits: Fraction(math.ceil(Fraction(rate) * 2**bits), 2**bits),
        lambda rate, bits: sum(2.0**-bits for k in range(2**bits) if k < rate * 2**bits) + 1e-16,
    ],
    "neuron-variance": [
        variance_over_all_masks,
        by_moments,
        lambda w, x, rate: by_moments(np.float32(w), np.float32(x), rate),
        lambda w, x, rate: (
            sum((a * b) ** 2 for a, b in zip(w, x, strict=True)) * (1 / (1 - rate) - 1)
        ),
        lambda w, x, rate: stats.bernoulli.var(1 - rate) * np.linalg.norm(w * x / (1 - rate)) ** 2,
    ],
    "dropout-backward": [
        lambda grad, kept, rate: wb.Mask(kept, rate).apply(grad),
        lambda grad, kept, rate: np.where(kept, grad.astype(np.float32) / (1 - rate), 0),
        lambda grad, kept, rate: grad * kept / (1 - rate + 1e-12),
        lambda grad, kept, rate: np.nan_to_num(grad * kept / (1 - rate)).tolist(),
        lambda grad, kept, rate: (
            grad / (1 - rate) - grad * ~kept * (1 / (1 - rate)) if rate < 1 else 0 * grad
        ),
    ],
    "channel-dropout": [
        with_noise_shape(None, None, 1, 1),
        drop_in_place_channel_by_channel,
        lambda rng, x, rate: np.float32(x) * channel_coins(rng, x, rate) / (1 - rate),
    ],
}

SLOW_METHODS = {"channel-dropout": [coin_by_coin]}

MISTAKES = {
    "rate-on-a-grid": {
        "rate asked for": lambda rate, bits: rate,
        "count u = 0": lambda rate, bits: math.floor(rate * 2**bits) / 2**bits,
        "round down": lambda rate, bits: round(rate * 2**bits) / 2**bits,
        "since it starts at 0": lambda rate, bits: math.ceil(rate * 2**bits) / (2**bits - 1),
        "a power is": lambda rate, bits: math.ceil(rate * (2 ^ bits)) / (2 ^ bits),
        "one point too many": lambda rate, bits: np.mean(np.arange(2**bits) / 2**bits <= rate),
        "share kept": lambda rate, bits: np.mean(np.arange(2**bits) / 2**bits >= rate),
        "number of grid points": lambda rate, bits: math.ceil(rate * 2**bits),
        "rate=1e-20, bits=16, your result is 0,": lambda rate, bits: (
            math.ceil(rate * 2**bits - 1e-9) / 2**bits
        ),
    },
    "neuron-variance": {
        "standard deviation": lambda w, x, r: np.linalg.norm(w * x) * (r / (1 - r)) ** 0.5,
        "left out the division": lambda w, x, r: r * (1 - r) * w**2 @ x**2,
        "by its square": lambda w, x, r: r * w**2 @ x**2,
        "its own mask": lambda w, x, r: r / (1 - r) * (w @ x) ** 2,
        "w is one too": lambda w, x, r: r / (1 - r) * w @ x**2,
        "x is one too": lambda w, x, r: r / (1 - r) * w**2 @ x,
        "both enter": lambda w, x, r: r / (1 - r) * w @ x,
        "left out the weights": lambda w, x, r: r / (1 - r) * x @ x,
        "squared means": lambda w, x, r: w**2 @ x**2 / (1 - r),
        "already a variance": lambda w, x, r: np.sum((w * x * r / (1 - r)) ** 2),
        "swapped": lambda w, x, r: (1 - r) / r * w**2 @ x**2,
        "a single number": lambda w, x, r: r / (1 - r) * (w * x) ** 2,
        "but should be 0.": lambda w, x, r: by_moments(w, x, max(r, 0.001)),
        "rate=0.7": lambda w, x, r: by_moments(w, x, 0.2),
    },
    "dropout-backward": {
        "derivative must too": lambda grad, kept, rate: grad * kept,
        "its gradient is 0": lambda grad, kept, rate: grad / (1 - rate),
        "same mask and scale": lambda grad, kept, rate: grad,
        "does not undo": lambda grad, kept, rate: grad * kept * (1 - rate),
        "inverted": lambda grad, kept, rate: np.where(kept, 0, grad / (1 - rate)),
        "not by rate": lambda grad, kept, rate: grad * kept / rate,
        "chain rule": lambda grad, kept, rate: kept / (1 - rate),
        "can be broadcast": backward_by_indexing,
        "removes the dropped places": lambda grad, kept, rate: grad[kept] / (1 - rate),
        "At rate 1": [
            lambda grad, kept, rate: grad * kept / (1 - rate),
            lambda grad, kept, rate: grad * kept / (1 - rate) if rate < 1 else 0,
        ],
        "a shared mask is smaller": lambda grad, kept, rate: (
            grad * kept / (1 - rate) if rate < 1 else np.zeros(kept.shape)
        ),
        "rate=1, your function raised": lambda g, kept, rate: 1 / (1 - rate) * g * kept,
        "rate=0.9960938": lambda grad, kept, rate: grad * kept / max(1 - rate, 0.01),
        "Differentiate": lambda grad, kept, rate: grad * kept / kept.mean(),
    },
    "channel-dropout": {
        "partly dropped": lambda rng, x, rate: rng.dropout(x, rate),
        "Every image loses the same": with_noise_shape(1, None, 1, 1),
        "Whole images": with_noise_shape(None, 1, 1, 1),
        "Nothing was dropped": lambda rng, x, rate: x,
        "unscaled": lambda rng, x, rate: x * channel_coins(rng, x, rate),
        "divided by rate": lambda rng, x, rate: x * channel_coins(rng, x, rate) / rate,
        "scaled twice": lambda rng, x, rate: (
            rng.dropout(x, rate, noise_shape=(None, None, 1, 1)) / (1 - rate)
        ),
        "lines shapes up from the right": lambda rng, x, rate: (
            x * (rng.uniform(size=x.shape[:2]) >= rate) / (1 - rate)
        ),
        "not of keeping": lambda rng, x, rate: x * channel_coins(rng, x, 1 - rate) / (1 - rate),
        "not independent": always_the_same_number_kept,
        "in a row": lambda rng, x, rate: x * channel_coins(wb.Generator(1), x, rate) / (1 - rate),
        "with the same seed": lambda rng, x, rate: (
            x * channel_coins(np.random.default_rng(), x, rate) / (1 - rate)
        ),
        "the share dropped is": lambda rng, x, rate: x * channel_coins(rng, x, 0.5) / (1 - rate),
        "should be its input": lambda rng, x, rate: (
            abs(x) * channel_coins(rng, x, rate) / (1 - rate)
        ),
    },
}
