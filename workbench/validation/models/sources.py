"""Deciding which draws are noise, and listing the model's sources of randomness.

A random operator or a generator that advances is noise for certain. A tensor from outside PyTorch
may be noise, or a constant such as a table of positions. We take it for noise in three cases.

- It changes from step to step, in a module that we know to be random for another reason.
- It is used in training and not in eval, and its values show no order. That finds the mask which
  was drawn once and stored, or which comes from a generator that is seeded afresh at each step.
- It is a mask with no order, and its module states a rate p and divides by 1 - p, as dropout does.
  Then it need not be large, and it may be used in eval too.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.plumbing.printing import counted
from workbench.validation.independence.links import has_clear_order
from workbench.validation.models.calling import WHOLE_MODEL, definition_line
from workbench.validation.models.draws import Draw, Place, is_within
from workbench.validation.models.faults import module_list
from workbench.validation.models.layers import is_named_as_dropout, stated_rate
from workbench.validation.models.survey import Survey
from workbench.validation.reports.findings import Finding, note

#: Fewer values than this cannot be told from a constant by their lack of order.
_FEWEST_VALUES = 32


@dataclass(frozen=True)
class Source:
    """A place that draws in training, with its draws. There are none if only a replay shows it."""

    place: Place
    draws: list[Draw]

    @property
    def decisions(self) -> int:
        return sum(draw.decisions for draw in self.draws)

    @property
    def dropped(self) -> int:
        return sum(draw.dropped for draw in self.draws)

    @property
    def makers(self) -> list[str]:
        return list(dict.fromkeys(draw.maker for draw in self.draws))


def _is_applied_as_dropout(survey: Survey, draw: Draw) -> bool:
    """Whether a module states a rate p, and has divided by 1 - p for this mask and no other."""
    name = draw.place.module
    rate = stated_rate(survey.call.modules[name])
    if rate is None or not 0 < rate.chance < 1 or not draw.dropped:
        return False
    if any(
        each.sighting == "operator" and each.applied_in == name for each in survey.training.draws
    ):
        return False
    return survey.training.operators.has_factor(name, 1 / (1 - rate.chance))


def _is_noise(survey: Survey, draws: list[Draw], random_modules: set[str]) -> bool:
    """Judge the applications of tensors from outside that were seen at one place."""
    first = draws[0]
    samples = [draw.sample for draw in draws if draw.sample is not None]
    by_step: dict[int, list[bytes]] = defaultdict(list)
    for draw, sample in zip(draws, samples, strict=True):
        by_step[draw.step].append(sample.tobytes())
    changes = any(values != by_step[first.step] for values in by_step.values())
    if changes and first.place.module in random_modules:
        return True
    values = np.nan_to_num(np.concatenate(samples) if changes else samples[0])
    if _is_applied_as_dropout(survey, first):
        return not has_clear_order(values)
    if any(draw.place == first.place for draw in survey.evaluation.draws):
        return False
    if first.sighting == "stored" and not first.decisions:
        return False
    return values.size >= _FEWEST_VALUES and bool(np.ptp(values)) and not has_clear_order(values)


def find_sources(survey: Survey) -> list[Source]:
    """Return the sources of randomness in training, in the order in which they first drew."""
    draws = survey.training.draws
    read_from_output = {draw.place.module for draw in draws if draw.sighting == "layer"}
    random_modules = survey.departing | {d.place.module for d in draws if d.sighting == "generator"}
    groups: dict[tuple[Place, str], list[Draw]] = defaultdict(list)
    for draw in draws:
        groups[draw.place, draw.sighting].append(draw)
    by_place: dict[Place, list[Draw]] = defaultdict(list)
    for (place, sighting), group in groups.items():
        is_from_outside = sighting in ("imported", "stored")
        if not is_from_outside or (
            place.module not in read_from_output and _is_noise(survey, group, random_modules)
        ):
            by_place[place] += group

    # A generator's draws, and masks that are read from an output, are known only by their module.
    # Where the module has another source, they belong to that.
    for sighting in ("generator", "layer"):
        for place in [place for place, group in by_place.items() if group[0].sighting == sighting]:
            others = [
                other for other in by_place if other.module == place.module and other != place
            ]
            if others:
                by_place[others[-1]] += by_place.pop(place)

    sources = [Source(place, group) for place, group in by_place.items()]
    unseen = set(survey.unrepeated) - {place.module for place in by_place}
    lines_of_unseen = {name: definition_line(survey.call.modules[name]) for name in sorted(unseen)}
    return sources + [Source(Place(name, line), []) for name, line in lines_of_unseen.items()]


def _entry(survey: Survey, source: Source) -> dict[str, Any]:
    """Describe a source as plain JSON. A probe has many more decisions than the steps have."""
    decisions, dropped, scale = source.decisions, source.dropped, None
    layer = survey.layers.get(source.place.module)
    if layer is not None and layer.mask is not None:
        scale = layer.mask.scale
        if layer.mask.dropped.size > decisions:
            decisions, dropped = layer.mask.dropped.size, int(layer.mask.dropped.sum())
    return {
        "module": source.place.module,
        "line": source.place.line,
        "made_by": source.makers,
        "rate": dropped / decisions if decisions else None,
        "decisions": decisions,
        "scale": scale,
        "fused": any(draw.is_fused for draw in source.draws),
    }


def _line(entry: dict[str, Any]) -> str:
    words = " and ".join(entry["made_by"]) or "noise that shows only in its output"
    if entry["rate"] is not None:
        words += f", drops {entry['rate']:.1%} of {entry['decisions']:,}"
    return f"- {entry['module']} ({entry['line']}): {words}"


def _idle_layers(survey: Survey) -> list[str]:
    """Return the dropout layers with a rate above 0 that did not run in any step of training."""
    idle = []
    for name, module in survey.call.model.named_modules():
        rate = stated_rate(module)
        is_layer = is_named_as_dropout(module) and next(module.children(), None) is None
        is_off = rate is not None and rate.chance == 0
        if is_layer and not is_off and not survey.training.has_run(name or WHOLE_MODEL):
            idle.append(name)
    return idle


def _unused_rates(survey: Survey, sources: list[Source]) -> list[str]:
    """Return the larger modules that ran and state a rate, but have no source of randomness."""
    return [
        name
        for name, module in survey.call.modules.items()
        if survey.training.has_run(name)
        and not is_named_as_dropout(module)
        and (rate := stated_rate(module))
        and 0 < rate.chance < 1
        and not any(is_within(source.place.module, name) for source in sources)
    ]


def source_notes(survey: Survey, sources: list[Source]) -> list[Finding]:
    """Return the list of sources, and the remarks on them that are no faults."""
    entries = [_entry(survey, source) for source in sources]
    heading = f"In training the model has {counted(len(entries), 'source')} of randomness"
    text = "\n".join([f"{heading}:", *map(_line, entries)]) if entries else f"{heading}."
    notes = [note("sources", text, details={"sources": entries})]

    def add(code: str, modules: list[str], message: str) -> None:
        if modules:
            text = message.format(module_list(modules))
            notes.append(note(code, text, details={"modules": modules}))

    add(
        "not-repeatable",
        survey.unrepeated,
        "torch.manual_seed alone does not repeat a run: the noise of {} comes from elsewhere.",
    )
    add(
        "never-runs",
        _idle_layers(survey),
        "These dropout layers never ran in training: {}. The model may only read their p, for a "
        "fused operator; otherwise they do nothing for these inputs.",
    )
    add(
        "unused-rate",
        _unused_rates(survey, sources),
        "These modules state a rate, but draw nothing in training: {}.",
    )
    add(
        "fused",
        list(dict.fromkeys(entry["module"] for entry in entries if entry["fused"])),
        "Dropout is built into a larger operator in {}. No dropout layer controls it, and on a GPU "
        "the operator makes its own mask.",
    )
    return notes
