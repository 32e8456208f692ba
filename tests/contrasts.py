"""For each law and kind, a sound sampler and a faulty one. tools/evidence.py reads them too."""

from collections.abc import Callable
from typing import Any, NamedTuple

import geometric_samplers as geometric
import numpy as np
from scipy import special, stats

from workbench.laws import Bits, Permutation, WithoutReplacement

import dropouts
import token_samplers


class LawContrast(NamedTuple):
    """Both samplers are functions of a NumPy generator."""

    law: Any
    sound: Callable
    fault: str
    faulty: Callable


class KindContrast(NamedTuple):
    kind: str
    sound: Callable
    fault: str
    faulty: Callable
    noise_shape: tuple | None = None


MEANS, DEVIATIONS = np.arange(8.0), np.linspace(0.5, 3, 8)
LOGITS = np.random.default_rng(1).normal(size=(8, 50))
COVARIANCE = np.array([[2, 0.8, 0], [0.8, 1, -0.3], [0, -0.3, 1]])
ROOT = np.linalg.cholesky(COVARIANCE)
WEIGHTS = np.arange(1.0, 9)


def swap_with_any(g, rows, n):
    items, each = np.tile(np.arange(n), (rows, 1)), np.arange(rows)
    for place in range(n):
        other = g.integers(n, size=rows)
        items[each, other], items[:, place] = items[:, place].copy(), items[each, other]
    return items


def gumbel_top(g, weights, k, rows):
    with np.errstate(divide="ignore"):
        return (-np.log(weights) - g.gumbel(size=(rows, len(weights)))).argsort()[:, :k]


def sound_dirichlet(g, alpha, rows):
    """In logs, so that nothing underflows before it is normalised."""
    return special.softmax(stats.loggamma.rvs(alpha, size=(rows, len(alpha)), random_state=g), 1)


def lcg(a, c, modulus, x, count):
    return [x := (a * x + c) % modulus for _ in range(count)]


def xorshift32(x, count):
    def step(x):
        x ^= x << 13 & 0xFFFFFFFF
        x ^= x >> 17
        return x ^ x << 5 & 0xFFFFFFFF

    return [x := step(x) for _ in range(count)]


def odd_seed(g):
    return 2 * int(g.integers(2**29)) + 1


LAWS = {
    "a normal for each of 8 elements": LawContrast(
        stats.norm(MEANS, DEVIATIONS),
        lambda g: g.normal(MEANS, DEVIATIONS, (500, 8)),
        "one noise for all elements",
        lambda g: MEANS + DEVIATIONS * g.normal(size=(500, 1)),
    ),
    "a Poisson for each of 8 elements": LawContrast(
        stats.poisson(MEANS),
        lambda g: g.poisson(MEANS, (500, 8)),
        "the mean of the means",
        lambda g: g.poisson(MEANS.mean(), (500, 8)) * (MEANS > 0),
    ),
    "8 rows of 50 classes": LawContrast(
        special.softmax(LOGITS, axis=1),
        lambda g: (LOGITS + g.gumbel(size=(500, 8, 50))).argmax(axis=-1),
        "one noise vector for all rows",
        lambda g: (LOGITS + g.gumbel(size=(500, 1, 50))).argmax(axis=-1),
    ),
    "multivariate_normal": LawContrast(
        stats.multivariate_normal(np.zeros(3), COVARIANCE),
        lambda g: g.multivariate_normal(np.zeros(3), COVARIANCE, 2000).astype("f4"),
        "a transposed Cholesky factor",
        lambda g: g.normal(size=(2000, 3)) @ np.linalg.cholesky(COVARIANCE),
    ),
    "matrix_normal": LawContrast(
        stats.matrix_normal(rowcov=COVARIANCE, colcov=np.eye(2)),
        lambda g: ROOT @ g.normal(size=(500, 3, 2)),
        "the covariance in place of its root",
        lambda g: COVARIANCE @ g.normal(size=(500, 3, 2)),
    ),
    "multivariate_t": LawContrast(
        stats.multivariate_t(shape=np.eye(3), df=3),
        lambda g: geometric.student(g, 2000, np.eye(3), 3),
        "a chi-square for each coordinate",
        lambda g: geometric.student(g, 2000, np.eye(3), 3, chi_squares=3),
    ),
    "uniform_direction(3)": LawContrast(
        stats.uniform_direction(3),
        lambda g: geometric.unit(g.normal(size=(5000, 3))),
        "a point of a cube, normalised",
        lambda g: geometric.unit(g.uniform(-1, 1, (5000, 3))),
    ),
    "vonmises_fisher": LawContrast(
        stats.vonmises_fisher([0, 0, 1], 2),
        lambda g: geometric.around_the_pole(g, 5000, 2),
        "a normal vector, normalised",
        lambda g: geometric.unit(g.normal([0, 0, 1], 2**-0.5, (5000, 3))),
    ),
    "ortho_group(3)": LawContrast(
        stats.ortho_group(3),
        lambda g: geometric.q_of(g.normal(size=(500, 3, 3))),
        "QR with its signs left as they come",
        lambda g: geometric.q_of(g.normal(size=(500, 3, 3)), fix_signs=False),
    ),
    "special_ortho_group(3)": LawContrast(
        stats.special_ortho_group(3),
        lambda g: geometric.from_quaternions(g.normal(size=(1000, 4))),
        "uniform Euler angles",
        lambda g: geometric.from_euler_angles(g, 1000),
    ),
    "wishart": LawContrast(
        stats.wishart(4.5, COVARIANCE),
        lambda g: geometric.bartlett(g, 500, ROOT, [4.5, 3.5, 2.5]),
        "degrees of freedom off by one",
        lambda g: geometric.bartlett(g, 500, ROOT, [3.5, 2.5, 1.5]),
    ),
    "invwishart": LawContrast(
        stats.invwishart(5, np.linalg.inv(COVARIANCE)),
        lambda g: np.linalg.inv(geometric.bartlett(g, 500, ROOT, [5, 4, 3])),
        "a scale that is not inverted",
        lambda g: np.linalg.inv(geometric.bartlett(g, 500, np.linalg.inv(ROOT).T, [5, 4, 3])),
    ),
    "dirichlet([1, 1, 1, 1])": LawContrast(
        stats.dirichlet([1] * 4),
        lambda g: g.dirichlet([1] * 4, 2000),
        "uniforms over their sum",
        lambda g: (u := g.random((2000, 4))) / u.sum(axis=1, keepdims=True),
    ),
    "dirichlet([0.001] * 3)": LawContrast(
        stats.dirichlet([0.001] * 3),
        lambda g: sound_dirichlet(g, [0.001] * 3, 5000),
        "NumPy's own",
        lambda g: g.dirichlet([0.001] * 3, 5000),
    ),
    "multivariate_hypergeom": LawContrast(
        stats.multivariate_hypergeom([10, 6, 4], 4),
        lambda g: g.multivariate_hypergeometric([10, 6, 4], 4, 5000),
        "draws with replacement",
        lambda g: g.multinomial(4, [0.5, 0.3, 0.2], 5000),
    ),
    "Permutation(3)": LawContrast(
        Permutation(3),
        lambda g: g.random((10_000, 3)).argsort(),
        "a swap with any position",
        lambda g: swap_with_any(g, 10_000, 3),
    ),
    "Permutation(52)": LawContrast(
        Permutation(52),
        lambda g: g.random((1000, 52)).argsort(),
        "a swap with any position",
        lambda g: swap_with_any(g, 1000, 52),
    ),
    "Permutation(100000), one row": LawContrast(
        Permutation(100_000),
        lambda g: g.permutation(100_000),
        "a sort by 18-bit keys",
        lambda g: g.integers(2**18, size=100_000).argsort(kind="stable"),
    ),
    "3 of 8 weights": LawContrast(
        WithoutReplacement(WEIGHTS, 3),
        lambda g: gumbel_top(g, WEIGHTS, 3, 1000),
        "the largest of weight × uniform",
        lambda g: (-WEIGHTS * g.random((1000, 8))).argsort()[:, :3],
    ),
    "3 of 8 weights, sorted": LawContrast(
        WithoutReplacement(WEIGHTS, 3, in_draw_order=False),
        lambda g: np.sort(gumbel_top(g, WEIGHTS, 3, 1000)),
        "the largest of weight × uniform",
        lambda g: np.sort((-WEIGHTS * g.random((1000, 8))).argsort()[:, :3]),
    ),
    "6 of 37, sorted": LawContrast(
        WithoutReplacement(37, 6, in_draw_order=False),
        lambda g: np.sort(gumbel_top(g, np.ones(37), 6, 1000)),
        "every sixth from a random start",
        lambda g: np.sort((g.integers(37, size=(1000, 1)) + 6 * np.arange(6)) % 37),
    ),
    "Bits(5)": LawContrast(
        Bits(5),
        lambda g: g.integers(32, size=100_000),
        "RANDU's top bits",
        lambda g: np.array(lcg(65539, 0, 2**31, odd_seed(g), 100_000)) >> 26,
    ),
    "Bits(32)": LawContrast(
        Bits(32),
        lambda g: g.integers(2**32, size=10_000),
        "xorshift32",
        lambda g: xorshift32(odd_seed(g), 10_000),
    ),
    "Bits(64)": LawContrast(
        Bits(64),
        lambda g: g.bit_generator.random_raw(10_000),
        "an LCG modulo 2⁶⁴",
        lambda g: lcg(6364136223846793005, 1, 2**64, odd_seed(g), 10_000),
    ),
}


def truncated_normal(g, loc, scale, low, high, size):
    return stats.truncnorm((low - loc) / scale, (high - loc) / scale, loc, scale).rvs(size, g)


def stalling_poisson(g, mean, size):
    """Right until exp(-mean) underflows, as a product of uniforms is."""
    return g.poisson(min(mean, 745), size)


def channel_dropout(axes):
    def dropout(g, x, rate):
        kept = g.random([n if axis in axes else 1 for axis, n in enumerate(x.shape)]) >= rate
        return np.where(kept, x / (1 - rate if rate < 1 else 1), 0)

    return dropout


KINDS = {
    "tokens": KindContrast(
        "tokens",
        token_samplers.sound,
        "top-p without the token that crosses p",
        token_samplers.FAULTY["no crossing token"][0],
    ),
    "speculative": KindContrast(
        "speculative",
        token_samplers.speculate,
        "a redraw from the target",
        token_samplers.FAULTY_STEPS["no residual"][0],
    ),
    "integers": KindContrast(
        "integers",
        lambda g, low, high, size: g.integers(low, high, size),
        "a remainder of 32 bits",
        lambda g, low, high, size: low + g.integers(2**32, size=size) % (high - low),
    ),
    "permutation": KindContrast(
        "permutation",
        lambda g, n: g.permutation(n),
        "a sort by float32 keys",
        lambda g, n: g.random(n, np.float32).argsort(kind="stable"),
    ),
    "without-replacement": KindContrast(
        "without-replacement",
        lambda g, weights, k: g.choice(len(weights), k, replace=False, p=weights),
        "keys u ** (1 / weight)",
        lambda g, weights, k: (-(g.random(len(weights)) ** (1 / weights))).argsort()[:k],
    ),
    "truncated-normal": KindContrast(
        "truncated-normal",
        truncated_normal,
        "clipping",
        lambda g, loc, scale, low, high, size: g.normal(loc, scale, size).clip(low, high),
    ),
    "exponential": KindContrast(
        "exponential",
        lambda g, scale, size: g.exponential(scale, size),
        "scale taken for the rate",
        lambda g, scale, size: g.exponential(1 / scale, size),
    ),
    "poisson": KindContrast(
        "poisson", lambda g, mean, size: g.poisson(mean, size), "a stall at 745", stalling_poisson
    ),
    "gamma": KindContrast(
        "gamma",
        lambda g, shape, scale, size: g.gamma(shape, scale, size),
        "no boost for shapes below 1",
        lambda g, shape, scale, size: g.gamma(shape + (shape < 1), scale, size),
    ),
    "beta": KindContrast(
        "beta",
        lambda g, a, b, size: g.beta(a, b, size),
        "float32 gammas that underflow",
        lambda g, a, b, size: (
            (x := g.standard_gamma(a, size, "f4")) / (x + g.standard_gamma(b, size, "f4"))
        ),
    ),
    "channel dropout": KindContrast(
        "dropout",
        channel_dropout((0, 1)),
        "rows in place of channels",
        channel_dropout((0, 2)),
        (None, None, 1, 1),
    ),
    "alpha-dropout": KindContrast(
        "alpha-dropout",
        dropouts.alpha,
        "no affine correction",
        dropouts.FAULTY_ALPHA["no affine correction"],
    ),
    "gaussian-dropout": KindContrast(
        "gaussian-dropout",
        dropouts.gaussian,
        "the variance as the standard deviation",
        dropouts.FAULTY_GAUSSIAN["the variance, rate / (1 - rate)"],
    ),
}
