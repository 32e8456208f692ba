"""Three of torch's laws, each with the map that turns its draws into independent uniforms.

Each law is made from independent numbers: normals, Gumbel noise or betas. Its map recovers those
numbers from a draw, one entry at a time, and applies their CDFs. `mapped.py` judges the uniforms.

Each law also has its density, by which `torch_rows.py` confirms that `log_prob` states this law.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.laws.stated.mapped import MappedLaw
from workbench.validation.laws.structured.scored import Precision
from workbench.validation.values.sample import Floats

#: Smaller shares are clamped to this, so that their logs are finite.
LEAST_SHARE = 1e-300
#: Gumbel noise is hardly ever larger than this.
_LARGEST_GUMBEL = 20


def _sums_from_here(x: Floats) -> Floats:
    """Sum each entry of the last axis with all the later ones, which keeps small sums precise."""
    return np.asarray(np.cumsum(x[..., ::-1], axis=-1)[..., ::-1])


class _OnTheSimplex(MappedLaw):
    noun = "shares"
    rule = "Shares must be 0 or more, and sum to 1."

    def _name_score(self, index: int) -> str:
        place = np.unravel_index(index, (*self.shape[:-1], self.shape[-1] - 1))
        return f"share [{', '.join(map(str, place))}] against the later ones"

    def _keeps_rule(self, draws: Floats, gaps: Floats, tolerance: float) -> NDArray[np.bool_]:
        sums_to_1 = abs(draws.sum(axis=-1) - 1) <= gaps.sum(axis=-1) + tolerance
        return np.asarray((draws >= 0).all(axis=-1) & sums_to_1)


class LogisticNormal(_OnTheSimplex):
    """Shares of a stick. Share i takes the sigmoid of a normal, less an offset, of what is left."""

    meaning = "the normals that break the stick"

    def __init__(self, loc: Floats, scale: Floats, name: str) -> None:
        super().__init__((*loc.shape[:-1], loc.shape[-1] + 1), name)
        # The offsets make the shares equal when all the normals are 0.
        self._normal = stats.norm(loc - np.log(np.arange(loc.shape[-1], 0, -1)), scale)
        self._normals_shape = loc.shape

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        logits = self._normal.rvs((count, *self._normals_shape), rng)
        left = np.cumprod(special.expit(-logits), axis=-1)
        ones = np.ones((*logits.shape[:-1], 1))
        taken = np.concatenate([special.expit(logits), ones], axis=-1)
        return np.asarray(taken * np.concatenate([ones, left], axis=-1))

    def _logits(self, own: Floats, later: Floats) -> Floats:
        left = _sums_from_here(np.maximum(later, LEAST_SHARE))[..., 1:]
        return np.asarray(np.log(np.maximum(own[..., :-1], LEAST_SHARE) / left))

    def log_density(self, draws: Floats) -> Floats:
        logs = self._normal.logpdf(self._logits(draws, draws)).sum(axis=-1)
        return np.asarray(logs - np.log(draws).sum(axis=-1))

    def _map(self, own: Floats, later: Floats) -> Floats:
        return np.asarray(self._normal.cdf(self._logits(own, later)))


class RelaxedClasses(_OnTheSimplex):
    """The softmax of (logits + Gumbel noise) / temperature.

    Then probability / share**temperature is proportional to an exponential, for each class. Each
    exponential's part of the sum of itself and the later ones is an independent beta. A class
    whose logit is -inf is *masked*: its share is 0, and it takes no part.
    """

    meaning = "the Gumbel noise of each class against the later ones"

    def __init__(self, logits: Floats, temperature: Floats, name: str) -> None:
        super().__init__(logits.shape, name)
        self._logits = logits
        self._temperature = temperature
        self._is_live = logits > -np.inf
        if not self._is_live.all():
            self.rule += " A class whose logit is -inf must get 0."
        self._live_later = _sums_from_here(self._is_live.astype(np.float64))[..., 1:]
        self._has_uniform = self._is_live[..., :-1] & (self._live_later > 0)
        if not self._has_uniform.any():
            raise ValueError(f"a {name} needs two classes whose logits are finite, to be random")
        top = abs(logits.max(axis=-1)).max()
        self._exponent_size = float((top + _LARGEST_GUMBEL) / temperature.min())

    def _name_score(self, index: int) -> str:
        return super()._name_score(int(np.flatnonzero(self._has_uniform)[index]))

    def _absolute_errors(self, draws: Floats, precision: Precision) -> float:
        # A softmax subtracts no shares, so a share keeps its digits until it underflows.
        return precision.least_normal

    def _keeps_rule(self, draws: Floats, gaps: Floats, tolerance: float) -> NDArray[np.bool_]:
        keeps_mask = (self._is_live | (draws == 0)).all(axis=-1)
        return np.asarray(super()._keeps_rule(draws, gaps, tolerance) & keeps_mask)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        noisy = self._logits + rng.gumbel(size=(count, *self.shape))
        return np.asarray(special.softmax(noisy / self._temperature, axis=-1))

    def _log_exponentials(self, draws: Floats) -> Floats:
        """Return the exponentials' logs, apart from a constant for each row."""
        return np.asarray(self._logits - self._temperature * np.log(np.maximum(draws, LEAST_SHARE)))

    def log_density(self, draws: Floats) -> Floats:
        classes = self._is_live.sum(axis=-1)
        logs = special.log_softmax(self._log_exponentials(draws), axis=-1) - np.log(draws)
        logs += np.log(self._temperature) * (1 - 1 / classes[..., None])
        return np.asarray(logs.sum(axis=-1, where=self._is_live) + special.gammaln(classes))

    def _map(self, own: Floats, later: Floats) -> Floats:
        backwards = self._log_exponentials(later)[..., :0:-1]
        log_sums = np.logaddexp.accumulate(backwards, axis=-1)[..., ::-1]
        log_parts = -np.logaddexp(0, self._log_exponentials(own)[..., :-1] - log_sums)
        return np.asarray(np.exp(log_parts * self._live_later)[:, self._has_uniform])


class CorrelationFactors(MappedLaw):
    """The Cholesky factor of a correlation matrix whose density is a power of its determinant.

    Each entry below the diagonal, divided by the length of its row from there on, is a *partial
    correlation*. Those are independent symmetric betas, stretched to run from -1 to 1.
    """

    noun = "entries"
    rule = "A factor must be lower triangular, with rows of length 1 and no negative diagonal."
    meaning = "the partial correlations"

    def __init__(self, dimension: int, concentration: Floats, name: str) -> None:
        super().__init__((*concentration.shape, dimension, dimension), name)
        self._rows, self._columns = np.tril_indices(dimension, -1)
        self._shapes = concentration[..., None] + (dimension - 2 - self._columns) / 2
        self._beta = stats.beta(self._shapes, self._shapes, loc=-1, scale=2)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        parts = np.zeros((count, *self.shape))
        parts[..., self._rows, self._columns] = self._beta.rvs((count, *self._shapes.shape), rng)
        left = np.cumprod(np.sqrt(1 - parts**2), axis=-1)
        parts += np.eye(self.shape[-1])
        parts[..., 1:] *= left[..., :-1]
        return parts

    def _name_score(self, index: int) -> str:
        *batch, entry = np.unravel_index(index, self._shapes.shape)
        place = (*batch, self._rows[entry], self._columns[entry])
        return f"the partial correlation at [{', '.join(map(str, place))}]"

    def _partial_correlations(self, own: Floats, later: Floats) -> tuple[Floats, Floats]:
        """Return them, and the lengths by which the entries were divided."""
        entries = own[..., self._rows, self._columns]
        rest = _sums_from_here(np.tril(later) ** 2)[..., self._rows, self._columns + 1]
        lengths = np.sqrt(entries**2 + rest)
        return entries / np.maximum(lengths, LEAST_SHARE), lengths

    def log_density(self, draws: Floats) -> Floats:
        correlations, lengths = self._partial_correlations(draws, draws)
        return np.asarray((self._beta.logpdf(correlations) - np.log(lengths)).sum(axis=-1))

    def _map(self, own: Floats, later: Floats) -> Floats:
        return np.asarray(self._beta.cdf(self._partial_correlations(own, later)[0]))

    def _absolute_errors(self, draws: Floats, precision: Precision) -> Floats:
        # It is the square of a diagonal entry that is found by subtracting from 1.
        error = 4 * precision.epsilon * self.shape[-1]
        of_root = error / np.maximum(abs(draws), math.sqrt(error))
        return np.where(np.eye(self.shape[-1], dtype=bool), of_root, 4 * precision.epsilon)

    def _keeps_rule(self, draws: Floats, gaps: Floats, tolerance: float) -> NDArray[np.bool_]:
        is_lower = (np.triu(draws, 1) == 0).all(axis=-1)
        rounding = (gaps * (2 * np.fmin(abs(draws), 1) + gaps)).sum(axis=-1)
        has_length = abs((draws**2).sum(axis=-1) - 1) <= rounding + tolerance
        return np.asarray(is_lower & has_length & (np.diagonal(draws, 0, -2, -1) >= 0))
