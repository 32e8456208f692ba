"""PyTorch's samplers, against SciPy's laws. `torch_distributions.py` uses their own `log_prob`.

They all draw from the global generator, which the validator seeds, so no call mentions `rng`.
"""

from collections.abc import Iterator

from ..entry import FULL_FLOATS, HALF_FLOATS, Entry
from .torch_distributions import distribution

_EMPTY = "torch.empty(size, dtype=dtype)"


def _sample(name: str, **parameters: float) -> str:
    return f"{distribution(name, parameters)}.sample([size])"


#: Each call is paired with its law.
_IN_EVERY_DTYPE = {
    "torch.rand(size, dtype=dtype)": "stats.uniform()",
    "torch.randn(size, dtype=dtype)": "stats.norm()",
    f"{_EMPTY}.uniform_(2, 3)": "stats.uniform(loc=2, scale=1)",
    f"{_EMPTY}.cauchy_()": "stats.cauchy()",
    f"{_EMPTY}.exponential_()": "stats.expon()",
    f"{_EMPTY}.geometric_(p=0.125)": "stats.geom(0.125)",
    f"{_EMPTY}.log_normal_(mean=0, std=1)": "stats.lognorm(1)",
    f"torch.nn.init.trunc_normal_({_EMPTY})": "stats.truncnorm(-2, 2)",
    "torch.bernoulli(torch.full([size], 2**-10, dtype=dtype))": "[1 - 2**-10, 2**-10]",
    "torch.poisson(torch.full([size], 3, dtype=dtype))": "stats.poisson(3)",
    _sample("Beta", concentration1=0.5, concentration0=2): "stats.beta(0.5, 2)",
    _sample("ContinuousBernoulli", probs=0.25): "stats.truncexpon(np.log(3), 0, 1 / np.log(3))",
    _sample("Gamma", concentration=0.5, rate=1): "stats.gamma(0.5)",
    _sample("GeneralizedPareto", loc=0, scale=1, concentration=0.25): "stats.genpareto(0.25)",
    _sample("Geometric", probs=0.125): "stats.geom(0.125, loc=-1)",
    _sample("Gumbel", loc=0, scale=1): "stats.gumbel_r()",
    _sample("HalfCauchy", scale=1): "stats.halfcauchy()",
    _sample("InverseGamma", concentration=3, rate=1): "stats.invgamma(3)",
    _sample("Laplace", loc=0, scale=1): "stats.laplace()",
    _sample("Pareto", scale=1, alpha=3): "stats.pareto(3)",
    _sample("StudentT", df=4): "stats.t(4)",
    _sample("Uniform", low=2, high=3): "stats.uniform(loc=2, scale=1)",
    _sample("VonMises", loc=0, concentration=4): "stats.vonmises(4)",
    _sample("Weibull", scale=1, concentration=1.5): "stats.weibull_min(1.5)",
}
_IN_FLOAT32 = {
    _sample("Beta", concentration1=0.01, concentration0=0.01): "stats.beta(0.01, 0.01)",
    _sample("Beta", concentration1=0.001, concentration0=0.001): "stats.beta(0.001, 0.001)",
    _sample("Kumaraswamy", concentration1=1, concentration0=2): "stats.beta(1, 2)",
    _sample("Kumaraswamy", concentration1=1, concentration0=1000): "stats.beta(1, 1000)",
    _sample("NegativeBinomial", total_count=5, probs=0.7): "stats.nbinom(5, 0.3)",
    _sample("StudentT", df=0.25): "stats.t(0.25)",
    "torch.multinomial(torch.tensor([1.0] * 50_000 + [0.001] * 50_000), size, replacement=True)": (
        "[1 / 50_050] * 50_000 + [0.001 / 50_050] * 50_000"
    ),
}
#: Each call is paired with the kind of its audit, whose arguments it uses.
_AUDITED = {
    "torch.nn.functional.dropout(x, p=rate)": "dropout",
    "torch.randint(low=low, high=high, size=[size])": "integers",
    "torch.randperm(n)": "permutation",
    "torch.multinomial(weights, num_samples=k)": "without-replacement",
    "torch.binomial(count=torch.full([size], float(n)), prob=torch.full([size], p))": "binomial",
    "torch.poisson(torch.full([size], mean))": "poisson",
    "torch.nn.init.trunc_normal_(torch.empty(size), mean=loc, std=scale, a=low, b=high)": (
        "truncated-normal"
    ),
    "torch.nn.functional.gumbel_softmax(logits.expand(size, -1), hard=True).argmax(1)": "logits",
    "torch.distributions.Categorical(logits=logits).sample([size])": "logits",
    "torch.distributions.Beta(concentration1=a, concentration0=b).sample([size])": "beta",
}


def torch_entries() -> Iterator[Entry]:
    for dtype in (*FULL_FLOATS, *HALF_FLOATS):
        for call, law in _IN_EVERY_DTYPE.items():
            yield Entry("torch", dtype, call, law=law)
    for call, law in _IN_FLOAT32.items():
        yield Entry("torch", "float32", call, law=law)
    for call, kind in _AUDITED.items():
        yield Entry("torch", "float32", call, kind=kind)
