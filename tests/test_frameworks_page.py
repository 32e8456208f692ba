"""What docs/frameworks.md says of PyTorch and NumPy, checked by running them beside ours."""

import importlib
import importlib.util

import numpy as np
import pytest

import workbench as wb

from support import assert_same_bits, reference, skip_outside_ci


@pytest.fixture
def torch():
    if not importlib.util.find_spec("torch"):
        skip_outside_ci('this needs torch: pip install ".[peers]"')
    library = importlib.import_module("torch")
    library.manual_seed(0)
    return library


@pytest.fixture
def g():
    return np.random.default_rng(0)


def test_pytorch_multiplies_by_the_reciprocal_where_we_divide(torch, g):
    x = g.uniform(1, 2, 1000).astype(np.float32)
    theirs = torch.nn.functional.dropout(torch.from_numpy(x), 0.3).numpy()
    kept = theirs != 0
    ours = wb.Mask(kept, 0.3).apply(x)
    assert_same_bits(theirs, x * kept * (1 / np.float32(0.7)))
    assert_same_bits(ours, x * kept / np.float32(0.7))
    assert np.testing.assert_array_max_ulp(ours, theirs, 2).any()


def test_pytorch_keeps_a_dropped_nan(torch):
    x = np.full(100, np.nan)
    assert torch.nn.functional.dropout(torch.from_numpy(x), 0.5).isnan().all()
    assert (reference().dropout(x, 0.5) == 0).any()


def test_both_layers_train_until_eval(torch):
    x = torch.ones(100)
    for layer, given in ((torch.nn.Dropout(0.5), x), (wb.Dropout(0.5, rng=0), x.numpy())):
        assert set(layer(given).tolist()) == {0, 2}
        layer.eval()
        assert set(layer(given).tolist()) == {1}


def test_only_our_layer_saves_its_stream(torch):
    assert not torch.nn.Dropout().state_dict()
    x, layer, restored = np.ones(100), wb.Dropout(rng=0), wb.Dropout(rng=1)
    layer(x)
    restored.load_state_dict(layer.state_dict())
    assert_same_bits(restored(x), layer(x))


def test_dropout2d_is_a_noise_shape(torch):
    x = torch.ones(8, 9, 4, 5)
    ours = wb.Dropout(0.5, noise_shape=(None, None, 1, 1), rng=0)(x.numpy())
    for y in (torch.nn.Dropout2d(0.5)(x).numpy(), ours):
        assert [np.diff(y, axis=axis).any() for axis in range(4)] == [True, True, False, False]


def test_default_dtypes(torch, g):
    rng = reference()
    assert torch.rand(1).dtype == torch.randn(1).dtype == torch.float32
    assert torch.multinomial(torch.ones(2), 1).dtype == torch.int64
    for source in (rng, g):
        assert source.uniform(size=1).dtype == source.normal(size=1).dtype == np.float64


def test_pytorch_multinomial_defaults_to_no_replacement(torch):
    weights = torch.ones(3, 50)
    assert (torch.multinomial(weights, 50).sort().values == torch.arange(50)).all()
    theirs = torch.multinomial(weights, 50, replacement=True).numpy()
    for samples in (theirs, reference().categorical(weights=weights.numpy(), draws=50)):
        assert samples.shape == (3, 50)
        assert len(set(samples[0])) < 50


@pytest.mark.parametrize(("their_name", "our_name"), [("probs", "weights"), ("logits", "logits")])
def test_pytorch_categorical(torch, g, their_name, our_name):
    values, grad = g.uniform(1, 3, (2, 4)), g.normal(size=(2, 5))
    ours = {our_name: values}
    samples, log_prob = reference().categorical(draws=5, return_log_prob=True, **ours)

    leaf = torch.tensor(values, requires_grad=True)
    law = torch.distributions.Categorical(**{their_name: leaf})
    assert law.sample((5,)).shape == samples.T.shape == (5, 2)
    theirs = law.log_prob(torch.tensor(samples.T))
    theirs.backward(torch.tensor(grad.T))
    np.testing.assert_allclose(log_prob, theirs.detach().numpy().T)
    np.testing.assert_allclose(wb.categorical_grad(samples, grad, **ours), leaf.grad.numpy())


def test_pytorch_state_is_a_byte_tensor(torch):
    generator = torch.Generator().manual_seed(1)
    state = generator.get_state()
    first = torch.rand(4, generator=generator)
    generator.set_state(state)
    assert state.dtype == torch.uint8
    assert torch.equal(torch.rand(4, generator=generator), first)


@pytest.mark.parametrize("seed", [[1, 2], 2**64])
def test_seeds_that_only_numpy_takes(seed):
    np.random.default_rng(seed)
    with pytest.raises((TypeError, ValueError), match="seed"):
        reference(seed)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("uniform", (1, 1), "less than high"),
        ("normal", (0, 1e308), "overflow"),
        ("binomial", (2**40 + 1, 0.5), r"2\*\*40"),
        ("multinomial", (10, [0.2, 0.2, 0.2]), "sum to 1"),
    ],
)
def test_arguments_that_only_numpy_takes(g, name, arguments, message):
    getattr(g, name)(*arguments)
    with pytest.raises(ValueError, match=message):
        getattr(reference(), name)(*arguments)


def test_numpy_uniform_can_return_high(g):
    low, high = 2.0**50, 2.0**50 + 1
    assert reference().uniform(low, high, 1000).max() < g.uniform(low, high, 1000).max() == high


def test_numpy_choice(g):
    a, p = np.array(["a", "b", "c"]), [0, 1, 0]
    assert_same_bits(a[reference().categorical(p, draws=(2, 3))], g.choice(a, (2, 3), p=p))
    with pytest.raises(ValueError, match="dimension"):
        g.choice(a, p=[p, p, p])


@pytest.mark.parametrize("arguments", [(5.0,), (0, 2, 3, bool)])
def test_integers_takes_whole_floats_and_bool_but_no_fraction(g, arguments):
    ours, theirs = reference().integers(*arguments), g.integers(*arguments)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    g.integers(5.5)
    with pytest.raises(TypeError, match="integer"):
        reference().integers(5.5)


def test_numpy_multinomial(g):
    ours = reference().multinomial(7, np.eye(3), draws=5)
    assert_same_bits(np.moveaxis(ours, 1, 0), g.multinomial(7, np.eye(3), size=(5, 3)))
    assert g.multinomial(7, [0.0, 0.0, 0.2]).tolist() == [0, 0, 7]


@pytest.mark.parametrize(("make", "same"), [(np.random.default_rng, True), (reference, False)])
def test_only_numpy_has_one_sequence_across_calls(make, same):
    whole = make(0).uniform(size=6)
    parent, twice = make(0), make(0)
    parent.spawn(2)
    assert np.array_equal(parent.uniform(size=6), whole) == same
    assert np.array_equal(np.ravel([twice.uniform(size=3) for _ in range(2)]), whole) == same
