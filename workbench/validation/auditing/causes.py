"""Telling one cause of a failure from its rivals.

That a case fails does not say why: many mistakes would fail it. So a cause is named only on one of
three sorts of evidence, and otherwise the finding says what was seen and no more.

* A *suspect* is the law that a known mistake would give. It is named if the draws fit it alone.
* A *control* is the same input with one thing changed, such as its strides. If the control's draws
  are sound where the case's are grossly wrong, that one thing is to blame.
* A *sign* is an exact pattern that chance would not make, such as equal values in every call.

An `Explain` looks for a control or a sign. It runs only after a failure, and never decides one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.cases import Case, Draw
from workbench.validation.auditing.trial import Explain, Trial

Sign = Callable[[NDArray[Any]], bool]
#: A fault that is this plain in a case would not hide in as many draws of its control.
_GROSS_PVALUE = 1e-20


def _control_is_sound(control: Draw, trial: Trial) -> bool:
    """Whether the case's failure is gross, and the control fits its law in calls of equal sizes."""
    if trial.pvalue > _GROSS_PVALUE:
        return False
    with trial.subject.aside():
        parts = [control.call(trial.subject, size) for size in trial.budget.sizes]
        return trial.fits(np.concatenate(parts), control.law)
    return False


def unlike(control: Case, cause: str, sign: Sign | None = None) -> Explain:
    """Name `cause` if the control is sound, and the failed draws show any `sign` that is given."""
    draw = control.draw
    assert draw is not None, "a control must say how it draws"

    def explain(trial: Trial, data: NDArray[Any]) -> str:
        has_sign = sign is None or sign(data)
        return cause if has_sign and _control_is_sound(draw, trial) else ""

    return explain
