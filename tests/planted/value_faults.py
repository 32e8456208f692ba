"""Faults of distribution: the draws are independent, but some values come too often or too seldom.

Each function takes a `Plan`, and returns what it has `Planted`. Most of these faults move mass into
or out of one interval of uniforms, so their oracle counts the values in that interval. A fault that
is everywhere has nothing to do with order, and can be passed as counts. One that is confined to a
place is a drift, and its oracle looks at that place alone.
"""

import numpy as np
from scipy import special

from planted import models, oracles
from planted.plan import Planted, also, log_integer, log_uniform, pick


def _change_scores(plan, describe, change, test):
    """Plant `change(scores, effect)` in a law of many values, for the oracle's `test` to find."""
    model = models.many_valued(plan.g)
    sound = plan.g.random(plan.size())
    place = plan.place(sound.size)
    effect = plan.sign() * plan.effect(place.length, most=2)
    faulty = sound.copy()
    faulty[place.span] = special.ndtr(change(models.scores_of(sound[place.span]), effect))

    def oracle(values, reference):
        return test(model.scores(values[place.span]), also(model.scores, reference))

    fault = f"{describe(effect)}, {place}"
    return Planted.from_uniforms(
        fault, model, sound, faulty, oracle, about_order=not place.is_everywhere
    )


def shift(plan):
    """The values are too high or too low."""
    return _change_scores(plan, "scores shifted by {:.3g}".format, np.add, oracles.mean)


def scale(plan):
    """The values are spread too widely or too narrowly."""
    return _change_scores(
        plan,
        lambda effect: f"scores scaled by {np.exp(effect / np.sqrt(2)):.4g}",
        lambda scores, effect: scores * np.exp(effect / np.sqrt(2)),
        oracles.variance,
    )


def with_chance(g, uniforms, low, high, chance):
    """Redraw just enough uniforms for the interval from `low` to `high` to have this chance."""
    mass = high - low
    fresh = g.random(uniforms.shape)
    luck = g.random(uniforms.shape)
    if chance > mass:
        return np.where(luck < (chance - mass) / (1 - mass), low + mass * fresh, uniforms)
    outside = (high + (1 - mass) * fresh) % 1
    leaves = (low < uniforms) & (uniforms <= high) & (luck >= chance / mass)
    return np.where(leaves, outside, uniforms)


def _move_mass(plan, model, place, low, high, chance):
    """Give this chance to the values between two steps of the CDF."""
    sound = plan.g.random(place.total)
    faulty = sound.copy()
    faulty[place.span] = with_chance(plan.g, sound[place.span], low, high, chance)

    def inside(values):
        middle = np.mean(model.bounds(values), axis=0)
        return (low <= middle) & (middle <= high)

    def oracle(values, reference):
        return oracles.rate(inside(values[place.span]), high - low, also(inside, reference))

    fault = (
        f"quantiles {low:.5g} to {high:.5g} have chance {chance:.3g} "
        f"instead of {high - low:.3g}, {place}"
    )
    return Planted.from_uniforms(
        fault, model, sound, faulty, oracle, about_order=not place.is_everywhere
    )


def _tail(plan, model, mass):
    """Choose the upper or the lower tail of about this mass."""
    if plan.g.random() < 0.5:
        return 0.0, model.cut_near(mass)
    return model.cut_near(1 - mass), 1.0


def cut_tail(plan):
    """No value lies beyond some point."""
    model = models.many_valued(plan.g)
    place = plan.place(plan.size(least=20 * plan.surprise), least=20 * plan.surprise)
    low, high = _tail(plan, model, min(0.3, plan.surprise / place.length))
    return _move_mass(plan, model, place, low, high, 0.0)


def heavy_tail(plan):
    """Outliers come too often."""
    model = models.many_valued(plan.g)
    place = plan.place(plan.size())
    low, high = _tail(plan, model, log_uniform(plan.g, 1e-5, 0.03))
    return _move_mass(plan, model, place, low, high, plan.raised(high - low, place.length))


def gap(plan):
    """No value lies in some interval inside the support."""
    model = models.continuous(plan.g, dtypes=[np.float64, np.float32])
    place = plan.place(plan.size(least=20 * plan.surprise), least=20 * plan.surprise)
    mass = min(0.3, plan.surprise / place.length)
    low = plan.g.uniform(0.05, 0.95 - mass)
    return _move_mass(plan, model, place, model.cut_near(low), model.cut_near(low + mass), 0.0)


def rate(plan):
    """One class of a discrete law comes too often or too seldom."""
    model = pick(plan.g, [models.coin, models.classes, models.counting])(plan.g)
    place = plan.place(plan.size())
    low, high = (float(end[0]) for end in model.bounds(model.draw(plan.g, 1)))
    mass = high - low
    chance = plan.raised(mass, place.length)
    if chance < 2 * mass and plan.g.random() < 0.5:
        chance = 2 * mass - chance
    return _move_mass(plan, model, place, low, high, chance)


def rare_label(plan):
    """The rarer of two outcomes comes too often, in a sample that expects only a few of them."""
    size = log_integer(plan.g, 300, 20_000)
    mass = float(f"{log_uniform(plan.g, 0.3, 10) / size:.2g}")
    place = plan.place(size, least=size)
    return _move_mass(
        plan, models.coin(plan.g, mass), place, 1 - mass, 1.0, plan.raised(mass, size)
    )


def atom(plan):
    """One value, of a law that has very many, comes again and again."""
    model = pick(plan.g, [models.continuous] * 3 + [models.wide_integers])(plan.g)
    sound = model.draw(plan.g, plan.size())
    place = plan.place(sound.size)
    favourite = model.values(np.array([pick(plan.g, [0.5, plan.g.random()])]))
    mass = float(model.masses(favourite)[0])
    share = plan.raised(mass, place.length) - mass
    faulty = sound.copy()
    faulty[place.span][plan.g.random(place.length) < share] = favourite[0]

    def oracle(values, reference):
        marks = values[place.span] == favourite[0]
        if reference is None:
            return oracles.too_many(marks.sum(), marks.size, mass)
        return oracles.rate(marks, mass, reference == favourite[0])

    fault = f"a share of {share:.3g} equals {favourite[0]}, {place}"
    return Planted(fault, model, sound, faulty, oracle, about_order=not place.is_everywhere)


def coarse_sampler(plan):
    """The quantile function is fed uniforms of only a few bits.

    The law is never uniform, since a coarse uniform is no different from rounded measurements.
    """
    model = models.continuous(plan.g, dtypes=[np.float64], may_be_uniform=False)
    sound = plan.g.random(log_integer(plan.g, 200, 10_000))
    # Among n values on K levels there are about n**2 / 2K ties, each worth about 5 of surprise.
    bits = int(np.clip(np.log2(sound.size**2 / 2 / (plan.surprise / 5)), 4, 20))
    faulty = (np.floor(sound * 2**bits) + 0.5) / 2**bits

    def oracle(values, reference):
        return oracles.ties(values, models.COARSEST_UNIFORM)

    fault = f"made from uniforms of {bits} bits"
    return Planted.from_uniforms(
        fault, model, sound, faulty, oracle, comparable=False, about_order=False
    )


def remainder(plan):
    """Wide integers are multiples of a small number too often, as when low bits are lost."""
    model = models.wide_integers(plan.g)
    sound = model.draw(plan.g, plan.size())
    place = plan.place(sound.size)
    divisor = pick(plan.g, [2, 3, 4, 5, 7, 8, 10, 16])
    count = int(model.law.support()[1]) + 1
    mass = len(range(0, count, divisor)) / count
    share = (plan.raised(mass, place.length) - mass) / (1 - mass)
    faulty = sound.copy()
    is_rounded = plan.g.random(place.length) < share
    faulty[place.span] -= np.where(is_rounded, sound[place.span] % divisor, 0)

    def is_multiple(values):
        return values % divisor == 0

    def oracle(values, reference):
        return oracles.rate(is_multiple(values[place.span]), mass, also(is_multiple, reference))

    fault = f"a share of {share:.3g} is rounded down to a multiple of {divisor}, {place}"
    return Planted(fault, model, sound, faulty, oracle, about_order=not place.is_everywhere)
