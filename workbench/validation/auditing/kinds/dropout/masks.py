"""Dropouts that keep or drop each element, with every check that needs no statistics.

Each output must be one of two values, to within rounding: a straight-line function of its input if
it was kept, and a constant if it was dropped. For the ordinary dropout at rate 0.5 these are 2 x
and 0, so [3, -1, 2] may become [6, 0, 4], which shows the mask [kept, dropped, kept]. The backward
pass must apply the same mask and the same slope to the incoming gradient.

When a value is wrong, a few more calls look for the cause, by the rules in `auditing/cases.py`.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.auditing.cases import MistakeLaws
from workbench.validation.auditing.kinds.dropout.call import WHOLE, DropoutCall
from workbench.validation.auditing.kinds.dropout.variant import (
    CONTROL_RATE,
    SWITCHED_OFF_CAUSE,
    Variant,
)
from workbench.validation.calling.sampler import WrongAnswer
from workbench.validation.values.sample import Floats

#: A dropout may make one decision a call, so it takes several calls to show that it never drops.
_CONFIRMING_CALLS = 32
#: From this many values a call is slow, and we make do with fewer calls.
_LARGE_SIZE = 2**14
_LARGE_CONFIRMING_CALLS = 6
#: A fault that spoils this many values of one call would spoil some of the next call's too.
_MANY_WRONG = 30

Mask = NDArray[np.bool_]


class Formula(NamedTuple):
    """What becomes of x at one rate: slope * x + shift if it is kept, and else `dropped`."""

    slope: float
    shift: float = 0.0
    dropped: float = 0.0

    def kept(self, x: Floats) -> Floats:
        return self.slope * x + self.shift


class Mistake(NamedTuple):
    """A formula that a dropout may follow in place of the right one."""

    cause: str
    formula: Callable[[float], Formula]
    #: The `mode` that calls for this formula, if there is one.
    mode: str = ""
    #: Whether it treats kept values as a dropout that is switched off treats them all.
    is_like_inference: bool = False


SCALINGS = (
    Mistake(
        "no scaling at all", lambda rate: Formula(1), "downgrade_in_infer", is_like_inference=True
    ),
    Mistake(
        "multiplying by 1 - rate instead of dividing",
        lambda rate: Formula(1 - rate),
        is_like_inference=True,
    ),
    Mistake("dividing by 1 - rate", lambda rate: Formula(1 / (1 - rate)), "upscale_in_train"),
    Mistake("dividing by rate instead of 1 - rate", lambda rate: Formula(1 / rate)),
    Mistake("scaling twice", lambda rate: Formula(1 / (1 - rate) ** 2)),
)


class MaskVariant(Variant):
    """A dropout whose noise is a mask: 1 for each element that is kept, and 0 for each other."""

    noise_words = "mask"
    unit_words = "decision"
    total_words = "the number kept"
    legend = "1 for kept and 0 for dropped"

    @abstractmethod
    def formula(self, rate: float) -> Formula:
        """Give the right formula at this rate."""

    @abstractmethod
    def known_mistakes(self, call: DropoutCall) -> Iterable[Mistake]:
        """Give the mistakes that might explain this call's wrong values."""

    @abstractmethod
    def looks_kept(self, formula: Formula, x: Floats, y: Floats) -> Mask:
        """Say of each output whether it is to be judged as kept, and not as dropped."""

    @abstractmethod
    def allowance(self, formula: Formula, x: Floats, expected: Floats) -> Floats:
        """Give how far each output may lie from its `expected` value."""

    def law(self, rate: float) -> Any:
        return [rate, 1 - rate]

    def total_law(self, rate: float, count: int) -> Any:
        return stats.binom(count, 1 - rate)

    def mistakes(self, rate: float) -> MistakeLaws:
        return {"rate taken for the chance of keeping": [1 - rate, rate]}

    def _wrong_places(self, formula: Formula, x: Floats, y: Floats) -> Mask:
        """Mark where y is neither of the formula's two values. A NaN counts as wrong."""
        expected = np.where(self.looks_kept(formula, x, y), formula.kept(x), formula.dropped)
        return ~(abs(y - expected) <= self.allowance(formula, x, expected))

    def read(self, call: DropoutCall, among: Any = ...) -> Mask:
        self.require_finite(call, among)
        x, y = call.x[among], call.y[among]
        formula = self.formula(call.rate)
        kept = self.looks_kept(formula, x, y)
        of_all = f"of {y.size:,} outputs"
        if call.rate == 1 and kept.any():
            raise WrongAnswer("kept-at-rate-1", f"At rate 1, {kept.sum():,} {of_all} are not 0.")
        wrong = self._wrong_places(formula, x, y)
        if wrong.any():
            given, got = x[wrong][0], y[wrong][0]
            due = f"{formula.dropped:.9g} or {formula.kept(given):.9g}"
            text = (
                f"{wrong.sum():,} {of_all} are wrong: {given:.9g} became {got:.9g}, and not {due}."
            )
            cause = self._cause_of_misplacing(call, wrong) or self._cause_of_formula(call, among)
            raise WrongAnswer("wrong-value", text, cause)
        if call.rate == 0 and not kept.all():
            text = f"At rate 0, {(~kept).sum():,} of {y.size:,} values were dropped."
            raise WrongAnswer("dropped-at-rate-0", text)
        return kept

    def read_unchecked(self, y: Floats, rate: float) -> NDArray[np.float32]:
        kept = self.looks_kept(self.formula(rate), np.ones_like(y), y)
        return np.where(np.isfinite(y), kept, y).astype(np.float32)

    def read_gradient(self, outgoing: Floats) -> Mask:
        return np.asarray(outgoing != 0)

    def is_training(self, call: DropoutCall) -> bool:
        return not self._wrong_places(self.formula(call.rate), call.x, call.y).any()

    def _differs(self, outgoing: Floats, expected: Floats) -> Mask:
        return ~(abs(outgoing - expected) <= self.tolerance * abs(expected))

    def wrong_gradients(self, call: DropoutCall, incoming: Floats, outgoing: Floats) -> Mask:
        slopes = self.read(call) * self.formula(call.rate).slope
        return self._differs(outgoing, incoming * slopes)

    def has_other_noise(self, call: DropoutCall, incoming: Floats, outgoing: Floats) -> bool:
        return bool(((outgoing != 0) != self.read(call)).any())

    def cause_of_gradient(self, call: DropoutCall, incoming: Floats, outgoing: Floats) -> str:
        if not 0 < call.rate < 1:
            return ""
        passed = incoming * self.read(call)
        fitting = [
            scaling.cause
            for scaling in SCALINGS
            if not self._differs(outgoing, scaling.formula(call.rate).kept(passed)).any()
        ]
        return fitting[0] if len(fitting) == 1 else ""

    def _cause_of_misplacing(self, call: DropoutCall, wrong: Mask) -> str:
        """Name the layout, if many values of a view are wrong and a contiguous copy's are right."""
        if call.view is WHOLE or wrong.sum() < _MANY_WRONG:
            return ""
        with call.sampler.aside():
            copy = DropoutCall(call.sampler, np.ascontiguousarray(call.x), call.rate)
            has_kept = self.looks_kept(self.formula(call.rate), copy.x, copy.y).any()
            if has_kept and self.is_training(copy):
                return "strides or an offset that are ignored, since a contiguous copy is right"
        return ""

    def _fitting(self, mistakes: Iterable[Mistake], call: DropoutCall, among: Any) -> list[Mistake]:
        """Keep the mistakes whose formulas give every one of the call's outputs."""
        x, y = call.x[among], call.y[among]
        return [
            each for each in mistakes if not self._wrong_places(each.formula(call.rate), x, y).any()
        ]

    def _cause_of_formula(self, call: DropoutCall, among: Any) -> str:
        """Name the one mistake that fits this call, and also fresh calls at another rate.

        One rate cannot tell a formula from a constant that happens to equal it. And the same factor
        means another thing if nothing is ever dropped, so the fresh calls go on until they have
        both kept and dropped something.
        """
        if not 0 < call.rate < 1:
            return ""
        x = call.x[among]
        has_kept = has_dropped = False
        with call.sampler.aside():
            fitting = self._fitting(self.known_mistakes(call), call, among)
            for _ in range(_CONFIRMING_CALLS if x.size < _LARGE_SIZE else _LARGE_CONFIRMING_CALLS):
                if not fitting or (has_kept and has_dropped):
                    break
                control = call.again(CONTROL_RATE)
                fitting = self._fitting(fitting, control, among)
                for mistake in fitting[:1]:
                    kept = self.looks_kept(mistake.formula(CONTROL_RATE), x, control.y[among])
                    has_kept |= bool(kept.any())
                    has_dropped |= not kept.all()
            if not fitting or not has_kept:
                return ""
            if not has_dropped:
                is_off = all(mistake.is_like_inference for mistake in fitting)
                return SWITCHED_OFF_CAUSE if is_off else ""
            if len(fitting) == 1:
                cause, _, mode, _ = fitting[0]
                return f"{cause}; if that is meant, pass mode={mode!r}" if mode else cause
        return ""


class Dropout(MaskVariant):
    """The ordinary dropout, which sets dropped values to 0 and may scale the others up."""

    name = "dropout"
    has_rate_1 = True
    has_modes = True

    def formula(self, rate: float) -> Formula:
        return Formula(1 / (1 - rate) if self.inputs.upscale and rate < 1 else 1.0)

    def known_mistakes(self, call: DropoutCall) -> Iterable[Mistake]:
        return SCALINGS

    def looks_kept(self, formula: Formula, x: Floats, y: Floats) -> Mask:
        return np.asarray(y != 0)

    def allowance(self, formula: Formula, x: Floats, expected: Floats) -> Floats:
        return self.tolerance * abs(expected)
