"""The distributions of C++'s <random>, and std::shuffle, for libstdc++ and libc++ alike."""

from collections.abc import Iterator

from ..entry import Entry
from ..libraries import COMPILERS

_REAL_TYPES = {"float32": "float", "float64": "double"}
#: Each call, with `Real` for its type, is paired with its law.
_REAL = {
    "uniform_real_distribution<Real>(0, 1)": "stats.uniform()",
    "uniform_real_distribution<Real>(2, 3)": "stats.uniform(loc=2, scale=1)",
    "cauchy_distribution<Real>(0, 1)": "stats.cauchy()",
    "chi_squared_distribution<Real>(3)": "stats.chi2(3)",
    "extreme_value_distribution<Real>(0, 1)": "stats.gumbel_r()",
    "fisher_f_distribution<Real>(5, 7)": "stats.f(5, 7)",
    "lognormal_distribution<Real>(0, 1)": "stats.lognorm(1)",
    "student_t_distribution<Real>(4)": "stats.t(4)",
    "weibull_distribution<Real>(1.5, 1)": "stats.weibull_min(1.5)",
    "piecewise_constant_distribution<Real>({0, 1, 2}, [](Real x) { return x; })": (
        "stats.rv_histogram(([1, 3], [0, 1, 2]))()"
    ),
    "piecewise_linear_distribution<Real>({0, 1, 4}, [](Real x) { return x == 1; })": (
        "stats.triang(0.25, scale=4)"
    ),
}
_WHOLE = {
    "geometric_distribution<int>(0.125)": "stats.geom(0.125, loc=-1)",
    "negative_binomial_distribution<int>(5, 0.3)": "stats.nbinom(5, 0.3)",
}
#: Each call is paired with the kind of its audit, whose arguments it uses.
_REAL_AUDITED = {
    "uniform_real_distribution<Real>(low, high)": "uniform",
    "normal_distribution<Real>(loc, scale)": "normal",
    "exponential_distribution<Real>(1 / scale)": "exponential",
    "gamma_distribution<Real>(shape, scale)": "gamma",
}
_WHOLE_AUDITED = {
    "uniform_int_distribution<long>(low, high - 1)": "integers",
    "bernoulli_distribution(p)": "bernoulli",
    "binomial_distribution<int>(n, p)": "binomial",
    "poisson_distribution<long>(mean)": "poisson",
    "discrete_distribution<int>(probs.begin(), probs.end())": "categorical",
    "shuffle(items.begin(), items.end(), rng)": "permutation",
}
#: libstdc++ changes its method at a mean of 8, and a short audit may miss the range just above.
_NEAR_THE_SWITCH = {
    "binomial_distribution<int>(100, 0.1)": "stats.binom(100, 0.1)",
    "binomial_distribution<int>(1000, 0.0081)": "stats.binom(1000, 0.0081)",
}


def cpp_entries() -> Iterator[Entry]:
    for library in COMPILERS:
        for dtype, real in _REAL_TYPES.items():
            for call, law in _REAL.items():
                yield Entry(library, dtype, f"std::{call}".replace("Real", real), law=law)
            for call, kind in _REAL_AUDITED.items():
                yield Entry(library, dtype, f"std::{call}".replace("Real", real), kind=kind)
        for call, law in (_WHOLE | _NEAR_THE_SWITCH).items():
            yield Entry(library, "float64", f"std::{call}", law=law)
        for call, kind in _WHOLE_AUDITED.items():
            yield Entry(library, "float64", f"std::{call}", kind=kind)
