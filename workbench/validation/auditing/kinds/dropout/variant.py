"""`Variant`: what the cases need to know about one sort of dropout."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.cases import MistakeLaws, Trial
from workbench.validation.auditing.kinds.dropout.call import (
    WHOLE,
    DropoutCall,
    View,
    mixed_values,
)
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import Remark, SamplerUnderTest, WrongAnswer
from workbench.validation.values.sample import Floats

#: A value may be this many epsilons from its formula, since the formula's factors are rounded too.
EPSILONS = 4
#: No case has this rate, and at it the formulas of all known mistakes are far apart.
CONTROL_RATE = 0.75
SWITCHED_OFF_CAUSE = "a dropout that is switched off, as in evaluation mode: it drops nothing"
DIVISION_BY_ZERO_CAUSE = "dividing by 1 - rate, which is 0"


class Variant(ABC):
    """One sort of dropout, for the dtype and the mode of one audit."""

    #: The name of its kind.
    name: ClassVar[str]
    #: Whether its formula has a meaning at rate 1. If not, whatever it does there is a convention.
    has_rate_1: ClassVar[bool] = False
    #: Whether it has the modes that differ in when they scale.
    has_modes: ClassVar[bool] = False
    #: Whether an input of 0 always gives 0.
    keeps_zero: ClassVar[bool] = True
    #: A case takes no more draws than this.
    most_draws: ClassVar[int] = 3_000_000
    #: The number of statistical checks that `ready_to_judge` makes.
    own_checks: ClassVar[int] = 0
    #: Messages use these words for all of a call's noise, for one element's, and for a sum of it.
    noise_words: ClassVar[str]
    unit_words: ClassVar[str]
    total_words: ClassVar[str]
    #: These words say what the numbers are that `read` gives, and may follow "With".
    legend: ClassVar[str]

    def __init__(self, inputs: Inputs) -> None:
        if not (inputs.upscale or self.has_modes):
            raise ValueError(f"mode is for the kind 'dropout', but kind is {self.name!r}")
        self.inputs = inputs
        #: How far rounding may move a value, in proportion to the terms that make it.
        self.tolerance = EPSILONS * inputs.format.epsilon

    def values(self, shape: tuple[int, ...], start: int = 0) -> Floats:
        """Give an input from whose output the noise can be read. Another `start` gives another."""
        return mixed_values(shape, start)

    @abstractmethod
    def read(self, call: DropoutCall, among: Any = ...) -> NDArray[Any]:
        """Check a call's output, and give each element's noise. Raise if a value is wrong.

        `among` indexes the elements to look at, which are all of them by default.
        """

    @abstractmethod
    def read_unchecked(self, y: Floats, rate: float) -> NDArray[np.float32]:
        """Give the noise that this output shows for an input of ones, with any NaN or infinity."""

    @abstractmethod
    def read_gradient(self, outgoing: Floats) -> NDArray[Any]:
        """Give the noise that this gradient of x shows, where the gradient of y was all ones."""

    @abstractmethod
    def law(self, rate: float) -> Any:
        """Give the law of one element's noise."""

    @abstractmethod
    def total_law(self, rate: float, count: int) -> Any:
        """Give the law of the sum of so many elements' noise."""

    @abstractmethod
    def wrong_gradients(
        self, call: DropoutCall, incoming: Floats, outgoing: Floats
    ) -> NDArray[np.bool_]:
        """Mark where the gradient of x does not follow from that of y and the call's noise."""

    @abstractmethod
    def has_other_noise(self, call: DropoutCall, incoming: Floats, outgoing: Floats) -> bool:
        """Say whether a wrong gradient shows other noise than the forward pass had."""

    @abstractmethod
    def cause_of_gradient(self, call: DropoutCall, incoming: Floats, outgoing: Floats) -> str:
        """Name the cause of a wrong gradient that does not show other noise, or give ""."""

    @abstractmethod
    def is_training(self, call: DropoutCall) -> bool:
        """Say whether a large call's output is what a sound call in training would give."""

    def has_exact_law(self, rate: float) -> bool:
        """Say whether the noise that `read` gives follows `law`, with no allowance for rounding."""
        return rate < 1 or self.has_rate_1

    def mistakes(self, rate: float) -> MistakeLaws:
        """Give the laws of the noise under the usual mistakes."""
        return {}

    def ready_to_judge(
        self, trial: Trial, noise: NDArray[Any], rate: float, parts: int
    ) -> NDArray[Any]:
        """Give the noise in a form that follows `law` exactly, if the dropout is sound.

        The case makes `parts` checks in all, of which `own_checks` are made here.
        """
        return noise

    def totals(self, noise: NDArray[Any], axis: int) -> NDArray[Any]:
        """Sum the noise along an axis, to be judged by `total_law`."""
        return np.asarray(noise.sum(axis=axis))

    def is_shared_along(self, noise: NDArray[Any], axis: int) -> bool:
        """Say whether the noise never changes along this axis."""
        return bool((noise == noise.take([0], axis)).all())

    def one_for_each_group(self, noise: NDArray[Any]) -> NDArray[Any]:
        """Take the first element along each axis that the `noise_shape` says is shared."""
        noise_shape = self.inputs.noise_shape or ()
        return np.asarray(noise[tuple(0 if n == 1 else slice(None) for n in noise_shape)])

    def factor_in_inference(self, rate: float) -> float:
        """Give what every value is multiplied by when the dropout is off."""
        return 1.0 if self.inputs.upscale else 1 - rate

    def noise(
        self,
        sampler: SamplerUnderTest,
        shape: tuple[int, ...],
        rate: float,
        view: View = WHOLE,
        start: int = 0,
    ) -> NDArray[Any]:
        """Call the dropout once, on a view of an array of this shape, and give its noise."""
        return self.read(DropoutCall(sampler, self.values(shape, start), rate, view))

    def require_finite(self, call: DropoutCall, among: Any) -> None:
        """Raise if an output is NaN or infinite. Blame 0 / 0 if only rate 1 spoils all of them."""
        y = call.y[among]
        not_finite = (~np.isfinite(y)).sum()
        if not not_finite:
            return
        cause = ""
        if call.rate == 1 and not_finite == y.size:
            with call.sampler.aside():
                if np.isfinite(call.again(CONTROL_RATE).y).all():
                    cause = DIVISION_BY_ZERO_CAUSE
        text = f"{not_finite:,} of {y.size:,} outputs are NaN or infinite."
        raise WrongAnswer("not-finite", text, cause)

    def note_rate_1(self, shape: tuple[int, ...], trial: Trial) -> None:
        """Run the case of rate 1 for a formula that has no meaning there, and say what came."""
        call = DropoutCall(trial.sampler, self.values(shape), 1.0)
        if not np.isfinite(call.y).all():
            result = "NaN or infinity"
        elif np.array_equal(call.y, call.x):
            result = "its input"
        else:
            result = "finite values" if call.y.any() else "zeros"
        text = f"At rate 1, where the formula divides by 0 and libraries differ, it gives {result}."
        raise Remark("rate-1-convention", text)
