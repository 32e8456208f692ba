"""Normal scores: values of any laws, turned into standard normals so that they can be pooled.

A value is spread evenly over its step of the CDF. That makes it exactly uniform, however discrete
or rounded it is: the randomised probability integral transform.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.laws.structured.base import Totals
from workbench.validation.values.sample import Floats

_LEAST_TAIL = 1e-300


def normal_scores(lower_tail: Floats, upper_tail: Floats) -> Floats:
    """The two sum to 1, and the smaller is the more precise."""
    z = special.ndtri(np.maximum(np.minimum(lower_tail, upper_tail), _LEAST_TAIL))
    return np.asarray(np.where(lower_tail < upper_tail, z, -z))


def step_scores(below: Floats, at: Floats, above: Floats, noise: np.random.Generator) -> Floats:
    """From the masses below, at and above each value, in any unit."""
    share, total = noise.random(at.shape), below + at + above
    return normal_scores((below + share * at) / total, (above + (1 - share) * at) / total)


def _sums(power: int, groups: NDArray[np.intp], of: Callable[..., Floats], rows: object) -> Floats:
    each = np.broadcast_to((of(rows) ** power).sum(axis=0), groups.shape)
    return np.asarray(np.bincount(groups.ravel(), each.ravel()), np.float64)


def _titled(words: str, name: Callable[[int], str], index: int) -> str:
    return f"{words} {name(index)}"


def moments(
    of: Callable[..., Floats], groups: NDArray[np.intp], name: Callable[[int], str]
) -> Iterator[Totals]:
    """The scores' mean and mean square in each group. A row of `groups` gives each element one."""
    sizes = np.bincount(groups.ravel()).astype(np.float64)
    mean = partial(_titled, "The mean, in standard deviations from the law's, of", name)
    yield Totals("means", partial(_sums, 1, groups, of), "normal", sizes, mean)
    square = partial(_titled, "The mean squared normal score of", name)
    yield Totals("variances", partial(_sums, 2, groups, of), "squares", sizes, square)
