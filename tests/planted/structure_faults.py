"""Faults in draws that have a structure of their own: shuffles, raw words and rows of counts.

Each function takes a `Plan`, and returns what it has `Planted`. These laws have no quantile
function, so the faults are planted in the values themselves. The oracles need only counting: all
n! orders of a shuffle are equally likely, the bits of a word are fair coins, and each class of a
multinomial has a binomial count.
"""

import numpy as np
from scipy import special, stats

from workbench.laws import Bits, Permutation

from planted import oracles
from planted.models import Model
from planted.plan import Planted, also, log_integer, pick
from planted.table_faults import repeat_rows


def _shuffles(items):
    def draw(g, shape):
        return g.random(shape).argsort(axis=1)

    text = f"Permutation({items})"
    return Model(text, Permutation(items), text, draw, is_of_rows=True)


def _decks(plan, *, fewest_items, least_rows):
    """Draw many shuffles of a short deck, which often has 52 cards."""
    items = pick(plan.g, [52, *[log_integer(plan.g, fewest_items, 300)] * 3])
    rows = max(30, plan.size(least=least_rows * items) // items)
    model = _shuffles(items)
    return model, model.draw(plan.g, (rows, items))


def repeated_shuffle(plan):
    """A shuffle comes twice."""
    model, sound = _decks(plan, fewest_items=12, least_rows=30)
    log_mass = -special.gammaln(sound.shape[1] + 1)
    return repeat_rows(plan, model, sound, lambda rows: np.full(len(rows), log_mass))


def unshuffled_deck(plan):
    """One deck was left in order, or only cut, or only reversed."""
    model, sound = _decks(plan, fewest_items=20, least_rows=30)
    rows, items = sound.shape
    row = int(plan.g.integers(rows))
    fresh = np.arange(items)
    cut = np.roll(fresh, plan.g.integers(1, items))
    orders = [("in order", fresh), ("in order", fresh), ("reversed", fresh[::-1]), ("cut", cut)]
    name, order = pick(plan.g, orders)
    faulty = sound.copy()
    faulty[row] = order

    def oracle(values, reference):
        return -special.gammaln(items + 1) if np.array_equal(values[row], order) else 0.0

    return Planted(f"deck {row:,} is only {name}", model, sound, faulty, oracle, comparable=False)


def shuffled_apart(plan):
    """Groups of items, such as the evens and the odds, are shuffled only among their own places."""
    items = log_integer(plan.g, 100, 2**17)
    rows = pick(plan.g, [1, log_integer(plan.g, 1, max(1, 50_000 // items))])
    model = _shuffles(items)
    sound = model.draw(plan.g, (rows, items))
    count = pick(plan.g, [2, log_integer(plan.g, 2, 32)])
    name, groups = pick(
        plan.g,
        [
            (f"the remainders modulo {count}", np.arange(items) % count),
            (f"{count} consecutive parts", np.arange(items) * count // items),
        ],
    )
    faulty = np.empty_like(sound)
    for group in range(count):
        faulty[:, groups == group] = sound[groups[sound] == group].reshape(rows, -1)

    def oracle(values, reference):
        if np.any(groups[values] != groups):
            return 0.0
        return rows * oracles.log_chance_of_grouping(np.bincount(groups))

    return Planted(f"{name} are shuffled apart", model, sound, faulty, oracle, comparable=False)


def _swap_into(decks, rows, item, places):
    """In each of these rows, swap the item into the given place."""
    found = (decks[rows] == item).argmax(axis=1)
    decks[rows, found] = decks[rows, places]
    decks[rows, places] = item


def _favoured_rows(plan, rows, mass):
    """Draw a place, and enough of its rows that forcing an event in them has the surprise."""
    place = plan.place(rows, least=2 * plan.surprise)
    share = (plan.raised(mass, place.length) - mass) / (1 - mass)
    return place, share, place.start + np.flatnonzero(plan.g.random(place.length) < share)


def favourite_place(plan):
    """One item lands in one place too often."""
    model, sound = _decks(plan, fewest_items=4, least_rows=2 * plan.surprise)
    rows, items = sound.shape
    item, position = plan.g.integers(items, size=2)
    place, share, chosen = _favoured_rows(plan, rows, 1 / items)
    faulty = sound.copy()
    _swap_into(faulty, chosen, item, position)

    def marks(values):
        return values[:, position] == item

    def oracle(values, reference):
        return oracles.rate(marks(values[place.span]), 1 / items, also(marks, reference))

    fault = f"item {item} is put at place {position} in a share of {share:.3g}, {place}"
    return Planted(fault, model, sound, faulty, oracle)


def sticky_cards(plan):
    """One item comes directly after another too often, wherever that one is."""
    model, sound = _decks(plan, fewest_items=4, least_rows=2 * plan.surprise)
    rows, items = sound.shape
    leader = int(plan.g.integers(items - 1))
    place, share, chosen = _favoured_rows(plan, rows, 1 / (items - 1))

    def after_leader(values):
        """The first place counts as following the last."""
        return ((values == leader).argmax(axis=1) + 1) % items

    faulty = sound.copy()
    _swap_into(faulty, chosen, leader + 1, after_leader(sound[chosen]))

    def marks(values):
        return values[np.arange(len(values)), after_leader(values)] == leader + 1

    def oracle(values, reference):
        return oracles.rate(marks(values[place.span]), 1 / (items - 1), also(marks, reference))

    fault = f"item {leader + 1} is put after item {leader} in a share of {share:.3g}, {place}"
    return Planted(fault, model, sound, faulty, oracle, comparable=False)


def _tie_bits(plan, count, *, may_lag=False):
    """Force the exclusive or of `count` bits to be 0 in some words, by changing the first bit.

    With a lag, the other bits are those of an earlier word.
    """
    width = pick(plan.g, [8, 16, 32, 32, 64, 64, int(plan.g.integers(5, 64))])
    dtype = np.min_scalar_type(2**width - 1)

    def draw(g, shape):
        return g.integers(2**width, size=shape, dtype=dtype)

    model = Model(f"Bits({width})", Bits(width), f"Bits({width})", draw)
    sound = draw(plan.g, plan.size())
    target, *sources = plan.g.choice(width, count, replace=False).tolist()
    lag = log_integer(plan.g, 1, 64) if may_lag and plan.g.random() < 0.25 else 0
    place = plan.place(sound.size, least=4 * plan.surprise + lag)
    share = plan.effect(place.length, most=1)
    later = np.arange(max(place.start, lag), place.stop)

    def is_odd(words, indices):
        parity = words[indices] >> target
        for source in sources:
            parity ^= words[indices - lag] >> source
        return parity & 1 == 1

    faulty = sound.copy()
    faulty[later[is_odd(sound, later) & (plan.g.random(later.size) < share)]] ^= 1 << target

    def oracle(values, reference):
        others = also(lambda words: is_odd(words, np.arange(words.size)), reference)
        return oracles.rate(is_odd(values, later), 0.5, others)

    origin = " xor ".join(f"bit {source}" for source in sources) or "0"
    distance = f" of the word {lag} before" if lag else ""
    fault = f"bit {target} is set to {origin}{distance} in a share of {share:.3g}, {place}"
    about_order = lag > 0 or not place.is_everywhere
    return Planted(
        fault, model, sound, faulty, oracle, comparable=count == 1, about_order=about_order
    )


def biased_bit(plan):
    """One bit of a word is 0 too often."""
    return _tie_bits(plan, 1)


def copied_bit(plan):
    """One bit often copies another, of the same word or of an earlier one."""
    return _tie_bits(plan, 2, may_lag=True)


def parity_of_bits(plan):
    """One bit is often the exclusive or of two others."""
    return _tie_bits(plan, 3)


def _multinomial(plan):
    rows, width = plan.table_shape(widest=100)
    trials = log_integer(plan.g, width, 100 * width)
    weights = plan.g.integers(1, 10, width)
    probs = weights / weights.sum()

    def draw(g, shape):
        return g.multinomial(trials, probs, shape[0])

    model = Model(
        f"multinomial({trials}) on {width} classes",
        stats.multinomial(trials, probs),
        f"multinomial({trials}, {probs.tolist()})",
        draw,
        is_of_rows=True,
    )
    return model, trials, probs, draw(plan.g, (rows, width))


def multinomial_rate(plan):
    """One class of a multinomial takes trials from the others."""
    model, trials, probs, sound = _multinomial(plan)
    column = int(plan.g.integers(probs.size))
    place = plan.place(len(sound), least=0)
    chance = plan.raised(probs[column], place.length * trials)
    taken = plan.g.binomial(sound[place.span], (chance - probs[column]) / (1 - probs[column]))
    faulty = sound.copy()
    faulty[place.span] -= taken
    faulty[place.span, column] += taken.sum(axis=1)

    def oracle(values, reference):
        seen = (values[place.span, column].sum(), place.length * trials)
        if reference is None:
            return oracles.binomial(*seen, probs[column])
        return oracles.fisher(*seen, reference[:, column].sum(), len(reference) * trials)

    fault = f"class {column} has chance {chance:.4g} instead of {probs[column]:.4g}, {place}"
    return Planted(fault, model, sound, faulty, oracle)


def multinomial_too_even(plan):
    """Some rows are drawn by systematic resampling, which keeps each count within 1 of its mean."""
    model, trials, probs, sound = _multinomial(plan)
    column = int(probs.argmax())
    place = plan.place(len(sound), least=2 * plan.surprise)
    share = plan.effect(place.length * 2, most=1)
    chosen = place.start + np.flatnonzero(plan.g.random(place.length) < share)
    edges = np.r_[0, probs.cumsum()[:-1] * trials, trials]
    faulty = sound.copy()
    faulty[chosen] = np.diff(np.floor(edges + plan.g.random((chosen.size, 1))), axis=1)

    def oracle(values, reference):
        return oracles.equal_counts(values[place.span, column], trials, probs[column])

    fault = f"a share of {share:.3g} of the rows is drawn systematically, {place}"
    return Planted(fault, model, sound, faulty, oracle, comparable=False)
