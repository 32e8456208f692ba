"""Lesson 13's drawings, and the checks of its exercises on integers and shuffles."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from workbench.course.checks.answers import Answer, Floats, Hint, ask, require_given_rng, share_hint
from workbench.generator import Generator
from workbench.plots import BLUE, GREY, ORANGE, RED
from workbench.validation.check import check

# There are 24 ordered hands of 3 cards from 4, so each should be dealt about 100 times.
_CARDS = 4
_HAND = 3
_HANDS = 2400


def windows(n: int, bits: int, ax: Axes) -> Axes:
    """Draw each word's product with `n` in its window, and the part that is cut off."""
    length = 2**bits
    left_over = length % n
    for word in range(length):
        result, rest = divmod(word * n, length)
        colour, shape = (RED, "square") if rest < left_over else (BLUE, "circle")
        box = {"boxstyle": f"{shape},pad=0.2", "facecolor": colour, "linewidth": 0}
        ax.text(rest, result, str(word), color="white", ha="center", va="center", bbox=box)
    results = range(n)
    if left_over:
        ax.barh(results, left_over, 0.8, -0.5, color=RED, alpha=0.2, label="refused: rest < r")
    ax.barh(results, length - left_over, 0.8, left_over - 0.5, color=BLUE, alpha=0.15, label="kept")
    ax.set(xticks=range(0, length, 2), yticks=results, xlim=(-0.7, length), ylim=(n - 0.5, -0.5))
    ax.set(xlabel=f"rest: the place of word × {n} in its window", ylabel="result: the window")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def swaps(choices: Sequence[int], ax: Axes) -> Axes:
    """Draw a Fisher-Yates shuffle, with the deck before each step and the swap that it makes."""
    n = len(choices)
    deck = [chr(ord("A") + card) for card in range(n)]
    for step, partner in enumerate(choices[:-1]):
        _draw_deck(deck, placed=step, line=step, ax=ax)
        arrow = {"arrowstyle": "-|>", "color": RED, "linewidth": 2, "shrinkA": 14, "shrinkB": 14}
        ax.annotate("", (step, step + 1), (partner, step), arrowprops=arrow)
        if partner != step:
            ax.annotate("", (partner, step + 1), (step, step), arrowprops=arrow | {"color": GREY})
        ax.text(n - 0.4, step, f"{n - step} choices: picks position {partner}", va="center")
        deck[step], deck[partner] = deck[partner], deck[step]
    _draw_deck(deck, placed=n, line=n - 1, ax=ax)
    ax.text(n - 0.4, n - 1, "1 choice: the last card stays", va="center")
    ax.set(xticks=range(n), yticks=range(n), xlabel="position", ylabel="step i")
    ax.set(xlim=(-0.5, n + 2), ylim=(n - 0.5, -0.5))
    return ax


def _draw_deck(deck: Sequence[str], placed: int, line: int, ax: Axes) -> None:
    """Draw the cards along one line. The first `placed` are dark, as they will not move again."""
    for position, card in enumerate(deck):
        face, ink = (BLUE, "white") if position < placed else ("white", "black")
        edge = BLUE if position < placed else ORANGE
        box = {"boxstyle": "round", "facecolor": face, "edgecolor": edge, "linewidth": 2}
        ax.text(position, line, card, color=ink, ha="center", va="center", size=14, bbox=box)


def remainder_chance(chance: Answer) -> None:
    """Check the chance that a word of `bits` random bits has the remainder `value` modulo `n`."""
    cases = [(0, 6, 3), (5, 6, 3), (2, 6, 3), (7, 8, 10), (0, 3, 1), (2, 3, 1)]
    for value, n, bits in [*cases, (94_967_295, 2 * 10**8, 32), (94_967_296, 2 * 10**8, 32)]:
        words = len(range(value, 2**bits, n))
        mistakes = {
            "That would be fair. Who gets the words that are left over?": 1 / n,
            "That is a number of words. What share of them all is it?": words,
            "The left-over words go to the values below 2**bits % n.": (words + 1) / 2**bits,
            "That counts the full rounds only. This value gets a left-over word too.": (
                2**bits // n / 2**bits
            ),
            "The words start at 0, so there are 2**bits of them.": words / (2**bits - 1),
        }
        otherwise = "Count the words value, value + n, ... that are below 2**bits."
        ask(chance, value=value, n=n, bits=bits).require(words / 2**bits, mistakes, otherwise)


def _why_hands_are_missing(hands: Floats) -> str:
    """Name the likely slip of a dealer that never gave some hand. `hands` has one in each row."""
    if (np.diff(hands) > 0).all():
        return "Your hands are always in rising order, and their order must be random too."
    if not (hands == _CARDS - 1).any():
        return "The last card is never dealt: rng.integers(low, high) already leaves out high."
    if not (hands == np.arange(_HAND)).any():
        return "No card ever stays where it was. A position must be able to swap with itself."
    return "At each step, pick among all the cards not yet dealt, wherever they now lie."


def deal_a_hand(deal: Answer) -> None:
    """Check a function that deals `k` of `n` cards, with every ordered hand equally likely."""
    rng = Generator(0, backend="numpy")
    hands = []
    for n, k in [(52, 5), (6, 6), *[(_CARDS, _HAND)] * _HANDS]:
        reply = ask(deal, rng=rng, n=n, k=k)
        hand = reply.floats((k,))
        reply.forbid(~np.isin(hand, np.arange(n)), "That is no card.", f"from 0 to {n - 1}")
        if len(set(hand)) < k:
            raise reply.hint("A card is dealt twice.", hand, "all different")
        hands.append(tuple(hand))
    require_given_rng(deal, (20,), n=52, k=20)
    possible = list(itertools.permutations(range(_CARDS), _HAND))
    numbers = [possible.index(hand) for hand in hands[2:]]
    fair = 1 / len(possible)
    if len(set(numbers)) < len(possible):
        missing = next(hand for hand in possible if hand not in hands)
        raise Hint(
            f"In {_HANDS:,} hands from {_CARDS} cards, {list(missing)} never came. "
            + _why_hands_are_missing(np.array(hands[2:]))
        )
    if not check(numbers, np.full(len(possible), fair), alpha=1e-7):
        advice = "Some hands are likelier than others. Pick only among the cards not yet dealt."
        raise share_hint(reply, advice, hands[2:], lambda rows: np.full(len(rows), fair), "hand")


def inclusion_chances(chances: Answer) -> None:
    """Check each item's chance of being among two weighted draws without replacement."""
    for weights in ([0.5, 0.3, 0.2], [0.05, 0.7, 0.1, 0.15], [0.25, 0.0, 0.75]):
        w = np.array(weights)
        pairs = np.outer(w / (1 - w), w) * (1 - np.eye(w.size))  # This is the chance of i, then j.
        mistakes = {
            "That is twice the weight, as if an item could be drawn twice. After item j, divide "
            "by the weight that is left, 1 - w[j].": 2 * w,
            "That is the first draw alone. The item may also come second.": w,
            "That is with replacement. The first item is taken out.": 1 - (1 - w) ** 2,
            "That is the second draw alone. The item may also come first.": pairs.sum(axis=0),
            "An item cannot follow itself: leave j = i out of the sum.": w + w * sum(w / (1 - w)),
        }
        otherwise = "It comes first, or it follows another item, whose weight is then gone."
        ask(chances, w=w).require(w + pairs.sum(axis=0), mistakes, otherwise, scale=1)


def numbered_order(order_of: Answer) -> None:
    """Check a function that gives each number below n! an order of its own, of `n` cards."""
    # The long deck's last numbers lie so close together that a float cannot tell them apart.
    last = math.factorial(20) - 1
    cases = [(n, range(math.factorial(n))) for n in (3, 4, 5, 1)]
    for n, numbers in [*cases, (20, [0, 1, last // 2, *range(last - 60, last + 1)])]:
        first_number_of: dict[tuple[float, ...], int] = {}
        for number in numbers:
            reply = ask(order_of, number=number, n=n)
            order = reply.floats((n,))
            reply.forbid(~np.isin(order, np.arange(n)), "That is no card.", f"from 0 to {n - 1}")
            if len(set(order)) < n:
                advice = "A card comes twice. A digit is no card, but a place among those left."
                raise reply.hint(advice, order, "all different")
            if not np.array_equal(order, ask(order_of, number=number, n=n).floats((n,))):
                raise Hint("The same number gave two orders. It must make every choice itself.")
            earlier = first_number_of.setdefault(tuple(order), number)
            if earlier != number:
                raise Hint(
                    f"For n={n}, the numbers {earlier} and {number} both give "
                    f"{order.astype(int).tolist()}. {_why_orders_repeat(n)}"
                )


def _why_orders_repeat(n: int) -> str:
    """Name the likely slip of an answer whose orders first repeat for `n` cards."""
    if math.factorial(n) > 2**53:
        return "A float cannot hold so long a number. Divide with // and not with /."
    return (
        "Use the number up as you go: a choice among m cards takes its remainder by m, and "
        "leaves its quotient for the next choice, which is among m - 1. A shuffle that is only "
        "seeded with the number repeats some orders by chance."
    )


CHECKS = {
    "remainder-chance": remainder_chance,
    "deal-a-hand": deal_a_hand,
    "inclusion-chances": inclusion_chances,
    "numbered-order": numbered_order,
}
