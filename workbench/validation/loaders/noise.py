"""The rows on noise: whether workers, epochs or ranks share it, and how to mend that.

There are three kinds of evidence. Generators' traces prove that a stream is shared, and name the
generator. The items' values show sharing whatever its source. And a generator that is seeded anew
for each item has no stream to share, so there we ask what its seed depends on: it must change with
the sample, and with the epoch. Noise that is drawn once and cached is reported here too.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import combinations
from typing import Any

from workbench.plumbing.printing import counted
from workbench.validation.loaders import rows
from workbench.validation.loaders.probes import Repeats
from workbench.validation.loaders.rows import EPOCHS, RANKS, WORKERS, Pair, Source
from workbench.validation.loaders.running import RankRun
from workbench.validation.loaders.shared_states import pairs_sharing_states
from workbench.validation.loaders.shared_values import Likeness, ValueEvidence
from workbench.validation.loaders.watching import NEW
from workbench.validation.reports.findings import Finding, note

_GLOBALS = {
    "torch": "PyTorch's global generator",
    "np.random": "NumPy's global generator",
    "random": "the random module's generator",
}
_MOST_PAIRS_LISTED = 20

_FIX_OF_COPIES = (
    "PyTorch seeds only the global generators of a new worker, and not one that you make. Seed it "
    "in each worker from get_worker_info().seed, which differs by worker and by epoch. A constant "
    "or the worker's id is not enough."
)
_FIX_OF_WORKERS = (
    "PyTorch gives this generator a new seed in each worker and epoch, so your code must be "
    "seeding it again. In worker_init_fn, seed from get_worker_info().seed, and not from a "
    "constant, the worker's id or a sum such as worker + epoch. In the training loop, do not set "
    "the same seed before each epoch."
)
_FIX_OF_MAIN_PROCESS = "Seed it once, before the first epoch, and not again."
_FIX_OF_RANKS = (
    "Ranks that are seeded alike give their workers equal seeds. Give the loader "
    "generator=torch.Generator().manual_seed(seed + rank), and in worker_init_fn seed from "
    "get_worker_info().seed. Do not use rank + worker, which is 1 both for worker 1 of rank 0 and "
    "for worker 0 of rank 1."
)
_FIX_OF_RANKS_WITHOUT_WORKERS = "Give it a different seed on each rank, such as seed + rank."


def generators_in_words(names: Collection[str]) -> str:
    """Name generators as a user knows them.

    >>> generators_in_words({"torch", "dataset.rng", "new NumPy generator 1"})
    "dataset.rng and a new NumPy generator and PyTorch's global generator"
    """
    words = (
        f"a {name.rpartition(' ')[0]}" if name.startswith(NEW) else _GLOBALS.get(name, name)
        for name in sorted(names)
    )
    return " and ".join(list(dict.fromkeys(words))[:3])


def _fix(kind: str, names: Collection[str], *, has_workers: bool) -> str:
    if kind == RANKS:
        return _FIX_OF_RANKS if has_workers else _FIX_OF_RANKS_WITHOUT_WORKERS
    if not has_workers:
        return _FIX_OF_MAIN_PROCESS
    return _FIX_OF_WORKERS if names and set(names) <= set(_GLOBALS) else _FIX_OF_COPIES


def _row_name(kind: str) -> str:
    return f"noise: {kind}"


def _details(pairs: list[Pair]) -> dict[str, object]:
    return {"pairs": [[a._asdict(), b._asdict()] for a, b in pairs[:_MOST_PAIRS_LISTED]]}


def relations_among(runs: list[RankRun]) -> list[str]:
    """Return the kinds of pairs that there are to compare."""
    exists = {WORKERS: any(run.workers > 1 for run in runs), EPOCHS: True, RANKS: len(runs) > 1}
    return [kind for kind in exists if exists[kind]]


def failure_by_states(kind: str, shared: Mapping[Pair, set[str]], fix: str = "") -> Finding | None:
    """Return the row for the pairs in this relation whose generators share a stream, if any do."""
    pairs = sorted(
        (pair for pair in shared if rows.relation(*pair) == kind), key=rows.simplest_first
    )
    if not pairs:
        return None
    a, b = pairs[0]
    names = shared[a, b]
    others = " Other pairs do too." if len(pairs) > 1 else ""
    fix = fix or _fix(kind, names, has_workers=a.worker is not None)
    return rows.failed(
        _row_name(kind),
        f"{kind}-share-noise",
        f"{rows.pair_in_words(a, b)} draw the same random numbers from "
        f"{generators_in_words(names)}.{others} {fix}",
        cause=generators_in_words(names),
        details=_details(pairs)
        | {"generators": sorted(set().union(*map(shared.__getitem__, pairs)))},
    )


def nothing_shared(kind: str, threshold: float | None = None, pvalue: float = 1.0) -> Finding:
    message = f"No two {kind} were found to share noise."
    return rows.passed(_row_name(kind), message, pvalue=pvalue, threshold=threshold)


def _row_by_values(kind: str, closest: Likeness | None, threshold: float) -> Finding:
    if closest is None:
        return nothing_shared(kind)
    who = rows.pair_in_words(*closest.pair)
    if closest.pvalue <= threshold:
        how = "the same" if closest.is_equal else "related"
        fix = _fix(kind, (), has_workers=closest.pair[0].worker is not None)
        return rows.failed(
            _row_name(kind),
            f"{kind}-share-noise",
            f"{who} put {how} noise into {closest.field}, from a generator that the audit could "
            f"not identify. {fix}",
            pvalue=closest.pvalue,
            threshold=threshold,
            details=_details([closest.pair]) | {"field": closest.field},
        )
    if closest.is_equal:
        return rows.in_doubt(
            _row_name(kind),
            "too-little-noise",
            f"{who} put the same noise into {closest.field}, but so little that it may be chance. "
            "Pass a larger value for samples.",
        )
    return nothing_shared(kind, threshold, closest.pvalue)


# Generators that are seeded anew for each item.


def _is_one_state(states: tuple[int | None, ...]) -> bool:
    """Whether several samples use the generator, and all leave it in the same state."""
    used = [state for state in states if state is not None]
    return len(used) > 1 and len(set(used)) == 1


def _pairs_with_one_seed(records: Mapping[Source, Repeats]) -> dict[Pair, set[str]]:
    """Find pairs of sources that use one constant seed for every sample, the same in both."""
    holders = defaultdict(list)
    for source, record in records.items():
        for name, states in record.reseeded.items():
            if _is_one_state(states):
                holders[name, states].append(source)
    shared = defaultdict(set)
    for (name, _), sources in holders.items():
        for pair in rows.neighbours(sources):
            shared[pair].add(name)
    return shared


_FIX_OF_SEEDS = (
    "It is seeded anew for each item, so its seed must hold both the epoch and the index, as in "
    "default_rng([seed, epoch, index])."
)


def _seeds_that_miss_the_epoch(run: RankRun) -> set[str]:
    """Name items' generators whose seeds follow the epoch in new workers, but not in kept ones."""
    if not run.without_persistence:
        return set()

    def unchanged(epochs: list[list[Repeats]]) -> set[str]:
        first, later = epochs[0][0].reseeded, epochs[1][0].reseeded
        return {name for name, _ in first.items() & later.items()}

    return unchanged(run.records) - unchanged(run.without_persistence)


def _rows_on_seeds(records: Mapping[Source, Repeats], runs: list[RankRun]) -> Iterator[Finding]:
    """Judge what the seed of each item's own generator depends on."""
    name_of_row = "noise: seeds"
    constant = {
        name
        for record in records.values()
        for name, states in record.reseeded.items()
        if _is_one_state(states)
    }
    if constant:
        who = generators_in_words(constant)
        message = f"Every sample gets the same random numbers from {who}. {_FIX_OF_SEEDS}"
        yield rows.failed(name_of_row, "samples-share-noise", message, cause=who)
        return

    if stale := set().union(*map(_seeds_that_miss_the_epoch, runs)):
        who = generators_in_words(stale)
        yield rows.failed(
            name_of_row,
            "noise-fixed-by-index",
            f"Every epoch gives a sample the same random numbers from {who}, though with "
            "persistent_workers=False they change. A persistent worker keeps the dataset and the "
            "seed that it started with, so set_epoch does not reach it. Keep the epoch in a "
            "multiprocessing.Value and put that into each item's seed, or turn persistence off.",
            cause=who,
        )
        return

    repeats = []
    for a, record in records.items():
        for earlier, later in combinations(range(len(runs[a.rank].records)), 2):
            other = records.get(b := a._replace(epoch=later))
            if a.epoch == earlier and other is not None:
                names = {name for name, _ in record.reseeded.items() & other.reseeded.items()}
                repeats += [(record.digest == other.digest, (a, b), names)] if names else []
    if not repeats:
        if any(record.reseeded for record in records.values()):
            yield rows.passed(
                name_of_row, "Each item's seed changes with the sample and the epoch."
            )
        return

    are_items_equal, pair, names = max(repeats, key=lambda repeat: repeat[0])
    who = generators_in_words(names)
    found = f"{rows.pair_in_words(*pair)} give a sample the same random numbers from {who}."
    if not are_items_equal:
        # Synthetic data is often made in this way, and then has fresh noise added to it.
        advice = (
            "Other noise in the items does change, so the audit assumes that this generator makes "
            "synthetic data. If it augments the data, put the epoch into its seed."
        )
        yield note("seeded-by-index", f"{found} {advice}", cause=who)
        return
    if runs[pair[0].rank].is_persistent:
        advice = "Persistent workers see the epoch only if it is in a multiprocessing.Value."
    else:
        advice = "If your loop tells the dataset the epoch, pass that code as each_epoch=."
    yield rows.failed(
        name_of_row,
        "noise-fixed-by-index",
        f"{found} {_FIX_OF_SEEDS} {advice} If the noise is meant to be fixed, as in a test set or "
        "synthetic data, pass accept='noise-fixed-by-index'.",
        cause=who,
        details=_details([pair]),
    )


# Noise that is drawn once and then cached.


def failure_of_cache(names: Collection[str]) -> Finding:
    who = generators_in_words(names)
    return rows.failed(
        "noise: cache",
        "noise-cached",
        f"A sample draws from {who} only when it is first read, and is then the same in every "
        "epoch. Cache the sample before it is augmented, and augment it on every read. If the "
        "noise is meant to be fixed, pass accept='noise-cached'.",
        cause=who,
    )


def _rows_on_caches(records: Mapping[Source, Repeats]) -> Iterator[Finding]:
    """Report draws that the first epoch makes for each sample, and that the second does not."""
    cached = []
    for source, first in records.items():
        later = records.get(source._replace(epoch=1))
        if not source.epoch and later and first.first_access and not later.first_access:
            is_frozen = first.is_constant and first.digest == later.digest
            cached.append((is_frozen, first.first_access))
    if not cached:
        return
    are_items_equal, names = max(cached, key=lambda each: each[0])
    if are_items_equal:
        yield failure_of_cache(names)
    else:
        yield rows.in_doubt(
            "noise: cache",
            "partly-cached",
            f"A sample draws more from {generators_in_words(names)} when it is first read than in "
            "later epochs, so part of its noise seems to be cached. If that part is augmentation, "
            "apply it after the cache. If it makes the data, pass accept='partly-cached'.",
        )


def records_by_source(runs: list[RankRun]) -> dict[Source, Any]:
    return {
        Source(rank, epoch, worker if run.workers else None): record
        for rank, run in enumerate(runs)
        for epoch, records in enumerate(run.records)
        for worker, record in enumerate(records)
    }


def rows_on_unreadable(fields: Collection[str]) -> Iterator[Finding]:
    if fields:
        yield rows.in_doubt(
            "items",
            "unreadable-item",
            f"{min(fields)} is no array, text or container, and cannot be pickled, so its noise "
            "cannot be compared. Return plain values from the dataset.",
        )


def _remarks(records: Mapping[Source, Repeats], values: ValueEvidence) -> Iterator[Finding]:
    drawn = {name for record in records.values() for name in (*record.traces, *record.reseeded)}
    if drawn or values.noisy:
        origin = generators_in_words(drawn) or "a generator that the audit could not identify"
        details = {"generators": sorted(drawn), "fields": values.noisy}
        yield note("noise", f"The items draw from {origin}.", details=details)
    else:
        yield note("no-noise", "No randomness was found in the samples that were tried.")
    if values.counters:
        yield note(
            "not-random",
            f"In {counted(len(values.counters), 'field')}, such as {values.counters[0]}, the value "
            "changes in an orderly way, as a counter's does. Any noise there was judged only by "
            "its generator's states.",
        )


def judge_noise(runs: list[RankRun], threshold: float) -> Iterator[Finding]:
    """Yield the rows and notes on the noise of a dataset with keys."""
    records = records_by_source(runs)
    values = ValueEvidence(records)
    shared = pairs_sharing_states({source: record.traces for source, record in records.items()})
    one_seed = _pairs_with_one_seed(records)
    for kind in relations_among(runs):
        yield (
            failure_by_states(kind, shared)
            or failure_by_states(kind, one_seed, _FIX_OF_SEEDS)
            or _row_by_values(kind, values.closest(kind), threshold)
        )
    yield from _rows_on_seeds(records, runs)
    yield from _rows_on_caches(records)
    yield from rows_on_unreadable({name for each in records.values() for name in each.unreadable})
    yield from _remarks(records, values)
