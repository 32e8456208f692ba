"""Reading any torch distribution, above all those whose draws are vectors or matrices.

A density of several numbers cannot be integrated at will, so such a distribution is restated as one
of our laws of rows, from its parameters. A subclass may have another `log_prob`, and torch's own
may be wrong. So the two densities are compared first, at typical draws and at draws from a wider
law. If they differ, the distribution is refused.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from workbench.validation.laws.base import NotNormalised
from workbench.validation.laws.stated import mapped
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
    # torch raises a probability to float64's epsilon, so rarer classes cannot be compared.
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


def _mapped_law(distribution: Any, name: str) -> mapped.MappedLaw | None:
    import torch.distributions as kinds

    if isinstance(distribution, kinds.LogisticNormal):
        return mapped.LogisticNormal(as_array(distribution.loc), as_array(distribution.scale), name)
    if isinstance(distribution, kinds.RelaxedOneHotCategorical):
        temperature = as_array(distribution.temperature)
        return mapped.RelaxedClasses(as_array(distribution.logits), temperature, name)
    if isinstance(distribution, kinds.LKJCholesky):
        concentration = as_array(distribution.concentration)
        return mapped.CorrelationFactors(distribution.dim, concentration, name)
    return None


def _require_density(copy: Float64Copy, points: Floats, due: Floats, meant: str) -> None:
    """Raise unless `log_prob` gives the log densities that are `due` at these points."""
    found = copy.log_prob(points)
    allowed = copy.tolerance * (1 + abs(due))
    if trials := getattr(copy.distribution, "total_count", 0):
        allowed += float(trials) * copy.epsilon  # Each trial adds the error of a rounded log.
    is_off = ~(abs(found - due) <= allowed) & np.isfinite(due)
    if is_off.any() or not np.isfinite(due).any():
        place = np.unravel_index(is_off.argmax(), is_off.shape)
        point = listing(map(number, points[place].ravel().tolist()))
        raise ValueError(
            f"{copy.name}.log_prob is not the density of {meant}: at [{point}] it gives "
            f"{found[place]:.7g}, where {due[place]:.7g} is due. A law of several numbers can be "
            f"judged only if it is one that we know. {copy.first_error}".strip()
        )


def _read_rows(original: Any) -> RowLaw:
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
    meant = "its family with its parameters"
    if (law := _mapped_law(distribution, copy.name)) is not None:
        points = law.draw(count, rng)
        due = law.log_density(points)
        if isinstance(law, mapped.LogisticNormal):  # torch subtracts shares from 1, losing digits.
            due[points.min(axis=-1) < 1e-9] = np.nan
        _require_density(copy, points, due, meant)
        return law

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
    _require_density(copy, points.reshape(*due.shape, *distribution.event_shape), due, meant)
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
    # torch raises a probability of 0 to float64's epsilon before it takes the log.
    probs = np.where(
        (as_array(copy.distribution.probs) == 0) & (logs < _LOG_EPSILON + 1), 0, np.exp(logs)
    )
    totals = probs.sum(axis=-1, keepdims=True)
    if (is_off := ~(abs(totals - 1) <= copy.tolerance)).any():
        error = NotNormalised if NotNormalised.is_plain(totals[is_off][0]) else ValueError
        raise error(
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
