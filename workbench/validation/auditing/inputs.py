"""Building inputs in the sampler's own array library and dtype."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.formats import FORMATS
from workbench.validation.values.grids import FloatGrid, float_name
from workbench.validation.values.sample import Floats

LIBRARIES = ("numpy", "cupy", "torch")
_UPSCALES = {"upscale_in_train": True, "downgrade_in_infer": False, "downscale_in_infer": False}


def _dtype_name(dtype: Any) -> str:
    name = float_name(str(dtype).removeprefix("torch.")) or float_name(dtype)
    if name is None:
        raise TypeError(f"dtype must be one of {', '.join(FORMATS)}, but is {dtype!r}")
    return name


class Vector(NamedTuple):
    """An array argument, with the text that rebuilds it."""

    values: Floats
    text: str
    strided: bool = False


class Inputs:
    """What the user has said of the sampler's inputs. `mode` and `inplace` are a dropout's."""

    def __init__(
        self, library: str, dtype: Any, device: Any, mode: str, inplace: bool, closed: bool
    ) -> None:
        if mode not in _UPSCALES:
            raise ValueError(f"mode must be one of {', '.join(_UPSCALES)}, but is {mode!r}")
        if library not in LIBRARIES:
            raise ValueError(f"arrays must be one of {LIBRARIES}, but is {library!r}")
        if device is not None and library != "torch":
            raise ValueError(f"device is for arrays='torch', but arrays is {library!r}")
        self.library, self._device, self.closed = library, device, bool(closed)
        self.upscale, self.inplace = _UPSCALES[mode], bool(inplace)
        self.use(_dtype_name(dtype))
        try:
            self._module = importlib.import_module(library)
            self.make(np.ones(1))
        except Exception as error:  # each library has its own errors for a missing device
            raise ValueError(f"arrays={library!r} cannot be used here: {error}") from error

    def use(self, name: str) -> None:
        self.name, self.format = name, FORMATS[name]
        self.grid = FloatGrid(self.format.dtype)

    def exact(self, x: float) -> float:
        """The nearest number that the dtype holds."""
        return float(self.grid.snap(np.array([x]))[0])

    def vector(self, values: Any, *, strided: bool = False) -> Vector:
        exact = np.where(np.isfinite(values), self.grid.snap(np.asarray(values, float)), values)
        text = f"{self.name}({exact.tolist()})"
        return Vector(exact, f"{text} as a column of a matrix" if strided else text, strided)

    def rounding_of(self, data: NDArray[Any]) -> str | None:
        """The stated dtype, if the values were made in it and widened afterwards."""
        widened = data.dtype.kind == "f" and data.itemsize > self.grid.dtype.itemsize
        with np.errstate(all="ignore"):
            return self.name if widened and (self.grid.snap(data) == data).all() else None

    def argument(self, parameter: Any) -> Any:
        if not isinstance(parameter, Vector):
            return parameter
        if not parameter.strided:
            return self.make(parameter.values)
        return self.make(np.stack([parameter.values, parameter.values[::-1]], axis=1))[:, 0]

    def make(self, values: Floats) -> Any:
        """A new array of `values`, which the dtype holds exactly."""
        if self.library == "torch":
            dtype = getattr(self._module, self.name)
            return self._module.tensor(values, dtype=dtype, device=self._device)
        return self._module.asarray(values.astype(self.grid.dtype))

    def tracked(self, array: Any) -> Any:
        """A tensor that autograd follows, and that may still be changed in place."""
        return array.requires_grad_().clone()

    def autograd(self, leaf: Any, y: Any) -> Callable[[Any], Any] | None:
        if not getattr(y, "requires_grad", False):
            return None
        return lambda grad: self._module.autograd.grad(y, leaf, grad.to(y.dtype))[0]
