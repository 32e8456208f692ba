"""workbench.torch, in eager mode."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest

import workbench as wb

from support import assert_same_bits, reference, run_python

DTYPES = ["float16", "bfloat16", "float32", "float64"]
#: Each way through the code: by address, on threads, and into a block of our own.
SIZES = [1001, 2**18 + 3, 2**21 + 1]
LAYOUTS = {
    "contiguous": lambda x: x,
    "channels last": lambda x: x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2),
    "transposed": lambda x: x.transpose(0, 3),
    "sliced": lambda x: x[1:, :, ::2, 1:],
    "expanded": lambda x: x[:1].expand_as(x),
    "negated view": lambda x: x._neg_view(),
}


def expected(x, p, seed, **options):
    return reference(seed).dropout(wb.to_host(x), p, **options)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [0, *SIZES[:2]])
def test_values_and_gradients_are_the_generators(torch, wt, dtype, size):
    x, grad = torch.randn(2, size, dtype=getattr(torch, dtype))
    y = wt.dropout(x.requires_grad_(), 0.3, seed=2**64 - 5)
    y.backward(grad)
    assert_same_bits(wb.to_host(y), expected(x, 0.3, 2**64 - 5))
    assert_same_bits(wb.to_host(x.grad), expected(grad, 0.3, 2**64 - 5))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("noise_shape", [None, (None, None, 1, 1), (1, None)])
@pytest.mark.parametrize("side", [5, 33])
def test_any_layout_gets_the_same_mask_and_is_kept(torch, wt, layout, noise_shape, side):
    x = LAYOUTS[layout](torch.randn((side,) * 4)).requires_grad_()
    y = wt.dropout(x, 0.3, noise_shape=noise_shape, seed=7)
    assert y.stride() == torch.empty_like(x).stride()
    assert_same_bits(wb.to_host(y), expected(x, 0.3, 7, noise_shape=noise_shape))
    assert torch.equal(torch.autograd.grad(y, x, x.detach())[0], y)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("step", [1, 2])
def test_in_place(torch, wt, size, step):
    leaf = torch.ones(size * step, requires_grad=True)
    x = (leaf * 1)[::step]
    assert wt.dropout(x, inplace=True, seed=1) is x
    x.sum().backward()
    assert_same_bits(wb.to_host(x), expected(torch.ones(size), 0.5, 1))
    assert torch.equal(leaf.grad[::step], x)


def test_in_place_never_spoils_a_gradient_or_a_refused_tensor(torch, wt):
    leaf = torch.ones(99, requires_grad=True)
    with torch.inference_mode():
        frozen = torch.ones(99)
    for x in (leaf, leaf[1:], frozen, torch.ones(1).expand(99)):
        with pytest.raises((RuntimeError, ValueError), match=r"inplace=True|share memory"):
            wt.dropout(x, inplace=True)
        assert (x == 1).all()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        wt.dropout(leaf.exp(), inplace=True).sum().backward()


@pytest.mark.parametrize("size", SIZES)
def test_a_result_may_be_changed_in_place(torch, wt, size):
    x = torch.ones(size, requires_grad=True)
    y = wt.dropout(x).relu_()
    y.sum().backward()
    assert torch.equal(x.grad, y)


@pytest.mark.parametrize(("noise_shape", "bits"), [(None, 8 * 50 * 9), ((None, None, 1), 8 * 50)])
@pytest.mark.parametrize("inplace", [False, True])
def test_it_saves_a_bit_for_each_decision(torch, wt, noise_shape, bits, inplace):
    saved, x = [], torch.ones(8, 50, 9, requires_grad=True).clone()
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        wt.dropout(x, inplace=inplace, noise_shape=noise_shape)
    assert [8 * each.untyped_storage().nbytes() for each in saved] == [bits]


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["contiguous", "channels last", "sliced"])
def test_no_tensor_is_copied(torch, wt, layout):
    x = LAYOUTS[layout](torch.ones(32, 64, 64, 64))
    wt.dropout(x, inplace=True)
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        wt.dropout(x, inplace=True)
        by_numpy = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    by_torch = max(event.cpu_memory_usage for event in profile.events())
    assert 0 < by_torch + by_numpy < x.nbytes / 2


@pytest.mark.parametrize("noise_shape", [None, (None, 1)])
@pytest.mark.parametrize("inplace", [False, True])
def test_gradcheck_to_second_order(torch, wt, noise_shape, inplace):
    def f(x):
        return wt.dropout(x**3, 0.3, inplace=inplace, noise_shape=noise_shape, seed=4).sin()

    x = torch.randn(5, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(f, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(f, x, check_fwd_over_rev=True)


def test_manual_seed_repeats_a_run_and_calls_differ(torch, wt):
    def run(seed):
        torch.manual_seed(seed)
        return torch.stack([layer(torch.ones(2000)) != 0 for _ in range(100)]).numpy()

    layer = wt.Dropout(0.3)
    assert (run(1) == run(1)).all()
    assert (run(1) != run(2)).any()
    for masks in (run(1), run(1).T):
        wb.check(masks, [0.3, 0.7]).assert_passed()


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("inplace", [False, True])
def test_checkpointing_gives_the_same_gradients(torch, wt, reentrant, inplace):
    from torch.utils.checkpoint import checkpoint

    block = torch.nn.Sequential(
        *(torch.nn.Linear(9, 9), wt.Dropout(0.4, inplace), torch.nn.Tanh(), wt.Dropout(0.2))
    )
    x, results = torch.randn(20, 9, requires_grad=True), []
    for call in (block, lambda x: checkpoint(block, x, use_reentrant=reentrant)):
        torch.manual_seed(1)
        x.grad = None
        call(call(x)).square().sum().backward()
        results.append((x.grad, torch.rand(3)))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_the_layer_behaves_as_pytorchs(torch, wt):
    model, x = torch.nn.Sequential(wt.Dropout(0.25)), torch.ones(99)
    assert isinstance(model[0], torch.nn.Dropout)
    assert repr(model[0]) == repr(torch.nn.Dropout(0.25))
    assert not model.state_dict()
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin(x).unique().tolist() == [0, pytest.approx(4 / 3)]
    state = torch.get_rng_state()
    assert model.eval()(x) is x
    assert wt.dropout(x, 0) is x
    assert torch.equal(torch.get_rng_state(), state)
    model.train()[0].p = 1
    assert not model(x * torch.inf).any()
    assert wt.dropout(torch.tensor(1.0), 1).item() == 0
    assert wt.dropout(x.to("meta")).is_meta


def test_autocast_leaves_the_dtype_alone(torch, wt):
    linear = torch.nn.Linear(8, 8)
    with torch.autocast("cpu", torch.bfloat16):
        x = wt.dropout(torch.ones(50, 8))
        y = wt.dropout(linear(x))
    y.float().sum().backward()
    assert (x.dtype, y.dtype) == (torch.float32, torch.bfloat16)
    assert torch.equal(linear.bias.grad, 2.0 * (y != 0).sum(0))


def test_per_sample_gradients(torch, wt):
    def gradients(randomness):
        one = torch.func.grad(lambda x: wt.dropout(x).square().sum() / 8)
        return torch.func.vmap(one, randomness=randomness)(torch.ones(200, 300))

    wb.check(gradients("different").numpy().T, [0.5, 0.5]).assert_passed()
    assert len(gradients("same").unique(dim=0)) == 1
    with pytest.raises(RuntimeError, match="randomness"):
        gradients("error")


def test_a_seed_may_be_a_tensor_or_a_numpy_integer(torch, wt):
    x = torch.ones(99)
    for seed in (torch.tensor([5]), np.uint64(5)):
        assert torch.equal(wt.dropout(x, seed=seed), wt.dropout(x, seed=5))


def test_bad_input_is_named(torch, wt):
    x, shard = torch.ones(4, 6), wb.Shard.block((8, 6), 0, 2)
    for error, message, arguments, options in (
        (ValueError, "p must be between", (x, 1.5), {}),
        (ValueError, "p must be between", (x, float("nan"), False), {}),
        (TypeError, "p must be a number", (x, "0.5"), {}),
        (TypeError, "x must be a tensor", (np.ones(3),), {}),
        (TypeError, "dtype torch.int64", (x.long(),), {}),
        (TypeError, "dense", (x.to_sparse(),), {}),
        (ValueError, "does not broadcast", (x,), {"noise_shape": (3, 1)}),
        (ValueError, "does not broadcast", (x,), {"noise_shape": (1, 4, 6)}),
        (ValueError, "must not be negative", (x,), {"noise_shape": (-1, 1)}),
        (ValueError, "shard needs seed", (x,), {"shard": shard}),
        (ValueError, "the shard's part", (x[1:],), {"shard": shard, "seed": 0}),
        (TypeError, "shard must be", (x,), {"shard": (0, 2), "seed": 0}),
        (ValueError, "seed must be from", (x,), {"seed": -1}),
        (TypeError, "seed must be an integer", (x,), {"seed": 0.5}),
    ):
        with pytest.raises(error, match=message):
            wt.dropout(*arguments, **options)
    with pytest.raises(ValueError, match="a bit for each decision"):
        torch.ops.workbench.apply_mask(x, torch.ones(2, dtype=torch.uint8), 0.5, None)


def test_without_pytorch_the_import_says_what_to_install():
    code = "import sys; sys.modules['torch'] = None; import workbench.torch"
    assert "workbench.torch needs PyTorch: run pip install" in run_python(code, check=False)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_it_passes_our_audit(wt, dtype):
    options = {"arrays": "torch", "rng_library": "torch", "dtype": dtype, "seed": 0}
    wb.audit(
        "dropout", lambda _, x, p: wt.dropout(x, p), draws=3_000_000, **options
    ).assert_passed()


RANK = """
import sys, torch, torch.distributed as dist, workbench.torch as wt
rank, port = {}, {}
store = dist.TCPStore("127.0.0.1", port, 2)
dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
torch.manual_seed(rank)
seed = torch.randint(2**62, ())
dist.broadcast(seed, 0)
whole = torch.arange(1.0, 361).reshape(6, 10, 6)
for shard in (wb.Shard.block(whole.shape, rank, 2, 1), wb.Shard.cyclic(whole.shape, rank, 2)):
    for noise in (None, (None, 1, 6)):
        x = whole[shard.index].clone().requires_grad_()
        y = wt.Dropout(0.3, noise_shape=noise)(x, seed=seed, shard=shard)
        y.backward(x)
        joined = torch.zeros(2, *whole.shape)
        joined[0][shard.index], joined[1][shard.index] = y.detach(), x.grad
        dist.all_reduce(joined)
        print((joined == wt.dropout(whole, 0.3, noise_shape=noise, seed=seed)).all().item())
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_two_processes_get_the_whole_tensors_mask(torch):
    from concurrent.futures import ThreadPoolExecutor

    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    with ThreadPoolExecutor(2) as pool:
        codes = [RANK.format(rank, store.port) for rank in range(2)]
        outputs = list(pool.map(lambda code: run_python(code, GLOO_SOCKET_IFNAME="lo"), codes))
    assert [output.split().count("True") for output in outputs] == [4, 4]
