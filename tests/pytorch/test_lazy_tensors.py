"""Tensors whose memory does not hold their values: negated views, and autograd's zeros."""

import numpy as np
import pytest

import workbench as wb

from support import assert_same_bits, reference

#: These take the way by address, and the way on threads.
SIZES = [1001, 2**18 + 3]
VIEWS = {
    "imaginary part of a conjugate": lambda torch, a: torch.complex(a, -a).conj().imag,
    "contiguous": lambda torch, a: (-a)._neg_view(),
}


@pytest.fixture(params=VIEWS)
def negated(request, torch):
    """negated(a) equals a, but its memory holds -a."""

    def view_of(a):
        view = VIEWS[request.param](torch, a)
        assert view.is_neg()
        return view

    return view_of


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("inplace", [False, True])
def test_a_negated_input_and_gradient(torch, wt, negated, size, inplace):
    leaf = torch.randn(size, requires_grad=True)
    grad = torch.randn(size)
    x = negated(leaf)
    y = wt.dropout(x, inplace=inplace, seed=1)
    y.backward(negated(grad))
    assert (y is x) == inplace
    assert_same_bits(wb.to_host(y), reference(1).dropout(wb.to_host(leaf)))
    assert torch.equal(leaf.grad, wt.dropout(grad, seed=1))


def test_in_place_reaches_the_tensor_behind_a_negated_view(torch, wt):
    ones = torch.ones(99)
    whole = torch.complex(ones, ones)
    wt.Dropout(inplace=True)(whole.conj().imag, seed=1)
    assert torch.equal(whole.imag, wt.dropout(ones, seed=1))
    assert torch.equal(whole.real, ones)


def test_the_operators_read_a_negated_view(torch, wt, negated):
    x = torch.randn(99)
    y, mask = torch.ops.workbench.dropout(negated(x), torch.tensor(1), 0.5, None, None)
    assert torch.equal(y, wt.dropout(x, seed=1))
    assert torch.equal(torch.ops.workbench.apply_mask(negated(x), mask, 0.5, None), y)


@pytest.mark.parametrize("size", SIZES)
def test_a_gradient_of_zeros_that_has_no_memory(torch, wt, size):
    """The derivative of `sgn` is such a tensor, and its address is 0."""
    x = torch.ones(size, requires_grad=True)
    wt.dropout(x).sgn().sum().backward()
    assert torch.equal(x.grad, torch.zeros(size))
    assert torch.equal(wt.dropout(torch._efficientzerotensor(size)), x.grad)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_plain_library_reads_a_lazy_tensor_and_refuses_to_fill_one(torch, dtype):
    values = torch.arange(9, dtype=getattr(torch, dtype))
    zeros = torch._efficientzerotensor(9, dtype=values.dtype)
    for lazy, plain in (((-values)._neg_view(), values), (zeros, 0 * values)):
        assert_same_bits(reference().normal(lazy), reference().normal(plain))
        np.testing.assert_array_equal(reference().dropout(lazy), reference().dropout(plain))
        with pytest.raises(ValueError, match="out is read-only"):
            reference().normal(out=lazy)


def test_a_conjugated_view_is_refused_for_its_dtype(torch, wt):
    x = torch.ones(9, dtype=torch.complex64).conj()
    for call in (wt.dropout, reference().dropout, lambda out: reference().normal(out=out)):
        with pytest.raises(TypeError, match="complex64"):
            call(x)
