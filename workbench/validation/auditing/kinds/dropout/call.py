"""One call of a dropout, with every check that needs no statistics.

Each output must be 0 or its input times the scale, to within rounding. At rate 0.5 and with the
usual scale, [3, -1, 2] may become [6, 0, 4], which shows the mask [kept, dropped, kept]. The inputs
are a mixture of values, since an array of ones would hide outputs that land in the wrong place.

The backward pass must apply the same mask and the same scale to the incoming gradient. The backward
pass is the function that the dropout returns beside y, or else the array library's differentiation.

When a value is wrong, a few more calls look for the cause, by the rules in `auditing/cases.py`.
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

#: A kept value may be this many epsilons from x / (1 - rate), since the scale is rounded too.
_EPSILONS = 4
#: No case has this rate, and at it all of `_SCALINGS` are far apart.
_CONTROL_RATE = 0.75
#: A dropout may make one decision a call, so it takes several calls to show that it never drops.
_CONFIRMING_CALLS = 32
#: From this many values a call is slow, and we make do with fewer calls.
_LARGE_SIZE = 2**14
_LARGE_CONFIRMING_CALLS = 6
#: A fault that spoils this many values of one call would spoil some of the next call's too.
_MANY_WRONG = 30
#: A small mask may come again by chance, so checkpointing is tried this many times.
_CHECKPOINTED_CALLS = 16
_OTHER_MASK_CAUSE = "a backward pass that does not use the forward pass's mask"
_DIVISION_BY_ZERO_CAUSE = "dividing by 1 - rate, which is 0"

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


class _Scaling(NamedTuple):
    """A factor that kept values might be multiplied by, and any `mode` that calls for it."""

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
    """Find the scalings that turn every x into its y, wherever that y is not 0."""
    if not 0 < rate < 1:
        return set()
    ratios = y[y != 0] / x[y != 0]
    extremes = [ratios.min(), ratios.max()] if ratios.size else []
    return {
        scaling
        for scaling in _SCALINGS
        if np.allclose(extremes, scaling.factor(rate), rtol=tolerance, atol=0)
    }


class DropoutCall:
    """Makes the call fn(view.of(base), rate), and holds its output `y`, as float64 on the host.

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
        differentiated: bool = False,
        checkpointed: bool = False,
    ) -> None:
        inputs = sampler.inputs
        self._sampler = sampler
        self._base = base
        self._rate = rate
        self._view = view
        self._x = view.of(base)
        self._scale = 1 / (1 - rate) if inputs.upscale and rate < 1 else 1.0
        self._tolerance = _EPSILONS * inputs.format.epsilon

        def forward(whole: Any) -> Any:
            x = view.of(whole)
            result = sampler.fn(x, rate)
            return x if result is None and inputs.inplace else result

        text = sampler.written(f"x{view.text}", repr(rate))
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
        self.y = received(result, self._x.shape).astype(np.float64)
        if not inputs.inplace and not is_unchanged(whole, base):
            text = "It changed its input. If it is meant to work in place, pass inplace=True."
            raise WrongAnswer("changed-input", text)

    def mask(self, among: Any = ...) -> NDArray[np.bool_]:
        """Check the output's values, and give True for each element that was kept.

        `among` indexes the elements to look at, which are all of them by default.
        """
        x, y = self._x[among], self.y[among]
        kept = np.asarray(y != 0)
        of_all = f"of {y.size:,} outputs"
        not_finite = (~np.isfinite(y)).sum()
        if not_finite:
            text = f"{not_finite:,} {of_all} are NaN or infinite."
            raise WrongAnswer("not-finite", text, self._cause_of_nan())
        if self._rate == 1 and kept.any():
            raise WrongAnswer("kept-at-rate-1", f"At rate 1, {kept.sum():,} {of_all} are not 0.")
        wrong = self._wrong_places(x, y, kept)
        if wrong.any():
            given, got = x[wrong][0], y[wrong][0]
            example = f"{given:.9g} became {got:.9g}, and not 0 or {given * self._scale:.9g}"
            text = f"{wrong.sum():,} {of_all} are wrong: {example}."
            cause = self._cause_of_misplacing(wrong) or self._cause_of_scale(among)
            raise WrongAnswer("wrong-value", text, cause)
        if self._rate == 0 and not kept.all():
            text = f"At rate 0, {(~kept).sum():,} of {y.size:,} values were dropped."
            raise WrongAnswer("dropped-at-rate-0", text)
        return kept

    def backward(self, incoming: Floats) -> Floats:
        """Give the gradient of x for this gradient of y, or raise `Skip` if there is none."""
        backward = self._backward
        if backward is None:
            text = "It gives no gradient. To have one checked, return (y, backward)."
            raise Skip("no-gradient", text)
        grad = self._sampler.inputs.make(incoming)
        text = f"backward(grad) after {self._sampler.last_call}"
        result = self._sampler.call(text, lambda: backward(grad))
        return received(result, incoming.shape).astype(np.float64)

    def check_gradient(self, other_mask_cause: str = _OTHER_MASK_CAUSE) -> None:
        """Require the backward pass to use the forward pass's mask and scale.

        `other_mask_cause` is named if the gradient has its zeros in other places than the output.
        """
        # The gradient differs from x, so that a backward pass cannot pass by returning y.
        incoming = mixed_values(self.y.shape, start=999)
        outgoing = self.backward(incoming)
        kept = self.mask()
        wrong = self._wrong_places(incoming, outgoing, kept)
        if not wrong.any():
            return
        if not np.isfinite(outgoing).all():
            is_all_lost = self._rate == 1 and not np.isfinite(outgoing).any()
            cause = _DIVISION_BY_ZERO_CAUSE if is_all_lost else ""
        elif not outgoing.any():
            cause = ""  # A gradient of zeros shows neither a mask nor a scale.
        elif ((outgoing != 0) != kept).any():
            cause = other_mask_cause
        else:
            fitting = _scalings_that_fit(incoming, outgoing, self._rate, self._tolerance)
            cause = fitting.pop().cause if len(fitting) == 1 else ""
        text = f"The gradient is wrong in {wrong.sum():,} of {kept.size:,} places."
        raise WrongAnswer("wrong-gradient", text, cause)

    def _wrong_places(self, x: Floats, y: Floats, kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Mark where y is not x, scaled and masked. A NaN counts as wrong."""
        expected = np.where(kept, x * self._scale, 0)
        return ~(abs(y - expected) <= self._tolerance * abs(expected))

    def _output_at_control_rate(self) -> Floats:
        return DropoutCall(self._sampler, self._base, _CONTROL_RATE, self._view).y

    def _cause_of_nan(self) -> str:
        """Name 0 / 0, if no output is finite at rate 1, and every output is at another rate."""
        if self._rate != 1 or np.isfinite(self.y).any():
            return ""
        with self._sampler.aside():
            if np.isfinite(self._output_at_control_rate()).all():
                return _DIVISION_BY_ZERO_CAUSE
        return ""

    def _cause_of_misplacing(self, wrong: NDArray[np.bool_]) -> str:
        """Name the layout, if many values of a view are wrong and a contiguous copy's are right."""
        if self._view is WHOLE or wrong.sum() < _MANY_WRONG:
            return ""
        with self._sampler.aside():
            copy = DropoutCall(self._sampler, np.ascontiguousarray(self._x), self._rate)
            if copy.y.any() and not copy._wrong_places(copy._x, copy.y, copy.y != 0).any():
                return "strides or an offset that are ignored, since a contiguous copy is right"
        return ""

    def _cause_of_scale(self, among: Any) -> str:
        """Name the one scaling that fits this call, and also fresh calls at another rate.

        One rate cannot tell a formula from a constant that happens to equal it. And the same factor
        means another thing if nothing is ever dropped, so the fresh calls go on until they have
        both kept and dropped something.
        """
        x = self._x[among]
        fitting = _scalings_that_fit(x, self.y[among], self._rate, self._tolerance)
        if not fitting:
            return ""
        has_kept = has_dropped = False
        with self._sampler.aside():
            for _ in range(_CONFIRMING_CALLS if x.size < _LARGE_SIZE else _LARGE_CONFIRMING_CALLS):
                y = self._output_at_control_rate()[among]
                fitting &= _scalings_that_fit(x, y, _CONTROL_RATE, self._tolerance)
                has_kept |= bool((y != 0).any())
                has_dropped |= bool((y == 0).any())
                if (has_kept and has_dropped) or not fitting:
                    break
            if len(fitting) != 1 or not has_kept:
                return ""
            scaling = fitting.pop()
            if has_dropped:
                advice = f"; if that is meant, pass mode={scaling.mode!r}" if scaling.mode else ""
                return scaling.cause + advice
            # These two are what the two modes do in evaluation.
            if scaling in (_UNSCALED, _SCALED_DOWN):
                return "a dropout that is switched off, as in evaluation mode: it drops nothing"
        return ""


def gradient_cases(inputs: Inputs, shape: tuple[int, ...]) -> Iterator[Case]:
    """Make the cases that check the gradient for an x of this shape."""

    def plain(rate: float, trial: Trial) -> None:
        DropoutCall(trial.sampler, mixed_values(shape), rate, differentiated=True).check_gradient()

    def checkpointed(trial: Trial) -> None:
        cause = "a generator or a counter of its own, which checkpointing does not put back"
        plain(0.5, trial)  # Checkpointing is to blame only if the gradient is right without it.
        for _ in range(_CHECKPOINTED_CALLS):
            call = DropoutCall(trial.sampler, mixed_values(shape), 0.5, checkpointed=True)
            call.check_gradient(cause)

    yield Case("the gradient", functools.partial(plain, 0.25))
    yield Case("the gradient at rate 1", functools.partial(plain, 1.0), level="extreme")
    if inputs.library == "torch":
        yield Case("the gradient under activation checkpointing", checkpointed)
