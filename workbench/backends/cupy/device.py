"""Checking arguments and handling arrays on a GPU. `protocol.Device` describes each method.

To check parameters on the host, they would first have to be copied there. Instead a *screen*, a
kernel in kernels/screen.cu, tests them where they are and sets one status word. Only if that is set
are the arrays fetched, so that the host can word the error as it does for any other backend.
"""

import math
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from workbench.backends.cupy import rows
from workbench.backends.cupy.card import Card
from workbench.backends.cupy.operands import is_contiguous, operand
from workbench.backends.host import is_lazy, is_tensor, materialised, on_gpu
from workbench.backends.numpy import device as host
from workbench.backends.protocol import Array, Form, Parameter, Rule, Screen, Shape, Summary


class CupyDevice:
    """A card's memory. Input that is on the host stays there until a kernel needs it."""

    holds = staticmethod(on_gpu)

    def __init__(self, card: Card) -> None:
        self._card = card
        self.hand_back = card.hand_back
        self.address = card.address
        self.upload = card.upload
        self.download = card.download
        self.gradient = partial(rows.gradient, card)

    def adopt(self, name: str, value: Any) -> Array:
        if not on_gpu(value):
            return host.adopt(name, value)
        if is_tensor(value) and is_lazy(value):
            return self._copy_of_lazy(name, value)
        array: Array = self._card.adopt(name, value)
        return array

    def _copy_of_lazy(self, name: str, tensor: Any) -> Array:
        """Copy a lazy tensor's values into memory of our own.

        PyTorch reuses a temporary tensor's memory as soon as we let go of it. So we copy the
        temporary at once, and make PyTorch's stream wait for that copy.
        """
        temporary = materialised(tensor)
        shared = self._card.adopt(name, temporary)
        copy = self._copy(shared, shared.dtype)
        self.hand_back([temporary])
        return copy

    def summarise(self, matrix: Array, form: Form) -> Summary:
        if not on_gpu(matrix):
            return host.summarise(matrix, form)
        return rows.summarise(self._card, matrix)

    def _extent(self, array: Array) -> range:
        """Return the addresses from an array's lowest byte to its highest."""
        reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
        start = self.address(array) + sum(reach for reach in reaches if reach < 0)
        return range(start, start + sum(map(abs, reaches)) + array.dtype.itemsize)

    def apart_from(self, out: Array, source: Parameter) -> Parameter:
        if on_gpu(source):
            written = self._extent(out)
            read = self._extent(source)
            if written.start < read.stop and read.start < written.stop:
                return self._copy(source, source.dtype if source.dtype.kind == "f" else np.float64)
        return source

    def converted(self, array: Array, dtype: np.dtype[Any]) -> Array:
        if not on_gpu(array):
            return host.converted(array, dtype)
        return array if array.dtype == dtype and is_contiguous(array) else self._copy(array, dtype)

    def _copy(self, array: Array, dtype: Any) -> Array:
        card = self._card
        result: Array = card.empty(array.shape, dtype)
        card.launch("convert", array.size, operand(card, array), operand(card, result), array.size)
        return result

    def enforce(self, *rules: Rule) -> None:
        """Run every rule's screens together, and check on the host what they do not settle."""
        screens_by_rule = [
            [screen for screen in rule.screens if any(map(on_gpu, screen.arrays))] for rule in rules
        ]
        all_passed = any(screens_by_rule) and self._passes(chain(*screens_by_rule))
        for rule, screens in zip(rules, screens_by_rule, strict=True):
            if not (all_passed and screens):
                rule.check(*map(self._fetched, rule.parameters))

    def _fetched(self, value: Parameter) -> Parameter:
        """Bring a parameter to the host, in the form that a CPU backend would have read it in."""
        if not on_gpu(value):
            return value
        array = host.converted(self.download(value), np.dtype(np.float64))
        return array if array.ndim else float(array)

    def _passes(self, screens: Iterable[Screen]) -> bool:
        card = self._card
        status = card.zeros((1,), np.uint32)
        for kernel, arrays, constants in screens:
            shapes = [getattr(array, "shape", ()) for array in arrays]
            if kernel not in ("samples", "rows"):  # These two index their arrays themselves.
                shapes = [np.broadcast_shapes(*shapes)] * len(shapes)
            count = math.prod(shapes[0])
            operands = map(partial(operand, card), arrays, shapes)
            card.launch(f"screen_{kernel}", count, status, count, *operands, *constants)
        return not card.download(status)[0]

    def take(self, array: Array, order: Array, out: Array) -> None:
        card = self._card
        row = math.prod(out.shape[1:])
        sizes = (out.dtype.itemsize, row, out.size)
        card.launch("take_rows", out.size, order, operand(card, array), out, *sizes)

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
