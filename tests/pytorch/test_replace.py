"""replace_dropout: what it changes, what it keeps, and what it owns up to."""

import copy
import functools
import importlib.util
import pickle
import sys

import pytest

from support import optional_library

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")

NAMES = ["Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "AlphaDropout", "FeatureAlphaDropout"]

#: A user's own modules. They are put in a file, since pickle finds a class by importing it.
USERS_CODE = """
import functools
import torch
import torch.nn.functional as F
import workbench.torch as wt
from torch import nn
from torch.nn.functional import dropout2d as thin_out

class Scheduled(nn.Dropout):
    def halve(self): self.p /= 2

class AlwaysOn(nn.Dropout):
    def forward(self, x): return F.dropout(x, self.p, True)

class Calls(nn.Module):
    def forward(self, x): return F.dropout(x, 0.1, self.training)

class Renamed(nn.Module):
    @torch.no_grad()
    def forward(self, x): return [thin_out(each) for each in x]

class ThroughHelpers(nn.Module):
    def forward(self, x): return self.step(x)
    def step(self, x): return helper(x)

def helper(x): return torch.dropout(x, 0.1, True)

class Inherits(Calls):
    def forward(self, x): return super().forward(x)

class Stored(nn.Module):
    def __init__(self):
        super().__init__()
        self.noise = functools.partial(F.alpha_dropout, p=0.1)
    def forward(self, x): return self.noise(x)

class ImportsLate(nn.Module):
    def forward(self, x):
        import torch.nn.functional as functional
        return functional.dropout(x)

class Operator(nn.Module):
    def forward(self, x): return torch.ops.aten.dropout.default(x, 0.1, True)

class Attends(nn.Module):
    def forward(self, x): return F.scaled_dot_product_attention(x, x, x, None, 0.1)

class Fused(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop = nn.Dropout(0.1)
    def forward(self, x, kernel): return kernel(x, self.drop.p)

class Keyword(nn.Module):
    def forward(self, x, kernel): return kernel(x, dropout_p=0.1)

class InAList(nn.Module):
    def __init__(self):
        super().__init__()
        self.drops = [nn.Dropout(0.1)]

class Masks(nn.Module):
    def forward(self, x): return x * torch.empty_like(x).bernoulli_(0.9)

class Compares(nn.Module):
    def forward(self, x): return x * (torch.rand_like(x) > 0.1)

class Fills(nn.Module):
    def forward(self, x): return F.dropout(x) * x.new_empty(x.shape).normal_(1, 0.1)

class Gumbel(nn.Module):
    def forward(self, x): return F.gumbel_softmax(x)

class Samples(nn.Module):
    def forward(self, x): return torch.distributions.Beta(x, x).rsample()

class HoldsALaw(nn.Module):
    law = torch.distributions.Bernoulli(0.9)
    def forward(self, x): return x * self.law.sample(x.shape)

class Leaky(nn.RReLU):
    pass

class OnOurs(wt.Dropout):
    def forward(self, x): return super().forward(x) + 1

class Clean(nn.Module):
    def __init__(self):
        super().__init__()
        self.dropout, self.ours = nn.Dropout(0.1), OnOurs()
    def forward(self, x): return wt.dropout(self.dropout(F.relu(x)))

class Depth(nn.Module):
    def __init__(self, drop_prob, scale_by_keep=True):
        super().__init__()
        self.drop_prob, self.scale_by_keep = drop_prob, scale_by_keep
    def shape(self, x): return [len(x)] + [1] * (x.ndim - 1)
    def forward(self, x):
        if not self.training: return x
        kept = x.new_empty(self.shape(x)).bernoulli_(1 - self.drop_prob)
        return x * kept / (1 - self.drop_prob if self.scale_by_keep else 1)

class DepthOfStates(Depth):
    def forward(self, states): return super().forward(states)

class WholeBatch(Depth):
    def shape(self, x): return [1]

class OnInEval(Depth):
    def forward(self, x):
        self.training = True
        return super().forward(x)

class Counts(Depth):
    def forward(self, x):
        self._calls = getattr(self, "_calls", 0) + 1
        return super().forward(x)

class OnlyImages(Depth):
    def shape(self, x): return [len(x), 1, 1, 1]
"""


@pytest.fixture
def users(wt, tmp_path, monkeypatch):
    (tmp_path / "users_code.py").write_text(USERS_CODE)
    spec = importlib.util.spec_from_file_location("users_code", tmp_path / "users_code.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "users_code", module)
    spec.loader.exec_module(module)
    return module


def names(entries):
    return [entry.name for entry in entries]


@pytest.mark.parametrize("name", NAMES)
def test_a_layer_becomes_ours_and_keeps_all_else(torch, wt, name):
    layer, calls = getattr(torch.nn, name)(0.2, inplace=True).eval(), []
    model = torch.nn.Sequential(layer, torch.nn.Linear(3, 3), torch.nn.Sequential(layer))
    keys, printed = list(model.state_dict()), repr(model)
    result = wt.replace_dropout(model)
    assert (names(result.changed), result.unreached) == (["0"], ())
    assert model[0] is model[2][0] is layer
    assert (list(model.state_dict()), repr(model), layer.training) == (keys, printed, False)
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert type(twin[0]) is getattr(wt, name)
        assert not wt.replace_dropout(twin).changed

    bare = getattr(torch.nn, name)(0.2)
    bare.register_forward_hook(lambda *_: calls.append("hook"))
    assert "(the model itself)" in str(wt.replace_dropout(bare))
    x = torch.ones((4,) * {"Dropout1d": 3}.get(name, 4))
    assert torch.equal(bare(x, seed=1), getattr(wt, name)(0.2)(x, seed=1))
    assert calls == ["hook"]


def test_a_subclass_with_no_forward_of_its_own_keeps_its_methods(torch, wt, users):
    layer, x = users.Scheduled(0.5), torch.ones(99)
    assert wt.replace_dropout(layer).changed
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), layer):
        assert isinstance(twin, users.Scheduled)
        assert wt.replace_dropout(twin) == wt.replace_dropout(torch.nn.ReLU())
        twin.halve()
        assert torch.equal(twin(x, seed=1), wt.dropout(x, 0.25, seed=1))
    assert torch.equal(torch.jit.script(layer)(x, seed=1), layer(x, seed=1))


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("AlwaysOn", "a forward of its own"),
        ("Calls", "PyTorch's own dropout()"),
        ("Renamed", "dropout2d()"),
        ("ThroughHelpers", "dropout()"),
        ("Inherits", "dropout()"),
        ("Stored", "alpha_dropout()"),
        ("ImportsLate", "dropout()"),
        ("Operator", "dropout()"),
        ("Attends", "scaled_dot_product_attention"),
        ("Fused", "self.drop.p"),
        ("Keyword", "dropout_p="),
        ("InAList", "self.drops"),
        ("Masks", "its own noise"),
        ("Compares", "rand_like()"),
        ("Fills", "normal_()"),
        ("Gumbel", "exponential_()"),
        ("Samples", "rsample()"),
        ("HoldsALaw", "bernoulli()"),
        ("Leaky", "rrelu"),
    ],
)
def test_dropout_in_a_forward_is_listed(torch, wt, users, name, reason):
    model = torch.nn.ModuleDict({"clean": users.Clean(), "part": getattr(users, name)()})
    result = wt.replace_dropout(model)
    assert [entry[:2] for entry in result.unreached] == [("part", name)]
    assert reason in result.unreached[0].reason
    assert wt.replace_dropout(model).unreached == result.unreached


def test_built_in_compiled_and_wrapped_dropout_is_listed(torch, wt):
    nn, wrapped = torch.nn, torch.nn.Dropout()
    wrapped.forward = functools.partial(wrapped.forward)
    hidden = {
        "attention": nn.MultiheadAttention(4, 2, dropout=0.1),
        "lstm": nn.LSTM(4, 4, 2, dropout=0.1),
        "scripted": torch.jit.script(nn.Sequential(nn.Dropout())),
        "traced": torch.jit.trace(nn.Dropout().eval(), torch.ones(3)),
        "fx": torch.fx.symbolic_trace(lambda x: nn.functional.dropout(x)),
        "wrapped": wrapped,
    }
    without = [nn.MultiheadAttention(4, 2), nn.GRU(4, 4, 2), torch.jit.script(nn.ReLU())]
    result = wt.replace_dropout(nn.ModuleDict(hidden | {"without": nn.ModuleList(without)}))
    assert (result.changed, names(result.unreached)) == ((), list(hidden))
    with pytest.raises(TypeError, match=r"must be a torch\.nn\.Module"):
        wt.replace_dropout([wrapped])


@pytest.mark.parametrize("p", [0.0, 0.25])
@pytest.mark.parametrize("scaled", [False, True])
def test_stochastic_depth_is_replaced_only_if_it_behaves_as_ours(torch, wt, users, p, scaled):
    unlike = ["WholeBatch", "OnInEval", "Counts", "OnlyImages"]
    model = torch.nn.ModuleDict({n: getattr(users, n)(p, scaled) for n in ["Depth", *unlike]})
    state = torch.get_rng_state()
    result = wt.replace_dropout(model.eval())
    assert (names(result.changed), names(result.unreached)) == (["Depth"], unlike)
    for layer in (model["Depth"], pickle.loads(pickle.dumps(model["Depth"]))):
        assert repr(layer) == repr(wt.DropPath(p, scaled))
        assert isinstance(layer, wt.DropPath)
        assert isinstance(layer, users.Depth)
    assert torch.equal(torch.get_rng_state(), state)
    assert not any(each.training for each in model.modules())


@pytest.mark.parametrize(("name", "keyword"), [("Depth", "x"), ("DepthOfStates", "states")])
def test_replaced_stochastic_depth_keeps_its_keyword(torch, wt, users, compiled, name, keyword):
    layer, x = getattr(users, name)(0.5), torch.ones(99, 2)
    assert wt.replace_dropout(layer).changed
    expected = wt.drop_path(x, 0.5, seed=1)
    assert torch.equal(pickle.loads(pickle.dumps(layer))(**{keyword: x}, seed=1), expected)
    call = compiled(lambda x: layer(**{keyword: x}, seed=1), backend="eager", fullgraph=True)
    assert torch.equal(call(x), expected)
    assert torch.equal(torch.jit.script(layer)(x, seed=1), expected)
    assert torch.fx.symbolic_trace(torch.nn.Sequential(layer))(x).unique().tolist() == [0, 2]


def test_of_pytorch_s_other_layers_only_the_random_ones_are_listed(torch, wt, users):
    nn = torch.nn
    plain = [nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Embedding(2, 2), nn.CrossEntropyLoss()]
    plain += [nn.Transformer(4, 2, 1, 1, 4, dropout=0.0, batch_first=True), nn.LazyConv2d(2, 2)]
    noisy = {"pool": nn.FractionalMaxPool2d(2, 2), "scripted": torch.jit.script(users.Compares())}
    result = wt.replace_dropout(nn.ModuleDict(noisy | {"plain": nn.ModuleList(plain)}))
    assert names(result.unreached) == list(noisy)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Bert", "GPT2", "ViT", "Llama", "Swin"])
def test_transformers_models_lose_all_but_their_attention_s_dropout(torch, wt, name):
    transformers = optional_library("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    if name == "Swin":
        sizes = {"embed_dim": 8, "depths": [2], "num_heads": [2]}
    model = getattr(transformers, f"{name}Model")(getattr(transformers, f"{name}Config")(**sizes))
    result = wt.replace_dropout(model)
    assert [entry.kind.endswith("Attention") for entry in result.unreached] == [True, True]
    assert not any("its own noise" in entry.reason for entry in result.unreached)
    assert torch.nn.Dropout not in map(type, model.modules())
    assert any(isinstance(each, wt.DropPath) for each in model.modules()) == (name == "Swin")
