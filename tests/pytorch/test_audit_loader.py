"""`audit_loader` on the noise of a dataset with keys: each fault, and its sound twin."""

import itertools
import multiprocessing
import random
from dataclasses import dataclass

import numpy as np
import pytest

import workbench as wb
from workbench.validation.loaders.shared_values import pvalue_of_ranks
from workbench.validation.pipelines.generators import generator_state, global_generators

WORKERS, EPOCHS, RANKS = "workers-share-noise", "epochs-share-noise", "ranks-share-noise"
MODULE_RNG = np.random.default_rng(0)

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


class Data:
    """A dataset whose item is `make(self, index)`, and which holds any other keywords."""

    def __init__(self, make, size=40, **held):
        self.make, self.size = make, size
        vars(self).update(held)

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(self, index)


class WithEpoch(Data):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch


class Hidden:
    """A generator that the audit cannot watch, like one in a compiled library."""

    def __init__(self, seed):
        self.state = seed

    def random(self):
        self.state = (self.state * 6364136223846793005 + 1442695040888963407) % 2**64
        return (self.state >> 11) / 2**53


def image(index):
    return np.arange(4.0) + 10 * index


def added(data, index):
    return image(index) + data.rng.random()


def flipped(data, index):
    return image(index)[::-1].copy() if data.rng.random() < 0.5 else image(index)


def rarely(data, index):
    return image(index) + (data.rng.random() < 0.05)


def codes(report):
    """The codes of the failures. A report with none must be a pass, and not inconclusive."""
    assert report.failures or report.passed, report
    return {row.code for row in report.failures}


@pytest.fixture
def load(torch):
    def build(dataset, **settings):
        return torch.utils.data.DataLoader(
            dataset, **{"batch_size": 4, "num_workers": 2} | settings
        )

    return build


@pytest.fixture
def audit(load):
    return lambda dataset, samples=16, **settings: wb.audit_loader(
        load(dataset, **settings), samples=samples
    )


@pytest.fixture
def reseeding(torch):
    """Return a `worker_init_fn` that gives the dataset a generator with the worker's own seed."""

    def for_kind(kind):
        def start(_):
            info = torch.utils.data.get_worker_info()
            info.dataset.rng = kind(info.seed % 2**32)

        return start

    return for_kind


def test_the_global_generators_pass(torch, audit):
    def make(_, index):
        return torch.rand(2) + index, np.random.rand(), random.random()  # noqa: NPY002

    report = audit(Data(make), shuffle=True)
    assert report.passed
    assert report["noise"].details["generators"] == ["np.random", "random", "torch"]


def test_a_loader_with_no_randomness_passes(torch, audit):
    report = audit(torch.utils.data.TensorDataset(torch.randn(40, 3), torch.arange(40)))
    assert report.passed
    assert report["no-noise"].status == "note"


@pytest.mark.slow
def test_held_generators_fail_until_each_worker_seeds_them(torch, audit, reseeding):
    def generators(seed):
        return {
            "new": np.random.default_rng(seed),
            "old": np.random.RandomState(seed),
            "ours": wb.Generator(seed, backend="numpy"),
            "python": random.Random(seed),
            "torch": torch.Generator().manual_seed(seed),
        }

    def make(data, index):
        *others, of_torch = data.rng.values()
        return [rng.uniform(0, 1) for rng in others], torch.rand(1, generator=of_torch) + index

    dataset = Data(make, rng=generators(0))
    report = audit(dataset)
    assert codes(report) == {WORKERS, EPOCHS}
    row = report["noise: workers"]
    assert row.details["generators"] == [f"dataset.rng[{name!r}]" for name in dataset.rng]
    assert "Workers 0 and 1" in row.message
    assert audit(dataset, worker_init_fn=reseeding(generators)).passed


def test_generators_in_a_closure_a_module_and_collate_fn_are_found(torch, audit):
    enclosed, of_collate = np.random.default_rng(1), random.Random(2)

    def make(_, index):
        return torch.rand(4).numpy() + enclosed.random() + MODULE_RNG.random()

    def mix(items):
        return of_collate.sample(items, len(items))

    row = audit(Data(make), collate_fn=mix)["noise: workers"]
    assert row.details["generators"] == ["MODULE_RNG", "enclosed", "of_collate"]


@pytest.mark.parametrize(("make", "samples"), [(flipped, 32), (rarely, 128)])
@pytest.mark.slow
def test_faint_noise_from_a_hidden_generator_is_judged_by_its_values(
    audit, reseeding, make, samples
):
    dataset = Data(make, rng=Hidden(1))
    assert codes(audit(dataset, samples=samples)) == {WORKERS, EPOCHS}
    assert audit(dataset, worker_init_fn=reseeding(Hidden)).passed


@pytest.mark.slow
def test_hidden_noise_is_found_beside_sound_noise_in_the_same_tensor(audit):
    dataset = Data(lambda data, index: added(data, index) + random.random(), rng=Hidden(1))
    assert codes(audit(dataset, samples=128)) == {WORKERS, EPOCHS}


@pytest.mark.slow
def test_too_little_hidden_noise_is_inconclusive(audit):
    def make(data, index):
        # The noise ends before a long run of it can be read.
        data.left -= index == 0
        return data.rng.random() if index == 0 and data.left >= 0 else 0.0

    report = audit(Data(make, rng=Hidden(1), left=7))
    assert (report.verdict, report.main_finding.code) == ("inconclusive", "too-little-noise")


@pytest.mark.parametrize(("kind", "lag"), [(np.random.default_rng, 1), (Hidden, 6)])
@pytest.mark.slow
def test_streams_that_lag_fail(torch, audit, kind, lag):
    def start(worker):
        info = torch.utils.data.get_worker_info()
        info.dataset.rng = kind(info.seed - worker)
        for _ in range(lag * worker):
            info.dataset.rng.random()

    dataset = Data(
        lambda data, index: added(data, index) + data.rng.random() / 2 + data.rng.random()
    )
    assert codes(audit(dataset, worker_init_fn=start)) == {WORKERS}


@pytest.mark.slow
def test_noise_at_one_index_is_found_though_the_image_hides_it(audit):
    def make(data, index):
        return np.zeros(4)[:: data.rng.choice([-1, 1]) if index == 27 else 1].copy()

    assert WORKERS in codes(audit(Data(make, rng=np.random.default_rng(0)), samples=64))


@pytest.mark.slow
def test_any_kind_of_item_is_read(torch, audit):
    @dataclass(slots=True)
    class Sample:
        words: str
        boxes: list

    class Picture:
        def __init__(self, pixels):
            self.__array_interface__ = pixels.__array_interface__
            self._pixels = pixels

    def make(data, index):
        words = "".join(sorted("abcdef", key=lambda _: data.rng.random()))
        others = {None: {1, 2}, "half": torch.ones(2).bfloat16(), "nan": np.array([np.nan, np.inf])}
        return Sample(words, [[index]] * 20), Picture(added(data, index)), others

    dataset = Data(make, rng=Hidden(1))
    report = audit(dataset, batch_size=None, collate_fn=lambda item: item)
    assert codes(report) == {WORKERS, EPOCHS}
    assert report["noise"].details["fields"] == ["item[0].words", "item[1]"]


def test_an_item_that_cannot_be_read_is_inconclusive(audit):
    report = audit(Data(lambda _, index: (x for x in [index])), collate_fn=list, num_workers=0)
    assert (report.verdict, report.main_finding.code) == ("inconclusive", "unreadable-item")


@pytest.mark.parametrize(
    ("seed", "expected"), [(lambda worker: worker, {EPOCHS}), (lambda _: 7, {WORKERS, EPOCHS})]
)
@pytest.mark.slow
def test_a_worker_init_fn_that_ignores_the_base_seed_fails(audit, seed, expected):
    dataset = Data(lambda _, index: index + random.random())
    report = audit(dataset, worker_init_fn=lambda worker: random.seed(seed(worker)))
    assert codes(report) == expected


def test_persistent_workers_run_on_from_epoch_to_epoch(audit):
    dataset = Data(lambda _, index: index + random.random())
    assert audit(dataset, worker_init_fn=random.seed, persistent_workers=True).passed


@pytest.mark.slow
def test_a_seed_of_worker_plus_epoch_fails(load):
    def each_epoch(loader, epoch):
        loader.worker_init_fn = lambda worker: random.seed(worker + epoch)

    loader = load(Data(lambda _, index: index + random.random()))
    report = wb.audit_loader(loader, each_epoch=each_epoch, samples=16)
    assert codes(report) == {EPOCHS}
    assert "Epoch 0, worker 1 and epoch 1, worker 0" in report.main_finding.message
    assert loader.worker_init_fn is None


@pytest.mark.slow
def test_a_loader_that_is_rebuilt_with_one_seed_each_epoch_fails(torch, load):
    def rebuild(*_):
        dataset = Data(lambda _, index: torch.rand(1))
        return load(dataset, shuffle=True, generator=torch.Generator().manual_seed(0))

    report = wb.audit_loader(rebuild(), each_epoch=rebuild, samples=16)
    assert codes(report) == {EPOCHS, "shuffle-repeats"}


def test_with_no_workers_a_held_generator_passes_unless_it_is_seeded_again(load):
    loader = load(Data(added, rng=random.Random(0)), num_workers=0)
    assert wb.audit_loader(loader, samples=16).passed
    report = wb.audit_loader(loader, samples=16, each_epoch=lambda it, _: it.dataset.rng.seed(0))
    assert codes(report) == {EPOCHS}


@pytest.fixture(
    params=["default_rng", "RandomState", "random", "torch", "global", "borrowed", "ours"]
)
def draw_with_seed(request, torch):
    def from_global(seed):
        np.random.seed(seed)  # noqa: NPY002
        return np.random.rand()  # noqa: NPY002

    def borrowed(seed):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return torch.rand(1)

    return {
        "default_rng": lambda seed: np.random.default_rng(seed).random(),
        "RandomState": lambda seed: np.random.RandomState(seed).rand(),
        "random": lambda seed: random.Random(seed).random(),
        "torch": lambda seed: torch.rand(1, generator=torch.Generator().manual_seed(seed)),
        "global": from_global,
        "borrowed": borrowed,
        "ours": lambda seed: wb.Generator(seed, backend="numpy").uniform(),
    }[request.param]


@pytest.mark.slow
def test_a_seed_for_each_item_must_hold_the_index_and_the_epoch(audit, draw_with_seed):
    def verdict(seed):
        dataset = WithEpoch(lambda data, index: draw_with_seed(seed(data.epoch, index)))
        return codes(audit(dataset, num_workers=0))

    assert verdict(lambda epoch, index: index) == {"noise-fixed-by-index"}
    assert verdict(lambda epoch, index: epoch) == {"samples-share-noise"}
    assert verdict(lambda epoch, index: 1000 * epoch + index) == set()


@pytest.mark.slow
def test_set_epoch_does_not_reach_persistent_workers(audit):
    dataset = WithEpoch(lambda data, index: np.random.default_rng([data.epoch, index]).random())
    assert audit(dataset).passed
    assert codes(audit(dataset, persistent_workers=True)) == {"noise-fixed-by-index"}


def test_seeds_that_make_no_noise_or_make_the_data_pass(audit):
    def unused(_, index):
        np.random.default_rng(index), np.random.RandomState(index), random.Random(index)
        return index

    assert audit(Data(unused), num_workers=0).passed
    synthetic = Data(lambda _, index: np.random.default_rng(index).random() + random.random())
    report = audit(synthetic, num_workers=0)
    assert report.passed
    assert report["seeded-by-index"].status == "note"


@pytest.mark.parametrize("seeds", [3, 300])
@pytest.mark.slow
def test_a_random_seed_for_each_item_passes_however_few_there_are(torch, audit, seeds):
    def make(_, index):
        random.seed(torch.randint(seeds, ()).item())
        return index + random.random()

    assert audit(Data(make)).passed


def test_counters_and_caches_are_not_noise(audit):
    def make(data, index):
        data.calls += 1
        was_cached = index in data.cache
        data.cache.add(index)
        counts = data.calls, data.calls % 2, data.calls % 7, f"call {data.calls}"
        return *counts, was_cached, data.calls + random.random()

    report = audit(Data(make, calls=0, cache=set()), samples=32)
    assert report.passed
    assert report["not-random"].status == "note"


@pytest.mark.slow
def test_batched_lookups_other_keys_and_strict_collation_are_served(torch, audit):
    class Batched(Data):
        __getitem__ = None

        def __getitems__(self, indices):
            return [added(self, index) for index in indices]

    def strict(items):
        return np.reshape(items, (4, 4))

    def by_name(data, key):
        return added(data, int(key.removeprefix("id")))

    names = [[f"id{i}", f"id{i + 1}"] for i in range(0, 8, 2)]
    lists = torch.utils.data.BatchSampler(range(40), 4, drop_last=False)
    for dataset, settings in [
        (Batched(None), {"collate_fn": strict}),
        (Data(by_name), {"batch_sampler": names, "batch_size": 1}),
        (
            Data(lambda data, keys: [added(data, i) for i in keys]),
            {"sampler": lists, "batch_size": None},
        ),
    ]:
        dataset.rng = random.Random(0)
        assert codes(audit(dataset, num_workers=1, **settings)) == {EPOCHS}


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_ranks_that_are_seeded_alike_fail(torch, load, workers):
    def audit_with(seed):
        def build(rank, ranks):
            seed(rank)
            dataset = Data(lambda _, index: torch.rand(1) + index)
            sampler = torch.utils.data.DistributedSampler(dataset, ranks, rank)
            return load(dataset, sampler=sampler, num_workers=workers)

        return wb.audit_loader(build, ranks=2, samples=16)

    assert codes(audit_with(lambda _: torch.manual_seed(0))) == {RANKS}
    assert audit_with(torch.manual_seed).passed
    unseeded = audit_with(lambda _: None)
    assert unseeded.passed
    assert unseeded["ranks-unseeded"].status == "note"


@pytest.mark.slow
def test_a_seed_of_worker_plus_rank_fails(torch, load):
    def build(rank, ranks):
        dataset = Data(lambda _, index: index + random.random())
        return load(
            dataset,
            sampler=torch.utils.data.DistributedSampler(dataset, ranks, rank),
            worker_init_fn=lambda worker: random.seed(5 + worker + rank),
            persistent_workers=True,
        )

    report = wb.audit_loader(build, ranks=2, samples=16)
    assert codes(report) == {RANKS}
    assert "Rank 0, worker 1 and rank 1, worker 0" in report.main_finding.message


@pytest.mark.parametrize(
    "settings", [{"num_workers": 0}, {"num_workers": 1}, {"persistent_workers": True}]
)
def test_training_cannot_tell_that_an_audit_ran(torch, load, settings):
    class Shuffler:
        def __init__(self):
            self.order, self.rng = np.arange(8), np.random.default_rng(0)

        def __iter__(self):
            self.rng.shuffle(self.order)
            return iter(self.order.tolist())

    class SharedEpoch(Data):
        def set_epoch(self, epoch):
            self.epoch.value = epoch

    def make(data, index):
        data.calls += 1
        data.stored[index] += torch.rand(())
        noise = data.rng.uniform() + random.random() + np.random.rand()  # noqa: NPY002
        return data.stored[index].item() + noise + data.calls + data.epoch.value

    def train(*, audits):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)  # noqa: NPY002
        held = {"calls": 0, "stored": torch.zeros(8), "epoch": multiprocessing.Value("i", 7)}
        dataset = SharedEpoch(make, 8, rng=wb.Generator(0, backend="numpy"), **held)
        generator = torch.Generator().manual_seed(1)
        loader = load(dataset, sampler=Shuffler(), generator=generator, **settings)
        batches = [batch.tolist() for batch in loader]
        if audits:
            children = set(multiprocessing.active_children())
            wb.audit_loader(loader, samples=16)
            assert set(multiprocessing.active_children()) <= children
        states = list(map(generator_state, global_generators().values()))
        return batches + [batch.tolist() for batch in loader], states

    assert train(audits=True) == train(audits=False)


@pytest.mark.parametrize("persistent", [False, True])
def test_a_dataset_that_raises_fails_with_its_traceback(audit, persistent):
    children = set(multiprocessing.active_children())
    report = audit(Data(lambda _, index: 1 / 0), persistent_workers=persistent)
    assert codes(report) == {"raised"}
    assert "1 / 0" in report["loading"].details["traceback"]
    assert set(multiprocessing.active_children()) <= children


def test_a_worker_init_fn_that_raises_fails(audit):
    report = audit(Data(lambda _, index: index), worker_init_fn=lambda _: {}["seed"])
    assert "KeyError" in report["loading"].message


def test_what_cannot_be_run_is_inconclusive(torch, load):
    class Own(torch.utils.data.DataLoader):
        def __iter__(self):
            return super().__iter__()

    dataset = Data(lambda _, index: index)
    one_shot = itertools.count()
    for loader, code in [
        (Own(dataset), "own-iteration"),
        (load(Data(None, 0)), "nothing-read"),
        (load(dataset, sampler=one_shot, num_workers=0), "order-unread"),
    ]:
        report = wb.audit_loader(loader, samples=16)
        assert (report.verdict, report.main_finding.code) == ("inconclusive", code)
    assert next(one_shot) == 0
    assert wb.audit_loader(Own(dataset), samples=16, accept="own-iteration").passed


def test_a_report_is_waived_saved_and_loaded(torch, load, tmp_path):
    loader = load(Data(added, rng=random), shuffle=True, num_workers=0)

    def audit(accept):
        def each_epoch(*_):
            random.seed(0), torch.default_generator.manual_seed(0)

        return wb.audit_loader(loader, samples=16, each_epoch=each_epoch, accept=accept)

    report = audit("shuffle")
    assert codes(report) == {EPOCHS}
    for name in ("report.json", "report.md"):
        report.save(tmp_path / name)
    assert wb.Report.load(tmp_path / "report.json") == report
    assert audit(["shuffle-repeats", "noise: epochs"]).passed


def test_bad_arguments_are_refused(load):
    loader = load(Data(added))
    for given, keywords, error, words in [
        (loader.dataset, {}, TypeError, "pass DataLoader"),
        (loader, {"ranks": 2}, ValueError, "needs a function"),
        (lambda rank, ranks: loader, {}, ValueError, "needs ranks="),
        (lambda rank, ranks: loader, {"ranks": 0}, ValueError, "ranks must"),
        (lambda rank, ranks: None, {"ranks": 2}, TypeError, "must return a DataLoader"),
        (loader, {"each_epoch": 3}, TypeError, "each_epoch"),
        (loader, {"each_epoch": lambda epoch: None}, TypeError, "each_epoch"),
        (loader, {"samples": 1}, ValueError, "samples must"),
        (loader, {"alpha": 2}, ValueError, "alpha"),
    ]:
        with pytest.raises(error, match=words):
            wb.audit_loader(given, **keywords)


def test_the_pvalue_of_ranks_equals_a_count_over_all_orders():
    a = np.array([[5, 3, 1, -1, -3, -5], [3, 3, 3, -3, -3, -3]])
    b = np.array([[4, 4, -2, -2, -2, -2], [5, -1, -1, -1, -1, -1]])
    first, second = (
        np.array(list(itertools.permutations(y))) @ x for x, y in zip(a, b, strict=True)
    )
    expected = np.mean(abs(first[:, None] + second) >= (a * b).sum())
    assert pvalue_of_ranks(a, b) == pytest.approx(expected)
