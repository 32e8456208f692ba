"""How a law of rows is judged, through single numbers and totals whose laws are known exactly.

A shuffle of 52 cards has 52! outcomes, far too many to count each. So a law of rows is described by
a `Structure`, which has a rule that every row must keep, and four sorts of things to judge:

- A `Projection` computes numbers from the rows, such as each row's first item. Their law is known,
  so all the tests of single numbers apply to them.
- `Totals` are sums over all the rows, such as how often each item lands in each position.
- A `Search` looks through more places than could be listed, and returns the most unusual as a
  `Suspect`. Its p-value *pays* for the search: it is multiplied by the number of places.
- A `Survey` is a search whose evidence adds up over a stream's chunks, and is judged at the end.

`judging/rows.py` runs them all, with an equal share of alpha for each. By Boole's inequality, a
sound sampler then fails with a chance of at most alpha, however these depend on each other.

The most general projection turns each row into as many independent standard numbers. Those are laid
out as the user's array is, so the tests of order search that array's lags, rows and columns, and
name them as the user would. What only one law can show, such as a deck that was cut and not
shuffled, is left to that law's searches.

A chunk of data passes through `RowLaw.arranged`, `Structure.read`, `Structure.possible` and
`Structure.prepare`, in that order. The `of` function of each projection, total and search is given
what `prepare` returned, which by default is the rows; only a `raw` projection skips that step. All
these functions must pickle, to reach workers, so the laws use `partial` and never `lambda`.

docs/laws.md lists each law's projections, totals and searches, and docs/extending.md adds a law.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Floats

#: How many draws a function is asked for by default.
DEFAULT_DRAWS = 1_000_000
#: Wide rows get fewer draws by default, so that the draws hold about this many values.
_DEFAULT_VALUES = 2**23
#: The tests of order are costly, so a second projection of whole rows gets only so many values.
SECOND_VIEW_VALUES = 2**18
#: Up to so many of a row's elements are also judged alone, each as a law of single numbers.
MOST_JUDGED_ALONE = 8
#: With a law for each element and fewer draws than this, no element is judged alone.
LEAST_DRAWS_ALONE = 100


class Projection(NamedTuple):
    """Numbers that are computed from the rows, and should be independent draws from `law`."""

    #: What the numbers are, as in "For the first item: ...".
    name: str
    #: The function that computes the numbers from the prepared rows.
    of: Callable[[Any], NDArray[Any]]
    #: A frozen SciPy law, the classes' probabilities, or a `Law`.
    law: Any
    #: If set, each row holds so many draws of classes, and `of` returns each class's total count.
    pooled: int | None = None
    #: About how many numbers each row gives.
    per_row: float = 1
    #: Whether `of` picks from the rows as they came, so that its values are rounded as those are.
    raw: bool = False
    #: Whether to test these numbers' independence too, which costs more than all other tests.
    ordered: bool = True
    #: Whether the numbers' distribution comes from our noise, so that only their order is tested.
    only_order: bool = False
    #: Whether a finding may name its usual cause. That would mislead where a fault in these
    #: numbers arises otherwise than the same fault in a sampler's values.
    explains: bool = True
    #: If set, only so many of the first rows are judged, and `of` must return a row for each.
    first_rows: int | None = None


class Totals(NamedTuple):
    """Many sums over the rows, each with a known law. `battery/totals.py` judges them.

    `of(rows)` returns all the sums for a chunk. `name_total(j)` names sum j, to start a
    sentence. `cause` is the likely cause of a failure, if there is one. What one row adds to sum j
    depends on `law`:

    - "binomial": 1 with probability each[j], and else 0.
    - "trials": a sum of independent trials of 0 or 1, with mean each[j] and variance variance[j].
    - "normal": a sum of each[j] independent standard normals.
    - "squares": a sum of the squares of each[j] independent standard normals.
    """

    name: str
    of: Callable[[Any], NDArray[Any]]
    law: Literal["binomial", "trials", "normal", "squares"]
    each: Floats
    name_total: Callable[[int], str]
    variance: Floats | None = None
    aspect: Literal["distribution", "independence"] = "distribution"
    cause: str = ""


class Suspect(NamedTuple):
    """The most unusual thing that a search found. `pvalue` pays for all that it could have found.

    `text` describes the suspect. It has one field {} for each of `rows`, which count from the start
    of the chunk, so that the judge can name each row as the user would find it.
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
    """A search through more places than could be listed. `of(rows)` sees each chunk separately.

    A failure has this `code` and the suspect's text. A pass has the message `pass_message`.
    """

    name: str
    of: Callable[[Any], Suspect]
    code: str
    pass_message: str
    aspect: Literal["distribution", "independence"] = "distribution"
    #: Whether the search rests on the order of the rows, so that `ordered=False` leaves it out.
    needs_order: bool = False
    #: Whether a failure says more about the cause than the projections' do, and is shown first.
    leads: bool = True


class Surveyor(Protocol):
    """The two steps of a `Survey`."""

    def summarise(self, rows: Any, start: int, /) -> Any:
        """Reduce a chunk that has `start` rows before it to a bounded summary that adds up."""

    def judge(self, summary: Any, /) -> Suspect:
        """Find the most unusual thing in the sum of all the summaries. It names no `rows`."""


class Survey(NamedTuple):
    """A search of the rows' order that sees a whole stream, so that its power grows with that.

    A failure has this `code` and the suspect's text, and is shown after the projections' failures.
    """

    name: str
    surveyor: Surveyor
    code: str
    pass_message: str


class RowLaw(ABC):
    """A law whose every draw is an array of this `shape`.

    How to judge the draws may depend on their rounding and their number, so `structures` is called
    once the data is known.
    """

    shape: tuple[int, ...]
    #: What a row holds, in the plural, as in "rows of 4 counts".
    noun: str
    #: If the law is continuous, the law of each coordinate, as a SciPy law with array parameters.
    marginals: Any = None
    #: The relative error of a row's probability, if that comes from an integral.
    error = 0.0

    @property
    def default_draws(self) -> int:
        """How many draws to ask of a function, if the user does not say."""
        return min(max(_DEFAULT_VALUES // math.prod(self.shape), 4), DEFAULT_DRAWS)

    def arranged(self, chunk: NDArray[Any]) -> NDArray[Any]:
        """Return the data with a draw's axes last, or raise if its shape does not fit the law."""
        shape = self.shape
        if chunk.shape[-len(shape) :] == shape:
            return chunk
        if math.prod(shape) == 1 == chunk.ndim:  # SciPy leaves out a draw's axes of length 1.
            return chunk.reshape(-1, *shape)
        if len(shape) == 1:
            draws = f"rows of {shape[0]} {self.noun}"
            advice = "; pass source.T" if chunk.shape[:-1] == shape else ""
        else:
            draws = f"matrices of shape {shape} in its last axes"
            is_flat = chunk.shape[-1:] == (math.prod(shape),)
            advice = f"; pass source.reshape{(-1, *shape)}" if is_flat else ""
        raise ValueError(f"source must hold {draws}, but has shape {chunk.shape}{advice}")

    def restored(self, values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        """Undo `arranged`: lay out one value for each element as a source of this shape is."""
        return values.reshape(shape)

    def draw_axes(self, ndim: int) -> list[int]:
        """Return the axes along which a source of so many axes holds one draw after another."""
        if math.prod(self.shape) == 1 == ndim:
            return [0]
        return list(range(ndim - len(self.shape)))

    @abstractmethod
    def structures(self, recording: Recording, n: int) -> Sequence["Structure"]:
        """Return how to judge n draws that were recorded so.

        There are several structures only where sound samplers differ. The data must fit one.
        """


class BroadcastLaw(RowLaw):
    """A law with array parameters, which broadcast against the last axes of the source.

    An axis along which the law does not vary holds more draws, as the leading axes do. Under a law
    of shape (8, 1), a source of shape (8, 3000) is 3,000 draws of 8 elements.
    """

    noun = "elements"

    def arranged(self, chunk: NDArray[Any]) -> NDArray[Any]:
        shape = self.shape
        chunk = chunk.reshape((1,) * (len(shape) - chunk.ndim) + chunk.shape)
        lead = chunk.ndim - len(shape)
        lengths = zip(shape, chunk.shape[lead:], strict=True)
        if not all(in_law in (1, in_data) for in_law, in_data in lengths):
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
        """Return the axes of a source with `ndim` axes along which the law varies."""
        lead = ndim - len(self.shape)
        return [lead + axis for axis, length in enumerate(self.shape) if length != 1]

    def draw_axes(self, ndim: int) -> list[int]:
        return [axis for axis in range(ndim) if axis not in self._varying_axes(ndim)]

    def restored(self, values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        order = self.draw_axes(len(shape)) + self._varying_axes(len(shape))
        moved = values.reshape([shape[axis] for axis in order])
        return np.ascontiguousarray(moved.transpose(np.argsort(order)))

    def element(self, index: int) -> str:
        """Name the element at this flat index of a draw, as in "element [2, 0]"."""
        return f"element [{', '.join(map(str, np.unravel_index(index, self.shape)))}]"


def _as_floats(rows: NDArray[Any]) -> Floats:
    return rows.astype(np.float64)


def _unchanged(rows: Any, noise: np.random.Generator) -> Any:
    return rows


@dataclass(frozen=True)
class Structure(RowLaw):
    """All that is judged of rows of `width` numbers.

    A structure is also the simplest `RowLaw`: one that is the same for any data.
    """

    description: str
    width: int
    noun: str
    #: The rule that every row must keep, in words, or a function that says how one row breaks it.
    rule: str | Callable[[Any], str]
    #: The function that marks the rows that keep the rule. No other row is judged further.
    possible: Callable[[Any], NDArray[np.bool_]]
    projections: list[Projection]
    totals: Sequence[Totals] = ()
    #: The function that converts the rows as they came, for `possible` and `prepare`.
    read: Callable[[NDArray[Any]], NDArray[Any]] = _as_floats
    #: `prepare(rows, noise)` does the work that projections, totals and searches share. `noise` is
    #: a random generator that is independent of the data, and the same in every run.
    prepare: Callable[[Any, np.random.Generator], Any] = _unchanged
    #: If not empty, the reason why these rows can fail but cannot pass.
    doubt: str = ""
    searches: Sequence[Search] = ()
    surveys: Sequence[Survey] = ()
    #: `log_chances(rows, chosen)` bounds from above the log of the chance of each of rows[chosen].
    #: `rows` are distinct, and those not chosen may show how the data was rounded. Repeated rows
    #: are sought only if this function is given.
    log_chances: Callable[[NDArray[Any], NDArray[np.intp]], Floats] | None = None
    #: Whether two rows are the same draw if they hold the same values in any order.
    is_set: bool = False
    #: What a pass has not looked at, in whole sentences.
    unexamined: str = ""
    #: What a report calls the draws.
    draw_noun: str = "rows"

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.width,)

    @property
    def default_draws(self) -> int:
        return DEFAULT_DRAWS

    def structures(self, recording: Recording, n: int) -> Sequence["Structure"]:
        return [self]


def column(index: int, rows: NDArray[Any]) -> NDArray[Any]:
    """Pick one column. `partial(column, index)` serves as the `of` of a projection."""
    return rows[:, index]


def name_entry(shape: tuple[int, ...], index: int) -> str:
    """Name the entry at this flat index of a matrix, as in "entry [2, 0]"."""
    return f"entry [{', '.join(map(str, np.unravel_index(index, shape)))}]"


def equal_chances(log_chance: float, rows: NDArray[Any], chosen: NDArray[np.intp]) -> Floats:
    """Serve as the `log_chances` of a law whose rows are all equally likely."""
    return np.full(chosen.size, log_chance)


def spread_out(count: int, most: int) -> NDArray[np.intp]:
    """Choose up to `most` of `count` places: the first ones, and others evenly up to the last.

    >>> spread_out(100, 4).tolist()
    [0, 1, 49, 99]
    """
    if count <= most:
        return np.arange(count)
    evenly_spaced = np.linspace(0, count - 1, most - most // 2 + 1).astype(np.intp)
    return np.union1d(np.arange(most // 2), evenly_spaced)


def log_poisson_bound(count: ArrayLike, mean: ArrayLike) -> Floats:
    """Bound the log of the chance of `count` or more events, where at most `mean` are due.

    The events must be no more clustered than a Poisson count of mean m, in this sense: for each k,
    the expected number of ways to pick k events that happen is at most m**k / k!. That holds for
    independent events whose chances sum to m. It also holds for the places of a shuffle that keep
    their items, with m = 1, although those events are not independent.

    Two bounds follow, and the smaller is returned. If c events happen, there is at least one way to
    pick c of them, so by Markov's inequality the chance is at most m**c / c!. And E (1 + t)**count
    is the sum over k of t**k times those expected numbers, so at most exp(t m). That gives
    Chernoff's bound for a Poisson count, exp(c - m) (m / c)**c.
    """
    found = np.asarray(count, np.float64)
    due = np.maximum(np.asarray(mean, np.float64), 1e-300)
    markov = found * np.log(due) - special.gammaln(found + 1)
    chernoff = np.where(found > due, -special.kl_div(found, due), 0)
    return np.asarray(np.minimum(markov, chernoff))


def pvalue_of_worst(log_chance: float, candidates: float) -> float:
    """Return the p-value of the least chance among so many candidates, by Boole's inequality."""
    return float(np.exp(min(log_chance + np.log(max(candidates, 1)), 0)))
