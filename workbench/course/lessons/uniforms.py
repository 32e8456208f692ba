"""Lesson 01's drawings, and the checks of its exercises on bits and uniforms."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import stats

from workbench.backends.constants import PHILOX_MULTIPLIERS
from workbench.course.checks.answers import (
    Answer,
    Floats,
    Hint,
    Raised,
    Reply,
    ask,
    require_one_by_one,
)
from workbench.generator import Generator
from workbench.plots import BLUE, RED

_NEVER_TO_ALWAYS = LinearSegmentedColormap.from_list("flips", [BLUE, "white", RED])


def cube_from_two_sides(triples: NDArray[np.float64], figure: Figure) -> None:
    """Draw points in the unit cube, from an ordinary angle and from along RANDU's planes."""
    # This line of sight is at right angles to (9, -6, 1), the normal of the planes.
    x, y, z = 5, 8, 3
    elevation, azimuth = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
    views = {"From most sides": azimuth - 25, "Along the planes": azimuth}
    for place, (title, angle) in enumerate(views.items(), start=1):
        ax: Any = figure.add_subplot(1, 2, place, projection="3d", proj_type="ortho")
        ax.plot(*triples.T, ".", markersize=2, color=BLUE)
        ax.view_init(elevation, angle)
        ax.set_box_aspect((1, 1, 1), zoom=0.92)
        ax.set(xlabel="first", ylabel="second", zlabel="third")
        ax.set(xticks=[0, 1], yticks=[0, 1], zticks=[0, 1])
        ax.set_title(title, loc="center")
        ax.grid(False)


def flip_chances(chances: NDArray[np.float64], ax: Axes) -> Axes:
    """Draw how often each bit of a block (column) changes with a bit of the counter (row)."""
    image = ax.imshow(chances, _NEVER_TO_ALWAYS, vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, ticks=[0, 0.5, 1], label="chance of changing", shrink=0.8)
    word_starts = range(0, 128, 32)
    ax.set(xlabel="bit of the block", ylabel="flipped bit of the counter")
    ax.set(xticks=word_starts, yticks=word_starts)
    return ax


def landings(results: NDArray[np.float64], ax: Axes) -> Axes:
    """Draw a spike at each distinct result, as tall as its count, and mark out a spike at 1."""
    values, counts = np.unique(results, return_counts=True)
    for chosen, colour, marker in ((values < 1, BLUE, "o"), (values == 1, RED, "X")):
        ax.vlines(values[chosen], 0, counts[chosen], color=colour)
        ax.plot(values[chosen], counts[chosen], marker, color=colour, markersize=8)
    ax.set_xticks(np.arange(9) / 8, ["0", "1/8", "1/4", "3/8", "1/2", "5/8", "3/4", "7/8", "1"])
    ax.set(ylabel="words", ylim=(0, 10), yticks=[0, 4, 8])
    return ax


_WORD = 2**32
_WORDS = 200_000
_LARGEST_EXACT_FLOAT = 2**53  # A float holds every whole number up to this one.
# A jump by doubling is thousands of times as quick as this.
_JUMP_SECONDS = 0.2


def chance_of_high(chance: Answer) -> None:
    """Check the chance that a uniform on [low, high) becomes `high` when rounded to `dtype`."""
    cases: list[tuple[float, float, type[np.floating[Any]]]] = [
        (2.0, 6.0, np.float32),
        (0.0, 1.0, np.float16),
        (1e6, 1e6 + 1, np.float32),
        (-3.0, -1.0, np.float16),
        (-1.0, 1.0, np.float64),
        (1.0, 4.0, np.float32),
    ]
    for low, high, dtype in cases:
        below, above = (
            abs(float(np.nextafter(dtype(high), dtype(side))) - high) for side in (-np.inf, np.inf)
        )
        right = below / 2 / (high - low)
        gap_at_one = float(np.finfo(dtype).eps)
        gap_in_float64 = high - float(np.nextafter(high, low))
        mistakes = {
            "You use the gap above high, but the draws lie below it.": above / 2 / (high - low),
            "That is the whole of the last gap. Only part of it is nearer to high.": 2 * right,
            "That is a length. What share of the interval is it?": below / 2,
            "That is the last gap's length. How much of it rounds up, out of what total?": below,
            "That is the chance for [0, 1). The gap and the length depend on the bounds.": (
                gap_at_one / 4
            ),
            "eps is the gap just above 1. Gaps grow with the numbers: find the one at high.": (
                gap_at_one / 2 / (high - low)
            ),
            "That is float64's gap. Convert high to dtype, and find its neighbour in that dtype.": (
                gap_in_float64 / 2 / (high - low)
            ),
        }
        otherwise = (
            "Find the float just below high in that dtype, and ask which numbers between the two "
            "are nearer to high."
        )
        ask(chance, low=low, high=high, dtype=dtype).require(right, mistakes, otherwise)


def open_uniform(convert: Answer) -> None:
    """Check a map from words to float32 uniforms that gives neither 0 nor 1."""
    ends = np.append(np.arange(4096), 2 ** np.arange(32)).astype(np.uint32)
    random = Generator(0, backend="numpy").bits(_WORDS)
    words = np.concatenate([ends, ~ends, random])
    reply = ask(convert, words=words)
    u = reply.floats(words.shape)
    dtype = reply.array(words.shape).dtype
    if dtype != np.float32:
        advice = "Convert your values to float32, and mind that this rounds them."
        raise reply.hint(advice, dtype, "float32", "the dtype")
    reply.forbid(~((u >= 0) & (u <= 1)), "Check what you divide by.", "between 0 and 1")
    if u[words == _WORD - 2].min() > 0.5:
        wrapped = (
            "The largest word gives 0. Adding to a uint32 wraps round: shift or convert first."
        )
        reply.forbid((u == 0) & (words == _WORD - 1), wrapped, "above 0")
    reply.forbid(u == 0, "A word gives exactly 0. Move the values off it.", "above 0")
    off_the_grid = (
        "A word gives exactly 1. Just below 1, float32 values are 2**-24 apart: does your largest "
        "value fall on that grid?"
    )
    reply.forbid(u == 1, off_the_grid, "below 1")

    def convert_some(part: slice) -> Floats:
        return ask(convert, words=words[part]).floats(words[part].shape)

    require_one_by_one(convert_some, u, "words")
    drawn = u[-_WORDS:]
    # With 23 bits 1.2% of these values repeat an earlier one, and with 22 bits 2.3% do.
    repeats = 1 - np.unique(drawn).size / _WORDS
    if repeats > 0.018:
        advice = "Use at least 23 bits of each word."
        raise reply.hint(advice, f"{repeats:.1%}", "about 1.2% or less", "the share of repeats")
    if np.ptp(drawn) < 0.9:
        advice = "The values fill only part of (0, 1). To scale k bits, divide by 2**k."
        raise reply.hint(advice, [drawn.min(), drawn.max()], "about [0, 1]", "their range")
    gap = stats.kstest(drawn, "uniform")
    if gap.pvalue < 1e-6:
        point = gap.statistic_location
        below = f"{np.mean(drawn < point):.4g}"
        what = f"the share below {point:.4g}"
        raise reply.hint("The values are not spread evenly.", below, f"about {point:.4g}", what)


def _whole_numbers(reply: Reply, due: int | list[int]) -> list[int]:
    """Return the result as Python integers. A wrong result in floats gets a hint about that."""
    result = reply.array(np.shape(due))
    numbers = result.ravel().tolist()
    if result.tolist() != due and not all(isinstance(number, int) for number in numbers):
        advice = "Work in whole numbers, not floats: a float loses the low bits."
        raise reply.hint(advice, result, due)
    return [int(number) for number in numbers]


def _undoing_advice(given: list[int], before: list[int], key: tuple[int, int]) -> str:
    """Choose a hint from which of the four `given` words equal those `before` the round."""
    w0, w1, w2, w3 = given
    c0, c1, c2, c3 = before
    m0, m1 = PHILOX_MULTIPLIERS
    high0, low0 = divmod(m0 * c0, _WORD)
    high1, low1 = divmod(m1 * c2, _WORD)
    if (w0, w2) == (c2, c0):
        return "c0 and c2 have changed places. The round crosses them over."
    if (w0 * m1 % _WORD, w2 * m0 % _WORD) == (low0, low1):
        return "The multipliers are swapped. c0 was multiplied by M0, and c2 by M1."
    if (w0 * m0 % _WORD, w2 * m1 % _WORD) == (low1, low0):
        return "The round crosses the words over: c0 went into words[3], and c2 into words[1]."
    if (w0, w2) != (c0, c2):
        return (
            "Start with c0 and c2. Each survives alone in the low half of a product, and "
            "multiplying by the inverse of its multiplier brings it back."
        )

    # Exclusive or with the right words shows what is still mixed into the other two.
    advice_by_leftovers = {
        key: "the key is still mixed into c1 and c3",
        (key[0] ^ key[1],) * 2: "the key words are swapped: k0 goes with c1, and k1 with c3",
        (high1, high0): "the high halves are still mixed in. Shift the whole 64-bit products",
        (high0 ^ high1,) * 2: "the products are swapped: c1 was mixed with the one made from c2",
        (high1 ^ low1, high0 ^ low0): "you took the products' low halves, and hi is the top half",
    }
    if advice := advice_by_leftovers.get((w1 ^ c1, w3 ^ c3)):
        return f"c0 and c2 are right, but {advice}."
    return "c0 and c2 are right. Multiply them out again to find the high halves."


def undo_philox_round(undo: Answer) -> None:
    """Check a function that recovers the four words that went into one round of Philox."""
    rows = Generator(0, backend="numpy").bits((20, 6)).tolist()
    for *before, k0, k1 in (*rows, [0] * 6, [_WORD - 1] * 6):
        c0, c1, c2, c3 = before
        high0, low0 = divmod(PHILOX_MULTIPLIERS[0] * c0, _WORD)
        high1, low1 = divmod(PHILOX_MULTIPLIERS[1] * c2, _WORD)
        reply = ask(undo, words=(high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0), key=(k0, k1))
        if not all(0 <= word < _WORD for word in reply.array((4,)).tolist()):
            advice = "A word does not fit in 32 bits. Keep the remainder modulo 2**32."
            raise reply.hint(advice, reply.value, before)
        given = _whole_numbers(reply, before)
        if given != before:
            raise reply.hint(_undoing_advice(given, before, (k0, k1)), given, before)


def _state_after(x: int, a: int, c: int, m: int, n: int) -> int:
    """Compute the state after `n` steps of x -> (a * x + c) % m.

    That is a**n * x + c * (a**n - 1) / (a - 1), by the sum of a geometric series. The power is
    taken modulo m * (a - 1), so that the division by a - 1 stays exact.
    """
    power = pow(a, n, m * (a - 1))
    return (power * x + (power - 1) // (a - 1) * c) % m


def _ask_for_a_quick_jump(jump: Answer, x: int, a: int, c: int, m: int, n: int) -> Reply:
    for _ in range(2):  # One slow call may be the garbage collector's doing.
        reply = ask(jump, x=x, a=a, c=c, m=m, n=n)
        if reply.seconds < _JUMP_SECONDS:
            return reply
    raise Hint(
        f"That is too slow already at n = {n:,}. Halve the number of steps again and again, "
        "and take the remainder after every product."
    )


def _jumping_advice(given: int, x: int, a: int, c: int, m: int, n: int) -> str:
    """Choose a hint for the wrong state `given`.

    The check tries n = 2 first, with the small m first. So the place where an answer first goes
    wrong says what it already does well. At the very first place, each usual mistake is recognised
    by the state that it gives.
    """
    if given % m == _state_after(x, a, c, m, n):
        return "Take the remainder modulo m at the end, too."
    if n > _LARGEST_EXACT_FLOAT:
        return "Shorter jumps are right, but this n is too large for a float. Halve it with //."
    if n > 2:
        return (
            "Two steps are right. Write n as a sum of powers of two, and take one jump for each. "
            "The step must be doubled at every binary digit, whether you take it or not."
        )
    if n < 2:
        return "Two steps are right, but fewer are not. Zero steps should leave x as it is."
    if a**2 >= m:
        return (
            "Two steps are right while a**n is below m. Once a**n is reduced modulo m, dividing by "
            "a - 1 no longer sums the series. NumPy's integers would be too small here, too."
        )

    if given in {(a**2 * x + added) % m for added in (0, c, 2 * c, a * c)}:
        return "Each step adds c, and every later step multiplies that c by a."
    if given in {_state_after(x, a, c, m, 1), _state_after(x, a, c, m, 3)}:
        return "You are one step out. Zero steps should leave x as it is."
    if given == x:
        return "x has not moved. Doubling only prepares a longer step, which you must then take."
    if given == (a**2 * x + a**2 * c + c) % m:
        return "The doubled step's c is made from the old a, and you have already squared it."
    return "Two steps take x to a * (a * x + c) + c."


def lcg_jump(jump: Answer) -> None:
    """Check a function that jumps `n` steps of a linear congruential generator, and quickly."""
    generators = [(7, 5, 3, 1009), (12_345, 6364136223846793005, 1442695040888963407, 2**64)]
    # n grows gently, so that a slow answer is stopped long before it could hang the notebook.
    steps = [2, 1, 0, *range(3, 9), *(3**k + k for k in range(2, 38)), 10**18]
    for n, (x, a, c, m) in itertools.product(steps, generators):
        try:
            reply = _ask_for_a_quick_jump(jump, x, a, c, m, n)
        except Raised as error:
            if (n, m) != (2, 2**64):
                raise
            raise Hint(
                "Two steps are right for a small prime m. But when m is 2**64, a - 1 has no "
                f"inverse, and NumPy's integers are too small. {error}"
            ) from error
        right = _state_after(x, a, c, m, n)
        [given] = _whole_numbers(reply, right)
        if given != right:
            raise reply.hint(_jumping_advice(given, x, a, c, m, n), given, right)


CHECKS = {
    "chance-of-high": chance_of_high,
    "open-uniform": open_uniform,
    "undo-philox-round": undo_philox_round,
    "lcg-jump": lcg_jump,
}
