"""Lesson 10's drawings, and the checks of its exercises on GPU kernels and timing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from workbench import plots
from workbench.course.checks.answers import Answer, ask
from workbench.course.checks.launches import dropout_kernel

_BLOCK_COLOURS = (plots.SKY, plots.ORANGE, plots.GREEN, plots.PURPLE, "#F0E442", "#CCCCCC")
_COLUMNS = 12


@dataclass(frozen=True, repr=False)
class Listing:
    """Source code, which a notebook shows with its syntax coloured."""

    source: str
    language: str

    def __repr__(self) -> str:
        return self.source

    def _repr_markdown_(self) -> str:
        return f"```{self.language}\n{self.source.rstrip()}\n```"


def show_launch(ax: Axes, seats: Mapping[tuple[int, int], Sequence[int]]) -> Axes:
    """Draw a cell for each group. `seats` maps each (block, thread) to the groups that it takes."""
    groups = sum(map(len, seats.values()))
    blocks = max(seats)[0] + 1
    rows = -(-groups // _COLUMNS)
    owners = np.full((rows, _COLUMNS), np.nan)
    for (block, thread), groups_taken in seats.items():
        for group in groups_taken:
            row, column = divmod(group, _COLUMNS)
            owners[row, column] = block % len(_BLOCK_COLOURS)
            frame = {"fc": "white", "boxstyle": "round"} if block == thread == 0 else None
            label = f"b{block} t{thread}"
            ax.text(column, row, label, ha="center", va="center", bbox=frame, in_layout=False)

    cmap = ListedColormap(_BLOCK_COLOURS)
    y, x = np.arange(rows + 1) - 0.5, np.arange(_COLUMNS + 1) - 0.5
    ax.pcolormesh(x, y, owners, cmap=cmap, vmin=-0.5, vmax=cmap.N - 0.5, ec="white", lw=2)
    ax.set_xticks(range(_COLUMNS), [f"+{column}" for column in range(_COLUMNS)])
    ax.set_yticks(range(rows), [str(row * _COLUMNS) for row in range(rows)])
    ax.set(xlabel="place in the row", ylabel="first group of the row", ylim=(y[-1], y[0]))
    keys = [Patch(color=cmap(block % cmap.N), label=f"block {block}") for block in range(blocks)]
    ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1))

    passes = len(seats[0, 0])
    idle = sum(not groups_taken for groups_taken in seats.values())
    noun = "passes" if passes > 1 else "pass"
    ax.set_title(
        f"Each of {groups} groups has one owner: {passes} {noun}, {idle or 'no'} idle threads"
    )
    return ax


# These three times are made up, and none describes a real device.
_LAUNCH_SECONDS = 1e-6
_COMPILE_SECONDS = 2.0
_DELAY_SECONDS = 0.5
_ARRIVAL = 100.0  # The simulated clock reads this when the answer is called.


def _owner_of(group: int, blocks: int, threads: int) -> list[int]:
    """Return the block, the thread and the pass in which a grid-stride loop takes this group."""
    return [group // threads % blocks, group % threads, group // (threads * blocks)]


def which_thread(who_wrote: Answer) -> None:
    """Check which block and thread write element `i`, and in which pass."""
    cases = (2_999, 5, 32), (3, 2, 4), (4, 1, 1), (100_003, 7, 256), (3 * 10**12 + 7, 120, 96)
    for i, blocks, threads in cases:
        block, thread, k = right = _owner_of(i // 4, blocks, threads)
        mistakes = {
            "A thread takes a group of four elements. Which group holds i?": (
                _owner_of(i, blocks, threads)
            ),
            "The grid has only so many blocks. After the last, block 0 starts another pass.": (
                [block + k * blocks, thread, 0]
            ),
            "Threads are numbered within their block.": [block, block * threads + thread, k],
            "Count passes from 0.": [block, thread, k + 1],
        }
        reply = ask(who_wrote, i=i, blocks=blocks, threads=threads)
        otherwise = (
            "The numbers are right, but the order is block, thread, pass."
            if sorted(reply.floats((3,))) == sorted(right)
            else "Find the group g, and undo g = (k * blocks + b) * threads + t."
        )
        reply.require(right, mistakes, otherwise, rtol=0)


def _break_even(start: float, saved: float) -> float:
    """Return how many elements repay the time `start`, if each saves the time `saved`."""
    return start / saved if saved > 0 else math.inf


def break_even_size(break_even: Answer) -> None:
    """Check the size from which dropout is quicker on a card, with the copies there and back."""
    for cpu, card, link, start in ((1e10, 2e11, 4e10, 1e-5), (3e9, 5e10, 9e9, 4e-4)):
        saved = 8 / cpu - 8 / card - 8 / link
        mistakes = {
            "You left out the link, which the input and the result must both cross.": (
                _break_even(start, saved + 8 / link)
            ),
            "The result must come back over the link too.": _break_even(start, saved + 4 / link),
            "An element crosses the link as 4 bytes each way, so 8 in all.": (
                _break_even(start, saved - 8 / link)
            ),
            "The card still has to read and write its own memory.": _break_even(
                start, saved + 8 / card
            ),
            "That counts bytes. An element moves 8 of them.": 8 * start / saved,
            "Fused dropout reads 4 bytes an element and writes 4 more.": 2 * start / saved,
        }
        otherwise = "Write down each side's time for n elements, set them equal, and solve for n."
        reply = ask(break_even, cpu=cpu, card=card, link=link, start=start)
        reply.require(start / saved, mistakes, otherwise)
    # The link is too slow, then the card, and then only the two together.
    for cpu, card, link in ((2e10, 1e12, 1e10), (2e10, 1e10, 1e12), (2e10, 3e10, 4e10)):
        advice = "The card never wins if it saves no time on each element: return np.inf."
        ask(break_even, cpu=cpu, card=card, link=link, start=1e-5).require(math.inf, {}, advice)


@dataclass
class _SimulatedCard:
    """A GPU's queue of kernels, in simulated time, with the traps that spoil a timing.

    A launch returns before its kernel has run, and the first launch also compiles. The queue is
    busy until `free_at`, and launch number `unlucky` is held up.
    """

    kernel_seconds: float
    unlucky: int
    free_at: float
    now: float = _ARRIVAL
    launches: int = 0
    timed_a_wait: bool = False
    waited: bool = False

    def launch(self) -> None:
        self.now += _LAUNCH_SECONDS if self.launches else _COMPILE_SECONDS
        delay = _DELAY_SECONDS if self.launches == self.unlucky else 0
        self.free_at = max(self.free_at, self.now) + self.kernel_seconds + delay
        self.launches = self.launches + 1
        self.waited = False

    def wait(self) -> None:
        self.now = max(self.now, self.free_at)
        self.waited = True

    def clock(self) -> float:
        self.now += _LAUNCH_SECONDS / 10  # Otherwise a loop that watches the clock never ends.
        self.timed_a_wait |= self.waited
        return self.now


def _stopwatch_advice(device: _SimulatedCard, seconds: float) -> str:
    """Choose the hint to give if `seconds` is wrong, from how the answer used the card."""
    if not device.launches:
        return "You never launched the kernel."
    if seconds < device.kernel_seconds / 10 or not device.timed_a_wait:
        return "You timed the launch, not the kernel. Call wait() before you stop the clock."
    if math.isclose(seconds, 1000 * device.kernel_seconds, rel_tol=0.05) and device.launches > 2:
        return "Those are milliseconds. Return seconds."
    if device.unlucky > 0:
        return "One unlucky kernel spoils your answer. Take several readings, and their median."
    if seconds > device.kernel_seconds:
        return (
            "Your answer is too long. Warm up with a launch that you do not count, wait until the "
            "queue is empty before you start the clock, and give the time of one kernel."
        )
    return "Your answer is too short. Is every kernel waited for?"


def fair_stopwatch(kernel_seconds: Answer) -> None:
    """Check a function that times one kernel, given `launch`, `wait` and `clock`."""
    # The card starts idle, then starts busy, and then has each of twelve launches held up in turn.
    trials = [(0.003, -1, 0.0), (0.007, -1, 105.0), *((0.004, n, 0.0) for n in range(1, 13))]
    for usual, unlucky, busy_until in trials:
        device = _SimulatedCard(usual, unlucky, busy_until)
        reply = ask(kernel_seconds, launch=device.launch, wait=device.wait, clock=device.clock)
        advice = _stopwatch_advice(device, float(reply.floats()))
        setting = {"kernel time": usual, "work already queued": max(busy_until - _ARRIVAL, 0)}
        if unlucky > 0:
            setting["unlucky launch"] = unlucky
        replace(reply, inputs=setting).require(usual, {}, advice, rtol=0.05)


CHECKS = {
    "which-thread": which_thread,
    "break-even-size": break_even_size,
    "fair-stopwatch": fair_stopwatch,
    "dropout-kernel": dropout_kernel,
}
