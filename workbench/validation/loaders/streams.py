"""What each worker does with an `IterableDataset`, and the record that it sends back.

A stream cannot be asked for the same sample twice, but it can be opened again. So the worker reads
the stream's start as it comes, puts the dataset and the generators back, and reads it again with
some generators *pinned*: put in one fixed state before each item. `iterables.py` says what we learn
from comparing those readings.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from workbench.validation.loaders.items import fields_of, whole_digest
from workbench.validation.loaders.probes import (
    READ_PER_SAMPLE,
    Fields,
    Plan,
    Probe,
    columns_of,
    unreadable_in,
    users_code,
)
from workbench.validation.loaders.watching import NEW, Trace, Watch, reseed, states_of
from workbench.validation.pipelines.references import FIRST_ITEMS
from workbench.validation.pipelines.state import Snapshot

_MOST_COLLATED = 256
#: This many items in a row identify the place at which a stream starts.
_START_ITEMS = 8
#: Other seeds are tried until a stream has started this often at a place where it started before.
ENOUGH_RETURNS = 16
#: This is room for arrays of indices that a stream shuffles in place.
_MOST_BYTES_FOR_A_READING = 2**24
_END = object()


class Effect(NamedTuple):
    """Readings of a stream in which all generators but one are pinned, to show what that one does.

    They leave out any field that changes although everything is pinned.
    """

    free: list[int]
    pinned: list[int]
    #: For a stream that has not ended, a few digests with this generator pinned to another state.
    pinned_otherwise: list[int]
    #: Whether a field had to be left out.
    is_partial: bool


@dataclass
class Stream:
    """What one worker got from the start of an `IterableDataset`."""

    traces: dict[str, Trace]
    collate_traces: dict[str, Trace]
    #: The states of the generators that were drawn from before the first item, and never after.
    opening: dict[str, int]
    items: list[int]
    #: The digests of the same items, field by field.
    columns: dict[str, list[int]]
    #: The digests from a second reading, in which all noise is pinned after the first item.
    second_reading: list[int]
    #: What each generator in `traces` does to the items.
    effects: dict[str, Effect]
    #: The states after the first item, of all generators that were drawn from up to then.
    first_states: dict[str, int]
    #: For each of them, the first few items with many other seeds, or none if we cannot seed it.
    starts: dict[str, list[tuple[int, ...]]]
    has_ended: bool
    unreadable: list[str]

    @property
    def made(self) -> int:
        return len(self.items)

    @property
    def pinned(self) -> list[int]:
        return self.second_reading[1:]


def _digests(items: list[Fields], leaving_out: set[str]) -> list[int]:
    kept = ({name: item[name] for name in item if name not in leaving_out} for item in items)
    return list(map(whole_digest, kept))


def _pinned_items(
    item: Any, next_item: Callable[[], Any], pin: Callable[[], None], most: int
) -> list[Fields]:
    items: list[Fields] = []
    while item is not _END and len(items) < most:
        items.append(fields_of(item))
        pin()
        item = next_item()
    return items


class StreamProbe(Probe):
    """A probe that reads the start of an `IterableDataset`, several times over."""

    def _open(
        self, watch: Watch, new_seeds: Mapping[str, int] = {}
    ) -> tuple[Any, Callable[[], Any], dict[str, Any]]:
        """Return the first item, a function that gives the next, and the generators used so far."""

        def items() -> Iterator[Any]:
            with users_code():
                yield from self.dataset

        next_item = partial(next, items(), _END)
        first, drawn = watch.drawn_during(next_item, new_seeds)
        watch.look_for_more()
        watch.add(drawn)
        watch.moved()  # The traces begin after the first item.
        return first, next_item, drawn

    def carry_out(self, plan: Plan) -> Stream:
        most = plan.samples * READ_PER_SAMPLE
        start = self._snapshot()
        watch = self._watch()
        item, next_item, drawn = self._open(watch)
        opening = states_of(drawn)
        items: list[Fields] = []
        to_collate = []
        while item is not _END and len(items) < most:
            items.append(fields_of(item))
            if len(items) <= max(_MOST_COLLATED, self.batch_size or 1):
                to_collate.append(item)
            item = next_item()
            watch.step()
        digests = list(map(whole_digest, items))
        traces = watch.traces()
        has_ended = item is _END
        collate_traces = self._collate(to_collate)
        with self._snapshot():  # The next epoch must go on from where the first reading ended.
            pinned = self._read_pinned(start, most) if traces else items
            effects = self._effects(start, plan, list(traces), items, pinned, has_ended=has_ended)
            to_try = opening if plan.tries_seeds and not has_ended else {}
            starts = {
                name: self._starts(start, name, to_try[name], plan.samples) for name in to_try
            }
        return Stream(
            traces=traces,
            collate_traces=collate_traces,
            opening={name: state for name, state in opening.items() if name not in traces},
            items=digests,
            columns=columns_of(items),
            second_reading=list(map(whole_digest, pinned)),
            effects=effects,
            first_states=opening,
            starts=starts,
            has_ended=has_ended,
            unreadable=unreadable_in(items[0]) if items else [],
        )

    def _collate(self, items: list[Any]) -> dict[str, Trace]:
        watch = self._watch()
        size = self.batch_size or 1
        for start in range(0, len(items) - size + 1, size):
            with users_code():
                self.collate_fn(items[start : start + size] if self.has_batches else items[start])
            watch.step()
        return watch.traces()

    def _snapshot(self) -> Snapshot:
        """Keep what a reading depends on. The audit has its own full copy of the user's objects."""
        return Snapshot(self, most_bytes=_MOST_BYTES_FOR_A_READING, most_items=FIRST_ITEMS)

    def _read_pinned(
        self, start: Snapshot, most: int, seeds: Mapping[str, int | None] = {}
    ) -> list[Fields]:
        """Read the same epoch again, with the generators pinned before every item but the first."""
        start.restore()
        watch = self._watch()
        first, next_item, _ = self._open(watch)
        return _pinned_items(first, next_item, partial(watch.pin, seeds), most)

    def _effects(
        self,
        start: Snapshot,
        plan: Plan,
        names: list[str],
        plain: list[Fields],
        pinned: list[Fields],
        *,
        has_ended: bool,
    ) -> dict[str, Effect]:
        """Free one generator at a time, since one may shuffle while another makes noise."""
        if not names:
            return {}
        again = columns_of(self._read_pinned(start, plan.samples))
        earlier = columns_of(pinned[: plan.samples])
        unsteady = {field for field in earlier if earlier[field] != again.get(field)}
        effects = {}
        for name in names:
            is_alone = len(names) == 1
            free = plain if is_alone else self._read_pinned(start, len(plain), {name: None})
            otherwise = [] if has_ended else self._read_pinned(start, plan.samples, {name: 1})
            effects[name] = Effect(
                free=_digests(free, unsteady),
                pinned=_digests(pinned, unsteady),
                pinned_otherwise=_digests(otherwise, unsteady),
                is_partial=bool(unsteady),
            )
        return effects

    def _starts(self, start: Snapshot, name: str, state: int, most: int) -> list[tuple[int, ...]]:
        """Open the stream with up to `most` other seeds for one generator, and read its start."""
        starts: list[tuple[int, ...]] = []
        for seed in np.random.SeedSequence(state).generate_state(most).tolist():
            start.restore()
            watch = self._watch()
            if name in watch.generators:
                reseed(watch.generators[name], seed)
            is_new = name.startswith(NEW)
            first, next_item, drawn = self._open(watch, {name: seed} if is_new else {})
            if states_of(drawn).get(name) == state:  # Our seed had no effect.
                return []
            items = _pinned_items(first, next_item, watch.pin, 1 + _START_ITEMS)
            starts.append(tuple(map(whole_digest, items[1:])))
            if len(starts) - len(set(starts)) >= ENOUGH_RETURNS:
                break
        return starts
