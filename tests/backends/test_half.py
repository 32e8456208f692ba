import numba
import numpy as np

from workbench.backends.numba.engine.arrays import for_kernel, from_half, load, to_half

from support import assert_same_bits

HALVES = np.arange(2**16, dtype=np.uint16)


@numba.njit
def each(function, values, out):
    for i in range(values.size):
        out[i] = function(values[i])
    return out


def test_every_float16_widens_exactly():
    widened = each(from_half, HALVES, np.empty(HALVES.size, np.float32))
    with np.errstate(invalid="ignore"):
        assert_same_bits(widened, HALVES.view(np.float16).astype(np.float32))


@np.errstate(all="ignore")
def test_narrowing_rounds_as_numpy_does_at_and_beside_every_tie():
    exact = HALVES.view(np.float16).astype(np.float32)
    ties = np.append((exact[:-1] + exact[1:]) / 2, np.float32([65520, -65520, 1e38, 1e-45]))
    values = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
    narrowed = each(to_half, values, np.empty(values.size, np.uint16))
    assert_same_bits(narrowed.view(np.float16), values.astype(np.float16))


def test_a_kernel_tells_float16_from_integers_of_its_width():
    first = numba.njit(lambda values: load(values, 0))
    one = np.ones(1, np.float16)
    assert first(for_kernel(one)) == 1
    assert first(for_kernel(one.view(np.uint16))) == 0x3C00
