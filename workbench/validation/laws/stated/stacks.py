"""A batch of laws of rows: each draw holds one independent row from each of several laws.

Each of our laws of rows turns a row into independent standard normals, its *scores*. The scores of
all the rows of a draw are judged together, which also shows rows that share their noise. A few
rows, spread over the batch, get all the projections and totals of their own law as well.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import (
    Projection,
    RowLaw,
    Structure,
    Totals,
    spread_out,
)
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Floats

#: So many rows of a batch are judged in every way that their own law offers.
_MOST_JUDGED_IN_FULL = 3
#: The chance of a whole draw is bounded by that of so many of its rows.
_MOST_IN_A_CHANCE = 64


def _scores_of(structure: Structure) -> Projection | None:
    """Find the projection that turns every row into as many standard normals, if there is one."""
    for each in structure.projections:
        is_normal = getattr(getattr(each.law, "dist", None), "name", "") == "norm"
        is_whole = each.per_row == structure.width and each.first_rows is None
        if is_normal and is_whole and not each.raw:
            return each
    return None


def _of_part(of: Callable[[Any], Any], index: int, prepared: Sequence[Any]) -> Any:
    return of(prepared[index])


def _of_columns(of: Callable[[Any], Any], columns: slice, rows: NDArray[Any]) -> Any:
    return of(rows[:, columns])


def _named(place: str, name_total: Callable[[int], str], index: int) -> str:
    return f"{name_total(index)}, in {place},"


class _Stack:
    """The structures of a batch's rows, each of which reads its own columns of a flat draw."""

    def __init__(self, parts: list[Structure], batch_shape: tuple[int, ...]) -> None:
        self._parts = parts
        self._batch_shape = batch_shape
        self._width = parts[0].width
        self._scores = {i: found for i, part in enumerate(parts) if (found := _scores_of(part))}
        without_scores = set(range(len(parts))) - set(self._scores)
        chosen = spread_out(len(parts), _MOST_JUDGED_IN_FULL).tolist()
        self.in_full = sorted(without_scores.union(chosen))

    def _columns(self, index: int) -> slice:
        return slice(index * self._width, (index + 1) * self._width)

    def _place(self, index: int) -> str:
        return f"element [{', '.join(map(str, np.unravel_index(index, self._batch_shape)))}]"

    def _read(self, rows: NDArray[Any]) -> Iterator[tuple[Structure, NDArray[Any]]]:
        return ((part, part.read(rows[:, self._columns(i)])) for i, part in enumerate(self._parts))

    def possible(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(np.all([part.possible(own) for part, own in self._read(rows)], axis=0))

    def rule(self, row: NDArray[Any]) -> str:
        read = list(self._read(row[None]))
        index = int(np.argmin([part.possible(own)[0] for part, own in read]))
        part, own = read[index]
        rule = part.rule if isinstance(part.rule, str) else part.rule(own[0])
        return f"It is {self._place(index)} of the batch that breaks its rule. {rule}"

    def prepare(self, rows: NDArray[Any], noise: np.random.Generator) -> list[Any]:
        return [part.prepare(own, noise) for part, own in self._read(rows)]

    def log_chances(self, rows: NDArray[Any], chosen: NDArray[np.intp]) -> Floats:
        """Bound the log of each chosen draw's chance, by the chance of some of its rows."""
        logs = np.zeros(chosen.size)
        for index in spread_out(len(self._parts), _MOST_IN_A_CHANCE).tolist():
            part = self._parts[index]
            if part.log_chances is not None:
                logs += part.log_chances(part.read(rows[:, self._columns(index)]), chosen)
        return logs

    def _all_scores(self, prepared: Sequence[Any]) -> Floats:
        scores = [each.of(prepared[i]).reshape(-1, self._width) for i, each in self._scores.items()]
        return np.hstack(scores)

    def _name_score(self, index: int) -> str:
        part, score = divmod(index, self._width)
        return f"score {score} of {self._place(list(self._scores)[part])}"

    def projections(self) -> Iterator[Projection]:
        if self._scores:
            count = len(self._scores) * self._width
            name = "the normal scores of the whole batch"
            yield Projection(name, self._all_scores, stats.norm(), per_row=count, explains=False)
        for index in self.in_full:
            for each in self._parts[index].projections:
                of = partial(_of_part, each.of, index)
                if each.raw:
                    of = partial(_of_columns, each.of, self._columns(index))
                name = f"{each.name}, in {self._place(index)}"
                is_ordered = each.only_order or (each.ordered and index not in self._scores)
                yield each._replace(name=name, of=of, ordered=is_ordered)

    def totals(self) -> Iterator[Totals]:
        if self._scores:
            each_score = np.arange(len(self._scores) * self._width)
            yield from pooling.moment_totals(self._all_scores, each_score, self._name_score)
        for index in self.in_full:
            for each in self._parts[index].totals:
                name_total = partial(_named, self._place(index), each.name_total)
                yield each._replace(of=partial(_of_part, each.of, index), name_total=name_total)


class StackedRows(RowLaw):
    """Independent rows, laid out in `batch_shape`, which follow these laws in turn."""

    def __init__(self, laws: list[RowLaw], batch_shape: tuple[int, ...], name: str) -> None:
        self._laws = laws
        self._batch_shape = batch_shape
        self._name = name
        self.shape = batch_shape + laws[0].shape
        self.noun = laws[0].noun

    def structures(self, recording: Recording, n: int) -> list[Structure]:
        parts = [law.structures(recording, n)[0] for law in self._laws]
        stack = _Stack(parts, self._batch_shape)
        unexamined = ""
        if len(stack.in_full) < len(parts):
            unexamined = f"Of the batch, {len(stack.in_full)} elements were also judged alone."
        return [
            Structure(
                description=f"{self._name}, for a batch of shape {self._batch_shape}",
                width=len(parts) * parts[0].width,
                noun=self.noun,
                rule=stack.rule,
                possible=stack.possible,
                projections=list(stack.projections()),
                totals=list(stack.totals()),
                read=np.asarray,
                prepare=stack.prepare,
                log_chances=stack.log_chances,
                doubt=next((part.doubt for part in parts if part.doubt), ""),
                unexamined=unexamined,
            )
        ]
