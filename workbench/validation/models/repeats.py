"""The checks that noise is fresh: at each step, in each layer, and on each rank.

By fingerprints. Most draws come with a hash of their generator's state. Two draws from one state
use the same random words, whatever their shapes and rates, so this needs no statistics, and it
works for a mask of a single bit. A model that picks a small seed at random for each call will meet
the same state now and then, so a source fails only if at least an eighth of its draws do.

By values. Other draws show only their noise. The first values of one source's draws, step by step,
form a *series*.

- A series repeats if its values are exactly those of an earlier step. If k of n independent
  decisions drop, that has a chance of 1 in C(n, k), which is at most 2**-min(k, n - k).
- Two series share their random words if they always move together. Take two steps, and note for
  each position whether the value went up or down between them. For independent steps, up and down
  are equally likely, whatever the law at that position. But a mask or a normal that is made from
  one uniform rises and falls with it, whatever the rate or the scale. So two series that share
  their words never move apart, while m independent moves all agree, or all disagree, with a chance
  of 2 in 2**m.

Neighbouring positions may share one decision, as in a mask that is repeated over a group of
channels. So as evidence we count only the positions that differ from the one before them.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.independence.links import link_between
from workbench.validation.models.draws import Place
from workbench.validation.models.faults import Fault, Outcome, module_list
from workbench.validation.models.sources import Source
from workbench.validation.models.survey import Survey
from workbench.validation.reports.findings import Finding, note

#: A source fails by its fingerprints if at least two of its draws do, and this part of them.
_PART_OF_DRAWS = 1 / 8
#: A series keeps whole samples of its first steps, and this many values of each later one.
_WHOLE_STEPS = 32
_LATER_VALUES = 64
#: A source that draws many times in a step has a series for each of its first draws.
_MOST_SERIES = 4
#: A series is compared with its own steps up to this far back, and with another's at these offsets.
_LONGEST_PERIOD = 32
_OFFSETS = (0, 1, 2)


class Series(NamedTuple):
    """The first values of one source's noise, with a row for each step and NaN where unseen."""

    place: Place
    values: NDArray[np.float32]
    has_fingerprints: bool


@dataclass(frozen=True)
class Noise:
    """What one rank knows of its noise, in a form that is small enough to send to the others."""

    #: For each source, the step and the fingerprint of each draw.
    fingerprints: dict[Place, list[tuple[int, bytes]]]
    series: list[Series]
    #: The seeds of PyTorch's global generator for the CPU, and the sources that drew from each.
    global_seeds: dict[int, list[Place]]
    #: The sources of which we have seen neither fingerprints nor values.
    unseen: list[Place]


def _series_of(source: Source, steps: int) -> Iterator[Series]:
    draws_so_far = Counter[int]()
    rows: dict[int, dict[int, NDArray[np.float32]]] = defaultdict(dict)
    for draw in source.draws:
        if draw.sample is not None and draws_so_far[draw.step] < _MOST_SERIES:
            kept = draw.sample if draw.step < _WHOLE_STEPS else draw.sample[:_LATER_VALUES]
            rows[draws_so_far[draw.step]][draw.step] = kept
            draws_so_far[draw.step] += 1
    has_fingerprints = any(draw.fingerprint for draw in source.draws)
    for by_step in rows.values():
        values = np.full((steps, max(map(len, by_step.values()))), np.nan, np.float32)
        for step, row in by_step.items():
            values[step, : row.size] = row
        yield Series(source.place, values, has_fingerprints)


def noise_of(survey: Survey, sources: list[Source]) -> Noise:
    """Gather the evidence on the sources that are meant to give fresh noise."""
    in_eval = {draw.fingerprint for draw in survey.evaluation.draws} - {None}

    def is_constant(source: Source) -> bool:
        # A fixed random projection is drawn from one seed in both modes, and is no mask.
        return all(draw.fingerprint in in_eval and not draw.applied_in for draw in source.draws)

    unseen = [source.place for source in sources if not source.draws]
    sources = [source for source in sources if not is_constant(source)]
    global_seeds = defaultdict(list)
    for source in sources:
        for seed in {draw.global_seed for draw in source.draws if draw.global_seed is not None}:
            global_seeds[seed].append(source.place)
    return Noise(
        fingerprints={
            source.place: [(d.step, d.fingerprint) for d in source.draws if d.fingerprint]
            for source in sources
        },
        series=[series for source in sources for series in _series_of(source, survey.steps)],
        global_seeds=dict(global_seeds),
        unseen=unseen,
    )


def _is_systematic(count: int, total: int) -> bool:
    """Whether so many of a source's draws have met another's fingerprint that it is no accident."""
    return count >= max(2, _PART_OF_DRAWS * total)


def _changes(values: NDArray[np.generic]) -> int:
    """Count the values that differ from the one before them."""
    return int((values[1:] != values[:-1]).sum())


def _pvalue(bits: float, candidates: int) -> float:
    """Return the p-value of so many bits of evidence, found among so many candidates."""
    return min(candidates * 2.0**-bits, 1.0)


def _one_for_each(faults: list[Fault]) -> list[Fault]:
    """Keep the strongest fault of each module or pair, in the order in which they were found."""
    strongest: dict[frozenset[str], Fault] = {}
    for fault in faults:
        key = frozenset(fault.modules)
        if key not in strongest or fault.pvalue < strongest[key].pvalue:
            strongest[key] = fault
    return list(strongest.values())


# From step to step.


def _bits_of_repeat(values: NDArray[np.float32]) -> tuple[float, int]:
    """Return the most evidence that steps equal earlier ones, and how many steps earlier."""
    is_high = values > np.nanmean(values) if np.isfinite(values).any() else values > 0
    best = (0.0, 1)
    for period in range(1, min(len(values), _LONGEST_PERIOD + 1)):
        later, earlier = values[period:], values[:-period]
        is_seen = ~np.isnan(later + earlier)
        is_repeat = ((later == earlier) | ~is_seen).all(axis=1)
        # Small masks match by chance in some steps, so steps count together only if all match.
        groups = [slice(None)] if is_repeat.all() else np.flatnonzero(is_repeat)[:_WHOLE_STEPS]
        for steps in groups:
            # Each of the rarer outcomes causes at most two changes.
            bits = _changes(is_high[period:][steps][is_seen[steps]]) / 2
            best = (bits, period) if bits > best[0] else best
    return best


def _shifted_masks(survey: Survey) -> Iterator[Fault]:
    """Find layers whose mask is the last one moved along, as when a counter rises too slowly."""
    masks = {
        layer.example.place: layer.mask.dropped
        for layer in survey.layers.values()
        if layer.mask and not type(layer.module).__module__.startswith(("torch.", "workbench."))
    }
    for place, dropped in masks.items():
        link = link_between(dropped[0], dropped[1])
        if link.code == "shifted":
            text = f"Each mask of {place} is the one before, shifted by {abs(link.details['lag'])}."
            yield Fault("mask-repeats", (place.module,), text, min(link.pvalue * 2 * len(masks), 1))


def check_steps(survey: Survey, noise: Noise, threshold: float) -> Outcome:
    faults = []

    def add(place: Place, period: int, pvalue: float) -> None:
        when = "at every step" if period == 1 else f"after {period} steps"
        faults.append(
            Fault(
                "mask-repeats", (place.module,), f"The noise of {place} comes again {when}.", pvalue
            )
        )

    for place, draws in noise.fingerprints.items():
        last_step: dict[bytes, int] = {}
        gaps = []
        for step, fingerprint in draws:
            if last_step.get(fingerprint, step) != step:
                gaps.append(step - last_step[fingerprint])
            last_step[fingerprint] = step
        if _is_systematic(len({*draws}) - len(last_step), len({*draws})):
            add(place, min(gaps), 0.0)
    # Half of the check's share goes to these candidates, and half to the shifted masks.
    candidates = 2 * len(noise.series) * _LONGEST_PERIOD * (survey.steps + 1)
    for series in noise.series:
        bits, period = _bits_of_repeat(series.values)
        add(series.place, period, _pvalue(bits, candidates))
    return Outcome(
        "steps",
        passed=f"Each source gave fresh noise in each of {survey.steps} steps.",
        advice="Seed each generator once, outside forward, and keep no mask between steps.",
        faults=_one_for_each([*faults, *_shifted_masks(survey)]),
        threshold=threshold,
    )


# Between layers, and between ranks.


def _moves(all_series: list[Series], offset: int) -> NDArray[np.float32]:
    """Return a row for each series: 1 where a value rose between two steps, and -1 where it fell.

    The steps are taken in pairs that do not overlap, starting at `offset`.
    """
    steps = len(all_series[0].values)
    widest = max(series.values.shape[1] for series in all_series)
    blocks = []
    for first in range(0, steps - 1, 2):
        width = widest if first < _WHOLE_STEPS else min(widest, _LATER_VALUES)
        block = np.zeros((len(all_series), width), np.float32)
        for row, series in zip(block, all_series, strict=True):
            pair = series.values[first + offset : first + offset + 2, :width]
            if len(pair) == 2:
                row[: pair.shape[1]] = (pair[1] > pair[0]).astype(int) - (pair[1] < pair[0])
        blocks.append(block)
    return np.concatenate(blocks, axis=1)


def _moving_together(all_series: list[Series]) -> Iterator[tuple[int, int, int]]:
    """Yield the indices of each two series that never move apart, and the bits of evidence."""
    if len(all_series) < 2:
        return
    own = _moves(all_series, 0)
    for offset in _OFFSETS:
        other = _moves(all_series, offset)
        both_moved = abs(own) @ abs(other).T
        is_suspect = (abs(own @ other.T) == both_moved) & (both_moved > 0)
        for i, j in np.argwhere(is_suspect).tolist():
            if i != j:
                yield i, j, _changes(own[i][own[i] * other[j] != 0]) - 1


def _too_few(all_series: list[Series], candidates: int, threshold: float) -> list[Finding]:
    """Return a note that makes the report inconclusive, if a series could not fail as a copy."""
    thin = []
    for series in all_series:
        moves = _moves([series], 0)[0]
        bits = _changes(moves[moves != 0]) - 1
        if not series.has_fingerprints and _pvalue(bits, candidates) > threshold:
            thin.append(series.place.module)
    text = (
        f"The noise of {module_list(thin)} has too few values to compare with any other. Pass a "
        "larger batch, or more steps=."
    )
    return [note("too-few", text, details={"modules": thin})] if thin else []


def check_layers(noise: Noise, repeating: Collection[str], threshold: float) -> Outcome:
    """Compare the sources with each other. Those in `repeating` have already failed."""
    faults = []

    def add(a: Place, b: Place, pvalue: float) -> None:
        who = f"The calls of {a} in one step" if a == b else f"{a} and {b}"
        text = f"{who} use the same random numbers."
        faults.append(
            Fault("mask-shared", tuple(dict.fromkeys([a.module, b.module])), text, pvalue)
        )

    first_use: dict[bytes, Place] = {}
    for place, draws in noise.fingerprints.items():
        partners = Counter[Place]()
        for (_, fingerprint), times in Counter(draws).items():
            earlier = first_use.setdefault(fingerprint, place)
            if earlier != place or times > 1:
                partners[earlier] += 1
        if _is_systematic(partners.total(), len({*draws})):
            add(partners.most_common(1)[0][0], place, 0.0)
    candidates = len(_OFFSETS) * len(noise.series) ** 2
    proved = {name for fault in faults for name in fault.modules}
    for i, j, bits in _moving_together(noise.series):
        a, b = noise.series[min(i, j)].place, noise.series[max(i, j)].place
        if not {a.module, b.module} <= proved:
            add(a, b, _pvalue(bits, candidates))
    fresh = [series for series in noise.series if series.place.module not in repeating]
    outcome = Outcome(
        "layers",
        passed="No two sources use the same random numbers.",
        advice="Give each layer a seed of its own, far from the others', or let all of them draw "
        "from one generator.",
        faults=_one_for_each(faults),
        threshold=threshold,
        remarks=_too_few(fresh, candidates, threshold),
    )
    for place in noise.unseen:
        text = "Its noise shows only in its output, so it was not compared with any other."
        outcome.remarks.append(Finding(f"layers: {place.module}", "skipped", text))
    return outcome


def check_ranks(noises: list[Noise], threshold: float) -> Outcome:
    """Compare the noise of all ranks, which are numbered as in `noises`."""
    faults = []

    def add(place: Place, a: int, b: int, pvalue: float) -> None:
        text = f"Ranks {min(a, b)} and {max(a, b)} use the same random numbers in {place}."
        faults.append(Fault("ranks-share", (place.module,), text, pvalue))

    first_rank: dict[bytes | int, int] = {}
    series_at: dict[Place, list[tuple[int, Series]]] = defaultdict(list)
    for rank, noise in enumerate(noises):
        # One seed gives one stream, even if one rank has read further along it than the other.
        for seed, places in noise.global_seeds.items():
            if (other := first_rank.setdefault(seed, rank)) != rank:
                for place in places:
                    add(place, other, rank, 0.0)
        for place, draws in noise.fingerprints.items():
            others = [first_rank.setdefault(fingerprint, rank) for _, fingerprint in draws]
            if _is_systematic(sum(other != rank for other in others), len(draws)):
                add(place, min(others), rank, 0.0)
        for series in noise.series:
            series_at[series.place].append((rank, series))
    candidates = len(_OFFSETS) * sum(len(group) ** 2 for group in series_at.values())
    for place, group in series_at.items():
        for i, j, bits in _moving_together([series for _, series in group]):
            if group[i][0] != group[j][0]:
                add(place, group[i][0], group[j][0], _pvalue(bits, candidates))
    outcome = Outcome(
        "ranks",
        passed=f"The {len(noises)} ranks use different random numbers.",
        advice="Once the weights are made, seed each generator that the model uses differently on "
        "each rank, as with torch.manual_seed(seed + rank). Ranks that hold copies of one "
        "activation, as in tensor parallelism, must agree: pass accept='ranks' for those.",
        faults=_one_for_each(faults),
        threshold=threshold,
    )
    if unseen := sorted({place.module for noise in noises for place in noise.unseen}):
        text = (
            f"The noise of {module_list(unseen)} cannot be seen, so the ranks may still share it."
        )
        outcome.remarks.append(note("not-searched", text, details={"modules": unseen}))
    return outcome
