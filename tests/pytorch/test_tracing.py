"""No tracer may freeze a mask, or a layer's mode, in silence."""

import copy
import io
import pickle

import pytest

import workbench as wb

from support import reference

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")

#: TorchScript optimises a graph only after its first calls, so there must be several.
CALLS = 6


def jit_trace(torch, function, x):
    return torch.jit.trace(function, x, check_trace=False)


def jit_trace_and_reload(torch, function, x):
    file = io.BytesIO()
    torch.jit.save(jit_trace(torch, function, x), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


def make_fx(**options):
    def trace(torch, function, x):
        from torch.fx.experimental import proxy_tensor

        return proxy_tensor.make_fx(lambda x: function(x), **options)(x)

    return trace


RECORDERS = {
    "jit.trace": jit_trace,
    "jit.trace, saved": jit_trace_and_reload,
    "make_fx": make_fx(),
    "make_fx, before dispatch": make_fx(pre_dispatch=True),
    "make_fx, symbolic": make_fx(tracing_mode="symbolic"),
    "export": lambda torch, module, x: torch.export.export(module, (x,)).module(),
}
TRACERS = RECORDERS | {"fx": lambda torch, module, x: torch.fx.symbolic_trace(module)}


@pytest.fixture
def model(torch):
    """model(forward, **parts) is a module whose `forward(module, x)` may use those parts."""

    def make(forward, **parts):
        module = type("Model", (torch.nn.Module,), {"forward": forward})()
        for name, part in parts.items():
            setattr(module, name, part)
        return module

    return make


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_traced_model_draws_the_masks_of_the_eager_one(torch, wt, model, tracer):
    def forward(self, x):
        in_place = wt.dropout(x * 1, inplace=True)
        return torch.stack([self.layer(x), self.layer(x), in_place, wt.dropout(x, 0.25)])

    eager = model(forward, layer=wt.Dropout())
    runs = []
    for call in (eager, TRACERS[tracer](torch, eager, torch.ones(200))):
        torch.manual_seed(1)
        x = torch.ones(200, requires_grad=True)
        y = torch.cat([call(x) for _ in range(CALLS)])
        y.sum().backward()
        assert len(y.unique(dim=0)) == 4 * CALLS
        torch.testing.assert_close(x.grad, y.sum(0))
        runs.append(y)
    assert torch.equal(*runs)


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_traced_seed_shard_and_noise_shape_keep_their_mask(torch, wt, model, tracer):
    shard = wb.Shard.block((40, 6), 1, 2)

    def forward(self, x):
        return self.layer(x, seed=2**64 - 3, shard=shard) + wt.dropout(x, seed=4, shard=shard)

    eager = model(forward, layer=wt.Dropout(noise_shape=(None, 1)))
    traced = TRACERS[tracer](torch, eager, torch.ones(20, 6))
    x = torch.randn(20, 6)
    assert torch.equal(traced(x), eager(x))


def test_a_traced_layer_draws_anew_when_frozen_and_for_a_constant(torch, wt, model):
    x = torch.ones(200)
    layer = jit_trace(torch, wt.Dropout(), x)
    constant = jit_trace(torch, lambda x: x * wt.dropout(torch.ones(200)), x)
    for call in (layer, torch.jit.freeze(copy.deepcopy(layer).eval()), constant):
        assert len(torch.stack([call(x) for _ in range(CALLS)]).unique(dim=0)) == CALLS


@pytest.mark.parametrize("is_alone", [False, True])
@pytest.mark.parametrize("training", [False, True])
def test_a_symbolic_trace_follows_train_and_eval(torch, wt, is_alone, training):
    layer = wt.Dropout(0.75)
    eager = layer if is_alone else torch.nn.Sequential(torch.nn.ReLU(), layer)
    traced = torch.fx.symbolic_trace(eager.train(training))
    x = torch.ones(200)
    twins = [traced, copy.deepcopy(traced)]
    if not is_alone:  # Unpickling traces the outermost module again, in the mode that it then has.
        twins.append(pickle.loads(pickle.dumps(traced)))
    for twin in twins:
        assert twin.train()(x).unique().tolist() == [0, 4]
        assert torch.equal(twin.eval()(x), x)


def test_a_symbolic_trace_keeps_a_call_in_place_whose_result_is_unused(torch, wt):
    def forward(x):
        wt.dropout(x, inplace=True)
        return x

    assert torch.fx.symbolic_trace(forward)(torch.ones(200)).unique().tolist() == [0, 2]


def test_a_symbolic_trace_takes_the_mode_and_the_seed_as_inputs(torch, wt):
    traced = torch.fx.symbolic_trace(lambda x, on, seed: wt.dropout(x, 0.5, on, seed=seed))
    x = torch.ones(200)
    assert torch.equal(traced(x, True, 3), wt.dropout(x, seed=3))
    assert traced(x, False, 3) is x


@pytest.mark.parametrize("training", [False, True])
def test_a_symbolic_trace_refuses_to_freeze_the_dropout_of_a_constant(torch, wt, model, training):
    eager = model(lambda self, x: x + self.layer(torch.ones(9)), layer=wt.Dropout())
    with pytest.raises(RuntimeError, match="one mask for good"):
        torch.fx.symbolic_trace(eager.train(training))


PLAIN_CALLS = {
    "x": lambda x: reference().dropout(x),
    "loc": lambda x: reference().normal(x),
    "out": lambda x: reference().normal(out=x * 1),
    "logits": lambda x: reference().categorical(logits=x, draws=9),
}


@pytest.mark.parametrize("tracer", RECORDERS)
@pytest.mark.parametrize("name", PLAIN_CALLS)
def test_the_plain_library_refuses_a_tensor_that_is_being_traced(torch, model, tracer, name):
    eager = model(lambda self, x: x + torch.as_tensor(PLAIN_CALLS[name](x)))
    with pytest.raises(TypeError, match=f"{name} is a tensor that is being traced"):
        RECORDERS[tracer](torch, eager, torch.ones(9))


@pytest.mark.parametrize("tracer", ["make_fx", "make_fx, before dispatch"])
def test_an_operator_s_kernel_is_outside_the_trace(torch, wt, tracer, monkeypatch):
    """On a card, the kernel adopts tensors as the plain library does, and must not be refused."""
    from workbench.backends.host import is_recording

    seen = []
    monkeypatch.setattr(wt.kernels, "_run", lambda *_: seen.append(is_recording()))
    RECORDERS[tracer](torch, wt.Dropout(noise_shape=(1,)), torch.ones(9))
    assert set(seen) == {False}
