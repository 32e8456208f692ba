"""`torch.distributions` objects as laws: each is judged by its own `log_prob`."""

import math
import pickle

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.validation.laws.base import NotNormalised
from workbench.validation.laws.reading import read_law

from support import optional_library

# Each is source that is evaluated with the names of `torch.distributions`, and those in `make`.
NUMBERS = [
    "Bernoulli(0.3)",
    "Beta(0.3, 0.2)",
    "Binomial(20, t(0.3))",
    "Categorical(p)",
    "Cauchy(1.0, 2.0)",
    "Chi2(3.0)",
    "ContinuousBernoulli(0.3)",
    "Exponential(2.0)",
    "FisherSnedecor(3.0, 5.0)",
    "Gamma(0.01, 3.0)",
    "GeneralizedPareto(1.0, 2.0, -0.3)",
    "Geometric(0.2)",
    "Gumbel(1.0, 2.0)",
    "HalfCauchy(2.0)",
    "HalfNormal(2.0)",
    "InverseGamma(3.0, 2.0)",
    "Kumaraswamy(0.5, 0.5)",
    "Laplace(1.0, 2.0)",
    "LogNormal(0.0, 1.0)",
    "NegativeBinomial(5.0, t(0.4))",
    "Normal(1.0, 2.0)",
    "Pareto(2.0, 3.0)",
    "Poisson(4.0)",
    "RelaxedBernoulli(t(0.1), t(0.3))",
    "StudentT(3.0, 1.0, 2.0)",
    "Uniform(1.0, 3.0)",
    "VonMises(1.0, 2.0)",
    "Weibull(2.0, 1.5)",
    "MixtureSameFamily(Categorical(p), Normal(t([0.0, 1e3, -7]), t([1, 0.01, 1e-3])))",
    "MixtureSameFamily(Categorical(p), Pareto(10 * p, 2.0))",
    "MixtureSameFamily(Categorical(p), Poisson(t([1, 30, 1e3])))",
    "MixtureSameFamily(Categorical(p), VonMises(10 * p, 30.0))",
    "TransformedDistribution(Exponential(1.0), AffineTransform(3.0, -2.0))",
    "TransformedDistribution(Normal(0.0, 5.0), TanhTransform(cache_size=1))",
    "TransformedDistribution(Poisson(3.0), AffineTransform(1.0, 1.0))",
]
ROWS = [
    "Bernoulli(logits=t([-4.0, 0, 2]))",
    "Categorical(P)",
    "Gamma(P + 0.1, 2.0)",
    "Dirichlet(4 * p)",
    "Dirichlet(P + 0.5)",
    "Independent(Normal(P, 1.0), 2)",
    "LKJCholesky(2, 1.5)",
    "LogisticNormal(P, 1.0)",
    "LowRankMultivariateNormal(p, P.T, p)",
    "Multinomial(20, p)",
    "MultivariateNormal(P[:, :2], precision_matrix=C)",
    "OneHotCategorical(P)",
    "OneHotCategoricalStraightThrough(p)",
    "RelaxedOneHotCategorical(t(0.1), p, validate_args=False)",
    "TransformedDistribution(Independent(Normal(p, 1.0), 1), TanhTransform())",
    "Wishart(t(6.0), C)",
]


@pytest.fixture
def torch():
    return optional_library("torch")


@pytest.fixture
def make(torch):
    t = torch.tensor
    names = vars(torch.distributions) | {
        "t": t,
        "p": t([0.2, 0.3, 0.5]),
        "P": t([[0.2, 0.3, 0.5], [0.9, 0.1, 0.0]]),
        "C": t([[2.0, 0.5], [0.5, 1.0]]),
    }
    return lambda source: eval(source, names)


def verdict(draws, law):
    return wb.check(draws, law, ordered=False).verdict


def codes(draws, law):
    return [row.code for row in wb.check(draws, law).failures]


def shifted(d, shift):
    """Make a distribution's `log_prob` too large by `shift`."""

    class Shifted(type(d)):
        def log_prob(self, value):
            logs = super().log_prob(value)
            return logs + logs.new_tensor(shift)

    d.__class__ = Shifted
    return d


def test_every_class_of_torch_is_tried(torch):
    kinds = torch.distributions
    classes = {
        name
        for name, each in vars(kinds).items()
        if isinstance(each, type) and issubclass(each, kinds.Distribution)
    }
    tried = {source.partition("(")[0] for source in NUMBERS + ROWS}
    assert classes - tried == {"Distribution", "ExponentialFamily"}


@pytest.mark.parametrize("source", NUMBERS)
def test_single_numbers_follow_their_log_prob(make, source):
    d = make(source)
    draws = d.sample((5000,))
    assert verdict(draws, d) == "pass"
    assert verdict(draws.maximum(d.sample((5000,))), d) == "fail"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Singular sample")
@pytest.mark.parametrize("source", ROWS)
def test_rows_follow_their_log_prob(make, source):
    d = make(source)
    assert wb.check(lambda size: d.sample((size,)), d, n=4000).passed
    # Keeping the likelier of two draws gives possible draws of a wrong law.
    first, second = d.sample((4000,)), d.sample((4000,))
    is_better = (d.log_prob(second) - d.log_prob(first)).reshape(4000, -1).sum(1) > 0
    first[is_better] = second[is_better]
    assert verdict(first, d) == "fail"


@pytest.mark.parametrize("source", ["Normal(p, 1.0)", "MultivariateNormal(P[:, :2], C)"])
def test_elements_of_a_batch_must_be_independent(make, source):
    d = make(source)
    shared_noise = (d.sample((2000,)) - d.mean)[:, :1]
    assert wb.check(d.mean + shared_noise, d).verdict == "fail"


def test_float32_parameters_are_judged_in_float64_and_nothing_is_changed(torch):
    loc = torch.tensor(0.1, requires_grad=True)
    d = torch.distributions.LogNormal(2 * loc, 0.7, validate_args=True)
    before = dict(vars(d)), dict(vars(d.base_dist)), torch.get_rng_state()
    law = pickle.loads(pickle.dumps(read_law(d)))
    exact = stats.lognorm(d.scale.item(), scale=math.exp(d.loc.item()))
    assert law.sf(200) == pytest.approx(exact.sf(200), rel=1e-10)
    assert (vars(d), vars(d.base_dist)) == before[:2]
    assert torch.equal(torch.get_rng_state(), before[2])
    assert (loc.grad, torch.get_default_dtype()) == (None, torch.float32)


def test_a_logit_that_was_cached_in_float32_is_not_used(torch):
    d = torch.distributions.Bernoulli(1e-10)
    assert d.logits > -16  # float32 has clamped it.
    assert read_law(d).sf(0) == pytest.approx(1e-10, rel=1e-6)


def test_log_prob_decides_although_sample_and_cdf_agree(torch):
    class TooWide(torch.distributions.Normal):
        def log_prob(self, value):
            return torch.distributions.Normal(self.loc, 1.2 * self.scale).log_prob(value)

    d = TooWide(0.0, 1.0)
    assert verdict(d.sample((10_000,)), d) == "fail"
    assert verdict(1.2 * d.sample((10_000,)), d) == "pass"


@pytest.mark.parametrize(
    ("source", "shift", "message"),
    [
        ("Normal(0.0, 1.0)", math.log(2), "integrate to 2"),
        ("HalfNormal(1.0)", -math.log(2), "integrate to 0.5"),
        ("Poisson(3.0)", 0.001, "sum to 1.001"),
        ("Gamma(p, 1.0)", [0, 0, 0.1], r"element \[2\] they integrate to 1.105"),
        ("Normal(0.0, 1.0)", math.nan, "NaN"),
        ("Categorical(p)", 0.1, "sum to 1.105"),
        *[(source, 0.01, "plus 0.01, so its total is not 1") for source in ROWS[3:]],
    ],
)
def test_a_log_prob_that_is_off_by_a_constant_is_refused(make, source, shift, message):
    with pytest.raises(ValueError, match=message):
        read_law(shifted(make(source), shift))


@pytest.mark.parametrize(
    "source",
    [
        "Dirichlet(p.repeat(1000))",
        "MultivariateNormal(p.repeat(50), p.repeat(50).diag())",
        "Multinomial(10**5, p)",
        "Normal(t(0.0).half(), 1.0)",
        "Categorical(p.half())",
    ],
)
def test_neither_long_draws_nor_16_bits_hide_a_constant(make, source):
    draws = make(source).sample((2,))
    assert codes(draws, shifted(make(source), 0.01)) == ["not-normalised"]


def test_a_constant_that_16_bits_may_explain_neither_passes_nor_fails(make):
    with pytest.raises(ValueError, match=r"integrate to 1\.01"):
        wb.check([0.0], shifted(make("Normal(t(0.0).bfloat16(), 1.0)"), 0.01))


@pytest.mark.parametrize("dtype", ["half", "bfloat16"])
def test_weights_that_were_normalised_in_16_bits_are_sound(make, dtype):
    weights = f"Categorical(logits=(7 * p).{dtype}())"
    mixture = read_law(make(f"MixtureSameFamily({weights}, Normal(t([-99.0, 0, 99]), 1.0))"))
    assert mixture.sf(50) == pytest.approx(0.73, abs=0.01)


def test_extra_mass_that_only_the_draws_reveal_is_refused(torch):
    class Spiked(torch.distributions.Normal):
        def log_prob(self, value):
            spike = torch.distributions.Normal(1234567.0, 0.001).log_prob(value)
            return torch.logaddexp(super().log_prob(value), spike)

    law = read_law(Spiked(0.0, 1.0))
    with pytest.raises(ValueError, match="total 2, and not 1"):
        wb.check([0.3, 1234567.0002], law)


def test_a_vector_log_prob_that_is_wrong_only_far_out_is_refused(torch):
    class Floored(torch.distributions.MultivariateNormal):
        def log_prob(self, value):
            return super().log_prob(value).clamp(min=-30)

    with pytest.raises(ValueError, match="is not the density"):
        read_law(Floored(torch.zeros(2), torch.eye(2)))


@pytest.mark.parametrize("declared", ["real", "unit_interval", "nonnegative_integer", None])
def test_a_wrong_support_is_mended_only_if_it_gives_no_total(torch, declared):
    kinds = torch.distributions

    class Own(kinds.Distribution):
        def sample(self, sample_shape=()):
            return torch.empty(sample_shape).exponential_(2)

        def log_prob(self, value):
            return math.log(2) - 2 * value

    if declared:
        Own.support = getattr(kinds.constraints, declared)
    state = torch.get_rng_state()
    if declared in ("real", None):
        law = read_law(Own(validate_args=False))
        assert law.sf(3) == pytest.approx(math.exp(-6), rel=1e-9)
        assert "taken on the numbers from 0 to inf" in law.name
    else:
        with pytest.raises(NotNormalised, match="mend `support`"):
            read_law(Own(validate_args=False))
    assert torch.equal(torch.get_rng_state(), state)


def test_a_lost_factor_of_2_is_not_excused_by_another_range(torch):
    kinds = torch.distributions

    class OneSided(kinds.Laplace):
        def sample(self, sample_shape=()):
            return super().sample(sample_shape).abs()

        def log_prob(self, value):
            return -value.abs()

    class TwoSided(kinds.HalfNormal):
        def sample(self, sample_shape=()):
            return self.base_dist.sample(sample_shape)

        def log_prob(self, value):
            return self.base_dist.log_prob(value)

    for d in OneSided(0.0, 1.0), TwoSided(1.0):
        assert codes(d.sample((1000,)), d) == ["not-normalised"]
    OneSided.support = None
    with pytest.raises(ValueError, match="Give OneSided a `support`"):
        wb.check([1.0], OneSided(0.0, 1.0))


def test_a_log_prob_may_use_a_float32_network_and_validate_for_itself(torch):
    kinds = torch.distributions
    layer = torch.nn.Linear(1, 1)
    torch.nn.init.constant_(layer.weight, 2)
    torch.nn.init.constant_(layer.bias, -2)

    class Flow(kinds.Distribution):
        support = kinds.constraints.real

        def log_prob(self, value):
            return kinds.Exponential(1.0).log_prob(layer(value[..., None])[..., 0]) + math.log(2)

    assert read_law(Flow(validate_args=False)).sf(3) == pytest.approx(math.exp(-4), rel=1e-9)
    assert layer.weight.dtype == torch.float32


def test_lkj_factors_from_the_onion_method(torch):
    """Row k of a factor has the squared length beta(k / 2, ...), left of its diagonal."""
    rng, n = np.random.default_rng(0), 4000

    def onion(first_shape):
        factors = np.zeros((n, 4, 4))
        factors[:, 0, 0] = 1
        for k in range(1, 4):
            y = rng.beta(first_shape(k), 2 + (3 - k) / 2, (n, 1))
            z = rng.normal(size=(n, k))
            factors[:, k, :k] = np.sqrt(y) * z / np.linalg.norm(z, axis=1, keepdims=True)
            factors[:, k, k] = np.sqrt(1 - y[:, 0])
        return factors.astype(np.float32)

    d = torch.distributions.LKJCholesky(4, 2.0)
    assert verdict(onion(lambda k: k / 2), d) == "pass"
    assert verdict(onion(lambda k: k - 0.5), d) == "fail"


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("Normal", TypeError, "needs its parameters"),
        ("TransformedDistribution(Normal(0.0, 1.0), AbsTransform())", TypeError, "log_prob"),
        ("TransformedDistribution(Dirichlet(p), ExpTransform())", ValueError, "wb.compare"),
        ("Normal(p.repeat(10**5), 1.0)", ValueError, "check a part"),
        ("Normal(0.0, -1.0, validate_args=False)", ValueError, "Check the parameters"),
    ],
)
def test_what_cannot_be_judged_is_refused(make, source, error, message):
    with pytest.raises(error, match=message):
        wb.check([0.0], make(source))


def test_a_log_prob_that_does_not_total_1_fails_a_check_and_a_search(torch):
    class Forgetful(torch.distributions.Exponential):
        def log_prob(self, value):
            return super().log_prob(value) + 0.1 * (4 <= self.rate < 6)

    def draw(rate, size):
        return Forgetful(rate).sample((size,))

    assert [row.code for row in wb.check(draw(5.0, 100), Forgetful(5.0)).failures] == [
        "not-normalised"
    ]
    kind = wb.Kind("forgetful", Forgetful, [(1.0,)], ranges=[(1, 10)])
    (failure,) = wb.audit(kind, draw, draws=100_000).failures
    assert failure.details["region"]["rate"] == pytest.approx([4, 6], rel=0.1)
