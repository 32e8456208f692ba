"""Gaussian dropout, which multiplies each element by a normal factor of its own.

The factor has mean 1 and variance rate / (1 - rate), as an ordinary dropout's factor has. The audit
passes only powers of two, of both signs, so that y / x is the factor with no further rounding.

The problem. A sound kernel may round its normal draw, its standard deviation, their product and the
sum with 1. In 16 bits, a million draws show those errors, and no one rounded law describes them
all. So the factors are judged in two steps.

1. *Their sizes.* We count the factors beyond each of some fixed levels. Rounding can move a factor
   across a level only from within a small distance, which bounds each count's chance from both
   sides. Exact binomial tails at those bounds, joined by Boole's inequality, give a p-value.
2. *Everything else*, by the tests of `wb.check`. In 32 or 64 bits those get the factors themselves.
   In 16 bits we sort as many ideal normal draws, and put the k-th smallest in the place of the k-th
   smallest factor. Independent factors of one law lie in a uniformly random order, however they
   were rounded. So the result is a sample of independent normals, and it keeps any pattern in the
   factors' order.

The method is our own.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.auditing.cases import RULED_OUT_BELOW, Trial
from workbench.validation.auditing.kinds.dropout.call import DropoutCall, mixed_values
from workbench.validation.auditing.kinds.dropout.variant import (
    CONTROL_RATE,
    EPSILONS,
    SWITCHED_OFF_CAUSE,
    Variant,
)
from workbench.validation.battery.exact import combined
from workbench.validation.calling.sampler import Departure, WrongAnswer
from workbench.validation.values.grids import NOISE_SEED
from workbench.validation.values.sample import Floats

#: The factors are counted beyond these levels, in standard deviations from their mean.
_LEVELS = np.concatenate([[-8, -6], np.arange(-5, 5.1, 0.25), [6, 8]])
#: A call that looks for a cause has about this many elements.
_CONTROL_SIZE = 4096

Factors = NDArray[np.float32]


def _deviation(rate: float) -> float:
    return math.sqrt(rate / (1 - rate))


def _uniform_within(reach: float) -> Any:
    return stats.uniform(1 - reach, 2 * reach)


def _mistakes_at(rate: float) -> Iterator[tuple[str, Any]]:
    """Yield the laws that the factors would follow under the usual mistakes, with their names."""
    deviation = _deviation(rate)
    yield (
        "the variance, rate / (1 - rate), used as the standard deviation",
        stats.norm(1, deviation**2),
    )
    yield "a square root that is taken twice", stats.norm(1, math.sqrt(deviation))
    yield "rate and 1 - rate that are swapped", stats.norm(1, 1 / deviation)
    yield "the rate used as the standard deviation", stats.norm(1, rate)
    yield "the rate used as the variance", stats.norm(1, math.sqrt(rate))
    yield "a variance of rate * (1 - rate)", stats.norm(1, deviation * (1 - rate))
    yield "noise with a mean of 0 in place of 1", stats.norm(0, deviation)
    yield "a needless division by 1 - rate", stats.norm(1 / (1 - rate), deviation / (1 - rate))
    for uniform in (
        _uniform_within(deviation),
        _uniform_within(math.sqrt(3) * deviation),
        stats.uniform(1, deviation),
    ):
        yield "uniform noise in place of normal", uniform


class _SizeFit(NamedTuple):
    """How well the sizes of some factors fit a law."""

    pvalue: float
    #: Words for the count that fits worst.
    text: str


def _fit_of_sizes(factors: NDArray[Any], law: Any, epsilon: float) -> _SizeFit:
    """Make the module's first step, for factors whose arithmetic rounds to `epsilon`."""
    mean = law.mean()
    levels = mean + law.std() * _LEVELS
    # Four roundings are in proportion to the distance from the mean, and the last to the result.
    error = epsilon * (EPSILONS * abs(levels - mean) + abs(levels))
    n = factors.size
    below = np.searchsorted(np.sort(factors, axis=None).astype(np.float64), levels)
    is_low = levels <= mean
    counts = np.where(is_low, below, n - below)
    least = np.where(is_low, law.cdf(levels - error), law.sf(levels + error))
    most = np.where(is_low, law.cdf(levels + error), law.sf(levels - error))
    tails = np.minimum(stats.binom.cdf(counts, n, least), stats.binom.sf(counts - 1, n, most))
    # Of several counts that are as bad, as when all have a tail of 0, we quote the furthest off.
    due = n * np.where(is_low, law.cdf(levels), law.sf(levels))
    worst = np.lexsort((-abs(counts - due), tails))[0]
    side = "below" if is_low[worst] else "above"
    text = (
        f"{counts[worst]:,} of {n:,} factors lie {side} {levels[worst]:.4g}, "
        f"where about {due[worst]:,.0f} should"
    )
    return _SizeFit(min(2 * levels.size * float(tails.min()), 1), text)


def _normals_in_order_of(factors: Factors, deviation: float) -> Factors:
    """Draw ideal factors, and arrange them in the order of these. Ties are broken at random."""
    rng = np.random.default_rng([NOISE_SEED, factors.size])
    shuffled = rng.permutation(factors.size)
    places = shuffled[np.argsort(factors.ravel()[shuffled], kind="stable")]
    ideal = np.empty(factors.size, np.float32)
    ideal[places] = np.sort(rng.normal(1, deviation, factors.size))
    return ideal.reshape(factors.shape)


class GaussianDropout(Variant):
    """Gaussian dropout, as Keras's `GaussianDropout` computes it. Its noise is the factor y / x."""

    name = "gaussian-dropout"
    # A factor says more than a coin does, and takes longer to judge.
    most_draws = 500_000
    own_checks = 1
    noise_words = "noise"
    unit_words = "factor"
    total_words = "the sum of the factors"
    legend = "y / x as each value"

    @property
    def _epsilon(self) -> float:
        """The rounding of the factors, which are judged as float32 even if they came wider."""
        return max(self.inputs.format.epsilon, float(np.finfo(np.float32).eps))

    def values(self, shape: tuple[int, ...], start: int = 0) -> Floats:
        mantissas, exponents = np.frexp(mixed_values(shape, start))
        return np.asarray(np.ldexp(np.sign(mantissas), exponents - 1))

    def law(self, rate: float) -> Any:
        # At rate 0 every factor is 1, which is a law of two classes that always gives the second.
        return stats.norm(1, _deviation(rate)) if rate else [0, 1]

    def total_law(self, rate: float, count: int) -> Any:
        return stats.norm(count, math.sqrt(count) * _deviation(rate))

    def totals(self, noise: NDArray[Any], axis: int) -> Factors:
        return np.asarray(noise.sum(axis=axis, dtype=np.float64), np.float32)

    def has_exact_law(self, rate: float) -> bool:
        return rate == 0 or (rate < 1 and self.inputs.format.bits > 16)

    def read(self, call: DropoutCall, among: Any = ...) -> NDArray[Any]:
        self.require_finite(call, among)
        factors = call.y[among] / call.x[among]
        if call.rate:
            return np.asarray(factors, np.float32)
        changed = (abs(factors - 1) > self.tolerance).sum()
        if changed:
            text = f"At rate 0, {changed:,} of {factors.size:,} values were changed."
            raise WrongAnswer("wrong-value", text)
        return np.ones(factors.shape, bool)

    def read_unchecked(self, y: Floats, rate: float) -> Factors:
        return y.astype(np.float32)

    def read_gradient(self, outgoing: Floats) -> Factors:
        return outgoing.astype(np.float32)

    def _are_close(self, factors: NDArray[Any], others: NDArray[Any]) -> NDArray[np.bool_]:
        # A factor near 0 is the sum of 1 and a term near -1, and has the error of those.
        return np.asarray(abs(factors - others) <= EPSILONS * self._epsilon * (1 + abs(others)))

    def is_shared_along(self, noise: NDArray[Any], axis: int) -> bool:
        return bool(self._are_close(1.0 * noise, 1.0 * noise.take([0], axis)).all())

    def _fits(self, factors: NDArray[Any], law: Any) -> bool:
        return _fit_of_sizes(factors, law, self._epsilon).pvalue > RULED_OUT_BELOW

    def _could_be_noise(self, factors: Floats, rate: float) -> bool:
        """Say whether one call's factors could be sound, and are not all 1."""
        is_off = self._are_close(factors, np.ones(1)).all()
        return not is_off and self._fits(self.one_for_each_group(factors), self.law(rate))

    def is_training(self, call: DropoutCall) -> bool:
        return self._could_be_noise(call.y / call.x, call.rate)

    def wrong_gradients(
        self, call: DropoutCall, incoming: Floats, outgoing: Floats
    ) -> NDArray[np.bool_]:
        return ~self._are_close(outgoing / incoming, self.read(call))

    def has_other_noise(self, call: DropoutCall, incoming: Floats, outgoing: Floats) -> bool:
        is_mostly_wrong = self.wrong_gradients(call, incoming, outgoing).mean() > 0.5
        return bool(is_mostly_wrong) and self._could_be_noise(outgoing / incoming, call.rate)

    def cause_of_gradient(self, call: DropoutCall, incoming: Floats, outgoing: Floats) -> str:
        is_passed_on = np.array_equal(incoming, outgoing)
        return "a backward pass that leaves out the noise" if is_passed_on else ""

    def ready_to_judge(
        self, trial: Trial, noise: NDArray[Any], rate: float, parts: int
    ) -> NDArray[Any]:
        if not rate:
            return noise
        fit = _fit_of_sizes(noise, self.law(rate), self._epsilon)
        trial.record(combined([fit.pvalue], 1 / parts), noise.size)
        if fit.pvalue * parts > trial.alpha:
            is_exact = self.has_exact_law(rate)
            return noise if is_exact else _normals_in_order_of(noise, _deviation(rate))
        text = (
            f"The factors y / x should be normal, with mean 1 and standard deviation "
            f"{_deviation(rate):.4g}. But {fit.text}. Their mean is "
            f"{noise.mean(dtype=np.float64):.4g}, and their deviation "
            f"{noise.std(dtype=np.float64):.4g}."
        )
        cause = self._cause_of_law(trial, noise, rate)
        if cause:
            text += f" Likely cause: {cause}."
        raise Departure("wrong-law", text, cause, tests=["sizes"])

    def _cause_of_law(self, trial: Trial, factors: NDArray[Any], rate: float) -> str:
        """Name the one mistake that fits these factors, and also a fresh call's at another rate."""
        with trial.sampler.aside():
            noise_shape = self.inputs.noise_shape or (None,)
            length = max(round(_CONTROL_SIZE ** (1 / len(noise_shape))), 2)
            shape = tuple(n if n and n > 1 else length for n in noise_shape)
            control = DropoutCall(trial.sampler, self.values(shape), CONTROL_RATE)
            if np.array_equal(control.y, control.x) and (factors == 1).all():
                return SWITCHED_OFF_CAUSE
            if (
                np.isin(control.y / control.x, (0, 1 / (1 - CONTROL_RATE))).all()
                and control.y.any()
            ):
                return "an ordinary dropout, which drops to 0"
            if self._is_additive(control):
                return "noise that is added to x, and does not multiply it"
            at_control = self.one_for_each_group(control.y / control.x)
            pairs = zip(_mistakes_at(rate), _mistakes_at(CONTROL_RATE), strict=True)
            fitting = {
                cause
                for (cause, law), (_, control_law) in pairs
                if self._fits(factors, law) and self._fits(at_control, control_law)
            }
            return fitting.pop() if len(fitting) == 1 else ""
        return ""

    def _is_additive(self, control: DropoutCall) -> bool:
        """Say whether y - x is about as large for small inputs as for those 64 times larger."""
        change = abs(control.y - control.x)
        small, large = change[abs(control.x) < 0.25], change[abs(control.x) >= 4]
        return bool(
            small.size and large.size and 0.5 * large.mean() < small.mean() < 2 * large.mean()
        )
