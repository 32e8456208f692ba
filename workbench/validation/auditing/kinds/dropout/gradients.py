"""The cases about a dropout's backward pass, which must use the noise of the forward pass."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from workbench.validation.auditing.cases import Case, Trial
from workbench.validation.auditing.kinds.dropout.call import (
    WHOLE,
    DropoutCall,
    View,
    mixed_values,
)
from workbench.validation.auditing.kinds.dropout.variant import DIVISION_BY_ZERO_CAUSE, Variant
from workbench.validation.calling.sampler import WrongAnswer
from workbench.validation.values.sample import Floats

#: A small mask may come again by chance, so checkpointing is tried this many times.
_CHECKPOINTED_CALLS = 16


def incoming_gradient(call: DropoutCall) -> Floats:
    """Give a gradient of y. It differs from x, so that no backward pass can pass by returning y."""
    return mixed_values(call.y.shape, start=999)


def require_gradient(variant: Variant, call: DropoutCall, other_noise_cause: str = "") -> None:
    """Raise unless the gradient is right. `other_noise_cause` is named if it shows other noise."""
    incoming = incoming_gradient(call)
    outgoing = call.backward(incoming)
    wrong = variant.wrong_gradients(call, incoming, outgoing)
    if not wrong.any():
        return
    if not np.isfinite(outgoing).all():
        is_all_lost = call.rate == 1 and not np.isfinite(outgoing).any()
        cause = DIVISION_BY_ZERO_CAUSE if is_all_lost else ""
    elif not outgoing.any():
        cause = ""  # A gradient of zeros shows neither a mask nor a scale.
    elif variant.has_other_noise(call, incoming, outgoing):
        unused = f"a backward pass that does not use the forward pass's {variant.noise_words}"
        cause = other_noise_cause or unused
    else:
        cause = variant.cause_of_gradient(call, incoming, outgoing)
    text = f"The gradient is wrong in {wrong.sum():,} of {wrong.size:,} places."
    raise WrongAnswer("wrong-gradient", text, cause)


def check_gradient(
    variant: Variant, shape: tuple[int, ...], rate: float, trial: Trial, view: View = WHOLE
) -> None:
    """Call the dropout once, on a view of an array of this shape, and check its gradient."""
    call = DropoutCall(trial.sampler, variant.values(shape), rate, view, differentiated=True)
    require_gradient(variant, call)


def _check_under_checkpoint(variant: Variant, shape: tuple[int, ...], trial: Trial) -> None:
    cause = "a generator or a counter of its own, which checkpointing does not put back"
    # Checkpointing is to blame only if the gradient is right without it.
    check_gradient(variant, shape, 0.5, trial)
    for _ in range(_CHECKPOINTED_CALLS):
        call = DropoutCall(trial.sampler, variant.values(shape), 0.5, checkpointed=True)
        require_gradient(variant, call, cause)


def gradient_cases(variant: Variant, shape: tuple[int, ...]) -> Iterator[Case]:
    """Make the cases that check the gradient for an x of this shape."""
    yield Case("the gradient", partial(check_gradient, variant, shape, 0.25))
    if variant.has_rate_1:
        at_rate_1 = partial(check_gradient, variant, shape, 1.0)
        yield Case("the gradient at rate 1", at_rate_1, level="extreme")
    if variant.inputs.library == "torch":
        checkpointed = partial(_check_under_checkpoint, variant, shape)
        yield Case("the gradient under activation checkpointing", checkpointed)
