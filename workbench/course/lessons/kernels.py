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
    unused = f"; threads with no group: {idle}" if idle else ""
    ax.set_title(f"Each of {groups} groups has one owner: {passes} {noun}{unused}")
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
            "The pass is right, but the grid has fewer blocks. Take a remainder there too.": (
                [block + k * blocks, thread, k]
            ),
            "You have swapped the number of blocks with the number of threads in a block.": (
                _owner_of(i // 4, blocks=threads, threads=blocks)
            ),
            "Groups count from 0, and elements 0 to 3 are all in the first. Round down.": (
                _owner_of(i // 4 + 1, blocks, threads)
            ),
            "Count passes from 0.": [block, thread, k + 1],
        }
        reply = ask(who_wrote, i=i, blocks=blocks, threads=threads)
        reply.forbid_fractions(right)
        given = reply.floats((3,)).tolist()
        if given != right and sorted(given) == sorted(right):
            advice = "The numbers are right, but the order is block, thread, pass."
            raise reply.hint(advice, given, right)
        otherwise = "Find the group g, and undo g = (k * blocks + b) * threads + t."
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
            "The bandwidths count bytes, and a float32 has 4 of them.": 4 * start / saved,
            "Either processor reads 4 bytes an element and writes 4, so it moves 8.": (
                _break_even(start, 4 / cpu - 4 / card - 8 / link)
            ),
            "This card does catch up. An element saves the CPU's time, less the card's and the "
            "link's: check your signs.": math.inf,
        }
        otherwise = "Write down each side's time for n elements, set them equal, and solve for n."
        reply = ask(break_even, cpu=cpu, card=card, link=link, start=start)
        # The scale allows an error of one element, so that a size may be rounded either way.
        reply.require(start / saved, mistakes, otherwise, scale=1e5, rtol=1e-5)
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
    was_busy: bool
    now: float = _ARRIVAL
    launches: int = 0
    read_the_clock: bool = False
    timed_the_compiler: bool = False
    timed_a_wait: bool = False
    waited: bool = False

    def launch(self) -> None:
        self.timed_the_compiler |= self.read_the_clock and not self.launches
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
        self.read_the_clock = True
        self.timed_a_wait |= self.waited
        return self.now


def _stopwatch_advice(device: _SimulatedCard, seconds: float) -> str:
    """Choose the hint to give if `seconds` is wrong, from how the answer used the card."""
    if not device.launches:
        return "You never launched the kernel."
    if not device.read_the_clock:
        return "The device lives in simulated time. Read the clock() that you are given."
    if seconds < device.kernel_seconds / 10 or not device.timed_a_wait:
        return "You timed the launch, not the kernel. Call wait() before you stop the clock."
    if math.isclose(seconds, 1000 * device.kernel_seconds, rel_tol=0.05) and device.launches > 2:
        return "Those are milliseconds. Return seconds."
    if device.unlucky > 0:
        return "One unlucky kernel spoils your answer. Take several readings, and their median."
    kernels = seconds / device.kernel_seconds
    if 1.25 < kernels < device.launches + 0.5 and not device.was_busy:
        return (
            "That is the time of several kernels. Start the clock afresh for each reading, and "
            "divide by the number of launches in it."
        )
    if kernels > 1 and device.timed_the_compiler:
        return "You timed the compiler too. Warm up with a launch that you do not count."
    if kernels > 1:
        return (
            "Your answer is too long. Is earlier work, such as your warm-up, still in the queue? "
            "Call wait() before you start the clock."
        )
    return "Your answer is too short. Is every kernel waited for?"


def fair_stopwatch(kernel_seconds: Answer) -> None:
    """Check a function that times one kernel, given `launch`, `wait` and `clock`."""
    # The card starts idle, then starts busy, and then has each of twelve launches held up in turn.
    trials = [(0.003, -1, 0.0), (0.007, -1, 105.0), *((0.004, n, 0.0) for n in range(1, 13))]
    for usual, unlucky, busy_until in trials:
        device = _SimulatedCard(usual, unlucky, busy_until, was_busy=busy_until > _ARRIVAL)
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
