"""Normal values by the method of Box and Muller (1958), which lesson 04 derives.

The normal law's CDF has no simple inverse, but a pair of independent normals, seen as a point in
the plane, has a uniform angle and a radius of sqrt(-2 log u) for a uniform u. So two words give two
normals, with no rejection, and each element's words follow from its index alone.

u is the middle of one of many equal cells, so it is never 0, and every value is finite. The angle
is split into a whole number of quarter turns and a small rest, for which short polynomials are
accurate. Those are in `elementary.py`, since a library's log and cosine differ between machines.
"""

import numpy as np

from workbench.backends.numpy.elementary import cos_sin, log, log_of_parts, split
from workbench.backends.numpy.philox import global_indices, long_words, words, words_at
from workbench.backends.numpy.uniform import open_unit_float64
from workbench.backends.protocol import Array, Parameter, Stream


def pair_float32(radius_words: Array, angle_words: Array) -> tuple[Array, Array]:
    """Two standard normals from two words, each read as the fraction (word + 1/2) / 2**32."""
    f, e = split((radius_words.astype(np.float32) + 0.5) * 2.0**-32)
    # Near u = 1, float32 rounds away the bits that small radii need. The word read as a signed
    # number is u - 1, and keeps them.
    f = np.where(e == 0, (radius_words.view(np.int32).astype(np.float32) + 0.5) * 2.0**-32, f)
    radius = np.sqrt(-2 * log_of_parts(f, e))

    nearest_quarter = (angle_words + 2**29) >> 30
    rest = ((angle_words << 2).view(np.int32) + 2).astype(np.float32) * 2.0**-32
    cos, sin = cos_sin(nearest_quarter, rest)
    return radius * cos, radius * sin


def pair_float64(radius_words: Array, angle_words: Array) -> tuple[Array, Array]:
    """Two standard normals from two 64-bit words."""
    radius = np.sqrt(-2 * log(open_unit_float64(radius_words)))

    shifted = angle_words + 2**61  # by an eighth of a turn, so that truncating finds the nearest
    cos, sin = cos_sin(shifted >> 62, open_unit_float64(shifted << 2) - 0.5)
    return radius * cos, radius * sin


def normals_at(stream: Stream, index: Array, long: bool) -> Array:
    """The standard normals that have these indices in a call."""
    pair, odd = pair_float64 if long else pair_float32, index % 2
    x, y = pair(words_at(stream, index - odd, long=long), words_at(stream, index | 1, long=long))
    return np.where(odd, y, x)


def standard_normals(stream: Stream, count: int, long: bool) -> Array:
    """Elements 2j and 2j + 1 of the whole array are pair j."""
    if stream.part is not None:
        return normals_at(stream, global_indices(stream.part), long)
    pair = pair_float64 if long else pair_float32
    drawn = (long_words if long else words)(stream, count + count % 2)
    return np.stack(pair(drawn[0::2], drawn[1::2]), axis=1).ravel()[:count]


@np.errstate(under="ignore")
def normal(stream: Stream, loc: Parameter, scale: Parameter, out: Array) -> None:
    z = standard_normals(stream, out.size, out.dtype == np.float64).reshape(out.shape)
    out[...] = np.asarray(loc, z.dtype) + np.asarray(scale, z.dtype) * z
