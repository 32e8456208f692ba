"""A call of `forward(x)` with its gradient, from the array library's own differentiation.

Each way returns the array that `forward` got, its result, and the gradient as a function or None.
"""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

Forward = Callable[[Any], Any]


class Traced(NamedTuple):
    x: Any
    result: Any
    backward: Callable[[Any], Any] | None = None


def untraced(forward: Forward, x: Any) -> Traced:
    return Traced(x, forward(x))


def _to_leaf(leaf: Any, y: Any) -> Callable[[Any], Any] | None:
    def backward(grad: Any) -> Any:
        y.backward(grad.to(y.dtype))
        return leaf.grad

    return backward if getattr(y, "requires_grad", False) else None


def by_autograd(forward: Forward, leaf: Any) -> Traced:
    x = leaf.requires_grad_().clone()  # which may be changed in place
    return Traced(x, y := forward(x), _to_leaf(leaf, y))


def checkpointed(forward: Forward, leaf: Any) -> Traced:
    """The forward pass runs again for the gradient, with only PyTorch's generators put back.

    This is what checkpoint(use_reentrant=True) applies, after seconds of loading the compiler.
    """
    if (plain := by_autograd(forward, leaf.clone())).backward is None:
        return plain._replace(result=plain.result[0]) if type(plain.result) is tuple else plain
    function = importlib.import_module("torch.utils.checkpoint").CheckpointFunction
    y = function.apply(lambda x: forward(x.clone()), True, leaf.requires_grad_())
    return Traced(leaf, y, _to_leaf(leaf, y))


def by_vjp(forward: Forward, x: Any) -> Traced:
    jax, plain = importlib.import_module("jax"), untraced(forward, x)
    if not isinstance(plain.result, jax.Array):
        return plain
    try:
        y, pull_back = jax.vjp(forward, x)
    except jax.errors.JAXTypeError:  # it leaves JAX on the way
        return plain
    return Traced(x, y, lambda grad: pull_back(grad.astype(y.dtype))[0])


TRACERS: dict[str, Callable[[Forward, Any], Traced]] = {"torch": by_autograd, "jax": by_vjp}
