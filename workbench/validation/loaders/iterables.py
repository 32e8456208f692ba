"""Judging an `IterableDataset`, which cannot be asked for the same sample twice.

Each worker has read the start of its stream twice: as it comes, and with every generator pinned to
one state before each item. Pinning gives all items the same noise, so equal samples look equal.

That second reading also tells noise from shuffling. Workers may rightly share the generator of a
shuffle, and must if they then deal the shuffled items out. If pinning changes only the order of the
items, the generators shuffle. If it changes their values, the generators make noise.
"""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

from workbench.validation.loaders import noise, rows, shards, shuffles
from workbench.validation.loaders.probes import Stream
from workbench.validation.loaders.rows import RANKS, WORKERS, Source
from workbench.validation.loaders.running import RankRun
from workbench.validation.loaders.shards import Overlap
from workbench.validation.loaders.shared_states import pairs_sharing_states
from workbench.validation.reports.findings import Finding, note

Streams = Mapping[Source, Stream]

#: An endless stream with fewer different items than this may be giving labels, and not samples.
_LEAST_DIFFERENT = 8
_FIXES = {
    WORKERS: "Each worker runs all of __iter__, so give it a part by get_worker_info().id.",
    RANKS: "Give each rank a part by its number, and shuffle with one seed before splitting.",
}
_LIMITS = (
    "An IterableDataset has no indices, so only the start of each worker's stream was read. The "
    "audit cannot see samples that no worker gets, noise from a generator that it cannot watch, or "
    "noise that is drawn all at once before the first item."
)


def _is_buffered(stream: Stream) -> bool:
    """Whether a stream that was cut short behaves as if its generators ran a shuffle buffer.

    Noise leaves each item in its place, whether it changes the item or not. A buffer moves items
    about. A very large buffer may give two readings with no item in common, but when it is pinned
    it passes its source on in order, and so gives the same items whatever the pin.
    """
    plain, pinned, otherwise = stream.items[1:], stream.pinned, stream.pinned_otherwise[1:]
    if in_common := set(plain) & set(pinned):
        return 2 * sum(map(operator.eq, plain, pinned)) < len(in_common)
    return 2 * len(set(otherwise) & set(pinned)) > len(otherwise)


def _has_noise(streams: Streams) -> bool:
    """Whether pinning the generators changes which items come, and not only their order."""
    drawing = [stream for stream in streams.values() if stream.traces]
    if not drawing or _is_resampled(streams):
        return bool(drawing)
    if not all(stream.has_ended for stream in streams.values()):
        return not all(map(_is_buffered, drawing))
    plain = {item for stream in streams.values() for item in stream.items}
    return plain != {item for stream in streams.values() for item in stream.second_reading}


def _rows_on_noise(streams: Streams, runs: list[RankRun], *, has_noise: bool) -> Iterator[Finding]:
    shared = pairs_sharing_states({source: each.collate_traces for source, each in streams.items()})
    of_items = pairs_sharing_states({source: each.traces for source, each in streams.items()})
    if has_noise:
        shared |= of_items
    elif of_items and not all(stream.has_ended for stream in streams.values()):
        pair = min(of_items, key=rows.simplest_first)
        yield rows.not_tried(
            "noise: buffer",
            f"{rows.pair_in_words(*pair)} share {noise.generators_in_words(of_items[pair])}, which "
            "shuffles the items. That is harmless unless it makes noise too, which only the whole "
            "stream could show. Raise samples=, or audit a shorter stream.",
        )
    for kind in noise.relations_among(runs):
        yield noise.failure_by_states(kind, shared) or noise.nothing_shared(kind)


def _row_on_shuffle(streams: Streams, *, has_noise: bool) -> Finding:
    """Fail two epochs that give the same items in the same order, from the same random numbers."""
    by_worker: dict[Source, list[Source]] = {}
    for source in streams:
        by_worker.setdefault(source._replace(epoch=0), []).append(source)
    for a, b in (pair for sources in by_worker.values() for pair in combinations(sources, 2)):
        first, second = streams[a], streams[b]
        names = {name for name, _ in first.opening.items() & second.opening.items()}
        if has_noise:
            is_repeated = first.pinned == second.pinned and len(set(first.pinned)) > 1
        else:
            is_repeated = first.items == second.items and len(set(first.items)) > 1
            names |= {
                name
                for name in first.traces.keys() & second.traces.keys()
                if first.traces[name].steps == second.traces[name].steps
            }
        if is_repeated and names and first.opening == second.opening:
            who = noise.generators_in_words(names)
            return rows.failed(
                shuffles.NAME,
                "shuffle-repeats",
                f"{rows.pair_in_words(a, b)} give the same items in the same order, since {who} "
                "is in the same state for both, whether it shuffles or makes noise. Put the epoch "
                "into its seed. What __iter__ changes in a worker is lost when that worker ends, "
                "and set_epoch does not reach a persistent one.",
                cause=who,
                details={"rank": a.rank, "epochs": [a.epoch, b.epoch]},
            )
    return rows.passed(shuffles.NAME, "No shuffle was found to repeat.")


def _samples(stream: Stream, *, pinned: bool) -> list[int]:
    """Return a stream's samples. One that has not ended may have come round to them again."""
    items = stream.second_reading if pinned else stream.items
    different = list(dict.fromkeys(items))
    return items if stream.has_ended or len(different) < _LEAST_DIFFERENT else different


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


def _row_on_shards(streams: Streams, kind: str) -> Finding:
    name = f"{shards.NAME}: {kind}"
    if _is_resampled(streams):
        return rows.passed(name, f"Each item is a fresh draw, so {kind} have no shards to keep to.")
    can_tell = False
    for group in _groups_of_shards(streams, kind):
        for pinned in (False, True):
            # Copies among one rank's workers are the other row's concern.
            parts = [[_samples(each, pinned=pinned) for each in shard] for shard in group.values()]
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
    have_ended = all(stream.has_ended for stream in streams.values())
    if not can_tell or (have_ended and not _items_recur(streams)):
        return rows.in_doubt(
            name,
            "samples-unknown",
            f"The items are too alike, or too noisy, to show whether two {kind} yield the same "
            "sample. Add a sample's id to each item, or audit the dataset without its noise.",
        )
    if not _items_recur(streams):
        return rows.not_tried(
            name,
            f"No two {kind} were seen to yield the same sample, but too small a part of a changing "
            "stream was read to rule it out. Raise samples=, or audit a shorter stream.",
        )
    extent = "" if have_ended else ", as far as their streams were read"
    return rows.passed(name, f"No two {kind} yield the same sample{extent}.")


def judge_iterable(runs: list[RankRun]) -> Iterator[Finding]:
    """Yield the rows and notes on an `IterableDataset`."""
    streams: Streams = noise.records_by_source(runs)
    if not any(stream.items for stream in streams.values()):
        yield rows.in_doubt("noise", "nothing-read", "The dataset yields no item.")
        return
    has_noise = _has_noise(streams)
    yield from _rows_on_noise(streams, runs, has_noise=has_noise)
    yield _row_on_shuffle(streams, has_noise=has_noise)
    for kind in noise.relations_among(runs):
        if kind in _FIXES:
            yield _row_on_shards(_without_lasting_noise(streams), kind)
    yield from noise.rows_on_unreadable({x for each in streams.values() for x in each.unreadable})
    yield note("iterable-dataset", _LIMITS)
