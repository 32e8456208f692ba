"""Judging an `IterableDataset`, which cannot be asked for the same sample twice.

Each worker has read the start of its stream twice: as it comes, and with every generator pinned to
one state before each item. Pinning gives all items the same noise, so equal samples look equal.

Workers may rightly share the generator of a shuffle, and must if they then deal the shuffled items
out. To tell a shuffle from noise, each generator is left free in one more reading while the others
are pinned. If that changes only the order of the items, the generator shuffles. If it changes
their values, the generator makes noise.

A long stream may overlap another far beyond the start that we read, as when each worker shuffles
the list of files with its own seed and then takes every other file. So a long stream is also opened
with many other seeds. If two workers can start at the same place, their parts are not kept apart.
"""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

from workbench.validation.loaders import noise, rows, shards, shuffles
from workbench.validation.loaders.rows import RANKS, WORKERS, Source
from workbench.validation.loaders.running import RankRun
from workbench.validation.loaders.shards import LEAST_DIFFERENT, Overlap, commonplace
from workbench.validation.loaders.shared_states import pairs_sharing_states
from workbench.validation.loaders.streams import ENOUGH_RETURNS, Effect, Stream
from workbench.validation.reports.findings import Finding, note

Streams = Mapping[Source, Stream]

_FIXES = {
    WORKERS: "Each worker runs all of __iter__, so give it a part by get_worker_info().id, and "
    "if you shuffle before splitting, use one seed for all workers.",
    RANKS: "Give each rank a part by its number, and shuffle with one seed before splitting.",
}
_READ_MORE = "Pass a larger value for samples, or audit a shorter stream."
_LIMITS = (
    "An IterableDataset has no indices, so only the start of each worker's stream was read. The "
    "audit cannot see samples that no worker gets, noise from a generator that it cannot watch, or "
    "noise that is drawn all at once before the first item."
)


def _is_buffered(effect: Effect) -> bool:
    """Whether a stream that was cut short behaves as if this generator ran a shuffle buffer.

    Noise leaves each item in its place, whether it changes the item or not. A buffer moves items
    about. A very large buffer may give two readings with no item in common, but when it is pinned
    it passes its source on in order, and so gives the same items whatever the pin.
    """
    plain, pinned, otherwise = effect.free[1:], effect.pinned[1:], effect.pinned_otherwise[1:]
    if in_common := set(plain) & set(pinned):
        return 2 * sum(map(operator.eq, plain, pinned)) < len(in_common)
    return 2 * len(set(otherwise) & set(pinned)) > len(otherwise)


def _effects_of(name: str, streams: Streams) -> list[Effect]:
    return [stream.effects[name] for stream in streams.values() if name in stream.effects]


def _makes_noise(name: str, streams: Streams) -> bool:
    """Whether a generator changes which items come, and not only their order."""
    effects = _effects_of(name, streams)
    if _is_resampled(streams):
        return True
    if any(effect.is_partial for effect in effects):
        if all(len(set(effect.free)) <= 1 for effect in effects):
            return False  # No field is left to judge by.
        if all(effect.free == effect.pinned for effect in effects):
            return True  # It leaves the order alone, so its numbers go to the other fields.
    if not all(stream.has_ended for stream in streams.values()):
        return not all(map(_is_buffered, effects))
    free = {item for effect in effects for item in effect.free}
    return free != {item for effect in effects for item in effect.pinned}


def _rows_on_noise(streams: Streams, runs: list[RankRun], noisy: set[str]) -> Iterator[Finding]:
    shared = pairs_sharing_states({source: each.collate_traces for source, each in streams.items()})
    of_items = pairs_sharing_states({source: each.traces for source, each in streams.items()})
    shared |= {pair: names & noisy for pair, names in of_items.items() if names & noisy}
    if shuffling := {pair: names - noisy for pair, names in of_items.items() if names - noisy}:
        pair = min(shuffling, key=rows.simplest_first)
        found = f"{rows.pair_in_words(*pair)} share {noise.generators_in_words(shuffling[pair])}"
        if any(each.is_partial for name in shuffling[pair] for each in _effects_of(name, streams)):
            yield rows.in_doubt(
                "noise: buffer",
                "shuffle-or-noise",
                f"{found}. That is harmless if it only shuffles, but other noise, which the audit "
                "cannot hold still, hides what it does. Give each worker and epoch its own seed "
                "for it, or if it only shuffles, pass accept='shuffle-or-noise'.",
            )
        elif not all(stream.has_ended for stream in streams.values()):
            yield rows.not_tried(
                "noise: buffer",
                f"{found}, which shuffles the items. That is harmless unless it makes noise too, "
                f"which only the whole stream could show. {_READ_MORE}",
            )
    for kind in noise.relations_among(runs):
        yield noise.failure_by_states(kind, shared) or noise.nothing_shared(kind)


def _rows_on_caches(streams: Streams, noisy: set[str]) -> Iterator[Finding]:
    """Fail a stream that draws noise in the first epoch, and replays those items in the second."""
    for source, first in streams.items():
        later = streams.get(source._replace(epoch=1))
        if source.epoch or later is None or set(first.items) != set(later.items):
            continue
        if cached := noisy & first.traces.keys() - later.traces.keys():
            yield noise.failure_of_cache(cached)
            return


def _row_on_shuffle(streams: Streams, noisy: set[str]) -> Finding:
    """Fail two epochs that give the same items in the same order, from the same random numbers."""
    by_worker: dict[Source, list[Source]] = {}
    for source in streams:
        by_worker.setdefault(source._replace(epoch=0), []).append(source)
    for a, b in (pair for sources in by_worker.values() for pair in combinations(sources, 2)):
        first, second = streams[a], streams[b]
        names = {name for name, _ in first.opening.items() & second.opening.items()}
        shufflers = {
            name
            for name in first.traces.keys() & second.traces.keys() - noisy
            if first.traces[name].steps == second.traces[name].steps
        }
        names |= shufflers
        if not noisy:
            is_repeated = first.items == second.items and len(set(first.items)) > 1
        elif any(first.effects[name].free != first.effects[name].pinned for name in shufflers):
            is_repeated = True
        else:
            is_repeated = first.pinned == second.pinned and len(set(first.pinned)) > 1
        if is_repeated and names and first.opening == second.opening:
            who = noise.generators_in_words(names)
            return rows.failed(
                shuffles.NAME,
                "shuffle-repeats",
                f"{rows.pair_in_words(a, b)} shuffle or augment the items in the same way, since "
                f"both draw the same random numbers from {who}. Put the epoch into its seed, "
                "through a set_epoch method. Counting epochs in __iter__ fails with workers, "
                "since each counts in its own copy of the dataset. Persistent workers see "
                "set_epoch only if it writes to a multiprocessing.Value.",
                cause=who,
                details={"rank": a.rank, "epochs": [a.epoch, b.epoch]},
            )
    return rows.passed(shuffles.NAME, "No shuffle was found to repeat.")


def _samples(stream: Stream, *, pinned: bool) -> list[int]:
    """Return a stream's samples. One that has not ended may have come round to them again."""
    items = stream.second_reading if pinned else stream.items
    different = list(dict.fromkeys(items))
    has_come_round = set(items[-LEAST_DIFFERENT:]) <= set(items[:-LEAST_DIFFERENT])
    if stream.has_ended or not has_come_round or len(different) < LEAST_DIFFERENT:
        return items
    common = commonplace([items])
    return [item for item in different if item not in common]


def _groups_of_shards(streams: Streams, kind: str) -> Iterator[dict[int, list[Stream]]]:
    """Yield each set of shards that should not overlap: each shard's streams, by its number."""
    groups: dict[tuple[int, int], dict[int, list[Stream]]] = {}
    for (rank, epoch, worker), stream in streams.items():
        group, number = ((epoch, 0), rank) if kind == RANKS else ((epoch, rank), worker or 0)
        groups.setdefault(group, {}).setdefault(number, []).append(stream)
    return iter(groups.values())


def _is_resampled(streams: Streams) -> bool:
    """Whether each item is a fresh draw, so that pinning makes one item come every time."""
    return all(
        len(set(each.pinned)) <= 1 and each.traces for each in streams.values() if each.items
    )


def _recurs(values: Mapping[Source, list[int]]) -> bool:
    """Whether the first epoch's values come again later, as samples that are free of noise do."""
    first = {value for source in values if not source.epoch for value in values[source]}
    later = {value for source in values if source.epoch for value in values[source]}
    return 2 * len(first & later) >= len(first)


def _items_recur(streams: Streams) -> bool:
    return _recurs({source: stream.pinned for source, stream in streams.items()})


def _without_lasting_noise(streams: Streams) -> Streams:
    """Leave out the fields whose noise pinning did not stop, if others remain, such as an id."""
    if _items_recur(streams) or _is_resampled(streams):
        return streams
    steady = [
        name
        for name in dict.fromkeys(name for stream in streams.values() for name in stream.columns)
        if _recurs({source: stream.columns.get(name, []) for source, stream in streams.items()})
    ]

    def reduced(stream: Stream) -> Stream:
        columns = [stream.columns[name] for name in steady if name in stream.columns]
        return replace(stream, second_reading=list(map(hash, zip(*columns, strict=True))))

    return {source: reduced(stream) for source, stream in streams.items()} if steady else streams


def _seeded_apart(group: dict[int, list[Stream]]) -> set[str]:
    """Name the generators that the shards draw from, with seeds of their own, as they open."""
    first, *others = (shard[0].first_states for shard in group.values())
    return {name for name in first if any(other.get(name) != first[name] for other in others)}


def _starts_of(shard: list[Stream], name: str) -> list[tuple[int, ...]]:
    return [start for stream in shard for start in stream.starts.get(name, [])]


def _failure_of_starts(streams: Streams, kind: str) -> Finding | None:
    """Fail shards that can start at the same place, each by a seed of its own."""
    for group in _groups_of_shards(streams, kind):
        for name in sorted(_seeded_apart(group)):
            places = [
                [start for start in set(_starts_of(shard, name)) if len(set(start)) > 2]
                for shard in group.values()
            ]
            overlap = Overlap.of(places)
            if overlap.between and min(len(places[each]) for each in overlap.pair) > 1:
                first, second = (list(group)[place] for place in overlap.pair)
                who = noise.generators_in_words([name])
                return rows.failed(
                    f"{shards.NAME}: {kind}",
                    shards.OVERLAP,
                    f"{kind.capitalize()} {first} and {second} can yield the same samples, since "
                    f"each chooses its part with {who}, which has a different seed in each. Split "
                    f"the data before shuffling it, or shuffle with one seed for all {kind}.",
                    cause=who,
                    details={kind: [first, second]},
                )
    return None


def _keep_to_their_parts(streams: Streams, kind: str) -> bool:
    """Whether the shards often meet their own samples of other epochs, and never each other's."""
    common = commonplace([stream.pinned for stream in streams.values()])
    first_met: dict[int, Source] = {}
    returns = 0
    for source, stream in streams.items():
        was_known = False
        for item in (item for item in stream.pinned if item not in common):
            earlier = first_met.setdefault(item, source)
            if earlier.rank != source.rank or (kind == WORKERS and earlier.worker != source.worker):
                return False
            is_known = earlier.epoch != source.epoch
            returns += is_known and not was_known  # The rows of one file count as one return.
            was_known = is_known
    return returns >= 2 * ENOUGH_RETURNS


def _starts_move(streams: Streams) -> bool:
    """Whether a worker's stream starts at different places in different epochs."""
    return any(
        stream.pinned[:LEAST_DIFFERENT] != first.pinned[:LEAST_DIFFERENT]
        for source, stream in streams.items()
        if (first := streams.get(source._replace(epoch=0)))
    )


def _may_choose_parts(streams: Streams, kind: str) -> set[str]:
    """Name the generators with seeds of their own that were not seen to keep the shards apart."""
    if not _starts_move(streams) or _keep_to_their_parts(streams, kind):
        return set()
    group = next(_groups_of_shards(streams, kind))
    names = set()
    for name in _seeded_apart(group):
        # A stream that returns to its own starts would by then have met another's, if it could.
        tried = [stream.starts.get(name, []) for shard in group.values() for stream in shard]
        if sum(len(starts) - len(set(starts)) for starts in tried) < ENOUGH_RETURNS:
            names.add(name)
    return names


def _row_on_shards(streams: Streams, kind: str) -> Finding:
    name = f"{shards.NAME}: {kind}"
    if _is_resampled(streams):
        return rows.passed(name, f"Each item is a fresh draw, so {kind} have no shards to keep to.")
    can_tell = False
    for group in _groups_of_shards(streams, kind):
        for pinned in (False, True):
            # Copies among one rank's workers are the other row's concern.
            parts = [[_samples(each, pinned=pinned) for each in shard] for shard in group.values()]
            common = commonplace([part for shard in parts for part in shard])
            parts = [[[x for x in part if x not in common] for part in shard] for shard in parts]
            within = sum(len(part) - len(set(part)) for shard in parts for part in shard)
            overlap = Overlap.of([list(set().union(*shard)) for shard in parts])
            overlap = overlap._replace(within=within)
            can_tell |= overlap.can_tell_samples_apart and pinned
            is_whole = overlap.between >= overlap.distinct > 1
            if overlap.can_tell_samples_apart and (is_whole or overlap.exceeds_padding(len(parts))):
                first, second = (list(group)[place] for place in overlap.pair)
                return rows.failed(
                    name,
                    shards.OVERLAP,
                    f"{kind.capitalize()} {first} and {second} yield the same samples: "
                    f"{overlap.between:,} of the {overlap.between + overlap.distinct:,} that were "
                    f"read in an epoch are copies. {_FIXES[kind]}",
                    details={kind: [first, second], "repeated": overlap.between},
                )
    if failure := _failure_of_starts(streams, kind):
        return failure
    have_ended = all(stream.has_ended for stream in streams.values())
    if not can_tell or (have_ended and not _items_recur(streams)):
        return rows.in_doubt(
            name,
            "samples-unknown",
            f"The items are too alike, or too noisy, to show whether two {kind} yield the same "
            "sample. Add a sample's id to each item, or audit the dataset without its noise.",
        )
    if not have_ended and (names := _may_choose_parts(streams, kind)):
        return rows.in_doubt(
            name,
            "split-unknown",
            f"Before its first item, each of the {kind} draws from "
            f"{noise.generators_in_words(names)} with a seed of its own. If that shuffles the data "
            f"before it is split, the {kind} overlap, and too little was read to tell. "
            f"{_READ_MORE}",
        )
    if not _items_recur(streams):
        return rows.not_tried(
            name,
            f"No two {kind} were seen to yield the same sample, but too small a part of a changing "
            f"stream was read to rule it out. {_READ_MORE}",
        )
    extent = "" if have_ended else ", as far as their streams were read"
    return rows.passed(name, f"No two {kind} yield the same sample{extent}.")


def judge_iterable(runs: list[RankRun]) -> Iterator[Finding]:
    """Yield the rows and notes on an `IterableDataset`."""
    streams: Streams = noise.records_by_source(runs)
    if not any(stream.items for stream in streams.values()):
        yield rows.in_doubt("noise", "nothing-read", "The dataset yields no item.")
        return
    drawn = {name for stream in streams.values() for name in stream.traces}
    noisy = {name for name in drawn if _makes_noise(name, streams)}
    yield from _rows_on_noise(streams, runs, noisy)
    yield from _rows_on_caches(streams, noisy)
    yield _row_on_shuffle(streams, noisy)
    for kind in noise.relations_among(runs):
        if kind in _FIXES:
            yield _row_on_shards(_without_lasting_noise(streams), kind)
    yield from noise.rows_on_unreadable({x for each in streams.values() for x in each.unreadable})
    yield note("iterable-dataset", _LIMITS)
