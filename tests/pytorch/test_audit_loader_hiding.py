"""`audit_loader` on faults that hide behind long code, a cache, a global or other noise."""

import functools
import multiprocessing
import random
import types
from dataclasses import dataclass

import numpy as np
import pytest

import workbench as wb
from tests.pytorch.test_audit_loader import Data, WithEpoch, codes
from tests.pytorch.test_audit_loader_orders import Sampler, audit
from workbench.validation.pipelines import generators, references, state

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def data(torch):
    return torch.utils.data


# Generators that are made late.


def many_calls():
    return sum(len(word.lower()) for word in ["Word"] * 12_000)


@pytest.mark.parametrize("kind", [random.Random, np.random.default_rng])
def test_a_samplers_generator_is_seen_after_any_number_of_calls_or_keys(data, kind):
    def order(_):
        yield from range(40)
        many_calls()
        last = list(range(40, 50))
        kind(0).shuffle(last)
        yield from last

    assert codes(audit(data.DataLoader(range(50), 4, sampler=Sampler(order)))) == {
        "shuffle-repeats"
    }


@pytest.mark.slow
def test_an_items_generator_is_seen_after_any_number_of_calls(data):
    dataset = Data(lambda _, index: many_calls() + index + np.random.default_rng(42).random())
    assert "samples-share-noise" in codes(audit(data.DataLoader(dataset)))


def test_a_pytorch_generator_that_is_never_seeded_is_seen(torch, data):
    dataset = Data(lambda _, index: index + torch.rand(2, generator=torch.Generator()))
    assert "samples-share-noise" in codes(audit(data.DataLoader(dataset)))


# Repeated indices.

OVERSAMPLED = [*range(50), *range(10), *range(10)]


@pytest.mark.slow
def test_a_subset_with_repeated_indices_must_still_be_sharded(data):
    def audit_with(sampler):
        def build(rank, ranks):
            subset = data.Subset(range(50), OVERSAMPLED)
            return data.DataLoader(subset, 4, sampler=sampler(subset, rank))

        return codes(audit(build, ranks=2))

    assert audit_with(lambda subset, rank: data.DistributedSampler(subset, 2, rank)) == set()
    for sampler in [
        lambda subset, rank: data.DistributedSampler(subset, 2, rank, seed=100 * rank),
        lambda subset, rank: data.RandomSampler(subset),
        lambda subset, rank: data.SubsetRandomSampler(OVERSAMPLED),
    ]:
        assert audit_with(sampler) == {"shards-overlap"}


def test_a_split_that_differs_by_rank_is_blamed(data):
    def build(rank, ranks):
        part, _ = data.random_split(range(100), [80, 20])
        return data.DataLoader(part, 4, sampler=data.DistributedSampler(part, ranks, rank))

    assert "random_split" in audit(build, ranks=2)["shards"].message


# Putting things back.


@dataclass(slots=True)
class Row:
    value: float


def test_every_item_of_a_long_list_is_restored(torch, data):
    def make(dataset, index):
        tensor, array, record, row = dataset.rows[index]
        tensor += 1
        array += 1
        record["reads"] += 1
        row.value += 1
        return index

    size = references.FIRST_ITEMS + 100
    rows = [(torch.zeros(1), np.zeros(1), {"reads": 0}, Row(0)) for _ in range(size)]
    assert audit(data.DataLoader(Data(make, size, rows=rows), 4)).passed
    assert not any(a or b or record["reads"] or row.value for a, b, record, row in rows)


def test_a_snapshot_restores_a_models_arrays_and_names_those_left_out(torch):
    model = torch.nn.Linear(2, 2)
    model.counts, model.wide = np.zeros(30), torch.zeros(1).expand(3)
    snapshot = state.Snapshot(model)
    model.counts += 1
    model.wide[0] = 1
    snapshot.restore_contents()
    assert not model.counts.any()
    assert not model.wide.any()
    assert state.Snapshot(model, most_bytes=100).not_copied == ["counts"]


# Globals.


class Jitter:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, value):
        return value + self.rng.normal()


class Config:
    jitter = Jitter()


TRANSFORM = Jitter()
PIPELINES = {"train": [Jitter()]}
settings = types.ModuleType("settings")
settings.transform = Jitter()


def test_generators_inside_globals_are_found_and_restored(data):
    def make(_, index):
        values = [step(index) for step in PIPELINES["train"]]
        return *(TRANSFORM(x) for x in values), Config.jitter(index), settings.transform(index)

    held = references.held_generators(make)
    names = "TRANSFORM", "PIPELINES['train'][0]", "Config.jitter", "settings.transform"
    assert set(held) == {f"{name}.rng" for name in names}
    before = list(map(generators.generator_state, held.values()))
    assert audit(data.DataLoader(Data(make), 4)).passed
    assert list(map(generators.generator_state, held.values())) == before


def test_only_generators_are_taken_from_an_installed_packages_globals():
    package = {"__file__": "/lib/site-packages/a.py", "JITTER": Jitter(), "REGISTRY": []}
    function = types.FunctionType((lambda: (JITTER, REGISTRY)).__code__, package)  # noqa: F821
    assert references.held_by(function) == [function, package["JITTER"].rng]


# Orders that never change.


@pytest.mark.parametrize("blocks", [[3, 0, 5, 1, 4, 2], [7, 2, 9, 0, 4, 11, 1, 8, 5, 10, 3, 6]])
def test_blocks_that_were_shuffled_once_do_not_pass(data, blocks):
    order = np.arange(120).reshape(len(blocks), -1)[blocks].ravel().tolist()
    sampler = Sampler(lambda _: order)
    loader = data.DataLoader(range(120), 4, sampler=sampler)
    assert audit(loader).main_finding.code == "fixed-order"
    sampler.rng = random.Random(0)
    sampler.rng.random()
    assert codes(audit(loader)) == {"shuffle-repeats"}


# Caches.


def cached(draw):
    def make(dataset, index):
        if index not in dataset.cache:
            dataset.cache[index] = index + draw()
        return dataset.cache[index]

    return make


@pytest.mark.parametrize("draw", [random.random, lambda: np.random.default_rng().random()])
def test_cached_augmentation_fails(data, draw):
    assert codes(audit(data.DataLoader(Data(cached(draw), cache={}), 4))) == {"noise-cached"}


@pytest.mark.slow
def test_a_cache_is_a_fault_only_if_it_outlives_the_epoch(data):
    dataset = Data(cached(random.random), cache={})
    assert audit(data.DataLoader(dataset, 4, num_workers=1)).passed
    loader = data.DataLoader(dataset, 4, num_workers=1, persistent_workers=True)
    assert codes(audit(loader)) == {"noise-cached"}


def test_fresh_noise_on_top_of_a_cache(data):
    def audit_with(draw):
        stored = cached(draw)
        dataset = Data(lambda dataset, index: stored(dataset, index) + random.random(), cache={})
        return audit(data.DataLoader(dataset, 4))

    assert audit_with(lambda: 0).passed
    assert audit_with(random.random).main_finding.code == "partly-cached"


def test_a_cache_is_found_though_few_samples_are_augmented(data):
    noisy = cached(random.random)
    dataset = Data(lambda it, index: noisy(it, index) if index % 50 == 7 else 0.0, 128, cache={})
    assert codes(wb.audit_loader(data.DataLoader(dataset))) == {"noise-cached"}


def test_augmentation_behind_functools_cache_fails(data):
    make = functools.cache(lambda _, index: index + random.random())
    assert codes(audit(data.DataLoader(Data(make), 4))) == {"noise-cached"}


# Persistent workers.


@pytest.mark.slow
def test_persistent_workers_that_miss_the_epoch_fail_beside_fresh_noise(data):
    class Shared(Data):
        def set_epoch(self, epoch):
            self.epoch.value = epoch

    def audit_with(kind, epoch_of, **held):
        def make(dataset, index):
            return np.random.default_rng([epoch_of(dataset), index]).random() + random.random()

        loader = data.DataLoader(kind(make, **held), 4, num_workers=1, persistent_workers=True)
        return codes(audit(loader))

    assert audit_with(WithEpoch, lambda it: it.epoch) == {"noise-fixed-by-index"}
    assert audit_with(Shared, lambda it: it.epoch.value, epoch=multiprocessing.Value("i")) == set()
