"""Integrating a density that may have its mass anywhere, at any scale.

The problem. We get only a function, and bounds that may be infinite. The mass may sit in a narrow
peak at a million, trail off as a power, or pile up at a singularity. The tests count values in far
tails, so a tail of 1e-15 must be right in relative terms.

The idea. A *break* is a place where the density need not be smooth. At first the breaks are the
bounds and 0. Each break has a sliver on either side (see `panels.py`). The rest of the line is cut
at a ladder of powers of two, and each panel is then halved until one of these holds:

- Its polynomial is accurate, or its mass is so small that its error cannot matter.
- Halving has stopped helping in both halves. Then the error is the function's own rounding noise.
- It is too narrow to halve. Then it holds a jump or a singularity, which we locate and add to the
  breaks before starting again. Whole numbers need no breaks, since they can be listed one by one.

A panel that spans many scales is halved at the geometric mean of its distances from the nearest
break, so a dozen rounds reach any scale that a float has. All the panels of all the laws in a batch
go through a round together, in one call of the function.

The invariant. Every panel keeps an estimate of its relative error, and the tests are widened by
those. No rule can see a peak that lies between all its points: `Table.missed` looks for such peaks
where the data lies. The method is our own.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.stated import panels
from workbench.validation.laws.stated.panels import Indices, LogFunction, Panels, step_at
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

#: A polynomial is accurate if its relative error is below this.
TOLERANCE = 1e-10
#: An error cannot matter if its square, times the panel's share of the mass, is below exp of this.
LOG_NEGLIGIBLE = math.log(1e-30)
#: A sliver beside a finite break holds so many floats.
SLIVER_FLOATS = 1024
#: So few whole numbers are listed one by one.
_MOST_LISTED = 32
_MOST_RESTARTS = 3
#: The most panels to try, for one law and for each further law of a batch.
_MOST_PANELS = 2**18
_MOST_PANELS_EACH = 2**12
_MOST_IN_A_BATCH = 2**23
#: Rounds take so many panels at a time, which bounds the memory.
_BLOCK = 2**15
#: An error that halving divides by less than this has stalled.
_LEAST_GAIN = 8

_FAR_RUNGS = 2.0 ** np.r_[-480:-20:20, 60:500:20]
_CLOSE_LADDER = np.concatenate([_FAR_RUNGS, 2.0 ** np.arange(-20, 41)])
_WIDE_LADDER = 2.0 ** np.array([-4, 0, 4, 8, 16, 32])


class CannotIntegrate(ValueError):
    """The function states no law that we can find. The text has the function as its subject."""


class TooIrregular(CannotIntegrate):
    """The function would need more panels than we allow."""


class Places(NamedTuple):
    """Points on the line, each of which belongs to one law of a batch."""

    owner: Indices = np.empty(0, np.intp)
    x: Floats = np.empty(0)

    def plus(self, other: "Places") -> "Places":
        return Places(np.append(self.owner, other.owner), np.append(self.x, other.x))

    def keys(self) -> NDArray[np.complex128]:
        """Return numbers that NumPy sorts by the owner first, and then by the point."""
        keys = self.owner.astype(np.complex128)
        keys.imag = self.x
        return keys

    def distinct(self) -> "Places":
        """Sort the points, and drop any that come twice."""
        keys = np.unique(self.keys())
        return Places(keys.real.astype(np.intp), keys.imag)


@dataclass(frozen=True)
class Integrand:
    """A batch of functions to integrate, each between its own bounds."""

    log_f: LogFunction
    low: Floats
    high: Floats
    #: Whether to sum over the whole numbers, with both bounds included.
    whole: bool
    #: Whether each integral is meant to be 1. If not, nothing else would show lost mass, so the
    #: line is searched more closely, and a NaN near the mass is refused.
    normalised: bool = False
    #: Points at which there may be mass.
    hints: Places = field(default_factory=Places)
    #: If set, the function is not asked about larger magnitudes, unless a hint lies there.
    reach: float | None = None


class _Open(NamedTuple):
    """Panels that have yet to be evaluated. The two halves of a panel stand side by side."""

    owner: Indices
    start: Floats
    stop: Floats
    #: The nearest finite break.
    anchor: Floats
    #: The error of the panel that was halved in the middle to give this one, or else infinity.
    parent_error: Floats
    #: How many halvings in a row have not helped.
    stalls: Floats

    def where(self, chosen: NDArray[np.bool_]) -> "_Open":
        return _Open._make(each[chosen] for each in self)


def _halves(parents: _Open, error: Floats, *, whole: bool) -> _Open:
    owner, start, stop, anchor, _, stalls = parents
    near, far = np.sort(np.maximum(abs(np.array([start, stop]) - anchor), float(whole)), axis=0)
    is_geometric = far > 4 * near
    geometric = anchor + np.sign(start - anchor + (stop - anchor)) * np.sqrt(near) * np.sqrt(far)
    middle = np.where(is_geometric, geometric, start + (stop - start) / 2)
    edges: Floats = np.column_stack([start, np.round(middle) if whole else middle, stop])
    return _Open(
        owner=owner.repeat(2),
        start=edges[:, :2].ravel(),
        stop=edges[:, 1:].ravel(),
        anchor=anchor.repeat(2),
        parent_error=np.where(is_geometric, np.inf, error).repeat(2),
        stalls=stalls.repeat(2),
    )


class Quadrature:
    """One attempt at an integral. Power laws take over below `least`, and beyond `most`."""

    def __init__(self, integrand: Integrand, least: float, most: float) -> None:
        self._integrand = integrand
        self._whole = integrand.whole
        self._least = least
        farthest_hint = abs(integrand.hints.x).max(initial=0)
        self._most = min(max(most, 128 * math.ceil(farthest_hint)), 2.0**1020)
        laws = np.arange(integrand.low.size)
        has_zero = (integrand.low < 0) & (integrand.high > 0)
        self._breaks = Places(
            np.concatenate([laws, laws, laws[has_zero]]),
            np.concatenate([integrand.low, integrand.high + self._whole, np.zeros(has_zero.sum())]),
        ).distinct()
        #: For each law, the log of a mass that it surely has. Negligible means beside this.
        self._log_least_total = np.full(laws.size, -np.inf)
        self._panels_left = _MOST_PANELS + min(_MOST_PANELS_EACH * laws.size, _MOST_IN_A_BATCH)
        self._done: list[Panels] = []
        self._too_narrow: list[_Open] = []
        #: The points at which the function gave NaN or +inf, and the breaks that were found.
        self.undefined: list[Floats] = [np.empty(0)]
        self.found_breaks = Places()

    def _log_f(self, owner: Indices, x: Floats) -> Floats:
        """Evaluate the function. One undefined point has no mass, and takes its neighbour's value.

        Where more is undefined, the density counts as 0, and the place is recorded.
        """
        logs = self._integrand.log_f(owner, x)
        rows, columns = np.nonzero(~(logs < np.inf))
        if rows.size:
            places = x[rows, columns]
            again = np.full(rows.size, np.nan)
            if not self._whole:
                again = self._integrand.log_f(owner[rows], np.nextafter(places, 0)[:, None])[:, 0]
            self.undefined.append(places[~(again < np.inf)])
            logs[rows, columns] = np.where(again < np.inf, again, -np.inf)
        return logs

    def _rim(self, end: Floats, other_end: Floats) -> Floats:
        """Return where the sliver at one end of a stretch between two breaks stops."""
        width = np.maximum(SLIVER_FLOATS * np.spacing(abs(end)), self._least) * (not self._whole)
        inward = np.sign(other_end - end) * np.minimum(width, abs(other_end - end) / 4)
        far = np.sign(end) * np.maximum(self._most, np.minimum(128 * abs(other_end), 1e308))
        return np.where(np.isinf(end), far, end + inward)

    def _cuts(self, owner: Indices, first: Floats, last: Floats) -> Places:
        """Choose where to cut the stretches at the start. The result's owners are stretches."""
        integrand = self._integrand
        laws = integrand.low.size
        ladder = _WIDE_LADDER if integrand.normalised else _CLOSE_LADDER
        ladder = np.append(-ladder, ladder)
        rungs = Places(np.arange(laws).repeat(ladder.size), np.tile(ladder, laws))
        rungs = rungs.plus(integrand.hints)
        stretch = np.searchsorted(Places(owner, first).keys(), rungs.keys(), "right") - 1
        is_own = (stretch >= 0) & (owner[stretch] == rungs.owner)
        parts = 2 if integrand.normalised or owner.size > 16 else 64
        evenly = first[:, None] + (last - first)[:, None] * (np.arange(parts) / parts)
        # Even cuts would be wasted on a tail that runs to infinity.
        evenly = np.where((np.maximum(-first, last) < self._most)[:, None], evenly, first[:, None])
        # The last whole number gets a panel of its own, so that no node lies beyond the bound.
        ends = np.column_stack([evenly, last - self._whole, last])
        cuts = Places(np.arange(owner.size).repeat(parts + 2), ends.ravel())
        cuts = cuts.plus(Places(stretch[is_own], rungs.x[is_own]))
        x = np.round(cuts.x) if self._whole else cuts.x
        return Places(cuts.owner, np.clip(x, first[cuts.owner], last[cuts.owner])).distinct()

    def _begin(self) -> tuple[Panels, NDArray[np.bool_], _Open]:
        """Return the slivers, which of those diverge, and the first panels between them."""
        owners, breaks = self._breaks
        is_stretch = owners[1:] == owners[:-1]
        owner, left, right = owners[1:][is_stretch], breaks[:-1][is_stretch], breaks[1:][is_stretch]
        first, last = self._rim(left, right), self._rim(right, left)
        ends, rims = np.append(left, right), np.append(first, last)
        has_sliver = ends != rims
        slivers, diverges = panels.fit_slivers(
            self._log_f,
            np.tile(owner, 2)[has_sliver],
            ends[has_sliver],
            rims[has_sliver],
            whole=self._whole,
        )
        np.maximum.at(self._log_least_total, slivers.owner, slivers.log_mass)

        stretch, x = self._cuts(owner, first, last)
        is_panel = stretch[1:] == stretch[:-1]
        stretch, start, stop = stretch[1:][is_panel], x[:-1][is_panel], x[1:][is_panel]
        is_left = start - left[stretch] <= right[stretch] - stop
        anchor = np.where(is_left, left[stretch], right[stretch])
        no_parent = np.full(start.size, np.inf)
        opened = _Open(owner[stretch], start, stop, anchor, no_parent, np.zeros(start.size))
        return slivers, diverges, opened

    def _list_singly(self, short: _Open) -> None:
        """Finish short panels of whole numbers, by giving each number a panel of its own."""
        widths = (short.stop - short.start).astype(np.intp)
        owner = short.owner.repeat(widths)
        k = short.start.repeat(widths)
        k += np.arange(k.size) - (np.cumsum(widths) - widths).repeat(widths)
        logs = self._log_f(owner, k[:, None])[:, 0]
        np.maximum.at(self._log_least_total, owner, logs)
        self._done.append(Panels.flat(owner, k, k + 1, logs, np.fmin(np.spacing(abs(logs)), 1)))

    def _look(self, opened: _Open, x: Floats) -> tuple[Floats, Floats]:
        """Return the log density at the nodes, and a generous estimate of each panel's log mass."""
        owner, start, stop, anchor, _, _ = opened
        # A point just inside each end shows whether a peak hides between the end and the next node.
        ends = x[:, [0, -1]]
        inward = np.minimum((stop - start)[:, None], abs(ends - anchor[:, None])) * 2.0**-20
        inward = np.maximum(inward, step_at(ends, whole=self._whole))
        inside = ends + (np.round(inward) if self._whole else inward) * [1, -1]
        points = np.column_stack([start, inside[:, 0], x[:, 1:-1], inside[:, 1], stop])
        logs = self._log_f(owner, points)
        lower_sums = np.minimum(logs[:, 1:], logs[:, :-1]) + np.log(np.diff(points).clip(0))
        np.maximum.at(self._log_least_total, owner, lower_sums.max(axis=1))
        log_most = panels.highest_between(points, logs) + np.log(stop - start)
        return np.delete(logs, [1, -2], axis=1), log_most

    def _round(self, opened: _Open) -> _Open:
        """Finish the panels that are good enough, and return the halves of the others."""
        whole = self._whole
        owner, start, stop, _, parent_error, stalls = opened
        x = panels.nodes_of(start, stop, whole=whole)
        logs, log_most = self._look(opened, x)
        top = logs.max(axis=1)
        series, error = panels.fit_polynomials(x, logs, whole=whole)
        rounding = np.fmin(np.spacing(abs(top)), 1)
        is_fitted = error < panels.UNRESOLVED
        log_harm = log_most - self._log_least_total[owner] + 2 * np.log(error)

        has_stalled = is_fitted & (_LEAST_GAIN * error > parent_error)
        # A jump stalls only the half that holds it. Noise stalls both, which share a parent.
        both = has_stalled[1:] & has_stalled[:-1] & (parent_error[1:] == parent_error[:-1])
        has_stalled = np.append(both, False) | np.append(False, both)
        stalls = np.where(has_stalled, stalls + 1, 0)
        # Many small steps look like noise at first, so a more harmful error gets more halvings.
        is_noise = has_stalled & (stalls >= 16 + log_harm / math.log(10))
        is_accurate = is_fitted & (error <= TOLERANCE + 8 * rounding)
        is_good = is_accurate | is_noise | (log_harm <= LOG_NEGLIGIBLE) | (top == -np.inf)
        step = step_at(np.maximum(-start, stop), whole=whole)
        is_narrow = stop - start < 2 * panels.LEAST_STEPS * step
        if whole:  # These go on until they can be listed, if float64 can tell them apart.
            is_narrow &= step > 1
        if (is_narrow & ~is_good).any():
            self._too_narrow.append(opened.where(is_narrow & ~is_good & (error > 1e-4)))

        is_done = is_good | is_narrow
        curved, flat = is_done & is_fitted, is_done & ~is_fitted
        total_error = np.minimum(error + rounding, 1)
        if curved.any():
            found = (each[curved] for each in (owner, x, top, series, total_error))
            self._done.append(panels.polynomial_panels(*found, whole=whole))
        if flat.any():
            self._done.append(
                Panels.flat(owner[flat], start[flat], stop[flat], top[flat], np.ones(flat.sum()))
            )
        parents = opened._replace(stalls=stalls).where(~is_done)
        return _halves(parents, error[~is_done], whole=whole)

    def _refine(self, first: _Open) -> None:
        waiting = [first]
        while waiting:
            opened = waiting.pop(0)
            if opened.owner.size > _BLOCK:
                # Each block gets pairs of panels from every law, since a call evaluates all laws.
                is_even = np.arange(opened.owner.size) // 2 % 2 == 0
                waiting += [opened.where(is_even), opened.where(~is_even)]
                continue
            self._panels_left -= opened.owner.size
            if self._panels_left < 0:
                raise TooIrregular("is too irregular, or too imprecise, to integrate")
            if self._whole:
                is_short = opened.stop - opened.start <= _MOST_LISTED
                is_short &= abs(opened.start) < 2.0**53
                if is_short.any():
                    self._list_singly(opened.where(is_short))
                    opened = opened.where(~is_short)
            if opened.owner.size:
                waiting.append(self._round(opened))

    def _locate_breaks(self) -> Places:
        """Find, in each panel that was too narrow to halve, the float where most changes."""
        if self._whole or not self._too_narrow:
            return Places()
        narrow = _Open._make(map(np.concatenate, zip(*self._too_narrow, strict=True)))
        step = np.spacing(np.minimum(abs(narrow.start), abs(narrow.stop)))
        is_new = abs(narrow.start - narrow.anchor) > 8 * SLIVER_FLOATS * step
        owner, start, step = narrow.owner[is_new], narrow.start[is_new], step[is_new]
        self._panels_left -= 32 * owner.size
        if not owner.size or self._panels_left < 0:
            return Places()
        x = start[:, None] + step[:, None] * np.arange(-2, 4 * panels.LEAST_STEPS + 3)
        logs = self._integrand.log_f(owner, x)
        changes = abs(np.diff(np.nan_to_num(logs, nan=-1e300, posinf=1e300, neginf=-1e300)))
        changes = changes[:, 1:] + changes[:, :-1]
        place = x[np.arange(owner.size), changes.argmax(axis=1) + 1]
        # Several panels beside one singularity point at it, and the nearest sees the most change.
        order = np.lexsort((place, owner))
        owner, place, strength = owner[order], place[order], changes.max(axis=1)[order]
        is_apart = (np.diff(owner) != 0) | (np.diff(place) > 8 * SLIVER_FLOATS * step[order][1:])
        cluster = np.append(0, np.cumsum(is_apart))
        strongest = np.lexsort((-strength, cluster))[np.unique(cluster, return_index=True)[1]]
        return Places(owner[strongest], place[strongest])

    def _refuse_divergence(self, slivers: Panels, diverges: NDArray[np.bool_]) -> None:
        """Refuse a sliver with no finite integral, or make a normalised law's total infinite."""
        diverges &= slivers.log_mass - self._log_least_total[slivers.owner] > LOG_NEGLIGIBLE
        if diverges.any() and not self._integrand.normalised:
            end = np.where(slivers.rim == slivers.stop, slivers.start, slivers.stop)[diverges][0]
            raise CannotIntegrate(
                f"has no finite {'sum' if self._whole else 'integral'}: its mass grows without "
                f"limit towards {number(end)}"
            )
        slivers.log_mass[diverges] = np.inf

    @np.errstate(all="ignore")
    def run(self) -> Panels:
        """Return panels that cover the bounds, or raise `CannotIntegrate`."""
        for _ in range(_MOST_RESTARTS):
            slivers, diverges, opened = self._begin()
            self._done, self._too_narrow = [slivers], []
            self._refine(opened)
            self._refuse_divergence(slivers, diverges)
            found = self._locate_breaks()
            if not found.x.size:
                break
            self.found_breaks = self.found_breaks.plus(found)
            self._breaks = self._breaks.plus(found).distinct()
        return Panels.joined(self._done)
