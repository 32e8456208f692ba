"""The launch that moves an array's items along any axis, between arrays of any strides."""

import math
from typing import cast

from workbench.backends.cupy.backend import CupyBackend
from workbench.backends.cupy.operands import operand
from workbench.backends.protocol import Array, Backend


def take(backend: Backend, array: Array, order: Array | None, axis: int, out: Array) -> None:
    """Write the items that `order` numbers along `axis` to `out`. With no order, write them all."""
    card = cast(CupyBackend, backend).card
    inner = math.prod(out.shape[axis + 1 :])
    sizes = (out.dtype.itemsize, array.shape[axis], out.shape[axis], inner, out.size)
    card.launch("take_along", out.size, order, operand(card, array), operand(card, out), *sizes)
