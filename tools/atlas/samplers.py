"""The libraries' public samplers, each as source, so that a witness can show the very call."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scipy.stats._distr_params import distcont, distdiscrete

FLOATS = ("float32", "float64", "float16", "bfloat16")


class Entry(NamedTuple):
    """`call` is an expression in `rng` and `size`, or for an audit's `kind` in its arguments."""

    library: str
    name: str
    dtype: str
    call: str
    law: str = ""
    kind: str = ""

    @property
    def rng_library(self) -> str:
        return "numpy" if self.library == "scipy" else self.library

    @property
    def setup(self) -> list[str]:
        wide = self.library == "jax" and self.dtype == "float64"
        return ['jax.config.update("jax_enable_x64", True)'] * wide


# A line is: the call | its law, in scipy.stats. D stands for the dtype.
NUMPY_IN_BOTH_DTYPES = """
    random(size, D) | uniform()
    standard_normal(size, D) | norm()
    standard_exponential(size, D) | expon()
    standard_exponential(size, D, method="inv") | expon()
    standard_gamma(0.5, size, D) | gamma(0.5)
    standard_gamma(2.5, size, D) | gamma(2.5)
"""
NUMPY = """
    beta(0.5, 2, size) | beta(0.5, 2)
    binomial(100, 0.4, size) | binom(100, 0.4)
    chisquare(3, size) | chi2(3)
    dirichlet([1, 2, 3], size) | dirichlet([1, 2, 3])
    dirichlet([0.001] * 3, size)[:, 2] | beta(0.001, 0.002)
    beta(0.001, 0.001, size) | beta(0.001, 0.001)
    binomial(10**15, 0.5, size) | binom(10**15, 0.5)
    wald(1e9, 1, size) | invgauss(1e9)
    f(5, 7, size) | f(5, 7)
    geometric(0.1, size) | geom(0.1)
    geometric(0.5, size) | geom(0.5)
    gumbel(0, 1, size) | gumbel_r()
    hypergeometric(30, 70, 20, size) | hypergeom(100, 30, 20)
    laplace(0, 1, size) | laplace()
    logistic(0, 1, size) | logistic()
    lognormal(0, 1, size) | lognorm(1)
    logseries(0.6, size) | logser(0.6)
    negative_binomial(5, 0.3, size) | nbinom(5, 0.3)
    noncentral_chisquare(3, 2, size) | ncx2(3, 2)
    pareto(3, size) | lomax(3)
    poisson(1e16, size) | poisson(1e16)
    power(3, size) | powerlaw(3)
    rayleigh(1, size) | rayleigh()
    standard_cauchy(size) | cauchy()
    standard_t(4, size) | t(4)
    triangular(0, 0.25, 1, size) | triang(0.25)
    uniform(1, 2, size) | uniform(1, 1)
    vonmises(0, 4, size) | vonmises(4)
    wald(1, 1, size) | invgauss(1)
    weibull(1.5, size) | weibull_min(1.5)
    zipf(2.5, size) | zipf(2.5)
    zipf(1.1, size) | zipf(1.1)
"""
RANDOM = """
    random() | uniform()
    betavariate(0.5, 2) | beta(0.5, 2)
    betavariate(0.001, 0.001) | beta(0.001, 0.001)
    choices(range(3), [1, 0, 3])[0] | [0.25, 0, 0.75]
    expovariate(1) | expon()
    gammavariate(0.5, 1) | gamma(0.5)
    gammavariate(2.5, 1) | gamma(2.5)
    gauss() | norm()
    lognormvariate(0, 1) | lognorm(1)
    normalvariate() | norm()
    paretovariate(3) | pareto(3)
    randrange(200_000_000) | randint(0, 200_000_000)
    triangular(0, 1, 0.25) | triang(0.25)
    vonmisesvariate(3.141592653589793, 4) | vonmises(4, loc=3.141592653589793)
    weibullvariate(1, 1.5) | weibull_min(1.5)
"""
# T(x) stands for a tensor that holds x, and E for an empty one of the size.
TORCH = """
    rand(size, dtype=D) | uniform()
    randn(size, dtype=D) | norm()
    E.uniform_(2, 3) | uniform(2, 1)
    E.cauchy_() | cauchy()
    E.exponential_() | expon()
    E.geometric_(0.125) | geom(0.125)
    E.log_normal_(0, 1) | lognorm(1)
    nn.init.trunc_normal_(E) | truncnorm(-2, 2)
    bernoulli(E.fill_(2**-10)) | [1 - 2**-10, 2**-10]
    poisson(E.fill_(3)) | poisson(3)
    distributions.Beta(T(0.5), 2).sample([size]) | beta(0.5, 2)
    distributions.ContinuousBernoulli(T(0.25)).sample([size]) | truncexpon(log(3), 0, 1 / log(3))
    distributions.Gamma(T(0.5), 1).sample([size]) | gamma(0.5)
    distributions.GeneralizedPareto(T(0), 1, 0.25).sample([size]) | genpareto(0.25)
    distributions.Geometric(T(0.125)).sample([size]) | geom(0.125, loc=-1)
    distributions.Gumbel(T(0), 1).sample([size]) | gumbel_r()
    distributions.HalfCauchy(T(1)).sample([size]) | halfcauchy()
    distributions.InverseGamma(T(3), 1).sample([size]) | invgamma(3)
    distributions.Laplace(T(0), 1).sample([size]) | laplace()
    distributions.Pareto(T(1), 3).sample([size]) | pareto(3)
    distributions.StudentT(T(4)).sample([size]) | t(4)
    distributions.Uniform(T(2), 3).sample([size]) | uniform(2, 1)
    distributions.VonMises(T(0), 4).sample([size]) | vonmises(4)
    distributions.Weibull(T(1), 1.5).sample([size]) | weibull_min(1.5)
"""
TORCH_IN_ONE_DTYPE = """
    distributions.Beta(T(0.01), 0.01).sample([size]) | beta(0.01, 0.01)
    distributions.Beta(T(0.001), 0.001).sample([size]) | beta(0.001, 0.001)
    distributions.Kumaraswamy(T(1), 2).sample([size]) | beta(1, 2)
    distributions.StudentT(T(0.25)).sample([size]) | t(0.25)
    distributions.NegativeBinomial(T(5), 0.7).sample([size]) | nbinom(5, 0.3)
    multinomial(torch.tensor([1.0] * 50_000 + [0.001] * 50_000), size, True) \
        | [1 / 50_050] * 50_000 + [0.001 / 50_050] * 50_000
"""
# S stands for shape=(size,), dtype=D.
JAX = """
    uniform(rng, S) | uniform()
    uniform(rng, S, minval=2, maxval=3) | uniform(2, 1)
    normal(rng, S) | norm()
    truncated_normal(rng, -2, 2, S) | truncnorm(-2, 2)
    bernoulli(rng, jnp.asarray(2**-12, D), (size,)) | [1 - 2**-12, 2**-12]
    beta(rng, 0.5, 2, S) | beta(0.5, 2)
    categorical(rng, jnp.asarray([0, -5], D), shape=(size,)) \
        | [1 / (1 + np.exp(-5)), 1 / (1 + np.exp(5))]
    cauchy(rng, S) | cauchy()
    chisquare(rng, 3, S) | chi2(3)
    exponential(rng, S) | expon()
    gamma(rng, 0.5, S) | gamma(0.5)
    generalized_normal(rng, 3.0, S) | gennorm(3)
    gumbel(rng, S) | gumbel_r()
    laplace(rng, S) | laplace()
    loggamma(rng, 0.5, S) | loggamma(0.5)
    logistic(rng, S) | logistic()
    lognormal(rng, 1, S) | lognorm(1)
    maxwell(rng, S) | maxwell()
    pareto(rng, 3, S) | pareto(3)
    rayleigh(rng, 1, S) | rayleigh()
    t(rng, 4, S) | t(4)
    triangular(rng, 0, 0.25, 1, S) | triang(0.25)
    wald(rng, 1, S) | invgauss(1)
    weibull_min(rng, 1, 1.5, S) | weibull_min(1.5)
"""
JAX_IN_ONE_DTYPE = """
    beta(rng, 0.001, 0.001, S) | beta(0.001, 0.001)
    f(rng, 5, 7, S) | f(5, 7)
    t(rng, 0.25, S) | t(0.25)
    wald(rng, 1000, S) | invgauss(1000)
    geometric(rng, 0.125, (size,)) | geom(0.125)
    rademacher(rng, (size,)) | {-1: 0.5, 1: 0.5}
"""
# A line is: the call | the audit's kind.
NUMPY_AUDITS = """
    normal(loc, scale, size) | normal
    uniform(low, high, size) | uniform
    integers(low, high, size) | integers
    binomial(n, p, size) | binomial
    poisson(mean, size) | poisson
    gamma(shape, scale, size) | gamma
    beta(a, b, size) | beta
    choice(len(probs), size, p=probs) | categorical
    multinomial(n, probs, size) | multinomial
    permutation(n) | permutation
"""
TORCH_AUDITS = """
    nn.functional.dropout(x, rate) | dropout
    randint(low, high, (size,)) | integers
    randperm(n) | permutation
    multinomial(weights, k) | without-replacement
    binomial(torch.full((size,), float(n)), torch.full((size,), p)) | binomial
    poisson(torch.full((size,), mean)) | poisson
    nn.init.trunc_normal_(torch.empty(size), loc, scale, low, high) | truncated-normal
    nn.functional.gumbel_softmax(logits.expand(size, -1), hard=True).argmax(1) | logits
    distributions.Categorical(logits=logits).sample([size]) | logits
    distributions.Beta(a, b).sample([size]) | beta
"""
JAX_AUDITS = """
    randint(rng, (size,), low, high) | integers
    permutation(rng, n) | permutation
    categorical(rng, logits, shape=(size,)) | logits
    choice(rng, len(probs), (size,), p=probs) | categorical
    binomial(rng, n, p, (size,)) | binomial
    poisson(rng, mean, (size,)) | poisson
    truncated_normal(rng, (low - loc) / scale, (high - loc) / scale, (size,)) * scale + loc \
        | truncated-normal
"""


def _lines(table: str) -> Iterator[tuple[str, str, str]]:
    """The function's name, its call, and what follows the bar."""
    for line in table.strip().splitlines():
        call, _, rest = (part.strip() for part in line.rpartition(" | "))
        yield call.partition("(")[0].replace("E.", "Tensor."), call, rest


def _law(text: str) -> str:
    return text if text[0] in "[{" else f"stats.{text}".replace("log(", "np.log(")


def _filled(call: str, dtype: str) -> str:
    for mark, text in (
        (r"\bS\b", "shape=(size,), dtype=D"),
        (r"\bE\b", "torch.empty(size, dtype=D)"),
        (r"\bT\(([^)]*)\)", r"torch.tensor(\1, dtype=D)"),
        (r"\bD\b", dtype),
    ):
        call = re.sub(mark, text, call)
    return call.replace("torch.torch.", "torch.")


def entries() -> Iterator[Entry]:
    for library, form, module, dtypes, table in (
        ("numpy", "rng.{}", "np", FLOATS[:2], NUMPY_IN_BOTH_DTYPES),
        ("numpy", "rng.{}", "np", ["float64"], NUMPY),
        ("random", "[rng.{} for _ in range(size)]", "", ["float64"], RANDOM),
        ("torch", "torch.{}", "torch", FLOATS, TORCH),
        ("torch", "torch.{}", "torch", ["float32"], TORCH_IN_ONE_DTYPE),
        ("jax", "jax.random.{}", "jnp", FLOATS, JAX),
        ("jax", "jax.random.{}", "jnp", ["float32"], JAX_IN_ONE_DTYPE),
    ):
        for dtype in dtypes:
            for name, call, law in _lines(table):
                source = _filled(form.format(call), f"{module}.{dtype}")
                yield Entry(library, name, dtype, source, _law(law))
    for name, shapes in dict([*distcont, *distdiscrete]).items():
        if isinstance(name, str):
            law = f"stats.{name}({', '.join(map(str, shapes))})"
            yield Entry("scipy", name, "float64", f"{law}.rvs(size, rng)", law)
    for library, form, dtype, table in (
        ("numpy", "rng.{}", "float64", NUMPY_AUDITS),
        ("torch", "torch.{}", "float32", TORCH_AUDITS),
        ("jax", "jax.random.{}", "float32", JAX_AUDITS),
    ):
        for name, call, kind in _lines(table):
            yield Entry(library, name, dtype, form.format(call), kind=kind)
