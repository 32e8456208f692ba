"""Outcomes that have names."""

import reprlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.tables import TableLaw
from workbench.validation.values.sample import Floats
from workbench.validation.values.sources import label_array
from workbench.validation.values.wording import listing


class CodedLaw(TableLaw):
    """Outcomes that the data gives as codes from 0. `outcome(code)` must pickle."""

    outcomes = "labels"
    has_order = False

    def __init__(self, probs: Floats, outcome: Callable[[int], Any], description: str) -> None:
        self._outcome = outcome
        super().__init__(np.arange(probs.size, dtype=np.float64), probs, description)

    def name(self, x: float) -> str:
        return label_name(self._outcome(int(x)))


def _row(rows: NDArray[Any], code: int) -> Any:
    return rows[code].tolist()


def rows_law(rows: NDArray[Any], probs: Floats | None = None) -> CodedLaw:
    """Code i stands for rows[i]. By default all are equally likely."""
    probs = np.ones(len(rows)) if probs is None else probs
    return CodedLaw(probs, partial(_row, rows), "whole rows")


class LabelLaw(CodedLaw):
    """Labels, coded by their place in the mapping. A chunk's unknown labels get later codes."""

    has_order = True

    def __init__(self, labels: list[Any], probs: Floats) -> None:
        self._codes = {label: code for code, label in enumerate(labels)}
        self._tuples = any(isinstance(label, tuple) for label in labels)
        listed = listing(f"{label_name(k)}: {p:.4g}" for k, p in zip(labels, probs, strict=True))
        super().__init__(probs, labels.__getitem__, f"{len(labels):,} labels, {listed}")

    def name(self, x: float) -> str:
        return super().name(x) if x < len(self._codes) else "an unknown label"

    def array_of(self, source: Any) -> NDArray[Any]:
        return label_array("source", source, tuples=self._tuples)

    def read(self, chunk: NDArray[Any]) -> Floats:
        known, unknown = self._codes, dict[Any, int]()
        coded = [
            known[label] if label in known else unknown.setdefault(label, len(known) + len(unknown))
            for label in chunk.ravel().tolist()
        ]
        return np.array(coded, np.float64).reshape(chunk.shape)

    def name_in(self, chunk: NDArray[Any], values: Floats, x: float) -> str:
        return label_name(chunk.flat[(values == x).argmax()])


def label_name(label: Any) -> str:
    return reprlib.repr(label.item() if isinstance(label, np.generic) else label)
