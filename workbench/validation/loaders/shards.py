"""Whether ranks get different samples, and between them all samples.

Ranks that deal a dataset out may repeat a few samples, so that each has as many. That is *padding*,
and any more is a fault. Ranks that each *draw* a random sample may overlap by chance, so there only
equal draws are a fault.

An index names the same sample on two ranks only if they hold the same dataset. A rank may instead
hold its own slice, and read all of it. So each rank has also read some of its dataset with pinned
noise. If those contents differ, we compare the contents and not the indices.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from statistics import median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.printing import counted
from workbench.validation.independence.links import equal_streams_pvalue
from workbench.validation.loaders import rows
from workbench.validation.loaders.noise import generators_in_words
from workbench.validation.loaders.running import RankRun
from workbench.validation.loaders.sampling import Order, SamplerFacts
from workbench.validation.loaders.shuffles import is_same_draw, looks_shuffled
from workbench.validation.reports.findings import Finding, note

NAME = "shards"
OVERLAP = "shards-overlap"
#: Fewer different values than this may be labels, and not samples.
LEAST_DIFFERENT = 8
Shard = NDArray[np.int64]


class Overlap(NamedTuple):
    """How often the same sample turns up in several shards."""

    #: The copies of samples that an earlier shard has too.
    between: int
    #: The copies of samples within their own shards.
    within: int
    distinct: int
    #: The two shards that have the most in common.
    pair: tuple[int, int]

    @classmethod
    def of(cls, shards: Sequence[Sequence[Hashable]]) -> "Overlap":
        """Count the copies in these shards.

        >>> Overlap.of([[1, 2, 2], [3, 4], [1, 2, 5]])
        Overlap(between=2, within=1, distinct=5, pair=(0, 2))
        """
        first_holder: dict[Hashable, int] = {}
        in_common: Counter[tuple[int, int]] = Counter()
        within = 0
        for number, shard in enumerate(shards):
            samples = set(shard)
            within += len(shard) - len(samples)
            holders = (first_holder.setdefault(sample, number) for sample in samples)
            in_common.update((holder, number) for holder in holders if holder != number)
        pair = max(sorted(in_common), key=in_common.__getitem__, default=(0, 1))
        return cls(in_common.total(), within, len(first_holder), pair)

    @property
    def can_tell_samples_apart(self) -> bool:
        """Whether most values are unique. Equal labels, say, do not show that samples are one."""
        return self.distinct > 1 and 10 * self.within <= self.distinct + self.between

    def exceeds_padding(self, shards: int) -> bool:
        """Whether the shards have more values in common than padding and true duplicates explain.

        The data may hold the same value twice. The copies within shards show how often it does,
        and for each of them we allow four copies between shards, times the number of shards.
        """
        return self.between >= shards + 4 * shards * self.within


def commonplace(readings: Sequence[Sequence[Hashable]]) -> set[Hashable]:
    """Return values such as blank lines, which many samples have and which so identify none.

    They come over twice as often in one reading as its typical value does. They are reported only
    if enough other values are left to judge by.

    >>> commonplace([["", "", "", *"abcdefgh"], ["", *"ijk"]])
    {''}
    """
    common: set[Hashable] = set()
    for counts in map(Counter, filter(None, readings)):
        typical = median_low(counts.values())
        common |= {value for value, count in counts.items() if count > 2 * typical}
    others = {value for reading in readings for value in reading} - common
    return common if len(others) >= LEAST_DIFFERENT else set()


# Ranks that hold different data.


def _contents(run: RankRun) -> dict[str, list[int]]:
    return (run.records[-1][0].contents or {}) if run.records else {}


def _is_seeded_noise(field: str, runs: list[RankRun]) -> bool:
    """Whether a field may hold seeded noise: it changes with the epoch, or no field does."""
    first, last = (runs[0].records[epoch][0].contents or {} for epoch in (0, -1))
    return first == last or first.get(field) != last[field]


def _samples_by_content(runs: list[RankRun]) -> list[list[Hashable]] | None:
    """Return, for each rank, a value for each sample read, if any field tells samples apart."""
    contents = list(map(_contents, runs))
    steady = [name for name in contents[0] if all(each.get(name) for each in contents)]
    telling = [name for name in steady if any(len(set(each[name])) > 1 for each in contents)]
    if _has_seeds_by_rank(runs):  # Pinning cannot stop that noise, so we skip its fields.
        steady = telling = [name for name in telling if not _is_seeded_noise(name, runs)]
    if not (names := telling or steady):
        return None
    return [list(zip(*(each[name] for name in names), strict=True)) for each in contents]


def _has_seeds_by_rank(runs: list[RankRun]) -> bool:
    """Whether each item's seed depends on the rank, so that equal samples would look different."""
    seeds = [run.records[-1][0].reseeded for run in runs if run.records]
    return any(each != seeds[0] for each in seeds)


def _are_telling(samples: list[Hashable], runs: list[RankRun]) -> bool:
    """Whether equal values mean equal samples: they are the whole items, or else mostly unique."""
    are_whole = all(_contents(runs[0]).values()) and not _has_seeds_by_rank(runs)
    return are_whole or Overlap.of([samples]).can_tell_samples_apart


def _row_by_content(samples: list[list[Hashable]]) -> Finding:
    common = commonplace(samples)
    overlap = Overlap.of([[each for each in shard if each not in common] for shard in samples])
    read = sum(map(len, samples))
    if not overlap.can_tell_samples_apart:
        return rows.in_doubt(
            NAME,
            "samples-unknown",
            "The ranks hold different data, but so many items are equal that they do not show "
            "whether two ranks hold the same sample. Add a sample's id to its item.",
        )
    if overlap.exceeds_padding(len(samples)):
        return rows.failed(
            NAME,
            OVERLAP,
            f"The datasets of ranks {overlap.pair[0]} and {overlap.pair[1]} overlap: "
            f"{overlap.between:,} of the {read:,} samples read are on another rank too. Split the "
            "data with one seed for all ranks, as in data[rank::ranks].",
            details={"ranks": list(overlap.pair), "repeated": overlap.between},
        )
    return rows.passed(NAME, f"Each rank holds its own data, in the {read:,} samples read.")


def _rows_on_local_indices(runs: list[RankRun]) -> Iterator[Finding]:
    """Fail ranks that hold different data, but seed the item at each index in the same way."""
    if not _has_seeds_by_rank(runs) and (names := runs[0].records[-1][0].reseeded):
        who = generators_in_words(names)
        yield rows.failed(
            "noise: ranks' seeds",
            "ranks-share-noise",
            "Ranks 0 and 1 hold different samples, but give each index the same random numbers "
            f"from {who}. Put the rank into each item's seed.",
            cause=who,
        )


# Ranks that hold the same data.


def _shards_of(orders: Sequence[Order], size: int | None, *, by_key: bool) -> list[Shard]:
    """Return each rank's samples in one epoch. An endless sampler's epoch is one pass over all."""
    one_pass = max(size // len(orders), 1) if size else None
    shards = [order.keys if by_key else order.samples for order in orders]
    return [
        shard if order.has_ended else shard[:one_pass]
        for order, shard in zip(orders, shards, strict=True)
    ]


def _has_repeats(shard: Shard, facts: SamplerFacts) -> bool:
    """Whether a rank gets a value twice, apart from its last batch, where padding may do that."""
    body = shard[: -max(facts.batch_size, 1)]
    return len(np.unique(body)) < len(body)


def _is_fixed_list(epochs: list[list[Shard]]) -> bool:
    """Whether each rank gets the same keys in every epoch, in whatever order."""
    return len(np.unique(epochs[0][0])) >= LEAST_DIFFERENT and all(
        np.array_equal(np.sort(first), np.sort(later))
        for shards in epochs[1:]
        for first, later in zip(epochs[0], shards, strict=True)
    )


def _is_drawn(epochs: list[list[Shard]], facts: SamplerFacts, *, have_ended: bool) -> bool:
    """Whether the samplers' keys are a random sample for each rank, and not a dataset dealt out."""
    if facts.declares_draws:
        return True
    if any(_has_repeats(shard, facts) for shards in epochs for shard in shards):
        return not _is_fixed_list(epochs)
    if facts.replicas or not have_ended:
        return False
    is_sparse = 2 * sum(map(len, epochs[0])) < (facts.outer_size or 0)
    # A sampler that deals out only a part of the dataset meets the same samples in every epoch.
    everything = np.concatenate([shard for shards in epochs for shard in shards])
    return is_sparse and len(np.unique(everything)) > sum(map(len, epochs[0]))


def _row_on_draws(runs: list[RankRun], threshold: float) -> Finding:
    holders: dict[bytes, list[tuple[int, int, Order]]] = {}
    for rank, run in enumerate(runs):
        for epoch, order in enumerate(run.orders):
            holders.setdefault(order.samples.tobytes(), []).append((rank, epoch, order))
    count = sum(len(run.orders) for run in runs)
    least = 1.0
    for group in holders.values():
        for (first, epoch, a), (second, other_epoch, b) in combinations(group, 2):
            if first == second:
                continue
            both = zip(runs[first].orders, runs[second].orders, strict=False)
            is_fixed = not a.states and all(np.array_equal(x.samples, y.samples) for x, y in both)
            if is_same_draw(a, b) or is_fixed:
                least = 0.0
            elif looks_shuffled(a.keys):
                least = min(least, equal_streams_pvalue(a.keys) * count**2 / 2)
            if least <= threshold:
                when = "" if epoch == other_epoch else f", in epochs {epoch} and {other_epoch}"
                return rows.failed(
                    NAME,
                    OVERLAP,
                    f"Ranks {first} and {second} draw the same samples in the same order{when}. "
                    "Give each rank's sampler a generator with a seed of its own.",
                    pvalue=least,
                    threshold=threshold,
                    details={"ranks": [first, second], "epochs": [epoch, other_epoch]},
                )
    message = "The ranks draw different random samples, which may overlap by chance."
    return rows.passed(NAME, message, pvalue=least, threshold=threshold)


def _is_padding(shards: list[Shard], overlap: Overlap, facts: SamplerFacts) -> bool:
    """Whether the copies are just enough to give every rank as many samples, or full batches."""
    ranks, copies = len(shards), overlap.between + overlap.within
    if not overlap.between:
        return True
    if len(set(map(len, shards))) > 1:
        return False
    has_full_batches = len(shards[0]) % max(facts.batch_size, 1) == 0
    fills_batches = has_full_batches and copies < ranks * facts.batch_size
    covers_all = overlap.distinct == facts.dataset_size
    return copies < ranks or (fills_batches and covers_all and copies < overlap.distinct)


def _row_on_overlap(
    epoch: int, shards: list[Shard], overlap: Overlap, facts: SamplerFacts, *, is_one_subset: bool
) -> Finding:
    first, second = overlap.pair
    common = len(np.intersect1d(shards[first], shards[second]))
    is_oversampled = any(_has_repeats(shard, facts) for shard in shards)
    if is_oversampled and common < overlap.distinct and not overlap.exceeds_padding(len(shards)):
        return rows.in_doubt(
            NAME,
            "samples-unknown",
            f"Ranks {first} and {second} have {common:,} samples in common, but each rank also "
            "lists some samples twice, so the copies may be meant. To have that judged, give all "
            "ranks one Subset with the repeated indices, and split it with a DistributedSampler.",
        )
    if common < overlap.distinct and not is_one_subset:
        fix = (
            "The ranks hold different Subsets of one dataset, as when random_split runs with a "
            "different seed on each. Split with one seed for all ranks, as in "
            "random_split(..., generator=torch.Generator().manual_seed(0))."
        )
    elif common == overlap.distinct:
        fix = "Nothing shards the data: use a DistributedSampler, with this rank's number."
    else:
        fix = (
            "Every rank must split the same order, so give each DistributedSampler the same seed "
            "and epoch, and its own rank."
        )
    return rows.failed(
        NAME,
        OVERLAP,
        f"Ranks {first} and {second} have {common:,} of their {len(shards[first]):,} samples in "
        f"common in epoch {epoch}, which is more than padding explains. {fix}",
        details={"ranks": [first, second], "epoch": epoch, "repeated": overlap.between},
    )


def _notes_on_coverage(
    shards: list[Shard], overlap: Overlap, facts: SamplerFacts
) -> Iterator[Finding]:
    missing = (facts.dataset_size or 0) - overlap.distinct
    may_drop = len(shards) * (facts.batch_size if facts.drops_last else 1) - 1
    if facts.has_indices and missing > may_drop:
        yield note(
            "samples-left-out",
            f"In an epoch, no rank gets {missing:,} of the dataset's {facts.dataset_size:,} "
            "samples, which is more than drop_last explains. That is right for a split of the "
            "data. Otherwise, check the number of ranks that the sampler was given.",
            details={"missing": missing},
        )


def _rows_by_index(runs: list[RankRun], facts: SamplerFacts, threshold: float) -> Iterator[Finding]:
    by_epoch = list(zip(*(run.orders for run in runs), strict=False))
    have_ended = all(order.has_ended for orders in by_epoch for order in orders)
    keys = [_shards_of(orders, facts.outer_size, by_key=True) for orders in by_epoch]
    epochs = [_shards_of(orders, facts.outer_size, by_key=False) for orders in by_epoch]
    is_one_subset = len({run.sampler.subset_digest for run in runs if run.sampler}) == 1
    if is_one_subset:  # It may list a sample twice on purpose, so each of its places counts as one.
        epochs = keys
        facts = replace(facts, dataset_size=facts.outer_size)
    if _is_drawn(keys, facts, have_ended=have_ended):
        yield _row_on_draws(runs, threshold)
        return
    for epoch, shards in enumerate(epochs):
        overlap = Overlap.of([shard.tolist() for shard in shards])
        if not _is_padding(shards, overlap, facts):
            yield _row_on_overlap(epoch, shards, overlap, facts, is_one_subset=is_one_subset)
            return
    padding = (
        f", but for {counted(overlap.between, 'sample')} of padding" if overlap.between else ""
    )
    extent = "" if have_ended else f" Only each rank's first {len(shards[0]):,} were read."
    yield rows.passed(NAME, f"No two ranks get the same sample{padding}.{extent}")
    if have_ended:
        yield from _notes_on_coverage(shards, overlap, facts)


def judge_shards(runs: list[RankRun], threshold: float) -> Iterator[Finding]:
    """Yield the row on the ranks' shards, and any note on samples that no rank gets."""
    facts = runs[0].sampler
    if facts is None or not all(run.orders for run in runs):
        yield rows.in_doubt(NAME, "order-unread", max(run.why_no_orders for run in runs))
        return
    sizes = {run.sampler.dataset_size for run in runs if run.sampler}
    samples = _samples_by_content(runs) if facts.has_indices else None
    if samples and any(each != samples[0] for each in samples):
        yield _row_by_content(samples)
        yield from _rows_on_local_indices(runs)
        return
    by_index = list(_rows_by_index(runs, facts, threshold))
    # A sampler that takes only a part of its dataset expects the other ranks to hold the same one.
    first = runs[0].orders[0]
    takes_part = not first.has_ended or 4 * len(first.keys) <= 3 * (facts.dataset_size or 0)
    is_same_data = not facts.has_indices or (samples and _are_telling(samples[0], runs))
    if by_index[0].status != "fail" or (len(sizes) == 1 and (is_same_data or takes_part)):
        yield from by_index
    else:
        yield rows.in_doubt(
            NAME,
            "samples-unknown",
            "The ranks read the same indices, and noise hides whether they hold the same data. If "
            "they do, nothing shards it: use a DistributedSampler. If each holds its own part, "
            "add a sample's id to its item, or pass accept='samples-unknown'.",
        )
