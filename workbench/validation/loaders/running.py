"""Taking each rank's loader through a few epochs, as training would, and recording what it does.

The user's loader is never iterated, so its persistent workers are not disturbed. We build another
with the same settings, whose dataset is a `Probe`. Each pass over the epochs starts from the state
in which the loader was given to us, and ends by restoring that state.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from workbench.validation.loaders import sampling
from workbench.validation.loaders.probes import (
    LoaderRaised,
    Plan,
    Probe,
    length_of,
    start_worker,
    users_code,
)
from workbench.validation.loaders.sampling import Order, SamplerFacts
from workbench.validation.loaders.streams import StreamProbe
from workbench.validation.loaders.watching import cpu_globals, reseed
from workbench.validation.pipelines.ranks import gathered
from workbench.validation.pipelines.references import held_by, held_generators
from workbench.validation.pipelines.state import MOST_BYTES, Snapshot

EPOCHS = 3
#: Small shards may miss each other by chance. Their order is cheap, so we read more epochs of it.
_EPOCHS_OF_SMALL_ORDER = 8
_SMALL = 2000
#: A worker does about this many batches' work for one reply, so we multiply the timeout by it.
_PATIENCE = 1000

EachEpoch = Callable[[Any, int], Any]


class Settings(NamedTuple):
    """The options of an audit that say how to run a loader."""

    samples: int
    each_epoch: EachEpoch | None
    ranks: int


@dataclass
class RankRun:
    """All that was seen of one rank."""

    workers: int
    is_persistent: bool
    is_iterable: bool
    #: The name of the loader's class, if that has its own `__iter__`.
    own_iteration: str = ""
    #: The classes whose `set_epoch` we called, for want of `each_epoch`.
    given_epochs: list[str] = field(default_factory=list)
    #: For each epoch, a `Repeats` or a `Stream` from each worker.
    records: list[list[Any]] = field(default_factory=list)
    why_no_records: str = ""
    #: For persistent workers that seed each item: the records of new workers in each epoch.
    without_persistence: list[list[Any]] = field(default_factory=list)
    #: The paths of the arrays that were too large to copy, if the dataset ran in this process.
    not_copied: list[str] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)
    why_no_orders: str = ""
    sampler: SamplerFacts | None = None
    #: The number of different samples that each worker was asked for.
    samples: int = 0
    raised: LoaderRaised | None = None
    #: Whether this is a simulated rank that kept the PyTorch seed that we gave it.
    has_our_seeds: bool = False


def is_loader(thing: Any) -> bool:
    from torch.utils.data import DataLoader

    return isinstance(thing, DataLoader)


class Rank:
    """One rank's loader, with the state to which each pass over its epochs comes back."""

    def __init__(self, loader: Any, settings: Settings) -> None:
        from torch.utils.data import IterableDataset

        self.loader = loader
        self.settings = settings
        self.is_iterable = isinstance(loader.dataset, IterableDataset)
        self.sampler_parts = sampling.parts_of_sampler(loader)
        self.why_no_orders = sampling.why_unreadable(loader, self.sampler_parts)
        parts = [*self.sampler_parts, *held_by(loader.dataset, loader.collate_fn)]
        takers = [part for part in parts if callable(getattr(type(part), "set_epoch", None))]
        #: The samplers, datasets and transforms that we tell the epoch, unless the user does.
        self.epoch_takers = [] if settings.each_epoch else takers
        of_loop = held_generators(settings.each_epoch).values()
        self.start = Snapshot(loader, *of_loop, most_bytes=MOST_BYTES)

    @contextmanager
    def epochs(self, count: int) -> Iterator[Iterator[Any]]:
        """Give an iterator over the loader as it stands at the start of each epoch."""
        each_epoch = self.settings.each_epoch

        def loaders(rebuilt: ExitStack) -> Iterator[Any]:
            for epoch in range(count):
                with users_code():
                    for taker in self.epoch_takers:
                        taker.set_epoch(epoch)
                    result = each_epoch(self.loader, epoch) if each_epoch else None
                if is_loader(result) and result is not self.loader:
                    rebuilt.enter_context(Snapshot(result, most_bytes=MOST_BYTES))
                yield result if is_loader(result) else self.loader

        with self.start, ExitStack() as rebuilt:
            yield loaders(rebuilt)

    def own_requests(self) -> list[Any]:
        """Return the first requests that this rank's sampler gives, if it may be read."""
        if self.why_no_orders:
            return []
        with self.epochs(1) as loaders:
            return sampling.first_requests(next(loaders), self.settings.samples)


def _unchanged(record: Any) -> Any:
    return record


class _Workers:
    """Real worker processes, which are started, seeded and kept as the user's loader would."""

    def __init__(self, loader: Any, *, may_persist: bool) -> None:
        from torch.utils.data import DataLoader, IterableDataset

        self.original = loader
        self._plans: list[Plan] = []
        self._iterator: Any = None
        self._loader = DataLoader(
            StreamProbe(loader) if isinstance(loader.dataset, IterableDataset) else Probe(loader),
            batch_size=None,
            sampler=self._plans,
            collate_fn=_unchanged,
            worker_init_fn=start_worker,
            num_workers=loader.num_workers,
            generator=loader.generator,
            multiprocessing_context=loader.multiprocessing_context,
            persistent_workers=loader.persistent_workers and may_persist,
            timeout=loader.timeout * _PATIENCE,
        )

    def carry_out(self, plan: Plan) -> list[Any]:
        """Run one epoch. PyTorch deals the plans out in turn, so each worker gets one."""
        others = [plan._replace(reads_contents=False)] * (self._loader.num_workers - 1)
        self._plans[:] = [plan, *others]
        with ExitStack() as blame:
            if self._loader.num_workers:  # The user's code may kill a worker, or not pickle.
                blame.enter_context(users_code())
            self._iterator = iter(self._loader)
            records = list(self._iterator)
        for record in records:
            if isinstance(record, LoaderRaised):
                raise record
        return records

    def stop(self) -> None:
        if self._iterator is not None and self._loader.num_workers:
            self._iterator._shutdown_workers()


def _records(
    rank: Rank, plan: Plan, *, reads_order: bool, may_persist: bool = True
) -> list[list[Any]]:
    """Have every worker carry out the plan in each epoch."""
    records = []
    workers = None
    with rank.epochs(EPOCHS) as loaders, ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        # The user has already been told if the loader has more workers than the machine has cores.
        warnings.filterwarnings("ignore", category=UserWarning, module="torch.utils.data")
        for epoch, current in enumerate(loaders):
            persists = may_persist and current.persistent_workers
            if not (workers and workers.original is current and persists):
                workers = _Workers(current, may_persist=may_persist)
                stack.callback(workers.stop)
            # The sampler may seed or advance a generator that the noise depends on. It starts
            # after any workers do, but before the first item is made.
            if reads_order and not current.num_workers:
                sampling.first_requests(current, 1)
            reads_contents = rank.settings.ranks > 1 and epoch in (0, EPOCHS - 1)
            has_peers = rank.settings.ranks > 1 or current.num_workers > 1
            this = plan._replace(reads_contents=reads_contents, tries_seeds=has_peers and not epoch)
            records.append(workers.carry_out(this))
            if reads_order and current.num_workers:
                sampling.first_requests(current, 1)
    return records


def choose_requests(rank: Rank) -> list[list[Any]]:
    """Return the lists of requests to try in turn. The first rank chooses them for all ranks.

    A `collate_fn` may need full batches, or samples that belong together. So the sampler's own
    batches come after our small ones, and only if those raise too is the loader at fault.
    """
    if rank.is_iterable:
        return []
    try:
        own = rank.own_requests()
    except LoaderRaised:  # `run_rank` meets the same error, and reports it.
        return []
    spread = sampling.spread_requests(rank.loader, own, rank.settings.samples)
    enough = list(islice(cycle(own), max(len(own), 8)))
    return [requests for requests in (spread, enough) if requests]


def _run_keyed(run: RankRun, rank: Rank, choices: list[list[Any]]) -> None:
    loader, settings = rank.loader, rank.settings
    run.why_no_orders = rank.why_no_orders
    own = rank.own_requests()
    run.sampler = sampling.facts_of(loader, rank.sampler_parts, own)
    if not run.why_no_orders:
        is_small = (length_of(loader.dataset) or np.inf) <= _SMALL
        with rank.epochs(_EPOCHS_OF_SMALL_ORDER if is_small else EPOCHS) as loaders:
            run.orders = list(map(sampling.read_order, loaders))
    # The first rank chose the keys. This rank's dataset may lack them, so we end with its own keys.
    attempts = [sampling.within_dataset(loader, requests) for requests in choices]
    attempts += [own] if own and settings.ranks > 1 else []
    if not attempts or length_of(loader.dataset) == 0:
        run.why_no_records = "The loader gives no sample to ask for."
        return
    for requests in attempts:
        try:
            plan = Plan(requests, settings.samples)
            run.records = _records(rank, plan, reads_order=bool(own))
        except LoaderRaised:
            if requests is attempts[-1]:
                raise
        else:
            keys = (key for request in requests for key in sampling.keys_in(loader, request))
            run.samples = len(set(map(repr, keys)))
            if run.is_persistent and any(record.reseeded for record in run.records[-1]):
                run.without_persistence = _records(
                    rank, plan, reads_order=bool(own), may_persist=False
                )
            return


def _run_iterable(run: RankRun, rank: Rank) -> None:
    from torch.utils.data import IterDataPipe

    loader, settings = rank.loader, rank.settings
    if isinstance(loader.dataset, IterDataPipe):
        run.why_no_records = "PyTorch seeds and shards a DataPipe by rules that the audit lacks."
    elif not loader.num_workers and any(map(sampling.is_one_shot, held_by(loader.dataset))):
        run.why_no_records = (
            "The dataset holds an iterator or an open file, which reading would use up. Open it "
            "in __iter__ instead."
        )
    else:
        run.records = _records(rank, Plan([], settings.samples), reads_order=False)


def run_rank(rank: Rank, choices: list[list[Any]]) -> RankRun:
    """Record one rank's orders and noise. An error in the user's code is recorded too."""
    from torch.utils.data import DataLoader

    loader = rank.loader
    run = RankRun(loader.num_workers, loader.persistent_workers, rank.is_iterable)
    if type(loader).__iter__ is not DataLoader.__iter__:
        run.own_iteration = type(loader).__name__
    run.not_copied = [] if loader.num_workers else rank.start.not_copied
    run.given_epochs = sorted({type(taker).__name__ for taker in rank.epoch_takers})
    try:
        if run.is_iterable:
            _run_iterable(run, rank)
        else:
            _run_keyed(run, rank, choices)
    except LoaderRaised as error:
        run.raised = LoaderRaised(*error.args)
    return run


def _built(build: Callable[[int, int], Any], rank: int, ranks: int) -> Any:
    loader = build(rank, ranks)
    if not is_loader(loader):
        raise TypeError(
            f"loader(rank, ranks) must return a DataLoader, but returned a {type(loader).__name__}"
        )
    return loader


def run_real_ranks(loader: Any, settings: Settings, number: int) -> list[RankRun]:
    """Run this process's loader, and collect the other ranks' runs if there are any."""
    here: list[Rank] = []

    def prepare() -> list[list[Any]]:
        built = loader if is_loader(loader) else _built(loader, number, settings.ranks)
        here.append(Rank(built, settings))
        return choose_requests(here[0])

    with Snapshot(*([] if is_loader(loader) else held_generators(loader).values())):
        choices = gathered(prepare)[0]
        return gathered(lambda: run_rank(here[0], choices))


def run_simulated_ranks(build: Callable[[int, int], Any], settings: Settings) -> list[RankRun]:
    """Build and run each rank's loader in turn, as a new process of its own would.

    A new process has global generators that the system has seeded, so each rank gets different
    ones, which `build` may then seed as it likes. Any generator that `build` finds ready made is
    the same for every rank, as it would be if each process ran the same lines to make it.
    """
    runs = []
    choices: list[list[Any]] = []
    for number in range(settings.ranks):
        with Snapshot(*held_generators(build).values()):
            generators = cpu_globals().values()
            seeds = np.random.SeedSequence(number).generate_state(len(generators)).tolist()
            for generator, seed in zip(generators, seeds, strict=True):
                reseed(generator, seed)
            rank = Rank(_built(build, number, settings.ranks), settings)
            choices = choices or choose_requests(rank)
            runs.append(run_rank(rank, choices))
            is_unseeded = cpu_globals()["torch"].initial_seed() in seeds
            runs[-1].has_our_seeds = is_unseeded and rank.loader.generator is None
    return runs
