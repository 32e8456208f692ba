"""The suspects of lesson 08, and the judge of a diagnosis. Reading this file spoils the hunt."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import special, stats

from workbench.course.secrecy import Suspect
from workbench.gallery import FAULTS
from workbench.gallery.catalogue import Sampler
from workbench.gallery.sound import Array
from workbench.generator import Generator

CAUSES = (
    "rounding up",
    "few bits",
    "copied state",
    "reseeding",
    "shared draws",
    "stuck position",
    "wrong branch",
    "running sum",
    "small integer",
    "nothing",
)

_USAGES = {
    "uniform": "(low, high, size), which takes two numbers and a whole number",
    "normal": "(loc, scale, size), which takes two numbers and a whole number",
    "categorical": "(probs, size), which takes an array of probabilities and a whole number",
    "binomial": "(n, p, size), which takes a whole number, a probability and a whole number",
    "dropout": "(x, rate), which takes a NumPy array and a number from 0 to 1",
}


class _Case(NamedTuple):
    """`objections` answers the tempting wrong causes, and `hint` the rest."""

    fault: str | None
    cause: str
    hint: str
    objections: dict[str, str]


_CASES = {
    "A": _Case(
        "half-rounds-up-to-high",
        "rounding up",
        "Which value is impossible, and how does its count compare with its neighbours'?",
        {"few bits": "A coarse grid leaves values out. It does not add one that is forbidden."},
    ),
    "B": _Case(
        "workers-repeat-each-other",
        "copied state",
        "Print u[:5] and u[100:105] from a call of size 400.",
        {
            "reseeding": "Then two calls would be equal, and so would their means. Are they?",
            "shared draws": "Close, but neighbours are unrelated. How far apart are the twins?",
        },
    ),
    "C": _Case(
        "first-draw-always-zero",
        "stuck position",
        "Stack a few calls of size 8, and read down the columns.",
        {
            "reseeding": "Then all the calls of one size would be equal. Compare a few of size 8.",
            "wrong branch": "A switch of method would make a jump, but the excess fades smoothly.",
        },
    ),
    "D": _Case(
        "rejection-off-by-one",
        "wrong branch",
        "The faulty region has a sharp edge. Work out n times p on each side of it.",
        {
            "rounding up": "Rounding would not wait until n times p reached a round number.",
            "few bits": "Too few bits would hurt the smallest p most, and those are right.",
        },
    ),
    "E": _Case(
        "float32-cdf-loses-tail",
        "running sum",
        "The same probabilities work in another order. Which step of a sampler depends on order?",
        {
            "few bits": "A coarse u would still land in the rare classes, which hold 0.1% in all.",
            "small integer": "Then high classes would be lost in either order. Are they?",
        },
    ),
    "F": _Case(
        "neighbours-share-mask",
        "shared draws",
        "Arrays are not always laid out row by row. Look at the mask for a transposed x.",
        {
            "copied state": "Close. Are the equal parts of the mask far apart, or side by side?",
            "reseeding": "Two calls give different masks.",
        },
    ),
    "G": _Case(
        None,
        "nothing",
        "Does your evidence grow stronger with ten times as many fresh draws?",
        {"few bits": "Count the values beyond ±4 in a million draws. About 63 are due."},
    ),
    "H": _Case(
        "index-cut-by-dtype",
        "small integer",
        "Try 1,000 equally likely classes, and look at the largest that you get.",
        {"running sum": "Close, but even large probabilities are lost. Where do the losses start?"},
    ),
}

_THOUSAND = np.full(1000, 0.001)
_LAST_PROBES: dict[str, tuple[Callable[[Sampler, int], Any], Any]] = {
    "F": (lambda f, n: f(np.ones((n // 2, 2)).T, 0.25).ravel() != 0, [0.25, 0.75]),
    "G": (lambda g, n: g(0, 1, n), stats.norm()),
    "H": (lambda h, n: h(_THOUSAND, n), _THOUSAND),
}


class _SteadyDraws:
    """What the gallery needs of a NumPy generator, from a stream that no upgrade changes."""

    def __init__(self, rng: Generator) -> None:
        self._rng = rng

    def random(self, size: Any, dtype: Any = np.float64) -> Array:
        return np.asarray(self._rng.uniform(size=size, dtype=dtype))

    def binomial(self, n: int, p: float, size: int) -> Array:
        cdf = stats.binom.cdf(np.arange(min(n, 200)), n, p)  # only means below 10 come here
        return np.searchsorted(cdf, self.random(size), side="right")


def _sound_normal(rng: np.random.Generator) -> Sampler:
    def normal(loc: float, scale: float, size: int) -> Array:
        z: Array = special.ndtri(np.maximum(rng.random(size), 2.0**-54))
        return (loc + scale * z).astype(np.float32)

    return normal


def _suspect(letter: str, seed: int) -> Suspect:
    name = _CASES[letter].fault
    kind, make = (FAULTS[name].kind, FAULTS[name].make) if name else ("normal", _sound_normal)
    return Suspect(
        letter + _USAGES[kind],
        lambda: make(cast(np.random.Generator, _SteadyDraws(Generator(seed)))),
    )


def suspects(seed: int) -> list[Suspect]:
    """The samplers A to H, each with a stream of its own."""
    streams = Generator(seed, backend="numpy").spawn(len(_CASES))
    return [_suspect(letter, stream.seed) for letter, stream in zip(_CASES, streams, strict=True)]


def last_probes(f: Sampler, g: Sampler, h: Sampler) -> dict[str, tuple[Callable[[int], Any], Any]]:
    """The searching probes for F, G and H. They are kept here because they give the cases away."""
    return {
        letter: (partial(draw, suspect), law)
        for suspect, (letter, (draw, law)) in zip((f, g, h), _LAST_PROBES.items(), strict=True)
    }


@dataclass(frozen=True, repr=False)
class Reply:
    """What a diagnosis is told. It is true only for the right one."""

    right: bool
    text: str

    def __bool__(self) -> bool:
        return self.right

    def __repr__(self) -> str:
        return self.text


def diagnose(letter: str, cause: str) -> Reply:
    """Judge `cause`, one of CAUSES, for a suspect. A wrong one earns a hint, and not the answer.

    >>> diagnose("A", "?")
    ○ A: put a cause from the table in place of the question mark.
    """
    letter, cause = str(letter).strip().upper(), " ".join(str(cause).lower().split())
    if letter not in _CASES:
        raise ValueError(f"letter must be one of {', '.join(_CASES)}, but is {letter!r}")
    case = _CASES[letter]
    if cause in ("?", ""):
        return Reply(
            False, f"○ {letter}: put a cause from the table in place of the question mark."
        )
    if cause not in CAUSES:
        return Reply(False, f"✗ {letter}: choose one of: {', '.join(CAUSES)}.")
    if cause != case.cause:
        return Reply(False, f"✗ {letter}: not that. {case.objections.get(cause, case.hint)}")
    return Reply(True, f"✓ {letter}: yes, {cause}. Now open the answer.")
