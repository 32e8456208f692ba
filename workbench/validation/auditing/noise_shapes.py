"""Reading from a dropout's masks the `noise_shape` that it really has."""

import math

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.dropout_call import DropoutCall, mixed_values
from workbench.validation.auditing.subject import Subject

NoiseShape = tuple[int | None, ...]
#: At a rate of one half, this many decisions would hide a varying axis about once in 2**64 times.
_ENOUGH_DECISIONS = 64


def shared_axes(mask: NDArray[np.bool_]) -> set[int]:
    """The axes along which the mask never changes."""
    return {axis for axis in range(mask.ndim) if (mask == mask.take([0], axis)).all()}


def noise_shape_shown(subject: Subject, shape: tuple[int, ...]) -> NoiseShape | None:
    """The noise shape of fresh masks for a plain array of this shape, or None if they show none.

    Masks that keep everything, or drop everything, are equal along every axis but show nothing.
    """
    shared = set(range(len(shape)))
    decisions = 0
    outcomes = set[bool]()
    with subject.aside():
        while decisions < _ENOUGH_DECISIONS:
            mask = DropoutCall(subject, mixed_values(shape), 0.5).kept()
            shared &= shared_axes(mask)
            decisions += math.prod(n for axis, n in enumerate(shape) if axis not in shared)
            outcomes.update(np.unique(mask).tolist())
        if outcomes == {False, True}:
            return tuple(1 if axis in shared else None for axis in range(len(shape)))
    return None


def advice_for(shown: NoiseShape | None) -> str:
    """A sentence, with a space before it, that names the option for masks of this noise shape."""
    if shown is None:
        return ""
    if 1 not in shown:
        return " Each element has a decision of its own. If that is meant, leave noise_shape out."
    return f" If that is meant, pass noise_shape={shown}."
