"""Digits of whole numbers that are off in only one stretch of the data.

A bit that sticks for a while, or copies another, hardly moves its total over all the words. So each
*pattern* (a bit is set, two bits differ, three have an odd sum, or a number leaves some small
remainder) is counted in every stretch, and compared with its share in the whole.

That needs no law. Given which words occur, every order is equally likely, so a stretch is a sample
without replacement. Chernoff's bound for a binomial count holds for such a sample too, as Hoeffding
showed. The p-value pays for every pattern and every stretch, and twice over, since a count may be
too high or too low.
"""

import math
from itertools import combinations

import numpy as np
from scipy import special

from workbench.validation.laws.bit_relations import NO_RELATION, Relation, Words, planes
from workbench.validation.values.spans import overlapping_spans
from workbench.validation.values.wording import amount

MOST_WORDS = 2**20
_MOST_STEPS, _MODULI = 64, (3, 5, 7)
#: Wider words have too many triples of bits to count in every stretch.
WIDEST_FOR_TRIPLES = 32
_WORDS_IN_AN_INTEGER = 64  # A plane packs one bit from each of so many words.


def worst_stretch(words: Words, width: int) -> Relation:
    """Find the pattern and the stretch that stand out most, among the first `MOST_WORDS` words."""
    words = words[:MOST_WORDS]
    n, step = words.size, -(-words.size // (_WORDS_IN_AN_INTEGER * _MOST_STEPS))
    if n < 128:
        return NO_RELATION
    bits, remainders = planes(words, width), (words % np.uint64(math.prod(_MODULI))).astype("u1")
    edges = np.arange(0, bits.shape[1], step)
    names = [f"have bit {bit} set" for bit in range(width)]
    names += [f"have bits {a} and {b} unlike" for a, b in combinations(range(width), 2)]
    names += [f"leave {rest} when divided by {m}" for m in _MODULI for rest in range(m)]

    def counted(packed: Words) -> Words:
        return np.add.reduceat(np.bitwise_count(packed), edges, axis=1, dtype=np.int32)

    counts = [counted(bits), *(counted(bits[bit + 1 :] ^ bits[bit]) for bit in range(width - 1))]
    counts += [counted(planes(np.uint64(1) << remainders % np.uint64(m), m)) for m in _MODULI]
    if width <= WIDEST_FOR_TRIPLES:
        triples = combinations(range(width), 3)
        names += [f"have an odd number of bits {a}, {b} and {c} set" for a, b, c in triples]
        pairs = combinations(range(width - 1), 2)
        counts += [counted(bits[b + 1 :] ^ (bits[a] ^ bits[b])) for a, b in pairs]
    sums = np.pad(np.concatenate(counts).cumsum(axis=1), ((0, 0), (1, 0))).astype(np.float32)
    places = np.append(_WORDS_IN_AN_INTEGER * edges, n)
    starts, stops = overlapping_spans(edges.size)
    found, lengths = sums[:, stops] - sums[:, starts], places[stops] - places[starts]
    shares = sums[:, -1:] / n
    # Adding 1 to the variance keeps a single match of a rare pattern from looking strong.
    z = abs(found - shares * lengths) / np.sqrt(shares * (1 - shares) * lengths + 1)
    pattern, span = divmod(int(z.argmax()), starts.size)
    count, length = float(found[pattern, span]), int(lengths[span])
    due = length * float(sums[pattern, -1]) / n
    nats = special.rel_entr(count, due) + special.rel_entr(length - count, length - due)
    text = (
        f"The digits change along the data: {count:,.0f} of the values at positions "
        f"{places[starts[span]]:,} to {places[stops[span]] - 1:,} {names[pattern]}, where about "
        f"{amount(due)} should."
    )
    return Relation(min(2 * z.size * math.exp(-nats), 1), float(z.max()), text)
