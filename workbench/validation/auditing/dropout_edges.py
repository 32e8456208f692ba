"""A dropout of ones, as a coin whose words can be forced."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.cases import Draw, Edge
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.shared_masks import shape_for
from workbench.validation.auditing.subject import Subject, received


class _Ones:
    """Its draws are 0 where a value is dropped, 1 where it is kept, and else not finite."""

    def __init__(self, rate: float, inputs: Inputs) -> None:
        self._rate, self._inputs, self._to_output = rate, inputs, "{}"

    def _shape(self, size: int) -> tuple[int, ...]:
        noise_shape = self._inputs.noise_shape
        return shape_for(noise_shape, min(size, 4096)) if noise_shape else (size,)

    def _written(self, subject: Subject, size: int) -> str:
        x = self._inputs.array_source("ones", str(self._shape(size)))
        return subject.written("x := " * self._inputs.inplace + x, repr(self._rate))

    def call(self, subject: Subject, size: int) -> NDArray[Any]:
        x = self._inputs.make(np.ones(self._shape(size)))
        result = subject.call(self._written(subject, size), lambda: subject.fn(x, self._rate))
        if result is None and self._inputs.inplace:
            result, self._to_output = x, "({} or x)"
        elif isinstance(result, tuple) and result:
            result, self._to_output = result[0], "{}[0]"
        y = received(result, self._shape(size)).ravel().astype(np.float32)
        return np.where(np.isfinite(y), y != 0, y)

    def source(self, subject: Subject, size: int) -> str:
        flat = ".reshape(-1)" * bool(self._inputs.noise_shape)
        return self._to_output.format(self._written(subject, size)) + flat


def dropout_edges(inputs: Inputs) -> Iterator[Edge]:
    for rate in map(inputs.exact, (0.1, 0, 1, max(1e-10, inputs.format.least_normal), 0.5, 0.9)):
        ones, event = _Ones(rate, inputs), (0, f"rate = {rate:.6g} drops a value")
        yield Edge(f"rate {rate:.6g}", Draw(ones.call, [rate, 1 - rate], ones.source), event)
