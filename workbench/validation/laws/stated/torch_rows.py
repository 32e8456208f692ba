"""Reading any torch distribution, above all those whose draws are vectors or matrices.

A density of several numbers cannot be integrated at will, so such a distribution is restated as one
of our laws of rows, from its parameters. A subclass may have another `log_prob`, and torch's own
may be wrong. So the two densities are compared first, at typical draws and at draws from a wider
law. If they differ by a constant, `log_prob` is not normalised. If they differ otherwise, the
distribution is refused.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from workbench.validation.laws.stated.mapped import MappedLaw
from workbench.validation.laws.stated.mapped_families import (
    LEAST_SHARE,
    CorrelationFactors,
    LogisticNormal,
    RelaxedClasses,
)
from workbench.validation.laws.stated.stacks import StackedRows
from workbench.validation.laws.stated.torch_copy import Float64Copy, as_array
from workbench.validation.laws.stated.torch_numbers import read_numbers
from workbench.validation.laws.structured import read_structure
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.laws.tables import MAX_CLASSES
from workbench.validation.values.grids import NOISE_SEED
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import listing, number

#: Each row of a batch has a law of its own, so a batch may have only so many.
MOST_ROWS = 2**10
#: The densities are compared at about so many points of the whole batch, and at least a few draws.
_COMPARED_POINTS = 512
_LEAST_DRAWS = 4
#: Our own float64 arithmetic may be off by this share of a log density, and this of a parameter.
_ERROR_OF_A_LOG = 1e-8
_ERROR_OF_A_PARAMETER = 1e-13
_OWN_FAMILY = "its family with its parameters"
_LOG_EPSILON = math.log(2.0**-52)


class _Restated(NamedTuple):
    """One row's law as SciPy has it, with points at which to compare the densities."""

    frozen: Any
    points: Floats
    log_densities: Floats


def _normal(mean: Floats, root: Floats, count: int, rng: np.random.Generator) -> _Restated:
    z = rng.normal(size=(count, mean.size)) * np.geomspace(0.1, 8, count)[:, None]
    logs = stats.norm.logpdf(z).sum(axis=1) - np.log(abs(np.diag(root))).sum()
    frozen = stats.multivariate_normal(mean, stats.Covariance.from_cholesky(root))
    return _Restated(frozen, mean + z @ root.T, logs)


def _dirichlet(alpha: Floats, count: int, rng: np.random.Generator) -> _Restated:
    points = np.vstack([rng.dirichlet(each, count // 2) for each in (alpha, np.ones(alpha.size))])
    points = np.maximum(points, 1e-30)
    constant = special.gammaln(alpha.sum()) - special.gammaln(alpha).sum()
    return _Restated(stats.dirichlet(alpha), points, np.log(points) @ (alpha - 1) + constant)


def _multinomial(trials: Floats, probs: Floats, count: int, rng: np.random.Generator) -> _Restated:
    # torch clamps each probability to at least float64's epsilon, so rare classes are not compared.
    tried = np.where(probs > 1e-12, probs, 0)
    draws = (
        rng.multinomial(int(trials), each / each.sum(), count // 2) for each in (tried, tried > 0)
    )
    points = np.vstack(list(draws)).astype(np.float64)
    frozen = stats.multinomial(int(trials), probs / probs.sum())
    logs = special.xlogy(points, probs) - special.gammaln(points + 1)
    return _Restated(frozen, points, logs.sum(axis=1) + special.gammaln(trials + 1))


def _wishart(df: Floats, root: Floats, count: int, rng: np.random.Generator) -> _Restated:
    frozen = stats.wishart(float(df), root @ root.T)
    # With more degrees of freedom, no point is nearly singular.
    points = stats.wishart(df + 3, root @ root.T).rvs(count, rng).reshape(count, *root.shape)
    points *= np.geomspace(0.1, 8, count)[:, None, None]
    return _Restated(frozen, points, frozen.logpdf(np.moveaxis(points, 0, -1)))


def _family(distribution: Any) -> tuple[Callable[..., _Restated], list[Any]] | None:
    """Return how to restate each row of a batch, and the parameters that it takes."""
    import torch.distributions as kinds

    if isinstance(distribution, kinds.MultivariateNormal | kinds.LowRankMultivariateNormal):
        return _normal, [distribution.loc, distribution.scale_tril]
    if isinstance(distribution, kinds.Dirichlet):
        return _dirichlet, [distribution.concentration]
    if isinstance(distribution, kinds.Multinomial | kinds.OneHotCategorical):
        trials = np.full(distribution.batch_shape, getattr(distribution, "total_count", 1))
        return _multinomial, [trials, distribution.probs]
    if isinstance(distribution, kinds.Wishart):
        return _wishart, [distribution.df, distribution.scale_tril]
    return None


def _mapped_law(distribution: Any, name: str) -> MappedLaw | None:
    import torch.distributions as kinds

    if isinstance(distribution, kinds.LogisticNormal):
        return LogisticNormal(as_array(distribution.loc), as_array(distribution.scale), name)
    if isinstance(distribution, kinds.RelaxedOneHotCategorical):
        logits = as_array(distribution.logits).copy()
        return RelaxedClasses(logits, as_array(distribution.temperature), name)
    if isinstance(distribution, kinds.LKJCholesky):
        concentration = as_array(distribution.concentration)
        return CorrelationFactors(distribution.dim, concentration, name)
    return None


def _require_density(
    copy: Float64Copy, points: Floats, due: Floats, meant: str, excused: Floats | float = 0
) -> None:
    """Raise unless `log_prob` gives the log densities that are `due`, apart from `excused` errors.

    `due` has a row for each point, and is not finite where nothing is to be compared.
    """
    found = copy.log_prob(points)
    # With many trials or a large concentration, a log density is a small difference of huge terms.
    sizes = [np.nan_to_num(abs(as_array(each)), posinf=0).max(initial=0) for each in copy.tensors]
    largest = max([*sizes, float(getattr(copy.distribution, "total_count", 0))])
    allowed = copy.tolerance + excused + _ERROR_OF_A_LOG * abs(due)
    allowed += _ERROR_OF_A_PARAMETER * largest * math.prod(copy.distribution.event_shape)
    is_compared = np.isfinite(due)
    is_off = ~(abs(found - due) <= allowed) & is_compared
    if is_compared.any() and not is_off.any():
        return

    surest = np.where(is_compared, allowed, np.inf).argmin(axis=0, keepdims=True)
    offsets = np.take_along_axis(found - due, surest, axis=0)
    is_constant = (abs(found - due - offsets) <= 2 * allowed) | ~is_compared
    offset = float(offsets.flat[abs(np.nan_to_num(offsets)).argmax()])
    if is_compared.any() and is_constant.all():
        raise copy.error_for(math.exp(np.clip(offset, -700, 700)))(
            f"{copy.name}.log_prob states no law: it is the log density of {meant}, "
            f"{'plus' if offset > 0 else 'minus'} {abs(offset):.4g}, so its total is not 1"
        )
    place = np.unravel_index(is_off.argmax(), is_off.shape)
    point = listing(map(number, points[place].ravel().tolist()))
    raise ValueError(
        f"{copy.name}.log_prob is not the density of {meant}: at [{point}] it gives "
        f"{found[place]:.7g}, where {due[place]:.7g} is due. A law of several numbers can be "
        f"judged only if it is one that we know. {copy.first_error}".strip()
    )


def _read_mapped(copy: Float64Copy, count: int, rng: np.random.Generator) -> RowLaw | None:
    """Return the law if it is a mapped one, once `log_prob` has been found to state it."""
    import torch.distributions as kinds

    distribution = copy.distribution
    is_relaxed = isinstance(distribution, kinds.RelaxedOneHotCategorical)
    if is_relaxed:  # The original clamps its probabilities so, both to draw and in `log_prob`.
        distribution.probs.clamp_(min=copy.epsilon)
    law = compared = _mapped_law(distribution, copy.name)
    if is_relaxed:
        # With a logit of -inf, `log_prob` is NaN everywhere. So it is compared with finite logits.
        distribution.logits.masked_fill_(distribution.logits.isneginf(), 0)
        compared = _mapped_law(distribution, copy.name)
    if compared is None:
        return None
    points = compared.draw(count, rng)
    due = compared.log_density(points)
    excused: Floats | float = 0
    if isinstance(law, LogisticNormal):  # torch subtracts shares from 1, losing digits.
        due[points.min(axis=-1) < 1e-9] = np.nan
        excused = 1e-12 / points[..., -1]
    elif is_relaxed:
        due[points.min(axis=-1) < LEAST_SHARE] = np.nan
    if not np.isfinite(due).any():
        raise ValueError(
            f"the draws of this {copy.name} lie too near the edge of its support for float64, so "
            "its log_prob cannot be evaluated at them"
        )
    _require_density(copy, points, due, _OWN_FAMILY, excused)
    return law


def _factor_again(distribution: Any) -> None:
    """Make a copy of a low-rank normal redo in float64 the factoring that its constructor did."""
    import torch.distributions as kinds

    for cached in ("scale_tril", "covariance_matrix", "precision_matrix"):
        vars(distribution).pop(cached, None)
    parameters = distribution.loc, distribution.cov_factor, distribution.cov_diag
    kinds.LowRankMultivariateNormal.__init__(distribution, *parameters, validate_args=False)


def _read_rows(original: Any) -> RowLaw:
    import torch.distributions as kinds

    copy = Float64Copy(original)
    distribution = copy.distribution
    batch_shape = tuple(distribution.batch_shape)
    rows = math.prod(batch_shape)
    if not 0 < rows <= MOST_ROWS:
        raise ValueError(
            f"a batch of {copy.name} may have from 1 to {MOST_ROWS:,} elements, but has shape "
            f"{batch_shape}; check a part of it"
        )
    if any(each.isnan().any() for each in copy.tensors):
        raise ValueError(f"law has parameters outside their range: {copy.name} holds a NaN")
    rng = np.random.default_rng(NOISE_SEED)
    count = max(_COMPARED_POINTS // rows, _LEAST_DRAWS)
    if (law := _read_mapped(copy, count, rng)) is not None:
        return law

    is_low_rank = isinstance(distribution, kinds.LowRankMultivariateNormal)
    if is_low_rank:
        _factor_again(distribution)
    family = _family(distribution)
    if family is None:
        raise ValueError(
            f"a draw of this {copy.name} has shape {tuple(distribution.event_shape)}, and a "
            "log_prob of several numbers cannot be integrated. Check one number that you compute "
            "from each draw, or compare the draws with another sampler's by wb.compare(a, b)"
        )
    restate, parameters = family
    arrays = [as_array(each) for each in parameters]
    parts = [restate(*(each[i] for each in arrays), count, rng) for i in np.ndindex(batch_shape)]
    points = np.stack([part.points for part in parts], axis=1).astype(np.float64)
    due = np.stack([part.log_densities for part in parts], axis=1).reshape(-1, *batch_shape)
    points = points.reshape(*due.shape, *distribution.event_shape)
    _require_density(copy, points, due, _OWN_FAMILY)
    if is_low_rank:  # The factor that the original stored must be right too, to its own precision.
        _require_density(Float64Copy(original), points, due, _OWN_FAMILY, copy.tolerance * abs(due))
    laws = list(filter(None, (read_structure(part.frozen) for part in parts)))
    return StackedRows(laws, batch_shape, copy.name) if batch_shape else laws[0]


def _read_classes(original: Any) -> Any:
    """Take each class's probability from `log_prob` itself."""
    copy = Float64Copy(original)
    *batch_shape, classes = copy.distribution.param_shape
    if classes * math.prod(batch_shape) > MAX_CLASSES:
        raise ValueError(f"law may have {MAX_CLASSES:,} classes in all, but {copy.name} has more")
    every_class = np.multiply.outer(np.arange(classes), np.ones(batch_shape, np.int64))
    logs = np.moveaxis(copy.log_prob(every_class), 0, -1)
    # torch replaces a probability of 0 by float64's epsilon before it takes the log.
    probs = np.where(
        (as_array(copy.distribution.probs) == 0) & (logs < _LOG_EPSILON + 1), 0, np.exp(logs)
    )
    totals = probs.sum(axis=-1, keepdims=True)
    if (is_off := ~(abs(totals - 1) <= copy.tolerance)).any():
        raise copy.error_for(totals[is_off][0])(
            f"{copy.name}.log_prob states no law: its probabilities must sum to 1, but sum to "
            f"{totals[is_off][0]:.6g}. {copy.first_error}".strip()
        )
    return read_structure(probs / totals) or probs / totals


def _elementwise(transform: Any) -> Any:
    """Restate a transform as one of single numbers, or return None if it mixes the numbers."""
    import torch.distributions as kinds

    if type(transform) is kinds.IndependentTransform:
        return _elementwise(transform.base_transform)
    if type(transform) is kinds.AffineTransform:
        return kinds.AffineTransform(transform.loc, transform.scale)
    if type(transform) is kinds.ComposeTransform:
        parts = [_elementwise(part) for part in transform.parts]
        return None if None in parts else kinds.ComposeTransform(parts)
    return None if transform.domain.event_dim or transform.codomain.event_dim else transform


def _with_smaller_draws(distribution: Any) -> Any:
    """Return a batch of independent parts that `distribution` treats as one draw, or else None."""
    import torch.distributions as kinds

    if isinstance(distribution, kinds.Independent):
        return distribution.base_dist
    if isinstance(distribution, kinds.TransformedDistribution):
        base = _with_smaller_draws(distribution.base_dist)
        transforms = [_elementwise(each) for each in distribution.transforms]
        if base is not None and None not in transforms:
            return kinds.TransformedDistribution(base, transforms, validate_args=False)
    return None


def _require_sum_of_parts(original: Any, parts: Any) -> None:
    import torch.distributions as kinds

    if type(original).log_prob in (
        kinds.Independent.log_prob,
        kinds.TransformedDistribution.log_prob,
    ):
        return
    simpler = Float64Copy(parts)
    points = simpler.pilot_draws(max(_COMPARED_POINTS // parts.batch_shape.numel(), _LEAST_DRAWS))
    if points is None:
        raise ValueError(f"{simpler.name} cannot be sampled, to compare it with its wrapper")
    due = simpler.log_prob(points).reshape(len(points), *original.batch_shape, -1).sum(axis=-1)
    _require_density(Float64Copy(original), points, due, "its independent parts")


@np.errstate(all="ignore")
def read_torch(original: Any) -> Any:
    """Return the law that a torch distribution's `log_prob` states."""
    import torch.distributions as kinds

    if isinstance(original, kinds.Categorical):
        return _read_classes(original)
    if not original.event_shape and not isinstance(original, kinds.Independent):
        return read_numbers(original)
    parts = _with_smaller_draws(original)
    if parts is None:
        return _read_rows(original)
    _require_sum_of_parts(original, parts)
    return read_torch(parts)
