"""PyTorch's host tensors as arguments."""

import numpy as np
import pytest

import workbench as wb

from support import BFLOAT16, assert_same_bits, reference

VALUES = [[0.25, 0.75], [0.5, 0.5]]
CALLS = {
    "loc": lambda value: reference().normal(value),
    "high": lambda value: reference().uniform(0, value),
    "p": lambda value: reference().binomial(9, value),
    "probs": lambda value: reference().multinomial(9, value),
    "logits": lambda value: reference().categorical(logits=value, draws=9),
    "rate": lambda value: reference().dropout(np.ones(9), value[0][0]),
    "weights": lambda value: wb.categorical_grad([0, 1], [1.0, 1.0], weights=value),
}
DROPOUTS = {
    "call": lambda x: reference().dropout(x),
    "layer": lambda x: wb.Dropout(0.5, backend="numpy")(x),
}


@pytest.mark.parametrize("name", CALLS)
def test_bfloat16_gives_what_the_same_array_gives(torch, name):
    tensor = torch.tensor(np.transpose(VALUES).copy(), dtype=torch.bfloat16).T
    assert_same_bits(CALLS[name](tensor), CALLS[name](np.array(VALUES, BFLOAT16)))


@pytest.mark.parametrize("name", CALLS)
def test_gradients_are_never_cut_in_silence(torch, name):
    tensor = torch.tensor(VALUES, requires_grad=True)
    with pytest.raises(TypeError, match=rf"{name} requires gradients.*{name}\.detach\(\)"):
        CALLS[name](tensor)
    with torch.no_grad():
        assert_same_bits(CALLS[name](tensor), CALLS[name](np.float32(VALUES)))


@pytest.mark.parametrize("way", DROPOUTS)
def test_dropout_names_what_it_cannot_take(torch, way):
    ones = torch.ones(4)
    for x, message in (
        (ones.long(), "x must .*int64"),
        (ones.clone().requires_grad_(), "x requires gradients"),
        ([ones.clone().requires_grad_()], "x cannot be read"),
        (ones.to_sparse(), "x cannot be read"),
        (ones.to("meta"), "x cannot be read"),
        (ones.to(torch.float8_e5m2), "x cannot be read"),
    ):
        with pytest.raises(TypeError, match=message):
            DROPOUTS[way](x)


FILLS = {
    "uniform": lambda out: reference().uniform(-1, 1, out=out),
    "normal": lambda out: wb.Generator(0).normal(out=out),
    "truncated normal": lambda out: reference().truncated_normal(0, 1, -1, 1, out=out),
    "dropout": lambda out: wb.Generator(0).dropout(out, out=out),
    "mask": lambda out: wb.Mask([[True], [False]], 0.5).apply(out, out=out),
    "gradient": lambda out: wb.categorical_grad([0, 1], 1.0, probs=VALUES, add_to=out),
}


@pytest.mark.parametrize("name", FILLS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_out_may_be_a_tensor(torch, name, dtype):
    out = torch.ones(2, 4, dtype=getattr(torch, dtype))[:, ::2].T
    expected = FILLS[name](wb.to_host(out).copy())
    assert FILLS[name](out) is out
    assert_same_bits(wb.to_host(out), expected)


@pytest.mark.parametrize("name", FILLS)
def test_autograd_learns_that_out_has_changed(torch, name):
    weight = torch.nn.Parameter(torch.ones(2, 2))
    loss = weight.square().sum()
    with pytest.raises(TypeError, match="requires gradients"):
        FILLS[name](weight)
    with torch.no_grad():
        FILLS[name](weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_tensor_that_cannot_be_filled_is_refused(torch):
    for out, message in (
        (torch.ones(1).expand(3), "share memory"),
        (torch.ones(3)._neg_view(), "read-only"),
        (torch.ones(3, device="meta"), "out cannot be read"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            reference().normal(out=out)


def test_a_dtype_may_be_pytorchs(torch):
    assert reference().normal(size=2, dtype=torch.bfloat16).dtype == BFLOAT16
    assert reference().integers(0, 9, 2, dtype=torch.uint8).dtype == np.uint8


def test_lesson_13_has_pytorchs_own_integers(torch):
    words = np.random.RandomState(0).randint(0, 2**32, 999, dtype=np.uint32)
    if not torch.__version__.startswith("2.13"):
        pytest.skip("the lesson speaks of PyTorch 2.13")
    assert torch.randint(200_000_000, (999,)).tolist() == (words % 200_000_000).tolist()
