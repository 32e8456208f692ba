"""`audit_model`: find a network's sources of randomness, and the faults in how it uses them.

This module is only the public function. The work is done in `models/`, from `runner.py`.
"""

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.validation.auditing.waivers import read_accepted
from workbench.validation.battery.exact import read_alpha
from workbench.validation.reports.report import Report
from workbench.validation.values.arguments import whole_number


def audit_model(
    model: Any,
    /,
    *inputs: Any,
    alpha: float = 1e-6,
    accept: Sequence[str] = (),
    steps: int | None = None,
    all_ranks: bool = True,
    model_keywords: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Report:
    """Run a `torch.nn.Module` as `model(*inputs, **keywords)`, and judge its use of randomness.

    The note `report["sources"]` lists each source with its module, its line and its measured rate.
    These rows can fail:

        eval            noise is left on in eval
        steps           a mask comes again at a later step
        layers          two layers use the same random numbers
        rate, scale     a module's drops, or its scale, do not fit its own `p`
        use             a dropout's result is thrown away
        checkpointing   the gradients change under activation checkpointing
        ranks           two ranks of `torch.distributed` use the same random numbers

    `accept` lists rows, codes or modules whose failures are only noted, as in `accept="eval"` for
    Monte Carlo dropout. `steps` is the number of forward passes that are compared; by default a
    larger model gets fewer. A keyword of the model's that has the name of one of ours goes in
    `model_keywords`.

    In a distributed job, every rank must make this call, and all get the same verdict. To audit on
    one rank alone, pass `all_ranks=False`.

    The model, its mode, its gradients, its buffers and all generators are left as they were. A
    sound model fails with probability at most `alpha`.
    """
    if importlib.util.find_spec("torch") is None:
        raise ModuleNotFoundError("audit_model needs PyTorch: run pip install torch", name="torch")
    from workbench.validation.models import runner, survey

    if steps is not None:
        steps = whole_number("steps", steps, survey.FEWEST_STEPS, 16 * survey.MOST_STEPS)
    return runner.run(
        model,
        inputs,
        {**keywords, **(model_keywords or {})},
        alpha=read_alpha(alpha),
        accepted=read_accepted(accept),
        steps=steps,
        all_ranks=all_ranks,
    )
