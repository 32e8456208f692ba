"""The check that a model in eval adds no noise.

A draw alone is no fault: some sound models toss a coin in eval, and then ignore it. Nor are outputs
that differ, since a model may keep state from step to step. A module fails if any of these holds.

- Its noise is seen to change the data. This finds a mask with a fixed seed too, although the
  outputs are then the same each time.
- It drops elements of a probe, which finds a rate so low that no step happened to show it.
- Its outputs differ for equal inputs, and a replay puts that down to noise (see `replaying.py`).
  If it draws to no effect, its coins are also steered to their extremes (see `steering.py`).
"""

from workbench.validation.models.calling import definition_line
from workbench.validation.models.draws import Place, is_within
from workbench.validation.models.faults import Fault, Outcome, module_list
from workbench.validation.models.probing import Mask
from workbench.validation.models.replaying import find_departures
from workbench.validation.models.sources import Source
from workbench.validation.models.steering import steered
from workbench.validation.models.survey import Survey
from workbench.validation.reports.findings import note


def check_eval(survey: Survey, sources: list[Source]) -> Outcome:
    draws = [d for d in survey.evaluation.draws if d.sighting not in ("imported", "stored")]
    places = {source.place.module: source.place for source in sources}
    places |= {draw.place.module: draw.place for draw in reversed(draws)}
    known = set(places)
    drawing = {draw.place.module for draw in draws if draw.fingerprint is not None}

    noisy = {draw.place.module for draw in draws if draw.has_effect}
    dropping = {
        name
        for name, layer in survey.layers_in_eval.items()
        if isinstance(layer.behaviour, Mask) and layer.behaviour.drops_some and name in known
    }
    has_coins = bool(drawing - noisy) or survey.call.is_in_lockstep
    departures = find_departures(
        survey.call,
        training=False,
        replays=survey.replays,
        suspects=known,
        known_noisy=drawing,
        steerings=[steered(min), steered(max)] if has_coins else [],
    )
    noisy |= dropping | departures.noisy

    def place_of(name: str) -> Place:
        return places.get(name) or Place(name, definition_line(survey.call.modules[name]))

    outcome = Outcome(
        "eval",
        passed="In eval, equal inputs give equal outputs, and no noise reaches the data.",
        advice="Pass training=self.training to a dropout function, and register each layer as a "
        "submodule. For Monte Carlo dropout, pass accept='eval'.",
        faults=[
            Fault("random-in-eval", (name,), f"{place_of(name)} adds noise in eval.")
            for name in survey.call.modules
            if name in noisy
        ],
    )
    if unused := sorted(m for m in drawing if not any(is_within(inner, m) for inner in noisy)):
        text = f"In eval, {module_list(unused)} draws random values, to no effect that was seen."
        outcome.remarks.append(note("unused-draws", text, details={"modules": unused}))
    if stateful := sorted(departures.stateful - noisy):
        text = (
            f"In eval, the output of {module_list(stateful)} changes from step to step. It follows "
            "the module's buffers or attributes, and not chance."
        )
        outcome.remarks.append(note("keeps-state", text, details={"modules": stateful}))
    return outcome
