"""The samplers of `jax.random`, for which `rng` is a key."""

from collections.abc import Iterator

from ..entry import FULL_FLOATS, HALF_FLOATS, Entry


def _sample(name: str, **parameters: float) -> str:
    """Write a call of one of the many functions that take a `shape` and a `dtype`."""
    arguments = "".join(f"{parameter}={value}, " for parameter, value in parameters.items())
    return f"jax.random.{name}(rng, {arguments}shape=(size,), dtype=dtype)"


#: Each call is paired with its law.
_IN_EVERY_DTYPE = {
    _sample("uniform"): "stats.uniform()",
    _sample("uniform", minval=2, maxval=3): "stats.uniform(loc=2, scale=1)",
    _sample("normal"): "stats.norm()",
    _sample("truncated_normal", lower=-2, upper=2): "stats.truncnorm(-2, 2)",
    "jax.random.bernoulli(rng, p=jnp.asarray(2**-12, dtype), shape=(size,))": (
        "[1 - 2**-12, 2**-12]"
    ),
    _sample("beta", a=0.5, b=2): "stats.beta(0.5, 2)",
    "jax.random.categorical(rng, logits=jnp.asarray([0, -5], dtype), shape=(size,))": (
        "[1 / (1 + np.exp(-5)), 1 / (1 + np.exp(5))]"
    ),
    _sample("cauchy"): "stats.cauchy()",
    _sample("chisquare", df=3): "stats.chi2(3)",
    _sample("exponential"): "stats.expon()",
    _sample("gamma", a=0.5): "stats.gamma(0.5)",
    _sample("generalized_normal", p=3.0): "stats.gennorm(3)",
    _sample("gumbel"): "stats.gumbel_r()",
    _sample("laplace"): "stats.laplace()",
    _sample("loggamma", a=0.5): "stats.loggamma(0.5)",
    _sample("logistic"): "stats.logistic()",
    _sample("lognormal", sigma=1): "stats.lognorm(1)",
    _sample("maxwell"): "stats.maxwell()",
    _sample("pareto", b=3): "stats.pareto(3)",
    _sample("rayleigh", scale=1): "stats.rayleigh()",
    _sample("t", df=4): "stats.t(4)",
    _sample("triangular", left=0, mode=0.25, right=1): "stats.triang(0.25)",
    _sample("wald", mean=1): "stats.invgauss(1)",
    _sample("weibull_min", scale=1, concentration=1.5): "stats.weibull_min(1.5)",
}
_IN_FLOAT32 = {
    _sample("beta", a=0.001, b=0.001): "stats.beta(0.001, 0.001)",
    _sample("f", dfnum=5, dfden=7): "stats.f(5, 7)",
    _sample("t", df=0.25): "stats.t(0.25)",
    _sample("wald", mean=1000): "stats.invgauss(1000)",
    "jax.random.geometric(rng, p=0.125, shape=(size,))": "stats.geom(0.125)",
    "jax.random.rademacher(rng, shape=(size,))": "{-1: 0.5, 1: 0.5}",
}
#: Each call is paired with the kind of its audit, whose arguments it uses.
_AUDITED = {
    "jax.random.randint(rng, minval=low, maxval=high, shape=(size,))": "integers",
    "jax.random.permutation(rng, n)": "permutation",
    "jax.random.categorical(rng, logits=logits, shape=(size,))": "logits",
    "jax.random.choice(rng, len(probs), p=probs, shape=(size,))": "categorical",
    "jax.random.binomial(rng, n=n, p=p, shape=(size,))": "binomial",
    "jax.random.poisson(rng, lam=mean, shape=(size,))": "poisson",
    (
        "jax.random.truncated_normal("
        "rng, lower=(low - loc) / scale, upper=(high - loc) / scale, shape=(size,)) * scale + loc"
    ): "truncated-normal",
}


def jax_entries() -> Iterator[Entry]:
    for dtype in (*FULL_FLOATS, *HALF_FLOATS):
        for call, law in _IN_EVERY_DTYPE.items():
            yield Entry("jax", dtype, call, law=law)
    for call, law in _IN_FLOAT32.items():
        yield Entry("jax", "float32", call, law=law)
    for call, kind in _AUDITED.items():
        yield Entry("jax", "float32", call, kind=kind)
