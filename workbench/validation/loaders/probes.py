"""What each worker of a loader does during an audit, and the records that it sends back.

The problem. In training, every worker gets different samples, so shared noise hides behind the
data. And a worker's generators can be seen only from inside its process.

The idea. We give PyTorch a `Probe` in place of the dataset. PyTorch starts and seeds its workers as
usual. In each, the probe shows the user's dataset to `get_worker_info()`, runs the user's
`worker_init_fn`, and then fetches and collates the same few samples again and again. Whatever then
differs from one round to the next is noise.

A *request* is what a worker is asked for at one time: a list of keys, or one key if the loader has
no batches. An `IterableDataset` takes no requests, so there the probe reads the stream's start.
"""

import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.loaders.items import UNREADABLE, Field, fields_of, whole_digest
from workbench.validation.loaders.watching import Trace, Watch, reseed, states_of
from workbench.validation.pipelines.state import FIRST_ITEMS, Snapshot

#: Each request is repeated this often, after one round that lets caches fill.
ROUNDS = 6
#: One request is then repeated this often in a row, to show a lag between two streams.
RUN = 96
#: For this many requests, we look for generators that are seeded anew for each item.
_CLOSELY_WATCHED = 12
#: We read `samples` times this many items of an iterable, or of a dataset that is one rank's own.
READ_PER_SAMPLE = 8
_MOST_COLLATED = 256
#: This many items in a row identify the place at which a stream starts.
_START_ITEMS = 8
#: Other seeds are tried until a stream has started this often at a place where it started before.
ENOUGH_RETURNS = 16
#: This is room for arrays of indices that a stream shuffles in place.
_MOST_BYTES_FOR_A_READING = 2**24
_END = object()

Fields = dict[str, Field]


class LoaderRaised(Exception):
    """The user's code raised. The arguments are the error's last line, and its traceback."""


@contextmanager
def users_code() -> Iterator[None]:
    """Turn any error into a `LoaderRaised`, which can pass between processes."""
    try:
        yield
    except LoaderRaised:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.filename != __file__]
        summary = f"{type(error).__name__}: {error}"
        raise LoaderRaised(summary, "".join(traceback.format_list(theirs[-6:])) + summary) from None


class Plan(NamedTuple):
    """What a worker is to do in one epoch."""

    requests: list[Any]
    samples: int
    #: Whether to find out what the dataset holds, since another rank's may hold something else.
    reads_contents: bool = False
    #: Whether to find out where a long stream starts with other seeds.
    tries_seeds: bool = False


@dataclass
class Repeats:
    """What one worker made of the same requests, round after round."""

    #: The number of requests that it served.
    made: int
    traces: dict[str, Trace]
    #: For each field that varied: a row for each request, which ranks its values over the rounds.
    ranks: dict[str, NDArray[np.int8]]
    #: For each field that varied in the run of one request, the ranks of its values there.
    run: dict[str, NDArray[np.int8]]
    #: For each generator that is seeded anew for each item, its state after each distinct request.
    reseeded: dict[str, tuple[int | None, ...]]
    #: The generators that are drawn from when a sample is first asked for, and less or not later.
    first_access: set[str]
    #: One digest of all the items in the last round.
    digest: int
    unreadable: list[str]
    #: Each field's digest at each index read. The list is empty if pinning left the field noisy.
    contents: dict[str, list[int]] | None = None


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
    #: For those of them that we can seed, the first few items with each of many other seeds.
    starts: dict[str, list[tuple[int, ...]]]
    has_ended: bool
    unreadable: list[str]

    @property
    def made(self) -> int:
        return len(self.items)

    @property
    def pinned(self) -> list[int]:
        return self.second_reading[1:]


def _centred_ranks(values: list[Field]) -> list[int]:
    """For each value, count the values below it and take away those above. Ties get equal ranks.

    >>> _centred_ranks([Field(7.0, 1), Field(2.0, 2), Field(7.0, 1)])
    [1, -2, 1]
    """
    return [sum((value > other) - (value < other) for other in values) for value in values]


def _ranks_by_field(rows: list[list[Fields]]) -> dict[str, NDArray[np.int8]]:
    """Rank each field within each row. A field that an item lacks counts as one more value."""
    names = dict.fromkeys(name for row in rows for item in row for name in item)
    ranks = {}
    for name in names:
        values = [[item.get(name, UNREADABLE) for item in row] for row in rows]
        if any(len(set(row)) > 1 for row in values):
            ranks[name] = np.array(list(map(_centred_ranks, values)), np.int8)
    return ranks


def _columns(items: list[Fields]) -> dict[str, list[int]]:
    """Return each field's digest in every item."""
    names = dict.fromkeys(name for item in items for name in item)
    return {name: [item.get(name, UNREADABLE).digest for item in items] for name in names}


def _digests(items: list[Fields], leaving_out: set[str]) -> list[int]:
    kept = ({name: item[name] for name in item if name not in leaving_out} for item in items)
    return list(map(whole_digest, kept))


def _unreadable(fields: Fields) -> list[str]:
    return [name for name, field in fields.items() if field == UNREADABLE]


def unwrapped(dataset: Any) -> tuple[Any, list[Any]]:
    """Return the dataset inside any `Subset`s, and their lists of indices from the outside in."""
    index_lists = []
    while isinstance(dataset, sys.modules["torch"].utils.data.Subset):
        index_lists.append(dataset.indices)
        dataset = dataset.dataset
    return dataset, index_lists


def length_of(thing: Any) -> int | None:
    """Return the length of a dataset or a sampler, if it has one."""
    try:
        return len(thing)
    except (TypeError, NotImplementedError, OverflowError):
        return None


def start_worker(worker: int) -> None:
    """Serve as the `worker_init_fn` of a loader whose dataset is a probe."""
    info = sys.modules["torch"].utils.data.get_worker_info()
    probe = info.dataset
    object.__setattr__(info, "dataset", probe.dataset)  # PyTorch forbids plain assignment.
    try:
        with users_code():
            if probe.worker_init_fn is not None:
                probe.worker_init_fn(worker)
    except LoaderRaised as error:
        probe.failure = error


class Probe:
    """A dataset whose key is a `Plan`, and whose item is the record of carrying that plan out."""

    def __init__(self, loader: Any) -> None:
        self.dataset = loader.dataset
        self.collate_fn = loader.collate_fn
        self.worker_init_fn = loader.worker_init_fn
        self.batch_size = loader.batch_size
        self.has_batches = loader.batch_sampler is not None
        self.failure: LoaderRaised | None = None

    def __getitem__(self, plan: Plan) -> Repeats | Stream | LoaderRaised:
        is_iterable = isinstance(self.dataset, sys.modules["torch"].utils.data.IterableDataset)
        try:
            return self.failure or (self._read(plan) if is_iterable else self._repeat(plan))
        except LoaderRaised as error:
            return error

    def _watch(self) -> Watch:
        # The namespace gives each generator a name such as "dataset.transform.rng".
        parts = {name: vars(self)[name] for name in ("dataset", "collate_fn", "worker_init_fn")}
        return Watch(SimpleNamespace(**parts))

    # A dataset with keys.

    def _look_up(self, dataset: Any, request: Any) -> Any:
        if not self.has_batches:
            return dataset[request]
        if getattr(dataset, "__getitems__", None):
            return dataset.__getitems__(list(request))
        return [dataset[key] for key in request]

    def _fetch(self, request: Any) -> Any:
        with users_code():
            return self.collate_fn(self._look_up(self.dataset, request))

    def _repeat(self, plan: Plan) -> Repeats:
        watch = self._watch()

        def traced(request: Any) -> Fields:
            fields = fields_of(self._fetch(request))
            watch.step()
            return fields

        first_access = self._drawn_at_first_access(watch, plan.requests[:_CLOSELY_WATCHED])
        for request in plan.requests[_CLOSELY_WATCHED:]:
            traced(request)
        watch.look_for_more()
        rounds = [list(map(traced, plan.requests)) for _ in range(ROUNDS)]
        by_request = [list(items) for items in zip(*rounds, strict=True)]
        variety = [len(set(map(whole_digest, items))) for items in by_request]
        liveliest = plan.requests[int(np.argmax(variety))]
        run = [traced(liveliest) for _ in range(RUN if max(variety) > 1 else 0)]
        traces = watch.traces()
        return Repeats(
            made=(ROUNDS + 1) * len(plan.requests) + len(run),
            traces=traces,
            ranks=_ranks_by_field(by_request),
            run={name: rows[0] for name, rows in _ranks_by_field([run]).items()},
            reseeded=self._reseeded(watch, plan.requests),
            first_access=first_access,
            digest=hash(tuple(map(whole_digest, rounds[-1]))),
            unreadable=_unreadable(rounds[-1][0]),
            contents=self._contents(watch, plan.samples) if plan.reads_contents else None,
        )

    def _drawn_at_first_access(self, watch: Watch, requests: list[Any]) -> set[str]:
        """Make each request for the first time, and find the generators whose draws are cached.

        We wind the generators back and make the request again. Without a cache, it draws the same
        numbers as before, and so leaves the generators in the same states.
        """
        met: dict[int, Any] = {}

        def outcome(request: Any) -> set[tuple[str, int]]:
            _, drawn = watch.drawn_during(partial(self._fetch, request))
            watched = {name: drawn[name] for name in drawn if name in watch.generators}
            # A new generator may get a new seed each time, so only its being made is compared.
            new = {name for name in drawn.keys() - watched.keys() if id(drawn[name]) not in met}
            met.update({id(generator): generator for generator in drawn.values()})
            return {*states_of(watched).items(), *((name, 0) for name in new)}

        def drawn_only_once(request: Any) -> set[str]:
            before = Snapshot(*watch.generators.values())
            if not (first := outcome(request)):
                return set()
            with Snapshot(*watch.generators.values()):
                before.restore()
                return {name for name, _ in first - outcome(request)}

        counts: Counter[str] = Counter()
        for request in requests:
            counts.update(drawn_only_once(request))
            watch.step()
        # One such request may only have set the dataset up. And if a request that has been made
        # before still draws differently each time, the cause is no cache.
        names = {name for name, count in counts.items() if count > 1}
        return names.difference(*map(drawn_only_once, requests if names else []))

    def _reseeded(self, watch: Watch, requests: list[Any]) -> dict[str, tuple[int | None, ...]]:
        """Find the generators that a request leaves in the same state each time that it is made."""

        def states_after(request: Any) -> set[tuple[str, int]]:
            watch.nudge()
            _, drawn = watch.drawn_during(partial(self._fetch, request))
            return set(states_of(drawn).items())

        # Requests that end in the same key would leave the same state, so we take one of them.
        ends = [request[-1] if self.has_batches else request for request in requests]
        distinct = list(dict(zip(map(repr, ends), requests, strict=True)).values())
        # A seed that is drawn from a small range may come twice by chance, but not every time.
        twice = [
            (states_after(request), states_after(request))
            for request in islice(cycle(distinct), _CLOSELY_WATCHED)
        ]
        unsteady = {name for first, second in twice for name, _ in first ^ second}
        by_request = [dict(first) for first, _ in twice[: len(distinct)]]
        names = sorted({name for states in by_request for name in states} - unsteady)
        return {name: tuple(states.get(name) for states in by_request) for name in names}

    def _contents(self, watch: Watch, samples: int) -> dict[str, list[int]] | None:
        """Read both ends of the dataset with pinned noise, so that equal samples look equal."""
        dataset, _ = unwrapped(self.dataset)
        indices = range(length_of(dataset) or 0)
        half = samples * READ_PER_SAMPLE // 2

        def pinned(index: int) -> Fields:
            watch.pin()
            with users_code():
                item = self._look_up(dataset, [index] if self.has_batches else index)
            return fields_of(item)

        try:
            with Snapshot(*watch.generators.values()):  # Later epochs must not start from the pin.
                items = [pinned(index) for index in (*indices[:half], *indices[half:][-half:])]
                again = [pinned(index) for index in indices[:samples]]
        except LoaderRaised:  # The dataset need not accept keys that its sampler never gives.
            return None
        return {
            name: column[: len(items)] if column[: len(again)] == column[len(items) :] else []
            for name, column in _columns(items + again).items()
        }

    # An IterableDataset.

    def _open(self, watch: Watch) -> tuple[Any, Callable[[], Any], dict[str, Any]]:
        """Return the first item, a function that gives the next, and the generators used so far."""

        def items() -> Iterator[Any]:
            with users_code():
                yield from self.dataset

        next_item = partial(next, items(), _END)
        first, drawn = watch.drawn_during(next_item)
        watch.look_for_more()
        watch.add(drawn)
        watch.moved()  # The traces begin after the first item.
        return first, next_item, drawn

    def _read(self, plan: Plan) -> Stream:
        most = plan.samples * READ_PER_SAMPLE
        start = self._snapshot()
        watch = self._watch()
        seedable = dict(watch.generators)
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
            starts = {
                name: self._starts(start, seedable[name], plan.samples, opening[name])
                for name in opening
                if name in seedable and plan.tries_seeds and not has_ended
            }
        return Stream(
            traces=traces,
            collate_traces=collate_traces,
            opening={name: state for name, state in opening.items() if name not in traces},
            items=digests,
            columns=_columns(items),
            second_reading=list(map(whole_digest, pinned)),
            effects=effects,
            first_states=opening,
            starts=starts,
            has_ended=has_ended,
            unreadable=_unreadable(items[0]) if items else [],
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
        return self._pinned_items(most, seeds)

    def _pinned_items(self, most: int, seeds: Mapping[str, int | None]) -> list[Fields]:
        items: list[Fields] = []
        watch = self._watch()
        item, next_item, _ = self._open(watch)
        while item is not _END and len(items) < most:
            items.append(fields_of(item))
            watch.pin(seeds)
            item = next_item()
        return items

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
        again = _columns(self._read_pinned(start, plan.samples))
        earlier = _columns(pinned[: plan.samples])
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

    def _starts(
        self, start: Snapshot, generator: Any, most: int, state: int
    ) -> list[tuple[int, ...]]:
        """Open the stream with up to `most` other seeds for one generator, and read its start."""
        starts: list[tuple[int, ...]] = []
        for seed in np.random.SeedSequence(state).generate_state(most).tolist():
            start.restore()
            reseed(generator, seed)
            _, *items = self._pinned_items(1 + _START_ITEMS, {}) or [{}]
            starts.append(tuple(map(whole_digest, items)))
            if len(starts) - len(set(starts)) >= ENOUGH_RETURNS:
                break
        return starts
