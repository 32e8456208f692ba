"""Sparse gradients, and tensors that are nested, distributed, quantized or of another class."""

import pytest

from support import run_python

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.mark.parametrize("name", ["Dropout", "Dropout1d", "AlphaDropout", "DropPath"])
@pytest.mark.parametrize("by_torch_func", [False, True])
def test_a_sparse_gradient_stays_sparse_and_equals_the_dense_one(torch, wt, name, by_torch_func):
    layer, rows = getattr(wt, name)(0.3), torch.tensor([1, 1, 3, 8, 9])

    def loss(weight, sparse):
        return torch.nn.functional.embedding(rows, layer(weight, seed=1), sparse=sparse).sum()

    def gradient(sparse):
        weight = torch.ones(10, 6, requires_grad=True)
        if by_torch_func:
            return torch.func.grad(loss)(weight, sparse)
        return torch.autograd.grad(loss(weight, sparse), weight)[0]

    assert gradient(True).is_sparse
    torch.testing.assert_close(gradient(True).to_dense(), gradient(False))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_16_bit_alpha_dropout_keeps_a_gradient_sparse(torch, wt, dtype):
    weight = torch.randn(10, 6, dtype=getattr(torch, dtype), requires_grad=True)

    def gradient(sparse):
        dropped = wt.alpha_dropout(weight, 0.3, training=True, seed=1)
        rows = torch.nn.functional.embedding(torch.tensor([1, 3, 8]), dropped, sparse=sparse)
        return torch.autograd.grad(rows.sum(), weight)[0]

    assert gradient(True).is_sparse
    torch.testing.assert_close(gradient(True).to_dense(), gradient(False))
    _, tangent = torch.func.jvp(wt.AlphaDropout(0.3), (weight,), (weight,))
    assert tangent.dtype == weight.dtype


@pytest.mark.parametrize("layout", ["strided", "jagged"])
def test_a_nested_tensor_is_dropped_as_its_joined_members_are(torch, wt, layout):
    whole = torch.randn(9, 4, requires_grad=True)
    x = torch.nested.as_nested_tensor(list(whole.split([2, 7])), layout=getattr(torch, layout))
    y = torch.cat((x + wt.dropout(x, seed=1)).unbind())
    expected = whole + wt.dropout(whole, seed=1)
    assert torch.equal(y, expected)
    assert torch.equal(*(torch.autograd.grad(each.sum(), whole)[0] for each in (y, expected)))
    with pytest.raises(TypeError, match="to_padded_tensor"):
        wt.DropPath(0.5)(x)


def test_a_subclass_is_kept_or_told_the_way_round(torch, wt):
    class Tagged(torch.Tensor):
        pass

    x = torch.ones(99)
    y = wt.dropout(x.as_subclass(Tagged), seed=1)
    assert type(y) is Tagged
    assert torch.equal(y, wt.dropout(x, seed=1))
    with pytest.raises(TypeError, match="plain tensor of ones"):
        wt.dropout(torch.masked.masked_tensor(x, x > 0))


def test_a_quantized_model_runs_in_eval_and_is_told_so(torch, wt):
    from torch.ao import quantization

    layers = quantization.QuantStub(), wt.Dropout(), quantization.DeQuantStub()
    model, x = torch.nn.Sequential(*layers), torch.rand(99)
    model.qconfig = quantization.default_qconfig
    observed = quantization.prepare(model.eval())
    observed(x)
    converted = quantization.convert(observed)
    torch.testing.assert_close(converted(x), x, rtol=0, atol=0.01)
    with pytest.raises(TypeError, match=r"call eval\(\)"):
        converted.train()(x)


@pytest.mark.filterwarnings("ignore")
def test_fx_quantization_gives_the_values_that_it_does_with_pytorch_s_layer(torch, wt):
    from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

    first, last, x = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8), torch.randn(64, 8)

    def quantized(layer):
        model = torch.nn.Sequential(first, layer, last).eval()
        observed = quantize_fx.prepare_fx(model, get_default_qconfig_mapping(), (x,))
        observed(x)
        return quantize_fx.convert_fx(observed)(x)

    assert torch.equal(quantized(wt.Dropout()), quantized(torch.nn.Dropout()))


RANK = """
import torch, torch.distributed as dist, workbench.torch as wt
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor import distribute_tensor, init_device_mesh

rank, path = {}, {!r}
dist.init_process_group("gloo", store=dist.FileStore(path, 2), rank=rank, world_size=2)
mesh = init_device_mesh("cpu", (2,))
whole = torch.arange(1.0, 106).reshape(5, 7, 3).requires_grad_()
for layer in (wt.Dropout(), wt.FeatureAlphaDropout(), wt.DropPath(0.5, False)):
    torch.manual_seed(0)
    expected = layer(whole)
    (slope,) = torch.autograd.grad(expected.square().sum(), whole)
    for placement in (Shard(0), Shard(2), Replicate(), Partial()):
        if placement.is_partial():
            x = DTensor.from_local(whole.detach() / 2, mesh, [placement])
        else:
            x = distribute_tensor(whole.detach(), mesh, [placement])
        torch.manual_seed(rank)  # The ranks disagree, and the first one's seed must win.
        y = layer(x.requires_grad_()).full_tensor()
        y.square().sum().backward()
        torch.testing.assert_close((y, x.grad.full_tensor()), (expected, slope))

model = torch.nn.Sequential(torch.nn.Linear(3, 3), wt.Dropout())
torch.nn.parallel.DistributedDataParallel(model)(whole).sum().backward()
print("all equal")
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_a_distributed_tensor_is_dropped_as_the_whole_is(torch, tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    codes = [RANK.format(rank, str(tmp_path / "store")) for rank in range(2)]
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(lambda code: run_python(code, GLOO_SOCKET_IFNAME="lo"), codes))
    assert all("all equal" in output for output in outputs)
