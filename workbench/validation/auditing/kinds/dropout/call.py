"""One call of a dropout, with every check that needs no statistics.

A call of `forward(x)` with its gradient, from the array library's own differentiation.

Each way returns the array that `forward` got, its result, and the gradient as a function or None.
"""

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.cases import Case, Trial
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import (
    SamplerUnderTest,
    Skip,
    WrongAnswer,
    is_unchanged,
    received,
)
from workbench.validation.values.sample import Floats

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


def under_checkpoint(forward: Forward, leaf: Any) -> Traced:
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


#: A kept value may be this many epsilons from x / (1 - rate), since the scale is rounded too.
_EPSILONS = 4
_OTHER_MASK = "a backward pass that does not use the forward pass's mask"
_BY_ZERO = "dividing by 1 - rate, which is 0"
#: No case has this rate, and at it all the scalings below are far apart.
_OTHER_RATE = 0.75
#: A dropout may make one decision a call, so it takes several to show that it never drops.
_MOST_CONFIRMING_CALLS = 32
#: From this many values a call is slow, and we make do with fewer.
_LARGE = 2**14
_FEWEST_CONFIRMING_CALLS = 6
#: A fault that spoils this many values of one call would spoil some of the next call's too.
_MANY_WRONG = 30


class View(NamedTuple):
    text: str
    of: Callable[[Any], Any]


WHOLE = View("", lambda x: x)


@functools.cache
def _pool() -> Floats:
    """Mixed values, never 0, that every dtype holds exactly and can scale a thousandfold."""
    rng, size = np.random.default_rng(0), 2**16 + 1
    mantissas = rng.choice([-1, 1], size) * rng.integers(128, 256, size) / 128
    return np.asarray(np.ldexp(mantissas, rng.integers(-4, 4, size)))


def mixed_values(shape: tuple[int, ...], start: int = 0) -> Floats:
    return np.resize(np.roll(_pool(), -start) if start else _pool(), shape)


class _Scaling(NamedTuple):
    """A factor that kept values might be multiplied by, and the `mode` in which it is right."""

    cause: str
    factor: Callable[[float], float]
    mode: str = ""


_UNSCALED = _Scaling("no scaling at all", lambda rate: 1, "downgrade_in_infer")
_SCALED_DOWN = _Scaling("multiplying by 1 - rate instead of dividing", lambda rate: 1 - rate)
_SCALINGS = (
    _UNSCALED,
    _SCALED_DOWN,
    _Scaling("dividing by 1 - rate", lambda rate: 1 / (1 - rate), "upscale_in_train"),
    _Scaling("dividing by rate instead of 1 - rate", lambda rate: 1 / rate),
    _Scaling("scaling twice", lambda rate: 1 / (1 - rate) ** 2),
)


def _scalings_that_fit(x: Floats, y: Floats, rate: float, tolerance: float) -> set[_Scaling]:
    """The scalings that turn every x into its y, wherever that is not 0."""
    if not 0 < rate < 1:
        return set()
    ratios = y[y != 0] / x[y != 0]
    extremes = [ratios.min(), ratios.max()] if ratios.size else []
    return {
        each
        for each in _SCALINGS
        if np.allclose(extremes, each.factor(rate), rtol=tolerance, atol=0)
    }


class DropoutCall:
    """fn(view.of(base), rate): its output `y`, on the host, and its gradient."""

    def __init__(
        self,
        subject: SamplerUnderTest,
        base: Floats,
        rate: float,
        view: View = WHOLE,
        *,
        tracked: bool = False,
        checkpointed: bool = False,
    ) -> None:
        inputs, self._subject, self._rate, self._x = subject.inputs, subject, rate, view.of(base)
        self._scale = 1 / (1 - rate) if inputs.upscale and rate < 1 else 1.0
        self._base = base
        self._view = view
        self._tolerance = _EPSILONS * inputs.format.epsilon

        def forward(whole: Any) -> Any:
            result = subject.fn(x := view.of(whole), rate)
            return x if result is None and inputs.inplace else result

        trace = TRACERS.get(inputs.library, untraced) if tracked else untraced
        trace, leaf = under_checkpoint if checkpointed else trace, inputs.make(base)
        text = subject.written(f"x{view.text}", repr(rate))
        text += " under checkpoint" if checkpointed else ""
        text += f", with x a {inputs.name} array of shape {base.shape}"
        whole, result, through = subject.call(text, lambda: trace(forward, leaf))
        self._backward = through and (lambda grad: view.of(through(grad)))
        if isinstance(result, tuple) and len(result) == 2 and callable(result[1]):
            result, self._backward = result
        self.y = received(result, self._x.shape).astype(np.float64)
        if not inputs.inplace and not is_unchanged(whole, base):
            text = "It changed its input. If it is meant to work in place, pass inplace=True."
            raise WrongAnswer("changed-input", text)

    def _wrong(self, x: Floats, y: Floats, kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Where y is not x scaled and masked."""
        expected = np.where(kept, x * self._scale, 0)
        return ~(abs(y - expected) <= self._tolerance * abs(expected))

    def _cause_of_nan(self) -> str:
        """Name 0 / 0, if every output is lost at rate 1 and none at another rate."""
        if self._rate != 1 or np.isfinite(self.y).any():
            return ""
        with self._subject.aside():
            if np.isfinite(DropoutCall(self._subject, self._base, _OTHER_RATE, self._view).y).all():
                return _BY_ZERO
        return ""

    def _cause_of_misplacing(self, wrong: NDArray[np.bool_]) -> str:
        """Name the layout, if many values of a view are wrong and a contiguous copy's are right."""
        if self._view is WHOLE or wrong.sum() < _MANY_WRONG:
            return ""
        with self._subject.aside():
            copy = DropoutCall(self._subject, np.ascontiguousarray(self._x), self._rate)
            if copy.y.any() and not copy._wrong(copy._x, copy.y, copy.y != 0).any():
                return "strides or an offset that are ignored, since a contiguous copy is right"
        return ""

    def _cause_of_scale(self, among: Any) -> str:
        """Name the one scaling that fits this call, and also fresh calls at another rate.

        One rate cannot tell a formula from a constant that happens to equal it. And the same factor
        means another thing if nothing is ever dropped, so those calls go on until something is.
        """
        x = self._x[among]
        fitting = _scalings_that_fit(x, self.y[among], self._rate, self._tolerance)
        if not fitting:
            return ""
        was_dropped = set[bool]()
        with self._subject.aside():
            for _ in range(_MOST_CONFIRMING_CALLS if x.size < _LARGE else _FEWEST_CONFIRMING_CALLS):
                y = DropoutCall(self._subject, self._base, _OTHER_RATE, self._view).y[among]
                fitting &= _scalings_that_fit(x, y, _OTHER_RATE, self._tolerance)
                was_dropped.update(np.unique(y == 0).tolist())
                if len(was_dropped) == 2 or not fitting:
                    break
            if len(fitting) != 1:
                return ""
            scaling = fitting.pop()
            if was_dropped == {False, True}:
                advice = f"; if that is meant, pass mode={scaling.mode!r}" if scaling.mode else ""
                return scaling.cause + advice
            if was_dropped == {False} and scaling in (_UNSCALED, _SCALED_DOWN):
                return "a dropout that is switched off, as in evaluation mode: it drops nothing"
        return ""

    def kept(self, among: Any = ...) -> NDArray[np.bool_]:
        """Which elements were kept, once their values are known to be right."""
        x, y, rate = self._x[among], self.y[among], self._rate
        kept, of_all = np.asarray(y != 0), f"of {y.size:,} outputs"
        if count := (~np.isfinite(y)).sum():
            text = f"{count:,} {of_all} are NaN or infinite."
            raise WrongAnswer("not-finite", text, self._cause_of_nan())
        if rate == 1 and kept.any():
            raise WrongAnswer("kept-at-rate-1", f"At rate 1, {kept.sum():,} {of_all} are not 0.")
        if (wrong := self._wrong(x, y, kept)).any():
            given, got = x[wrong][0], y[wrong][0]
            example = f"{given:.9g} became {got:.9g}, and not 0 or {given * self._scale:.9g}"
            cause = self._cause_of_misplacing(wrong) or self._cause_of_scale(among)
            raise WrongAnswer(
                "wrong-value", f"{wrong.sum():,} {of_all} are wrong: {example}.", cause
            )
        if rate == 0 and not kept.all():
            text = f"At rate 0, {(~kept).sum():,} of {y.size:,} values were dropped."
            raise WrongAnswer("dropped-at-rate-0", text)
        return kept

    def backward(self, incoming: Floats) -> Floats:
        if (backward := self._backward) is None:
            text = "It gives no gradient. To have one checked, return (y, backward)."
            raise Skip("no-gradient", text)
        grad, text = self._subject.inputs.make(incoming), self._subject.last_call
        result = self._subject.call(f"backward(grad) after {text}", lambda: backward(grad))
        return received(result, incoming.shape).astype(np.float64)

    def check_gradient(self, other_mask: str = _OTHER_MASK) -> None:
        incoming = mixed_values(self.y.shape, 999)
        outgoing, kept = self.backward(incoming), self.kept()
        if not (wrong := self._wrong(incoming, outgoing, kept)).any():
            return
        if not np.isfinite(outgoing).all():
            cause = _BY_ZERO if self._rate == 1 and not np.isfinite(outgoing).any() else ""
        elif not outgoing.any():
            cause = ""
        elif ((outgoing != 0) != kept).any():
            cause = other_mask
        else:
            fitting = _scalings_that_fit(incoming, outgoing, self._rate, self._tolerance)
            cause = fitting.pop().cause if len(fitting) == 1 else ""
        text = f"The gradient is wrong in {wrong.sum():,} of {kept.size:,} places."
        raise WrongAnswer("wrong-gradient", text, cause)


def gradient_cases(inputs: Inputs, shape: tuple[int, ...]) -> Iterator[Case]:
    def plain(rate: float, trial: Trial) -> None:
        DropoutCall(trial.subject, mixed_values(shape), rate, tracked=True).check_gradient()

    def recomputed(trial: Trial) -> None:
        cause = "a generator or a counter of its own, which checkpointing does not put back"
        plain(0.5, trial)  # Checkpointing is to blame only if the gradient is right without it.
        for _ in range(16):  # a small mask may come again by chance
            call = DropoutCall(trial.subject, mixed_values(shape), 0.5, checkpointed=True)
            call.check_gradient(cause)

    yield Case("the gradient", functools.partial(plain, 0.25))
    yield Case("the gradient at rate 1", functools.partial(plain, 1.0), "extreme")
    if inputs.library == "torch":
        yield Case("the gradient under activation checkpointing", recomputed)
