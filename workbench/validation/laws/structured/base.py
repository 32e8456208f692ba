"""A law of rows, judged through single numbers and totals whose laws are known exactly.

The most general way to judge a law of rows is to turn each row into as many independent standard
numbers, and to offer those as a projection. They are then laid out as the user's array is, so the
tests of order search its lags, rows and columns, and name them as the user would. What only one
law can show, such as a deck that was cut and not shuffled, is left to that law's searches.

All functions in a structure must pickle, to reach workers.

The tail bound that searches share.

Many counts in this package are no more spread out than a Poisson count of some mean m, in this
sense: for each k, the expected number of ways to pick k of the counted events is at most
m**k / k!. That holds for independent events whose chances sum to m, and for events that exclude
each other in part, as the places of a shuffle do. Two bounds follow on the chance of c or more
events. One is that expected number itself, for k = c, by Markov's inequality. The other is
Chernoff's, since E (1 + t)**count is the sum of t**k times those numbers, so at most exp(t m).

What laws with array parameters share: they broadcast against the source's last axes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Floats

DEFAULT_DRAWS, _DEFAULT_VALUES = 1_000_000, 2**23
#: The tests of order are costly, so a second view of the same rows gets only so many values.
SECOND_VIEW_VALUES = 2**18


class Projection(NamedTuple):
    """`of(rows)` gives about `per_row` numbers for each row: independent draws from `law`.

    With `pooled`, each row holds that many draws of classes, and `of(rows)` counts each class.
    `law` is a frozen SciPy law, or the classes' probabilities.
    """

    name: str
    of: Callable[[Any], NDArray[Any]]
    law: Any
    pooled: int | None = None
    per_row: float = 1
    #: Whether it picks from the rows as they came, so that its values are rounded as those are.
    raw: bool = False
    #: Whether to test these numbers' independence too, which costs more than all other tests.
    ordered: bool = True
    #: Whether the numbers' own distribution comes from noise, so that only their order is tested.
    only_order: bool = False
    #: Whether a fault in these numbers would have the causes that it has in a sampler's values.
    explains: bool = True
    #: If set, only so many of the first rows are judged. `of(rows)` then has a row for each.
    first_rows: int | None = None


class Totals(NamedTuple):
    """Many sums at once: `of(rows)` gives each, over these rows. `subject(j)` names one.

    What a row adds to sum j is, by `law`:
      "binomial"  1 with probability each[j], and else 0;
      "trials"    a sum of independent such trials, with mean each[j] and variance[j];
      "normal"    a sum of each[j] standard normals;
      "squares"   a sum of each[j] squares of standard normals.
    """

    name: str
    of: Callable[[Any], NDArray[Any]]
    law: Literal["binomial", "trials", "normal", "squares"]
    each: Floats
    subject: Callable[[int], str]
    variance: Floats | None = None
    aspect: Literal["distribution", "independence"] = "distribution"
    cause: str = ""


class Suspect(NamedTuple):
    """The most unusual thing that a search found. `pvalue` pays for all that it could have found.

    `text` has a field {} for each of `rows`, which count from the start of the chunk.
    """

    pvalue: float
    statistic: float
    text: str
    rows: tuple[int, ...] = ()
    #: What the search had no time for, as a sentence.
    left_out: str = ""


NO_SUSPECT = Suspect(1.0, 0.0, "")


def worst_suspect(suspects: Sequence[Suspect]) -> Suspect:
    """Return the most unusual of several suspects, which share alpha equally."""
    worst = min(suspects, key=lambda suspect: suspect.pvalue, default=NO_SUSPECT)
    return worst._replace(pvalue=min(worst.pvalue * max(len(suspects), 1), 1.0))


class Search(NamedTuple):
    """`of(rows)` looks through more places than could be listed. It sees each chunk on its own.

    A failure has this `code`, and a pass has the message `pass_message`.
    """

    name: str
    of: Callable[[Any], Suspect]
    code: str
    pass_message: str
    aspect: Literal["distribution", "independence"] = "distribution"
    #: Whether it rests on the order of the rows, so that `ordered=False` leaves it out.
    needs_order: bool = False
    #: Whether its failure says more about the cause than those of the projections.
    leads: bool = True


class RowLaw(ABC):
    """A law whose every draw is an array of this `shape`."""

    shape: tuple[int, ...]
    #: What a row holds, in the plural, as in "rows of 4 counts".
    noun: str
    #: If the law is continuous, its coordinates' own laws: a SciPy law with array parameters.
    marginals: Any = None

    @property
    def default_draws(self) -> int:
        return min(max(_DEFAULT_VALUES // math.prod(self.shape), 4), DEFAULT_DRAWS)

    def arranged(self, chunk: NDArray[Any]) -> NDArray[Any]:
        """The data with a draw's axes last."""
        if chunk.shape[-1:] != self.shape:
            advice = "; pass source.T" if chunk.shape[:-1] == self.shape else ""
            raise ValueError(
                f"source must hold rows of {self.shape[0]} {self.noun}, but has shape "
                f"{chunk.shape}{advice}"
            )
        return chunk

    def restored(self, values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        """Undo `arranged`: lay out one value for each element as a source of this shape is."""
        return values.reshape(shape)

    def draw_axes(self, ndim: int) -> list[int]:
        """Return the axes along which a source of so many axes holds one draw after another."""
        return list(range(ndim - len(self.shape)))

    @abstractmethod
    def structures(self, recording: Recording, n: int) -> Sequence["Structure"]:
        """How to judge n draws so recorded. Where sound samplers differ, one of these must fit."""


def _as_floats(rows: NDArray[Any]) -> Floats:
    return rows.astype(np.float64)


def _unchanged(rows: Any, noise: np.random.Generator) -> Any:
    return rows


@dataclass(frozen=True)
class Structure(RowLaw):
    """Rows of `width` numbers. `possible(rows)` marks those that keep the `rule`."""

    description: str
    width: int
    noun: str
    #: Words, or a function that says what is wrong with one row.
    rule: str | Callable[[Any], str]
    possible: Callable[[Any], NDArray[np.bool_]]
    projections: list[Projection]
    totals: Sequence[Totals] = ()
    #: From the rows as they came, to the rows that `possible` and `prepare` get.
    read: Callable[[NDArray[Any]], NDArray[Any]] = _as_floats
    #: Work that projections and totals share. It may use noise, which is the same in every run.
    prepare: Callable[[Any, np.random.Generator], Any] = _unchanged
    #: Why these rows can fail, but cannot pass.
    doubt: str = ""
    searches: Sequence[Search] = ()
    #: `log_chances(rows, chosen)` bounds from above the log of the chance of each of rows[chosen].
    #: The rows are distinct, and the others may show how they were rounded. With this, rows that
    #: repeat are sought.
    log_chances: Callable[[NDArray[Any], NDArray[np.intp]], Floats] | None = None
    #: Whether two rows are the same draw if they hold the same values in any order.
    is_set: bool = False
    #: What a pass has not looked at, in whole sentences.
    unexamined: str = ""

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.width,)

    @property
    def default_draws(self) -> int:
        return DEFAULT_DRAWS

    def structures(self, recording: Recording, n: int) -> Sequence["Structure"]:
        return [self]


def column(index: int, rows: NDArray[Any]) -> NDArray[Any]:
    return rows[:, index]


def equal_chances(log_chance: float, rows: NDArray[Any], chosen: NDArray[np.intp]) -> Floats:
    """Serve as the `log_chances` of a law whose rows are all equally likely."""
    return np.full(chosen.size, log_chance)


def spread_out(count: int, most: int) -> NDArray[np.intp]:
    """Up to `most` of `count` places: the first ones, and others up to the last."""
    rest = np.linspace(0, count - 1, most - most // 2 + 1).astype(np.intp)
    return np.arange(count) if count <= most else np.union1d(np.arange(most // 2), rest)


def log_poisson_bound(count: ArrayLike, mean: ArrayLike) -> Floats:
    """Bound the log of the chance of `count` or more events, where at most `mean` are due."""
    found = np.asarray(count, np.float64)
    due = np.maximum(np.asarray(mean, np.float64), 1e-300)
    markov = found * np.log(due) - special.gammaln(found + 1)
    chernoff = np.where(found > due, -special.kl_div(found, due), 0)
    return np.asarray(np.minimum(markov, chernoff))


def paid(log_chance: float, candidates: float) -> float:
    """Return the p-value of the least chance among so many candidates, by Boole's inequality."""
    return float(np.exp(min(log_chance + np.log(max(candidates, 1)), 0)))


#: So many elements also meet every test alone, given enough draws.
ALONE, LEAST_DRAWS_ALONE = 8, 100


class BroadcastLaw(RowLaw):
    """An axis along which the law does not vary holds more draws, as the leading axes do."""

    noun = "elements"

    def arranged(self, chunk: NDArray[Any]) -> NDArray[Any]:
        shape, lead = self.shape, chunk.ndim - len(self.shape)
        chunk = chunk.reshape((1,) * -lead + chunk.shape)
        lead = max(lead, 0)
        if not all(own in (1, got) for own, got in zip(shape, chunk.shape[lead:], strict=True)):
            is_first = chunk.shape[: len(shape)] == shape
            advice = f"; to match its first axes, give the law the shape {shape + (1,) * lead}"
            raise ValueError(
                f"the law has shape {shape}, which does not broadcast against the last axes of "
                f"source, of shape {chunk.shape}{advice if is_first else ''}"
            )
        varying = self._varying_axes(chunk.ndim)
        moved = np.moveaxis(chunk, varying, range(-len(varying), 0))
        return moved.reshape(moved.shape[: moved.ndim - len(varying)] + shape)

    def _varying_axes(self, ndim: int) -> list[int]:
        lead = ndim - len(self.shape)
        return [lead + axis for axis, length in enumerate(self.shape) if length != 1]

    def draw_axes(self, ndim: int) -> list[int]:
        return [axis for axis in range(ndim) if axis not in self._varying_axes(ndim)]

    def restored(self, values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        order = self.draw_axes(len(shape)) + self._varying_axes(len(shape))
        moved = values.reshape([shape[axis] for axis in order])
        return np.ascontiguousarray(moved.transpose(np.argsort(order)))

    def element(self, index: int) -> str:
        return f"element [{', '.join(map(str, np.unravel_index(index, self.shape)))}]"
