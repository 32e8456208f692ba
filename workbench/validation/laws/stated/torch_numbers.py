"""A torch distribution of single numbers, as the law that its own `log_prob` states.

`cdf`, `icdf` and the formulas of known families are never used, since a disagreement between those
and `log_prob` is a fault to find.

`log_prob` is integrated over the declared `support`, and must give 1. If it does not, a few draws
from the distribution show where narrow peaks lie, and it is integrated again. Any finite total is
then final. A range on which the total happens to be 1 would only hide a fault: a Laplace density
that lacks its factor of 1/2 totals 1 on the positive numbers.

Only if there is no such total does `log_prob` itself show that the support cannot be meant. The
formula of an exponential grows without limit below 0, and that of an angle is periodic. Then the
usual ranges that hold the draws are tried, and the law's name says which was taken. If none gives
1, `log_prob` states no law, and is refused.

A class that declares no support may have a finite total on the whole line, and a total of 1 on a
part of it. It is either sound or lacks a factor, and we cannot tell which. So it is refused too.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from workbench.validation.laws.stated.batches import StatedElements
from workbench.validation.laws.stated.laws import SingleLaw
from workbench.validation.laws.stated.panels import Indices
from workbench.validation.laws.stated.quadrature import CannotIntegrate, Integrand, Places
from workbench.validation.laws.stated.table import MOST_ERROR, Table, integrate
from workbench.validation.laws.stated.torch_copy import Float64Copy, as_array, declared_support
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

#: Each element has a table of its own, so a batch may have only so many.
MOST_ELEMENTS = 2**14
#: `log_prob` is given about so many values at a time.
_VALUES_PER_CALL = 2**18
#: About so many draws, of all elements together, show where the mass lies.
_PILOT_VALUES = 2**12
_USUAL_RANGES = ((0.0, 1.0), (-1.0, 1.0), (-math.pi, math.pi), (0.0, 2 * math.pi))
_HALF_LINES = ((1.0, math.inf), (0.0, math.inf), (-math.inf, 0.0))


class _LogProb:
    """A copy's `log_prob` as a `LogFunction`. torch takes a point for every element at once."""

    def __init__(self, copy: Float64Copy) -> None:
        self.copy = copy
        self._shape = tuple(copy.distribution.batch_shape)

    def __call__(self, owner: Indices, x: Floats) -> Floats:
        elements = math.prod(self._shape)
        if not x.size:
            return np.empty(x.shape)
        if elements == 1:
            return self._of_rows(x.reshape(-1, 1)).reshape(x.shape)
        # Each element's points fill its column. A short column is padded with its own first point.
        order = np.argsort(owner, kind="stable")
        counts = np.bincount(owner, minlength=elements)
        firsts = np.cumsum(counts) - counts
        row = np.empty_like(order)
        row[order] = np.arange(owner.size) - firsts.repeat(counts)
        padding = x[order[np.minimum(firsts, owner.size - 1)], 0]
        logs = np.empty(x.shape)
        step = max(16 * _VALUES_PER_CALL // (elements * x.shape[1]), 1)
        for start in range(0, counts.max(), step):
            part = np.flatnonzero((row >= start) & (row < start + step))
            points = np.tile(padding, (min(step, counts.max() - start), x.shape[1], 1))
            points[row[part] - start, :, owner[part]] = x[part]
            found = self._of_rows(points.reshape(-1, elements)).reshape(points.shape)
            logs[part] = found[row[part] - start, :, owner[part]]
        return logs

    def _of_rows(self, rows: Floats) -> Floats:
        parts = np.array_split(rows, min(rows.size // _VALUES_PER_CALL + 1, len(rows)))
        logs = [self.copy.log_prob(part.reshape(-1, *self._shape)) for part in parts]
        return np.concatenate(logs).reshape(rows.shape)


def _bounds(distribution: Any) -> tuple[Floats, Floats]:
    """Return the declared bounds of each element, which are infinite where none is declared."""
    import torch

    shape = tuple(distribution.batch_shape)
    if isinstance(distribution, torch.distributions.MixtureSameFamily):
        low, high = _bounds(distribution.component_distribution)
        return low.min(axis=-1), high.max(axis=-1)
    support = declared_support(distribution)
    if support is torch.distributions.constraints.boolean:
        return np.zeros(shape), np.ones(shape)
    low = as_array(getattr(support, "lower_bound", -np.inf))
    high = as_array(getattr(support, "upper_bound", np.inf))
    return np.broadcast_to(low, shape), np.broadcast_to(high, shape)


def _seems_discrete(distribution: Any) -> bool:
    """Go by the innermost distribution, since a transformed one always claims to be continuous."""
    import torch

    if isinstance(distribution, torch.distributions.TransformedDistribution):
        return _seems_discrete(distribution.base_dist)
    if isinstance(distribution, torch.distributions.MixtureSameFamily):
        return _seems_discrete(distribution.component_distribution)
    return bool(getattr(declared_support(distribution), "is_discrete", False))


def _places(columns: Floats) -> Places:
    """Make hints of the finite numbers in a matrix that has a row for each element."""
    is_usable = abs(columns) < 1e100
    return Places(np.nonzero(is_usable)[0], columns[is_usable])


def _array(distribution: Any, attribute: str) -> Floats:
    return as_array(getattr(distribution, attribute))


def _parameters_as_hints(copy: Float64Copy) -> Places:
    """Take every parameter and mean as a place to look for mass.

    Many of them, such as a scale, say nothing about where the mass is. Those only cost a look.
    """
    shape = tuple(copy.distribution.batch_shape)
    elements = math.prod(shape)
    means = [copy.optional(partial(_array, part, "mean")) for part in copy.parts]
    arrays = [each for each in (*means, *map(as_array, copy.tensors)) if each is not None]
    fitting = [each.reshape(elements, -1) for each in arrays if each.shape[: len(shape)] == shape]
    columns = np.hstack([np.empty((elements, 0)), *fitting])
    return _places(columns[:, : max(_PILOT_VALUES // elements, 8)])


def _between(integrand: Integrand, low: Any, high: Any, *, whole: bool) -> Integrand:
    low, high = (np.broadcast_to(end, integrand.low.shape) for end in (low, high))
    if whole:
        low, high = np.ceil(low), np.floor(high)
    return replace(integrand, low=low, high=high, whole=whole)


def _as_declared(copy: Float64Copy) -> Integrand:
    """Return `log_prob` on its declared support, or on all numbers if that cannot be read."""
    bounds = copy.optional(lambda: np.reshape(_bounds(copy.distribution), (2, -1)))
    if bounds is None or not (bounds[0] <= bounds[1]).all():
        bounds = np.outer([-np.inf, np.inf], np.ones(math.prod(copy.distribution.batch_shape)))
    low, high = bounds
    whole = _seems_discrete(copy.distribution)
    hints = _parameters_as_hints(copy)
    declared = Integrand(_LogProb(copy), low, high, whole, normalised=True, hints=hints)
    return _between(declared, low, high, whole=whole)


def _guesses(original: Any, declared: Integrand, draws: Floats | None) -> Iterator[Integrand]:
    """Yield the other ways in which `log_prob` may be meant. `draws` has a column for each law."""
    low, high, whole = declared.low, declared.high, declared.whole
    lowest, highest = np.inf, -np.inf
    if draws is not None:
        lowest, highest = np.fmin.reduce(draws), np.fmax.reduce(draws)
        # Every large float is whole, so only small draws can show a discrete law.
        whole = np.array_equal(draws, np.floor(draws)) and (whole or bool(abs(draws).min() < 2**40))
        if whole != declared.whole:
            yield _between(declared, low, high, whole=whole)
    # Without draws outside the support, a larger range would only hide a forgotten factor of 2.
    may_extend = draws is None or (lowest < low).any() or (highest > high).any()
    for start, stop in (*_HALF_LINES, *_USUAL_RANGES, (-math.inf, math.inf)):
        is_narrower = (start >= low).all() and (stop <= high).all()
        is_same = np.all(start == low) and np.all(stop == high)
        holds_draws = np.all(lowest >= start) and np.all(highest <= stop)
        if holds_draws and (is_narrower or may_extend) and not is_same:
            yield _between(declared, start, stop, whole=whole)
    if draws is None:
        yield _between(declared, np.maximum(low, 0), high, whole=not whole)
    trusting_nothing = Float64Copy(original, trusts_supports=False)
    if len(trusting_nothing.parts) > 1:
        yield _between(replace(declared, log_f=_LogProb(trusting_nothing)), low, high, whole=whole)


def _fault(table: Table, copy: Float64Copy, name: str) -> ValueError | None:
    """Make the error that says why a table is not that of a law, or return None if it is."""
    allowed = copy.tolerance + 3 * table.total_error
    with np.errstate(all="ignore"):
        total = np.exp(table.log_total)
    is_off = ~(abs(total - 1) <= np.minimum(allowed, 0.05))
    is_rough = table.error > MOST_ERROR
    if not (is_off | is_rough).any():
        return None
    index = int((is_off | is_rough).argmax())
    integrand = table.integrand
    where = f"from {number(integrand.low[index])} to {number(integrand.high[index])}"
    if shape := tuple(copy.distribution.batch_shape):
        where += f" for element [{', '.join(map(str, np.unravel_index(index, shape)))}]"
    if is_rough[index] and 0 < total[index] < np.inf:
        return ValueError(f"{name} cannot be integrated to within {MOST_ERROR:.0%} {where}")
    verb = "sum" if integrand.whole else "integrate"
    if total[index] == 0:
        raised = f" It raised {copy.first_error}." if copy.first_error else ""
        return ValueError(
            f"{name} is NaN or -inf wherever it was tried {where}.{raised} Check the parameters"
        )
    return copy.error_for(total[index])(
        f"{name} states no law: its probabilities must {verb} to 1, but {where} they {verb} to "
        f"{total[index]:.6g}. If that range is wrong, mend `support`. To judge its shape alone, "
        f"pass it to wb.laws.{'Mass' if integrand.whole else 'Density'}"
    )


class _Attempt(NamedTuple):
    """An integral, if one could be taken, and the reason why it states no law, if there is one."""

    table: Table | None
    fault: ValueError | None

    @classmethod
    def of(cls, integrand: Integrand, copy: Float64Copy, name: str) -> Self:
        try:
            table = integrate(integrand)
        except CannotIntegrate as refusal:
            return cls(None, ValueError(f"{name} {refusal}"))
        return cls(table, _fault(table, copy, name))

    @property
    def has_totals(self) -> bool:
        """Whether every element has a positive, finite and accurate total, be it 1 or not."""
        table = self.table
        if table is None:
            return False
        return bool((np.isfinite(table.log_total) & (table.error <= MOST_ERROR)).all())


def _law_of(table: Table, name: str, shape: tuple[int, ...]) -> SingleLaw | StatedElements:
    return StatedElements(table, name, shape) if shape else SingleLaw(table, name)


def _range_of(guess: Integrand) -> str:
    numbers = "whole numbers" if guess.whole else "numbers"
    return f"the {numbers} from {number(guess.low.min())} to {number(guess.high.max())}"


def name_of(copy: Float64Copy) -> str:
    """Name a distribution by its class, with the parameters of a single one."""
    distribution = copy.distribution
    names = copy.optional(lambda: list(distribution.arg_constraints)) or []
    # `probs` and `logits` say the same, so only the one that was given is shown.
    derived = {"probs", "logits"} - set(vars(distribution))
    given = {name: copy.optional(partial(_array, distribution, name)) for name in names}
    parameters = listing(
        f"{name}={number(float(value))}"
        for name, value in given.items()
        if value is not None and not value.shape and name not in derived
    )
    return f"{copy.name}({parameters}).log_prob" if parameters else f"{copy.name}.log_prob"


def read_numbers(original: Any) -> SingleLaw | StatedElements:
    """Integrate the `log_prob` of a distribution whose draws are single numbers."""
    shape = tuple(original.batch_shape)
    copy = Float64Copy(original)
    name = name_of(copy)
    if not 0 < math.prod(shape) <= MOST_ELEMENTS:
        raise ValueError(
            f"a batch of torch distributions may have from 1 to {MOST_ELEMENTS:,} elements, but "
            f"{copy.name} has shape {shape}; check a part of it"
        )
    declared = _as_declared(copy)
    attempt = _Attempt.of(declared, copy, name)
    draws = None
    if attempt.fault is not None:
        elements = math.prod(shape)
        draws = Float64Copy(original).pilot_draws(max(_PILOT_VALUES // elements, 16))
        if draws is not None:
            draws = draws.reshape(-1, elements)
            declared = replace(declared, hints=declared.hints.plus(_places(draws.T)))
            attempt = _Attempt.of(declared, copy, name)
    if attempt.fault is None:
        assert attempt.table is not None
        return _law_of(attempt.table, name, shape)

    if attempt.has_totals and declared_support(copy.distribution) is not None:
        raise attempt.fault
    for guess in _guesses(original, declared, draws):
        table, fault = _Attempt.of(guess, copy, name)
        if table is None or fault is not None:
            continue
        if attempt.has_totals:
            raise ValueError(
                f"{name} totals 1 on {_range_of(guess)}, but not on all numbers. Give {copy.name} "
                "a `support`, to say which is meant"
            )
        name += f" (taken on {_range_of(guess)}, since `support` gives it no total)"
        return _law_of(table, name, shape)
    raise attempt.fault
