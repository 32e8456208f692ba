"""The samplers of NumPy's `Generator`, and those of `scipy.stats`, which take one."""

from collections.abc import Iterator

from scipy.stats._distr_params import distcont, distdiscrete

from ..entry import FULL_FLOATS, Entry

#: Each call is paired with its law.
_IN_BOTH_DTYPES = {
    "rng.random(size=size, dtype=dtype)": "stats.uniform()",
    "rng.standard_normal(size=size, dtype=dtype)": "stats.norm()",
    "rng.standard_exponential(size=size, dtype=dtype)": "stats.expon()",
    "rng.standard_exponential(method='inv', size=size, dtype=dtype)": "stats.expon()",
    "rng.standard_gamma(shape=0.5, size=size, dtype=dtype)": "stats.gamma(0.5)",
    "rng.standard_gamma(shape=2.5, size=size, dtype=dtype)": "stats.gamma(2.5)",
}
_IN_FLOAT64 = {
    "rng.beta(a=0.5, b=2, size=size)": "stats.beta(0.5, 2)",
    "rng.beta(a=0.001, b=0.001, size=size)": "stats.beta(0.001, 0.001)",
    "rng.binomial(n=100, p=0.4, size=size)": "stats.binom(100, 0.4)",
    "rng.binomial(n=10**15, p=0.5, size=size)": "stats.binom(10**15, 0.5)",
    "rng.chisquare(df=3, size=size)": "stats.chi2(3)",
    "rng.dirichlet(alpha=[1, 2, 3], size=size)": "stats.dirichlet([1, 2, 3])",
    "rng.dirichlet(alpha=[0.001, 0.001, 0.001], size=size)[:, 2]": "stats.beta(0.001, 0.002)",
    "rng.f(dfnum=5, dfden=7, size=size)": "stats.f(5, 7)",
    "rng.geometric(p=0.1, size=size)": "stats.geom(0.1)",
    "rng.geometric(p=0.5, size=size)": "stats.geom(0.5)",
    "rng.gumbel(size=size)": "stats.gumbel_r()",
    "rng.hypergeometric(ngood=30, nbad=70, nsample=20, size=size)": "stats.hypergeom(100, 30, 20)",
    "rng.laplace(size=size)": "stats.laplace()",
    "rng.logistic(size=size)": "stats.logistic()",
    "rng.lognormal(size=size)": "stats.lognorm(1)",
    "rng.logseries(p=0.6, size=size)": "stats.logser(0.6)",
    "rng.negative_binomial(n=5, p=0.3, size=size)": "stats.nbinom(5, 0.3)",
    "rng.noncentral_chisquare(df=3, nonc=2, size=size)": "stats.ncx2(3, 2)",
    "rng.pareto(a=3, size=size)": "stats.lomax(3)",
    "rng.poisson(lam=1e16, size=size)": "stats.poisson(1e16)",
    "rng.power(a=3, size=size)": "stats.powerlaw(3)",
    "rng.rayleigh(size=size)": "stats.rayleigh()",
    "rng.standard_cauchy(size=size)": "stats.cauchy()",
    "rng.standard_t(df=4, size=size)": "stats.t(4)",
    "rng.triangular(left=0, mode=0.25, right=1, size=size)": "stats.triang(0.25)",
    "rng.uniform(low=1, high=2, size=size)": "stats.uniform(loc=1, scale=1)",
    "rng.vonmises(mu=0, kappa=4, size=size)": "stats.vonmises(4)",
    "rng.wald(mean=1, scale=1, size=size)": "stats.invgauss(1)",
    "rng.wald(mean=1e9, scale=1, size=size)": "stats.invgauss(1e9)",
    "rng.weibull(a=1.5, size=size)": "stats.weibull_min(1.5)",
    "rng.zipf(a=2.5, size=size)": "stats.zipf(2.5)",
    "rng.zipf(a=1.1, size=size)": "stats.zipf(1.1)",
}
#: Each call is paired with the kind of its audit, whose arguments it uses.
_AUDITED = {
    "rng.normal(loc=loc, scale=scale, size=size)": "normal",
    "rng.uniform(low=low, high=high, size=size)": "uniform",
    "rng.integers(low=low, high=high, size=size)": "integers",
    "rng.binomial(n=n, p=p, size=size)": "binomial",
    "rng.poisson(lam=mean, size=size)": "poisson",
    "rng.gamma(shape=shape, scale=scale, size=size)": "gamma",
    "rng.beta(a=a, b=b, size=size)": "beta",
    "rng.choice(len(probs), p=probs, size=size)": "categorical",
    "rng.multinomial(n=n, pvals=probs, size=size)": "multinomial",
    "rng.permutation(n)": "permutation",
}


def numpy_entries() -> Iterator[Entry]:
    for dtype in FULL_FLOATS:
        for call, law in _IN_BOTH_DTYPES.items():
            yield Entry("numpy", dtype, call, law=law)
    for call, law in _IN_FLOAT64.items():
        yield Entry("numpy", "float64", call, law=law)
    for call, kind in _AUDITED.items():
        yield Entry("numpy", "float64", call, kind=kind)


def scipy_entries() -> Iterator[Entry]:
    """Yield each family's `rvs` against its own CDF, at parameters that SciPy's own tests use."""
    for family, parameters in dict([*distcont, *distdiscrete]).items():
        # The lists also hold an example of a user's own table, which has no name.
        if isinstance(family, str):
            law = f"stats.{family}({', '.join(map(str, parameters))})"
            yield Entry("scipy", "float64", f"{law}.rvs(size=size, random_state=rng)", law=law)
