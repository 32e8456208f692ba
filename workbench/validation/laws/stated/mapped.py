"""Laws of vectors and matrices that an exact map turns into independent uniforms.

The map can be inverted, so a wrong law of draws always gives a wrong law of uniforms. But it also
magnifies rounding errors, most of all in the far tails. So we keep only the *bin* that each uniform
falls in, and draw its place within the bin afresh. To choose the bins, we round exact draws of our
own as the data is rounded, and see how far that moves their uniforms.

Each law here also has its density, by which `torch_rows.py` confirms that `log_prob` states it.
"""

import math
from abc import abstractmethod
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.plumbing.formats import FORMATS
from workbench.validation.laws.structured import pooling
from workbench.validation.laws.structured.base import Projection, RowLaw, Structure
from workbench.validation.values.grids import NOISE_SEED, Recording
from workbench.validation.values.sample import Floats

_BIN_COUNTS = (1024, 256, 64, 16)
#: A uniform has moved far if it has moved by more than this share of a bin.
_MOST_MOVE = 0.05
#: The bins are chosen on at most so many values, which vouch for `_VOUCHED` times as many.
_MOST_PILOT_VALUES = 2**19
_VOUCHED = 16
_LEAST_SHARE = 1e-300


def _sums_from_here(x: Floats) -> Floats:
    """Sum each entry of the last axis with all the later ones, which keeps small sums precise."""
    return np.asarray(np.cumsum(x[..., ::-1], axis=-1)[..., ::-1])


def _hides(bins: int, moved: Floats, n: int) -> bool:
    """Say whether n draws in so many bins would hide the uniforms that rounding `moved` far.

    Even if all those fell in one bin, they must add under half a standard deviation to its count.
    """
    share_moved_far = (~(moved * bins <= _MOST_MOVE)).mean(axis=0).max()
    return bool(n * share_moved_far <= math.sqrt(n / bins) / 2)


class MappedLaw(RowLaw):
    """A law of draws in `shape`, which begins with the shape of a batch if there is one."""

    #: The rule that every draw must keep, and what the uniforms stand for.
    rule: str
    meaning: str

    def __init__(self, shape: tuple[int, ...], name: str) -> None:
        self.shape = shape
        self._name = name

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Make exact draws, in float64."""

    @abstractmethod
    def log_density(self, draws: Floats) -> Floats:
        """Return the log density of each draw, and of each element of its batch."""

    @abstractmethod
    def _uniforms(self, draws: Floats) -> Floats: ...

    @abstractmethod
    def _keeps_rule(self, draws: Floats, slack: float) -> NDArray[np.bool_]: ...

    @abstractmethod
    def _name_score(self, index: int) -> str:
        """Name the uniform at this flat index."""

    def _possible(self, slack: float, rows: Floats) -> NDArray[np.bool_]:
        kept = self._keeps_rule(rows.reshape(-1, *self.shape), slack)
        return np.asarray(kept.all(axis=tuple(range(1, kept.ndim))))

    def _scores(self, bins: int, rows: Floats, noise: np.random.Generator) -> Floats:
        uniforms = self._uniforms(rows.reshape(-1, *self.shape))
        uniforms = uniforms.reshape(len(rows), math.prod(uniforms.shape[1:]))
        found = np.clip(np.floor(np.nan_to_num(uniforms) * bins), 0, bins - 1)
        return pooling.step_scores(found, np.ones(found.shape), bins - 1 - found, noise)

    @np.errstate(all="ignore")
    def structures(self, recording: Recording, n: int) -> list[Structure]:
        width = math.prod(self.shape)
        count = max(min(n, _MOST_PILOT_VALUES // width), 1)
        exact = self.draw(count, np.random.default_rng(NOISE_SEED))
        uniforms = self._uniforms(exact)
        moved = abs(self._uniforms(recording.grid.snap(exact)) - uniforms).reshape(count, -1)
        # A share that underflows even in float64 was lost before the rounding.
        is_lost = not np.isfinite(self.log_density(exact)).all()
        most = _VOUCHED * count
        bins = next((each for each in _BIN_COUNTS if _hides(each, moved, min(n, most))), 0)
        step = float(recording.grid.gap(np.ones(1), 1)[0])
        slack = self.shape[-1] * (step + 256 * FORMATS["float32"].epsilon)
        structure = partial(
            Structure,
            description=self._name,
            width=width,
            noun=self.noun,
            rule=self.rule,
            possible=partial(self._possible, slack),
        )
        if is_lost or not bins:
            doubt = f"Rounded to {recording.grid}, the draws are too coarse for this law."
            return [structure(projections=[], doubt=doubt)]
        scores = uniforms[0].size
        name = f"{self.meaning}, as normal scores"
        projection = Projection(name, np.asarray, stats.norm(), per_row=scores, explains=False)
        totals = pooling.moment_totals(np.asarray, np.arange(scores), self._name_score)
        return [
            structure(
                projections=[projection if n <= most else projection._replace(first_rows=most)],
                totals=list(totals) if n <= most else [],
                prepare=partial(self._scores, bins),
                unexamined=f"Each score was judged in {bins:,} equally likely bins.",
            )
        ]


class _OnTheSimplex(MappedLaw):
    noun = "shares"
    rule = "Shares must be 0 or more, and sum to 1."

    def _name_score(self, index: int) -> str:
        place = np.unravel_index(index, (*self.shape[:-1], self.shape[-1] - 1))
        return f"share [{', '.join(map(str, place))}] against the later ones"

    def _keeps_rule(self, draws: Floats, slack: float) -> NDArray[np.bool_]:
        return np.asarray((draws >= 0).all(axis=-1) & (abs(draws.sum(axis=-1) - 1) <= slack))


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

    def _logits(self, draws: Floats) -> Floats:
        shares = np.maximum(draws, _LEAST_SHARE)
        return np.asarray(np.log(shares[..., :-1] / _sums_from_here(shares)[..., 1:]))

    def log_density(self, draws: Floats) -> Floats:
        logs = self._normal.logpdf(self._logits(draws)).sum(axis=-1)
        return np.asarray(logs - np.log(draws).sum(axis=-1))

    def _uniforms(self, draws: Floats) -> Floats:
        return np.asarray(self._normal.cdf(self._logits(draws)))


class RelaxedClasses(_OnTheSimplex):
    """The softmax of (logits + Gumbel noise) / temperature.

    Then probability / share**temperature is proportional to an exponential, for each class. Each
    exponential's part of the sum of itself and the later ones is an independent beta.
    """

    meaning = "the Gumbel noise of each class against the later ones"

    def __init__(self, logits: Floats, temperature: Floats, name: str) -> None:
        super().__init__(logits.shape, name)
        self._logits = logits
        self._temperature = temperature

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        noisy = self._logits + rng.gumbel(size=(count, *self.shape))
        return np.asarray(special.softmax(noisy / self._temperature, axis=-1))

    def _log_exponentials(self, draws: Floats) -> Floats:
        logs = self._logits - self._temperature * np.log(np.maximum(draws, _LEAST_SHARE))
        return np.asarray(special.log_softmax(logs, axis=-1))

    def log_density(self, draws: Floats) -> Floats:
        classes = self.shape[-1]
        logs = self._log_exponentials(draws) - np.log(draws)
        logs += np.log(self._temperature) * (classes - 1) / classes
        return np.asarray(logs.sum(axis=-1) + special.gammaln(classes))

    def _uniforms(self, draws: Floats) -> Floats:
        sums = np.logaddexp.accumulate(self._log_exponentials(draws)[..., ::-1], axis=-1)[..., ::-1]
        return np.asarray(np.exp(np.diff(sums) * np.arange(self.shape[-1] - 1, 0, -1)))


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

    def _partial_correlations(self, draws: Floats) -> tuple[Floats, Floats]:
        """Return them, and the lengths by which the entries were divided."""
        lengths = np.sqrt(_sums_from_here(draws**2))[..., self._rows, self._columns]
        return draws[..., self._rows, self._columns] / np.maximum(lengths, _LEAST_SHARE), lengths

    def log_density(self, draws: Floats) -> Floats:
        correlations, lengths = self._partial_correlations(draws)
        return np.asarray((self._beta.logpdf(correlations) - np.log(lengths)).sum(axis=-1))

    def _uniforms(self, draws: Floats) -> Floats:
        return np.asarray(self._beta.cdf(self._partial_correlations(draws)[0]))

    def _keeps_rule(self, draws: Floats, slack: float) -> NDArray[np.bool_]:
        is_lower = (np.triu(draws, 1) == 0).all(axis=-1)
        has_length = abs((draws**2).sum(axis=-1) - 1) <= slack
        return np.asarray(is_lower & has_length & (np.diagonal(draws, 0, -2, -1) >= 0))
