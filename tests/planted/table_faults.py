"""Faults in a table, whose rows are the draws: in one line, in two columns, or in the totals.

Each function takes a `Plan`, and returns what it has `Planted`. A *line* is a row or a column. One
faulty column among hundreds hardly changes the table as a whole, so a test that pools all the
elements misses what the oracle, which knows the column, sees at once.

`wb.compare` takes a row as one draw of an unknown law. One odd row could be a rare draw of that
law, so faults in single rows are never passed to it.
"""

import numpy as np
from scipy import special, stats

from planted import models, oracles
from planted.order_faults import correlate, magnitude_scores, stratified, too_even, with_magnitudes
from planted.plan import Planted, also, log_integer, pick
from planted.value_faults import with_chance


def _table(plan, *, may_have_few_values=False, **limits):
    """Draw a law, and the uniforms of a sound table."""
    rows, width = plan.table_shape(**limits)
    model = models.for_table(plan.g, width, may_have_few_values=may_have_few_values)
    return model, plan.g.random((rows, width))


def _two_columns(plan, width):
    return sorted(plan.g.choice(width, 2, replace=False).tolist())


def _mixed(first, second, correlation):
    return correlation * first + np.sqrt(1 - correlation**2) * second


def correlated_columns(plan):
    """Two columns are correlated, or even made from the same uniforms."""
    model, sound = _table(plan, may_have_few_values=True)
    rows, width = sound.shape
    first, second = _two_columns(plan, width)
    place = plan.place(rows, least=4 * plan.surprise)
    correlation = plan.effect(place.length * model.efficiency(width) ** 2, most=1)
    correlation *= pick(plan.g, [1, 1, -1])
    scores = models.scores_of(sound[place.span])
    faulty = sound.copy()
    mixture = _mixed(scores[:, first], scores[:, second], correlation)
    faulty[place.span, second] = special.ndtr(mixture)

    def pair(values):
        return model.scores(values)[:, [first, second]].T

    def oracle(values, reference):
        by_scores = oracles.correlation(*pair(values[place.span]), also(pair, reference))
        if reference is not None or not model.has_few_values:
            return by_scores
        cuts = model.cut_near(0.5, width)
        marks = model.above(values[place.span], cuts)
        by_marks = oracles.serial_marks(marks[:, first], marks[:, second], 1 - cuts[second])
        return oracles.best_of(by_scores, by_marks)

    fault = f"columns {first} and {second} have correlation {correlation:.3g}, {place}"
    return Planted.from_uniforms(fault, model, sound, faulty, oracle)


def magnitudes_of_columns(plan):
    """Two columns are large together, but on either side, so that there is no correlation."""
    model, sound = _table(plan)
    first, second = _two_columns(plan, sound.shape[1])
    place = plan.place(len(sound), least=4 * plan.surprise)
    correlation = plan.effect(place.length, most=1)
    scores = magnitude_scores(sound[place.span])
    faulty = sound.copy()
    mixture = _mixed(scores[:, first], scores[:, second], correlation)
    faulty[place.span, second] = with_magnitudes(sound[place.span, second], mixture)

    def pair(values):
        return magnitude_scores(model.uniforms(values)[:, [first, second]]).T

    def oracle(values, reference):
        return oracles.correlation(*pair(values[place.span]), also(pair, reference))

    fault = f"magnitudes in columns {first} and {second} correlate by {correlation:.3g}, {place}"
    return Planted.from_uniforms(fault, model, sound, faulty, oracle)


def rows_at_a_lag(plan):
    """Each row leans towards an earlier one, in one column or in all."""
    model, sound = _table(plan)
    rows, width = sound.shape
    lag = log_integer(plan.g, 1, rows // 3)
    later = np.arange(lag, rows)
    column = int(plan.g.integers(width))
    columns, name = pick(plan.g, [([column], f"column {column}"), (slice(None), "every column")])
    scores = models.scores_of(sound[:, columns])
    correlation = plan.sign() * plan.effect(scores[later].size, most=0.9)
    faulty = sound.copy()
    faulty[:, columns] = special.ndtr(correlate(scores, lag, later, correlation))

    def oracle(values, reference):
        seen = model.scores(values)[:, columns]
        return oracles.serial_correlation(seen[later - lag], seen[later])

    fault = f"rows {lag:,} apart have correlation {correlation:.3g} in {name}"
    return Planted.from_uniforms(fault, model, sound, faulty, oracle)


def _alter_line(plan, scores):
    """Shift, scale or reshape a line's scores. Return the words, the new scores and the test."""
    change = pick(plan.g, ["shift", "shift", "scale", "scale", "shape"])
    effect = plan.sign() * plan.effect(scores.size, most=3)
    if change == "shift":
        return f"shifted by {effect:.3g}", scores + effect, oracles.mean
    if change == "scale":
        factor = np.exp(min(effect / np.sqrt(2), 0.8))
        return f"scaled by {factor:.3g}", scores * factor, oracles.variance

    # A uniform law with the mean and variance of a normal has no values beyond the root of 3.
    def in_tails(line):
        return np.abs(line) > np.sqrt(3)

    def test(line, others):
        return oracles.rate(in_tails(line), 2 * special.ndtr(-np.sqrt(3)), also(in_tails, others))

    return "uniform instead of normal", np.sqrt(3) * (2 * special.ndtr(scores) - 1), test


def column_off(plan):
    """One column has the wrong centre, spread or shape."""
    model, sound = _table(plan)
    column = int(plan.g.integers(sound.shape[1]))
    place = plan.place(len(sound), least=2 * plan.surprise)
    change, scores, test = _alter_line(plan, models.scores_of(sound[place.span, column]))
    faulty = sound.copy()
    faulty[place.span, column] = special.ndtr(scores)

    def line(values):
        return model.scores(values)[:, column]

    def oracle(values, reference):
        return test(line(values[place.span]), also(line, reference))

    fault = f"the scores of column {column} are {change}, {place}"
    return Planted.from_uniforms(fault, model, sound, faulty, oracle)


def row_off(plan):
    """One row has the wrong centre, spread or shape."""
    width, rows = plan.table_shape(least_rows=plan.surprise)
    width = min(width, 4000)
    model = models.for_table(plan.g, width, may_have_few_values=False)
    sound = plan.g.random((rows, width))
    row = int(plan.g.integers(rows))
    change, scores, test = _alter_line(plan, models.scores_of(sound[row]))
    faulty = sound.copy()
    faulty[row] = special.ndtr(scores)

    def oracle(values, reference):
        return test(model.scores(values[[row]])[0], None)

    fault = f"the scores of row {row} are {change}"
    return Planted.from_uniforms(fault, model, sound, faulty, oracle, comparable=False)


def rate_of_a_line(plan):
    """One row or column of a mask has too many ones."""
    model = models.coin(plan.g)
    sound = plan.g.random(plan.table_shape())
    column = int(plan.g.integers(sound.shape[1]))
    cut = model.cut_near(0.5)
    chance = plan.raised(1 - cut, len(sound))
    faulty = sound.copy()
    faulty[:, column] = with_chance(plan.g, sound[:, column], cut, 1.0, chance)
    is_row = plan.g.random() < 0.4

    def marks(values):
        return (values[column] if is_row else values[:, column]) == 1

    def oracle(values, reference):
        return oracles.rate(marks(values), 1 - cut, also(marks, reference))

    if is_row:
        sound, faulty = sound.T.copy(), faulty.T.copy()
    fault = f"{'row' if is_row else 'column'} {column} has a rate of {chance:.3g}"
    return Planted.from_uniforms(fault, model, sound, faulty, oracle, comparable=not is_row)


def sorted_line(plan):
    """One row or column has been sorted."""
    model = models.many_valued(plan.g)
    sound = plan.g.random(plan.table_shape(least_rows=plan.surprise / 3))
    axis = pick(plan.g, ["row", "column", "column"])
    index = int(plan.g.integers(sound.shape[axis == "column"]))
    line = np.s_[index] if axis == "row" else np.s_[:, index]
    faulty = sound.copy()
    faulty[line].sort()

    def oracle(values, reference):
        return oracles.in_order(values[line])

    fault = f"{axis} {index} is sorted"
    return Planted.from_uniforms(fault, model, sound, faulty, oracle, comparable=axis == "column")


def _spread_factor(plan, count):
    """Choose how much too little `count` totals vary. If they are few, they do not vary at all."""
    effect = plan.effect(count) / np.sqrt(2)
    return 0.0 if effect > 1.5 else float(np.exp(-effect))


def totals_of_lines(plan):
    """The totals of the rows or columns vary too little, as after centring, or too much."""
    model, sound = _table(plan, least_rows=plan.surprise)
    axis = pick(plan.g, [1, 1, 1, 0])
    place = plan.place(len(sound), least=plan.surprise if axis else len(sound))
    scores = models.scores_of(sound[place.span])
    length = scores.shape[axis]
    factor = _spread_factor(plan, scores.size // length)
    if factor > 0.3 and plan.g.random() < 0.3:
        factor = 1 / factor
    scores += (factor - 1) * scores.mean(axis=axis, keepdims=True)
    faulty = sound.copy()
    faulty[place.span] = special.ndtr(scores / np.sqrt(1 + (factor**2 - 1) / length))

    def totals(values):
        return model.scores(values).sum(axis=axis) / np.sqrt(length)

    def oracle(values, reference):
        return oracles.variance(totals(values[place.span]), also(totals, reference))

    fault = f"the {'rows' if axis else 'columns'}' totals are scaled by {factor:.3g}, {place}"
    return Planted.from_uniforms(fault, model, sound, faulty, oracle, comparable=axis == 1)


def lengths_of_rows(plan):
    """The rows' scores have nearly the same length, as after normalising."""
    model, sound = _table(plan, least_rows=plan.surprise)
    place = plan.place(len(sound), least=plan.surprise)
    factor = _spread_factor(plan, place.length)
    law = stats.chi2(sound.shape[1])

    def score_lengths(scores):
        return models.scores_of(law.cdf(np.sum(scores**2, axis=1)))

    scores = models.scores_of(sound[place.span])
    wanted = law.ppf(special.ndtr(factor * score_lengths(scores)))
    faulty = sound.copy()
    faulty[place.span] = special.ndtr(scores * np.sqrt(wanted / np.sum(scores**2, axis=1))[:, None])

    def lengths(values):
        return score_lengths(model.scores(values))

    def oracle(values, reference):
        return oracles.variance(lengths(values[place.span]), also(lengths, reference))

    fault = f"the spread of the rows' lengths is scaled by {factor:.3g}, {place}"
    return Planted.from_uniforms(fault, model, sound, faulty, oracle)


def exact_counts(plan):
    """Each row is stratified. In a mask, it has just the expected number of ones."""
    rows, width = plan.table_shape(least_rows=plan.surprise)
    exact_chance = log_integer(plan.g, 1, width // 2) / width
    is_mask = plan.g.random() < 0.7
    model = models.coin(plan.g, exact_chance) if is_mask else models.any_scalar(plan.g)
    sound = plan.g.random((rows, width))
    place = plan.place(rows, least=plan.surprise)
    faulty = sound.copy()
    faulty[place.span] = stratified(plan.g, sound[place.span])
    cut = model.cut_near(0.5)

    def is_as_expected(values):
        return np.abs(model.above(values, cut).sum(axis=1) - width * (1 - cut)) < 1 - 1e-6

    def oracle(values, reference):
        if reference is None:
            return too_even(model, values[place.span])
        return oracles.rate(is_as_expected(values[place.span]), None, is_as_expected(reference))

    return Planted.from_uniforms(f"each row is stratified, {place}", model, sound, faulty, oracle)


def repeat_rows(plan, model, sound, log_masses):
    """Copy a few rows over later ones. `log_masses(rows)` gives the log chance of each row."""
    worth = max(0.1, -float(log_masses(sound[:50]).mean()))
    count = int(np.clip(plan.surprise / worth, 1, len(sound) // 4))
    chosen = plan.g.choice(len(sound), (count, 2), replace=False)
    earlier, later = np.sort(chosen, axis=1).T
    faulty = sound.copy()
    faulty[later] = sound[earlier]

    def oracle(values, reference):
        matches = (values[earlier] == values[later]).all(axis=1)
        by_law = oracles.copies(matches, log_masses(values[earlier]))
        if reference is None:
            return by_law
        # Without the law, all that is odd is that each of these rows fell in the same sample.
        return max(by_law, 2 * count * np.log(len(values) / (len(values) + len(reference))))

    fault = f"row {later[0]:,} repeats row {earlier[0]:,}, with {count - 1:,} more such pairs"
    return Planted(fault, model, sound, faulty, oracle, comparable=count >= 20)


def repeated_rows(plan):
    """A few rows of a table are copies of others."""
    model, uniforms = _table(plan, may_have_few_values=True, least_rows=30, widest=300)

    def log_masses(rows):
        return np.log(model.masses(rows)).sum(axis=1)

    return repeat_rows(plan, model, model.values(uniforms), log_masses)
