"""A sampler that wants another type of array is bad input, and a broken one still fails."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb

from support import optional_library

ARRAY_KINDS = [
    "dropout",
    "alpha-dropout",
    "gaussian-dropout",
    "categorical",
    "logits",
    "multinomial",
    "without-replacement",
    "tokens",
    "speculative",
    wb.Kind("mine", lambda probs: probs, ordinary=[([0.25, 0.75],)]),
]


class OnDevice(np.ndarray):
    """It stands in for CuPy's array, so that these tests need no second library."""


@pytest.fixture
def only_cupy(monkeypatch):
    """Besides NumPy, only a stand-in for CuPy can be imported."""
    hidden = ("torch", "jax", "jax.numpy")

    def refuse(name, *_):
        if name in hidden:
            raise ModuleNotFoundError(name)

    def make(values):
        return np.array(values).view(OnDevice)

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(asarray=make, array=make))
    # None in sys.modules would also stop an import, but SciPy takes any entry there for a module.
    for name in hidden:
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setattr(sys, "meta_path", [SimpleNamespace(find_spec=refuse), *sys.meta_path])


@pytest.mark.parametrize("kind", ARRAY_KINDS, ids=lambda kind: getattr(kind, "name", kind))
@pytest.mark.parametrize("error", [TypeError, AttributeError, AssertionError, NotImplementedError])
def test_any_refusal_in_any_kind_names_the_arrays_that_are_taken(only_cupy, kind, error):
    def wants_cupy(*arguments):
        if not any(isinstance(each, OnDevice) for each in arguments):
            raise error

    with pytest.raises(TypeError, match="pass arrays='cupy'") as refusal:
        wb.audit(kind, wants_cupy)
    assert isinstance(refusal.value.__cause__, error)


def test_pytorch_s_dropout_needs_tensors():
    dropout = optional_library("torch").nn.functional.dropout
    with pytest.raises(TypeError, match="pass arrays='torch'"):
        wb.audit("dropout", lambda _, x, rate: dropout(x, rate), rng_library="torch")


def test_a_numpy_sampler_that_is_given_tensors():
    optional_library("torch")
    with pytest.raises(TypeError, match="pass arrays='numpy'"):
        wb.audit("categorical", lambda probs, size: probs.astype(int), arrays="torch")


@pytest.mark.slow
def test_a_jax_sampler_that_is_given_numpy_arrays():
    optional_library("jax")
    with pytest.raises(TypeError, match="pass arrays='jax'"):
        wb.audit("dropout", lambda x, rate: x.at[0].set(0))


def needs_float64(error):
    def dropout(x, rate):
        if x.dtype != np.float64:
            raise error
        return x

    return dropout


def test_a_refused_dtype_is_named_unless_rounding_may_be_to_blame(only_cupy):
    with pytest.raises(TypeError, match="pass dtype='float64'"):
        wb.audit("dropout", needs_float64(TypeError))
    assert wb.audit("dropout", needs_float64(ValueError)).failures[0].code == "raised"


@pytest.mark.parametrize("kind", ["dropout", "normal"])
def test_a_sampler_that_takes_nothing_fails(only_cupy, kind):
    assert wb.audit(kind, lambda *arguments: len(None)).failures[0].code == "raised"


def test_a_sampler_that_raises_only_at_first_fails(only_cupy):
    calls = []

    def dropout(x, rate):
        calls.append(x)
        if len(calls) < 3:
            raise RuntimeError("not ready")
        return x

    assert wb.audit("dropout", dropout, case="rate 0").failures[0].code == "raised"


def test_a_fault_on_a_later_input_stays_a_failure_when_its_case_runs_alone(only_cupy):
    def dropout(x, rate):
        assert x.flags.c_contiguous or isinstance(x, OnDevice)
        return x

    assert wb.audit("dropout", dropout, case="a strided view").failures[0].code == "raised"
