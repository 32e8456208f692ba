"""Every class of `torch.distributions`, with its `sample` judged against its own `log_prob`.

Each class is swept at ordinary parameters, in float32 and in float64. A family of single numbers
is also audited in float32, with a search over ranges of its parameters.
"""

import importlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..entry import FULL_FLOATS, Element, Entry

_MODULE = "torch.distributions"
#: These classes have no `sample` of their own.
_ABSTRACT = {"Distribution", "ExponentialFamily"}


class Parameter(NamedTuple):
    """An ordinary value, and the range that an audit searches. With no range, it stays fixed."""

    ordinary: float
    searched: tuple[float, float] | None = None


def _shape(ordinary: float) -> Parameter:
    return Parameter(ordinary, (0.001, 10_000.0))


def _moderate(ordinary: float) -> Parameter:
    """Make a parameter that is a power of the values, and so soon takes them out of float32."""
    return Parameter(ordinary, (0.25, 100.0))


_LOC = Parameter(0.5)
_SCALE = Parameter(2.0, (0.01, 100.0))
_CHANCE = Parameter(0.25, (0.0001, 0.9999))
_TRIALS = Parameter(20, (1, 100_000))
_FAMILIES = {
    "Bernoulli": {"probs": _CHANCE},
    "Beta": {"concentration1": _shape(2.0), "concentration0": _shape(5.0)},
    "Binomial": {"probs": _CHANCE, "total_count": _TRIALS},
    "Cauchy": {"loc": _LOC, "scale": _SCALE},
    "Chi2": {"df": _shape(3.0)},
    "ContinuousBernoulli": {"probs": _CHANCE},
    "Exponential": {"rate": _SCALE},
    "FisherSnedecor": {"df1": _moderate(5.0), "df2": _moderate(7.0)},
    "Gamma": {"concentration": _shape(2.5), "rate": Parameter(2.0)},
    "GeneralizedPareto": {
        "loc": Parameter(0.0),
        "scale": Parameter(2.0),
        "concentration": Parameter(0.25, (-2.0, 2.0)),
    },
    "Geometric": {"probs": _CHANCE},
    "Gumbel": {"loc": _LOC, "scale": _SCALE},
    "HalfCauchy": {"scale": _SCALE},
    "HalfNormal": {"scale": _SCALE},
    "InverseGamma": {"concentration": _moderate(3.0), "rate": Parameter(2.0)},
    "Kumaraswamy": {"concentration1": _moderate(2.0), "concentration0": _moderate(5.0)},
    "Laplace": {"loc": _LOC, "scale": _SCALE},
    "LogNormal": {"loc": _LOC, "scale": Parameter(0.75, (0.01, 10.0))},
    "NegativeBinomial": {"probs": Parameter(0.75, (0.01, 0.99)), "total_count": _moderate(5.0)},
    "Normal": {"loc": _LOC, "scale": _SCALE},
    "Pareto": {"scale": Parameter(2.0), "alpha": _moderate(3.0)},
    "Poisson": {"rate": _shape(12.0)},
    "RelaxedBernoulli": {"temperature": Parameter(2.0, (0.1, 10.0)), "probs": Parameter(0.25)},
    "StudentT": {"df": _moderate(4.0), "loc": _LOC, "scale": Parameter(2.0)},
    "Uniform": {"low": Parameter(0.0), "high": _SCALE},
    "VonMises": {"loc": _LOC, "concentration": _shape(4.0)},
    "Weibull": {"scale": Parameter(2.0), "concentration": _moderate(1.5)},
    "relaxed_bernoulli.LogitRelaxedBernoulli": {
        "temperature": Parameter(2.0, (0.1, 10.0)),
        "probs": Parameter(0.25),
    },
}


def _tensor(values: object) -> str:
    return f"torch.tensor({values}, dtype=dtype)"


_PROBS = _tensor([0.125, 0.5, 0.0625, 0.3125])
_MEANS = _tensor([-1.0, 0.5, 3.0])
_DEVIATIONS = _tensor([0.5, 1.0, 2.0])
_COVARIANCE = _tensor([[2.0, 0.5, -0.25], [0.5, 1.0, 0.25], [-0.25, 0.25, 1.5]])
_NORMALS = f"{_MODULE}.Normal({_MEANS}, {_DEVIATIONS})"
#: The arguments of the classes that take vectors, matrices or other distributions.
_OTHER_CLASSES = {
    "Categorical": f"probs={_PROBS}",
    "Dirichlet": f"concentration={_DEVIATIONS}",
    "Independent": f"{_NORMALS}, 1",
    "LKJCholesky": f"dim=3, concentration={_tensor(1.0)}",
    "LogisticNormal": f"loc={_MEANS}, scale={_DEVIATIONS}",
    "LowRankMultivariateNormal": (
        f"loc={_MEANS}, cov_factor={_tensor([[1.0], [-0.5], [2.0]])}, cov_diag={_DEVIATIONS}"
    ),
    "MixtureSameFamily": f"{_MODULE}.Categorical({_tensor([0.25, 0.125, 0.625])}), {_NORMALS}",
    "Multinomial": f"total_count=20, probs={_PROBS}",
    "MultivariateNormal": f"loc={_MEANS}, covariance_matrix={_COVARIANCE}",
    "OneHotCategorical": f"probs={_PROBS}",
    "OneHotCategoricalStraightThrough": f"probs={_PROBS}",
    "RelaxedOneHotCategorical": f"temperature={_tensor(2.0)}, probs={_PROBS}",
    "TransformedDistribution": (
        f"{_MODULE}.Normal({_tensor(0.5)}, 0.75), {_MODULE}.TanhTransform()"
    ),
    "Wishart": f"df={_tensor(5.0)}, covariance_matrix={_COVARIANCE}",
    "relaxed_categorical.ExpRelaxedCategorical": f"temperature={_tensor(2.0)}, probs={_PROBS}",
}
#: The numbers by which a wrong law of vectors or matrices is shown. In a Cholesky factor, the first
#: column holds correlations. Under the LKJ law each of those is a beta on (-1, 1), whose two shapes
#: are concentration - 1 + dim / 2.
_ELEMENTS = {
    "LKJCholesky": Element(
        index="2, 0",
        law="stats.beta(1.5, 1.5, loc=-1, scale=2)",
        name="a correlation between the first and third variables",
    ),
}


def distribution(name: str, parameters: Mapping[str, object]) -> str:
    """Write source for a distribution of single numbers, whose first parameter sets its dtype."""
    (first, value), *others = parameters.items()
    arguments = [f"{first}={_tensor(value)}", *(f"{other}={value}" for other, value in others)]
    return f"{_MODULE}.{name}({', '.join(arguments)})"


def _subclasses(base: type) -> Iterator[type]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def classes_without_an_entry() -> set[str]:
    """Return the names of the installed PyTorch's classes that the tables above do not have."""
    base = importlib.import_module(_MODULE).Distribution
    installed = {each.__name__ for each in _subclasses(base) if each.__module__.startswith(_MODULE)}
    listed = {name.rpartition(".")[2] for name in (*_FAMILIES, *_OTHER_CLASSES)}
    return installed - listed - _ABSTRACT


def _audit_entry(name: str, parameters: Mapping[str, Parameter]) -> Entry:
    searched = {label: each for label, each in parameters.items() if each.searched}
    sources = {
        label: label if each.searched else each.ordinary for label, each in parameters.items()
    }
    law = distribution(name, sources)
    names = ", ".join(searched)
    kind = (
        f"wb.Kind({name!r}, lambda {names}: {law}, "
        f"ordinary=[{tuple(each.ordinary for each in searched.values())}], "
        f"ranges={[each.searched for each in searched.values()]}, arguments='{names}, size')"
    )
    return Entry("torch", "float32", f"{law}.sample([size])", kind=kind)


def torch_distribution_entries() -> Iterator[Entry]:
    laws = {
        name: distribution(name, {label: each.ordinary for label, each in parameters.items()})
        for name, parameters in _FAMILIES.items()
    }
    laws |= {name: f"{_MODULE}.{name}({arguments})" for name, arguments in _OTHER_CLASSES.items()}
    for dtype in FULL_FLOATS:
        for name, law in laws.items():
            call = f"{law}.sample([size])"
            yield Entry("torch", dtype, call, law=law, element=_ELEMENTS.get(name))
    for name, parameters in _FAMILIES.items():
        yield _audit_entry(name, parameters)
