"""Our operators in graphs, and the rest of the library outside them."""

import logging
import shutil

import numpy as np
import pytest

import workbench as wb

from support import assert_same_bits, reference, skip_outside_ci

pytestmark = pytest.mark.slow


@pytest.fixture(params=["aot_eager", "inductor"])
def whole_graph(request, compiled):
    if request.param == "inductor" and not shutil.which("g++"):
        skip_outside_ci("PyTorch's compiler needs g++")
    return lambda f, **options: compiled(f, fullgraph=True, backend=request.param, **options)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_opcheck(torch, wt, dtype):
    ops, seed = torch.ops.workbench, torch.tensor(3)
    x = torch.randn(4, 6, 5, dtype=getattr(torch, dtype)).transpose(0, 2).requires_grad_()
    place = [10, 5, 10, 1, 6, 0, 6, 1, 4, 0, 4, 1]
    for noise, where in ((None, None), ([-1, 1, 4], place)):
        torch.library.opcheck(ops.dropout, (x, seed, 0.3, noise, where))
        mask = ops.dropout(x, seed, 0.3, noise, where)[1]
        torch.library.opcheck(ops.apply_mask, (x, mask, 0.3, noise))
    torch.library.opcheck(ops.draw_seed, (seed,))
    torch.library.opcheck(ops.join_seed, (seed, 2**32 - 1, 5))


def test_equal_calls_get_their_own_masks_as_in_eager_mode(torch, wt, whole_graph):
    def f(x):
        return torch.stack([layer(x), layer(x), wt.dropout(x * 1, inplace=True)])

    layer, runs = wt.Dropout(), []
    for call in (f, whole_graph(f)):
        torch.manual_seed(1)
        x = torch.ones(500, requires_grad=True)
        y = torch.cat([call(x), call(x)])
        with torch.no_grad():
            without_gradients = call(x)
        y.sum().backward()
        assert torch.equal(x.grad, y.sum(0))
        runs.append(torch.cat([y, without_gradients]))
        assert len(runs[-1].unique(dim=0)) == 9
    assert torch.equal(*runs)


def test_checkpointing_inside_a_graph(torch, wt, whole_graph):
    from torch.utils.checkpoint import checkpoint

    def block(x):
        return wt.dropout(x * x) * wt.dropout(x, 0.25)

    f = whole_graph(
        lambda x: torch.stack([checkpoint(block, x, use_reentrant=False) for _ in "ab"])
    )
    x = torch.ones(500, requires_grad=True)
    y = torch.cat([f(x), f(x)])
    y.sum().backward()
    assert len(y.unique(dim=0)) == 4
    torch.testing.assert_close(x.grad, 3 * y.sum(0))


def test_shapes_and_seeds_may_change_from_step_to_step(torch, wt, whole_graph):
    def f(x, seed):
        return wt.dropout(x.relu(), 0.3, noise_shape=(len(x), None, 1, 1), seed=seed)

    fast = whole_graph(f)
    for step in range(12):  # more than the compiler's limit on recompiling
        x = torch.rand(2 + step, 9, 3, 4).to(memory_format=torch.channels_last)
        y = fast(x, step)
        assert torch.equal(y, f(x, step))
        assert y.is_contiguous(memory_format=torch.channels_last)
    for seed in range(2**64 - 12, 2**64):
        assert torch.equal(fast(x, seed), f(x, seed))


def test_a_shard_in_a_graph(torch, wt, whole_graph):
    whole, shard = torch.rand(6, 8), wb.Shard.cyclic((6, 8), (1, 2), (2, 3))
    part = whole_graph(lambda x: wt.dropout(x, seed=3, shard=shard))(whole[shard.index])
    assert torch.equal(part, wt.dropout(whole, seed=3)[shard.index])


def test_an_exported_program_draws_new_masks(torch, wt):
    x = torch.ones(500)
    program = torch.export.export(wt.Dropout(), (x,)).module()
    assert not torch.equal(program(x), program(x))


CALLS = {
    "bits": lambda rng, x: rng.bits(6),
    "uniform": lambda rng, x: rng.uniform(0, x),
    "normal": lambda rng, x: rng.normal(out=x * 1),
    "truncated normal": lambda rng, x: rng.truncated_normal(x, 1, 0, 2),
    "integers": lambda rng, x: rng.integers(0, 9, 6),
    "permutation": lambda rng, x: rng.permutation(x),
    "bernoulli": lambda rng, x: rng.bernoulli(x),
    "binomial": lambda rng, x: rng.binomial(9, x),
    "multinomial": lambda rng, x: rng.multinomial(9, x / x.sum()),
    "categorical": lambda rng, x: rng.categorical(logits=x, draws=6),
    "dropout": lambda rng, x: rng.dropout(x, return_mask=True)[1].apply(x),
    "kept": lambda rng, x: wb.Mask(rng.bernoulli(x), 0.5).kept,
    "shard": lambda rng, x: rng.normal(shard=wb.Shard.block(12, 1, 2)),
    "spawn": lambda rng, x: rng.spawn(2)[1].normal(size=6),
    "state": lambda rng, x: wb.Generator.from_state(rng.state).normal(rng.normal(), size=6),
    "new": lambda rng, x: wb.Generator(3).normal(size=6),
    "layer": lambda rng, x: (layer := wb.Dropout(rng=rng)).backward(layer(x)),
    "tokens": lambda rng, x: wb.sample_tokens(x[None], [1], 0, top_k=3),
    "token probs": lambda rng, x: wb.token_probs(x, top_k=3),
    "gradient": lambda rng, x: wb.categorical_grad([1], 1.0, logits=x),
    "to host": lambda rng, x: wb.to_host(x),
}


def test_any_other_call_is_a_graph_break(torch, compiled, caplog):
    caplog.set_level(logging.WARNING)
    logging.getLogger("torch._dynamo").addHandler(caplog.handler)
    x = torch.linspace(0.1, 0.9, 6)
    for name, call in CALLS.items():

        def f(rng, x, call=call):
            return torch.as_tensor(call(rng, x / 2)) + x

        f.__code__ = f.__code__.replace(co_name=name)  # or they would share one limit
        fast, ours, theirs = compiled(f, backend="aot_eager"), wb.Generator(0), reference()
        for _ in range(2):
            assert_same_bits(np.asarray(fast(ours, x)), np.asarray(f(theirs, x)))
    logging.getLogger("torch._dynamo").removeHandler(caplog.handler)
    assert not caplog.messages
