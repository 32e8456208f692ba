"""Scripted, exported and ONNX graphs, which must run where our operators are unknown."""

import numpy as np
import pytest

import workbench as wb

from support import optional_library, run_python

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def runs(torch, call, x):
    """The results and the gradient of several calls. TorchScript optimises after the first few."""
    torch.manual_seed(1)
    x = x.detach().requires_grad_()
    y = torch.stack([call(x) for _ in range(4)])
    return y, torch.autograd.grad(y.square().sum(), x)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("p", [2**-33, 0.3, 1.0])
def test_the_portable_calculation_gives_our_kernels_bits(torch, wt, dtype, p):
    x = torch.randn(5, 7, 3, dtype=getattr(torch, dtype)).transpose(0, 2)
    x[0, :, 0] = torch.nan
    far_out = wb.Shard((3, 2**40, 9), (slice(0, 3), slice(2**39, 2**39 + 14, 2), slice(4, 9)))
    for noise_shape in (None, (None, 1, None), (1, None)):
        for shard in (None, far_out):
            noise = wt.kernels.encode_noise(noise_shape)
            place = shard and wt.kernels.encode_shard(shard)
            kept = wt.portable.draw_kept(x, torch.tensor(-3), p, noise, place)
            y = wt.portable.apply_kept(x, kept, p)
            expected = wt.dropout(x, p, noise_shape=noise_shape, seed=2**64 - 3, shard=shard)
            torch.testing.assert_close(y, expected, rtol=0, atol=0, equal_nan=True)
            assert y.stride() == expected.stride()


def test_a_scripted_model_draws_the_masks_of_the_eager_one(torch, member):
    model = torch.nn.Sequential(member.layer)
    scripted = torch.jit.script(model)
    assert model[0] is member.layer
    torch.testing.assert_close(runs(torch, scripted, member.x), runs(torch, model, member.x))
    assert torch.equal(scripted.eval()(member.x), member.x)
    alone = torch.jit.script(member.layer)
    torch.testing.assert_close(alone(member.x, seed=7), member.layer(member.x, seed=7))


def test_a_scripted_function_may_call_ours(torch, wt):
    def f(x):
        y = wt.dropout(x, 0.25) + wt.dropout(x, noise_shape=(None, 1, 1), seed=3)
        wt.dropout1d(y, inplace=True)
        return wt.alpha_dropout(y, 0.1, training=True) + wt.drop_path(x, 0.5)

    x = torch.randn(6, 7, 5)
    torch.testing.assert_close(runs(torch, torch.jit.script(f), x), runs(torch, f, x))
    with pytest.raises(torch.jit.Error, match="does not broadcast"):
        torch.jit.script(wt.Dropout(noise_shape=(4, 1)))(x)


@pytest.mark.slow
def test_an_exported_layer_draws_the_eager_masks_at_any_batch_size(torch, member):
    shapes = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(member.layer, (member.x,), dynamic_shapes=shapes).module()
    x = member.x[1:]
    torch.testing.assert_close(runs(torch, program, x), runs(torch, member.layer, x))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_scripted_layer_takes_a_nested_tensor(torch, wt):
    x = torch.nested.nested_tensor([torch.ones(99), torch.ones(50)])
    scripted = torch.jit.script(wt.Dropout())
    assert torch.cat(scripted(x).unbind()).unique().tolist() == [0, 2]
    with pytest.raises(torch.jit.Error, match="to_padded_tensor"):
        scripted(x, seed=1)


def test_a_trace_never_shares_a_mask_along_an_axis_that_it_did_not_see(torch, wt):
    plain = torch.jit.trace(wt.Dropout(), torch.ones(50), check_trace=False)
    assert len(plain(torch.ones(50, 50)).unique(dim=0)) == 50
    by_sample = torch.jit.trace(wt.DropPath(0.5), torch.ones(5, 5), check_trace=False)
    with pytest.raises(torch.jit.Error, match="traced with 2 axes, but x has 3; trace it again"):
        by_sample(torch.ones(5, 5, 5))


@pytest.mark.parametrize("way", ["script", "trace", pytest.param("export", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "dtype"), [("Dropout", "float32"), ("AlphaDropout", "bfloat16")])
def test_a_graph_takes_a_sparse_gradient(torch, wt, way, name, dtype):
    layer, weight = getattr(wt, name)(0.3), torch.randn(10, 6, dtype=getattr(torch, dtype))
    graph = {
        "script": lambda: torch.jit.script(layer),
        "trace": lambda: torch.jit.trace(layer, weight, check_trace=False),
        "export": lambda: torch.export.export(layer, (weight,)).module(),
    }[way]()

    def embedding(drop, sparse):
        rows = torch.tensor([1, 3, 8])
        return lambda weight: torch.nn.functional.embedding(rows, drop(weight), sparse=sparse)

    expected = runs(torch, embedding(layer, sparse=False), weight)
    torch.testing.assert_close(runs(torch, embedding(graph, sparse=True), weight), expected)


@pytest.mark.slow
def test_saved_graphs_run_in_a_process_that_has_not_imported_us(torch, wt, tmp_path):
    model, x = torch.nn.Sequential(wt.Dropout(0.3), wt.DropPath(0.3)), torch.ones(9, 20)
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "model.pt2")
    torch.jit.save(torch.jit.script(model), tmp_path / "script.pt")
    torch.jit.save(torch.jit.trace(model, x, check_trace=False), tmp_path / "trace.pt")
    torch.save(model, tmp_path / "whole.pt")
    torch.manual_seed(1)
    torch.save([model(x), model(x)], tmp_path / "expected.pt")
    code = f"""
        import os, sys, torch
        os.chdir({str(tmp_path)!r})

        def check(model):
            torch.manual_seed(1)
            for expected in torch.load("expected.pt"):
                assert torch.equal(model(torch.ones(9, 20)), expected)

        check(torch.export.load("model.pt2").module())
        check(torch.jit.load("script.pt"))
        check(torch.jit.load("trace.pt"))
        assert "workbench.torch" not in sys.modules
        check(torch.load("whole.pt", weights_only=False))
        check(torch.export.load("model.pt2").module())
        print("all equal")
    """
    assert "all equal" in run_python(code)


@pytest.fixture
def through_onnx(torch, tmp_path):
    """Export a model in its present mode, and return a function that runs it in ONNX Runtime."""
    runtime = optional_library("onnxruntime")
    optional_library("onnxscript")

    def export(model, x, dynamo):
        path = str(tmp_path / "model.onnx")
        options = {} if dynamo else {"training": torch.onnx.TrainingMode.PRESERVE}
        torch.onnx.export(model, (x,), path, dynamo=dynamo, verbose=False, **options)
        session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
        return lambda: session.run(None, {session.get_inputs()[0].name: x.numpy()})[0]

    return export


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_keeps_the_mode_the_rate_and_the_shared_axes(torch, wt, through_onnx, dynamo):
    class Family(torch.nn.ModuleList):
        def forward(self, x):
            return torch.stack([layer(x) for layer in self])

    layers = [wt.Dropout, wt.Dropout, wt.AlphaDropout, wt.Dropout1d, wt.DropPath]
    model, x = Family(layer(0.3) for layer in layers), torch.ones(2000, 3, 4)
    assert (through_onnx(model.eval(), x, dynamo)() == 1).all()
    run = through_onnx(model.train(), x, dynamo)
    y = run()
    assert (y != run()).any()
    assert (y[0] != y[1]).any()
    for ours, theirs, shared in zip(model(x), y, [1, 1, 1, 4, 12], strict=True):
        np.testing.assert_allclose(np.unique(theirs), ours.unique(), rtol=1e-6)
        kept = (theirs == theirs.max()).reshape(-1, shared)
        assert (kept == kept[:, :1]).all()
        wb.check(kept[:, 0], [0.3, 0.7]).assert_passed()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_onnx_keeps_a_seed_s_mask_or_says_how_to(torch, wt, through_onnx):
    class Seeded(torch.nn.Module):
        def forward(self, x):
            return wt.dropout(x, seed=2**64 - 3)

    x = torch.ones(99)
    assert (through_onnx(Seeded(), x, True)() == Seeded()(x).numpy()).all()
    with pytest.raises(RuntimeError, match="dynamo=True"):
        through_onnx(Seeded(), x, False)
