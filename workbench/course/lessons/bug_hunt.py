"""Lesson 08's suspects, its chart and its exercises' checks. Reading this file spoils the hunt."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from scipy import special, stats

from workbench import plots
from workbench.course.checks.answers import (
    Answer,
    Floats,
    Hint,
    Reply,
    ask,
    ask_for_many,
    require_given_rng,
    share_hint,
)
from workbench.course.checks.sampler_tests import judge_the_test
from workbench.course.puzzles import HiddenSampler
from workbench.gallery import FAULTS
from workbench.gallery.catalogue import Sampler
from workbench.gallery.sound import Array
from workbench.generator import Generator
from workbench.validation.check import check
from workbench.validation.reports.report import Report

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


class _Secret(NamedTuple):
    """What is wrong with one suspect, and what to say to a wrong guess.

    `fault` names a sampler in the gallery, or is None for a sound suspect. `objections` answers
    each of the tempting wrong causes, and `hint` answers the rest.
    """

    fault: str | None
    cause: str
    hint: str
    objections: dict[str, str]


_SECRETS = {
    "A": _Secret(
        "half-rounds-up-to-high",
        "rounding up",
        "Which value is impossible, and how does its count compare with its neighbours'?",
        {"few bits": "A coarse grid leaves values out. It does not add one that is forbidden."},
    ),
    "B": _Secret(
        "workers-repeat-each-other",
        "copied state",
        "Print u[:5] and u[100:105] from a call of size 400.",
        {
            "reseeding": "Then two calls would be equal, and so would their means. Are they?",
            "shared draws": "Close, but neighbours are unrelated. How far apart are the twins?",
        },
    ),
    "C": _Secret(
        "first-draw-always-zero",
        "stuck position",
        "Stack a few calls of size 8, and read down the columns.",
        {
            "reseeding": "Then all the calls of one size would be equal. Compare a few of size 8.",
            "wrong branch": "A switch of method would make a jump, but the excess fades smoothly.",
        },
    ),
    "D": _Secret(
        "rejection-off-by-one",
        "wrong branch",
        "The faulty region has a sharp edge. Work out n times p on each side of it.",
        {
            "rounding up": "Rounding would not wait until n times p reached a round number.",
            "few bits": "Too few bits would hurt the smallest p most, and those are right.",
        },
    ),
    "E": _Secret(
        "float32-cdf-loses-tail",
        "running sum",
        "The same probabilities work in another order. Which step of a sampler depends on order?",
        {
            "few bits": "A coarse u would still land in the rare classes, which hold 0.1% in all.",
            "small integer": "Then high classes would be lost in either order. Are they?",
        },
    ),
    "F": _Secret(
        "neighbours-share-mask",
        "shared draws",
        "Arrays are not always laid out row by row. Look at the mask for a transposed x.",
        {
            "copied state": "Close. Are the equal parts of the mask far apart, or side by side?",
            "reseeding": "Two calls give different masks.",
        },
    ),
    "G": _Secret(
        None,
        "nothing",
        "Does your evidence grow stronger with ten times as many fresh draws?",
        {"few bits": "Count the values beyond ±4 in a million draws. About 63 are due."},
    ),
    "H": _Secret(
        "index-cut-by-dtype",
        "small integer",
        "Try 1,000 equally likely classes, and look at the largest that you get.",
        {"running sum": "Close, but even large probabilities are lost. Where do the losses start?"},
    ),
}

_THOUSAND = np.full(1000, 0.001)
#: For each of the last three suspects, a way to draw that shows any fault, and the law to expect.
_LAST_PROBES: dict[str, tuple[Callable[[Sampler, int], Any], Any]] = {
    "F": (lambda f, n: f(np.ones((n // 2, 2)).T, 0.25).ravel() != 0, [0.25, 0.75]),
    "G": (lambda g, n: g(0, 1, n), stats.norm()),
    "H": (lambda h, n: h(_THOUSAND, n), _THOUSAND),
}


class _SteadyDraws:
    """The two methods of a NumPy generator that the suspects call, built on our own generator.

    NumPy's streams may change with its version. Ours never do, so the lesson's outputs stay true.
    """

    def __init__(self, rng: Generator) -> None:
        self._rng = rng

    def random(self, size: Any, dtype: Any = np.float64) -> Array:
        return np.asarray(self._rng.uniform(size=size, dtype=dtype))

    def binomial(self, n: int, p: float, size: int) -> Array:
        cdf = stats.binom.cdf(np.arange(min(n, 200)), n, p)  # Only means below 10 come here.
        return np.searchsorted(cdf, self.random(size), side="right")


def _sound_normal(rng: np.random.Generator) -> Sampler:
    def normal(loc: float, scale: float, size: int) -> Array:
        z: Array = special.ndtri(np.maximum(rng.random(size), 2.0**-54))
        return (loc + scale * z).astype(np.float32)

    return normal


def _suspect(letter: str, seed: int) -> HiddenSampler:
    name = _SECRETS[letter].fault
    kind = FAULTS[name].kind if name else "normal"
    make = FAULTS[name].make if name else _sound_normal
    return HiddenSampler(
        letter + _USAGES[kind],
        lambda: make(cast(np.random.Generator, _SteadyDraws(Generator(seed)))),
    )


def suspects(seed: int) -> list[HiddenSampler]:
    """Make the samplers A to H, each with a stream of its own."""
    streams = Generator(seed, backend="numpy").spawn(len(_SECRETS))
    return [_suspect(letter, stream.seed) for letter, stream in zip(_SECRETS, streams, strict=True)]


def last_probes(f: Sampler, g: Sampler, h: Sampler) -> dict[str, tuple[Callable[[int], Any], Any]]:
    """Return, for each of the suspects F, G and H, a function `draw(size)` and its law.

    They are kept out of the notebook because they give the cases away.
    """
    return {
        letter: (partial(draw, suspect), law)
        for suspect, (letter, (draw, law)) in zip((f, g, h), _LAST_PROBES.items(), strict=True)
    }


@dataclass(frozen=True, repr=False)
class DiagnosisOutcome:
    """The response to a student's diagnosis. It is true only if the diagnosis was right."""

    right: bool
    text: str

    def __bool__(self) -> bool:
        return self.right

    def __repr__(self) -> str:
        return self.text


def diagnose(letter: str, cause: str) -> DiagnosisOutcome:
    """Judge `cause`, one of CAUSES, for a suspect. A wrong one earns a hint, and not the answer.

    >>> diagnose("A", "?")
    ○ A: put a cause from the table in place of the question mark.
    """
    letter = str(letter).strip().upper()
    cause = " ".join(str(cause).lower().split())
    if letter not in _SECRETS:
        raise ValueError(f"letter must be one of {', '.join(_SECRETS)}, but is {letter!r}")
    case = _SECRETS[letter]
    if cause in ("?", ""):
        return DiagnosisOutcome(
            False, f"○ {letter}: put a cause from the table in place of the question mark."
        )
    if cause not in CAUSES:
        return DiagnosisOutcome(False, f"✗ {letter}: choose one of: {', '.join(CAUSES)}.")
    if cause != case.cause:
        return DiagnosisOutcome(
            False, f"✗ {letter}: not that. {case.objections.get(cause, case.hint)}"
        )
    return DiagnosisOutcome(True, f"✓ {letter}: yes, {cause}. Now open the answer.")


_TESTS = {
    "support": "support",
    "chi-square": "chi-\nsquare",
    "kolmogorov-smirnov": "KS",
    "tails": "tails",
    "location": "location",
    "spread": "spread",
    "serial-dependence": "serial\npairs",
    "repeated-blocks": "repeated\nblocks",
}


def draw_matrix(ax: Axes, reports: Mapping[str, Report]) -> Axes:
    """Draw a row for each report and a column for each test, with the failures marked."""
    rows = [{finding.name: finding.status for finding in r.findings} for r in reports.values()]
    failed = [[row.get(test) == "fail" for test in _TESTS] for row in rows]
    colours = ListedColormap(["#E8E8E8", plots.RED])
    ax.pcolormesh(failed, cmap=colours, vmin=0, vmax=1, edgecolor="white", linewidth=2)
    for y, row in enumerate(rows):
        for x, test in enumerate(_TESTS):
            if failed[y][x] or test not in row:
                word, colour = ("caught", "white") if failed[y][x] else ("not run", plots.GREY)
                ax.text(x + 0.5, y + 0.5, word, color=colour, ha="center", va="center")
    ax.set_xticks([x + 0.5 for x in range(len(_TESTS))], list(_TESTS.values()))
    ax.set_yticks([y + 0.5 for y in range(len(rows))], list(reports))
    ax.set(xlabel="test", ylabel="suspect", ylim=(len(rows), 0))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


_DRAWS = 20_000


def innocent_repeats(expected_repeats: Answer) -> None:
    """Check how many of `n` draws from `m` equally likely values should repeat an earlier one."""
    for n, m in ((23, 365), (20, 6), (1_000_000, 2**24), (1, 10)):
        different = -m * math.expm1(n * math.log1p(-1 / m))
        mistakes = {
            "That is the number of different values. How many draws are left over?": different,
            "That is the number of values that are never drawn. How many are?": m - different,
            "That counts equal pairs. Three equal draws make three pairs, but two repeats.": (
                n * (n - 1) / (2 * m)
            ),
            "That counts the first of some equal draws too. Only the later ones repeat.": (
                n * (1 - (1 - 1 / m) ** (n - 1))
            ),
            "The exponential is only close for a large m. Use the exact chance of a miss.": (
                n + m * math.expm1(-n / m)
            ),
            "That is a rough count of equal pairs. Count the different values exactly.": (
                n**2 / (2 * m)
            ),
            "You subtract the values that are never drawn. Subtract those that are drawn.": (
                n - (m - different)
            ),
            "That subtracts the chance that one value is drawn. There are m such values.": (
                n - different / m
            ),
            "Multiply the chance that a value is drawn by the m values, not by the n draws.": (
                n - n * different / m
            ),
            "n and m have changed places. Each of the n draws misses with chance 1 - 1/m.": (
                n - m * (1 - (1 - 1 / n) ** m)
            ),
            "That is for m draws from n values. There are n draws, from m values.": (
                n - n * (1 - (1 - 1 / n) ** m)
            ),
            "That is the chance of any repeat at all. Return the expected number of repeats.": (
                1 - np.prod(1 - np.arange(min(n, m + 1)) / m)
            ),
            "An expected number need not be whole. Do not round it.": round(n - different),
        }
        otherwise = (
            "One draw misses a given value with chance 1 - 1/m. What is the chance that all n do?"
        )
        ask(expected_repeats, n=n, m=m).require(n - different, mistakes, otherwise, scale=n)


def _require_smallest_type(reply: Reply, size: int, count: int) -> None:
    dtype = reply.array((size,)).dtype
    smallest = np.min_scalar_type(count - 1)
    if dtype == smallest:
        return
    if dtype.kind != "u":
        advice = "Return an array of unsigned integers."
    elif dtype.itemsize < smallest.itemsize:
        advice = (
            f"With {count:,} classes, class {count - 1:,} does not fit in {dtype}. The type "
            "must hold it even if it is not drawn."
        )
    else:
        advice = f"With {count:,} classes the last is number {count - 1:,}, so less will do."
    raise reply.hint(advice, dtype, smallest, "the dtype")


def _require_classes(draw: Answer, probs: Floats) -> None:
    """Require independent draws from `probs`. The classes may be many, so they are grouped."""
    reply, size = ask_for_many(draw, _DRAWS, probs=probs, size=lambda size: size)
    _require_smallest_type(reply, size, probs.size)
    classes = reply.floats((size,))
    if classes.min() == 1 and classes.max() == probs.size:
        advice = "Your classes start at 1. Number them from 0."
    else:
        advice = (
            "There is no such class. If you search for a uniform, search among the running "
            "totals of probs, which must end at 1."
        )
    reply.forbid(classes >= probs.size, advice, f"below {probs.size}")
    starts = np.unique([0, 1, probs.size // 2, probs.size - 1])
    groups = np.searchsorted(starts, classes, "right") - 1
    chances = np.add.reduceat(probs, starts)
    if not check(groups, chances, ordered=False, alpha=1e-7):
        advice = (
            "The type is right, but the draws do not fit probs. Take the classes in groups "
            f"that start at {starts.tolist()}, numbered from 0."
        )
        raise share_hint(reply, advice, groups, chances.take, "group")
    if not check(groups, chances, alpha=1e-7):
        raise Hint("The classes are as common as they should be, but one tells you about the next.")


def compact_classes(draw: Answer) -> None:
    """Check a categorical sampler that returns the smallest unsigned type that holds any class."""
    for count in (3, 256, 257, 65_536, 65_537):
        probs = np.full(count, 0.25 / (count - 2))
        probs[[0, -1]] = 0.25, 0.5
        _require_classes(draw, probs)

    # The type must hold the classes that were not drawn, too.
    probs = np.append([0.5, 0.5], np.full(298, 1e-20))
    reply = ask(draw, rng=Generator(0, backend="numpy"), probs=probs, size=100)
    _require_smallest_type(reply, 100, probs.size)
    require_given_rng(draw, (100,), probs=probs, size=100)


CHECKS = {
    "innocent-repeats": innocent_repeats,
    "compact-classes": compact_classes,
    "test-the-sampler": judge_the_test,
}
