"""Alpha and Gaussian dropouts, sound and with each usual mistake. All take a generator first."""

import math
from functools import partial

SELU_ALPHA, SELU_LAMBDA = 1.6732632423543772, 1.0507009873554805
SATURATION = -SELU_ALPHA * SELU_LAMBDA


def same_shape(shape):
    return shape


def plain(g, x, rate, training=True, *, upscale=True, axes=same_shape):
    """An ordinary dropout in either mode, with its backward pass."""
    if training:
        factor = (g.random(axes(x.shape)) >= rate) / (1 - rate if upscale and rate < 1 else 1)
    else:
        factor = 1 if upscale else 1 - rate
    return x * factor, lambda grad: grad * factor


def right_map(rate, saturation):
    slope = ((1 - rate) * (1 + rate * saturation**2)) ** -0.5
    return slope, -slope * saturation * rate


def alpha(
    g,
    x,
    rate,
    training=True,
    *,
    saturation=SATURATION,
    fill=None,
    affine=right_map,
    axes=same_shape,
):
    """The formula that Keras uses, with every step rounded to the dtype of x."""
    if not training:
        return x, lambda grad: grad
    number = x.dtype.type
    kept = (g.random(axes(x.shape)) >= rate).astype(x.dtype)
    slope, shift = map(number, affine(rate, saturation))
    filled = x * kept + number(saturation if fill is None else fill) * (number(1) - kept)
    return slope * filled + shift, lambda grad: grad * slope * kept


def right_deviation(rate):
    return math.sqrt(rate / (1 - rate))


def normal(g, shape):
    return g.normal(size=shape)


def gaussian(
    g, x, rate, training=True, *, deviation=right_deviation, noise=normal, mean=1, axes=same_shape
):
    """The formula that Keras uses, with every step rounded to the dtype of x."""
    number = x.dtype.type
    factor = number(1)
    if training and rate:
        factor = number(mean) + number(deviation(rate)) * noise(g, axes(x.shape)).astype(x.dtype)
    return x * factor, lambda grad: grad * factor


def _changed_map(change):
    return partial(alpha, affine=lambda rate, saturation: change(*right_map(rate, saturation)))


#: Each under words of the cause that it must be given.
FAULTY_ALPHA = {
    "no affine correction": _changed_map(lambda slope, shift: (1, 0)),
    "lacks its shift": _changed_map(lambda slope, shift: (slope, 0)),
    "shift of the wrong sign": _changed_map(lambda slope, shift: (slope, -shift)),
    "shift that is not scaled": _changed_map(lambda slope, shift: (slope, shift / slope)),
    "square root": _changed_map(lambda slope, shift: (slope**2, shift * slope)),
    "swapped": partial(alpha, affine=lambda rate, saturation: right_map(1 - rate, saturation)),
    "zero in place of the saturation": partial(alpha, fill=0),
    "about -1.673": partial(alpha, saturation=-SELU_ALPHA),
    "about -1.051": partial(alpha, saturation=-SELU_LAMBDA),
    "about 1.758": partial(alpha, saturation=-SATURATION),
    "about -1.75,": partial(alpha, saturation=-1.75),
    "an ordinary dropout": plain,
    "switched off": lambda g, x, rate: x,
    "serves a whole axis": partial(alpha, axes=lambda shape: shape[1:]),
}

FAULTY_GAUSSIAN = {
    "the variance, rate / (1 - rate)": partial(gaussian, deviation=lambda rate: rate / (1 - rate)),
    "swapped": partial(gaussian, deviation=lambda rate: right_deviation(1 - rate)),
    "the rate used as the standard deviation": partial(gaussian, deviation=lambda rate: rate),
    "the rate used as the variance": partial(gaussian, deviation=math.sqrt),
    "a mean of 0": partial(gaussian, mean=0),
    "added to x": lambda g, x, rate: x + right_deviation(rate) * normal(g, x.shape),
    "uniform noise": partial(gaussian, noise=lambda g, shape: g.uniform(-(3**0.5), 3**0.5, shape)),
    "in place of normal": partial(gaussian, noise=lambda g, shape: g.random(shape)),
    "an ordinary dropout": plain,
    "switched off": lambda g, x, rate: x,
    "serves a whole axis": partial(gaussian, axes=lambda shape: shape[1:]),
}
