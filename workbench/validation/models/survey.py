"""Running a model in all the ways that the checks need, before anything is judged.

The *first look* is two steps of training from one state of PyTorch's global generator. It shows
which generators the model uses, what a step costs, and which draws that state does not decide.
The *survey* then probes the dropout layers, and runs as many steps as we can afford in each mode.

Effort is counted in elements and not in seconds, so that a busy machine cannot change a verdict.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from workbench.validation.models.calling import ModelCall
from workbench.validation.models.draws import Draw, Place, is_within
from workbench.validation.models.layers import Layer, may_be_dropout, probed
from workbench.validation.models.replaying import find_departures
from workbench.validation.models.watching import Watcher, other_generators
from workbench.validation.pipelines.generators import keeping_torch_generators

#: The steps of training may read about this many elements in all.
_WORK = 2 * 10**9
FEWEST_STEPS = 4
_USUAL_STEPS = 32
#: A small mask with no fingerprint gives little evidence in a step, so it gets more steps.
MOST_STEPS = 1024
_SMALL_MASK = 128
#: Rare noise may not show in one replay, so there are as many as there are steps, up to this.
_MOST_REPLAYS = 16


@dataclass(frozen=True)
class FirstLook:
    """What two steps of training have shown."""

    watcher: Watcher
    #: The generators of other libraries that the model has drawn from, by name.
    generators: dict[str, Any]
    steps: int


def first_look(call: ModelCall) -> FirstLook:
    generators = other_generators(call)
    call.start(training=True)
    watcher = Watcher(call, generators)
    for _ in range(2):
        with keeping_torch_generators():
            watcher.run()
    used = {draw.maker for draw in watcher.draws if draw.sighting == "generator"}
    has_small_mask = any(
        draw.fingerprint is None and 0 < draw.decisions < _SMALL_MASK for draw in watcher.draws
    )
    affordable = 2 * _WORK // max(watcher.operators.work, 1)
    steps = min(max(affordable, FEWEST_STEPS), MOST_STEPS if has_small_mask else _USUAL_STEPS)
    return FirstLook(watcher, {name: generators[name] for name in sorted(used)}, steps)


def _unrepeated_draws(draws: list[Draw]) -> list[Place]:
    """Return the places of the first look whose two steps used different random words."""
    fingerprints: dict[Place, dict[int, bytes]] = defaultdict(dict)
    for draw in draws:
        if draw.fingerprint is not None:
            fingerprints[draw.place].setdefault(draw.step, draw.fingerprint)
    return [place for place, by_step in fingerprints.items() if len(set(by_step.values())) > 1]


@dataclass(frozen=True)
class Survey:
    """All that has been observed of a model on one rank."""

    call: ModelCall
    steps: int
    replays: int
    training: Watcher
    evaluation: Watcher
    #: The modules that may be dropout layers, probed in each mode.
    layers: dict[str, Layer]
    layers_in_eval: dict[str, Layer]
    #: The modules that a replay has shown to be noisy in training, whatever PyTorch's seed.
    departing: set[str]
    #: The modules whose noise `torch.manual_seed` does not decide.
    unrepeated: list[str]


def _probe_layers(call: ModelCall, watcher: Watcher, *, training: bool) -> dict[str, Layer]:
    drawing = {draw.place.module for draw in watcher.draws if draw.sighting == "generator"}
    layers = {}
    call.start(training=training)
    for name, example in watcher.examples.items():
        module = call.modules[name]
        is_leaf = next(module.children(), None) is None
        # A large block may state a rate too, but is no dropout layer, and is slow to call.
        has_weights = sum(weight.numel() for weight in module.parameters()) > 2**12
        if (may_be_dropout(module) or (is_leaf and name in drawing)) and not has_weights:
            layers[name] = probed(module, example, training=training)
    return layers


def _masks_to_read(layers: dict[str, Layer], draws: list[Draw]) -> dict[str, tuple[int, ...]]:
    """Choose the layers whose masks show only in their outputs, and give their shared axes."""
    seen_in = {draw.applied_in for draw in draws if draw.sighting == "operator" and draw.decisions}
    masks = {
        name: layer.mask
        for name, layer in layers.items()
        if layer.mask
        and layer.mask.drops_some
        and layer.mask.scale
        and not layer.mask.dropped_value
    }
    return {
        name: mask.shared_axes
        for name, mask in masks.items()
        if not any(inner and is_within(inner, name) for inner in seen_in | (masks.keys() - {name}))
    }


def _unrepeated_modules(look: FirstLook, departing: set[str]) -> list[str]:
    draws = look.watcher.draws
    modules = departing | {place.module for place in _unrepeated_draws(draws)}
    # When one module's own noise makes it skip a layer, PyTorch's generator falls out of step, and
    # all later layers differ through no fault of theirs.
    only_global = {draw.place.module for draw in draws if draw.is_global}
    only_global -= {draw.place.module for draw in draws if draw.fingerprint and not draw.is_global}
    return sorted(modules - only_global or modules)


def survey(call: ModelCall, look: FirstLook, steps: int) -> Survey:
    """Probe the model's layers, replay it, and watch it in training and in eval."""
    replays = min(steps // 2, _MOST_REPLAYS)
    layers = _probe_layers(call, look.watcher, training=True)
    masks_to_read = _masks_to_read(layers, look.watcher.draws)
    drawing = {draw.place.module for draw in look.watcher.draws}
    departing = find_departures(
        call, training=True, replays=replays, suspects=drawing, known_noisy=set(masks_to_read)
    ).noisy

    # These steps start from the user's own seeds, since it is those that ranks may share.
    call.before.restore_generators()
    call.start(training=True)
    training = Watcher(call, look.generators, masks_to_read)
    training.run(steps)

    call.start(training=False)
    evaluation = Watcher(call, other_generators(call), masks_to_read)
    evaluation.run(replays)
    return Survey(
        call=call,
        steps=steps,
        replays=replays,
        training=training,
        evaluation=evaluation,
        layers=layers,
        layers_in_eval=_probe_layers(call, evaluation, training=False),
        departing=departing,
        unrepeated=_unrepeated_modules(look, departing),
    )
