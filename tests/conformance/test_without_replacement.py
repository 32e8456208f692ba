import numpy as np
import pytest

import workbench as wb

from support import FLOATS, ONES, ZEROS, assert_same_bits, reference

pytestmark = pytest.mark.slow_on_numba


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("classes", "draws"), [(1, 1), (5, 0), (7, 7), (33, 5), (1501, 700)])
def test_every_backend_gives_the_reference_draws(lib, classes, draws, dtype):
    rng = np.random.default_rng(classes)
    logits = (5 * rng.normal(size=(3, classes))).astype(dtype)
    logits[1, rng.permutation(classes)[max(draws, 1) :]] = -np.inf
    tiny = np.finfo(dtype).smallest_subnormal * rng.integers(1, 9, logits.shape).astype(dtype)
    for given in ({"logits": logits}, {"weights": np.where(np.isinf(logits), 0, tiny)}):
        drawn = lib.generator().categorical(draws=draws, replace=False, **given)
        assert_same_bits(drawn, reference().categorical(draws=draws, replace=False, **given))
        assert all(len(set(row)) == draws for row in drawn.tolist())
        assert np.isfinite(np.take_along_axis(logits, drawn, axis=1)).all()


@pytest.mark.parametrize("form", ["probs", "weights", "logits"])
def test_each_draw_is_from_the_classes_that_are_left(rng, form):
    probs = np.array([0.4, 0.1, 0.2, 0.3])
    rows = np.tile(
        {"probs": probs, "weights": 1e300 * probs, "logits": np.log(probs)}[form], (5000, 1)
    )
    drawn = rng.categorical(**{form: rows}, draws=3, replace=False)
    wb.check(drawn, wb.laws.WithoutReplacement(probs, 3)).assert_passed()


def test_classes_far_below_the_heaviest_are_drawn_fairly(rng):
    assert rng.categorical(logits=[0, -50, -600], draws=3, replace=False).tolist() == [0, 1, 2]
    rows = np.tile([-1e30, 1e308, -1e30], (2000, 1))
    first, second = rng.categorical(logits=rows, draws=2, replace=False).T
    assert (first == 1).all()
    wb.check(second, [0.5, 0, 0.5]).assert_passed()


@pytest.mark.parametrize("block", [ZEROS, ONES])
def test_no_word_draws_a_class_of_no_weight(lib, block):
    weights = np.array([0, 5e-324, 0, 1, 1, 0])
    drawn = lib.fixed(block).categorical(weights=weights, draws=3, replace=False)
    assert drawn.tolist() == [3, 4, 1]


def test_shapes_and_dtypes_are_as_with_replacement(rng):
    drawn = rng.categorical(weights=np.ones((2, 6)), draws=(2, 3), dtype="uint8", replace=False)
    assert (drawn.shape, drawn.dtype) == ((2, 2, 3), np.uint8)
    assert rng.categorical([0, 1], replace=False) == 1


def test_what_cannot_be_drawn_is_refused(rng):
    with pytest.raises(ValueError, match="need 3 positive weights, but row 1 has 2"):
        rng.categorical(weights=np.array([[1.0, 1, 1], [1, 0, 1]]), draws=3, replace=False)
    with pytest.raises(ValueError, match="need 5 finite logits, but it has 1"):
        rng.categorical(logits=np.array([0, -np.inf]), draws=5, replace=False)
    with pytest.raises(ValueError, match="return_log_prob needs replace=True"):
        rng.categorical([0.5, 0.5], return_log_prob=True, replace=False)
    assert rng.state["calls"] == 0
