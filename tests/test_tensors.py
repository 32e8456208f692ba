"""PyTorch's host tensors as arguments."""

import numpy as np
import pytest

import workbench as wb

from support import BFLOAT16, assert_same_bits, optional_library, reference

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


@pytest.fixture
def torch():
    return optional_library("torch")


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
        (ones.bfloat16(), "x must .*bfloat16"),
        (ones.clone().requires_grad_(), "x requires gradients"),
        ([ones.clone().requires_grad_()], "x cannot be read"),
        (ones.to_sparse(), "x cannot be read"),
        (ones.to("meta"), "x cannot be read"),
        (ones.to(torch.float8_e5m2), "x cannot be read"),
    ):
        with pytest.raises(TypeError, match=message):
            DROPOUTS[way](x)
