"""One call of a dropout: its input, its output, and the way to its gradient.

The inputs are a mixture of values, since an array of ones would hide outputs that land in the wrong
place. The backward pass is the function that the dropout returns beside y, or else the array
library's differentiation. Whether the results are right is for a `Variant` to say.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from workbench.validation.calling.sampler import (
    SamplerUnderTest,
    Skip,
    WrongAnswer,
    is_unchanged,
    received,
)
from workbench.validation.values.sample import Floats

#: A dropout with a parameter of this name is told whether each call is for training or inference.
TRAINING = "training"

_ArrayFunction = Callable[[Any], Any]


class View(NamedTuple):
    """A way to look at an array, such as a transpose, with the text that follows "x" to say so."""

    text: str
    of: _ArrayFunction


WHOLE = View("", lambda x: x)


@functools.cache
def _value_pool() -> Floats:
    # Eight significant bits fit bfloat16, and a thousand times 16 is still within float16's range.
    rng = np.random.default_rng(0)
    size = 2**16 + 1
    mantissas = rng.choice([-1, 1], size) * rng.integers(128, 256, size) / 128
    return np.asarray(np.ldexp(mantissas, rng.integers(-4, 4, size)))


def mixed_values(shape: tuple[int, ...], start: int = 0) -> Floats:
    """Give values of both signs, never 0, that every dtype holds exactly and can scale 1000-fold.

    They are read from a fixed pool, so that another `start` gives other values.
    """
    pool = np.roll(_value_pool(), -start) if start else _value_pool()
    return np.resize(pool, shape)


class _ForwardResult(NamedTuple):
    """A call of forward(x), as each of the `_run_` functions below makes it."""

    #: The array to inspect afterwards, to learn whether the dropout changed its input.
    x: Any
    result: Any
    #: Takes the gradient of the result and gives that of x, if the library can differentiate it.
    backward: _ArrayFunction | None = None


def _run_plainly(forward: _ArrayFunction, x: Any) -> _ForwardResult:
    return _ForwardResult(x, forward(x))


def _torch_backward(leaf: Any, y: Any) -> _ArrayFunction | None:
    def backward(grad: Any) -> Any:
        y.backward(grad.to(y.dtype))
        return leaf.grad

    return backward if getattr(y, "requires_grad", False) else None


def _run_with_autograd(forward: _ArrayFunction, leaf: Any) -> _ForwardResult:
    x = leaf.requires_grad_().clone()  # PyTorch lets a copy be changed in place, but not a leaf.
    y = forward(x)
    return _ForwardResult(x, y, _torch_backward(leaf, y))


def _run_under_checkpoint(forward: _ArrayFunction, leaf: Any) -> _ForwardResult:
    """Call `forward` under PyTorch's activation checkpointing.

    The forward pass then runs again for the gradient, with only PyTorch's generators put back. A
    dropout with any other source of randomness gets a new mask the second time.
    """
    plain = _run_with_autograd(forward, leaf.clone())
    if plain.backward is None:
        # Checkpointing needs autograd. Without a `backward` of any sort, the case is skipped.
        return plain._replace(result=plain.result[0]) if type(plain.result) is tuple else plain
    # checkpoint(use_reentrant=True) applies this function, but first takes seconds to load a
    # compiler.
    function = importlib.import_module("torch.utils.checkpoint").CheckpointFunction
    preserve_rng_state = True
    y = function.apply(lambda x: forward(x.clone()), preserve_rng_state, leaf.requires_grad_())
    return _ForwardResult(leaf, y, _torch_backward(leaf, y))


def _run_with_jax_vjp(forward: _ArrayFunction, x: Any) -> _ForwardResult:
    jax = importlib.import_module("jax")
    plain = _run_plainly(forward, x)
    if not isinstance(plain.result, jax.Array):
        return plain
    try:
        y, pull_back = jax.vjp(forward, x)
    except jax.errors.JAXTypeError:  # The dropout leaves JAX on the way, so JAX cannot follow it.
        return plain
    return _ForwardResult(x, y, lambda grad: pull_back(grad.astype(y.dtype))[0])


_RUN_WITH_GRADIENT: dict[str, Callable[[_ArrayFunction, Any], _ForwardResult]] = {
    "torch": _run_with_autograd,
    "jax": _run_with_jax_vjp,
}


def flag_for(sampler: SamplerUnderTest, *, training: bool) -> dict[str, bool]:
    """Give the keyword that asks for training or for inference, unless none is needed."""
    parameter = sampler.keywords.get(TRAINING)
    is_left_out = parameter is None or (training and parameter.default is True)
    return {} if is_left_out else {TRAINING: training}


def written_call(sampler: SamplerUnderTest, x: str, rate: float, flag: dict[str, bool]) -> str:
    """Write a call of the dropout, where `x` is the text for its input."""
    return sampler.written(x, repr(rate), *(f"{name}={value}" for name, value in flag.items()))


class DropoutCall:
    """Makes the call fn(view.of(base), rate), and holds its `x` and `y`, as float64 on the host.

    With `differentiated`, the array library records the call for a gradient. With `checkpointed`,
    PyTorch does so under activation checkpointing.
    """

    def __init__(
        self,
        sampler: SamplerUnderTest,
        base: Floats,
        rate: float,
        view: View = WHOLE,
        *,
        training: bool = True,
        differentiated: bool = False,
        checkpointed: bool = False,
    ) -> None:
        inputs = sampler.inputs
        self.sampler = sampler
        self.rate = rate
        self.view = view
        self.x: Floats = view.of(base)
        self._base = base
        flag = flag_for(sampler, training=training)

        def forward(whole: Any) -> Any:
            x = view.of(whole)
            result = sampler.fn(x, rate, **flag)
            return x if result is None and inputs.inplace else result

        text = written_call(sampler, f"x{view.text}", rate, flag)
        run: Callable[[_ArrayFunction, Any], _ForwardResult] = _run_plainly
        if checkpointed:
            run = _run_under_checkpoint
            text += " under checkpoint"
        elif differentiated:
            run = _RUN_WITH_GRADIENT.get(inputs.library, _run_plainly)
        text += f", with x a {inputs.name} array of shape {base.shape}"
        array = inputs.make(base)
        whole, result, library_backward = sampler.call(text, lambda: run(forward, array))

        self._backward: _ArrayFunction | None = None
        if isinstance(result, tuple) and len(result) == 2 and callable(result[1]):
            result, self._backward = result
        elif library_backward:
            # The library gives the gradient of the whole array, and we want that of the view.
            self._backward = lambda grad: view.of(library_backward(grad))
        self.y = received(result, self.x.shape).astype(np.float64)
        if not inputs.inplace and not is_unchanged(whole, base):
            text = "It changed its input. If it is meant to work in place, pass inplace=True."
            raise WrongAnswer("changed-input", text)

    def again(self, rate: float, *, training: bool = True) -> "DropoutCall":
        """Make a fresh call on the same input, as a search for a fault's cause does."""
        return DropoutCall(self.sampler, self._base, rate, self.view, training=training)

    @property
    def has_gradient(self) -> bool:
        return self._backward is not None

    def backward(self, incoming: Floats) -> Floats:
        """Give the gradient of x for this gradient of y, or raise `Skip` if there is none."""
        backward = self._backward
        if backward is None:
            remedy = "add grad to its signature" if self.sampler.program else "return (y, backward)"
            text = f"It gives no gradient. To have one checked, {remedy}."
            raise Skip("no-gradient", text)
        grad = self.sampler.inputs.make(incoming)
        text = f"backward(grad) after {self.sampler.last_call}"
        result = self.sampler.call(text, lambda: backward(grad))
        return received(result, incoming.shape).astype(np.float64)
