"""The checks of lesson 13's exercises, on integers and shuffles."""

import itertools

import numpy as np

from workbench.course.checks.answers import Answer, Hint, ask, require_given_rng, share_hint
from workbench.generator import Generator
from workbench.validation.check import check

# There are 24 ordered hands of 3 cards from 4, so each should be dealt about 100 times.
_CARDS = 4
_HAND = 3
_HANDS = 2400


def remainder_chance(chance: Answer) -> None:
    """Check the chance that a word of `bits` random bits has the remainder `value` modulo `n`."""
    cases = [(0, 6, 3), (5, 6, 3), (2, 6, 3), (7, 8, 10), (0, 3, 1), (2, 3, 1)]
    for value, n, bits in [*cases, (94_967_295, 2 * 10**8, 32), (94_967_296, 2 * 10**8, 32)]:
        words = len(range(value, 2**bits, n))
        mistakes = {
            "That would be fair. Who gets the words that are left over?": 1 / n,
            "That is a number of words. What share of them all is it?": words,
            "The left-over words go to the values below 2**bits % n.": (words + 1) / 2**bits,
        }
        otherwise = "Count the words value, value + n, ... that are below 2**bits."
        ask(chance, value=value, n=n, bits=bits).require(words / 2**bits, mistakes, otherwise)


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
            "Can a card stay where it is, can the last be picked, and is the order random?"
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
            "That counts an item twice if it is drawn twice, which it cannot be.": 2 * w,
            "That is with replacement. The first item is taken out.": 1 - (1 - w) ** 2,
            "That is the second draw alone. The item may also come first.": pairs.sum(axis=0),
            "An item cannot follow itself: leave j = i out of the sum.": w + w * sum(w / (1 - w)),
        }
        otherwise = "It comes first, or it follows another item, whose weight is then gone."
        ask(chances, w=w).require(w + pairs.sum(axis=0), mistakes, otherwise, scale=1)


CHECKS = {
    "remainder-chance": remainder_chance,
    "deal-a-hand": deal_a_hand,
    "inclusion-chances": inclusion_chances,
}
