"""Checks lesson 10's dropout kernel by playing the part of a GPU.

The student's kernel is a Python function for one thread. We call it for every thread of several
launch shapes, and record what it writes. A right kernel writes each element once, and the same
value whatever the shape. The hint for a wrong kernel comes with a picture of its faults.
"""

import io
import operator
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from workbench import plots
from workbench.course.checks.answers import Answer, Hint, ask, close
from workbench.generator import Generator

#: Each launch shape is a number of blocks, and the number of threads in each block.
SHAPES = ((1, 1), (2, 4), (3, 8), (4, 16))
_COUNT = 50  # The array has more elements than three shapes have threads, and fewer than the last.
_MEMORY = 400  # As on a card, a read past the array's end finds other data and does not raise.
_RATE = 0.25
_SHOWN = range(-2, 68)  # A write beyond these elements is drawn at the picture's edge.
#: Each fault, the gravest first, with its advice, its colour and its mark.
_FAULTS = {
    "out of bounds": ("A thread with no element must write nothing.", plots.RED, "X"),
    "written twice": ("Each element needs one owner, and no more.", plots.ORANGE, "D"),
    "never written": ("There may be more elements than threads.", "black", "o"),
    "different by shape": ("A word belongs to an element, not a thread.", plots.PURPLE, "^"),
    "wrong": ("Keep it if word / 2**32 >= rate, and divide by 1 - rate.", plots.GREEN, "v"),
}
#: The values that one launch wrote to each element.
Writes = dict[int, list[float]]


def _launch(kernel: Answer, shape: tuple[int, int], x: Any, words: Any) -> Writes:
    """Run the kernel once for each thread of this launch shape, and return all that it wrote."""
    writes: Writes = defaultdict(list)

    def write(i: int, value: float) -> None:
        writes[operator.index(i)].append(float(value))

    def run(*place_in_grid: int) -> Any:
        result = kernel(*place_in_grid, _COUNT, x.copy(), words.copy(), _RATE, write)
        if not writes and shape == SHAPES[0] and (result is None or result is Ellipsis):
            return None  # `ask` takes this for an answer that is not written yet.
        return result is None

    # A card promises no order among threads, so the obvious order is avoided.
    for block, thread in reversed(list(np.ndindex(shape))):
        if not ask(run, block=block, thread=thread, blocks=shape[0], threads=shape[1]).floats():
            raise Hint(
                "A kernel returns nothing. It calls write(i, value) for each of its elements."
            )
    return writes


def _fault_at(i: int, writes: Writes, launches: list[Writes], due: Any) -> str | None:
    """Name what one launch's `writes` did wrong at element `i`, or return None if nothing."""
    values = writes.get(i, [])
    if i not in range(_COUNT):
        return "out of bounds" if values else None
    if len(values) != 1:
        return "written twice" if values else "never written"
    if close(values[0], due[i]):
        return None
    everywhere = [value for launch in launches for value in launch.get(i, [])]
    return "wrong" if np.unique(everywhere).size == 1 else "different by shape"


def _picture(faults: list[tuple[str, int, int]]) -> bytes:
    """Draw the faults as a PNG. Each is a name, an index into `SHAPES` and an element."""
    with plots.styled():
        ax = Figure(figsize=(10, 3.2)).subplots()
        png = io.BytesIO()
        columns, rows = np.meshgrid(range(_COUNT), range(len(SHAPES)))
        ax.plot(columns.ravel(), rows.ravel(), "s", color=plots.SKY, markersize=3, label="right")
        for fault, (_, colour, marker) in _FAULTS.items():
            points = [
                (min(max(i, _SHOWN[0]), _SHOWN[-1]), row)
                for name, row, i in faults
                if name == fault
            ]
            if points:
                x, y = zip(*points, strict=True)
                ax.plot(x, y, marker, color=colour, markersize=7, label=fault)
        ax.axvspan(-0.5, _COUNT - 0.5, color=plots.GREY, alpha=0.1)
        ax.set_yticks(range(len(SHAPES)), [f"{blocks} × {threads}" for blocks, threads in SHAPES])
        ax.set(xlabel=f"element (the array has {_COUNT})", ylabel="blocks × threads")
        ax.set(title="What your kernel wrote, at each launch shape", ylim=(len(SHAPES) - 0.5, -0.5))
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
        plots.save(ax, png)
    return png.getvalue()


def dropout_kernel(kernel: Answer) -> None:
    """Check a kernel at every launch shape, and give a hint about its gravest fault."""
    rng = Generator(0, backend="numpy")
    x = rng.uniform(1, 2, _MEMORY)
    words = rng.bits(_MEMORY)
    words[:2] = 2**30, 2**30 - 1  # One word is on the threshold, and one just under it.
    due = np.where(words / 2**32 >= _RATE, x / (1 - _RATE), 0)
    launches = [_launch(kernel, shape, x, words) for shape in SHAPES]
    faults = [
        (fault, row, i)
        for row, writes in enumerate(launches)
        for i in sorted({*writes, *range(_COUNT)})
        if (fault := _fault_at(i, writes, launches, due))
    ]
    if faults:
        fault, row, i = min(faults, key=lambda found: list(_FAULTS).index(found[0]))
        where = "With blocks={} and threads={}".format(*SHAPES[row])
        raise Hint(f"{_FAULTS[fault][0]} {where}, element {i} is {fault}.", _picture(faults))
