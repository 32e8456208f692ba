"""Playing a card for a student's dropout kernel, and drawing what went wrong at each shape."""

import io
import operator
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from workbench import plots
from workbench.course.checks.answers import Answer, Hint, ask, close
from workbench.generator import Generator

SHAPES = ((1, 1), (2, 4), (3, 8), (4, 16))  # blocks, and threads in each
_COUNT, _MEMORY, _RATE = 50, 400, 0.25
_SHOWN = range(-2, 68)
#: Each fault, the gravest first, with its advice, its colour and its mark.
_FAULTS = {
    "out of bounds": ("A thread with no element must write nothing.", plots.RED, "X"),
    "written twice": ("Each element needs one owner, and no more.", plots.ORANGE, "D"),
    "never written": ("There may be more elements than threads.", "black", "o"),
    "different by shape": ("A word belongs to an element, not a thread.", plots.PURPLE, "^"),
    "wrong": ("Keep it if word / 2**32 >= rate, and divide by 1 - rate.", plots.GREEN, "v"),
}
Writes = dict[int, list[float]]


def _launch(kernel: Answer, shape: tuple[int, int], x: Any, words: Any) -> Writes:
    writes: Writes = defaultdict(list)

    def write(i: int, value: float) -> None:
        writes[operator.index(i)].append(float(value))

    def run(*seat: int) -> Any:
        result = kernel(*seat, _COUNT, x.copy(), words.copy(), _RATE, write)
        if not writes and shape == SHAPES[0] and (result is None or result is Ellipsis):
            return None  # which is a stub
        return result is None

    for block, thread in reversed(list(np.ndindex(shape))):
        if not ask(run, block=block, thread=thread, blocks=shape[0], threads=shape[1]).floats():
            raise Hint(
                "A kernel returns nothing. It calls write(i, value) for each of its elements."
            )
    return writes


def _fault_at(i: int, own: Writes, launches: list[Writes], due: Any) -> str | None:
    values = own.get(i, [])
    if i not in range(_COUNT):
        return "out of bounds" if values else None
    if len(values) != 1:
        return "written twice" if values else "never written"
    if close(values[0], due[i]):
        return None
    everywhere = [value for writes in launches for value in writes.get(i, [])]
    return "wrong" if np.unique(everywhere).size == 1 else "different by shape"


def _picture(faults: list[tuple[str, int, int]]) -> bytes:
    with plots.styled():
        ax, png = Figure(figsize=(10, 3.2)).subplots(), io.BytesIO()
        columns, rows = np.meshgrid(range(_COUNT), range(len(SHAPES)))
        ax.plot(columns.ravel(), rows.ravel(), "s", color=plots.SKY, markersize=3, label="right")
        for fault, (_, colour, marker) in _FAULTS.items():
            edges = _SHOWN[0], _SHOWN[-1]
            if own := [
                (min(max(i, edges[0]), edges[1]), row) for f, row, i in faults if f == fault
            ]:
                ax.plot(*zip(*own, strict=True), marker, color=colour, markersize=7, label=fault)
        ax.axvspan(-0.5, _COUNT - 0.5, color=plots.GREY, alpha=0.1)
        ax.set_yticks(range(len(SHAPES)), [f"{blocks} × {threads}" for blocks, threads in SHAPES])
        ax.set(xlabel=f"element (the array has {_COUNT})", ylabel="blocks × threads")
        ax.set(title="What your kernel wrote, at each launch shape", ylim=(len(SHAPES) - 0.5, -0.5))
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
        plots.save(ax, png)
    return png.getvalue()


def dropout_kernel(kernel: Answer) -> None:
    rng = Generator(0, backend="numpy")
    x, words = rng.uniform(1, 2, _MEMORY), rng.bits(_MEMORY)
    words[:2] = 2**30, 2**30 - 1  # on the threshold, and just under it
    due = np.where(words / 2**32 >= _RATE, x / (1 - _RATE), 0)
    launches = [_launch(kernel, shape, x, words) for shape in SHAPES]
    faults = [
        (fault, row, i)
        for row, own in enumerate(launches)
        for i in sorted({*own, *range(_COUNT)})
        if (fault := _fault_at(i, own, launches, due))
    ]
    if faults:
        fault, row, i = min(faults, key=lambda own: list(_FAULTS).index(own[0]))
        where = "With blocks={} and threads={}".format(*SHAPES[row])
        raise Hint(f"{_FAULTS[fault][0]} {where}, element {i} is {fault}.", _picture(faults))
