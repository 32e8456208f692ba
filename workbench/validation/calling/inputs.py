"""Build a sampler's arguments in its own array library and dtype.

A parameter is rounded to the dtype before anything else is done with it. If we asked a float16
sampler for p = 0.3, it would see 0.30005, and a test against 0.3 would blame it for our rounding.
So the sampler and its law both get the rounded number.
"""

import importlib
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.formats import FORMATS
from workbench.validation.values.grids import FloatGrid, float_name
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import literal

LIBRARIES = ("numpy", "cupy", "torch", "jax")
#: These limit a dropout's `noise_shape`: its axes, and the product of its fixed lengths.
_MOST_AXES = 6
_MOST_FIXED_ELEMENTS = 2**20
#: For each mode of dropout, whether the values that it keeps in training are scaled up.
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
    if math.prod(n or 1 for n in shape) > _MOST_FIXED_ELEMENTS:
        raise ValueError(f"noise_shape {shape} is too large; write None where the mask varies")
    return tuple(n and int(n) for n in shape)


class Vector(NamedTuple):
    """An array argument, before it is made in the sampler's library."""

    values: Floats
    #: The array as a message writes it, such as "float32([0.5, 0.5])".
    text: str
    #: Whether to pass it as a column of a matrix, so that its elements are not next to each other.
    strided: bool = False


class Inputs:
    """Makes a sampler's arguments, and holds what the user has said about them.

    The parameters are the options of `audit`, where `library` is called `arrays`. `mode`, `inplace`
    and `noise_shape` describe a dropout, `closed` a uniform, and `seeded` and `reference` a sampler
    of tokens. The defaults describe a sampler of which nothing was said.
    """

    def __init__(
        self,
        library: str = "numpy",
        dtype: Any = "float64",
        device: Any = None,
        mode: str = "upscale_in_train",
        inplace: bool = False,
        closed: bool = False,
        noise_shape: Any = None,
        seeded: bool = False,
        reference: Callable[..., Any] | None = None,
    ) -> None:
        if mode not in _UPSCALES:
            raise ValueError(f"mode must be one of {', '.join(_UPSCALES)}, but is {mode!r}")
        if library not in LIBRARIES:
            raise ValueError(f"arrays must be one of {LIBRARIES}, but is {library!r}")
        if device is not None and library != "torch":
            raise ValueError(f"device is for arrays='torch', but arrays is {library!r}")
        self.library = library
        self._device = device
        self.closed = bool(closed)
        self.upscale = _UPSCALES[mode]
        self.inplace = bool(inplace)
        self.seeded = bool(seeded)
        self.reference = reference
        self.noise_shape = None if noise_shape is None else _read_noise_shape(noise_shape)
        self.use(_dtype_name(dtype))
        try:
            self._module = importlib.import_module("jax.numpy" if library == "jax" else library)
            made = self.make(np.ones(1))
        except Exception as error:  # Each library has its own errors for a missing device.
            raise ValueError(f"arrays={library!r} cannot be used here: {error}") from error
        if library == "jax" and made.dtype != self.grid.dtype:
            raise ValueError(f"JAX makes {self.name} only once jax_enable_x64 is set")

    def use(self, name: str) -> None:
        """Make all later inputs in the dtype of this name."""
        self.name = name
        self.format = FORMATS[name]
        self.grid = FloatGrid(self.format.dtype)

    def exact(self, x: float) -> float:
        """Return the number nearest to x that the dtype holds exactly."""
        return float(self.grid.snap(np.array([x]))[0])

    def vector(self, values: Any, *, strided: bool = False) -> Vector:
        """Round the finite values to the dtype, and describe an array argument of them."""
        exact = np.where(np.isfinite(values), self.grid.snap(np.asarray(values, float)), values)
        text = f"{self.name}({exact.tolist()})"
        return Vector(exact, f"{text} as a column of a matrix" if strided else text, strided)

    def rounding_of(self, data: NDArray[Any]) -> str | None:
        """Return the inputs' dtype if these wider results all fit in it, and else None.

        Such results were most likely made in that dtype and widened afterwards.
        """
        widened = data.dtype.kind == "f" and data.itemsize > self.grid.dtype.itemsize
        with np.errstate(all="ignore"):
            return self.name if widened and (self.grid.snap(data) == data).all() else None

    def argument(self, parameter: Any) -> Any:
        """Return what the sampler is given: a new array for a `Vector`, and else the parameter."""
        if not isinstance(parameter, Vector):
            return parameter
        if not parameter.strided:
            return self.make(parameter.values)
        return self.make(np.stack([parameter.values, parameter.values[::-1]], axis=1))[:, 0]

    def array_source(self, maker: str, argument: str) -> str:
        """Write source for an array of the library and dtype. `maker` is "ones" or "asarray"."""
        module = {"numpy": "np", "jax": "jnp"}.get(self.library, self.library)
        # NumPy and CuPy have no bfloat16 of their own, and take it from another package.
        owner = self.format.library if module in ("np", "cupy") else module
        device = f", device={str(self._device)!r}" if self._device else ""
        dtype = f"{'np' if owner == 'numpy' else owner}.{self.name}"
        return f"{module}.{maker}({argument}, dtype={dtype}{device})"

    def source(self, parameter: Any) -> str:
        """Write source for the parameter, which a witness uses in place of `argument`."""
        if not isinstance(parameter, Vector):
            return literal(parameter)
        return self.array_source("asarray", literal(parameter.values.tolist()))

    def make(self, values: Floats) -> Any:
        """Return a new array of the library and dtype, which must hold `values` exactly."""
        if self.library == "torch":
            dtype = getattr(self._module, self.name)
            return self._module.tensor(values, dtype=dtype, device=self._device)
        return self._module.asarray(values.astype(self.grid.dtype))

    def widened(self) -> "Inputs":
        """Return inputs of the same library and device, in float32 if these have only 16 bits."""
        return Inputs(self.library, self.name if self.format.bits > 16 else "float32", self._device)

    def make_integers(self, values: NDArray[np.int64]) -> Any:
        """Return a new array of these integers, in the library and on the device."""
        if self.library == "torch":
            return self._module.tensor(values, device=self._device)
        return self._module.array(values)
