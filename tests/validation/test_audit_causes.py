"""An audit names a cause where the evidence singles it out, and names none for a rival."""

from functools import partial

import numpy as np
import pytest
from scipy import special

import workbench as wb
from workbench.gallery import FAULTS

import token_samplers
from support import BFLOAT16


@pytest.fixture
def g():
    return np.random.default_rng(0)


def masked(x, kept, rate):
    return np.where(kept, x, 0) / (1 - rate if rate < 1 else 1)


def sharing(noise_shape_of):
    """A dropout that is sound for the noise shape that this function gives for each shape."""
    return lambda g, x, rate: masked(x, g.random(noise_shape_of(x.shape)) >= rate, rate)


def alpha_dropout(g, x, rate):
    saturation = -1.7580993408473766
    a = ((1 - rate) * (1 + rate * saturation**2)) ** -0.5 if rate < 1 else 0
    return a * (np.where(g.random(x.shape) >= rate, x, saturation) - saturation * rate)


def scaled_by(factor):
    return lambda g, x, rate: x * (g.random(x.shape) >= rate) * factor(rate)


def with_backward(backward):
    def dropout(g, x, rate):
        kept = g.random(x.shape) >= rate
        y = masked(x, kept, rate)
        return y, lambda grad: backward(grad, y, rate)

    return dropout


def classes(g, weights, size):
    weights = np.asarray(weights, float)
    return g.choice(weights.size, size, p=weights / weights.sum())


def from_logits(change):
    return lambda g, logits, size: classes(g, special.softmax(change(logits).astype(float)), size)


def ignoring_strides(g, probs, size):
    return classes(g, np.lib.stride_tricks.as_strided(probs, strides=(probs.itemsize,)), size)


def swapping(partner):
    def shuffle(g, n):
        order = np.arange(n)
        for i in range(n - 1, 0, -1):
            j = partner(g, i, n)
            order[[i, j]] = order[[j, i]]
        return order

    return shuffle


def first_is_zero(g, loc, scale, size):
    return np.r_[0, g.normal(loc, scale, size - 1)]


def of_gallery(name):
    return lambda g, *arguments: FAULTS[name].make(g)(*arguments)


#: A kind, a case, and samplers that fail it, each under words of its cause. A rival fails the same
#: case in another way, and must be given no cause.
CAUSES = [
    (
        "dropout",
        "rate 0.01",
        {
            "evaluation mode": lambda g, x, rate: x,
            "no scaling at all": scaled_by(lambda rate: 1),
            "multiplying by 1 - rate": scaled_by(lambda rate: 1 - rate),
            "dividing by rate": scaled_by(lambda rate: 1 / rate),
            "scaling twice": scaled_by(lambda rate: (1 - rate) ** -2),
        },
        [alpha_dropout, scaled_by(lambda rate: 0.99), scaled_by(lambda rate: 1 + 2 * rate)],
    ),
    ("dropout", "a strided view", {"strides": of_gallery("stride-ignored")}, [alpha_dropout]),
    (
        "dropout",
        "rate 1",
        {"1 - rate, which is 0": of_gallery("rate-one-gives-nan")},
        [lambda g, x, rate: x * np.nan],
    ),
    (
        "dropout",
        "the gradient where x is 0",
        {"guesses the mask": with_backward(lambda grad, y, rate: masked(grad, y != 0, rate))},
        [with_backward(lambda grad, y, rate: 0 * grad)],
    ),
    (
        "dropout",
        "inputs of any sign and size",
        {"depends on x": lambda g, x, r: masked(x, g.random(x.shape) >= r * (x > 0), r)},
        [lambda g, x, rate: masked(x, g.random(x.shape) >= rate / 2, rate)],
    ),
    (
        "normal",
        "many calls of size 9",
        {
            "first position": first_is_zero,
            "same random numbers": lambda g, *rest: np.random.default_rng(0).normal(*rest),
        },
        [lambda g, loc, scale, size: g.normal(loc + 1, scale, size)],
    ),
    (
        "normal",
        "loc 3, scale 1.5",
        {
            "the variance": lambda g, loc, scale, size: g.normal(loc, scale**0.5, size),
            "before scaling": lambda g, loc, scale, size: g.normal(loc, 1, size) * scale,
        },
        [
            lambda g, loc, scale, size: g.normal(loc, 1.1 * scale, size),
            lambda g, loc, scale, size: np.sqrt(g.normal(loc, scale, size)),
        ],
    ),
    (
        "uniform",
        "[-3, 5)",
        {"high taken for the width": lambda g, low, high, size: low + high * g.random(size)},
        [lambda g, low, high, size: low + (high - low) * g.random(size) ** 1.1],
    ),
    (
        "integers",
        "[0, 1,610,612,736)",
        {"remainder": lambda g, low, high, size: g.integers(2**32, size=size) % high},
        [lambda g, low, high, size: (high * g.random(size) ** 1.1).astype(int)],
    ),
    (
        "binomial",
        "n 4,096, p 0.03125",
        {
            "Poisson": lambda g, n, p, size: g.poisson(n * p, size),
            "normal": lambda g, n, p, size: g.normal(n * p, (n * p * (1 - p)) ** 0.5, size).round(),
        },
        [lambda g, n, p, size: g.binomial(n, 1.01 * p, size)],
    ),
    (
        "categorical",
        "a strided view",
        {"strides": ignoring_strides},
        [lambda g, probs, size: classes(g, probs**2, size)],
    ),
    (
        "categorical",
        "zeros at both ends",
        {"probability 0": lambda g, p, size: classes(g, np.where(p == 0, 0.1, p), size)},
        [lambda g, probs, size: classes(g, probs, size) + 1],
    ),
    (
        "logits",
        "logits near 1000",
        {"before the largest is subtracted": of_gallery("logits-overflow")},
        [from_logits(lambda logits: logits / 2)],
    ),
    (
        "logits",
        "logits that need every bit",
        {"fewer bits": from_logits(lambda logits: logits.astype(BFLOAT16))},
        [from_logits(lambda logits: logits * 2)],
    ),
    (
        "permutation",
        "3 items",
        {
            "any position": swapping(lambda g, i, n: g.integers(n)),
            "never leaves": swapping(lambda g, i, n: g.integers(i)),
        },
        [lambda g, n: np.argsort(g.random(n) + np.arange(n) / 4)],
    ),
    (
        "tokens",
        "rare tokens",
        {"passed where logits belong": token_samplers.FAULTY["probabilities as logits"][0]},
        [lambda g, logits, *settings: (logits * np.nan).argmax(axis=1)],
    ),
    (
        "bernoulli",
        "extreme words",
        {"too few bits": lambda g, p, size: np.floor(g.random(size) * 256) / 256 < p},
        [lambda g, p, size: g.random(size) < 0.999 * p],
    ),
]


def first_failure(kind, fn, case, **options):
    # A binomial's cases ask for millions of draws, which these gross faults do not need.
    effort = {"draws": 300_000} if kind == "binomial" else {"seconds": None}
    options |= {"rng_library": "numpy", "seed": 0, **effort}
    return wb.audit(kind, fn, case=case, **options).failures[0]


@pytest.mark.parametrize(
    ("kind", "case", "words", "fn"),
    [
        pytest.param(kind, case, words, fn, id=f"{kind}: {words}")
        for kind, case, mistakes, _ in CAUSES
        for words, fn in mistakes.items()
    ],
)
def test_a_mistake_is_named(kind, case, words, fn):
    failure = first_failure(kind, fn, case)
    assert words in failure.cause
    assert failure.cause in failure.message


@pytest.mark.parametrize(
    ("kind", "case", "fn"),
    [
        pytest.param(kind, case, fn, id=f"{kind}: {case}")
        for kind, case, _, rivals in CAUSES
        for fn in rivals
    ],
)
def test_a_rival_is_given_no_cause(kind, case, fn):
    assert "Likely cause" not in first_failure(kind, fn, case).message


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_no_case_blames_an_identity_or_alpha_dropout_on_a_scale_or_strides(g, dtype):
    def causes(fn):
        return {row.cause for row in wb.audit("dropout", fn, dtype=dtype, draws=300_000).failures}

    assert all("evaluation mode" in cause for cause in causes(lambda x, rate: x) - {""})
    assert causes(partial(alpha_dropout, g)) == {""}


SHARING = {
    "DropPath": (lambda shape: shape[:1] + (1,) * (len(shape) - 1), (None, 1, 1)),
    "channels": (lambda shape: shape[:2] + (1,) * (len(shape) - 2), (None, None, 1)),
    "the same for each row": (lambda shape: shape[-1:], (1, 1, None)),
    "all or nothing": (lambda shape: (), (1, 1, 1)),
}


@pytest.mark.parametrize("name", SHARING)
def test_a_shared_mask_is_told_the_noise_shape_with_which_it_passes(name):
    noise_shape_of, noise_shape = SHARING[name]
    fn = sharing(noise_shape_of)
    for case, stated in (("three axes", None), ("many small calls", (None, 1, None))):
        failure = first_failure("dropout", fn, case, noise_shape=stated)
        assert f"pass noise_shape={noise_shape}." in failure.message
    options = {"rng_library": "numpy", "seed": 0, "case": "many small calls", "seconds": None}
    wb.audit("dropout", fn, noise_shape=noise_shape, **options).assert_passed()


@pytest.mark.slow
def test_drop_path_fails_once_and_is_given_only_advice_that_an_audit_takes(g):
    (failure,) = wb.audit("dropout", partial(sharing(SHARING["DropPath"][0]), g)).failures
    assert failure.code == "mask-shared"
    assert "noise_shape=(None, 1, 1)" in failure.message


def test_a_noise_shape_is_not_advised_where_it_would_not_help():
    def keeps_all(g, x, rate):
        return masked(x, True, rate)

    def shares_in_views(g, x, rate):
        return masked(x, g.random(x.shape if x.flags.c_contiguous else x.shape[-1:]) >= rate, rate)

    for fn in (keeps_all, shares_in_views):
        assert "noise_shape" not in first_failure("dropout", fn, "a transposed view").message


def test_an_ordinary_dropout_is_told_to_leave_noise_shape_out():
    failure = first_failure("dropout", sharing(tuple), "rate 0.1", noise_shape=(None, 1))
    assert "leave noise_shape out" in failure.message


@pytest.mark.parametrize(
    ("uniforms", "is_named"),
    [
        (lambda seeds, steps: token_samplers.hashed(seeds + steps, 0 * steps), True),
        (lambda seeds, steps: np.random.default_rng(0).random(seeds.size), False),
    ],
)
def test_seed_plus_step_is_not_blamed_for_noise_that_ignores_both(uniforms, is_named):
    fn = partial(token_samplers.seeded, uniforms=uniforms)
    report = wb.audit("tokens", fn, seeded=True, seed=0, case="seeds and steps with one sum")
    assert report.failures[0].cause == ("noise from seed + step" if is_named else "")
