"""One call of a dropout, with every check that needs no statistics."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing import gradients
from workbench.validation.auditing.cases import Case
from workbench.validation.auditing.endings import Skip, WrongAnswer
from workbench.validation.auditing.gradients import TRACERS, untraced
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.subject import Subject, is_unchanged, received
from workbench.validation.auditing.trial import Trial
from workbench.validation.values.sample import Floats

#: A kept value may be this many epsilons from x / (1 - rate), since the scale is rounded too.
_EPSILONS = 4
_OTHER_MASK = "a backward pass that does not use the forward pass's mask"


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


def _cause_of_scale(ratios: Floats, rate: float, scale: float, *, advise: bool) -> str:
    ratio = float(np.median(ratios))
    if not np.allclose(ratios, ratio, rtol=0.03):
        return (
            "values that are read from, or written to, the wrong place, as when strides are ignored"
        )
    for suspect, cause, mode in (
        (1.0, "no scaling at all", "downgrade_in_infer"),
        (1 / (1 - rate), "dividing by 1 - rate", "upscale_in_train"),
        (1 / rate if rate else math.inf, "dividing by rate instead of 1 - rate", ""),
        (1 - rate, "multiplying by 1 - rate instead of dividing", ""),
        (scale**2, "scaling twice", ""),
    ):
        is_wrong = not math.isclose(suspect, scale, rel_tol=0.01)
        if is_wrong and math.isclose(ratio, suspect, rel_tol=0.01):
            return f"{cause}; if that is meant, pass mode={mode!r}" if advise and mode else cause
    origin = "a rounded rate, or the share really kept"
    return f"a scale of {ratio:.9g} where {scale:.9g} is due, as from {origin}"


class DropoutCall:
    """fn(view.of(base), rate): its output `y`, on the host, and its gradient."""

    def __init__(
        self,
        subject: Subject,
        base: Floats,
        rate: float,
        view: View = WHOLE,
        *,
        tracked: bool = False,
        checkpointed: bool = False,
    ) -> None:
        inputs, self._subject, self._rate, self._x = subject.inputs, subject, rate, view.of(base)
        self._scale = 1 / (1 - rate) if inputs.upscale and rate < 1 else 1.0

        def forward(whole: Any) -> Any:
            result = subject.fn(x := view.of(whole), rate)
            return x if result is None and inputs.inplace else result

        trace = TRACERS.get(inputs.library, untraced) if tracked else untraced
        trace, leaf = gradients.checkpointed if checkpointed else trace, inputs.make(base)
        text = subject.written(f"x{view.text}", repr(rate))
        text += " under checkpoint" * checkpointed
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
        return ~(
            abs(y - expected) <= _EPSILONS * self._subject.inputs.format.epsilon * abs(expected)
        )

    def kept(self, among: Any = ...) -> NDArray[np.bool_]:
        """Which elements were kept, once their values are known to be right."""
        x, y, rate = self._x[among], self.y[among], self._rate
        kept, of_all = np.asarray(y != 0), f"of {y.size:,} outputs"
        if count := (~np.isfinite(y)).sum():
            cause = "dividing by 1 - rate, which is 0" if rate == 1 else ""
            raise WrongAnswer("not-finite", f"{count:,} {of_all} are NaN or infinite.", cause)
        if rate == 1 and kept.any():
            raise WrongAnswer("kept-at-rate-1", f"At rate 1, {kept.sum():,} {of_all} are not 0.")
        if (wrong := self._wrong(x, y, kept)).any():
            given, got = x[wrong][0], y[wrong][0]
            example = f"{given:.9g} became {got:.9g}, and not 0 or {given * self._scale:.9g}"
            cause = _cause_of_scale(y[kept] / x[kept], rate, self._scale, advise=True)
            raise WrongAnswer(
                "wrong-value", f"{wrong.sum():,} {of_all} are wrong: {example}.", cause
            )
        if rate == 0 and not kept.all():
            text = f"At rate 0, {(~kept).sum():,} of {y.size:,} values were dropped."
            cause = "a comparison that includes the wrong end of the uniform"
            raise WrongAnswer("dropped-at-rate-0", text, cause)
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
            cause = "a division by 0"
        elif ((outgoing != 0) != kept).any():
            cause = other_mask
        else:
            ratios = outgoing[kept] / incoming[kept]
            cause = _cause_of_scale(ratios, self._rate, self._scale, advise=False)
        text = f"The gradient is wrong in {wrong.sum():,} of {kept.size:,} places."
        raise WrongAnswer("wrong-gradient", text, cause)


def gradient_cases(inputs: Inputs, shape: tuple[int, ...]) -> Iterator[Case]:
    def plain(rate: float, trial: Trial) -> None:
        DropoutCall(trial.subject, mixed_values(shape), rate, tracked=True).check_gradient()

    def recomputed(trial: Trial) -> None:
        cause = "a generator or a counter of its own, which checkpointing does not put back"
        for _ in range(16):  # a small mask may come again by chance
            call = DropoutCall(trial.subject, mixed_values(shape), 0.5, checkpointed=True)
            call.check_gradient(cause)

    yield Case("the gradient", functools.partial(plain, 0.25))
    yield Case("the gradient at rate 1", functools.partial(plain, 1.0), "extreme")
    if inputs.library == "torch":
        yield Case("the gradient under activation checkpointing", recomputed)
