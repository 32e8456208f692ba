"""The gradient of categorical log-probabilities. Lesson 05 uses it for REINFORCE."""

import math

import numpy as np
from numpy.typing import ArrayLike

from workbench import backends
from workbench.backends.protocol import Array, Device, Floats, Parameter, Rule, Screen, Shape
from workbench.plumbing.eager import eager
from workbench.plumbing.formats import format_of
from workbench.samplers.arguments import real, require, shape_of
from workbench.samplers.categorical import Distributions, read_one_of
from workbench.samplers.outputs import fits, writable


def _samples_rule(given: Distributions, samples: Parameter) -> Rule:
    """Return the rule that each sample is a class which its row could have drawn."""
    impossible = -math.inf if given.rows.form == "logits" else 0.0

    def check(classes: Parameter, values: Array) -> None:
        valid = (classes >= 0) & (classes < given.classes) & (classes == np.floor(classes))
        rule = f"samples must be whole numbers from 0 to {given.classes - 1}"
        require(valid, rule, samples=classes)
        rule = "samples must be classes whose probability is not 0"
        require(values.ravel()[given.rows.entries(classes)] > impossible, rule, samples=classes)

    arrays = (samples, given.rows.values)
    draws = math.prod(shape_of(samples)[len(given.batch) :])
    return Rule(check, arrays, [Screen("samples", arrays, (given.classes, draws, impossible))])


def _check_shapes(given: Distributions, samples: Shape, incoming: Shape) -> None:
    if samples[: len(given.batch)] != given.batch:
        raise ValueError(
            f"samples must have a shape that starts with {given.batch}, as {given.rows.form} "
            f"does, but has shape {samples}"
        )
    if not fits(incoming, samples):
        raise ValueError(
            f"grad_log_prob of shape {incoming} does not broadcast to the shape of samples, "
            f"{samples}"
        )


def _buffer(add_to: Array, shape: Shape, device: Device) -> Array:
    """Return `add_to` as the device's array, or refuse it unless a gradient can be added to it."""
    buffer = writable("add_to", add_to, device)
    if buffer.dtype.kind != "f" and not format_of(buffer.dtype):
        raise TypeError(f"add_to must have a float dtype, but has dtype {buffer.dtype}")
    if buffer.shape != shape:
        raise ValueError(f"add_to must have shape {shape}, but has shape {buffer.shape}")
    return buffer


@eager
def categorical_grad(
    samples: ArrayLike,
    grad_log_prob: ArrayLike,
    *,
    probs: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    add_to: Array | None = None,
) -> Floats:
    """Return the gradient of sum(grad_log_prob * log_prob) in the parameters that were sampled.

    A draw of class k with incoming gradient g adds to entry j of its row:

        probs     g [j = k] / p[k]
        weights   g ([j = k] / w[k] - 1 / sum(w))
        logits    g ([j = k] - softmax(logits)[j])

    Sums are taken in float64. The result has the parameters' shape and float dtype. With
    `add_to` it is added to that array, which is returned. If any argument is on a GPU, so are the
    work and the result, and the last bits may differ from the CPU's.

    >>> categorical_grad([0, 0, 1], 1.0, probs=[0.5, 0.25, 0.25])
    array([4., 4., 0.])
    """
    arguments = (samples, grad_log_prob, probs, weights, logits, add_to)
    backend = backends.load(backends.needed_for(*arguments) or "numpy")
    device = backend.device
    given = read_one_of(probs, weights, logits, device)
    classes = real("samples", samples, device)
    incoming = real("grad_log_prob", grad_log_prob, device)
    _check_shapes(given, shape_of(classes), shape_of(incoming))
    shape = (*given.batch, given.classes)
    buffer = None if add_to is None else _buffer(add_to, shape, device)
    with np.errstate(all="ignore"):
        device.enforce(given.rule, _samples_rule(given, classes))

    result = backend.empty(shape, given.dtype) if buffer is None else buffer
    rows = given.rows._replace(values=device.apart_from(result, given.rows.values))
    with np.errstate(all="ignore"):
        device.gradient(rows, classes, incoming, 0.0 if buffer is None else buffer, result)
    device.hand_back(arguments, add_to)
    return result if add_to is None else add_to
