"""NumPy's spellings on tensors, and under torch.compile."""

import numpy as np
import pytest

import workbench as wb

from support import assert_same_bits, reference


@pytest.mark.parametrize("dtype", ["int64", "bfloat16", "complex64", "bool"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_tensor_is_shuffled_in_place(torch, dtype, axis):
    x = (torch.arange(35).reshape(5, 7) % 11).to(getattr(torch, dtype)).T
    expected = x.index_select(axis, torch.from_numpy(reference().permutation(x.shape[axis])))
    reference().shuffle(x, axis)
    assert torch.equal(x, expected)


def test_autograd_notices_a_shuffle(torch):
    weight, x = torch.ones(4, requires_grad=True), torch.arange(4.0)
    loss = (weight * x).sum()
    reference().shuffle(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_tensor_that_cannot_be_written_is_refused(torch):
    refusals = {
        "requires gradients": torch.ones(3, requires_grad=True),
        "share memory": torch.arange(3).expand(2, 3),
        "conjugated": torch.tensor([1j, 2j]).conj(),
        "read-only": torch.tensor([1j, 2j]).conj().imag,
        "cannot be read": torch.eye(3).to_sparse(),
    }
    rng = reference()
    for message, x in refusals.items():
        with pytest.raises((TypeError, ValueError), match=message):
            rng.shuffle(x)
    assert rng.state["calls"] == 0


@pytest.mark.slow
def test_the_spellings_are_graph_breaks(torch, compiled):
    def f(rng, x):
        y = x + (2 if hasattr(rng, "poisson") else 1)
        rng.shuffle(y)
        draws = [rng.random(6), rng.standard_normal(6), rng.choice(y, 6), rng.integers(5, size=6)]
        draws.append(rng.as_numpy().exponential(size=6))
        return y + sum(torch.as_tensor(draw) for draw in draws)

    x = torch.arange(6.0, dtype=torch.float64)
    fast, ours, theirs = compiled(f, backend="aot_eager"), wb.Generator(0), reference()
    for _ in range(2):
        assert_same_bits(np.asarray(fast(ours, x)), np.asarray(f(theirs, x)))
