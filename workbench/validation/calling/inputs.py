"""Building inputs in the sampler's own array library and dtype."""

import importlib
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.formats import FORMATS
from workbench.validation.values.grids import FloatGrid, float_name
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import literal

LIBRARIES = ("numpy", "cupy", "torch", "jax")
_MOST_AXES = 6
_UPSCALES = {"upscale_in_train": True, "downgrade_in_infer": False, "downscale_in_infer": False}


def _dtype_name(dtype: Any) -> str:
    name = float_name(str(dtype).removeprefix("torch.")) or float_name(dtype)
    if name is None:
        raise TypeError(f"dtype must be one of {', '.join(FORMATS)}, but is {dtype!r}")
    return name


def _read_noise_shape(shape: Any) -> tuple[int | None, ...]:
    is_valid = (
        isinstance(shape, Sequence)
        and 0 < len(shape) <= _MOST_AXES
        and all(n is None or (isinstance(n, numbers.Integral) and int(n) > 0) for n in shape)
    )
    if not is_valid:
        raise ValueError(
            f"noise_shape must list up to {_MOST_AXES} axes: None where the mask varies, 1 where "
            f"it is shared, or a fixed length; but it is {shape!r}"
        )
    if math.prod(n or 1 for n in shape) > 2**20:
        raise ValueError(f"noise_shape {shape} is too large; write None where the mask varies")
    return tuple(n and int(n) for n in shape)


class Vector(NamedTuple):
    """An array argument, with the text that rebuilds it."""

    values: Floats
    text: str
    strided: bool = False


class Inputs:
    """What the user has said of the sampler's inputs. `mode` and `inplace` are a dropout's."""

    def __init__(
        self,
        library: str,
        dtype: Any,
        device: Any,
        mode: str,
        inplace: bool,
        closed: bool,
        noise_shape: Any = None,
        seeded: bool = False,
    ) -> None:
        if mode not in _UPSCALES:
            raise ValueError(f"mode must be one of {', '.join(_UPSCALES)}, but is {mode!r}")
        if library not in LIBRARIES:
            raise ValueError(f"arrays must be one of {LIBRARIES}, but is {library!r}")
        if device is not None and library != "torch":
            raise ValueError(f"device is for arrays='torch', but arrays is {library!r}")
        self.library, self._device, self.closed = library, device, bool(closed)
        self.upscale, self.inplace, self.seeded = _UPSCALES[mode], bool(inplace), bool(seeded)
        self.noise_shape = None if noise_shape is None else _read_noise_shape(noise_shape)
        self.use(_dtype_name(dtype))
        try:
            self._module = importlib.import_module("jax.numpy" if library == "jax" else library)
            made = self.make(np.ones(1))
        except Exception as error:  # each library has its own errors for a missing device
            raise ValueError(f"arrays={library!r} cannot be used here: {error}") from error
        if library == "jax" and made.dtype != self.grid.dtype:
            raise ValueError(f"JAX makes {self.name} only once jax_enable_x64 is set")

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

    def array_source(self, maker: str, argument: str) -> str:
        """Source for an array of the library and dtype. `maker` is "ones" or "asarray"."""
        module = {"numpy": "np", "jax": "jnp"}.get(self.library, self.library)
        owner = self.format.library if module in ("np", "cupy") else module
        device = f", device={str(self._device)!r}" if self._device else ""
        dtype = f"{'np' if owner == 'numpy' else owner}.{self.name}"
        return f"{module}.{maker}({argument}, dtype={dtype}{device})"

    def source(self, parameter: Any) -> str:
        """Source for what `argument` gives."""
        if not isinstance(parameter, Vector):
            return literal(parameter)
        return self.array_source("asarray", literal(parameter.values.tolist()))

    def make(self, values: Floats) -> Any:
        """A new array of `values`, which the dtype holds exactly."""
        if self.library == "torch":
            dtype = getattr(self._module, self.name)
            return self._module.tensor(values, dtype=dtype, device=self._device)
        return self._module.asarray(values.astype(self.grid.dtype))

    def make_integers(self, values: NDArray[np.int64]) -> Any:
        if self.library == "torch":
            return self._module.tensor(values, device=self._device)
        return self._module.array(values)
