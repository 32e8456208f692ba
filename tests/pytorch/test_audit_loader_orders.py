"""`audit_loader` on shuffles and shards, and on an `IterableDataset`."""

import itertools
import random

import numpy as np
import pytest

import workbench as wb

REPEATS, OVERLAP = "shuffle-repeats", "shards-overlap"

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


class Noisy:
    """These values, each with sound noise."""

    def __init__(self, values):
        self.values = values

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return self.values[index] + random.random()


class Sampler:
    """A sampler whose order is `order(epoch)`."""

    epoch = 0

    def __init__(self, order):
        self.order = order

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(self.order(self.epoch))


def audit(loader, **keywords):
    return wb.audit_loader(loader, samples=16, **keywords)


def codes(report):
    """The codes of the failures. A report with none must be a pass, and not inconclusive."""
    assert report.failures or report.passed, report
    return {row.code for row in report.failures}


@pytest.fixture
def data(torch):
    return torch.utils.data


@pytest.fixture
def audit_ranks(data):
    """Audit ranks whose samplers are `sampler(dataset, rank, ranks)`."""

    def run(sampler, size=50, ranks=2, **settings):
        def build(rank, ranks):
            dataset = range(size)
            return data.DataLoader(dataset, 4, sampler=sampler(dataset, rank, ranks), **settings)

        return audit(build, ranks=ranks)

    return run


# Shuffles.


@pytest.mark.parametrize("size", [2, 3, 50, 5000])
def test_a_shuffle_fails_only_if_it_is_seeded_alike_each_epoch(torch, data, size):
    loader = data.DataLoader(range(size), 4, shuffle=True, generator=torch.Generator())
    assert audit(loader).passed
    report = audit(loader, each_epoch=lambda it, _: it.generator.manual_seed(0))
    assert codes(report) == {REPEATS}


def test_a_distributed_sampler_needs_the_loop_to_set_its_epoch(data):
    loader = data.DataLoader(range(50), 4, sampler=data.DistributedSampler(range(50), 2, 0))
    assumed = audit(loader)
    assert assumed.passed
    assert [row.name for row in assumed.skipped] == ["set_epoch", "other ranks"]
    assert codes(audit(loader, each_epoch=lambda *_: None)) == {REPEATS}
    told = audit(loader, each_epoch=lambda it, epoch: it.sampler.set_epoch(epoch))
    assert told.passed
    assert [row.name for row in told.skipped] == ["other ranks"]
    assert loader.sampler.epoch == 0


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (lambda epoch: np.random.default_rng(0).permutation(50), {REPEATS}),
        (lambda epoch: np.random.RandomState(epoch % 2).permutation(50), {REPEATS}),
        (lambda epoch: random.Random(0).sample(range(50), 50), {REPEATS}),
        (lambda epoch: wb.Generator(0, backend="numpy").permutation(50), {REPEATS}),
        (lambda epoch: np.random.default_rng(epoch).permutation(50), set()),
        (lambda epoch: range(49, -1, -1), set()),
        (lambda epoch: sorted(range(50), key=lambda index: index % 5), set()),
    ],
)
def test_a_samplers_own_shuffle(data, order, expected):
    assert codes(audit(data.DataLoader(range(50), 4, sampler=Sampler(order)))) == expected


def test_a_scrambled_order_that_never_changes(data):
    rng = np.random.default_rng(0)
    order = rng.permutation(200).tolist()
    assert audit(data.DataLoader(range(200), 4, sampler=order)).verdict == "inconclusive"
    assert audit(data.DataLoader(range(200), 4, sampler=sorted(order[:50]))).passed
    sampler = Sampler(lambda _: order)
    loader = data.DataLoader(range(200), 4, sampler=sampler)
    assert audit(loader).verdict == "inconclusive"
    assert audit(loader, accept="fixed-order").passed
    sampler.rng = rng
    assert codes(audit(loader)) == {REPEATS}


def test_work_on_a_huge_dataset_is_bounded(data):
    assert audit(data.DataLoader(range(10**12), 1000)).passed
    assert audit(data.DataLoader(range(10**12), shuffle=True)).main_finding.code == "order-unread"


# Shards.


@pytest.mark.parametrize(("size", "ranks"), [(50, 4), (2, 3), (1, 2)])
@pytest.mark.parametrize("options", [{}, {"shuffle": False}])
def test_a_distributed_samplers_padding_passes(data, audit_ranks, size, ranks, options):
    def sampler(dataset, rank, ranks):
        return data.DistributedSampler(dataset, ranks, rank, **options)

    report = audit_ranks(sampler, size, ranks)
    assert report.passed
    assert "samples-left-out" not in [note.code for note in report.notes]


@pytest.mark.slow
def test_shards_that_overlap_fail(data, audit_ranks):
    for sampler in [
        lambda dataset, rank, ranks: data.DistributedSampler(dataset, ranks, rank, seed=rank),
        lambda dataset, rank, ranks: data.DistributedSampler(dataset, ranks, 0),
        lambda dataset, rank, ranks: data.RandomSampler(dataset),
        lambda dataset, rank, ranks: None,
        lambda dataset, rank, ranks: range(24 * rank, 24 * rank + 26),
        lambda dataset, rank, ranks: range(25 * rank, min(25 * rank + 26, 50)),
    ]:
        assert codes(audit_ranks(sampler)) == {OVERLAP}


def test_padding_to_full_batches_passes(audit_ranks):
    assert audit_ranks(lambda _, rank, ranks: [i % 50 for i in range(rank, 56, ranks)]).passed


def test_samples_that_no_rank_gets_are_noted(data, audit_ranks):
    report = audit_ranks(lambda dataset, rank, _: data.DistributedSampler(dataset, 5, rank))
    assert report["samples-left-out"].details == {"missing": 30}
    report = audit_ranks(
        lambda dataset, rank, ranks: data.DistributedSampler(dataset, ranks, rank, drop_last=True),
        size=51,
        drop_last=True,
    )
    assert "samples-left-out" not in [note.code for note in report.notes]


@pytest.mark.parametrize("kind", ["weights", "replacement", "few", "own"])
@pytest.mark.slow
def test_ranks_that_draw_may_overlap_but_not_be_equal(torch, data, audit_ranks, kind):
    def sampler(dataset, seed):
        generator = torch.Generator().manual_seed(seed)
        return {
            "weights": data.WeightedRandomSampler([1.0, 3.0] * 25, 30, generator=generator),
            "replacement": data.RandomSampler(dataset, replacement=True, generator=generator),
            "few": data.RandomSampler(dataset, num_samples=25, generator=generator),
            "own": Sampler(lambda _: torch.randint(50, (25,), generator=generator).tolist()),
        }[kind]

    assert audit_ranks(lambda dataset, rank, _: sampler(dataset, rank)).passed
    assert codes(audit_ranks(lambda dataset, *_: sampler(dataset, 0))) == {OVERLAP}


@pytest.mark.slow
def test_endless_samplers_are_judged_by_their_first_pass(audit_ranks):
    def endless(seed, rank, ranks):
        def order(epoch):
            rng = np.random.default_rng([seed, epoch])
            passes = (rng.permutation(50) for _ in itertools.count())
            return itertools.islice(itertools.chain.from_iterable(passes), rank, None, ranks)

        return Sampler(order)

    assert audit_ranks(lambda _, rank, ranks: endless(0, rank, ranks)).passed
    assert codes(audit_ranks(lambda _, rank, ranks: endless(rank, rank, ranks))) == {OVERLAP}


@pytest.mark.parametrize("as_subset", [False, True])
@pytest.mark.slow
def test_ranks_that_hold_their_own_data_are_judged_by_it(data, as_subset):
    def audit_parts(part):
        def build(rank, ranks):
            dataset = data.Subset(Noisy(range(51)), part(rank)) if as_subset else Noisy(part(rank))
            return data.DataLoader(dataset, 4, shuffle=True)

        return codes(audit(build, ranks=2))

    assert audit_parts(lambda rank: range(rank, 51, 2)) == set()
    assert audit_parts(lambda rank: range(20 * rank, 20 * rank + 30)) == {OVERLAP}
    assert audit_parts(lambda rank: range(51)) == {OVERLAP}


def test_ranks_with_their_own_data_need_the_rank_in_each_items_seed(data):
    class Seeded(Noisy):
        def set_epoch(self, epoch):
            self.epoch = epoch

        def __getitem__(self, index):
            return self.values[index], np.random.default_rng(
                [self.seed, self.epoch, index]
            ).random()

    def audit_with(seed, part):
        def build(rank, ranks):
            dataset = Seeded(part(rank))
            dataset.seed = seed(rank)
            return data.DataLoader(dataset, 4)

        return codes(audit(build, ranks=2))

    assert audit_with(lambda rank: rank, lambda rank: range(rank, 40, 2)) == set()
    assert audit_with(lambda rank: 0, lambda rank: range(rank, 40, 2)) == {"ranks-share-noise"}
    assert audit_with(lambda rank: rank, lambda rank: range(40)) == {OVERLAP}


def test_noise_that_hides_what_ranks_hold_is_inconclusive(data):
    class Unseeded(Noisy):
        def __getitem__(self, index):
            return self.values[index] + np.random.default_rng().random(), index % 2

    report = audit(lambda *_: data.DataLoader(Unseeded(range(20)), 4), ranks=2)
    assert (report.verdict, report.main_finding.code) == ("inconclusive", "samples-unknown")


# An IterableDataset.


@pytest.fixture
def stream(data):
    """Return a loader of the items `items(dataset, worker, workers)`."""

    class Stream(data.IterableDataset):
        epoch = 0

        def __init__(self, items):
            self.items, self.rng = items, random.Random(0)

        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            info = data.get_worker_info()
            return iter(self.items(self, *((info.id, info.num_workers) if info else (0, 1))))

    return lambda items, **settings: data.DataLoader(
        Stream(items), 4, **{"num_workers": 2} | settings
    )


def buffered(items, rng, size=8):
    buffer = []
    for item in items:
        buffer.append(item)
        if len(buffer) > size:
            yield buffer.pop(rng.randrange(len(buffer)))
    yield from buffer


def with_id(index):
    return index, np.random.default_rng().random()


def shuffled(seed):
    return random.Random(seed).sample(range(60), 60)


def with_noise(items):
    return (item + random.random() for item in items)


def text(indices):
    return (f"line {index}" if index % 3 else "" for index in indices)


def rows_of(files):
    return (1000 * file + row for file in files for row in range(1000))


def mixed(files):
    return random.sample(files, len(files))


TRANSFORMS = {"jitter": random.Random(0).random}
SHARED = {"workers-share-noise", "epochs-share-noise"}
STREAMS = {
    "sharded": (lambda _, w, n: range(w, 60, n), set()),
    "whole": (lambda *_: range(60), {OVERLAP}),
    "endless and whole": (lambda *_: itertools.cycle(range(20)), {OVERLAP}),
    "noisy": (lambda _, w, n: (i + random.random() for i in range(w, 60, n)), set()),
    "noisy and whole": (lambda *_: (i + random.random() for i in range(60)), {OVERLAP}),
    "held noise": (lambda it, w, n: (i + it.rng.random() for i in range(w, 60, n)), SHARED),
    "held flips": (lambda it, w, n: ((i, it.rng.random() < 0.1) for i in range(w, 200, n)), SHARED),
    "ids beside unseeded noise": (lambda _, w, n: map(with_id, range(w, 60, n)), set()),
    "ids, whole": (lambda *_: map(with_id, range(60)), {OVERLAP}),
    "all fresh": (lambda *_: iter(random.random, None), set()),
    "all held": (lambda it, *_: iter(it.rng.random, None), SHARED),
    "shuffled by epoch": (lambda it, w, n: shuffled(it.epoch)[w::n], set()),
    "shuffled by a constant": (lambda _, w, n: shuffled(0)[w::n], {REPEATS}),
    "shuffled by worker": (lambda it, w, n: shuffled(10 * it.epoch + w)[w::n], {OVERLAP}),
    "noisy, with one shuffle": (
        lambda _, w, n: (i + random.random() for i in shuffled(0)[w::n]),
        {REPEATS},
    ),
    "a buffer by epoch": (
        lambda it, w, n: buffered(range(w, 60, n), random.Random(it.epoch)),
        set(),
    ),
    "a small buffer, endless": (
        lambda it, w, n: buffered(itertools.count(w, n), random.Random(it.epoch)),
        set(),
    ),
    "a large buffer, endless": (
        lambda it, w, n: buffered(itertools.count(w, n), random.Random(it.epoch), 500),
        set(),
    ),
    "held flips, endless": (
        lambda it, w, n: ((i, it.rng.random() < 0.5) for i in itertools.count(w, n)),
        SHARED,
    ),
    "a held buffer": (lambda it, w, n: buffered(range(w, 60, n), it.rng), {REPEATS}),
    "a buffer by epoch, with noise": (
        lambda it, w, n: with_noise(buffered(range(w, 60, n), random.Random(it.epoch))),
        set(),
    ),
    "a buffer by epoch, with noise, endless": (
        lambda it, w, n: with_noise(buffered(itertools.count(w, n), random.Random(it.epoch))),
        set(),
    ),
    "a held buffer, with noise": (
        lambda it, w, n: with_noise(buffered(range(w, 60, n), it.rng)),
        {REPEATS},
    ),
    "a sound buffer, with held noise": (
        lambda it, w, n: (i + it.rng.random() for i in buffered(range(w, 60, n), random)),
        SHARED,
    ),
    "noise from a global": (
        lambda _, w, n: (i + TRANSFORMS["jitter"]() for i in range(w, 60, n)),
        SHARED,
    ),
    "text": (lambda _, w, n: text(range(w, 90, n)), set()),
    "text, endless": (lambda _, w, n: text(itertools.count(w, n)), set()),
    "text, whole": (lambda *_: text(range(90)), {OVERLAP}),
    "files split, then shuffled": (lambda _, w, n: rows_of(mixed(range(w, 16, n))), set()),
    "files shuffled, then split": (lambda _, w, n: rows_of(mixed(range(16))[w::n]), {OVERLAP}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STREAMS)
def test_the_workers_of_an_iterable(stream, name):
    items, expected = STREAMS[name]
    report = audit(stream(items))
    assert codes(report) == expected
    assert report["iterable-dataset"].status == "note"


@pytest.mark.slow
def test_the_ranks_of_an_iterable(stream):
    def build(rank, ranks):
        return stream(lambda _, w, n: range(rank * n + w, 60, ranks * n))

    assert audit(build, ranks=2).passed
    report = audit(lambda rank, ranks: build(0, 1), ranks=2)
    assert [row.name for row in report.failures] == ["shards: ranks"]


@pytest.mark.slow
def test_an_iterable_that_caches_its_noise_fails(stream):
    def items(dataset, *_):
        cache = vars(dataset).setdefault("cache", [])
        for index in range(60):
            if index == len(cache):
                cache.append(index + random.random())
            yield cache[index]

    assert codes(audit(stream(items, num_workers=0))) == {"noise-cached"}


@pytest.mark.slow
def test_a_split_or_a_shared_shuffle_that_cannot_be_judged_is_inconclusive(stream):
    def own_order(_, worker, workers):
        return rows_of(
            np.random.RandomState(random.getrandbits(32)).permutation(100_000)[worker::workers]
        )

    def hidden(dataset, worker, workers):
        return map(with_id, buffered(range(worker, 60, workers), random.Random(dataset.epoch)))

    assert audit(stream(own_order)).main_finding.code == "split-unknown"
    assert audit(stream(hidden)).main_finding.code == "shuffle-or-noise"


@pytest.mark.slow
@pytest.mark.parametrize("library", ["Python", "NumPy", "PyTorch"])
def test_files_that_a_new_generator_shuffles_must_be_split_first(torch, stream, library):
    def order(count):
        seed = torch.utils.data.get_worker_info().seed
        if library == "Python":
            return np.array(random.Random(seed).sample(range(count), count))
        if library == "NumPy":
            return np.random.default_rng(seed).permutation(count)
        return torch.randperm(count, generator=torch.Generator().manual_seed(seed)).numpy()

    def verdict(files):
        return codes(wb.audit_loader(stream(lambda _, w, n: rows_of(files(w, n))), samples=32))

    assert verdict(lambda w, n: order(16)[w::n]) == {OVERLAP}
    assert verdict(lambda w, n: order(8) * n + w) == set()


def test_an_iterables_collate_fn_is_watched(stream):
    rng = random.Random(0)
    loader = stream(STREAMS["sharded"][0], collate_fn=lambda items: rng.sample(items, 2))
    assert codes(audit(loader)) == SHARED


@pytest.mark.slow
def test_what_an_iterable_hides_is_inconclusive(stream):
    one_shot = iter(range(60))
    for loader in [
        stream(lambda *_: (i + np.random.default_rng().random() for i in range(60))),
        stream(lambda *_: [0, 1] * 30),
        stream(lambda *_: []),
        stream(lambda *_: one_shot, num_workers=0),
    ]:
        assert audit(loader).verdict == "inconclusive"
    assert next(one_shot) == 0
