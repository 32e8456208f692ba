"""The gradient of categorical log-probabilities."""

import math

import numpy as np
from numpy.typing import ArrayLike

from workbench import backends
from workbench.backends.protocol import Array, Device, Parameter, Screen, Shape
from workbench.samplers.arguments import device_of, real, shape_of
from workbench.samplers.distributions import Distributions, read_one_of
from workbench.samplers.outputs import apart_from, fits, hand_back, writable
from workbench.samplers.rules import Rule, enforce, fetched, require


def _entries(given: Distributions, classes: Parameter) -> Array:
    """Where each sample's parameter lies in the flattened rows."""
    over_draws = (1,) * (np.ndim(classes) - len(given.batch))
    starts = np.arange(0, given.rows.values.size, given.classes).reshape(given.batch + over_draws)
    return np.asarray(starts + np.asarray(classes).astype(np.intp))


def _samples_rule(given: Distributions, samples: Parameter, device: Device | None) -> Rule:
    impossible = -math.inf if given.rows.kind == "logits" else 0.0

    def check() -> None:
        classes, values = fetched(samples, device), fetched(given.rows.values, device)
        valid = (classes >= 0) & (classes < given.classes) & (classes == np.floor(classes))
        rule = f"samples must be whole numbers from 0 to {given.classes - 1}"
        require(valid, rule, samples=classes)
        rule = "samples must be classes whose probability is not 0"
        require(values.ravel()[_entries(given, classes)] > impossible, rule, samples=classes)

    draws = math.prod(shape_of(samples)[len(given.batch) :])
    screen = Screen("samples", (samples, given.rows.values), (given.classes, draws, impossible))
    return Rule(check, (screen,))


def _check_shapes(given: Distributions, samples: Shape, incoming: Shape) -> None:
    if samples[: len(given.batch)] != given.batch:
        raise ValueError(
            f"samples must have a shape that starts with {given.batch}, as {given.rows.kind} "
            f"does, but has shape {samples}"
        )
    if not fits(incoming, samples):
        raise ValueError(
            f"grad_log_prob of shape {incoming} does not broadcast to the shape of samples, "
            f"{samples}"
        )


def _buffer(add_to: Array, shape: Shape, device: Device | None) -> Array:
    buffer = writable("add_to", add_to, device)
    if buffer.dtype.kind != "f" and buffer.dtype.name != "bfloat16":
        raise TypeError(f"add_to must have a float dtype, but has dtype {buffer.dtype}")
    if buffer.shape != shape:
        raise ValueError(f"add_to must have shape {shape}, but has shape {buffer.shape}")
    return buffer


def _on_host(given: Distributions, classes: Parameter, incoming: Parameter) -> Array:
    rows, entries = given.rows, _entries(given, classes)
    pulls = np.broadcast_to(incoming, entries.shape).ravel()
    picked = np.bincount(entries.ravel(), pulls, rows.values.size).reshape(rows.values.shape)
    values, maxima = rows.values.astype(np.float64), rows.maxima[:, None]
    pulled = picked.sum(axis=1, keepdims=True)
    if rows.kind == "logits":
        weights = np.exp(values - maxima)
        return np.asarray(picked - pulled * weights / weights.sum(axis=1, keepdims=True))
    if rows.kind == "probs":
        return np.where(picked == 0, 0, picked / values)
    # The plain sum of huge weights overflows, and so do both terms for tiny ones.
    unit = np.minimum(maxima, 1).astype(np.float64)
    direct = np.where(picked == 0, 0, picked / (values / unit))
    shared = pulled / (values / maxima).sum(axis=1, keepdims=True) / (maxima / unit)
    return np.asarray((direct - shared) / unit)


@np.errstate(all="ignore")
def categorical_grad(
    samples: ArrayLike,
    grad_log_prob: ArrayLike,
    *,
    probs: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    add_to: Array | None = None,
) -> Array:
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
    device = device_of(samples, grad_log_prob, probs, weights, logits, add_to)
    given = read_one_of(
        probs, weights, logits, backends.load("numpy" if device is None else "cupy")
    )
    classes, incoming = (
        real("samples", samples, device),
        real("grad_log_prob", grad_log_prob, device),
    )
    _check_shapes(given, shape_of(classes), shape_of(incoming))
    shape = (*given.batch, given.classes)
    buffer = None if add_to is None else _buffer(add_to, shape, device)
    enforce(device, given.rule, _samples_rule(given, classes, device))

    if device is None:
        gradient = _on_host(given, classes, incoming).reshape(shape)
        result = np.empty(shape, given.dtype) if buffer is None else buffer
        result[...] = gradient if buffer is None else buffer + gradient
    else:
        result = backends.load("cupy").empty(shape, given.dtype) if buffer is None else buffer
        rows = given.rows._replace(values=apart_from(result, given.rows.values, device))
        device.gradient(rows, classes, incoming, 0.0 if buffer is None else buffer, result)
        hand_back(device, samples, grad_log_prob, probs, weights, logits, add_to)
    return result if add_to is None else add_to
