"""The entry for sampling a language model's tokens, with temperature, top-k, top-p and min-p."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from workbench.backends.protocol import Array
from workbench.catalogue.categorical import chance_of_heaviest, lighter_mass
from workbench.catalogue.entry import Cases, Golden, SuiteCase, golden_rows, per_dtype, stats
from workbench.catalogue.work import Job, Work
from workbench.generator import Generator
from workbench.tokens import sample_tokens, token_probs

#: The timed logits are a batch of rows, each as long as Llama 3's vocabulary.
ROWS = 32
VOCABULARY = 128_256
TOP_P = 0.9
TOP_K = 50
#: The timed logits are normal, with one of these standard deviations. Top-p keeps some hundreds of
#: tokens in a peaked row, and six tokens in ten in a flat one.
PEAKED = 4.0
FLAT = 1.0


def _draw(rng: Generator, logits: Array, steps: Any = 0, **settings: Any) -> Any:
    """Sample a token from each row, on the backend of `rng` and with seeds made from its seed."""
    seeds = np.arange(logits.shape[0], dtype=np.uint64) ^ np.uint64(rng.seed)
    return sample_tokens(logits, seeds, steps, backend=rng.backend, **settings)


def _golden(rng: Generator, dtype: Any) -> tuple[Array, ...]:
    """The tokens, their log-probabilities and all probabilities, for ten rows of mixed settings."""
    logits = golden_rows("float64").astype(dtype)
    settings: dict[str, Any] = {
        "temperature": [1, 0, 0.7, 1, 1, 1.5, 0.7, 2, 1, 0.01],
        "top_k": [0, 5, 0, 3, 0, 0, 200, 900, 40, 0],
        "top_p": [1, 1, 1, 1, 0.9, 1, 0.8, 0.99, 1, 0.5],
        "min_p": [0, 0, 0, 0, 0, 0.1, 0.01, 0.5, 0.9, 0],
    }
    drawn = _draw(rng, logits, np.arange(10) << 30, return_log_prob=True, **settings)
    return (*drawn, token_probs(logits, backend=rng.backend, **settings))


GOLDEN: dict[str, Golden] = per_dtype(
    "tokens",
    _golden,
    float16="2b27aeabc553ad36",
    float32="9ceebfc4e75e7bb5",
    float64="533d66f7f75a3299",
)


def cases(n: int) -> Cases:
    probs = np.array([0.1, 0.3, 0.02, 0.2, 0.1, 0.04, 0.24])
    logits = np.broadcast_to(np.log(probs).astype(np.float32), (n // 50, probs.size))
    # Each case has its settings, and the weights that those leave to the tokens.
    laws: dict[str, tuple[dict[str, Any], Array]] = {
        "temperature": ({"temperature": 0.5}, probs**2),
        "top-k with a tie": ({"top_k": 4}, probs * (probs >= 0.1)),
        "top-p": ({"top_p": 0.6}, probs * (probs >= 0.2)),
        "min-p": ({"min_p": 0.1}, probs * (probs >= 0.04)),
    }
    for name, (settings, kept) in laws.items():
        draw = partial(_draw, logits=logits, **settings)
        yield SuiteCase(f"tokens, {name}", draw, kept / kept.sum())


def _logit_rows(spread: float, size: int) -> Job:
    classes = min(size, VOCABULARY)
    shape = (size // classes, classes)
    logits = spread * np.random.default_rng(5).standard_normal(shape, np.float32)
    return Job(logits.size, shape[:1], None, stats.uniform(), logits)


def _top_p_weights(logits: Array) -> Array:
    """The weights of the tokens that top-p keeps, and zero for the others."""
    weights = np.exp(logits.astype(np.float64))
    ascending = np.sort(weights, axis=1)
    running = ascending.cumsum(axis=1)
    cut = (running <= (1 - TOP_P) * running[:, -1:]).sum(axis=1, keepdims=True)
    kept: Array = weights * (weights >= np.take_along_axis(ascending, cut, axis=1))
    return kept


def _top_k_weights(logits: Array) -> Array:
    """The weights of the tokens that top-k keeps, and zero for the others."""
    cut = np.sort(logits, axis=1)[:, -min(TOP_K, logits.shape[1]), None]
    kept: Array = np.exp(logits) * (logits >= cut)
    return kept


def _torch_top_p(torch: Any, job: Job) -> Any:
    probs, order = job.x.softmax(1).sort(1, descending=True)
    probs.masked_fill_(probs.cumsum(1) - probs >= TOP_P, 0)
    return order.gather(1, torch.multinomial(probs, 1))[:, 0]


def _torch_top_k(torch: Any, job: Job) -> Any:
    logits, order = job.x.topk(min(TOP_K, job.x.shape[1]))
    return order.gather(1, torch.multinomial(logits.softmax(1), 1))[:, 0]


def _work(title: str, spread: float, target: float, **setting: float) -> Work:
    steps = itertools.count()
    kept: Callable[[Array], Array] = _top_k_weights if "top_k" in setting else _top_p_weights
    return Work(
        title,
        partial(_logit_rows, spread),
        headline=ROWS * VOCABULARY,
        target=target,
        evidence=lambda job, outputs: lighter_mass(kept(job.x), outputs[0]),
        greatest_chance=lambda job: chance_of_heaviest(kept(job.x)),
        ours=lambda rng, job: _draw(rng, job.x, next(steps), **setting),
        more_sizes=(VOCABULARY,),
        torch={"topk": _torch_top_k} if "top_k" in setting else {"sort": _torch_top_p},
    )


WORKS = {
    "top-p-peaked": _work(f"top-p {TOP_P}, peaked rows", PEAKED, target=50, top_p=TOP_P),
    "top-p-flat": _work(f"top-p {TOP_P}, flat rows", FLAT, target=50, top_p=TOP_P),
    "top-k": _work(f"top-k {TOP_K}", PEAKED, target=5, top_k=TOP_K),
}
