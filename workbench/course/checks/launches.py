"""Checks lesson 10's dropout kernel by playing the part of a GPU.

The student's kernel is a Python function for one thread. We call it for every thread of several
launch shapes, and record what it writes. A right kernel writes each element once, and the same
value whatever the shape. A wrong kernel gets a picture of all its faults, and a hint about the
gravest. One fault can have several causes, so the hint is chosen from the pattern of the writes.
"""

import io
import numbers
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from workbench import plots
from workbench.course.checks.answers import Answer, Floats, Hint, ask, close
from workbench.course.checks.showing import show, show_apart
from workbench.generator import Generator

#: Each launch shape is a number of blocks, and the number of threads in each block.
SHAPES = ((1, 1), (2, 4), (3, 8), (4, 16))
_COUNT = 50  # The array has more elements than three shapes have threads, and fewer than the last.
_MEMORY = 400  # As on a card, a read past the array's end finds other data and does not raise.
_RATE = 0.25
_SHOWN = range(-2, 68)  # A write beyond these elements is drawn at the picture's edge.
#: Each fault, the gravest first, with its colour and its mark.
_FAULTS = {
    "out of bounds": (plots.RED, "X"),
    "written twice": (plots.ORANGE, "D"),
    "never written": ("black", "o"),
    "different by shape": (plots.PURPLE, "^"),
    "wrong": (plots.RED, "v"),
}


class _Write(NamedTuple):
    """A value that was written, and the thread that wrote it."""

    value: float
    block: int
    thread: int


#: What one launch wrote to each element.
_Writes = dict[int, list[_Write]]


@dataclass(frozen=True)
class _Memory:
    """The arrays that the kernel reads, which go on past the `_COUNT` elements of its job."""

    x: Floats
    words: NDArray[np.uint32]

    @property
    def kept(self) -> NDArray[np.bool_]:
        return self.words[:_COUNT] / 2**32 >= _RATE

    @property
    def due(self) -> Floats:
        return np.where(self.kept, self.x[:_COUNT] / (1 - _RATE), 0)


def _launch(kernel: Answer, shape: tuple[int, int], memory: _Memory) -> _Writes:
    """Run the kernel once for each thread of this launch shape, and return all that it wrote."""
    writes: _Writes = defaultdict(list)

    def run(block: int, thread: int, blocks: int, threads: int) -> Any:
        def write(i: Any, value: Any) -> None:
            if np.ndim(i) or np.ndim(value):
                raise TypeError("write takes one element at a time, so call it in a loop")
            if not isinstance(np.asarray(i).item(), numbers.Integral):
                raise TypeError(f"write(i, value) takes a whole number first, but got {show(i)}")
            writes[int(i)].append(_Write(float(value), block, thread))

        arrays = memory.x.copy(), memory.words.copy()
        result = kernel(block, thread, blocks, threads, _COUNT, *arrays, _RATE, write)
        # `ask` takes None for an answer that is not written yet, but it is what a kernel returns.
        return result if result is Ellipsis else result is None

    # A card promises no order among threads, so the obvious order is avoided.
    for block, thread in reversed(list(np.ndindex(shape))):
        if not ask(run, block=block, thread=thread, blocks=shape[0], threads=shape[1]).floats():
            raise Hint(
                "A kernel returns nothing. It calls write(i, value) for each of its elements."
            )
    return dict(writes)


def _fault_at(i: int, writes: _Writes, launches: list[_Writes], due: Floats) -> str | None:
    """Name what one launch's `writes` did wrong at element `i`, or return None if nothing."""
    own = writes.get(i, [])
    if i not in range(_COUNT):
        return "out of bounds" if own else None
    if len(own) != 1:
        return "written twice" if own else "never written"
    if close(own[0].value, due[i]):
        return None
    everywhere = [write.value for launch in launches for write in launch.get(i, [])]
    return "wrong" if np.unique(everywhere).size == 1 else "different by shape"


def _why_twice(first: _Write, second: _Write, threads: int) -> str:
    """Give advice on an element that got both these writes."""
    if (first.block, first.thread) == (second.block, second.thread):
        return "One thread writes an element twice. Work out the value first, and write it once."
    owners = " and ".join(f"thread {one.thread} of block {one.block}" for one in (second, first))
    return (
        f"Each element needs one owner, and {owners} share one. A block has {threads} threads: "
        "does each thread start at a place of its own, and step over all the threads of the grid?"
    )


def _why_missed(launches: list[_Writes], kept: NDArray[np.bool_]) -> str:
    """Give advice on a kernel that leaves some elements unwritten."""
    # Element 0 is on the threshold, where a second slip would hide the pattern.
    written = [[i in writes for i in range(1, _COUNT)] for writes in launches]
    if kept[1:].tolist() in written:
        return "A dropped element must be written too, as 0. The output starts full of old data."
    if (~kept[1:]).tolist() in written:
        return "You write only the elements that are to be dropped. Write the kept ones too."
    if len(launches[0]) < _COUNT - 1:
        return "There may be more elements than threads, so a thread must go on to further ones."
    return (
        "Some elements have no owner. Check the first and the last: they run from 0 to n - 1, "
        "and n need not be a multiple of the number of threads."
    )


def _why_wrong(writes: _Writes, memory: _Memory) -> str:
    """Give advice on a launch that wrote each element once, but not all with the right value."""
    values = np.array([writes[i][0].value for i in range(_COUNT)])
    x, kept = memory.x[:_COUNT], memory.kept
    survived = values != 0
    if survived.all() and close(values / x, values[0] / x[0]):
        return "You drop nothing. A word is a whole number: divide it by 2**32, and then compare."
    if survived.all():
        return "A dropped element must become 0, and none of yours does."
    if np.array_equal(survived[1:], ~kept[1:]):
        return "Your comparison is the wrong way round. A word that reaches the rate is kept."
    if np.array_equal(survived[1:], kept[1:]) and not survived[0]:
        return "A word that is exactly on the threshold is kept: compare with >=, and not with >."
    if not np.array_equal(survived, kept):
        return "You drop the wrong elements. Keep element i if words[i] / 2**32 >= rate."
    if close(values[kept], x[kept]):
        return "You drop the right elements, but do not scale the others. Divide by 1 - rate."
    return "You drop the right elements, but a kept one should be x[i] divided by 1 - rate."


def _explain(fault: str, row: int, i: int, launches: list[_Writes], memory: _Memory) -> str:
    """Write the hint for this fault of element `i`, in the launch of the shape `SHAPES[row]`."""
    blocks, threads = SHAPES[row]
    own = launches[row].get(i, [])
    where = f"With blocks={blocks} and threads={threads}, element {i} is {fault}"
    if fault == "out of bounds":
        return f"Write element i only if 0 <= i < n, however long x is. {where}, for n={_COUNT}."
    if fault == "written twice":
        return f"{_why_twice(own[0], own[1], threads)} {where}."
    if fault == "never written":
        return f"{_why_missed(launches, memory.kept)} {where}."
    if fault == "wrong":
        advice = _why_wrong(launches[row], memory)
    else:
        advice = "A word belongs to an element, not a thread. Use x[i] and words[i], and no others."
    yours, right = show_apart(own[0].value, memory.due[i])
    inputs = f"x[{i}]={show(memory.x[i])}, words[{i}] / 2**32={show(memory.words[i] / 2**32)}"
    return f"{advice} {where}: for {inputs}, rate={_RATE}, you wrote {yours}, and not {right}."


def _picture(faults: list[tuple[str, int, int]]) -> bytes:
    """Draw the faults as a PNG. Each is a name, an index into `SHAPES` and an element."""
    with plots.styled():
        ax = Figure(figsize=(10, 3.2)).subplots()
        png = io.BytesIO()
        faulty = {(row, i) for _, row, i in faults}
        if right := [place for place in np.ndindex(len(SHAPES), _COUNT) if place not in faulty]:
            rows, columns = zip(*right, strict=True)
            ax.plot(columns, rows, "s", color=plots.SKY, markersize=3, label="right")
        for fault, (colour, marker) in _FAULTS.items():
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
    memory = _Memory(rng.uniform(1, 2, _MEMORY), rng.bits(_MEMORY))
    memory.words[:2] = 2**30, 2**30 - 1  # One word is on the threshold, and one just under it.
    launches = [_launch(kernel, shape, memory) for shape in SHAPES]
    if not any(launches):
        raise Hint(
            "Your kernel never calls write. Changing x, or an array of your own, stores nothing: "
            "call write(i, value) for each element that the thread owns."
        )
    faults = [
        (fault, row, i)
        for row, writes in enumerate(launches)
        for i in sorted({*writes, *range(_COUNT)})
        if (fault := _fault_at(i, writes, launches, memory.due))
    ]
    if faults:
        gravest = min(faults, key=lambda found: list(_FAULTS).index(found[0]))
        raise Hint(_explain(*gravest, launches, memory), _picture(faults))
