"""Directions, rotations, t vectors and Wishart matrices."""

import numpy as np
import pytest
from geometric_samplers import (
    around_the_pole,
    as_rotations,
    bartlett,
    from_euler_angles,
    from_quaternions,
    on_the_sphere,
    q_of,
    student,
    unit,
)
from scipy import integrate, special, stats
from scipy.spatial.transform import Rotation

import workbench as wb
from workbench.validation.laws.reading import read_law
from workbench.validation.laws.structured.directions import _AngleLaw

from contrasts import COVARIANCE, ROOT
from support import BFLOAT16

SPHERE, ROTATIONS = stats.uniform_direction(3), stats.special_ortho_group(3)
AROUND_THE_POLE = stats.vonmises_fisher([0, 0, 1], 5)
STUDENT = stats.multivariate_t(shape=COVARIANCE, df=4)
WISHART = stats.wishart(5, COVARIANCE)
NEARLY_FLAT = np.array([[1, 1 - 1e-9], [1 - 1e-9, 1]])


@pytest.fixture
def g():
    return np.random.default_rng(0)


SCIPYS_OWN = {
    "a sign": (stats.uniform_direction(1), 500, "f4"),
    "a circle": (stats.uniform_direction(2), 2000, "f2"),
    "300 dimensions": (stats.uniform_direction(300), 50, "f4"),
    "a tiny kappa": (stats.vonmises_fisher([0.6, 0.8], 1e-8), 1000, "f4"),
    "a huge kappa": (stats.vonmises_fisher([0.6, 0, 0.8], 1e9), 1000, "f4"),
    "a kappa of 1e13": (stats.vonmises_fisher([0.5] * 4, 1e13), 1000, "f8"),
    "100 dimensions around mu": (stats.vonmises_fisher([0.1] * 100, 50), 100, "f4"),
    "the plane's symmetries": (stats.ortho_group(2), 500, "f4"),
    "large rotations": (stats.special_ortho_group(60), 4, "f4"),
    "one t": (stats.multivariate_t([1], df=2.5), 1000, "f8"),
    "very heavy tails": (stats.multivariate_t([1, 2, 3], COVARIANCE, 0.2), 1000, "f8"),
    "a nearly flat t": (stats.multivariate_t(shape=NEARLY_FLAT, df=3), 1000, "f8"),
    "a flat t": (stats.multivariate_t(shape=np.ones((2, 2)), allow_singular=True), 1000, "f4"),
    "a gamma that underflows": (stats.wishart(0.01, 1), 2000, "f8"),
    "nearly singular draws": (stats.wishart(2.001, COVARIANCE), 2000, "f4"),
    "a nearly singular scale": (stats.wishart(3.5, NEARLY_FLAT), 1000, "f8"),
    "unequal scales": (stats.wishart(1.5, [1e-20, 1e20]), 1000, "f4"),
    "a huge df": (stats.wishart(1e6, COVARIANCE), 500, "f4"),
    "a large Wishart": (stats.wishart(59.5, np.eye(60)), 4, "f4"),
    "a heavy inverse": (stats.invwishart(2.5, COVARIANCE), 2000, "f4"),
}


@pytest.mark.parametrize("name", SCIPYS_OWN)
def test_scipys_own_draws_pass_at_the_edges(name, g):
    law, n, dtype = SCIPYS_OWN[name]
    assert wb.check(law.rvs(n, random_state=g).astype(dtype), law).verdict == "pass"


def outer_products(vectors):
    return vectors.swapaxes(1, 2) @ vectors


SOUND = {
    "Archimedes": (
        SPHERE,
        lambda g: on_the_sphere(*g.uniform([-1, 0], [1, 2 * np.pi], (999, 2)).T),
    ),
    "a float32 cosine": (
        stats.vonmises_fisher([0, 0, 1], 1e4),
        lambda g: around_the_pole(g, 20_000, 1e4, "f4"),
    ),
    "float32 quaternions": (
        ROTATIONS,
        lambda g: from_quaternions(g.standard_normal((999, 4), "f4")),
    ),
    "QR, with a column turned": (
        ROTATIONS,
        lambda g: as_rotations(q_of(g.normal(size=(999, 3, 3)))),
    ),
    "outer products": (WISHART, lambda g: outer_products(g.normal(size=(999, 5, 3)) @ ROOT.T)),
    "Bartlett in float32": (WISHART, lambda g: bartlett(g, 999, ROOT, [5, 4, 3], "f4")),
}


@pytest.mark.parametrize("name", SOUND)
def test_other_sound_methods_pass(name, g):
    law, sampler = SOUND[name]
    assert wb.check(sampler(g), law).verdict == "pass"


@pytest.mark.parametrize(("dimension", "n"), [(2, 6000), (3, 3000), (10, 300), (100, 30)])
def test_a_point_of_another_shape_gives_no_uniform_direction(dimension, n, g):
    for points in (g.uniform(-1, 1, (n, dimension)), g.laplace(size=(2 * n, dimension))):
        assert wb.check(unit(points), stats.uniform_direction(dimension)).verdict == "fail"


def by_axis_and_angle(g):
    vectors = unit(g.normal(size=(300, 3))) * g.uniform(0, np.pi, (300, 1))
    return Rotation.from_rotvec(vectors).as_matrix()


def uniform_angles(g):
    return on_the_sphere(np.cos(g.uniform(0, np.pi, 1000)), g.uniform(0, 2 * np.pi, 1000))


#: Each fault has the words that its first finding must hold.
FAULTY = {
    "uniform angles": (SPHERE, uniform_angles, "coordinate 2"),
    "one side of mu": (AROUND_THE_POLE, lambda g: abs(around_the_pole(g, 300, 5)), "bearing"),
    "another kappa": (AROUND_THE_POLE, lambda g: around_the_pole(g, 2000, 7), "angle from mu"),
    "roll, pitch and yaw": (ROTATIONS, lambda g: from_euler_angles(g, 1000, "xyz"), "entry [2, 0]"),
    "a cube's quaternions": (
        ROTATIONS,
        lambda g: from_quaternions(g.uniform(-1, 1, (2000, 4))),
        "entry",
    ),
    "a uniform angle": (ROTATIONS, by_axis_and_angle, "The mean"),
    "no reflections": (
        stats.ortho_group(5),
        lambda g: as_rotations(q_of(g.normal(size=(100, 5, 5)))),
        "determinant",
    ),
    "a large QR's signs": (
        stats.ortho_group(50),
        lambda g: q_of(g.normal(size=(15, 50, 50)), fix_signs=False),
        "the diagonal",
    ),
    "the covariance as shape": (STUDENT, lambda g: student(g, 1000, ROOT / 2**0.5, 4), "rescaled"),
    "a t's factor transposed": (STUDENT, lambda g: student(g, 3000, ROOT.T, 4), "rescaled"),
    "equal degrees": (WISHART, lambda g: bartlett(g, 500, ROOT, [5, 5, 5]), "[2, 2]"),
    "a factor transposed": (WISHART, lambda g: bartlett(g, 1000, ROOT.T, [5, 4, 3]), "entry"),
    "too low a rank": (WISHART, lambda g: outer_products(g.normal(size=(99, 2, 3))), "Bartlett"),
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_told_in_the_laws_own_terms(name, g):
    law, sampler, words = FAULTY[name]
    assert words in wb.check(sampler(g), law).failures[0].message


@pytest.mark.parametrize(
    ("law", "spoil", "words"),
    [
        (SPHERE, lambda x: x * 1.000001, "has length 1.000001. If the values were rounded"),
        (AROUND_THE_POLE, lambda x: x * 0, "has length 0."),
        (ROTATIONS, lambda x: -x, "a reflection"),
        (ROTATIONS, lambda x: x * np.nan, "must be finite"),
        (stats.ortho_group(3), lambda x: x[:, [0, 0, 2]], "columns 0 and 1"),
        (WISHART, np.tril, "must be symmetric"),
        (WISHART, lambda x: np.ones((3, 3)) - 1e-3 * np.eye(3), "eigenvalue -0.001"),
    ],
)
def test_one_impossible_draw_fails(law, spoil, words, g):
    draws = law.rvs(50, random_state=g)
    draws[7] = spoil(draws[7])
    support = wb.check(draws, law)["support"]
    assert (support.status, support.statistic) == ("fail", 1)
    assert words in support.message


@pytest.mark.parametrize("law", [SPHERE, AROUND_THE_POLE, ROTATIONS, STUDENT, WISHART])
def test_one_copied_draw_fails(law, g):
    draws = law.rvs(200, random_state=g)
    draws[150] = draws[3]
    assert wb.check(draws, law)["repeated-rows"].status == "fail"


def test_draws_too_coarse_to_pass_can_still_fail(g):
    law = stats.vonmises_fisher([0.6, 0.8, 0], 100)
    report = wb.check(law.rvs(10_000, random_state=g).astype(BFLOAT16), law)
    assert (report.verdict, report.notes[-1].code) == ("inconclusive", "too-coarse")
    wider = stats.vonmises_fisher(law.mu, 50).rvs(10_000, random_state=g)
    assert wb.check(wider.astype(BFLOAT16), law).verdict == "fail"


@pytest.mark.slow
def test_the_ripples_of_a_coarse_grid_on_a_circle_do_not_fail(g):
    for law in (stats.vonmises_fisher([0.6, 0.8], 0.5), stats.uniform_direction(2)):
        draws = law.rvs(600_000, random_state=g).astype(BFLOAT16)
        assert wb.check(draws, law, ordered=False).verdict == "pass"


@pytest.mark.slow
def test_rounding_near_a_half_turn_does_not_fail(g):
    draws = from_quaternions(g.normal(size=(400_000, 4))).astype(BFLOAT16)
    assert wb.check(draws, ROTATIONS, ordered=False).verdict == "pass"


@pytest.mark.parametrize("family", [stats.wishart, stats.invwishart])
def test_a_scale_that_float32_cannot_resolve_is_inconclusive(family, g):
    law = family(4, NEARLY_FLAT)
    assert wb.check(law.rvs(500, random_state=g).astype("f4"), law).verdict == "inconclusive"


@pytest.mark.parametrize(("dimension", "kappa"), [(2, 0.1), (3, 5), (2, 300), (200, 80)])
def test_the_angles_table_agrees_with_the_integral_of_scipys_density(dimension, kappa):
    law = stats.vonmises_fisher(np.eye(dimension)[0], kappa)
    log_area = (
        np.log(2) + (dimension - 1) / 2 * np.log(np.pi) - special.gammaln((dimension - 1) / 2)
    )

    def density(angle):
        vector = np.r_[np.cos(angle), np.sin(angle), np.zeros(dimension - 2)]
        return np.exp(law.logpdf(vector) + log_area) * np.sin(angle) ** (dimension - 2)

    table = _AngleLaw(dimension, kappa)
    cosines = law.rvs(3, random_state=0)[:, 0]
    exact = [integrate.quad(density, 0, angle)[0] for angle in np.arccos(cosines)]
    assert special.ndtr(table.scores(1 - cosines, 1 + cosines)) == pytest.approx(exact, abs=1e-6)
    assert table.log_peak == pytest.approx(law.logpdf(law.mu))


@pytest.mark.parametrize("law", [ROTATIONS, WISHART, stats.wishart(3, 2)])
def test_a_function_may_give_the_matrices(law, g):
    assert wb.check(lambda size: law.rvs(size, random_state=g), law, n=1001).verdict == "pass"


@pytest.mark.slow
def test_a_kind_may_have_a_law_of_matrices(g):
    def sampler(lost):
        return lambda df, scale, size: stats.wishart.rvs(df - lost, scale, size, random_state=g)

    kind = wb.Kind("wishart", stats.wishart, [(12.5, np.eye(8).tolist())])
    assert wb.audit(kind, sampler(0), draws=50_000).verdict == "pass"
    assert wb.audit(kind, sampler(1), draws=50_000).verdict == "fail"


def test_matrices_that_were_flattened_are_refused_with_advice():
    with pytest.raises(ValueError, match=r"pass source.reshape\(-1, 3, 3\)"):
        wb.check(np.zeros((10, 9)), ROTATIONS)


@pytest.mark.parametrize(
    ("law", "error", "message"),
    [
        (stats.unitary_group(2), TypeError, "SciPy's unitary_group, which cannot be judged"),
        (stats.random_table, TypeError, "SciPy's random_table, which cannot be judged"),
        (stats.wishart, TypeError, r"write wishart\(df, scale\)"),
        (stats.ortho_group(5000), ValueError, "from 1 to 4,194,304 values"),
        (stats.vonmises_fisher([1, 0], 1e40), ValueError, "kappa may be"),
    ],
)
def test_what_cannot_be_judged_is_refused_by_name(law, error, message):
    with pytest.raises(error, match=message):
        read_law(law)
