"""What each worker of a loader does during an audit, and the records that it sends back.

The problem. In training, every worker gets different samples, so shared noise hides behind the
data. And a worker's generators can be seen only from inside its process.

The idea. We give PyTorch a `Probe` in place of the dataset. PyTorch starts and seeds its workers as
usual. In each, the probe shows the user's dataset to `get_worker_info()`, runs the user's
`worker_init_fn`, and then fetches and collates the same few samples again and again. Whatever then
differs from one round to the next is noise.

A *request* is what a worker is asked for at one time: a list of keys, or one key if the loader has
no batches. An `IterableDataset` takes no requests, so `streams.py` has another probe for it.
"""

import sys
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.loaders.items import UNREADABLE, Field, fields_of, whole_digest
from workbench.validation.loaders.watching import Trace, Watch, states_of
from workbench.validation.pipelines.state import Snapshot

#: Each request is repeated this often, after one round that lets caches fill.
ROUNDS = 6
#: One request is then repeated this often in a row, to show a lag between two streams.
RUN = 96
#: For this many requests, we look for generators that are seeded anew for each item.
_CLOSELY_WATCHED = 12
#: We read `samples` times this many items of an iterable, or of a dataset that is one rank's own.
READ_PER_SAMPLE = 8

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
    #: Whether every round gave the same items as the very first.
    is_constant: bool
    #: One digest of all the items in the last round.
    digest: int
    unreadable: list[str]
    #: Each field's digest at each index read. The list is empty if pinning left the field noisy.
    contents: dict[str, list[int]] | None = None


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


def columns_of(items: list[Fields]) -> dict[str, list[int]]:
    """Return each field's digest in every item."""
    names = dict.fromkeys(name for item in items for name in item)
    return {name: [item.get(name, UNREADABLE).digest for item in items] for name in names}


def unreadable_in(fields: Fields) -> list[str]:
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

    def __getitem__(self, plan: Plan) -> Any:
        try:
            return self.failure or self.carry_out(plan)
        except LoaderRaised as error:
            return error

    def carry_out(self, plan: Plan) -> Any:
        """Return this worker's record of one epoch."""
        return self._repeat(plan)

    def _watch(self) -> Watch:
        # The namespace gives each generator a name such as "dataset.transform.rng".
        parts = {name: vars(self)[name] for name in ("dataset", "collate_fn", "worker_init_fn")}
        return Watch(SimpleNamespace(**parts))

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

        closely, others = plan.requests[:_CLOSELY_WATCHED], plan.requests[_CLOSELY_WATCHED:]
        first_round, first_access = self._first_access(watch, closely)
        first_round += map(traced, others)
        watch.look_for_more()
        rounds = [list(map(traced, plan.requests)) for _ in range(ROUNDS)]
        by_request = [list(items) for items in zip(*rounds, strict=True)]
        variety = [len(set(map(whole_digest, items))) for items in by_request]
        liveliest = plan.requests[int(np.argmax(variety))]
        run = [traced(liveliest) for _ in range(RUN if max(variety) > 1 else 0)]
        traces = watch.traces()
        first_access |= {
            name
            for name, trace in traces.items()
            if len(trace.steps) > 1 and trace.steps[-1][0] < len(first_round)
        }
        return Repeats(
            is_constant=all(items == first_round for items in rounds),
            made=(ROUNDS + 1) * len(plan.requests) + len(run),
            traces=traces,
            ranks=_ranks_by_field(by_request),
            run={name: rows[0] for name, rows in _ranks_by_field([run]).items()},
            reseeded=self._reseeded(watch, plan.requests),
            first_access=first_access,
            digest=hash(tuple(map(whole_digest, rounds[-1]))),
            unreadable=unreadable_in(rounds[-1][0]),
            contents=self._contents(watch, plan.samples) if plan.reads_contents else None,
        )

    def _first_access(self, watch: Watch, requests: list[Any]) -> tuple[list[Fields], set[str]]:
        """Return each request's first item, and the generators whose draws are then cached.

        We wind the generators back and make the request again. Without a cache, it draws the same
        numbers as before, and so leaves the generators in the same states.
        """
        met: dict[int, Any] = {}

        def outcome(request: Any) -> tuple[Fields, set[tuple[str, int]]]:
            item, drawn = watch.drawn_during(partial(self._fetch, request))
            watched = {name: drawn[name] for name in drawn if name in watch.generators}
            # A new generator may get a new seed each time, so only its being made is compared.
            new = {name for name in drawn.keys() - watched.keys() if id(drawn[name]) not in met}
            met.update({id(generator): generator for generator in drawn.values()})
            return fields_of(item), {*states_of(watched).items(), *((name, 0) for name in new)}

        def drawn_only_once(request: Any) -> tuple[Fields, set[str]]:
            before = Snapshot(*watch.generators.values())
            item, first = outcome(request)
            if not first:
                return item, set()
            with Snapshot(*watch.generators.values()):
                before.restore()
                return item, {name for name, _ in first - outcome(request)[1]}

        items = []
        counts: Counter[str] = Counter()
        for request in requests:
            item, names = drawn_only_once(request)
            items.append(item)
            counts.update(names)
            watch.step()
        # One such request among several may only have set the dataset up.
        least = min(2, len(set(map(repr, requests))))
        names = {name for name, count in counts.items() if count >= least}
        # If a request that has been made before still draws differently, the cause is no cache.
        for request in requests if names else ():
            names -= drawn_only_once(request)[1]
        return items, names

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
            for name, column in columns_of(items + again).items()
        }
