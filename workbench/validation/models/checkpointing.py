"""The check that activation checkpointing leaves a model's gradients as they are.

Checkpointing saves memory by forgetting a part of the forward pass, and running that part again
during the backward pass. It first puts PyTorch's global generators back, so dropout draws the same
mask again. It knows of no other generator. A layer that has its own draws a second mask, and the
gradient then belongs to another network than the output did.

We compute the gradients twice from one state: plainly, and with the whole model checkpointed. A
model may also checkpoint parts of itself, and then both gradients could be wrong alike. So we
watch the backward pass too: each draw that it makes again must have a fingerprint from the forward
pass.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import CheckpointError, checkpoint, set_checkpoint_early_stop

from workbench.validation.models.calling import ModelCall, tensors_in
from workbench.validation.models.draws import Place
from workbench.validation.models.faults import Fault, Outcome
from workbench.validation.models.replaying import differ
from workbench.validation.models.sources import Source
from workbench.validation.models.survey import Survey
from workbench.validation.models.watching import Watcher
from workbench.validation.pipelines.state import Snapshot
from workbench.validation.reports.findings import note

#: Gradients are equal if they differ by less than this fraction. Sums in 16 bits may
#: differ by the second figure when their order changes.
_TOLERANCE = 1e-4
_TOLERANCE_IN_16_BITS = 0.05


class Gradients(NamedTuple):
    """The gradients of one step, and the places that drew new noise during its backward pass."""

    values: list[Tensor]
    redrawing: list[Place]


def _loss(outputs: list[Tensor]) -> Tensor:
    """Weight the outputs at random. A plain sum has no gradient through a softmax."""
    weights = torch.Generator().manual_seed(0)
    terms = []
    for output in outputs:
        real = output.real if output.is_complex() else output.to_dense()
        weight = torch.randn(real.shape, generator=weights).to(real.device)
        terms.append((real * weight).sum().cpu())
    return torch.stack([term.double() for term in terms]).sum()


def _has_reentrant_part(loss: Tensor) -> bool:
    """Whether the model checkpoints in the older way, which `autograd.grad` cannot go through."""
    waiting = [loss.grad_fn]
    seen = set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += (following for following, _ in node.next_functions)
    return any(type(node).__name__ == "CheckpointFunctionBackward" for node in seen)


def _differentiate(loss: Tensor, leaves: list[Tensor]) -> list[Tensor]:
    """Return the gradient of each leaf, and leave its `grad` as it was."""
    if not _has_reentrant_part(loss):  # This way runs none of the hooks that wait for a `grad`.
        return list(torch.autograd.grad(loss, leaves, materialize_grads=True))
    before = [leaf.grad for leaf in leaves]
    try:
        for leaf in leaves:
            leaf.grad = None
        loss.backward()
        return [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
    finally:
        for leaf, grad in zip(leaves, before, strict=True):
            leaf.grad = grad


def _gradients(call: ModelCall, *, checkpointed: bool) -> Gradients | None:
    """Run a step forwards and backwards. None means that no output has a gradient."""
    call.start(training=True)
    arguments = call.arguments()
    leaves = [weight for weight in call.model.parameters() if weight.requires_grad]
    if not leaves:
        arguments = tree_map_only(
            Tensor, lambda x: x.detach().requires_grad_(x.is_floating_point()), arguments
        )
        leaves = [x for x in tensors_in(arguments) if x.requires_grad]

    def step() -> Any:
        # The model may write to its inputs, and checkpointing runs it twice.
        return call.run(*tree_map_only(Tensor, Tensor.clone, arguments))

    watcher = Watcher(call, {})
    # Checkpointing would stop its second pass early by an exception, which TorchScript cannot pass.
    with watcher.watching(), set_checkpoint_early_stop(False):
        result = checkpoint(step, use_reentrant=False) if checkpointed else step()
    outputs = [output for output in tensors_in(result) if output.requires_grad]
    if not (outputs and leaves):
        return None
    loss = _loss(outputs)
    forward_draws = [draw for draw in watcher.draws if draw.fingerprint]
    with watcher.watching():
        values = _differentiate(loss, leaves)
    modules = {draw.place.module for draw in forward_draws}
    known = {None, *(draw.fingerprint for draw in forward_draws)}
    redrawing = [
        d.place for d in watcher.draws if d.fingerprint not in known and d.place.module in modules
    ]
    return Gradients(values, list(dict.fromkeys(redrawing)))


def _count_changed(plain: list[Tensor], again: list[Tensor]) -> int:
    return sum(
        differ(a, b, _TOLERANCE_IN_16_BITS if a.element_size() <= 2 else _TOLERANCE)
        for a, b in zip(plain, again, strict=True)
    )


def check_checkpointing(survey: Survey, sources: list[Source]) -> Outcome:
    """Compare the gradients. Noise that the seed does not repeat gets several tries."""
    call = survey.call
    outcome = Outcome(
        "checkpointing",
        passed="The gradients are the same under activation checkpointing.",
        advice="Checkpointing restores only PyTorch's global generators, so draw from those, or "
        "take each call's seed from them. If this part is never checkpointed, pass "
        "accept='checkpointing'.",
    )
    places = {source.place.module: source.place for source in reversed(sources)}
    effect = ""
    for _ in range(survey.replays if survey.unrepeated and not call.is_in_lockstep else 1):
        before_step = Snapshot(call.model, tensors=False)
        plain = _gradients(call, checkpointed=False)
        if plain is None:
            text = "No output has a gradient, so there is nothing that checkpointing could change."
            outcome.passed = text
            return outcome
        for place in plain.redrawing:
            text = f"The model checkpoints {place}, which then draws other noise than it did."
            if place.module not in survey.unrepeated:
                text += " Look for preserve_rng_state=False."
            outcome.faults.append(Fault("gradients-change", (place.module,), text))
        before_step.restore_generators()
        try:
            again = _gradients(call, checkpointed=True)
        except CheckpointError:
            effect = "the second forward pass takes another course than the first"
        else:
            if again and (changed := _count_changed(plain.values, again.values)):
                effect = f"{changed} of {len(plain.values)} gradients change"
        if effect or outcome.faults:
            break
    if outcome.faults:
        return outcome

    # A mask that is drawn anew is a fault even if the two masks happened to be equal each time.
    masking = {source.place.module for source in sources if source.decisions}
    for name in survey.unrepeated:
        if effect or name in masking:
            text = f"Under checkpointing, {places[name]} draws new noise for the backward pass"
            text += f", and {effect}." if effect and not outcome.faults else "."
            outcome.faults.append(Fault("gradients-change", (name,), text))
    if effect and not outcome.faults:
        outcome.passed = "Checkpointing draws the same noise again."
        text = (
            f"Under checkpointing {effect}, although all noise is the same. Some module changes "
            "its state in each forward pass, as spectral normalisation does."
        )
        outcome.remarks.append(note("keeps-state-in-training", text))
    return outcome
