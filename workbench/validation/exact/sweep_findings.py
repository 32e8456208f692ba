"""What a sweep reports of a table or a staircase.

How far a staircase lies from its law.
"""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery.base import CONSISTENT
from workbench.validation.exact import findings, witness
from workbench.validation.exact.findings import MOST_GAP, resolution_note
from workbench.validation.exact.forced_call import CODES, ForcedCall
from workbench.validation.exact.staircase import Steps, Tail
from workbench.validation.laws.base import Law
from workbench.validation.laws.tables import TableLaw
from workbench.validation.reports.findings import Finding
from workbench.validation.reports.staircase import NAME as STAIRCASE
from workbench.validation.values.wording import literal, number, probability

_GAPS_PART, _TIMED_VALUES, _SECONDS, _THREADS = 2**17, 2**12, 12.0, 2


class Gap(NamedTuple):
    """The chance of a value that passes `test`, such as "<", against `cut`: found, and due."""

    size: float
    test: str
    cut: float
    found: float
    due: float


class StaircaseFit(NamedTuple):
    law: Law
    gap: Gap
    #: Above 1 where the law's CDF is too slow to compute at every step.
    stride: int


def recorded(law: Law, values: NDArray[np.generic]) -> NDArray[np.float64]:
    return law.recorded(law.read(values))


@np.errstate(all="ignore")
def _largest(steps: Steps, law: Law, part: slice) -> Gap:
    """A staircase is furthest above its law at the top of a step, and below it at the foot."""
    x, gaps = recorded(law, steps.values[part]), []
    for test, ranks, due, sign in (
        ("<=", steps.stops, law.at_most(x), 1),
        ("<", steps.starts, law.below(x), -1),
    ):
        found = ranks[part] / float(steps.total)
        if np.isnan(due).any():
            raise ValueError(f"SciPy gives no CDF at {x[np.isnan(due)][0]} for {law.description}")
        i = int((sign * (found - due)).argmax())
        cut = float(steps.values[part][i])
        gaps.append(Gap(max(float(sign * (found[i] - due[i])), 0), test, cut, found[i], due[i]))
    return max(gaps)


def _fit(steps: Steps, law: Law) -> StaircaseFit:
    count, start = steps.values.size, time.monotonic()
    rough = _largest(steps, law, slice(None, None, max(count // _TIMED_VALUES, 1)))
    each = (time.monotonic() - start) / min(count, _TIMED_VALUES)
    start = time.monotonic()  # a small part overstates the cost of a quick CDF
    if each * _GAPS_PART < 1:
        _largest(steps, law, slice(None, None, max(count // _GAPS_PART, 1)))
        each = (time.monotonic() - start) / min(count, _GAPS_PART)
    stride = math.ceil(each * count / _SECONDS) or 1
    parts = [
        slice(i, i + _GAPS_PART * stride, stride) for i in range(0, count, _GAPS_PART * stride)
    ]
    with ThreadPoolExecutor(_THREADS) as pool:  # SciPy's CDFs let go of the interpreter
        return StaircaseFit(
            law, max(rough, *pool.map(partial(_largest, steps, law), parts)), stride
        )


def best_fit(steps: Steps, laws: list[Law]) -> StaircaseFit:
    """Sound samplers follow one of these laws."""
    fits = []
    for law in laws:
        fits.append(_fit(steps, law))
        if fits[-1].gap.size <= MOST_GAP:
            break
    return min(fits, key=lambda fit: fit.gap.size)


SECONDS_FOR_SEEDS = 3.0
_FINDINGS_PART, _MOST_ROWS, _MOST_LISTED = 2**20, 4, 4096


def _passed(name: str, text: str, **fields: Any) -> Finding:
    return Finding(name, "pass", text, aspect="distribution", code=CONSISTENT, **fields)


def _impossible(rig: ForcedCall, steps: Steps) -> tuple[NDArray[np.intp], NDArray[np.int8]]:
    parts = (
        steps.values[i : i + _FINDINGS_PART] for i in range(0, steps.values.size, _FINDINGS_PART)
    )
    breaches = np.concatenate([np.empty(0, np.int8), *map(rig.rule.breaches, parts)])
    return (places := np.flatnonzero(breaches)), breaches[places]


def impossible_values(rig: ForcedCall, steps: Steps, endless: NDArray[Any]) -> Iterator[Finding]:
    """A row for each of the likeliest. `endless` are the values that are not finite."""
    (places, breaches), (odd, times) = (
        _impossible(rig, steps),
        np.unique(endless.astype(float), return_counts=True),
    )
    values = [*odd, *steps.values[places[:_MOST_LISTED]]]
    chances = np.append(times, steps.stops[places] - steps.starts[places]) / steps.total
    codes = [CODES[i] for i in [3] * odd.size + breaches[:_MOST_LISTED].tolist()]
    deadline, order = (
        time.monotonic() + SECONDS_FOR_SEEDS,
        np.argsort(-chances[: len(values)], stable=True),
    )
    for i in order[:_MOST_ROWS]:
        value, chance = values[i], float(chances[i])
        wanted = witness.Wanted(codes[i], float(value), float(value))
        source = witness.of_value(rig, wanted, chance, deadline).source
        name = f"impossible value {rig.rule.name(value)}"
        yield findings.of_value(rig, name, codes[i], value, chance, source)
    if chances.size > _MOST_ROWS:
        chance, listed = (
            float(chances.sum()),
            {rig.rule.name(values[i]): float(chances[i]) for i in order},
        )
        text = (
            f"In all, {chances.size:,} different values cannot occur, with a joint chance of "
            f"{probability(chance)}. This row's details list {len(listed):,} of them."
        )
        row = _passed("impossible values", text, details={"chances": listed}, chance=chance)
        yield replace(row, status="fail", code=codes[order[_MOST_ROWS]])
    elif not chances.size:
        yield _passed("support", "Every value can occur under the law.")


def cdf_gap(rig: ForcedCall, fit: StaircaseFit, repeat: str, *, exhaustive: bool) -> Finding:
    gap, where = fit.gap, "below" if fit.gap.test == "<" else "at or below"
    text = f"The largest gap between its CDF and the law's is {gap.size:.2g}"
    if not exhaustive or fit.stride > 1:
        tried = (
            f"at one value in {fit.stride:,}, for time's sake"
            if exhaustive
            else "at the inputs tried"
        )
        text = f"{text}, {tried}"
    details = {"test": gap.test, "cut": float(gap.cut), "found": gap.found, "due": gap.due}
    row = _passed("cdf-gap", f"{text}.", statistic=gap.size, details=details)
    if gap.size <= MOST_GAP:
        return row
    text += (
        f", where {MOST_GAP:g} is allowed. A value lies {where} {number(gap.cut)} with chance "
        f"{gap.found:.7g}, and the law says {gap.due:.7g}."
    )
    source = witness.of_share(rig, f"{gap.test} {literal(gap.cut)}", gap.found, gap.due) or repeat
    return replace(
        row, status="fail", message=text, code="cdf-gap", witness=source, chance=gap.size
    )


@np.errstate(all="ignore")
def _drawn(tail: Tail, law: Law, *, upper: bool) -> dict[str, Any]:
    """The outermost steps, and the law from within them to beyond the last."""
    beyond, quantile = (
        (law.at_least, law.upper_quantile) if upper else (law.at_most, law.lower_quantile)
    )
    further = quantile(np.geomspace(tail.chances[0] / 30, min(tail.chances[-1], 0.5), 60))
    x = np.unique(np.append(law.recorded(np.array(tail.values)), further[abs(further) < 1e300]))
    curve = {"law_values": x.tolist(), "law_chances": np.nan_to_num(beyond(x)).clip(0, 1).tolist()}
    return tail._asdict() | curve


def tails(rig: ForcedCall, steps: Steps, law: Law) -> Finding:
    ends = [tail.values[0] for tail in steps.tails]
    x = recorded(law, steps.values[[0, -1]])
    lost = [float(law.below(x[:1])[0]), float(law.above(x[1:])[0])]
    text = (
        f"It never gives a value below {number(ends[0])} or above {number(ends[1])}, where the "
        f"law has a mass of {lost[0]:.2g} and {lost[1]:.2g}."
    )
    sides = [
        _drawn(tail, law, upper=bool(i)) | {"lost": lost[i]} for i, tail in enumerate(steps.tails)
    ]
    row = _passed(STAIRCASE, text, statistic=max(lost), details={"tails": sides})
    if max(lost) <= MOST_GAP:
        return row
    side = int(lost[1] > lost[0])
    source = witness.of_share(rig, f"{'<>'[side]} {literal(ends[side])}", 0, lost[side])
    cause = "a uniform with too few bits, or clipping"
    text = f"A tail is cut. {text} {MOST_GAP:g} is allowed. Likely cause: {cause}."
    row = replace(row, status="fail", message=text, code="tail-cut", cause=cause)
    return replace(row, witness=source, chance=lost[side])


def rare_class(steps: Steps, law: Law) -> Iterator[Finding]:
    """The class whose rate is furthest off in proportion, if that is worth a note."""
    if isinstance(law, TableLaw) and steps.values.size <= _FINDINGS_PART:
        x = recorded(law, steps.values)
        at = np.searchsorted(law.values, x[possible := law.possible(x)])
        rates = (
            np.bincount(at, (steps.stops - steps.starts)[possible], law.values.size) / steps.total
        )
        i = int((abs(rates - law.probs) / law.probs).argmax())
        subject = f"{law.name(law.values[i])} is drawn"
        if found := resolution_note(subject, float(rates[i]), float(law.probs[i])):
            yield found
