"""Truncated normals by rejection, from whichever of three proposals suits the interval.

A wide interval round the peak takes whole normals. Any other is measured from its edge nearer the
peak, so that neither a far nor a narrow one loses digits. It takes uniform proposals if the density
is nearly flat on it, and else exponential ones. Each accepts more than two in five.
"""

import numpy as np

from workbench.backends.constants import MAX_ATTEMPTS, WHOLE_NORMALS_FROM_WIDTH
from workbench.backends.numpy.elementary import log
from workbench.backends.numpy.normal import normals_at
from workbench.backends.numpy.philox import blocks, indices_of, join, substream
from workbench.backends.numpy.rounding import round_down, round_to_nearest, round_up
from workbench.backends.numpy.uniform import open_unit_float64
from workbench.backends.protocol import Array, Parameter, Stream


def whole_normal(stream: Stream, index: Array, long: bool, law: Array) -> tuple[Array, Array]:
    """Propose a plain normal value for each element, and say which lie inside the bounds."""
    loc, scale, low, high = law
    z = normals_at(stream, index, long).astype(np.float64)
    return loc + scale * z, ((low - loc) / scale <= z) & (z <= (high - loc) / scale)


def from_the_edge(stream: Stream, index: Array, long: bool, law: Array) -> tuple[Array, Array]:
    """Propose a step inwards from the edge nearer the peak, and say which steps are accepted.

    At t sigmas inside an edge that lies `a` sigmas past the peak, the density is proportional to
    exp(-(a + t)²/2).
    """
    loc, scale, low, high = law
    mirrored = loc - low > high - loc
    a, width = np.where(mirrored, loc - high, low - loc) / scale, (high - low) / scale
    lead = 2 / (a + np.sqrt(a * a + 4))  # the best exponential has the rate a + lead
    flat = (a < 0) | (width * (a + lead) <= 1)

    u, v = open_unit_float64(join(blocks(stream, index))).T
    t = np.where(flat, u * width, -log(u) / (a + lead))
    # How far the log of density / proposal lies below its greatest value.
    gap = np.where(flat, a + t, t - lead)
    shortfall = np.where(flat & (a >= 0), t * (a + 0.5 * t), 0.5 * gap * gap)
    inwards = np.where(flat, u * (high - low), scale * t)
    return np.where(mirrored, high - inwards, low + inwards), (t <= width) & (shortfall <= -log(v))


def clipped(x: Array, low: Array, high: Array) -> Array:
    """Move x inside the bounds. Unlike np.clip, this fixes whether +0 or -0 comes out of a tie."""
    return np.where(x < low, low, np.where(x > high, high, x))


@np.errstate(all="ignore")  # an infinite bound makes NaN in the branches that are not chosen
def truncated_normal(
    stream: Stream, loc: Parameter, scale: Parameter, low: Parameter, high: Parameter, out: Array
) -> None:
    law = np.array([np.broadcast_to(each, out.shape).ravel() for each in (loc, scale, low, high)])
    loc, scale, low, high = law
    index = indices_of(stream, out.size)
    wide = (low < loc) & (loc < high) & (high - low >= WHOLE_NORMALS_FROM_WIDTH * scale)
    x = loc.copy()  # This stands only if every attempt fails.
    # The two proposals take their words by different rules, so they must not share a substream.
    for propose, chosen, first in ((whole_normal, wide, 0), (from_the_edge, ~wide, 1)):
        waiting = np.flatnonzero(chosen)
        for number in range(first, MAX_ATTEMPTS, 2):
            if not waiting.size:
                break
            proposed, accepted = propose(
                substream(stream, number), index[waiting], out.itemsize == 8, law[:, waiting]
            )
            x[waiting[accepted]] = proposed[accepted]
            waiting = waiting[~accepted]
    inside = clipped(x, round_up(low, out.dtype), round_down(high, out.dtype))
    out[...] = round_to_nearest(inside, out.dtype).reshape(out.shape)
