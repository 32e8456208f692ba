"""Every backend refuses the same calls in the same words, and changes nothing."""

import re

import numpy as np
import pytest

from support import Library

pytestmark = pytest.mark.slow_on_numba

nan, inf = np.nan, np.inf
array = np.array


def read_only(x):
    view = x.view()
    view.flags.writeable = False
    return view


BAD_VALUES = {
    "p must be between 0 and 1, but p is nan": lambda r, o: r.bernoulli(nan),
    "p[1, 0] is 1.5": lambda r, o: r.bernoulli(array([[0.5], [1.5]])),
    "p[0] is -0.25": lambda r, o: r.binomial(3, array([-0.25], np.float32)),
    "rate is nan": lambda r, o: r.dropout(o, nan, out=o),
    "rate is 1.5": lambda r, o: r.dropout(o, array(1.5), training=False, out=o),
    "rate must be a single number": lambda r, o: r.dropout(o, array([0.1, 0.2])),
    "mode must be one of": lambda r, o: r.dropout(o, mode="scale", out=o),
    "scale must be 0 or more, but scale is -1": lambda r, o: r.normal(0, -1, out=o),
    "scale[2] is nan": lambda r, o: r.normal(0, array([1, 1, nan]), out=o),
    "loc must be finite in float32, but loc is 1e+39": lambda r, o: r.normal(1e39, out=o),
    "must not overflow float16": lambda r, o: r.normal(0, 1e4, dtype=np.float16),
    "loc is 0 and scale[0] is 1e+38": lambda r, o: r.normal(0, array([1e38]), out=o),
    "scale is inf": lambda r, o: r.normal(0, inf),
    "low must be less than high, but low is 1 and high is 1": lambda r, o: r.uniform(1, 1, out=o),
    "low[1, 0] is 2 and high[0] is 1": lambda r, o: r.uniform(
        array([[0], [2]]), array([1, 3, 3]), out=o
    ),
    "high is inf": lambda r, o: r.uniform(0, inf),
    "low[1] is nan": lambda r, o: r.uniform(array([0, nan])),
    "high must be finite in float16": lambda r, o: r.uniform(0, 7e4, dtype=np.float16),
    "must differ when rounded to float32": lambda r, o: r.uniform(array([1.0]), 1 + 1e-9, out=o),
    "high - low must be finite": lambda r, o: r.uniform(-1e308, 1e308),
    "high is too large for float64": lambda r, o: r.uniform(0, 10**400),
    "some value of float32 must lie between low and high, but low[0] is 1.00000001": lambda r, o: (
        r.truncated_normal(0, 1, array([1.00000001]), 1.00000002, out=o)
    ),
    "some value of float16": lambda r, o: r.truncated_normal(0, 1, 1e-9, 2e-9, dtype="float16"),
    "scale must be above 0": lambda r, o: r.truncated_normal(0, array([0.0]), -1, 1, out=o),
    "loc[0] is inf": lambda r, o: r.truncated_normal(array([inf]), 1, -1, 1, out=o),
    "low[0] is 2 and high is 2": lambda r, o: r.truncated_normal(0, 1, array([2]), 2, out=o),
    "low is -1 and high is nan": lambda r, o: r.truncated_normal(0, 1, -1, nan, out=o),
    "values must not overflow float32": lambda r, o: r.truncated_normal(
        0, array([1e38]), 0, inf, out=o
    ),
    "the values must not overflow float16": lambda r, o: r.truncated_normal(
        0, 1, -inf, array([-7e4]), dtype="float16"
    ),
    "low[1] is 5 and high is 5": lambda r, o: r.integers(array([0, 5]), 5),
    "high must be at most 256 for dtype uint8": lambda r, o: r.integers(0, 257, dtype=np.uint8),
    "low must be at least 0 for": lambda r, o: r.integers(array([-1]), 9, dtype=np.uint64),
    "high[1] is 9223372036854775809": lambda r, o: r.integers(-9, [-1, 2**63 + 1]),
    "n must be from 0 to 2**32, but is -1": lambda r, o: r.permutation(-1),
    "but is 4294967297": lambda r, o: r.permutation(2**32 + 1),
    "n must be a whole number, but n is 2.5": lambda r, o: r.binomial(2.5, 0.5),
    "n[1] is 0.5": lambda r, o: r.multinomial(array([1, 0.5]), [1.0]),
    "n is -1": lambda r, o: r.binomial(-1, 0.5),
    "2**40, but n is 1099511627777": lambda r, o: r.binomial(2**40 + 1, 0.5),
    "n[0] is 1e+30": lambda r, o: r.multinomial([10**30], [1.0]),
    "dtype int8 holds whole numbers exactly only up to 127, but a count can be 128": lambda r, o: (
        r.binomial(array([1, 128]), 0, dtype=np.int8)
    ),
    "float32 holds": lambda r, o: r.multinomial(2**24 + 1, [1.0], dtype=np.float32),
    "a class index can be 299": lambda r, o: r.categorical(weights=np.ones(300), dtype=np.uint8),
    "row 1 sums to 0.6; pass weights=": lambda r, o: r.categorical(array([[1, 0], [0.3, 0.3]])),
    "it sums to 0.6; divide": lambda r, o: r.multinomial(5, np.full(3, 0.2, np.float32)),
    "probs[0] is -0.5": lambda r, o: r.categorical(array([-0.5, 1.5])),
    "probs[1] is nan": lambda r, o: r.multinomial(5, array([1, nan])),
    "weights[0, 1] is inf": lambda r, o: r.categorical(weights=array([[1, inf]], np.float16)),
    "weights[1] is -1e-45": lambda r, o: r.categorical(weights=array([1, -1e-45], np.float32)),
    "row (1, 0) is all zero": lambda r, o: r.categorical(weights=array([[[1, 1]], [[0, 0]]])),
    "logits[1] is inf": lambda r, o: r.categorical(logits=array([0, inf])),
    "logits[0] is nan": lambda r, o: r.categorical(logits=array([nan, 0])),
    "row 0 is all -inf": lambda r, o: r.categorical(logits=array([[-inf, -inf]])),
    "one or more classes": lambda r, o: r.categorical(array([])),
    "probs must be rectangular": lambda r, o: r.categorical([[1], [0.5, 0.5]]),
    "size must not be negative": lambda r, o: r.bits((2, -1)),
    "draws must not be negative": lambda r, o: r.categorical([1.0], -1),
    "loc of shape (2,) and scale of shape (3,) do not": lambda r, o: r.normal(
        np.ones(2), np.ones(3)
    ),
    "p of shape (2, 1) does not broadcast to size (3,)": lambda r, o: r.bernoulli(
        np.ones((2, 1)), 3
    ),
    "high of shape (2,) does not broadcast to out's": lambda r, o: r.uniform(0, np.ones(2), out=o),
    "n of shape (3,) does not broadcast": lambda r, o: r.multinomial(np.ones(3), np.eye(2)),
    "noise_shape (2, 2) does not": lambda r, o: r.dropout(o, noise_shape=(2, 2), out=o),
    "noise_shape (4, 2, 3) does not": lambda r, o: r.dropout(o, noise_shape=(4, 2, 3)),
    "out must have shape (6,), but has shape (2, 3)": lambda r, o: r.normal(size=6, out=o),
    "out must have shape (3, 2)": lambda r, o: r.dropout(o.T, out=o),
    "out is read-only": lambda r, o: r.uniform(out=read_only(o)),
    "elements share memory": lambda r, o: r.normal(
        out=np.lib.stride_tricks.as_strided(o, (3,), (0,))
    ),
    "too big": lambda r, o: r.bits((2**31, 2**31)),
    "is too big": lambda r, o: r.categorical([1.0], draws=(2**40, 2**40, 0)),
    "has strides (4, 4)": lambda r, o: r.normal(
        out=np.lib.stride_tricks.as_strided(o, (3, 2), (4, 4))
    ),
    "p[0] is nan": lambda r, o: r.bernoulli(np.uint32([0x7F800001]).view(np.float32)),
    "n must not be negative": lambda r, o: r.spawn(-1),
}

BAD_TYPES = {
    "high must be an integer, but is 6.5": lambda r, o: r.integers(0, 6.5),
    "low must be an integer or an array of them": lambda r, o: r.integers([0, 0.5], 6),
    "an integer type or bool, but is float32": lambda r, o: r.integers(0, 6, out=o),
    "n must be an integer, or an array to shuffle, but is 2.5": lambda r, o: r.permutation(2.5),
    "n must be an integer, but is True": lambda r, o: r.permutation(True),
    "x must have dtype float16, bfloat16, float32 or float64, but has dtype int32": lambda r, o: (
        r.dropout(np.ones(3, np.int32))
    ),
    "has dtype complex128": lambda r, o: r.dropout(np.ones(3, complex)),
    "x is a masked array": lambda r, o: r.dropout(np.ma.ones(3)),
    "rate must be a real number or an array of them, but is '0.5'": lambda r, o: r.dropout(
        o, "0.5"
    ),
    "but is True": lambda r, o: r.dropout(o, True),
    "training must be True or False": lambda r, o: r.dropout(o, training="no"),
    "loc must be a real number": lambda r, o: r.normal(1j),
    "p must be a real number": lambda r, o: r.bernoulli(None),
    "size must be an integer or a tuple of integers, but is 1000.0": lambda r, o: r.normal(
        size=1e3
    ),
    "dtype must be float16, bfloat16, float32 or float64, but is int32": lambda r, o: r.normal(
        dtype=np.int32
    ),
    "dtype must be a NumPy dtype": lambda r, o: r.normal(dtype="decimal"),
    "dtype must be an integer or float type": lambda r, o: r.binomial(1, 0.5, dtype=bool),
    "out must have dtype float64, but has dtype float32": lambda r, o: r.normal(dtype=float, out=o),
    "out must have dtype float16": lambda r, o: r.dropout(np.ones((2, 3), np.float16), out=o),
    "out must be a": lambda r, o: r.normal(out=[0.0]),
    "but is b'ab'": lambda r, o: r.bits(b"ab"),
    "n must be an integer": lambda r, o: r.spawn(array(3.0)),
    "but got none": lambda r, o: r.categorical(),
    "but got probs and logits": lambda r, o: r.categorical([1.0], logits=[0.0]),
    "weights must be a": lambda r, o: r.categorical(weights=["a"]),
}


@pytest.mark.parametrize("message", [*BAD_VALUES, *BAD_TYPES])
def test_a_refused_call_names_the_cause_and_changes_nothing(rng, message):
    error, call = ValueError, BAD_VALUES.get(message)
    if call is None:
        error, call = TypeError, BAD_TYPES[message]
    out, before = np.full((2, 3), 7, np.float32), rng.state
    with pytest.raises(error, match=re.escape(message)) as ours:
        call(rng, out)
    assert rng.state == before
    assert (out == 7).all()
    with pytest.raises(error) as references:
        call(Library("numpy").generator(), out)
    assert str(ours.value) == str(references.value) or "too big" in message  # NumPy's own words


BAD_GRADIENTS = {
    "samples[1] is 3": {"samples": array([0, 3])},
    "samples[0] is -1": {"samples": array([-1, 0])},
    "samples[0] is 0.5": {"samples": array([0.5, 0])},
    "probability is not 0, but samples[1] is 2": {"samples": array([0, 2])},
    "starts with (2,)": {"samples": array([0, 0, 0])},
    "grad_log_prob of shape (3,)": {"grad_log_prob": np.ones(3)},
    "add_to must have shape (2, 3)": {"add_to": np.zeros(3)},
    "add_to must have a float dtype": {"add_to": np.zeros((2, 3), int)},
}


@pytest.mark.parametrize("message", BAD_GRADIENTS)
def test_a_refused_gradient_leaves_its_buffer(lib, message):
    sound = {"samples": array([0, 1]), "grad_log_prob": 1.0, "add_to": np.zeros((2, 3))}
    arguments = sound | BAD_GRADIENTS[message]
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        lib.categorical_grad(**arguments, probs=array([[0.5, 0.5, 0]] * 2))
    assert not arguments["add_to"].any()


def test_bad_masks(lib):
    with pytest.raises(ValueError, match=r"kept\[1\] is 0.5"):
        lib.Mask([1, 0.5], 0.5)
    with pytest.raises(TypeError, match="kept must be an array of booleans, but is None"):
        lib.Mask(None, 0.5)
    with pytest.raises(ValueError, match=r"shape \(2,\) does not broadcast to x's shape \(3,\)"):
        lib.Mask([True, False], 0.5).apply(np.ones(3))
