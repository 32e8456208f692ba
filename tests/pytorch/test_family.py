"""Channel dropout, alpha dropout and DropPath: their values, and their likeness to PyTorch's."""

import copy
import inspect
import math
import pickle
import warnings

import pytest

import workbench as wb

from support import reference

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")

SATURATION = -1.7580993408473766
FUNCTIONS = {
    "Dropout1d": "dropout1d",
    "Dropout2d": "dropout2d",
    "Dropout3d": "dropout3d",
    "AlphaDropout": "alpha_dropout",
    "FeatureAlphaDropout": "feature_alpha_dropout",
}


def by_the_formula(torch, member, x, seed):
    """What the layer should give, in float64, from the reference generator's mask."""
    p = member.layer.p
    kept = torch.from_numpy(reference(seed).dropout(torch.ones(member.noise).numpy(), p) != 0)
    if "Alpha" in member.name:
        a = 1 / math.sqrt((1 - p) * (1 + p * SATURATION**2))
        return a * torch.where(kept, x.double(), SATURATION) - a * p * SATURATION
    return kept * x.double() / (1 - p if getattr(member.layer, "scale_by_keep", True) else 1)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_values_and_gradients_follow_the_formula(torch, member, dtype):
    x = member.x.to(getattr(torch, dtype)).requires_grad_()
    y, expected = member.layer(x, seed=5), by_the_formula(torch, member, x, 5)
    torch.testing.assert_close(y, expected.to(x.dtype))
    grad = torch.randn_like(y)
    torch.testing.assert_close(
        torch.autograd.grad(y, x, grad), torch.autograd.grad(expected, x, grad.double())
    )


def test_it_saves_a_bit_for_each_decision_and_shows_its_operator(torch, member):
    from torch.utils._python_dispatch import TorchDispatchMode

    saved, rates = [], []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator is torch.ops.workbench.dropout.default:
                rates.append(args[2])
            return operator(*args, **kwargs or {})

    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        y = member.layer(member.x.requires_grad_(), seed=1)
    assert sum(each.nbytes for each in saved) == math.ceil(math.prod(member.noise) / 8)
    with Watch():
        assert torch.equal(member.layer(member.x, seed=1), y)
    assert rates == [0.3]


def test_the_layout_the_shards_and_the_copies(torch, member):
    x, layer = member.x, member.layer
    whole = layer(x, seed=3)
    channels_last = x.movedim(1, -1).contiguous().movedim(-1, 1)
    y = layer(channels_last, seed=3)
    assert y.stride() == channels_last.stride()
    assert torch.equal(y, whole)
    for axis in range(x.dim()):
        shard = wb.Shard.block(x.shape, 1, 2, axis)
        assert torch.equal(layer(x[shard.index], seed=3, shard=shard), whole[shard.index])
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(twin(input=x, seed=3), whole)
    assert not layer.state_dict()
    assert layer(x[:0]).shape == x[:0].shape
    assert layer(x.to("meta")).is_meta
    with torch.autocast("cpu", torch.bfloat16), torch.inference_mode():
        assert torch.equal(layer(x, seed=3), whole)


def test_the_ends_and_eval(torch, member):
    x, layer, state = member.x, member.layer, torch.get_rng_state()
    assert layer.eval()(x) is x
    layer.train().p = 0
    assert layer(x) is x
    assert torch.equal(torch.get_rng_state(), state)
    layer.p = 1
    assert not layer(x).any()


def test_bad_input_is_named(torch, wt, member):
    for x, message in (
        (member.x.numpy(), "must be a tensor"),
        (member.x.long(), r"x\.float\(\)"),
        (member.x.cfloat(), r"x\.real"),
        (member.x.to_sparse(), "to_dense"),
    ):
        with pytest.raises(TypeError, match=message):
            member.layer(x)
    with pytest.raises(ValueError, match="between 0 and 1"):
        getattr(wt, member.name)(1.5)


def outcome(torch, layer, rank):
    """The error, warnings and shared axes of a layer's call, and whether it changed its input."""
    x = torch.ones((4,) * rank)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            y = torch.stack([layer(x.clone()) for _ in range(30)])
            layer(x)
        except RuntimeError:
            return "refused"
    shared = [bool((y == y.narrow(axis + 1, 0, 1)).all()) for axis in range(rank)]
    values = y.unique().double().round(decimals=4).tolist()
    return {each.category for each in caught}, shared, values, bool((x != 1).any())


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(("p", "training"), [(0.5, True), (1, True), (0.5, False)])
def test_each_number_of_axes_means_what_it_does_to_pytorch(torch, wt, name, inplace, p, training):
    ours, theirs = (getattr(each, name)(p, inplace).train(training) for each in (wt, torch.nn))
    assert isinstance(ours, type(theirs))
    assert repr(ours) == repr(theirs)
    for rank in range(7):
        assert outcome(torch, ours, rank) == outcome(torch, theirs, rank), rank


@pytest.mark.parametrize("name", FUNCTIONS.values())
@pytest.mark.filterwarnings("ignore:dropout.d expects")
def test_a_function_has_pytorchs_defaults_and_works_in_place(torch, wt, name):
    ours, theirs = (getattr(each, name) for each in (wt, torch.nn.functional))
    for argument in ("p", "training", "inplace"):
        defaults = [inspect.signature(f).parameters[argument].default for f in (ours, theirs)]
        assert defaults[0] == defaults[1]
    x = torch.randn(6, 7, 5)
    expected = ours(x, 0.3, True, seed=2)
    assert ours(x, 0.3, True, True, seed=2) is x
    assert torch.equal(x, expected)


def test_drop_path_takes_timms_spelling_and_leaves_unscaled_samples_exact(torch, wt):
    layer = wt.DropPath(drop_prob=0.2, scale_by_keep=False)
    layer.drop_prob += 0.1
    assert layer.p == layer.drop_prob == pytest.approx(0.3)
    x = torch.randn(99, 5)
    y = layer(x)
    assert ((y == x).all(1) ^ (y == 0).all(1)).all()
    with pytest.raises(TypeError, match="only one"):
        wt.DropPath(0.1, drop_prob=0.1)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_gives_the_same_gradients(torch, member, reentrant):
    from torch.utils.checkpoint import checkpoint

    def block(x):
        return member.layer(x).square()

    x, results = member.x.requires_grad_(), []
    for call in (block, lambda x: checkpoint(block, x, use_reentrant=reentrant)):
        torch.manual_seed(1)
        x.grad = None
        call(x).sum().backward()
        results.append(x.grad)
    assert torch.equal(*results)


def test_torch_func(torch, member):
    func, layer, x = torch.func, member.layer, member.x.double()

    def seeded(x):
        return layer(x, seed=4)

    slope = seeded(torch.ones_like(x)) - seeded(torch.zeros_like(x))
    torch.testing.assert_close(func.grad(lambda x: seeded(x).sum())(x), slope)
    torch.testing.assert_close(func.jvp(seeded, (x,), (torch.ones_like(x),))[1], slope)
    curvature = func.grad(lambda x: func.grad(lambda x: seeded(x).square().sum())(x).sum())(x)
    torch.testing.assert_close(curvature, 2 * slope**2)
    torch.testing.assert_close(func.functionalize(seeded)(x), seeded(x))


@pytest.mark.parametrize("is_batched", [False, True])
def test_vmap_gives_the_randomness_that_was_asked_for(torch, member, is_batched):
    """An input that is not batched is how Monte Carlo dropout is vectorised."""

    def masks(outer, inner):
        def call(zero):
            return member.layer(member.x + zero if is_batched else member.x)

        twice = torch.vmap(torch.vmap(call, randomness=inner), randomness=outer)
        return len(twice(torch.zeros(2, 3)).flatten(0, 1).unique(dim=0))

    assert masks("different", "different") == 6
    assert masks("different", "same") == 2
    assert masks("same", "different") == 3
    assert masks("same", "same") == 1
    with pytest.raises(RuntimeError, match="randomness"):
        masks("error", "error")


def test_nested_vmaps_give_each_member_its_own_mask_from_one_seed(torch, wt):
    def call(x):
        return wt.dropout(x, seed=3)

    once = torch.vmap(call, randomness="different")
    masks = torch.vmap(once, randomness="different")(torch.ones(3, 3, 64))
    assert len(masks.flatten(0, 1).unique(dim=0)) == 9
    # A single vmap steps the seed by this much from one member to the next.
    second = wt.dropout(torch.ones(64), seed=3 + 0x2545F4914F6CDD1D)
    assert torch.equal(once(torch.ones(2, 64))[1], second)


def test_a_symbolic_trace_follows_train_and_eval(torch, member):
    for model in (member.layer, torch.nn.Sequential(member.layer)):
        traced = torch.fx.symbolic_trace(model.eval())
        assert traced(member.x) is member.x
        assert not torch.equal(traced.train()(member.x), traced(member.x))


@pytest.mark.slow
def test_it_compiles_whole(torch, member, compiled):
    x, runs = member.x.requires_grad_(), []
    for call in (member.layer, compiled(member.layer, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(1)
        y = torch.stack([call(x), call(x)])
        runs.append((y, torch.autograd.grad(y.square().sum(), x)))
    torch.testing.assert_close(*runs)


@pytest.mark.slow
def test_a_gradient_by_torch_func_compiles(torch, wt, compiled):
    gradient = torch.func.grad(lambda x: wt.dropout(x, seed=1).sum())
    x = torch.ones(99)
    assert torch.equal(compiled(gradient, fullgraph=True, backend="aot_eager")(x), gradient(x))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:dropout.d expects")
@pytest.mark.parametrize(
    ("name", "kind", "noise_shape"),
    [
        ("Dropout1d", "dropout", (None, None, 1)),
        ("Dropout2d", "dropout", (None, None, 1, 1)),
        ("Dropout3d", "dropout", (None, None, 1, 1, 1)),
        ("AlphaDropout", "alpha-dropout", None),
        ("FeatureAlphaDropout", "alpha-dropout", (None, None, 1, 1)),
        ("DropPath", "dropout", (None, 1, 1)),
    ],
)
def test_it_passes_our_audit(wt, name, kind, noise_shape):
    def call(_, x, rate, training):
        return getattr(wt, name)(rate).train(training)(x)

    options = {"arrays": "torch", "rng_library": "torch", "seed": 0, "draws": 50_000}
    wb.audit(kind, call, noise_shape=noise_shape, **options).assert_passed()


def test_a_layer_takes_its_tensor_as_x_or_as_input(torch, member):
    expected = member.layer(member.x, seed=1)
    for layer in (member.layer, torch.jit.script(member.layer)):
        assert torch.equal(layer(x=member.x, seed=1), expected)
        assert torch.equal(layer(input=member.x, seed=1), expected)
    with pytest.raises(TypeError, match="pass only one"):
        member.layer(member.x, input=member.x)
    with pytest.raises(TypeError, match="x must be a tensor"):
        member.layer()


@pytest.mark.parametrize("name", ["dropout", *FUNCTIONS.values()])
def test_a_function_takes_its_tensor_as_x_or_as_input(torch, wt, name):
    function, options = getattr(wt, name), {"p": 0.5, "training": True, "seed": 1}
    x = torch.randn((5,) * (3 if name == "dropout1d" else 4))
    assert torch.equal(function(x=x, **options), function(x, **options))
    assert torch.equal(function(input=x, **options), function(x, **options))


def test_both_names_work_in_compiled_scripted_and_symbolic_code(torch, wt, compiled):
    class Both(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = wt.Dropout()

        def forward(self, x):
            by_layer = self.layer(x=x, seed=1) + self.layer(input=x, seed=2)
            return by_layer + wt.dropout(x=x, seed=3) + wt.dropout(input=x, seed=4)

    x = torch.ones(99)
    expected = sum(wt.dropout(x, seed=seed) for seed in (1, 2, 3, 4))
    assert torch.equal(compiled(Both(), backend="eager", fullgraph=True)(x), expected)
    assert torch.equal(torch.jit.script(Both())(x), expected)
    assert torch.equal(torch.fx.symbolic_trace(Both())(x), expected)
