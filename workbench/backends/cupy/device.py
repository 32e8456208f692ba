"""The GPU's side of checking arguments and handling arrays. See `protocol.Device`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench.backends.cupy import rows
from workbench.backends.cupy.card import Card
from workbench.backends.cupy.operands import is_contiguous, operand
from workbench.backends.protocol import Array, Parameter, Screen, Shape


class CupyDevice:
    def __init__(self, card: Card) -> None:
        self._card = card
        self.adopt, self.hand_back, self.address = card.adopt, card.hand_back, card.address
        self.upload, self.download = card.upload, card.download
        self.summarise = partial(rows.summarise, card)
        self.gradient = partial(rows.gradient, card)

    def _extent(self, array: Array) -> range:
        reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
        start = self.address(array) + sum(reach for reach in reaches if reach < 0)
        return range(start, start + sum(map(abs, reaches)) + array.dtype.itemsize)

    def may_share_memory(self, first: Array, second: Array) -> bool:
        a, b = self._extent(first), self._extent(second)
        return a.start < b.stop and b.start < a.stop

    def converted(self, array: Array, dtype: np.dtype[Any], *, copy: bool) -> Array:
        if not copy and array.dtype == dtype and is_contiguous(array):
            return array
        card = self._card
        result: Array = card.empty(array.shape, dtype)
        card.launch("convert", array.size, operand(card, array), operand(card, result), array.size)
        return result

    def passes(self, screens: Sequence[Screen]) -> bool:
        card = self._card
        status = card.zeros((1,), np.uint32)
        for kernel, arrays, constants in screens:
            shapes = [getattr(array, "shape", ()) for array in arrays]
            if kernel != "samples":  # there the second array is looked up, not broadcast
                shapes = [np.broadcast_shapes(*shapes)] * len(shapes)
            count, operands = math.prod(shapes[0]), map(partial(operand, card), arrays, shapes)
            card.launch(f"screen_{kernel}", count, status, count, *operands, *constants)
        return not card.download(status)[0]

    def pack(self, kept: Parameter, shape: Shape) -> Array:
        count = math.prod(shape)
        mask: Array = self._card.empty((-(-count // 8),), np.uint8)
        self._card.launch("pack_mask", mask.size, operand(self._card, kept), mask, count)
        return mask

    def unpack(self, mask: Array | None, shape: Shape) -> Array:
        mask = None if mask is None else self.adopt("the mask", mask)
        kept: Array = self._card.empty(shape, np.bool_)
        self._card.launch("unpack_mask", kept.size, mask, kept, kept.size)
        return kept
