"""Reading the order in which a loader's sampler gives its keys, and choosing what to ask for."""

import io
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.loaders.items import digest_of, fields_of, whole_digest
from workbench.validation.loaders.probes import length_of, unwrapped, users_code
from workbench.validation.loaders.watching import Watch, cpu_globals, has_drawn, states_of
from workbench.validation.pipelines.generators import is_generator
from workbench.validation.pipelines.references import held_by

MOST_KEYS = 200_000
#: PyTorch's samplers list every index before they give one, which past this takes gigabytes.
MOST_LISTED = 20_000_000


@dataclass
class Order:
    """The keys that one rank's sampler gave in one epoch. Other keys than integers are digests."""

    keys: NDArray[np.int64]
    #: The same keys as indices of the dataset inside any `Subset`s.
    samples: NDArray[np.int64]
    has_ended: bool
    #: The states in which the sampler left the generators that it drew from.
    states: dict[str, int]


@dataclass
class SamplerFacts:
    """What a loader's sampler is like, apart from the order that it gives."""

    has_indices: bool
    batch_size: int
    drops_last: bool
    #: The length of the dataset inside any `Subset`s, if it has one.
    dataset_size: int | None
    #: The length of the dataset that the loader was given, and a digest of its `Subset`s' indices.
    outer_size: int | None
    subset_digest: int
    #: Whether it declares that it draws a random sample, rather than dealing the dataset out.
    declares_draws: bool
    holds_used_generator: bool
    #: The number of ranks that it was built for, if it says.
    replicas: int | None


def source_of_requests(loader: Any) -> Any:
    return loader.sampler if loader.batch_sampler is None else loader.batch_sampler


def parts_of_sampler(loader: Any) -> list[Any]:
    """Return the sampler and what it holds, apart from the dataset."""
    of_dataset = set(map(id, held_by(loader.dataset)))
    return [part for part in held_by(source_of_requests(loader)) if id(part) not in of_dataset]


def is_one_shot(thing: Any) -> bool:
    """Whether this is an iterator, such as a generator or a file, that we could not rewind."""
    if isinstance(thing, io.IOBase):
        return not thing.closed and thing.readable()
    is_built_in = not hasattr(thing, "__dict__") or hasattr(thing, "fileno")
    return isinstance(thing, Iterator) and is_built_in


def why_unreadable(loader: Any, parts: list[Any]) -> str:
    """Say why the sampler's order must not be read, or return "" if it may be."""
    from torch.utils.data import DistributedSampler, RandomSampler

    if any(map(is_one_shot, parts)):
        return (
            "The sampler is or holds an iterator, which reading would use up. Give the loader an "
            "object whose __iter__ starts afresh."
        )
    lists_all = any(
        isinstance(part, DistributedSampler | RandomSampler) and not vars(part).get("replacement")
        for part in parts
    )
    if lists_all and (length_of(loader.dataset) or 0) > MOST_LISTED:
        return (
            f"The sampler would list more than {MOST_LISTED:,} indices in each epoch. Audit the "
            "same loader on a smaller part of the data."
        )
    return ""


def keys_in(loader: Any, request: Any) -> list[Any]:
    """Return a request's keys. A loader with no batches may still pass lists to its dataset."""
    if hasattr(request, "tolist"):
        request = request.tolist()
    is_many = loader.batch_sampler is not None or isinstance(request, list | range)
    return list(request) if is_many else [request]


def _is_index(key: Any) -> bool:
    return hasattr(key, "__index__") and np.ndim(key) == 0


def _as_numbers(keys: list[Any]) -> NDArray[np.int64]:
    if not keys or _is_index(keys[0]):
        return np.fromiter(map(operator.index, keys), np.int64)
    return np.array([whole_digest(fields_of(key)) for key in keys], np.int64)


def read_order(loader: Any) -> Order:
    """Read one epoch of the sampler, or the start of one that is very long."""
    source = source_of_requests(loader)
    watch = Watch(SimpleNamespace(sampler=source))
    size = length_of(loader.dataset)
    # A sampler with no length may never end, so we stop it after a few passes over the dataset.
    may_be_endless = size is not None and length_of(source) is None
    most = min(MOST_KEYS, 4 * (size or 0) + 1000) if may_be_endless else MOST_KEYS

    keys: list[Any] = []

    def read() -> None:
        for request in islice(source, most + 1):
            keys.extend(keys_in(loader, request))
            if len(keys) > most:
                break

    with users_code():
        _, drawn = watch.drawn_during(read)
    numbers = samples = _as_numbers(keys[:most])
    if keys and _is_index(keys[0]):
        with users_code():
            for indices in unwrapped(loader.dataset)[1]:
                samples = np.array([indices[key] for key in samples.tolist()], np.int64)
    return Order(numbers, samples, has_ended=len(keys) <= most, states=states_of(drawn))


def first_requests(loader: Any, samples: int) -> list[Any]:
    """Return the sampler's first requests, as many as hold `samples` keys, and at least four."""
    requests = []
    count = 0
    with users_code():
        for request in islice(source_of_requests(loader), samples):
            # A sampler may fill the same list again for its next batch.
            requests.append(request if loader.batch_sampler is None else list(request))
            count += len(keys_in(loader, request))
            if count >= samples and len(requests) >= 4:
                break
    return requests


def _subset_digest(dataset: Any) -> int:
    index_lists = unwrapped(dataset)[1]
    texts = (
        repr(indices).encode() if isinstance(indices, range) else np.asarray(indices).tobytes()
        for indices in index_lists
    )
    return digest_of(b"|".join(texts))


def facts_of(loader: Any, parts: list[Any], requests: list[Any]) -> SamplerFacts:
    """Describe the sampler, given its parts, and its first requests if it can be read."""
    from torch.utils.data import RandomSampler, WeightedRandomSampler

    def draws(part: Any) -> bool:
        if isinstance(part, RandomSampler):
            return bool(part.replacement or part.num_samples != len(part.data_source))
        says_so = getattr(part, "__dict__", {}).get("replacement") is True
        return says_so or isinstance(part, WeightedRandomSampler)

    keys = keys_in(loader, requests[0]) if requests else [0]
    replicas = (getattr(part, "__dict__", {}).get("num_replicas") for part in parts)
    global_ones = set(map(id, cpu_globals().values()))
    own = [part for part in parts if is_generator(part) and id(part) not in global_ones]
    return SamplerFacts(
        has_indices=all(map(_is_index, keys)),
        batch_size=len(keys),
        drops_last=bool(getattr(source_of_requests(loader), "drop_last", False)),
        dataset_size=length_of(unwrapped(loader.dataset)[0]),
        outer_size=length_of(loader.dataset),
        subset_digest=_subset_digest(loader.dataset),
        declares_draws=any(map(draws, parts)),
        holds_used_generator=any(map(has_drawn, own)),
        replicas=next((count for count in replicas if isinstance(count, int)), None),
    )


def spread_requests(loader: Any, own: list[Any], samples: int) -> list[Any]:
    """Return small requests for indices from all over the dataset, or none if it takes other keys.

    `own` are the sampler's own first requests. Those may all lie in one corner of the dataset, and
    a whole batch of them is slow to repeat. Two keys are enough to show a `collate_fn` mixing them.
    """
    size = length_of(loader.dataset)
    if not size or not all(_is_index(key) for each in own for key in keys_in(loader, each)):
        return []
    # The choice is random but fixed, since even steps could miss every odd index.
    inner = np.random.default_rng(0).choice(size, min(size, samples), replace=False).tolist()
    keys = list(islice(cycle(dict.fromkeys([0, size - 1, *inner])), samples))
    if loader.batch_sampler is None and (not own or _is_index(own[0])):
        return keys
    step = min(2, len(keys_in(loader, own[0])) if own else loader.batch_size or 1) or 1
    return [keys[start : start + step] for start in range(0, samples - step + 1, step)]


def within_dataset(loader: Any, request: Any) -> Any:
    """Reduce another rank's indices modulo the length of this dataset, which may be shorter."""
    size = length_of(loader.dataset)
    if isinstance(request, list):
        return [within_dataset(loader, key) for key in request]
    return request % size if size and isinstance(request, int) and request >= size else request
