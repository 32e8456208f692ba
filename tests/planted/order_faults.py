"""Faults of order in a sequence: each value alone follows the law, but they are not independent.

Each function takes a `Plan`, and returns what it has `Planted`. The faults come in three families.
A value may lean towards an earlier one, or copy it. Three or four values may be tied together
although every pair of them is independent. Or a block may be too even to be random.
"""

import numpy as np
from scipy import signal, special

from planted import models, oracles
from planted.plan import Place, Planted, log_integer, pick


def _lag_and_place(plan, size, least=None):
    """Draw a lag, and the indices of the values that will depend on those so far before them."""
    lag = log_integer(plan.g, 1, pick(plan.g, [min(100, size // 2), size // 2]))
    place = plan.place(size - lag, least)
    later = np.arange(place.start, place.stop) + lag
    return lag, later, place if place.is_everywhere else Place(later[0], later[-1] + 1, size)


def correlate(scores, lag, later, correlation):
    """Correlate the scores at `later` with those `lag` before, and keep each one standard normal.

    A moving average of two scores does that up to a correlation of one half. Stronger ones take an
    autoregression. In a table the lag counts rows.
    """
    result = scores.copy()
    if abs(correlation) <= 0.5:
        angle = np.arcsin(2 * correlation) / 2
        result[later] = np.cos(angle) * scores[later] + np.sin(angle) * scores[later - lag]
        return result
    shocks = np.zeros((-(-later.size // lag) * lag + lag, *scores.shape[1:]))
    shocks[:lag] = scores[later[0] - lag : later[0]]
    shocks[lag : lag + later.size] = np.sqrt(1 - correlation**2) * scores[later]
    chains = signal.lfilter([1], [1, -correlation], shocks.reshape(len(shocks) // lag, -1), axis=0)
    result[later] = chains.reshape(shocks.shape)[lag : lag + later.size]
    return result


def magnitude_scores(uniforms):
    """Score each uniform's distance from one half, which is independent of its side."""
    return models.scores_of(np.abs(2 * uniforms - 1))


def with_magnitudes(uniforms, scores):
    """Keep each uniform on its side of one half, at the distance that has this score."""
    return 0.5 + np.sign(uniforms - 0.5) * special.ndtr(scores) / 2


def _dependence_oracle(model, earlier, later):
    def oracle(values, reference):
        scores = model.scores(values)
        by_scores = oracles.serial_correlation(scores[earlier], scores[later])
        if not model.has_few_values:
            return by_scores
        cut = model.cut_near(0.5)
        marks = model.above(values, cut)
        by_marks = oracles.serial_marks(marks[earlier], marks[later], 1 - cut)
        return oracles.best_of(by_scores, by_marks)

    return oracle


def correlation_at_a_lag(plan):
    """Each value leans towards an earlier one, or away from it."""
    model = models.any_scalar(plan.g)
    least = 8 * plan.surprise / model.efficiency()
    sound = plan.g.random(plan.size(least))
    lag, later, place = _lag_and_place(plan, sound.size, least)
    correlation = plan.sign() * plan.effect(later.size * model.efficiency() ** 2, most=0.9)
    faulty = special.ndtr(correlate(models.scores_of(sound), lag, later, correlation))
    fault = f"correlation {correlation:.3g} at lag {lag:,}, {place}"
    oracle = _dependence_oracle(model, later - lag, later)
    return Planted.from_uniforms(fault, model, sound, faulty, oracle)


def magnitudes_at_a_lag(plan):
    """Large values follow large ones, but on either side, so that there is no correlation."""
    model = models.many_valued(plan.g)
    sound = plan.g.random(plan.size())
    lag, later, place = _lag_and_place(plan, sound.size)
    correlation = plan.effect(later.size, most=0.9)
    faulty = with_magnitudes(sound, correlate(magnitude_scores(sound), lag, later, correlation))

    def oracle(values, reference):
        scores = magnitude_scores(model.uniforms(values))
        return oracles.serial_correlation(scores[later - lag], scores[later])

    fault = f"magnitudes have correlation {correlation:.3g} at lag {lag:,}, {place}"
    return Planted.from_uniforms(fault, model, sound, faulty, oracle)


def _entropy(model, values):
    """Estimate the surprise of one value being a copy of another."""
    return max(0.01, -float(np.log(model.masses(values[:2000])).mean()))


def _copy(plan, fault, model, sound, earlier, later, share=1.0):
    """Overwrite a share of the values at `later` with those at `earlier`."""
    is_copy = plan.g.random(later.size) < share
    faulty = sound.copy()
    faulty[later[is_copy]] = sound[earlier[is_copy]]

    def oracle(values, reference):
        masses = model.masses(values[earlier])
        if reference is not None:  # Without the law, no value is known to be rarer than this.
            masses = np.maximum(masses, 1 / values.size)
        return oracles.copies(values[later] == values[earlier], np.log(masses), share)

    return Planted(fault, model, sound, faulty, oracle)


def copies_at_a_lag(plan):
    """Now and then a value is a copy of an earlier one."""
    model = models.any_scalar(plan.g)
    sound = model.draw(plan.g, plan.size())
    lag, later, place = _lag_and_place(plan, sound.size)
    mass = float(np.exp(-_entropy(model, sound)))
    share = min(0.5, (plan.raised(mass, later.size) - mass) / (1 - mass))
    fault = f"a share of {share:.3g} is copied from {lag:,} before, {place}"
    return _copy(plan, fault, model, sound, later - lag, later, share)


def _paired_batches(plan, size, least):
    """Cut a place into batches, and give the indices of the first and the second of each two."""
    place = plan.place(size, least)
    batch = pick(plan.g, [place.length // 2, *[log_integer(plan.g, 1, place.length // 2)] * 3])
    pairs = place.start + np.arange(place.length // (2 * batch) * 2 * batch).reshape(-1, 2, batch)
    return batch, pairs[:, 0].ravel(), pairs[:, 1].ravel(), place


def repeated_batches(plan):
    """Each batch comes twice, as from two workers with one seed."""
    model = models.any_scalar(plan.g)
    sound = model.draw(plan.g, plan.size(least=0))
    batch, earlier, later, place = _paired_batches(plan, sound.size, least=0)
    fault = f"each batch of {batch:,} comes twice, {place}"
    return _copy(plan, fault, model, sound, earlier, later)


def copied_block(plan):
    """One block is a copy of an earlier one."""
    model = models.any_scalar(plan.g)
    sound = model.draw(plan.g, plan.size())
    length = int(np.clip(plan.surprise / _entropy(model, sound), 1, sound.size // 2))
    lag = log_integer(plan.g, length, sound.size - length)
    earlier = plan.g.integers(sound.size - length - lag + 1) + np.arange(length)
    fault = f"the {length:,} values from {earlier[0]:,} come again {lag:,} later"
    return _copy(plan, fault, model, sound, earlier, earlier + lag)


def antithetic(plan):
    """Each batch is followed by its mirror image, as in `np.r_[h, -h]`."""
    model = pick(plan.g, [models.many_valued] * 4 + [lambda g: models.coin(g, 0.5)])(plan.g)
    sound = plan.g.random(plan.size())
    batch, earlier, later, place = _paired_batches(plan, sound.size, least=4 * plan.surprise)
    faulty = sound.copy()
    faulty[later] = 1 - sound[earlier]
    fault = f"each batch of {batch:,} is followed by its mirror image, {place}"
    oracle = _dependence_oracle(model, earlier, later)
    return Planted.from_uniforms(fault, model, sound, faulty, oracle)


def sorted_stretch(plan):
    """One stretch has been sorted."""
    model = models.many_valued(plan.g)
    sound = plan.g.random(plan.size())
    place = plan.stretch(sound.size, 2 + plan.surprise / max(1, np.log(plan.surprise) - 2))
    faulty = sound.copy()
    faulty[place.span].sort()

    def oracle(values, reference):
        return oracles.in_order(values[place.span])

    return Planted.from_uniforms(f"sorted {place}", model, sound, faulty, oracle)


def product_of_signs(plan):
    """A value's side of the median is the product of the sides of two or three values before it."""
    model = pick(plan.g, [models.many_valued] * 4 + [lambda g: models.coin(g, 0.5)])(plan.g)
    sound = plan.g.random(plan.size(least=10 * plan.surprise))
    place = plan.place(sound.size, least=10 * plan.surprise + 100)
    members = pick(plan.g, [3, 3, 3, 4])
    step = pick(plan.g, [1, 1, log_integer(plan.g, 2, 8)])
    whole = place.length // (members * step) * members * step
    groups = place.start + np.arange(whole).reshape(-1, members, step)
    groups = groups.transpose(0, 2, 1).reshape(-1, members)
    share = plan.effect(len(groups), most=1)

    def has_positive_product(uniforms):
        return np.sign(uniforms[groups] - 0.5).prod(axis=1) > 0

    is_flipped = ~has_positive_product(sound) & (plan.g.random(len(groups)) < share)
    faulty = sound.copy()
    faulty[groups[is_flipped, -1]] = 1 - sound[groups[is_flipped, -1]]

    def oracle(values, reference):
        return oracles.rate(has_positive_product(model.uniforms(values)), 0.5)

    fault = f"{members} signs, {step} apart, are made to multiply to 1 in {share:.3g}, {place}"
    return Planted.from_uniforms(fault, model, sound, faulty, oracle)


def _like_randu(g, length):
    """Run a generator that multiplies by 2**16 + c modulo 2**31. RANDU has c = 3.

    The square of 2**16 vanishes, so u[t] - 2 c u[t - 1] + c**2 u[t - 2] is a whole number.
    """
    c = pick(g, [3, 3, -3, 5])
    powers = np.cumprod(np.full(length, 2**16 + c, np.uint64))
    words = powers * np.uint64(2 * g.integers(2**30) + 1) % np.uint64(2**31)
    return f"a generator with multiplier {2**16 + c}", words / 2**31, {1: -2 * c, 2: c**2}


def _lagged_fibonacci(g, length):
    """Run a generator that adds two of its earlier words."""
    near, far = pick(g, [(1, 2), (1, 2), (1, 3), (2, 5), (3, 7), (5, 17), (24, 55)])
    words = g.integers(2**48, size=far).tolist()
    while len(words) < length:
        words.append((words[-near] + words[-far]) % 2**48)
    name = f"a generator that adds the words {near} and {far} before"
    return name, np.array(words[:length]) / 2**48, {near: -1, far: -1}


def weak_generator(plan):
    """The uniforms obey a short linear rule, so that their triples lie on a few planes."""
    model = models.continuous(plan.g, dtypes=[np.float64, np.float32])
    sound = plan.g.random(plan.size())
    place = plan.place(sound.size, least=200)
    name, uniforms, rule = pick(plan.g, [_like_randu, _lagged_fibonacci])(plan.g, place.length)
    faulty = sound.copy()
    faulty[place.span] = uniforms

    def oracle(values, reference):
        seen = model.uniforms(values[place.span])
        last = np.arange(max(rule), seen.size)
        sums = seen[last] + sum(weight * seen[last - lag] for lag, weight in rule.items())
        return oracles.too_many(np.sum(np.abs(sums - sums.round()) < 0.05), last.size, 0.1)

    return Planted.from_uniforms(f"{name}, {place}", model, sound, faulty, oracle, comparable=False)


def stratified(g, uniforms):
    """Give each row one uniform in each of as many equal strata, in random order."""
    return (uniforms.argsort(axis=1) + g.random(uniforms.shape)) / uniforms.shape[1]


def too_even(model, blocks):
    """Test whether the blocks' totals vary too little, in their scores or in their marks."""
    width = blocks.shape[1]
    by_scores = oracles.variance(model.scores(blocks).sum(axis=1) / np.sqrt(width))
    cut = model.cut_near(0.5)
    by_marks = oracles.equal_counts(model.above(blocks, cut).sum(axis=1), width, 1 - cut)
    return oracles.best_of(by_scores, by_marks)


def latin_blocks(plan):
    """Each block is a Latin hypercube sample, which covers the law too evenly."""
    model = models.any_scalar(plan.g)
    sound = plan.g.random(plan.size(least=30 * plan.surprise))
    place = plan.place(sound.size, least=30 * plan.surprise)
    width = int(np.clip(2 * place.length / plan.surprise, 4, min(2000, place.length // 4)))
    span = slice(place.start, place.start + place.length // width * width)
    faulty = sound.copy()
    faulty[span] = stratified(plan.g, sound[span].reshape(-1, width)).ravel()

    def oracle(values, reference):
        return too_even(model, values[span].reshape(-1, width))

    fault = f"blocks of {width:,} are stratified, {place}"
    return Planted.from_uniforms(fault, model, sound, faulty, oracle)
